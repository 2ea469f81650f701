# The float32 screen for few classes: features across the lanes, so that no row is transposed.

from edgecore._simd cimport (
    F_LANES, TILE_VECTORS, f_abs, f_fma, f_load, f_pick, f_set, f_sum, i_load, prefetch, vf, vi,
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


cdef inline void window_tile(
    const Screening* s, const char* first_row, index row_step, Kind kind, int rows,
    index first_class, int classes, index ahead, float* norms, float* scores,
) noexcept nogil:
    """Store the norms of `rows` rows and their sums for `classes` classes, both constants."""
    cdef vf[3][6 + 1] sums
    cdef vf[3] x
    cdef vf weight
    cdef vi lanes
    cdef const float* weights = <const float*>s.weights + first_class * s.depth
    cdef const char* cells
    cdef index i, r, j, size = item_size(kind)
    for r in range(rows):
        for j in range(classes + 1):
            sums[r][j] = f_set(0)
    for i in range(s.windows.count):
        lanes, weight = i_load(s.windows.lanes + i * F_LANES), f_load(s.balance + i * F_LANES)
        for r in range(rows):
            cells = first_row + r * row_step + s.windows.starts[i] * size
            for j in range((2 * F_LANES * size + 63) // 64):
                prefetch(<size_t>cells + ahead + 64 * j)
            x[r] = f_pick(floats_at(cells, kind), floats_at(cells + F_LANES * size, kind), lanes)
            sums[r][classes] = f_fma(f_abs(x[r]), weight, sums[r][classes])
        for j in range(classes):
            weight = f_load(weights + j * s.depth + i * F_LANES)
            for r in range(rows):
                sums[r][j] = f_fma(x[r], weight, sums[r][j])
    for r in range(rows):
        norms[r] = f_sum(sums[r][classes])
        for j in range(classes):
            scores[(first_class + j) * BLOCK + r] = f_sum(sums[r][j])


cdef inline void window_classes(
    const Screening* s, const char* row, index step, Kind kind, int rows, index ahead,
    float* norms, float* scores,
) noexcept nogil:
    cdef index j = 0
    while j < s.classes:
        if s.classes - j > 4:
            window_tile(s, row, step, kind, rows, j, WINDOW_CLASSES, ahead, norms, scores)
        elif s.classes - j > 2:
            window_tile(s, row, step, kind, rows, j, 4, ahead, norms, scores)
        else:
            window_tile(s, row, step, kind, rows, j, 2, ahead, norms, scores)
        j += WINDOW_CLASSES


cdef inline void window_rows(
    const Screening* s, const Matrix* X, Kind kind, index first, index count, float* norms,
    float* scores,
) noexcept nogil:
    cdef index i = 0, step = X.row_step, ahead = 0
    if count >= WINDOW_ROWS:
        ahead = step * (WINDOW_ROWS + FETCH_AHEAD // max(step, 1))
    cdef const char* row = X.data + first * step
    while i + WINDOW_ROWS <= count:
        window_classes(s, row + i * step, step, kind, WINDOW_ROWS, ahead, norms + i, scores + i)
        i += WINDOW_ROWS
    while i < count:
        window_classes(s, row + i * step, step, kind, 1, ahead, norms + i, scores + i)
        i += 1


cdef void window_multiply(
    const Screening* screening, const Matrix* X, index first, index count, float* norms,
    float* scores,
) noexcept nogil:
    """Store the norms and sums of `count` contiguous rows, laid out as for one row per lane."""
    cdef Screening s = screening[0]
    if X.kind == FLOAT64:
        window_rows(&s, X, FLOAT64, first, count, norms, scores)
    elif X.kind == FLOAT32:
        window_rows(&s, X, FLOAT32, first, count, norms, scores)
    elif X.kind == FLOAT16:
        window_rows(&s, X, FLOAT16, first, count, norms, scores)
    elif X.kind == INT16:
        window_rows(&s, X, INT16, first, count, norms, scores)
    else:
        window_rows(&s, X, UINT8, first, count, norms, scores)
