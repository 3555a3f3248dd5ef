"""A job's experiments in words, and their rows in the database."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, select

from farm.job.requests import EXPERIMENT
from farm.messages import Proposal
from farm.words import Origin, Outcome, Status
from scheduler.briefs.text import clip, short_line
from scheduler.search.state import HELPED, Candidate, Edit

RECENT = 20  # decided experiments that a brief can look back on
DESCRIPTION_CHARS, INSIGHT_CHARS, HYPOTHESIS_CHARS = 300, 500, 2000

NOTE_COLUMNS = ("description", "hypothesis", "insight", "files", "cost_usd")
CANDIDATE_COLUMNS = ("origin", "status", "parent", "commit", "weakness", "strategy", "reason", "evidence")
CANDIDATE = TypeAdapter(Candidate)
ADD = EXPERIMENT.insert()
REWRITE = EXPERIMENT.update().filter_by(job_id=bindparam("job"), number=bindparam("experiment"))


@dataclass(frozen=True, slots=True)
class Patch:
    edit: Edit
    diff: str
    files: list[str]


@dataclass(slots=True)
class ExperimentNotes:
    """The part of an experiment's row that the search has no use for. Its `Candidate` is the rest."""

    description: str = ""
    hypothesis: str = ""
    insight: str = ""
    files: list[str] = field(default_factory=list)
    cost_usd: float = 0
    crash: str = ""  # the cause of a held-in run that has no score
    status: Status | None = None  # as last noted
    stored: bool = False
    unsaved_diff: str | None = None


def insight_from(candidate: Candidate, crash: str) -> str:
    """What an experiment taught, in words that a proposer may read: they rest on no held-out figure.

    `crash` is the cause of a held-in run of it that has no score.
    """
    gain, status = candidate.evidence.held_in, candidate.status
    on = f' on "{candidate.weakness}"' if candidate.weakness else ""
    if status is Status.KEEP and candidate.evidence.simplification:
        return "What it removed was not needed: the score held without it."
    if status is Status.KEEP:
        return f"It worked{on}. Look for other places where the same reasoning holds."
    if status is Status.PROMISING:
        return f"It seems to work{on}."
    if status is Status.INTERESTING:
        return f"It helps{on}, but too little alone. Take it further."
    if status is Status.CRASH and candidate.evidence.failure == Outcome.TIMED_OUT:
        return "It ran out of time. Try a cheaper form of it."
    if status is Status.CRASH:
        return f"It broke the run, so the idea is untested{f': {crash}' if crash else '.'}"
    if status is Status.REFUSED:
        return f"It never ran: {candidate.reason}"
    if status is Status.DISCARD and gain and gain.high < 0:
        return f"It made things worse{on}. The opposite change may help."
    reason = candidate.reason.partition(" `farm approve ")[0]  # that is for the user to do
    return reason if status in (Status.DISCARD, Status.UNDECIDED) else ""


class Journal:
    def __init__(self, job_id: int) -> None:
        self._job_id = job_id
        self._notes: dict[int, ExperimentNotes] = {}
        self._unsaved: set[int] = set()
        self._just_decided: set[int] = set()
        self.recent: deque[int] = deque(maxlen=RECENT)
        self.at_work: set[int] = set()  # being proposed or screened
        self.helped: dict[int, None] = {}  # that have been on the tip

    def __getitem__(self, number: int) -> ExperimentNotes:
        return self._notes.get(number) or self._notes.setdefault(number, ExperimentNotes())

    def load(self, conn: Connection) -> list[Candidate]:
        query = select(*EXPERIMENT.c["search", *NOTE_COLUMNS]).where(EXPERIMENT.c.job_id == self._job_id)
        candidates = []
        for row in conn.execute(query.order_by(EXPERIMENT.c.number)).mappings():
            words = dict(row)
            candidate = CANDIDATE.validate_python(words.pop("search"))
            self._notes[candidate.number] = ExperimentNotes(**words, status=candidate.status, stored=True)
            self._index(candidate)
            candidates.append(candidate)
        return candidates

    def describe(self, number: int, description: str, patch: Patch | None, hypothesis: str = "") -> None:
        notes = self[number]
        notes.description = short_line(description, DESCRIPTION_CHARS)
        notes.hypothesis = clip(hypothesis, HYPOTHESIS_CHARS)
        if patch:
            notes.files, notes.unsaved_diff = patch.files, patch.diff
            notes.description = notes.description or short_line(f"Change {', '.join(patch.files)}", DESCRIPTION_CHARS)
        self._unsaved.add(number)

    def take_proposal(self, number: int, proposal: Proposal, patch: Patch | None) -> None:
        self.describe(number, proposal.description or proposal.thought, patch, proposal.hypothesis)
        self.pay(number, proposal.cost_usd)
        if proposal.thought and not patch:
            self[number].insight = clip(proposal.thought, HYPOTHESIS_CHARS)
        for earlier, insight in proposal.insights.items():
            notes = self._notes.get(earlier)
            if notes and earlier not in self.at_work and insight.strip():
                notes.insight = short_line(insight, INSIGHT_CHARS)
                self._unsaved.add(earlier)

    def pay(self, number: int, usd: float) -> None:
        if usd:
            self[number].cost_usd += usd
            self._unsaved.add(number)

    def note(self, candidate: Candidate) -> None:
        """Take in a candidate that changed."""
        notes = self[candidate.number]
        self._unsaved.add(candidate.number)
        if candidate.origin is Origin.BASELINE:
            notes.description = "baseline"
        if candidate.status is notes.status:
            return
        notes.status = candidate.status
        self._index(candidate)
        if candidate.status.decided:
            self._just_decided.add(candidate.number)
        if candidate.status not in (Status.THOUGHT, Status.PROVING):
            notes.insight = short_line(insight_from(candidate, notes.crash), INSIGHT_CHARS)

    def save(self, conn: Connection, candidates: dict[int, Candidate], now: float) -> None:
        for number in sorted(self._unsaved & candidates.keys()):
            notes, row = self[number], self._row(candidates[number], now)
            if notes.stored:
                conn.execute(REWRITE, {"job": self._job_id, "experiment": number, **row})
            else:
                conn.execute(ADD, {"job_id": self._job_id, "number": number, "created_at": now, "diff": "", **row})
            notes.stored, notes.unsaved_diff = True, None
        self._unsaved.clear()
        self._just_decided.clear()

    def _index(self, candidate: Candidate) -> None:
        if candidate.status in (Status.PROPOSING, Status.SCREENING):
            self.at_work.add(candidate.number)
            return
        self.at_work.discard(candidate.number)
        if candidate.status in HELPED:
            self.helped[candidate.number] = None
        if candidate.origin is not Origin.BASELINE and candidate.number not in self.recent:
            self.recent.append(candidate.number)

    def _row(self, candidate: Candidate, now: float) -> dict[str, Any]:
        notes, saved = self[candidate.number], CANDIDATE.dump_python(candidate, mode="json")
        row = {name: saved[name] for name in CANDIDATE_COLUMNS} | {name: getattr(notes, name) for name in NOTE_COLUMNS}
        row["search"] = saved
        if notes.unsaved_diff is not None:
            row["diff"] = notes.unsaved_diff
        if candidate.number in self._just_decided:
            row["decided_at"] = now
        elif not candidate.status.decided:
            row["decided_at"] = None
        return row
