import csv
import datetime
import decimal
import uuid

import numpy as np
import pytest

import edgecore
from edgecore.cli import main

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

ID = uuid.UUID(int=2**100 + 7)


def copied(shell):
    out = shell("predict model.npz x.parquet --copy c")
    return [row[0] for row in csv.reader(out.splitlines())][1:]


@pytest.mark.usefixtures("line_model")
@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([90061, None], pa.duration("s")), "1 days 01:01:01"),
        (pa.array([1500, None], pa.duration("ms")), "0 days 00:00:01.500000"),
        (pa.array([1, None], pa.duration("ns")), "0 days 00:00:00.000000001"),
        (pa.array([datetime.date(2024, 1, 2), None]), "2024-01-02"),
        (pa.array([decimal.Decimal("1.50"), None]), "1.50"),
        (pa.array([b"caf\xe9", None]), "caf\\xe9"),
        (pa.array(np.float16([0.1, 0]), mask=np.array([False, True])), "0.1"),
        (pa.array(["x", None]).dictionary_encode(), "x"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_copied_value_is_as_its_owner_reads_it(shell, column, text):
    pq.write_table(pa.table({"a": [0, 0], "b": [0, 0], "c": column}), "x.parquet")
    assert copied(shell) == [text, ""]


@pytest.mark.usefixtures("line_model")
@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="this pyarrow cannot write a UUID")
def test_a_uuid_is_copied_and_compared_as_text(shell):
    column = pa.array([ID.bytes, None], pa.uuid())
    pq.write_table(pa.table({"a": [0, 0], "b": [0, 0], "c": column}), "x.parquet")
    assert copied(shell) == [str(ID), ""]
    assert shell(f"predict model.npz x.parquet --valid c={ID}").count('""') == 1


@pytest.mark.usefixtures("line_model")
def test_periods_and_durations_are_as_pandas_shows_them(shell):
    pd = pytest.importorskip("pandas")
    for column in (
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.period_range("2024-01", periods=2, freq="W"),
        pd.to_timedelta([86400.25, 5], "s"),
    ):
        pd.DataFrame({"a": 0, "b": 0, "c": column}).to_parquet("x.parquet")
        assert copied(shell) == [*map(str, column)]
        assert "not numbers" in shell.fails("fit x.parquet --features c --target a -o m.npz")


@pytest.mark.usefixtures("line_model")
def test_a_type_that_is_not_understood_is_refused(shell):
    field = pa.field("c", pa.int64(), metadata={"ARROW:extension:name": "acme.phase"})
    schema = pa.schema([("a", pa.int64()), ("b", pa.int64()), field])
    pq.write_table(pa.table([[0], [0], [648]], schema), "x.parquet")
    assert "acme.phase" in shell.fails("predict model.npz x.parquet --copy c")
    assert "acme.phase" in shell.fails("fit x.parquet --features c --target a -o m.npz")


@pytest.mark.usefixtures("line_model")
def test_text_in_a_binary_table_takes_the_stated_decimal_mark(shell):
    pq.write_table(pa.table({"a": ["1,5"], "b": [decimal.Decimal("1.000")]}), "x.parquet")
    assert "--decimal comma" in shell.fails("predict model.npz x.parquet")
    out = shell("predict model.npz x.parquet --decimal comma")
    assert float(out.split()[1]) == pytest.approx(7)
    shell("fit x.parquet --features a --target b --decimal comma -o m.npz")
    shell("update m.npz -", "a,b\n2.500,3\n")
    assert edgecore.load("m.npz").coef_ == pytest.approx([2])


@pytest.mark.parametrize("seed", range(6))
def test_a_table_gives_the_same_model_in_every_format(shell, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 200), rng.integers(2, 12)
    for module in ("binary", "text"):
        monkeypatch.setattr(f"edgecore.tables.{module}.BLOCK_BYTES", int(rng.integers(1, 3000)))
    for module in ("binary", "delimited"):
        monkeypatch.setattr(f"edgecore.tables.{module}.MOST_COLUMNS", [2, 99][seed % 2])
    monkeypatch.setattr("edgecore.tables.text.HEAD_BYTES", 300)
    rows = rng.normal(size=(n, d + 1)) * 10.0 ** rng.integers(-9, 9, d + 1)
    np.savetxt("x.csv", rows, "%.17g", ",")
    np.save("rows.npy", rows)
    np.save("columns.npy", np.asfortranarray(rows).astype(">f8"))
    names = [*map(str, range(d + 1))]
    pq.write_table(pa.table(list(rows.T.copy()), names), "x.parquet", row_group_size=90)
    X = rows[:, :1:-1]
    expected = edgecore.MomentumRegressor().fit(X, rows[:, 0]).predict(X)
    for source in ("x.csv --header 0", "rows.npy", "columns.npy", "x.parquet"):
        shell(f"fit {source} --features {','.join(names[:1:-1])} --target 0 -o m.npz")
        given = [*map(float, shell(f"predict m.npz {source}").split()[1:])]
        assert given == pytest.approx(expected, abs=1e-9 * rows[:, 0].std())


def test_a_table_past_the_limit_is_refused_before_it_is_read(shell, capsys):
    with open("x.npy", "wb") as file:  # a sparse file
        header = {"descr": "|u1", "fortran_order": False, "shape": (20_001, 20_002)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + 20_001 * 20_002)
    assert main(["fit", "x.npy", "--features", "all", "--target", "0", "-o", "m.npz"]) == 2
    assert "20,001 rows of 20,001 features" in capsys.readouterr().err


@pytest.mark.usefixtures("line_model")
def test_categories_are_read_by_their_values(shell):
    a, b = pa.array(np.float32([1, -999.9])), pa.array(["2", "4"])
    pq.write_table(pa.table({"a": a.dictionary_encode(), "b": b.dictionary_encode()}), "x.parquet")
    _, first, second = shell("predict model.npz x.parquet --missing -999.9 --skip-missing").split()
    assert (float(first), second) == (pytest.approx(9), '""')


@pytest.mark.usefixtures("line_model")
def test_an_array_of_three_dimensions_is_no_table(shell):
    np.save("x.npy", np.zeros((2, 2, 2)))
    assert "of shape (2, 2, 2), not a table" in shell.fails("predict model.npz x.npy")
