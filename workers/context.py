"""What a trial, a proposal or a labelling is given to work with."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

from pydantic import BaseModel
from sqlmodel import col, select

from farm.git.mirror import Mirror
from farm.store.database import Database, persistently
from farm.store.jobs import get_job, get_memo, memos_on, put_memo
from farm.store.tables import Fixture
from farm.words import Json, Split
from workers.meter import Meter
from workers.workspace.provider import WorkspaceProvider
from workers.workspace.workspace import JobContext, Workspace
from workers.workspace.worktrees.objects import Blob

Value = TypeVar("Value", bound=BaseModel)


@dataclass(slots=True)
class Context(JobContext):
    """One for each claimed piece of work."""

    provider: WorkspaceProvider
    meter: Meter

    @property
    def mirror(self) -> Mirror:
        return self.provider.mirror(self.job)

    @property
    def base_commit(self) -> str:
        """The user's own code. A fork starts from another commit, but is held to this one too."""
        job = self.job
        return _root_of(self.db, job.key, job.source_id) if job.source_id else job.root_commit

    def read(self, commit: str, path: str) -> bytes | None:
        objects = self.provider.objects(self.job)
        node = objects.tree_of(commit).find(path.removeprefix("./"))
        return objects.read(node.id) if isinstance(node, Blob) else None

    def built(self, commit: str, beside: Workspace | None = None) -> AbstractContextManager[Workspace]:
        """A clean workspace of the commit, built. Raises Crash where its `setup` or `build` fails."""
        return self.provider.workspace(self, commit, built=True, beside=beside)

    def held_in_ids(self) -> Sequence[int]:
        """Empty for a job without fixtures."""
        own = Fixture.job_id == (self.job.source_id or self.job.id)
        wanted = select(Fixture.id).where(own, Fixture.split == Split.HELD_IN, Fixture.kind != "implicit")
        with self.db.read() as conn:
            return conn.scalars(wanted.order_by(col(Fixture.id))).all()

    def held_in_fixtures(self, ids: Sequence[int] = ()) -> list[Fixture]:
        """Those of these that a model may see and run; without any ids, the job's first three."""
        held_in = self.held_in_ids()
        found = sorted({*held_in} & {*ids}) if ids else held_in[:3]
        return [self.provider.fixture(self.job, fixture_id) for fixture_id in found]


class Memos(Generic[Value]):
    """Results that a job stores once, and shares with its forks. As none ever changes, each worker reads it once."""

    def __init__(self, context: Context, topic: str, kind: type[Value]) -> None:
        self._db, self._job, self._topic, self._kind = context.db, context.job, topic, kind
        self._job_id = context.job.source_id or context.job.id

    def get(self, key: str) -> Value | None:
        try:
            return self._kind.model_validate(_stored(self._db, self._job.key, self._job_id, self._topic, key))
        except KeyError:
            return None

    def put(self, key: str, value: Value) -> Value:
        """Gives the value that stays, which is another worker's if that came first."""
        given = value.model_dump(mode="json")
        kept = persistently(self._db, lambda conn: put_memo(conn, self._job_id, self._topic, key, given))
        return self._kind.model_validate(kept)

    def once(self, key: str, make: Callable[[], Value]) -> Value:
        return self.get(key) or self.put(key, make())

    def all(self) -> dict[str, Value]:
        with self._db.read() as conn:
            found = memos_on(conn, self._job_id, self._topic)
        return {key: self._kind.model_validate(value) for key, value in found.items()}


@lru_cache(maxsize=4096)
def _stored(db: Database, _job_key: str, job_id: int, topic: str, key: str) -> Json:
    with db.read() as conn:
        if (value := get_memo(conn, job_id, topic, key)) is None:
            raise KeyError(key)  # so that a miss is not cached
    return value


@lru_cache(maxsize=1024)
def _root_of(db: Database, _job_key: str, job_id: int) -> str:
    with db.read() as conn:
        return get_job(conn, job_id).root_commit
