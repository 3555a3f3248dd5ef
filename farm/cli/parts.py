"""`farm up`, and its parts one by one."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from farm.cli.flags import AllowEnv, AllowMount, Cpus, Gpus, LabelFlag, SandboxFlag, Slots
from farm.embedded.local import scheduler_command
from farm.embedded.options import WorkerOptions
from farm.embedded.process import exec_command
from farm.embedded.run import run_until_stopped
from farm.settings import LONG_LIVED

LOOPBACK = "127.0.0.1"
Address = Annotated[str, Option(help="Where Flower listens. Any but loopback needs FARM_PASSWORD.")]
Port = Annotated[int, Option(min=0, max=65535, help="Flower's port; 0 takes a free one.")]
AllowNotify = Annotated[
    bool, Option("--allow-notify", help="Let jobs' `notify` tables run commands and call webhooks from here.")
]
MetricsAddress = Annotated[str, Option(help="Where Prometheus metrics are served.")]
MetricsPort = Annotated[int | None, Option(min=1, max=65535, help="Serve Prometheus metrics on this port.")]


def up(
    slots: Slots = None,
    sandbox: SandboxFlag = "auto",
    label: LabelFlag = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    allow_mount: AllowMount = None,
    allow_env: AllowEnv = None,
    allow_notify: AllowNotify = False,
    flower: Annotated[bool, Option(help="Start Flower too.")] = True,
    address: Address = LOOPBACK,
    port: Port = 5555,
    metrics_address: MetricsAddress = LOOPBACK,
    metrics_port: MetricsPort = None,
) -> None:
    """Start a broker, a scheduler, a worker and Flower, for the jobs that `farm submit` adds.

    Ctrl-C lets running trials finish, and a second one breaks them off. Jobs carry on at the next start.
    """
    run_until_stopped(
        WorkerOptions(slots, sandbox, allow_mount or [], allow_env or [], label or [], cpus, gpus),
        _scheduler_flags(allow_notify, metrics_address, metrics_port),
        (address, port) if flower else None,
    )


def worker(
    slots: Slots = None,
    sandbox: SandboxFlag = "auto",
    label: LabelFlag = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    allow_mount: AllowMount = None,
    allow_env: AllowEnv = None,
) -> None:
    """Join the farm at FARM_BROKER_URL and FARM_DATABASE_URL, or else the one that `farm up` runs here.

    SIGTERM or Ctrl-C lets running trials finish, and a second one breaks them off.
    """
    exec_command(WorkerOptions(slots, sandbox, allow_mount or [], allow_env or [], label or [], cpus, gpus).command())


def scheduler(
    allow_notify: AllowNotify = False, metrics_address: MetricsAddress = LOOPBACK, metrics_port: MetricsPort = None
) -> None:
    """Start a scheduler. Several may share a database: each takes over the jobs of one that dies."""
    exec_command(scheduler_command(LONG_LIVED, _scheduler_flags(allow_notify, metrics_address, metrics_port)))


def flower(address: Address = LOOPBACK, port: Port = 5555) -> None:
    """Start Flower, which shows workers and tasks. With FARM_PASSWORD set, log in as `farm`."""
    from farm.results.flower import serve_flower

    with suppress(KeyboardInterrupt):
        serve_flower(address, port)


def _scheduler_flags(allow_notify: bool, metrics_address: str, metrics_port: int | None) -> list[str]:
    metrics = [f"--metrics-address={metrics_address}", f"--metrics-port={metrics_port}"] if metrics_port else []
    return ["--allow-notify", *metrics] if allow_notify else metrics
