"""Stores a job for `farm compare`. All of it is BASE's, and HEAD brings only the changes that a candidate may make."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from farm.errors import FarmError
from farm.git.command import git, is_url, repo_root, resolve, try_git
from farm.git.snapshot import BaseSnapshot
from farm.git.trees import Entry, compare_trees, pack, write_commit, write_tree
from farm.job import storing
from farm.job.checks.checkout import CheckedOutJob
from farm.job.checks.leaks import VisibleFiles
from farm.job.checks.protection import protected_patterns
from farm.job.file.load import load_job
from farm.job.fixtures.load import load_fixtures
from farm.job.scope import out_of_scope
from farm.job.spec import JobSpec
from farm.job.submit import settle_same_output
from farm.model.checks import check_models
from farm.store.database import Database
from farm.store.jobs import FIXTURE
from farm.store.tables import Job
from farm.words import Split


@dataclass(frozen=True, slots=True)
class TwoCommits:
    job: Job  # its root is BASE
    spec: JobSpec
    real_head: str
    head: str | None  # visible; None where none of its changes counts
    ignored: list[str]  # the files whose changes do not
    weights: dict[Split, dict[int, float]]  # of the fixtures, but for the sealed, which are run once only
    notes: list[str]


def store_two_commits(db: Database, file: Path, base: str, head: str, scratch: Path, usd: float | None) -> TwoCommits:
    notes: list[str] = []
    spec = settle_same_output(_job_at(file, base, scratch, notes), None)
    if is_url(spec.repo):
        raise FarmError(f"{file}: repo: commits are compared in a checkout. Clone the repo, and give its path.")
    spec = spec.model_copy(update={"stop": spec.stop.model_copy(update={"usd": usd or spec.stop.usd})})
    check_models(spec)
    scratch = scratch.resolve()
    repo, objects, files = Path(spec.repo), scratch / "objects", scratch / "files"
    base, head = _commit_of(repo, base), _commit_of(repo, head)
    snapshot = BaseSnapshot(repo, base, objects)
    files.mkdir()
    git(objects, f"--work-tree={files}", "read-tree", "--reset", "-u", snapshot.write_root(set()))

    fixtures = load_fixtures(spec, [files, repo], _ignore)
    if not all(path.is_relative_to(files) for path in fixtures.paths):
        notes.append("BASE does not hold all of the fixtures, so the others were read as they are on disk.")
    file = _place_of(file)
    as_in_base = files / file.relative_to(repo) if file.is_relative_to(repo) else file
    visible = VisibleFiles(CheckedOutJob(as_in_base, spec, files, fixtures, _ignore), snapshot)
    visible.check()
    protected = protected_patterns(visible)

    root, visible_head = snapshot.write_root(visible.hidden), None
    packs = [storing.CommitPack(root, None, snapshot.pack_root(root))]
    changes = compare_trees(objects, base, head)
    ignored = {change.path for change in changes if out_of_scope(spec, protected, [change], objects)}
    if counted := [Entry(each.path, each.new_mode, each.new_blob) for each in changes if each.path not in ignored]:
        visible_head = write_commit(objects, write_tree(objects, counted, root), root, "HEAD")
        packs.append(storing.CommitPack(visible_head, root, pack(objects, visible_head, without=root)))
    job = storing.new_job(spec, base, root, protected, measure="")
    with db.write() as conn:
        job = storing.add(conn, job, fixtures.members, packs)
        rows = conn.execute(select(*FIXTURE.c["id", "split", "weight"]).where(FIXTURE.c.job_id == job.id)).all()
    splits = (Split.HELD_IN, Split.HELD_OUT)
    weights = {split: {row.id: row.weight for row in rows if row.split == split} for split in splits}
    return TwoCommits(job, spec, head, visible_head, sorted(ignored), weights, notes)


def _job_at(file: Path, base: str, scratch: Path, notes: list[str]) -> JobSpec:
    place = _place_of(file)
    holder = repo_root(place.parent) if place.parent.is_dir() else None
    if holder and (commit := resolve(holder, base)):
        found = try_git(holder, "cat-file", "blob", f"{commit}:{place.relative_to(holder)}", user=True)
        if not found.returncode:
            (copy := scratch / f"BASE's {file.name}").write_bytes(found.stdout)
            if (spec := load_job(file, content=copy)).repo == str(holder):
                return spec
    notes.append(f"BASE does not hold {file.name}, so it was read as it is on disk.")
    return load_job(file)


def _place_of(file: Path) -> Path:
    """Not where a link leads, as HEAD may have put one there."""
    return file.parent.resolve() / file.name


def _commit_of(repo: Path, revision: str) -> str:
    if commit := resolve(repo, revision):
        return commit
    raise FarmError(f'{repo} has no commit, branch or tag "{revision}". In a shallow clone, fetch it first.')


def _ignore(_advice: str) -> None:
    """It is for those who start a search."""
