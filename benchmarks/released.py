"""The last release, unpacked beside this checkout, so that one run can measure both."""

import os
import shutil
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path

VERSION, COMMIT = "0.1.0", "27f8c17"
ROOT = Path(__file__).parent.parent


def checkout() -> Path:
    """A folder in which `weir`, `benchmarks` and `tests` are the release's."""
    folder = ROOT / ".venv" / f"weir-{VERSION}"
    if not (folder / "weir").is_dir():
        shutil.rmtree(folder, ignore_errors=True)
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder)
        (folder / "weir").mkdir()
        for marker in list(folder.glob("*/py.typed")):
            marker.parent.rename(folder / "weir" / marker.parent.name)
    return folder


def environment() -> dict[str, str]:
    """For a process that imports the release in place of the installed Weir."""
    return {**os.environ, "PYTHONPATH": str(checkout())}
