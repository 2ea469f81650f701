# Float64 work on one contiguous line of numbers: a sample, a class or a row of weights.

from libc.math cimport fabs

from edgecore._simd cimport D_LANES, d_abs, d_add, d_load, d_mul, d_set, d_store, d_sub, d_sum, vd
from edgecore._table cimport FLOAT32, FLOAT64, Kind, Matrix, Picks, index, item_size, pick, span

cdef enum:
    LINES = 4  # summed side by side, which hides the latency of an addition


cdef inline void sum_lines(
    const Matrix* m, Kind kind, const double* x, Picks rows, index first, int count,
    double* totals, double* magnitudes,
) noexcept nogil:
    """Sum `count` rows, a constant, times x or else ones; and the terms' absolute values."""
    cdef vd[LINES] sums
    cdef vd[LINES] sizes
    cdef const char* lines[LINES]
    cdef vd terms
    cdef index i, r, size = item_size(kind), whole = m.columns - m.columns % D_LANES
    cdef double term, total, magnitude
    for r in range(count):
        lines[r] = m.data + pick(rows, first + r) * m.row_step
        sums[r] = sizes[r] = d_set(0)
    for i in range(whole // D_LANES):
        for r in range(count):
            terms = doubles_at(lines[r] + i * D_LANES * size, kind)
            if x != NULL:
                terms = d_mul(terms, d_load(x + i * D_LANES))
            sums[r], sizes[r] = d_add(sums[r], terms), d_add(sizes[r], d_abs(terms))
    for r in range(count):
        total, magnitude = d_sum(sums[r]), d_sum(sizes[r])
        for i in range(m.columns % D_LANES):
            term = number_at(lines[r] + (whole + i) * size, kind) * (x[whole + i] if x else 1)
            total += term
            magnitude += fabs(term)
        if totals != NULL:
            totals[first + r] = total
        magnitudes[first + r] = magnitude


cdef inline void sum_rows(
    const Matrix* m, Kind kind, const double* x, Picks rows, double* totals, double* magnitudes
) noexcept nogil:
    cdef Matrix matrix = m[0]
    cdef index first = 0
    while first + LINES <= rows.count:
        sum_lines(&matrix, kind, x, rows, first, LINES, totals, magnitudes)
        first += LINES
    while first < rows.count:
        sum_lines(&matrix, kind, x, rows, first, 1, totals, magnitudes)
        first += 1


cdef void dots(
    const Matrix* m, const double* x, Picks rows, double* totals, double* magnitudes
) noexcept nogil:
    """Store each picked contiguous row times x, and the sum of its terms' absolute values."""
    if m.kind == FLOAT64:
        sum_rows(m, FLOAT64, x, rows, totals, magnitudes)
    else:
        sum_rows(m, FLOAT32, x, rows, totals, magnitudes)


cdef void l1_norms(const Matrix* m, double* norms) noexcept nogil:
    """Store the L1 norm of each contiguous row."""
    if m.kind == FLOAT64:
        sum_rows(m, FLOAT64, NULL, span(0, m.rows), NULL, norms)
    else:
        sum_rows(m, FLOAT32, NULL, span(0, m.rows), NULL, norms)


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


cdef void scale_line(double* line, const double* factors, double scale, index count) noexcept nogil:
    """Multiply a padded line by factors * scale."""
    cdef index i = 0
    while i < count:
        d_store(line + i, d_mul(d_mul(d_load(line + i), d_load(factors + i)), d_set(scale)))
        i += D_LANES


cdef double lane_shift(
    double* panel, const double* origin, index width, index depth
) noexcept nogil:
    """Subtract each feature's origin from `width` vectors of samples; return the sum of sizes."""
    cdef vd x, sizes, total = d_set(0)
    cdef index i
    for _ in range(width):
        sizes = d_set(0)
        for i in range(depth):
            x = d_sub(d_load(panel), d_set(origin[i]))
            d_store(panel, x)
            sizes, panel = d_add(sizes, d_abs(x)), panel + D_LANES
        total = d_add(total, sizes)
    return d_sum(total)
