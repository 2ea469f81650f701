# A model's weights in a narrow type, with their error bound. docs/exactness.md derives it.

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from edgecore._memory cimport allocate, carve
from edgecore._table cimport (
    FLOAT32, PAD, Matrix, Picks, Screening, Tiles, Windows, index, listed, matrix_at, pick,
    round_up, span,
)


cdef double U = 2.0 ** -24  # float32's relative rounding error

cdef struct Source:  # the exact model
    const Tiles* tiles
    Matrix W  # features × classes, contiguous one way or the other
    Picks rows  # of W that are kept
    const double* bias


cdef index plan_windows(Picks kept, index n_columns, index lanes, index* starts) noexcept nogil:
    """Cover the kept columns with windows two vectors wide, of at most one vector's worth each."""
    cdef index start, stop, i = 0, count = 0
    while i < kept.count:
        start, stop = min(pick(kept, i), n_columns - 2 * lanes), min(i + lanes, kept.count)
        while pick(kept, stop - 1) >= start + 2 * lanes:
            stop -= 1
        if starts != NULL:
            starts[count] = start
        i, count = stop, count + 1
    return count


@cython.final
@cython.no_gc
cdef class Screen:
    """Holds a `Screening`, whose `gain` is 0 for float32 weights."""

    cdef Screening view
    cdef void* memory
    cdef char* spare
    cdef float* balance
    cdef bint usable

    def __dealloc__(self):
        free(self.memory)

    cdef char* reserve(self, const Source* model, index k, index item, index spare) except NULL:
        """Allocate lines for `k` items and `spare` more bytes; return the weights, all zero."""
        cdef index j, c = model.W.columns, depth = round_up(k, PAD), padded = round_up(c, PAD)
        cdef index size = round_up(c, 4) * depth * item
        self.memory = allocate(size + 4 * (depth + padded) + spare)
        self.spare = <char*>self.memory
        cdef char* weights = <char*>memset(carve(&self.spare, size), 0, size)
        cdef float* bias = <float*>carve(&self.spare, 4 * padded)
        self.balance = <float*>carve(&self.spare, 4 * depth)
        for j in range(c):
            bias[j] = min(max(model.bias[j], -2.0 ** 120), 2.0 ** 120)
        for j in range(c, padded):
            bias[j] = -INFINITY
        self.view.weights, self.view.balance, self.view.bias = weights, self.balance, bias
        self.view.classes, self.view.depth = c, depth
        return weights

    cdef Matrix lines(self) noexcept:
        """View a lane screen's weights."""
        cdef index depth = self.view.depth
        cdef Matrix m = matrix_at(<double*>self.view.weights, self.view.classes, depth, depth // 2)
        m.kind, m.column_step = FLOAT32, 4
        return m

    cdef void bound_floats(self, const Source* model, index additions) noexcept:
        """Balance each feature by its largest weight, and bound sums of that many additions."""
        cdef index i, depth = self.view.depth
        for i in range(depth):
            self.balance[i] = 2.0 ** -60
        model.tiles.peaks(<const float*>self.view.weights, self.view.classes, depth, self.balance)
        # That is, no weight is above 2³⁰.
        self.usable = model.tiles.line_norm(self.balance, self.balance, depth) < 2.0 ** 60
        self.view.margin = 2 * (1.01 * additions + 16) * U


cdef Screen lane_screen(const Source* model):
    """Return float32 weights for the tile that has one sample in each lane."""
    cdef Screen screen = Screen.__new__(Screen)
    cdef float* weights = <float*>screen.reserve(model, model.rows.count, 4, 0)
    model.tiles.gather_f32(
        &model.W, model.rows, span(0, model.W.columns), weights, screen.view.depth
    )
    screen.bound_floats(model, model.rows.count)
    return screen


cdef Screen window_screen(const Source* model, Picks kept, index n_columns):
    """Return float32 weights in the order of windows over the `kept` columns."""
    cdef Screen screen = Screen.__new__(Screen)
    cdef index width = model.tiles.f_lanes, count = plan_windows(kept, n_columns, width, NULL)
    cdef index window, slot, j, depth, i = 0, slots = count * width
    cdef float* weights = <float*>screen.reserve(model, slots, 4, 8 * count + 12 * slots)
    cdef index* starts = <index*>carve(&screen.spare, 8 * count)
    cdef index* rows = <index*>carve(&screen.spare, 8 * slots)
    cdef int32_t* lanes = <int32_t*>carve(&screen.spare, 4 * slots)
    plan_windows(kept, n_columns, width, starts)
    for window in range(count):  # an idle lane repeats the column before it, with no weight
        for slot in range(window * width, (window + 1) * width):
            i += i < kept.count and pick(kept, i) < starts[window] + 2 * width
            rows[slot], lanes[slot] = pick(model.rows, i - 1), pick(kept, i - 1) - starts[window]
    depth = screen.view.depth
    model.tiles.gather_f32(&model.W, listed(rows, slots), span(0, model.W.columns), weights, depth)
    for slot in range(1, slots):
        if rows[slot] == rows[slot - 1]:
            for j in range(model.W.columns):
                weights[j * depth + slot] = 0
    screen.view.windows = Windows(starts=starts, lanes=lanes, count=count)
    screen.bound_floats(model, count + width)
    return screen


cdef Screen integer_screen(const Source* model, Screen floats, int bits):
    """Return a lane screen's weights, balanced and rounded to 8 or 16 bits."""
    cdef Screen screen = Screen.__new__(Screen)
    if not floats.usable:
        return screen
    cdef const Tiles* tiles = model.tiles
    cdef const float* lines = <const float*>floats.view.weights
    cdef index j, k = model.rows.count, depth = floats.view.depth, item = bits // 8
    cdef char* weights = screen.reserve(model, k, item, 4 * depth)
    cdef float* unbalance = <float*>carve(&screen.spare, 4 * depth)
    cdef float norm = 0, lost = 0, scale, radius = <int>(32766 - sqrt(k) / 2)
    memcpy(screen.balance, floats.balance, 4 * depth)
    for j in range(depth):
        unbalance[j] = 1 / floats.balance[j]
    for j in range(model.W.columns):
        norm = max(norm, tiles.line_norm(lines + j * depth, unbalance, depth))
    # Balanced weights are at most 1. Two radii times one cannot overflow an int32.
    scale = min(2 * radius / norm, 127 if bits == 8 else 32767)
    for j in range(model.W.columns):
        lost = max(lost, tiles.line_round(
            lines + j * depth, unbalance, scale, depth, weights + j * depth * item, bits
        ) / scale)
    screen.usable, screen.view.radius, screen.view.gain = True, radius, 1.0 / scale / radius
    cdef double error = lost + (norm + lost) * (sqrt(k) / 2 / radius + 16 * U)
    screen.view.margin = 2.002 * error + 2.0 ** -55
    return screen
