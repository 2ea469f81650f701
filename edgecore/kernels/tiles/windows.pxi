# The float32 screen for few classes: features across the lanes, so that no row is transposed.

from edgecore._simd cimport (
    F_LANES, f_abs, f_fma, f_load, f_pick, f_set, f_store, f_sum, i_load, prefetch, vf, vi,
)
from edgecore._table cimport (
    BLOCK, FLOAT16, FLOAT32, FLOAT64, INT16, UINT8, Kind, Matrix, Screening, index, item_size,
)


cdef enum:
    FETCH_AHEAD = 4096  # bytes

cdef extern from *:
    enum:  # with one more sum per row for its norm, they fill the registers
        WINDOW_ROWS "(TILE_VECTORS / 2 + 1)"
        WINDOW_CLASSES "(TILE_VECTORS + 2)"

cdef struct Strip:  # a few rows, and where their results go
    const char* row
    index step, ahead
    float* picked  # their kept columns, which the first tile leaves for the others
    float* norms
    float* scores


cdef inline vf pick_window(const char* cells, Kind kind, vi lanes, index ahead) noexcept nogil:
    cdef index line, size = F_LANES * item_size(kind)
    for line in range((2 * size + 63) // 64):
        prefetch(<size_t>cells + ahead + 64 * line)
    return f_pick(floats_at(cells, kind), floats_at(cells + size, kind), lanes)


cdef inline void window_tile(
    const Screening* s, Strip strip, Kind kind, int rows, index first_class, int classes,
    bint first, bint last,
) noexcept nogil:
    """Store the sums of `rows` rows for `classes` classes. The first tile stores the norms too."""
    cdef vf[3][6 + 1] sums
    cdef vf[3] x
    cdef vf weight
    cdef vi lanes
    cdef const float* weights = <const float*>s.weights + first_class * s.depth
    cdef const char* cells
    cdef index i, r, j
    for r in range(rows):
        for j in range(classes + 1):
            sums[r][j] = f_set(0)
    for i in range(s.windows.count):
        if first:
            lanes, weight = i_load(s.windows.lanes + i * F_LANES), f_load(s.balance + i * F_LANES)
            cells = strip.row + s.windows.starts[i] * item_size(kind)
            for r in range(rows):
                x[r] = pick_window(cells + r * strip.step, kind, lanes, strip.ahead)
                sums[r][classes] = f_fma(f_abs(x[r]), weight, sums[r][classes])
                if not last:
                    f_store(strip.picked + (i * rows + r) * F_LANES, x[r])
        else:
            for r in range(rows):
                x[r] = f_load(strip.picked + (i * rows + r) * F_LANES)
        for j in range(classes):
            weight = f_load(weights + j * s.depth + i * F_LANES)
            for r in range(rows):
                sums[r][j] = f_fma(x[r], weight, sums[r][j])
    for r in range(rows):
        if first:
            strip.norms[r] = f_sum(sums[r][classes])
        for j in range(classes):
            strip.scores[(first_class + j) * BLOCK + r] = f_sum(sums[r][j])


cdef inline void last_window_tile(
    const Screening* s, Strip strip, Kind kind, int rows, index first_class, bint first
) noexcept nogil:
    if s.classes - first_class > 4:
        window_tile(s, strip, kind, rows, first_class, WINDOW_CLASSES, first, True)
    elif s.classes - first_class > 2:
        window_tile(s, strip, kind, rows, first_class, 4, first, True)
    else:
        window_tile(s, strip, kind, rows, first_class, 2, first, True)


cdef void later_window_tiles(const Screening* s, Strip strip, int rows) noexcept nogil:
    cdef index j = WINDOW_CLASSES
    while j < s.classes:
        if rows == 1:
            last_window_tile(s, strip, FLOAT32, 1, j, False)
        else:
            last_window_tile(s, strip, FLOAT32, WINDOW_ROWS, j, False)
        j += WINDOW_CLASSES


cdef inline void window_classes(
    const Screening* s, Strip strip, Kind kind, int rows
) noexcept nogil:
    if s.classes <= WINDOW_CLASSES:
        last_window_tile(s, strip, kind, rows, 0, True)
    else:
        window_tile(s, strip, kind, rows, 0, WINDOW_CLASSES, True, False)
        later_window_tiles(s, strip, rows)


cdef inline void window_rows(
    const Screening* screening, Kind kind, Strip block, index count
) noexcept nogil:
    cdef Screening s = screening[0]
    cdef Strip strip = block
    cdef index i = 0
    cdef bint alone
    while i < count:
        alone = count < WINDOW_ROWS or i == count - 1
        if not alone:
            i = min(i, count - WINDOW_ROWS)  # the last strip overlaps the one before
        strip.row = block.row + i * block.step
        strip.norms, strip.scores = block.norms + i, block.scores + i
        if alone:
            window_classes(&s, strip, kind, 1)
        else:
            window_classes(&s, strip, kind, WINDOW_ROWS)
        i += 1 if alone else WINDOW_ROWS


cdef void window_multiply(
    const Screening* s, const Matrix* X, index first, index count, float* spare, float* norms,
    float* scores,
) noexcept nogil:
    """Store the norms and sums of `count` contiguous rows, laid out as for one row per lane."""
    cdef Strip block
    block.row, block.step, block.ahead = X.data + first * X.row_step, X.row_step, 0
    block.picked, block.norms, block.scores = spare, norms, scores
    if count >= WINDOW_ROWS:
        block.ahead = X.row_step * (WINDOW_ROWS + FETCH_AHEAD // max(X.row_step, 1))
    if X.kind == FLOAT64:
        window_rows(s, FLOAT64, block, count)
    elif X.kind == FLOAT32:
        window_rows(s, FLOAT32, block, count)
    elif X.kind == FLOAT16:
        window_rows(s, FLOAT16, block, count)
    elif X.kind == INT16:
        window_rows(s, INT16, block, count)
    else:
        window_rows(s, UINT8, block, count)
