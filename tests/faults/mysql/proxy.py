"""Stands between forkpress and the server, and lets a fault strike at any statement."""

import re
import select
import socket
import threading
from collections import Counter

QUERY, PREPARE, EXECUTE = 0x03, 0x16, 0x17
LOGIN = "(login)"


def packets(buffer):
    """Takes the whole packets out of `buffer`."""
    while len(buffer) >= (size := 4 + int.from_bytes(buffer[:3], "little")):
        yield bytes(buffer[:size])
        del buffer[:size]


def shape(sql):
    """Without what differs from one run to the next."""
    return re.sub(r"[0-9a-f]{16}|\d+", "N", " ".join(sql.decode().split()))


class Proxy:
    def __init__(self, path, upstream):
        self.upstream, self.lock, self.threads = upstream, threading.Lock(), []
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()
        self.watch(None, None)
        threading.Thread(target=self.accept, daemon=True).start()

    def watch(self, point, strike):
        """At `point`, a statement and its number, `strike` takes over the connection."""
        self.point, self.strike = point, strike
        self.seen, self.counts = [], Counter()

    def drain(self):
        """Waits until each connection of a process that has ended is closed."""
        while self.threads:
            self.threads.pop().join()

    def accept(self):
        while True:
            client = self.listener.accept()[0]
            thread = threading.Thread(target=self.serve, args=[client], daemon=True)
            thread.start()
            self.threads.append(thread)

    def serve(self, client):
        with client, socket.socket(socket.AF_UNIX) as server:
            try:
                server.connect(self.upstream)
                self.relay(client, server)
            except (ConnectionError, FileNotFoundError):
                pass  # One end has been killed, and the other now learns of it.

    def is_struck(self, statement):
        with self.lock:
            self.counts[statement] += 1
            self.seen.append((statement, self.counts[statement]))
            return self.seen[-1] == self.point

    def relay(self, client, server):
        buffer, prepared, preparing, is_new = bytearray(), {}, None, True
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(1 << 16)):
                return
            if source is server:
                if preparing:
                    prepared[data[5:9]], preparing = preparing, None
                client.sendall(data)
                continue
            buffer += data
            for packet in packets(buffer):
                command = packet[4] if packet[3] == 0 else None
                statement, is_new = LOGIN if is_new else None, False
                if command == PREPARE:
                    preparing = shape(packet[5:])
                elif command == QUERY:
                    statement = shape(packet[5:])
                elif command == EXECUTE:
                    statement = prepared[packet[5:9]]
                if statement and self.is_struck(statement):
                    return self.strike(server, packet)
                server.sendall(packet)
