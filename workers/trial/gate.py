"""Holds what a trial wrote against the job's structural gate."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from farm.errors import FarmError
from farm.gate.arckit import as_failure, check_arckit
from farm.gate.markdown import MAX_BYTES, Document, normalise, parse, section_problems, template_sections
from farm.job.scope import matches
from farm.job.spec import GateSpec
from farm.messages import Failure
from farm.text import read_text
from workers.crashes import failure_of
from workers.trial.context import TrialContext
from workers.workspace.worktrees.files import regular_files

REPLY = "stdout"


def gate_failures(trial: TrialContext) -> list[Failure]:
    """One failure for each check that is failed, with the check's name as its cause."""
    gate = trial.context.spec.evaluate.gate
    assert gate
    written = regular_files(trial.output)
    patterns = gate.files or (["ARC-*.md"] if gate.preset else [])
    if unmet := [pattern for pattern in patterns if not any(matches([pattern], name) for name in written)]:
        return [_not_written(gate, unmet, written, trial.trace.stdout.strip())]
    failures = []
    if gate.reads_documents:
        chosen = [name for name in written if matches(patterns or ["*.md"], name)] or [REPLY]
        template = _template(trial, gate.template) if gate.template else None
        for name in chosen:
            failures += _check_file(gate, name, written.get(name), template)
    if gate.command and not failures:
        failures = _run_command(trial, gate.command)
    return failures


def _not_written(gate: GateSpec, unmet: list[str], written: dict[str, Path], reply: str) -> Failure:
    others = [name for name in written if name != REPLY][:10]
    detail = f"No written file matches {', '.join(unmet)}."
    detail += f" Written: {', '.join(others)}." if others else ""
    detail += f" The reply ended: {reply[-400:]}" if reply else ""
    return Failure(cause="path" if gate.preset else "files", detail=detail)


def _template(trial: TrialContext, path: str) -> Document:
    content = trial.read_base(path)
    if content is None:
        raise FarmError(f"evaluate.gate.template is {path}, which the base commit does not hold. Commit it.")
    return parse(content.decode("utf-8-sig", errors="replace"))


def _check_file(gate: GateSpec, name: str, path: Path | None, template: Document | None) -> list[Failure]:
    if path and path.stat().st_size > MAX_BYTES:
        return [
            Failure(cause="files", detail=f"{name} is larger than the {MAX_BYTES // 10**6} MB that the gate reads.")
        ]
    found = _check_document(gate, parse(read_text(path) if path else ""), PurePath(name), template)
    return [Failure(cause=failure.cause, detail=f"{name}: {failure.detail}") for failure in found]


def _run_command(trial: TrialContext, command: str) -> list[Failure]:
    with trial.context.built(trial.context.base_commit, beside=trial.ws) as base:
        done = base.run(command, env={**trial.env, "FARM_CANDIDATE": str(trial.ws.path)}, timeout=trial.timeout)
    failure = failure_of("the gate's command", done)
    return [Failure(cause="command", detail=f"{failure.cause}\n{failure.detail}".strip())] if failure else []


def _check_document(gate: GateSpec, document: Document, path: PurePath, template: Document | None) -> list[Failure]:
    sections = template_sections(template, gate.optional) if template else []
    if gate.preset:
        failures = check_arckit(document, path, sections)
    else:
        failures = as_failure("sections", section_problems(document, sections))
    unmatched = [pattern for pattern in gate.patterns if not re.search(pattern, document.source, re.MULTILINE)]
    return [
        *failures,
        *as_failure("headings", section_problems(document, gate.headings)),
        *as_failure("fields", (f'no table gives "{name}"' for name in _missing_fields(document, gate.fields))),
        *as_failure("patterns", (f"nothing matches {pattern}" for pattern in unmatched)),
    ]


def _missing_fields(document: Document, fields: list[str]) -> Iterator[str]:
    """A field is a row's label with a value beside it, or a column's with a value under it."""
    given = set()
    for header, *rows in document.tables if fields else ():
        given |= {normalise(row[0]) for row in rows if any(row[1:])}
        given |= {normalise(cell) for index, cell in enumerate(header) if any(row[index] for row in rows)}
    return (name for name in fields if normalise(name) not in given)
