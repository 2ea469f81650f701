"""A regressor's whole state, and the way from a batch to it and from it to predictions.

Python is asked only about input that is more than plain arrays, and about the rare hard systems.
"""

cimport cython
cimport numpy as cnp

from libc.math cimport INFINITY
from libc.string cimport memcpy

from edgecore._gd cimport System, check_settings, predictor_of, summarise
from edgecore.kernels._arrays cimport is_real_matrix
from edgecore.kernels._linear cimport Linear
from edgecore.kernels._summary cimport DEPTH, MEAN, Summary, has_narrowed, has_rounding, merge
from edgecore.kernels._system cimport FloatMode, restore_floats, use_default_floats
from edgecore.kernels._types cimport Matrix, index, matrix_at
from edgecore.kernels.cpu cimport current_tiles
from edgecore.training._stream cimport Tracker


import numpy as np

from edgecore.inputs.arrays import NotFiniteError
from edgecore.inputs.rows import require_same_index
from edgecore.inputs.weights import refuse_rows, row_weights
from edgecore.kernels.blas import OneThread
from edgecore.training._scoring import r_squared
from edgecore.training.batches import per_row, read_features, read_targets
from edgecore.training.solve import advice, by_eigenvalues, not_fitted, report, with_fixed_weights

cnp.import_array()


cdef enum:
    MANY_FEATURES = 8  # with fewer, joining each row and solving anew costs no more
    LONGEST_BACKLOG = 1024


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Training:
    """One immutable value, so that a failed call changes nothing and a reader sees no half update.

    `flat` says that `y` was a vector. `lasting` summarises the same rows without forgetting,
    once any has been done. `solved` and `errors` only remember the last results.

    Single rows of many features wait in a backlog, so that they are joined a block at a time.
    """

    cdef Summary recent, ever  # the two summaries, without the backlog
    cdef tuple backlog  # (the backlog before, one row's summary, the `fade` when it came)
    cdef readonly index waiting  # rows in it
    cdef double fade  # all forgetting since it began
    cdef Tracker tracker  # which is handed on to the next state
    cdef index unasked  # single rows since the last result; below 0 for a while if none can follow
    cdef readonly index dropped
    cdef readonly bint flat
    cdef readonly object names, target_names
    cdef tuple settings
    cdef Linear solved
    cdef public object errors

    def __init__(self, summary, dropped, flat, names=None, target_names=None, lasting=None):
        self.recent, self.ever, self.dropped = summary, lasting, dropped
        self.flat, self.names, self.target_names = flat, names, target_names

    @property
    def summary(self):
        return self.settled().recent

    @property
    def lasting(self):
        return self.settled().ever

    @property
    def n_features(self):
        return self.recent.n_features

    cdef Training settled(self):
        """Move the backlog into the summaries, which changes nothing that they stand for."""
        cdef tuple backlog = self.backlog, entry = backlog
        if backlog is None:
            return self
        cdef Summary row, recent = self.recent.weighted(self.fade), ever = self.ever
        cdef index i, d = recent.n_features, width = recent.width
        table = np.empty((self.waiting, width + 2))
        cdef double[:, ::1] cells = table
        cdef FloatMode mode
        use_default_floats(&mode)
        for i in range(cells.shape[0] - 1, -1, -1):
            entry, row, fade = entry
            memcpy(&cells[i, 0], &row.cells[MEAN, 0], 8 * width)
            cells[i, width], cells[i, width + 1] = row.weight * (self.fade / fade), row.weight
        restore_floats(&mode)
        X, y = table[:, :d], table[:, d:width]
        recent = merge(summarise(X, y, None, table[:, width]), recent, True)
        if ever is not None:
            ever = merge(summarise(X, y, None, table[:, width + 1]), ever, True)
        if self.backlog is backlog:  # or another thread has done it
            self.recent, self.ever, self.backlog, self.waiting = recent, ever, None, 0
        return self

    cdef Training successor(self):
        cdef Training state = Training.__new__(Training)
        state.recent, state.ever, state.dropped = self.recent, self.ever, self.dropped
        state.backlog, state.waiting, state.fade = self.backlog, self.waiting, self.fade
        state.flat, state.names, state.target_names = self.flat, self.names, self.target_names
        state.tracker, self.tracker, state.unasked = self.tracker, None, self.unasked
        return state

    def faded(self, double factor):
        """Return the state with the weight of every row multiplied by `factor`."""
        cdef bint defers = self.ever is not None and self.fade * factor > 1e-20
        cdef Training state = (self if defers else self.settled()).successor()
        if state.backlog is None:
            # Fewer rows settle no weight, and two summaries of them would give each row away.
            if state.ever is None and 0 < factor < 1 and state.recent.count > state.recent.width:
                state.ever, state.tracker = state.recent, None
            state.recent, state.ever = state.recent.weighted(factor), state.ever if factor else None
        cdef FloatMode mode
        use_default_floats(&mode)
        state.fade *= factor
        if state.tracker is not None:
            state.tracker.weight *= factor
            state.tracker = state.tracker if state.tracker.weight > 1e-290 else None
        restore_floats(&mode)
        return state

    def plus(self, Training other):
        """Return the state of both sets of rows; refuse columns that are known to differ."""
        require_same_columns(self, other)
        cdef Training state
        cdef Summary rows = other.settled().recent
        if rows.count == 0 and other.ever is None:
            state = self.successor()
        elif other.ever is None and can_wait(rows, self.recent):
            state = self.plus_row(rows)
        else:
            state = self.settled().successor()
            state.tracker, state.unasked = None, 0
            if state.ever is not None or other.ever is not None:
                state.ever = merge(state.ever or state.recent, other.ever or rows)
            state.recent = merge(state.recent, rows)
        state.dropped += other.dropped
        state.names = self.names or other.names
        state.target_names = self.target_names or other.target_names
        return state

    cdef Training plus_row(self, Summary row):
        cdef index room = min(max(row.width, DEPTH), LONGEST_BACKLOG)  # fewer would be a wide block
        cdef Training state = (self if self.waiting < room else self.settled()).successor()
        if state.backlog is None:
            state.fade = 1
        state.backlog, state.waiting = (state.backlog, row, state.fade), state.waiting + 1
        state.unasked += 1
        cdef FloatMode mode
        if state.tracker is not None:
            use_default_floats(&mode)
            if not (state.is_followed() and state.tracker.add(row, state.unasked == 1)):
                state.tracker = None
            restore_floats(&mode)
        return state

    cdef inline bint is_followed(self) noexcept:
        """Tell whether results are wanted so often that following each row beats solving anew."""
        return 0 < self.unasked <= self.recent.n_features // 4

    cpdef Linear predictor(self, tuple settings):
        """Return the trained model, training only if the rows or the settings are new."""
        cdef FloatMode mode
        if self.solved is not None and self.settings == settings:
            return self.solved
        check_settings(settings)
        use_default_floats(&mode)
        try:
            model = self.train(settings)
        finally:
            restore_floats(&mode)
        model.names, self.solved, self.settings = self.names, model, settings
        return model

    cdef Linear train(self, tuple settings):
        learning_rate, momentum, l2, n_iter = settings
        cdef Tracker tracker = self.tracker
        if tracker is not None and n_iter is None and tracker.l2 == l2:
            if (model := tracker.predictor()) is not None:
                self.unasked = 0
                return model
        self.tracker = None
        cdef Summary rows = self.settled().recent
        if not rows.count:
            raise not_fitted(
                f"there is no valid row to train on: {self.dropped} were dropped for a quality "
                "or weight of zero, and any others forgotten"
            )
        cdef System system = None
        if not has_rounding(rows):
            system = (<System>System.__new__(System)).open(rows, l2)
        cdef bint trained = system is not None and system.train(learning_rate, momentum, n_iter)
        cdef double bound = INFINITY
        if system is None or has_narrowed(rows, self.ever, system.lowest - system.l2):
            with OneThread(rows.width):
                weights, bound = with_fixed_weights(rows, settings, self.ever, self.names)
            model = predictor_of(rows, weights)
        else:
            if not trained:
                bound = by_eigenvalues(system, rows, settings, self.names)
            elif n_iter is None and self.is_followed():
                tracker = Tracker.__new__(Tracker)
                if tracker.start(system, self.ever):
                    self.tracker = tracker
                else:
                    self.unasked = -DEPTH
            model = system.predictor()
        self.unasked = min(self.unasked, 0)
        if model is None or bound < INFINITY:
            report(model, bound, rows, settings)
        return model

    cpdef predict(self, tuple settings, X, columns, name, used=None):
        """Predict every row; only the `used` ones, by default all, must be finite."""
        cdef Linear model = self.predictor(settings)
        try:
            return model.apply(X, columns, name, self.flat, False, used)
        except NotFiniteError as error:
            if error.column is None:
                message = f"the prediction for row {error.row} of {name} overflows float64"
                error.args = (f"{message}; {advice(self.summary, settings)}",)
            raise

    def score(self, tuple settings, X, y, quality, sample_weight, columns, targets):
        """Return R² on the valid rows, averaged over the targets."""
        X, y, quality, given, _, _ = resolve(self, X, y, quality, sample_weight, columns, targets)
        cdef index n = len(y)
        weights = used = None
        if quality is not None or sample_weight is not None:
            weights = row_weights(quality, given, range(n))
            used = weights > 0
            weights /= weights.max(initial=0) or 1
        if not (n if used is None else used.any()):
            raise ValueError("there is no valid row to score")
        predictions = self.predict(settings, X, None, "X", used)
        cdef FloatMode mode
        use_default_floats(&mode)
        try:
            r2 = r_squared(np.asarray(y, float).reshape(n, -1), predictions.reshape(n, -1), weights)
        finally:
            restore_floats(&mode)
        if r2 != r2:
            refuse_rows(X, y, quality, given, range(n))
        return r2


cdef bint can_wait(Summary row, Summary earlier) except -1:
    """Tell whether this is one row for the backlog, whose joining can cause no overflow."""
    if row.count != 1 or row.n_features < MANY_FEATURES or earlier.parts is not None:
        return False
    cdef Matrix values = matrix_at(&row.cells[MEAN, 0], 1, row.width, 0)
    cdef double size
    current_tiles().l1_norms(&values, &size)
    return earlier.count > 0 and size < 1e290 and 1e-200 < row.weight < 1e200


cpdef require_same_columns(Training a, Training b):
    """Refuse what is known to differ: None stands for rows that came without names."""
    if a.recent.n_features != b.recent.n_features or a.recent.width != b.recent.width:
        require_same("number of features", a.recent.n_features, b.recent.n_features)
        require_same("number of targets", a.recent.n_targets, b.recent.n_targets)
    require_same("columns", a.names, b.names)
    require_same("targets", a.target_names, b.target_names)


cdef inline require_same(str what, mine, theirs):
    if mine is not theirs and mine and theirs and mine != theirs:
        raise ValueError(f"the rows differ in their {what}: {mine} and {theirs}")


cdef inline bint is_vector(value, index n) noexcept:
    return (
        cnp.PyArray_CheckExact(value) and cnp.PyArray_NDIM(value) == 1
        and cnp.PyArray_DIM(value, 0) == n and (<cnp.ndarray>value).descr.kind in b"biuf"
    )


cdef inline index width_of(value) noexcept:
    """Return the columns of a plain matrix, but at least 1."""
    cdef bint plain = cnp.PyArray_CheckExact(value) and cnp.PyArray_NDIM(value) == 2
    return max(cnp.PyArray_DIM(value, 1), 1) if plain else 1


cdef inline bint is_array(value) noexcept:
    return value is None or cnp.PyArray_CheckExact(value)


cdef inline tuple resolve(Training earlier, X, y, quality, weights, columns, targets):
    """Return the first four as `summarise` takes them, then any names of features and targets."""
    cdef index d = 0 if earlier is None else earlier.recent.n_features
    cdef index t = 0 if earlier is None else earlier.recent.n_targets
    if not (is_array(y) and is_array(quality) and is_array(weights)):
        require_same_index(X=X, y=y, quality=quality, sample_weight=weights)
    matrix, names, target_names = X, None, None
    if columns is not None or not is_real_matrix(X, d or width_of(X)):
        X, names = read_features(X, d, earlier and earlier.names, columns)
        matrix = X.matrix
    cdef index n = cnp.PyArray_DIM(matrix, 0)
    cdef bint plain = is_real_matrix(y, t or width_of(y)) and len(y) == n
    if targets is not None or not (plain or is_vector(y, n) and t <= 1):
        known = earlier and earlier.target_names
        y, target_names = read_targets(y, matrix.shape, t, known, targets)
    if quality is not None and not is_vector(quality, n):
        quality = per_row(quality, "quality", matrix.shape)
    if weights is not None and not is_vector(weights, n):
        weights = per_row(weights, "sample_weight", matrix.shape)
    return X, y, quality, weights, names, target_names


cpdef Training read_batch(Training earlier, X, y, quality, weights, columns, targets):
    """Return the state of one batch, whose columns must match the `earlier` ones."""
    cdef Training state = Training.__new__(Training)
    batch = resolve(earlier, X, y, quality, weights, columns, targets)
    X, y, quality, weights, state.names, state.target_names = batch
    state.recent, state.flat = summarise(X, y, quality, weights), cnp.PyArray_NDIM(y) == 1
    state.dropped = cnp.PyArray_DIM(y, 0) - state.recent.count
    return state


def train_and_predict(tuple settings, X, y, quality, X_test):
    """Do all of `fit_predict`, as each call from Python adds a fiftieth to a small one."""
    check_settings(settings)
    cdef Training state = read_batch(None, X, y, quality, None, None, None)
    return state.predict(settings, X_test, None, "X_test")
