"""A worker for one job's trials that needs no broker: orders and answers are lines of JSON on a pair of pipes."""

import math
import queue
import subprocess
import threading
import time
from contextlib import suppress

from pydantic import BaseModel

from farm.embedded.options import WorkerOptions
from farm.embedded.process import GRACE_SECONDS, part_command
from farm.errors import FarmError
from farm.job.spec import JobSpec
from farm.messages import Trace, TrialOrder
from farm.store.tables import Job


class Assignment(BaseModel):
    database_url: str
    job_id: int
    options: WorkerOptions
    gpus: list[list[str]]  # of each slot


class NumberedOrder(BaseModel):
    serial: int
    order: TrialOrder


class NumberedAnswer(BaseModel):
    serial: int
    traces: list[Trace] = []
    over_budget: bool = False
    error: str = ""


class TrialProcess:
    """The process ends its trials and leaves once its input closes, so it cannot outlive this one."""

    def __init__(self, database_url: str, job: Job, spec: JobSpec, options: WorkerOptions) -> None:
        self.slots = 1 if spec.evaluate.runs_alone else options.slot_count()
        each = spec.sandbox.gpus
        devices = options.require_gpus(spec.name, each)
        self.slots = min(self.slots, len(devices) // each) if each else self.slots
        gpus = [devices[slot * each : (slot + 1) * each] for slot in range(self.slots)]
        assignment = Assignment(database_url=database_url, job_id=job.id, options=options, gpus=gpus)
        command = part_command("workers.process.compare", assignment.model_dump_json())
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, serial: int, order: TrialOrder) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `receive` tells why
            self._process.stdin.write(NumberedOrder(serial=serial, order=order).model_dump_json().encode() + b"\n")
            self._process.stdin.flush()

    def receive(self, deadline: float) -> NumberedAnswer | None:
        """The next to finish, or None at the deadline, which is on the monotonic clock."""
        try:
            line = self._lines.get(timeout=max(0, deadline - time.monotonic()) if deadline < math.inf else None)
        except queue.Empty:
            return None
        if not line:
            raise FarmError(f"The process that runs the trials stopped with status {self._process.wait()}.")
        answer = NumberedAnswer.model_validate_json(line)
        if answer.error:
            raise FarmError(answer.error)
        return answer

    def close(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")
