# Decide one row among its candidate classes: in float64, then by lossless sums, then by the rule.

from cpython.object cimport PyObject
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from edgecore._table cimport Matrix, Tiles, index, item_size


cdef enum:
    NOT_FINITE = -1  # in place of a label
    FAILED = -2  # a Python exception is set

cdef struct Recheck:
    const Tiles* tiles
    Matrix W  # features × classes, contiguous one way or the other
    const double* bias
    PyObject* rule
    double* row  # one number per row of W
    index* candidates
    index count
    double* scores  # per candidate
    double* magnitudes


cdef void admit_all(Recheck* r) noexcept nogil:
    cdef index j
    r.count = r.W.columns
    for j in range(r.count):
        r.candidates[j] = j


cdef void admit_above(Recheck* r, const float* uppers, index step, float floor) noexcept nogil:
    """Make candidates of the classes whose upper bound reaches the highest lower bound."""
    cdef index j, count = 0
    for j in range(r.W.columns):
        if uppers[j * step] >= floor:
            r.candidates[count] = j
            count += 1
    r.count = count


cdef void score_candidates(Recheck* r) noexcept nogil:
    """Sum each candidate's products, and their sizes, in any order and without the bias."""
    cdef const Matrix* W = &r.W
    cdef index i
    if W.row_step == item_size(W.kind):
        for i in range(r.count):
            r.scores[i] = r.tiles.dot(
                W.data + r.candidates[i] * W.column_step, W.kind, r.row, W.rows, r.magnitudes + i
            )
        return
    # Only a caller's own W lies this way, and no screen runs on it: every class is a candidate.
    memset(r.scores, 0, 8 * W.columns)
    memset(r.magnitudes, 0, 8 * W.columns)
    for i in range(W.rows):
        if r.row[i] != 0:
            r.tiles.add_multiple(
                W.data + i * W.row_step, W.kind, r.row[i], W.columns, r.scores, r.magnitudes
            )


cdef bint drop_losers(Recheck* r) noexcept nogil:
    """Keep the candidates that float64's error bound cannot rule out; False if it has none."""
    cdef double relative = (r.W.rows + 8) * DBL_EPSILON, floor = -INFINITY, largest = 0
    cdef double bias, error
    cdef index i, count = 0
    for i in range(r.count):
        if not r.magnitudes[i] < 1e290:  # no bias can overflow a smaller sum
            return False
        largest = max(largest, r.magnitudes[i])
        bias = r.bias[r.candidates[i]]
        error = relative * (r.magnitudes[i] + fabs(bias))
        floor = max(floor, r.scores[i] + bias - error)
        r.scores[i] = r.scores[i] + bias + error
    floor -= 8 * DBL_EPSILON * largest + (r.W.rows + 8) * 4 * DBL_MIN
    for i in range(r.count):
        r.candidates[count] = r.candidates[i]
        count += r.scores[i] >= floor
    r.count = count
    return True


cdef index apply_rule(Recheck* r) except FAILED with gil:
    scores = [r.scores[i] for i in range(r.count)]
    magnitudes = [r.magnitudes[i] for i in range(r.count)]
    return r.candidates[<index>(<object>r.rule)(scores, magnitudes)]


cdef index decide(Recheck* r) except FAILED nogil:
    """Return the row's label, or NOT_FINITE."""
    cdef index i, j
    cdef bint first_is_best = True
    score_candidates(r)
    if drop_losers(r) and r.count == 1:
        return r.candidates[0]
    for i in range(r.count):
        j = r.candidates[i]
        r.scores[i] = lossless_dot(&r.W, j, r.row, r.bias[j], r.magnitudes + i)
        if not r.magnitudes[i] < INFINITY:
            return NOT_FINITE
        first_is_best &= r.scores[i] <= r.scores[0]
    return r.candidates[0] if first_is_best else apply_rule(r)
