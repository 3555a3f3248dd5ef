"""One round of the chaos run: each kind of fault at least once."""

import os
import re
import sys

import pytest

from benchmarks.cluster.parts import postgres_folder
from tests.cluster.programs import ROOT, run


@pytest.mark.timeout(600)
def test_nothing_is_lost_in_one_round_of_faults(docker_image, bwrap):
    if os.geteuid() != 0 or not postgres_folder():
        pytest.skip("needs root, to make network namespaces, and the PostgreSQL server's programs")
    options = ["--rounds=1", "--workers=2", "--jobs=2", f"--image={docker_image}"]
    report = run(sys.executable, "-m", "benchmarks.chaos", *options, cwd=ROOT)
    assert "\n13 faults in" in report
    assert re.search(r" [1-9]\d* keeps", report)
    assert report.endswith("\n0 violations\n")
