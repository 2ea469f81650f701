"""Follow the point of convergence from one row to the next, in O(d²).

Everything is in the standardised units of the rows that a tracker starts from. A row adds u uᵀ to
their co-moments S, so the inverse of S + λ follows by Sherman and Morrison's formula. The penalty
is really λ diag(S), which grows too. The inverse takes that in for one feature at a time, and a
step or two of refinement make up for the others.

A tracker gives up before anything that a full solve would judge (a collinear direction, a feature
that is only rounding, a weight to hold) can have come about.
"""

cimport cython

from libc.math cimport fabs, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from edgecore._gd cimport WEIGHTS, System
from edgecore.kernels._blocks cimport add_plain_gram, plain_block
from edgecore.kernels._cholesky cimport Factor, factorise, invert
from edgecore.kernels._linear cimport Linear
from edgecore.kernels._memory cimport release_gil, retake_gil
from edgecore.kernels._summary cimport (
    MEAN, MEAN_REST, STD, Summary, has_narrowed, has_rounding, holding_share, new_zeros, reciprocal,
    stride_for,
)
from edgecore.kernels._types cimport Block, Matrix, Tiles, index, matrix_at, round_up, span


cdef enum:
    DELAY = 16  # updates that are folded into the matrix in one pass
    MOST_PASSES = 12  # for one refinement

cdef enum:  # the lines of a tracker, after those of the delayed updates
    ORIGIN = DELAY
    UNIT
    SCALE  # the unit's reciprocal, or 0 for a constant
    CENTRE  # the mean of all rows
    GROWTH  # what the later rows have added to diag(S)
    PENALISED  # the part of it that the inverse knows of
    PRODUCT  # of the next line with minus the inverse
    ROW
    GROUP = 4  # lines: those two and two idle ones, and then the next four for each target
    CORRECTION = PRODUCT + GROUP
    RESIDUAL
    SOLUTION
    PULL  # of the extra penalty, which the solution allows for

cdef double TOLERANCE = 5e-10  # of the standardised weights: half of what the rules allow
cdef double LEAD = 1.75  # a penalty is raised past its due, to be right halfway to its next turn
cdef double LOWEST = 1e-7  # eigenvalue; an inverse would lose more digits than a solve


@cython.final
@cython.no_gc
cdef class Tracker:
    """`matrix` + GᵀG is minus the inverse, for the delayed updates G. It changes under the GIL."""

    def __dealloc__(self):
        free(self.memory)

    cdef bint start(self, System system, Summary lasting) except -1:
        """Take over from a tall system at its point of convergence, if it can be followed."""
        cdef Summary rows = system.summary
        cdef index j, t, d = rows.n_features, stride = stride_for(rows.width)
        self.tiles, self.d, self.width, self.stride = system.tiles, d, rows.width, stride
        self.l2, self.weight, self.total = system.l2, rows.weight, 1
        self.squares = 1 / rows.effective
        cdef index size = round_up(d, 8) * stride
        cdef index lines = CORRECTION + GROUP * rows.n_targets
        cdef char* cells = new_zeros(&self.memory, size + lines * stride)
        self.matrix._data, self.lines._data = cells, cells + 8 * size
        self.matrix.strides[0] = self.lines.strides[0] = 8 * stride
        self.lowest = max(self.l2, store_inverse(system, self.matrix))
        if self.lowest < max(LOWEST, 4e-10 * d) or has_rounding(rows, 2):
            return False
        if lasting is not None and not find_spread(self, rows, lasting):
            return False
        for j in range(rows.width):
            self.lines[ORIGIN, j], self.lines[UNIT, j] = rows.cells[MEAN, j], rows.cells[STD, j]
            self.lines[SCALE, j] = reciprocal(rows.cells[STD, j])
            self.lines[CENTRE, j] = rows.cells[MEAN_REST, j] * self.lines[SCALE, j]
        for t in range(rows.n_targets):
            memcpy(&self.lines[SOLUTION + GROUP * t, 0], &system.vectors[WEIGHTS, t, 0], 8 * d)
        return True

    cdef void multiply(self, index first, index count) noexcept:
        """Multiply a line of `count` groups by minus the inverse, and correct any solutions."""
        cdef double[:, ::1] lines = self.lines
        cdef double[DELAY] factors
        cdef double[DELAY] unused
        cdef index i, j, group, d = self.d
        cdef Matrix G = matrix_at(&lines[0, 0], self.updates, d, self.stride)
        for group in range(count):
            i = first + GROUP * group
            self.tiles.dots(&G, &lines[i, 0], span(0, G.rows), factors, unused)
            self.tiles.combine(&lines[0, 0], G.rows, self.stride, factors, d, &lines[i - 1, 0])
        self.upwards = not self.upwards
        cdef Block x = plain_block(&lines[first, 0], count, d, GROUP * self.stride)
        self.tiles.add_product(
            &self.matrix[0, 0], self.stride, &x, self.upwards, &lines[first - 1, 0]
        )
        for group in range(count - (first == ROW)):
            i = GROUP * group
            for j in range(d):
                lines[SOLUTION + i, j] += lines[CORRECTION + i, j]
                lines[PULL + i, j] += lines[RESIDUAL + i, j]

    cdef bint add(self, Summary row, bint refines) noexcept:
        """Take the summary of one row; return False, and be of no more use, to give up.

        If a result is likely to be asked for next, the row's pass over the matrix also `refines`.
        """
        cdef double[:, ::1] lines = self.lines
        cdef const double* x = &row.cells[MEAN, 0]
        cdef index j, t, d = self.d
        cdef double weight = row.weight / self.weight, total = self.total + weight
        cdef double share = weight / total, root = sqrt(self.total * share), distance, step
        self.total, self.squares = total, self.squares + weight * weight
        self.lasting_rows += 1
        cdef double least = holding_share(total * total / self.squares, self.lasting_rows)
        if not total <= 2 or self.spread and least * total * (2 * total - 1) > self.spread:
            return False
        for j in range(self.width):
            distance = (x[j] - lines[ORIGIN, j]) * lines[SCALE, j] - lines[CENTRE, j]
            lines[CENTRE, j] += share * distance
            lines[ROW, j] = root * distance
        for j in range(self.width):
            lines[GROWTH, j] += lines[ROW, j] * lines[ROW, j]
        for j in range(self.width):
            if not lines[GROWTH, j] <= 1 or lines[SCALE, j] == 0 and x[j] != lines[ORIGIN, j]:
                return False
        refines &= self.l2 > 0
        if refines:
            self.find_residuals()
        self.multiply(ROW, 1 + refines * (self.width - d))
        cdef double gain = 1 / (1 - dot(self, ROW, PRODUCT))
        for t in range(self.width - d):
            step = (lines[ROW, d + t] - dot(self, ROW, SOLUTION + GROUP * t)) * gain
            for j in range(d):
                lines[SOLUTION + GROUP * t, j] -= step * lines[PRODUCT, j]
        self.update(sqrt(gain))
        if self.l2:
            self.raise_penalty()
        return True

    cdef void update(self, double scale) noexcept:
        """Take the outer product of `scale` times PRODUCT from the inverse."""
        cdef double[:, ::1] lines = self.lines
        cdef index j, line = self.updates
        for j in range(self.d):
            lines[line, j] = scale * lines[PRODUCT, j]
        self.updates = (line + 1) % DELAY
        if self.updates == 0:
            add_plain_gram(self.tiles, &lines[0, 0], DELAY, self.d, self.stride, &self.matrix[0, 0])

    cdef void raise_penalty(self) noexcept:
        """Bring one feature's penalty up to date, in turn. That takes a column, not a product."""
        cdef double[:, ::1] lines = self.lines, matrix = self.matrix
        cdef index i, j = self.turn
        cdef double[DELAY] factors
        cdef double more = LEAD * max(lines[GROWTH, j] - lines[PENALISED, j], 0)
        lines[PENALISED, j] += more
        self.turn, more = (j + 1) % self.d, self.l2 * more
        for i in range(self.width - self.d):
            lines[PULL + GROUP * i, j] -= more * lines[SOLUTION + GROUP * i, j]
        for i in range(self.updates):
            factors[i] = lines[i, j]
        self.tiles.combine(
            &lines[0, 0], self.updates, self.stride, factors, self.d, &lines[PRODUCT, 0]
        )
        for i in range(j):
            lines[PRODUCT, i] += matrix[j, i]
        for i in range(j, self.d):
            lines[PRODUCT, i] += matrix[i, j]
        self.update(sqrt(more / (1 - more * lines[PRODUCT, j])))

    cdef double find_residuals(self) noexcept:
        """Store the penalty's pull that no solution allows for yet; return the largest square."""
        cdef double[:, ::1] lines = self.lines
        cdef index i, j, t
        cdef double most = 0, l2 = self.l2
        for t in range(self.width - self.d):
            i = GROUP * t
            for j in range(self.d):
                lacking = l2 * (lines[GROWTH, j] - lines[PENALISED, j])
                lines[RESIDUAL + i, j] = lacking * lines[SOLUTION + i, j] - lines[PULL + i, j]
            most = max(most, dot(self, RESIDUAL + i, RESIDUAL + i))
        return most

    cdef Linear predictor(self):
        """Return the model in the data's own units, or None to give up."""
        cdef double[:, ::1] lines = self.lines
        cdef index j, t, d = self.d
        cdef double unit
        for _ in range(MOST_PASSES):
            if not self.l2 or self.find_residuals() <= (TOLERANCE * self.lowest) ** 2:
                break
            self.multiply(RESIDUAL, self.width - d)
        else:
            return None
        cdef Linear model = Linear.__new__(Linear)
        model.reserve(None, d, None, self.width - d)
        memcpy(model.origin, &lines[ORIGIN, 0], 8 * d)
        for t in range(self.width - d):
            unit, line = lines[UNIT, d + t], model.weights + t * model.depth
            for j in range(d):
                line[j] = lines[SOLUTION + GROUP * t, j] * unit * lines[SCALE, j]
            model.bias[t] = lines[ORIGIN, d + t] + unit * (
                lines[CENTRE, d + t] - dot(self, CENTRE, SOLUTION + GROUP * t)
            )
        return model if model.finish() else None


cdef inline double dot(Tracker tracker, index a, index b) noexcept:
    """Multiply two of a tracker's lines, over the features."""
    cdef Matrix line = matrix_at(&tracker.lines[a, 0], 1, tracker.d, tracker.stride)
    cdef double total, unused
    tracker.tiles.dots(&line, &tracker.lines[b, 0], span(0, 1), &total, &unused)
    return total


cdef double store_inverse(System system, double[:, ::1] out) except -1:
    """Store minus the inverse of the system's matrix; return a lower bound on its eigenvalues."""
    cdef const Tiles* tiles = system.tiles
    cdef index i, j, d = system.size, stride = system.matrix.shape[1]
    cdef char* memory
    cdef double* cells = <double*>new_zeros(&memory, (2 * d + 3) * stride)
    cdef Factor factor = Factor(cells + (d + 1) * stride, d, stride)
    cdef double* sums = cells + d * stride
    cdef double most = 0
    released = release_gil(d ** 3 / 10.0)
    if factorise(tiles, &system.matrix[0, 0], 0, factor):
        invert(tiles, factor, cells)
        memset(sums, 0, 8 * stride)
        for i in range(d):
            for j in range(i + 1):
                out[i, j] = -factor.upper[i * stride + j]
                sums[j] += fabs(out[i, j])
            for j in range(i - i % 8, i):  # the tile reads whole squares on the diagonal
                out[j, i] = out[i, j]
            for j in range(i):
                sums[i] += fabs(out[i, j])
        for i in range(d):
            most = max(most, sums[i])
        # Row sums are far above a large inverse's norm, and a closer bound spares refinements.
        if system.l2 and factorise(tiles, &system.matrix[0, 0], -4 / most, factor):
            most /= 4
    retake_gil(released)
    free(memory)
    return reciprocal(most)


cdef bint find_spread(Tracker tracker, Summary recent, Summary lasting) except -1:
    """Find a share, up to a half, of the lasting covariance that the recent one exceeds.

    Once the weights total T, it exceeds at least that share over T (2 T - 1), whatever the rows.
    """
    cdef double margin, least = holding_share(recent.effective, lasting.effective)
    tracker.lasting_rows = lasting.effective
    for margin in (8, 2, 1.25):
        tracker.spread = min(margin * least, 0.5)
        if not has_narrowed(recent, lasting, tracker.lowest - tracker.l2, tracker.spread):
            return True
    return False
