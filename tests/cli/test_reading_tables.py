import gzip
from pathlib import Path

import numpy as np
import pytest

import edgecore

pa = pytest.importorskip("pyarrow")

pytestmark = pytest.mark.usefixtures("line_model")

CLEAN = "time,a,b,note\n09:00,1.5,2,ok\n10:00,-1,0.25,ok\n11:00,1200,4,ok\n"
ANSWERS = pytest.approx([10, -0.25, 2413])


def predictions(out):
    return [float(line) for line in out.splitlines()[1:]]


SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom, no last newline": "\ufeff" + CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
    "thousands": CLEAN.replace("1200", '"1,200.0"'),
    "thousands spaces": CLEAN.replace("1200", "1\xa0200"),
    "typeset minus": CLEAN.replace("-", "\u2212"),
    "case and padding": CLEAN.upper().replace(",", " , "),
    "all quoted": '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "title": "Sensor 7, roof\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "wrapped heading": CLEAN.replace("time", '"local\ntime"'),
    "blank lines": CLEAN.replace("\n", "\n\n  \n"),
    "empty rows at the end": CLEAN + ",,,\n" * 50 + '"","","",""\n',
    "separator ends the rows": CLEAN.replace("ok\n", "ok,\n"),
    "separator ends the header": CLEAN.replace("note", "note,"),
    "note of several lines": CLEAN.replace("ok", '"cleaned,\n\nthen ""reset"""'),
    "decimal commas below a note": 'a\tb\tnote\n3\t1\t"\n\n"\n-1\t0,25\t\n1200\t4\t\n',
    "inch marks": CLEAN.replace("ok", '5" pipe'),
}


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(shell, name):
    assert predictions(shell("predict model.npz -", SAME[name])) == ANSWERS
    assert shell.err == ""


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize(
    ("text", "message", "flag"),
    [
        (CLEAN.replace("1200", '"1,200"'), 'line 4, column "a"', "--decimal point"),
        (
            CLEAN.replace("2,ok", '2,"x').replace("4,ok", '4,x"'),
            "line 2: a quote",
            "--quotes plain",
        ),
        (CLEAN.replace("25,ok", '25,"x'), "line 3: a quote is never closed", "--quotes plain"),
        (CLEAN.replace("4,ok", '4,"x'), "line 4: a quote is never closed", "--quotes plain"),
        (CLEAN.replace("2,ok", '2,"x\n1,2,3,4"'), "line 2: a quote", "--quotes multiline"),
        (CLEAN + "Total,1200.5,6.25,\n", "line 5: this looks like a summary", "--footer 1"),
        (CLEAN + "Total,1,6,\nn,3,3,\n", "line 5: this looks like a summary", "--footer 2"),
        ("0,1,2,3\n" + CLEAN, "line 1 looks like data", "--header 2"),
        (CLEAN.replace("25,ok", "25,°").encode("cp1252"), "line 3", "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "line 1", "--encoding utf-16"),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(shell, text, message, flag):
    error = shell.fails("predict model.npz - -o out.csv", text)
    assert message in error
    assert flag in error
    assert predictions(shell(f"predict model.npz - {flag}", text)) == ANSWERS


def test_points_between_semicolons_may_group_thousands(shell):
    text = "a;b\n1.200;4\n"
    assert 'the decimal mark in "1.200" is unclear' in shell.fails("predict model.npz -", text)
    assert predictions(shell("predict model.npz - --decimal comma", text)) == pytest.approx([2413])
    assert predictions(shell("predict model.npz - --decimal point", text)) == pytest.approx([15.4])


def test_a_number_in_another_notation_is_never_skipped_as_missing(shell):
    error = shell.fails("predict model.npz - --skip-missing", "a;b\n1.5;2\n1,5;2\n")
    assert 'line 3, column "a": the decimal mark' in error


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("12:00,n/a,1,ok", 'line 9, column "a": "n/a" is not a number'),
        ("12:00,1,,ok", 'line 9, column "b": the cell is empty'),
        ("12:00,1,1e999,ok", 'line 9, column "b": "1e999" is not a finite number'),
        ("12:00,1,1", "line 9: 3 cells, but the table has 4 columns"),
        ("12:00,1,5,2,", "line 9: 5 cells, but the table has 4 columns"),
        ("12:00,1e308,1,ok", "line 9: the result overflows"),
    ],
)
def test_errors_count_file_lines_not_rows(shell, row, message):
    text = "title\n\n" + CLEAN.replace("2,ok\n", '2,"two\nlines"\n\n') + row
    assert message in shell.fails("predict model.npz - -o out.csv", text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "standard input is empty"),
        ("My log\nt,a,c\n1,2,3\n", 'no column "b"; its columns are "t", "a", "c"'),
        ("a,b,b\n1,2,3\n", 'has 2 columns called "b"'),
        ("1,2\n3,4\n", "--header 0"),
        ("a,b\n\x1b[2J,1\n", '"\\x1b[2J" is not a number'),
    ],
)
def test_a_wrong_table_is_described(shell, text, message):
    assert message in shell.fails("predict model.npz -", text)


def test_exact_case_tells_two_columns_apart(shell):
    assert predictions(shell("predict model.npz -", "A,a,b\n9,1,0\n")) == pytest.approx([3])


def test_a_model_s_names_outrank_the_order_of_features(shell):
    assert predictions(shell("predict model.npz - --features b,a", CLEAN)) == ANSWERS
    assert "by their names" in shell.fails("predict model.npz - --features b,time", CLEAN)


def test_without_a_header_columns_go_by_position(shell):
    out = shell("predict model.npz - --header 0 --ignore 0", "x,1,0\ny,0,1\n")
    assert predictions(out) == pytest.approx([3, 4])


@pytest.mark.usefixtures("blocks")
def test_an_empty_line_in_a_single_column_is_a_missing_cell(shell):
    shell("fit - --features a --target y -o one.npz", "a,y\n0,1\n2,1\n")
    assert "line 3" in shell.fails("predict one.npz -", "a\n1\n\n2\n\n")
    assert shell("predict one.npz - --skip-missing", "a\n1\n\n2\n\n") == 'prediction\n1\n""\n1\n'
    assert shell("predict one.npz - --skip-missing", 'a\n1\n""\n\n') == 'prediction\n1\n""\n'
    assert shell("predict one.npz - --skip-missing", "a\n" + "\n" * 99 + "1").count('""') == 99


def test_every_format_gives_the_same_answers(shell):
    import pyarrow.parquet as pq

    X = np.array([[1.5, 2], [-1, 0.25], [1200, 4]])
    Path("x.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    np.save("x.npy", X.astype(">f2"))
    np.save("records.npy", np.rec.fromarrays([X[:, 1], X[:, 0]], names="B,A"))
    times = pa.array([0, 1, 2], pa.timestamp("s"))
    pq.write_table(pa.table({"t": times, "B": ["2", "0.25", "4"], "a": X[:, 0]}), "x.parquet")
    for path in ("x.CSV.GZ", "x.npy", "records.npy", "x.parquet"):
        assert predictions(shell(f"predict model.npz {path}")) == ANSWERS
    assert "1970-01-01 00:00:02" in shell("predict model.npz x.parquet --copy t")
    assert "not numbers" in shell.fails("fit x.parquet --features t --target a -o m.npz")


def test_a_sentinel_is_found_in_single_precision(shell):
    np.save("x.npy", np.array([[1, 1], [1, -999.9]], np.float32))
    assert 'row 1, column "1"' in shell.fails("predict model.npz x.npy --missing -999.9")


@pytest.mark.parametrize("name", ["x.csv.gz", "x.parquet", "x.npy", "x.xlsx"])
@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", gzip.compress(CLEAN.encode())[:-9]], ids=len
)
def test_a_damaged_or_foreign_file_is_named(shell, name, content):
    Path(name).write_bytes(content)
    assert name in shell.fails(f"predict model.npz {name}")


def test_one_column_cannot_stand_for_two_features(shell):
    edgecore.MomentumRegressor().fit(np.eye(2), [1, 2], columns=["a", "a "]).save("two.npz")
    assert "a column is named twice" in shell.fails("predict two.npz -", "a\n1\n")


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (CLEAN, "--header 9", "has nothing on line 9"),
        (CLEAN, "--encoding klingon", '"klingon" is not a text encoding'),
        (CLEAN.encode("utf-16-le"), "", "holds NUL bytes; if it is UTF-16 text"),
        (b"\xff\xfe\x00\xdc", "--encoding utf-16", "line 1: the file is not utf-16 text"),
    ],
)
def test_a_table_that_does_not_fit_its_flags_is_refused(shell, content, flags, message):
    assert message in shell.fails(f"predict model.npz - {flags}", content)


def test_an_endless_line_is_refused(shell, monkeypatch):
    monkeypatch.setattr("edgecore.tables.lines.LONGEST_LINE", 1 << 17)
    assert "line 2: the line is longer" in shell.fails("predict model.npz -", "a,b\n" + "1" * 10**6)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("note", ["ok", '"two\n,,,\nlines"'])
@pytest.mark.parametrize("row", [",,,", " , ,", '"","","",""'])
def test_an_empty_row_is_never_passed_over_in_silence(shell, row, note):
    text = CLEAN.replace("\n", f"\n{row}\n\n").replace("4,ok", f"4,{note}")
    assert predictions(shell("predict model.npz -", text)) == ANSWERS
    assert "passed over 3 empty rows, the first on line 2" in shell.err
    lines = shell("predict model.npz - --skip-missing --copy time", text).splitlines()[1:]
    assert lines[::2] == [","] * 3
    assert [line[:5] for line in lines[1::2]] == ["09:00", "10:00", "11:00"]
    assert [float(line[6:]) for line in lines[1::2]] == ANSWERS


def test_training_counts_empty_rows_and_gives_the_same_model(shell):
    text = "a,b,y\n0,0,1\n,,\n1,0,3\n\n0,1,4\n1,1,6\n,,\n"
    report = "used 4 rows, dropped 1 row (1 empty)"
    assert report in shell("fit - --features a,b --target y -o m.npz", text)
    assert shell("info m.npz") == shell("info model.npz")
    assert report in shell("update m.npz - --all-new", text)


@pytest.mark.parametrize("flags", ["", "--copy a"])
def test_a_late_decimal_mark_is_judged_like_an_early_one(shell, flags):
    start, command = "a;b\n" + "1;2\n" * 3000, f"predict model.npz - {flags}"
    for cell in ("1.500", "1,500"):
        assert 'line 3002, column "a": the decimal' in shell.fails(command, f"{start}{cell};2\n")
    for cell in ("1.5", "1,5"):
        assert float(
            shell(command, f"{start}{cell};2\n").split(",")[-1].split()[-1]
        ) == pytest.approx(10)


def test_a_summary_above_the_footer_is_refused(shell):
    text = CLEAN + "Average,1,2,\nTotal,3,6,\n"
    assert "line 5: this looks like a summary" in shell.fails(
        "predict model.npz - --footer 1", text
    )
    assert "--footer 2" in shell.err


def test_one_column_does_not_stand_for_two_names(shell):
    shell("fit - --features t,T --target y -o m.npz", "t,T,y\n0,0,1\n1,0,3\n0,1,4\n")
    assert 'no column "T"' in shell.fails("predict m.npz -", "t\n1\n")
    shell("fit - --features t --target T -o m.npz", "t,T\n0,1\n1,3\n")
    assert 'no column "T"' in shell.fails("update m.npz -", "t,x\n1,2\n")


def test_valid_compares_in_the_precision_of_the_column(shell):
    import pyarrow.parquet as pq

    ids = [1234567890123456788, 1234567890123456789]
    f = pa.array([0.1, 0.2], pa.float32())
    pq.write_table(pa.table({"a": [1, 1], "b": [0, 0], "id": ids, "f": f}), "x.parquet")
    Path("x.csv").write_text(f"a,b,id\n1,0,{ids[0]}\n1,0,{ids[1]}\n")
    for table in (
        f"x.csv --valid id={ids[0]}",
        f"x.parquet --valid id={ids[0]}",
        "x.parquet --valid f=0.1",
    ):
        _, first, second = shell(f"predict model.npz {table}").splitlines()
        assert (float(first), second) == (pytest.approx(3), '""')
