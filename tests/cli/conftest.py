import json
import logging
import os
import sys
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from weir.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def weir(capsys, monkeypatch, tmp_path):
    """Run the command in this process, from an empty directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    monkeypatch.setattr("opentelemetry.trace.set_tracer_provider", lambda provider: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["weir", *arguments])
        with patch.dict(os.environ), pytest.raises(SystemExit) as exit:
            main()
        return Result(exit.value.code, *capsys.readouterr())

    yield run
    sys.modules.pop("myapp", None)
    for filtered in (logging.getLogger("weir.bus"), *logging.root.handlers):
        filtered.filters.clear()
    logging.getLogger("strands").setLevel(logging.NOTSET)
