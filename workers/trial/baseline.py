"""Holds a candidate's trial to what the base commit does, since the candidate's code can print anything."""

from collections.abc import Callable, Mapping

from pydantic import BaseModel

from farm.errors import FarmError
from farm.job.figures import convert, kind_of
from farm.messages import Failure
from farm.store.tables import Fixture
from farm.text import duration
from farm.words import CPU_SECONDS, MEASURED
from workers.context import Context, Memos
from workers.trial.checks import fewer_tests
from workers.trial.context import TrialResult
from workers.trial.scores import Notation

FIRST = "first"  # the key of the first base run on any fixture; the others are keyed by their fixture
LEAST_SAVING = 0.05  # seconds; the farm's clock cannot speak against a smaller one
LEAST_SHARE = 0.1  # of a run; nor against a smaller one than this
CLOCK_PAIRS = 7  # a true saving fails to show in a pair less than half of the time, and so in all under 1%

Perform = Callable[[str, Mapping[str, Notation]], TrialResult]


class BaselineMemo(BaseModel):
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
        self._base, self._memos = context.base_commit, Memos(context, "baseline", BaselineMemo)
        self._cost_usd = 0.0

    def trial(self, commit: str) -> TrialResult:
        """Its cost includes that of any other runs that it took."""
        result = self._run_base() if commit == self._base else self._run_candidate(commit)
        result.trace.cost_usd = self._cost_usd
        return result

    def _run(self, commit: str, notations: Mapping[str, Notation]) -> TrialResult:
        result = self._perform(commit, notations)
        self._cost_usd += result.trace.cost_usd
        return result

    def _stored_base_run(self) -> BaselineMemo | None:
        return self._memos.get(str(self._fixture.id))

    def _run_base(self) -> TrialResult:
        result = self._run(self._base, {})
        if result.trace.score is None:
            return result
        own = self._stored_base_run()
        if result.outputs and not (own and own.digest == result.outputs.digest):
            self._require_repeatable(result)
        _change_units(result, self._memos.once(FIRST, lambda: _base_run(result)).notations, self._evaluate.metric)
        if not own:
            self._memos.put(str(self._fixture.id), _base_run(result))
        return result

    def _require_repeatable(self, result: TrialResult) -> None:
        again = self._run(self._base, {})
        if result.outputs and again.outputs and (difference := result.outputs.difference(again.outputs)):
            raise FarmError(
                f"The base commit's output on {self._fixture.name} varies by itself, so `same_output` would refuse "
                f"every change. {difference} Send times and progress to stderr, fix any seed or order, or check the "
                "results with `test` or `verify` instead. To do without any check, set same_output = false."
            )

    def _run_candidate(self, commit: str) -> TrialResult:
        """Another fixture's baseline will do until it speaks against the candidate."""
        own = self._stored_base_run()
        known = own or self._memos.get(FIRST)
        result = self._run(commit, known.notations) if known else None
        if known and result and not own and not (result.unlike_baseline or self._needs_own_base_run(result, known)):
            return result
        if not own:
            self._run_base()
            own = self._stored_base_run()
        base = own or known or BaselineMemo()
        if not (result and known and known.notations == base.notations):
            result = self._run(commit, base.notations)
        if result.trace.score is not None:
            failure = (
                _fewer_tests(result, base)
                or self._changed_output(result, base)
                or self._contradicted_time(commit, result, base)
            )
            if failure:
                result.fail(failure)
        return result

    def _needs_own_base_run(self, result: TrialResult, other: BaselineMemo) -> bool:
        can_be_checked = self._claimed_saving(0, other.score, other.seconds, other.notations)
        return result.trace.score is not None and bool(result.outputs or _fewer_tests(result, other) or can_be_checked)

    def _changed_output(self, result: TrialResult, base: BaselineMemo) -> Failure | None:
        if not result.outputs or result.outputs.digest == base.digest:
            return None
        fresh = self._run_base()  # on this seed and this worker, and to say where they differ
        if not fresh.outputs:
            cause = fresh.trace.failures[0].cause
            return Failure(cause="the base commit has no output to compare with", detail=f"Its {cause}.")
        difference = fresh.outputs.difference(result.outputs)
        return Failure(cause="the output differs from the base commit's", detail=difference) if difference else None

    def _contradicted_time(self, commit: str, result: TrialResult, base: BaselineMemo) -> Failure | None:
        """Time that was really saved is missing from the whole run too."""
        old_score, old_seconds, new = base.score, base.seconds, result.trace
        for pair in range(CLOCK_PAIRS + 1):
            if pair:
                old, new = self._run_base().trace, self._run(commit, base.notations).trace
                old_score, old_seconds = old.score or 0, old.seconds
            saving = self._claimed_saving(
                old_score if new.score is None else new.score, old_score, old_seconds, base.notations
            )
            if not saving or old_seconds - new.seconds > saving / 2:
                return None
        return Failure(
            cause=f"the farm's own clock contradicts the printed {self._evaluate.metric}",
            detail=f"It claims to save {duration(saving)}, but the whole run took {duration(new.seconds)}, and the "
            f"base commit's {duration(old_seconds)}. The clock was changed, or work was moved out of the timed part.",
        )

    def _claimed_saving(self, new: float, old: float, whole: float, notations: Mapping[str, Notation]) -> float:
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
    first = Memos(context, "baseline", BaselineMemo).get(FIRST) or BaselineMemo()
    return first.notations.get(context.spec.evaluate.metric, Notation("farm")).unit


def measures_speed(context: Context) -> bool:
    evaluate = context.spec.evaluate
    timed = evaluate.runs_alone or evaluate.metric == CPU_SECONDS
    return bool(evaluate.run) and (timed or kind_of(printed_unit(context)) in ("time", "rate", "bandwidth"))


def _base_run(result: TrialResult) -> BaselineMemo:
    trace, digest = result.trace, result.outputs.digest if result.outputs else ""
    notations = BaselineMemo().notations | result.notations
    return BaselineMemo(
        notations=notations, tests=result.tests, digest=digest, score=trace.score or 0, seconds=trace.seconds
    )


def _change_units(result: TrialResult, wanted: Mapping[str, Notation], metric: str) -> None:
    trace = result.trace
    for name in result.notations.keys() & wanted.keys() & trace.metrics.keys():
        if (value := convert(trace.metrics[name], result.notations[name].unit, wanted[name].unit)) is not None:
            trace.metrics[name], result.notations[name] = value, result.notations[name]._replace(unit=wanted[name].unit)
    trace.score = trace.metrics[metric]


def _fewer_tests(result: TrialResult, base: BaselineMemo) -> Failure | None:
    failures = (fewer_tests(step, passed, base.tests.get(step)) for step, passed in result.tests.items())
    return next(filter(None, failures), None)
