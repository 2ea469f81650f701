# From rows to labels: gather, screen, and recheck what the screen leaves open.

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_DECREF
from libc.stdint cimport int16_t, int32_t
from libc.string cimport memset

from edgecore._ahead cimport fetch_next_block
from edgecore._arrays cimport has_columns, new_vector, view, zeros
from edgecore._linear cimport Linear, pack
from edgecore._memory cimport Scratch, carve, close_scratch, open_scratch, release_gil, retake_gil
from edgecore._table cimport (
    BLOCK, FLOAT32, PAD, QUICK_COST, Matrix, Picks, Product, Ranking, Screening, Tiles, index,
    item_size, listed, matrix_at, nothing_ahead, round_up, span, transposed,
)
from edgecore._target cimport current_tiles


cdef enum:
    PACKING_ROWS = 192  # for fewer, rechecks read the caller's W rather than a copy by class

cdef cnp.ndarray NO_BIAS = zeros(256)

cdef struct Job:  # one call's rows and working memory
    Matrix X
    Picks columns
    index* labels
    index bad_row
    Recheck recheck
    double* gathered
    float* panel
    int32_t* rounded
    float* scores


@cython.final
@cython.no_gc
cdef class Labeller:
    """Labels rows by the `rows` of W, which multiply the columns `kept` of X.

    `rule(scores, magnitudes)` picks among classes that tie or nearly do. `planned_rows` says how
    much preparation is worth its time: with `sys.maxsize` the labeller copies W, and has `linear`.
    `method` forces one of METHOD_NAMES, by its index, wherever it can run.
    """

    cdef readonly Linear linear
    cdef readonly double row_cost
    cdef Source model
    cdef object W, rows, bias, rule
    cdef const index[::1] kept
    cdef index n_columns, k, c, depth, windows, planned_rows
    cdef int forced
    cdef bint screened
    cdef Costs costs
    cdef list screens

    def __cinit__(
        self, W, cnp.ndarray rows, kept, index n_columns, bias, rule, index planned_rows,
        int method=-1,
    ):
        cdef const Tiles* tiles = current_tiles()
        self.kept, self.n_columns, self.rule = kept, n_columns, rule
        self.planned_rows, self.forced = max(planned_rows, 1), method
        self.model.tiles, self.model.W = tiles, view(W)
        self.k, self.c = self.kept.shape[0], self.model.W.columns
        self.model.rows = listed(<index*>cnp.PyArray_DATA(rows), self.k)
        self.row_cost = 3 + 0.15 * n_columns + <double>self.k * self.c / 150
        self.screened = 0 < self.k <= SCREEN_LIMIT and self.c <= SCREEN_LIMIT
        self.W, self.rows, self.bias = W, rows, bias
        if bias is None:
            self.bias = NO_BIAS if self.c <= cnp.PyArray_DIM(NO_BIAS, 0) else zeros(self.c)
        self.model.bias = <const double*>cnp.PyArray_DATA(self.bias)
        self.screens = [None] * <int>METHODS
        if planned_rows >= PACKING_ROWS:
            self.pack_by_class(planned_rows < PY_SSIZE_T_MAX)
        self.depth = round_up(self.model.W.rows, PAD)
        if n_columns >= 2 * tiles.f_lanes:
            self.windows = plan_windows(self.own_columns(), n_columns, tiles.f_lanes, NULL)
        estimate(&self.costs, tiles, n_columns, self.k, self.c, self.windows)

    cdef int pack_by_class(self, bint labels_only) except -1:
        """Copy the kept weights into one line per class, and let go of the caller's."""
        cdef Matrix lines
        cdef Screen screen
        if labels_only and self.screened and self.model.W.kind == FLOAT32:
            screen = lane_screen(&self.model)  # an exact copy
            self.screens[<int>FLOAT32_LANES], lines = screen, screen.lines()
        else:
            self.linear = pack(&self.model.W, self.model.rows, self.kept, self.n_columns, self.bias)
            lines = matrix_at(self.linear.weights, self.c, self.linear.depth, self.linear.depth)
        self.W, self.model.W, self.model.rows = None, transposed(lines), span(0, self.k)
        return 0

    cdef inline Picks own_columns(self) noexcept nogil:
        return listed(&self.kept[0], self.k)

    cdef Method choose(self, const Job* job, index n) noexcept:
        cdef bint windows = (
            self.windows and job.X.column_step == item_size(job.X.kind)
            and job.X.columns >= self.n_columns and job.columns.at == &self.kept[0]
        )
        if not self.screened or self.forced == FLOAT32_WINDOWS and not windows:
            return FLOAT64_ROWS
        if self.forced >= 0:
            return <Method>self.forced
        return cheapest(&self.costs, n, <double>n / self.planned_rows, windows)

    cdef const Screening* screening(self, Method method) except? NULL:
        """Return the method's screen, if it has a usable one. It is built at first use."""
        if method == FLOAT64_ROWS:
            return NULL
        cdef Screen screen = self.screens[method]
        if screen is None:  # the GIL is held, so no other thread can replace it
            if method == FLOAT32_LANES:
                screen = lane_screen(&self.model)
            elif method == FLOAT32_WINDOWS:
                screen = window_screen(&self.model, self.own_columns(), self.n_columns)
            else:
                floats = self.screens[<int>FLOAT32_LANES] or lane_screen(&self.model)
                screen = integer_screen(&self.model, floats, 8 if method == INT8_ROWS else 16)
            self.screens[method] = screen
        return &screen.view if screen.usable else NULL

    cdef int equip(self, Job* job, Scratch* scratch, Method method) except -1:
        """Give the job the working memory that the method needs."""
        cdef index depth = self.depth, c = round_up(self.c, PAD // 2)
        cdef index inputs = depth * (BLOCK if method >= FLOAT32_LANES else 1)
        if method == FLOAT32_WINDOWS:
            inputs = 3 * self.windows * self.model.tiles.f_lanes
        cdef index outputs = c * (BLOCK if method >= FLOAT32_WINDOWS else 1)
        open_scratch(scratch, 16 * depth + 24 * c + 6 * inputs + 4 * outputs)
        cdef char* cursor = scratch.next
        cdef Recheck* r = &job.recheck
        r.tiles, r.W, r.bias = self.model.tiles, self.model.W, self.model.bias
        r.rule = <PyObject*>self.rule
        r.row = <double*>memset(carve(&cursor, 8 * depth), 0, 8 * depth)
        r.candidates = <index*>carve(&cursor, 8 * c)
        r.scores, r.magnitudes = <double*>carve(&cursor, 8 * c), <double*>carve(&cursor, 8 * c)
        job.gathered = <double*>carve(&cursor, 8 * depth)
        job.panel = <float*>carve(&cursor, 4 * inputs)
        job.rounded = <int32_t*>carve(&cursor, 2 * inputs)
        job.scores = <float*>carve(&cursor, 4 * outputs)
        return 0

    cdef bint settle(self, Job* job, index row) noexcept nogil:
        """Label a row among its candidates; return whether it was finite."""
        cdef const index* places = self.model.rows.at
        cdef double* values = job.recheck.row if places == NULL else job.gathered
        cdef index i
        self.model.tiles.gather_f64(&job.X, span(row, 1), job.columns, values, 1)
        if places != NULL:
            for i in range(self.k):
                job.recheck.row[places[i]] = values[i]
        job.labels[row] = decide(&job.recheck)
        if job.labels[row] < 0:
            job.bad_row = row
        return job.bad_row < 0

    cdef index label_rows(self, Job* job, const Screening* screen, index first) noexcept nogil:
        """Label the rows from `first` on, one at a time."""
        cdef const Tiles* tiles = self.model.tiles
        cdef Recheck* r = &job.recheck
        cdef index row
        for row in range(first, job.X.rows):
            r.count = 0
            if screen != NULL:
                memset(job.panel + self.k, 0, 4 * (screen.depth - self.k))
                tiles.gather_f32(&job.X, span(row, 1), job.columns, job.panel, 1)
                r.count = tiles.admit_row(
                    screen, job.panel, <int16_t*>job.rounded, job.scores, r.candidates
                )
            if r.count == 1:
                job.labels[row] = r.candidates[0]
                continue
            if r.count == 0:
                admit_all(r)
            if not self.settle(job, row):
                break
        return job.X.rows

    cdef void multiply_lanes(
        self, Job* job, const Screening* screen, index first, index count, float* norms
    ) noexcept nogil:
        """Store the norms and sums of `count` rows, with one row in each vector lane."""
        cdef const Tiles* tiles = self.model.tiles
        cdef index lanes = tiles.f_lanes, depth = round_up(self.k, 4)
        cdef bint integers = screen.gain != 0
        cdef index steps = depth // 2 if integers else depth
        cdef const char* vectors = <char*>job.rounded if integers else <char*>job.panel
        cdef Product product = Product(
            scalars=screen.weights, vectors=vectors, out=<char*>job.scores,
            rows=self.c, width=(count + lanes - 1) // lanes, depth=steps,
            scalar_row_step=screen.depth * (2 if integers else 4), scalar_depth_step=4,
            vector_step=4 * lanes * steps, vector_depth_step=4 * lanes, out_row_step=4 * BLOCK,
            starts=NULL, ahead=nothing_ahead(vectors),
        )
        fetch_next_block(&job.X, first + BLOCK, BLOCK, self.k, &product)
        tiles.block_f32(&job.X, first, count, job.columns, job.panel, depth)
        if integers:
            tiles.lane_round(screen, job.panel, product.width, depth, norms, job.rounded)
        else:
            tiles.lane_sizes(screen, job.panel, product.width, depth, norms)
        (tiles.multiply_i16 if integers else tiles.multiply_f32)(&product)

    cdef index label_blocks(self, Job* job, const Screening* screen, index first) noexcept nogil:
        """Label the rows from `first` on; return the first that is left for a wider screen."""
        cdef const Tiles* tiles = self.model.tiles
        cdef Ranking ranking
        cdef index i, count
        cdef double saving = (
            self.costs.of[<int>FLOAT32_LANES].row - self.costs.of[<int>INT16_LANES].row
        )
        cdef double credit = 2 * BLOCK * saving + 2000  # cycles that int16 is ahead of float32
        while first < job.X.rows:
            count = min(BLOCK, job.X.rows - first)
            if screen.windows.count:
                tiles.window_multiply(
                    screen, &job.X, first, count, job.panel, ranking.norm, job.scores
                )
            else:
                self.multiply_lanes(job, screen, first, count, ranking.norm)
            credit += count * saving
            if not tiles.rank(screen, job.scores, count, &ranking, job.labels + first):
                for i in range(count):
                    if ranking.runner_up[i] < ranking.floor[i]:
                        continue
                    job.recheck.count = tiles.admit_lane(
                        screen, job.scores, &ranking, i, job.recheck.candidates
                    )
                    credit -= 100 + self.k + self.c + job.recheck.count * (30 + self.k // 4)
                    if credit < 0 and screen.gain and self.forced < 0:
                        return first + i
                    if not self.settle(job, first + i):
                        return job.X.rows
            first += count
        return first

    cdef index label(self, Job* job, Method method, index first) except -1:
        cdef const Screening* screen = self.screening(method)
        released = release_gil((job.X.rows - first) * self.row_cost)
        if screen == NULL or method == INT8_ROWS:
            first = self.label_rows(job, screen, first)
        else:
            first = self.label_blocks(job, screen, first)
        retake_gil(released)
        if job.bad_row >= 0 and job.labels[job.bad_row] == FAILED:
            error = <object>job.recheck.error
            Py_DECREF(error)
            raise error
        return first

    cdef index run(self, X, Picks columns, cnp.ndarray labels) except -2:
        cdef Job job
        job.X, job.columns = view(X), columns
        job.labels, job.bad_row = <index*>cnp.PyArray_DATA(labels), -1
        cdef Method method = self.choose(&job, job.X.rows)
        cdef Scratch scratch
        self.equip(&job, &scratch, method)
        try:
            done = self.label(&job, method, 0)
            if done < job.X.rows:
                self.label(&job, FLOAT32_LANES, done)
        finally:
            close_scratch(&scratch)
        return job.bad_row

    def fill(self, X, const index[::1] columns, cnp.ndarray labels):
        """Fill the contiguous `labels`; return the first row that is not finite, or -1."""
        return self.run(X, listed(&columns[0], self.k), labels)

    cdef label_if_quick(self, X, index width, Picks columns):
        if not has_columns(X, width) or cnp.PyArray_DIM(X, 0) * self.row_cost > QUICK_COST:
            return None
        labels = new_vector(cnp.PyArray_DIM(X, 0), cnp.NPY_INTP)
        return labels if self.run(X, columns, labels) < 0 else None

    def quick(self, X):
        """Return the labels of a small, plain, finite array; None for anything else."""
        return self.label_if_quick(X, self.n_columns, self.own_columns())

    def quick_at(self, X, index width, cnp.ndarray columns):
        """Do the same for an array of that width, which has the kept features in `columns`."""
        return self.label_if_quick(X, width, listed(<index*>cnp.PyArray_DATA(columns), self.k))
