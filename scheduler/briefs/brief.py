"""What a proposer is told, as JSON and as Markdown.

A brief is made of held-in traces, proposers' own words and insights. It has a fixed greatest size, and costs the
same to make however long the job has run.
"""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection, func
from sqlmodel import col, select

from farm.evidence import Gain, Weakness
from farm.job.spec import JobSpec, PluginSpec
from farm.messages import Failure, ProposalOrder
from farm.results.wording import gain_size, gain_words
from farm.store.tables import Experiment, Job
from farm.text import count
from farm.words import Status
from scheduler.briefs.advice import ADVICE, ConvergenceSignal, convergence_signals
from scheduler.briefs.excerpts import Excerpt, ExcerptReader
from scheduler.briefs.ideas import ParkingLot
from scheduler.briefs.journal import Journal
from scheduler.briefs.text import bare_diff, changed_lines, clip, render, short_line
from scheduler.search.search import Search
from scheduler.search.state import HELPED, Candidate, ProposalRequest

MAX_BRIEF_CHARS = 120_000  # what the limits on its parts add up to, at most
GOAL_CHARS, STEERING_CHARS, IDEA_CHARS, REDO_CHARS, SAMPLE_CHARS, PAST_CHARS = 4000, 20_000, 8000, 8000, 600, 240
COMMAND_CHARS, DIFF_CHARS = 600, 1200
KEEPS, OTHERS, PATTERNS, WEAKNESSES, DIFFS = 10, 16, 50, 20, 6
STUCK_AFTER = 5  # discards in a row, after which proposers' parked ideas are tried


class ForkNote(BaseModel):
    """What a fork's proposers are told of its parent."""

    experiment: int
    advice: str
    kept_elsewhere: list[str]


class WeaknessNote(BaseModel):
    cause: str
    fixtures: int
    share: float


class EarlierTry(BaseModel):
    number: int
    status: Status
    description: str
    hypothesis: str
    weakness: str | None
    strategy: str
    insight: str
    gain: Gain | None  # on the held-in fixtures that it was screened on
    diff: str = ""
    failures: list[Failure] = []  # that its held-in runs still had


class ChangeToRedo(BaseModel):
    experiment: int
    description: str
    diff: str


class StaticBrief(BaseModel):
    """The part that is the same all through a job."""

    goal: str
    constraints: str
    edit: list[str]
    metric: str
    direction: Literal["max", "min"]
    min_delta: float
    guards: dict[str, str]
    simplify: bool
    commands: dict[str, str]
    same_output: bool
    plugin: str  # the part of a plugin that a run tests
    rubric: dict[str, str]
    steering: str
    fork: ForkNote | None


class Brief(StaticBrief):
    experiment: int
    score: float | None  # the tip's, on the held-in fixtures that have been run
    fixtures: int  # how many those are
    weakness: WeaknessNote | None
    weaknesses: list[WeaknessNote]
    strategy: str
    advice: str
    idea: str | None
    redo: ChangeToRedo | None
    traces: list[Excerpt]
    passing: list[Excerpt]
    history: list[EarlierTry]
    in_progress: list[EarlierTry]
    parking_lot: list[str]
    signals: list[ConvergenceSignal]


def standing_brief(job: Job, spec: JobSpec, fork: ForkNote | None) -> StaticBrief:
    evaluate = spec.evaluate
    commands = {step: getattr(evaluate, step) for step in ("build", "test", "run", "verify")}
    rubric = evaluate.judge.rubric if evaluate.judge else {}
    return StaticBrief(
        goal=clip(spec.goal, GOAL_CHARS),
        constraints=clip(spec.constraints, GOAL_CHARS),
        edit=[short_line(pattern, 160) for pattern in spec.edit[:PATTERNS]],
        metric=evaluate.metric,
        direction="max" if evaluate.maximise else "min",
        min_delta=spec.accept.min_delta,
        guards=spec.accept.guards,
        simplify=spec.accept.simplify,
        commands={step: clip(command, COMMAND_CHARS) for step, command in commands.items() if command},
        same_output=evaluate.same_output,
        plugin=_tested_part(evaluate.plugin) if evaluate.plugin else "",
        rubric={name: short_line(f"(weight {c.weight:g}) {c.description}", PAST_CHARS) for name, c in rubric.items()},
        steering=clip(job.steering, STEERING_CHARS),
        fork=fork,
    )


class BriefWriter:
    def __init__(self, job_id: int, standing: StaticBrief, search: Search, journal: Journal, lot: ParkingLot) -> None:
        self._job_id, self._standing = job_id, standing
        self._search, self._journal, self._lot = search, journal, lot
        self._excerpts = ExcerptReader(job_id, standing.metric, set(standing.guards))
        self._standing_text = render("scheduler.briefs", "standing.md.jinja", brief=standing)

    def order(self, conn: Connection, request: ProposalRequest) -> ProposalOrder:
        weakness, journal, search = request.weakness, self._journal, self._search
        number, miner = request.experiment, search.miner
        stuck = not miner.weaknesses or self._discards_in_a_row() >= STUCK_AFTER
        offer = (
            self._lot.offer(conn, number, stuck=stuck, weaknesses=miner.weaknesses) if request.redo is None else None
        )
        helped = [n for n in journal.helped if search.candidates[n].status in HELPED][-KEEPS:]
        score, fixtures = miner.mean_score()
        passing = [trial for trial in miner.passing_traces() if trial not in request.traces]
        brief = Brief(
            **dict(self._standing),
            experiment=number,
            score=score,
            fixtures=fixtures,
            weakness=_noted(weakness) if weakness else None,
            weaknesses=[_noted(each) for each in list(miner.weaknesses.values())[:WEAKNESSES]],
            strategy=request.strategy,
            advice=ADVICE[request.strategy],
            idea=clip(offer.idea, IDEA_CHARS) if offer and offer.idea else None,
            redo=None if request.redo is None else self._redo(conn, request.redo),
            traces=self._excerpts.of(conn, request.traces, weakness.cause if weakness else None),
            passing=[_in_short(excerpt) for excerpt in self._excerpts.of(conn, passing)],
            history=self._history(conn, {*journal.recent, *helped}, weakness),
            in_progress=[self._earlier(search.candidates[n]) for n in sorted(journal.at_work - {number})[-OTHERS:]],
            parking_lot=offer.parked if offer else [],
            signals=convergence_signals(search.candidates, lambda number: journal[number].files),
        )
        current = render("scheduler.briefs", "current.md.jinja", brief=brief, gain_text=_gain_text, sample=_sample)
        return ProposalOrder(
            parent=request.parent,
            brief=brief.model_dump(mode="json"),
            standing=self._standing_text,
            current=clip(current, MAX_BRIEF_CHARS - len(self._standing_text)),
            fixture_ids=search.candidates[number].shown,
        )

    def _discards_in_a_row(self) -> int:
        helped = [self._search.candidates[number].status in HELPED for number in reversed(self._journal.recent)]
        return helped.index(True) if any(helped) else len(helped)

    def _history(self, conn: Connection, numbers: set[int], weakness: Weakness | None) -> list[EarlierTry]:
        """With the diffs and failures of the latest that are not in the code, and first of those on this weakness."""
        tries = [self._search.candidates[number] for number in sorted(numbers - self._journal.at_work)]
        missed = [each for each in tries if each.commit and each.status not in (*HELPED, Status.REFUSED)]
        missed.sort(key=lambda each: bool(weakness and each.weakness == weakness.cause))
        diffs = self._diffs(conn, [each.number for each in missed[-DIFFS:]], DIFF_CHARS, changed_lines)
        earlier = {each.number: self._earlier(each) for each in tries}
        for each in missed[-DIFFS:]:
            earlier[each.number].diff = diffs[each.number]
            earlier[each.number].failures = self._excerpts.failures_of(conn, each.number, list(each.parents))
        return list(earlier.values())

    def _earlier(self, candidate: Candidate) -> EarlierTry:
        notes, at_work = self._journal[candidate.number], candidate.number in self._journal.at_work
        return EarlierTry(
            number=candidate.number,
            status=candidate.status,
            description=notes.description[:PAST_CHARS],
            hypothesis="" if at_work else short_line(notes.hypothesis, PAST_CHARS),
            weakness=candidate.weakness,
            strategy=candidate.strategy,
            insight=short_line(notes.insight, 2 * PAST_CHARS),
            gain=None if at_work else candidate.evidence.held_in,
        )

    def _diffs(self, conn: Connection, numbers: list[int], chars: int, trim: Callable[[str], str]) -> dict[int, str]:
        starts = select(Experiment.number, func.substr(Experiment.diff, 1, 8 * chars))
        stored = conn.execute(starts.where(Experiment.job_id == self._job_id, col(Experiment.number).in_(numbers)))
        diffs = dict(stored.all())
        return {n: clip(trim(diffs.get(n) or self._journal[n].unsaved_diff or ""), chars) for n in numbers}

    def _redo(self, conn: Connection, number: int) -> ChangeToRedo:
        diff = self._diffs(conn, [number], REDO_CHARS, bare_diff)[number]
        return ChangeToRedo(experiment=number, description=self._journal[number].description, diff=diff)


def _gain_text(gain: Gain) -> str:
    """A few runs that agree do not show that there is no noise."""
    if gain.low != gain.high:
        return gain_words(gain, "run")
    return f"{gain_size(gain)} in {count(gain.runs, 'run')}"


def _tested_part(plugin: PluginSpec) -> str:
    if plugin.trigger:
        return f"whether the skill `{plugin.skill}` starts when it should, which its description decides"
    named = (
        f"the {kind} `{name}`" for kind in ("command", "skill", "agent", "hook") if (name := getattr(plugin, kind))
    )
    return next(named, "the work that it then does")


def _noted(weakness: Weakness) -> WeaknessNote:
    return WeaknessNote(cause=weakness.cause, fixtures=len(weakness.fixtures), share=weakness.share)


def _sample(text: str) -> str:
    return clip(text, SAMPLE_CHARS)


def _in_short(excerpt: Excerpt) -> Excerpt:
    shown = {"input": _sample(excerpt.input), "stdout": _sample(excerpt.stdout)}
    return excerpt.model_copy(update=shown | {"feedback": "", "stderr": "", "events": ""})
