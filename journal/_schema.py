"""The journal's tables, defined as the steps from each format to the next.

A new journal takes every step, so it cannot differ from an upgraded one. Never change the step of a
released format. Code that lists, reads or prunes sessions must also work on the previous format,
because a journal is upgraded only at its first write.
"""

from weir.bus.errors import JournalError

from ._database import Database, Transaction, damaged

_FORMAT_1 = (
    "CREATE TABLE weir_sessions (id TEXT PRIMARY KEY, owner TEXT NOT NULL, status TEXT NOT NULL, "
    "updated DOUBLE PRECISION NOT NULL, info TEXT NOT NULL, attempt BIGINT NOT NULL DEFAULT 0)",
    "CREATE TABLE weir_rows (session TEXT NOT NULL, part TEXT NOT NULL, position INTEGER NOT NULL, "
    "sealed INTEGER NOT NULL, checksum BIGINT NOT NULL, data {blob} NOT NULL, "
    "PRIMARY KEY (session, part, position))",
    "CREATE INDEX weir_sessions_by_status ON weir_sessions (status)",
)

_FORMAT_2 = (
    # Weir 0.1 checks the format only when it opens a journal, but it names this column whenever it
    # claims or writes a session. The rename therefore stops any 0.1 process that is still running.
    "ALTER TABLE weir_sessions RENAME COLUMN owner TO owned_by",
    # `_leases` explains these two.
    "ALTER TABLE weir_sessions ADD COLUMN holder TEXT",
    "ALTER TABLE weir_sessions ADD COLUMN due DOUBLE PRECISION",
    "CREATE INDEX weir_sessions_by_due ON weir_sessions (due) WHERE due IS NOT NULL",
    # How often notes have been added from outside, which the session's owner watches.
    "ALTER TABLE weir_sessions ADD COLUMN additions BIGINT NOT NULL DEFAULT 0",
    # The ids of one caller's sessions share their first 24 characters.
    "CREATE INDEX weir_sessions_by_caller ON weir_sessions (substr(id, 1, 24))",
    # Scoped records, which outlive a session. `_records` reads and writes them.
    "CREATE TABLE weir_records (scope TEXT NOT NULL, name TEXT NOT NULL, checksum BIGINT, "
    "data {blob}, ended INTEGER, session TEXT, detail {blob}, updated DOUBLE PRECISION, "
    "PRIMARY KEY (scope, name))",
    "CREATE INDEX weir_records_unended ON weir_records (scope, updated) WHERE ended = 0",
    "CREATE INDEX weir_records_by_session ON weir_records (session) WHERE detail IS NOT NULL",
    # Marking the waiting sessions as due makes a server open each of them once, which records when
    # its questions expire.
    "UPDATE weir_sessions SET due = 0 WHERE status = 'waiting' AND EXISTS "
    "(SELECT 1 FROM weir_rows WHERE session = id AND part = 'note letter 1')",
)

_STEPS = (_FORMAT_1, _FORMAT_2)
FORMAT = len(_STEPS)
"""The current format. Add a step whenever the last release could misread a new journal."""


def format_of(tx: Transaction, name: str) -> int:
    [(version,)] = tx.run("SELECT max(version) FROM weir_format")
    if not isinstance(version, int):
        raise damaged(name, "it has no format version")
    if version > FORMAT:
        raise JournalError(
            f"The journal {name} is of format {version}, and this Weir reads up to {FORMAT}. "
            "It has been left as it is. Upgrade Weir."
        )
    return version


def upgrade(database: Database) -> None:
    """Take the steps that are missing, all or none. Another process may just have taken them."""
    with database.migration() as tx:
        tx.run("CREATE TABLE IF NOT EXISTS weir_format (version INTEGER PRIMARY KEY)")
        if not tx.run("SELECT version FROM weir_format"):
            tx.run("INSERT INTO weir_format VALUES (0)")
        for step in _STEPS[format_of(tx, database.name) :]:
            for statement in step:
                tx.run(statement.format(blob=database.blob))
        tx.run("UPDATE weir_format SET version = ?", FORMAT)
