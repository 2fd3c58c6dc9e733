from pathlib import Path

APP = """
from weir.bus import Actor, Boundary, Bus, Message, Topic

class Note(Message):
    text: str

async def echo(note, ctx): ...

news = Topic("news", Note, max_bytes=50)
audit = Actor("audit", Boundary(Note, None), echo, subscribes=[news])
end = Actor("end", Boundary(Note, Note | None), echo, calls=lambda: [start])
start = Actor("start", Boundary(Note, Note), echo, calls=[end.capped(max_reply_bytes=99), news])
bus = Bus(start, audit)
twins = Actor("start", Boundary(Note, Note), echo, calls=[start])
"""


def test_text_lists_edges_types_and_caps(weir):
    lines = [" ".join(line.split()) for line in weir("graph").out.splitlines()]
    assert "shop shop.executor Step ≤ 14,000 B Report ≤ 33,244 B" in lines


def test_mermaid_shows_cycles_topics_and_tightened_edges(weir):
    Path("myapp.py").write_text(APP)
    assert weir("graph", "--app", "myapp:bus", "--format", "mermaid").out.splitlines() == [
        "flowchart LR",
        *(f'  n{n}["{name}"]' for n, name in enumerate(["user", "start", "audit", "end", "news"])),
        '  n0 -->|"Note ≤ 8,000 B<br>→ Note ≤ 8,000 B"| n1',
        '  n0 -->|"Note ≤ 8,000 B<br>→ None ≤ 8,000 B"| n2',
        '  n1 -->|"Note ≤ 8,000 B<br>→ Note #124; None ≤ 99 B"| n3',
        '  n1 -.->|"Note ≤ 50 B"| n4',
        '  n3 -->|"Note ≤ 8,000 B<br>→ Note ≤ 8,000 B"| n1',
        '  n4 -.->|"Note ≤ 8,000 B"| n2',
    ]
    assert len(weir("graph", "--app", "myapp:bus", "--json").json["edges"]) == 6


def test_an_app_that_cannot_be_built_is_a_usage_error(weir):
    Path("myapp.py").write_text(APP)
    result = weir("graph", "--app", "myapp:twins")
    assert (result.status, "named 'start'" in result.err) == (2, True)


EXPOSED = """
from weir.bus import Actor, Boundary, Bus, Message
from weir.bus.lowlevel import StepInfo

class Note(Message):
    text: str

async def echo(note, ctx): ...

notes = Boundary(Note, Note)
payer = Actor("payer", notes, echo, steps=[StepInfo("pay", irreversible=True)])
bus = Bus(Actor("lead", notes, echo, calls=[payer], steps=[StepInfo('in"box|', untrusted=True)]))
"""
REMEDY = "Mark the parameters of pay Trusted, or give it approval=Approval(influenced)."


def test_every_format_lists_an_unguarded_path(weir):
    Path("myapp.py").write_text(EXPOSED)
    graph = ("graph", "--app", "myapp:bus")
    assert " ".join(weir(*graph).out.split()).endswith(f'in"box| lead → payer pay {REMEDY}')
    assert weir(*graph, "--json").json["unguarded_paths"] == [
        {"source": 'in"box|', "effect": "pay", "way": ["lead", "payer"], "remedy": REMEDY}
    ]
    assert weir(*graph, "--format", "mermaid").out.splitlines()[-5:-1] == [
        '  s0(["untrusted: in#34;box#124;"]):::unguarded -.- n1',
        '  n2 -.- e0(["irreversible: pay"]):::unguarded',
        '  s0 ==>|"no guard: lead → payer"| e0',
        f"  %% {REMEDY}",
    ]


def test_an_app_with_no_unguarded_path_says_nothing_of_them(weir):
    Path("myapp.py").write_text(APP)
    assert list(weir("graph", "--app", "myapp:bus", "--json").json) == ["edges"]
    assert "guard" not in weir("graph", "--app", "myapp:bus").out
