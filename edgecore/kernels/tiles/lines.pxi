# Float64 work on one contiguous line of numbers: a sample, a class or a row of weights.

from libc.math cimport fabs, sqrt
from libc.stdint cimport int8_t, int16_t

from edgecore._simd cimport (
    D_LANES, F_LANES, d_abs, d_add, d_fma, d_load, d_max, d_mul, d_set, d_store, d_sub, d_sum,
    f_store, vd,
)
from edgecore._table cimport FLOAT32, FLOAT64, PAD, Kind, index, item_size


cdef inline double dot_of_kind(
    const char* line, Kind kind, const double* x, index count, double* magnitude
) noexcept nogil:
    cdef vd[2] totals
    cdef vd[2] sizes
    cdef vd terms
    cdef index part, i = 0, size = item_size(kind)
    cdef double term, total = 0, absolute = 0
    if count >= D_LANES:
        totals[0] = totals[1] = sizes[0] = sizes[1] = d_set(0)
        while i + D_LANES <= count:
            for part in range(2):
                if i + D_LANES <= count:
                    terms = doubles_at(line + i * size, kind)
                    if x != NULL:
                        terms = d_mul(terms, d_load(x + i))
                    totals[part] = d_add(totals[part], terms)
                    sizes[part] = d_add(sizes[part], d_abs(terms))
                    i += D_LANES
        total, absolute = d_sum(d_add(totals[0], totals[1])), d_sum(d_add(sizes[0], sizes[1]))
    for part in range(count % D_LANES):
        term = number_at(line + (i + part) * size, kind) * (x[i + part] if x != NULL else 1)
        total += term
        absolute += fabs(term)
    magnitude[0] = absolute
    return total


cdef double dot(
    const char* line, Kind kind, const double* x, index count, double* magnitude
) noexcept nogil:
    """Return the sum of line * x, and store the sum of the terms' absolute values."""
    if kind == FLOAT64:
        return dot_of_kind(line, FLOAT64, x, count, magnitude)
    return dot_of_kind(line, FLOAT32, x, count, magnitude)


cdef double l1_norm(const char* line, Kind kind, index count) noexcept nogil:
    cdef double norm
    if kind == FLOAT64:
        dot_of_kind(line, FLOAT64, NULL, count, &norm)
    else:
        dot_of_kind(line, FLOAT32, NULL, count, &norm)
    return norm


cdef void add_multiple(
    const char* line, Kind kind, double factor, index count, double* totals, double* magnitudes
) noexcept nogil:
    """Add factor * line to `totals`, and its absolute values to `magnitudes`."""
    cdef index part, i = 0, size = item_size(kind)
    cdef vd terms
    cdef double term
    while i + D_LANES <= count:
        terms = d_mul(doubles_at(line + i * size, kind), d_set(factor))
        d_store(totals + i, d_add(d_load(totals + i), terms))
        d_store(magnitudes + i, d_add(d_load(magnitudes + i), d_abs(terms)))
        i += D_LANES
    for part in range(count % D_LANES):
        term = number_at(line + (i + part) * size, kind) * factor
        totals[i + part] += term
        magnitudes[i + part] += fabs(term)


cdef double line_norm(
    const double* line, const double* factors, index count, double* peak
) noexcept nogil:
    """Return the Euclidean norm of a padded line * factors; store its largest size if asked."""
    cdef vd[2] squares
    cdef vd x, peaks = d_set(0)
    cdef double[D_LANES] lanes
    cdef index part, i = 0
    squares[0] = squares[1] = peaks
    while i < count:
        for part in range(2):
            x = d_mul(d_load(line + i), d_load(factors + i))
            squares[part] = d_fma(x, x, squares[part])
            peaks = d_max(peaks, d_abs(x))
            i += D_LANES
    if peak != NULL:
        d_store(lanes, peaks)
        for part in range(1, D_LANES):
            lanes[0] = max(lanes[0], lanes[part])
        peak[0] = lanes[0]
    return sqrt(d_sum(d_add(squares[0], squares[1])))


cdef double line_round(
    const double* line, const double* factors, double scale, index count, void* out, int bits
) noexcept nogil:
    """Round a padded line * factors * scale to 8 or 16 bits; return the norm of what is lost."""
    cdef vd x, whole, squares = d_set(0), shift = d_set(1.5 * 2.0 ** 52)  # leaves no fraction
    cdef double[PAD] rounded
    cdef index i, start = 0
    while start < count:
        for i in range(PAD // D_LANES):
            x = d_mul(d_load(line + start + i * D_LANES), d_load(factors + start + i * D_LANES))
            x = d_mul(x, d_set(scale))
            whole = d_sub(d_add(x, shift), shift)
            d_store(rounded + i * D_LANES, whole)
            x = d_sub(x, whole)
            squares = d_fma(x, x, squares)
        if bits == 8:
            for i in range(PAD):
                (<int8_t*>out)[start + i] = <int8_t>rounded[i]
        else:
            for i in range(PAD):
                (<int16_t*>out)[start + i] = <int16_t>rounded[i]
        start += PAD
    return sqrt(d_sum(squares))


cdef void line_narrow(const double* line, index count, float* out) noexcept nogil:
    """Round a padded line to float32."""
    cdef index i
    for i in range(count // F_LANES):
        f_store(out + i * F_LANES, floats_at(<const char*>(line + i * F_LANES), FLOAT64))


cdef void scale_line(double* line, const double* factors, double scale, index count) noexcept nogil:
    """Multiply a padded line by factors * scale."""
    cdef index i = 0
    while i < count:
        d_store(line + i, d_mul(d_mul(d_load(line + i), d_load(factors + i)), d_set(scale)))
        i += D_LANES


cdef double lane_shift(double* panel, const double* origin, index depth) noexcept nogil:
    """Subtract each feature's origin from a vector of samples; return the sum of all sizes."""
    cdef vd x, sizes = d_set(0)
    cdef index i
    for i in range(depth):
        x = d_sub(d_load(panel + i * D_LANES), d_set(origin[i]))
        d_store(panel + i * D_LANES, x)
        sizes = d_add(sizes, d_abs(x))
    return d_sum(sizes)
