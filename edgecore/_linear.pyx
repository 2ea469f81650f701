"""(X[:, inputs] - origin) @ weights + bias in float64: class scores and predictions alike."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from edgecore._arrays cimport has_columns, matrix_over, view
from edgecore._memory cimport (
    Scratch, allocate, close_scratch, on_line, open_scratch, release_gil, retake_gil,
)
from edgecore._table cimport (
    QUICK_COST, Matrix, Picks, Scoring, index, listed, matrix_at, round_up, span,
)
from edgecore._target cimport current_tiles

cnp.import_array()

include "kernels/linear/layouts.pxi"
include "kernels/linear/blocks.pxi"
include "kernels/linear/softmax.pxi"


cdef class Linear:
    """Weights with one line of `depth` per output, an origin per input and a bias per output."""

    def __dealloc__(self):
        free(self.memory)
        free(self.windows_memory)
        free(self.turned_memory)

    cdef int reserve(self, index n_columns, index n_inputs, index n_outputs) except -1:
        """Allocate, with zeros everywhere but in the weights themselves."""
        cdef index j, depth = round_up(max(n_inputs, 1), 8), lines = round_up(n_outputs, 2)
        cdef index rest = (lines - n_outputs + 1) * depth + round_up(n_outputs, 8)
        self.tiles = current_tiles()
        self.n_columns, self.n_inputs, self.n_outputs = n_columns, n_inputs, n_outputs
        self.depth, self.reads_all = depth, True
        self.row_cost = 2 + 0.25 * n_columns + <double>n_inputs * n_outputs / 60
        self.memory = allocate(8 * (n_outputs * depth + rest))
        self.weights = <double*>on_line(self.memory)
        self.origin = self.weights + lines * depth
        self.bias = self.origin + depth
        for j in range(n_outputs):
            memset(self.weights + (j + 1) * depth - 8, 0, 64)
        memset(self.weights + n_outputs * depth, 0, 8 * rest)
        return 0

    cdef bint finish(self) noexcept:
        """Work out how large the input may be; return whether the model is finite."""
        cdef Matrix line = matrix_at(self.weights, 1, self.n_outputs * self.depth, 0)
        cdef double weights, biases
        self.tiles.l1_norms(&line, &weights)
        line = matrix_at(self.bias, 1, self.n_outputs, 0)
        self.tiles.l1_norms(&line, &biases)
        self.safe_size = 1e307 / (1 + weights) if biases < 1e307 else 1e290 / (1 + weights)
        return weights < INFINITY and biases < INFINITY

    cdef bint fill(self, X, Picks columns, out, index n) except -1:
        cdef Matrix rows = view(X)
        cdef double* results = <double*>cnp.PyArray_DATA(out)
        cdef Scoring scoring
        describe(self, &scoring, &rows, columns, n)
        cdef Across across = choose(self, n, &scoring.windows)
        if across == OUTPUTS and self.turned_memory == NULL:
            turn_weights(self)
        cdef index block = GROUPS * self.tiles.d_lanes * (self.depth + round_up(self.n_outputs, 8))
        cdef double size
        cdef Scratch scratch
        open_scratch(&scratch, 8 * (min(n, 4) * scoring.depth if across == INPUTS else block))
        released = release_gil(rows.rows * self.row_cost)
        if self.reads_all and self.n_outputs == 1 and reads_whole_lines(&rows, columns):
            size = apply_in_place(self, &rows, results)
        elif across == INPUTS:
            size = self.tiles.score_rows(
                &scoring, &rows, columns, <double*>on_line(scratch.next), results
            )
        else:
            size = apply_blocks(self, &rows, columns, across == OUTPUTS, results, scratch.next)
        retake_gil(released)
        close_scratch(&scratch)
        return size <= self.safe_size

    def apply(self, X, const index[::1] columns, out, index n):
        """Fill the contiguous `out`. Return False if X may be non-finite or overflow a sum.

        X is a piece of `n` rows. They choose the order of the sums, so that the cuts cannot.
        """
        return self.fill(X, listed(&columns[0], self.n_inputs), out, n)

    cpdef quick(self, X, bint flat):
        """Return the outputs of a small, plain, harmless array; None for anything else."""
        if not has_columns(X, self.n_columns):
            return None
        cdef cnp.npy_intp[2] shape = [cnp.PyArray_DIM(X, 0), self.n_outputs]
        if shape[0] * self.row_cost > QUICK_COST:
            return None
        out = cnp.PyArray_SimpleNew(1 if flat else 2, shape, cnp.NPY_DOUBLE)
        cdef Picks columns = span(0, self.n_inputs)
        if not self.reads_all:
            columns.at = &self.inputs[0]
        return out if self.fill(X, columns, out, shape[0]) else None

    def parameters(self):
        """Return views of the weights (outputs × inputs), the origin and the biases."""
        return (
            matrix_over(self.weights, self.n_outputs, self.depth, self)[:, :self.n_inputs],
            matrix_over(self.origin, 1, self.n_inputs, self)[0],
            matrix_over(self.bias, 1, self.n_outputs, self)[0],
        )


cdef Linear pack(const Matrix* W, Picks rows, const index[::1] inputs, index n_columns, bias):
    """Return the model that multiplies the columns `inputs` of X by those `rows` of W."""
    cdef Linear model = Linear.__new__(Linear)
    model.reserve(n_columns, rows.count, W.columns)
    model.inputs, model.reads_all = inputs, False
    model.tiles.gather_f64(W, rows, span(0, W.columns), model.weights, model.depth)
    if bias is not None:
        memcpy(model.bias, cnp.PyArray_DATA(bias), 8 * W.columns)
    model.finish()
    return model
