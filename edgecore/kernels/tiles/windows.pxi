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
    const Screening* s, const char** rows, Kind kind, index first_class, int classes,
    index ahead, const index* samples, float* norms, float* scores,
) noexcept nogil:
    """Store WINDOW_ROWS rows' norms, and their sums for `classes` classes, a constant."""
    cdef vf[3][6 + 1] sums
    cdef vf[3] x
    cdef vf weight
    cdef vi lanes
    cdef const float* weights = <const float*>s.weights + first_class * s.depth
    cdef index i, r, j, offset, size = item_size(kind)
    for r in range(WINDOW_ROWS):
        for j in range(classes + 1):
            sums[r][j] = f_set(0)
    for i in range(s.windows.count):
        offset, lanes = s.windows.starts[i] * size, i_load(s.windows.lanes + i * F_LANES)
        weight = f_load(s.balance + i * F_LANES)
        for r in range(WINDOW_ROWS):
            for j in range((2 * F_LANES * size + 63) // 64):
                prefetch(<size_t>rows[r] + offset + ahead + 64 * j)
            x[r] = f_pick(
                floats_at(rows[r] + offset, kind),
                floats_at(rows[r] + offset + F_LANES * size, kind),
                lanes,
            )
            sums[r][classes] = f_fma(f_abs(x[r]), weight, sums[r][classes])
        for j in range(classes):
            weight = f_load(weights + j * s.depth + i * F_LANES)
            for r in range(WINDOW_ROWS):
                sums[r][j] = f_fma(x[r], weight, sums[r][j])
    for r in range(WINDOW_ROWS):
        norms[samples[r]] = f_sum(sums[r][classes])
        for j in range(classes):
            scores[(first_class + j) * BLOCK + samples[r]] = f_sum(sums[r][j])


cdef inline void window_rows(
    const Screening* s, const Matrix* X, Kind kind, index first, index count, float* norms,
    float* scores,
) noexcept nogil:
    cdef const char* rows[3]
    cdef index[3] samples
    cdef index r, j, start = 0, ahead = WINDOW_ROWS * X.row_step
    ahead *= 1 + FETCH_AHEAD // max(ahead, 1)
    while start < count:
        for r in range(WINDOW_ROWS):
            samples[r] = min(start + r, count - 1)
            rows[r] = X.data + (first + samples[r]) * X.row_step
        j = 0
        while j < s.classes:
            if s.classes - j > 4:
                window_tile(s, rows, kind, j, WINDOW_CLASSES, ahead, samples, norms, scores)
            elif s.classes - j > 2:
                window_tile(s, rows, kind, j, 4, ahead, samples, norms, scores)
            else:
                window_tile(s, rows, kind, j, 2, ahead, samples, norms, scores)
            j += WINDOW_CLASSES
        start += WINDOW_ROWS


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
