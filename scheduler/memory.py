"""What the search has learnt and promised, which it stores with the job."""

from dataclasses import dataclass, field
from statistics import NormalDist, fmean

from scheduler.state import Candidate

FALSE_KEEP_RATE = 0.05


def standard_errors(chance: float) -> float:
    return -NormalDist().inv_cdf(chance)


@dataclass(slots=True)
class Memory:
    lineage: list[str]  # the baseline's commit, then the best after each landing
    anchor: str  # the best as of the last proven gain, which simplifications must match
    best_number: int = 0

    stack: list[int] = field(default_factory=list)  # the experiments that are landing
    stack_commits: list[str] = field(default_factory=list)
    stack_round: int = 0
    suspects: list[list[int]] = field(default_factory=list)  # halves of a stack that fell short
    near_misses: list[int] = field(default_factory=list)  # not yet tried together
    broad: list[str] = field(default_factory=list)  # causes that outlived a keep, and so have room for more
    mended: list[str] = field(default_factory=list)  # causes that the last landing cleared
    redo: list[int] = field(default_factory=list)  # proven changes that no longer apply

    stakes_lost: float = 0
    losses: int = 0  # proofs that failed since one last passed
    credits: int = 0  # keeps, and candidates ready to land
    side_effects: int = 0  # changes that clearly lost on fixtures that they did not aim at
    overfits: int = 0  # changes that did not generalise

    least_effect: float = 0  # min_delta, as a value: nothing smaller is worth looking for
    effect_total: float = 0  # of changes that worked, on the fixtures where they did
    effect_count: int = 0
    hits: int = 0  # target fixtures that a proven change helped ...
    aimed: int = 0  # ... of those that it was run on
    cleared: int = 0  # changes that made their cause go away
    uncleared: int = 0  # proven changes that left it in place
    misses: int = 0  # candidates that showed nothing since one last did
    proven: int = 0
    stale: int = 0  # candidates overtaken by another's landing, for a weakness that was not their own
    proposals_are_cheap: bool = False  # many are left, and one costs no more than a few runs

    stop_state: str = ""
    stop_reason: str = ""
    stop_at_once: bool = False
    counted_from: int = 1  # streaks begin here, after a job that had ended is continued

    def stake(self, staked: float, open_proofs: int) -> float:
        """The chance of passing by luck that the next proof is allowed.

        A proof that passes gets its stake back, and each keep earns more. Until then the stakes sum to less
        than FALSE_KEEP_RATE, however many there are.
        """
        wealth = FALSE_KEEP_RATE * (0.9 + 0.8 * self.credits) - self.stakes_lost - staked
        return min(FALSE_KEEP_RATE, max(wealth / (2.5 + self.losses + open_proofs), 1e-3 / (2 + self.losses) ** 2))

    def lose(self, candidate: Candidate) -> None:
        """Write off the stake of a proof that ends without passing."""
        self.stakes_lost += candidate.stake
        self.losses += candidate.stake > 0
        candidate.stake = 0.0

    @staticmethod
    def refund_unplayed(candidate: Candidate, odds: float) -> None:
        """A proof that is broken off had, at most, `odds` times its stake left of a chance to pass by luck."""
        candidate.stake *= max(0.0, 1 - odds)

    def learn_from_screen(self, gains: dict[int, tuple[float, float]], *, cleared: bool) -> None:
        """A change that was picked for clearing its cause shows the size of an effect without the luck of a pick."""
        if cleared and gains:
            self.cleared += 1
            self.misses = 0
            self.effect_total += max(0.0, fmean(gain for gain, _ in gains.values()))
            self.effect_count += 1

    def learn_from_proof(self, gains: list[float], *, named: bool, cause_stayed: bool) -> None:
        self.proven += 1
        self.losses = self.misses = 0
        self.uncleared += cause_stayed
        if gains and (top := max(gains)) > 0:
            helped = [gain for gain in gains if gain > top / 4]
            self.effect_total += fmean(helped)
            self.effect_count += 1
            self.hits += named * len(helped)
            self.aimed += named * len(gains)

    def level(self, deceptions: float, first: float) -> float:
        """The chance that a check may let a bad change by. Keeps raise it, and changes that proved bad lower it."""
        if not self.credits:  # none has been shown good yet, so those still in their checks may be bad too
            deceptions = max(deceptions, (self.proven - 1) / 2)
        return first * (1 + self.credits) / (1 + deceptions) / self.wariness(deceptions)

    def wariness(self, deceptions: float) -> float:
        """From 1 up, as changes that looked good and were not outnumber the good. So the chance of being deceived
        by the next falls fast enough for the chances to have a finite sum."""
        return 1 + deceptions / (1 + self.credits)

    def expected_effect(self, sigma: float) -> float:
        """The gain on one fixture to look for. While nothing is found, smaller ones become worth the runs."""
        usual = (0.8 * self.effect_total + 1.8 * sigma) / (self.effect_count + 1)
        return max(usual * 0.5 ** min(self.misses / 25, 1.0), 0.6 * sigma, min(1.3 * self.least_effect, usual), 1e-12)

    def hit_rate(self, named: bool) -> float:
        """The share of the fixtures that show its weakness which a good change helps."""
        return (self.hits + 2.0) / (self.aimed + 3) if named else 0.5
