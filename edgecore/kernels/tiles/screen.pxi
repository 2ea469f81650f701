# The steps of a screen around its product. docs/exactness.md derives the bounds.
# A "lane" step has one sample in each lane; a "row" step has one sample, and classes in the lanes.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int8_t, int16_t, int32_t

from edgecore._simd cimport (
    F_LANES, f_abs, f_add, f_any_at_least, f_div, f_fma, f_from_ints, f_if_greater, f_load, f_max,
    f_min, f_mul, f_set, f_sqrt, f_store, f_sub, i_dot, i_from_i8, i_load, i_pair, i_set, i_store,
    i_sum, vf, vi,
)
from edgecore._table cimport BLOCK, Ranking, Screening, index


cdef inline vf lane_sum(
    const float* panel, const float* balance, index depth, bint squares
) noexcept nogil:
    """Sum each sample's balanced sizes or their squares. `depth` is a multiple of 4."""
    cdef vf[4] sums
    cdef vf x, factor
    cdef index i, part
    for part in range(4):
        sums[part] = f_set(0)
    for i in range(0, depth, 4):
        for part in range(4):
            x, factor = f_load(panel + (i + part) * F_LANES), f_set(balance[i + part])
            if squares:
                sums[part] = f_fma(f_mul(x, factor), f_mul(x, factor), sums[part])
            else:
                sums[part] = f_fma(f_abs(x), factor, sums[part])
    return f_add(f_add(sums[0], sums[1]), f_add(sums[2], sums[3]))


cdef void lane_sizes(
    const Screening* s, const float* panel, index width, index depth, float* norms
) noexcept nogil:
    """Store each balanced sample's L1 norm, which the float32 bound is stated in."""
    cdef index v
    for v in range(width):
        f_store(norms + v * F_LANES, lane_sum(panel + v * depth * F_LANES, s.balance, depth, False))


cdef void lane_round(
    const Screening* s, const float* panel, index width, index depth, float* norms, int32_t* out
) noexcept nogil:
    """Store each balanced sample's Euclidean norm, scale that to the radius, and round to int16."""
    cdef const float* balance = s.balance
    cdef vf[BLOCK] scales
    cdef vf even, odd, norm, scale
    cdef index i, v
    for v in range(width):
        norm = lane_sum(panel + v * depth * F_LANES, balance, depth, True)
        norm = f_mul(f_sqrt(f_add(norm, f_set(2.0 ** -100))), f_set(norm_slack(depth)))
        scales[v] = f_div(f_set(s.radius), norm)
        f_store(norms + v * F_LANES, norm)
    for v in range(width):
        scale = scales[v]
        for i in range(depth // 2):
            even = f_mul(f_load(panel), f_set(balance[2 * i]))
            odd = f_mul(f_load(panel + F_LANES), f_set(balance[2 * i + 1]))
            i_store(out, i_pair(f_mul(even, scale), f_mul(odd, scale)))
            panel, out = panel + 2 * F_LANES, out + F_LANES


cdef inline vf floor_below(const Screening* s, vf best, vf norm) noexcept nogil:
    """Return the score below which no class can be the label; NaN for a row out of range."""
    cdef vf margin = f_fma(norm, f_set(s.margin), f_set(2.0 ** -76))
    margin = f_fma(f_abs(best), f_set(2.0 ** -20), margin)
    return f_if_greater(f_set(2.0 ** 90), norm, f_sub(best, margin), f_set(NAN))


cdef inline void rank_vector(
    const Screening* s, const float* scores, bint integers, index first, Ranking* out
) noexcept nogil:
    cdef const float* bias = s.bias
    cdef vf norm = f_load(out.norm + first), scale = f_mul(norm, f_set(s.gain)), one = f_set(1)
    cdef vf best = f_set(-INFINITY), runner_up = best, leader = f_set(0), current = leader, score
    cdef index j
    for j in range(s.classes):
        if integers:
            score = f_fma(f_from_ints(i_load(scores + j * BLOCK + first)), scale, f_set(bias[j]))
        else:
            score = f_add(f_load(scores + j * BLOCK + first), f_set(bias[j]))
        runner_up = f_max(runner_up, f_min(best, score))
        leader = f_if_greater(score, best, current, leader)
        best = f_max(best, score)
        current = f_add(current, one)
    f_store(out.floor + first, floor_below(s, best, norm))
    f_store(out.runner_up + first, runner_up)
    f_store(out.leader + first, leader)


cdef bint rank(
    const Screening* s, const float* scores, index count, Ranking* out, index* labels
) noexcept nogil:
    """Rank a block by its sums, and store its leaders as labels; say if all are proved."""
    cdef index i
    cdef int proved = 1
    for i in range((count + F_LANES - 1) // F_LANES):
        if s.gain:
            rank_vector(s, scores, True, i * F_LANES, out)
        else:
            rank_vector(s, scores, False, i * F_LANES, out)
    for i in range(count):
        labels[i] = <int32_t>out.leader[i]
        proved &= out.runner_up[i] < out.floor[i]
    return proved


cdef index admit_lane(
    const Screening* s, const float* sums, const Ranking* ranking, index lane, index* classes
) noexcept nogil:
    """List the classes whose score reaches a sample's floor, and count them."""
    cdef float total, floor = ranking.floor[lane], scale = ranking.norm[lane] * s.gain
    cdef index j, count = 0
    for j in range(s.classes):
        cell = sums + j * BLOCK + lane
        total = (<const int32_t*>cell)[0] * scale if s.gain else cell[0]
        if not total + s.bias[j] < floor:
            classes[count] = j
            count += 1
    return count


cdef inline void row_multiply(const Screening* s, const int16_t* row, int32_t* out) noexcept nogil:
    """Multiply a row by every class's int8 weights, four classes at a time."""
    cdef const int8_t* weights = <const int8_t*>s.weights
    cdef vi[4] sums
    cdef vi x
    cdef index i, j, part, depth = s.depth
    for j in range(0, s.classes, 4):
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


cdef index admit_row(
    const Screening* s, const float* row, int16_t* rounded, float* scores, index* classes
) noexcept nogil:
    """Screen one padded row; list and count the classes that are left, or return 0 for all."""
    cdef float floor, norm = line_norm(row, s.balance, s.depth)
    if not norm < INFINITY:
        return 0
    cdef vf score, scale = f_set(norm * s.gain), best = f_set(-INFINITY)
    cdef float[F_LANES] lanes
    cdef index v, j, count = 0, vectors = (s.classes + F_LANES - 1) // F_LANES
    line_round(row, s.balance, s.radius / norm, s.depth, rounded, 16)
    row_multiply(s, rounded, <int32_t*>scores)
    for v in range(vectors):
        score = f_from_ints(i_load(scores + v * F_LANES))
        score = f_fma(score, scale, f_load(s.bias + v * F_LANES))
        f_store(scores + v * F_LANES, score)
        best = f_max(best, score)
    f_store(lanes, floor_below(s, best, f_set(norm)))
    floor = lanes[0]
    for j in range(1, F_LANES):
        floor = max(floor, lanes[j])
    for v in range(vectors):
        if f_any_at_least(f_load(scores + v * F_LANES), f_set(floor)):
            for j in range(v * F_LANES, min((v + 1) * F_LANES, s.classes)):
                classes[count] = j
                count += scores[j] >= floor
    return count
