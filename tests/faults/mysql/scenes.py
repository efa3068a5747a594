"""What the faults are applied to: a small site, two merges, their undos, and recoveries."""

import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from faults import at_failpoint
from oracle import (
    AUTO,
    BACK,
    FINISH,
    KILLED,
    MERGE,
    Violation,
    ensure,
    look,
    succeeds,
    unlike,
)

UNDO = "branch undo"
KEY = "bigint unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY"
TEXT = "varchar(100) NOT NULL DEFAULT ''"
TABLES = f"""
CREATE TABLE wp_options (option_id {KEY}, option_name {TEXT} UNIQUE, option_value longtext NOT NULL)
CREATE TABLE wp_posts (ID {KEY}, post_title {TEXT}, comment_count bigint NOT NULL DEFAULT 0)
CREATE TABLE wp_comments (comment_ID {KEY}, comment_post_ID bigint unsigned NOT NULL, comment_content {TEXT}, KEY (comment_post_ID))
CREATE TABLE wp_orders (id {KEY}, buyer {TEXT})
CREATE TABLE wp_old (id {KEY}, note {TEXT})
INSERT INTO wp_options VALUES (1, 'home', 'http://site.invalid'), (2, 'active_plugins', 'a:0:{{}}'), (3, 'live-option', 'on')
INSERT INTO wp_posts VALUES (1, 'First', 1), (2, 'Second', 0), (3, 'Third', 0)
INSERT INTO wp_comments VALUES (1, 1, 'live-comment')
INSERT INTO wp_orders VALUES (1, 'live-order'), (2, 'Ann')
INSERT INTO wp_old VALUES (1, 'kept for an undo')
"""
CONFIG = """<?php
define('DB_NAME', 'wordpress');
define('DB_USER', 'wp');
define('DB_PASSWORD', '{password}');
define('DB_HOST', 'localhost:{socket}');
define('DB_CHARSET', 'utf8mb4');
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
"""
FILES = {
    "wp-load.php": "<?php",
    "wp-settings.php": "<?php require ABSPATH . WPINC . '/version.php';",
    "edited.txt": "old",
    "gone/file.txt": "old",
    "wp-content/uploads/swapped.jpg": "old",
    "wp-content/plugins/index.php": "<?php",
}
# No WordPress can start in this site, and no web server has its code.
SETTINGS = (
    "lock_timeout = '2s'\n[hooks]\nboot_check = false\n[caches]\nopcache = false\n"
)


@dataclass
class Work:
    statements: list
    # `None` deletes.
    files: dict
    # Queries with their answers after the merge, so that the new state is not taken on trust.
    proofs: dict
    # The failpoint to kill it at and the recovery, for the merge and for its undo.
    crashes: tuple


WORKS = {
    "rows": Work(
        [
            "UPDATE wp_posts SET post_title = 'Edited' WHERE ID = 1",
            "DELETE FROM wp_posts WHERE ID = 2",
            "INSERT INTO wp_posts (post_title, comment_count) VALUES ('New', 1)",
            (
                "INSERT INTO wp_comments (comment_post_ID, comment_content) "
                "SELECT ID, 'Nice' FROM wp_posts WHERE post_title = 'New'"
            ),
            "INSERT INTO wp_orders (buyer) VALUES ('Bob'), ('Cy')",
            "INSERT INTO wp_options (option_name, option_value) VALUES ('limit', '5')",
            "UPDATE wp_options SET option_value = 'a:1:{i:0;s:7:\"a/a.php\";}' WHERE option_id = 2",
        ],
        {
            "edited.txt": "new",
            "gone": None,
            "wp-content/uploads/swapped.jpg": "new",
            "wp-content/plugins/a/a.php": "<?php",
        },
        {
            "SELECT post_title FROM wp_posts ORDER BY ID": ["Edited", "Third", "New"],
            "SELECT post_title FROM wp_posts JOIN wp_comments ON ID = comment_post_ID "
            "WHERE comment_content = 'Nice'": ["New"],
            "SELECT buyer FROM wp_orders WHERE id > 1 ORDER BY id": [
                "Ann",
                "Bob",
                "Cy",
            ],
            "SELECT option_value FROM wp_options WHERE option_id NOT IN (1, 3) ORDER BY option_id": [
                'a:1:{i:0;s:7:"a/a.php";}',
                "5",
            ],
        },
        (
            [
                ("after-file-op", AUTO),
                ("after-file-op", BACK),
                ("after-early-file-op", FINISH),
            ],
            [("after-file-op", BACK)],
        ),
    ),
    "schema": Work(
        [
            f"CREATE TABLE wp_new (id {KEY}, note {TEXT})",
            "INSERT INTO wp_new (note) VALUES ('made')",
            "ALTER TABLE wp_orders ADD COLUMN coupon varchar(20) DEFAULT 'none'",
            "ALTER TABLE wp_orders ADD KEY by_buyer (buyer)",
            "UPDATE wp_orders SET coupon = 'half' WHERE id = 2",
            "DROP TABLE wp_old",
        ],
        {"edited.txt": "new"},
        {
            "SHOW TABLES LIKE 'wp%'": [
                "wp_comments",
                "wp_new",
                "wp_options",
                "wp_orders",
                "wp_posts",
            ],
            "SELECT note FROM wp_new": ["made"],
            "SELECT coupon FROM wp_orders ORDER BY id": ["none", "half"],
            "SELECT id FROM wp_orders FORCE INDEX (by_buyer) WHERE buyer = 'Ann'": [2],
        },
        (
            [
                ("before-target-db-commit", AUTO),
                ("after-target-db-commit", AUTO),
                ("after-journal-write", FINISH),
                ("before-metadata-commit", BACK),
            ],
            [("before-target-db-commit", AUTO), ("after-target-db-commit", AUTO)],
        ),
    ),
}


class Scene:
    """A command, the stage as it finds it, and what an undisturbed run of it passes and leaves."""

    def __init__(self, stage, name, command, parent=None):
        self.name, self.command, self.start = name, command, stage.save()
        self.is_recovery = parent is not None
        self.operation = parent.command if parent else command
        before, self.written = look(stage)
        stage.proxy.watch(None, None)
        answer = stage.run(f"-vvv {command}")
        ensure(answer.code == 0, f"{name} gives {answer}")
        self.statements, self.end = list(stage.proxy.seen), look(stage)[0]
        passes = Counter(re.findall(r"passing the failpoint ([\w-]+)", answer.stderr))
        self.failpoints = [(it, nth + 1) for it in passes for nth in range(passes[it])]
        ensure(self.statements and self.failpoints, f"nothing can disturb {name}")
        self.old, self.new = (parent.old, parent.new) if parent else (before, self.end)


def write(folder, files):
    for path, text in files.items():
        if text is None:
            shutil.rmtree(folder / path)
        else:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)


def branched(stage, driver):
    config = CONFIG.format(password=stage.server.password, socket=stage.socket)
    write(stage.site, FILES | {"wp-config.php": config})
    write(stage.project, {".forkpress/config.toml": SETTINGS})
    for statement in TABLES.strip().splitlines():
        stage.server.query(statement)
    succeeds(stage, f"init --live {stage.site} --sqlite-plugin {driver}")
    succeeds(stage, "branch create work")
    return stage.save()


def recovery(stage, scene, point, command):
    stage.restore(scene.start)
    answer = at_failpoint(stage, scene.command, (point, 1), "kill")
    ensure(answer.code == KILLED, f"{scene.name} never comes to {point}: {answer}")
    way = {AUTO: "auto", BACK: "back", FINISH: "finish"}[command]
    made = Scene(stage, f"{scene.name}/{point}/{way}", command, scene)
    passes = [name for name, _ in scene.failpoints]
    has_committed = passes.index(point) >= passes.index("after-target-db-commit")
    is_forward = command == FINISH or command == AUTO and has_committed
    wrong = unlike(made.end, scene.new if is_forward else scene.old)
    ensure(not wrong, f"{made.name} ends wrong in {wrong}")
    return made


def scenes(stage, driver, object_to):
    """A recovery that goes wrong undisturbed is for `object_to`, and the others go on."""
    start, branch = branched(stage, driver), stage.project / "work"
    for name, work in WORKS.items():
        stage.restore(start)
        edit = [
            Path(__file__).with_name("edit.php"),
            driver,
            branch / "wp-content/database/.ht.sqlite",
        ]
        subprocess.run(["php", *edit, *work.statements], check=True)
        write(branch, work.files)
        # The driver's ALTER TABLE loses the table's band.
        succeeds(stage, "integrity repair")
        merge = Scene(stage, f"merge-{name}", MERGE)
        for query, wanted in work.proofs.items():
            found = [row[0] for row in stage.server.query(query)]
            ensure(found == wanted, f"after {merge.name}, `{query}` gives {found}")
        for path, text in work.files.items():
            found = merge.new[path][1].decode() if path in merge.new else None
            ensure(found == text, f"after {merge.name}, {path} is {found}")
        undo = Scene(stage, f"undo-{name}", UNDO)
        left = unlike(undo.new, merge.old)
        ensure(left == ["completed runs"], f"{undo.name} leaves {left}")
        for scene, crashes in zip((merge, undo), work.crashes, strict=True):
            yield scene
            for crash in crashes:
                try:
                    yield recovery(stage, scene, *crash)
                except Violation as violation:
                    object_to(violation)
