"""Scores a trial's output by a weighted rubric."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean, median

from pydantic import BaseModel, Field, ValidationError, field_validator

from farm.errors import FarmError
from farm.job.fixtures.content import archive, expected_text, input_text, members_of
from farm.job.fixtures.prompt import images_in
from farm.job.scope import matches
from farm.job.spec import MOST_TOKENS, JudgeSpec
from farm.messages import Failure
from farm.model.cache import text_block
from farm.model.caller import Caller
from farm.model.chat import Json, Reply, ask, mistakes, tool
from farm.model.prices import ModelRequest
from farm.model.service import Rejected
from farm.store.tables import Fixture
from workers.prompts import render, shortened
from workers.trial.context import RunResult, TrialContext

# Finds a judge's quote in the work, so that a proposer reads what was really written, and where.

CONTEXT = 300  # characters of its paragraph, on each side of a quote
LONGEST_QUOTE = 600
HEADING = re.compile(r"^#{1,6} +(.{1,100})", re.M)


def passage(quote: str, work: Mapping[str, str]) -> str:
    """The quote in the work's own words, with its paragraph, under its file and heading. Empty if it is not there."""
    pieces = [piece for words in re.split(r"\.\.\.|…", quote) if (piece := _pattern(words))]
    for name in sorted(work, key=lambda name: name == "stdout"):  # a reply often repeats what a file holds
        text = work[name]
        found = [match for piece in pieces if (match := re.search(piece, text, re.IGNORECASE))]
        if pieces and len(found) == len(pieces):
            start, end = min(match.start() for match in found), max(match.end() for match in found)
            before = text[max(0, start - CONTEXT) : start].rpartition("\n\n")[2]
            after = text[end : end + CONTEXT].partition("\n\n")[0]
            headings = HEADING.findall(text, 0, start + len(text[start:].partition("\n")[0]))
            lines = (before + shortened(text[start:end], LONGEST_QUOTE) + after).strip().splitlines()
            where = f'{name}, under "{headings[-1].strip()}"' if headings else name
            return f"In {where}:" + "".join(f"\n> {line}" for line in lines)
    return ""


def _pattern(words: str) -> str:
    """A quote still counts without its Markdown, or with other spacing."""
    return r"[\W_]*".join(re.findall(r"[^\W_]", words))


# What a judge must answer.

BEST = 10
LONGEST_CRITICISM = 1000


class Malformed(Exception):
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


class Findings(BaseModel):
    """Give the review."""

    findings: list[CriterionFinding]


Verdict = dict[str, CriterionFinding]  # by dimension


def verdict_tool(dimensions: Sequence[str]) -> Json:
    definition = tool("verdict", Findings)
    definition["input_schema"]["properties"]["findings"]["items"]["properties"]["dimension"]["enum"] = dimensions
    return definition


def read_verdict(reply: Reply, dimensions: Sequence[str], work: Mapping[str, str]) -> Verdict:
    """Each quote is replaced by the passage of the work that holds it, or by nothing."""
    if reply.flaw:
        raise Malformed(reply.flaw)
    answers = reply.arguments("verdict", "findings")
    if len(answers) != 1:
        raise Malformed("`verdict` must be called exactly once")
    try:
        findings = Findings.model_validate(answers[0]).findings
    except ValidationError as error:
        raise Malformed(mistakes(error)) from None
    by_name = {finding.dimension.strip().casefold(): finding for finding in findings}
    if len(findings) != len(dimensions) or by_name.keys() != {name.strip().casefold() for name in dimensions}:
        raise Malformed(f"there must be one finding for each of {', '.join(dimensions)}")
    letters = _letters("\n".join(work.values()))
    if not reply.uses_tools and all(_letters(finding.criticism) in letters for finding in findings):
        raise Malformed("it repeats a verdict that the work itself holds")
    for finding in findings:
        finding.quote = passage(finding.quote, work)
    if letters and not any(finding.quote for finding in findings):
        raise Malformed("none of the quotes is in the work")
    return {name: by_name[name.strip().casefold()] for name in dimensions}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


# What a judge is shown of a trial's output.

MOST_CHARACTERS = 400_000
MOST_FILES = 100
LARGEST_FILE = 10_000_000


def work_in(output: Path, stdout: str) -> dict[str, str]:
    """The text of each file and of stdout, by name. Past the limit, the longest lose their middles."""
    found = (Path(folder, name) for folder, _, names in os.walk(output) for name in names)
    files = sorted(path for path in islice(found, 100 * MOST_FILES) if path.is_file() and not path.is_symlink())
    texts = {str(path.relative_to(output)): _text(path) for path in files[:MOST_FILES]}
    if len(files) > MOST_FILES:
        texts["…"] = f"[{len(files) - MOST_FILES} more files are left out]"
    texts.setdefault("stdout", stdout)
    texts = {name: text for name, text in texts.items() if text.strip()}
    room = MOST_CHARACTERS
    for done, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        texts[name] = shortened(texts[name], room // (len(texts) - done))
        room -= len(texts[name])
    return texts


def _text(path: Path) -> str:
    size = path.stat().st_size
    if size > LARGEST_FILE or not os.access(path, os.R_OK) or b"\0" in (content := path.read_bytes()):
        return f"[{size:,} bytes that cannot be shown as text]"
    return shortened(content.decode("utf-8-sig", errors="replace"), 2 * MOST_CHARACTERS)


# A judge sees the input and the output, never the candidate.

TRIES = 3
HIGHER_LIMIT = 4  # times max_tokens, for a review that was cut off
WEAK_UNDER = 7
LONGEST_REFERENCE = 100_000

_need_higher_limit: set[str] = set()  # jobs, so that not each of their trials pays for a cut-off review first


@dataclass(frozen=True, slots=True)
class Judgement:
    score: float | None  # None: there is no verdict on this work, and `failures` says why
    metrics: dict[str, float]  # each dimension's score
    failures: list[Failure]
    feedback: str
    cost_usd: float  # already counted against the cap


def judge(trial: TrialContext, result: RunResult) -> Judgement:
    settings = trial.context.spec.evaluate.judge
    assert settings
    work = work_in(trial.output, result.stdout)
    request, caller = _request(trial, settings, work), Caller(trial.context)
    with ThreadPoolExecutor(settings.judges) as panel:
        job = trial.context.job.key
        reviews = list(panel.map(lambda _: _review(caller, job, settings, request, work), range(settings.judges)))
    if verdicts := [review for review in reviews if not isinstance(review, str)]:
        return _combined(settings, verdicts, caller.cost_usd)
    return Judgement(
        None, {}, [Failure(cause="the judge gave no verdict", detail=str(reviews[0]))], "", caller.cost_usd
    )


def _request(trial: TrialContext, settings: JudgeSpec, work: Mapping[str, str]) -> ModelRequest:
    """The rubric is the same all through a job and the input for each fixture, so both are read from the cache."""
    references = {path: _reference(trial, path) for path in settings.references}
    goal = trial.context.spec.goal
    system = render(
        "judge", goal=goal, instructions=settings.instructions, rubric=settings.rubric, references=references
    )
    blocks = [text_block(render("judge_work", work=work), "5m" if settings.judges > 1 else None)]
    if trial.fixture_path:
        given = render("judge_input", given=_given(trial), expected=expected_text(trial.fixture))
        # An hour's entry pays off from its third use. A table's row is seldom judged again after its pair of runs.
        blocks.insert(0, text_block(given, "5m" if trial.fixture.kind == "row" else "1h"))
    if trial.context.spec.evaluate.runner == "prompt":
        blocks = images_in(trial.fixture.kind, trial.fixture.content) + blocks
    return {
        "tools": [verdict_tool(list(settings.rubric))],
        "system": [text_block(system, "1h")],
        "messages": [{"role": "user", "content": blocks}],
    }


def _given(trial: TrialContext) -> str:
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
    return shortened(content.decode("utf-8-sig", errors="replace"), LONGEST_REFERENCE)


def _review(
    caller: Caller, job: str, settings: JudgeSpec, request: ModelRequest, work: Mapping[str, str]
) -> Verdict | str:
    """A verdict, or why this judge gives none."""
    for _ in range(TRIES):
        try:
            reply = _whole_reply(caller, job, settings, request)
            return read_verdict(reply, list(settings.rubric), work)
        except Rejected as rejected:
            if not rejected.too_long:
                raise
            return rejected.reason
        except Malformed as malformed:
            why = str(malformed)
        if reply.stop_reason in ("refusal", "max_tokens"):
            break
        if not reply.flaw:
            correction = reply.corrected(f"No verdict was taken: {why}. Call `verdict` again.")
            request = request | {"messages": [*request["messages"], *correction]}
    return why


def _whole_reply(caller: Caller, job: str, settings: JudgeSpec, request: ModelRequest) -> Reply:
    higher = settings.model_copy(update={"max_tokens": min(HIGHER_LIMIT * settings.max_tokens, MOST_TOKENS)})
    first = higher if job in _need_higher_limit else settings
    reply = ask(caller, first, request)
    if reply.stop_reason == "max_tokens" and first.max_tokens < higher.max_tokens:
        with suppress(Rejected):  # the model may allow no more
            reply = ask(caller, higher, request)
            _need_higher_limit.add(job)
    return reply


def _combined(settings: JudgeSpec, verdicts: list[Verdict], cost_usd: float) -> Judgement:
    weights = [criterion.weight for criterion in settings.rubric.values()]
    totals = [fmean([verdict[name].score for name in settings.rubric], weights) for verdict in verdicts]
    scores = {name: median(verdict[name].score for verdict in verdicts) for name in settings.rubric}

    def typical(name: str) -> CriterionFinding:
        return min((verdict[name] for verdict in verdicts), key=lambda finding: abs(finding.score - scores[name]))

    # The lowest always counts, so that good work still shows where the next gain lies.
    lowest = min(scores.values())
    weak = [name for name, score in scores.items() if score < WEAK_UNDER or score == lowest < BEST]
    # A brief shows failures and feedback together, so each passage stands in only one of them.
    said = {
        name: typical(name).criticism[:LONGEST_CRITICISM] if name in weak else typical(name).evidence for name in scores
    }
    return Judgement(
        score=round(median(totals), 9),
        metrics=scores,
        failures=[
            Failure(cause=f"weak {name}", detail=typical(name).evidence)
            for name in sorted(weak, key=scores.__getitem__)
        ],
        feedback="\n".join(f"{name} {score:g}/{BEST}: {said[name]}" for name, score in scores.items()),
        cost_usd=cost_usd,
    )
