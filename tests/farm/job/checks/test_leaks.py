import bz2
import gzip
import io
import json
import lzma
import pickle
import random
import sqlite3
import zipfile
from contextlib import closing

import duckdb
import pytest
import xlsxwriter

from farm.errors import FarmError
from farm.git.trees import list_tree
from farm.job.checks.quotes import named_after_fixtures, quoting_fixtures
from farm.job.fixtures.content import ArchiveMember, LoadedFixture, archive
from farm.words import Split
from tests.farm.job.repos import files, job_text

NUMBERS = range(1, 9)
SPLIT = (Split.HELD_IN, Split.HELD_OUT)


def cases(pattern):
    return [LoadedFixture("", "file", b"%d" % n, pattern.format(n), split=SPLIT[n % 2]) for n in NUMBERS]


def rows(pairs):
    return [
        LoadedFixture(
            "", "row", json.dumps({"text": text}).encode(), f"line {n}", str(answer).encode(), split=SPLIT[n % 2]
        )
        for n, (text, answer) in enumerate(pairs)
    ]


@pytest.mark.parametrize(
    ("inputs", "answers"),
    [
        ("tests/inputs/case{}.txt", "tests/expected/case{}.txt"),
        ("tests/inputs/case{}.txt", "golden/case{}.expected.json"),
        ("tests/inputs/case{}.txt", "results/case{}/stdout"),
        ("tests/input/input0{}.txt", "tests/output/output0{}.txt"),
        ("{}.in", "{}.out"),
    ],
)
def test_answers_that_go_with_fixtures_by_name_are_found(inputs, answers):
    paths = [answers.format(n) for n in NUMBERS]
    assert named_after_fixtures(cases(inputs), [*paths, "README.md", "src/case1.py"]) == paths


def test_a_few_files_that_share_a_name_or_a_far_off_number_are_no_answers():
    paths = ["src/1.py", "src/2.py", *(f"docs/book/chapter{n}.md" for n in NUMBERS)]
    assert named_after_fixtures(cases("tests/inputs/{}.txt"), paths) == []


@pytest.mark.parametrize(
    "write",
    [
        lambda pairs: json.dumps([{"q": q, "a": a} for q, a in pairs], indent=2),
        lambda pairs: "".join(f"{a}\t{n}\t{q.upper()}\r\n" for n, (q, a) in enumerate(pairs)),
        lambda pairs: f"LOOKUP = {dict(pairs)!r}",
    ],
)
@pytest.mark.parametrize(
    "pairs",
    [[(str(n), n * n) for n in range(11, 31)], [(f"好 {word}", "yes") for word in "abcdefgh"]],
)
def test_short_rows_are_found_in_any_format(pairs, write):
    held_in = pairs[::2]
    others = [("copy", write(pairs)), ("held-in", write(held_in)), ("inputs", " ".join(q for q, _ in pairs))]
    assert list(quoting_fixtures(rows(pairs), [(path, text.encode()) for path, text in others])) == ["copy"]


def test_one_long_input_is_enough_but_a_long_class_name_is_not():
    label = "balance_not_updated_after_bank_transfer"
    drafts = rows([("My parcel has still not arrived", "late"), ('I was "charged" twice,\nfor one café order', label)])
    texts = {
        "raw.json": json.dumps(['i was "charged" twice,\nfor one café order']),
        "prompt.md": f"Classes: late, {label}. Example: My parcel has still not arrived",
    }
    assert quoting_fixtures(drafts, [(path, text.encode()) for path, text in texts.items()]) == {"raw.json": "line 1"}


def test_one_file_of_answers_by_fixture_name_is_found():
    labels = "".join(f"case{n},cat\n" for n in NUMBERS).encode()
    assert list(quoting_fixtures(cases("photos/case{}.png"), [("labels.csv", labels), ("a", b"case1")])) == [
        "labels.csv"
    ]


@pytest.mark.parametrize(
    ("more", "fixtures", "leak"),
    [
        ({f"t/{kind}/{n}.txt": f"{kind}{n}" for kind in "qa" for n in NUMBERS}, "t/q/*", "t/a/1.txt"),
        ({"t.csv": "a,b\n1,7\n2,8\n3,9\n4,5\n5,0", "raw": "7 1; 8 2; 9 3; 5 4; 0 5"}, "t.csv", "raw"),
    ],
)
def test_a_leak_is_refused_until_it_is_hidden_or_called_public(make_repo, hand_in, mirror_of, more, fixtures, leak):
    table = f'[fixtures]\nall = "{fixtures}"\n'
    repo = make_repo(files(more, top=table))
    with pytest.raises(FarmError, match=rf"could read .*{leak}.*fixtures\.hide"):
        hand_in(repo)
    for key, visible in (("public", True), ("hide", False)):
        (repo / "job.toml").write_text(job_text(top=f'{table}{key} = ["t/a/", "raw"]'))
        job = hand_in(repo, restart=True)
        assert (leak in [entry.path for entry in list_tree(mirror_of(job).path, job.root_commit)]) is visible


def test_a_case_is_found_where_two_pieces_of_a_large_file_meet(monkeypatch):
    monkeypatch.setattr("farm.job.checks.quotes.PIECE_BYTES", 10)
    drafts = rows([("held in", "a"), ("I was charged twice for one order", "b")])
    assert quoting_fixtures(drafts, [("log", b"x " * 20 + b"I was charged twice for one order")])


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zip_file:
        zip_file.writestr("all.csv", content)
    return file.getvalue()


def test_cases_are_found_in_compressed_files_workbooks_and_parquet(tmp_path):
    pairs = [(str(n), n * n) for n in range(11, 31)]
    table = "".join(f"{q},{a}\n" for q, a in pairs).encode()
    (tmp_path / "all.csv").write_bytes(table)
    duckdb.read_csv(str(tmp_path / "all.csv")).write_parquet(str(tmp_path / "all.parquet"))
    with xlsxwriter.Workbook(book := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        for number, pair in enumerate(pairs):
            sheet.write_row(number, 0, pair)
    copies = {module.__name__: module.compress(table) for module in (gzip, bz2, lzma)} | {
        "tar.gz": gzip.compress(archive([ArchiveMember("all.zip", zipped(table))])),
        "utf-16": table.decode().encode("utf-16"),
        "xlsx": book.getvalue(),
        "parquet": (tmp_path / "all.parquet").read_bytes(),
    }
    harmless = {"damaged": copies["gzip"][:20], "other": zipped(b"1,2"), "noise": random.Random(0).randbytes(10**6)}
    assert list(quoting_fixtures(rows(pairs), (copies | harmless).items())) == list(copies)


def test_a_long_input_is_found_in_any_binary_file():
    pairs = [("My parcel has still not arrived", "late"), ("Why was I charged twice?  Help!", "billing")]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table cases (text, team)")
        database.executemany("insert into cases values (?, ?)", pairs)
        binaries = {"pickle": pickle.dumps(pairs), "sqlite": database.serialize()}
    assert list(quoting_fixtures(rows(pairs), binaries.items())) == list(binaries)
