"""`weir fork`, and how `weir console` starts."""

from pathlib import Path

import httpx
import pytest

TOKEN = "t" * 16


@pytest.fixture
def bought(weir, monkeypatch):
    monkeypatch.setenv("WEIR_JOURNAL", "j.db")
    return weir("run", "--json").json["session"]


def test_a_fork_waits_before_it_orders_again_and_is_shown_beside_its_parent(weir, bought):
    before = weir("sessions", bought, "--json").json
    result = weir("fork", bought[-8:], "Buy a mug")
    assert result.status == 3
    assert "Order 1001 placed: 1 × hp-100" in result.out
    [row] = (line for line in result.out.splitlines() if line.startswith("request"))
    assert ("Buy headphones under $50" in row, "Buy a mug" in row) == (True, True)
    [fork] = weir("sessions", "--status", "waiting", "--json").json["sessions"]
    assert fork["labels"]["fork_of"] == bought
    assert weir("approve", fork["id"][-8:], "--json").json["orders"] == [["mg-620"]]
    assert weir("sessions", bought, "--json").json == before


def test_a_pin_and_instructions_from_a_file_hold_from_a_step_on(weir, bought):
    Path("new.txt").write_text("Plan with care.", encoding="utf-16")
    options = ("--at", "1/shop/shop.planner", "--instructions", "shop.planner=@new.txt")
    report = weir("fork", bought, *options, "--pin", "max_price=10", "--json").json
    assert (report["status"], report["orders"], report["turn"]) == ("waiting", [], 1)
    assert report["questions"][0]["input"]["max_price"] == 10
    assert (report["parent"]["model_calls"], report["parent"]["status"]) == (11, "done")
    assert report["fork"]["model_calls"] == report["model_calls"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--at", "7"], "a turn from 1 to 1"),
        (["--at", "1/shop/nowhere"], "The first are: 1/shop/shop.planner"),
        (["--instructions", "nobody=Hi"], "The agents are: shop."),
        (["--instructions", "shop.planner=@none.txt"], "cannot be read"),
        (["--pin", "max_price=lots"], "The pin max_price cannot be"),
        (["x" * 20_000], "The request"),
    ],
)
def test_a_mistake_gets_one_clear_message_and_makes_no_fork(weir, bought, arguments, problem):
    result = weir("fork", bought, *arguments)
    assert (result.status, problem in result.err) == (2, True), result.err
    assert len(weir("sessions", "--json").json["sessions"]) == 1


@pytest.mark.slow
def test_the_console_shows_the_shop_and_the_sessions_of_other_commands(processes, bought):
    server = processes.weir("console", "--port", 0, "--spare-model", "stand-in")
    with httpx.Client(base_url=f"{server.url}/console/api", trust_env=False) as client:
        app = client.get("app").json()
        assert app["models"] == ["simulated-shopper", "simulated-stand-in"]
        assert (app["name"], "not an LLM" in app["model"]) == ("shop", True)
        assert [
            tool["subject"] for tool in app["tools"]["shop.executor"] if tool["irreversible"]
        ] == ["click"]
        assert [each["id"] for each in client.get("sessions").json()["items"]] == [bought]
        assert client.get(f"sessions/{bought}/trace").json()["notice"] is None


def test_the_tokens_of_customers_do_not_open_the_console(weir, monkeypatch):
    monkeypatch.setenv("WEIR_TOKEN", f"bob:{TOKEN}")
    result = weir("console")
    assert (result.status, "--staff NAME" in result.err) == (2, True)
