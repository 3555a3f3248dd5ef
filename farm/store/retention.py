"""Removing what is no longer wanted from the database."""

from sqlalchemy import Connection

from farm.store.jobs import JOB, family
from farm.store.tables import Experiment, Fixture, Pack, Request, Reservation, Trial, Work, table


def delete_job(conn: Connection, job_id: int) -> None:
    """Deletes a job with its forks. Workers that still run its work break off, and their results are ignored."""
    for member in reversed(family(conn, job_id)):
        for model in (Trial, Reservation, Work, Request, Experiment, Pack, Fixture):
            conn.execute(table(model).delete().where(table(model).c.job_id == member))
        conn.execute(JOB.delete().where(JOB.c.id == member))
