"""Waits until this Pod is cut off from its cluster, says so, and then becomes the command in its arguments.

It reads one line, of "HOST PORT" pairs with commas between, and answers with "closed" or "open HOST:PORT".
"""

import os
import socket
import sys
import time

# A NetworkPolicy drops packets without a word, so only a run of attempts that all fail shows that it holds.
ROUND_SECONDS, QUIET_ROUNDS = 0.2, 5
# A network plugin takes a moment to learn of a new Pod.
PATIENCE_SECONDS = 10


def attempt(host: str, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    connection.setblocking(False)
    connection.connect_ex((host, port))
    return connection


def peer(connection: socket.socket) -> str:
    try:
        return "{}:{}".format(*connection.getpeername())
    except OSError:
        return ""


def first_reachable(targets: "list[tuple[str, int]]") -> str:
    """Returns a target that took a connection, or nothing if none did in all the rounds."""
    attempts: list[socket.socket] = []
    try:
        for _ in range(QUIET_ROUNDS):
            attempts += [attempt(*target) for target in targets]
            time.sleep(ROUND_SECONDS)
            for connection in attempts:
                if reached := peer(connection):
                    return reached
        return ""
    finally:
        for connection in attempts:
            connection.close()


def main() -> None:
    targets = [(os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"]))]
    targets += [(host, int(port)) for host, port in map(str.split, input().split(","))]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while reached := first_reachable(targets):
        if time.monotonic() > deadline:
            print("open", reached, flush=True)
            input()  # A node may drop the output of a process that exits at once.
            sys.exit(1)
    print("closed", flush=True)
    os.execvp(sys.argv[1], sys.argv[1:])


main()
