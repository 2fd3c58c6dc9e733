import pytest
from rich.console import Console


def test_the_table_has_the_baseline_and_says_that_the_model_is_simulated(weir):
    result = weir("compare", "--pattern", "dag", "--task", "small-window")
    rows = [line.split()[:4] for line in result.out.splitlines()]
    assert ["strands", "no", "0", "0"] in rows
    assert ["dag", "yes", "0", "0"] in rows
    assert "measures mechanics and not an LLM's accuracy" in result.out


def test_json_has_a_row_for_each_pattern(weir):
    report = weir("compare", "--task", "short", "--json").json
    assert report["simulated"]
    assert [row["success"] for row in report["results"]] == [True] * 8
    assert all(0 < row["peak_context_chars"] < row["context_chars"] for row in report["results"])


def test_modelled_dollars_stand_beside_characters_on_a_narrow_screen(weir, monkeypatch):
    monkeypatch.setattr("weir.cli._compare.shop.console", lambda **_: Console(width=80))
    options = "compare", "--pattern", "loop", "--task", "long"
    plain, loop = weir(*options, "--json").json["results"]
    assert loop["context_chars"] / plain["context_chars"] < 0.15
    assert 0.4 < loop["modelled_dollars"] / plain["modelled_dollars"] < 0.65
    shown = weir(*options).out
    assert all(f"{row['modelled_dollars']:.4f}" in shown for row in (plain, loop))
    assert f"{plain['context_chars']:,}" in shown
    assert "Dollars are modelled, not billed" in shown


@pytest.mark.parametrize(
    ("option", "value", "problem"),
    [
        ("--task", "huge", "There is no task 'huge'"),
        ("--pattern", "x", "There is no pattern 'x'"),
        ("--timeout", "0", "above zero"),
    ],
)
def test_a_wrong_option_is_refused(weir, option, value, problem):
    result = weir("compare", option, value)
    assert (result.status, problem in result.err) == (2, True)


def test_the_options_for_cases_are_refused_without_them(weir):
    result = weir("compare", "--app", "myapp:desk")
    assert (result.status, "Add --cases FILE" in result.err) == (2, True)
