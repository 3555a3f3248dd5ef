"""Where the parent commit spends its time, and which part of that one proposal should aim at."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from farm.job.scope import path_refusal
from farm.messages import ProposalOrder
from farm.store.database import lock
from farm.store.jobs import memos_on, put_memo
from farm.store.tables import Fixture
from farm.text import cut_middle, one_line, printable
from farm.words import CPU_SECONDS
from workers.context import Context, Memos
from workers.crashes import Crash, failure_of
from workers.prompts import render
from workers.reported_cost import reported_cost
from workers.trial.baseline import measures_speed
from workers.workspace.workspace import Workspace
from workers.workspace.worktrees.files import file_inside, is_regular, regular_files

SAMPLERS = Path(__file__).with_name("samplers")
SAMPLES = TypeAdapter(list[tuple[str, str, int, float]])  # file, function, line (0: unknown) and seconds
SECONDS = 600  # for one run, unless the job's `timeout` is longer
ENOUGH_SECONDS, MOST_RUNS = 2, 12
MOST_FUNCTIONS, MOST_LINES, LONGEST_OUTPUT, LARGEST_FILE = 15, 15, 12_000, 16 << 20
HOT_SHARE = 0.03  # a function with less of the time is not worth a proposal of its own
RANKS = ("hottest", "second hottest", "third hottest", "fourth hottest", "fifth hottest")

Samples = defaultdict[tuple[str, str, int], float]


class Profile(BaseModel):
    text: str = ""
    hot_spots: list[str] = []  # hottest first


def with_profile(context: Context, order: ProposalOrder, fixtures: Sequence[Fixture]) -> ProposalOrder:
    """The same order, with the profile and a hot spot in both forms of its brief."""
    spec, memos = context.spec, Memos(context, "profile", Profile)
    try:
        if command := spec.evaluate.profile:  # its output may quote its fixture, so only that one's readers get it
            fixture = next(iter(fixtures), None)
            key = f"{order.parent} {fixture and fixture.id} {context.job.revision}"
            profile = memos.once(key, lambda: _by_command(context, order.parent, command, fixture))
        elif measures_speed(context) and not (spec.evaluate.gateway or spec.sandbox.gpus):
            profile = memos.once(order.parent, lambda: _by_sampling(context, order.parent, fixtures))
        else:
            return order
    except Crash:
        return order
    if not profile.text:
        return order
    aimed = order.brief.get("idea") or order.brief.get("redo")
    hot_spot = _take_hot_spot(context, order, profile.hot_spots) if profile.hot_spots and not aimed else None
    current = f"{order.current}\n\n{render('profile', text=profile.text, hot_spot=hot_spot)}"
    brief = order.brief | {"profile": profile.text, "hot_spot": hot_spot}
    return order.model_copy(update={"current": current, "brief": brief})


def _take_hot_spot(context: Context, order: ProposalOrder, hot_spots: list[str]) -> str:
    """The hottest of those that fewest others took, of those who work beside this one or began from the same code."""
    number = int(order.brief.get("experiment", 0))
    beside = {
        str(other.get("number") if isinstance(other, dict) else other) for other in order.brief.get("in_progress", [])
    }
    with context.db.write() as conn:
        lock(conn, f"hot spots {context.job.id}")
        taken = Counter(
            other["hot_spot"]
            for key, other in memos_on(conn, context.job.id, "hot spot").items()
            if key in beside or int(key) > number or other["parent"] == order.parent
        )
        choice = {"hot_spot": min(hot_spots, key=taken.__getitem__), "parent": order.parent}
        return str(put_memo(conn, context.job.id, "hot spot", str(number), choice)["hot_spot"])


def _by_command(context: Context, commit: str, command: str, fixture: Fixture | None) -> Profile:
    with context.built(commit) as ws:
        done = ws.run(command, timeout=_timeout(context), env=ws.place_fixtures([fixture] if fixture else []))
    if failure := failure_of("profile", done):
        return Profile(text=printable(f"{failure.cause}\n{failure.detail}"))
    text = cut_middle(printable(done.stdout.strip() or done.stderr.strip()), LONGEST_OUTPUT)
    return Profile(text=text, hot_spots=[f"the {rank} entry whose code you may edit" for rank in RANKS])


def _by_sampling(context: Context, commit: str, fixtures: Sequence[Fixture]) -> Profile:
    """Short runs are repeated. It is empty where `run` starts neither Python nor Node."""
    samples: Samples = defaultdict(float)
    seconds = 0.0
    for number in range(MOST_RUNS):
        with context.built(commit) as ws:
            seconds += _sample(context, ws, fixtures[number % len(fixtures) :][:1] if fixtures else [], samples)
        if seconds >= ENOUGH_SECONDS or not samples:
            break
    total = sum(samples.values())
    functions: defaultdict[tuple[str, str], float] = defaultdict(float)
    for (path, function, _), spent in samples.items():
        functions[path, function] += spent / total if total else 0
    outside = functions.pop(("", ""), 0)
    collecting = functions.pop(("", "(garbage collector)"), 0)  # V8 does not say whose garbage it was
    if not functions:
        return Profile()
    hottest = sorted(functions.items(), key=lambda item: -item[1])[:MOST_FUNCTIONS]
    lines = sorted((place for place in samples if place[2]), key=lambda place: -samples[place])[:MOST_LINES]
    with context.built(commit) as ws:
        sources = {place: _source(ws, place[0], place[2]) for place in lines}
    text = [
        "Share of the time, by function. Time in libraries counts for the function that called them.",
        *(f"{share:6.1%}  {function} in {path}" for (path, function), share in hottest),
        *([f"{collecting:6.1%}  collecting garbage, which fewer and shorter-lived objects save"] if collecting else []),
        f"{outside:6.1%}  outside the repo's code, such as start-up",
        "By line:",
        *(f"{samples[at] / total:6.1%}  {at[0]}:{at[2]}  {sources[at]}" for at in lines),
    ]
    hot_spots = [
        f"{function} in {path}"
        for (path, function), share in hottest
        if share >= HOT_SHARE and _may_change(context, commit, path)
    ]
    return Profile(text=printable("\n".join(text))[:LONGEST_OUTPUT], hot_spots=hot_spots)


def _may_change(context: Context, commit: str, path: str) -> bool:
    """A file that the build made, such as a bundle, changes with its sources."""
    built = context.read(commit, path) is None
    return built or not path_refusal(context.spec, context.job.protected, path)


def _sample(context: Context, ws: Workspace, fixtures: Sequence[Fixture], samples: Samples) -> float:
    """Adds one run's samples, and gives its time."""
    folder = ws.io / "profile"
    evaluate = context.spec.evaluate
    shutil.copytree(SAMPLERS, folder, ignore=shutil.ignore_patterns("__pycache__"))
    env = ws.place_fixtures(fixtures) | {
        "FARM_PROFILE": str(folder),
        "FARM_PROFILE_ROOT": str(ws.workdir),
        "FARM_PROFILE_CLOCK": "cpu" if evaluate.metric == CPU_SECONDS else "wall",
        "NODE_OPTIONS": f'--require "{folder}/node.cjs"',
    }
    # Python loads the sampler unless it is told to skip `site`, or is given another path.
    command = re.sub(r"(python[\d.]*) -S\b", r"\1", evaluate.run or "").replace(
        "PYTHONPATH=", 'PYTHONPATH="$FARM_PROFILE":'
    )
    with reported_cost(context, evaluate.run):
        export = 'export PYTHONPATH="$FARM_PROFILE${PYTHONPATH:+:$PYTHONPATH}"'
        done = ws.run(f"{export}\n{command}", timeout=_timeout(context), env=env)
    for file in regular_files(folder).values():
        if file.suffix == ".json" and file.stat().st_size <= LARGEST_FILE:
            with suppress(ValidationError):
                for path, function, line, seconds in SAMPLES.validate_json(file.read_bytes()):
                    samples[path, function, line] += seconds
    return done.seconds


def _source(ws: Workspace, path: str, line: int) -> str:
    """The path comes from the candidate's process, and so must be kept inside the worktree."""
    file = file_inside(ws.path, path)
    readable = file and is_regular(file) and file.stat().st_size <= LARGEST_FILE
    lines = file.read_bytes().split(b"\n") if file and readable else []
    return one_line(b"".join(lines[line - 1 : line])[:400].decode(errors="replace"))[:120]


def _timeout(context: Context) -> float:
    return max(SECONDS, context.spec.evaluate.timeout or 0)
