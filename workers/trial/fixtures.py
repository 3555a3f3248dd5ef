"""The held-in fixtures, which a model may see and run."""

from collections.abc import Sequence

from sqlmodel import col, select

from farm.job.fixtures.content import place_input
from farm.store.tables import Fixture
from farm.words import Split
from workers.context import Context
from workers.workspace.workspace import Workspace

SOME = 3


def held_in_ids(context: Context) -> Sequence[int]:
    """None for a job without fixtures."""
    job = context.job
    wanted = select(Fixture.id).where(Fixture.job_id == (job.source_id or job.id), Fixture.split == Split.HELD_IN)
    with context.db.read() as conn:
        return conn.scalars(wanted.where(Fixture.kind != "implicit").order_by(col(Fixture.id))).all()


def held_in_fixtures(context: Context, ids: Sequence[int]) -> list[Fixture]:
    """Those of these that are held in; without any ids, the job's first few."""
    held_in = held_in_ids(context)
    found = sorted({*held_in} & {*ids}) if ids else held_in[:SOME]
    return [context.provider.fixture(context.job, fixture_id) for fixture_id in found]


def fixture_env(ws: Workspace, fixtures: Sequence[Fixture]) -> dict[str, str]:
    """Places the fixtures, without their answers, and gives the variables that `run` needs."""
    folder, output = ws.io / "fixtures", ws.io / "output"
    folder.mkdir()
    output.mkdir()
    paths = [place_input(fixture, folder) for fixture in fixtures]
    env = {"FARM_SEED": "1", "FARM_OUTPUT": str(output), "FARM_FIXTURES": str(folder)}
    return env | ({"FARM_FIXTURE": str(paths[0])} if paths else {})
