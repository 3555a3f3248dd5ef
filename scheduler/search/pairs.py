"""Orders pairs of runs of two commits, and hands them on in the order in which they were drawn."""

from collections import defaultdict
from collections.abc import Iterator
from random import Random

from farm.evidence import Score
from farm.words import Purpose, Split
from scheduler.proof.sample import Sampler
from scheduler.search.history import History
from scheduler.search.state import Trial, TrialRequest

STREAMS: tuple[Split | None, ...] = (*Split, None)  # None: repeats, which are not drawn by lot


class Pairs:
    """A pair's round says which draw of which split it is, so a restart finds each one's place again."""

    def __init__(
        self,
        purpose: Purpose,
        experiment: int | None,
        commits: tuple[str, str],
        pools: dict[Split, list[int]],
        first_round: int,
        history: History,
    ) -> None:
        self.purpose, self.commits, self.first_round = purpose, commits, first_round
        self._experiment, self._history = experiment, history
        self._seed = f"{history.seed} {first_round}"
        self.samplers = {
            split: Sampler({f: history.weight[f] for f in pool}, self._seed) for split, pool in pools.items()
        }
        self.pending: set[TrialRequest] = set()
        self.taken: dict[Split | None, int] = defaultdict(int)
        self._asked: dict[Split | None, set[int]] = defaultdict(set)  # and not yet handed on
        self._waiting: dict[tuple[Split | None, int], tuple[int, list[Trial]]] = {}
        self._runs: dict[tuple[str, Split | None], dict[int, list[Trial]]] = defaultdict(lambda: defaultdict(list))

    def owns(self, request: TrialRequest) -> bool:
        return (
            request.purpose is self.purpose and request.round >= self.first_round and self.commits[1] in request.commits
        )

    def out(self, split: Split | None) -> int:
        return len(self._asked[split])

    def request(self, split: Split | None, fixture: int | None = None) -> TrialRequest:
        index = self.taken[split]
        while index in self._asked[split]:
            index += 1
        serial = self.first_round + index * len(STREAMS) + STREAMS.index(split)
        before, after = self.commits
        commits = (before, after) if Random(f"{self._seed} order {serial}").random() < 0.5 else (after, before)
        if fixture is None:
            assert split
            sampler = self.samplers[split]
            fixture = sampler.in_turn(index) if self.purpose is Purpose.MEASURE else sampler.draw(index)
        return TrialRequest(self.purpose, self._experiment, serial, fixture, commits)

    def lost_request(self) -> TrialRequest | None:
        """A pair that was dropped, and that later ones wait for."""
        gaps = (split for split in self.samplers if self._asked[split] and self.taken[split] not in self._asked[split])
        return next(map(self.request, gaps), None)

    def ask(self, request: TrialRequest) -> None:
        split, index = self._place(request)
        self.pending.add(request)
        self._asked[split].add(index)

    def drop(self, request: TrialRequest) -> None:
        split, index = self._place(request)
        self.pending.discard(request)
        self._asked[split].discard(index)

    def take(self, request: TrialRequest, trials: list[Trial]) -> Iterator[tuple[Split | None, int, Trial, Trial]]:
        """Each pair whose turn has come: its split, its fixture, and the runs of the first and the second commit."""
        split, index = self._place(request)
        self.pending.discard(request)
        self._waiting[split, index] = request.fixture, trials
        while due := self._waiting.pop((split, self.taken[split]), None):
            self._asked[split].discard(self.taken[split])
            self.taken[split] += 1
            fixture, runs = due
            before, after = sorted(runs, key=lambda trial: trial.commit != self.commits[0])
            for trial in runs:
                self._runs[trial.commit, split][fixture].append(trial)
            yield split, fixture, before, after

    def score(self, commit: str, split: Split) -> Score | None:
        """The plain mean, as the sampler has weighed the fixtures already."""
        trials = [trial for runs in self._runs[commit, split].values() for trial in runs]
        scores = [trial.score for trial in trials if trial.score is not None]
        return (
            Score(sum(scores) / len(scores) if scores else None, len(trials), len(trials) - len(scores))
            if trials
            else None
        )

    def _place(self, request: TrialRequest) -> tuple[Split | None, int]:
        index, stream = divmod(request.round - self.first_round, len(STREAMS))
        return STREAMS[stream], index
