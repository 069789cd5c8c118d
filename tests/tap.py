"""Run one file of unittest cases and report in TAP: /usr/bin/python3 tests/tap.py FILE

Each subTest counts as a case. With CI=true a skipped case fails, unless it is NotApplicable.
"""

import importlib.util
import os
import sys
import unittest
from pathlib import Path
from types import SimpleNamespace

from harness.command import NotApplicable
from harness.needs import hide_undeclared


class TapResult(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.cases = 0
        self.failed = 0
        self.cases_before_test = 0

    def report(self, ok, test, directive="", details=""):
        self.cases += 1
        self.failed += not ok
        # A name has to stay on its line, and "#" would start a directive.
        name = test.id().encode("unicode_escape").decode().replace("#", r"\#")
        print(f"{'ok' if ok else 'not ok'} {self.cases} - {name}{directive}")
        for line in details.splitlines():
            print(f"# {line}")

    def startTest(self, test):
        super().startTest(test)
        self.cases_before_test = self.cases

    def addSuccess(self, test):
        if self.cases == self.cases_before_test:
            self.report(True, test)

    def addFailure(self, test, err):
        super().addFailure(test, err)
        self.report(False, test, details=self.failures[-1][1])

    addError = addFailure

    def addSubTest(self, test, subtest, err):
        if err:
            self.addFailure(subtest, err)
        else:
            self.report(True, subtest)

    def addSkip(self, test, reason):
        if os.environ.get("CI") == "true" and not isinstance(reason, NotApplicable):
            self.report(False, test, details=f"CI may not skip a test: {reason}")
        else:
            self.report(True, test, f" # SKIP {reason}")

    def addExpectedFailure(self, test, err):
        self.addFailure(test, err)

    def addUnexpectedSuccess(self, test):
        self.report(False, test, details="marked as an expected failure")


def main(path):
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    spec = importlib.util.spec_from_file_location(f"{path.parent.name}.{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    hide_undeclared(path)

    result = TapResult()
    try:
        spec.loader.exec_module(module)
    except unittest.SkipTest as reason:
        result.addSkip(SimpleNamespace(id=lambda: spec.name), reason)
    else:
        unittest.defaultTestLoader.loadTestsFromModule(module).run(result)
    print(f"1..{result.cases}" if result.cases else f"Bail out! {path} has no tests")
    return 1 if result.failed or not result.cases else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
