"""The one judge of every disturbed run. It reads the site itself, and never uses forkpress's diff."""

import re
import signal
import sqlite3
from collections import Counter
from contextlib import closing

import folders
from writers import MARK, WRITES

MERGE = "merge work --into main"
AUTO = "recover-crash --auto"
BACK = "recover-crash --restore-target-db --restore-files"
FINISH = "recover-crash --finish"
KILLED, PENDING = -signal.SIGKILL, 4
WITNESS = "_forkpress_witness"
COMPLETED = "SELECT count(*) FROM runs WHERE body ->> 'status' = 'completed'"


class Violation(Exception):
    pass


def ensure(holds, message):
    if not holds:
        raise Violation(message)


def succeeds(stage, command):
    answer = stage.run(command)
    ensure(answer.code == 0, f"`{command}` gives {answer}")
    return answer.data()


def essence(definition):
    """Without the counter, which only rises, and the columns' order, which an undo may change."""
    charset, collation = re.search(r"CHARSET=(\w+) COLLATE=(\w+)", definition).groups()
    # MySQL repeats the table's own collation for a column that was made with it named.
    noise = rf" AUTO_INCREMENT=\d+|( CHARACTER SET {charset})? COLLATE {collation}\b|,$"
    return sorted(re.sub(noise, "", line) for line in definition.splitlines())


def look(stage):
    """All that a user can tell apart; and apart from that, the rows of the site's writers."""
    world, written = {}, []
    for table, (definition, rows) in stage.server.tables().items():
        if table == WITNESS:
            continue
        world[f"definition of {table}"] = essence(definition)
        columns = re.findall(r"^  `(\w+)`", definition, re.MULTILINE)
        own, remainders = [], set()
        for row in (dict(zip(columns, row, strict=True)) for row in rows):
            marked = [name for name, it in row.items() if str(it).startswith(MARK)]
            if table == "wp_posts" and row["ID"] == 1:
                counted = row.pop("comment_count")
            if table in WRITES and marked:
                written.append((row.pop(marked[0]), (table, row.pop(columns[0]))))
                remainders.add(repr(sorted(row.items())))
            else:
                own.append(repr(sorted(row.items())))
        # The writers' rows are alike but for their IDs and texts, and the site starts with one.
        world[f"rows of {table}"] = sorted(own), sorted(remainders)
    comments = sum(table == "wp_comments" for _, (table, _) in written)
    world["comments that are not counted"] = comments - counted
    world |= folders.read(stage.site)
    metadata = stage.project / ".forkpress/metadata.sqlite"
    with closing(sqlite3.connect(metadata)) as connection:
        world["completed runs"] = connection.execute(COMPLETED).fetchone()
    return world, written


def unlike(ours, theirs):
    return sorted(it for it in ours | theirs if ours.get(it) != theirs.get(it))


def check_writes(writers, found, earlier):
    ensure(not writers.failures, f"a write of the site failed: {writers.failures}")
    wanted = Counter([*earlier, *writers.acknowledged.items()])
    lost, extra = wanted - Counter(found), Counter(found) - wanted
    ensure(not lost, f"an acknowledged write is lost: {list(lost)}")
    texts = [text for text, _ in extra.elements()]
    is_explained = len(texts) == len(writers.doubtful.intersection(texts))
    ensure(is_explained, f"nobody wrote {texts}")


def recover(stage, scene, answer, recovery):
    """The states that may be there now, and whether a run was pending."""
    ensure(answer.code in (0, 1, PENDING, KILLED), f"it ends with exit {answer.code}")
    if stage.server.is_down():
        # The witness cannot be read, so a pending run must stay so.
        blind = stage.run(AUTO)
        is_idle = blind.code == 0 and not blind.data()["settled"]
        ensure(
            is_idle or blind.code in (1, PENDING),
            f"with no server, recovery gives {blind}",
        )
        stage.server.revive()
    states = [scene.old, scene.new]
    if answer.code == 0:
        states = [scene.end]
    elif answer.code == 1 and not scene.is_recovery:
        states = [scene.old]
    report = stage.run("recover-crash")
    if report.code != PENDING:
        ensure(report.code == 0, f"there is no report: {report}")
        ensure(
            not succeeds(stage, AUTO)["settled"], "a run was pending, and not reported"
        )
        return states, False
    ensure(len(states) == 2, f"exit {answer.code}, yet a run is pending")
    blocked = stage.run(MERGE)
    ensure(blocked.code == PENDING, f"a merge is not blocked: {blocked}")
    (run,) = succeeds(stage, recovery)["settled"]
    is_completed = run["status"] == "completed"
    ensure(
        recovery != (BACK if is_completed else FINISH),
        f"`{recovery}` went the other way",
    )
    return [scene.new if is_completed else scene.old], True


def judge(stage, scene, writers, answer, recovery):
    """Judges the stage after `scene.command` ended with `answer`. Returns how it turned out."""
    states, was_pending = recover(stage, scene, answer, recovery)
    writers.stop()
    now, written = look(stage)
    ensure(
        now in states,
        f"pending: {was_pending}; unlike the old state in {unlike(now, scene.old)}, "
        f"and the new in {unlike(now, scene.new)}",
    )
    check_writes(writers, written, scene.written)
    if now == scene.old:
        succeeds(stage, scene.operation)
        again, kept = look(stage)
        ensure(
            again == scene.new,
            f"a retry is unlike the new state in {unlike(again, scene.new)}",
        )
        ensure(
            Counter(kept) == Counter(written), "a retry changes the writes of the site"
        )
    check_soundness(stage)
    return ("recovered to " if was_pending else "") + (
        "old" if now == scene.old else "new"
    )


def litter(stage):
    state = stage.project / ".forkpress"
    paths = (str(it.relative_to(state)) for it in state.rglob("*") if not it.is_dir())
    return [
        it
        for it in paths
        if re.search(r"tmp|git/.*\.lock$|^(operations|candidates|saved)/", it)
    ]


def check_soundness(stage):
    if litter(stage):
        succeeds(stage, "gc")
        ensure(not litter(stage), f"left behind: {litter(stage)}")
    findings = succeeds(stage, "integrity check --full")["findings"]
    ensure(not findings, f"the audit finds {findings}")
