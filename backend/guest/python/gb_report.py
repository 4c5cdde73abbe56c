"""The judge's report to the host. Each line is written at once, so that a kill loses none."""

from __future__ import annotations

import os
import sys

from gb_peer import to_line
from gb_submission import format_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A test that has one of these words may count on sharing the submission's process.
PROCESS_WORDS = {
    "a patch outside the submission's modules": "patch monkeypatch freeze_time mocker",
    "a random seed": "seed",
    "a log record or a warning": "assertLogs caplog assertWarns assertWarnsRegex warns catch_warnings",
    "the submission's source or insides": "inspect ast runpy spec_from_file_location subprocess dataclasses gc",
    "a wait for another thread": "threading",
}
NOT_IN_WORDS = {code: " " for code in range(128) if not (chr(code).isalnum() or chr(code) == "_")}


class Report:
    def __init__(self, config: dict[str, Any]) -> None:
        self.file = os.open("report", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.tests = os.path.abspath("tests")
        self.is_suite, self.checks_output = config["suite"], config["checksOutput"]
        self.sources = {}
        for folder, _, names in os.walk(self.tests):
            for path in (f"{folder}/{name}" for name in names if name.endswith(".py") or not self.is_suite):
                with open(path, errors="replace") as file:
                    self.sources[path] = file.read().removeprefix("\ufeff")
        self.source = "\n".join(self.sources.values())
        self.all_words = self.source.translate(NOT_IN_WORDS).split()
        self.words = set(self.all_words)
        imports = " ".join(line for line in self.source.splitlines() if "import" in line)
        self.imported = {*imports.translate(NOT_IN_WORDS).split(), *imports.split()}
        self.modules: list[str] = config["modules"]
        self.peer: Any = None
        # used says that the tests have used the submission, and missed that they have not found something in it.
        self.used, self.missed = "done" in config, False
        # only_own_examples says that only the submission's own examples were checked.
        self.only_own_examples = False
        self.pid = os.getpid()

    def write(self, **line: Any) -> None:
        if os.getpid() == self.pid:
            os.write(self.file, to_line(line))

    def mark_used(self) -> None:
        if not self.used:
            self.used = True
            self.write(used=True)

    def invalid(self, message: str) -> None:
        """Reports a fault of the tests, for which no submission is to blame."""
        for name in self.words.intersection(self.modules).intersection(sys.modules):
            if self.peer and "_gb_module" not in vars(sys.modules[name]):
                message += f"; {name} is a module of the tests or of Python, which the submission's cannot replace"
        self.write(invalid="; ".join([message, *self.notes({})]))

    def case(self, name: str, verdict: str, cause: Any = "", names: dict[str, Any] | None = None, **more: Any) -> None:
        """Reports one test. cause is an exception or text, and names are the test's own."""
        # A test that skips itself for want of a name is no pass.
        must_fail = self.peer and self.peer.must_fail or verdict == "skipped" and self.missed
        verdict, notes = "failed" if must_fail else verdict, []
        if isinstance(cause, BaseException):
            cause = format_error(cause)
        if verdict == "failed" and not (self.used or self.missed):
            last = cause.strip().rpartition("\n")[2][:300]
            return self.invalid(f"{name or 'test'} fails before it uses the submission: {last}")
        if verdict == "failed":
            notes = self.notes(names or {}, cause)
        if gone := bool(self.peer and self.peer.broken):
            notes = [f"the submission {self.peer.broken} before the test had run to its end", *notes]
        text = cause if len(cause) < 8000 else f"{cause[:4000]}\n[...]\n{cause[-4000:]}"
        more.update(disconnected=gone, ownExamples=self.only_own_examples)
        self.write(case=name, verdict=verdict, text=text, notes=notes, **more)
        if gone and self.is_suite:
            os._exit(0)  # The host starts both again for the tests that remain.
        if self.peer:
            self.peer.notes.clear()
            self.peer.must_fail = False

    def notes(self, names: dict[str, Any], traceback: str = "") -> list[str]:
        """Says what may have failed only because the submission is in another sandbox."""
        if not self.peer:
            return []
        reasons = list(self.peer.notes)[:5]
        reasons += [f"{it} does not cross" for it, words in PROCESS_WORDS.items() if self.words & {*words.split()}]
        reasons += [f"the judge has no {name}.py to read" for name in self.modules if f"{name}.py" in self.source]
        for name in self.redefined_names(names, traceback)[:3]:
            reasons.append(f"the submission does not see the test's own {name}")
        return [f"{reason}; if the tests need that, set isolate_tests: false" for reason in reasons]

    def redefined_names(self, names: dict[str, Any], traceback: str) -> list[str]:
        """Returns the names that a test defines and that the submission has missed, or has another value for."""
        own = [name for name in names if name[:2] != "__"]
        missed = [name for name in own if f"name '{name}' is not defined" in traceback]
        try:
            theirs = set(dir(self.peer.code)) if own and self.peer.code else set()
        except BaseException:
            return missed
        return missed + [name for name in own if name in theirs and {name, "*"}.isdisjoint(self.imported)]
