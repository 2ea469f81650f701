"""Train on the device: `fit_predict` and `MomentumRegressor`."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgecore import summary
from edgecore._gd import check_settings
from edgecore.aliases import Floats
from edgecore.inputs.columns import Columns
from edgecore.training._state import Training, read_batch, train_and_predict
from edgecore.training.batches import listed_targets
from edgecore.training.log import Log, from_notes
from edgecore.training.matching import matched, with_targets
from edgecore.training.record import Record
from edgecore.training.routing import Routing
from edgecore.training.solve import SETTINGS, Settings, loss_curve, not_fitted
from edgecore.training.statistics import Errors, Scores, scores


def fit_predict(
    X: ArrayLike,
    y: ArrayLike,
    X_test: ArrayLike,
    *,
    quality: ArrayLike | None = None,
    learning_rate: float | None = None,
    momentum: float = 0.9,
    l2: float = 0.0,
    n_iter: int | None = None,
) -> Floats:
    """Train on the valid rows of `X` and `y`, and return a prediction for each row of `X_test`.

    `quality` has 1 for each valid row and 0 for each dirty one. The settings are those of
    `MomentumRegressor`; by default the result is the least-squares fit.
    """
    return train_and_predict((learning_rate, momentum, l2, n_iter), X, y, quality, X_test)


class MomentumRegressor(Routing):
    """Linear regression on standardised columns, by full-batch momentum descent with L2.

    The model keeps a summary of its rows, so `partial_fit` and `merge` give what `fit` on all
    the rows would. It follows scikit-learn's estimator protocol. Data frames are matched by
    column name; `columns=` and `targets=` name the columns of arrays.

    Args:
        learning_rate: The step η. None is 1 / (L + λ), which never diverges.
        momentum: μ, from 0 to below 1, as in `torch.optim.SGD`.
        l2: The penalty λ on the standardised weights. Ridge's `alpha` is `rows × l2`.
        n_iter: The number of steps. None gives the point that a stable run converges to, on
            which `learning_rate` and `momentum` have no effect.
    """

    _state: Training | None = None
    _metadata: dict[str, Any] | None = None
    _log = Log()
    _record = Record()

    def __init__(
        self,
        learning_rate: float | None = None,
        momentum: float = 0.9,
        l2: float = 0.0,
        n_iter: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.l2 = l2
        self.n_iter = n_iter

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        quality: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        columns: Columns | None = None,
        targets: Iterable[str] | None = None,
    ) -> MomentumRegressor:
        """Train on these rows alone, and return the model.

        Args:
            X: n × d features.
            y: n targets, or n × t for several at once.
            quality: 1 for each valid row and 0 for each dirty one, which may hold NaN.
            sample_weight: How many times each row counts.
            columns: The names of the columns of `X`, if it is an array.
            targets: The names of the columns of `y`, if it is an array.
        """
        self._settings()
        return self._train(read_batch(None, X, y, quality, sample_weight, columns, targets))

    def fit_from(self, other: MomentumRegressor) -> MomentumRegressor:
        """Train as `fit` would on the rows that `other` has seen, and return the model."""
        return self._train(other._seen(), other._record)

    def _train(self, state: Training, record: Record = _record) -> MomentumRegressor:
        state.predictor(self._settings())
        self._state, self._record = state, record
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        quality: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        columns: Columns | None = None,
        targets: Iterable[str] | None = None,
    ) -> MomentumRegressor:
        """Add rows, given as for `fit`, and return the model. It trains when next asked."""
        check_settings((self.learning_rate, self.momentum, self.l2, self.n_iter))
        batch = read_batch(self._state, X, y, quality, sample_weight, columns, targets)
        while True:
            before = self._state
            after = batch if before is None else before.plus(batch)
            if self._state is before:
                self._state = after
                return self

    def forget(self, factor: float) -> MomentumRegressor:
        """Multiply the weight of every row seen so far by `factor`, from 0 to 1; return the model.

        Predictions change only once newer rows arrive, but 0 drops the rows altogether. For a
        half-life of `h` days, call `forget(0.5 ** (1 / h))` once a day. A feature that stops
        moving keeps the weight that all the rows so far give it.
        """
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be from 0 to 1, not {factor}")
        while (before := self._state) is not None:
            after = before.faded(factor)
            if self._state is before:
                self._state = after
                break
        return self

    def merge(self, other: MomentumRegressor) -> MomentumRegressor:
        """Return a new model of the rows of both, which need the same columns and settings."""
        if not isinstance(other, MomentumRegressor):
            raise TypeError(f"a regressor merges with another, not with {type(other).__name__}")
        for name, mine, theirs in zip(SETTINGS, self._settings(), other._settings(), strict=True):
            if mine != theirs:
                raise ValueError(f"the models differ in {name}: {mine} and {theirs}")
        a, b = self._state, other._state
        merged = copy.copy(self)
        merged._metadata = copy.deepcopy(self._metadata or other._metadata)
        if other._log != self._log:
            merged._log = self._log.merged(other._log)
        if other._record.marks:
            merged._record = self._record.merged(other._record)
        merged._state = a.plus(matched(b, a)) if a and b else a or b
        return merged

    @overload
    def predict(
        self, X: ArrayLike, *, columns: Columns | None = None, return_std: Literal[False] = False
    ) -> Floats: ...

    @overload
    def predict(
        self, X: ArrayLike, *, columns: Columns | None = None, return_std: Literal[True]
    ) -> tuple[Floats, Floats]: ...

    def predict(
        self, X: ArrayLike, *, columns: Columns | None = None, return_std: bool = False
    ) -> Any:
        """Return a prediction for each row: n of them, or n × t if `y` was a matrix.

        With `return_std`, also return the standard error of a new observation at each.
        """
        state = self._state or self._seen()
        settings = (self.learning_rate, self.momentum, self.l2, self.n_iter)
        if not return_std:
            return state.predict(settings, X, columns, "X")
        found = state.predictor(settings).find(X, columns, "X")
        predictions = state.predict(settings, found, None, "X")
        errors = self._errors(state).of_observations(found)
        return predictions, errors.reshape(predictions.shape)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        quality: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        columns: Columns | None = None,
        targets: Iterable[str] | None = None,
    ) -> float:
        """Return R² on the valid rows, averaged over the targets, as scikit-learn defines it."""
        return self._seen().score(self._settings(), X, y, quality, sample_weight, columns, targets)

    def score_on(self, other: MomentumRegressor) -> Scores:
        """Return this model's `rmse` and `r2` on the rows that `other` has seen."""
        state = self._seen()
        rows = (state if other is self else matched(other._seen(), state)).summary
        if not rows.count:
            raise ValueError("there is no valid row to score")
        both = scores(state.predictor(self._settings()), rows)
        return Scores(*(float(score[0]) for score in both)) if state.flat else both

    def _settings(self) -> Settings:
        settings = (self.learning_rate, self.momentum, self.l2, self.n_iter)
        check_settings(settings)
        return settings

    def _seen(self) -> Training:
        if self._state is None:
            raise not_fitted("this model has seen no rows; call fit or partial_fit first")
        return self._state

    def _errors(self, state: Training) -> Errors:
        predictor, known = state.predictor(self._settings()), state.errors
        if known is None or known[0] is not predictor:
            known = state.errors = predictor, Errors(predictor, state.summary, float(self.l2))
        return known[1]

    def _parameters(self) -> tuple[Any, Any, Any]:
        """Return the coefficients, the point that they are measured from, and its prediction."""
        state = self._seen()
        coef, origin, bias = state.predictor(self._settings()).parameters()
        return (coef[0], origin, bias[0]) if state.flat else (coef, origin, bias)

    @property
    def coef_(self) -> Floats:
        """The weights in the data's own units: d of them, or t × d."""
        return np.array(self._parameters()[0])

    @property
    def intercept_(self) -> float | Floats:
        """The prediction for a row of zeros."""
        coef, origin, bias = self._parameters()
        with np.errstate(over="ignore", invalid="ignore"):
            intercept: float | Floats = bias - coef @ origin
        if not np.isfinite(intercept).all():
            raise ValueError("the intercept overflows float64; rescale the data")
        return intercept

    @property
    def r2_(self) -> Any:
        """R² on the model's own rows: a number, or one for each target."""
        return self.score_on(self).r2

    @property
    def rmse_(self) -> Any:
        """The root mean squared error on the model's own rows: a number, or one for each target."""
        return self.score_on(self).rmse

    @property
    def coef_stderr_(self) -> Floats:
        """The standard errors of `coef_`; infinite where the rows do not determine a weight."""
        errors = self._errors(state := self._seen()).of_weights()
        return errors[0] if state.flat else errors

    @property
    def intercept_stderr_(self) -> float | Floats:
        """The standard error of `intercept_`."""
        errors = self._errors(state := self._seen()).of_intercept()
        return float(errors[0]) if state.flat else errors

    @property
    def feature_means_(self) -> Floats:
        """The mean of each feature over the valid rows."""
        return self._seen().summary.table[0, : self.n_features_in_].copy()

    @property
    def spread_(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each feature, and then of each target."""
        mean, deviation = summary.statistics(self._seen().summary)
        return mean.copy(), deviation.copy()

    @property
    def loss_curve_(self) -> Floats:
        """The objective after each iteration, in standardised units; computed when asked for.

        With `n_iter=None` it has one entry, the minimum. Several targets have a column each.
        It is that of the weighted rows, with no weight held for a feature that stopped moving.
        """
        state, settings = self._seen(), self._settings()
        state.predictor(settings)
        curve = loss_curve(state.summary, settings)
        return curve[:, 0] if state.flat else curve

    @property
    def rows_used_(self) -> int:
        """The number of valid rows seen."""
        return self._seen().summary.count

    @property
    def rows_dropped_(self) -> int:
        """The number of rows that had a quality or weight of 0."""
        return self._seen().dropped

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._seen().n_features

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The features' names. As in scikit-learn, it is absent if the rows had none."""
        names = self._seen().names
        if names is None:
            raise AttributeError("this model was trained without column names")
        return np.array(names, dtype=object)

    @property
    def target_names_(self) -> tuple[str, ...] | None:
        """The targets' names, from `targets=`, a data frame or a named series. Set it to rename."""
        return self._seen().target_names

    @target_names_.setter
    def target_names_(self, names: Iterable[str]) -> None:
        state, names = self._seen(), listed_targets(names)
        if len(names) != state.summary.n_targets:
            raise ValueError(f"there are {len(names)} names for {state.summary.n_targets} targets")
        self._state = with_targets(state, names)

    @property
    def log_(self) -> Log:
        """How the command line reads this model's log: its conditions, codes and notation."""
        return self._log

    @log_.setter
    def log_(self, log: Log) -> None:
        if not isinstance(log, Log):
            raise TypeError(f"log_ must be a Log, not {type(log).__name__}")
        self._log = log

    @property
    def record_(self) -> Record:
        """Which tables the command line has read for this model, and how far."""
        return self._record

    @record_.setter
    def record_(self, record: Record) -> None:
        if not isinstance(record, Record):
            raise TypeError(f"record_ must be a Record, not {type(record).__name__}")
        self._record = record

    @property
    def metadata_(self) -> dict[str, Any]:
        """Notes, of JSON's types, that are saved with the model."""
        if self._metadata is None:
            self._metadata = {}
        return self._metadata

    @metadata_.setter
    def metadata_(self, notes: dict[str, Any]) -> None:
        self._metadata = notes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, atomically. `edgecore.load` reads it, and it can train on."""
        from edgecore.formats import modelfile

        modelfile.write(path, self._encode())

    def _encode(self) -> bytes:
        from edgecore.formats import modelfile

        state = self._seen()
        kinds = (float, float, float, int)
        settings = zip(SETTINGS, kinds, self._settings(), strict=True)
        values = {
            "feature_names": state.names,
            "target_names": state.target_names,
            "flat": state.flat,
            "dropped": int(state.dropped),
            "settings": {name: None if v is None else kind(v) for name, kind, v in settings},
            "metadata": dict(self._metadata or {}),
            "log": asdict(self._log),
            "record": self._record.marks,
            "summary": summary.to_saved(state.summary),
            "lasting": state.lasting and summary.to_saved(state.lasting),
        }
        return modelfile.encode("regressor", values)

    def _restore(self, values: dict[str, Any]) -> MomentumRegressor:
        """Become the model that a file's values describe."""
        MomentumRegressor.__init__(self, **values["settings"])
        self._settings()
        self._state = Training(
            summary.from_arrays(values["summary"]),
            values["dropped"],
            values["flat"],
            values["feature_names"],
            values["target_names"],
            values["lasting"] and summary.from_arrays(values["lasting"]),
        )
        self._metadata = values["metadata"]
        self._record = Record.from_json(values["record"])
        if values["log"] is None:
            self._migrate_notes()
        else:
            self._log = Log.from_json(values["log"])
        return self

    def _migrate_notes(self) -> None:
        """Take over the log and the targets, which version 1 kept among the user's notes."""
        if (noted := from_notes(self._metadata or {})) is None or (state := self._state) is None:
            return
        self._log, targets = noted
        if not state.target_names and len(set(targets)) == len(targets) == state.summary.n_targets:
            self._state = with_targets(state, targets)
        self._metadata = {key: note for key, note in self.metadata_.items() if key != "reading"}

    def __getstate__(self) -> dict[str, Any]:
        """Pickle as the model's file, and beside it the attributes, which may hold anything."""
        attributes = {k: v for k, v in vars(self).items() if k not in ("_state", "_log", "_record")}
        file = None
        if self._state is not None:
            try:
                file = self._encode()
            except (TypeError, ValueError):  # notes or settings that no file holds
                bare = MomentumRegressor()
                bare._state, bare._record = self._state, self._record
                file = bare._encode()
        return {**attributes, "_file": file, "_log": asdict(self._log)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from edgecore.formats import modelfile

        attributes = dict(state)
        file, log = attributes.pop("_file", None), attributes.pop("_log", None)
        if file is not None:
            self._restore(modelfile.decode(file, "the pickle")[1])
        vars(self).update(attributes)
        if log is None:
            self._migrate_notes()
        else:
            self._log = Log.from_json(log)

    def __copy__(self) -> MomentumRegressor:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> MomentumRegressor:
        twin = memo[id(self)] = copy.copy(self)  # the rows are immutable, so both share them
        vars(twin).update(
            {k: copy.deepcopy(v, memo) for k, v in vars(self).items() if k != "_state"}
        )
        return twin

    def export_c(
        self, name: str, *, calibration: ArrayLike | None = None, columns: Columns | None = None
    ) -> str:
        """Return a self-contained C99 header whose identifiers start with `name`.

        Typical `calibration` rows, given as for `predict`, show which columns a float rounds.
        """
        from edgecore.formats.export import regressor_header
        from edgecore.formats.float32 import Spread

        state, coef, intercept = self._seen(), self.coef_, self.intercept_
        rows = state.summary
        means, _, deviations = rows.table[:3, : rows.width]
        spread = Spread(means, deviations, rows.count if rows.weight == rows.count else None)
        typical = None
        if calibration is not None:
            found = state.predictor(self._settings()).find(calibration, columns, "calibration")
            typical = found.finite_rows("calibration")
        names = state.names, state.target_names
        return regressor_header(name, coef, intercept, spread, *names, typical)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the four settings."""
        return {name: getattr(self, name) for name in SETTINGS}

    def set_params(self, **settings: Any) -> MomentumRegressor:
        """Change settings and return the model, which keeps its rows and retrains when asked."""
        for name in settings.keys() - SETTINGS:
            raise ValueError(f"{name!r} is not a setting; they are {', '.join(SETTINGS)}")
        vars(self).update(settings)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None and self._state.summary.count > 0

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
        )

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({settings})"
