"""From an open table to the checked numbers of its chosen columns, block by block."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from edgecore.aliases import Floats, Indices, Mask
from edgecore.messages import as_text, counted, listed, name_key, quoted
from edgecore.tables.cells import each, rounded
from edgecore.tables.codes import Codes
from edgecore.tables.reading import Reading
from edgecore.tables.table import Block, Table
from edgecore.tables.totals import Totals
from edgecore.training.log import BOUNDS, Condition, code_of

FEW_LINES = 50  # of a log that goes on, so many bad ones are no sign of a new format


class Batch(NamedTuple):
    """A block, with the chosen columns as numbers, which are NaN unless the row is `usable`."""

    values: Floats  # column-ordered
    usable: Mask
    block: Block


@dataclass
class Rows:
    """An open table, how to read it, and a count of the rows read so far."""

    table: Table
    reading: Reading
    show_progress: Callable[[int], object]
    is_continued: bool = False  # whether rows above these were read before
    used: int = 0
    invalid: int = 0
    skipped: int = 0
    empty: int = 0
    strays: int = 0  # lines that are not rows
    last_used: int = -1  # a place
    first_empty: int = 0
    first_skipped: str = ""  # the place and the cause
    first_stray: str = ""  # likewise

    def find(self, names: Sequence[str]) -> list[int]:
        """Return the indices of the columns called `names`."""
        return [self.table.find(name) for name in names]

    def names(self, columns: Sequence[int]) -> list[str]:
        """Return the names of `columns`, as the table spells them."""
        return [self.table.columns[index] for index in columns]

    def features(self, others: Sequence[str] = ()) -> list[int]:
        """Return the columns of `--features`; by default, all that have a name and no other use."""
        reading = self.reading
        targets = self.find(reading.target)
        if reading.lists_features:
            columns = self.find(reading.features)
        else:
            # A range keeps a reading's spikes out, and leaves it a reading.
            conditions = [c.column for c in reading.log.conditions if c.relation not in BOUNDS]
            spare = [name for name in reading.spare if name in self.table]
            taken = {*targets, *self.find([*reading.ignore, *spare, *conditions, *others])}
            named = [name for i, name in enumerate(self.table.columns) if name and i not in taken]
            columns = self.find(named)  # which refuses two of one name
        self._require_one_use([*columns, *targets])
        return columns

    def _require_one_use(self, columns: Sequence[int]) -> None:
        """Refuse a feature or a target that is also ignored, or is named twice."""
        if both := sorted({*columns} & {*self.find(self.reading.ignore)}):
            raise ValueError(f"the model needs {listed(self.names(both))}; drop it from --ignore")
        if len({*columns}) < len(columns):
            raise ValueError("a column is named twice among the features and targets")

    def positional(self, counts: Sequence[int], others: Sequence[str] = ()) -> list[int]:
        """Return the features for a model that knows only their number: one of `counts`."""
        columns = self.features(others)
        if len(columns) not in counts:
            raise ValueError(
                f"the model has {' or '.join(map(str, counts))} features, but {self.table.name} "
                f"gives {len(columns)} ({listed(self.names(columns))}); name them in the model's "
                "order with --features, or name the others with --ignore"
            )
        return columns

    def inputs(
        self,
        names: Sequence[str] | None,
        count: int,
        needed: Sequence[int],
        others: Sequence[str] = (),
    ) -> list[int]:
        """Return the columns that hold the `needed` ones of a model's `count` features."""
        log, table = self.reading.log, self.table
        # A model fitted on a table without names knows its features by their numbers there.
        numbered = names is not None and all(map(str.isdigit, names))
        numbered &= table.is_named or log.header == 0 or not (log.format or log.separator)
        if names is None or (self.reading.features if numbered else not table.is_named):
            earlier = log.features or log.ignore
            if not (self.reading.features or self.reading.ignore) and (
                all(name in table for name in earlier)
                or (table.is_named and not all(map(str.isdigit, earlier)))
            ):
                self.reading = replace(self.reading, features=log.features, ignore=log.ignore)
            columns = self.positional([count], others)
            return [columns[index] for index in needed]
        given = set(map(name_key, self.reading.features))
        if self.reading.lists_features and given != set(map(name_key, names)):
            raise ValueError(f"drop --features: the model finds {listed(names)} by their names")
        wanted = [names[index] for index in needed]
        alike = Counter(map(name_key, [*names, *self.reading.target]))
        for name in (*wanted, *self.reading.target):
            found = self.table.columns[self.table.find(name)]
            if alike[name_key(name)] > 1 and found != " ".join(name.split()):
                raise ValueError(
                    f"{self.table.name} has no column {quoted(name)}, and {quoted(found)} cannot "
                    "stand for it: the model has names that differ only in case"
                )
        columns, targets = self.find(wanted), self.find(self.reading.target)
        self._require_one_use([*columns, *targets])
        return columns

    def batches(
        self,
        columns: Sequence[int],
        texts: Sequence[int] = (),
        keep_empty: bool = False,
        usual: Floats | None = None,
    ) -> Iterator[Batch]:
        """Yield `columns` as numbers; each block also has `texts` as they were written.

        Empty rows are counted and left out, unless `keep_empty` makes them rows of missing cells.
        With the bounds of the columns' `usual` values, a code is refused as soon as it comes.
        """
        table, log = self.table, self.reading.log
        self.find(self.reading.coded)
        conditions = [(table.find(each.column), each) for each in log.conditions]
        totals = Totals(table, len(columns), self.reading.footer)
        codes, is_last = Codes(table, columns, log, usual), False
        for block in table.blocks(columns, [*texts, *(index for index, _ in conditions)]):
            self._count_strays(block)
            valid = self._valid(block, conditions)
            totals.add(block, valid)
            if is_last := block.is_last:
                totals.check()
            if (block.empty or block.strays) and keep_empty:
                valid = self._valid(block := block.with_empty_rows(), conditions)
            elif block.empty:
                self.empty += len(block.empty)
                self.first_empty = self.first_empty or block.empty[0]
            if not len(values := block.numbers):
                continue
            codes.blank(values)
            usable = self._usable(block, columns, valid)
            values[np.flatnonzero(~usable)] = np.nan
            codes.add(block, values)
            if is_last or usual is not None:
                codes.check()
            self.used += int(usable.sum())
            is_row = ~np.isin(block.places, block.strays) if keep_empty and block.strays else True
            self.invalid += int((~valid & is_row).sum())
            self.skipped += int((valid & ~usable & is_row).sum())
            if usable.any():
                self.last_used = int(block.places[-1 - int(usable[::-1].argmax())])
            if table.is_live:
                self._check_strays(has_ended=False)
            yield Batch(values, usable, block)
            self.show_progress(block.progress)
        if not is_last:
            totals.check()
        codes.check()
        self._check_strays(has_ended=True)

    def _count_strays(self, block: Block) -> None:
        """Refuse lines that are not rows, or count them out."""
        if block.strays and not self.strays:
            self.first_stray = str(self.table.error(block.strays[0], block.cause))
            if not self.reading.log.skip_missing:
                raise ValueError(f"{self.first_stray}; pass --skip-missing to skip such lines")
        self.strays += len(block.strays)

    def _check_strays(self, has_ended: bool) -> None:
        """Refuse a table that is mostly not rows, unless it is too soon to say so."""
        rows = self.used + self.invalid + self.skipped + self.empty
        if self.strays > max(rows, 0 if has_ended and not self.is_continued else FEW_LINES):
            raise ValueError(
                f"{self.table.name} is mostly not rows: {self.strays:,} of "
                f"{counted(rows + self.strays, 'line')}; the first: {self.first_stray}"
            )

    def _valid(self, block: Block, conditions: list[tuple[int, Condition]]) -> Mask:
        notation, valid = self.table.notation, np.ones(len(block.places), bool)
        for index, (_, relation, value) in sorted(
            conditions, key=lambda c: c[1].relation in BOUNDS
        ):
            column, precision = block.column(index), self.table.precision(index)
            if relation in BOUNDS:
                numbers = notation.numbers(column)
                self._require_no_foreign(block, index, valid & np.isnan(numbers))
                bound = rounded(code_of(value)[1], precision)
                valid &= BOUNDS[relation](rounded(numbers, precision), bound)
            else:
                valid &= notation.equal(column, value, precision) != (relation == "!=")
        return valid

    def _usable(self, block: Block, columns: Sequence[int], valid: Mask) -> Mask:
        """Return which valid rows have all their numbers. Refuse the others, or count them out."""
        if (finite := np.isfinite(block.numbers)).all():
            return valid
        bad = ~finite & valid[:, None]
        if not self.first_skipped and bad.any():
            row = int(bad.any(axis=1).argmax())
            error = self._bad_cell(block, row, columns[bad[row].argmax()])
            if not self.reading.log.skip_missing:
                raise error
            self.first_skipped = str(error).rpartition("; pass")[0]
        for position in np.flatnonzero(bad.any(axis=0)).tolist():
            self._require_no_foreign(block, columns[position], bad[:, position])
        return np.asarray(valid & ~bad.any(axis=1))

    def _require_no_foreign(self, block: Block, index: int, cells: Mask) -> None:
        """Refuse a number in another notation, which is not missing and must not be dropped."""
        if cells.any() and (column := block.column(index)).type == pa.string():
            for row in np.flatnonzero(cells)[each(column, self.table.notation.is_foreign, cells)]:
                raise self._bad_cell(block, int(row), index)

    def class_numbers(self, batch: Batch, target: int, classes: Sequence[Any]) -> Indices:
        """Return which of `classes` each usable row has in the column `target`."""
        meaning, column = self.table.notation.value, batch.block.column(target)
        exact = {as_text(label): number for number, label in enumerate(classes)}
        loose = {meaning(label): number for label, number in exact.items()}
        numbers = each(column, lambda cell: exact.get(cell.strip(), loose.get(meaning(cell), -1)))
        if (unknown := batch.usable & (numbers < 0)).any():
            row = int(unknown.argmax())
            cell, advice = quoted(str(column[row].as_py())), "name them with --classes"
            message = f"{cell} is not among the classes {listed([*exact])}; {advice} when pruning"
            raise self.table.error(batch.block.places[row], message, target)
        return np.asarray(numbers[batch.usable], np.intp)

    def _bad_cell(self, block: Block, row: int, index: int) -> ValueError:
        cell = block.column(index)[row].as_py()
        text = "" if cell is None else str(cell).strip()
        value = self.table.notation.number(text) if isinstance(cell, str) else cell
        advice = "pass --skip-missing to skip such rows"
        if not text:
            cause = "the cell is empty"
        elif isinstance(cell, str) and self.table.notation.is_foreign(text):
            cause = f"the decimal mark in {quoted(text)} is unclear"
            advice = "pass --decimal comma or --decimal point"
        elif math.isfinite(value):
            cause = f"{text} stands for a missing value"
        else:
            cause = f"{quoted(text)} is not a {'finite ' * math.isinf(value)}number"
            if self.reading.features == ("all",):
                advice += ", or --ignore to leave the column out"
        return self.table.error(block.places[row], f"{cause}; {advice}", index)

    @property
    def dropped(self) -> str:
        """How many rows were not usable, and why."""
        reasons = {
            "not valid": self.invalid,
            "with missing values": self.skipped,
            "empty": self.empty,
        }
        why = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        rows = counted(sum(reasons.values()), "row") + (f" ({why})" if why else "")
        if not self.strays:
            return rows
        lines = (
            "1 line that is no row"
            if self.strays == 1
            else f"{self.strays:,} lines that are no rows"
        )
        return f"{rows} and {lines} (the first: {self.first_stray.partition('; ')[0]})"

    @property
    def has_dropped(self) -> bool:
        """Whether any row or line was not usable."""
        return bool(self.invalid or self.skipped or self.empty or self.strays)

    def require_some(self) -> None:
        """Refuse a table that had no usable row."""
        if not self.used:
            cause = f"dropped {self.dropped}" if self.has_dropped else "it is empty"
            valid = " and ".join(self.reading.log.valid)
            rule = f"; valid rows need {valid}" if self.invalid else ""
            rule += f"; the first: {self.first_skipped}" if self.skipped else ""
            raise ValueError(f"{self.table.name} has no usable row: {cause}{rule}")
