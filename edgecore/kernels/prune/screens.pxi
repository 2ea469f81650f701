# Weights in a narrow type, with each class's error bound. docs/exactness.md derives the constants.

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

from edgecore._buffers cimport new_matrix
from edgecore._linear cimport Linear
from edgecore._table cimport PAD, Bounds, Matrix, index, matrix_at, round_up, transposed


cdef double U = 2.0 ** -24  # float32's relative rounding error
cdef double LARGEST_WEIGHTS = 2.0 ** 40  # keeps every float32 sum of a finite-norm row finite
cdef double LARGEST_BIAS = 2.0 ** 120


cdef inline float float_below(double x) noexcept nogil:
    """Narrow a bias to a lower bound that also covers its share of the rounding."""
    x -= 8 * U * fabs(x) + 2.0 ** -100
    return -INFINITY if x < -LARGEST_BIAS else min(x, LARGEST_BIAS)


cdef class Screen:
    """A model's weights as float32 (32 bits), int16 (16) or int8 (8)."""

    cdef int bits
    cdef bint usable  # False for weights too large for float32
    cdef double radius  # the Euclidean norm that samples are scaled to before rounding
    cdef cnp.ndarray weights
    cdef float[:, ::1] per_class
    cdef Bounds bounds
    cdef double[:, ::1] per_feature
    # Features are multiplied, and their weights divided, by the weights' L1 norm. Without that,
    # the bound of a model on raw sensor columns would be set by its largest unit.
    cdef double* balance
    cdef double* unbalance
    cdef float* balance_f32

    def __cinit__(self, Linear model, int bits):
        cdef index lines = round_up(model.n_outputs, 4)
        cdef int number = cnp.NPY_FLOAT if bits == 32 else cnp.NPY_INT16 if bits == 16 else cnp.NPY_INT8
        self.bits = bits
        self.radius = <int>(32766 - sqrt(model.n_inputs) / 2)
        self.weights = new_matrix(lines, model.depth, number, bits // 8)
        self.per_class = new_matrix(4, round_up(lines, PAD), cnp.NPY_FLOAT, 4)
        self.per_feature = new_matrix(3, model.depth, cnp.NPY_DOUBLE, 8)
        self.balance, self.unbalance = &self.per_feature[0, 0], &self.per_feature[1, 0]
        self.balance_f32 = <float*>&self.per_feature[2, 0]
        self.bounds = Bounds(
            gain=&self.per_class[0, 0], error=&self.per_class[1, 0],
            bias_low=&self.per_class[2, 0], bias_high=&self.per_class[3, 0],
            classes=model.n_outputs,
        )
        self.find_balance(model)
        self.narrow_classes(model)

    cdef int find_balance(self, Linear model) except -1:
        cdef index i, depth = model.depth
        cdef Matrix W = transposed(matrix_at(model.weights, model.n_outputs, depth, depth))
        row_norms(model.tiles, &W, self.balance)
        for i in range(depth):
            self.balance_f32[i] = min(max(self.balance[i], 2.0 ** -60), 2.0 ** 40)
            self.balance[i] = self.balance_f32[i]
            self.unbalance[i] = 1 / self.balance[i]
        return 0

    cdef double narrow_class(self, Linear model, index j, char* out) noexcept:
        """Narrow one class and store its gain and error; return the norm of its weights."""
        cdef const double* line = &model.cells[j, 0]
        cdef index k = model.n_inputs, depth = model.depth
        cdef double peak, step, lost, gain = 1, error
        cdef double norm = model.tiles.line_norm(
            line, self.unbalance, depth, NULL if self.bits == 32 else &peak
        )
        if not norm <= LARGEST_WEIGHTS:
            return INFINITY
        if self.bits == 32:
            model.tiles.line_narrow(line, depth, <float*>out)
            error = (1.01 * k + 16) * U * norm
        else:
            step = max(
                norm / (2 * self.radius), peak / (127 if self.bits == 8 else 32767), 2.0 ** -100
            )
            lost = step * model.tiles.line_round(line, self.unbalance, 1 / step, depth, out, self.bits)
            gain = step / self.radius
            error = lost + (norm + lost) * (sqrt(k) / 2 / self.radius + 16 * U)
        self.per_class[0, j], self.per_class[1, j] = gain, error
        return norm

    cdef void narrow_classes(self, Linear model) noexcept:
        cdef char* weights = <char*>cnp.PyArray_DATA(self.weights)
        cdef index j, c = model.n_outputs, line_size = model.depth * self.bits // 8
        cdef double largest = 0
        for j in range(c):
            largest = max(largest, self.narrow_class(model, j, weights + j * line_size))
        self.usable = largest <= LARGEST_WEIGHTS
        memset(weights + c * line_size, 0, (round_up(c, 4) - c) * line_size)
        for j in range(c):
            # The middle term is the tie tolerance that the best class brings to the others.
            self.per_class[1, j] = self.per_class[1, j] * 1.001 + 2.0 ** -49 * largest + 2.0 ** -56
            self.per_class[2, j] = float_below(model.bias[j])
            self.per_class[3, j] = -float_below(-model.bias[j])
        for j in range(c, self.per_class.shape[1]):
            self.per_class[0, j] = self.per_class[1, j] = 0
            self.per_class[2, j] = self.per_class[3, j] = -INFINITY
