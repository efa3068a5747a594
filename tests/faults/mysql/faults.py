"""What can go wrong while a command runs."""

import contextlib
import re
import socket
import time
from dataclasses import dataclass

from oracle import AUTO, KILLED, ensure, succeeds

# Each kind with its share of a campaign, in hundredths.
SHARES = {
    "failpoint-kill": 12,
    "failpoint-error": 6,
    "kill-before": 10,
    "kill-during": 4,
    "kill-after": 10,
    "kill-late": 3,
    "kill-unnoticed": 1,
    "cut-before": 19,
    "cut-after": 19,
    "cut-late": 4,
    "server-before": 4,
    "server-during": 4,
    "server-after": 4,
}
WRITE = re.compile("(INSERT|UPDATE|DELETE|REPLACE|COMMIT|CREATE|ALTER|RENAME|DROP)")


@dataclass
class Fault:
    scene: object
    kind: str
    # A failpoint's name or a statement, and which pass of it.
    point: tuple

    def __str__(self):
        return f"{self.scene.name} {self.kind} at {self.point[1]} of {self.point[0]}"

    def is_at_a_write(self):
        return bool(WRITE.match(self.point[0]))

    def is_of_interest(self):
        if self.kind == "kill-unnoticed":
            return "NOWAIT" in self.point[0] and not self.scene.is_recovery
        return "late" not in self.kind or self.is_at_a_write()

    def run(self, stage, delay):
        """The command's answer, or `None` if it never came to the point."""
        victim, moment = self.kind.split("-")
        if victim == "failpoint":
            answer = at_failpoint(stage, self.scene.command, self.point, moment)
            return answer if answer.code != 0 or "failpoint" in answer.stdout else None
        held = []

        def strike(server, packet):
            if moment in ("late", "unnoticed"):
                held.append((server.dup(), packet))
            elif moment != "before":
                server.sendall(packet)
                time.sleep(delay) if moment == "during" else server.recv(1)
            if victim == "kill":
                stage.process.kill()
            elif victim == "server":
                stage.server.kill()

        stage.proxy.watch(self.point, strike)
        answer = stage.run(self.scene.command)
        has_fired = self.point in stage.proxy.seen
        stage.proxy.watch(None, None)
        if has_fired and victim == "kill":
            ensure(answer.code == KILLED, f"it was not killed: {answer}")
        for server, packet in held:
            try:
                # The server has not missed the dead process, and must not make anyone wait for it.
                if victim == "kill":
                    succeeds(stage, AUTO)
                if moment == "unnoticed":
                    answer = stage.run(self.scene.command)
                    ensure(answer.code == 0, f"a retry gives {answer}")
            finally:
                deliver(server, packet)
        return answer if has_fired else None


def deliver(server, packet):
    """A statement that the network held up reaches the server after all."""
    # forkpress may have had the server end that connection.
    with server, contextlib.suppress(ConnectionError):
        server.sendall(packet)
        server.recv(1)
        server.shutdown(socket.SHUT_WR)
        while server.recv(1 << 16):
            pass


def at_failpoint(stage, command, point, action):
    return stage.run(
        command,
        FORKPRESS_TEST_FAILPOINT="{}@{}".format(*point),
        FORKPRESS_TEST_FAILPOINT_ACTION=action,
    )


def all_of(scene):
    for kind in SHARES:
        points = scene.failpoints if "failpoint" in kind else scene.statements
        faults = (Fault(scene, kind, point) for point in points)
        yield from (it for it in faults if it.is_of_interest())
