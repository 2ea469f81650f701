# From rows to labels: gather, screen, and recheck what the screen leaves open.

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t
from libc.stdlib cimport free
from libc.string cimport memset

from edgecore._buffers cimport allocate, carve, has_columns, new_vector, view
from edgecore._linear cimport Linear, pack
from edgecore._table cimport (
    BLOCK, PAD, QUICK_COST, Matrix, Picks, Product, Ranking, Tiles, index, listed, matrix_at,
    round_up, span, transposed,
)
from edgecore._target cimport current_tiles


cdef enum:  # all but the first are crossovers measured on Zen 5
    SCREEN_LIMIT = 65536  # features or classes; the bounds assume it, and it caps the scratch
    PACKING_ROWS = 6  # fewer rows are labelled straight from the caller's W
    ROUNDING_ROWS = 192  # fewer rows do not repay rounding the weights to integers
    LANE_ROWS = 6  # fewer rows go one at a time
    INT16_CLASSES = 12  # fewer classes do not repay rounding the samples
    INT8_CLASSES = 24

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
cdef class Labeller:
    """Labels rows by the `rows` of W, which multiply columns `kept` of X.

    `rule(scores, magnitudes)` picks among classes that tie or nearly do. `planned_rows` says how
    much preparation is worth its time. `bits` names the one screen to use (0 for none), for tests.
    """

    cdef readonly Linear linear
    cdef readonly double row_cost
    cdef const Tiles* tiles
    cdef object W, bias, rule
    cdef const index[::1] kept
    cdef index n_columns, k, c, depth
    cdef int lane_bits, row_bits
    cdef bint hands_over
    cdef Screen float32, int16, int8

    def __cinit__(
        self, W, rows, kept, index n_columns, bias, rule, index planned_rows, int bits=-1
    ):
        self.tiles = current_tiles()
        self.kept, self.n_columns, self.rule = kept, n_columns, rule
        self.k, self.c = self.kept.shape[0], view(W).columns
        self.row_cost = 3 + 0.15 * n_columns + <double>self.k * self.c / 150
        if planned_rows < PACKING_ROWS and rows is kept:
            self.W, self.depth = W, n_columns
            self.bias = cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&self.c, cnp.NPY_DOUBLE, 0) if bias is None else bias
            return
        self.linear = pack(W, self.kept if rows is kept else rows, self.kept, n_columns, bias)
        self.depth = self.linear.depth
        if rows is not kept:
            self.linear.finish()
        if not (0 < self.k <= SCREEN_LIMIT and self.c <= SCREEN_LIMIT):
            return
        if bits >= 0:
            self.row_bits = bits if bits == 8 else 0
            self.lane_bits = bits - self.row_bits
            return
        self.lane_bits, self.hands_over = 32, True
        if planned_rows >= ROUNDING_ROWS:
            self.lane_bits = 16 if self.tiles.int16_is_faster and self.c >= INT16_CLASSES else 32
            self.row_bits = 8 if self.c >= INT8_CLASSES else 0

    cdef Screen screen(self, int bits):
        """Return a usable screen or None. Each is built at first use, under the GIL."""
        if bits == 32 and self.float32 is None:
            self.float32 = Screen.__new__(Screen, self.linear, 32)
        elif bits == 16 and self.int16 is None:
            self.int16 = Screen.__new__(Screen, self.linear, 16)
        elif bits == 8 and self.int8 is None:
            self.int8 = Screen.__new__(Screen, self.linear, 8)
        cdef Screen screen = self.float32 if bits == 32 else self.int16 if bits == 16 else self.int8
        return screen if bits and screen.usable else None

    cdef void* equip(self, Job* job, index samples) except NULL:
        """Give the job memory for blocks of `samples` rows; the caller frees it."""
        cdef index depth = round_up(self.depth, PAD), c = round_up(self.c, PAD)
        cdef void* memory = allocate((16 + 6 * samples) * depth + (24 + 4 * samples) * c, 8)
        cdef char* cursor = <char*>memory
        cdef Recheck* r = &job.recheck
        r.tiles, r.rule = self.tiles, <PyObject*>self.rule
        r.row = <double*>memset(carve(&cursor, 8 * depth), 0, 8 * depth)
        r.candidates = <index*>carve(&cursor, 8 * c)
        r.scores, r.magnitudes = <double*>carve(&cursor, 8 * c), <double*>carve(&cursor, 8 * c)
        job.gathered = <double*>carve(&cursor, 8 * depth)
        job.panel = <float*>carve(&cursor, 4 * samples * depth)
        job.rounded = <int32_t*>carve(&cursor, 2 * samples * depth)
        job.scores = <float*>carve(&cursor, 4 * samples * c)
        if self.linear is None:
            r.W, r.bias = view(self.W), <const double*>cnp.PyArray_DATA(self.bias)
        else:
            r.W = transposed(matrix_at(self.linear.weights, self.c, round_up(self.k, 8), depth))
            r.bias = self.linear.bias
        return memory

    cdef void read_row(self, Job* job, index row) noexcept nogil:
        cdef index i
        if self.linear is not None:
            self.tiles.gather_f64(&job.X, span(row, 1), job.columns, job.recheck.row, 1)
            return
        self.tiles.gather_f64(&job.X, span(row, 1), job.columns, job.gathered, 1)
        for i in range(self.k):
            job.recheck.row[self.kept[i]] = job.gathered[i]

    cdef bint settle(self, Job* job, index row) except -1 nogil:
        """Label the row that was read, among its candidates; return whether it was finite."""
        job.labels[row] = decide(&job.recheck)
        if job.labels[row] == NOT_FINITE:
            job.bad_row = row
        return job.bad_row < 0

    cdef bint screen_row(self, Job* job, Screen screen) noexcept nogil:
        """Find the candidates of the row that was read; False if it is out of range."""
        cdef const double* row = job.recheck.row
        cdef double norm = self.tiles.line_norm(row, screen.balance, self.depth, NULL)
        if not norm < 2.0 ** 63:
            return False
        cdef float bound = norm * (1 + 4 * U) + 2.0 ** -50
        self.tiles.line_round(row, screen.balance, screen.radius / bound, self.depth, job.rounded, 16)
        self.tiles.row_multiply(
            <const int8_t*>cnp.PyArray_DATA(screen.weights), self.c, self.depth,
            <const int16_t*>job.rounded, <int32_t*>job.scores,
        )
        admit_above(&job.recheck, job.scores, 1, self.tiles.row_rank(&screen.bounds, job.scores, bound))
        return True

    cdef int label_rows(self, Job* job, Screen screen, index first) except -1 nogil:
        """Label the rows from `first` on, one at a time."""
        cdef index row
        for row in range(first, job.X.rows):
            self.read_row(job, row)
            if screen is None or not self.screen_row(job, screen):
                admit_all(&job.recheck)
            elif job.recheck.count == 1:
                job.labels[row] = job.recheck.candidates[0]
                continue
            if not self.settle(job, row):
                break
        return 0

    cdef void screen_block(
        self, Job* job, Screen screen, index first, index count, Ranking* ranking
    ) noexcept nogil:
        """Rank the classes of `count` rows, with one row in each vector lane."""
        cdef const Tiles* tiles = self.tiles
        cdef index lanes = tiles.f_lanes, depth = round_up(self.k, 4), i, group, start
        cdef bint integers = screen.bits == 16
        cdef index steps = depth // 2 if integers else depth
        cdef index[BLOCK] repeats
        cdef Picks rows
        cdef float* panel
        cdef const char* vectors = <char*>job.rounded if integers else <char*>job.panel
        cdef Product product = Product(
            scalars=<const char*>cnp.PyArray_DATA(screen.weights),
            vectors=vectors, out=<char*>job.scores,
            rows=self.c, width=(count + lanes - 1) // lanes, depth=steps,
            scalar_row_step=self.depth * screen.bits // 8, scalar_depth_step=4,
            vector_step=4 * lanes * steps, vector_depth_step=4 * lanes, out_row_step=4 * BLOCK,
        )
        for group in range(product.width):
            start = group * lanes
            rows = span(first + start, lanes)
            if start + lanes > count:  # the last row fills the idle lanes
                for i in range(lanes):
                    repeats[i] = first + min(start + i, count - 1)
                rows = listed(repeats, lanes)
            panel = job.panel + (0 if integers else start * depth)
            tiles.gather_f32(&job.X, rows, job.columns, panel, lanes)
            if depth > self.k:
                memset(panel + self.k * lanes, 0, 4 * lanes * (depth - self.k))
            tiles.lane_norms(panel, screen.balance_f32, depth, ranking.norm + start)
            if integers:
                tiles.lane_round(
                    panel, screen.balance_f32, depth, ranking.norm + start, screen.radius,
                    job.rounded + start * steps,
                )
        (tiles.multiply_i16 if integers else tiles.multiply_f32)(&product)
        tiles.lane_rank(&screen.bounds, job.scores, integers, product.width, ranking)

    cdef index label_blocks(self, Job* job, Screen screen, index first) except -1 nogil:
        """Label the rows from `first` on; return the first that is left for another method."""
        cdef Ranking ranking
        cdef index i, count, fewest = LANE_ROWS if self.hands_over else 1
        cdef double saving = <double>self.k * (self.c - 8) / (4 * self.tiles.f_lanes)
        cdef double credit = 2 * BLOCK * saving + 2000  # cycles that int16 is ahead of float32
        cdef bint finite, on_trial = self.hands_over and screen.bits == 16
        while job.X.rows - first >= fewest:
            count = min(BLOCK, job.X.rows - first)
            self.screen_block(job, screen, first, count, &ranking)
            credit += count * saving
            if not self.tiles.lane_labels(&ranking, count, job.labels + first):
                for i in range(count):
                    finite = ranking.norm[i] < INFINITY
                    if finite and ranking.runner_up[i] < ranking.floor[i]:
                        continue
                    if finite:
                        admit_above(&job.recheck, job.scores + i, BLOCK, ranking.floor[i])
                    else:
                        admit_all(&job.recheck)
                    credit -= 100 + self.k + self.c + job.recheck.count * (30 + self.k // 4)
                    if on_trial and credit < 0:
                        return first + i
                    self.read_row(job, first + i)
                    if not self.settle(job, first + i):
                        return job.X.rows
            first += count
        return first

    cdef index run(self, X, Picks columns, cnp.ndarray labels) except -2:
        cdef Job job
        job.X, job.columns = view(X), columns
        job.labels, job.bad_row = <index*>cnp.PyArray_DATA(labels), -1
        cdef index done = 0, n = job.X.rows, fewest = LANE_ROWS if self.hands_over else 1
        cdef int bits = self.lane_bits if n >= fewest else 0
        cdef Screen screen
        cdef void* memory = self.equip(&job, BLOCK if bits else 1)
        try:
            while 0 < bits <= 32 and n - done >= fewest:  # int16 hands over to float32
                screen = self.screen(bits)
                if screen is not None:
                    with nogil:
                        done = self.label_blocks(&job, screen, done)
                bits *= 2
            if done < n:
                screen = self.screen(self.row_bits)
                with nogil:
                    self.label_rows(&job, screen, done)
        finally:
            free(memory)
        return job.bad_row

    def fill(self, X, const index[::1] columns, cnp.ndarray labels):
        """Fill the contiguous `labels`; return the first row that is not finite, or -1."""
        return self.run(X, listed(&columns[0], self.k), labels)

    def quick(self, X):
        """Return the labels of a small, plain, finite array; None for anything else."""
        if not has_columns(X, self.n_columns) or cnp.PyArray_DIM(X, 0) * self.row_cost > QUICK_COST:
            return None
        labels = new_vector(cnp.PyArray_DIM(X, 0), cnp.NPY_INTP)
        return labels if self.run(X, listed(&self.kept[0], self.k), labels) < 0 else None
