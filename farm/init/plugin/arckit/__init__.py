"""What is particular to ArcKit: how its commands are run and gated, and its sample projects."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
import yaml

from farm.gate.arckit import stage_of
from farm.gate.markdown import Document
from farm.job.plugin.parts import Part, Plugin
from farm.job.spec import VARIABLES_FILE
from farm.templates import templates
from farm.words import Split

# How an ArcKit command is run and gated.

PROJECT = "001"
TOPICS = {
    "{decision}": ("adr",),
    "{ai_system}": ("ai-playbook", "atrs", "jsp-936", "mlops"),
    "{process}": ("dfd",),
    "{data_product}": ("data-mesh-contract",),
    "{capability}": (
        *("research", "aws-research", "azure-research", "gcp-research", "competitors", "tenders", "grants"),
        *("gcloud-search", "gov-code-search", "gov-reuse", "wardley.value-chain"),
    ),
    "{domain}": ("datascout", "gov-landscape", "platform-design", "wardley.climate"),
    "{name}": ("diagram", "mod-secure", "wardley", "wardley.doctrine", "wardley.gameplay"),
    "the services shortlisted for {capability}": ("gcloud-clarify",),
    "the design from supplier-a": ("hld-review", "dld-review"),
    "create the evaluation framework": ("evaluate",),
    "executive board": ("presentation",),
    "Alpha": ("service-assessment",),
}
# Notes to the author, which a template holds as sections.
AUTHOR_NOTES = re.compile(r"(Syntax|Type) Reference$")


def is_arckit(plugin: Plugin) -> bool:
    return plugin.name.partition("-")[0] == "arckit"


def doc_type(command: Part) -> str | None:
    """The type of the document that it writes. A command that writes several is gated on the first."""
    declared = command.settings.get("doc-type", "none").partition(",")[0]
    return None if declared == "none" else declared


def arguments(command: Part) -> str:
    if doc_type(command) == "PRIN":
        return "for {organisation}, working in {domain}"
    topic = next((topic for topic, names in TOPICS.items() if command.name in names), "")
    return f"{PROJECT} {topic}".strip()


def optional_sections(template: Document) -> list[str]:
    return sorted({text for level, text in template.headings if level == 2 and AUTHOR_NOTES.search(text)})


# Writes each project in projects/ as the documents that ArcKit's commands build on.


# The rows of a project's tables, which its file gives as lists.
COLUMNS = {
    "stakeholders": ("role", "influence", "driver", "goal"),
    "entities": ("name", "attributes", "sensitivity", "retention"),
    "components": ("name", "technology", "visibility", "evolution"),
    "risks": ("event", "likelihood", "impact", "treatment"),
    "offers": ("price", "service", "gap"),
}


class SampleDocument(NamedTuple):
    title: str  # empty for what is no ArcKit document
    path: str  # in the project's folder
    cites: tuple[str, ...] = ()


DOCUMENTS = {
    "README": SampleDocument("", "README.md"),
    "PRIN": SampleDocument("Architecture Principles", "../000-global/ARC-000-PRIN-v1.0.md"),
    "STKE": SampleDocument("Stakeholder Analysis", "ARC-001-STKE-v1.0.md"),
    "RISK": SampleDocument("Risk Register", "ARC-001-RISK-v1.0.md", ("STKE",)),
    "REQ": SampleDocument("Requirements", "ARC-001-REQ-v1.0.md", ("STKE",)),
    "DATA": SampleDocument("Data Model", "ARC-001-DATA-v1.0.md", ("REQ",)),
    "DIAG": SampleDocument("Architecture Diagram", "diagrams/ARC-001-DIAG-001-v1.0.md", ("REQ",)),
    "WARD": SampleDocument("Wardley Map", "wardley-maps/ARC-001-WARD-001-v1.0.md", ("REQ",)),
    "ADR": SampleDocument("Architecture Decision Record", "decisions/ARC-001-ADR-001-v1.0.md", ("REQ",)),
    "GCLD": SampleDocument("G-Cloud Search", "procurement/ARC-001-GCLD-v1.0.md", ("REQ",)),
    "PROPOSALS": SampleDocument("", "vendors/proposals.md", ("REQ",)),
    "HLD": SampleDocument("", "vendors/supplier-a/hld-v1.md", ("REQ",)),
    "HLDR": SampleDocument("High-Level Design Review", "reviews/ARC-001-HLDR-v1.0.md", ("HLD",)),
    "DLD": SampleDocument("", "vendors/supplier-a/dld-v1.md", ("HLDR",)),
}


def omitted(doc_type: str) -> list[str]:
    """Patterns for a command's own output and for the documents that build on it, which would give it away."""
    gone = {doc_type}
    for name, document in DOCUMENTS.items():  # each comes after those that it cites
        if gone.intersection(document.cites):
            gone.add(name)
    later = [
        own_file(name) if document.title else Path(document.path).name
        for name, document in DOCUMENTS.items()
        if name in gone - {doc_type}
    ]
    return [own_file(doc_type), *later]


def own_file(doc_type: str) -> str:
    """With or without a sequence number, but not a longer type: SECD is not SECD-MOD."""
    return f"ARC-???-{doc_type}-[v0-9]*.md"


def write_fixtures(folder: Path) -> None:
    """Makes a folder for each split. Few are held in or out, as each of those costs a job three trials."""
    for name, project in _projects():
        fixture = folder / Split(project["split"]) / name
        home = fixture / "projects" / f"001-{'-'.join(project['name'].lower().split())}"
        for kind, document in DOCUMENTS.items():
            path = (home / document.path).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            template = templates("farm.init.plugin.arckit", "documents").get_template(f"{kind}.j2")
            text = template.render(p=project, title=document.title, id=path.stem, stage_of=stage_of)
            path.write_text(text, encoding="utf-8")
        variables = {"name": project["name"], "organisation": project["organisation"], **project["variables"]}
        (fixture / VARIABLES_FILE).write_text(tomlkit.dumps(variables), encoding="utf-8")


def _projects() -> Iterator[tuple[str, dict[str, Any]]]:
    for path in files(__name__).joinpath("projects").iterdir():
        project = yaml.safe_load(path.read_bytes())
        for table, columns in COLUMNS.items():
            project[table] = [dict(zip(columns, row, strict=True)) for row in project[table]]
        yield path.name.removesuffix(".yaml"), project
