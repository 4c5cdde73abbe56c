"""Recognises what would work in a notebook and does not in a program. The host words the advice."""

import gb_link as link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ONLY_AST = 0x400
MAX_TAIL = 2000
# These are called for their effect, and nobody expects to see what they return.
PROCEDURES = "print pprint main run sleep show open write flush close join wait start register seed makedirs"


def last_statement(source: bytes) -> "Any":
    """Parses only the end of a source, so that a long program pays no more than a short one."""
    lines = source[-MAX_TAIL:].splitlines()
    if len(source) > MAX_TAIL:
        del lines[0]
    starts = [number for number, line in enumerate(lines) if line[:1] not in b" \t#)]}"]
    if not starts or (starts[-1] and lines[starts[-1] - 1].endswith(b"\\")):
        return None
    tail = b"\n".join(lines[starts[-1] :])
    if tail.rstrip().endswith(b";"):
        return None  # This hides the value in a notebook too.
    if tail.startswith(b"print(") and b";" not in tail:
        return None  # Most programs end so, and a fork pays dearly for its first syntax tree.
    try:
        # Without its escapes, it cannot make the parser repeat a warning.
        tree: Any = compile(tail.replace(b"\\", b"/"), "<string>", "exec", ONLY_AST, dont_inherit=True)
        return tree.body[-1]
    except Exception:
        return None


def report_last_expression(source: bytes) -> None:
    """Reports a program that ended by working out a value, or by a call that may have returned one."""
    statement = last_statement(source)
    if type(statement).__name__ != "Expr":
        return
    value = statement.value
    kind = type(value).__name__
    if kind == "Call":
        name = getattr(value.func, "attr", None) or getattr(value.func, "id", None)
        if name not in PROCEDURES.split():
            link.report("habit", "call")
    elif kind != "Constant" or isinstance(value.value, (int, float)):  # A string there serves as a comment.
        link.report("habit", "value")


def behind(error: BaseException) -> str:
    """Returns the habit that explains why the program's own source failed, if any does."""
    if type(error) is NameError:
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        return "name" if trace and trace.tb_frame.f_code.co_filename == "<stdin>" else ""
    if not isinstance(error, SyntaxError) or not str(error.filename).startswith(("<stdin>", "<cell ")):
        return ""
    line = (error.text or "").lstrip()
    if line.startswith("```"):
        return "fence"
    if line.lstrip("!% ").startswith(("pip install", "pip3 install", "uv pip install", "conda install")):
        return "install"
    if line.startswith(("!", "%")):
        return "shell" if line[0] == "!" else "magic"
    if str(error.msg).startswith(("'await' outside function", "'async with' outside", "'async for' outside")):
        return "await"
    return ""
