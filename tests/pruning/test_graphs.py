"""PyTorch's modules, and the ONNX files that PyTorch and skl2onnx write."""

import numpy as np
import pytest

import edgecore

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

X = np.random.default_rng(0).normal(2, 3, size=(200, 6)).astype(np.float32)


def sequential(*end, outputs=4):
    torch.manual_seed(0)
    inner = nn.Sequential(nn.Linear(6, 9), nn.BatchNorm1d(9), nn.ReLU(), nn.Dropout())
    after = nn.Linear(9, 7, bias=False), nn.ReLU(), nn.BatchNorm1d(7, affine=False)
    model = nn.Sequential(
        nn.Flatten(), nn.BatchNorm1d(6), inner, *after, nn.Linear(7, outputs), *end
    )
    for _ in range(20):
        model(torch.tensor(X))
    for parameter in model.parameters():
        parameter.data += torch.randn(parameter.shape) / 3
    return model.eval()


def probabilities(model):
    outputs = model(torch.tensor(X)).detach()
    if isinstance(model[-1], nn.Sigmoid):
        return np.c_[1 - outputs, outputs]
    return outputs if isinstance(model[-1], nn.Softmax) else outputs.softmax(1)


ENDS = [[], [nn.Softmax(1)], [nn.LogSoftmax(-1)], [nn.Sigmoid()]]


@pytest.mark.parametrize("end", ENDS, ids=str)
@pytest.mark.parametrize("form", ["module", "onnx", "onnx by dynamo"])
def test_ratio_zero_is_the_sequential(end, form, tmp_path):
    source = model = sequential(*end, outputs=1 if end == ENDS[-1] else 4)
    if form != "module":
        pytest.importorskip("onnxscript")
        source = tmp_path / "model.onnx"
        torch.onnx.export(model, (torch.tensor(X),), source, dynamo=form != "onnx", verbose=False)
    pruned = edgecore.prune(source, 0)
    assert [len(bias) for _, bias in pruned.hidden_] == [9, 7]
    np.testing.assert_allclose(pruned.predict_proba(X), probabilities(model), atol=1e-5)


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([nn.Linear(6, 4), nn.Tanh(), nn.Linear(4, 2)], "Tanh"),
        ([nn.Linear(6, 4), nn.LeakyReLU(), nn.Linear(4, 2)], "Leaky"),
        ([nn.Linear(6, 4), nn.Sigmoid(), nn.Linear(4, 2)], "sigmoid"),
        ([nn.Linear(6, 4), nn.Softmax(1), nn.Linear(4, 2)], "after its s"),
        ([nn.Linear(6, 4), nn.Softmax(0)], "Softmax"),
        ([nn.Linear(6, 4), nn.ReLU()], "does not end in a dense layer"),
        ([nn.ReLU(), nn.Linear(6, 4)], "follows no dense layer"),
        ([nn.Linear(6, 4), nn.LayerNorm(4)], "LayerNorm"),
        ([nn.Linear(6, 4), nn.BatchNorm1d(4, track_running_stats=False)], "BatchNorm|Reshape"),
    ],
)
@pytest.mark.parametrize("exported", [False, True])
def test_anything_else_is_refused_by_name(modules, message, exported, tmp_path):
    source = nn.Sequential(*modules).eval()
    if exported:
        pytest.importorskip("onnx")
        torch.onnx.export(source, (torch.tensor(X),), source := tmp_path / "m.onnx", dynamo=False)
    with pytest.raises((TypeError, ValueError), match=message):
        edgecore.prune(source, 0)


def test_a_skip_connection_and_a_damaged_file_are_refused(tmp_path):
    pytest.importorskip("onnx")
    skipping = type("Skip", (nn.Sequential,), {"forward": lambda self, x: self[1](x + self[0](x))})
    source, path = skipping(nn.Linear(6, 6), nn.Linear(6, 2)), tmp_path / "m.onnx"
    with pytest.raises(TypeError, match="Skip"):
        edgecore.prune(source, 0)
    torch.onnx.export(source, (torch.tensor(X),), path, dynamo=False)
    with pytest.raises(ValueError, match=r"Add .* on a branch"):
        edgecore.prune(path, 0)
    for content in b"", path.read_bytes()[:100], b"not a graph":
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"m\.onnx"):
            edgecore.prune(path, 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("labels", [[7, 3], ["b", "é", "a"]])
@pytest.mark.parametrize("zipmap", [False, True])
def test_skl2onnx_files_bring_their_scalers_and_classes(labels, zipmap, tmp_path, capsys):
    to_onnx = pytest.importorskip("skl2onnx").to_onnx
    from sklearn import neural_network, pipeline, preprocessing

    from edgecore.cli import main

    y = np.array(labels)[X[:, : len(labels)].argmax(axis=1)]
    steps = preprocessing.StandardScaler(), preprocessing.MinMaxScaler()
    source = pipeline.make_pipeline(*steps, neural_network.MLPClassifier((8, 6), random_state=0))
    graph = to_onnx(source.fit(X, y), X, options={"zipmap": zipmap})
    model = edgecore.prune(graph, 0)
    assert model.classes_.tolist() == source.classes_.tolist()
    np.testing.assert_allclose(model.predict_proba(X), source.predict_proba(X), atol=1e-5)

    path, out, table = (str(tmp_path / name) for name in ("m.onnx", "m.npz", "rows.csv"))
    (tmp_path / "m.onnx").write_bytes(graph.SerializeToString())
    np.savetxt(table, np.c_[X, y], "%s", ",", header="a,b,c,d,e,f,y", comments="", encoding="utf-8")
    assert main(["prune", path, "--ratio", "0:0.5:0.5", "-o", out]) == 0
    assert "6 of 6 features and 4 + 3 hidden units" in capsys.readouterr().out
    assert main(["sweep", path, table, "--target", "y", "--ratios", "0,0:0.5:0.5"]) == 0
    assert f"1.0000    {source.score(X, y):.4f}" in capsys.readouterr().out


def test_layers_that_do_not_fit_or_that_mix_the_rows_are_refused():
    with pytest.raises(ValueError, match="5 inputs follows one of 4 outputs"):
        edgecore.prune(nn.Sequential(nn.Linear(6, 4), nn.ReLU(), nn.Linear(5, 2)), 0)
    with pytest.raises(ValueError, match="start_dim=0"):
        edgecore.prune(nn.Sequential(nn.Flatten(0), nn.Linear(6, 4)), 0)


def test_a_graph_may_reshape_its_rows_and_transpose_its_constants():
    parser = pytest.importorskip("onnx.parser")
    text = """<ir_version: 8, opset_import: ["": 17]> g (float[N, 3] x) => (float[N, 2] scores) {
        shape = Constant <value = int64[2] {-1, WIDTH}> ()
        stored = Constant <value = float[2, 3] {1, 2, 3, 4, 5, 6}> ()
        W = Transpose(stored)
        rows = Reshape(x, shape)
        scores = MatMul(rows, W)
    }"""
    model = edgecore.prune(parser.parse_model(text.replace("WIDTH", "3")), 0)
    assert model.coef_.tolist() == [[1, 2, 3], [4, 5, 6]]
    with pytest.raises(ValueError, match="reshaped to 6 before 3 inputs"):
        edgecore.prune(parser.parse_model(text.replace("WIDTH", "6")), 0)
