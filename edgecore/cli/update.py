"""`update`: add to a regressor the rows that it has not read yet."""

import signal
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from time import monotonic

import edgecore
from edgecore.cli.inputs import feature_names, is_pipe, open_features, usual_values
from edgecore.cli.models import load_regressor
from edgecore.cli.outputs import Save, model_writer
from edgecore.cli.reports import figures
from edgecore.cli.train import examples, log_of, reading_for, usage
from edgecore.messages import counted, printable, warn
from edgecore.tables.resuming import Bookmark
from edgecore.tables.rows import FEW_LINES, Rows
from edgecore.tables.table import EmptyError
from edgecore.training.log import Log

SAVE_EVERY = 60.0  # seconds


def update(args: Namespace) -> None:
    """Run `edgecore update`."""
    try:
        edgecore.MomentumRegressor().forget(args.forget or 0)
    except ValueError as error:
        raise ValueError(str(error).replace("factor", "--forget")) from None
    may_wait = any(map(is_pipe, args.table))
    if args.save_every is not None and not may_wait:
        raise ValueError("--save-every would do nothing, as no table is a pipe; leave it out")
    with ExitStack() as stack:
        # Files are read under the lock, so that of two runs at once only one finds rows new.
        run = _Run(args, None if may_wait else stack.enter_context(model_writer(args.model)))
        for path in args.table:
            if not run.is_stopped:
                run.read(path)
        run.finish()


class _Run:
    """The model as it was last loaded or saved, and apart from it all that has been read since."""

    def __init__(self, args: Namespace, save: Save | None) -> None:
        self._args, self._locked_save, self._forget = args, save, args.forget
        self._start_from(load_regressor(args.model))
        self._open: tuple[Rows, Bookmark] | None = None
        self._notes: list[str] = []
        self._has_saved = self._is_listening = self.is_stopped = False

    def _start_from(self, model: edgecore.MomentumRegressor) -> None:
        self._model, self._record, self._log = model, model.record_, model.log_
        self._new, self._count = edgecore.MomentumRegressor(), 0
        self._due = monotonic() + (self._args.save_every or SAVE_EVERY)

    def read(self, path: str) -> None:
        """Summarise what is new in one table."""
        reading = reading_for(self._model, self._args, self._log)
        reading = replace(reading, is_growing=not self._args.complete, listen=self._listen)
        try:
            with open_features(path, reading, self._model) as (rows, features):
                self._take(rows, features)
        except EmptyError as error:  # as a log is just after its rotation
            self._notes.append(str(error))

    def _take(self, rows: Rows, features: list[int]) -> None:
        names, table, targets = feature_names(self._model), rows.table, rows.reading.target
        bookmark = table.bookmark([*features, *rows.find(targets)], rows.reading.log.valid)
        if not (self._args.all_new or bookmark.resume(self._record)):
            self._notes.append(f"{table.name} is the start of a longer table that has been read")
            return
        earlier = bookmark.found.lines if bookmark.found else 0
        rows.is_continued, self._open = bool(earlier), (rows, bookmark)
        self._learn_log(rows, features, names)
        for X, y, usable in examples(rows, features, usual_values(self._model)):
            self._new.partial_fit(X, y, usable, columns=names, targets=targets)
            self._count += int(usable.sum())
        if rows.has_dropped and not (rows.is_continued and rows.skipped <= FEW_LINES):
            rows.require_some()
        if table.unfinished:
            warn(
                f"{table.name} line {table.unfinished} may be unfinished, so it is left for the "
                "next run; pass --complete if nothing more will be written there"
            )
        self._mark()
        self._open = None
        if rows.used or rows.has_dropped:
            name = f"{table.name}: " * (len(self._args.table) > 1)
            past = f", past {counted(earlier, table.place)} read before" * bool(earlier)
            self._notes.append(name + usage(rows) + past)
        else:
            self._notes.append(f"{table.name} has no {'new ' * bool(earlier)}rows")

    def _learn_log(self, rows: Rows, features: list[int], names: list[str] | None) -> None:
        log, read = self._log, rows.reading.log
        if log != Log():
            log = replace(log, missing=read.missing, not_missing=read.not_missing)
        else:  # it was trained in Python, so this is the first that it hears of a log
            log = log_of(rows)
        # The columns must not be taken in another order next time.
        is_chosen = self._args.features and not rows.table.is_named
        if not log.features and (names is None or is_chosen):
            log = replace(log, features=tuple(rows.names(features)))
        self._log = log

    def _mark(self) -> None:
        if self._open and (rows := self._open[0]).used:
            self._record = self._open[1].mark(self._record, rows.last_used)

    def _stop(self, *_: object) -> None:
        self.is_stopped = True

    def _listen(self) -> bool:
        """Save if it is time. A pipe's reader calls this between blocks, and while it waits."""
        if not self._is_listening:  # from now on, dying would lose rows that the pipe has given up
            self._is_listening = True
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, self._stop)
        if self._open and self._count and not self.is_stopped and monotonic() >= self._due:
            self._mark()
            self._save([f"saved {counted(self._count, 'more row')}"], is_last=False)
        return self.is_stopped

    def finish(self) -> None:
        """Save what is new, if anything is, and report."""
        if self._count:
            self._save(self._notes, is_last=True)
        else:
            unchanged = f", so {self._args.model} is unchanged" * (not self._has_saved)
            print(printable("; ".join(self._notes)) + unchanged)

    def _save(self, notes: list[str], is_last: bool) -> None:
        path, model, record = self._args.model, self._model, self._record
        with ExitStack() as stack:
            if (save := self._locked_save) is None:
                save = stack.enter_context(model_writer(path, is_last))
                model = load_regressor(path)  # others may have written it while the pipe was read
            notes = [*map(printable, notes), *_drift(model, self._new)]
            if self._forget is not None:
                model.forget(self._forget)
            try:
                record = record.rebased(self._model.record_, model.record_)
                merged = model.merge(self._new.set_params(**model.get_params()))
            except ValueError as error:
                if self._locked_save:
                    raise
                raise ValueError(f"{path} was changed meanwhile, and now {error}") from None
            merged.record_ = record
            if self._log != self._model.log_:
                merged.log_ = self._log
            merged.coef_  # noqa: B018  (a model that cannot train must not be saved)
            save(merged, "\n".join(notes))
        self._forget, self._has_saved = None, True
        self._start_from(merged)


def _drift(model: edgecore.MomentumRegressor, new: edgecore.MomentumRegressor) -> list[str]:
    try:
        after, before = model.score_on(new).rmse, model.rmse_
    except ValueError:  # it has no rows yet, or cannot train without these
        return []
    return [
        f"RMSE of the old model: {figures(after)} on the new rows, {figures(before)} on its own"
    ]
