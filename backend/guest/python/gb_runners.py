"""What the judge knows of unittest, doctest and pytest. Each is imported only for tests that use it."""

from __future__ import annotations

import io
import os
import sys
import time

from gb_submission import without_our_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from gb_report import Report


class RunnerMonitor:
    """Follows every runner in a call's test, which may drop their results."""

    def __init__(self, report: Report, run_examples: Callable[[Any], Any] | None) -> None:
        self.report = report
        self.results: list[Any] = []
        self.failed_examples = self.examples = 0
        if "unittest" in report.words:
            self.follow_unittest(__import__("unittest").TestResult)
        if "doctest" in report.words:
            self.follow_doctest(__import__("doctest"), run_examples)

    def follow_unittest(self, kind: Any) -> None:
        begin = kind.__init__

        def init_and_record(result: Any, *args: Any, **keywords: Any) -> None:
            begin(result, *args, **keywords)
            self.results.append(result)

        kind.__init__ = init_and_record

    def follow_doctest(self, doctest: Any, run_examples: Callable[[Any], Any] | None) -> None:
        run, testmod = doctest.DocTestRunner.run, doctest.testmod

        def count(counts: Any) -> Any:
            self.failed_examples, self.examples = self.failed_examples + counts[0], self.examples + counts[1]
            return counts

        def on_both_sides(m: Any = None, *args: Any, **keywords: Any) -> Any:
            is_theirs = m is not None and "_gb_module" in vars(m)
            ours = (0, 0) if is_theirs else testmod(m, *args, **keywords)
            theirs = count(run_examples(m)) if run_examples and (is_theirs or m is None) else (0, 0)
            return doctest.TestResults(ours[0] + theirs[0], ours[1] + theirs[1])

        doctest.DocTestRunner.run = lambda *args, **keywords: count(run(*args, **keywords))
        doctest.testmod = on_both_sides

    def ran(self) -> int:
        return self.examples + sum(int(result.testsRun) - len(result.skipped) for result in self.results)

    def failed(self) -> bool:
        skipped = self.report.missed and any(result.skipped for result in self.results)
        return skipped or self.failed_examples > 0 or not all(result.wasSuccessful() for result in self.results)

    def conclude(self, names: dict[str, Any]) -> None:
        """Reports a test that has run to its end."""
        report = self.report
        if self.failed():
            texts = [text for result in self.results for _, text in result.errors + result.failures]
            quiet = not any(hasattr(result, "stream") for result in self.results)
            return report.case("", "failed", "".join(texts) if quiet or not report.used else "", names)
        defined = [name for name, value in names.items() if is_test_definition(name, value, report.tests)]
        unused = [name for name in defined if report.all_words.count(name) == 1]
        checks_more = self.ran() or "globals" in report.words or "\nassert" in "\n" + report.source
        if report.checks_output:
            report.case("", "passed")
        elif defined and unused == defined and not (checks_more and report.used):
            how = "unittest.main()" if isinstance(names[unused[0]], type) else f"a call of {unused[0]}"
            report.invalid(f"test defines {unused[0]} and never runs it, so it checks nothing; end it with {how}")
        elif "testmod" in report.words and not self.ran() and "assert" not in report.words:
            report.case("", "failed", "there are no doctests to run\n")
        elif not report.used:
            report.invalid("test never uses the submission, so it checks nothing")
        else:
            report.case("", "passed")


def is_test_definition(name: str, value: Any, tests: str) -> bool:
    if type(value) is type:
        return any(member.startswith("test") for member in vars(value))
    is_ours = type(value) is type(is_test_definition) and value.__code__.co_filename.startswith(tests)
    return is_ours and name.startswith(("test", "check"))


def run_suite(report: Report, done: list[str]) -> None:
    """Runs the tests that are not done, each as a case."""
    names = {path: os.path.basename(path) for path in sorted(report.sources) if not path.endswith("/conftest.py")}
    paths = [path for path, name in names.items() if name.startswith("test") or name.endswith("_test.py")] or [*names]
    needs_pytest = len(names) < len(report.sources) or "pytest" in report.words or "\ndef test" in "\n" + report.source
    sys.path.insert(0, report.tests)
    sys.dont_write_bytecode = True
    if needs_pytest or "unittest" not in report.words or "\nclass Test" in report.source and has_bare_class(report):
        run_pytest(report, paths, set(done))
    else:
        run_unittest(report, paths, set(done))
    report.write(finished=True)


def has_bare_class(report: Report) -> bool:
    return any(line.startswith("class Test") and "(" not in line for line in report.source.splitlines())


def run_unittest(report: Report, paths: list[str], done: set[str]) -> None:
    import unittest

    def each(suite: Any) -> list[Any]:
        return [test for inner in suite for test in each(inner)] if isinstance(suite, unittest.TestSuite) else [suite]

    tests: dict[str, Any] = {}
    for path in paths:
        file = os.path.relpath(path, report.tests)
        try:
            module = __import__(file[:-3].replace("/", "."), fromlist=["__name__"])
        except BaseException as error:
            return report.case(file, "failed", error)
        for test in each(unittest.defaultTestLoader.loadTestsFromModule(module)):
            tests[f"{file}::{test.id().removeprefix(module.__name__ + '.').replace('.', '::')}"] = test
    names = {id(test): name for name, test in tests.items() if name not in done}
    report.write(plan=[*names.values()])

    class Result(unittest.TestResult):
        def startTest(self, test: Any) -> None:
            self.began, self.output = time.monotonic(), io.StringIO()
            self.streams, sys.stdout = sys.stdout, self.output

        def stopTest(self, test: Any) -> None:
            sys.stdout = self.streams
            self.end(names.pop(id(test)), stdout=self.output.getvalue()[:4000], seconds=time.monotonic() - self.began)
            for outcomes in (self.errors, self.failures, self.skipped, self.unexpectedSuccesses):
                outcomes.clear()

        def end(self, name: str, **more: Any) -> None:
            verdict = "failed" if not self.wasSuccessful() else "skipped" if self.skipped else "passed"
            report.case(name, verdict, without_our_frames("".join(t for _, t in self.errors + self.failures)), **more)

        def addError(self, test: Any, err: Any) -> None:
            super().addError(test, err)
            self.spread_fixture_outcome(test)

        def addSkip(self, test: Any, reason: str) -> None:
            super().addSkip(test, reason)
            self.spread_fixture_outcome(test)

        def spread_fixture_outcome(self, test: Any) -> None:
            """A class or module that cannot be set up gives its outcome to each of its tests."""
            if isinstance(test, unittest.TestCase):
                return
            step, _, owner = test.id().rstrip(")").partition(" (")
            theirs = [key for key, name in names.items() if tests[name].id().startswith(owner + ".")]
            for name in [names.pop(key) for key in theirs] if step.startswith("setUp") else [test.id()]:
                self.end(name)
            self.errors.clear()
            self.skipped.clear()

    unittest.TestSuite(tests[name] for name in names.values()).run(Result())


def run_pytest(ours: Report, paths: list[str], done: set[str]) -> None:
    try:
        pytest: Any = __import__("pytest")
    except ImportError:
        return ours.invalid('tests needs pytest, which this Python lacks; add "packages": ["pytest"]')

    class Plugin:
        def __init__(self) -> None:
            self.phases: list[Any] = []

        def pytest_collectreport(self, report: Any) -> None:
            if report.failed or report.skipped and ours.missed:
                ours.case(report.nodeid, "failed", report.longreprtext)
                os._exit(0)

        def pytest_collection_finish(self, session: Any) -> None:
            session.items[:] = [item for item in session.items if item.nodeid not in done]
            ours.write(plan=[item.nodeid for item in session.items])

        def pytest_runtest_logreport(self, report: Any) -> None:
            self.phases.append(report)

        def pytest_runtest_logfinish(self, nodeid: str) -> None:
            phases, self.phases = self.phases, []
            text = "".join(without_our_frames(phase.longreprtext) + "\n" for phase in phases if phase.failed)
            skipped = any(phase.skipped and not hasattr(phase, "wasxfail") for phase in phases)
            more = {"stdout": phases[-1].capstdout[:4000], "seconds": sum(phase.duration for phase in phases)}
            ours.case(nodeid, "failed" if text else "skipped" if skipped else "passed", text, None, **more)

    options = ["-p", "no:cacheprovider", "-p", "no:faulthandler", "-qq", "--tb=native", "--capture=sys", "--maxfail=0"]
    sys.stdout = io.StringIO()
    try:
        pytest.main([*options, f"--rootdir={ours.tests}", f"--confcutdir={ours.tests}", *paths], plugins=[Plugin()])
    finally:
        sys.stdout = sys.__stdout__
