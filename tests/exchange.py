"""`write FOLDER CPU` saves models and their answers; `check FOLDER CPU` replays everyone's."""

import sys
from pathlib import Path

import awkward
import numpy as np

import edgecore


def write(folder, cpu):
    rng = np.random.default_rng(list(cpu.encode()))
    examples = {}
    for kind in awkward.KINDS:
        X, W, bias = kind(rng, 200, 50, 26)
        examples[kind.__name__] = edgecore.prune(W, 0.02, bias=bias), X
    for form, shape in {"tall": (300, 9), "wide": (12, 70)}.items():
        X = rng.normal(size=shape)
        examples[form] = edgecore.MomentumRegressor(l2=0.1).fit(X, rng.normal(size=len(X))), X
    folder.mkdir(exist_ok=True)
    for name, (model, X) in examples.items():
        model.save(folder / f"{cpu} {name}.model")
        np.savez(folder / f"{cpu} {name}.npz", X=X, answers=model.predict(X))


def check(folder, cpu):
    files = sorted(folder.glob("*.model"))
    assert any(not file.name.startswith(cpu) for file in files)
    for file in files:
        saved = np.load(file.with_suffix(".npz"))
        answers = edgecore.load(file).predict(saved["X"])
        np.testing.assert_allclose(answers, saved["answers"], 0, 1e-12, err_msg=file.name)
    print(f"{cpu} ({edgecore.cpu_path()}) gives the saved answers of {len(files)} models")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]), sys.argv[3])
