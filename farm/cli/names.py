"""The argument that names a job, with shell completion."""

from typing import Annotated

import typer

from farm.errors import FarmError, Outage
from farm.store import reading
from farm.store.database import open_database


def complete_name(incomplete: str) -> list[str]:
    try:
        with open_database().read() as conn:
            return [name for name in reading.job_names(conn) if name.startswith(incomplete)]
    except (FarmError, Outage):
        return []


NAME = typer.Argument(help="The job's name; NAME@REPO where two repos use it.", autocompletion=complete_name)
JobName = Annotated[str, NAME]
