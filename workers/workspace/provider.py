"""A worker's code, worktrees and sandboxes: all that it needs to lend out clean workspaces."""

import contextlib
import hashlib
import os
import re
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from farm.errors import Outage
from farm.git.command import GitError, git, object_format
from farm.git.mirror import Mirror
from farm.job.shell import named_paths
from farm.messages import Failure
from farm.settings import make_private, settings, worktrees_folder
from farm.store.database import Database
from farm.store.jobs import get_fixture
from farm.store.tables import Fixture, Job
from workers.sandboxes.base import Mount
from workers.sandboxes.choice import Sandboxes
from workers.trial.crashes import Crash
from workers.workspace.build_cache import BuildCache
from workers.workspace.policy import AllowList, SandboxPolicy
from workers.workspace.workspace import JobContext, Workspace
from workers.workspace.worktrees.files import remove
from workers.workspace.worktrees.layer import Layer
from workers.workspace.worktrees.objects import Blob, Objects, Tree
from workers.workspace.worktrees.pool import IDLE_SECONDS, WorktreePool

# The files whose change means that `setup` must run again.

LOCK_FILE = (
    r"requirements[^/]*\.txt|requirements/.*\.txt|[^/]*(\.lock|\.lockb|-lock\.json|-lock\.yaml)|pylock[^/]*\.toml"
)
MANIFEST = re.compile(
    rf"(.*/)?({LOCK_FILE}|pyproject\.toml|setup\.(py|cfg)|Pipfile|constraints[^/]*\.txt|environment\.ya?ml|uv\.toml"
    r"|\.python-version|package\.json|npm-shrinkwrap\.json|pnpm-workspace\.yaml|\.npmrc|\.yarnrc(\.yml)?|\.nvmrc"
    r"|deno\.jsonc?|Cargo\.toml|rust-toolchain(\.toml)?|go\.(mod|sum|work)|Gemfile|[^/]*\.(gemspec|csproj|cabal)"
    r"|pom\.xml|(build|settings)\.gradle(\.kts)?|build\.sbt|composer\.json|mix\.exs|pubspec\.yaml|Package\.swift"
    r"|Package\.resolved|conanfile\.(txt|py)|vcpkg\.json|(Project|Manifest)\.toml|DESCRIPTION|\.tool-versions)"
)
PYTHON_LOCK = re.compile(r"requirements[^/]*\.txt|(uv|poetry|pdm|Pipfile)\.lock|pylock[^/]*\.toml")


def changed_manifests(root: Tree, tree: Tree, setup: str) -> list[str]:
    """Those that differ from the base commit: manifests, lock files, and any file that `setup` names."""
    named = _named(setup)
    return sorted(path for path in _changed_files(root, tree) if MANIFEST.fullmatch(path) or path in named)


def refuse_changed_locks(root: Tree, tree: Tree) -> None:
    """The user's own virtualenv cannot follow a candidate's lock file."""
    if changed := [path for path in root.differences(tree) if PYTHON_LOCK.fullmatch(path)]:
        detail = f"{changed[0]} changed, and the job has no `setup` that would install what it now asks for."
        raise Crash(Failure(cause="a changed lock file cannot take effect", detail=detail))


@lru_cache(maxsize=256)
def _named(setup: str) -> set[str]:
    return {named.path for named in named_paths(setup)}


def _changed_files(root: Tree, tree: Tree) -> Iterator[str]:
    for path in root.differences(tree):
        yield path
        for node in (root.find(path), tree.find(path)):
            if isinstance(node, Tree):
                yield from (inner for inner, _ in node.files(f"{path}/"))


# A .git for a proposer or for setup, thrown away with the next reset. It borrows only the mirror's visible commits.

KEPT_INDEXES = 8
CONFIG = """[core]
repositoryformatversion = 1
[extensions]
objectformat = {format}
[user]
name = experiment-farm
email = farm@localhost
[gc]
auto = 0
"""


def add_git(tree: Path, mirror: Path, commit: str) -> None:
    dot_git = tree / ".git"
    for folder in ("", "refs", "objects", "objects/info"):
        (dot_git / folder).mkdir()
    (dot_git / "HEAD").write_text(f"{commit}\n")
    (dot_git / "config").write_text(CONFIG.format(format=object_format(commit)))
    (dot_git / "objects/info/alternates").write_bytes(bytes(mirror / "objects"))
    try:
        shutil.copyfile(mirror / "indexes" / commit, dot_git / "index")
    except FileNotFoundError:
        _make_index(dot_git / "index", mirror, commit)


def _make_index(index: Path, mirror: Path, commit: str) -> None:
    """Most proposals start from the same few commits, so their indexes are kept."""
    try:
        git(mirror, "read-tree", commit, env={"GIT_INDEX_FILE": str(index)})
    except GitError as error:
        raise OSError(str(error)) from error
    kept = mirror / "indexes"
    if len(list(kept.glob("*"))) >= KEPT_INDEXES:
        for old in kept.glob("*"):
            remove(old)
    kept.mkdir(exist_ok=True)
    shutil.copyfile(index, mirror / f"index-{os.urandom(8).hex()}").replace(kept / commit)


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
        self._sandboxes = Sandboxes(sandbox, self._home)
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

    def files(self, job: Job, commit: str) -> list[str]:
        return [path for path, _ in self._open(job).objects.tree_of(commit).files()]

    def read(self, job: Job, commit: str, path: str) -> bytes | None:
        objects = self._open(job).objects
        node = objects.tree_of(commit).find(path.removeprefix("./"))
        return objects.read(node.id) if isinstance(node, Blob) else None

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
        policy, objects = self.policy(context), self._open(context.job).objects
        root, tree = objects.tree_of(context.job.root_commit), objects.tree_of(commit)
        setup = context.spec.evaluate.setup
        if policy.user_venvs and built:
            refuse_changed_locks(root, tree)
        manifests = [(path, tree.find(path)) for path in changed_manifests(root, tree, setup)] if setup else []
        inputs = setup and (setup, root.id, context.spec.sandbox.env, policy.mounts, manifests)
        key = _digest(policy.cache_key, inputs)
        kind = key, beside.worktree.folder if beside else None  # a fixed partner keeps its container warm
        with self._pool.acquire(kind, tree, tuple(policy.mount_points)) as worktree:
            ws = Workspace(context, policy, objects, worktree)
            try:
                products = self._setup(ws, key, commit if manifests else None)
                build = self._build(ws, key, tree, products) if built else None
                worktree.reset(objects, tree, products, build)
                if git:
                    _give_git(ws, commit)
            except OSError as error:
                raise Outage(f"A worktree could not be prepared: {error}") from error
            if beside:
                ws.mounts += (Mount(beside.path), Mount(beside.io, writable=True))
            yield ws

    def _setup(self, ws: Workspace, key: str, candidate: str | None) -> Layer | None:
        if ws.policy.user_venvs and not ws.policy.sandbox.isolates:
            return self._build_cache.user_venvs(ws, key)
        if not ws.context.spec.evaluate.setup:
            return None
        commit = candidate or ws.context.job.root_commit

        def check_out() -> None:
            ws.worktree.reset(ws.objects, ws.objects.tree_of(commit))
            _give_git(ws, commit)  # for tools that take a version from git

        ws.trusted = candidate is None
        try:
            return self._build_cache.setup(ws, key, candidate is None, check_out)
        finally:
            ws.mounts, ws.trusted = (), False

    def _build(self, ws: Workspace, key: str, tree: Tree, setup: Layer | None) -> Layer | None:
        spec = ws.context.spec
        if not spec.evaluate.build:
            return None
        key = _digest(key, tree.id, spec.evaluate.build, spec.sandbox)
        return self._build_cache.build(ws, key, lambda: ws.worktree.reset(ws.objects, tree, setup))

    def _open(self, job: Job) -> OpenJob:
        now = time.monotonic()
        with self._lock:
            if job.key not in self._jobs:
                for key in [key for key, old in self._jobs.items() if now - old.used > IDLE_SECONDS]:
                    self._jobs.pop(key).objects.close()
                mirror = Mirror(self._db, job, self._home / "mirrors" / job.key)
                self._jobs[job.key] = OpenJob(Objects(mirror, like=job.root_commit))
            self._jobs[job.key].used = now
            return self._jobs[job.key]

    def _small_fixture(self, _job_key: str, fixture_id: int) -> Fixture | None:
        fixture = self._load_fixture(fixture_id)
        return fixture if len(fixture.content) + len(fixture.expected or b"") <= LARGEST_CACHED_FIXTURE else None

    def _load_fixture(self, fixture_id: int) -> Fixture:
        with self._db.read() as conn:
            return get_fixture(conn, fixture_id)


def _give_git(ws: Workspace, commit: str) -> None:
    add_git(ws.path, ws.objects.mirror.path, commit)
    ws.mounts += (Mount(ws.objects.mirror.path / "objects"),)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
