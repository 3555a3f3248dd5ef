"""Turns a job file into a stored job: a new one, or the same one carried on."""

import hashlib
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from farm.errors import FarmError
from farm.git.branch import branches, real_mirror
from farm.git.command import is_url, resolve
from farm.git.snapshot import BaseSnapshot
from farm.job import limits, storing
from farm.job.checks.checkout import CheckedOutJob, base_commit_of, check_uncommitted, clone
from farm.job.checks.leaks import VisibleFiles
from farm.job.checks.protection import protected_patterns, unnamed_patterns
from farm.job.file.load import load_job, read_utf8, refuse
from farm.job.file.rules import nothing_checks_the_result, problems_of_a_new_job
from farm.job.fixtures.load import load_fixtures
from farm.job.spec import JobSpec, StopSpec
from farm.job.storing import follow_move, rename_old_branches
from farm.model.checks import check_models
from farm.model.roles import measuring_models
from farm.store.database import Database
from farm.store.jobs import has_live_owner, job_in, load_spec
from farm.store.tables import Job
from farm.text import printable
from farm.words import JobState, branch_name

SCOPE_KEYS = {"edit", "steering", "propose"}  # those that bear on what is protected, and may change


def note(text: str) -> None:
    print(f"Note: {printable(text)}", file=sys.stderr)


def submit(
    db: Database,
    path: Path | str,
    *,
    farm: str = "",
    priority: int = 0,
    restart: bool = False,
    budget_id: int | None = None,
    say: Callable[[str], None] = note,
) -> Job:
    """Store the job, or carry on with the one of this repo and name. `say` gets what the user should know."""
    spec = load_job(path)
    place = storing.Placement(farm, priority, budget_id)
    if moved := follow_move(db, spec.name, spec.repo):
        say(f"{spec.name}: {moved}")
    with db.read() as conn:
        stored = job_in(conn, spec.repo, spec.name)
        if stored and stored.farm != farm and not stored.state.ended and has_live_owner(conn, stored):
            raise FarmError(f"{spec.name} is running on another farm. Stop it there, or `farm pause {spec.name}`.")
        scored = bool(stored and storing.has_scores(conn, stored))
    # A job that failed before its first score has nothing to carry on from, and its fix may be a new commit.
    resumed = stored if stored and not restart and (scored or stored.state != JobState.FAILED) else None
    spec = settle_same_output(spec, resumed)
    if not resumed:
        refuse(path, problems_of_a_new_job(spec))
    try:
        check_models(spec)
        with tempfile.TemporaryDirectory(prefix="farm-submit-") as folder:
            base, scratch = resumed.base_commit if resumed else spec.base, Path(folder).resolve()
            source = _check_out(Path(path), spec, base, scratch, lambda text: say(f"{spec.name}: {text}"))
            if resumed:
                return _resume(db, resumed, source, scratch, place)
            return _begin(db, source, scratch, place, stored, restart=restart)
    except FarmError as error:
        raise FarmError(f"{path}: {error}") from None
    except OSError as error:
        raise FarmError(f"{path}: {error.filename or 'a file'}: {error.strerror}.") from error


def settle_same_output(spec: JobSpec, stored: Job | None) -> JobSpec:
    """Unless the file says otherwise, a job that saves time or memory and has no other check must keep its output."""
    if "same_output" in spec.evaluate.model_fields_set:
        return spec
    wanted = nothing_checks_the_result(spec) and not spec.evaluate.pattern  # a printed metric is output that changes
    same_output = load_spec(stored).evaluate.same_output if stored else wanted
    return spec.model_copy(update={"evaluate": spec.evaluate.model_copy(update={"same_output": same_output})})


def _check_out(file: Path, spec: JobSpec, base: str, scratch: Path, say: Callable[[str], None]) -> CheckedOutJob:
    if is_url(spec.repo):
        roots = [clone(spec.repo, base, scratch / "clone"), file.resolve().parent]
    else:
        roots = [Path(spec.repo)]
    fixtures = load_fixtures(spec, roots, say)
    steering = ""
    if spec.steering:
        found = next((root / spec.steering for root in roots if (root / spec.steering).is_file()), None)
        if not found:
            raise FarmError(f"steering: there is no file {spec.steering}. Give it from the repo's root.")
        steering = read_utf8(found, limits.STEERING_BYTES)
    return CheckedOutJob(file, spec, roots[0], fixtures, say, steering)


def _begin(
    db: Database, source: CheckedOutJob, scratch: Path, place: storing.Placement, stored: Job | None, *, restart: bool
) -> Job:
    spec = source.spec
    base = base_commit_of(source.root, "HEAD" if is_url(spec.repo) else spec.base, spec.repo)
    snapshot = BaseSnapshot(source.root, base, scratch / "snapshot")
    check_uncommitted(source, snapshot.files, strict=spec.base == "HEAD")
    visible = VisibleFiles(source, snapshot)
    visible.check()
    protected = protected_patterns(visible)
    if nothing_checks_the_result(spec):
        source.say("Only the exit status of `run` shows that a change is right. Add evaluate.test or same_output.")
    root = snapshot.write_root(visible.hidden)
    packs = [
        storing.CommitPack(root, None, snapshot.pack_root(root)),
        storing.CommitPack(base, root, snapshot.pack_base(root)),
    ]

    existing, branch = branches(spec.repo), branch_name(spec.name)
    if blocker := next((name for name in existing if branch.startswith(f"{name}/")), None):
        raise FarmError(f"The branch {blocker} keeps git from making {branch}. Rename it, with `git branch -m`.")
    renamed = rename_old_branches(db, spec, stored, existing, source.say) if stored or restart else {}
    if branch in existing and not (stored or restart):
        source.say(f"{branch} is there already, and none of its commits will be lost. --restart sets it aside.")

    job = storing.new_job(
        spec, base, root, protected, measure=_scoring_digest(source), steering=source.steering, **place._asdict()
    )
    with db.write() as conn:
        for job_id, name in renamed.items():
            storing.archive_job(conn, job_id, name)
        return storing.add(conn, job, source.fixtures.members, packs)


def _with_defaults(stop: StopSpec, job: Job) -> StopSpec:
    """Spelling a default out, or leaving it out, changes no rule."""
    limits = {"candidates": stop.candidate_limit(spends=job.spent_usd > 0), "plateau": stop.plateau_length}
    return stop.model_copy(update=limits)


def _resume(db: Database, job: Job, source: CheckedOutJob, scratch: Path, place: storing.Placement) -> Job:
    spec, before = source.spec, load_spec(job)
    if _scoring_digest(source) != job.measure:
        raise FarmError(
            f"What decides a score has changed since {job.name} began: {_changed_keys(before, spec)}. "
            "Old and new scores cannot be compared. Undo the change to carry on, "
            "or pass --restart to begin anew; the old results are kept."
        )
    if not is_url(spec.repo) and resolve(source.root, spec.base) != job.base_commit:
        source.say(
            f"It carries on from commit {job.base_commit[:10]}, with that commit's evaluator. "
            "--restart takes in later ones."
        )
    check_uncommitted(source, None, strict=False)
    protected = job.protected
    if spec.model_dump(include=SCOPE_KEYS) != before.model_dump(include=SCOPE_KEYS):
        (mirror := real_mirror(db, job)).ensure(job.base_commit)
        snapshot = BaseSnapshot(source.root, job.base_commit, scratch / "snapshot", mirror.path)
        protected = protected_patterns(VisibleFiles(source, snapshot), before.edit)
        if unnamed_patterns(spec.edit):  # it may date from when the evaluator's imports were listed
            protected = list(dict.fromkeys(protected + job.protected))
    revised = spec != before or source.steering != job.steering
    stopped = job.state in (JobState.FAILED, JobState.CANCELLED)
    rules_changed = (_with_defaults(spec.stop, job), spec.accept) != (_with_defaults(before.stop, job), before.accept)
    out_of_shared_money = job.state == JobState.BUDGET_EXHAUSTED and job.budget_id != place.budget_id
    reopen = job.state.ended and (stopped or rules_changed or out_of_shared_money)
    with db.write() as conn:
        if revised or reopen:
            storing.revise(conn, job.id, spec, source.steering, protected)
        return storing.resume(conn, job.id, place, reopen=reopen)


# What decides a score. Scores are compared only while it stays the same.

SANDBOX_KEYS = {"image", "network", "memory", "cpus", "gpus", "mounts"}


def _scoring_digest(source: CheckedOutJob) -> str:
    """Stored as the job's `measure`. The order of a table's rows is no part of it."""
    cases = sorted(
        (fixture.split, fixture.digest, hashlib.sha256(fixture.expected or b"").hexdigest(), fixture.weight)
        for fixture in source.fixtures.members
    )
    return hashlib.sha256(json.dumps([_scoring_settings(source.spec), cases], sort_keys=True).encode()).hexdigest()


def _changed_keys(old: JobSpec, new: JobSpec) -> str:
    before, after = _scoring_settings(old), _scoring_settings(new)
    keys = [key for key in before | after if before.get(key) != after.get(key)]
    return ", ".join(keys) or "the fixtures"


def _scoring_settings(spec: JobSpec) -> dict[str, object]:
    evaluate = spec.evaluate.model_dump(mode="json", exclude={"profile"}, exclude_defaults=True)
    sandbox = spec.sandbox.model_dump(mode="json", include=SANDBOX_KEYS, exclude_defaults=True)
    return {
        "base": spec.base,
        "the model that runs or judges trials": measuring_models(spec),
        **({"fixtures.hide": spec.fixtures.hide} if spec.fixtures.hide else {}),
        **{f"evaluate.{key}": value for key, value in evaluate.items()},
        **{f"sandbox.{key}": value for key, value in sandbox.items()},
    }
