import random
import tracemalloc

import pytest

from edgecore.cli.text import answer_fit, answer_prune, four_decimals

PRUNE = "2 2 2\n1 0\n0 1\n1 -1\n-2 3\n0\n"
FIT = "3 1 1\n1 0 0 1\n1 1 2\n0 7 7\n1 3 6\n4\n"


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n\n \n"),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace(" ", "\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\xa0").replace("-", "\u2212"),
        lambda text: text.replace(" ", ".0 ").replace("\n", "0e-1\n"),
        lambda text: "\ufeff" + text.rstrip(),
    ],
)
def test_spelling_and_layout_change_nothing(shell, respell):
    assert shell("prune-predict", respell(PRUNE)) == "0 1\n"
    assert shell("fit-predict -", respell(FIT)) == "8.0000\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected n (a whole number of at least 0), found the end of the input"),
        ("2.5 2 2", "line 1: expected n (a whole"),
        ("1 0 2\n0", "line 1: expected d (a whole number of at least 1)"),
        (PRUNE[:-2], "line 5: expected the ratio (from 0 to 1), found the end"),
        (PRUNE[:-2] + "50", 'line 6: expected the ratio (from 0 to 1), found "50"'),
        (PRUNE + "\n7", 'line 8: expected the end of the input after 12 numbers, found "7"'),
        (PRUNE + "end", 'line 7: expected the end of the input after 12 numbers, found "end"'),
        (PRUNE.replace("-2", "x"), "line 5: expected a number for W (row 2, number 1 of 2)"),
        (PRUNE.replace("-2", "1_0"), 'found "1_0"'),
        (PRUNE.replace("-2", "1,5"), "write decimals with a point"),
        (PRUNE.replace("-2", "inf"), "line 5: expected a finite number for W (row 2, number 1"),
        (PRUNE.replace("0 1", "0 nan"), "line 3: expected a finite number for X (row 2, number 2"),
        ("2 1 2\n1\n1e300\n1e300 1\n0", "line 3: "),
        (PRUNE.encode("utf-16"), "save the input as UTF-8"),
    ],
)
def test_a_fault_in_prune_input_names_its_line(shell, text, message):
    assert message in shell.fails("prune-predict", text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1 0 0 1", "0 0 0 1", "line 2: expected the learning rate"),
        ("1 0 0 1", "1 1 0 1", "line 2: expected the momentum"),
        ("1 0 0 1", "1 0 -1 1", "line 2: expected the L2 factor"),
        ("1 0 0 1", "1 0 0 1e15", "line 2: expected T (a whole number from 1 to"),
        ("0 7 7", "2 7 7", "line 4: expected q = 0 or 1"),
        ("1 3 6", "1 nan 6", "line 5: expected a finite number for the training data (row 3, n"),
        ("1 3 6", "1 3 inf", 'number 3 of 3), found "inf"'),
        ("4\n", "nan\n", "line 6: expected a finite number for the test data"),
        ("1 1 2\n0 7 7\n1", "0 1 2\n0 7 7\n0", "valid row"),
        ("1 0 0 1", "1e6 0 0 500", "overflow"),  # and its warning is not printed
    ],
)
def test_a_fault_in_fit_input_is_named(shell, old, new, message):
    assert message in shell.fails("fit-predict", FIT.replace(old, new))


def test_nan_in_a_pruned_column_is_ignored(shell):
    assert shell("prune-predict", "1 2 2\nnan 1\n0 0.1\n1 2\n0.5") == "1\n"


def test_no_samples_give_no_results(shell):
    assert shell("prune-predict", "0 1 2\n1 2\n0") == "\n"
    assert shell("fit-predict", "1 1 0\n1 0 0 1\n1 2 3") == ""


@pytest.mark.parametrize("answer", [answer_prune, answer_fit])
def test_a_header_that_promises_too_much_allocates_nothing(answer):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="found the end of the input"):
            answer(b"1e9 1e9 1e9 1 0 0 1")
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::edgecore.DivergenceWarning")
@pytest.mark.parametrize(("answer", "text"), [(answer_prune, PRUNE), (answer_fit, FIT)])
def test_damaged_input_gives_an_answer_or_a_value_error(answer, text):
    rng = random.Random(0)
    junk = [b"", b"0", b"-1", b"1e308", b"1e999", b"nan", b"5e-324", b"\xff", b"\0", b"9" * 30]
    outcomes = set()
    for _ in range(1000):
        words = text.encode().split()
        for _ in range(2):
            words[rng.randrange(len(words))] = rng.choice(junk)
        try:
            outcomes.add(type(answer(b" ".join(words))))
        except ValueError:
            outcomes.add(ValueError)
    assert outcomes == {str, ValueError}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.03125, "0.0313"),
        (-0.03125, "-0.0313"),
        (1.00005, "1.0001"),
        (0.00015, "0.0002"),  # a little under the half in binary
        (-0.00004, "0.0000"),
        (-0.0, "0.0000"),
        (1e308, "1" + "0" * 308 + ".0000"),
    ],
)
def test_halves_round_away_from_zero_in_the_shortest_form(value, text):
    assert four_decimals(value) == text
