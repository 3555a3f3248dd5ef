"""Scores a trial's output by a weighted rubric. A judge sees the input and the output, never the candidate."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import fmean, median

from pydantic import BaseModel, Field, ValidationError, field_validator

from farm.errors import FarmError
from farm.job.fixtures.content import archive, expected_text, input_text, members_of
from farm.job.fixtures.prompt import images_in
from farm.job.scope import matches
from farm.job.spec import MOST_TOKENS, JudgeSpec
from farm.messages import Failure, Trace
from farm.model.cache import text_block
from farm.model.caller import Caller
from farm.model.chat import Reply, ask, describe_errors, tool
from farm.model.service import Rejected, TooLong
from farm.store.tables import Fixture
from farm.text import cut_middle
from farm.words import Json
from workers.crashes import Crash
from workers.prompts import render
from workers.trial.context import TrialContext
from workers.workspace.worktrees.files import regular_files

BEST, WEAK_UNDER = 10, 7  # a dimension's scores
TRIES = 3
HIGHER_LIMIT = 4  # times max_tokens, for a verdict that was cut off
MOST_CHARACTERS, MOST_FILES, LARGEST_FILE = 400_000, 100, 10_000_000  # of the work
LONGEST_REFERENCE, LONGEST_CRITICISM, LONGEST_QUOTE = 100_000, 1000, 600
AROUND_QUOTE = 300  # characters of its paragraph, on each side
HEADING = re.compile(r"^#{1,6} +(.{1,100})", re.M)

_need_higher_limit: set[str] = set()  # jobs, so that not each of their trials pays for a cut-off verdict first


class MalformedVerdict(Exception):
    """Why a reply is no verdict."""


class CriterionFinding(BaseModel):
    dimension: str
    quote: str = Field(description="A short passage, copied exactly from the work.")
    criticism: str = Field(pattern=r"\S", description="What is wrong, and what would mend it.")
    score: float = Field(ge=1, le=BEST, allow_inf_nan=False)

    @field_validator("score", mode="before")
    @classmethod
    def _no_truth_value(cls, score: object) -> object:
        return None if isinstance(score, bool) else score

    @property
    def evidence(self) -> str:
        return f"{self.criticism[:LONGEST_CRITICISM]}\n{self.quote}".strip()


class JudgeReport(BaseModel):
    """Give the review."""

    findings: list[CriterionFinding]


JudgeVerdict = dict[str, CriterionFinding]  # by dimension


def judge(trial: TrialContext, stdout: str) -> None:
    settings, job = trial.context.spec.evaluate.judge, trial.context.job.key
    assert settings
    work = work_in(trial.output, stdout)
    request, caller = _request(trial, settings, work), Caller(trial.context)
    with ThreadPoolExecutor(settings.judges) as pool:
        answers = list(pool.map(lambda _: _ask_judge(caller, job, settings, request, work), range(settings.judges)))
    trial.trace.cost_usd += caller.cost_usd
    if not (verdicts := [answer for answer in answers if not isinstance(answer, str)]):
        raise Crash(Failure(cause="the judge gave no verdict", detail=str(answers[0])))
    _record(trial.trace, settings, verdicts)


def _request(trial: TrialContext, settings: JudgeSpec, work: Mapping[str, str]) -> Json:
    """The rubric is the same all through a job and the input for each fixture, so both are read from the cache."""
    references = {path: _reference(trial, path) for path in settings.references}
    goal = trial.context.spec.goal
    system = render(
        "judge", goal=goal, instructions=settings.instructions, rubric=settings.rubric, references=references
    )
    blocks = [text_block(render("judge_work", work=work), "5m" if settings.judges > 1 else None)]
    if trial.fixture_path:
        given = render("judge_input", given=_input(trial), expected=expected_text(trial.fixture))
        # An hour's entry pays off from its third use. A table's row is seldom judged again after its pair of runs.
        blocks.insert(0, text_block(given, "5m" if trial.fixture.kind == "row" else "1h"))
    if trial.context.spec.evaluate.runner == "prompt":
        blocks = images_in(trial.fixture.kind, trial.fixture.content) + blocks
    return {
        "tools": [_verdict_tool(list(settings.rubric))],
        "system": [text_block(system, "1h")],
        "messages": [{"role": "user", "content": blocks}],
    }


def _input(trial: TrialContext) -> str:
    """The fixture as the runner saw it."""
    fixture, plugin = trial.fixture, trial.context.spec.evaluate.plugin
    if plugin and plugin.omit and fixture.kind == "folder":
        seen = [member for member in members_of(fixture.content) if not matches(plugin.omit, member.path)]
        fixture = Fixture(**fixture.model_dump(exclude={"content"}), content=archive(seen))
    return input_text(fixture)


def _reference(trial: TrialContext, path: str) -> str:
    content = trial.read_base(path)
    if content is None:
        raise FarmError(f"The judge's reference {path} is not in the base commit. Commit it, or mend its path.")
    return cut_middle(content.decode("utf-8-sig", errors="replace"), LONGEST_REFERENCE)


def _ask_judge(
    caller: Caller, job: str, settings: JudgeSpec, request: Json, work: Mapping[str, str]
) -> JudgeVerdict | str:
    """A verdict, or why this judge gives none."""
    for _ in range(TRIES):
        try:
            reply = _whole_reply(caller, job, settings, request)
            return _read_verdict(reply, list(settings.rubric), work)
        except TooLong as error:
            return error.reason
        except MalformedVerdict as malformed:
            why = str(malformed)
        if reply.stop_reason in ("refusal", "max_tokens"):
            break
        if not reply.problem:
            correction = reply.corrected(f"No verdict was taken: {why}. Call `verdict` again.")
            request = request | {"messages": [*request["messages"], *correction]}
    return why


def _whole_reply(caller: Caller, job: str, settings: JudgeSpec, request: Json) -> Reply:
    higher = settings.model_copy(update={"max_tokens": min(HIGHER_LIMIT * settings.max_tokens, MOST_TOKENS)})
    first = higher if job in _need_higher_limit else settings
    reply = ask(caller, first, request)
    if reply.stop_reason == "max_tokens" and first.max_tokens < higher.max_tokens:
        with suppress(Rejected):  # the model may allow no more
            reply = ask(caller, higher, request)
            _need_higher_limit.add(job)
    return reply


def _record(trace: Trace, settings: JudgeSpec, verdicts: list[JudgeVerdict]) -> None:
    weights = [criterion.weight for criterion in settings.rubric.values()]
    totals = [fmean([verdict[name].score for name in settings.rubric], weights) for verdict in verdicts]
    scores = {name: median(verdict[name].score for verdict in verdicts) for name in settings.rubric}

    def typical(name: str) -> CriterionFinding:
        return min((verdict[name] for verdict in verdicts), key=lambda finding: abs(finding.score - scores[name]))

    # The lowest always counts, so that good work still shows where the next gain lies.
    lowest = min(scores.values())
    weak = [name for name, score in scores.items() if score < WEAK_UNDER or score == lowest < BEST]
    # A brief shows failures and feedback together, so each passage stands in only one of them.
    comments = {
        name: typical(name).criticism[:LONGEST_CRITICISM] if name in weak else typical(name).evidence for name in scores
    }
    trace.score = round(median(totals), 9)
    trace.metrics |= scores
    trace.failures += [
        Failure(cause=f"weak {name}", detail=typical(name).evidence) for name in sorted(weak, key=scores.__getitem__)
    ]
    trace.feedback = "\n".join(f"{name} {score:g}/{BEST}: {comments[name]}" for name, score in scores.items())


def work_in(output: Path, stdout: str) -> dict[str, str]:
    """The text of each file and of stdout, by name. Past the limit, the longest lose their middles."""
    files = regular_files(output)
    texts = {name: _text(path) for name, path in islice(files.items(), MOST_FILES)}
    if len(files) > MOST_FILES:
        texts["…"] = f"[{len(files) - MOST_FILES} more files are left out]"
    texts.setdefault("stdout", stdout)
    texts = {name: text for name, text in texts.items() if text.strip()}
    room = MOST_CHARACTERS
    for done, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        texts[name] = cut_middle(texts[name], room // (len(texts) - done))
        room -= len(texts[name])
    return texts


def _text(path: Path) -> str:
    size = path.stat().st_size
    if size > LARGEST_FILE or b"\0" in (content := path.read_bytes()):
        return f"[{size:,} bytes that cannot be shown as text]"
    return cut_middle(content.decode("utf-8-sig", errors="replace"), 2 * MOST_CHARACTERS)


def _verdict_tool(dimensions: Sequence[str]) -> Json:
    definition = tool("verdict", JudgeReport)
    definition["input_schema"]["properties"]["findings"]["items"]["properties"]["dimension"]["enum"] = dimensions
    return definition


def _read_verdict(reply: Reply, dimensions: Sequence[str], work: Mapping[str, str]) -> JudgeVerdict:
    """Each quote is replaced by the passage of the work that holds it, or by nothing."""
    if reply.problem:
        raise MalformedVerdict(reply.problem)
    answers = reply.arguments("verdict", "findings")
    if len(answers) != 1:
        raise MalformedVerdict("`verdict` must be called exactly once")
    try:
        findings = JudgeReport.model_validate(answers[0]).findings
    except ValidationError as error:
        raise MalformedVerdict(describe_errors(error)) from None
    by_name = {finding.dimension.strip().casefold(): finding for finding in findings}
    if len(findings) != len(dimensions) or by_name.keys() != {name.strip().casefold() for name in dimensions}:
        raise MalformedVerdict(f"there must be one finding for each of {', '.join(dimensions)}")
    letters = _letters("\n".join(work.values()))
    if not reply.uses_tools and all(_letters(finding.criticism) in letters for finding in findings):
        raise MalformedVerdict("it repeats a verdict that the work itself holds")
    for finding in findings:
        finding.quote = _passage(finding.quote, work)
    if letters and not any(finding.quote for finding in findings):
        raise MalformedVerdict("none of the quotes is in the work")
    return {name: by_name[name.strip().casefold()] for name in dimensions}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _passage(quote: str, work: Mapping[str, str]) -> str:
    """The quote in the work's own words, with its paragraph, under its file and heading. Empty if it is not there."""
    pieces = [piece for words in re.split(r"\.\.\.|…", quote) if (piece := _pattern(words))]
    for name in sorted(work, key=lambda name: name == "stdout"):  # a reply often repeats what a file holds
        text = work[name]
        found = [match for piece in pieces if (match := re.search(piece, text, re.IGNORECASE))]
        if pieces and len(found) == len(pieces):
            start, end = min(match.start() for match in found), max(match.end() for match in found)
            before = text[max(0, start - AROUND_QUOTE) : start].rpartition("\n\n")[2]
            after = text[end : end + AROUND_QUOTE].partition("\n\n")[0]
            headings = HEADING.findall(text, 0, start + len(text[start:].partition("\n")[0]))
            lines = (before + cut_middle(text[start:end], LONGEST_QUOTE) + after).strip().splitlines()
            where = f'{name}, under "{headings[-1].strip()}"' if headings else name
            return f"In {where}:" + "".join(f"\n> {line}" for line in lines)
    return ""


def _pattern(words: str) -> str:
    """A quote still counts without its Markdown, or with other spacing."""
    return r"[\W_]*".join(re.findall(r"[^\W_]", words))
