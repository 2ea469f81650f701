"""The classifying rows: inputs, peers, and the check of everyone's labels."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from functools import partial
from operator import iadd
from typing import NamedTuple

import limits
import numpy as np
import reference
from harness import Call, Result, race

import edgecore
from edgecore._prune import Labeller, screen_names
from edgecore.pruning import ties

SHAPES = [
    (1, 64, 10, 0.25),
    (64, 64, 64, 0.25),
    (1, 2048, 1000, 0.5),
    (256, 561, 6, 0.5),
    (1_000_000, 64, 10, 0.25),
    (200_000, 24, 6, 0.25),
    (100_000, 64, 64, 0.5),
    (10_000, 512, 100, 0.3),
    (2048, 2048, 1000, 0.5),
]
OTHERS = [
    (179_700, 64, 10, 0.25, "float32", "digits"),
    (100_000, 64, 64, 0.5, "float32", "raw sensors"),
    (100_000, 64, 64, 0.5, "float32", "by column"),
    (1_000_000, 64, 10, 0.25, "float64", "by column"),
    (1_000_000, 64, 10, 0.25, "uint8", ""),
    (1_000_000, 64, 10, 0.25, "int16", ""),
    (1_000_000, 64, 10, 0.25, "float16", ""),
    (1_000_000, 64, 2, 0.25, "float32", ""),
    (20_000, 2048, 10, 0.98, "float32", ""),
    (100_000, 64, 64, 0.5, "float32", "ties"),
]
BLOCK_CELLS = 65_536

Label = Callable[..., np.ndarray]  # from the rows and a model


class Case(NamedTuple):
    n: int
    d: int
    c: int
    ratio: float
    dtype: str
    kind: str = ""

    def __str__(self) -> str:
        return (
            f"{self.n:,} × {self.d:,} × {self.c:,}, {self.ratio}, {self.dtype} {self.kind}".strip()
        )


def cases(seed: int | None) -> list[Case]:
    """Return the fixed rows, or twenty drawn from `seed`."""
    if seed is None:
        return [Case(*shape, dtype) for shape in SHAPES for dtype in ("float32", "float64")] + [
            Case(*row) for row in OTHERS
        ]
    rng, drawn = np.random.default_rng(seed), []
    while len(drawn) < 20:
        n, d, c = (
            int(size) for size in np.exp(rng.uniform(np.log([1, 8, 2]), np.log([1e6, 2048, 1000])))
        )
        if n * d <= 64e6 and n * d * c <= 4e9 and n * c <= 64e6:
            ratio = round(rng.uniform(0, 0.9), 2)
            drawn.append(Case(n, d, c, ratio, str(rng.choice(["float32", "float64"]))))
    return drawn


def make_input(case: Case) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((case.n, case.d)), rng.standard_normal((case.d, case.c))
    if case.kind == "digits":
        from sklearn.datasets import load_digits
        from sklearn.linear_model import LogisticRegression

        X, y = load_digits(return_X_y=True)
        W = LogisticRegression(fit_intercept=False, max_iter=2000).fit(X, y).coef_.T
        X = np.resize(X, (case.n, case.d))
    elif case.kind == "raw sensors":
        units = 10 ** rng.uniform(-3, 3, case.d)
        X, W = (X + 3) * units, W / units[:, None]
    elif case.kind == "ties":
        X, W = rng.integers(-2, 3, X.shape), rng.integers(-2, 3, W.shape)
    elif "int" in case.dtype:
        X = rng.integers(np.iinfo(case.dtype).min, np.iinfo(case.dtype).max, X.shape)
    X = X.astype(case.dtype, order="F" if case.kind == "by column" else "C")
    return X, W.astype("float64" if case.dtype == "float64" else "float32", order="C")


def numpy_kept(W: np.ndarray, count: int) -> np.ndarray:
    kept = np.abs(W).sum(axis=1).argpartition(max(count - 1, 0))[count:]
    kept.sort()
    return kept


def zeroed(W: np.ndarray, kept: np.ndarray) -> np.ndarray:
    result = np.zeros(W.shape, W.dtype)
    result[kept] = W.take(kept, 0)
    return result


def in_blocks(label: Label, X: np.ndarray, *model: np.ndarray) -> np.ndarray:
    step = max(256, BLOCK_CELLS // max(X.shape[1], model[0].shape[1]))
    labels = np.empty(len(X), np.intp)
    for start in range(0, len(X), step):
        labels[start : start + step] = label(X[start : start + step], *model)
    return labels


def forms(
    name: str, label: Label, prepare: Callable[[], tuple], X: np.ndarray, one_shot: bool
) -> dict[str, Call]:
    """Return a peer on all the rows at once, and in blocks. Its weights come first in its model."""
    ways = {name: label} | ({f"{name}, blocks": partial(in_blocks, label)} if len(X) > 256 else {})
    return {
        name: (lambda f=f: f(X, *prepare())) if one_shot else partial(f, X, *prepare())
        for name, f in ways.items()
    }


def numpy_models(W: np.ndarray, count: int) -> tuple[Callable[[], tuple], Callable[[], tuple]]:
    """Return what prepares the kept weights with their columns, and the zeroed weights."""

    def taken() -> tuple[np.ndarray, ...]:
        kept = numpy_kept(W, count)
        return W.take(kept, 0), kept

    return taken, lambda: (zeroed(W, numpy_kept(W, count)),)


def numpy_peers(X: np.ndarray, W: np.ndarray, count: int, one_shot: bool) -> dict[str, Call]:
    by_row, same_type = X.flags.c_contiguous, X.dtype == W.dtype

    def by_take(X: np.ndarray, W_kept: np.ndarray, kept: np.ndarray) -> np.ndarray:
        X = X.take(kept, 1) if by_row else X[:, kept]
        return (X if same_type else X.astype(W.dtype)).dot(W_kept).argmax(1)

    def by_zeros(X: np.ndarray, W_zeroed: np.ndarray) -> np.ndarray:
        return (X if same_type else X.astype(W.dtype)).dot(W_zeroed).argmax(1)

    taken, with_zeros = numpy_models(W, count)
    return forms("NumPy take", by_take, taken, X, one_shot) | forms(
        "NumPy zeroed", by_zeros, with_zeros, X, one_shot
    )


def onnx_label(dtype: np.dtype, model: tuple, fed: bool, threads: int, int8: bool) -> Label:
    """Build the graph for weights and any kept columns, which are constants unless `fed`."""
    import onnxruntime
    from onnx import helper, numpy_helper

    def described(name: str, dtype: np.dtype) -> object:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)

    values, nodes = dict(zip(("W", "kept"), model, strict=False)), []
    real = np.dtype(np.float32) if int8 else model[0].dtype

    def then(operator: str, *inputs: str, **attributes: object) -> None:
        last = nodes[-1].output[0] if nodes else "X"
        nodes.append(helper.make_node(operator, [last, *inputs], [operator], **attributes))

    if "kept" in values:
        then("Gather", "kept", axis=1)
    if dtype != real:
        then("Cast", to=helper.np_dtype_to_tensor_dtype(real))
    if int8:  # what `quantize_dynamic` comes to once the session has fused it
        values["scale"] = (np.abs(model[0]).max(0) / 127).astype(real)
        values["W"] = np.rint(model[0] / values["scale"]).astype(np.int8)
        then("DynamicQuantizeMatMul", "W", "scale", domain="com.microsoft")
    else:
        then("MatMul", "W")
    then("ArgMax", axis=1, keepdims=0)
    graph = helper.make_graph(
        nodes,
        "pruned",
        [described("X", dtype), *(described(n, v.dtype) for n, v in values.items() if fed)],
        [described("ArgMax", np.dtype(np.int64))],
        [numpy_helper.from_array(value, name) for name, value in values.items() if not fed],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString(), options
    )
    if fed:
        return lambda X, *model: session.run(None, dict(zip(values, model, strict=True), X=X))[0]
    return lambda X, *_: session.run(None, {"X": X})[0]


def onnx_peers(
    X: np.ndarray, W: np.ndarray, count: int, one_shot: bool, threads: int, int8: bool = False
) -> dict[str, Call]:
    peers = {}
    for way, prepare in zip(("Gather", "zeroed"), numpy_models(W, count), strict=True):
        label = onnx_label(X.dtype, prepare(), one_shot, threads, int8)
        peers |= forms(f"ONNX Runtime {'int8 ' * int8}{way}", label, prepare, X, one_shot)
    return peers


def torch_peers(
    X: np.ndarray, W: np.ndarray, count: int, one_shot: bool, threads: int
) -> dict[str, Call]:
    import torch

    torch.set_num_threads(threads)
    weights = torch.from_numpy(W)

    def taken() -> tuple[torch.Tensor, torch.Tensor]:
        kept = torch.linalg.vector_norm(weights, 1, 1).topk(len(W) - count).indices.sort().values
        return weights.index_select(0, kept), kept

    def with_zeros() -> tuple[torch.Tensor]:
        gone = torch.linalg.vector_norm(weights, 1, 1).topk(count, largest=False).indices
        return (weights.index_fill(0, gone, 0),)

    def label(X: torch.Tensor, W: torch.Tensor, kept: torch.Tensor | None = None) -> np.ndarray:
        X = X if kept is None else X.index_select(1, kept)
        return X.to(W.dtype).mm(W).max(1).indices.numpy()

    return forms("PyTorch select", label, taken, torch.from_numpy(X), one_shot) | forms(
        "PyTorch zeroed", label, with_zeros, torch.from_numpy(X), one_shot
    )


def run(case: Case, threads: int, rounds: int) -> Iterator[Result]:
    """Time `model.predict`, then the one-shot `prune_predict`."""
    X, W = make_input(case)
    model, ratio = edgecore.prune(W, case.ratio), case.ratio
    count, expected = case.d - len(model.kept_), reference.labels(X, W, ratio)
    limit = limits.classifying(X, model.kept_, case.c, threads)
    calls = {
        "predict": partial(model.predict, X),
        "one-shot": partial(edgecore.prune_predict, X, W, ratio),
    }
    for interface, ours in calls.items():
        one_shot = interface == "one-shot"
        peers, int8 = numpy_peers(X, W, count, one_shot), {}
        if importlib.util.find_spec("onnxruntime"):
            peers |= onnx_peers(X, W, count, one_shot, threads)
            int8 = {} if one_shot else onnx_peers(X, W, count, False, threads, int8=True)
        if importlib.util.find_spec("torch"):
            peers |= torch_peers(X, W, count, one_shot, threads)
        if (ours() != expected).any():
            raise AssertionError(f"edgecore's labels are wrong on {case}")
        for name, call in peers.items():  # float32 may cut close norms another way
            if case.kind != "ties" and (call() == expected).mean() < 0.8:
                raise AssertionError(f"{name} does another job on {case}")
        goal = 1 if case.kind == "ties" else 2
        result = race(f"{case}, {interface}", ours, peers, limit, rounds, goal)
        if int8:
            beside = race("", ours, int8, limit, rounds)
            result.int8_speed_up = beside.speed_up
            result.int8_wrong = float((int8[beside.peer]() != expected).mean())
        yield result


def run_methods(case: Case, threads: int, rounds: int) -> Iterator[Result]:
    """Time the screen that edgecore chooses against each one forced; the goal is 10% behind."""
    X, W = make_input(case)
    kept = ties.select_rows(W, case.ratio)
    limit = limits.classifying(X, kept, case.c, threads)
    make = partial(Labeller, W, kept, kept, case.d, None, ties.winner)
    for interface, by in {
        "predict": lambda screen: partial(make(sys.maxsize, None, screen).label, X),
        "one-shot": lambda screen: lambda: make(case.n, None, screen).label(X),
    }.items():
        forced = {screen: by(screen) for screen in screen_names()}
        yield race(f"{case}, {interface}", by(None), forced, limit, rounds, goal=1 / 1.1)


def run_scores(case: Case, threads: int, rounds: int) -> Iterator[Result]:
    """Time `decision_function` and `predict_proba`, whose goal is NumPy's float64 speed."""
    X, W = make_input(case)
    bias = np.linspace(-1, 1, case.c)
    model = edgecore.prune(W, case.ratio, bias=bias)
    kept, W_kept, W_zeroed = model.kept_, W[model.kept_], zeroed(W, model.kept_)
    scores = {
        "NumPy take": lambda: iadd(X.take(kept, 1).dot(W_kept), bias),
        "NumPy zeroed": lambda: iadd(X.dot(W_zeroed), bias),
    }

    def softmax(call: Call) -> np.ndarray:
        shares = call()
        shares -= shares.max(1, keepdims=True)
        np.exp(shares, shares)
        shares /= shares.sum(1, keepdims=True)
        return shares

    limit = max(limits.read_time(X, threads), case.n * W_kept.size / limits.peak_rate(64, threads))
    for method, peers in (
        (model.decision_function, scores),
        (model.predict_proba, {name: partial(softmax, call) for name, call in scores.items()}),
    ):
        np.testing.assert_allclose(method(X), peers["NumPy take"](), atol=1e-9)
        yield race(f"{case}, {method.__name__}", partial(method, X), peers, limit, rounds, goal=1)
