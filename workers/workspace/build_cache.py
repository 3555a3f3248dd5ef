"""Runs `setup` and `build`, each once for all the worktrees that can share what it made."""

import contextlib
import fcntl
import hashlib
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path

from farm.errors import Cancelled, FarmError
from farm.job.figures import tests_passed
from farm.job.shell import named_paths
from farm.job.spec import JobSpec
from farm.messages import Failure
from workers.crashes import Crash, require_success
from workers.workspace import venvs
from workers.workspace.policy import SandboxPolicy
from workers.workspace.workspace import Workspace
from workers.workspace.worktrees.files import remove
from workers.workspace.worktrees.layer import RECORD, Layer, capture
from workers.workspace.worktrees.objects import Tree

MOST_LAYERS, MOST_BYTES = 256, 4 << 30  # of candidates' products, beyond those that are in a worktree
UNUSED_SECONDS = 7 * 24 * 3600
DOWNLOADS = (".cache/pip", ".cache/uv", ".npm/_cacache", ".npm/_logs", "Library/Caches/pip")
LOCK_FILE = (
    r"requirements[^/]*\.txt|requirements/.*\.txt|[^/]*(\.lock|\.lockb|-lock\.json|-lock\.yaml)|pylock[^/]*\.toml"
)
MANIFEST = re.compile(  # a file whose change means that `setup` must run again
    rf"(.*/)?({LOCK_FILE}|pyproject\.toml|setup\.(py|cfg)|Pipfile|constraints[^/]*\.txt|environment\.ya?ml|uv\.toml"
    r"|\.python-version|package\.json|npm-shrinkwrap\.json|pnpm-workspace\.yaml|\.npmrc|\.yarnrc(\.yml)?|\.nvmrc"
    r"|deno\.jsonc?|Cargo\.toml|rust-toolchain(\.toml)?|go\.(mod|sum|work)|Gemfile|[^/]*\.(gemspec|csproj|cabal)"
    r"|pom\.xml|(build|settings)\.gradle(\.kts)?|build\.sbt|composer\.json|mix\.exs|pubspec\.yaml|Package\.swift"
    r"|Package\.resolved|conanfile\.(txt|py)|vcpkg\.json|(Project|Manifest)\.toml|DESCRIPTION|\.tool-versions)"
)
PYTHON_LOCK = re.compile(r"requirements[^/]*\.txt|(uv|poetry|pdm|Pipfile)\.lock|pylock[^/]*\.toml")


class BuildCache:
    """The base commit's setup is kept on disk for all workers of this host; candidates' products, by this one."""

    def __init__(self, shared: Path, own: Path) -> None:
        self._shared, self._own = shared, own
        self._lock = threading.Lock()
        self._layers: dict[str, Layer] = {}  # least recently used first
        self._first_build_seconds: dict[str, float] = {}

    def setup(self, ws: Workspace, key: str, candidate: str | None) -> Layer | None:
        """The products of `setup` on this candidate, or else on the base commit."""
        policy, command = ws.policy, ws.context.spec.evaluate.setup
        if policy.user_venvs and not policy.sandbox.isolates:
            return self._cached(ws, f"venvs-{key}", partial(venvs.as_layer, policy.user_venvs, policy.repo))
        if not command:
            return None
        return self._for_worktree(ws, f"setup-{key}", partial(_set_up, ws, command, candidate), shared=not candidate)

    def build(self, ws: Workspace, setup_key: str, tree: Tree, setup: Layer | None) -> Layer | None:
        spec, job = ws.context.spec, ws.context.job.key
        if not (command := spec.evaluate.build):
            return None

        def make(store: Path) -> Layer:
            ws.worktree.reset(ws.objects, tree, setup)
            done = ws.run(command, timeout=time_limit(spec, self._first_build_seconds.get(job)))
            require_success("build", done)
            self._first_build_seconds.setdefault(job, done.seconds)
            layer = _capture(ws, _changes(ws), store)
            layer.tests_passed = tests_passed(f"{done.stdout}\n{done.stderr}")
            return layer

        return self._for_worktree(ws, f"build-{_digest(setup_key, tree.id, command, spec.sandbox)}", make)

    def prune(self) -> None:
        for store in self._shared.glob("*/"):
            with contextlib.suppress(OSError):
                if time.time() - store.stat().st_mtime > UNUSED_SECONDS:
                    remove(store / RECORD)
                    remove(store)

    def _for_worktree(self, ws: Workspace, key: str, make: Callable[[Path], Layer], *, shared: bool = False) -> Layer:
        layer = self._cached(ws, key, make, shared=shared)
        if layer.pinned and layer.origin != str(ws.worktree.folder):
            return self._cached(ws, f"{key}-{ws.worktree.folder.name}", make)
        return layer

    def _cached(self, ws: Workspace, key: str, make: Callable[[Path], Layer], *, shared: bool = False) -> Layer:
        if layer := self._lookup(key):
            return layer
        with ws.context.lock(key):
            if not (layer := self._lookup(key)):
                layer = self._load_or_make(ws, key, make) if shared else self._make_own(make)
                self._store(key, layer)
            return layer

    def _load_or_make(self, ws: Workspace, key: str, make: Callable[[Path], Layer]) -> Layer:
        store = self._shared / key
        with _locked(self._shared / f"{key}.lock", ws.context.cancelled):
            with contextlib.suppress(OSError, ValueError):
                layer = Layer.model_validate_json((store / RECORD).read_bytes())
                if layer.files == store / "files" and layer.files.is_dir():
                    os.utime(store)
                    return layer
            return make(store)

    def _make_own(self, make: Callable[[Path], Layer]) -> Layer:
        store = self._own / os.urandom(6).hex()
        layer = make(store)
        weakref.finalize(layer, _discard, store).atexit = False  # once neither this cache nor a worktree holds it
        return layer

    def _lookup(self, key: str) -> Layer | None:
        with self._lock:
            if not (layer := self._layers.pop(key, None)):
                return None
            try:
                os.utime(layer.files)
                os.utime(layer.files.parent)
            except OSError:
                return None
            self._layers[key] = layer
            return layer

    def _store(self, key: str, layer: Layer) -> None:
        with self._lock:
            own = [(name, old) for name, old in self._layers.items() if old.files.is_relative_to(self._own)]
            size = sum(old.size for _, old in own)
            for count, (name, old) in enumerate(own):
                if size > MOST_BYTES or len(own) - count > MOST_LAYERS:
                    size -= old.size
                    del self._layers[name]
            self._layers[key] = layer


def setup_key(spec: JobSpec, policy: SandboxPolicy, root: Tree, tree: Tree) -> tuple[str, bool]:
    """A digest of all that decides setup's products, and whether this tree needs others than the base commit's."""
    if not (setup := spec.evaluate.setup):
        return _digest(policy.cache_key), False
    changed = (path for path in _changed_files(root, tree) if MANIFEST.fullmatch(path) or path in _named_in(setup))
    manifests = [(path, tree.find(path)) for path in sorted(changed)]
    return _digest(policy.cache_key, (setup, root.id, spec.sandbox.env, policy.mounts, manifests)), bool(manifests)


def time_limit(spec: JobSpec, first_seconds: float | None = None) -> float:
    """For `setup`, `build` or `test`: an hour, or ten times as long as the first took and at least ten minutes."""
    return max(3600 if first_seconds is None else max(600, 10 * first_seconds), spec.evaluate.timeout or 0)


def refuse_changed_locks(root: Tree, tree: Tree) -> None:
    """The user's own virtualenv cannot follow a candidate's lock file."""
    if changed := [path for path in root.differences(tree) if PYTHON_LOCK.fullmatch(path)]:
        detail = f"{changed[0]} changed, and the job has no `setup` that would install what it now asks for."
        raise Crash(Failure(cause="a changed lock file cannot take effect", detail=detail))


@lru_cache(maxsize=256)
def _named_in(setup: str) -> set[str]:
    return {named.path for named in named_paths(setup)}


def _changed_files(root: Tree, tree: Tree) -> Iterator[str]:
    for path in root.differences(tree):
        yield path
        for node in (root.find(path), tree.find(path)):
            if isinstance(node, Tree):
                yield from (inner for inner, _ in node.files(f"{path}/"))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _set_up(ws: Workspace, command: str, candidate: str | None, store: Path) -> Layer:
    commit = candidate or ws.context.job.root_commit
    ws.worktree.reset(ws.objects, ws.objects.tree_of(commit))
    ws.add_git(commit)  # for tools that take a version from git
    ws.trusted = not candidate
    try:
        require_success("setup", ws.run(command, timeout=time_limit(ws.context.spec), network=True))
    except Crash as crash:
        if candidate:
            raise
        raise FarmError(f"On the base commit, {crash}") from None
    finally:
        ws.mounts, ws.trusted = (), False
    _refuse_wrong_installs(ws)
    for cache in DOWNLOADS:
        if (path := ws.home / cache).resolve() == path:
            remove(path)
    # Python could take a .pyc of this commit's source for a candidate's of the same size and second.
    made = [path for path in _changes(ws) if not ws.worktree.committed(path) and "/__pycache__" not in path]
    return _capture(ws, [path for path in made if os.path.lexists(ws.worktree.folder / path)], store)


def _changes(ws: Workspace) -> list[str]:
    return [path for path in ws.worktree.changes() if path not in ("tree", "home", "tree/.git")]


def _capture(ws: Workspace, paths: list[str], store: Path) -> Layer:
    return capture(ws.worktree.folder, paths, store, relocate=not ws.policy.sandbox.isolates)


def _refuse_wrong_installs(ws: Workspace) -> None:
    policy = ws.policy
    host_sites = [] if policy.sandbox.isolates else policy.host_sites
    if shared_sites := [site for site in host_sites if venvs.import_roots([site], ws.path)]:
        raise FarmError(
            f"`setup` installed the project into {shared_sites[0]}, which all trials share, so they would not each run "
            "their candidate's code. Install it there again from your checkout, and have `setup` make a virtualenv."
        )
    if not ws.context.spec.evaluate.build:
        sites = venvs.site_folders([*venvs.venvs_in(ws.path), ws.home / ".local"])
        venvs.refuse_copies([*sites, *host_sites], ws.workdir, policy.editable_files)


def _discard(store: Path) -> None:
    with contextlib.suppress(OSError):
        remove(store)


@contextlib.contextmanager
def _locked(file: Path, cancelled: threading.Event) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if cancelled.wait(0.2):
                    raise Cancelled from None
        yield
