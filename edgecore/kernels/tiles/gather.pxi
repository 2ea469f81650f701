# Copy m[rows[i], columns[j]] of a caller's matrix into a panel, with the rows across the lanes.
# The rows must ascend; the columns may come in any order.

from libc.string cimport memcpy

from edgecore.kernels._simd cimport (
    D_LANES, F_LANES, d_store, d_transpose, f_set, f_store, f_transpose, prefetch, vd, vf,
)
from edgecore.kernels._types cimport (
    FLOAT16, FLOAT32, FLOAT64, INT16, UINT8, Kind, Layout, Matrix, Picks, index, item_size, listed,
    part, pick,
)
from edgecore.kernels.tiles.vectors cimport Real, doubles_at, floats_at, number_at


cdef enum:
    AHEAD = 128  # rows to prefetch down a column: the hardware cannot follow so many streams
    SCATTERED_AHEAD = 128  # cache lines in flight
    SQUARES = 32  # planned at a time, for all vectors of rows

cdef struct Square:  # one vector of neighbouring columns, to be transposed
    index start
    size_t wanted  # one bit for each column
    index last  # where the last wanted column goes in the panel


cdef inline index place(Layout out, index row, index lanes) noexcept nogil:
    """Return a row's offset in the panel."""
    return <size_t>row // lanes * out.vector_step + <size_t>row % lanes


cdef inline void gather_numbers(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* panel, Layout out
) noexcept nogil:
    """Any layout, one number at a time."""
    cdef index i, j, row_step = m.row_step, column_step = m.column_step
    cdef index lanes = sizeof(vf) // sizeof(Real)
    cdef const char* line
    cdef Real* cells
    if rows.count < columns.count and (rows.count < F_LANES or column_step < row_step):
        for i in range(rows.count):
            line, cells = m.data + pick(rows, i) * row_step, panel + place(out, i, lanes)
            for j in range(columns.count):
                cells[j * out.step] = <Real>number_at(line + pick(columns, j) * column_step, kind)
    else:
        for j in range(columns.count):
            line, cells = m.data + pick(columns, j) * column_step, panel + j * out.step
            for i in range(rows.count):
                cells[place(out, i, lanes)] = <Real>number_at(line + pick(rows, i) * row_step, kind)


cdef inline void gather_scattered(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* panel, Layout out
) noexcept nogil:
    """Few of each row's columns: go along the rows, and fetch only the lines that are wanted."""
    cdef index i, j, offset, size = item_size(kind), lanes = sizeof(vf) // sizeof(Real)
    cdef index ahead = m.row_step * (1 + SCATTERED_AHEAD // columns.count)
    cdef const char* line
    cdef Real* cells
    for i in range(rows.count):
        line, cells = m.data + pick(rows, i) * m.row_step, panel + place(out, i, lanes)
        for j in range(columns.count):
            offset = columns.at[j] * size
            prefetch(<size_t>line + offset + ahead)
            cells[j * out.step] = <Real>number_at(line + offset, kind)


cdef inline void copy_vector(const char* cells, Kind kind, index ahead, Real* out) noexcept nogil:
    prefetch(<size_t>cells + ahead)
    if item_size(kind) * sizeof(vf) > 64 * sizeof(Real):
        prefetch(<size_t>cells + ahead + 64)
    if Real is float:
        f_store(out, floats_at(cells, kind))
    else:
        d_store(out, doubles_at(cells, kind))


cdef inline void gather_runs(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* panel, Layout out
) noexcept nogil:
    """Consecutive rows are neighbours in memory, so each vector is one load."""
    cdef index lanes = sizeof(vf) // sizeof(Real), size = item_size(kind), last = rows.count - lanes
    cdef index j, v, column_step = m.column_step, ahead = AHEAD * size * (rows.count != m.rows)
    cdef const char* first = m.data + rows.first * size
    cdef const char* line
    cdef Real* cells
    for j in range(columns.count):
        line, cells = first + pick(columns, j) * column_step, panel + j * out.step
        for v in range(<index>(<size_t>(rows.count - 1) // lanes)):
            copy_vector(line + v * lanes * size, kind, ahead, cells + v * out.vector_step)
        # The last vector may overlap the one before.
        copy_vector(line + last * size, kind, ahead, cells + place(out, last, lanes))


cdef inline index plan_square(
    Picks columns, index j, index lanes, index step, Square* square
) noexcept nogil:
    """Start a square at column j, so that unwanted stretches are never read; return the next j.

    It may run past its row.
    """
    cdef index gap, start = pick(columns, j)
    cdef size_t wanted = 1
    while j + 1 < columns.count:
        gap = pick(columns, j + 1) - start
        if <size_t>gap >= <size_t>lanes or wanted >> gap:
            break
        wanted |= <size_t>1 << gap
        j += 1
    square.start, square.wanted, square.last = start, wanted, j * step
    return j + 1


cdef inline void copy_square(
    volatile size_t* lines, Kind kind, Square square, Real* panel, index step
) noexcept nogil:
    """An unwanted column goes to the place of the wanted one before it, which is stored later.

    `lines` is volatile to keep it in memory: GCC would park it in vector registers.
    """
    cdef vf[F_LANES] floats
    cdef vd[D_LANES] doubles
    cdef index i, offset = square.start * item_size(kind), at = square.last
    if square.wanted == 1:  # not worth the shuffles
        for i in range(<index>(sizeof(vf) // sizeof(Real))):
            panel[at + i] = <Real>number_at(<const char*>lines[i] + offset, kind)
    elif Real is float:
        for i in range(F_LANES):
            floats[i] = floats_at(<const char*>lines[i] + offset, kind)
        f_transpose(floats)
        for i in range(F_LANES):
            f_store(panel + at, floats[F_LANES - 1 - i])
            at -= step * (square.wanted >> (F_LANES - 1 - i) & 1)
    else:
        for i in range(D_LANES):
            doubles[i] = doubles_at(<const char*>lines[i] + offset, kind)
        d_transpose(doubles)
        for i in range(D_LANES):
            d_store(panel + at, doubles[D_LANES - 1 - i])
            at -= step * (square.wanted >> (D_LANES - 1 - i) & 1)


cdef void divert(
    const size_t* lines, index count, size_t offset, size_t length, size_t end, char* copy,
    size_t* diverted,
) noexcept nogil:
    """Send the loads of `length` bytes that would pass the matrix's `end` to a `copy` of it."""
    cdef size_t lowest = end
    cdef index i
    for i in range(count):
        lowest = min(lowest, lines[i] + offset if lines[i] + offset + length > end else end)
    memcpy(copy, <const char*>lowest, end - lowest)
    for i in range(count):
        diverted[i] = lines[i] + (<size_t>copy - lowest if lines[i] + offset >= lowest else 0)


cdef inline void gather_squares(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* panel, Layout out
) noexcept nogil:
    """Each row's columns are neighbours in memory, so transpose a square at a time."""
    cdef index lanes = sizeof(vf) // sizeof(Real), size = item_size(kind), row_step = m.row_step
    cdef index i, s, count, first, room, j = 0, next_rows = m.next_rows
    cdef size_t ahead, next_address
    cdef size_t[F_LANES] lines
    cdef size_t[F_LANES] diverted
    cdef size_t* sources
    cdef vf[4] copy
    cdef Square[SQUARES] squares
    while j < columns.count:
        count, first, next_address = 0, 0, m.next_address
        while j < columns.count and count < SQUARES:
            j = plan_square(columns, j, lanes, out.step, &squares[count])
            count += 1
        while first < rows.count:
            first = min(first, rows.count - lanes)  # the last vector overlaps the one before
            for i in range(lanes):
                lines[i] = <size_t>(m.data + pick(rows, first + i) * row_step)
            room = <size_t>m.end - max(lines[0], lines[lanes - 1])
            for s in range(count):
                ahead, sources = next_address + squares[s].start * size, lines
                for _ in range(next_rows):
                    prefetch(ahead)
                    if size > <index>sizeof(Real) and squares[s].wanted > 1:
                        prefetch(ahead + sizeof(vf))
                    ahead += row_step
                if (squares[s].start + lanes) * size > room:
                    sources = diverted
                    divert(
                        lines, lanes, squares[s].start * size, lanes * size, <size_t>m.end,
                        <char*>copy, diverted,
                    )
                copy_square(sources, kind, squares[s], panel + place(out, first, lanes), out.step)
            first, next_address = first + lanes, next_address + next_rows * row_step


cdef inline void gather_lanes(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* panel, Layout out
) noexcept nogil:
    """Listed columns into short vectors: filling each lane costs less than planning squares."""
    cdef index lanes = sizeof(vf) // sizeof(Real), size = item_size(kind), first = 0
    cdef index i, j, offset, ahead = 2 * AHEAD * size
    cdef const char* lines[F_LANES]
    cdef Real* cells
    while first < rows.count:
        first = min(first, rows.count - lanes)
        for i in range(lanes):
            lines[i] = m.data + (rows.first + first + i) * m.row_step
        cells = panel + place(out, first, lanes)
        for j in range(columns.count):
            offset = columns.at[j] * size
            prefetch(<size_t>lines[0] + (j & (lanes - 1)) * m.row_step + offset + ahead)
            for i in range(lanes):
                cells[j * out.step + i] = <Real>number_at(lines[i] + offset, kind)
        first += lanes


cdef inline bint is_scattered(Picks columns, index size) noexcept nogil:
    if columns.at == NULL or columns.count == 0:
        return False
    return columns.at[columns.count - 1] - columns.at[0] > (4 if size == 8 else 8) * columns.count


cdef inline void gather(
    const Matrix* m, Kind kind, Picks rows, Picks columns, Real* panel, Layout out
) noexcept nogil:
    cdef index lanes = sizeof(vf) // sizeof(Real), size = item_size(kind)
    cdef bint vectors = rows.count >= lanes and (Real is float or size >= 4)
    cdef bint by_lanes = Real is double and lanes <= 4 and columns.at != NULL and rows.at == NULL
    if vectors and m.row_step == size and rows.at == NULL:
        gather_runs(m, kind, rows, columns, panel, out)
    elif vectors and m.column_step == size and is_scattered(columns, size):
        gather_scattered(m, kind, rows, columns, panel, out)
    elif vectors and m.column_step == size and by_lanes:
        gather_lanes(m, kind, rows, columns, panel, out)
    elif vectors and m.column_step == size:
        gather_squares(m, kind, rows, columns, panel, out)
    else:
        gather_numbers(m, kind, rows, columns, panel, out)


cdef void gather_any_kind(
    const Matrix* m, Picks rows, Picks columns, Real* panel, Layout out
) noexcept nogil:
    """Name each kind as a constant, so that the compiler builds its own loops."""
    if m.kind == FLOAT64:
        gather(m, FLOAT64, rows, columns, panel, out)
    elif m.kind == FLOAT32:
        gather(m, FLOAT32, rows, columns, panel, out)
    elif m.kind == FLOAT16:
        gather(m, FLOAT16, rows, columns, panel, out)
    elif m.kind == INT16:
        gather(m, INT16, rows, columns, panel, out)
    else:
        gather(m, UINT8, rows, columns, panel, out)


cdef void gather_block(
    const Matrix* m, Picks rows, Picks columns, Real* panel, index depth
) noexcept nogil:
    """Lay rows out for the tile: `depth` vectors for each vector of rows, padded with zeros."""
    cdef index lanes = sizeof(vf) // sizeof(Real), count = rows.count
    cdef index i, j, whole = count - count % lanes
    cdef index[F_LANES] repeats
    cdef Layout out = Layout(step=lanes, vector_step=lanes * depth)
    if whole:
        gather_any_kind(m, part(rows, 0, whole), columns, panel, out)
    if whole < count:  # the last row fills the idle lanes
        for i in range(lanes):
            repeats[i] = pick(rows, min(whole + i, count - 1))
        gather_any_kind(m, listed(repeats, lanes), columns, panel + whole * depth, out)
    for i in range((count + lanes - 1) // lanes):
        for j in range(columns.count, depth):
            f_store(panel + (i * depth + j) * lanes, f_set(0))


cdef void gather_columns(
    const Matrix* m, Picks rows, Picks columns, Real* lines, index stride
) noexcept nogil:
    """Store column j as the line at j * stride."""
    gather_any_kind(m, rows, columns, lines, Layout(stride, sizeof(vf) // sizeof(Real)))
