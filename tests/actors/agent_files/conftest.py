import sys
from pathlib import Path

import pytest

from weir.actors import load_agent


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write `main.md` with this front matter, and other files beside it, and load it."""
    monkeypatch.chdir(tmp_path)

    def load(front, body="Work.", *, at="main.md", allow=(), **others):
        for name, text in {**others, at: f"---\n{front}\n---\n{body}"}.items():
            path = Path(name if "." in name else f"{name}.md")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text if "." in name else f"---\n{text}\n---\nI am {name}.")
        return load_agent(at, allow=allow)

    yield load
    sys.modules.pop("mine", None)


@pytest.fixture
def left_out(caplog):
    """What the user has been told, as the reason for each name."""

    def left_out():
        lines = (line.strip() for text in caplog.messages for line in text.splitlines()[1:])
        pairs = (line.split(": ", 1) for line in lines if ": " in line)
        return {name: reason for names, reason in pairs for name in names.split(", ")}

    return left_out
