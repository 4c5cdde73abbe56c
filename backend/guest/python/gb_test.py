"""Runs a test in the namespace of the program that it judges, and reports if it ran to its end."""

import os

import gb_link as link

TEST = "<test>"
ONLY_AST = 0x400


def run(test: str, names: "dict[str, object]", program: str, pid: int) -> None:
    """program is the name of the judged code's file, and pid the process that began it."""
    test = test.removeprefix("\ufeff")
    try:
        exec(compile(test, TEST, "exec", dont_inherit=True), names)
    except BaseException as error:
        if isinstance(error, SystemExit) and os.getpid() == pid and is_its_own_end(error, test, program):
            link.report("tested")
        elif not isinstance(error, SystemExit):
            show_source(test)
        raise
    if os.getpid() == pid:
        link.report("tested")


def is_its_own_end(exit: SystemExit, test: str, program: str) -> bool:
    """Reports whether the test's last statement exited, as unittest.main() does, with no part for the program."""
    places = []
    trace = exit.__traceback__
    while trace:
        places.append((trace.tb_frame.f_code.co_filename, trace.tb_lineno))
        trace = trace.tb_next
    if any(file == program or file.startswith(os.getcwd() + os.sep) for file, _ in places):
        return False
    last_statement = compile(test, TEST, "exec", ONLY_AST).body[-1]
    return bool(next(line for file, line in places if file == TEST) >= last_statement.lineno)


def show_source(test: str) -> None:
    import linecache

    linecache.cache[TEST] = (len(test), None, test.splitlines(keepends=True), TEST)
