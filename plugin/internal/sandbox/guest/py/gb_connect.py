"""Deals with a connect that gb_filter has stopped: asks the host, and then gives the call something to connect to."""

import _socket
import _struct
import errno
import fcntl
import os
import sys

import gb_channel as channel
import gb_direct as direct
import gb_relay as relay
import gb_stopped as stopped

ADD_DESCRIPTOR, ADDITION, AT_THIS_NUMBER = 0x40182103, _struct.Struct("QIIII"), 1
IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
REMEMBERED = 4096

# The inodes of the sockets that have been served. Some clients connect again to learn how the first call went.
served: "dict[int, None]" = {}


def destination(call: stopped.Call) -> "tuple[str, int] | None":
    data = call.read(call.arguments[1], 24)
    family, port = int.from_bytes(data[:2], sys.byteorder), int.from_bytes(data[2:4], "big")
    if family == _socket.AF_INET:
        address = _socket.inet_ntoa(data[4:8])
    elif family != _socket.AF_INET6 or len(data) < 24:
        return None
    elif data[8:20] == IPV4_IN_IPV6:
        address = _socket.inet_ntoa(data[20:])
    else:
        address = _socket.inet_ntop(_socket.AF_INET6, data[8:])
    return ({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address), port) if port else None


def consider(call: stopped.Call) -> None:
    link = f"/proc/{call.thread}/fd/{call.arguments[0] & 0xFFFFFFFF}"
    try:
        place = destination(call)
        is_tcp = place is not None and os.getxattr(link, "system.sockprotoname").startswith(b"TCP")
        inode = os.stat(link).st_ino
    except OSError:
        is_tcp = False
    if not (place and is_tcp) or inode in served:
        call.answer()
    elif not place[0].startswith(direct.NAMED) and direct.program_listens(*place):
        channel.send(b"L", b"%d" % place[1])
        call.answer()
    elif relay.is_full():
        channel.send(b"n", b"sandbox: a program can have %d connections out at once" % relay.MAX_CONNECTIONS)
        call.answer(errno.ENOBUFS)
    else:
        relay.ask(direct.opening(place), lambda end, reply: on_reply(call, place, inode, end))


def on_reply(call: stopped.Call, place: "tuple[str, int]", inode: int, end: relay.End) -> None:
    if not end.open or not call.is_waiting():
        end.close()
        call.answer(errno.ECONNREFUSED)
        return
    try:
        direct.expect(place, end)
    except OSError:
        # The sandbox lacks the address, or one of the program's servers has the port on every address.
        try:
            remember(replace_socket(call, end))
        except OSError:
            end.close()
            direct.report_unroutable(place)
            call.answer(errno.ENETUNREACH)
        return
    remember(inode)
    call.answer()


def remember(inode: int) -> None:
    served[inode] = None
    if len(served) > REMEMBERED:
        del served[next(iter(served))]


def replace_socket(call: stopped.Call, end: relay.End) -> int:
    """Ends the call with a socket that is connected to end in the place of the program's, and returns its inode."""
    number = call.arguments[0] & 0xFFFFFFFF
    facts = channel.read_file(f"/proc/{call.thread}/fdinfo/{number}")
    flags = int(facts.partition(b"flags:")[2].partition(b"\n")[0] or b"0", 8)
    listener, theirs = _socket.socket(), _socket.socket()
    try:
        listener.bind(("127.0.0.1", 0))
        listener.listen(1)
        theirs.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        theirs.connect(listener.getsockname())
        theirs.setblocking(not flags & os.O_NONBLOCK)
        if not (ours := relay.accept(listener)):
            raise ConnectionError
        end.attach(ours)
        addition = ADDITION.pack(call.id, AT_THIS_NUMBER, theirs.fileno(), number, flags & os.O_CLOEXEC)
        fcntl.ioctl(call.listener, ADD_DESCRIPTOR, addition)
        fcntl.ioctl(call.listener, stopped.SEND, stopped.RESPONSE.pack(call.id, 0, 0, 0))
        return os.fstat(theirs.fileno()).st_ino
    finally:
        listener.close()
        theirs.close()
