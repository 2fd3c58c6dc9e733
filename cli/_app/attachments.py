"""The files that `--attach` and `/attach` name."""

from collections.abc import Sequence
from pathlib import Path

from weir.bus import CapExceeded, File, SchemaViolation, _internal
from weir.bus.errors import ConfigError

from .target import Target


def read_files(paths: Sequence[str], target: Target, earlier: Sequence[File] = ()) -> list[File]:
    """The `earlier` files and these, if one request to the app can have them all."""
    bus = target.bus
    files = [*earlier, *(_read(Path(path), bus.limits.max_attachment_bytes) for path in paths)]
    try:
        _internal.check_attachments(bus, target.actor, files, "")
    except (CapExceeded, SchemaViolation) as refusal:
        raise ConfigError(str(refusal)) from None
    return files


def _read(path: Path, limit: int) -> File:
    try:
        with path.expanduser().open("rb") as source:
            data = source.read(limit + 1)
    except (OSError, ValueError, RuntimeError) as error:
        why = getattr(error, "strerror", None) or error
        raise ConfigError(f"Cannot attach {path}: {why}. Check the path.") from None
    if len(data) > limit:
        raise ConfigError(
            f"{path} is over max_attachment_bytes={limit}. Send a smaller file, or raise the limit."
        )
    return File(data, path.name)
