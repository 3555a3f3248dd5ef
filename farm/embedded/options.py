"""What whoever starts a worker decides about it."""

import json
import os
import shutil
import signal
import subprocess
from dataclasses import asdict, dataclass, field

from farm.embedded.process import part_command
from farm.errors import FarmError
from farm.settings import LONG_LIVED

ANY_LABEL = "*"
BREAK_OFF = signal.SIGUSR1  # stops a worker at once; SIGQUIT would make one that is still starting dump core
FEWEST_DEFAULT_SLOTS = 4


def machine_cpus() -> int:
    return os.cpu_count() or 1


def machine_gpus() -> list[str]:
    """Those in CUDA_VISIBLE_DEVICES, or else all that nvidia-smi lists."""
    listed = os.getenv("CUDA_VISIBLE_DEVICES")
    if listed is None and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        done = subprocess.run(query, capture_output=True, text=True, check=False)
        listed = done.stdout if done.returncode == 0 else ""
    return parse_gpus(listed or "")


def parse_gpus(text: str) -> list[str]:
    return list(dict.fromkeys(name for name in text.replace(",", " ").split() if name not in ("-1", "none")))


@dataclass(frozen=True, slots=True)
class WorkerOptions:
    slots: int | None = None
    sandbox: str = "auto"
    allow_mount: list[str] = field(default_factory=list)
    allow_env: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    cpus: float | None = None
    gpus: str | None = None
    farm: str = LONG_LIVED

    def command(self) -> list[str]:
        return part_command("workers.process.main", json.dumps(asdict(self)))

    def slot_count(self) -> int:
        return self.slots or max(machine_cpus(), FEWEST_DEFAULT_SLOTS)

    def devices(self) -> list[str]:
        return machine_gpus() if self.gpus is None else parse_gpus(self.gpus)

    def require_gpus(self, job_name: str, wanted: int) -> list[str]:
        """All of the worker's, for a job that wants any. Refuses one that wants more than there are."""
        found = self.devices() if wanted else []
        if len(found) < wanted:
            raise FarmError(
                f"{job_name} has sandbox.gpus = {wanted}, and {len(found)} GPUs were found here. Name them with --gpus."
            )
        return found
