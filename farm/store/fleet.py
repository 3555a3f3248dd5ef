"""The live workers, and which of them can take which work."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Self

from sqlalchemy import Connection, select

from farm.embedded.options import ANY_LABEL
from farm.job.spec import JobSpec
from farm.store.database import now
from farm.store.tables import Worker, table

WORKER = table(Worker)


class HostSharing(StrEnum):
    """What may run beside a piece of work on its host."""

    ALONE = "alone"  # an exclusive trial
    SHARED = "shared"  # runs code, and so keeps out of an exclusive trial's way
    QUIET = "quiet"  # only waits for a model


class Requirements(NamedTuple):
    labels: Sequence[str] = ()
    cpus: float = 0
    gpus: int = 0

    @classmethod
    def of(cls, spec: JobSpec) -> Self:
        return cls(sorted(spec.sandbox.labels), spec.sandbox.cpus or 0, spec.sandbox.gpus)

    def met_by(self, worker: Worker) -> bool:
        labelled = ANY_LABEL in worker.labels or set(self.labels) <= set(worker.labels)
        return labelled and self.cpus <= worker.cpus and self.gpus <= len(worker.gpus)

    def __str__(self) -> str:
        wants = [f"the label {label}" for label in self.labels]
        wants += [f"{n:g} {unit}{'s' * (n != 1)}" for n, unit in ((self.cpus, "CPU"), (self.gpus, "GPU")) if n]
        return " and ".join(wants)


def announce(conn: Connection, worker: Worker, seconds: float) -> None:
    row = worker.model_dump() | {"alive_until": now(conn) + seconds}
    if not conn.execute(WORKER.update().where(WORKER.c.name == worker.name), row).rowcount:
        conn.execute(WORKER.insert(), row)


def retire(conn: Connection, name: str) -> None:
    conn.execute(WORKER.delete().where(WORKER.c.name == name))


def forget_dead(conn: Connection) -> None:
    conn.execute(WORKER.delete().where(WORKER.c.alive_until < now(conn)))


def live_workers(conn: Connection, farm: str) -> list[Worker]:
    """Those that take new work."""
    alive = select(WORKER).where(WORKER.c.farm == farm, WORKER.c.alive_until > now(conn), ~WORKER.c.draining)
    return [Worker(**row) for row in conn.execute(alive).mappings()]


def capacity(workers: Sequence[Worker], spec: JobSpec | None = None) -> int:
    """The workers' slots; with a spec, how many trials of that job they can run at once."""
    if spec is None:
        return sum(worker.slots for worker in workers)
    needs = Requirements.of(spec)
    slots: Counter[str] = Counter()
    gpus: dict[str, set[str]] = {}
    for worker in filter(needs.met_by, workers):
        slots[worker.host] += worker.slots
        gpus.setdefault(worker.host, set()).update(worker.gpus)
    if spec.evaluate.runs_alone:
        return len(slots)
    return sum(min(count, len(gpus[host]) // needs.gpus) if needs.gpus else count for host, count in slots.items())


def why_no_worker(workers: Sequence[Worker], spec: JobSpec) -> str:
    """For Job.waiting; empty if some worker can take the job's work."""
    needs = Requirements.of(spec)
    if not workers:
        return "no worker is taking work: start one with `farm worker` or `farm up`, or free its disk"
    if not any(map(needs.met_by, workers)):
        return f"no worker has {needs}: start one with --label, --cpus or --gpus, or change the job's [sandbox]"
    return ""
