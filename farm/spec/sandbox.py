"""What a job asks of its sandbox and its workers."""

from farm.spec.section import Section


class SandboxSpec(Section):
    image: str | None = None
    network: bool = False
    memory: str | None = None
    cpus: float | None = None
    gpus: int = 0
    env: list[str] = []
    mounts: list[str] = []
    labels: list[str] = []
