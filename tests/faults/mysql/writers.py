"""The live site's own writes, to the tables that the operations write to and alter."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pymysql

# Every row of theirs has a cell that starts so.
MARK = "live-"
PAUSE = 0.015
CONNECTION_LOST = {2003, 2006, 2013}


def comment(cursor, text):
    """A transaction, which also writes to a row whose title the operations change."""
    cursor.execute("BEGIN")
    cursor.execute(
        "INSERT INTO wp_comments (comment_post_ID, comment_content) VALUES (1, %s)",
        text,
    )
    key = cursor.lastrowid
    cursor.execute("UPDATE wp_posts SET comment_count = comment_count + 1 WHERE ID = 1")
    cursor.execute("COMMIT")
    return key


def order(cursor, text):
    cursor.execute("INSERT INTO wp_orders (buyer) VALUES (%s)", text)
    return cursor.lastrowid


def option(cursor, text):
    """As WordPress adds one. Its name lies next to one that the operations lock."""
    cursor.execute(
        "INSERT INTO wp_options (option_name, option_value) VALUES (%s, 'on') "
        "ON DUPLICATE KEY UPDATE option_value = 'on'",
        text,
    )
    return cursor.lastrowid


WRITES = {"wp_comments": comment, "wp_orders": order, "wp_options": option}


class Writers:
    """Two connections, which take turns at the kinds of write. Neither retries."""

    def __init__(self, server):
        self.server, self.stopping = server, threading.Event()
        # By their text: the table and the ID of each write that was acknowledged.
        self.acknowledged = {}
        # Those that met the server's death may be there or not.
        self.doubtful, self.failures = set(), []

    def __enter__(self):
        self.pool = ThreadPoolExecutor()
        self.running = [self.pool.submit(self.run, it) for it in (0, 1)]
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.stopping.set()
        self.pool.shutdown()
        for writer in self.running:
            writer.result()

    def run(self, number):
        cursor, opened, turn = None, None, number
        while not self.stopping.wait(PAUSE):
            epoch, turn = self.server.epoch, turn + 1
            if epoch % 2:
                continue
            table = list(WRITES)[turn % len(WRITES)]
            text = f"{MARK}{number}-{turn}"
            try:
                if opened != epoch:
                    cursor, opened = self.server.connect().cursor(), epoch
                self.acknowledged[text] = (table, WRITES[table](cursor, text))
            except pymysql.Error as error:
                if error.args[0] in CONNECTION_LOST and self.server.epoch != epoch:
                    self.doubtful.add(text)
                else:
                    self.failures.append(f"{table}: {error!r}")
                    break
        if cursor and cursor.connection.open:
            cursor.connection.close()
