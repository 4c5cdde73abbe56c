"""Connects the host to the program's servers, for a later call or a published port."""

import os

import gb_channel as channel
import gb_direct as direct
import gb_relay as relay

LISTENING = b"0A"


def on_open(stream: int, opening: bytes) -> None:
    if opening == b"ports":
        channel.send(b"Y", b" ".join(b"%d" % port for port in own_ports()), stream)
    elif not relay.is_full() and (sock := direct.connect_inside(int(opening))):
        relay.End(sock, stream).connect_to_host(direct=True, kind=b"Y")
        return
    channel.send(b"C", b"", stream)


def own_ports() -> "set[int]":
    """Returns the ports on which the program listens."""
    ours = {b"%d" % os.fstat(fd).st_ino for fd in relay.listeners}
    table = channel.read_file("/proc/net/tcp") + channel.read_file("/proc/net/tcp6")
    rows = [row for row in map(bytes.split, table.splitlines()) if len(row) > 9]
    return {int(row[1][-4:], 16) for row in rows if row[3] == LISTENING and row[9] not in ours}
