import os

import pytest

from farm.embedded.options import machine_gpus
from farm.embedded.process import REFUSED, RESTARTS_A_MINUTE, ChildProcess
from farm.errors import FarmError
from tests.farm.store.live import until


@pytest.mark.parametrize(
    ("status", "starts", "words"),
    [(REFUSED, 1, "^no sandbox$"), (3, RESTARTS_A_MINUTE + 1, "worker stopped with status 3: Error: no sandbox")],
)
def test_a_part_that_cannot_run_is_given_up_with_its_last_words(tmp_path, status, starts, words):
    log = tmp_path / "log"
    child = ChildProcess("worker", ["sh", "-c", f"echo 'Error: no sandbox' >&2; exit {status}"], os.environ, log)
    with pytest.raises(FarmError, match=words):
        until(child.keep_running)
    child.reap()
    assert len(log.read_text().splitlines()) == starts


@pytest.mark.parametrize(("visible", "gpus"), [(None, ["0", "1"]), ("2, 5", ["2", "5"]), ("", []), ("-1", [])])
def test_gpus_are_those_visible_or_else_all(tmp_path, monkeypatch, visible, gpus):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 0; echo 1\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert machine_gpus() == gpus
