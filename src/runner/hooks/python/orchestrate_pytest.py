"""A pytest plugin that records each test's id and outcome for orchestrate, and prints nothing."""

import json
import os
import sys
import tempfile
from collections import Counter
from typing import Any

RESULTS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "results")
IN_TEST = "ORCHESTRATE_IN_TEST"
HOLD_BACK = "ORCHESTRATE_HOLD_BACK"
# A test reports once for each phase and subtest. The outcome that is latest here wins.
RANKS = ["skipped", "passed", "failed"]


def pytest_configure(config: Any) -> None:
    # The header lists these.
    listed = getattr(config.pluginmanager, "_plugin_distinfo", [])
    listed[:] = [entry for entry in listed if entry[0] is not sys.modules.get(__name__)]
    # A pytest that a test starts is that test's business, and xdist's workers report to their parent.
    if not os.environ.get(IN_TEST):
        os.environ[IN_TEST] = "1"
        # One failure, or one file that fails to load, would otherwise hide the tests after it. The run still fails.
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        config.pluginmanager.register(Recorder(str(getattr(config, "rootpath", None) or config.rootdir)))


class Recorder:
    def __init__(self, root: str) -> None:
        self.root = root
        self.outcomes: dict[str, str] = {}
        # Of each test, so that one more red subtest is one more failure.
        self.failures: Counter[str] = Counter()
        self.stopped_early = ""
        self.fails_otherwise = False

    def note(self, report: Any) -> None:
        if report.outcome in RANKS:
            before = self.outcomes.get(report.nodeid, RANKS[0])
            self.outcomes[report.nodeid] = max(before, report.outcome, key=RANKS.index)
        self.failures[report.nodeid] += report.failed

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.note(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self.note(report)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        # A plugin counts a failure of its own, as pytest-cov does for a threshold that is missed.
        self.fails_otherwise = session.testsfailed > sum(self.failures.values())
        if session.shouldfail or exitstatus == 2:
            self.stopped_early = "take out what interrupts pytest, such as --stepwise"
        elif exitstatus == 1 and os.environ.get(HOLD_BACK) and "failed" in self.outcomes.values():
            with open(os.path.join(RESULTS, "held-back"), "w") as file:
                file.write("1")
            session.exitstatus = 0

    def pytest_unconfigure(self) -> None:
        os.environ.pop(IN_TEST, None)
        tests = []
        for nodeid, outcome in self.outcomes.items():
            path, _, name = nodeid.partition("::")
            test = {"suite": os.path.normpath(os.path.join(self.root, path)), "name": name}
            tests += [[test, outcome]] * max(self.failures[nodeid], 1)
        try:
            with open(tempfile.mkstemp(dir=RESULTS)[0], "wb") as file:
                result = {
                    "tests": tests,
                    "stoppedEarly": self.stopped_early or None,
                    "failsOtherwise": self.fails_otherwise,
                }
                file.write(json.dumps(result, ensure_ascii=False).encode("utf-8", "replace"))
        except OSError:
            pass
