import pytest

from farm.job import figures

TWO_PASSED = {
    "pytest": "\x1b[32m===== \x1b[1m2 passed\x1b[0m, 1 skipped in 0.12s =====",
    "pytest -q": "..sF [100%]\r\n1 failed, 2 passed, 1 skipped, 1 subtests passed in 65.05s (0:01:05)\r\n",
    "unittest": "..s\n------\nRan 3 tests in 0.000s\n\nOK (skipped=1)",
    "jest": "Test Suites: 1 passed, 1 total\nTests:       1 skipped, 2 passed, 3 total",
    "vitest": " Test Files  1 passed (1)\n      Tests  2 passed | 1 skipped (3)",
    "mocha": "  2 passing (24ms)\n  1 pending",
    "node --test": "# tests 3\n# pass 2\n# fail 0",
    "node --test, spec": "\u2139 tests 3\n\u2139 pass 2",
    "tape": "1..2\n# tests 2\n# pass  2\n\n# ok",
    "ava": "  2 tests passed\n  1 test skipped",
    "a script of its own": "2 tests passed, 0 failed.",
    "cargo": "test result: ok. 1 passed; 0 failed;\n\ntest result: ok. 1 passed; 0 failed;",
    "go": "--- PASS: TestA (0.00s)\n--- SKIP: TestB (0.00s)\n--- PASS: TestC (0.00s)\nPASS",
    "rspec": "3 examples, 0 failures, 1 pending",
    "maven": "[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1, Time elapsed: 1 s\n"
    "[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1",
}


@pytest.mark.parametrize("runner", TWO_PASSED)
def test_only_passes_are_counted(runner):
    assert figures.tests_passed(TWO_PASSED[runner]) == 2


@pytest.mark.parametrize(
    "output", ["", "no tests ran in 0.01s", "the 3 passed values were sorted", "1 skipped in 0.1s"]
)
def test_other_output_has_no_count(output):
    assert figures.tests_passed(output) is None
