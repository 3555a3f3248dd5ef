"""A disk that fills, on a small file system of the test's own."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.errors import Outage
from tests.workers.trial.conftest import eventually


@pytest.fixture
def small_disk(farm_home):
    if os.geteuid():
        pytest.skip("needs root, to mount a tmpfs")
    (farm_home / "work").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", farm_home / "work"], check=True)
    yield farm_home / "work"
    subprocess.run(["umount", "--lazy", farm_home / "work"], check=True)


def test_a_candidate_that_fills_the_disk_crashes_and_the_space_is_freed(small_disk, make_job):
    job = make_job({"run.sh": "echo 1"}, run="sh run.sh")
    trace = job.trial(job.commit({"run.sh": "cat /dev/zero > debug.log; echo 2"}))
    assert trace.failures[0].cause == "run went over its limit on disk"
    assert shutil.disk_usage(small_disk).used < 1 << 20
    assert job.trial(job.commit({"run.sh": "head -c 30000000 /dev/zero > fits; echo 3"})).score == 3
    assert shutil.disk_usage(small_disk).used < 1 << 20


def test_a_disk_that_was_full_for_a_moment_is_held_against_no_trial(small_disk, make_job, tmp_path):
    job = make_job(run=f"touch {tmp_path}/begun; until [ -e {tmp_path}/over ]; do sleep 0.05; done; exit 1")
    with ThreadPoolExecutor() as pool:
        bystander = pool.submit(job.trial)
        assert eventually((tmp_path / "begun").exists)
        subprocess.run(["fallocate", "-l", "70m", small_disk / "huge"], check=True)
        witness = pool.submit(job.sh, "true").exception()
        (small_disk / "huge").unlink()
        (tmp_path / "over").touch()
        assert isinstance(witness, Outage) and isinstance(bystander.exception(), Outage)
