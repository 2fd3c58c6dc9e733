import io
import sys

import pytest


@pytest.fixture
def chat(weir, monkeypatch):
    def chat(data, *arguments):
        stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream, encoding="utf-8"))
        return weir("chat", *arguments)

    return chat


def test_a_conversation_keeps_its_session(chat):
    result = chat(
        "Compare headphones\n\nyes, the second one\nList my orders\n", "--pattern", "router"
    )
    assert result.status == 0
    assert result.out.splitlines()[1:] == [
        "Order 1001 placed: 1 × hp-200, total $129.00.",
        "Order in the shop: 1001: 1 × hp-200, total $129.00",
        "Order 1001: 1 × hp-200, total $129.00.",
    ]
    assert "simulated" in result.err


def test_a_pin_can_change_between_turns(chat):
    lines = "Buy headphones\n/pin max_price=50\nBuy headphones\n/quit\nBuy a mug\n"
    turns = chat(lines, "--pin", "max_price=10", "--json").json["turns"]
    assert [(turn["status"], turn["orders"]) for turn in turns] == [
        ("failed", []),
        ("done", [["hp-100"]]),
    ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("/pin colour=red", "Nothing on this bus is pinned as 'colour'"),
        ("x" * 5_000, "5,025 bytes"),
    ],
    ids=["pin", "cap"],
)
def test_a_mistake_is_explained_and_the_conversation_goes_on(chat, line, problem):
    result = chat(f"{line}\nBuy a mug\n")
    assert problem in result.err
    assert "Order in the shop" in result.out


def test_a_script_saved_on_windows_reads_the_same(chat):
    assert "1 × mg-620" in chat("\ufeffBuy a mug\r\n").out


def test_input_that_is_not_text_is_refused(chat):
    result = chat(b"\xff\xfeB\x00u\x00y\x00")
    assert (result.status, "not UTF-8" in result.err) == (2, True)
