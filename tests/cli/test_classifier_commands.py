from pathlib import Path

import numpy as np
import pytest

import edgecore

pytest.importorskip("pyarrow")

RNG = np.random.default_rng(0)
W = RNG.integers(-64, 64, size=(4, 3)) / 16 * [[1], [1 / 64], [1], [1 / 64]]  # exact in bfloat16
BIAS = np.array([0.5, -1, 2])
X = RNG.normal(size=(30, 4))
LABELS = (X @ W + BIAS).argmax(axis=1)
PRUNED_SCORES = X[:, [0, 2]] @ W[[0, 2]] + BIAS


def write_data(labels=LABELS):
    rows = (f"{label},{','.join(map(str, row))}" for label, row in zip(labels, X, strict=True))
    Path("data.csv").write_text("\n".join(["label,a,b,c,d", *rows]))


def assert_is_the_pruned_model(path):
    assert edgecore.load(path).decision_function(X) == pytest.approx(PRUNED_SCORES)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_head_is_found_among_the_other_tensors(shell, dtype):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    pytest.importorskip("ml_dtypes")
    tensors = {"fc.weight": W.T, "fc.bias": BIAS, "bn.bias": X[0]}
    tensors["conv.weight"] = np.ones((4, 1, 2, 2))
    save_file({k: v.astype(dtype, order="C") for k, v in tensors.items()}, "head.safetensors")
    out = shell("prune head.safetensors --ratio 0.5 -o m.npz")
    assert out == "kept 2 of 4 features, for 3 classes with a bias\n"
    assert_is_the_pruned_model("m.npz")


@pytest.mark.parametrize(
    ("arrays", "refusal", "flags"),
    [
        ({"W": W, "b": BIAS}, None, ""),
        ({"coef_": W.T, "intercept_": BIAS, "classes_": np.arange(3)}, None, ""),
        ({"W1": W.T, "b1": BIAS, "W2": W, "b2": -BIAS}, 'one of "W1", "W2"', "--tensor W1"),
        ({"arr_0": W, "arr_1": BIAS}, 'is the bias one of "arr_1"?', "--bias arr_1"),
    ],
)
def test_an_npz_is_read_or_its_candidates_are_listed(shell, arrays, refusal, flags):
    np.savez("w.npz", **arrays)
    if refusal:
        assert refusal in shell.fails("prune w.npz --ratio 0.5 -o m.npz")
    shell(f"prune w.npz --ratio 0.5 -o m.npz {flags}")
    assert_is_the_pruned_model("m.npz")


@pytest.mark.parametrize(
    "clue", ["--rows classes", "--bias b.npy", "--classes x,y,z", "--features a,b,c,d"]
)
def test_an_orientation_that_cannot_be_told_is_asked_for(shell, clue):
    np.save("w.npy", W.T)
    np.save("b.npy", BIAS)
    assert "--rows classes" in shell.fails("prune w.npy --ratio 0.5 -o m.npz")
    shell(f"prune w.npy --ratio 0.5 -o m.npz {clue}")
    assert edgecore.load("m.npz").kept_.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("weight", "bias", "others"),
    [
        ("coef_", "intercept_", {"mean_": X[0], "scale_": X[1]}),
        ("1.weight", "1.bias", {"0.weight": X[0], "0.running_var": X[1]}),
        ("0.weight", "0.bias", {"1.running_mean": BIAS}),
        ("weight", "bias", {"weight_scale": 0.1}),
        ("weight", "bias", {"temperature": 2.0}),
        ("weight_orig", "bias", {"weight_mask": W.T > 0}),
        ("fc.weight_orig", "fc.bias", {"fc.weight_u": BIAS, "fc.weight_v": X[0]}),
        ("fc.weight", "fc.bias", {"fc.lora_A": np.ones((2, 4))}),
    ],
)
def test_other_tensors_that_may_shape_the_answer_are_named(shell, weight, bias, others):
    np.savez("w.npz", **{weight: W.T, bias: BIAS, **others})
    command = f"prune w.npz --tensor {weight} --ratio 0.5 -o m.npz"
    message = shell.fails(command)
    assert all(f'"{name}"' in message for name in others)
    assert 'no "typo"' in shell.fails(f"{command} --ignore-tensors typo")
    shell(f"{command} --ignore-tensors {','.join(others)}")
    assert_is_the_pruned_model("m.npz")


def test_a_bias_does_not_orient_a_square_matrix(shell):
    np.savez("w.npz", W=W[:3], b=BIAS)
    assert "--rows" in shell.fails("prune w.npz --ratio 0 -o m.npz")


def test_a_single_score_tells_two_classes_apart(shell):
    np.savez("w.npz", coef=[[1.0, -1.0]], intercept=[0.5], classes=["no", "=yes"])
    shell("prune w.npz --ratio 0 -o m.npz")
    assert shell("predict m.npz -", "a,b\n0,0\n0,1\n") == "prediction\n'=yes\nno\n"


@pytest.mark.parametrize("name", ["w.npy", "w.npz", "w.safetensors", "w.pt"])
@pytest.mark.parametrize("content", [b"", b"not weights at all"])
def test_a_foreign_file_is_named(shell, name, content):
    Path(name).write_bytes(content)
    assert name in shell.fails(f"prune {name} --ratio 0 -o m.npz")


def test_weights_that_are_no_numbers_are_refused(shell):
    np.savez("pickled.npz", W=np.array([[{}]]))
    np.save("nan.npy", [[1, 2, 3], [4, 5, np.nan]])
    assert "pickled.npz cannot be read" in shell.fails("prune pickled.npz --ratio 0 -o m.npz")
    assert "index [1, 2]" in shell.fails("prune nan.npy --ratio 0 -o m.npz")


@pytest.fixture
def weights(shell):
    np.savez("w.npz", W=W, b=BIAS)
    write_data()


@pytest.mark.usefixtures("weights")
def test_a_pruned_model_is_not_taken_for_weights(shell):
    shell("prune w.npz --ratio 0.5 -o m.npz")
    assert "edgecore model" in shell.fails("prune m.npz --ratio 0.5 -o again.npz")
    assert "only a regressor" in shell.fails("update m.npz data.csv")


@pytest.mark.usefixtures("weights")
def test_predict_needs_only_the_kept_columns(shell):
    shell("prune w.npz --ratio 0.5 --features a,b,c,d --classes x,y,z -o m.npz")
    assert "kept: a, c" in shell("info m.npz")
    text = "C,A\n" + "".join(f"{row[2]},{row[0]}\n" for row in X) + ",1\n"
    header, *lines, blank = shell("predict m.npz - --proba --skip-missing", text).splitlines()
    assert (header, blank) == ("prediction,p_x,p_y,p_z", ",,,")
    assert [line[0] for line in lines] == ["xyz"[i] for i in PRUNED_SCORES.argmax(axis=1)]
    odds = np.exp(PRUNED_SCORES)
    given = np.loadtxt(lines, delimiter=",", usecols=(1, 2, 3))
    assert given == pytest.approx(odds / odds.sum(axis=1, keepdims=True))


@pytest.mark.usefixtures("weights")
def test_a_model_without_names_needs_exactly_its_number_of_columns(shell, monkeypatch):
    monkeypatch.setattr("edgecore.cli.predict.RESULT_CELLS", 7)
    shell("prune w.npz --ratio 0 -o m.npz")
    assert "has 4 features, but data.csv gives 5" in shell.fails("predict m.npz data.csv")
    lines = shell("predict m.npz data.csv --copy label").splitlines()
    assert lines == ["label,prediction", *(f"{label},{label}" for label in LABELS)]


def test_nothing_kept_still_gives_a_line_per_row(shell, weights):
    shell("prune w.npz --ratio 1 -o m.npz")
    assert shell("predict m.npz data.csv --ignore label") == "prediction\n" + "2\n" * 30


def test_calibration_supplies_statistics_and_names(shell, weights):
    shell("prune w.npz --ratio 0.5 --calibration data.csv --ignore label -o m.npz")
    model, expected = edgecore.load("m.npz"), edgecore.prune(W, 0.5, bias=BIAS, calibration=X)
    assert model.feature_names_in_ == ("a", "b", "c", "d")
    assert model.decision_function(X) == pytest.approx(expected.decision_function(X))


@pytest.mark.usefixtures("weights")
def test_sweep_prints_the_table_of_the_python_call(shell):
    write_data(np.array(["Cat", "DOG", "emu"])[LABELS])
    np.save("typical.npy", X)
    command = "sweep w.npz data.csv --target label --ratios 0,0.5 --max-loss 1"
    assert 'line 2, column "label"' in shell.fails(command)
    table = edgecore.sweep(W, X, LABELS, bias=BIAS, calibration=X, ratios=[0, 0.5])
    for calibration in ("data.csv", "typical.npy"):
        out = shell(f"{command} --classes cat,dog,emu --calibration {calibration}")
        assert out == f"{table}\nlargest ratio that loses at most 1: 0.5\n"


def test_sweep_plots(shell, weights):
    pytest.importorskip("matplotlib")
    shell("sweep w.npz data.csv --target label --plot curve.png")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_a_bias_may_be_a_row_or_a_column(shell, shape):
    np.savez("w.npz", weight=W, bias=BIAS.reshape(shape))
    shell("prune w.npz --ratio 0.5 -o m.npz")
    assert_is_the_pruned_model("m.npz")


@pytest.mark.parametrize("shape", [(), (5,), (2, 2), (1, 1, 3)])
def test_a_bias_of_another_shape_is_refused(shell, shape):
    np.savez("w.npz", weight=W, bias=np.ones(shape))
    command = "prune w.npz --ratio 0.5 --rows features -o m.npz"
    assert f"bias has shape {shape}" in shell.fails(command)
    assert "no bias" in shell(f"{command} --bias none")


def test_classes_saved_as_bytes_are_text(shell):
    names = np.array(["x", "y", "é"])
    np.savez("w.npz", W=W, b=BIAS, classes=np.char.encode(names, "utf-8"))
    shell("prune w.npz --ratio 0 -o m.npz")
    out = shell("predict m.npz - --proba", "a,b,c,d\n0,0,0,0\n")
    assert out.startswith("prediction,p_x,p_y,p_é\né,")
    assert '"x", "y", "é"' in shell("info m.npz")
    shell("sweep w.npz - --target label", "label,a,b,c,d\nx,0,0,0,0\n")


@pytest.mark.usefixtures("weights")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prune w.npz --ratio 0 --bias c -o m.npz", 'w.npz holds no "c", only "W", "b"'),
        ("prune w.npz --ratio 0 --rows classes -o m.npz", "4 classes, but the bias has shape (3,)"),
        ("prune vector.npy --ratio 0 -o m.npz", "vector.npy holds no matrix"),
        ("prune words.npy --ratio 0 -o m.npz", "not real numbers"),
        ("prune w.onnx --ratio 0 --bias none -o m.npz", "drop the flags"),
        ("sweep w.npz data.csv --target label --target a", "must name one column"),
        ("predict whole.npz data.csv --std", "--std needs a regressor"),
        ("export whole.npz --weights int8", "--weights int8 needs --calibration"),
    ],
)
def test_a_flag_or_a_file_that_does_not_suit_is_named(shell, command, message):
    np.save("vector.npy", BIAS)
    np.save("words.npy", [["a", "b"]])
    edgecore.prune(W, 0).save("whole.npz")
    assert message in shell.fails(command)


@pytest.mark.usefixtures("weights")
def test_sweep_takes_the_footer_off_its_table_alone(shell):
    Path("held.csv").write_text(Path("data.csv").read_text() + "\nend of the log\n")
    command = "sweep w.npz {} --target label --calibration data.csv --ratios 0.5"
    assert shell(command.format("held.csv --footer 1")) == shell(command.format("data.csv"))


@pytest.mark.usefixtures("weights")
def test_sweep_knows_calibration_rows_in_npy_by_their_content(shell):
    with open("typical.dat", "wb") as file:
        np.save(file, X)
    command = "sweep w.npz data.csv --target label --ratios 0.5 --calibration"
    assert shell(f"{command} typical.dat") == shell(f"{command} data.csv")


@pytest.mark.usefixtures("weights")
def test_a_model_does_not_take_the_place_of_an_onnx_file(shell):
    Path("net.onnx").write_bytes(b"a graph")
    assert "net.onnx is no name for a model" in shell.fails("prune w.npz --ratio 0 -o net.onnx")
