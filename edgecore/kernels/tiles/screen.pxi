# The steps of a screen around its product. docs/exactness.md derives the bounds.
# A "lane" step has one sample in each lane; a "row" step has one sample, and classes in the lanes.

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t

from edgecore._simd cimport (
    F_LANES, f_add, f_div, f_fma, f_from_ints, f_if_greater, f_load, f_max, f_min, f_mul,
    f_negate, f_set, f_sqrt, f_store, i_dot, i_from_i8, i_load, i_pair, i_set, i_store, i_sum,
    vf, vi,
)
from edgecore._table cimport BLOCK, Bounds, Ranking, index


cdef void lane_norms(
    const float* panel, const float* balance, index depth, float* norms
) noexcept nogil:
    """Bound each balanced sample's Euclidean norm from above. `depth` is a multiple of 4."""
    cdef vf[4] squares
    cdef vf x
    cdef index i, part
    for part in range(4):
        squares[part] = f_set(2.0 ** -100)  # a floor on the norm covers all underflow
    for i in range(0, depth, 4):
        for part in range(4):
            x = f_mul(f_load(panel + (i + part) * F_LANES), f_set(balance[i + part]))
            squares[part] = f_fma(x, x, squares[part])
    x = f_sqrt(f_add(f_add(squares[0], squares[1]), f_add(squares[2], squares[3])))
    f_store(norms, f_mul(x, f_set(1 + (depth + 8) * 2.0 ** -24)))


cdef void lane_round(
    const float* panel, const float* balance, index depth, const float* norms, float radius,
    int32_t* out,
) noexcept nogil:
    """Scale each balanced sample to the norm `radius`, and round it to pairs of int16."""
    cdef vf scale = f_div(f_set(radius), f_load(norms))
    cdef vf even, odd
    cdef index i
    for i in range(0, depth, 2):
        even = f_mul(f_load(panel + i * F_LANES), f_set(balance[i]))
        odd = f_mul(f_load(panel + (i + 1) * F_LANES), f_set(balance[i + 1]))
        i_store(out + i // 2 * F_LANES, i_pair(f_mul(even, scale), f_mul(odd, scale)))


cdef inline vf upper_bound(vf total, vf gain, vf error, vf norm, vf bias) noexcept nogil:
    return f_fma(f_fma(total, gain, error), norm, bias)


cdef inline vf lower_bound(vf total, vf gain, vf error, vf norm, vf bias) noexcept nogil:
    return f_fma(f_fma(total, gain, f_negate(error)), norm, bias)


cdef inline void rank_vector(
    const Bounds* bounds, float* scores, bint integers, index first, Ranking* out
) noexcept nogil:
    cdef Bounds b = bounds[0]
    cdef vf norm = f_load(out.norm + first), per_norm = f_div(f_set(1), norm)
    cdef vf floor = f_set(-INFINITY), best = floor, runner_up = floor
    cdef vf leader = f_set(0), current = leader, total, gain, error, upper
    cdef index j
    for j in range(b.classes):
        if integers:
            total = f_from_ints(i_load(scores + j * BLOCK + first))
        else:
            total = f_mul(f_load(scores + j * BLOCK + first), per_norm)
        gain, error = f_set(b.gain[j]), f_set(b.error[j])
        upper = upper_bound(total, gain, error, norm, f_set(b.bias_high[j]))
        floor = f_max(floor, lower_bound(total, gain, error, norm, f_set(b.bias_low[j])))
        f_store(scores + j * BLOCK + first, upper)
        runner_up = f_max(runner_up, f_min(best, upper))
        leader = f_if_greater(upper, best, current, leader)
        best = f_max(best, upper)
        current = f_add(current, f_set(1))
    f_store(out.floor + first, floor)
    f_store(out.runner_up + first, runner_up)
    f_store(out.leader + first, leader)


cdef void lane_rank(
    const Bounds* bounds, float* scores, bint integers, index width, Ranking* out
) noexcept nogil:
    """Replace a block's sums by upper bounds of the scores, and rank each sample's classes."""
    cdef index v
    for v in range(width):
        if integers:
            rank_vector(bounds, scores, True, v * F_LANES, out)
        else:
            rank_vector(bounds, scores, False, v * F_LANES, out)


cdef bint lane_labels(const Ranking* ranking, index count, index* labels) noexcept nogil:
    """Store each sample's leader as its label; return whether all of them are proved."""
    cdef index i
    cdef int proved = 1
    for i in range(count):
        labels[i] = <int32_t>ranking.leader[i]
        proved &= (ranking.runner_up[i] < ranking.floor[i]) & (ranking.norm[i] < <float>INFINITY)
    return proved


cdef void row_multiply(
    const int8_t* weights, index classes, index depth, const int16_t* row, int32_t* out
) noexcept nogil:
    """Multiply a row by every class, four at a time."""
    cdef vi[4] sums
    cdef vi x
    cdef index i, j, part
    for j in range(0, classes, 4):
        for part in range(4):
            sums[part] = i_set(0)
        i = 0
        while i < depth:
            x = i_load(row + i)
            for part in range(4):
                sums[part] = i_dot(i_from_i8(weights + (j + part) * depth + i), x, sums[part])
            i += 2 * F_LANES
        for part in range(4):
            out[j + part] = i_sum(sums[part])


cdef float row_rank(const Bounds* b, float* scores, float row_norm) noexcept nogil:
    """Replace a row's sums by upper bounds of its scores; return the highest lower bound."""
    cdef vf norm = f_set(row_norm), floor = f_set(-INFINITY), total, gain, error
    cdef float[F_LANES] floors
    cdef index lane, j = 0
    while j < b.classes:
        total = f_from_ints(i_load(scores + j))
        gain, error = f_load(b.gain + j), f_load(b.error + j)
        f_store(scores + j, upper_bound(total, gain, error, norm, f_load(b.bias_high + j)))
        floor = f_max(floor, lower_bound(total, gain, error, norm, f_load(b.bias_low + j)))
        j += F_LANES
    f_store(floors, floor)
    for lane in range(1, F_LANES):
        floors[0] = max(floors[0], floors[lane])
    return floors[0]
