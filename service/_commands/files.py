"""The files of a message, on their way from a caller to the session's artifacts, and back.

They are left as notes, in one write with their command. The runner empties each note in the write
that stores the artifact, so the journal holds a file's bytes once.
"""

from collections.abc import Sequence
from contextlib import suppress

from weir.bus import Attachment, File, _internal
from weir.bus.errors import NotFound

from .notes import Notes
from .records import Ask, Command, command_note, file_note
from .terms import Caller


def notes_for(number: int, command: Command, files: Sequence[File]) -> dict[str, bytes]:
    """`files` are in the order of the command's attachments."""
    attachments = command.attachments if isinstance(command, Ask) else ()
    pairs = zip(attachments, files, strict=True)
    return {file_note(number, attachment.id): file.data for attachment, file in pairs}


async def left_with(notes: Notes, number: int, command: Command) -> list[File]:
    if not (isinstance(command, Ask) and command.attachments):
        return []
    names = {file_note(number, each.id): each.name for each in command.attachments}
    found = await notes.journal._store.notes(notes.session, list(names))
    return [File(found.get(note, b""), name) for note, name in names.items()]


async def fetch(notes: Notes, message: int, id: str, caller: Caller) -> File:
    """A file that was sent with a message.

    Other artifacts are not served, because a tool's files may not be meant for the caller.
    """
    command = (await notes.get({command_note(message): Command})).get(command_note(message))
    readable = isinstance(command, Ask) and command.is_shown_to(caller)
    sent: Sequence[Attachment] = command.attachments if command and readable else ()
    for attachment in (each for each in sent if each.id == id):
        with suppress(NotFound):  # the session has just been deleted
            store, note = notes.journal._store, file_note(message, id)
            # The note is read first, because the runner may move the file between the two reads.
            left = (await store.notes(notes.session, [note])).get(note)
            if data := left or await _internal.stored_file(store, notes.session, id):
                return File(data, attachment.name)
    raise NotFound(
        f"Message {message} has no stored attachment {id[:40]!r}. List the session's messages."
    )
