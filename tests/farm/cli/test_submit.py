import pytest

from farm.cli.submit import submit
from farm.errors import OverBudget
from farm.store import spend
from farm.store.jobs import find_job

JOB = 'goal = "Test."\nedit = ["a.txt"]\nevaluate.run = "echo 1"\npropose.command = "true"\n[stop]\nusd = 10\n'


def test_jobs_that_are_started_together_share_one_cap_also_when_resumed(db, make_repo):
    jobs = {"one.toml": f"{JOB}shared = true", "two.toml": f"{JOB}shared = true", "apart.toml": JOB}
    repo = make_repo(jobs | {"a.txt": "a"})
    submit([repo / name for name in jobs])
    with db.write() as conn:
        one, two, apart = (find_job(conn, name).id for name in ("one", "two", "apart"))
        spend.charge(conn, one, "run", 7)
    for _ in range(2):
        with db.write() as conn:
            assert (spend.usd_left(conn, two), spend.usd_left(conn, apart)) == (3, 10)
            with pytest.raises(OverBudget, match="share"):
                spend.reserve(conn, two, None, 4)
        submit([repo / name for name in jobs])
