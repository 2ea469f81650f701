"""Train: one pass over the rows, then the fused gradient and momentum loop, then a predictor.

The pass skips the dirty rows, centres each block of the others and adds up its products. The
gradient needs nothing more, so a step costs the same however many rows there were.
"""

cimport cython
cimport numpy as cnp

from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from edgecore.kernels._arrays cimport kind_in, matrix_over, new_matrix, view, view_any
from edgecore.kernels._blocks cimport fill, packed_block, packed_depth, plain_block, top_of
from edgecore.kernels._cholesky cimport Factor, solve_above
from edgecore.kernels._linear cimport Linear
from edgecore.kernels._memory cimport (
    LINE, Scratch, allocate, carve, close_scratch, open_scratch, release_gil, retake_gil,
)
from edgecore.kernels._scheduler cimport Call, InOrder, Piece, open_call
from edgecore.kernels._summary cimport (
    CORRELATION, DEPTH, MEAN, MEAN_REST, STD, Summary, is_wide, join_mean, merge, new_zeros,
    reciprocal, require_room, stride_for, zeroed,
)
from edgecore.kernels._types cimport (
    FLOAT64, FOREIGN, UINT8, Ahead, Block, Descent, Matrix, Picks, Tiles, index, listed, matrix_at,
    part, round_up, rows_ahead, some_rows, span, transposed,
)
from edgecore.kernels.cpu cimport current_tiles


from edgecore.inputs.weights import refuse_rows

cnp.import_array()


cdef enum:
    PIECE_CELLS = 262144  # about 0.2 ms of reading, which hides the cost of a join
    PIECE_ROWS = 6000  # a piece's new memory and join cost as much as about 300 rows of products
    HEIGHT = 192  # rows of a block; a tile's columns of them stay in the first-level cache
    PANEL_CELLS = 8192  # of a block, which stay in the second-level cache
    STEP_WORK = 100000000  # multiply-adds between two looks for Ctrl-C
    MOST_ITERATIONS = 100000000

cdef enum:  # what a scan has for each column
    OFFSET
    SPREAD
    SQUARES
    SCALE  # products are summed in units that keep them from overflow and underflow

cdef enum:  # and for each row of a block
    WEIGHT
    ROOT  # of the weight

cdef double MOST_WORK = 8e9  # twice the multiply-adds that Ctrl-C may have to wait for
cdef double SHARED_WORK = 4e7  # and that repay waking a thread
cdef double COLLINEAR_SHARE = 1e-10  # of the largest eigenvalue
COLLINEAR, MAX_ITERATIONS = COLLINEAR_SHARE, MOST_ITERATIONS

cdef char[16384] small_memory  # lent under the GIL, as the heap would take a tenth of a small fit
cdef bint small_memory_is_free = True

ctypedef fused Flag:
    double
    int64_t
    uint8_t


cpdef Summary summarise(X, y, quality, weights):
    """Summarise the valid rows of arrays of matching shapes. `X` may also be a `Found`."""
    cdef Pass task = Pass.__new__(Pass)
    cdef Call call
    matrix, picks = (X, None) if cnp.PyArray_Check(X) else (X.matrix, X.picks)
    cdef index n = cnp.PyArray_DIM(matrix, 0), t = view_any(y).columns
    call.columns = span(0, cnp.PyArray_DIM(matrix, 1))
    if picks is not None:
        picks = cnp.PyArray_FROMANY(picks, cnp.NPY_INTP, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)
        call.columns = listed(<index*>cnp.PyArray_DATA(picks), len(picks))
    cdef index d = call.columns.count
    require_room(n, d, t)
    if n == 0:
        return Summary(d, t, 0, 0, ())
    task.y, task.quality, task.weights, task.wide = y, quality, weights, is_wide(n, d)
    if task.wide and kind_in(matrix) == FOREIGN:  # all its rows are one block
        matrix = as_doubles(matrix)
    open_call(&call, current_tiles(), matrix, UINT8)
    call.step = n if task.wide else piece_length(n, d + t)
    cdef index bad = task.share(&call, scan_piece, <double>n * (d + t))
    if bad >= 0:
        bad -= bad % call.step
        refuse_rows(X, y, quality, weights, range(bad, min(bad + call.step, n)))
    return task.total


cdef index piece_length(index n, index width) noexcept:
    """Return how many of `n` lines of that width to multiply at a time, whatever the threads."""
    cdef double square = <double>width * width
    cdef index longest = max(PIECE_CELLS // width, <index>min(PIECE_ROWS, 256 + MOST_WORK / square))
    if n <= longest and (n * square < SHARED_WORK or n < 2 * width):
        return n
    return (n - 1) // (2 * ((n - 1) // (2 * longest) + 1)) + 1  # an even number of equal pieces


@cython.final
@cython.no_gc
cdef class Pass(InOrder):
    cdef object y, quality, weights
    cdef bint wide

    cdef combine(self, total, piece):
        return merge(total, piece, True)


cdef index scan_piece(Call* call, const Piece* piece) except -2 nogil:
    """Take the next rows of a piece, and after its last ones hand its summary in."""
    if piece.row == piece.start:
        with gil:
            scan = (<Scan>Scan.__new__(Scan)).open(<Pass>call.task, call, piece.start, piece.stop)
            Py_INCREF(scan)
            piece.state[0] = <void*>scan
    cdef bint well_formed = (<Scan>piece.state[0]).take(piece.X)
    if well_formed and piece.row + piece.X.rows < piece.stop:
        return -1
    with gil:
        scan = <Scan>piece.state[0]
        Py_DECREF(scan)
        if not (well_formed and (<Scan>scan).standardise()):
            return 0
        (<Pass>call.task).deliver(call, piece.start, (<Scan>scan).summary)
    return -1


cdef inline cnp.ndarray as_doubles(array):
    cdef int flags = cnp.NPY_ARRAY_ALIGNED | cnp.NPY_ARRAY_FORCECAST
    return cnp.PyArray_FROMANY(array, cnp.NPY_DOUBLE, 1, 2, flags)


cdef inline index valid_rows(
    Matrix flags, index first, index n, index[::1] rows, Flag flag
) noexcept nogil:
    """List the rows whose flag is 1 and count them; return -1 if a flag is neither 0 nor 1."""
    cdef index i, count = 0, zeros = 0
    for i in range(first, first + n):
        flag = (<const Flag*>(flags.data + i * flags.row_step))[0]
        rows[count] = i
        count += flag == 1
        zeros += flag == 0
    return count if count + zeros == n else -1


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Scan:
    """A piece of the rows on its way to a summary, a block at a time."""

    cdef const Tiles* tiles
    cdef Summary summary
    cdef Picks columns
    cdef Matrix y, flags, sample_weights  # of the rows still to come; no `data` if not given
    cdef int flag_type
    cdef tuple copies  # of those that cannot be read in place
    cdef double heaviest, squared_weights  # weights count as shares of the heaviest
    cdef char* memory
    cdef bint borrows  # the small memory
    cdef cnp.ndarray kept  # a wide summary's block, which has all its rows
    cdef Block block
    cdef double[:, ::1] per_column, per_row
    cdef index[::1] rows  # the block's valid ones

    def __dealloc__(self):
        global small_memory_is_free
        small_memory_is_free |= self.borrows
        free(self.memory)

    cdef Scan open(self, Pass task, const Call* call, index start, index stop):
        global small_memory_is_free
        cdef bint in_place
        self.tiles, self.columns = call.tiles, call.columns
        self.y = self.read(task.y, start, stop, kind_in(task.y) != FOREIGN)
        if task.quality is not None:
            number = cnp.PyArray_TYPE(task.quality)
            in_place = number in (cnp.NPY_DOUBLE, cnp.NPY_INT64, cnp.NPY_BOOL, cnp.NPY_UINT8)
            in_place = in_place and cnp.PyArray_ISBEHAVED_RO(task.quality)
            self.flags = self.read(task.quality, start, stop, in_place)
            self.flag_type = number if in_place else cnp.NPY_DOUBLE
        if task.weights is not None:
            in_place = kind_in(task.weights) == FLOAT64
            self.sample_weights = self.read(task.weights, start, stop, in_place)
        self.summary = Summary.__new__(Summary)
        self.summary.reserve(call.columns.count, self.y.columns, () if task.wide else None)
        cdef index i, stride = self.summary.stride, height = stop - start
        cdef index width = self.summary.width, lanes = self.tiles.d_lanes
        if not task.wide:  # more of short rows share a join; of long ones, a panel fits the cache
            height = min(height, max(HEIGHT, 2560 // stride))
        cdef bint packed = height > 1 and not task.wide
        cdef index size = 8 * (4 + (packed_depth(height) if packed else 1)) * stride
        cdef char* cursor = small_memory
        if small_memory_is_free and 24 * height + size + 3 * LINE <= <index>sizeof(small_memory):
            small_memory_is_free = False
        else:
            cursor = self.memory = allocate(24 * height + size)
        self.borrows = self.memory == NULL
        # Views are pointed in place, as copying one costs as much as reading a dozen rows.
        self.rows._data, self.rows.shape[0] = <char*>carve(&cursor, 8 * height), height
        self.per_row._data, self.per_row.strides[0] = <char*>carve(&cursor, 16 * height), 8 * height
        self.per_column._data = <char*>memset(carve(&cursor, size), 0, 8 * 5 * stride)
        self.per_column.strides[0] = 8 * stride
        self.block = plain_block(&self.per_column[4, 0], height, width, stride)
        if packed:
            self.block = packed_block(self.block.cells, height, width, lanes)
            memset(top_of(&self.block, (width - 1) & -lanes, lanes), 0, 8 * lanes * height)
        for i in range(2 * height):
            self.per_row[0, i] = 1
        for i in range(stride):
            self.per_column[SCALE, i] = 2.0 ** 1000
        self.heaviest = self.find_heaviest() if task.weights is not None else 1
        if task.wide and height > 1:
            self.kept = new_matrix(max(self.select(0, height), 1), stride)
            self.kept[:, width:], self.block.cells = 0, <double*>self.kept.data
        return self

    cdef Matrix read(self, array, index start, index stop, bint in_place) except *:
        if not in_place:
            array, start, stop = as_doubles(array[start:stop]), 0, stop - start
            self.copies = array, self.copies
        return some_rows(view_any(array), start, stop)

    cdef inline double weight_of(self, index row) noexcept nogil:
        return (<const double*>(self.sample_weights.data + row * self.sample_weights.row_step))[0]

    cdef double find_heaviest(self) noexcept:
        """Return the largest weight of a valid row; NaN if one is out of range."""
        cdef double heaviest = 0, weight
        cdef index i, first = 0
        while first < self.y.rows:
            for i in range(self.flagged(first, min(self.rows.shape[0], self.y.rows - first))):
                weight = self.weight_of(self.rows[i])
                if not 0 <= weight <= 1e290:
                    return NAN
                heaviest = max(heaviest, weight)
            first += self.rows.shape[0]
        return heaviest

    cdef index flagged(self, index first, index count) noexcept nogil:
        cdef index i
        if self.flags.data == NULL:
            for i in range(count):
                self.rows[i] = first + i
            return count
        if self.flag_type == cnp.NPY_DOUBLE:
            return valid_rows(self.flags, first, count, self.rows, <double>0)
        if self.flag_type == cnp.NPY_INT64:
            return valid_rows(self.flags, first, count, self.rows, <int64_t>0)
        return valid_rows(self.flags, first, count, self.rows, <uint8_t>0)

    cdef index select(self, index first, index count) noexcept nogil:
        """List the valid ones of `count` rows with their weights; return how many, or -1."""
        cdef index i, kept = 0
        count = self.flagged(first, count) if self.heaviest >= 0 else -1
        if self.sample_weights.data == NULL or count < 0:
            return count
        for i in range(count):
            self.rows[kept], weight = self.rows[i], self.weight_of(self.rows[i])
            # The reciprocal of a block's weight must be finite, however far weights have decayed.
            self.per_row[WEIGHT, kept] = max(weight / self.heaviest, DBL_MIN)
            self.per_row[ROOT, kept] = sqrt(self.per_row[WEIGHT, kept])
            kept += weight > 0
        return kept

    cdef bint take(self, Matrix X) noexcept nogil:
        """Add those rows, a block at a time; return whether their flags and weights are sound."""
        cdef index count, first = 0, height = self.rows.shape[0]
        if X.rows > height:  # by column, there are too many streams for the hardware's prefetcher
            X.next_address, X.next_rows = <size_t>X.data + height * X.row_step, self.tiles.d_lanes
        while first < X.rows:
            count = self.select(first, min(height, X.rows - first))
            if count < 0:
                return False
            if count > 0:
                self.add_block(X, count, rows_ahead(&X, first + height, height))
            first += height
        self.y = some_rows(self.y, X.rows, self.y.rows)
        self.flags.data += X.rows * self.flags.row_step
        self.sample_weights.data += X.rows * self.sample_weights.row_step
        return True

    cdef void add_block(self, Matrix X, index count, Ahead ahead) noexcept nogil:
        """Add the listed rows, by panels of columns that stay in cache."""
        cdef Picks rows = listed(&self.rows[0], count)
        cdef index first = 0, d = self.columns.count, step = round_up(PANEL_CELLS // count + 1, 64)
        cdef index last = self.rows[count - 1]
        cdef double weight = self.anchor_heaviest(count)
        cdef Block panel = self.block
        self.block.count = panel.count = count
        while first < self.block.width:
            panel.cells = top_of(&self.block, first, self.tiles.d_lanes)
            panel.width = min(step, self.block.width - first)
            features = part(self.columns, min(first, d), step)
            fill(self.tiles, &panel, 0, transposed(X), features, rows, last)
            targets = span(max(first - d, 0), panel.width - features.count)
            fill(self.tiles, &panel, features.count, transposed(self.y), targets, rows, last)
            self.centre(&panel, first, weight)
            first += step
        self.summary.count += count
        self.summary.weight += weight
        if self.summary.parts is None and self.summary.count > 1:
            self.tiles.add_gram(
                &self.block, &self.summary.cells[CORRELATION, 0], self.summary.stride, ahead
            )

    cdef double anchor_heaviest(self, index count) noexcept nogil:
        """List the block's heaviest row first, as its anchor, and return the weight of all."""
        cdef double total = 0
        cdef index i, anchor = 0
        if self.sample_weights.data == NULL:
            self.squared_weights += count
            return count
        cdef double[:, ::1] per_row = self.per_row
        for i in range(count):
            total += per_row[WEIGHT, i]
            self.squared_weights += per_row[WEIGHT, i] ** 2
            anchor = i if per_row[WEIGHT, i] > per_row[WEIGHT, anchor] else anchor
        for i in range(2):
            per_row[i, 0], per_row[i, anchor] = per_row[i, anchor], per_row[i, 0]
        self.rows[0], self.rows[anchor] = self.rows[anchor], self.rows[0]
        return total

    cdef void centre(self, const Block* panel, index first, double weight) noexcept nogil:
        """Add a panel to the means, and turn it into rows whose products add to the co-moments.

        Centred rows sum to zero, so one of them is spare. Centring a little short of the mean (a
        Householder reflection) frees the anchor's place, which then holds the gap between the
        block's mean and that of the rows before it.
        """
        cdef double[:, ::1] cells = self.summary.cells, column = self.per_column
        cdef index i, j, lanes = self.tiles.d_lanes
        if self.summary.count + panel.count == 1:  # a first row is its own mean
            for j in range(panel.width):
                cells[MEAN, first + j] = top_of(panel, j, lanes)[0]
            return
        cdef double before = self.summary.weight, total = before + weight, per_weight = 1 / weight
        cdef double keep = before / total, share = weight / total, root = sqrt(before * share)
        cdef double short_of_mean = 1 / (1 + sqrt(self.per_row[WEIGHT, 0] * per_weight)), gap, size
        self.tiles.measure(
            panel, &self.per_row[WEIGHT, 0], &column[OFFSET, first], &column[SPREAD, first]
        )
        for j in range(first, first + panel.width):
            column[OFFSET, j] *= per_weight
            anchor = top_of(panel, j - first, lanes)[0]
            gap = root * join_mean(
                &cells[MEAN, j], &cells[MEAN_REST, j], anchor, column[OFFSET, j], keep, share
            )
            column[OFFSET, j] *= short_of_mean
            size = max(column[SPREAD, j], fabs(gap))
            if size * column[SCALE, j] > 2.0 ** 100:
                if self.summary.parts is None and cells[CORRELATION + j, j] > 0:
                    ratio = 1 / size / column[SCALE, j]
                    cells[CORRELATION + j, j] *= ratio
                    for i in range(self.summary.width):
                        cells[CORRELATION + max(i, j), min(i, j)] *= ratio
                column[SCALE, j] = 1 / size
            column[SPREAD, j] = gap * column[SCALE, j]
        self.tiles.centre(
            panel, &self.per_row[ROOT, 0], &column[OFFSET, first], &column[SCALE, first],
            NULL if self.summary.parts is None else &column[SQUARES, first],
        )
        for j in range(panel.width):
            top_of(panel, j, lanes)[0] = column[SPREAD, first + j]

    cdef bint standardise(self) except -1:
        """Turn sums of products into deviations and correlations; return whether all is finite."""
        cdef Summary summary = self.summary
        cdef double[:, ::1] cells = summary.cells, column = self.per_column
        cdef double length, inverse, check = 0, per_root = reciprocal(sqrt(summary.weight))
        cdef bint tall = summary.parts is None
        cdef index i, j
        for i in range(summary.width):
            check += cells[MEAN, i] * 0
        for i in range(summary.width if summary.count > 1 else 0):
            length = sqrt(cells[CORRELATION + i, i] if tall else column[SQUARES, i])
            cells[STD, i] = length * per_root / column[SCALE, i]
            check += cells[STD, i] * 0
            if tall:
                column[OFFSET, i] = inverse = 1 / length if cells[STD, i] > 0 else 0
                for j in range(i):
                    cells[CORRELATION + i, j] *= inverse * column[OFFSET, j]
                cells[CORRELATION + i, i] = cells[STD, i] > 0
        if summary.count > 1 and not tall:
            summary.parts = ((per_root, self.kept[1:]),)
        if summary.count:
            summary.effective = summary.weight * (summary.weight / self.squared_weights)
            summary.weight = max(summary.weight * self.heaviest, DBL_MIN)
        return check == 0


@cython.final
cdef class RowProducts(InOrder):
    """Sums F Fᵀ over the features, for the standardised rows F of a wide summary."""

    cdef const Tiles* tiles
    cdef Summary summary
    cdef Matrix* parts
    cdef index n_parts, size
    cdef double[:, ::1] factors  # one per row

    def __cinit__(self, Summary summary):
        cdef index j, filled = 0
        cdef double factor
        self.tiles, self.summary, self.size = current_tiles(), summary, summary.count - 1
        for j in range(summary.width):
            if 0 < summary.cells[STD, j] < DBL_MIN:
                raise ValueError(f"column {j} varies by less than {DBL_MIN:.0e}; scale it up")
        self.factors = cnp.PyArray_ZEROS(2, [1, stride_for(self.size)], cnp.NPY_DOUBLE, 0)
        self.parts = <Matrix*>allocate(len(summary.parts) * sizeof(Matrix))
        for factor, rows in summary.parts:
            self.parts[self.n_parts] = view(rows)
            self.factors[0, filled:filled + self.parts[self.n_parts].rows] = factor
            filled += self.parts[self.n_parts].rows
            self.n_parts += 1

    def __dealloc__(self):
        free(self.parts)

    cdef void read(self, index first, const Block* out) noexcept nogil:
        """Store up to DEPTH columns of F, from `first` on, as the rows of `out`."""
        cdef double[DEPTH] scales
        cdef index i, filled = 0, last = first + out.count - 1
        for i in range(self.n_parts):
            rows = span(0, self.parts[i].rows)
            fill(self.tiles, out, filled, self.parts[i], rows, span(first, out.count), last)
            filled += rows.count
        for i in range(out.count):
            scales[i] = reciprocal(self.summary.cells[STD, first + i])
        self.tiles.scale(out, scales, &self.factors[0, 0])


cdef index multiply_piece(Call* call, const Piece* piece) except -2 with gil:
    cdef RowProducts F = <RowProducts>call.task
    cdef index first = piece.start, stride = F.factors.shape[1], lines = round_up(F.size + 1, 2)
    cdef cnp.ndarray result = new_matrix(lines + packed_depth(DEPTH), stride)
    cdef double* products = zeroed(result.data, len(result) * stride)
    cdef Block strip = packed_block(products + lines * stride, DEPTH, F.size, F.tiles.d_lanes)
    cdef Matrix rows = F.parts[0] if F.n_parts else matrix_at(products, 0, 0, 0)  # to fetch ahead
    with nogil:
        while first < piece.stop:
            strip.count = min(DEPTH, piece.stop - first)
            F.read(first, &strip)
            first += strip.count
            ahead = Ahead(<size_t>rows.data + 8 * first, 8 * DEPTH, rows.rows, rows.row_step)
            F.tiles.add_gram(&strip, products, stride, ahead)
    F.deliver(call, piece.start, result[:F.size])
    return -1


@cython.final
@cython.no_gc
cdef class System:
    """The objective's gradient, matrix @ weights - target, with weights that start at 0.

    The matrix is ZᵀZ / N + λ. For a wide summary, whose standardised rows are F, it is
    F Fᵀ + λ instead, and the features' weights are Fᵀ times the system's.
    """

    def __dealloc__(self):
        free(self.memory)

    def __init__(self, Summary summary, double l2):
        self.open(summary, l2)

    cdef System open(self, Summary summary, double l2):
        cdef index i, j, t = summary.n_targets
        cdef index size = summary.n_features if summary.parts is None else summary.count - 1
        cdef index stride = stride_for(size), first = round_up(size, 8) + 1
        self.tiles, self.summary, self.size, self.l2 = current_tiles(), summary, size, l2
        self.matrix._data = new_zeros(&self.memory, (first + 3 * t) * stride)
        self.matrix.shape[0], self.matrix.shape[1] = first, stride
        self.vectors._data, self.vectors.shape[1] = self.matrix._data + 8 * first * stride, t
        self.matrix.strides[0] = self.vectors.strides[1] = 8 * stride
        self.vectors.strides[0] = 8 * t * stride
        cdef double[:, ::1] matrix = self.matrix
        if summary.parts is None:
            copy_correlations(self, summary.cells)
        else:
            multiply_rows(self, RowProducts(summary))
        for i in range(size):
            for j in range(i):
                matrix[j, i] = matrix[i, j]
            matrix[i, i] += l2
        return self

    cpdef descend(self, double learning_rate, double momentum, index steps):
        """Take momentum steps for every target, stopping early only on overflow.

        The tile fuses each step: v ← μ v + matrix @ w - target, and then w ← w - η v.
        """
        cdef Descent descent = Descent(
            matrix=&self.matrix[0, 0], size=self.size, stride=self.matrix.shape[1],
            learning_rate=learning_rate, momentum=momentum,
        )
        cdef index t, left, now, batch = 1 + STEP_WORK // (self.size * self.size + 100)
        for t in range(self.vectors.shape[1]):
            left = steps
            while left > 0:
                now = min(left, batch)
                released = release_gil(now * (4 + self.size * self.size / 50.0))
                self.tiles.descend(
                    &descent, &self.vectors[TARGET, t, 0], &self.vectors[WEIGHTS, t, 0],
                    &self.vectors[VELOCITY, t, 0], &self.matrix[self.matrix.shape[0] - 1, 0], now,
                )
                retake_gil(released)
                if released != NULL:
                    PyErr_CheckSignals()
                left = left - now if fabs(self.vectors[WEIGHTS, t, 0]) < INFINITY else 0

    cdef bint converge(self) except -1:
        """Set the weights to the gradient's zero, unless a direction may be collinear."""
        cdef index size = self.size, stride = self.matrix.shape[1]
        cdef double weak = COLLINEAR_SHARE * (self.eigenvalue_bound() - self.l2)
        cdef Scratch scratch
        if weak == 0 and self.l2 == 0:  # no feature varies
            return True
        open_scratch(&scratch, 8 * (size + 2) * stride)
        cdef Factor factor = Factor(zeroed(scratch.next, (size + 2) * stride), size, stride)
        released = release_gil(size ** 3 / 20.0)
        self.lowest = solve_above(
            self.tiles, &self.matrix[0, 0], 0 if self.l2 > weak else weak, factor,
            self.vectors.shape[1], &self.vectors[TARGET, 0, 0], &self.vectors[WEIGHTS, 0, 0],
        )
        retake_gil(released)
        close_scratch(&scratch)
        return self.lowest >= 0

    cdef double eigenvalue_bound(self) noexcept:
        """Return a cheap upper bound on the matrix's eigenvalues: the trace's or Gershgorin's."""
        cdef double trace = self.l2, widest = 0
        cdef index i, size = self.size, spare = self.matrix.shape[0] - 1
        cdef Matrix matrix = matrix_at(&self.matrix[0, 0], size, size, self.matrix.shape[1])
        self.tiles.l1_norms(&matrix, &self.matrix[spare, 0])
        for i in range(size):
            trace += self.matrix[i, i] - self.l2
            widest = max(widest, self.matrix[spare, i])
        return min(trace, widest) if size else self.l2

    cpdef bint train(self, learning_rate, double momentum, n_iter) except -1:
        """Train, unless it takes an eigenvalue solver, which costs more than a small fit."""
        if n_iter is None:
            return self.converge()
        if learning_rate is None:
            return False
        if not <double>learning_rate * self.eigenvalue_bound() < 1.999 * (1 + momentum):
            return False
        self.descend(learning_rate, momentum, <index><double>n_iter)
        return True

    def arrays(self):
        """Return views of the matrix, and of the targets and weights with a line per target."""
        cdef index t = self.vectors.shape[1], first = self.matrix.shape[0]
        cells = matrix_over(&self.matrix[0, 0], first + 2 * t, self.matrix.shape[1], self)
        cells = cells[:, :self.size]
        return cells[:self.size], cells[first:first + t], cells[first + t:]

    cpdef Linear predictor(self):
        """Return the model in the data's own units, or None if a weight overflows."""
        cdef index j, t, d = self.summary.n_features
        cdef const double* std = &self.summary.cells[STD, 0]
        cdef Linear model = Linear.__new__(Linear)
        model.reserve(None, d, None, self.vectors.shape[1])
        for t in range(self.vectors.shape[1]):
            line = model.weights + t * model.depth
            if self.summary.parts is None:
                memcpy(line, &self.vectors[WEIGHTS, t, 0], 8 * d)
            else:
                to_features(self.tiles, self.summary, &self.vectors[WEIGHTS, t, 0], line)
            for j in range(d):
                line[j] = line[j] * std[d + t] / std[j] if std[j] > 0 else 0
        return through_means(self.summary, model)


cdef inline void copy_correlations(System system, double[:, ::1] cells) noexcept:
    cdef index i, d = system.size
    cdef double diagonal = 0
    for i in range(d):
        memcpy(&system.matrix[i, 0], &cells[CORRELATION + i, 0], 8 * i)
        diagonal = max(diagonal, cells[CORRELATION + i, i])
    # A constant column gets no weight whatever its diagonal. With a 1 there it does not look
    # collinear, and the largest eigenvalue is at least 1 anyway if any column varies.
    for i in range(d):
        system.matrix[i, i] = diagonal
    for i in range(system.vectors.shape[1]):
        memcpy(&system.vectors[TARGET, i, 0], &cells[CORRELATION + d + i, 0], 8 * d)


cdef int multiply_rows(System system, RowProducts F) except -1:
    cdef index i, d = F.summary.n_features
    cdef Call call
    call.X, call.block, call.by_rows, call.count = matrix_at(NULL, 1, 0, 0), 0, False, d
    call.step = piece_length(d, F.summary.count)
    F.share(&call, multiply_piece, 0)
    for i in range(F.size):
        memcpy(&system.matrix[i, 0], cnp.PyArray_GETPTR1(F.total, i), 8 * (i + 1))
    for i in range(F.summary.n_targets):
        line = plain_block(&system.vectors[TARGET, i, 0], 1, F.size, 0)
        F.read(d + i, &line)
    return 0


cdef int to_features(
    const Tiles* tiles, Summary summary, const double* weights, double* out
) except -1:
    """Store Fᵀ weights."""
    cdef index j, filled = 0, d = summary.n_features
    cdef const double[:, ::1] rows
    cdef double[:, ::1] sums = new_matrix(1, summary.stride)
    cdef double factor
    memset(out, 0, 8 * d)
    for factor, rows in summary.parts:
        tiles.combine(&rows[0, 0], rows.shape[0], rows.shape[1], &weights[filled], d, &sums[0, 0])
        filled += rows.shape[0]
        for j in range(d):
            out[j] += factor * sums[0, j]
    for j in range(d):
        out[j] *= reciprocal(summary.cells[STD, j])
    return 0


cdef Linear through_means(Summary summary, Linear model):
    """Give a model with weights its origin and biases; return None if it is not finite."""
    cdef double[:, ::1] cells = summary.cells
    cdef index j, t, d = summary.n_features
    cdef double rest, weight
    for t in range(summary.n_targets):
        rest = cells[MEAN_REST, d + t]
        for j in range(d):
            weight = model.weights[t * model.depth + j]
            if weight != 0:
                model.origin[j] = cells[MEAN, j]
                rest -= weight * cells[MEAN_REST, j]
        model.bias[t] = cells[MEAN, d + t] + rest
    return model if model.finish() else None


cpdef Linear predictor_of(Summary summary, weights):
    """Return the model with a line of `weights` for each target, or None if it is not finite."""
    cdef Linear model = Linear.__new__(Linear)
    model.reserve(None, summary.n_features, None, summary.n_targets)
    model.parameters()[0][:] = weights
    return through_means(summary, model)


cdef inline double number(value) except? -1:
    if type(value) is float:
        return value
    try:
        return value
    except (TypeError, OverflowError):
        return NAN


cpdef check_settings(tuple settings):
    """Raise an error that names a setting outside its range."""
    rate, momentum, l2, n_iter = settings
    cdef double steps = 1 if n_iter is None else number(n_iter)
    if rate is not None and not 0 < number(rate) < INFINITY:
        raise ValueError(f"learning_rate must be None or a finite number above 0, not {rate!r}")
    if not 0 <= number(momentum) < 1:
        raise ValueError(f"momentum must be a number of at least 0 and below 1, not {momentum!r}")
    if not 0 <= number(l2) < INFINITY:
        raise ValueError(f"l2 must be a finite number of at least 0, not {l2!r}")
    if not (1 <= steps <= MOST_ITERATIONS and steps == <index>steps):
        allowed = f"None or a whole number from 1 to {MAX_ITERATIONS:,}"
        raise ValueError(f"n_iter must be {allowed}, not {n_iter!r}")
