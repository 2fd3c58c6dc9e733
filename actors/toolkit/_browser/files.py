"""Downloads, which become artifacts, and uploads, which are made from artifacts."""

import mimetypes
import re
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from weir.bus import CapExceeded, Context, File, SchemaViolation
from weir.bus.errors import NotFound

from ..._tools.results import ToolFailed

if TYPE_CHECKING:
    from playwright.async_api import Download, FilePayload

MAX_DOWNLOAD_BYTES = 10_000_000

_ANY_BYTES = "application/octet-stream"
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,([A-Za-z0-9+/]*={0,2})")


async def store_download(download: "Download", folder: Path, timeout: float, ctx: Context) -> str:
    """Keep a download as an artifact, and return what the model is told of it."""
    from playwright.async_api import Error

    name = download.suggested_filename
    why = f"it took more than {timeout:g} s"
    try:
        with anyio.move_on_after(timeout):
            if (data := await _content(download, folder)) is None:
                why = f"it is over {MAX_DOWNLOAD_BYTES:,} bytes"
            else:
                return f"Downloaded {name!r}, {len(data):,} bytes: {_store(data, name, ctx)}."
    except (Error, CapExceeded) as error:
        why = str(error).partition("\n")[0]
    finally:
        with anyio.move_on_after(1, shield=True), suppress(Error):
            await download.cancel()
            await download.delete()
    return f"The download of {name!r} was not kept: {why.rstrip('.')}."


async def _content(download: "Download", folder: Path) -> bytes | None:
    """The download's bytes, or `None` as soon as it is too large, before it can fill the disk."""
    while True:  # until it ends, or the caller's time is up
        with anyio.move_on_after(0.05):
            path = anyio.Path(await download.path())
            break
        if await anyio.to_thread.run_sync(_has_oversize_part, folder):
            return None
    return None if (await path.stat()).st_size > MAX_DOWNLOAD_BYTES else await path.read_bytes()


def _has_oversize_part(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        return any(p.stat().st_size > MAX_DOWNLOAD_BYTES for p in folder.glob("*.crdownload"))
    return False


def _store(data: bytes, name: str, ctx: Context) -> str:
    """An image or a PDF is shown to the model, and text can be read. The rest can be passed on."""
    if File(data).media_type:
        with suppress(SchemaViolation, CapExceeded):
            return f"artifact {ctx.artifacts.put(File(data, name)).id}"
    with suppress(UnicodeDecodeError):
        return f"artifact {ctx.artifacts.put(data.decode()).id}"
    kind = mimetypes.guess_type(name)[0] or _ANY_BYTES
    stored = ctx.artifacts.put(f"data:{kind};base64,{b64encode(data).decode()}")
    return f"artifact {stored.id}, which is not text, and is kept as a data URL"


def upload_of(value: str, ctx: Context) -> "FilePayload":
    """Make a file from "ID" or "ID NAME", where ID is an artifact's. No path can be named."""
    id, _, name = value.strip().partition(" ")
    try:
        text = ctx.artifacts[id]
    except NotFound:
        raise ToolFailed(
            f"There is no artifact {id[:40]!r}. A file is given as its artifact's id, and then "
            "any name for it, as in '0123456789ab report.csv'."
        ) from None
    if packed := _DATA_URL.fullmatch(text):
        kind, data = packed[1], b64decode(packed[2] + "==")
    else:
        kind, data = mimetypes.guess_type(name)[0] or "text/plain", text.encode(errors="replace")
    attachment = ctx.artifacts.attachment(id)
    fallback = (attachment and attachment.name) or f"file{mimetypes.guess_extension(kind) or ''}"
    return {"name": name.strip() or fallback, "mimeType": kind, "buffer": data}
