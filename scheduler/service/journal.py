"""A job's experiments in words, and their rows in the database."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, insert, update
from sqlmodel import col, select

from farm.messages import Proposal
from farm.store.tables import Experiment
from farm.words import Origin, Status
from scheduler.service.code import Patch
from scheduler.service.insights import draw_insight
from scheduler.service.text import clip, short_line
from scheduler.state import Candidate

RECENT = 20  # decided experiments that a brief can look back on
DESCRIPTION_CHARS, INSIGHT_CHARS, HYPOTHESIS_CHARS = 300, 500, 2000

CANDIDATE = TypeAdapter(Candidate)
ADD = insert(Experiment)
REWRITE = update(Experiment).where(
    col(Experiment.job_id) == bindparam("job"), col(Experiment.number) == bindparam("experiment")
)


@dataclass(slots=True)
class Entry:
    description: str = ""
    hypothesis: str = ""
    insight: str = ""
    files: list[str] = field(default_factory=list)
    cost_usd: float = 0
    crash: str = ""  # the cause of a held-in run that has no score
    exposed: bool = False  # it ran on held-out fixtures
    status: Status | None = None  # as last noted
    stored: bool = False
    unsaved_diff: str | None = None


class Journal:
    def __init__(self, job_id: int) -> None:
        self._job_id = job_id
        self._entries: dict[int, Entry] = {}
        self._unsaved: set[int] = set()
        self._just_decided: set[int] = set()
        self.recent: deque[int] = deque(maxlen=RECENT)
        self.undecided: set[int] = set()

    def __getitem__(self, number: int) -> Entry:
        return self._entries.get(number) or self._entries.setdefault(number, Entry())

    @property
    def unsaved(self) -> bool:
        return bool(self._unsaved)

    def load(self, conn: Connection) -> list[Candidate]:
        names = ("search", "description", "hypothesis", "insight", "files", "cost_usd")
        query = select(*(getattr(Experiment, name) for name in names)).where(Experiment.job_id == self._job_id)
        candidates = []
        for row in conn.execute(query.order_by(col(Experiment.number))).mappings():
            words = dict(row)
            candidate = CANDIDATE.validate_python(words.pop("search"))
            self._entries[candidate.number] = Entry(**words, status=candidate.status, stored=True)
            self._file(candidate)
            candidates.append(candidate)
        return candidates

    def describe(self, number: int, description: str, patch: Patch | None, hypothesis: str = "") -> None:
        entry = self[number]
        entry.description = short_line(description, DESCRIPTION_CHARS)
        entry.hypothesis = clip(hypothesis, HYPOTHESIS_CHARS)
        if patch:
            entry.files, entry.unsaved_diff = patch.files, patch.diff
            entry.description = entry.description or short_line(f"Change {', '.join(patch.files)}", DESCRIPTION_CHARS)
        self._unsaved.add(number)

    def take_proposal(self, number: int, proposal: Proposal, patch: Patch | None) -> None:
        self.describe(number, proposal.description or proposal.thought, patch, proposal.hypothesis)
        self.pay(number, proposal.cost_usd)
        if proposal.thought and not patch:
            self[number].insight = clip(proposal.thought, HYPOTHESIS_CHARS)
        for earlier, insight in proposal.insights.items():
            entry = self._entries.get(earlier)
            if entry and entry.status and entry.status.decided and insight.strip():
                entry.insight = short_line(insight, INSIGHT_CHARS)
                self._unsaved.add(earlier)

    def pay(self, number: int, usd: float) -> None:
        if usd:
            self[number].cost_usd += usd
            self._unsaved.add(number)

    def note(self, candidate: Candidate) -> None:
        """Take in a candidate that changed."""
        entry = self[candidate.number]
        self._unsaved.add(candidate.number)
        if candidate.origin is Origin.BASELINE:
            entry.description = "baseline"
        if candidate.status is entry.status:
            return
        entry.status = candidate.status
        self._file(candidate)
        if candidate.status.decided:
            self._just_decided.add(candidate.number)
        if candidate.status is not Status.THOUGHT:
            insight = draw_insight(candidate, exposed=entry.exposed, crash=entry.crash)
            entry.insight = short_line(insight, INSIGHT_CHARS)

    def save(self, conn: Connection, candidates: dict[int, Candidate], now: float) -> None:
        for number in sorted(self._unsaved & candidates.keys()):
            entry, row = self[number], self._row(candidates[number], now)
            if entry.stored:
                conn.execute(REWRITE, {"job": self._job_id, "experiment": number, **row})
            else:
                conn.execute(ADD, {"job_id": self._job_id, "number": number, "created_at": now, "diff": "", **row})
            entry.stored, entry.unsaved_diff = True, None
        self._unsaved.clear()
        self._just_decided.clear()

    def descriptions(self, numbers: Iterable[int]) -> str:
        return "; ".join(self[number].description for number in numbers)

    def _file(self, candidate: Candidate) -> None:
        if not candidate.status.decided:
            self.undecided.add(candidate.number)
            return
        self.undecided.discard(candidate.number)
        if candidate.origin is not Origin.BASELINE and candidate.number not in self.recent:
            self.recent.append(candidate.number)

    def _row(self, candidate: Candidate, now: float) -> dict[str, Any]:
        entry, saved = self[candidate.number], CANDIDATE.dump_python(candidate, mode="json")
        shown = ("origin", "status", "parent", "commit", "weakness", "strategy", "reason", "evidence")
        row = {name: saved[name] for name in shown}
        row |= {name: getattr(entry, name) for name in ("description", "hypothesis", "insight", "files", "cost_usd")}
        row["search"] = saved
        if entry.unsaved_diff is not None:
            row["diff"] = entry.unsaved_diff
        if candidate.number in self._just_decided:
            row["decided_at"] = now
        elif not candidate.status.decided:
            row["decided_at"] = None
        return row
