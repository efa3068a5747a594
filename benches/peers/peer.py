"""The peers that come as Python packages. Each command works on files in the current folder."""

import hashlib
import importlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

TABLES = "SELECT name, sql FROM {}.sqlite_schema WHERE type = 'table' AND name GLOB 'wp_*' ORDER BY 1"


def connect(path: str) -> Any:
    return importlib.import_module("sqlite3").connect(path, isolation_level=None)


def connect_dolt() -> Any:
    # It replaces the library behind sqlite3, so it has to be imported first.
    importlib.import_module("doltlite")
    return connect("dolt.db")


def timed(work: Callable[[], None]) -> None:
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start)


def digest(connection: Any) -> None:
    """Prints a hash of the typed values in WordPress's tables."""
    total = hashlib.sha256()
    for name, _ in connection.execute(TABLES.format("main")).fetchall():
        for row in connection.execute(f"SELECT * FROM {name} ORDER BY 1, 2"):
            total.update(repr(row).encode())
    print(total.hexdigest())


def dolt_import(path: str) -> None:
    dolt = connect_dolt()
    dolt.execute("ATTACH ? AS original", [path])
    for name, sql in dolt.execute(TABLES.format("original")).fetchall():
        dolt.execute(sql)
        dolt.execute(f"INSERT INTO main.{name} SELECT * FROM original.{name}")
    indexes = "SELECT sql FROM original.sqlite_schema WHERE type = 'index' AND name GLOB 'wp_*'"
    for (sql,) in dolt.execute(indexes).fetchall():
        dolt.execute(sql)
    dolt.execute("DETACH original")
    dolt.execute("SELECT dolt_commit('-A', '-m', 'base')")


def dolt_edit() -> None:
    dolt = connect_dolt()
    dolt.execute("SELECT dolt_branch('-f', 'work', 'main')")
    for branch in ["work", "main"]:
        dolt.execute("SELECT dolt_checkout(?)", [branch])
        dolt.executescript(Path(f"{branch}.sql").read_text())
        dolt.execute("SELECT dolt_commit('-A', '-m', 'edits')")


def dolt_merge() -> None:
    importlib.import_module("doltlite")
    importlib.import_module("sqlite3")
    timed(
        lambda: connect_dolt().execute("SELECT dolt_merge('work')").connection.close()
    )


def session_merge() -> None:
    apsw = importlib.import_module("apsw")

    def merge() -> None:
        source, target = apsw.Connection("source.db"), apsw.Connection("session.db")
        source.execute("ATTACH 'base.db' AS base")
        session = apsw.Session(source, "main")
        for name, _ in list(source.execute(TABLES.format("main"))):
            session.attach(name)
            session.diff("base", name)
        apsw.Changeset.apply(session.changeset(), target)
        target.close()

    timed(merge)


COMMANDS: dict[str, Callable[..., None]] = {
    "digest": lambda path: digest(connect(path)),
    "dolt-digest": lambda: digest(connect_dolt()),
    "dolt-import": dolt_import,
    "dolt-edit": dolt_edit,
    "dolt-merge": dolt_merge,
    "session-merge": session_merge,
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
