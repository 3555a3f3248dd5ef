import pytest

from workers.trial.scores import figures_in, read_output

TABLE = """\
------------------------------ benchmark: 2 tests ------------------------------
Name (time in ns)                Min                      Mean                    Median            Outliers  Rounds
--------------------------------------------------------------------------------
test_fast                    47.9700 (1.0)            135.5274 (1.0)             49.5800 (1.0)         8;236    3790
test_join[a b]        1,711,787.0000 (>1000.0)  4,335,176.3750 (85.39)    3,974,882.5001 (>1000.0)       1;0       8
--------------------------------------------------------------------------------
  OPS: Operations Per Second, computed as 1 / Mean
2 passed in 0.14s
"""
HYPERFINE = "Benchmark 1: a\n  Time (mean \u00b1 \u03c3):      {} \u00b1   2.1 ms    [User: 1.0 ms, System: 0.0 ms]\n"


@pytest.mark.parametrize(
    ("stdout", "results"),
    [
        (HYPERFINE.format("11.7 ms") + "  Time (abs \u2261):   1.5 s", {"time": "11.7 ms", "time_2": "1.5 s"}),
        ("Mean +- std dev: 11.0 us +- 0.3 us", {"time": "11.0 us"}),
        ("10 loops, best of 5: 11.4 usec per loop", {"time": "11.4 usec"}),
        (
            "BenchmarkJoin/n=3-2   \t 54012\t   21873 ns/op\t  0 B/op\nok  \tw\t1.4s",
            {"BenchmarkJoin/n=3": "21873.0 ns"},
        ),
        ("fib 20        time:   [998.0 ns 1.25 \u00b5s 1.5 \u00b5s]", {"fib 20": "1.25 \u00b5s"}),
        ("a/long\n      time:   [1 ms 2 ms 3 ms]\n change:\n   time:   [-3% +1% +8%]", {"a/long": "2.0 ms"}),
        ("test parse ... bench:       1,234 ns/iter (+/- 12)", {"parse": "1234.0 ns"}),
        ("join words x 2,978,370 ops/sec \u00b154.46% (6 runs sampled)", {"join words": "2978370.0 ops/sec"}),
        (TABLE, {"test_fast": "49.58 ns", "test_join[a b]": "3974882.5001 ns"}),
    ],
)
def test_each_tools_result_is_read_and_not_its_spread(stdout, results):
    figures = [figure for figure in figures_in(stdout) if figure.form == "benchmark"]
    assert {figure.name: f"{figure.value} {figure.unit}" for figure in figures} == results


def test_a_tool_may_change_its_unit_but_a_candidate_may_add_no_result():
    baseline = read_output(slow := HYPERFINE.format("1.2 s"), "time").notations
    assert read_output(fast := HYPERFINE.format("150.0 ms"), "time", baseline=baseline).score == 0.15
    assert read_output(fast + slow, "time", baseline=baseline).score is None
