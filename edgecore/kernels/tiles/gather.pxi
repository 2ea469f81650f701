# Copy part of a caller's matrix into a panel: out[j * stride + i] = m[rows[i], columns[j]].
# The rows run across the vector lanes. They must ascend; the columns may come in any order.

from edgecore._simd cimport (
    D_LANES, F_LANES, d_store, d_transpose, f_store, f_transpose, prefetch, vd, vf,
)
from edgecore._table cimport (
    FLOAT16, FLOAT32, FLOAT64, INT16, UINT8, Kind, Matrix, Picks, index, item_size, pick,
)

cdef enum:
    AHEAD = 64  # rows to prefetch ahead: one block, so memory works while the tile does


cdef inline void gather_numbers(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* out, index stride
) noexcept nogil:
    """Any layout, one number at a time, with the longer side innermost."""
    cdef index i, j, row_step = m.row_step, column_step = m.column_step
    cdef const char* line
    if rows.count < columns.count and (rows.count < F_LANES or column_step < row_step):
        for i in range(rows.count):
            line = m.data + pick(rows, i) * row_step
            for j in range(columns.count):
                out[j * stride + i] = <Real>number_at(line + pick(columns, j) * column_step, kind)
    else:
        for j in range(columns.count):
            line = m.data + pick(columns, j) * column_step
            for i in range(rows.count):
                out[j * stride + i] = <Real>number_at(line + pick(rows, i) * row_step, kind)


cdef inline void gather_runs(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* out, index stride
) noexcept nogil:
    """Consecutive rows are neighbours in memory, so each vector is one load."""
    cdef index lanes = sizeof(vf) // sizeof(Real), size = item_size(kind), last = rows.count - lanes
    cdef index i, j, column_step = m.column_step
    cdef index ahead = AHEAD * (size if rows.count < m.rows else column_step)
    cdef const char* first = m.data + rows.first * size
    cdef const char* line
    for j in range(columns.count):
        line = first + pick(columns, j) * column_step
        i = 0
        while True:
            prefetch(<size_t>line + i * size + ahead)
            if Real is float:
                f_store(out + j * stride + i, floats_at(line + i * size, kind))
            else:
                d_store(out + j * stride + i, doubles_at(line + i * size, kind))
            if i == last:
                break
            i = min(i + lanes, last)


cdef inline void transpose_window(
    const char** lines, index offset, Kind kind, index ahead, Real* out
) noexcept nogil:
    cdef vf[F_LANES] floats
    cdef vd[D_LANES] doubles
    cdef index i
    if Real is float:
        for i in range(F_LANES):
            floats[i] = floats_at(lines[i] + offset, kind)
            prefetch(<size_t>lines[i] + offset + ahead)
            if kind == FLOAT64:
                prefetch(<size_t>lines[i] + offset + ahead + sizeof(vd))
        f_transpose(floats)
        for i in range(F_LANES):
            f_store(out + i * F_LANES, floats[i])
    else:
        for i in range(D_LANES):
            doubles[i] = doubles_at(lines[i] + offset, kind)
            prefetch(<size_t>lines[i] + offset + ahead)
        d_transpose(doubles)
        for i in range(D_LANES):
            d_store(out + i * D_LANES, doubles[i])


cdef inline void gather_windows(
    const Matrix* m, Kind kind, const char** lines, Picks columns, Real* out, index stride
) noexcept nogil:
    """One vector of rows whose columns are neighbours: transpose a square at a time.

    A window starts at a wanted column, so a stretch of unwanted ones is never read. It may
    run past its row, but never past the matrix. One that holds too few columns is not worth
    its shuffles.
    """
    cdef index lanes = sizeof(vf) // sizeof(Real), size = item_size(kind)
    cdef index room = min(m.end - lines[0], m.end - lines[lanes - 1])
    cdef index ahead = AHEAD * m.row_step if m.row_step < m.rows * size * 16 else AHEAD * size
    cdef index i, start, j = 0, enough = lanes // 8
    cdef vf[F_LANES] square
    while j < columns.count:
        start = pick(columns, j)
        if (
            j + enough >= columns.count
            or <size_t>(pick(columns, j + enough) - start) >= <size_t>lanes
            or (start + lanes) * size > room
        ):
            for i in range(lanes):
                out[j * stride + i] = <Real>number_at(lines[i] + start * size, kind)
                prefetch(<size_t>lines[i] + start * size + ahead)
            j += 1
            continue
        transpose_window(lines, start * size, kind, ahead, <Real*>square)
        while j < columns.count and <size_t>(pick(columns, j) - start) < <size_t>lanes:
            f_store(out + j * stride, square[pick(columns, j) - start])
            j += 1


cdef inline void gather(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* out, index stride
) noexcept nogil:
    cdef index lanes = sizeof(vf) // sizeof(Real), size = item_size(kind), first = 0, i
    cdef const char* lines[F_LANES]
    cdef bint vectors = rows.count >= lanes and (Real is float or size >= 4)
    if vectors and m.row_step == size and rows.at == NULL:
        gather_runs(m, kind, rows, columns, out, stride)
    elif vectors and m.column_step == size:
        while first < rows.count:
            first = min(first, rows.count - lanes)  # the last vector overlaps the one before
            for i in range(lanes):
                lines[i] = m.data + pick(rows, first + i) * m.row_step
            gather_windows(m, kind, lines, columns, out + first, stride)
            first += lanes
    else:
        gather_numbers(m, kind, rows, columns, out, stride)


cdef inline void gather_any_kind(
    const Matrix* m, Picks rows, Picks columns, Real* out, index stride
) noexcept nogil:
    """Name each kind as a constant, so that the compiler builds its own loops."""
    if m.kind == FLOAT64:
        gather(m, FLOAT64, rows, columns, out, stride)
    elif m.kind == FLOAT32:
        gather(m, FLOAT32, rows, columns, out, stride)
    elif m.kind == FLOAT16:
        gather(m, FLOAT16, rows, columns, out, stride)
    elif m.kind == INT16:
        gather(m, INT16, rows, columns, out, stride)
    else:
        gather(m, UINT8, rows, columns, out, stride)


cdef void gather_f32(
    const Matrix* m, Picks rows, Picks columns, float* out, index stride
) noexcept nogil:
    gather_any_kind(m, rows, columns, out, stride)


cdef void gather_f64(
    const Matrix* m, Picks rows, Picks columns, double* out, index stride
) noexcept nogil:
    gather_any_kind(m, rows, columns, out, stride)
