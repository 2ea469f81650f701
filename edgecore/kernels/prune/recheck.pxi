# Decide one row among its candidate classes: in float64, then by lossless sums, then by the rule.

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, fabs

from edgecore._table cimport Matrix, Tiles, index, item_size, listed, transposed


cdef enum:
    NOT_FINITE = -1  # in place of a label
    FAILED = -2  # the rule raised `error`

cdef struct Recheck:
    const Tiles* tiles
    Matrix W  # features × classes, contiguous one way or the other
    const double* bias
    PyObject* rule
    PyObject* error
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


cdef bint score_candidates(Recheck* r) noexcept nogil:
    """Sum each candidate's products and their sizes, in any order and without the bias.

    Return False, having done nothing, if lossless sums of the candidates would be quicker.
    """
    cdef Matrix lines = transposed(r.W)
    cdef index i
    if lines.column_step == item_size(lines.kind):
        r.tiles.dots(&lines, NULL, r.row, listed(r.candidates, r.count), r.scores, r.magnitudes)
        return True
    if 16 * r.count < r.W.columns:
        return False
    admit_all(r)
    r.tiles.column_dots(&r.W, NULL, r.row, r.scores, r.magnitudes)
    return True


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


cdef index apply_rule(Recheck* r) noexcept with gil:
    try:
        scores = [r.scores[i] for i in range(r.count)]
        magnitudes = [r.magnitudes[i] for i in range(r.count)]
        return r.candidates[<index>(<object>r.rule)(scores, magnitudes)]
    except BaseException as error:  # Ctrl-C lands here, and must reach the caller
        Py_INCREF(error)
        r.error = <PyObject*>error
        return FAILED


cdef index decide(Recheck* r) noexcept nogil:
    """Return the row's label, NOT_FINITE or FAILED."""
    cdef index i, j
    cdef bint first_is_best = True
    if score_candidates(r) and drop_losers(r) and r.count == 1:
        return r.candidates[0]
    for i in range(r.count):
        j = r.candidates[i]
        r.scores[i] = lossless_dot(&r.W, j, r.row, r.bias[j], r.magnitudes + i)
        if not r.magnitudes[i] < INFINITY:
            return NOT_FINITE
        first_is_best &= r.scores[i] <= r.scores[0]
    return r.candidates[0] if first_is_best else apply_rule(r)
