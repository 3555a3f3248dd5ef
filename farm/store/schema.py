"""The schema's version. Alembic and the tables are slow to import, so they are loaded only when needed."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from farm.errors import FarmError

if TYPE_CHECKING:
    from alembic.config import Config

REVISION = "0006"
VERSION = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def stored_revision(conn: Connection) -> str | None:
    return conn.scalar(select(VERSION.c.version_num)) if inspect(conn).has_table(VERSION.name) else None


def is_current(conn: Connection) -> bool:
    return stored_revision(conn) == REVISION


def bring_up_to_date(conn: Connection, *, upgrade: bool) -> None:
    found = stored_revision(conn)
    if found is None:
        from farm.store.tables import Job

        Job.metadata.create_all(conn, checkfirst=False)
        VERSION.create(conn, checkfirst=True)
        conn.execute(VERSION.insert().values(version_num=REVISION))
    elif found < REVISION and upgrade:
        from alembic import command

        command.upgrade(alembic_config(conn), "head")
    elif found != REVISION:
        mend = "Upgrade experiment-farm here" if found > REVISION else "Start a scheduler of this version first"
        raise FarmError(f"The database has schema version {found}, and this program needs {REVISION}. {mend}.")


def alembic_config(conn: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": conn})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config
