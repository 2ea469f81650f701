"""The two text formats, numbers separated by whitespace, and the commands that read them."""

import io
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

import edgecore
from edgecore._gd import MAX_ITERATIONS, check_settings
from edgecore.aliases import Floats
from edgecore.cli.inputs import standard_input
from edgecore.inputs.arrays import NotFiniteError
from edgecore.messages import counted, quoted
from edgecore.pruning.ties import pruned_count
from edgecore.training.solve import SETTINGS

MAX_COUNT = 2**53  # beyond it a float64 no longer tells whole numbers apart
_ROUNDING = Context(prec=320, rounding=ROUND_HALF_UP)  # digits enough for the largest float64


class Numbers:
    """The numbers of one input, handed out in order. Lines are looked up only for messages."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._blocks: dict[str, tuple[int, int]] = {}  # by name: the first index and the width
        self._taken = 0
        self._met_word = False
        self._values = np.fromiter(self._leading_numbers(), np.float64)

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8-sig", errors="replace")

    def _leading_numbers(self) -> Iterator[float]:
        # float() would take 1_0 for 10, and refuse the minus sign of typeset text.
        lines = (line.replace("_", "?").replace("\u2212", "-") for line in self._lines())
        try:
            yield from map(float, chain.from_iterable(map(str.split, lines)))
        except ValueError:
            self._met_word = True  # reported once its place in the format is known

    def _words(self) -> Iterator[tuple[int, str]]:
        return ((n, word) for n, line in enumerate(self._lines(), 1) for word in line.split())

    def unexpected(self, index: int, expected: str) -> ValueError:
        """Return the error for finding something other than `expected` as number `index`."""
        line, found = 1, "the end of the input"
        for position, (line, word) in enumerate(islice(self._words(), index + 1)):  # noqa: B007
            if position == index:
                found = quoted(word) + _advice(word)
        return ValueError(f"line {line}: expected {expected}, found {found}")

    def unexpected_in(self, name: str, row: int, column: int, expected: str) -> ValueError:
        """Return that error for one place in the block called `name`."""
        start, width = self._blocks[name]
        place = f"{name} (row {row + 1}, number {column + 1} of {width})"
        return self.unexpected(start + row * width + column, f"{expected} for {place}")

    def scalar(self, expected: str, check: Callable[[float], object]) -> float:
        """Take one number, for which `check` raises no ValueError."""
        try:
            check(value := float(self._values[self._taken]))
        except (IndexError, ValueError):
            raise self.unexpected(self._taken, expected) from None
        self._taken += 1
        return value

    def count(self, name: str, least: int, most: int = MAX_COUNT) -> int:
        """Take one whole number."""
        bounds = f"of at least {least}" if most == MAX_COUNT else f"from {least} to {most:,}"
        expected, find = f"{name} (a whole number {bounds})", range(least, most + 1).index
        return int(self.scalar(expected, lambda x: find(int(x) if x.is_integer() else -1)))

    def block(self, name: str, rows: int, width: int) -> Floats:
        """Take a matrix, as a view: a header that promises too much allocates nothing."""
        start, end = self._taken, self._taken + rows * width
        self._blocks[name] = start, width
        if end > len(self._values):
            raise self.unexpected_in(name, *divmod(len(self._values) - start, width), "a number")
        self._taken = end
        return self._values[start:end].reshape(rows, width)

    def finish(self) -> None:
        """Check that nothing is left."""
        if self._taken < len(self._values) or self._met_word:
            expected = f"the end of the input after {counted(self._taken, 'number')}"
            raise self.unexpected(self._taken, expected)

    def restate(self, error: NotFiniteError, name: str, column: int | None) -> ValueError:
        """Word a model's complaint about row `error.row` of block `name` in terms of lines."""
        if column is not None:
            return self.unexpected_in(name, error.row, column, "a finite number")
        start, width = self._blocks[name]
        line, _ = next(islice(self._words(), start + error.row * width, None))
        return ValueError(f"line {line}: {error}")


def _advice(word: str) -> str:
    if "\ufffd" in word or "\0" in word:
        return "; save the input as UTF-8 text"
    if "," in word or ";" in word:
        return "; separate numbers with spaces and write decimals with a point"
    return ""


class FitProblem(NamedTuple):
    """The input of `fit-predict`."""

    X: Floats
    y: Floats
    X_test: Floats
    quality: Floats
    settings: dict[str, Any]
    numbers: Numbers


def parse_fit(data: bytes) -> FitProblem:
    """Parse the input of `fit-predict`. Raises only ValueError."""
    numbers = Numbers(data)
    n, d, m = numbers.count("n", 1), numbers.count("d", 1), numbers.count("m", 0)
    rate = numbers.scalar("the learning rate (above 0)", lambda x: check_settings((x, 0, 0, 1)))
    mu = numbers.scalar(
        "the momentum (at least 0, below 1)", lambda x: check_settings((1, x, 0, 1))
    )
    l2 = numbers.scalar("the L2 factor (at least 0)", lambda x: check_settings((1, 0, x, 1)))
    settings = dict(
        zip(SETTINGS, (rate, mu, l2, numbers.count("T", 1, MAX_ITERATIONS)), strict=True)
    )
    rows = numbers.block("the training data", n, d + 2)
    X_test = numbers.block("the test data", m, d)
    numbers.finish()
    quality = rows[:, 0]
    if (wrong := (quality != 0) & (quality != 1)).any():
        raise numbers.unexpected_in("the training data", int(wrong.argmax()), 0, "q = 0 or 1")
    return FitProblem(rows[:, 1:-1], rows[:, -1], X_test, quality, settings, numbers)


def four_decimals(value: float) -> str:
    """Round the shortest decimal form of `value`, halves away from zero; zero has no sign."""
    rounded = _ROUNDING.quantize(Decimal(repr(value)), Decimal("0.0001"))
    return f"{rounded if rounded else rounded.copy_abs():f}"


def answer_prune(data: bytes) -> str:
    """Return what `prune-predict` prints for `data`. Raises only ValueError."""
    numbers = Numbers(data)
    n, d, c = numbers.count("n", 0), numbers.count("d", 1), numbers.count("c", 1)
    X, W = numbers.block("X", n, d), numbers.block("W", d, c)
    ratio = numbers.scalar("the ratio (from 0 to 1)", lambda x: pruned_count(x, d))
    numbers.finish()
    try:
        labels = edgecore.prune_predict(X, W, ratio)
    except NotFiniteError as error:
        raise numbers.restate(error, error.name, error.column) from None
    return " ".join(map(str, labels.tolist())) + "\n"


def answer_fit(data: bytes) -> str:
    """Return what `fit-predict` prints for `data`."""
    X, y, X_test, quality, settings, numbers = parse_fit(data)
    try:
        predictions = edgecore.fit_predict(X, y, X_test, quality=quality, **settings)
    except NotFiniteError as error:
        if error.name == "X_test":
            raise numbers.restate(error, "the test data", error.column) from None
        column = X.shape[1] if error.name == "y" else error.column
        after_q = None if column is None else column + 1
        raise numbers.restate(error, "the training data", after_q) from None
    return "".join(four_decimals(value) + "\n" for value in predictions.tolist())


def prune_predict(args: Namespace) -> None:
    """Run `edgecore prune-predict`."""
    sys.stdout.write(answer_prune(_read(args.file)))


def fit_predict(args: Namespace) -> None:
    """Run `edgecore fit-predict`."""
    sys.stdout.write(answer_fit(_read(args.file)))


def _read(path: str) -> bytes:
    if path == "-":
        return standard_input().read()
    with open(path, "rb") as file:
        return file.read()
