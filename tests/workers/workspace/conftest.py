from tests.workers.trial.conftest import make_job, sandbox_name  # noqa: F401
