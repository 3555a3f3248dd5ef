"""A worker's code, worktrees and sandboxes: all that it needs to lend out clean workspaces."""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from farm.errors import Outage
from farm.git.command import GitError, object_format
from farm.git.mirror import Mirror, mirror_folder
from farm.settings import make_private, settings, worktrees_folder
from farm.store.database import Database
from farm.store.jobs import get_fixture
from farm.store.tables import Fixture, Job
from workers.sandboxes.base import Mount
from workers.sandboxes.choice import Sandboxes
from workers.workspace.build_cache import BuildCache, refuse_changed_locks, setup_key
from workers.workspace.policy import AllowList, SandboxPolicy
from workers.workspace.workspace import JobContext, Workspace
from workers.workspace.worktrees.objects import Objects
from workers.workspace.worktrees.pool import IDLE_SECONDS, WorktreePool

LARGEST_CACHED_FIXTURE = 256 << 10


@dataclass
class OpenJob:
    objects: Objects
    used: float = 0
    policies: dict[int, SandboxPolicy] = field(default_factory=dict)  # by the job's revision
    lock: threading.Lock = field(default_factory=threading.Lock)


class WorkspaceProvider:
    """One for each worker, shared by its threads."""

    def __init__(
        self, db: Database, sandbox: str = "auto", allow_mount: Iterable[str | Path] = (), allow_env: Iterable[str] = ()
    ) -> None:
        self._db, self._home = db, settings().home
        self._allowed = AllowList(allow_mount, allow_env)
        self._sandboxes = Sandboxes(sandbox)
        self._pool = WorktreePool(make_private(worktrees_folder(self._home)), self._sandboxes.forget)
        self._build_cache = BuildCache(self._home / "setup", self._pool.folder / "products")
        self._lock = threading.Lock()
        self._jobs: dict[str, OpenJob] = {}
        self._fixtures = lru_cache(maxsize=256)(self._small_fixture)
        threading.Thread(target=self._build_cache.prune, name="setup-prune", daemon=True).start()

    def close(self) -> None:
        self._sandboxes.close()
        for job in self._jobs.values():
            job.objects.close()
        self._pool.close()

    def mirror(self, job: Job) -> Mirror:
        return self._open(job).objects.mirror

    def objects(self, job: Job) -> Objects:
        return self._open(job).objects

    def fixture(self, job: Job, fixture_id: int) -> Fixture:
        return self._fixtures(job.key, fixture_id) or self._load_fixture(fixture_id)

    def policy(self, context: JobContext) -> SandboxPolicy:
        job, opened = context.job, self._open(context.job)
        with opened.lock:
            if job.revision not in opened.policies:
                sandbox = self._sandboxes.for_image(context.spec.sandbox.image)
                root = opened.objects.tree_of(job.root_commit)
                policy = SandboxPolicy(job, context.spec, root, sandbox, self._allowed, self._home)
                opened.policies[job.revision] = policy
            return opened.policies[job.revision]

    @contextlib.contextmanager
    def workspace(
        self, context: JobContext, commit: str, git: bool = False, built: bool = False, beside: Workspace | None = None
    ) -> Iterator[Workspace]:
        """A clean worktree of the commit, with setup's products. Raises Crash where its own setup or build fails.

        `git` adds a throwaway .git, and `built` the build's products. With `beside`, its commands also see that
        other workspace's io folder and, read-only, its files.
        """
        policy, objects = self.policy(context), self.objects(context.job)
        root, tree = objects.tree_of(context.job.root_commit), objects.tree_of(commit)
        if policy.user_venvs and built:
            refuse_changed_locks(root, tree)
        key, own_setup = setup_key(context.spec, policy, root, tree)
        kind = key, beside.worktree.folder if beside else None  # a fixed partner keeps its container warm
        with self._pool.acquire(kind, tree, tuple(policy.mount_points)) as worktree:
            ws = Workspace(context, policy, objects, worktree)
            try:
                products = self._build_cache.setup(ws, key, commit if own_setup else None)
                build = self._build_cache.build(ws, key, tree, products) if built else None
                worktree.reset(objects, tree, products, build)
                if git:
                    ws.add_git(commit)
            except (OSError, GitError) as error:  # such as a full disk, which is no fault of the job
                raise Outage(f"A worktree could not be prepared: {error}") from error
            if beside:
                ws.mounts += (Mount(beside.path), Mount(beside.io, writable=True))
            yield ws

    def _open(self, job: Job) -> OpenJob:
        now = time.monotonic()
        with self._lock:
            if job.key not in self._jobs:
                for key in [key for key, old in self._jobs.items() if now - old.used > IDLE_SECONDS]:
                    self._jobs.pop(key).objects.close()
                mirror = Mirror(self._db, job, mirror_folder(job))
                self._jobs[job.key] = OpenJob(Objects(mirror, object_format(job.root_commit)))
            self._jobs[job.key].used = now
            return self._jobs[job.key]

    def _small_fixture(self, _job_key: str, fixture_id: int) -> Fixture | None:
        fixture = self._load_fixture(fixture_id)
        return fixture if len(fixture.content) + len(fixture.expected or b"") <= LARGEST_CACHED_FIXTURE else None

    def _load_fixture(self, fixture_id: int) -> Fixture:
        with self._db.read() as conn:
            return get_fixture(conn, fixture_id)
