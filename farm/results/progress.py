"""What a user sees while jobs run, and when they end."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import nullcontext

from rich.console import Console
from rich.live import Live
from rich.padding import Padding
from rich.text import Text
from sqlalchemy import Connection

from farm.results.overview import overviews
from farm.results.summary import summarise
from farm.results.terminal import STYLES, jobs_table, new_console, print_summary
from farm.results.wording import failed_gate, plateau_of, score_of, stages_text
from farm.store import reading
from farm.store.database import Database
from farm.store.reading import Experiment, Job
from farm.text import figures, one_line, shorten
from farm.words import Origin, Status

# A job's verdicts as they come, each as one status line.

DISCARDS = {Status.DISCARD, Status.CRASH, Status.INTERESTING, Status.REFUSED}


def in_order_of_verdict(experiments: list[Experiment]) -> list[Experiment]:
    """Those that are not in flight. A promising change has no verdict yet, and stands where it was proposed."""
    settled = (experiment for experiment in experiments if not reading.in_flight(experiment.status))
    return sorted(settled, key=lambda e: (e.origin is not Origin.BASELINE, e.decided_at or e.created_at, e.number))


def baseline_is_measured(job: Job) -> bool:
    """Whether the search has gone on from measuring the baseline, whose row is there from the start."""
    return bool(job.scores.proposals and job.scores.baseline and job.scores.baseline.held_in.runs)


class VerdictFeed:
    """Follows one job. A poll reads only the experiments whose verdict it has not yet given."""

    def __init__(self) -> None:
        self.pending: list[Experiment] = []
        self._start = 0  # all numbers below it have been given
        self._printed: set[int] = set()
        self._promising: set[int] = set()
        self._keeps = self._discards = 0
        self._best: float | None = None

    def poll(self, conn: Connection, job: Job) -> list[tuple[Experiment, str]]:
        """The experiments that are newly decided or promising, each with its line."""
        experiments = reading.experiments(conn, job, self._start, self._printed)
        self.pending = [experiment for experiment in experiments if not experiment.status.decided]
        fresh = [e for e in in_order_of_verdict(experiments) if e.status.decided or e.number not in self._promising]
        if self._start == 0 and len(fresh) == 1 and not (baseline_is_measured(job) or job.state.ended):
            fresh = []
        for experiment in fresh:
            (self._printed if experiment.status.decided else self._promising).add(experiment.number)
        while self._start in self._printed:
            self._printed.remove(self._start)
            self._start += 1
        return [(experiment, self._line(job, experiment)) for experiment in fresh]

    def _line(self, job: Job, experiment: Experiment) -> str:
        score = score_of(job, experiment)
        if experiment.origin is Origin.BASELINE:
            self._best = score
        shown, best_before = figures(score, self._best)
        if experiment.status is Status.KEEP:
            self._keeps += 1
            self._best = score
        self._discards += experiment.status in DISCARDS
        shown = "FAIL 0.0" if failed_gate(experiment) else shown
        fields = [
            f"[iter {experiment.number}] score: {shown} (best: {best_before})",
            f"status: {experiment.status}",
            f"keeps: {self._keeps} discards: {self._discards}",
            f"streak: {experiment.evidence.streak}/{plateau_of(job)} to plateau",
            shorten(one_line(experiment.description or experiment.reason), 200),
        ]
        return " | ".join(filter(None, fields))


POLL_SECONDS = 0.4
POLLING_SHARE = 0.02  # of one core: with many jobs, polls grow rarer


class ProgressWatcher:
    def __init__(self, db: Database, job_ids: Collection[int], console: Console) -> None:
        self.db, self.job_ids, self.console = db, job_ids, console
        self.feeds: defaultdict[int, VerdictFeed] = defaultdict(VerdictFeed)
        self.jobs: list[Job] = []
        self.notes: dict[int, str] = {}

    def poll(self) -> list[Text]:
        """Read the jobs again, and give the lines of all that happened since the last time."""
        before, lines = {job.id: job for job in self.jobs}, []
        with self.db.read() as conn:
            self.jobs = reading.jobs(conn, self.job_ids)
            for job in self.jobs:
                last, feed = before.get(job.id), self.feeds[job.id]
                if last and last.state.ended and job.state.ended:
                    continue
                prefix = f"{job.name}: " if len(self.job_ids) > 1 or job.id not in self.job_ids else ""
                lines += [
                    Text(prefix + line, STYLES.get(experiment.status, "")) for experiment, line in feed.poll(conn, job)
                ]
                if job.waiting and last and job.waiting != last.waiting:
                    lines.append(Text(f"{prefix}waiting: {one_line(job.waiting)}", "yellow"))
                starting = "measuring the baseline" if not (job.scores.proposals or job.state.ended) else ""
                stages = stages_text(Counter(experiment.status for experiment in feed.pending))
                self.notes[job.id] = job.waiting or stages or starting
        return lines

    @property
    def all_ended(self) -> bool:
        return all(job.state.ended for job in self.jobs if job.id in self.job_ids)

    def state(self) -> object:
        """The table is drawn again when this changes."""
        return [(job.state, job.scores, job.spent_usd, job.lease_until) for job in self.jobs], dict(self.notes)

    def table(self) -> Padding:
        with self.db.read() as conn:
            shown = overviews(conn, self.jobs)[: max(1, self.console.height - 6)]
        return Padding(jobs_table(shown, "", self.notes), (1, 0, 0, 0))


def watch(db: Database, job_ids: Collection[int], alive: Callable[[], bool], *, replay: bool = False) -> None:
    """Print a line for each verdict, above a live table on a terminal, until the jobs end or `alive` says no."""
    console = new_console()
    watcher = ProgressWatcher(db, job_ids, console)
    past = watcher.poll()
    lines = past if replay else []
    live = Live(console=console, auto_refresh=False, transient=True) if console.is_interactive else None
    with live or nullcontext():
        shown, last_round, cost = None, False, 0.0
        while True:
            if lines:
                console.print(Text("\n").join(lines), no_wrap=True, overflow="ellipsis")
            if watcher.all_ended or last_round:
                return
            began, state = time.thread_time(), watcher.state()
            if live and state != shown:
                live.update(watcher.table(), refresh=True)
                shown = state
            time.sleep(min(max(POLL_SECONDS, cost / POLLING_SHARE), 5 * POLL_SECONDS))
            last_round = not alive()
            lines = watcher.poll()
            cost = time.thread_time() - began


def print_result(db: Database, job_id: int) -> None:
    """Print how a job ended, what it gained and cost, and the command that takes the result."""
    with db.read() as conn:
        summary = summarise(conn, reading.job(conn, job_id))
    console = new_console()
    console.print()
    print_summary(console, summary)
