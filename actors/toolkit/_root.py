"""A folder that paths from a model cannot leave."""

import codecs
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from weir.bus.errors import ConfigError

from .._tools.results import ToolFailed

MAX_FILE_BYTES = 2_000_000
UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_NOT_WALKED = {"node_modules", "__pycache__", "site-packages"}


class Root:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.realpath(folder))
        if not self.path.is_dir():
            raise ConfigError(f"{os.fspath(folder)!r} is not a folder. Name one as the root.")

    def locate(self, given: str) -> Path:
        """Where `given` really leads, through any links, if that is inside and not hidden."""
        if "\0" in given:
            raise ToolFailed("A path cannot hold a NUL character.")
        written = Path(os.path.normpath(self.path / given))
        real = Path(os.path.realpath(self.path / given))
        # At a loop of links, realpath stops resolving, and leaves any later link as it is.
        if not real.is_relative_to(self.path) or os.path.realpath(real) != str(real):
            raise ToolFailed(f"{given} is outside the root. Use a path inside it.")
        for path in (written, real):
            parts = path.relative_to(self.path).parts if path.is_relative_to(self.path) else ()
            if any(part.startswith(".") for part in parts):
                raise ToolFailed(f"{given} is hidden: names that begin with a dot are off limits.")
        return real

    def name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def walk(self, given: str) -> Iterator[Path]:
        """Files in a stable order. Links to folders are not followed, so there is no cycle."""
        top = self.locate(given)
        if not top.exists():
            raise ToolFailed(f"There is no {given}. Use list_files to see what there is.")
        if not top.is_dir():
            yield top
        for folder, folders, files in os.walk(top):
            folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_WALKED)
            for path in (Path(folder, file) for file in sorted(files) if file[0] != "."):
                if not path.is_symlink() or self._allows(path):
                    yield path

    def read(self, path: Path) -> bytes:
        try:
            # The file is opened without blocking, or a named pipe would hold the thread for ever.
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        except OSError as error:
            raise ToolFailed(f"{self.name(path)} cannot be read: {error.strerror}.") from None
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise ToolFailed(f"{self.name(path)} is not a file. For a folder, use list_files.")
            with open(descriptor, "rb", closefd=False) as file:
                data = file.read(MAX_FILE_BYTES + 1)
        finally:
            os.close(descriptor)
        if len(data) > MAX_FILE_BYTES:
            raise ToolFailed(f"{self.name(path)} is over {MAX_FILE_BYTES:,} bytes.")
        return data

    def text(self, path: Path, data: bytes) -> str:
        utf16 = data[:2] in UTF_16
        if b"\0" in data[:8_000] and not utf16:
            raise ToolFailed(f"{self.name(path)} is not text.")
        return data.decode("utf-16" if utf16 else "utf-8-sig", "replace").replace("\r\n", "\n")

    def _allows(self, path: Path) -> bool:
        try:
            return self.locate(str(path)).is_file()
        except ToolFailed:
            return False


def write_whole(path: Path, data: bytes, mode: int) -> None:
    """Replace a file atomically, so that a reader or a crash never finds half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.chmod(draft, mode)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
