"""The process behind `farm compare`: it stores both commits in a scratch database, and has their pairs run."""

import json
import math
import secrets
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from farm.embedded.options import WorkerOptions
from farm.embedded.process import INTERRUPTED, interruptible
from farm.embedded.trial_process import TrialProcess
from farm.errors import FarmError, Outage
from farm.job.limits import trial_timeout
from farm.job.two_commits import TwoCommits, store_two_commits
from farm.messages import SEED_LIMIT, TrialOrder
from farm.results.comparison import CompareResult, Finding, SplitResult, comparison_markdown, comparison_text
from farm.store.database import open_database
from farm.store.jobs import get_job
from farm.text import printable
from scheduler.compare.comparison import Comparison, Pair

WORSE, ERROR = 1, 2  # exit statuses
DEFAULT_PAIRS = 100  # beside one for each fixture


class CompareRequest(BaseModel):
    file: Path
    base: str
    head: str
    usd: float | None
    minutes: float | None
    pairs: int | None
    as_json: bool
    markdown: Path | None
    options: WorkerOptions


def compare(request: CompareRequest) -> CompareResult:
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="farm-compare-") as scratch,
        closing(open_database(url := f"sqlite:///{scratch}/compare.db")) as db,
    ):
        two = store_two_commits(db, request.file, request.base, request.head, Path(scratch).resolve(), request.usd)
        deadline = began + 60 * (request.minutes or two.spec.stop.minutes or math.inf)
        found = _run_pairs(url, two, request, deadline) if two.head else {"verdict": Finding.UNCHANGED}
        with db.read() as conn:
            spent = get_job(conn, two.job.id).spent_usd
    return CompareResult(
        name=two.spec.name,
        metric=two.spec.evaluate.metric,
        base=two.job.base_commit,
        head=two.real_head,
        ignored=two.ignored,
        notes=two.notes,
        spent_usd=spent,
        seconds=time.monotonic() - began,
        **found,
    )


def _run_pairs(url: str, two: TwoCommits, request: CompareRequest, deadline: float) -> dict[str, Any]:
    """Until the comparison is settled or a limit is met. Gives the fields of the result that rest on the pairs."""
    spec = two.spec
    most, seed = request.pairs or DEFAULT_PAIRS + sum(map(len, two.weights.values())), secrets.token_hex(8)
    comparison = Comparison(spec.accept, two.weights, maximise=spec.evaluate.maximise, seed=seed, pairs=most)
    running: dict[int, Pair] = {}
    base_seconds: dict[int, float] = {}
    causes: Counter[str] = Counter()
    sent, limit = 0, "pairs"
    with closing(TrialProcess(url, two.job, spec, request.options)) as worker:
        while not comparison.settled and comparison.pairs < most:
            while sent < most and len(running) < worker.slots:
                running[sent] = pair = comparison.draw()
                worker.send(sent, _order(two, pair, base_seconds.get(pair.fixture)))
                sent += 1
            if not (answer := worker.receive(deadline)):
                limit = "minutes"
                break
            pair = running.pop(answer.serial)
            if answer.over_budget:  # later pairs would leave a gap, which may not be there by chance
                most, limit = min(most, pair.serial), "usd"
                continue
            base, head = reversed(answer.traces) if pair.head_first else answer.traces
            if base.score is not None:
                base_seconds[pair.fixture] = max(base.seconds, base_seconds.get(pair.fixture, 0))
            if head.score is None:
                causes[head.failures[0].cause if head.failures else head.outcome] += 1
            comparison.take(pair, base, head)
    cause = causes.most_common(1)[0][0] if comparison.head_failures else None
    if not comparison.pairs:
        raise FarmError(f"Not one pair of runs fitted into the budget. Raise --{limit}.")
    if comparison.base_failures == comparison.head_failures == comparison.pairs:
        raise FarmError(f"Neither commit gives a score: {cause}. `farm check {request.file}` shows more.")
    guard = comparison.broken_guard
    gains = {split: gain for split in two.weights if (gain := comparison.gain(split))}
    return {
        "verdict": comparison.finding,
        "gain": gains.get(comparison.split),
        "splits": {split: SplitResult(*comparison.scores(split), gain) for split, gain in gains.items()},
        "pairs": comparison.pairs,
        "base_failures": comparison.base_failures,
        "head_failures": comparison.head_failures,
        "cause": cause,
        "guard": guard and f"{guard} {spec.accept.guards[guard].strip()}",
        "limit": None if comparison.settled else limit,
    }


def _order(two: TwoCommits, pair: Pair, base_seconds: float | None) -> TrialOrder:
    assert two.head
    commits = [two.head, two.job.root_commit] if pair.head_first else [two.job.root_commit, two.head]
    timeout = two.spec.evaluate.timeout or trial_timeout(base_seconds)
    seeds = [secrets.randbelow(SEED_LIMIT) for _ in commits]
    return TrialOrder(fixture_id=pair.fixture, commits=commits, seeds=seeds, timeout=timeout)


def _compare_and_print(request: CompareRequest) -> int:
    if request.markdown:  # so that a bad path shows before any money is spent
        request.markdown.open("a").close()
    result = compare(request)
    if request.markdown:
        with request.markdown.open("a", encoding="utf-8") as file:
            file.write(comparison_markdown(result))
    print(result.model_dump_json(indent=2) if request.as_json else comparison_text(result))
    return WORSE if result.worse else 0


def main() -> None:
    request = CompareRequest.model_validate(json.loads(sys.argv[1]))  # a path need not be UTF-8
    try:
        with interruptible():
            sys.exit(_compare_and_print(request))
    except KeyboardInterrupt:
        words, status = "Interrupted.", INTERRUPTED
    except Exception as error:  # Python's own status for it would say that HEAD is worse
        if not isinstance(error, FarmError | Outage | OSError):
            traceback.print_exc()
        words, status = printable(str(error)), ERROR
    with suppress(BrokenPipeError):  # the reader may have gone
        if request.as_json:
            print(json.dumps({"verdict": None, "gain": None, "error": words}, indent=2))
        print(f"Error: {words}", file=sys.stderr)
    sys.exit(status)
