"""Drives one job's search: results in, orders out, and all of one step stored in one transaction."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, select

from farm.git.command import git_text
from farm.job.requests import HELD_BACK, REQUEST
from farm.messages import LabelOrder, Labels, Proposal, Review
from farm.model.roles import label_model
from farm.store import work
from farm.store.database import Database, now
from farm.store.jobs import JOB, get_job
from farm.store.spend import tightest_cap, usd_left
from farm.words import JobState, Origin, WorkState
from scheduler.search.budget import OUT_OF_MONEY, OUT_OF_TIME
from scheduler.search.state import Edit, Ending, ProposalRequest, ReviewRequest, TrialRequest
from scheduler.service import forks
from scheduler.service.branch import LeaseLost
from scheduler.service.fairness import Fairness, SlotAccount
from scheduler.service.loaded_job import LoadedJob
from scheduler.service.orders import Orders
from scheduler.service.shared_cap import Parts, read_parts, share_of
from scheduler.service.stored_work import AnyRequest, note_crashes

SCORES_SECONDS = 1  # how old the stored scoreboard may get; making it takes longer as the job grows
CLOCK_SECONDS = 10  # and the stored run time
CENT = 0.01
NOT_REACHED = Ending(JobState.BUDGET_EXHAUSTED, "The money did not reach this job's turn.")

OPEN_REQUESTS = select(REQUEST).where(REQUEST.c.kind != "idea", REQUEST.c.taken_by.is_(None)).order_by(REQUEST.c.id)
STORE_JOB = JOB.update().where(JOB.c.id == bindparam("job"), JOB.c.owner == bindparam("me"))

log = logging.getLogger(__name__)


class Driver:
    """Its state runs ahead of the database until `save`. If that fails, the driver is thrown away and read anew."""

    def __init__(self, db: Database, job_id: int, owner: str, fairness: Fairness, account: SlotAccount) -> None:
        self._db, self._owner = db, owner
        self.loaded, pending = LoadedJob.read(db, job_id)
        self.orders = Orders(db, self.loaded, pending, fairness, account)
        self._run_seconds = self.loaded.job.run_seconds
        self._winding_down = False
        self.ending: Ending | None = None
        self.outdated = False  # its budget of candidates has changed, so it must be read anew
        self.unsaved = True
        self.idle_at_share = 0  # the share of slots at which the search last had nothing to order
        self.scores_due = False
        self._plateaus = self.loaded.search.scoreboard().plateaus
        self._scores_at = 0.0
        self._columns: dict[str, Any] = {}
        self._fork_plans: list[tuple[forks.ForkPlan, int | None]] = []  # forks to start, each with its request
        spec = self.loaded.spec
        self._may_label = label_model(spec) is not None and spec.evaluate.maximise and not spec.evaluate.runs_alone
        self.waits_for_money = False  # under a shared cap, it is not this job's turn
        self._used_up = bool(self.loaded.stored.share and self.loaded.stored.share.used_up)
        self._limited_by_part = False  # more is left under the cap than the job's part of it
        self.count_money()
        self.take_requests()

    def take(self, ended: Sequence[work.EndedWork], trials: dict[int, list[Any]]) -> None:
        """Take in work that has ended."""
        paid = 0.0
        for each in ended:
            if not (request := self.orders.take(each.id)):
                continue
            if each.state != WorkState.DONE:
                self._take_fault(request, each)
            elif isinstance(request, TrialRequest):
                paid += self._take_trials(request, trials[each.id])
            elif isinstance(request, ProposalRequest):
                paid += self._take_proposal(request, Proposal.model_validate(each.result))
            elif isinstance(request, ReviewRequest):
                paid += self._take_review(request, Review.model_validate(each.result))
            else:
                paid += self._take_labels(Labels.model_validate(each.result))
        if paid:
            self.count_money()
        self._note_progress()

    def order(self, slots: int) -> bool:
        """Make the most urgent order, if there is one. `slots` is the job's share of the farm."""
        loaded = self.loaded
        request: AnyRequest | None = None
        wanted = (
            self._may_label and not self.orders.labelling and loaded.traces.wants_labels(1 + len(loaded.journal.helped))
        )
        if wanted and loaded.search.can_propose:
            request = loaded.traces.to_label(loaded.search.miner.unexplained_traces())
        request = request or loaded.search.next_request(slots)
        changed = self._take_changes()
        if request:
            self.orders.add(request)
        self._hold_proposals()
        self.unsaved |= changed or request is not None
        self.idle_at_share = 0 if request else slots
        return request is not None

    def count_money(self) -> None:
        """Tell the search what it may spend. A fork draws on its parent's part of a shared cap."""
        job, spec, search = self.loaded.job, self.loaded.spec, self.loaded.search
        with self._db.read() as conn:
            left = usd_left(conn, job.id)
            part = read_parts(conn, job.budget_id).get(job.parent_id or job.id) if job.budget_id else left
        self.waits_for_money = part is None
        if part is not None:
            self._limited_by_part = part < left - CENT and not job.parent_id
            search.afford(min(part, left))
            if self._used_up:
                self._used_up = False
                search.reopen(spec.accept, spec.stop.model_copy(update={"candidates": self.loaded.candidates}))
        self._note_progress()

    def await_money(self, parts: Parts) -> None:
        """Go on if it is this job's turn. End if it is no job's."""
        job = self.loaded.job
        if parts.get(job.parent_id or job.id) is not None:
            self.count_money()
        elif job.id in parts and all(part is None for part in parts.values()):
            self.break_off(self._with_the_cap(NOT_REACHED))

    def pass_time(self, seconds: float) -> None:
        before, minutes = self._run_seconds, self.loaded.spec.stop.minutes
        self._run_seconds += seconds
        self.unsaved |= before // CLOCK_SECONDS != self._run_seconds // CLOCK_SECONDS
        if minutes and self._run_seconds >= 60 * minutes and not self.ending:
            self.wind_down(OUT_OF_TIME, at_once=True)
        elif minutes and self._run_seconds >= 6 * minutes:  # before then, the pace of its trials is not known
            self.loaded.search.keep_time(self._run_seconds, 60 * minutes - self._run_seconds)
            self.idle_at_share = 0

    def wind_down(self, ending: Ending, *, at_once: bool) -> None:
        self._winding_down = True
        self.loaded.search.wind_down(ending, at_once=at_once)
        self._note_progress()

    def break_off(self, ending: Ending) -> None:
        """End with no further run. What is undecided stays so, and carries on if the job is submitted again."""
        requests = self.orders.requests()
        for request in requests:
            if not isinstance(request, LabelOrder):
                self.loaded.search.drop(request)
        self.orders.cancel(requests)
        self.ending = self.ending or ending
        self._note_progress()

    def take_requests(self) -> None:
        """Take up users' patches, forks and approvals."""
        loaded = self.loaded
        with self._db.read() as conn:
            requests = conn.execute(OPEN_REQUESTS.where(REQUEST.c.job_id == loaded.job.id)).all()
        for request in requests:
            if request.id in loaded.parking_lot.taken:
                continue
            if request.kind == "fork":
                loaded.parking_lot.take(request.id, 0)
                self._fork_plans.append((forks.ForkPlan(request.experiment, request.text), request.id))
                continue
            if request.kind == "approve":
                loaded.parking_lot.take(request.id, self._approve(request.experiment))
                continue
            loaded.code.mirror.ensure(request.commit)
            parent = git_text(loaded.code.mirror.path, "rev-parse", f"{request.commit}^")
            patch = loaded.code.patch(parent, request.commit)
            number = loaded.search.add(Origin.PATCH, parent, patch.edit)
            loaded.journal.describe(number, request.text, patch)
            loaded.parking_lot.take(request.id, number)
        self._note_progress()

    def _approve(self, number: int) -> int:
        """Judge a change anew, without the review that held it back."""
        loaded, held = self.loaded, self.loaded.search.candidates[number]
        assert held.commit
        patch = loaded.code.patch(held.parent_commit, held.commit)
        edit = Edit(held.commit, f"{patch.edit.fingerprint} approved", patch.edit.simpler)
        again = loaded.search.add(Origin.PATCH, held.parent_commit, edit, reviewed=True)
        loaded.journal.describe(again, loaded.journal[number].description, patch, loaded.journal[number].hypothesis)
        return again

    def take_fork(self, fork_id: int) -> None:
        with self._db.read() as conn:
            fork, kept = get_job(conn, fork_id), forks.kept_by(conn, fork_id)
        if fork.state.ended:
            forks.bring_back(self.loaded, fork, kept)
            self.outdated = True
            self._note_progress()

    def conclude(self) -> None:
        """Finish the step. This may run git, so it comes before the transaction."""
        loaded = self.loaded
        ending = self.ending or self._ending_of_search()
        self._take_changes()
        self._hold_proposals()
        if not self.orders.requests():  # looking for the end may have found more work
            self.idle_at_share = 0
        self.scores_due = not ending and time.monotonic() - self._scores_at < SCORES_SECONDS
        if not self.scores_due:
            scores = loaded.search.scoreboard()
            self._take_changes()
            self._columns["scores"], self._scores_at = scores, time.monotonic()
            if scores.plateaus > self._plateaus and not self._fork_plans and (plan := forks.plan_at_plateau(loaded)):
                self._fork_plans.append((plan, None))
            self._plateaus = scores.plateaus
        if not (self.outdated or self._fork_plans):
            self.ending = ending

    def save(self, conn: Connection) -> bool:
        """Store the step, unless the lease is lost. Gives whether any work was cancelled."""
        loaded, moment = self.loaded, now(conn)
        self._start_forks(conn)
        loaded.stored.search, loaded.stored.next = loaded.search.memory(), loaded.search.next
        loaded.stored.share = share_of(loaded, used_up=self._used_up) if loaded.job.budget_id else None
        columns = {"search": loaded.stored.model_dump(mode="json"), "run_seconds": self._run_seconds, **self._columns}
        if not conn.execute(STORE_JOB, {"job": loaded.job.id, "me": self._owner, **columns}).rowcount:
            raise LeaseLost
        loaded.journal.save(conn, loaded.search.candidates, moment)
        loaded.parking_lot.save(conn, moment)
        self._columns, self.unsaved = {}, False
        return self.orders.save(conn)

    def _ending_of_search(self) -> Ending | None:
        if self.waits_for_money:
            return None
        ending, stop = self.loaded.search.ending(), self.loaded.spec.stop
        if ending == OUT_OF_MONEY and self._limited_by_part:
            self._used_up = self.waits_for_money = True
            return None
        if ending == OUT_OF_MONEY:
            return self._with_the_cap(ending)
        forked = 0 if self.loaded.candidates is None else stop.candidate_limit(spends=False) - self.loaded.candidates
        if ending and forked and ending.state is JobState.BUDGET_EXHAUSTED:
            return Ending(ending.state, f"{ending.reason} Its forks took {forked} of the candidates.")
        if not ending or ending.state is not JobState.FAILED:
            return ending
        words = self.loaded.traces.why_no_score()
        return ending if words in ending.reason else Ending(ending.state, f"{ending.reason.rstrip('.')}. {words}")

    def _with_the_cap(self, ending: Ending) -> Ending:
        with self._db.read() as conn:
            cap = tightest_cap(conn, self.loaded.job.id)
        return Ending(ending.state, f"{ending.reason} ${cap.spent:.2f} of the ${cap.usd:.2f} in {cap.name} is spent.")

    def _take_trials(self, request: TrialRequest, rows: list[Any]) -> float:
        loaded = self.loaded
        trials = [loaded.traces.read(row, request.fixture) for row in rows]
        cost = sum(trial.cost_usd for trial in trials)
        if request.experiment is not None:
            note_crashes(
                loaded.journal, loaded.traces, request, trials, loaded.search.candidates[request.experiment].commit
            )
            loaded.journal.pay(request.experiment, cost)
        loaded.search.take_trials(request, trials)
        return cost

    def _take_proposal(self, request: ProposalRequest, proposal: Proposal) -> float:
        loaded, refusal = self.loaded, proposal.refusal
        patch = loaded.code.patch(request.parent, proposal.commit) if proposal.commit else None
        if patch and patch.edit.fingerprint == loaded.stored.banned:
            refusal = "This fork does without that change."
        loaded.journal.take_proposal(request.experiment, proposal, patch)
        loaded.parking_lot.park(request.experiment, proposal.ideas)
        edit = patch.edit if patch and not refusal else None
        thought = bool(proposal.thought) and not patch and not refusal
        loaded.search.take_proposal(request, edit, thought=thought, refusal=refusal, usd=proposal.cost_usd)
        return proposal.cost_usd

    def _take_review(self, request: ReviewRequest, review: Review) -> float:
        objection = ""
        if review.difference:
            objection = f"The review found an input on which it behaves differently: {review.difference}"
        elif review.suspicion:
            objection = self._held_back(request, review.suspicion)
        self.loaded.journal.pay(request.experiment, review.cost_usd)
        self.loaded.search.take_review(request, objection, review.cost_usd)
        return review.cost_usd

    def _held_back(self, request: ReviewRequest, why: str) -> str:
        overrule = f"`farm approve {self.loaded.job.name} {request.experiment}` overrules that."
        return f"{HELD_BACK} {why.rstrip('.')}. {overrule}"

    def _take_labels(self, labels: Labels) -> float:
        for trial, causes in self.loaded.traces.take_labels(labels):
            self.loaded.search.relabel(trial, causes)
        return labels.cost_usd

    def _take_fault(self, request: AnyRequest, ended: work.EndedWork) -> None:
        if isinstance(request, LabelOrder):
            self._may_label = False  # the search does well enough without them
            log.warning("%s: traces are no longer labelled: %s", self.loaded.job.name, ended.fault)
            return
        search = self.loaded.search
        search.drop(request)
        if ended.state == WorkState.FAILED:
            self.break_off(Ending(JobState.FAILED, ended.fault))
        elif ended.state == WorkState.OVER_BUDGET:
            ending = Ending(JobState.BUDGET_EXHAUSTED, f"The money ran out: {ended.fault}.")
            # A trial may cost less than a proposal, so proofs go on until one of theirs is refused too.
            self.wind_down(ending, at_once=isinstance(request, TrialRequest))
            if isinstance(request, ReviewRequest):
                search.abandon(request.experiment, self._held_back(request, "The money left would not pay for one."))
        elif ended.fault == work.REVOKED and request.experiment:
            search.abandon(request.experiment, "It was revoked in Flower.")

    def _note_progress(self) -> None:
        """There is something to store, and the search may have more to order."""
        self._take_changes()
        self._hold_proposals()
        self.unsaved, self.idle_at_share = True, 0

    def _hold_proposals(self) -> None:
        """While a fork's result or a sibling's idea is awaited, another proposal is likely to be wasted."""
        loaded = self.loaded
        awaited = forks.is_awaited(loaded) or loaded.parking_lot.siblings.is_being_tried(loaded.search.candidates)
        loaded.search.held = not self._winding_down and (awaited or bool(self._fork_plans))

    def _take_changes(self) -> bool:
        loaded, changes = self.loaded, self.loaded.search.take_changes()
        self.orders.cancel(list(changes.unwanted))
        if changes.keeps:
            loaded.stored.keeps += changes.keeps
            self._columns["best_commit"] = changes.keeps[-1].commit
            self._scores_at = 0
        for candidate in changes.candidates.values():
            loaded.journal.note(candidate)
            if candidate.evidence.plateau:  # a fork may be due
                self._scores_at = 0
        return bool(changes.candidates or changes.keeps or changes.unwanted)

    def _start_forks(self, conn: Connection) -> None:
        loaded = self.loaded
        for plan, request in self._fork_plans:
            self.outdated = True
            if self.ending or self._winding_down or not (candidates := forks.candidates_to_spare(loaded)):
                log.warning("%s: no fork was started, as the job is ending or has no candidates left", loaded.job.name)
                continue
            child = forks.start(conn, loaded, plan, candidates)
            if request:
                loaded.parking_lot.take(request, child)
        self._fork_plans.clear()
