# Column statistics of a block of training rows. Its first row is the anchor that the others are
# measured from, and its stride is a multiple of two vectors.

from edgecore._simd cimport (
    D_LANES, d_abs, d_add, d_fma, d_load, d_max, d_mul, d_set, d_store, d_sub, vd,
)
from edgecore._table cimport index


cdef void measure(
    const double* block, index count, index stride, const double* weights, double* sums,
    double* spreads,
) noexcept nogil:
    """Store each column's weighted sum of distances from the anchor, and the largest one."""
    cdef vd[2] anchor
    cdef vd[2] spread
    cdef vd[2][2] total
    cdef vd x
    cdef index i, r, v, j = 0
    while j < stride:
        for v in range(2):
            anchor[v] = d_load(block + j + v * D_LANES)
            spread[v] = total[0][v] = total[1][v] = d_sub(anchor[v], anchor[v])  # keeps a NaN
        for i in range(count % 2, count, 2):  # the anchor adds nothing, so it may be left out
            for r in range(2):
                for v in range(2):
                    x = d_sub(d_load(block + (i + r) * stride + j + v * D_LANES), anchor[v])
                    total[r][v] = d_fma(x, d_set(weights[i + r]), total[r][v])
                    spread[v] = d_max(spread[v], d_abs(x))
        for v in range(2):
            d_store(sums + j + v * D_LANES, d_add(total[0][v], total[1][v]))
            d_store(spreads + j + v * D_LANES, spread[v])
        j += 2 * D_LANES


cdef void centre(
    double* block, index count, index stride, const double* roots, const double* offsets,
    const double* scales,
) noexcept nogil:
    """Turn each row after the anchor into (row - anchor - offsets) * scales * its root."""
    cdef vd[2] anchor
    cdef vd[2] offset
    cdef vd[2] scale
    cdef vd x, root
    cdef index i, v, j = 0
    while j < stride:
        for v in range(2):
            anchor[v] = d_load(block + j + v * D_LANES)
            offset[v] = d_load(offsets + j + v * D_LANES)
            scale[v] = d_load(scales + j + v * D_LANES)
        for i in range(1, count):
            root = d_set(roots[i])
            for v in range(2):
                x = d_sub(d_sub(d_load(block + i * stride + j + v * D_LANES), anchor[v]), offset[v])
                d_store(block + i * stride + j + v * D_LANES, d_mul(d_mul(x, scale[v]), root))
        j += 2 * D_LANES


cdef void sum_squares(
    const double* block, index count, index stride, const double* scales, double* out
) noexcept nogil:
    """Store each column's sum of (row * scales)²."""
    cdef vd[2] total
    cdef vd x
    cdef index i, v, j = 0
    while j < stride:
        total[0] = total[1] = d_set(0)
        for i in range(count):
            for v in range(2):
                x = d_load(block + i * stride + j + v * D_LANES)
                x = d_mul(x, d_load(scales + j + v * D_LANES))
                total[v] = d_fma(x, x, total[v])
        for v in range(2):
            d_store(out + j + v * D_LANES, total[v])
        j += 2 * D_LANES
