import csv
import io
from pathlib import Path

import numpy as np
import pytest

import edgecore

pytest.importorskip("pyarrow")

FIT = "fit log.csv --features raw,temp --target co --valid status=0 --missing -200 --skip-missing"


def write_log(path, seed, header="time,raw,temp,status,co"):
    """Write a log in which status 0 is good, and return its usable X and y."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    rows = [f"t{i},{X[i, 0]},{X[i, 1]},0,{y[i]}" for i in range(40)]
    rows[5:5] = ["t,ERR,,1,9", "t,1,1,,9", "t,1,-200.0,0,9"]
    Path(path).write_text("\n".join([header, *rows, ""]))
    return X, y


def assert_least_squares(path, X, y, weights=1.0):
    root = np.sqrt(np.broadcast_to(weights, len(y)))
    design = np.column_stack([X, np.ones(len(X))]) * root[:, None]
    model = edgecore.load(path)
    expected = np.linalg.lstsq(design, y * root, rcond=None)[0]
    assert [*model.coef_, model.intercept_] == pytest.approx(expected)


def test_fit_trains_on_the_usable_rows_and_counts_the_rest(shell, monkeypatch):
    monkeypatch.setattr("edgecore.tables.text.BLOCK_BYTES", 100)
    monkeypatch.setattr("edgecore.tables.text.HEAD_BYTES", 100)
    X, y = write_log("log.csv", 0)
    out = shell(f"{FIT} -o m.npz")
    assert "used 40 rows, dropped 3 rows (2 not valid, 1 with missing values)" in out
    assert_least_squares("m.npz", X, y)
    info = shell("info m.npz")
    assert "rows: 40 used, 3 dropped" in info
    assert "--valid status=0 --missing -200 --skip-missing" in info
    assert f"weight of temp: {edgecore.load('m.npz').coef_[1]:.10g}" in info


def test_the_four_settings_are_flags(shell):
    X, y = write_log("log.csv", 0)
    shell(f"{FIT} --learning-rate 0.1 --momentum 0 --l2 0.5 --n-iter 3 -o m.npz")
    expected = edgecore.MomentumRegressor(0.1, 0, 0.5, 3).fit(X, y)
    assert edgecore.load("m.npz").coef_ == pytest.approx(expected.coef_)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target co", 'has the columns "time", "raw", "temp", "status", "co"'),
        ("--features raw", "--target"),
        ("--features raw,co --target CO", "named twice"),
        ("--features all --target co", 'line 2, column "time": "t0" is not a number'),
        ("--features raw --target co", 'line 7, column "raw": "ERR" is not a number'),
        ("--features temp --target co --valid status=0 --missing -200", "line 9, column"),
        ("--features raw --target co --valid status=ok", "valid rows need status=ok"),
        ("--features raw --target co --valid status", "COLUMN=VALUE"),
        ("--features raw --target co --skip-missing --momentum 2", "momentum"),
        ("--features raw --target co --skip-missing --learning-rate 1e9 --n-iter 99", "overflow"),
    ],
)
def test_a_fit_that_fails_keeps_the_old_model(shell, flags, message):
    write_log("log.csv", 0)
    shell(f"{FIT} -o m.npz")
    assert message in shell.fails(f"fit log.csv {flags} -o m.npz")


def test_all_means_the_columns_with_no_other_use(shell):
    text = ",t,a,ok,b,y\n0,x,0,Yes,0,1\n1,x,1,YES,0,3\n2,x,0, yes,1,4\n3,x,5,no,5,5\n"
    shell("fit - --features all --ignore t --valid ok=yes --target y -o m.npz", text)
    model = edgecore.load("m.npz")
    assert list(model.feature_names_in_) == ["a", "b"]
    assert model.coef_ == pytest.approx([2, 3])
    assert "used 1 row," in shell("update m.npz -", "y,b,new,a,ok\n6,1,7,1,yes\n")
    assert edgecore.load("m.npz").coef_ == pytest.approx([2, 3])


def test_update_reads_as_fit_did_and_forgets(shell):
    old, new = write_log("log.csv", 0), write_log("new.csv", 1, "TIME, Raw,TEMP,Status,CO")
    shell(f"{FIT} -o m.npz")
    assert "used 40 rows, dropped 3" in shell("update m.npz new.csv --forget 0.25")
    X, y = map(np.concatenate, zip(old, new, strict=True))
    assert_least_squares("m.npz", X, y, np.repeat([0.25, 1], 40))
    assert "line 2" in shell.fails("update m.npz - --forget 0.5", "raw,temp,status,co\n1,2\n")


def test_update_of_a_model_from_python_asks_once_for_the_target(shell):
    edgecore.MomentumRegressor().fit([[0], [1]], [0, 2]).save("m.npz")
    assert "--target" in shell.fails("update m.npz -", "x,y\n2,4\n")
    shell("update m.npz - --target y", "x,y\n2,4\n")
    shell("update m.npz -", "y,x\n6,3\n")
    assert edgecore.load("m.npz").rows_used_ == 4


def test_merge_is_a_fit_on_all_rows(shell):
    first = write_log("log.csv", 0)
    shell(f"{FIT} -o a.npz")
    second = write_log("log.csv", 1, "time,RAW,Temp,status,CO")
    shell(f"{FIT.replace('raw,temp', 'temp,raw')} -o b.npz")
    assert "twice" in shell.fails("merge a.npz b.npz ./a.npz -o fleet.npz")
    assert "80 rows" in shell("merge a.npz b.npz -o a.npz")
    assert_least_squares("a.npz", *map(np.concatenate, zip(first, second, strict=True)))
    shell("fit log.csv --features raw,temp --target status --missing -200 --skip-missing -o c.npz")
    assert 'c.npz predicts "status"' in shell.fails("merge a.npz c.npz -o fleet.npz")


def test_predict_keeps_every_row_and_the_sentinel_of_training(shell):
    X, _ = write_log("log.csv", 0)
    shell(f"{FIT} -o m.npz")
    shell("predict m.npz log.csv --copy time -o out.csv")
    assert "no prediction for 2 rows" in shell.err
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["time", "prediction"]
    assert (rows[5], rows[7], rows[8][0]) == (["t", ""], ["t", ""], "t5")
    assert [float(row[1]) for row in rows[:5] + rows[8:]] == edgecore.load("m.npz").predict(
        X
    ).tolist()


def test_several_targets_get_a_column_each(shell):
    shell("fit - --features x --target p,q -o m.npz", "x,p,q\n0,0,1\n2,4,1\n")
    assert shell("predict m.npz -", "x\n1\n") == "prediction_p,prediction_q\n2,1\n"
    assert shell("predict m.npz -", "x\n") == "prediction_p,prediction_q\n"
    assert "weight of x: 2, 0" in shell("info m.npz")


def test_copied_text_stays_text(shell, line_model):
    cells = ["=1+1", "@SUM(A1)", "-2+3", " +cmd", "-1.50", "007", 'a "b",\nc', ""]
    source = io.StringIO()
    csv.writer(source).writerows([["=h", "a", "b"], *([cell, 0, 0] for cell in cells)])
    out = shell("predict model.npz - --copy =h", source.getvalue())
    copied = [row[0] for row in csv.reader(io.StringIO(out))]
    assert copied == ["'=h", "'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", *cells[4:]]


@pytest.mark.parametrize(
    "command",
    [
        "fit model.npz --features a --target b -o model.npz",
        "predict model.npz x.csv -o ./x.csv",
        "predict model.npz x.csv -o model.npz",
        "export model.npz -o model.npz",
    ],
)
def test_an_output_never_replaces_an_input(shell, line_model, command):
    Path("x.csv").write_text("a,b\n1,2\n")
    assert "also an input" in shell.fails(command)


def test_export_names_the_header_after_its_file(shell, line_model):
    model = edgecore.load("model.npz")
    shell("export model.npz -o 2nd-roof.h")
    assert Path("2nd-roof.h").read_text() == model.export_c("model_2nd_roof")
    assert shell("export model.npz --name co") == model.export_c("co")


def test_update_matches_targets_by_name(shell):
    text = "x,y,z\n0,0,1\n2,4,1\n"
    shell("fit - --features x --target y,z -o m.npz", text)
    shell("update m.npz - --target Z,y", text)
    assert edgecore.load("m.npz").coef_.ravel() == pytest.approx([2, 0])
    shell("fit - --features x --target y -o m.npz", text)
    assert 'predicts "y", not "z"' in shell.fails("update m.npz - --target z", text)


def test_targets_named_in_python_are_known(shell):
    frame = pytest.importorskip("pandas").DataFrame({"x": [0, 2], "y": [0, 4], "z": [1, 1]})
    for path, targets in {"m.npz": ["y", "z"], "n.npz": ["z", "y"], "y.npz": "y"}.items():
        edgecore.MomentumRegressor().fit(frame[["x"]], frame[targets]).save(path)
    assert shell("predict m.npz -", "x\n1\n") == "prediction_y,prediction_z\n2,1\n"
    assert 'predicts "y", not "z"' in shell.fails("update y.npz - --target z", "x,z\n1,1\n")
    shell("update n.npz -", "y,z,x\n2,1,1\n")
    shell("merge m.npz n.npz -o m.npz")
    shell("update m.npz -", "z,y,x\n1,2,1\n")
    assert edgecore.load("m.npz").coef_.ravel() == pytest.approx([2, 0])


def test_a_remembered_decimal_mark_keeps_to_its_separator(shell):
    shell("fit - --features x --target y --decimal comma -o m.npz", "x;y\n0;0\n0,5;1\n")
    shell("update m.npz -", "x,y\n1.500,3\n")
    shell("update m.npz -", "x;y\n1.500;3000\n")
    shell("update m.npz - --decimal comma", "x,y\n1.500,3000\n")
    assert edgecore.load("m.npz").predict([[1]]) == pytest.approx([2])


def test_sentinels_add_up(shell):
    for name, sentinel in ("a", 7), ("b", 8):
        flags = f"--missing {sentinel} --skip-missing -o {name}.npz"
        shell(f"fit - --features x --target y {flags}", f"x,y\n{sentinel},0\n1,2\n")
    shell("merge a.npz b.npz -o m.npz")
    assert "used 1 row," in shell("update m.npz - --missing 9", "x,y\n7,0\n8,0\n9,0\n1,2\n")
    assert shell("predict m.npz - --missing 6", "x\n6\n7\n8\n9\n") == "prediction\n" + '""\n' * 4


@pytest.mark.parametrize(
    "command",
    [
        "export model.npz -o v.npz",
        "export model.npz -o v.CSV",
        "predict model.npz - -o v.safetensors",
        "fit - --features a --target b -o v.h",
        "fit - --features a --target b -o -",
        "prune w.npy --ratio 0 -o v.parquet",
        "sweep w.npy - --plot v.npz",
    ],
)
def test_an_output_is_not_named_like_another_kind_of_file(shell, line_model, command):
    assert "is no name for a" in shell.fails(command)


@pytest.mark.parametrize("command", ["score", "update"])
def test_a_title_that_names_the_target_is_not_the_header(shell, command):
    edgecore.MomentumRegressor().fit([[0, 0], [1, 0], [0, 1]], [1, 3, 4]).save("m.npz")
    assert "used 2 rows" in shell(f"{command} m.npz - --target y", "y\na,b,y\n1,1,6\n2,1,8\n")
