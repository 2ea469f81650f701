import sys

import numpy as np
import pytest

import edgecore

rng = np.random.default_rng(0)
UNITS = 10.0 ** rng.uniform(-2, 2, 10)
W = rng.normal(size=(10, 3)) / UNITS[:, None]
X = rng.normal(0.3, 1, size=(400, 10)) * UNITS
y = (X @ W + rng.normal(size=(400, 3))).argmax(axis=1)


@pytest.fixture
def small():
    """Of 100 rows the unpruned model gets 95 right, one feature 94 and no feature 50."""
    rows = [[-1, 0]] * 50 + [[1, 0]] * 44 + [[0, 1]] + [[-1, 0]] * 5
    return edgecore.sweep([[0, 2], [0, 1]], rows, [0] * 50 + [1] * 50, ratios=[1, 0, 0.5])


@pytest.mark.parametrize("n", [100, 400])
def test_each_point_measures_the_model_that_prune_returns(n):
    result = edgecore.sweep(W, X, y, calibration=X[:n])
    assert [point[:2] for point in result.points] == [
        (ranking, tenths / 10) for ranking in ("calibrated", "plain") for tenths in range(10)
    ]
    for point in result.points:
        rows = X[:n] if point.ranking == "calibrated" else None
        model = edgecore.prune(W, point.ratio, calibration=rows)
        labels = (X @ model.coef_.T + model.intercept_).argmax(axis=1)
        assert point.n_kept == len(model.kept_)
        assert point.agreement == np.mean(labels == (X @ W).argmax(axis=1))
        assert point.accuracy == np.mean(labels == y)
        assert point.recall == pytest.approx(
            np.mean([np.mean(labels[y == j] == j) for j in range(3)])
        )


@pytest.mark.parametrize("labelled", [False, True])
def test_a_ratio_that_gives_up_a_rare_class_is_not_recommended(rng, labelled):
    rows = rng.normal(size=(4000, 10))
    truth = (rows.sum(axis=1) > 7.8).astype(int) if labelled else None
    result = edgecore.sweep([[0, 3]] * 10, rows, truth, bias=[0, -23.4], calibration=rows)
    assert result.points[9].score > 0.99
    assert result.points[9].recall == 0.5
    assert result.largest_ratio(0.01) == 0


def test_labels_in_another_order_than_their_rows_are_refused():
    pd = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="index"):
        edgecore.sweep(W, pd.DataFrame(X), pd.Series(y)[::-1])


def test_the_interval_is_wilsons():
    stats = pytest.importorskip("scipy.stats")
    for point in edgecore.sweep(W, X, (X @ W).argmax(axis=1)).points:
        expected = stats.binomtest(round(point.accuracy * 400), 400).proportion_ci(method="wilson")
        assert point.interval == pytest.approx(tuple(expected))


def test_it_prints_as_a_table(small):
    assert str(small).splitlines() == [
        "ranking  ratio  kept  bytes  agreement  accuracy   95% interval  mean recall",
        "plain        0     2     24     1.0000    0.9500  0.8882-0.9785       0.9500",
        "plain      0.5     1     16     0.9900    0.9400  0.8752-0.9722       0.9400",
        "plain        1     0      8     0.5500    0.5000  0.4038-0.5962       0.5000",
    ]


@pytest.mark.parametrize(("loss", "ratio"), [(0, 0), (0.0099, 0), (0.01, 0.5), (0.45, 1)])
def test_largest_ratio_allows_exactly_the_given_loss(small, loss, ratio):
    assert small.largest_ratio(loss) == ratio


def test_without_labels_the_loss_is_disagreement():
    result = edgecore.sweep([[0, 1], [2, 0]], [[1, 0], [0, 1], [0, 1], [0, 1]], ratios=[0.5])
    assert "accuracy" not in str(result)
    assert (result.points[0].agreement, result.points[0].recall) == (0.75, 0.5)
    assert (result.largest_ratio(0.5), result.largest_ratio(0.49)) == (0.5, 0)


def test_largest_ratio_judges_the_ranking_that_prune_would_use():
    result = edgecore.sweep(np.eye(2), [[1, 0]], calibration=[[5, 0], [7, 1]], ratios=[0.5])
    assert (result.largest_ratio(0), result.largest_ratio(0, ranking="plain")) == (0.5, 0.5)
    result = edgecore.sweep(np.eye(2), [[0, 1]], calibration=[[5, -1], [9, -2]], ratios=[0.5])
    assert (result.largest_ratio(0), result.largest_ratio(0, ranking="plain")) == (0, 0.5)
    with pytest.raises(ValueError, match="'calibrated' or 'plain'"):
        result.largest_ratio(0, ranking="scaler")
    with pytest.raises(ValueError, match="fraction"):
        result.largest_ratio(5)


def test_a_pipeline_is_compared_with_its_scaler():
    pytest.importorskip("sklearn")
    from sklearn import linear_model, pipeline, preprocessing

    labels = np.array(["low", "mid", "high"])[y]
    source = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.RidgeClassifier())
    result = edgecore.sweep(source.fit(X, labels), X, labels, calibration=X, ratios=[0])
    assert [point.ranking for point in result.points] == ["calibrated", "scaler"]
    assert result.unpruned_accuracy == source.score(X, labels)


def test_frames_are_matched_by_name_and_groups_serve_both_rankings():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcdefghij"))
    groups = (column // 2 for column in range(10))
    result = edgecore.sweep(W, frame.iloc[:, ::-1], y, calibration=frame, groups=groups)
    assert result == edgecore.sweep(W, X, y, calibration=X, groups=np.arange(10) // 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y[1:]}, r"y is \(399,\) but X has 400 rows"),
        ({"y": np.append(y[1:], 3)}, "y row 399 is 3, which is not among"),
        ({"y": y.astype(str)}, "y row 0 is '"),
        ({"X": X[:0]}, "no rows"),
        ({"X": X[:, 1:]}, r"X is \(400, 9\)"),
        ({"ratios": [10, 50]}, r"ratios must be"),
        ({"ratios": []}, r"ratios must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        edgecore.sweep(W, **{"X": X, **arguments})


def test_the_plot_draws_the_points_in_the_format_of_the_suffix(small, tmp_path):
    pytest.importorskip("matplotlib")
    figure = small.plot(tmp_path / "curve.png")
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[0, 0.95], [0.5, 0.94], [1, 0.5]]
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="xyz"):
        small.plot(tmp_path / "curve.xyz")
    assert [path.name for path in tmp_path.iterdir()] == ["curve.png"]


def test_a_plot_keeps_what_a_notebook_sets_at_its_first_figure(small, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")

    def first_figure(**options):
        monkeypatch.setitem(pyplot.rcParams, "interactive", True)
        return pyplot.Figure(**options)

    monkeypatch.setattr(pyplot, "figure", first_figure)
    assert small.plot().axes
    assert pyplot.isinteractive()


def test_plotting_without_matplotlib_says_what_to_install(small, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        small.plot()
