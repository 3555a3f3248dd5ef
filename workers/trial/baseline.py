"""Holds a candidate's trial to what the base commit does, since the candidate's code can print anything."""

from collections.abc import Callable, Mapping

from pydantic import BaseModel

from farm.errors import FarmError
from farm.job.figures import convert, kind_of
from farm.messages import Failure
from farm.results.text import duration
from farm.store.tables import Fixture
from farm.words import CPU_SECONDS, MEASURED
from workers.context import Context, Memos, base_commit
from workers.trial.checks import fewer_tests
from workers.trial.outputs import Observed
from workers.trial.scores import Notation

FIRST = "first"
LEAST_SAVING = 0.05  # seconds; the farm's clock cannot speak against a smaller one
LEAST_SHARE = 0.1  # of a run; nor against a smaller one than this
CLOCK_PAIRS = 7  # a true saving fails to show in a pair less than half of the time, and so in all under 1%

Perform = Callable[[str, Mapping[str, Notation]], Observed]


class BaseRun(BaseModel):
    """What is remembered of the base commit's first scored trial on a fixture."""

    notations: dict[str, Notation] = {name: Notation("farm") for name in MEASURED}
    tests: dict[str, int | None] = {}
    digest: str = ""  # of its outputs
    score: float = 0
    seconds: float = 0


class Baseline:
    """For one trial. `perform` runs a commit on its fixture and with its seed."""

    def __init__(self, context: Context, fixture: Fixture, perform: Perform) -> None:
        self._evaluate, self._fixture, self._perform = context.spec.evaluate, fixture, perform
        self._base, self._memos = base_commit(context), Memos(context, "baseline", BaseRun)
        self._cost_usd = 0.0

    def trial(self, commit: str) -> Observed:
        """Its cost includes that of any other runs that it took."""
        seen = self._run_base() if commit == self._base else self._run_candidate(commit)
        seen.trace.cost_usd = self._cost_usd
        return seen

    def _run(self, commit: str, notations: Mapping[str, Notation]) -> Observed:
        seen = self._perform(commit, notations)
        self._cost_usd += seen.trace.cost_usd
        return seen

    def _own(self) -> BaseRun | None:
        return self._memos.get(str(self._fixture.id))

    def _run_base(self) -> Observed:
        seen = self._run(self._base, {})
        if seen.trace.score is None:
            return seen
        own = self._own()
        if seen.outputs and not (own and own.digest == seen.outputs.digest):
            self._require_steady(seen)
        if first := self._memos.get(FIRST):
            _change_units(seen, first.notations, self._evaluate.metric)
        else:
            _change_units(seen, self._memos.put(FIRST, _remembered(seen)).notations, self._evaluate.metric)
        if not own:
            self._memos.put(str(self._fixture.id), _remembered(seen))
        return seen

    def _require_steady(self, seen: Observed) -> None:
        again = self._run(self._base, {})
        if seen.outputs and again.outputs and (difference := seen.outputs.difference(again.outputs)):
            raise FarmError(
                f"The base commit's output on {self._fixture.name} varies by itself, so `same_output` would refuse "
                f"every change. {difference} Send times and progress to stderr, fix any seed or order, or check the "
                "results with `test` or `verify` instead. To do without any check, set same_output = false."
            )

    def _run_candidate(self, commit: str) -> Observed:
        """Another fixture's baseline will do until it speaks against the candidate."""
        own = self._own()
        known = own or self._memos.get(FIRST)
        seen = self._run(commit, known.notations) if known else None
        if known and seen and not own and not (seen.unlike_baseline or self._needs_own(seen, known)):
            return seen
        if not own:
            self._run_base()
            own = self._own()
        base = own or known or BaseRun()
        if not (seen and known and known.notations == base.notations):
            seen = self._run(commit, base.notations)
        if seen.trace.score is not None:
            failure = _fewer_tests(seen, base) or self._other_output(seen, base) or self._false_time(commit, seen, base)
            if failure:
                seen.crash(failure)
        return seen

    def _needs_own(self, seen: Observed, other: BaseRun) -> bool:
        can_be_checked = self._saving(0, other.score, other.seconds, other.notations)
        return seen.trace.score is not None and bool(seen.outputs or _fewer_tests(seen, other) or can_be_checked)

    def _other_output(self, seen: Observed, base: BaseRun) -> Failure | None:
        if not seen.outputs or seen.outputs.digest == base.digest:
            return None
        fresh = self._run_base()  # on this seed and this worker, and for the words
        if not fresh.outputs:
            cause = fresh.trace.failures[0].cause
            return Failure(cause="the base commit has no output to compare with", detail=f"Its {cause}.")
        difference = fresh.outputs.difference(seen.outputs)
        return Failure(cause="the output differs from the base commit's", detail=difference) if difference else None

    def _false_time(self, commit: str, seen: Observed, base: BaseRun) -> Failure | None:
        """Time that was really saved is missing from the whole run too."""
        old_score, old_seconds, new = base.score, base.seconds, seen.trace
        for pair in range(CLOCK_PAIRS + 1):
            if pair:
                old, new = self._run_base().trace, self._run(commit, base.notations).trace
                old_score, old_seconds = old.score or 0, old.seconds
            saving = self._saving(old_score if new.score is None else new.score, old_score, old_seconds, base.notations)
            if not saving or old_seconds - new.seconds > saving / 2:
                return None
        return Failure(
            cause=f"the farm's own clock contradicts the printed {self._evaluate.metric}",
            detail=f"It claims to save {duration(saving)}, but the whole run took {duration(new.seconds)}, and the "
            f"base commit's {duration(old_seconds)}. The clock was changed, or work was moved out of the timed part.",
        )

    def _saving(self, new: float, old: float, whole: float, notations: Mapping[str, Notation]) -> float:
        """The seconds that a printed time claims to save, where the farm's clock could tell. Otherwise 0."""
        notation = notations.get(self._evaluate.metric, Notation("farm"))
        # A benchmark tool repeats the code for a set time, however fast it is.
        if notation.form in ("farm", "benchmark") or kind_of(notation.unit) != "time" or self._evaluate.maximise:
            return 0
        second = convert(1, "s", notation.unit) or 1
        saving = (old - new) / second
        return saving if old / second <= whole and saving >= max(LEAST_SAVING, LEAST_SHARE * whole) else 0


def printed_unit(context: Context) -> str:
    """The unit in which the baseline prints the job's metric, if it prints one."""
    first = Memos(context, "baseline", BaseRun).get(FIRST) or BaseRun()
    return first.notations.get(context.spec.evaluate.metric, Notation("farm")).unit


def measures_speed(context: Context) -> bool:
    evaluate = context.spec.evaluate
    timed = evaluate.runs_alone or evaluate.metric == CPU_SECONDS
    return bool(evaluate.run) and (timed or kind_of(printed_unit(context)) in ("time", "rate", "bandwidth"))


def _remembered(seen: Observed) -> BaseRun:
    trace, digest = seen.trace, seen.outputs.digest if seen.outputs else ""
    notations = BaseRun().notations | seen.notations
    return BaseRun(notations=notations, tests=seen.tests, digest=digest, score=trace.score or 0, seconds=trace.seconds)


def _change_units(seen: Observed, wanted: Mapping[str, Notation], metric: str) -> None:
    trace = seen.trace
    for name in seen.notations.keys() & wanted.keys() & trace.metrics.keys():
        if (value := convert(trace.metrics[name], seen.notations[name].unit, wanted[name].unit)) is not None:
            trace.metrics[name], seen.notations[name] = value, seen.notations[name]._replace(unit=wanted[name].unit)
    trace.score = trace.metrics[metric]


def _fewer_tests(seen: Observed, base: BaseRun) -> Failure | None:
    failures = (fewer_tests(step, passed, base.tests.get(step)) for step, passed in seen.tests.items())
    return next(filter(None, failures), None)
