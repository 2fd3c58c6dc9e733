import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(300)
@pytest.mark.slow
def test_mypy_infers_replies_and_rejects_wrong_requests_and_handlers():
    command = [sys.executable, "-m", "mypy", "--strict", Path(__file__).with_name("typed.py")]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
