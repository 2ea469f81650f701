# The screens for many rows: one sample in each lane, so that no step works across the lanes.

from libc.stdint cimport int32_t

from edgecore.kernels._ahead cimport fetch_next_block
from edgecore.kernels._simd cimport (
    F_LANES, INTEGER_SCREENS, f_add, f_div, f_fma, f_load, f_mul, f_set, f_sqrt, f_store, i_pair,
    i_store, vf,
)
from edgecore.kernels._types cimport (
    BLOCK, CHUNK, GROUP, NEVER, PAD, QUAD, Ahead, Batch, Cost, Product, Room, Screen, Screening,
    Tiles, index, norm_slack, nothing_ahead, round_up,
)
from edgecore.kernels._windows cimport windows_over
from edgecore.kernels.screens.argmax cimport admit_grid, admit_lane, argmax_lanes, raise_grid
from edgecore.kernels.screens.bounds cimport add_size, packing, rounder
from edgecore.kernels.screens.turning cimport has_strips, panel_depth, turn_rows


cdef enum:
    CACHED_PANEL = 4096  # numbers that stay in the first-level cache until they are rounded


cdef inline bint uses_grid(const Screening* s) noexcept nogil:
    return s.classes > 3 * GROUP


cdef inline vf euclidean_norm(vf squares, index depth) noexcept nogil:
    """Bound the norm from above. The floor under the squares covers all underflow."""
    return f_mul(f_sqrt(f_add(squares, f_set(2.0 ** -100))), f_set(norm_slack(depth)))


cdef inline vf lane_sizes(
    float* panel, const float* balance, index depth, bint squares
) noexcept nogil:
    """Sum each sample's balanced sizes, or balance it in place and sum the squares."""
    cdef vf[QUAD] sums
    cdef vf x, factor
    cdef index i, part
    for part in range(QUAD):
        sums[part] = f_set(0)
    for i in range(0, depth, 4):
        for part in range(QUAD):
            x, factor = f_load(panel + (i + part) * F_LANES), f_set(balance[i + part])
            sums[part] = add_size(sums[part], x, factor, squares)
            if squares:
                f_store(panel + (i + part) * F_LANES, f_mul(x, factor))
    return f_add(f_add(sums[0], sums[1]), f_add(sums[2], sums[3]))


cdef inline void round_lanes(const Screening* s, Batch* b, index first, index width) noexcept nogil:
    """Store each balanced sample's norm, scale that to the radius, and round to int16."""
    cdef index v, pair, depth = round_up(s.features, QUAD), size = F_LANES * panel_depth(depth)
    cdef float* panel
    cdef int32_t* out = b.rounded + first * depth // 2
    cdef vf[BLOCK] scales
    cdef vf even, odd, norm, scale
    for v in range(width):
        norm = euclidean_norm(lane_sizes(b.panel + v * size, s.balance, depth, True), depth)
        scales[v] = f_div(f_set(s.radius), norm)
        f_store(b.norm + first + v * F_LANES, norm)
    for v in range(width):
        scale, panel = scales[v], b.panel + v * size
        for _ in range(depth // QUAD):
            for pair in range(QUAD // 2):
                even = f_fma(f_load(panel), scale, rounder())
                odd = f_fma(f_load(panel + F_LANES), scale, rounder())
                i_store(out, i_pair(even, odd))
                panel, out = panel + 2 * F_LANES, out + F_LANES


cdef bint label_samples(
    const Screening* s, Batch* b, index first, index count, index* labels
) noexcept nogil:
    cdef bint integers = s.bits < 32
    cdef index i, v, j = 0, depth = round_up(s.features, QUAD)
    cdef const char* vectors = <char*>b.rounded if integers else <char*>b.panel
    cdef Product p = Product(
        scalars=s.weights, vectors=vectors, out=<char*>b.sums, rows=s.classes,
        width=(count + F_LANES - 1) // F_LANES, depth=(s.features + integers) >> integers,
        scalar_row_step=4, scalar_depth_step=sizeof(vf), scalar_skip=s.step - sizeof(vf),
        vector_step=sizeof(vf) * (depth // 2 if integers else panel_depth(depth)),
        vector_depth_step=sizeof(vf), out_row_step=4 * BLOCK, starts=NULL, starts_across=False,
        ahead=nothing_ahead(vectors),
    )
    fetch_next_block(&b.X, first + BLOCK, BLOCK, s.features, &p)
    cdef index share = 2 * b.X.next_rows * b.X.row_step // max(s.windows.count, 1)  # of a strip
    cdef Ahead ahead = Ahead(b.X.next_address, 0, (share + 63) // 64, 0)
    ahead.size = share // max(ahead.lines, 1)
    cdef index done = 0, rows = BLOCK
    while integers and rows > 2 * F_LANES and rows * depth > CACHED_PANEL and has_strips(s, b):
        rows //= 2
    for v in range(min(rows // F_LANES, p.width)):
        for i in range(s.features, depth):
            f_store(b.panel + (v * panel_depth(depth) + i) * F_LANES, f_set(0))
    while done < count:
        rows = min(rows, count - done)
        turn_rows(s, b, first + done, rows, b.panel, &ahead)
        if integers:
            round_lanes(s, b, done, (rows + F_LANES - 1) // F_LANES)
        done += rows
    for v in range(0 if integers else p.width):
        norm = lane_sizes(b.panel + v * panel_depth(depth) * F_LANES, s.balance, depth, False)
        f_store(b.norm + v * F_LANES, norm)
    cdef index ahead_per_class = (p.ahead.size + s.classes - 1) // s.classes
    while j < s.classes:
        p.scalars, p.rows = s.weights + j // F_LANES * s.step, min(CHUNK, s.classes - j)
        p.ahead.size = ahead_per_class * p.rows
        s.tiles.multiply_narrow(&p, s.bits)
        if uses_grid(s):
            raise_grid(s, b, j, p.rows, p.width)
        p.ahead.address += p.ahead.size
        j += CHUNK
    return argmax_lanes(s, b, uses_grid(s), count, labels + first)


cdef index admit_samples(const Screening* s, const Batch* b, index lane, index* out) noexcept nogil:
    return admit_grid(s, b, lane, out) if uses_grid(s) else admit_lane(s, b, lane, out)


cdef Room arrange_samples(const Screening* s, Batch* b) noexcept nogil:
    cdef index c = round_up(s.classes, PAD)
    cdef index lines = c if c < CHUNK // 2 else CHUNK + GROUP + c // GROUP
    return Room(BLOCK * panel_depth(s.features), BLOCK * lines)


cdef Cost estimate_samples(int bits, double d, double k, double c) noexcept nogil:
    cdef double turning = min(2 * windows_over(d, k, 4, 4), 3 * k)
    cdef double sums = k * c * bits / 32, norms = k * (5 if bits == 32 else 8), ranking = 7 * c
    cdef double row = turning + (sums + norms + ranking) / F_LANES
    if bits == 16 and INTEGER_SCREENS < 2:
        row = NEVER
    return Cost(packing(bits, k, c), 900 + 4 * k + sums / 4, row, 0, F_LANES)


cdef Screen samples_screen(const Tiles* t, const char* name, int bits, int fallback) noexcept:
    return Screen(
        name, bits, False, fallback, estimate_samples, t.pack_classes, arrange_samples,
        label_samples, admit_samples,
    )
