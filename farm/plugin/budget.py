"""A dollar cap that fits what one trial costs."""

import math
import subprocess
import sys
from pathlib import Path

from pydantic import BaseModel, ValidationError

from farm.errors import FarmError
from farm.forecast import TRIALS_PER_CANDIDATE
from farm.messages import Failure

ASSUMED_TRIAL_USD = 1.0
PROPOSAL_USD = 0.5
FIXED_TRIALS = 60  # the baseline, and one candidate's proof, held-out check and landing
RESERVED_USD = 10  # calls in flight hold the price of their longest possible reply


class _Checked(BaseModel):
    score: float | None
    cost_usd: float = 0
    failures: list[Failure] = []


def budget_usd(trial_usd: float, candidates: int = 30) -> float:
    trials = FIXED_TRIALS + candidates * TRIALS_PER_CANDIDATE
    return math.ceil(trials * trial_usd + candidates * PROPOSAL_USD + RESERVED_USD)


def measure_trial(job_file: Path, sandbox: str) -> float:
    """The cost of one baseline trial, judge included."""
    command = [sys.executable, "-P", "-m", "farm", "check", str(job_file), "--json", "--sandbox", sandbox]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    try:
        checked = _Checked.model_validate_json(done.stdout)
    except ValidationError:
        raise FarmError(done.stderr.strip()) from None
    if checked.score is None and not checked.cost_usd:
        raise FarmError("; ".join(f"{each.cause}: {each.detail}" for each in checked.failures) or done.stderr.strip())
    return checked.cost_usd
