import json

from tests.workers.trial.conftest import job_file


def test_check_gives_a_score_and_leaves_nothing_behind(farm, make_repo, farm_home):
    repo = make_repo({"a.txt": "a", "job.toml": job_file(run="echo 'size: 3'; echo 'score: 0'")})
    done = farm(
        "check", repo / "job.toml", "--sandbox", "none", "--json", env={"FARM_BROKER_URL": "redis+socket:///no"}
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["score"], report["metrics"]["size"]) == (0, 0, 3)
    assert not [path for path in farm_home.rglob("*") if path.is_file()]


def test_any_failure_gives_a_null_score(farm, make_repo):
    crashing = make_repo({"a.txt": "a", "job.toml": job_file(run="echo 1; nothing-here")})
    guarded = make_repo({"a.txt": "a", "job.toml": job_file(more='[accept.guards]\nbanana = ">= 1"')})
    for file, key, words in [
        (crashing / "job.toml", "stderr", "not found"),
        (guarded / "job.toml", "failures", "nothing gave a banana"),
        ("absent.toml", "error", "absent.toml"),
    ]:
        done = farm("check", file, "--sandbox", "none", "--json")
        report = json.loads(done.stdout)
        assert (done.returncode, report["score"]) == (1, None) and words in str(report[key])


def test_a_crash_is_told_in_words_that_cannot_steer_the_terminal(farm, make_repo):
    repo = make_repo({"a.txt": "a", "job.toml": job_file(run="printf '\\033c\\033[2J' >&2; nothing-here")})
    done = farm("check", repo / "job.toml", "--sandbox", "none")
    assert "run exited with status 127" in done.stderr and "`setup`" in done.stderr and "\x1b" not in done.stderr


def test_repeats_are_real_runs_and_give_a_forecast(farm, make_repo, tmp_path):
    run = f"echo $FARM_SEED >> '{tmp_path}/seeds'; echo 'cost_usd: 1'; wc -l < '{tmp_path}/seeds'"
    repo = make_repo({"a.txt": "a", "job.toml": job_file(run=run)})
    done = farm("check", repo / "job.toml", "--sandbox", "none", "--repeats", 5)
    assert len(set((tmp_path / "seeds").read_text().split())) == 5
    assert "score = 3, the mean of 5" in done.stdout and "Noise: 1.581" in done.stdout
    assert "more than the cap of $25" in done.stdout


def test_the_forecast_for_a_large_table_that_passes_by_chance(farm, make_repo, tmp_path):
    run = f"echo >> '{tmp_path}/runs'; echo $(( $(wc -l < '{tmp_path}/runs') % 2 ))"
    rows = "Question,Answer\n" + "".join(f"q{number},a{number}\n" for number in range(200))
    job = job_file(edit="a.txt", run=run, more='[fixtures]\nall = "rows.csv"\nexpected = "Answer"')
    repo = make_repo({"a.txt": "a", "rows.csv": rows, "job.toml": job})
    done = farm("check", repo / "job.toml", "--sandbox", "none", "--repeats", 4)
    assert "Runs pass or fail. Changes that gain about 12 points together can be proven." in done.stdout
    assert "30 candidates: about 3,514 trials" in done.stdout


def test_the_forecast_for_a_job_that_pays_is_for_what_its_cap_allows(farm, make_repo):
    repo = make_repo({"a.txt": "a", "job.toml": job_file(run="echo 'cost_usd: 0.01'; echo 'score: 3'")})
    done = farm("check", repo / "job.toml", "--sandbox", "none", "--repeats", 2)
    assert "within its cap of $25.00" in done.stdout and "At most 309 candidates" in done.stdout
