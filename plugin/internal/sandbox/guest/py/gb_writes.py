"""Tells the host of each path in a writable mount before a run first changes it.

A call waits while the host copies what is there. Word of a new path in a folder that the run made, or is filling,
is sent later with others, so that unpacking an archive does not wait for the host at every file.
"""

import os
import stat

import gb_channel as channel
import gb_loop as loop
import gb_network as network
import gb_refusals as refusals
import gb_stopped as stopped
import gb_watch as watch
from gb_stopped import ALTER, MAKE, MAKE_FOLDER, REMOVE, RENAME, REPLACE, WRITE, Call, Target

# A folder in which a run has made this many paths is being filled.
FILLING = 32
NEWS_DELAY, NEWS_BYTES = 0.02, 64 << 10
# A run that has changed nothing for this many seconds may be at rest. See gb_rest.
QUIET = 0.2
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
# What is done to both ends of a rename that takes everything below along.
MOVE_FOLDER = -1
# The field that announces each action. Those under "write" are the ones that can fill a disk.
FIELDS = {WRITE: b"write=", MAKE: b"write=", MAKE_FOLDER: b"write=", MOVE_FOLDER: b"move="}
FIELDS.update(dict.fromkeys((ALTER, REMOVE, RENAME, REPLACE), b"change="))

# The paths of which the host knows, and the folders in which a new one need not wait.
known: "set[bytes]" = set()
open_folders: "set[bytes]" = set()
# Those of the known paths that are no link, and have none on the way to them.
plain_files: "set[bytes]" = set()
made_in: "dict[bytes, int]" = {}
news = bytearray()
# By the number of its question: the call that waits, and the paths and folders that the answer adds to the above.
questions: "dict[int, tuple[Call | None, list[bytes], list[bytes]]]" = {}
questions_asked = 0
held: "list[Call]" = []
stirred = False


def forget() -> None:
    """Has the next change to any path announced."""
    for each in (known, open_folders, plain_files, made_in, stopped.plain_folders):
        each.clear()


def stir() -> None:
    """Notes that a change to a writable mount has just been let go on."""
    global stirred
    stirred = True
    loop.call_later(QUIET, consider_resting)


def consider_resting() -> None:
    global stirred
    if watch.confinement:
        import gb_rest

        gb_rest.look(stirred)
        stirred = False


def begin() -> bool:
    """Forgets the last run, and reports whether the host has yet to answer for this one."""
    forget()
    refusals.reported.clear()
    if watch.runs > 1:
        import gb_open_files

        for path in gb_open_files.writable_paths():
            ask(None, [b"change=" + path], [path], [])
    while held:
        consider(held.pop(0))
    return bool(questions)


def consider(call: Call) -> None:
    if call.name in ("connect", "bind") and network.takes(call):
        return
    if watch.SETTING == "connect":
        call.answer()
        return
    try:
        targets = call.targets()
    except stopped.Opaque as why:
        if watch.confinement is None:
            hold(call)
            return
        if watch.ROOTS and call.is_waiting() and b"opaque" not in known:
            known.add(b"opaque")
            channel.send(b"w", b"missed=" + os.fsencode(str(why)))
        targets = []
    if len(targets) == 1 and targets[0].path in known and targets[0].action != MAKE and watch.confinement:
        if stat.S_ISREG(targets[0].mode):
            plain_files.add(targets[0].path)
        call.answer()
        stir()
        return
    changing = changes_of(call, targets)
    if not changing:
        call.answer()
    elif watch.confinement is None:
        hold(call)
    else:
        announce(call, changing)


def hold(call: Call) -> None:
    held.append(call)
    for handler in watch.on_hold:
        handler()


def is_futile(call: Call, target: Target) -> bool:
    """Reports whether the call would change nothing there, sandbox or no sandbox."""
    if target.action == WRITE:
        if target.mode:
            return not stat.S_ISREG(target.mode) or bool(call.open_flags & os.O_EXCL)
        return not call.open_flags & os.O_CREAT and not target.missing
    if target.action in (MAKE, MAKE_FOLDER):
        return bool(target.mode)
    if target.action == REPLACE:
        flags = call.arguments[4] if call.name == "renameat2" else 0
        # mv first tries to put a file in the place of the folder that it is to go into.
        in_the_way = flags & RENAME_NOREPLACE or stat.S_ISDIR(target.mode) and has_entries(target.path)
        return bool(target.mode and in_the_way and not flags & RENAME_EXCHANGE)
    return not target.mode and not target.missing


def has_entries(folder: bytes) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError:
        return False


def changes_of(call: Call, targets: "list[Target]") -> "list[Target]":
    """Returns the targets in writable mounts, unless the call will fail."""
    for target in targets:
        if is_futile(call, target):
            return []
        moves_link_or_folder = target.action in (RENAME, REPLACE) and target.mode and not stat.S_ISREG(target.mode)
        if target.action == MAKE or moves_link_or_folder:
            stopped.plain_folders.clear()
            plain_files.clear()
    changing = []
    for target in reversed(targets):
        watched = watch.is_watched(target.path)
        if error := refusals.foresee(target, watched, watch.confinement):
            # A file that is only being given a second name is not being refused a write.
            only_linked = target.action == ALTER and len(targets) > 1
            # git tries to remove the folders above each file that it removes, and outside too a full one stays.
            full_folder = target.action == REMOVE and stat.S_ISDIR(target.mode) and has_entries(target.path)
            if watch.confinement in ("mounts", "rules") and not only_linked and not full_folder:
                refusals.report(call, target, error)
            return []
        if watched:
            changing.append(target)
    if len(targets) > 1 and targets[0].action == RENAME and any(stat.S_ISDIR(each.mode) for each in targets):
        for target in changing:
            target.action = MOVE_FOLDER
    return changing


def announce(call: Call, targets: "list[Target]") -> None:
    fields, paths, folders = [], [], []
    for target in targets:
        path, action = target.path, target.action
        if action != MOVE_FOLDER and path in known:
            continue
        if action != MOVE_FOLDER and not target.mode:
            if target.folder in open_folders:
                add_news(path, action == MAKE_FOLDER)
                continue
            made_in[target.folder] = made_in.get(target.folder, 0) + 1
            if made_in[target.folder] >= FILLING:
                fields.append(b"fill=" + target.folder)
                folders.append(target.folder)
        fields.append(FIELDS[action] + path)
        paths.append(path)
        if action == MAKE_FOLDER:
            folders.append(path)
    if fields:
        ask(call, fields, paths, folders)
    else:
        call.answer()
        stir()


def add_news(path: bytes, is_folder: bool) -> None:
    if not news:
        loop.call_later(NEWS_DELAY, send_news)
    news.extend(b"new=%b\0" % path)
    known.add(path)
    if is_folder:
        open_folders.add(path)
    if len(news) > NEWS_BYTES:
        send_news()


def send_news() -> None:
    if news:
        channel.send(b"w", bytes(news))
        news.clear()


def ask(call: "Call | None", fields: "list[bytes]", paths: "list[bytes]", folders: "list[bytes]") -> None:
    global questions_asked
    send_news()
    questions_asked += 1
    questions[questions_asked] = (call, paths, folders)
    channel.send(b"w", b"\0".join(fields), stream=questions_asked)


def on_answer(number: int, errno: bytes) -> None:
    call, paths, folders = questions.pop(number)
    if not errno:
        known.update(paths)
        open_folders.update(folders)
    if call:
        call.answer(int(errno or 0))
        stir()
    if not questions:
        while watch.when_announced:
            watch.when_announced.pop()()
