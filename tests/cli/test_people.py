from weir.bus import Question
from weir.cli._output.questions import shown


def lines_for(input):
    where = {"actor": "a", "path": "1", "session": "s", "turn": 1, "asked_at": 0}
    question = Question(id="q", kind="approval", subject="pay", input=input, **where)
    return [line.removeprefix("  │ ") for line in shown(question).plain.split("\n")[1:]]


def test_a_short_input_takes_one_line():
    assert lines_for({"ref": "place-order"}) == ['{"ref":"place-order"}']


def test_a_long_input_is_shown_whole_and_by_field():
    assert lines_for({"to": {"name": "Ann"}, "note": "x" * 9_000}) == [
        f'note: "{"x" * 9_000}"',
        "to:",
        '  name: "Ann"',
    ]


def test_no_text_of_a_page_drives_the_terminal_or_passes_for_a_field():
    fields = {"a\nurl": "\x1b[2J\u2028url: b\x9b"}
    assert lines_for({"page": "Total\x1b[1A\nurl: a\rurl: b\u202e", "fields": fields}) == [
        "page:",
        r"  > Total\x1b[1A",
        "  > url: a",
        r"  > url: b\u202e",
        "fields:",
        r'  "a\nurl": "\u001b[2J\u2028url: b\x9b"',
    ]
