import csv
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchmarks.stored_job import commit_id, store_job
from farm.results.export import PAGES
from farm.results.tsv import short_commit
from farm.text import escape_markdown, one_line
from tests.farm.results.conftest import FORMULA, store_story, story


@pytest.fixture
def folder(cli, job_id, tmp_path):
    assert not cli("export", "story", tmp_path / "out").error
    return tmp_path / "out"


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, csv.excel_tab))


def test_results_has_gate_failures_plateaus_and_a_final_row(folder):
    rows = table(folder / "results.tsv")
    assert rows[0] == ["commit", "structural", "score", "status", "description"]
    assert [row[1:4] for row in rows[1:]] == [
        ["PASS", "8.4", "keep"],
        ["PASS", "8.8", "keep"],
        ["PASS", "8.6", "discard"],
        ["FAIL", "0.0", "discard"],
        ["", "", "plateau"],
        ["", "", "discard"],
        ["", "", "crash"],
        ["PASS", "8.8", "complete"],
    ]
    assert commit_id("real", 1).startswith(rows[2][0])
    assert rows[-1][4] == "The target was reached."


@pytest.mark.parametrize("name", ["results.tsv", ".lab/results.tsv"])
def test_a_spreadsheet_finds_no_formula_and_no_broken_row(folder, name):
    rows = table(folder / name)
    assert [f"'{one_line(FORMULA)}"] == [row[-1] for row in rows if "HYPERLINK" in row[-1]]
    assert len({line.count("\t") for line in (folder / name).read_text().splitlines()}) == 1


def test_a_short_commit_never_reads_as_a_number():
    assert [short_commit(commit) for commit in ("1234e567a0", "0012345b00", "abcdef0123")] == [
        "1234e567a",
        "0012345b",
        "abcdef0",
    ]


def test_the_lab_is_whole(folder):
    header, _, kept, *_ = table(folder / ".lab/results.tsv")
    row = dict(zip(header, kept, strict=True))
    assert row | {"commit": ""} == {
        **{"experiment": "1", "branch": "farm/story/best", "parent": "0", "commit": "", "metric": "8.8"},
        **{"secondary_metrics": "memory_mb=64.5", "status": "keep", "duration_s": "6.0"},
        "description": "Expand the NFRs",
    }
    pages = {page: (folder / ".lab" / page).read_text() for page in PAGES}
    assert "## Experiment 1 — Expand the NFRs" in pages["log.md"]
    assert "**Type:** thought" in pages["log.md"]
    assert "**Insight:** Look at the template" in pages["log.md"]
    assert "2 held-in, 2 held-out" in pages["config.md"]
    assert "| farm/story/best |" in pages["branches.md"]
    assert "(from you)" in pages["parking-lot.md"]
    assert "git merge farm/story/best" in pages["summary.md"]
    for text in pages.values():
        assert "<img" not in MarkdownIt().render(text)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text("ab1._ *`[]()<>&#;!|\\~-=+"))
def test_markdown_shows_text_as_written(text):
    assume(text.strip())
    _, inline, _ = MarkdownIt("commonmark").enable("strikethrough").parse(escape_markdown(text))
    assert {token.type for token in inline.children} <= {"text"}
    assert "".join(token.content for token in inline.children) == one_line(text)


def test_each_trial_has_a_trace_file(folder):
    assert len(list(folder.glob("traces/iteration-*/trial-*.json"))) == 20
    trace = json.loads((folder / "traces/iteration-0/trial-2.json").read_text())
    assert (trace["fixture"], trace["split"], trace["outcome"]) == ("case-1", "held_out", "scored")


def test_only_its_own_files_are_overwritten(cli, db, folder, tmp_path):
    assert not cli("export", "story", folder).error
    store_story(db, "other")
    assert "not from an export of this job" in cli("export", "other", folder).error
    (tmp_path / "results.tsv").write_text("mine")
    assert "--force" in cli("export", "story", tmp_path).error
    assert (tmp_path / "results.tsv").read_text() == "mine"
    assert not cli("export", "other", folder, "--force").error
    assert len(list(folder.glob("traces/*/trial-*.json"))) == 20
    assert "Cannot write" in cli("export", "story", tmp_path / "results.tsv" / "inside").error


def test_a_webhook_is_not_exported(cli, db, tmp_path):
    with db.write() as conn:
        store_job(conn, "job", story(), spec={"notify": {"webhook": "https://example.com/s3cret"}})
    cli("export", "job", tmp_path)
    cli("report", "job", tmp_path / "report.html")
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) > 20
    assert not any("s3cret" in text for text in written)
