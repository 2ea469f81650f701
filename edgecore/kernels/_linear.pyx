"""(X[:, kept] - origin) @ weights + bias in float64: class scores and predictions alike."""

cimport numpy as cnp

from cpython.object cimport PyObject
from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from edgecore.kernels._arrays cimport matrix_over
from edgecore.kernels._memory cimport Scratch, allocate, carve, close_scratch, on_line, open_scratch
from edgecore.kernels._model cimport Model
from edgecore.kernels._scheduler cimport SHARE_COST, Call, Piece, run
from edgecore.kernels._system cimport FloatMode, restore_floats, use_default_floats
from edgecore.kernels._types cimport (
    BLOCK, FLOAT32, GROUPS, NEVER, PAD, PER_NANOSECOND, Matrix, Picks, Scorer, Scoring, Source,
    Tiles, Windows, index, is_whole, item_size, matrix_at, round_up, some_rows, span,
)
from edgecore.kernels._windows cimport (
    can_read, lane_of, most_windows, plan_windows, suits_wide, window_cost, windows_over,
    windows_size,
)

cnp.import_array()


cdef enum Across:  # what lies across a vector's lanes
    INPUTS
    WINDOWS
    SAMPLES
    OUTPUTS
    IN_PLACE  # samples or inputs, whichever are neighbours in X

LAYOUTS = ("inputs", "windows", "samples", "outputs", "in place")

cdef enum:
    FEW_OUTPUTS = 48  # up to these, a second copy of the weights is worth its room
    FEW_WEIGHTS = 250000
    FEW_INPUTS = 256
    STRETCH = 32  # vectors of four rows that leave room in the first-level cache
    SOFTMAX_CELLS = 16384  # scores that stay in cache from the product to the last division

cdef struct Task:
    PyObject* model
    Scoring scoring
    Scorer scorer
    index spare  # bytes that it needs
    bint softmax
    const char* used  # the rows that must be finite, or NULL for all
    double* out


cdef class Linear(Model):
    """Weights with one line of `depth` per output, an origin per input and a bias per output.

    Setting `layout` to one of LAYOUTS forces it.
    """

    def __dealloc__(self):
        free(self.memory)
        free(self.windows_memory)
        free(self.turned_memory)

    cdef int reserve(self, kept, index n_columns, names, index n_outputs) except -1:
        """Allocate, with zeros everywhere but in the weights themselves."""
        self.open(kept, n_columns, names, n_outputs)
        cdef index depth = round_up(max(self.own_columns.count, 1), 8)
        cdef index j, lines = round_up(n_outputs, 2)
        cdef index rest = (lines - n_outputs + 1) * depth + round_up(n_outputs, 8)
        self.depth, self.memory = depth, allocate(8 * (n_outputs * depth + rest))
        self.weights = <double*>on_line(self.memory)
        self.origin = self.weights + lines * depth
        self.bias = self.origin + depth
        for j in range(n_outputs):
            memset(self.weights + (j + 1) * depth - 8, 0, 64)
        memset(self.weights + n_outputs * depth, 0, 8 * rest)
        return 0

    cdef bint finish(self) noexcept:
        """Work out how large the input may be; return whether the model is finite."""
        cdef Matrix line = matrix_at(self.weights, 1, self.n_outputs * self.depth, 0)
        cdef double weights, biases
        self.tiles.l1_norms(&line, &weights)
        line = matrix_at(self.bias, 1, self.n_outputs, 0)
        self.tiles.l1_norms(&line, &biases)
        self.safe_size = 1e307 / (1 + weights) if biases < 1e307 else 1e290 / (1 + weights)
        return weights < INFINITY and biases < INFINITY

    cpdef apply(self, X, columns, name, bint flat=False, bint softmax=False, used=None):
        """Return the outputs or their softmax. Only the rows flagged as `used` must be finite."""
        cdef Call call
        cdef Task task
        resolved = self.resolve(&call, X, columns, name, FLOAT32)
        cdef cnp.npy_intp[2] shape = [call.X.rows, self.n_outputs]
        out = cnp.PyArray_SimpleNew(1 if flat else 2, shape, cnp.NPY_DOUBLE)
        task.model, task.out = <PyObject*>self, <double*>cnp.PyArray_DATA(out)
        task.used = NULL if used is None else <char*>cnp.PyArray_DATA(used)
        cdef double cost = arrange(self, &task, &call) + softmax * shape[0] * shape[1]
        if task.scorer == self.tiles.score_rows and shape[0] <= PAD < shape[1]:
            if cost > SHARE_COST:  # the rows are too few to share
                call.by_rows, call.count = False, self.n_outputs
        task.softmax = softmax and call.by_rows
        if (bad_row := run(&call, score_piece, &task, cost)) >= 0:
            self.refuse(bad_row, X, resolved, name)
        cdef FloatMode mode
        if softmax and not task.softmax:
            use_default_floats(&mode)
            self.tiles.softmax(task.out, shape[0], shape[1])
            restore_floats(&mode)
        return out

    def parameters(self):
        """Return views of the weights (outputs × inputs), the origin and the biases."""
        return (
            matrix_over(self.weights, self.n_outputs, self.depth, self)[:, :self.own_columns.count],
            matrix_over(self.origin, 1, self.own_columns.count, self)[0],
            matrix_over(self.bias, 1, self.n_outputs, self)[0],
        )


cdef Linear pack(const Source* source, Model classifier):
    """Return a copy of a classifier's exact model."""
    cdef Linear model = Linear.__new__(Linear)
    cdef index c = source.W.columns
    model.reserve(classifier.kept, classifier.n_columns, classifier.names, c)
    model.tiles.gather_f64(&source.W, source.rows, span(0, c), model.weights, model.depth)
    memcpy(model.bias, source.bias, 8 * c)
    model.finish()
    return model


cdef index score_piece(Call* call, const Piece* piece) except -2 nogil:
    return score(<Linear>(<Task*>call.task).model, call, piece)


cdef inline index score(Linear model, Call* call, const Piece* piece) except -2 nogil:
    cdef const Task* task = <Task*>call.task
    cdef Scoring s = task.scoring
    cdef index bad = -1, first = 0, c = model.n_outputs
    cdef index step = round_up(SOFTMAX_CELLS // c + 1, BLOCK) if task.softmax else piece.X.rows
    cdef double* out = task.out + piece.row * c
    cdef Matrix X
    cdef Scratch scratch
    if not call.by_rows:
        s.weights += piece.start * s.depth
        s.bias, s.outputs, out = s.bias + piece.start, piece.stop - piece.start, out + piece.start
    open_scratch(&scratch, task.spare)
    while first < piece.X.rows:
        X = some_rows(piece.X, first, min(first + step, piece.X.rows))
        if not task.scorer(&s, &X, call.columns, scratch.next, out) <= model.safe_size:
            bad = first_bad_row(model, call, &X, piece.row + first, scratch.next)
            if bad >= 0:
                break
        if task.softmax:
            model.tiles.softmax(out, X.rows, c)
        first, out = first + step, out + step * c
    close_scratch(&scratch)
    return first + bad if bad >= 0 else -1


cdef index first_bad_row(
    Linear model, const Call* call, const Matrix* X, index first, char* spare
) noexcept nogil:
    """Find a row whose prediction, or the magnitude of one of whose scores, is not finite."""
    cdef const char* used = (<Task*>call.task).used
    cdef index i, j, k = model.own_columns.count, c = model.n_outputs
    cdef Matrix lines = matrix_at(model.weights, c, k, model.depth)
    cdef double* row = <double*>carve(&spare, 8 * k)
    cdef double* sums = <double*>carve(&spare, 8 * c)
    cdef double* sizes = <double*>carve(&spare, 8 * c)
    for i in range(X.rows):
        if used != NULL and not used[first + i]:
            continue
        model.tiles.gather_f64(X, span(i, 1), call.columns, row, 1)
        for j in range(k):
            row[j] -= model.origin[j]
        model.tiles.dots(&lines, row, span(0, c), sums, sizes)
        for j in range(c):
            if not sizes[j] + fabs(model.bias[j]) < INFINITY:
                return i
    return -1


cdef double arrange(Linear model, Task* task, const Call* call) except -1:
    """Lay the task out and return its cost. Only the whole call counts, so cuts move no digit."""
    cdef const Tiles* tiles = model.tiles
    cdef index n = call.X.rows, k = model.own_columns.count, c = model.n_outputs
    cdef double[5] costs
    cdef int other, layout = INPUTS
    cdef Scoring* s = &task.scoring
    estimate(model, call, costs)
    for other in range(5):
        layout = other if costs[other] < costs[layout] else layout
    if model.layout is not None:
        layout = LAYOUTS.index(model.layout)
        if layout in (<int>WINDOWS, <int>IN_PLACE) and costs[layout] == NEVER or layout and not k:
            raise ValueError(f"the layout {model.layout!r} cannot read this input")
    s.weights, s.depth, s.windows.count = model.weights, model.depth, 0
    if layout == WINDOWS:
        s[0] = model.windowed
    s.tiles, s.origin, s.bias, s.turned = tiles, model.origin, model.bias, NULL
    s.shifts, s.outputs, s.out_step = model.kept is None, c, c
    s.stretch = STRETCH if n > 2 and c > 4 else s.depth
    task.scorer, task.spare = tiles.score_rows, 8 * (min(n, 4) * s.depth + 2 * c)
    if layout == IN_PLACE:
        task.scorer = tiles.score_in_place
        task.spare += 80 * s.depth  # for the model in the order of up to four times as many columns
    elif layout >= SAMPLES:
        task.scorer = tiles.score_blocks
        task.spare = 8 * GROUPS * tiles.d_lanes * (s.depth + round_up(c, 8))
    if layout == OUTPUTS:
        s.turned = turned_weights(model)
    return costs[layout if costs[layout] < NEVER else <int>INPUTS] / PER_NANOSECOND


cdef int estimate(Linear model, const Call* call, double* costs) except -1:
    """Store a rough count of each layout's operations, a vector's multiply-add being one."""
    cdef index lanes = model.tiles.d_lanes, n = call.X.rows
    cdef double k = model.own_columns.count, c = model.n_outputs, padded = (n + lanes - 1) & -lanes
    cdef double sums = k * c / lanes, row = 5 + 3 * c, both
    cdef const Windows* windows = &model.windowed.windows
    cdef int layout
    for layout in range(5):
        costs[layout] = NEVER
    costs[<int>INPUTS] = n * (row + 5 * k + (sums if k * c < 1e5 else 2 * sums))
    if reads_in_place(model, &call.X, call.columns):
        costs[<int>IN_PLACE] = n * (2 + k)
        return 0
    if suits_windows(model, &call.X, call.columns):
        if model.windows_memory == NULL:
            plan(model)
        row += windows.count * window_cost(1.25 * c + 1, windows.wide * model.tiles.pick_cost)
        costs[<int>WINDOWS] = min(n * row, 0.99 * costs[<int>INPUTS])  # they always beat a gather
    if n >= 3 and k:
        squares = windows_over(model.n_columns, k, lanes, lanes)
        both = 600 + 8 * k + padded * (20 + min(10 * squares, 3 * k))
        costs[<int>SAMPLES] = both + k * c / 4 + padded * sums + 3 * n * c
        if k <= FEW_INPUTS and k * c <= FEW_WEIGHTS:
            costs[<int>OUTPUTS] = both + n * (20 + 1.5 * c + sums + k / 2)
    return 0


cdef bint reads_in_place(Linear model, const Matrix* X, Picks columns) noexcept:
    """Tell whether one target needs contiguous columns, or much of contiguous rows."""
    cdef index size = item_size(X.kind)
    if model.kept is not None or model.n_outputs > 1:
        return False
    if X.row_step == size or X.column_step != size:
        return X.row_step == size
    return model.tiles.d_lanes <= X.columns < 4 * columns.count or is_whole(columns, X.columns)


cdef bint suits_windows(Linear model, const Matrix* X, Picks columns) noexcept:
    cdef index c = model.n_outputs, d = model.n_columns
    if model.kept is None or model.own_columns.count == 0 or c > FEW_OUTPUTS or c * d > FEW_WEIGHTS:
        return False
    return d >= model.tiles.d_lanes and can_read(model.own_columns, d, X, columns)


cdef int plan(Linear model) except -1:
    """Lay windows over the inputs, and copy the weights in their order."""
    cdef Picks kept = model.own_columns
    cdef index i, j, w, lanes = model.tiles.d_lanes, lines = round_up(model.n_outputs, 2)
    cdef index size = 8 * lanes * lines * most_windows(kept, model.n_columns, lanes)
    cdef char* memory = allocate(size + windows_size(kept, model.n_columns, lanes))
    model.windows_memory = memory
    cdef double* weights = <double*>memset(carve(&memory, size), 0, size)
    cdef index d = model.n_columns, c = model.n_outputs
    cdef bint wide = suits_wide(d, kept.count, c, lanes, model.tiles.pick_cost)
    cdef Windows windows = plan_windows(kept, d, lanes, wide, memory)
    for j in range(c):
        for w in range(windows.count):
            for i in range(windows.before[w], windows.before[w + 1]):
                weights[lane_of(&windows, kept, w, i)] = model.weights[j * model.depth + i]
            weights += lanes
    weights -= c * windows.count * lanes
    model.windowed.weights, model.windowed.depth = weights, lanes * windows.count
    model.windowed.windows = windows
    return 0


cdef const double* turned_weights(Linear model) except NULL:
    """Return the weights with one output in each lane, copied at first use."""
    cdef index c = model.n_outputs, k = model.own_columns.count
    cdef Matrix lines = matrix_at(model.weights, c, k, model.depth)
    if model.turned_memory == NULL:
        model.turned_memory = allocate(8 * round_up(c, 8) * k)
        model.tiles.block_f64(
            &lines, span(0, c), span(0, k), <double*>on_line(model.turned_memory), k
        )
    return <double*>on_line(model.turned_memory)
