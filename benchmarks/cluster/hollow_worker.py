"""A real worker whose trials start no process: each gives its true score, with noise, at once."""

import random

import workers.process.main
import workers.process.tasks
from benchmarks.cluster.world import mended
from farm.messages import Failure, Trace, TrialOrder
from farm.words import Outcome
from workers.context import Context

NOISE = 0.3
_mended: dict[str, set[str]] = {}  # by commit


def run_trials(context: Context, order: TrialOrder) -> list[Trace]:
    _, *weaknesses = context.provider.fixture(context.job, order.fixture_id).content.decode().split()
    traces = []
    for commit in order.commits:
        if commit not in _mended:
            tree = context.provider.objects(context.job).tree_of(commit)
            _mended[commit] = set(mended([path for path, _ in tree.files()]))
        failures = [Failure(cause=each) for each in weaknesses if each not in _mended[commit]]
        score = random.gauss(len(weaknesses) - len(failures), NOISE)
        traces.append(Trace(outcome=Outcome.SCORED, score=score, failures=failures))
    return traces


if __name__ == "__main__":
    workers.process.tasks.run_trials = run_trials
    workers.process.main.main()
