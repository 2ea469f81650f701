"""Worked inputs with their answers, through the command line and through Python."""

from contextlib import nullcontext

import numpy as np
import pytest

import edgecore
from edgecore.cli import main

PRUNE = {
    "basic": ("3 4 3\n1 0 0 0\n0 1 0 0\n0 0 1 0\n1 2 3\n0 0 1\n2 0 1\n1 1 0\n0.25\n", "2 0 0\n"),
    "ratio-zero": ("2 2 2\n1 0\n0 1\n1 -1\n-2 3\n0\n", "0 1\n"),
    "at-least-one": ("2 3 2\n1 0 0\n0 0 1\n1 0\n2 0\n0 3\n0.1\n", "0 1\n"),
    "equal-norms": ("2 2 2\n1 0\n0 1\n0.1 0.2\n0 0.3\n0.5\n", "0 1\n"),
    "decimal-tie": ("1 2 2\n0.3 0.1\n1 0\n0 3\n0\n", "0\n"),
    "negative-weights": ("1 2 2\n1 1\n-9 -5\n2 1\n0.5\n", "1\n"),
    "nothing-kept": ("2 2 2\n1 2\n3 4\n0 1\n0 2\n1.0\n", "0 0\n"),
    "masked-class": ("1 1 3\n1\n-1e30 1 1.000001\n0\n", "2\n"),
    "count-of-50": (
        "2 50 2\n"
        + "".join("0 " * i + "1" + " 0" * (49 - i) + "\n" for i in (28, 29))
        + "".join(f"0 {i}\n" for i in range(1, 51))
        + "0.58\n",
        "0 1\n",
    ),
    "tiny-lead-wins": ("1 2 2\n24 0.000001\n24 24\n0 0.000001\n0\n", "1\n"),
}

FIT = {
    "basic": ("4 1 2\n0.1 0.9 0.01 2\n1 1 2\n1 2 4\n1 3 6\n0 10 100\n4\n1\n", "5.1196\n3.4402\n"),
    "constant-feature": (
        "2 2 3\n0.5 0.5 0.1 1\n1 1 5 3\n1 3 5 7\n2 5\n3 5\n0 9\n",
        "5.0000\n6.0000\n3.0000\n",
    ),
    "constant-tenth": ("3 2 1\n0.5 0 0 1\n1 1 0.1 1\n1 2 0.1 2\n1 3 0.1 4\n4 1000\n", "3.8333\n"),
    "bias-not-penalised": ("2 1 2\n0.5 0 1 50\n1 1 103\n1 3 107\n2\n3\n", "105.0000\n106.0000\n"),
    "half-rounds-up": ("2 1 1\n0.1 0.9 0 5\n1 1 0.03125\n1 2 0.03125\n7\n", "0.0313\n"),
    "no-negative-zero": ("1 1 1\n0.1 0 0 1.0\n1 5 -0.00001\n9\n", "0.0000\n"),
    "diverges-with-warning": ("2 3 1\n1 0 0 10\n1 1 1 1 1\n1 3 3 3 3\n3 3 3\n", "-1021.0000\n"),
    "large-offset": (
        "3 1 1\n1 0 0 1\n1 1700000000.5 2\n1 1700000001.5 4\n1 1700000002.5 6\n1700000003.5\n",
        "8.0000\n",
    ),
    "nan-in-dirty-row": ("3 1 1\n1 0 0 1\n1 1 2\n0 nan inf\n1 3 6\n4\n", "8.0000\n"),
    "sixth-decimal": (
        "2 1 1\n1 0 0 1\n1 999.999998 -1000\n1 999.999999 1000\n999.999999\n",
        "1000.0000\n",
    ),
}


@pytest.mark.parametrize(
    ("command", "name"),
    [*(("prune-predict", name) for name in PRUNE), *(("fit-predict", name) for name in FIT)],
)
def test_the_command_prints_the_answer(command, name, tmp_path, capsys):
    text, answer = (PRUNE if command == "prune-predict" else FIT)[name]
    path = tmp_path / "case.txt"
    path.write_text(text)
    assert main([command, str(path)]) == 0
    out, err = capsys.readouterr()
    assert out == answer
    if name == "diverges-with-warning":
        assert err.startswith("edgecore: warning: ")
        assert err.count("\n") == 1
    else:
        assert err == ""


def lines_of(text):
    return [[float(word) for word in line.split()] for line in text.splitlines()]


@pytest.mark.parametrize("name", PRUNE)
def test_python_gives_the_labels(name):
    (n, _, _), *rows, (ratio,) = lines_of(PRUNE[name][0])
    X, W = rows[: int(n)], rows[int(n) :]
    (labels,) = lines_of(PRUNE[name][1])
    assert edgecore.prune_predict(X, W, ratio).tolist() == labels
    assert edgecore.prune(W, ratio).predict(X).tolist() == labels


@pytest.mark.parametrize("name", FIT)
def test_python_gives_the_predictions(name):
    (n, _, _), (rate, momentum, l2, n_iter), *rows = lines_of(FIT[name][0])
    train, X_test = np.array(rows[: int(n)]), rows[int(n) :]
    quality, X, y = train[:, 0], train[:, 1:-1], train[:, -1]
    settings = {"learning_rate": rate, "momentum": momentum, "l2": l2, "n_iter": int(n_iter)}
    answer = pytest.approx(np.ravel(lines_of(FIT[name][1])), rel=0, abs=0.5001e-4)
    for call in (
        lambda: edgecore.fit_predict(X, y, X_test, quality=quality, **settings),
        lambda: edgecore.MomentumRegressor(**settings).fit(X, y, quality).predict(X_test),
    ):
        diverges = name == "diverges-with-warning"
        with pytest.warns(edgecore.DivergenceWarning) if diverges else nullcontext():
            assert call() == answer
