"""The chaos run: `python -m benchmarks.chaos`, as root. It exits 1 if an invariant is broken."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from sqlalchemy import func, select

from benchmarks.chaos import faults
from benchmarks.chaos.audit import JobAudit, Witness, audit_jobs, containers_left, processes_left
from benchmarks.chaos.lanes import Kind, Lane
from benchmarks.chaos.records import despite, value
from benchmarks.cluster.hosts import Switch, isolate
from benchmarks.cluster.parts import FARM, Cluster, Part, cluster, wait_for
from benchmarks.cluster.world import make_job
from farm.errors import FarmError
from farm.job.submit import submit
from farm.store.database import UNAVAILABLE
from farm.store.jobs import JOB
from farm.words import JobState

LEASE = 4
DISK = "48m"
ENDING_SECONDS = 300


def worker_lane(farm: Cluster, switch: Switch, name: str, sandbox: str) -> tuple[Part, Lane]:
    host = switch.add_host()
    worker = farm.add(name, *host.enter, FARM, "worker", "--slots=3", f"--sandbox={sandbox}")
    kinds = {
        "killed": Kind(partial(faults.killed, worker), 0, 2),
        "frozen past its lease": Kind(partial(faults.frozen, worker), LEASE + 1, LEASE + 3),
        "cut off": Kind(partial(faults.cut_off, host), 1, 3 * LEASE),
    }
    if sandbox != "docker":  # the engine would not see a disk that is mounted in this run's namespace
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK}", "tmpfs", farm.home(name)], check=True)
        kinds["disk full"] = Kind(partial(faults.disk_full, farm.home(name)), 2, 5)
    return worker.start(), Lane(farm.db, name, kinds, is_worker=True)


def scheduler_lane(farm: Cluster) -> tuple[Part, Lane]:
    scheduler, second = (farm.add(name, FARM, "scheduler") for name in ("scheduler", "second-scheduler"))
    kinds = {
        "killed": Kind(partial(faults.killed, scheduler), 0, 2),
        "frozen while another takes over": Kind(partial(faults.usurped, scheduler, second), LEASE + 2, LEASE + 4),
    }
    return scheduler.start(), Lane(farm.db, "scheduler", kinds, rest=14)


def server_lanes(farm: Cluster) -> list[Lane]:
    redis = {
        "restarted": Kind(partial(faults.killed, farm.redis), 0, 3),
        "emptied": Kind(partial(faults.emptied, farm.broker_url), 0, 0),
    }
    postgres = {
        "restarted": Kind(partial(faults.killed, farm.postgres, signal.SIGINT), 0, 2),
        "crashed": Kind(partial(faults.killed, farm.postgres, signal.SIGQUIT), 0, LEASE + 1),
    }
    return [Lane(farm.db, "redis", redis, rest=18), Lane(farm.db, "postgres", postgres, rest=18)]


def running_jobs(farm: Cluster) -> int:
    return value(farm.db, select(func.count()).where(JOB.c.state == JobState.RUNNING))


def rage(farm: Cluster, lanes: list[Lane], witness: Witness, options: argparse.Namespace) -> None:
    """Keeps some jobs running until every lane is through."""
    numbers, stop = count(1), threading.Event()
    with ThreadPoolExecutor(len(lanes)) as pool:
        futures = [pool.submit(lane.run, options.seed, options.rounds, stop) for lane in lanes]
        try:
            while not all(future.done() for future in futures):
                if running_jobs(farm) < options.jobs:
                    job = make_job(farm.home("repos"), f"job{next(numbers)}", candidates=6, pause="0.$((luck % 6 + 4))")
                    despite((*UNAVAILABLE, FarmError))(submit)(farm.db, job)
                witness.look()
                time.sleep(0.5)
        finally:
            stop.set()
    for future in futures:
        future.result()


def wind_down(farm: Cluster, parts: list[Part]) -> list[str]:
    """Lets the jobs end, and stops the workers and the scheduler."""
    wait_for(lambda: not running_jobs(farm), ENDING_SECONDS)
    violations = [f"{part.name} exited by itself" for part in parts if not part.running]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda part: part.end(signal.SIGTERM), parts))
    return violations + [f"{part.name} did not stop on SIGTERM" for part in parts if part.process.returncode == -9]


def leftovers(farm: Cluster, with_docker: bool) -> list[str]:
    def look() -> list[str]:
        containers = containers_left(farm.folder) if with_docker else ()
        return [*processes_left({1, os.getpid(), farm.redis.process.pid}), *containers]

    wait_for(lambda: not look(), 15, step=1)
    return look()


def summarise(lanes: list[Lane], audits: list[JobAudit], seconds: float) -> None:
    times: dict[str, list[float]] = {}
    for lane in lanes:
        for fault in lane.faults:
            times.setdefault(f"{'worker' if lane.is_worker else lane.victim} {fault.kind}", []).append(fault.resumed_in)
    print(f"\n{'fault':44}{'times':>6}{'median s':>10}{'worst s':>9}")
    for name, resumed in sorted(times.items()):
        print(f"{name:44}{len(resumed):6}{statistics.median(resumed):10.1f}{max(resumed):9.1f}")
    trials = sum(len(audit.trials) for audit in audits)
    keeps = sum(audit.job.scores.keeps for audit in audits)
    again = sum(work.attempts > 0 for audit in audits for work in audit.work)
    print(
        f"\n{sum(map(len, times.values()))} faults in {seconds:.0f} s; {len(audits)} jobs, {trials} trials, "
        f"{keeps} keeps; {again} orders were handed out again (simulated model, leases of {LEASE} s)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10, help="how often each victim meets each of its faults")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--jobs", type=int, default=4, help="how many run at once")
    parser.add_argument("--image", default=os.environ.get("FARM_TEST_IMAGE"), help="for one worker to use Docker with")
    options = parser.parse_args()
    isolate("benchmarks.chaos")

    began = time.monotonic()
    switch = Switch(f"/proc/{os.getpid()}/ns/net")
    settings = {"FARM_LEASE_SECONDS": str(LEASE), "FARM_DOCKER_IMAGE": options.image or ""}
    with cluster(switch.address, settings) as farm:
        sandboxes = ["docker" if options.image else "bwrap"] + ["bwrap"] * (options.workers - 1)
        workers = [worker_lane(farm, switch, f"worker{n}", sandbox) for n, sandbox in enumerate(sandboxes, 1)]
        parts, lanes = map(list, zip(*workers, scheduler_lane(farm), strict=True))
        lanes += server_lanes(farm)
        witness = Witness(farm.db)
        rage(farm, lanes, witness, options)

        violations = wind_down(farm, parts)
        switch.remove_hosts()
        violations += leftovers(farm, with_docker=bool(options.image))
        audits = audit_jobs(farm.db, farm.home("audit"))
        violations += [line for lane in lanes for line in lane.violations]
        violations += [*witness.losses(), *(line for audit in audits for line in audit.violations())]
        summarise(lanes, audits, time.monotonic() - began)
        print(*violations, f"{len(violations)} violations", sep="\n")
        if violations:
            sys.exit(1)
        for disk in filter(Path.is_mount, farm.folder.iterdir()):
            subprocess.run(["umount", disk], check=True)


if __name__ == "__main__":
    main()
