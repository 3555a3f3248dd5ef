"""The links in the manual lead somewhere, and the paths, commands and flags that it names exist."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

from farm.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "fixtures/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FOLDERS = r"farm|scheduler|workers|tests|benchmarks|docs|deploy|\.ci|fixtures"
PATH = re.compile(rf"(?<![\w/.$-])(?:{FOLDERS})/[\w./*-]*")
# Branches, and paths in the reader's own repo.
NOT_OURS = re.compile(r"farm/[\w.-]+/(best|next)?$|farm/NAME|.*\*|fixtures/held_")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_a_file_and_its_heading(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link)] == []


@each_page
def test_paths_and_modules_exist(page):
    text = page.read_text()
    paths = [path.rstrip(".") for path in PATH.findall(text) if not NOT_OURS.match(path)]
    assert [path for path in paths if not (ROOT / path).exists()] == []
    modules = [ROOT / name.replace(".", "/") for name in re.findall(r"-m (benchmarks(?:\.[a-z_]+)*)", text)]
    assert [path for path in modules if not (path.is_dir() or path.with_suffix(".py").exists())] == []


@each_page
def test_names_are_in_the_files_that_are_given_for_them(page):
    places = re.findall(rf"`([\w.]+)` in\s+`((?:{FOLDERS})/[\w/]+\.py)`", page.read_text())
    for name, path in places:
        assert set(name.split(".")) <= set(re.findall(r"\w+", (ROOT / path).read_text())), f"{name} in {path}"


def flags_of(name: str) -> set[str]:
    (module,) = [commands[name].module for commands in COMMANDS.values() if name in commands]
    app = typer.Typer(add_completion=False)
    app.command()(resolve_name(f"farm.cli.{module}:{name}"))
    return {
        "--help",
        *(flag for each in typer.main.get_command(app).params for flag in each.opts + each.secondary_opts),
    }


def test_commands_and_their_flags_exist():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    code = "\n".join(re.findall(r"(?s)```.*?```|(?<=`)farm .*?(?=`)", text))
    calls = re.findall(r"(?m)^\$? *farm ([a-z]+)([^\n|#&;]*)", re.sub(r'"[^"\n]*"', "", code))
    assert len(calls) > 100
    for name, words in set(calls):
        assert set(re.findall(r"(?<= )--[a-z-]+", words)) <= flags_of(name), f"farm {name}{words}"
