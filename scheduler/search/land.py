"""Chooses when to prove which changes, runs the proof, and moves the best on its word alone."""

from math import ceil, inf, log
from typing import NamedTuple

from farm.evidence import Score, Standing
from farm.job.spec import AcceptSpec
from farm.words import Outcome, Purpose, Split, Status
from scheduler.proof.rule import FIRST_FIXTURES, Proof, Terms, Verdict
from scheduler.proof.sample import as_gain
from scheduler.search import tuning
from scheduler.search.budget import RunBudget
from scheduler.search.history import History
from scheduler.search.pairs import Pairs
from scheduler.search.state import Candidate, Keep, Memory, OpenProof, Trial, TrialRequest
from scheduler.search.tip import FAILS, Tip

MOST_FOR_SIMPLIFICATION = 2000  # fixtures of each split on which a simplification is run
UNMEASURED = Score(None, 0, 0)


class Estimate(NamedTuple):
    """What proving some changes together is likely to take."""

    gain: float
    square: float  # of a pair's gain, on average
    split: Split
    pairs: float  # on that split
    runs: float  # in all


class Lander:
    def __init__(self, rule: AcceptSpec, memory: Memory, history: History, tip: Tip, budget: RunBudget) -> None:
        self.rule, self._memory, self._history, self._tip, self._budget = rule, memory, history, tip, budget
        self.pairs: Pairs | None = None
        self._proof: Proof | None = None
        self._failure, self._broken_guard = Outcome.CRASHED, ""
        if memory.proof:
            self._open(memory.proof)

    def reserve(self) -> float:
        """The runs to keep back for a last proof."""
        share = tuning.RESERVE_SHARE * self._budget.all_runs
        waiting = [each for each in self._tip.stack if each.expected.gain > 0]
        needed = self._estimate(waiting, last=True).runs if waiting else inf
        least = min(self._fewest_runs() + FIRST_FIXTURES / (1 if waiting else 2), 2 * share)  # for a gain that is plain
        return max(least, min(tuning.PROOF_OVERRUN * needed, share) if needed < self._budget.all_runs else 0)

    def start(self, *, last: bool, runs_left: float, reviews: bool) -> None:
        """Open a proof, if one is worth its runs. `last`: the climb has nothing left to do."""
        if self._memory.proof:
            return
        memory, tip = self._memory, self._tip
        for candidate in [tip.candidates[number] for number in memory.solo]:
            if reviews and not candidate.reviewed:
                continue
            if not tip.move(candidate, memory.best_number, tip.best):
                tip.ask_for_redo(candidate)
            elif (estimate := self._estimate([candidate], last=False)).runs <= runs_left * (
                1 if last else 0.5
            ) and estimate.pairs < tuning.FREE_RUNS / 8:
                self._begin([candidate], estimate, runs_left, last=False)
                return
            elif last:
                tip.decide(
                    candidate, Status.UNDECIDED, "Its proof would take more runs than the job can spare.", counts=False
                )
        ready = tip.settled
        if reviews:
            ready = ready[: next((at for at, each in enumerate(ready) if not each.reviewed), len(ready))]
        if memory.bisect_bad > len(ready):  # one of them has left the tip since
            memory.bisect_good = memory.bisect_bad = 0
        if memory.bisect_bad:
            changes = ready[: max(1, (memory.bisect_good + memory.bisect_bad) // 2)]
            estimate = self._estimate(changes, last=False)
            if self._fewest_runs() <= runs_left:
                self._begin(
                    changes, estimate._replace(pairs=min(estimate.pairs, FIRST_FIXTURES)), runs_left, last=False
                )
        elif choice := self._choose(ready, runs_left, last=last):
            self._begin(*choice, runs_left, last=last and len(choice[0]) == len(memory.tip))

    def next_request(self, *, spare: bool) -> TrialRequest | None:
        if not (self.pairs and self._proof and self._memory.proof):
            return None
        pairs, proof, terms = self.pairs, self._proof, self._proof.terms
        if lost := pairs.lost_request():
            return lost
        if proof.suspects and not pairs.out(None):
            return pairs.request(None, proof.suspects[0])
        required = {
            split: min(size, FIRST_FIXTURES if terms.margin is None else terms.most_pairs)
            for split, size in terms.sizes.items()
        }
        for split in sorted(proof.wanted(), key=lambda split: split is terms.split):
            done, goal = proof.pairs(split), required[split]
            if split is terms.split:
                to_go = log(1 / terms.alpha / max(proof.e_value, terms.alpha)) / log(2 / terms.alpha)
                others = sum(max(required[other], proof.pairs(other)) for other in required if other is not split)
                goal = max(
                    goal,
                    terms.least_pairs - others,
                    done + ceil(to_go * self._memory.proof.expected_pairs / (1 if spare else 2)),
                )
            goal = max(goal, done + 1 + (done // 4 if spare or done >= goal or not self._budget.is_tight else 0))
            if done + pairs.out(split) < min(goal, max(terms.most_pairs, required[split])):
                return pairs.request(split)
        return None

    def take(self, request: TrialRequest, trials: list[Trial]) -> None:
        assert self.pairs and self._proof
        for split, fixture, before, after in self.pairs.take(request, trials):
            self._proof.take(split, fixture, before, after)
            self._failure = after.outcome if after.score is None else self._failure

    def advance(self) -> None:
        if self._proof and (verdict := self._proof.verdict()) is not Verdict.OPEN:
            self._conclude(verdict)

    def break_off(self) -> None:
        if self._proof:
            self._conclude(Verdict.OPEN)

    def _choose(
        self, ready: list[Candidate], runs_left: float, *, last: bool
    ) -> tuple[list[Candidate], Estimate] | None:
        """The fewest changes whose proof they can pay for, each with its share of what the climb has earned."""
        memory, budget = self._memory, self._budget
        earned = (budget.trials + budget.proposals - budget.proof_trials - memory.climbed) * (
            tuning.PAID_PROOF_SHARE if budget.is_tight else tuning.FREE_PROOF_SHARE
        )
        cheap = budget.runs_in(usd=tuning.CHEAP_SHARE * budget.rules.usd, seconds=tuning.CHEAP_SECONDS)
        for count in range(1, len(ready) + 1):
            changes, whole = ready[:count], count == len(ready)
            numbers = [each.number for each in changes]
            if numbers == memory.tried[:count] and (memory.tried_last or not whole):
                continue
            estimate = self._estimate(changes, last=last and whole)
            worthwhile = estimate.gain >= self.rule.min_delta
            allowed = min(max(cheap, earned * count / len(memory.tip)), runs_left / 2)
            may_pass = max(self._fewest_runs(), estimate.runs / tuning.PROOF_OVERRUN) <= min(
                runs_left, tuning.FREE_RUNS
            )
            if (worthwhile and estimate.runs <= allowed) or (whole and last and may_pass):
                return changes, estimate
        return None

    def _fewest_runs(self) -> int:
        return 2 * sum(min(FIRST_FIXTURES, len(pool)) for pool in self._pools(Split.HELD_IN, 0).values())

    def _ample_pairs(self) -> int:
        """A time or a cost has no upper bound, so there a rare loss is worth looking for longer."""
        seconds = tuning.CHEAP_SECONDS * (tuning.AMPLE_PAIRS if self._history.relative else 2)
        cheap = self._budget.runs_in(usd=2 * tuning.CHEAP_SHARE * self._budget.rules.usd, seconds=seconds)
        return int(min(tuning.AMPLE_PAIRS, cheap / 2))

    def _estimate(self, changes: list[Candidate], *, last: bool) -> Estimate:
        history, memory, noise = self._history, self._memory, self._history.noise.spread().overall
        expectations = [
            each.expected for each in changes if each.expected.held_out and history.fixtures[Split.HELD_OUT]
        ]
        split = Split.HELD_OUT if expectations else Split.HELD_IN
        expectations = expectations or [each.expected for each in changes]
        gain = tuning.SHRINKAGE * sum(expected.gain for expected in expectations)
        variance = noise**2 + tuning.SHRINKAGE * sum(expected.variance for expected in expectations)
        if history.pass_fail:  # a pair differs by 1 or not at all, and a real edit loses some passes for those it wins
            gain = gain / (1 + gain)
            variance = max(variance, history.flakiness + gain)
        if changes[0].evidence.simplification:
            # Each may hide a loss under its margin, so the margin shrinks, or a run of them would wear the score down.
            kept = sum(c.evidence.simplification and c.status is Status.KEEP for c in self._tip.candidates.values())
            gain, variance = noise / 2 / (1 + kept) or 1e-9, noise**2
        if gain <= 0:
            return Estimate(0, 1, split, inf, inf)
        square = gain**2 + variance
        pairs = 2 * log(1 / memory.errors.alpha(last=last)) * square / gain**2
        if memory.tried_gain and not last and memory.tried == [each.number for each in changes]:
            pairs = max(pairs, memory.tried_gain.runs)  # that many could not tell
        first = MOST_FOR_SIMPLIFICATION if changes[0].evidence.simplification else FIRST_FIXTURES
        sizes = {each: min(len(history.fixtures[each]), first) for each in (Split.HELD_IN, Split.HELD_OUT)}
        splits = [each for each in sizes if each is split or (sizes[each] and each is Split.HELD_OUT and noise)]
        runs = 2 * (sum(sizes.values()) + sum(max(0, pairs - sizes[each]) for each in splits))
        return Estimate(gain, square, split, pairs, max(runs, 2 * self._ample_pairs()))

    def _pools(self, split: Split, first_unseen: int, *, whole: bool = False) -> dict[Split, list[int]]:
        history = self._history
        held_in, held_out = history.fixtures[Split.HELD_IN], history.fixtures[Split.HELD_OUT]
        if split is Split.HELD_OUT and history.is_large(split) and not whole:
            held_out = held_out[len(history.validation) :] + held_in[first_unseen:] * history.dealt
        elif not (held_out or whole) and len(held_in) - first_unseen >= 2 * FIRST_FIXTURES:
            held_in = held_in[first_unseen:]
        pools = {Split.HELD_IN: held_in, Split.HELD_OUT: held_out}
        return {each: pool for each, pool in pools.items() if pool}

    def _begin(self, changes: list[Candidate], estimate: Estimate, runs_left: float, *, last: bool) -> None:
        memory, history, budget = self._memory, self._history, self._budget
        simplifies, held_in = changes[0].evidence.simplification, history.fixtures[Split.HELD_IN]
        first_unseen = 1 + max(at for at, fixture in enumerate(held_in) if fixture in history.recent)
        sizes = {
            split: len(pool) for split, pool in self._pools(estimate.split, first_unseen, whole=simplifies).items()
        }
        least = self._ample_pairs()
        required = sum(min(size, FIRST_FIXTURES) for split, size in sizes.items() if split is not estimate.split)
        wanted = max(tuning.PROOF_OVERRUN * estimate.pairs * (1 + (last and budget.is_tight)), least, FIRST_FIXTURES)
        most = max(
            min(wanted, runs_left / 2 - required, tuning.FREE_RUNS / 2), min(FIRST_FIXTURES, sizes[estimate.split])
        )
        if history.discrete and sizes[estimate.split] > 2 * FIRST_FIXTURES:
            # Rows that are drawn again would prove a gain on these rows, by luck, and not on rows like them.
            most = min(most, sizes[estimate.split] * (1 if history.exact else 2))
        terms = Terms(
            alpha=memory.errors.alpha(last=last),
            expected=0 if last and budget.is_tight else estimate.gain,  # where the money has no other use, why hurry
            square=estimate.square,
            split=estimate.split,
            sizes=sizes,
            least_pairs=least,
            most_pairs=int(max(most, min(max(sizes.values()), MOST_FOR_SIMPLIFICATION) * simplifies)),
            margin=estimate.gain if simplifies else None,
            noisy=sorted(history.noise.varying & {"", *self.rule.guards}),
            room=dict(memory.guard_room),
        )
        numbers = [each.number for each in changes]
        memory.proof = OpenProof(numbers, terms, ceil(estimate.pairs), memory.rounds, first_unseen)
        memory.tried_last = last
        memory.climbed = budget.trials + budget.proposals - budget.proof_trials
        for candidate in changes:
            self._tip.set_status(candidate, Status.PROVING)
        self._open(memory.proof)

    def _open(self, opened: OpenProof) -> None:
        terms, top = opened.terms, self._tip.candidates[opened.numbers[-1]]
        pools = self._pools(terms.split, opened.first_unseen, whole=terms.margin is not None)
        commits = self._tip.best, top.commit or ""
        self.pairs = Pairs(Purpose.PROVE, top.number, commits, pools, opened.first_round, self._history)
        self._proof = Proof(self.rule, terms, maximise=self._history.sign > 0)

    def _conclude(self, verdict: Verdict) -> None:
        memory, tip, pairs, proof, opened = self._memory, self._tip, self.pairs, self._proof, self._memory.proof
        assert pairs and proof and opened
        memory.proof = self.pairs = self._proof = None
        memory.tried, memory.tried_gain = [], None
        memory.too_small = verdict is Verdict.TOO_SMALL
        memory.tried_last |= verdict in (Verdict.TOO_SMALL, Verdict.OPEN)
        tip.changes.unwanted += pairs.pending
        self._broken_guard = proof.broken_guard or self._broken_guard
        changes, terms = [tip.candidates[number] for number in opened.numbers], opened.terms
        mean = proof.gains[terms.split]
        if verdict is Verdict.PROVEN:
            self._land(changes, pairs, proof)
            return
        memory.errors.pay(terms.alpha, proof.e_value)
        if changes[0].number not in memory.tip:
            self._reject(changes[0], verdict, proof)
            return
        for candidate in changes:
            tip.set_status(candidate, Status.PROMISING)
        # Halves that are too small to prove could not be told apart either, so such a tip climbs on.
        hopeful = mean.value > mean.error or (len(changes) > 1 and opened.expected_pairs > 2 * FIRST_FIXTURES)
        if verdict in (Verdict.TOO_SMALL, Verdict.OPEN) or (verdict is Verdict.UNDECIDED and hopeful):
            memory.tried, memory.tried_gain = opened.numbers, as_gain(mean, terms.split)
            memory.bisect_good = len(changes) if memory.bisect_bad else 0
        else:
            memory.bisect_bad, memory.bisect_verdict = len(changes), verdict
        if memory.bisect_bad == memory.bisect_good + 1:
            culprit = tip.stack[memory.bisect_bad - 1]
            memory.bisect_good, memory.bisect_bad, memory.tried, memory.tried_gain = 0, 0, [], None
            self._reject(culprit, memory.bisect_verdict or verdict, proof if changes == [culprit] else None)

    def _land(self, changes: list[Candidate], pairs: Pairs, proof: Proof) -> None:
        memory, tip, terms = self._memory, self._tip, proof.terms
        if terms.margin is None:
            memory.errors.earn()
        for metric, rise in proof.rises.items():
            memory.guard_room[metric] = memory.guard_room.get(metric, 0) - rise.value
        best = pairs.commits[1]
        standing = Standing(pairs.score(best, Split.HELD_IN) or UNMEASURED, pairs.score(best, Split.HELD_OUT))
        for candidate in changes:
            self._note(candidate, proof)
            candidate.evidence.standing = standing
            candidate.evidence.landed_with = [other.number for other in changes if other is not candidate]
            candidate.targets = []
            tip.set_status(candidate, Status.KEEP)
            tip.changes.keeps.append(Keep(candidate.number, candidate.commit or ""))
            (memory.tip if candidate.number in memory.tip else memory.solo).remove(candidate.number)
        memory.lineage.append(best)
        memory.bisect_good, memory.bisect_bad = 0, max(0, memory.bisect_bad - len(changes))
        memory.best_number = changes[-1].number
        tip.restack()

    def _reject(self, candidate: Candidate, verdict: Verdict, proof: Proof | None) -> None:
        """`proof` is that of this change alone. Proposers read the reasons, so none holds a score."""
        runs = f"{sum(map(proof.pairs, proof.terms.sizes))} fresh pairs of runs" if proof else "the proof of the tip"
        guard = f"{self._broken_guard} {self.rule.guards.get(self._broken_guard, '').strip()}".strip()
        status, reason = {
            Verdict.WORSE: (Status.DISCARD, f"With it, the tip did worse than the best, in {runs}."),
            Verdict.FAILS: (Status.CRASH, f"It {FAILS[self._failure]} on a fixture where the best has a score."),
            Verdict.BREAKS_GUARD: (Status.DISCARD, f"It broke the guard {guard}." if guard else "It broke a guard."),
            Verdict.TOO_SMALL: (
                Status.INTERESTING,
                f"Its gain is real, but under min_delta ({self.rule.min_delta:g}).",
            ),
        }.get(verdict, (Status.UNDECIDED, f"It seemed to help, but {runs} could not tell whether it does."))
        if proof:
            evidence, gains = candidate.evidence, proof.gains
            evidence.odds, evidence.odds_needed = proof.e_value, 1 / proof.terms.alpha
            if gains[Split.HELD_IN].count:
                evidence.held_in, evidence.targets = as_gain(gains[Split.HELD_IN], Split.HELD_IN), 0
            evidence.held_out = as_gain(gains[Split.HELD_OUT], Split.HELD_OUT) if Split.HELD_OUT in gains else None
        self._tip.decide(candidate, status, reason, failure=self._failure if status is Status.CRASH else None)

    def _note(self, candidate: Candidate, proof: Proof) -> None:
        evidence, terms = candidate.evidence, proof.terms
        evidence.landed = as_gain(proof.gains[terms.split], terms.split)
        evidence.odds, evidence.odds_needed, evidence.margin = proof.e_value, 1 / terms.alpha, terms.margin
