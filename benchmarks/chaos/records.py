"""Reading a database that may be down at any moment."""

from collections.abc import Sequence

from sqlalchemy import Executable, Row
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from farm.store.database import UNAVAILABLE, Database


def despite(errors: tuple[type[Exception], ...]):
    return retry(retry=retry_if_exception_type(errors), stop=stop_after_delay(90), wait=wait_fixed(0.5), reraise=True)


@despite(UNAVAILABLE)
def rows(db: Database, query: Executable) -> Sequence[Row]:
    with db.read() as conn:
        return conn.execute(query).all()


def value(db: Database, query: Executable):
    return rows(db, query)[0][0]
