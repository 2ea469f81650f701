"""What the commands say of a fit, against least squares on the rows themselves."""

import io
import re
from pathlib import Path

import numpy as np
import pytest

import edgecore

pytest.importorskip("pyarrow")

FIT = "fit - --features all --target y -o m.npz"


def table(X, y):
    text, names = io.StringIO(), [f"x{i}" for i in range(X.shape[1])]
    np.savetxt(text, np.column_stack([X, y]), "%.17g", ",", header=",".join([*names, "y"]))
    return text.getvalue()


def drifting(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, X @ [2, 3] + rng.normal(size=n) + np.linspace(0, 2, n) ** 2


def design(X):
    return np.column_stack([np.ones(len(X)), X])


def errors(X, y, X_test, y_test):
    return design(X_test) @ np.linalg.lstsq(design(X), y, rcond=None)[0] - y_test


def rms(values):
    return pytest.approx(np.sqrt(np.mean(values**2)), rel=1e-3)


def fact(out, label):
    return [*map(float, re.findall(r"-?\d[\d.e+-]*", out.split(f"\n{label}: ")[1].split("\n")[0]))]


def test_fit_and_info_show_weights_with_their_errors(shell):
    X, y = drifting(50)
    left = errors(X, y, X, y)
    deviations = np.sqrt(np.linalg.inv(design(X).T @ design(X)).diagonal() * (left @ left) / 47)
    for out in (shell(FIT, table(X, y)), shell("info m.npz")):
        shown = [fact(out, label)[1] for label in ("intercept", "weight of x0", "weight of x1")]
        assert shown == pytest.approx(deviations, rel=5e-3)
        assert fact(out, "R2") == [pytest.approx(1 - left.var() / y.var(), rel=1e-5)]
        assert fact(out, "RMSE") == [rms(left)]


@pytest.mark.parametrize("block", [300, 1 << 22])
@pytest.mark.parametrize("n", [10, 41, 777])
def test_the_latest_fifth_of_the_usable_rows_is_held_out(shell, monkeypatch, n, block):
    monkeypatch.setattr("edgecore.tables.text.BLOCK_BYTES", block)
    X, y = drifting(n)
    out = shell(f"{FIT} --skip-missing", table(X, y).replace("\n", "\n,1,1\n"))
    late = int(re.search(r"latest (\d+) rows", out)[1])
    assert 0.2 * n <= late <= 0.25 * n
    expected = rms(errors(X[:-late], y[:-late], X[-late:], y[-late:]))
    assert fact(out, f"RMSE on the latest {late} rows, held out") == [expected]
    assert fact(out, "RMSE") == [rms(errors(X, y, X, y))]
    assert edgecore.load("m.npz").rows_dropped_ == n + 1


def test_l2_auto_takes_the_penalty_that_predicts_the_latest_rows_best(shell):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40, 25))
    y = X.sum(axis=1) + 4 * rng.normal(size=40)
    shell(f"{FIT} --l2 auto", table(X, y))
    Z = (X - X[:32].mean(axis=0)) / X[:32].std(axis=0)

    def held_out(l2):
        w = np.linalg.solve(Z[:32].T @ Z[:32] + 32 * l2 * np.eye(25), Z[:32].T @ y[:32])
        return np.linalg.norm(Z[32:] @ w + y[:32].mean() - y[32:])

    model = edgecore.load("m.npz")
    assert model.l2 == min([0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30], key=held_out) > 0
    assert model.coef_ == pytest.approx(edgecore.MomentumRegressor(l2=model.l2).fit(X, y).coef_)
    assert "at least 10" in shell.fails(f"{FIT} --l2 auto", table(X[:9], y[:9]))


def test_update_and_score_judge_the_old_model_by_the_new_rows(shell):
    X, y = drifting(90)
    shell(FIT, table(X[:60], y[:60]))
    old, new = errors(X[:60], y[:60], X[:60], y[:60]), errors(X[:60], y[:60], X[60:], y[60:])
    out = shell("score m.npz -", table(X[60:], y[60:]))
    assert fact(out, "RMSE") == [rms(new)]
    assert fact(out, "mean error") == [pytest.approx(new.mean(), rel=1e-3)]
    assert fact(out, "R2") == [pytest.approx(1 - np.mean(new**2) / y[60:].var(), rel=1e-5)]
    out = shell("update m.npz - --forget 0", table(X, y))
    assert fact(out, "RMSE of the old model") == [rms(new), rms(old)]


def test_predict_adds_the_error_of_each_prediction(shell):
    X, y = drifting(20)
    shell(FIT, table(X, y))
    header, *lines = shell("predict m.npz - --std", table(X, y)).splitlines()
    left, leverage = errors(X, y, X, y), (design(X) @ np.linalg.pinv(design(X))).diagonal()
    assert header == "prediction,std"
    expected = np.sqrt(left @ left / 17 * (1 + leverage))
    assert np.loadtxt(lines, delimiter=",")[:, 1] == pytest.approx(expected)


def test_score_counts_a_classifier_s_hits(shell):
    names = {"classes": ["up", "$down_$"], "feature_names": ["a", "b", "c"]}
    edgecore.prune([[1, 0], [0, 1], [0, 0]], 0.4, **names).save("m.npz")
    text = "b,a,truth\n0,1,up\n0,1,UP\n1,0,up\n1,0,$down_$\n"
    assert shell("score m.npz - --target truth", text).splitlines()[1:] == [
        "accuracy: 0.7500",
        "mean recall: 0.8333",
        "recall of up: 0.6667 of 3",
        "recall of $down_$: 1.0000 of 1",
    ]
    assert "--target" in shell.fails("score m.npz -", text)
    assert "needs a regressor" in shell.fails("predict m.npz - --std", text)
    pytest.importorskip("matplotlib")
    shell("score m.npz - --target truth --plot p.svg", text)
    assert "<!-- $down_$ -->" in Path("p.svg").read_text()


def test_a_plot_draws_rows_from_all_of_a_long_table(shell, monkeypatch):
    drawn, (X, y) = [], drifting(300)
    shell(FIT, table(X, y))
    monkeypatch.setattr("edgecore.tables.text.BLOCK_BYTES", 900)
    monkeypatch.setattr("edgecore.cli.score.MOST_POINTS", 50)
    with monkeypatch.context() as patch:
        patch.setattr("edgecore.plots.against_truth", lambda *given: drawn.extend(given))
        shell("score m.npz - --plot p.svg", table(X, y))
    assert drawn[1].ravel().tolist() == y[::8].tolist()
    assert drawn[2].ravel() == pytest.approx((errors(X, y, X, y) + y)[::8])
    pytest.importorskip("matplotlib")
    shell("score m.npz - --plot p.svg", table(X, y))
    assert "predicted y" in Path("p.svg").read_text()
