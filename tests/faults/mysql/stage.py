"""A live site and its project, always at the same place, with a proxy before the server."""

import json
import os
import subprocess
from dataclasses import dataclass

import folders
from proxy import Proxy

# In seconds. A command that takes longer has hung.
PATIENCE = 120


@dataclass
class Answer:
    code: int
    stdout: str
    stderr: str

    def data(self):
        return json.loads(self.stdout)["data"]

    def __str__(self):
        return (
            f"exit {self.code}: {' '.join((self.stdout or self.stderr).split())[:700]}"
        )


class Stage:
    def __init__(self, folder, server, binary):
        self.server, self.binary, self.root = server, binary, folder / "stage"
        self.site, self.project = self.root / "site", self.root / "project"
        self.socket = folder / "proxy"
        self.proxy = Proxy(self.socket, server.socket)
        self.process = None
        self.root.mkdir()

    def run(self, command, **variables):
        self.process = subprocess.Popen(
            [self.binary, "--json", *command.split()],
            cwd=self.project,
            # PHP needs no extension for the config, and starts much sooner without them.
            env=os.environ | {"PHP_INI_SCAN_DIR": ""} | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        try:
            stdout, stderr = self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        self.proxy.drain()
        return Answer(self.process.returncode, stdout, stderr)

    def save(self):
        return folders.read(self.root), self.server.tables()

    def restore(self, saved):
        folders.restore(self.root, saved[0])
        self.server.restore(saved[1])
