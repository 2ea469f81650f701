# The gradient as matrix @ weights - target, the ways to its zero, and the predictor it gives.

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from edgecore._buffers cimport allocate, carve, new_matrix, view
from edgecore._linear cimport Linear
from edgecore._table cimport Descent, Matrix, Tiles, index, matrix_at, nothing_ahead, round_up, span
from edgecore._target cimport current_tiles


cdef enum:
    STEP_WORK = 100000000  # multiply-adds between two looks for Ctrl-C


@cython.final
cdef class System:
    """The objective's gradient for each target, with weights and velocities that start at 0.

    The matrix is ZᵀZ / N + λ. For a wide summary, whose standardised rows are F, it is
    F Fᵀ + λ instead, and the features' weights are Fᵀ times the system's.
    """

    cdef const Tiles* tiles
    cdef Summary summary
    cdef readonly index size
    cdef readonly double l2
    cdef index stride, n_targets, first_target
    cdef double[:, ::1] cells  # the matrix, a spare line, then each target, weights and velocity

    def __cinit__(self, Summary summary, double l2):
        cdef index i, j, lines
        self.tiles, self.summary, self.l2 = current_tiles(), summary, l2
        self.size = summary.n_features if summary.parts is None else summary.count - 1
        self.stride, self.n_targets = stride_for(self.size), summary.n_targets
        self.first_target = round_up(self.size, 2) + 1
        lines = self.first_target + 3 * self.n_targets
        self.cells = new_matrix(lines, self.stride, cnp.NPY_DOUBLE, 8)
        memset(&self.cells[0, 0], 0, 8 * lines * self.stride)
        if summary.parts is None:
            self.copy_correlations()
        else:
            self.multiply_rows()
        for i in range(self.size):
            for j in range(i):
                self.cells[j, i] = self.cells[i, j]
            for j in range(self.size, self.stride):
                self.cells[i, j] = 0
            self.cells[i, i] += l2

    cdef inline double* spare(self) noexcept nogil:
        return &self.cells[self.first_target - 1, 0]

    cdef inline double* target(self, index t) noexcept nogil:
        return &self.cells[self.first_target + t, 0]

    cdef inline double* weights_of(self, index t) noexcept nogil:
        return &self.cells[self.first_target + self.n_targets + t, 0]

    cdef void copy_correlations(self) noexcept:
        cdef index i, d = self.size
        cdef double diagonal = 0
        for i in range(d):
            memcpy(&self.cells[i, 0], self.summary.line(CORRELATION + i), 8 * i)
            diagonal = max(diagonal, self.summary.line(CORRELATION + i)[i])
        # A constant column gets no weight whatever its diagonal. With a 1 there it does not look
        # collinear, and the largest eigenvalue is at least 1 anyway if any column varies.
        for i in range(d):
            self.cells[i, i] = diagonal
        for i in range(self.n_targets):
            memcpy(self.target(i), self.summary.line(CORRELATION + d + i), 8 * d)

    cdef int read_columns(self, index first, index count, double* out) except -1:
        """Store standardised columns of a wide summary as lines of `out`."""
        cdef Matrix part
        cdef double scale, factor
        cdef double* factors = self.spare()
        cdef index i, j, filled = 0
        for factor, rows in self.summary.parts:
            part = view(rows)
            self.tiles.gather_f64(
                &part, span(0, part.rows), span(first, count), out + filled, self.stride
            )
            for i in range(part.rows):
                factors[filled + i] = factor
            filled += part.rows
        for j in range(count):
            scale = reciprocal(self.summary.line(STD)[first + j])
            self.tiles.scale_line(out + j * self.stride, factors, scale, self.size)
        return 0

    cdef int multiply_rows(self) except -1:
        cdef index count, first = 0, d = self.summary.n_features
        cdef double[:, ::1] strip = new_matrix(DEPTH, self.stride, cnp.NPY_DOUBLE, 8)
        memset(&strip[0, 0], 0, 8 * DEPTH * self.stride)
        while first < d:
            count = min(DEPTH, d - first)
            self.read_columns(first, count, &strip[0, 0])
            with nogil:
                self.tiles.add_gram(
                    &strip[0, 0], count, self.size, self.stride, &self.cells[0, 0],
                    nothing_ahead(self.spare()),
                )
            PyErr_CheckSignals()
            first += count
        return self.read_columns(d, self.n_targets, self.target(0))

    def arrays(self):
        """Return views of the matrix, and of the targets and weights with a line per target."""
        cells = self.cells.base[:, :self.size]
        cdef index t = self.n_targets, first = self.first_target
        return cells[:self.size], cells[first:first + t], cells[first + t:first + 2 * t]

    cpdef double eigenvalue_bound(self):
        """Return a cheap upper bound on the matrix's eigenvalues: the trace's or Gershgorin's."""
        cdef double trace = self.l2, widest = 0
        cdef Matrix matrix = matrix_at(&self.cells[0, 0], self.size, self.size, self.stride)
        cdef index i
        self.tiles.l1_norms(&matrix, self.spare())
        for i in range(self.size):
            trace += self.cells[i, i] - self.l2
            widest = max(widest, self.spare()[i])
        return min(trace, widest) if self.size else self.l2

    def descend(self, double learning_rate, double momentum, index steps):
        """Take momentum steps for every target, stopping early only on overflow."""
        cdef Descent descent = Descent(
            matrix=&self.cells[0, 0], size=self.size, stride=self.stride,
            learning_rate=learning_rate, momentum=momentum,
        )
        cdef index t, left, now, batch = 1 + STEP_WORK // (self.size * self.size + 100)
        for t in range(self.n_targets):
            left = steps
            while left > 0:
                now = min(left, batch)
                with nogil:
                    self.tiles.descend(
                        &descent, self.target(t), self.weights_of(t),
                        self.weights_of(self.n_targets + t), self.spare(), now,
                    )
                PyErr_CheckSignals()
                left -= now
                if left and not fabs(self.weights_of(t)[0]) < INFINITY:
                    break

    def losses(self, double[::1] out):
        """Store each target's objective at the present weights."""
        cdef index i, t
        cdef double total, fitted
        cdef double* product = self.spare()
        cdef double* w
        for t in range(self.n_targets):
            w = self.weights_of(t)
            self.tiles.combine(&self.cells[0, 0], self.size, self.stride, w, self.size, product)
            if self.summary.parts is None:
                total = self.summary.line(STD)[self.size + t] > 0
                for i in range(self.size):
                    total += w[i] * (product[i] - 2 * self.target(t)[i])
            else:
                total = 0
                for i in range(self.size):
                    fitted = product[i] - self.l2 * w[i]
                    total += (fitted - self.target(t)[i]) ** 2 + self.l2 * w[i] * fitted
            out[t] = 0 if total < 0 else total / 2

    cdef bint factorise(self, double shift, double* upper) noexcept nogil:
        """Cholesky-factorise matrix + shift, with reciprocals on the diagonal.

        Return False if it is not positive definite. `upper` has two lines to spare.
        """
        cdef index i, j, start, n = self.size, stride = self.stride
        cdef double* column = upper + n * stride
        cdef double* known = column + stride
        cdef double* line
        cdef double pivot
        for i in range(n):
            line, start = upper + i * stride, i - i % 8
            for j in range(i):
                column[j] = upper[j * stride + i]
            self.tiles.combine(upper + start, i, stride, column, n - start, known + start)
            pivot = self.cells[i, i] + shift - known[i]
            if not pivot > 0:
                return False
            pivot = 1 / sqrt(pivot)
            for j in range(i + 1, n):
                line[j] = (self.cells[i, j] - known[j]) * pivot
            line[i] = pivot
        return True

    cdef void substitute(self, const double* upper, index t) noexcept nogil:
        cdef double* w = <double*>memcpy(self.weights_of(t), self.target(t), 8 * self.size)
        cdef const double* line
        cdef double total
        cdef index i, j
        for i in range(self.size):
            line = upper + i * self.stride
            total = w[i] = w[i] * line[i]
            for j in range(i + 1, self.size):
                w[j] -= total * line[j]
        for i in range(self.size - 1, -1, -1):
            line, total = upper + i * self.stride, w[i]
            for j in range(self.size - 1, i, -1):
                total -= line[j] * w[j]
            w[i] = total * line[i]

    def solve_above(self, double floor):
        """Set the weights to the gradient's zero if every eigenvalue exceeds `floor`; say if so."""
        cdef index t, size = 8 * (self.size + 2) * self.stride
        cdef void* memory = allocate(size, 1)
        cdef char* cursor = <char*>memory
        cdef double* upper = <double*>memset(carve(&cursor, size), 0, size)
        cdef bint solved
        with nogil:
            solved = (self.l2 > floor or self.factorise(-floor, upper)) and self.factorise(0, upper)
            if solved:
                for t in range(self.n_targets):
                    self.substitute(upper, t)
        free(memory)
        return solved

    cdef int feature_weights(self, index t, double* out) except -1:
        """Store a target's weights on the standardised features."""
        cdef index j, filled = 0, d = self.summary.n_features
        cdef const double[:, ::1] rows
        cdef double factor
        if self.summary.parts is None:
            memcpy(out, self.weights_of(t), 8 * d)
            return 0
        cdef double[:, ::1] sums = new_matrix(1, self.summary.stride, cnp.NPY_DOUBLE, 8)
        memset(out, 0, 8 * d)
        for factor, rows in self.summary.parts:
            self.tiles.combine(
                &rows[0, 0], rows.shape[0], rows.shape[1], self.weights_of(t) + filled, d, &sums[0, 0]
            )
            filled += rows.shape[0]
            for j in range(d):
                out[j] += factor * sums[0, j]
        for j in range(d):
            out[j] *= reciprocal(self.summary.line(STD)[j])
        return 0

    def predictor(self):
        """Return the model in the data's own units, or None if a weight overflows."""
        cdef Summary summary = self.summary
        cdef index j, t, d = summary.n_features
        cdef const double* std = summary.line(STD)
        cdef Linear model = Linear.__new__(Linear)
        cdef double* line
        cdef double rest
        model.reserve(d, d, self.n_targets)
        for j in range(d):
            model.origin[j] = summary.line(MEAN)[j] if std[j] > 0 else 0
        for t in range(self.n_targets):
            line, rest = &model.cells[t, 0], summary.line(MEAN_REST)[d + t]
            self.feature_weights(t, line)
            for j in range(d):
                line[j] = line[j] * std[d + t] / std[j] if std[j] > 0 else 0
                rest -= line[j] * summary.line(MEAN_REST)[j]
            model.bias[t] = summary.line(MEAN)[d + t] + rest
        return model if model.finish() else None
