from tests.workers.trial.plugin_runner.conftest import cli_env, example_files  # noqa: F401
