"""(X[:, inputs] - origin) @ weights + bias in float64: class scores and predictions alike."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from edgecore._ahead cimport fetch_next_block
from edgecore._arrays cimport has_columns, matrix_over, view
from edgecore._memory cimport (
    Scratch, allocate, carve, close_scratch, on_line, open_scratch, release_gil, retake_gil,
)
from edgecore._table cimport (
    QUICK_COST, Matrix, Picks, Product, index, item_size, listed, matrix_at, nothing_ahead,
    round_up, span, transposed,
)
from edgecore._target cimport current_tiles

cnp.import_array()

cdef enum:
    GROUPS = 4  # vectors of samples in a block: the widest tile
    RUN = 4096  # rows at a time: long runs for the prefetcher, whose sums stay in cache
    FEW_ROWS = 4  # below this, dot products beat a tile whose lanes are mostly idle


cdef bint reads_whole_lines(const Matrix* X, Picks columns) noexcept nogil:
    """Tell whether these are all the columns, in order, of floats with contiguous lines."""
    cdef index j, size = item_size(X.kind)
    for j in range(columns.count if columns.at != NULL else 0):
        if columns.at[j] != j:
            return False
    return columns.count == X.columns and size >= 4 and size in (X.row_step, X.column_step)


cdef class Linear:
    """Weights with one line of `depth` per output, an origin per input and a bias per output."""

    def __dealloc__(self):
        free(self.memory)

    cdef int reserve(self, index n_columns, index n_inputs, index n_outputs) except -1:
        """Allocate, with zeros everywhere but in the weights themselves."""
        cdef index j, depth = round_up(max(n_inputs, 1), 8), lines = round_up(n_outputs, 2)
        cdef index rest = (lines - n_outputs + 1) * depth + lines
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

    cdef double apply_rows(self, Matrix* X, Picks columns, double* out, char* spare) noexcept nogil:
        """Store the outputs, and return the sum of the inputs' sizes."""
        cdef index r, i, c = self.n_outputs
        cdef double* row = <double*>carve(&spare, 8 * self.depth)
        cdef double* unused = <double*>carve(&spare, 8 * c)
        cdef Matrix weights = matrix_at(self.weights, c, self.n_inputs, self.depth)
        cdef double size = 0
        for r in range(X.rows):
            self.tiles.gather_f64(X, span(r, 1), columns, row, 1)
            for i in range(self.n_inputs):
                row[i] -= self.origin[i]
                size += fabs(row[i])
            self.tiles.dots(&weights, NULL, row, span(0, c), out + r * c, unused)
            for i in range(c):
                out[r * c + i] += self.bias[i]
        return size

    cdef double apply_blocks(
        self, Matrix* X, Picks columns, double* out, char* spare
    ) noexcept nogil:
        """Do the same through the tile. Long rows go fewer at a time, to stay in cache."""
        cdef index lanes = self.tiles.d_lanes, k = self.n_inputs
        cdef index block = lanes * (GROUPS if self.n_outputs > 8 or k <= 128 else GROUPS // 2)
        cdef index outputs = self.n_outputs, lines = round_up(outputs, 2)
        cdef double* panel = <double*>carve(&spare, 8 * block * k)
        cdef double* sums = <double*>carve(&spare, 8 * block * lines)
        cdef Matrix results = matrix_at(sums, outputs, block, block)
        cdef Product product = Product(
            scalars=<const char*>self.weights, vectors=<const char*>panel, out=<char*>sums,
            rows=outputs, width=0, depth=k, scalar_row_step=8 * self.depth, scalar_depth_step=8,
            vector_step=8 * lanes * k, vector_depth_step=8 * lanes, out_row_step=8 * block,
            scalar_skip=0, starts=self.bias, ahead=nothing_ahead(panel),
        )
        cdef index count, i, first = 0
        cdef double size = 0
        cdef double[GROUPS] sizes
        cdef Matrix cells
        while first < X.rows:
            count = min(block, X.rows - first)
            product.width = (count + lanes - 1) // lanes
            fetch_next_block(X, first + block, block, k, &product)
            self.tiles.block_f64(X, first, count, columns, panel, k)
            if self.reads_all:
                self.tiles.lane_shift(panel, self.origin, product.width, k)
            cells = matrix_at(panel, product.width, lanes * k, lanes * k)
            self.tiles.l1_norms(&cells, sizes)
            for i in range(product.width):
                size += sizes[i]
            self.tiles.multiply_f64(&product)
            if outputs == 1:
                memcpy(out + first, sums, 8 * count)
            else:
                self.tiles.gather_f64(
                    &results, span(0, outputs), span(0, count), out + first * outputs, outputs
                )
            first += count
        return size

    cdef double apply_in_place(self, Matrix* X, double* out) noexcept nogil:
        """Predict one target from all columns; return 0, or NaN if a prediction is not finite."""
        cdef Matrix part = X[0], line
        cdef double size, check = 0
        cdef index i, first = 0
        while first < X.rows:
            part.data, part.rows = X.data + first * X.row_step, min(RUN, X.rows - first)
            if X.column_step == item_size(X.kind):
                self.tiles.dots(&part, self.origin, self.weights, span(0, part.rows), out, NULL)
            else:
                line = transposed(part)
                self.tiles.column_dots(
                    &line, span(0, line.rows), self.origin, self.weights, out, NULL
                )
            for i in range(part.rows):
                out[i] += self.bias[0]
            line = matrix_at(out, 1, part.rows, 0)
            self.tiles.l1_norms(&line, &size)
            first, out, check = first + RUN, out + part.rows, check + 0 * size
        return check

    cdef bint fill(self, X, Picks columns, out) except -1:
        cdef Matrix rows = view(X)
        cdef double* results = <double*>cnp.PyArray_DATA(out)
        cdef bint few = rows.rows < FEW_ROWS or self.n_inputs == 0
        cdef index block = 1 if few else GROUPS * self.tiles.d_lanes
        cdef double size
        cdef Scratch scratch
        open_scratch(&scratch, 8 * block * (self.depth + self.n_outputs + 1))
        released = release_gil(rows.rows * self.row_cost)
        if self.reads_all and self.n_outputs == 1 and reads_whole_lines(&rows, columns):
            size = self.apply_in_place(&rows, results)
        elif few:
            size = self.apply_rows(&rows, columns, results, scratch.next)
        else:
            size = self.apply_blocks(&rows, columns, results, scratch.next)
        retake_gil(released)
        close_scratch(&scratch)
        return size <= self.safe_size

    def apply(self, X, const index[::1] columns, out):
        """Fill the contiguous `out`. Return False if X may be non-finite or overflow a sum."""
        return self.fill(X, listed(&columns[0], self.n_inputs), out)

    cpdef quick(self, X, bint flat):
        """Return the outputs of a small, plain, harmless array; None for anything else."""
        if not has_columns(X, self.n_columns):
            return None
        cdef cnp.npy_intp[2] shape = [cnp.PyArray_DIM(X, 0), self.n_outputs]
        if shape[0] * self.row_cost > QUICK_COST:
            return None
        out = cnp.PyArray_EMPTY(1 if flat else 2, shape, cnp.NPY_DOUBLE, 0)
        cdef Picks columns = span(0, self.n_inputs)
        if not self.reads_all:
            columns.at = &self.inputs[0]
        return out if self.fill(X, columns, out) else None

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


def subtract_highest(double[:, ::1] scores):
    """Make each row's highest score 0, so that its exponentials cannot overflow."""
    cdef index i, j
    cdef double highest
    with nogil:
        for i in range(scores.shape[0]):
            highest = scores[i, 0]
            for j in range(1, scores.shape[1]):
                highest = max(highest, scores[i, j])
            for j in range(scores.shape[1]):
                scores[i, j] -= highest


def divide_by_sum(double[:, ::1] shares):
    """Scale each row of positive numbers to a sum of 1."""
    cdef index i, j
    cdef double total
    with nogil:
        for i in range(shares.shape[0]):
            total = 0
            for j in range(shares.shape[1]):
                total += shares[i, j]
            for j in range(shares.shape[1]):
                shares[i, j] /= total
