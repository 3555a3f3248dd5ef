"""The worker behind `farm compare`: it runs the trials that come on stdin, until that closes."""

import logging
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

from farm.embedded.trial_process import Assignment, NumberedAnswer, NumberedOrder
from farm.errors import Cancelled, FarmError, Outage, OverBudget
from farm.git.mirror import mirror_folder
from farm.settings import disk_is_full, settings
from farm.store.database import open_database
from farm.store.jobs import get_job, load_spec
from workers.context import Context
from workers.meter import Meter
from workers.trial.steps import run_trials
from workers.workspace.provider import WorkspaceProvider
from workers.workspace.worktrees.files import remove

log = logging.getLogger(__name__)
_writing = threading.Lock()


def serve(assignment: Assignment) -> None:
    options, cancelled = assignment.options, threading.Event()
    free_gpus: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
    for gpus in assignment.gpus:
        free_gpus.put(gpus)

    def run(asked: NumberedOrder) -> None:
        answer, gpus = NumberedAnswer(serial=asked.serial), free_gpus.get()
        context = Context(db, job, spec, provider, Meter(db, job.id, None, cancelled), cancelled=cancelled, gpus=gpus)
        try:
            answer.traces = run_trials(context, asked.order)
            for trace in answer.traces:
                trace.stdout, trace.stderr, trace.events = "", "", []
            if disk_is_full(settings().home):  # no commit is to blame for what that did
                answer.error = f"The disk that holds {settings().home} is full."
        except OverBudget:
            answer.over_budget = True
        except Exception as error:
            if not isinstance(error, FarmError | Outage | OSError | Cancelled):
                log.exception("A trial broke")
            answer.error = str(error) or repr(error)
        free_gpus.put(gpus)
        _send(answer)

    with ExitStack() as stack:
        db = stack.enter_context(closing(open_database(assignment.database_url)))
        with db.read() as conn:
            job = get_job(conn, assignment.job_id)
        spec = load_spec(job)
        stack.callback(remove, mirror_folder(job))
        provider = WorkspaceProvider(db, options.sandbox, options.allow_mount, options.allow_env)
        stack.callback(provider.close)
        slots = stack.enter_context(ThreadPoolExecutor(len(assignment.gpus)))
        stack.callback(cancelled.set)
        for line in sys.stdin.buffer:
            slots.submit(run, NumberedOrder.model_validate_json(line))


def _send(answer: NumberedAnswer) -> None:
    with _writing, suppress(BrokenPipeError):
        print(answer.model_dump_json(ensure_ascii=True), flush=True)


def main() -> None:
    try:
        serve(Assignment.model_validate_json(sys.argv[1]))
    except (FarmError, Outage, OSError) as error:
        _send(NumberedAnswer(serial=0, error=str(error)))
