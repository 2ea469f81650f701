# From padded lines of float32 to the integers of a screen.

from libc.math cimport sqrtf
from libc.stdint cimport int8_t, int16_t

from edgecore._simd cimport (
    F_LANES, f_abs, f_add, f_fma, f_load, f_max, f_mul, f_set, f_store, f_sub, f_sum, vf,
)
from edgecore._table cimport PAD, index


cdef void peaks(const float* lines, index count, index depth, float* out) noexcept nogil:
    """Raise `out` to the largest size in each column."""
    cdef vf[4] sizes
    cdef index i, j, part
    for j in range(0, count, 4):  # the lines are padded to a multiple of 4
        for i in range(depth // F_LANES):
            for part in range(4):
                sizes[part] = f_abs(f_load(lines + (j + part) * depth + i * F_LANES))
            sizes[0] = f_max(f_max(sizes[0], sizes[1]), f_max(sizes[2], sizes[3]))
            f_store(out + i * F_LANES, f_max(f_load(out + i * F_LANES), sizes[0]))


cdef float line_norm(const float* line, const float* factors, index depth) noexcept nogil:
    """Bound the Euclidean norm of line * factors from above."""
    cdef vf[2] squares
    cdef vf x
    cdef index part, i = 0
    squares[0] = squares[1] = f_set(2.0 ** -100)  # a floor on the norm covers all underflow
    while i < depth:
        for part in range(2):
            x = f_mul(f_load(line + i), f_load(factors + i))
            squares[part] = f_fma(x, x, squares[part])
            i += F_LANES
    return sqrtf(f_sum(f_add(squares[0], squares[1]))) * norm_slack(depth)


cdef inline float norm_slack(index depth) noexcept nogil:
    return 1 + (depth + 16) * 2.0 ** -24


cdef float line_round(
    const float* line, const float* factors, float scale, index depth, void* out, int bits
) noexcept nogil:
    """Round line * factors * scale to 8 or 16 bits; bound the norm of what that loses."""
    cdef vf x, whole, squares = f_set(2.0 ** -100), shift = f_set(1.5 * 2.0 ** 23)
    cdef float[PAD] rounded
    cdef index i, start = 0
    while start < depth:
        for i in range(PAD // F_LANES):
            x = f_mul(f_load(line + start + i * F_LANES), f_load(factors + start + i * F_LANES))
            x = f_mul(x, f_set(scale))
            whole = f_sub(f_add(x, shift), shift)  # the sum has no room for a fraction
            f_store(rounded + i * F_LANES, whole)
            squares = f_fma(f_sub(x, whole), f_sub(x, whole), squares)
        if bits == 8:
            for i in range(PAD):
                (<int8_t*>out)[start + i] = <int8_t>rounded[i]
        else:
            for i in range(PAD):
                (<int16_t*>out)[start + i] = <int16_t>rounded[i]
        start += PAD
    return sqrtf(f_sum(squares)) * norm_slack(depth)
