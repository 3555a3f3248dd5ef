"""A candidate with the network shares the host's loopback with the farm's own pages."""

import re
import subprocess

import httpx2
import pytest

from farm.results.listening import candidate_online
from tests.conftest import FARM
from tests.workers.trial.conftest import in_sandboxes

FETCH = """import sys, urllib.error, urllib.request
try:
    print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1]).status)
except urllib.error.HTTPError as error:
    print(error.code)
"""


@in_sandboxes("bwrap")
@pytest.mark.parametrize(("server", "path"), [("ui", "/api/jobs"), ("flower", "/api/tasks")])
def test_a_candidate_cannot_read_a_page_that_has_no_password(make_job, farm_home, server, path):
    with subprocess.Popen([FARM, server, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://[\d.:]+", process.stdout.readline())[0] + path
            fetch, files = f"python3 fetch.py {url}", {"fetch.py": FETCH, "requirements.txt": ""}
            assert make_job(files, sandbox={"network": True}).sh(fetch).stdout == "401\n"

            job = make_job(files, setup=f"{fetch} > seen", run="cat seen")
            assert job.trial().score == 200  # the base commit's own setup
            assert job.trial(job.commit({"requirements.txt": "# changed"})).score == 401

            password = farm_home / "run/password"
            assert job.sh(f"cat {password}", network=True).exit
            with httpx2.Client(trust_env=False) as user:
                assert user.get(url).status_code == 200
                with candidate_online():
                    assert user.get(url, auth=("farm", password.read_text())).status_code == 200
        finally:
            process.kill()
