"""Negative controls: the oracle must object to each wrong outcome, and for the right reason."""

import time

from faults import at_failpoint
from oracle import AUTO, KILLED, Violation, ensure, judge
from stage import Answer
from writers import Writers


def after_success(harm):
    def act(stage, scene, writers):
        answer = stage.run(scene.command)
        ensure(answer.code == 0, str(answer))
        harm(stage, writers)
        return answer

    return act


def sql(statement):
    return after_success(lambda stage, _: stage.server.query(statement))


def lose_a_write(stage, writers):
    while not any(it[0] == "wp_orders" for it in list(writers.acknowledged.values())):
        ensure(not writers.failures, writers.failures)
        time.sleep(0.01)
    stage.server.query("DELETE FROM wp_orders WHERE buyer REGEXP '^live-[01]-'")


def refuse_writes(stage, writers):
    stage.server.query("RENAME TABLE wp_orders TO away")
    while not writers.failures:
        time.sleep(0.01)
    stage.server.query("RENAME TABLE away TO wp_orders")


def keep_an_old_file(stage, _):
    (stage.site / "edited.txt").write_text("old")


def claim(code, failpoint=None):
    """It ends with `code`, whatever it did."""

    def act(stage, scene, _):
        if failpoint:
            at_failpoint(stage, scene.command, (failpoint, 1), "kill")
        return Answer(code, "", "")

    return act


def lose_the_journal(stage, scene, _):
    """The rows and the files are all in, and the history does not know."""
    at_failpoint(stage, scene.command, ("before-metadata-commit", 1), "kill")
    (stage.project / ".forkpress/operations").rename(stage.root / "lost")
    (stage.project / ".forkpress/operations").mkdir()
    return Answer(KILLED, "", "")


def lose_the_work(stage, _scene, _writers):
    (stage.project / "work/edited.txt").write_text("other")
    return Answer(1, "", "")


CONTROLS = [
    (
        "merge-rows",
        sql("UPDATE wp_posts SET post_title = 'edited' WHERE ID = 1"),
        "new in ['rows of wp_posts']",
    ),
    (
        "merge-rows",
        sql("UPDATE wp_posts SET comment_count = comment_count - 1 WHERE ID = 1"),
        "new in ['comments that",
    ),
    (
        "merge-rows",
        sql("INSERT INTO wp_orders (buyer) VALUES ('live-order')"),
        "nobody wrote",
    ),
    ("merge-rows", after_success(keep_an_old_file), "new in ['edited.txt']"),
    ("merge-rows", after_success(lose_a_write), "an acknowledged write is lost"),
    ("merge-rows", after_success(refuse_writes), "a write of the site failed"),
    ("merge-rows", claim(0), "unlike the old state in []"),
    ("merge-rows", claim(1, "after-cleanup"), "and the new in []"),
    ("merge-rows", claim(1, "after-journal-write"), "yet a run is pending"),
    ("merge-rows", lose_the_journal, "new in ['completed runs']"),
    ("merge-rows", lose_the_work, "a retry is unlike the new state in ['edited.txt']"),
    (
        "merge-schema",
        sql("ALTER TABLE wp_orders DROP KEY by_buyer"),
        "new in ['definition of wp_orders']",
    ),
    (
        "merge-schema",
        sql("CREATE TABLE _forkpress_dropped_0 (a int)"),
        "new in ['definition of _forkpress",
    ),
]


def check(stage, scenes):
    by_name = {scene.name: scene for scene in scenes}
    for name, act, objection in CONTROLS:
        scene, verdict = by_name[name], "no objection"
        stage.restore(scene.start)
        with Writers(stage.server) as writers:
            answer = act(stage, scene, writers)
            try:
                judge(stage, scene, writers, answer, AUTO)
            except Violation as violation:
                verdict = str(violation)
        ensure(
            objection in verdict, f"a control wants `{objection}`, and got: {verdict}"
        )
    print(f"the oracle objects to each of {len(CONTROLS)} controls")
