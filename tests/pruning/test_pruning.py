import subprocess
import sys

import numpy as np
import pytest

import edgecore

W = [[1.0, -1.0], [0.1, 0.2], [-3.0, 2.0], [0.0, 0.3]]


@pytest.mark.parametrize("convert", [list, np.array, np.float32], ids=["list", "array", "float32"])
@pytest.mark.parametrize("options", [{}, {"calibration": False}, {"groups": range(4)}])
def test_bare_weights_lose_the_rows_of_smallest_norm(convert, options):
    model = edgecore.prune(convert(W), 0.5, bias=[0.5, 0], **options)
    assert model.kept_.tolist() == [0, 2]
    assert model.coef_.tolist() == [[1, 0, -3, 0], [-1, 0, 2, 0]]
    assert model.intercept_.tolist() == [0.5, 0]


@pytest.mark.parametrize("convert", [list, np.array])
def test_classes_and_feature_names_label_bare_weights(convert):
    model = edgecore.prune(convert(W), 0.5, classes=["up", "down"], feature_names=list("abcd"))
    assert model.feature_names_in_ == ("a", "b", "c", "d")
    assert model.predict([[1, 0], [0, 1]], columns=["a", "c"]).tolist() == ["up", "down"]


def test_pruning_arrays_loads_no_optional_package():
    script = (
        "import sys, edgecore\n"
        "edgecore.sweep([[1, 2]], [[1]], calibration=[[1], [2]], groups=[0])\n"
        "print({'sklearn', 'torch', 'pandas', 'matplotlib', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_frame_of_weights_finds_its_columns_by_name_in_one_call_too():
    pd = pytest.importorskip("pandas")
    weights, rows = pd.DataFrame(W, list("abcd")), [{"c": 1, "a": 0}, {"c": 0, "a": 1}]
    for X in rows, pd.DataFrame(rows).assign(d=0, b=0):
        assert edgecore.prune_predict(X, weights, 0.5).tolist() == [1, 0]


def test_a_ratio_that_is_text_and_too_few_names_are_refused():
    with pytest.raises(TypeError, match="ratio must be a number, not 'half'"):
        edgecore.prune(W, "half")
    with pytest.raises(ValueError, match="feature_names has 2 names for 4 features"):
        edgecore.prune(W, 0.5, feature_names=["a", "b"], calibration=np.eye(4))
