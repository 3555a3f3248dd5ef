"""Chooses when to prove which changes, runs the proof, and moves the best on its word alone."""

from itertools import takewhile
from math import ceil, inf, log

from farm.evidence import Score, Standing
from farm.job.spec import AcceptSpec
from farm.words import Outcome, Purpose, Split, Status
from scheduler.proof.rule import FIRST_FIXTURES, Proof, Verdict
from scheduler.proof.sample import as_gain
from scheduler.search import tuning
from scheduler.search.budget import RunBudget
from scheduler.search.history import History
from scheduler.search.pairs import Pairs
from scheduler.search.proof_plan import Estimate, ProofPlanner
from scheduler.search.state import Bisection, Candidate, Keep, Memory, OpenProof, Trial, TrialRequest, TriedChanges
from scheduler.search.tip import FAILS, Tip

UNMEASURED = Score(None, 0, 0)


class Lander:
    def __init__(self, rule: AcceptSpec, memory: Memory, history: History, tip: Tip, budget: RunBudget) -> None:
        self.rule, self._memory, self._history, self._tip, self._budget = rule, memory, history, tip, budget
        self._planner = ProofPlanner(memory, history, tip, budget)
        self.pairs: Pairs | None = None
        self._proof: Proof | None = None
        self._failure, self._broken_guard = Outcome.CRASHED, ""
        if memory.proof:
            self._open(memory.proof)

    def reserve(self) -> float:
        """The runs to keep back for a last proof."""
        all_runs, planner = self._budget.all_runs, self._planner
        share = tuning.RESERVE_SHARE * all_runs
        waiting = [each for each in self._tip.stack if each.expected.gain > 0]
        for_plain_gain = min(planner.fewest_runs + (FIRST_FIXTURES if waiting else FIRST_FIXTURES / 2), 2 * share)
        needed = planner.estimate(waiting, last=True).runs if waiting else inf
        return max(for_plain_gain, min(tuning.PROOF_OVERRUN * needed, share)) if needed < all_runs else for_plain_gain

    def start(self, *, last: bool, runs_left: float, reviews: bool) -> None:
        """Open a proof, if one is worth its runs. `last`: the climb has nothing left to do."""
        memory = self._memory
        if memory.proof or self._start_solo(last=last, runs_left=runs_left, reviews=reviews):
            return
        ready = list(takewhile(lambda each: each.reviewed or not reviews, self._tip.settled))
        if memory.bisection.suspects > len(ready):  # one of them has left the tip since
            memory.bisection = Bisection()
        if not memory.bisection.suspects:
            if choice := self._choose(ready, runs_left, last=last):
                changes, estimate = choice
                self._begin(changes, estimate, runs_left, last=last and len(changes) == len(memory.tip))
        elif self._planner.fewest_runs <= runs_left:
            changes = ready[: memory.bisection.middle]
            estimate = self._planner.estimate(changes, last=False)
            self._begin(changes, estimate._replace(pairs=min(estimate.pairs, FIRST_FIXTURES)), runs_left, last=False)

    def next_request(self, *, idle: bool) -> TrialRequest | None:
        """`idle`: slots are idle, so pairs may be asked for that turn out not to be needed."""
        pairs, proof = self.pairs, self._proof
        if not (pairs and proof):
            return None
        if lost := pairs.lost_request():
            return lost
        if proof.suspects and not pairs.out(None):
            return pairs.request(None, proof.suspects[0])
        for split in sorted(proof.wanted(), key=lambda split: split is proof.terms.split):
            if proof.pairs(split) + pairs.out(split) < self._pairs_to_ask(proof, split, idle=idle):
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

    def _start_solo(self, *, last: bool, runs_left: float, reviews: bool) -> bool:
        """Of a change that cannot join the tip: a simplification, or a user's patch that conflicts with it."""
        tip = self._tip
        for candidate in [tip.candidates[number] for number in self._memory.solo]:
            if reviews and not candidate.reviewed:
                continue
            if not tip.move(candidate, self._memory.best_number, tip.best):
                tip.ask_for_redo(candidate)
                continue
            estimate = self._planner.estimate([candidate], last=False)
            if estimate.runs <= (runs_left if last else runs_left / 2) and estimate.pairs < tuning.FREE_RUNS / 8:
                self._begin([candidate], estimate, runs_left, last=False)
                return True
            if last:
                reason = "Its proof would take more runs than the job can spare."
                tip.decide(candidate, Status.UNDECIDED, reason, counts=False)
        return False

    def _choose(
        self, ready: list[Candidate], runs_left: float, *, last: bool
    ) -> tuple[list[Candidate], Estimate] | None:
        """The fewest changes whose proof they can pay for, each with its share of what the climb has earned."""
        memory, budget, planner = self._memory, self._budget, self._planner
        proof_share = tuning.PAID_PROOF_SHARE if budget.is_tight else tuning.FREE_PROOF_SHARE
        earned = (budget.climb_runs - memory.climbed) * proof_share
        cheap = budget.runs_in(usd=tuning.CHEAP_SHARE * budget.rules.usd, seconds=tuning.CHEAP_SECONDS)
        for count in range(1, len(ready) + 1):
            changes, whole = ready[:count], count == len(ready)
            was_tried = [each.number for each in changes] == memory.tried.numbers[:count]
            if was_tried and (memory.tried.final or not whole):
                continue
            estimate = planner.estimate(changes, last=last and whole)
            allowed = min(max(cheap, earned * count / len(memory.tip)), runs_left / 2)
            if estimate.gain >= self.rule.min_delta and estimate.runs <= allowed:
                return changes, estimate
            with_luck = max(planner.fewest_runs, estimate.runs / tuning.PROOF_OVERRUN)
            if last and whole and with_luck <= min(runs_left, tuning.FREE_RUNS):
                return changes, estimate
        return None

    def _begin(self, changes: list[Candidate], estimate: Estimate, runs_left: float, *, last: bool) -> None:
        memory, planner, simplifies = self._memory, self._planner, changes[0].evidence.simplification
        terms = planner.terms(estimate, runs_left, list(self.rule.guards), simplifies=simplifies, last=last)
        numbers = [each.number for each in changes]
        memory.proof = OpenProof(numbers, terms, ceil(estimate.pairs), memory.rounds, planner.first_unseen, last)
        memory.climbed = self._budget.climb_runs
        for candidate in changes:
            self._tip.set_status(candidate, Status.PROVING)
        self._open(memory.proof)

    def _open(self, opened: OpenProof) -> None:
        terms, top = opened.terms, self._tip.candidates[opened.numbers[-1]]
        pools = self._planner.pools(terms.split, opened.first_unseen, whole=terms.margin is not None)
        commits = self._tip.best, top.commit or ""
        self.pairs = Pairs(Purpose.PROVE, top.number, commits, pools, opened.first_round, self._history)
        self._proof = Proof(self.rule, terms, maximise=self._history.sign > 0)

    def _pairs_to_ask(self, proof: Proof, split: Split, *, idle: bool) -> int:
        """How many the split is likely to need in all, so that they can run side by side."""
        assert self._memory.proof
        terms, done = proof.terms, proof.pairs(split)
        first = FIRST_FIXTURES if terms.margin is None else terms.most_pairs
        required = {each: min(size, first) for each, size in terms.sizes.items()}
        likely = required[split]
        if split is terms.split:
            # The e-value has to rise from about 1 to 1/alpha, and on a log scale it does so evenly with the pairs.
            share_to_go = log(1 / terms.alpha / max(proof.e_value, terms.alpha)) / log(2 / terms.alpha)
            to_go = share_to_go * self._memory.proof.expected_pairs
            elsewhere = sum(max(required[each], proof.pairs(each)) for each in required if each is not split)
            likely = max(likely, terms.least_pairs - elsewhere, done + ceil(to_go if idle else to_go / 2))
        may_waste = idle or done >= likely or not self._budget.is_tight
        ahead = 1 + done // 4 if may_waste else 1
        return min(max(likely, done + ahead), max(terms.most_pairs, required[split]))

    def _conclude(self, verdict: Verdict) -> None:
        memory, tip, pairs, proof, opened = self._memory, self._tip, self.pairs, self._proof, self._memory.proof
        assert pairs and proof and opened
        memory.proof = self.pairs = self._proof = None
        memory.tried = TriedChanges()
        tip.unsaved.unwanted += pairs.pending
        self._broken_guard = proof.broken_guard or self._broken_guard
        changes = [tip.candidates[number] for number in opened.numbers]
        if verdict is Verdict.PROVEN:
            self._land(changes, pairs, proof)
            return
        memory.errors.pay(opened.terms.alpha, proof.e_value)
        if changes[0].number in memory.tip:
            self._return_to_tip(changes, verdict, proof, opened)
        else:
            self._reject(changes[0], verdict, proof)

    def _return_to_tip(self, changes: list[Candidate], verdict: Verdict, proof: Proof, opened: OpenProof) -> None:
        """They wait there for more gains if the proof was hopeful. If not, they are halved until one is left."""
        memory, bisection, split = self._memory, self._memory.bisection, proof.terms.split
        for candidate in changes:
            self._tip.set_status(candidate, Status.PROMISING)
        mean, too_small = proof.gains[split], verdict is Verdict.TOO_SMALL
        too_fine_to_halve = len(changes) > 1 and opened.expected_pairs > 2 * FIRST_FIXTURES
        hopeful = verdict is Verdict.UNDECIDED and (mean.value > mean.error or too_fine_to_halve)
        if hopeful or too_small or verdict is Verdict.OPEN:
            memory.tried = TriedChanges(opened.numbers, as_gain(mean, split), opened.last or not hopeful, too_small)
            bisection.acquit(len(changes))
        else:
            bisection.blame(len(changes), verdict)
        if bisection.has_culprit:
            culprit = self._tip.stack[bisection.suspects - 1]
            memory.bisection, memory.tried = Bisection(), TriedChanges()
            self._reject(culprit, bisection.verdict or verdict, proof if changes == [culprit] else None)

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
            tip.unsaved.keeps.append(Keep(candidate.number, candidate.commit or ""))
            (memory.tip if candidate.number in memory.tip else memory.solo).remove(candidate.number)
        memory.lineage.append(best)
        memory.bisection.note_landing(len(changes))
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
