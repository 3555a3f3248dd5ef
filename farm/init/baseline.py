"""One trial of a job file, through `farm check` so that it runs as the farm will run it."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from farm.embedded.process import module_command
from farm.results.check import CheckReport


def run_baseline(path: Path, sandbox: str, mounts: Iterable[str] = ()) -> CheckReport:
    allowed = [word for mount in mounts for word in ("--allow-mount", mount)]
    command = module_command("farm", "check", str(path), "--json", "--sandbox", sandbox, *allowed)
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    try:
        return CheckReport.model_validate_json(done.stdout)
    except ValidationError:
        return CheckReport(error=done.stderr.strip().removeprefix("Error: "))
