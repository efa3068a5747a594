"""The campaign's own server, which it can kill, and whose database it can put back."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pymysql

SCRIPT = Path(__file__).resolve().parents[2] / "wordpress/mysql-server.sh"


class Server:
    def __init__(self, folder):
        self.folder, self.socket = folder, str(folder / "run/s")
        self.script("empty")
        lines = (folder / "server.env").read_text().splitlines()
        self.password = dict(line.split("=", 1) for line in lines)["password"]
        # It is odd from just before a kill until the server is back.
        self.epoch = 0
        self.seconds_of_the_dead = 0
        self.own = None

    def script(self, action):
        command = ["bash", SCRIPT, action, self.folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def connect(self):
        return pymysql.connect(
            unix_socket=self.socket,
            user="wp",
            password=self.password,
            database="wordpress",
            autocommit=True,
        )

    def pid(self):
        return int((self.folder / "run/pid").read_text())

    def cpu_seconds(self):
        stat = Path(f"/proc/{self.pid()}/stat").read_text().rpartition(")")[2].split()
        ticks = int(stat[11]) + int(stat[12])
        return self.seconds_of_the_dead + ticks / os.sysconf("SC_CLK_TCK")

    def is_down(self):
        return self.epoch % 2 == 1

    def kill(self):
        """Unlike the script, this is quick enough to land inside a statement."""
        self.seconds_of_the_dead, self.own = self.cpu_seconds(), None
        self.epoch += 1
        process = os.pidfd_open(self.pid())
        signal.pidfd_send_signal(process, signal.SIGKILL)
        select.select([process], [], [])
        os.close(process)

    def revive(self):
        if self.is_down():
            self.script("start")
            self.epoch += 1

    def query(self, sql, values=None):
        self.own = self.own or self.connect()
        with self.own.cursor() as cursor:
            cursor.execute(sql, values)
            return cursor.fetchall()

    def tables(self):
        """Each table's definition and rows."""
        return {
            name: (
                self.query(f"SHOW CREATE TABLE {name}")[0][1],
                self.query(f"SELECT * FROM {name}"),
            )
            for (name,) in self.query("SHOW TABLES")
        }

    def restore(self, tables):
        if names := [name for (name,) in self.query("SHOW TABLES")]:
            self.query(f"DROP TABLE {', '.join(names)}")
        for name, (definition, rows) in tables.items():
            self.query(definition)
            if rows:
                places = ", ".join(["%s"] * len(rows))
                self.query(f"INSERT INTO {name} VALUES {places}", rows)
