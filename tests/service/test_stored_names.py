"""What journals and Temporal's histories hold by name, which no rename in the code may change."""

from dataclasses import asdict

from msgspec import Raw
from msgspec.json import encode

from weir.service._commands import records
from weir.service._runners import workflow
from weir.service._runners.session import Rest


def test_notes_keep_their_names():
    names = [records.FIRST_COMMAND, records.command_note(2), records.key_note("ab")]
    names += [records.state_note(3), records.events_note(4), records.VIEW, records.STALL]
    assert records.turn_note(5) == "turn of 5"
    assert names == ["letter 1", "letter 2", "key ab", "message 3", "events 4", "view", "stall"]


def test_records_keep_their_tags_and_fields():
    stored = {
        b'{"type":"Ask","request":1}': records.Ask(Raw(b"1")),
        b'{"type":"Decide","question":"q","decision":"deny"}': records.Decide("q", "deny"),
        b'{"type":"Cancel"}': records.Cancel(),
        b'{"type":"Restart","message":1,"pins":{}}': records.Restart(1),
        b'{"type":"Pin","pins":{}}': records.Pin({}),
        b'{"letters":2,"batches":3,"latest":4,"resting":true}': records.View(2, 3, 4, True),
    }
    assert [encode(record) for record in stored.values()] == list(stored)


def test_temporal_is_given_the_same_names():
    names = workflow.WORKFLOW, workflow.ACTIVITY, workflow.SIGNAL
    assert names == ("weir.session", "weir.attend", "ring")
    assert asdict(Rest(True, 1.0)) == {"waiting": True, "wake_in": 1.0}
