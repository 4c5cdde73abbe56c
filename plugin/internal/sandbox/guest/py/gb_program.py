"""The program's process: gets ready, waits for the request, and becomes what it asks for.

Nothing from the workspace may run before the request has come, since no call would answer for what it did. The one
exception is gb_early, which first makes sure that it can do nothing.
"""

import os
import sys

import gb_boot as boot
import gb_channel as channel
import gb_command
import gb_environment as environment
import gb_exit
import gb_link as link
import gb_python

# The modules that were loaded for the program before its process began. A template adds those that it preloads.
inherited_modules = boot.startup_modules


def get_ready() -> "tuple[bool, str]":
    """Returns whether Python source will need a new interpreter, and why preloading failed, if it did."""
    if boot.role == "early":
        import gb_early

        gb_early.preload()
        return False, ""
    unheeded = environment.unheeded() if boot.role == "supervise" else {}
    if unheeded:
        import gb_relaunch

        gb_relaunch.relaunch_if_harmless(unheeded)
    environment.apply(os.environ)
    environment.set_zone()
    if "GLOVEBOX_GUEST_EXPECTED" in boot.settings:
        import gb_early

        gb_early.relaunch_if_restrained()
    if unheeded or not (boot.preload or "PYTHONPATH" in environment.variables):
        return bool(unheeded), ""

    import gb_preload

    return False, gb_preload.import_all(os.open(os.devnull, os.O_RDWR))


def connect_input(fields: "dict[str, str]") -> None:
    """Descriptor 0 is a pipe from the supervisor, unless the request has a terminal or no input."""
    if "terminal" in fields:
        gb_command.take_terminal(fields["terminal"])
    elif "input" in fields:
        pass
    elif "command" in fields:
        # Tools such as ripgrep search their input in place of the folder, if it is a pipe or a file.
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, 0)
        os.close(null)
    else:
        os.dup2(channel.NO_INPUT, 0)


def enter(request: channel.Request, stale: bool) -> None:
    """Sets the process up for the request. It returns only if this interpreter can run it."""
    fields = request.fields
    connect_input(fields)
    os.chdir(fields["workdir"])
    if "live" in fields:
        os.environ.setdefault("PYTHONUNBUFFERED", "1")
    if "ca" in fields:
        import gb_trust

        gb_trust.trust(fields["ca"].encode(), os.environ)
    python = sys.executable
    wanted = fields.get("environment", "")
    if wanted or boot.role == "early":
        import gb_venv

        python, stale = gb_venv.activate(wanted, os.environ, lambda note: link.report(b"n", note)), True
    if "command" in fields:
        return
    if boot.role == "early":
        import gb_early

        stale = not gb_early.is_current(wanted, gb_python.leading_path(request))
    elif not stale and (boot.preload or "PYTHONPATH" in environment.variables):
        import gb_preload

        stale = not gb_preload.adopt_search_path(gb_python.leading_path(request))
    if stale:
        import gb_relaunch

        gb_relaunch.relaunch(python, "run", os.environ)


def clear_the_way() -> None:
    """Comes before anything is imported for the program."""
    # The program may have modules of its own under the names of those that we needed.
    while len(sys.modules) > len(inherited_modules):
        sys.modules.popitem()  # Ours came last. A look at the others would make a fork copy the pages that they are on.
    environment.set_cpu_count()
    gb_exit.register()


def run() -> None:
    pid = os.getpid()
    link.open_reports()
    clear_the_way()
    stale, preload_failure = get_ready() if boot.role != "run" else (False, "")
    gb_python.after_preload()
    request = link.await_request(preload_failure)
    try:
        if boot.role != "run":
            enter(request, stale)
        link.withdraw(lasting="turn" in request.fields)
        if "command" in request.fields:
            gb_command.run(request)
        if "hold" in request.fields:
            import gb_sockets

            gb_sockets.watch()
        gb_python.run(request)
        gb_exit.status = 0
    except BaseException as error:
        if isinstance(error, SystemExit) and (error.code is None or type(error.code) is int):
            gb_exit.status = (error.code or 0) & 0xFF
        if not isinstance(error, SystemExit) or (error.code and error.__context__):
            try:
                import gb_failure

                gb_failure.explain(error, record=os.getpid() == pid)
            except Exception:
                pass  # There is no memory left, perhaps. The interpreter's own report will do.
        raise
