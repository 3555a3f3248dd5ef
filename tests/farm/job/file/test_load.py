import re
from pathlib import Path

import pytest

from farm.errors import FarmError
from farm.job.file.explain import ANY_NAME, known_keys
from farm.job.file.load import load_job, load_jobs
from tests.farm.job.repos import job_text


def test_defaults_and_the_repo_that_holds_the_file(make_repo):
    repo = make_repo({"jobs/my job.toml": job_text(edit='"./a.txt"')})
    spec = load_job(repo / "jobs/my job.toml")
    assert (spec.name, spec.repo, spec.edit, spec.stop.candidates) == ("my-job", str(repo), ["/a.txt"], None)


def test_repo_counts_from_the_root_of_the_files_own_repo(make_repo):
    other = make_repo({}, "other")
    holder = make_repo({"jobs/job.toml": job_text(top='repo = "../other"')})
    assert load_job(holder / "jobs/job.toml").repo == str(other)


def test_a_file_saved_on_windows_reads_the_same(make_repo):
    repo = make_repo({"a/job.toml": job_text(), "b/job.toml": job_text().replace("\n", "\r\n").encode("utf-8-sig")})
    assert load_job(repo / "a/job.toml") == load_job(repo / "b/job.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (job_text(more="timout = 3"), "evaluate.timout: unknown key. Did you mean `timeout`?"),
        (job_text(top="timeout = 3"), "Did you mean `timeout`, under [evaluate]?"),
        (job_text(more='constraints = "x"'), "at the top of the file"),
        (job_text(top="[Stop]\nusd = 1"), "Did you mean `stop`?"),
        (job_text(top='[fixtures]\nheld-in = "x"'), "Did you mean `held_in`?"),
        (job_text(top="[stop]\nbudget = 3"), "Did you mean `usd`?"),
        (job_text(top="[stop]\nzzz = 3"), "The keys here are target"),
        (job_text(top="[prices]\nm = { input = 1, ouput = 2 }"), "prices.m.ouput: unknown key. Did you mean `output`?"),
        (job_text(more='timeout = "5m"'), 'evaluate.timeout: should be a number, with no quotes or unit, but is "5m"'),
        (job_text(more="timeout = true"), "evaluate.timeout: should be a number"),
        (job_text(more="timeout = nan"), "evaluate.timeout: should be a finite number"),
        (job_text(more="timeout = 0"), "evaluate.timeout: should be greater than 0"),
        (job_text(more='direction = "up"'), "evaluate.direction: should be 'max' or 'min'"),
        (job_text(more='metric = "loss"'), "evaluate.direction: missing"),
        (job_text(more='runner = "prompt"'), "evaluate.runner: stands instead of `run`"),
        (job_text(run=" "), "evaluate.run: missing"),
        (job_text(more='pattern = "took"'), "evaluate.pattern: needs a group"),
        (job_text(more='pattern = "("'), "evaluate.pattern: is no regular expression"),
        (job_text(more='pattern = "(\\d+)"'), "in single quotes"),
        (job_text(more='verify = "x"\n[evaluate.judge]'), "evaluate.verify: stands instead"),
        (job_text(more="[evaluate.prompt]"), "evaluate.prompt: has no effect"),
        (job_text(top='[fixtures]\nall = "a"\nheld_in = "b"'), "fixtures.all: stands instead"),
        (job_text(top='[fixtures]\nheld_out = "b"'), "fixtures.held_in: missing"),
        (job_text(top='[accept]\nguards = { m = "small" }'), "accept.guards: m"),
        (job_text(top='repo = "https://me:secret@example.com/r.git"'), "repo: the URL holds a password"),
        (job_text(top='repo = "/no/such/folder"'), "does not exist"),
        (job_text(edit="[]"), "edit: allows nothing"),
        (job_text(edit='["../x"]'), "leads out of the repo"),
        (job_text(top='goal = "Again."'), "given twice"),
        (job_text(top="name = \u201cx\u201d"), "curly quotes"),
        (job_text(top="x = " + "[" * 5000 + "]" * 5000), "nested too deeply"),
        (job_text(top="x = " + "[" * 250 + "]" * 250), "nested too deeply"),
        (job_text(top="#" * 2**20), "the limit is 1 MB"),
        ("", "goal: missing"),
        (job_text(), "is not in a git repo"),
        *((job_text(top=f'name = "{name}"'), "name: ") for name in ("a b", "a..b", "a.lock", "-a", "a/b", "a@b", "")),
    ],
    ids=lambda value: value[-40:],
)
def test_a_bad_file_gets_the_key_and_the_mend(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(FarmError, match=re.escape(message)):
        load_job(tmp_path / "job.toml")


def test_a_misspelt_required_key_is_one_fault(tmp_path):
    (tmp_path / "job.toml").write_text(job_text().replace("goal", "gaol"))
    with pytest.raises(FarmError) as caught:
        load_job(tmp_path / "job.toml")
    assert str(caught.value).splitlines()[1:] == ["  gaol: unknown key. Did you mean `goal`?"]


def test_a_file_that_cannot_be_read(tmp_path):
    (tmp_path / "wide.toml").write_text(job_text(), encoding="utf-16")
    for name, message in (
        ("none.toml", "No such file"),
        (".", "is not a file"),
        ("wide.toml", "Save the file as UTF-8"),
    ):
        with pytest.raises(FarmError, match=message):
            load_job(tmp_path / name)


def test_two_files_may_not_be_one_job(make_repo):
    repo = make_repo({"a/job.toml": job_text(), "b/job.toml": job_text()})
    with pytest.raises(FarmError, match="both the job job"):
        load_jobs([repo / "a/job.toml", repo / "b/job.toml"])


def test_the_manual_names_every_key():
    manual = (Path(__file__).parents[4] / "docs/job-file.md").read_text()
    keys = [key for key in known_keys() if key[-1] != ANY_NAME]
    assert [".".join(key) for key in keys if not re.search(rf"[`.\[]{key[-1]}[`\]]", manual)] == []


@pytest.mark.parametrize("keys", ['metric = "banana"\ndirection = "max"', '[accept.guards]\ntests_passed = ">= 1"'])
def test_a_number_that_no_plugin_trial_gives_is_refused(make_repo, hand_in, keys):
    plugin = 'runner = "plugin"\nplugin = { command = "notes" }\njudge = {}'
    repo = make_repo({"job.toml": f'goal = "g"\nedit = ["a"]\n[evaluate]\n{plugin}\n{keys}'})
    with pytest.raises(FarmError, match=r"the plugin runner gives no .* clarity, turns"):
        hand_in(repo)
