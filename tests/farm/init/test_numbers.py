import json

import pytest

from farm.init.numbers import DIRECTIONS, kind_by_name, meant_by, numbers_in
from farm.results.check import CheckReport
from workers.trial.scores import figures_in, read_output

COVERAGE = "Name   Stmts   Miss  Cover\na.py   4   1   75%\nb.py   4   0  100%\nTOTAL  8   1   {}%\n3 passed in 0.5s"
GO = "BenchmarkJoin-2 \t 540\t 218 ns/op\nBenchmarkSplit-2 \t 540\t {} ns/op\nok  \tw\t1.412s"


def meant(goal, stdout):
    return meant_by(goal, numbers_in(CheckReport(stdout=stdout, figures=figures_in(stdout)), goal))


@pytest.mark.parametrize(
    ("goal", "text", "first", "later", "value", "better"),
    [
        ("Faster", "20 loops, best of 5: {} per loop", "3.54 msec", "900 usec", 0.9, "min"),
        ("Faster", "parse x {} ops/sec \u00b10.5% (91 runs sampled)", "1,500", "2,100,000", 2100000, "max"),
        ("Faster, but with no more errors", "Finished (3 files) in {}", "0.52s", "40ms", 0.04, "min"),
        ("Lower p99 latency", "   p50   3.10ms\n   p99   {}", "14.20ms", "9.10ms", 9.1, "min"),
        ("Speed up Split", GO, "300", "20", 20, "min"),
        (
            "Faster",
            json.dumps({"results": [{"mean": 7, "stddev": 1, "min": 2}]}).replace("7", "{}"),
            "3",
            "2",
            2,
            "min",
        ),
        ("Do better", "{}", "0.75", "0.8", 0.8, "max"),
        ("More coverage", COVERAGE, "88", "91", 91, "max"),
        ("More coverage", "All files |   {} |  50 |", "81.5", "90", 90, "max"),
        ("Raise the accuracy", "| rows | 150 |\n| accuracy | {} |\nDone in 3.2s", "87.5%", "90%", 90, "max"),
        ("Raise the accuracy", "val_acc: {}\nloss: 3", "0.7", "0.8", 0.8, "max"),
        ("More coverage", "ok  \tw\t0.002s\tcoverage: {}% of statements", "81.5", "90", 90, "max"),
    ],
)
def test_the_number_that_a_goal_means_is_found_again_in_a_later_run(goal, text, first, later, value, better):
    (found,) = meant(goal, before := text.replace("{}", first))
    how = found.metric, found.pattern or None
    baseline = read_output(before, *how).notations
    assert read_output(text.replace("{}", later), *how, baseline=baseline).score == value
    assert DIRECTIONS[found.kind] == better


@pytest.mark.parametrize(
    ("goal", "stdout"),
    [
        ("Faster", GO.format(300)),
        ("More accuracy", "    accuracy        0.87     150"),
        ("More accuracy", "rows: 150"),
        ("The lowest loss in the time", "val_loss: 3\nseconds: 300"),
        ("More coverage", "3 passed in 0.5s"),
    ],
)
def test_nothing_is_guessed(goal, stdout):
    assert len(meant(goal, stdout)) != 1


def test_a_name_suggests_a_direction_only_by_whole_words():
    names = ("error_rate", "tokens_per_sec", "totalMs", "val_acc", "loops", "widgets")
    assert [DIRECTIONS.get(kind_by_name(name)) for name in names] == ["min", "max", "min", "max", None, None]
