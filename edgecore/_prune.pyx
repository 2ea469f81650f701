"""Prune and classify: row norms with partial selection, and the masked product with argmax.

The product is *screened* a block at a time in narrow arithmetic, and the rows whose argmax that
leaves open are *rechecked*. docs/exactness.md explains why the labels are exact.
"""

cimport cython
cimport numpy as cnp

from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.time cimport monotonic_ns
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free

from edgecore.kernels._ahead cimport CACHED
from edgecore.kernels._arrays cimport kind_of, new_vector, view, zeros
from edgecore.kernels._linear cimport Linear, pack
from edgecore.kernels._memory cimport (
    Scratch, allocate, carve, close_scratch, doubles, indices, on_line, open_scratch, release_gil,
    retake_gil,
)
from edgecore.kernels._model cimport Model
from edgecore.kernels._race cimport HEATS, Race, end_heat, entrant, next_heat
from edgecore.kernels._recheck cimport NOT_FINITE, Recheck, decide, lossless_dot
from edgecore.kernels._scheduler cimport LOOK_COST, Call, Piece, check_in, run
from edgecore.kernels._system cimport FloatMode, atomic_read, restore_floats, use_default_floats
from edgecore.kernels._types cimport (
    BLOCK, FLOAT32, FLOAT64, MOST_SCREENS, NEVER, PAD, PER_NANOSECOND, Batch, Cost, Matrix, Room,
    Screen, Screening, Source, Tiles, Windows, floats_matrix, index, item_size, listed,
    matrix_at, round_up, row_at, some_rows, span, transposed,
)
from edgecore.kernels._windows cimport can_read, plan_windows, windows_size
from edgecore.kernels.cpu cimport current_tiles

cnp.import_array()


cdef enum:
    SCREEN_LIMIT = 65536  # features or classes; the bounds assume it, and it caps the scratch
    LEAST_PREPARATION = 2000  # operations; a smaller job is not worth the other screens' estimates
    LEAST_RACE = 2000  # a shorter call is lost in the clock's own time
    HEAT = 200000  # operations that are timed as one

cdef cnp.ndarray NO_BIAS = zeros(1024)

cdef struct Task:  # one call
    PyObject* labeller
    int screen  # with the fewest operations
    Race* race  # between it and its rivals, or NULL
    bint in_place
    Windows windows
    index* labels

cdef struct Job:  # a piece of its rows, and their working memory
    Call* call
    Batch batch
    Recheck recheck
    index bad_row
    index effort  # about the nanoseconds of rechecks since the last look for Ctrl-C


cdef inline void row_norms(const Tiles* tiles, const Matrix* W, double[::1] cells) noexcept nogil:
    """Start `cells` with the L1 norm of each row of a contiguous matrix, summed in any order."""
    cdef Matrix columns = transposed(W[0])
    if W.column_step == item_size(W.kind):
        tiles.l1_norms(W, &cells[0])
    else:
        tiles.column_dots(&columns, span(0, W.columns), NULL, &cells[W.rows], &cells[0])


cdef inline double nth_smallest(double[::1] cells, index rank) noexcept nogil:
    """Quickselect in the first third, going between the other two with no branch on the data."""
    cdef index d = cells.shape[0] // 3
    cdef index i, less, more, first = 0, count = d, out = d
    cdef uint64_t random = 1
    cdef double a, b, pivot, value
    while True:
        random = random * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's MMIX
        a, b = cells[first], cells[first + count - 1]
        pivot = max(min(a, b), min(max(a, b), cells[first + <index>((random >> 32) * count >> 32)]))
        less, more = out, out + count - 1
        for i in range(first, first + count):
            value = cells[i]
            cells[less] = cells[more] = value
            less += value < pivot
            more -= value > pivot
        if less <= out + rank <= more:
            return pivot
        if out + rank < less:
            first, count = out, less - out
        else:
            first, count, rank = more + 1, out + count - more - 1, out + rank - more - 1
        out = 3 * d - out


cdef list lossless_norms(Matrix W, list rows):
    cdef Matrix lines = transposed(W)
    cdef double norm
    norms = []
    for row in rows:
        lossless_dot(&lines, span(0, W.columns), row, NULL, 0, &norm)
        norms.append(norm)
    return norms


def is_contiguous_floats(W):
    """Tell whether W is a matrix, not empty, that the kernels can take as weights."""
    return (
        kind_of(W, 2) in (<int>FLOAT64, <int>FLOAT32) and cnp.PyArray_NDIM(W) == 2
        and cnp.PyArray_ISONESEGMENT(W) and cnp.PyArray_DIM(W, 0) * cnp.PyArray_DIM(W, 1) > 0
    )


def select_rows(W, index count, rule):
    """Return the rows left, ascending, once the `count` of smallest L1 norm are gone.

    Only if the cut runs between norms that rounding could swap is `rule(norms, count)` asked
    which of those go. Return None if a norm is not finite. Call it under `default_floats`.
    """
    cdef Matrix weights = view(W)
    cdef Scratch scratch
    open_scratch(&scratch, 24 * weights.rows)
    try:
        return rows_left(weights, doubles(on_line(scratch.next), 3 * weights.rows), count, rule)
    finally:
        close_scratch(&scratch)


cdef inline rows_left(Matrix weights, double[::1] norms, index count, rule):
    cdef const Tiles* tiles = current_tiles()
    cdef index i, d = weights.rows, below = 0, near = 0, place = 0
    cdef double low = -1, high = -1, slack = (4 * weights.columns + 16) * DBL_EPSILON
    released = release_gil(0.1 * d * weights.columns)
    row_norms(tiles, &weights, norms)
    retake_gil(released)
    for i in range(d):
        if not norms[i] < INFINITY:
            return None
    if count > 0:
        high = nth_smallest(norms, count - 1)
        low, high = high * (1 - slack), high * (1 + slack)
    for i in range(d):
        below += norms[i] < low
        near += (low <= norms[i]) & (norms[i] <= high)
    if below + near > count:
        doubtful = [i for i in range(d) if low <= norms[i] <= high]
        going = rule(lossless_norms(weights, doubtful), count - below)
        for i in doubtful:
            norms[i] = INFINITY
        for i in going:
            norms[<index>doubtful[i]] = -1
        high = min(high, DBL_MAX)
    cdef cnp.ndarray kept = new_vector(d - count, cnp.NPY_INTP)
    cdef index[::1] rows = indices(cnp.PyArray_DATA(kept), d - count)
    for i in range(d):
        if place < rows.shape[0]:
            rows[place] = i
        place += norms[i] > high
    return kept


def screen_names():
    """Return the names by which a `Labeller` can be forced to use one screen."""
    cdef const Tiles* tiles = current_tiles()
    return [tiles.screens[i].name.decode() for i in range(tiles.n_screens)]


@cython.final
@cython.no_gc
cdef class Labeller(Model):
    """Labels rows by the `rows` of W, which multiply the columns `kept` of X.

    `rule(scores, magnitudes)` picks among classes that tie or nearly do. `planned_rows` says how
    much preparation is worth its time: with `sys.maxsize` the labeller copies W, and has `linear`.
    The screens with the fewest operations race on the first rows, and the winner is kept, unless
    `screen` forces one of `screen_names()` wherever it can run. `handovers` counts the times that
    a screen left too many rows open, and gave way to a wider one. Make one under `default_floats`.
    """

    cdef readonly Linear linear
    cdef readonly index handovers
    cdef Source model
    cdef object W, rows, bias, rule  # what `model` points into, and the tie rule
    cdef index k, c, planned_rows
    cdef int forced
    cdef Cost costs[MOST_SCREENS]
    cdef Screening screenings[MOST_SCREENS]
    cdef const Screening* prepared[MOST_SCREENS]
    cdef Windows windows
    cdef char* windows_memory
    cdef dict races  # for each form of input, the bytes of a Race
    cdef index last_form
    cdef Task last_task

    def __cinit__(
        self, W, cnp.ndarray rows, cnp.ndarray kept, index n_columns, bias, rule,
        index planned_rows, names=None, screen=None,
    ):
        self.k, self.c = cnp.PyArray_DIM(kept, 0), cnp.PyArray_DIM(W, 1)
        self.open(kept, n_columns, names, self.c)
        if bias is None:
            bias = NO_BIAS if self.c <= cnp.PyArray_DIM(NO_BIAS, 0) else zeros(self.c)
        self.W, self.rows, self.bias, self.rule = W, rows, bias, rule
        self.model = Source(
            self.tiles, view(W), listed(<index*>cnp.PyArray_DATA(rows), self.k),
            <const double*>cnp.PyArray_DATA(bias), self.own_columns, n_columns,
        )
        self.planned_rows = max(planned_rows, 1)
        self.forced = -1 if screen is None else screen_names().index(screen)
        if not (0 < self.k <= SCREEN_LIMIT and self.c <= SCREEN_LIMIT):
            self.forced = 0
        if planned_rows > 100 and planned_rows > 400 * self.c // max(self.k, 1):
            self.copy_by_class()  # so many rechecks repay it
        cdef int i
        for i in range(self.tiles.n_screens):
            self.costs[i] = self.tiles.screens[i].estimate(
                self.tiles.screens[i].bits, n_columns, max(self.k, 1), self.c
            )
            if screen is None and planned_rows * self.costs[0].row < LEAST_PREPARATION:
                self.forced = 0
                break

    def __dealloc__(self):
        cdef int i
        for i in range(MOST_SCREENS):
            if self.screenings[i].memory != NULL:
                free(self.screenings[i].memory)
        free(self.windows_memory)

    cdef index label_call(self, Call* call, index* labels) except -2:
        self.arrange(call)
        cdef Task task = self.last_task
        task.labels = labels
        cdef double cost = call.X.rows * self.costs[task.screen].row / PER_NANOSECOND
        return run(call, label_piece, &task, cost)

    def winners(self):
        """Return the name of the screen that won each finished race."""
        cdef const Race* race
        names = []
        for held in (self.races or {}).values():
            race = <Race*><char*>held
            if race.ended == race.count * HEATS:
                names.append(self.tiles.screens[race.leader].name.decode())
        return names

    cdef index label_heats(self, Call* call, Piece rest) except -2 nogil:
        """Label one piece of a call, timing any heats; return its first bad row, or -1."""
        cdef const Task* task = <Task*>call.task
        cdef Piece part
        cdef index heat, rows, bad_row, first = rest.row
        cdef int64_t began
        while task.race != NULL and (heat := next_heat(task.race)) >= 0:
            part, rows = rest, self.heat_rows(task.screen)
            part.X.rows = rows if rest.X.rows >= 2 * rows else rest.X.rows
            began = monotonic_ns()
            bad_row = self.label_rows(call, &part, entrant(task.race, heat))
            end_heat(task.race, heat, <float>(monotonic_ns() - began) / part.X.rows)
            if bad_row >= 0 or part.X.rows == rest.X.rows:
                return rest.row - first + bad_row if bad_row >= 0 else -1
            rest.X, rest.row = some_rows(rest.X, rows, rest.X.rows), rest.row + rows
        screen = task.screen if task.race == NULL else atomic_read(&task.race.leader)
        bad_row = self.label_rows(call, &rest, screen)
        return rest.row - first + bad_row if bad_row >= 0 else -1

    cdef index heat_rows(self, int screen) noexcept nogil:
        return BLOCK * max(1, <index>(HEAT / self.costs[screen].row) // BLOCK)

    cdef index label_rows(self, Call* call, const Piece* piece, int screen) except -2 nogil:
        """Label rows by a screen that is ready; return the first that is not finite, or -1."""
        cdef const Task* task = <Task*>call.task
        cdef index done = 0
        cdef Job job
        cdef Scratch scratch
        job.call, job.bad_row, job.effort = call, -1, 0
        job.batch.X, job.batch.columns = piece.X, call.columns
        job.batch.in_place, job.batch.windows = task.in_place, task.windows
        self.equip(&job, &scratch, screen)
        try:
            while True:
                done = self.label_blocks(&job, screen, done, task.labels + piece.row)
                if done == piece.X.rows:
                    return job.bad_row
                with gil:
                    screen = self.prepare(self.tiles.screens[screen].fallback)
                    self.handovers += 1
        finally:
            close_scratch(&scratch)

    cdef index label_blocks(self, Job* job, int number, index first, index* out) except -1 nogil:
        """Screen and recheck from row `first` on; return the first left for a wider screen."""
        cdef index[::1] labels = indices(out, job.batch.X.rows)
        cdef const Screen* screen = &self.tiles.screens[number]
        cdef const Screening* weights = self.prepared[number]
        cdef Batch* batch = &job.batch
        cdef index i, row, count, places = batch.streams * batch.stream_rows
        cdef bint may_give_way = screen.fallback >= 0 and self.forced < 0
        cdef double saving = self.costs[max(screen.fallback, 0)].row - self.costs[number].row
        cdef double credit = 2 * BLOCK * saving + 4000  # operations ahead of the wider screen
        while first < places:
            count = min(BLOCK, places - first)
            credit += count * saving
            proved = screen.label(weights, batch, first, count, &labels[0])
            for i in range(0 if proved else count):
                row = row_at(batch, first + i)
                if labels[row] >= 0 or 0 <= job.bad_row < row:
                    continue
                job.recheck.count = screen.admit(weights, batch, i, job.recheck.candidates)
                credit -= 200 + 2 * self.k + job.recheck.count * (64 + self.k // 2)
                if credit < 0 and may_give_way and job.bad_row < 0:
                    return row
                labels[row] = self.recheck(job, row)
                if labels[row] == NOT_FINITE:
                    job.bad_row = row
            first += count
        return labels.shape[0]

    cdef index recheck(self, Job* job, index row) except -2 nogil:
        """Return a row's label among its candidates, or NOT_FINITE."""
        self.tiles.gather_f64(&job.batch.X, span(row, 1), job.batch.columns, job.recheck.row, 1)
        job.effort += job.recheck.count * (self.k + 16)
        if job.effort > LOOK_COST:
            job.effort = 0
            check_in(job.call)
        return decide(&job.recheck)

    cdef int equip(self, Job* job, Scratch* scratch, int screen) except -1 nogil:
        """Give the job the working memory that the screen and the recheck need."""
        job.batch.streams, job.batch.stream_rows = 1, job.batch.X.rows
        cdef Room room = self.tiles.screens[screen].arrange(self.prepared[screen], &job.batch)
        cdef index c = round_up(self.c, PAD)
        open_scratch(scratch, 16 * self.k + 24 * (c + 1) + 6 * room.inputs + 4 * room.outputs)
        cdef char* cursor = scratch.next
        cdef Recheck* r = &job.recheck
        r.model, r.rule = &self.model, <PyObject*>self.rule
        r.row, r.line = <double*>carve(&cursor, 8 * self.k), <double*>carve(&cursor, 8 * self.k)
        r.candidates = <index*>carve(&cursor, 8 * (c + 1))
        r.scores, r.magnitudes = <double*>carve(&cursor, 8 * c), <double*>carve(&cursor, 8 * c)
        job.batch.panel = <float*>carve(&cursor, 4 * room.inputs)
        job.batch.rounded = <int32_t*>carve(&cursor, 2 * room.inputs)
        job.batch.sums = <float*>carve(&cursor, 4 * room.outputs)
        return 0

    cdef int arrange(self, const Call* call) except -1:
        """Make `last_task` suit the call: screens that are ready, and any windows for them."""
        cdef const Matrix* X = &call.X
        cdef Task task = self.last_task
        cdef double[MOST_SCREENS] totals
        cdef bint far = X.end - X.data > CACHED, by_column = X.row_step == item_size(X.kind)
        task.in_place = can_read(self.own_columns, self.n_columns, X, call.columns)
        cdef index form = 8 * X.kind + 4 * far + 2 * by_column + task.in_place
        if self.last_form == ~(64 * X.rows + form):
            return 0
        cdef index vectors = self.n_columns // self.tiles.f_lanes
        task.labeller, task.screen, task.race = <PyObject*>self, self.forced, NULL
        if self.forced < 0:
            # Where most cache lines hold no kept column, reading in place fetches them in vain.
            dense = not far or X.row_step <= 32 * self.k
            task.screen = self.count(X.rows, task.in_place and dense, totals)
        if self.costs[task.screen].picking == NEVER and not (task.in_place and vectors):
            task.screen = 0
        task.screen = self.prepare(task.screen)
        if self.forced < 0 and task.screen and X.rows and totals[task.screen] > LEAST_RACE:
            task.race = self.race(form, X.rows, task.screen, totals)
        task.windows.count = 0
        if task.in_place and vectors >= 2 and self.planned_rows >= 3:
            if task.race != NULL or self.tiles.screens[task.screen].wants_windows:
                task.windows = self.wide_windows()
        self.last_form, self.last_task = ~(64 * X.rows + form), task
        return 0

    cdef int count(self, index rows, bint in_place, double* totals) noexcept:
        """Store each screen's operations, with the rows' share of preparing it; return the best."""
        cdef int i, best = 0
        cdef const Cost* cost
        for i in range(self.tiles.n_screens):
            cost = &self.costs[i]
            totals[i] = cost.row if in_place else cost.row + cost.picking
            totals[i] *= (rows + cost.multiple - 1) & -cost.multiple
            totals[i] += cost.prepare * rows / self.planned_rows + cost.call
            best = i if totals[i] < totals[best] else best
        return best

    cdef Race* race(self, index form, index rows, int screen, const double* totals) except? NULL:
        """Return the race for input of that form and about that length, if one is worth it."""
        cdef Race race
        cdef int i
        cdef double planned = totals[screen] / rows * self.planned_rows
        cdef double heats = HEATS * self.heat_rows(screen) * self.costs[screen].row
        if planned < 8 * heats:
            return NULL
        form += 64 * int(min(rows - 1, 16 * BLOCK)).bit_length()
        if self.races is None:
            self.races = {}
        if form not in self.races:
            race.count, race.begun, race.ended, race.leader = 0, 0, 0, screen
            for i in range(self.tiles.n_screens):
                if totals[i] < 1.6 * totals[screen] and 32 * self.costs[i].prepare < planned:
                    race.entrants[race.count] = self.prepare(i)
                    race.count += 1
            self.races.setdefault(form, bytearray((<char*>&race)[:sizeof(Race)]))
        cdef Race* found = <Race*><char*>self.races[form]
        return found if found.count > 1 else NULL

    cdef int prepare(self, int number) except -1:
        """Return that screen, or the first if it cannot bound the weights. The GIL is the lock."""
        cdef const Screen* screens = &self.tiles.screens[0]
        cdef int twin = 0
        cdef FloatMode mode
        if self.prepared[number] == NULL:
            while (
                screens[twin].prepare != screens[number].prepare
                or screens[twin].bits != screens[number].bits
            ):
                twin += 1
            if self.prepared[twin] == NULL:
                s = &self.screenings[twin]
                free(s.memory)  # of an attempt that ran out of it
                s.tiles, s.memory, s.bits = self.tiles, NULL, screens[twin].bits
                s.features, s.classes = self.k, self.c
                use_default_floats(&mode)
                try:
                    screens[twin].prepare(s, &self.model)
                finally:
                    restore_floats(&mode)
            self.prepared[number] = self.prepared[twin] = &self.screenings[twin]
        return number if self.prepared[number].usable else self.prepare(0)

    cdef Windows wide_windows(self) except *:
        cdef index d = self.n_columns, lanes = self.tiles.f_lanes
        if self.windows_memory == NULL:
            self.windows_memory = allocate(windows_size(self.own_columns, d, lanes))
            self.windows = plan_windows(self.own_columns, d, lanes, True, self.windows_memory)
        return self.windows

    cdef int copy_by_class(self) except -1:
        """Copy the kept weights into one line per class, and let go of the caller's."""
        cdef index depth = round_up(self.k, PAD) | PAD  # so that the lines spread over the cache
        cdef Matrix lines
        if self.planned_rows < PY_SSIZE_T_MAX and self.model.W.kind == FLOAT32:
            copy = new_vector(depth * self.c + PAD, cnp.NPY_FLOAT)
            cells = <float*>on_line(cnp.PyArray_DATA(copy))
            lines = floats_matrix(cells, self.c, self.k, depth)
            self.tiles.gather_f32(&self.model.W, self.model.rows, span(0, self.c), cells, depth)
        else:
            copy = self.linear = pack(&self.model, self)
            lines = matrix_at(self.linear.weights, self.c, self.k, self.linear.depth)
        self.W, self.model.W, self.model.rows = copy, transposed(lines), span(0, self.k)
        return 0


cdef index label_piece(Call* call, const Piece* piece) except -2 nogil:
    return (<Labeller>(<Task*>call.task).labeller).label_heats(call, piece[0])


cdef class Predicting:
    """The base of `PrunedClassifier`: a Python frame would add half to the time for one row."""

    cdef public Model _labeller
    cdef public object _classes

    def predict(self, X, *, columns=None):
        """Return each row's label: the first of the `classes_` with the highest score."""
        cdef Model labeller = self._labeller
        if labeller is None:
            raise ValueError("this classifier has no weights; `prune` and `load` make one that has")
        labels = labeller.label(X, columns)
        return labels if self._classes is None else self._classes.take(labels)
