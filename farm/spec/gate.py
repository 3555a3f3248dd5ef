"""Settings of the structural gate."""

from farm.spec.section import Section


class GateSpec(Section):
    command: str | None = None
