"""Whether a cause still shows in a candidate's runs, on fixtures where the parent showed it."""

from scheduler.ledger import Ledger
from scheduler.state import Run


class Sightings:
    def __init__(self, ledger: Ledger, commit: str, cause: str | None, by_chance: float) -> None:
        self._by_chance = by_chance
        self._ledger, self._commit, self._cause = ledger, commit, cause
        self.gone = self.stayed = 0

    @property
    def readable(self) -> bool:
        """Whether its absence from a candidate's scored run says anything."""
        cause, ledger = self._cause, self._ledger
        return cause is not None and cause not in ledger.labelled and cause not in ledger.failure_causes

    @property
    def cleared(self) -> bool:
        """It has been gone for more runs than chance explains."""
        noise = self._ledger.noise
        mostly = not self.stayed if noise.flickers else self.gone > self.stayed
        return self.readable and mostly and (noise.exact or noise.flicker**self.gone < self._by_chance)

    @property
    def remains(self) -> bool:
        """It shows about as often as it did."""
        usual = 1 - self._ledger.noise.flicker
        return self.readable and self.stayed > 0.6 * usual * (self.stayed + self.gone)

    def take(self, runs: list[Run]) -> None:
        for run in runs:
            if run.commit == self._commit and run.score is not None:
                self.stayed += self._cause in run.causes
                self.gone += self._cause not in run.causes
