"""The tables. Times are seconds since 1970 on the database's clock.

Workers only ever see *visible* commits: a history whose root is the user's base commit without its
fixtures, and with the contents of its submodules and LFS files. A `branch_commit` is the same change
on the user's real history.
"""

from sqlalchemy import BigInteger, Index, LargeBinary, Table, UniqueConstraint
from sqlmodel import Field, SQLModel

from farm.evidence import Evidence, Scoreboard
from farm.store.columns import EnumText, EvidenceJson, JsonText, SafeText, ScoreboardJson
from farm.words import JobState, Json, Origin, Status

NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


def table(model: type[SQLModel]) -> Table:
    """A model's table, for Core statements."""
    return SQLModel.metadata.tables[model.__name__.lower()]


class Budget(SQLModel, table=True):
    """A cap that several jobs share."""

    id: int = Field(default=None, primary_key=True)
    cap_usd: float
    spent_usd: float = 0


class Job(SQLModel, table=True):
    __table_args__ = (UniqueConstraint("repo", "name"), NEVER_REUSE_IDS)

    id: int = Field(default=None, primary_key=True)
    key: str  # random; names the job's folders and caches, as ids repeat between databases
    repo: str  # an absolute path on the submitter's machine, or a URL
    name: str = Field(index=True)
    spec: Json = Field(sa_type=JsonText)
    revision: int = 0  # rises when the spec is changed by submitting again
    measure: str  # a digest of all that decides a score
    steering: str = Field(default="", sa_type=SafeText)
    protected: list[str] = Field(default_factory=list, sa_type=JsonText)  # paths that no edit may touch
    state: JobState = Field(sa_type=EnumText(JobState), index=True)
    reason: str = Field(default="", sa_type=SafeText)  # why it ended
    waiting: str = Field(default="", sa_type=SafeText)  # why its work does not run
    priority: int = 0
    farm: str = ""  # the embedded farm that runs it; empty for the long-lived one
    base_commit: str  # real
    root_commit: str  # visible: where this job starts
    best_commit: str  # visible
    branch_commit: str  # real: where farm/NAME/best belongs
    published_commit: str = ""  # real: where the farm last put that branch
    next_commit: str = ""  # real: where farm/NAME/next belongs; empty for no such branch
    published_next: str = ""  # real: where the farm last put that branch
    branch_note: str = Field(default="", sa_type=SafeText)  # why a branch was not moved
    scores: Scoreboard = Field(default_factory=Scoreboard, sa_type=ScoreboardJson)
    search: Json = Field(default_factory=dict, sa_type=JsonText)  # the search's own state
    spent_usd: float = 0  # with its forks'
    reported_costs: Json = Field(default_factory=dict, sa_type=JsonText)  # a PastRuns for each command's digest
    budget_id: int | None = Field(default=None, foreign_key="budget.id")
    parent_id: int | None = Field(default=None, foreign_key="job.id")  # set on a fork
    forked_from: int | None = None  # the parent's experiment number
    source_id: int | None = None  # a fork uses this job's fixtures and code packs
    owner: str | None = None
    lease_until: float = 0
    run_seconds: float = 0
    created_at: float
    ended_at: float | None = None


class Fixture(SQLModel, table=True):
    id: int = Field(default=None, primary_key=True)
    job_id: int = Field(foreign_key="job.id", index=True)
    split: str
    name: str  # also the name of the file or folder at $FARM_FIXTURE
    kind: str  # "file", "folder" (a tar), "row" (a JSON object) or "implicit"
    content: bytes = Field(sa_type=LargeBinary)
    expected: bytes | None = Field(default=None, sa_type=LargeBinary)  # a row's text, or a folder's files as a tar
    weight: float = 1


class Pack(SQLModel, table=True):
    """A git pack, in parts."""

    __table_args__ = (UniqueConstraint("job_id", "commit", "part"),)

    id: int = Field(default=None, primary_key=True)
    job_id: int = Field(foreign_key="job.id")
    commit: str
    needs: str | None = None  # the commit whose pack must be loaded first
    part: int = 0
    data: bytes = Field(sa_type=LargeBinary)


class Experiment(SQLModel, table=True):
    __table_args__ = (UniqueConstraint("job_id", "number"), Index("experiment_by_status", "job_id", "status", "number"))

    id: int = Field(default=None, primary_key=True)
    job_id: int = Field(foreign_key="job.id")
    number: int
    origin: Origin = Field(sa_type=EnumText(Origin))
    status: Status = Field(sa_type=EnumText(Status))
    parent: int | None = None  # the experiment whose code it changed
    commit: str | None = None  # visible
    branch_commit: str | None = None  # real, once kept
    weakness: str | None = Field(default=None, sa_type=SafeText)
    strategy: str = Field(default="", sa_type=SafeText)
    description: str = Field(default="", sa_type=SafeText)
    hypothesis: str = Field(default="", sa_type=SafeText)
    insight: str = Field(default="", sa_type=SafeText)
    reason: str = Field(default="", sa_type=SafeText)
    diff: str = Field(default="", sa_type=SafeText)
    files: list[str] = Field(default_factory=list, sa_type=JsonText)
    evidence: Evidence = Field(default_factory=Evidence, sa_type=EvidenceJson)
    search: Json = Field(default_factory=dict, sa_type=JsonText)  # the search's own state
    cost_usd: float = 0
    created_at: float
    decided_at: float | None = None


class Work(SQLModel, table=True):
    """One order for one slot, and its lease."""

    __table_args__ = (Index("work_unseen", "seen", "state"), NEVER_REUSE_IDS)

    id: int = Field(default=None, primary_key=True)
    job_id: int = Field(foreign_key="job.id", index=True)
    purpose: str
    experiment: int | None = None
    round: int = 0
    title: str = Field(sa_type=SafeText)  # for people: job, experiment and fixture
    order: Json = Field(sa_type=JsonText)
    state: str
    seen: bool = False  # the scheduler has taken in how it ended
    attempts: int = 0
    not_before: float = 0
    sent_at: float = 0
    needs: Json | None = Field(default=None, sa_type=JsonText)  # Requirements, where not every worker will do
    company: str = "shared"  # a HostSharing
    gpus: list[str] | None = Field(default=None, sa_type=JsonText)  # given to it; empty while it waits for some
    lease: str | None = None
    lease_until: float = Field(default=0, index=True)  # 0 unless it takes up a slot, as cancelled work may still
    worker: str | None = None
    host: str | None = None
    result: Json | None = Field(default=None, sa_type=JsonText)  # a Proposal or Labels; traces go to Trial
    fault: str = Field(default="", sa_type=SafeText)
    started_at: float | None = None
    finished_at: float | None = None


class Trial(SQLModel, table=True):
    """One finished run and its trace."""

    __table_args__ = (Index("trial_of_experiment", "job_id", "experiment"),)

    id: int = Field(default=None, primary_key=True)
    job_id: int = Field(foreign_key="job.id")
    work_id: int = Field(foreign_key="work.id", index=True)
    experiment: int | None = None
    purpose: str
    commit: str
    fixture_id: int = Field(foreign_key="fixture.id")
    seed: int = Field(sa_type=BigInteger)
    outcome: str
    score: float | None = None
    metrics: Json = Field(sa_type=JsonText)
    failures: list[Json] = Field(sa_type=JsonText)
    seconds: float
    cost_usd: float
    host: str
    finished_at: float
    feedback: str = Field(sa_type=SafeText)
    stdout: str = Field(sa_type=SafeText)
    stderr: str = Field(sa_type=SafeText)
    events: list[Json] = Field(sa_type=JsonText)


class Memo(SQLModel, table=True):
    """What one worker has found out about a job, such as how its baseline prints the score, for all to go by."""

    job_id: int = Field(foreign_key="job.id", primary_key=True)
    topic: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    value: Json = Field(sa_type=JsonText)


class Request(SQLModel, table=True):
    """An idea in the parking lot, or a user's patch or fork, for the job's scheduler to take up."""

    id: int = Field(default=None, primary_key=True)
    job_id: int = Field(foreign_key="job.id", index=True)
    kind: str  # "idea", "patch", "fork" or "approve"
    text: str = Field(sa_type=SafeText)
    commit: str | None = None  # a patch, as a visible commit
    experiment: int | None = None  # that parked the idea (None: the user did), or to fork from or approve
    taken_by: int | None = None  # the experiment that took it up; for a fork, the child job's id
    created_at: float


class Reservation(SQLModel, table=True):
    """Money set aside for a model call in flight, or for a run of a command that reports its cost."""

    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = Field(default=None, primary_key=True)
    job_id: int = Field(foreign_key="job.id", index=True)
    work_id: int | None = None
    usd: float
    command: str | None = None  # its digest
    cost_unknown: bool = False  # the command's first run
    written_off: bool = False  # counted as spent, as its worker is gone


class Worker(SQLModel, table=True):
    name: str = Field(primary_key=True)
    farm: str = ""
    host: str
    slots: int
    labels: list[str] = Field(sa_type=JsonText)
    cpus: float
    gpus: list[str] = Field(sa_type=JsonText)
    draining: bool = False
    alive_until: float
