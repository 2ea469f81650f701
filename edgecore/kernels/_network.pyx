"""Dense layers with ReLU between them. All of them run on a block of rows while it is in cache.

Labels are screened in int16, float32 and float64 in turn, and what all leave open gets the lossless
sums that define it. docs/exactness.md explains why they are exact.
"""

cimport cython
cimport numpy as cnp

from cpython.object cimport PyObject
from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free

from edgecore.kernels._arrays cimport view, zeros
from edgecore.kernels._memory cimport Scratch, allocate, carve, close_scratch, open_scratch
from edgecore.kernels._model cimport Model
from edgecore.kernels._recheck cimport NOT_FINITE, Recheck, decide, lossless_dot
from edgecore.kernels._scheduler cimport Call, Piece, check_in, run
from edgecore.kernels._types cimport (
    BLOCK, PAD, UINT8, Layer, Matrix, Pass, Picks, Source, index, listed, pick, round_up, span,
)


from edgecore.kernels.layers import pack, pack_rounded

cnp.import_array()


cdef enum:
    OPEN = -2  # in place of a label
    FEW_ROWS = 3  # so many go one at a time
    MOST_CREDIT = 256
    LOOK_WORK = 2000000  # lossless terms between two looks for Ctrl-C

cdef enum:  # the screens
    ROUNDED
    NARROW
    WIDE
    SCREENS

ctypedef fused Real:
    float
    double

cdef struct Screened:  # the network in one type
    Layer* layers  # NULL if it does not fit the type
    double least
    index block

cdef struct Task:
    PyObject* network
    index* labels  # or NULL, for scores
    double* scores
    bint softmax

cdef struct Job:  # a piece of a call, and its working memory
    Call* call
    Matrix X
    Pass work
    char* spare
    index* labels
    index waiting[SCREENS][BLOCK]  # rows for each screen
    index n_waiting[SCREENS]
    index effort, bad_row


@cython.final
@cython.no_gc
cdef class Network(Model):
    """Labels and scores the columns `kept` by `layers`, pairs of float64 weights and bias.

    `origin` is a typical row, which tightens the narrow bounds. `rechecks` counts the rows that
    each screen left open, exactly so on one thread. Make one under `default_floats`.
    """

    cdef readonly index[SCREENS] rechecks
    cdef index credit  # what int16 has saved of late, in rows; it affects only speed
    cdef Screened[SCREENS] screens
    cdef Source* exact
    cdef index count, widest, terms
    cdef const double[::1] zeros
    cdef object layers, rule
    cdef list held  # what the pointers point into

    def __cinit__(self, layers, cnp.ndarray kept, index n_columns, names, origin, rule):
        self.layers, self.count, self.rule, self.held = layers, len(layers), rule, []
        self.open(kept, n_columns, names, len(layers[self.count - 1][1]))
        self.widest = round_up(max([max(W.shape) for W, _ in layers]) + 1, PAD)
        self.terms, self.zeros = sum([W.size + len(W) for W, _ in layers]), zeros(self.widest)
        self.exact = <Source*>allocate(self.count * sizeof(Source))
        for i, (W, bias) in enumerate(layers):
            self.exact[i] = Source(
                self.tiles, view(W), span(0, len(W)), <double*>cnp.PyArray_DATA(bias),
                span(0, len(W)), len(W),
            )
        cdef index lanes = self.tiles.f_lanes
        if self.tiles.forward_i16 != NULL:
            self.prepare(ROUNDED, pack_rounded(layers, origin, lanes), lanes)
        self.prepare(NARROW, pack(layers, origin, "float32", lanes), lanes)
        self.prepare(WIDE, pack(layers, None, "float64", self.tiles.d_lanes), self.tiles.d_lanes)

    def __dealloc__(self):
        free(self.exact)
        cdef int screen
        for screen in range(SCREENS):
            free(self.screens[screen].layers)

    cdef int prepare(self, int screen, packed, index lanes) except -1:
        cdef Screened* s = &self.screens[screen]
        s.block = lanes * self.tiles.tile_vectors
        if packed is None:
            return 0
        self.held.append(packed)
        s.layers = <Layer*>allocate((self.count + 1) * sizeof(Layer))
        s.least = packed.least
        for i, (weights, shifts, reaches) in enumerate(packed.arrays):
            radius, gain, margin = packed.numbers[i]
            s.layers[i] = Layer(
                <char*>cnp.PyArray_DATA(weights), <char*>cnp.PyArray_DATA(shifts),
                <char*>cnp.PyArray_DATA(reaches), packed.widths[i], weights.strides[0], radius,
                gain, margin,
            )
        return 0

    def parameters(self):
        """Return the last layer as `Linear` does."""
        W, bias = self.layers[self.count - 1]
        return W.T, None, bias

    cdef index label_call(self, Call* call, index* labels) except -2:
        cdef Task task = Task(<PyObject*>self, labels, NULL, False)
        return run(call, work_on, &task, self.cost(call.X.rows, self.tiles.f_lanes))

    def apply(self, X, columns, name, bint softmax=False):
        """Return the scores or their softmax."""
        cdef Call call
        resolved = self.resolve(&call, X, columns, name, UINT8)
        cdef cnp.npy_intp[2] shape = [call.X.rows, self.n_outputs]
        scores = cnp.PyArray_SimpleNew(2, shape, cnp.NPY_DOUBLE)
        cdef Task task = Task(<PyObject*>self, NULL, <double*>cnp.PyArray_DATA(scores), softmax)
        if (bad_row := run(&call, work_on, &task, self.cost(shape[0], self.tiles.d_lanes))) >= 0:
            self.refuse(bad_row, X, resolved, name)
        return scores

    cdef inline double cost(self, index rows, index lanes) noexcept:
        return 0.15 * (rows + 2) * self.terms / lanes

    cdef int equip(self, Job* job, Scratch* scratch, Call* call, Matrix X) except -1 nogil:
        cdef index size = 8 * self.widest
        if call.X.rows > FEW_ROWS:
            size *= self.screens[WIDE].block
            size = max(size, 8 * round_up(self.n_outputs + 1, PAD) * BLOCK)
        open_scratch(scratch, 2 * size + 8 * BLOCK + 40 * (self.widest + 1))
        job.call, job.X, job.effort, job.bad_row = call, X, 0, X.rows
        job.n_waiting[NARROW] = job.n_waiting[WIDE] = 0
        job.work.tiles, job.work.count, job.work.columns = self.tiles, self.count, call.columns
        job.work.zeros = &self.zeros[0]
        job.work.cells[0] = <char*>carve(&scratch.next, size)
        job.work.cells[1] = <char*>carve(&scratch.next, size)
        job.work.bounds = <char*>carve(&scratch.next, 8 * BLOCK)
        job.spare = scratch.next
        return 0

    cdef index label_rows(self, Job* job) except -2 nogil:
        """Return the first bad row, or -1. A screen's open rows wait until they fill a block."""
        cdef index count, first = 0, block = self.screens[NARROW].block
        cdef int screen
        while first < job.bad_row:
            count = min(job.X.rows - first, block if job.call.X.rows > FEW_ROWS else 1)
            screen = NARROW
            if count == block and self.screens[ROUNDED].layers != NULL:
                self.credit = min(self.credit + 1, MOST_CREDIT)
                screen = ROUNDED if self.credit > 0 else NARROW
            self.screen(job, screen, span(first, count))
            first += count
        for screen in range(NARROW, SCREENS):
            self.drain(job, screen, 1)
        return job.bad_row if job.bad_row < job.X.rows else -1

    cdef int drain(self, Job* job, int screen, index least) except -1 nogil:
        """Screen the rows that wait, while there are at `least` so many."""
        cdef index* rows = job.waiting[screen]
        cdef index count
        while job.n_waiting[screen] >= least:
            count = min(job.n_waiting[screen], self.screens[screen].block)
            count = count if count > FEW_ROWS else 1
            job.n_waiting[screen] -= count
            self.screen(job, screen, listed(rows + job.n_waiting[screen], count))
        return 0

    cdef int screen(self, Job* job, int screen, Picks rows) except -1 nogil:
        """Label up to a block of rows, and pass those that stay open on."""
        cdef const Screened* s = &self.screens[screen]
        cdef Pass* work = &job.work
        cdef index[BLOCK] labels
        cdef index i, row, count = 0
        work.layers = s.layers
        if s.layers == NULL:
            return self.pass_on(job, screen + 1, rows)
        if screen == ROUNDED:
            self.tiles.forward_i16(work, &job.X, rows)
        elif screen == NARROW:
            self.tiles.forward_f32(work, &job.X, rows, NULL)
        else:
            self.tiles.forward_f64(work, &job.X, rows, NULL)
        if screen == WIDE:
            for i in range(rows.count):
                labels[i] = leader(work, i, s.least, <double*>NULL)
        elif rows.count == 1:
            labels[0] = leader(work, 0, s.least, <float*>NULL)
        else:
            prove(work, screen == ROUNDED, s.least, rows.count, labels)
        for i in range(rows.count):
            row = pick(rows, i)
            job.labels[row] = labels[i]
            labels[count] = row
            count += job.labels[row] == OPEN
        if screen == ROUNDED:
            self.credit += rows.count // 4 - count
        if count:
            self.rechecks[screen] += count
            self.pass_on(job, screen + 1, listed(labels, count))
        return 0

    cdef int pass_on(self, Job* job, int screen, Picks rows) except -1 nogil:
        cdef index i, row
        for i in range(rows.count):
            row = pick(rows, i)
            if screen < SCREENS:
                job.waiting[screen][job.n_waiting[screen]] = row
                job.n_waiting[screen] += 1
                self.drain(job, screen, self.screens[screen].block)
            elif row < job.bad_row:
                job.labels[row] = self.exact_label(job, row)
                job.bad_row = row if job.labels[row] == NOT_FINITE else job.bad_row
        return 0

    cdef index exact_label(self, Job* job, index row) except -2 nogil:
        """Return a row's label by the rules themselves, or NOT_FINITE."""
        cdef char* cursor = job.spare
        cdef const Source* layer
        cdef Recheck r
        cdef double magnitude
        cdef index j, number, size = 8 * self.widest
        r.row, r.line = <double*>carve(&cursor, size), <double*>carve(&cursor, size)
        r.scores, r.magnitudes = <double*>carve(&cursor, size), <double*>carve(&cursor, size)
        r.candidates, r.count = <index*>carve(&cursor, size + 8), self.n_outputs
        r.model, r.rule = self.exact + self.count - 1, <PyObject*>self.rule
        job.effort += self.terms
        if job.effort > LOOK_WORK:
            job.effort = 0
            check_in(job.call)
        self.tiles.gather_f64(&job.X, span(row, 1), job.work.columns, r.row, 1)
        for j in range(job.work.columns.count):
            if not fabs(r.row[j]) < INFINITY:  # even if no unit is left to read it
                return NOT_FINITE
        for number in range(self.count - 1):
            layer = self.exact + number
            for j in range(layer.W.columns):
                r.line[j] = lossless_dot(&layer.W, layer.rows, j, r.row, layer.bias[j], &magnitude)
                r.line[j] = max(r.line[j], 0)
                if not magnitude < INFINITY:
                    return NOT_FINITE
            r.row, r.line = r.line, r.row
        for j in range(r.count):
            r.candidates[j] = j
        return decide(&r)

    cdef index score_rows(self, Job* job, double* out, bint softmax) except -2 nogil:
        cdef index i, j, count, first = 0, c = self.n_outputs
        cdef const double* bias = self.exact[self.count - 1].bias
        cdef const double* sums
        cdef index[2] twice
        cdef const Screened* wide = &self.screens[WIDE]
        job.work.layers = wide.layers
        while first < job.X.rows:
            count = min(job.X.rows - first, wide.block if job.call.X.rows > FEW_ROWS else 1)
            rows = span(first, count)
            if count == 1 and job.call.X.rows > FEW_ROWS:  # to be summed as the others are
                twice[0] = twice[1] = first
                rows = listed(twice, 2)
            self.tiles.forward_f64(&job.work, &job.X, rows, NULL)
            sums = <double*>job.work.scores
            for i in range(count):
                for j in range(c):
                    out[i * c + j] = sums[j * job.work.class_step + i] + bias[j]
                if not (<double*>job.work.bounds)[i] + wide.least < 1e200:
                    if self.exact_label(job, first + i) == NOT_FINITE:
                        return first + i
            if softmax:
                self.tiles.softmax(out, count, c)
            first, out = first + count, out + count * c
        return -1


cdef inline bint leads(Real best, Real runner_up, Real bound) noexcept nogil:
    """Tell whether no other class can be the label. A bound past the limit may hide overflow."""
    cdef Real limit = 2.0 ** 16 if Real is float else 1e200
    cdef Real slack = 2.0 ** -19 if Real is float else 2.0 ** -48
    return (bound < limit) & (best - (2 * bound + slack * <Real>fabs(best)) > runner_up)


cdef inline void prove(
    const Pass* p, bint integers, float least, index count, index* labels
) noexcept nogil:
    cdef float[3 * BLOCK] top
    cdef index i
    p.tiles.top_two_lanes(p, count, integers, top)
    for i in range(count):
        proved = leads(top[i], top[BLOCK + i], (<float*>p.bounds)[i] + least)
        labels[i] = <index>top[2 * BLOCK + i] if proved else OPEN


cdef inline index leader(const Pass* p, index lane, double least, Real* unused) noexcept nogil:
    """Return the label of one row of the last block, or OPEN."""
    cdef const Layer* end = p.layers + p.count
    cdef Real score, best = -INFINITY, runner_up = -INFINITY
    cdef index j, label = 0
    for j in range(end.inputs):
        score = (<Real*>p.scores)[j * p.class_step + lane] + (<const Real*>end.shifts)[j]
        runner_up = max(runner_up, min(best, score))
        label = j if score > best else label
        best = max(best, score)
    return label if leads(best, runner_up, (<Real*>p.bounds)[lane] + <Real>least) else OPEN


cdef index work_on(Call* call, const Piece* piece) except -2 nogil:
    cdef const Task* task = <Task*>call.task
    cdef Job job
    cdef Scratch scratch
    (<Network>task.network).equip(&job, &scratch, call, piece.X)
    try:
        if task.labels != NULL:
            job.labels = task.labels + piece.row
            return (<Network>task.network).label_rows(&job)
        out = task.scores + piece.row * (<Network>task.network).n_outputs
        return (<Network>task.network).score_rows(&job, out, task.softmax)
    finally:
        close_scratch(&scratch)
