"""How much one job may bring, and how long it goes on where its file does not say."""

from farm.errors import FarmError

MB = 2**20
JOB_FILE_BYTES = 1 * MB
STEERING_BYTES = 100_000
REPO_FILES = 200_000
REPO_BYTES = 1024 * MB
FIXTURES = 50_000
FIXTURE_BYTES = 64 * MB
ALL_FIXTURES_BYTES = 512 * MB

SMALL_SPLIT = 32  # fixtures. Of a larger split, the baseline runs so many, and the climb works on samples
FREE_CANDIDATES, MOST_CANDIDATES = 30, 1000  # stop.candidates: for a job that spends no money, and for one that does
PLATEAU = 15  # stop.plateau
FIRST_TIMEOUT, SHORTEST_TIMEOUT, TIMEOUT_MULTIPLE = 3600, 60, 5  # evaluate.timeout, in seconds


def check_size(size: int, limit: int, what: str, advice: str) -> None:
    """Refuse a size in bytes that is past its limit."""
    if size > limit:
        raise FarmError(f"{what} is {size / MB:,.1f} MB, and the limit is {limit / MB:,.4g} MB. {advice}")


def trial_timeout(slowest: float | None) -> float:
    """From the seconds of the slowest run of the unchanged code, once that is known."""
    return FIRST_TIMEOUT if slowest is None else max(SHORTEST_TIMEOUT, TIMEOUT_MULTIPLE * slowest)
