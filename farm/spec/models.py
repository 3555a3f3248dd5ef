"""Settings of the parts that call a model."""

from farm.spec.section import Section


class ProposeSpec(Section):
    model: str | None = None
    command: str | None = None


class PromptSpec(Section):
    file: str | None = None
    model: str | None = None


class JudgeSpec(Section):
    model: str | None = None
    rubric: dict[str, float] = {}
    judges: int = 1


class Price(Section):
    """Dollars per million tokens."""

    input: float
    output: float
