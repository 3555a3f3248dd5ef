"""The ways in which things go wrong that are not a candidate's fault."""


class FarmError(Exception):
    """Something that the user must mend. Raised inside a job's work, it fails the job with this message."""


class Outage(Exception):
    """A fault of the farm or of a service. The work is tried again, and gives no verdict."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class OverBudget(Exception):
    """The next call could take spending past a cap."""


class Cancelled(Exception):
    """The work is no longer wanted, or its lease was lost."""
