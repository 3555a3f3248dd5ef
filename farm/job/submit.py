"""Turns a job file into a stored job: a new one, or the same one carried on."""

import hashlib
import json
import sys
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from farm.errors import FarmError
from farm.git.branch import branch_name, branches, real_mirror
from farm.git.command import is_url, resolve
from farm.git.snapshot import BaseSnapshot
from farm.job import limits, storing
from farm.job.checkout import check_uncommitted, clone, pin
from farm.job.file import load_job, read_text, refuse
from farm.job.fixtures.draft import Draft
from farm.job.fixtures.load import Fixtures, load_fixtures
from farm.job.layout import check_visible, copied_patterns, hidden_files, protected_patterns
from farm.job.protection import unnamed_patterns
from farm.job.rules import nothing_checks_the_result, problems_of_a_new_job
from farm.job.spec import JobSpec, StopSpec
from farm.job.storing import follow_move, set_branches_aside
from farm.model.checks import check_models
from farm.model.roles import measuring_models
from farm.results.text import printable
from farm.store.database import Database
from farm.store.jobs import is_driven, job_in, load_spec
from farm.store.tables import Job
from farm.words import JobState

SCOPE_KEYS = {"edit", "steering", "propose"}  # those that bear on what is protected, and may change


def note(text: str) -> None:
    print(f"Note: {printable(text)}", file=sys.stderr)


@dataclass(frozen=True)
class CheckedOutJob:
    """A job file, and what it names in a checkout of its repo."""

    file: Path
    spec: JobSpec
    root: Path
    fixtures: Fixtures
    steering: str
    measure: str
    scratch: Path
    say: Callable[[str], None]

    def check_uncommitted(self, files: set[str] | None, *, strict: bool) -> None:
        if not is_url(self.spec.repo):
            copied = copied_patterns(self.spec, self.file, self.root, self.fixtures)
            check_uncommitted(self.spec, self.root, files, copied, self.say, strict=strict)

    def protected(self, snapshot: BaseSnapshot, hidden: set[str], accepted: Collection[str] = ()) -> list[str]:
        return protected_patterns(self.spec, self.file, self.root, snapshot, self.fixtures, hidden, self.say, accepted)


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
        old = job_in(conn, spec.repo, spec.name)
        if old and old.farm != farm and not old.state.ended and is_driven(conn, old):
            raise FarmError(f"{spec.name} is running on another farm. Stop it there, or `farm pause {spec.name}`.")
        scored = bool(old and storing.has_scores(conn, old))
    # A job that failed before its first score has nothing to carry on from, and its mend may be a new commit.
    carry_on = old if old and not restart and (scored or old.state != JobState.FAILED) else None
    spec = settle_same_output(spec, carry_on)
    if not carry_on:
        refuse(path, problems_of_a_new_job(spec))
    try:
        check_models(spec)
        with tempfile.TemporaryDirectory(prefix="farm-submit-") as scratch:
            base = carry_on.base_commit if carry_on else spec.base
            source = _read(Path(path), spec, base, Path(scratch).resolve(), lambda text: say(f"{spec.name}: {text}"))
            if carry_on:
                return _resume(db, carry_on, source, place)
            return _begin(db, source, place, old, restart=restart)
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


def _read(file: Path, spec: JobSpec, base: str, scratch: Path, say: Callable[[str], None]) -> CheckedOutJob:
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
        steering = read_text(found, limits.STEERING_BYTES)
    return CheckedOutJob(file, spec, roots[0], fixtures, steering, measure_of(spec, fixtures.drafts), scratch, say)


def _begin(db: Database, source: CheckedOutJob, place: storing.Placement, old: Job | None, *, restart: bool) -> Job:
    spec = source.spec
    base = pin(source.root, "HEAD" if is_url(spec.repo) else spec.base, spec.repo)
    snapshot = BaseSnapshot(source.root, base, source.scratch / "snapshot")
    source.check_uncommitted(set(snapshot.files), strict=spec.base == "HEAD")
    hidden = hidden_files(spec, source.root, snapshot, source.fixtures)
    check_visible(spec, source.root, snapshot, source.fixtures, hidden, source.say)
    protected = source.protected(snapshot, hidden)
    if nothing_checks_the_result(spec):
        source.say("Only the exit status of `run` shows that a change is right. Add evaluate.test or same_output.")
    root = snapshot.write_root(hidden)
    packs = [
        storing.CommitPack(root, None, snapshot.pack_root(root)),
        storing.CommitPack(base, root, snapshot.pack_base(root)),
    ]

    existing, branch = branches(spec.repo), branch_name(spec.name)
    if blocker := next((name for name in existing if branch.startswith(f"{name}/")), None):
        raise FarmError(f"The branch {blocker} keeps git from making {branch}. Rename it, with `git branch -m`.")
    renamed = set_branches_aside(db, spec, old, existing, source.say) if old or restart else {}
    if branch in existing and not (old or restart):
        source.say(f"{branch} is there already, and none of its commits will be lost. --restart sets it aside.")

    job = storing.new_job(
        spec, base, root, protected, measure=source.measure, steering=source.steering, **place._asdict()
    )
    with db.write() as conn:
        for job_id, name in renamed.items():
            storing.retire(conn, job_id, name)
        return storing.add(conn, job, source.fixtures.drafts, packs)


def _in_effect(stop: StopSpec, job: Job) -> StopSpec:
    """With its defaults filled in, since spelling one out, or leaving it out, changes no rule."""
    limits = {"candidates": stop.candidate_limit(spends=job.spent_usd > 0), "plateau": stop.plateau_length}
    return stop.model_copy(update=limits)


def _resume(db: Database, job: Job, source: CheckedOutJob, place: storing.Placement) -> Job:
    spec, before = source.spec, load_spec(job)
    if source.measure != job.measure:
        raise FarmError(
            f"What decides a score has changed since {job.name} began: {what_changed(before, spec)}. "
            "Old and new scores cannot be compared. Undo the change to carry on, "
            "or pass --restart to begin anew; the old results are kept."
        )
    if not is_url(spec.repo) and resolve(source.root, spec.base) != job.base_commit:
        source.say(
            f"It carries on from commit {job.base_commit[:10]}, with that commit's evaluator. "
            "--restart takes in later ones."
        )
    source.check_uncommitted(None, strict=False)
    protected = job.protected
    if spec.model_dump(include=SCOPE_KEYS) != before.model_dump(include=SCOPE_KEYS):
        (mirror := real_mirror(db, job)).ensure(job.base_commit)
        snapshot = BaseSnapshot(source.root, job.base_commit, source.scratch / "snapshot", mirror.path)
        protected = source.protected(snapshot, hidden_files(spec, source.root, snapshot, source.fixtures), before.edit)
        if unnamed_patterns(spec.edit):  # it may date from when the evaluator's imports were listed
            protected = list(dict.fromkeys(protected + job.protected))
    revised = spec != before or source.steering != job.steering
    stopped = job.state in (JobState.FAILED, JobState.CANCELLED)
    rules_changed = (_in_effect(spec.stop, job), spec.accept) != (_in_effect(before.stop, job), before.accept)
    out_of_shared_money = job.state == JobState.BUDGET_EXHAUSTED and job.budget_id != place.budget_id
    reopen = job.state.ended and (stopped or rules_changed or out_of_shared_money)
    with db.write() as conn:
        if revised or reopen:
            storing.revise(conn, job.id, spec, source.steering, protected)
        return storing.carry_on(conn, job.id, place, reopen=reopen)


# What decides a score. Scores of two measures are never compared.

SANDBOX_KEYS = {"image", "network", "memory", "cpus", "gpus", "mounts"}


def measure_of(spec: JobSpec, drafts: list[Draft]) -> str:
    """A digest. The order of a table's rows is no part of it."""
    cases = sorted(
        (draft.split, draft.digest, hashlib.sha256(draft.expected or b"").hexdigest(), draft.weight) for draft in drafts
    )
    return hashlib.sha256(json.dumps([_settings(spec), cases], sort_keys=True).encode()).hexdigest()


def what_changed(old: JobSpec, new: JobSpec) -> str:
    before, after = _settings(old), _settings(new)
    keys = [key for key in before | after if before.get(key) != after.get(key)]
    return ", ".join(keys) or "the fixtures"


def _settings(spec: JobSpec) -> dict[str, object]:
    evaluate = spec.evaluate.model_dump(mode="json", exclude={"profile"}, exclude_defaults=True)
    sandbox = spec.sandbox.model_dump(mode="json", include=SANDBOX_KEYS, exclude_defaults=True)
    return {
        "base": spec.base,
        "the model that runs or judges trials": measuring_models(spec),
        **({"fixtures.hide": spec.fixtures.hide} if spec.fixtures.hide else {}),
        **{f"evaluate.{key}": value for key, value in evaluate.items()},
        **{f"sandbox.{key}": value for key, value in sandbox.items()},
    }
