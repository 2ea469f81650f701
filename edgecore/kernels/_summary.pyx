"""What training needs to know of the valid rows, and how two such summaries join."""

cimport cython
cimport numpy as cnp

from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy

from edgecore.kernels._arrays cimport matrix_over, new_matrix
from edgecore.kernels._blocks cimport add_plain_gram
from edgecore.kernels._cholesky cimport Factor, factorise
from edgecore.kernels._memory cimport Scratch, close_scratch, open_scratch, release_gil, retake_gil
from edgecore.kernels._system cimport FloatMode, restore_floats, use_default_floats
from edgecore.kernels._types cimport Tiles, index, round_up
from edgecore.kernels.cpu cimport current_tiles

cnp.import_array()

cpdef enum:
    MAX_SIDE = 20000  # rows or features, whichever are fewer: their square takes 3.2 GB
    MAX_TARGETS = 4096

# Once a sensor sticks and its past is forgotten, its mean's distance, its correlations and its
# deviation all shrink for ever. Among the subnormals they would stall, and their ratios would
# make a huge weight, so below this they end at zero.
cdef double FADED = 1e-290
cdef double ROUNDING = 2.0 ** -44  # a deviation, as a share of the mean
# A weight may be held if forgetting has made its feature's own spread this many times narrower,
# and its standard error this many times larger.
cdef double NARROWER = 2, LESS_CERTAIN = 30
ROUNDING_LIMIT, HOLDING_LIMITS = ROUNDING, (NARROWER, LESS_CERTAIN)


cpdef bint is_wide(index rows, index features) noexcept:
    """Tell whether so many rows are summarised as themselves, and not by their correlations."""
    return features > max(rows, NARROW)


cpdef require_room(index n_rows, index n_features, index n_targets=1):
    """Raise `ValueError` if a table of that size is more than training takes."""
    if min(n_rows, n_features) > MAX_SIDE:
        raise ValueError(
            f"there are {n_rows:,} rows of {n_features:,} features, and training takes at most "
            f"{<index>MAX_SIDE:,} of one or the other; choose fewer features"
        )
    if n_targets > MAX_TARGETS:
        raise ValueError(f"y has {n_targets:,} targets, and the limit is {<index>MAX_TARGETS:,}")


@cython.final
@cython.no_gc
cdef class Summary:
    """The weight, means, deviations and correlations of the features and then the targets.

    The lower triangle of the correlations follows the other lines of `table`. A wide summary
    has `parts` instead: pairs (factor, rows), whose factor² rowsᵀ rows add up to the covariance.
    They hold `count` - 1 rows in all, as wide as the table.
    `effective` is the number of equally weighted rows that tell as much: (Σ w)² / Σ w².
    Nothing changes a summary once it is handed out.
    """

    def __dealloc__(self):
        free(self.memory)

    def __init__(self, index n_features, index n_targets, index count, double weight, tuple parts):
        self.reserve(n_features, n_targets, parts)
        self.count, self.weight, self.effective = count, weight, count

    cdef Summary reserve(self, index n_features, index n_targets, tuple parts):
        self.n_features, self.n_targets, self.parts = n_features, n_targets, parts
        self.width, self.stride = n_features + n_targets, stride_for(n_features + n_targets)
        cdef index lines = CORRELATION + (round_up(self.width, 2) if parts is None else 0)
        self.cells._data = new_zeros(&self.memory, lines * self.stride)
        self.cells.shape[0], self.cells.strides[0] = lines, 8 * self.stride
        return self

    @property
    def table(self):
        return matrix_over(&self.cells[0, 0], self.cells.shape[0], self.stride, self)

    cpdef Summary weighted(self, double factor):
        """Return this summary with `factor` times its weight. The two share their table."""
        if factor == 0 or self.count == 0:
            return Summary(self.n_features, self.n_targets, 0, 0, ())
        cdef Summary result = Summary.__new__(Summary)
        result.n_features, result.n_targets = self.n_features, self.n_targets
        result.width, result.stride, result.parts = self.width, self.stride, self.parts
        result.cells, result.owner = self.cells, self if self.owner is None else self.owner
        result.count, result.effective = self.count, self.effective
        cdef FloatMode mode
        use_default_floats(&mode)
        result.weight = max(self.weight * factor, DBL_MIN)
        restore_floats(&mode)
        return result


cdef Summary squared(Summary wide):
    """Return a new summary, of the same rows, in the form that holds correlations."""
    cdef const Tiles* tiles = current_tiles()
    cdef Summary tall = Summary(wide.n_features, wide.n_targets, wide.count, wide.weight, None)
    cdef double[:, ::1] block = new_matrix(DEPTH, wide.stride), cells = tall.cells
    cdef const double[:, ::1] rows
    cdef double factor
    cdef index i, j, done = 0, stride = wide.stride
    memcpy(&cells[0, 0], &wide.cells[0, 0], 8 * CORRELATION * stride)
    tall.effective = wide.effective
    for factor, rows in wide.parts:
        for i in range(rows.shape[0]):
            for j in range(stride):
                block[done % DEPTH, j] = rows[i, j] * factor / cells[STD, j] if cells[STD, j] else 0
            done += 1
            if done % DEPTH == 0 or done == wide.count - 1:
                with nogil:
                    add_plain_gram(
                        tiles, &block[0, 0], (done - 1) % DEPTH + 1, tall.width, stride,
                        &cells[CORRELATION, 0],
                    )
                PyErr_CheckSignals()
    for j in range(tall.width):
        cells[CORRELATION + j, j] = cells[STD, j] > 0
    return tall


cpdef Summary merge(Summary a, Summary b, bint reuse=False):
    """Return the summary of both, which have the same columns.

    With `reuse` it may overwrite `a`, which spares a large summary its page faults.
    """
    if not (a.count and b.count):
        return a if a.count else b
    require_room(a.count + b.count, a.n_features)
    cdef FloatMode mode
    cdef Scratch scratch
    open_scratch(&scratch, 24 * a.stride)
    use_default_floats(&mode)
    try:
        if a.parts is None or b.parts is None or not is_wide(a.count + b.count, a.n_features):
            if b.parts is not None:
                a, b, reuse = squared(b), a if a.parts is None else squared(a), True
            elif a.parts is not None:
                a, reuse = squared(a), True
        return join(a, b, reuse, zeroed(scratch.next, 3 * a.stride))
    finally:
        restore_floats(&mode)
        close_scratch(&scratch)


cdef inline double length(double a, double b, double c) noexcept nogil:
    """Return the Euclidean length, whatever the unit."""
    cdef double size = a + b + fabs(c)
    cdef double scale = 2.0 ** 600 if size < 1e-140 else 2.0 ** -600 if size > 1e140 else 1
    a, b, c = a * scale, b * scale, c * scale
    return sqrt(a * a + b * b + c * c) / scale


cdef inline Summary join(Summary a, Summary b, bint reuse, double* gap):
    """Join two summaries of one form, neither empty (Chan, Golub and LeVeque)."""
    cdef double keep = a.weight / (a.weight + b.weight), share = b.weight / (a.weight + b.weight)
    cdef Summary both = a
    if not reuse:
        both = (<Summary>Summary.__new__(Summary)).reserve(a.n_features, a.n_targets, a.parts)
        memcpy(&both.cells[0, 0], &a.cells[0, 0], 8 * STD * a.stride)
    both.count, both.weight = a.count + b.count, a.weight + b.weight
    both.effective = 1 / (keep * keep / a.effective + share * share / b.effective)
    cdef double[:, ::1] A = a.cells, B = b.cells, out = both.cells
    from_a, from_b = gap + a.stride, gap + 2 * a.stride
    cdef double root_a = sqrt(keep), root_b = sqrt(share), check = both.weight * 0
    cdef double std, distance, part_a, part_b, part_gap, value
    cdef index i, j
    for j in range(both.width):
        distance = join_mean(
            &out[MEAN, j], &out[MEAN_REST, j], B[MEAN, j], B[MEAN_REST, j], keep, share
        )
        from_a[j], from_b[j] = root_a * A[STD, j], root_b * B[STD, j]
        gap[j] = root_a * root_b * distance
        std = length(from_a[j], from_b[j], gap[j])
        if B[STD, j] == 0 and fabs(distance) < min(FADED, std * 1e-20):
            out[MEAN, j], out[MEAN_REST, j] = B[MEAN, j], B[MEAN_REST, j]
        out[STD, j] = 0 if B[STD, j] == 0 and distance == 0 and std < FADED <= A[STD, j] else std
        check += std * 0
    if check != 0:
        raise ValueError(
            "the new rows lie so far from the earlier ones, or weigh so much, that float64 "
            "overflows; scale that column or the weights down"
        )
    if both.parts is not None:
        row = new_matrix(1, both.stride)
        memcpy(cnp.PyArray_DATA(row), gap, 8 * both.stride)
        both.parts = tuple(
            [(factor * root_a, rows) for factor, rows in a.parts]
            + [(factor * root_b, rows) for factor, rows in b.parts]
            + [(1.0, row)]
        )
        return both
    for i in range(both.width):
        std = out[STD, i] if out[STD, i] > 0 else INFINITY
        part_a, part_b, part_gap = from_a[i] / std, from_b[i] / std, gap[i] / std
        from_a[i], from_b[i], gap[i] = part_a, part_b, part_gap
        for j in range(i):
            value = part_b * from_b[j] * B[CORRELATION + i, j] + part_gap * gap[j]
            value += part_a * from_a[j] * A[CORRELATION + i, j]
            out[CORRELATION + i, j] = 0 if fabs(value) < FADED else value
        out[CORRELATION + i, i] = out[STD, i] > 0
    return both


# Two cheap tests rule out the rare cases, which edgecore/training judges in full.

cpdef bint has_rounding(Summary summary, double margin=1) noexcept:
    """Tell whether a feature varies, but by no more than rounding could make it."""
    cdef index j
    for j in range(summary.n_features):
        if 0 < summary.cells[STD, j] <= margin * ROUNDING * fabs(summary.cells[MEAN, j]):
            return True
    return False


cdef double holding_share(double recent_rows, double lasting_rows) noexcept:
    """Return the share of the lasting variance below which a weight may be held."""
    return min(1 / NARROWER ** 2, lasting_rows / (recent_rows * LESS_CERTAIN ** 2))


cpdef bint has_narrowed(Summary recent, Summary lasting, double lowest=0, double least=0) except -1:
    """Tell whether the recent rows spread so little in some direction that a weight may be held.

    `lowest` is a lower bound on the eigenvalues of their correlations, which often settles it.
    `least` replaces the `holding_share`.
    """
    if lasting is None or recent.parts is not None or lasting.parts is not None:
        return False
    cdef const Tiles* tiles = current_tiles()
    cdef double[:, ::1] now = recent.cells, ever = lasting.cells
    cdef index i, j, d = recent.n_features, stride = stride_for(d)
    least = least or holding_share(recent.effective, lasting.effective)
    for i in range(d):
        if ever[STD, i] > 0 and not least * (ever[STD, i] / now[STD, i]) ** 2 < lowest:
            break
    else:
        return False
    cdef Scratch scratch
    open_scratch(&scratch, 8 * (2 * d + 3) * stride)
    cdef double* matrix = zeroed(scratch.next, (2 * d + 3) * stride)
    cdef double* ratios = matrix + d * stride
    released = release_gil(d ** 3 / 60.0)
    for i in range(d):  # the recent covariances less a share of the lasting ones, standardised
        ratios[i] = ever[STD, i] / now[STD, i] if ever[STD, i] > 0 else 0
        matrix[i * stride + i] = 1 - least * ratios[i] * ratios[i]
        for j in range(i):
            matrix[j * stride + i] = (
                now[CORRELATION + i, j] - least * ratios[i] * ratios[j] * ever[CORRELATION + i, j]
            )
    # The shift lets exact copies pass.
    cdef bint spread = factorise(tiles, matrix, 1e-13, Factor(ratios + stride, d, stride))
    retake_gil(released)
    close_scratch(&scratch)
    return not spread
