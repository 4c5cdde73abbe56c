"""Prints an uncaught exception, and records the facts from which the host tells a denial."""

import errno
import os
import sys

import gb_habits
import gb_link as link
import gb_python

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType


def chain(error: BaseException) -> "list[BaseException]":
    """Returns the error and those that led to it."""
    found = [error]
    for each in found:
        others = [each.__cause__, each.__context__, getattr(each, "reason", None)]
        if type(each).__name__.endswith("ExceptionGroup"):
            others += getattr(each, "exceptions", ())
        for other in others:
            if isinstance(other, BaseException) and len(found) < 16 and all(other is not f for f in found):
                found.append(other)
    return found


def first_missing(path: str) -> str:
    missing = ""
    while not os.path.lexists(path) and path != missing:
        missing, path = path, os.path.dirname(path)
    return missing


def was_forking(trace: "TracebackType | None") -> bool:
    """Tells a refused process from a descriptor that would block."""
    while trace and trace.tb_next:
        trace = trace.tb_next
    names = trace.tb_frame.f_code.co_names if trace else ()
    return any(word in name for name in names for word in ("fork", "spawn", "exec"))


def facts(error: BaseException) -> "list[str]":
    """Returns the kind and values of a report on one error, if there is anything to say."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        return ["module", error.name]
    if type(error).__module__ == "runpy" and str(error).startswith("No module named "):
        return ["module", str(error).split()[3].rstrip(";")]
    if type(error).__name__ == "gaierror":
        return ["fault", "ENETUNREACH"]
    if isinstance(error, RuntimeError) and error.args == ("can't start new thread",):
        return ["fault", "EAGAIN"]
    if not isinstance(error, OSError) or error.errno is None or error.errno not in errno.errorcode:
        return []
    if error.errno == errno.EAGAIN and not was_forking(error.__traceback__):
        return []
    fields = ["fault", errno.errorcode[error.errno]]
    for name in (error.filename2, error.filename):
        if isinstance(name, (str, bytes, os.PathLike)):
            path = os.path.realpath(os.fsdecode(name))
            fields += [path, first_missing(path)]
    return fields


def format_with_source(error: BaseException) -> str:
    # The workspace must not supply the modules that we need.
    path = sys.path[:]
    sys.path[:] = gb_python.system_path
    try:
        import io
        import traceback
    finally:
        sys.path[:] = path
    lines = traceback.format_exception(type(error), error, error.__traceback__)
    if sys.version_info < (3, 12) and isinstance(error, (NameError, AttributeError)):
        # Only the interpreter's own printer adds "Did you mean" in these versions.
        stderr, plain = sys.stderr, io.StringIO()
        sys.stderr = plain
        sys.__excepthook__(type(error), error, None)
        sys.stderr = stderr
        last = plain.getvalue().splitlines(True)[-1]
        if last.startswith(lines[-1].rstrip("\n")):
            lines[-1] = last
    return "".join(lines)


def without_our_frames(trace: "TracebackType | None") -> "TracebackType | None":
    while trace and trace.tb_frame.f_code.co_filename == "<string>":
        trace = trace.tb_next
    return trace


def report_facts(error: BaseException) -> None:
    link.report("habit", gb_habits.behind(error))
    for fields in filter(None, map(facts, chain(error))):
        link.report(*fields)


def print_caught(error: BaseException) -> None:
    """Does for an exception that ends a cell what explain does for one that ends a program."""
    trace = without_our_frames(error.__traceback__)
    # A cell that awaits is run by asyncio, whose frames come before its own.
    own = trace
    while own and not own.tb_frame.f_code.co_filename.startswith("<cell "):
        own = own.tb_next
    error.__traceback__ = sys.last_traceback = own or trace
    sys.last_type, sys.last_value = type(error), error
    sys.stderr.write(format_with_source(error))
    report_facts(error)


def explain(error: BaseException, record: bool) -> None:
    hook = sys.excepthook

    def show(kind: "type[BaseException]", error: BaseException, trace: "TracebackType | None") -> None:
        sys.excepthook = hook
        trace = error.__traceback__ = sys.last_traceback = without_our_frames(trace)
        if hook is sys.__excepthook__:
            try:
                sys.stderr.write(format_with_source(error))
                return
            except Exception:
                pass
        hook(kind, error, trace)

    # The interpreter calls this hook, then picks the exit status as it always does.
    sys.excepthook = show
    if isinstance(error, KeyboardInterrupt):
        # A first import inside the hook would make the interpreter forget to die by SIGINT.
        format_with_source(error)
    if record:
        report_facts(error)
