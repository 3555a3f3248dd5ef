"""The metrics that the farm measures itself."""

import pytest

from tests.workers.trial.conftest import each_sandbox

BURN = "import time\nwhile time.process_time() < 0.2: pass\nopen('burnt', 'w').close()\ntime.sleep(60)"
HOLD = """import os, sys, time
held = b"x" * (40 << 20)
open(f"held-{os.getpid()}", "w").close()
while sum(name.startswith("held-") for name in os.listdir()) < int(sys.argv[1]): time.sleep(0.02)
time.sleep(float(sys.argv[2]))
"""


@each_sandbox
def test_cpu_time_counts_a_child_that_is_left_running_and_no_waiting(make_job):
    job = make_job({"burn.py": BURN})
    left = job.sh("(python3 -S burn.py &); until [ -e burnt ]; do sleep 0.1; done").usage["cpu_seconds"]
    assert left >= 0.2 > job.sh("sleep 0.3").usage["cpu_seconds"] > 0


@each_sandbox
def test_memory_is_the_peak_of_all_processes_and_of_this_command_alone(make_job):
    job = make_job({"hold.py": HOLD})
    assert 80 < job.sh("python3 -S hold.py 2 1 & python3 -S hold.py 2 1").usage["memory_mb"] < 115
    assert 40 < job.sh("python3 -S hold.py 1 0").usage["memory_mb"] < 60
    with job.workspace() as ws:
        ws.output_bytes = 64 << 20
        ws.run("head -c 30000000 /dev/zero", timeout=60)
    assert 0 < job.sh("true").usage["memory_mb"] < 30


@pytest.mark.parametrize("metric", ["cpu_seconds", "memory_mb"])
def test_each_can_be_the_metric_unless_the_output_has_the_name(make_job, metric):
    job = make_job({"run.sh": "echo 12345"}, run="sh run.sh", metric=metric)
    evaluate, trace = job.context.spec.evaluate, job.trial()
    assert not evaluate.maximise and not evaluate.runs_alone
    assert 0 < trace.score == trace.metrics[metric] < 100
    assert make_job(run=f"echo {metric}: 777", metric=metric, same_output=False).trial().score == 777
    assert make_job(run="echo took 777", metric=metric, pattern=r"took (\d+)").trial().score == 777
