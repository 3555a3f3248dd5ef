"""Connections and transactions, on SQLite or PostgreSQL."""

import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from sqlite3 import Connection as SqliteConnection
from sqlite3 import OperationalError as SqliteBusy
from typing import TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, func, make_url, select, text
from sqlalchemy.engine.interfaces import DBAPIConnection

from farm.errors import FarmError
from farm.settings import settings
from farm.store.schema import bring_up_to_date, is_current

T = TypeVar("T")
POOL_SIZE = 8
UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
"""What a database raises while it is down, full or overloaded, or has given up on us. It is worth trying again."""

CLOCK = text("SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS float8)")


class Unreachable(FarmError):
    """The database's server is down, or turns us away."""


class Database:
    """A pool of connections, shared by threads. A block inside a `write` of the same thread joins its transaction."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._sqlite = engine.dialect.name == "sqlite"
        # SQLite makes a second writer sleep and poll; a lock hands over at once.
        self._write_lock: AbstractContextManager[object] = threading.Lock() if self._sqlite else nullcontext()
        self._thread = threading.local()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        if joined := getattr(self._thread, "writing", None):
            yield joined
            return
        with self.engine.connect() as conn:
            if self._sqlite:
                conn.exec_driver_sql("BEGIN")
            yield conn

    @contextmanager
    def write(self) -> Iterator[Connection]:
        if joined := getattr(self._thread, "writing", None):
            yield joined
            return
        with self._write_lock, self.engine.begin() as conn:
            if self._sqlite:
                conn.exec_driver_sql("BEGIN IMMEDIATE")
            self._thread.writing = conn
            try:
                yield conn
            finally:
                self._thread.writing = None

    def apart(self) -> "Database":
        """The same database through another pool, for what must not queue behind this one's users."""
        return self if self._sqlite else Database(_postgresql(self.engine.url))

    def vacuum(self) -> None:
        """Gives SQLite's free pages back to the disk. It holds up every writer meanwhile."""
        with self.engine.connect() as conn:
            if self._sqlite and conn.exec_driver_sql("PRAGMA freelist_count").scalar():
                conn.exec_driver_sql("VACUUM")
                conn.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.engine.dispose()


def persistently(db: Database, change: Callable[[Connection], T]) -> T:
    """Makes a change that must not be lost, waiting up to ten minutes for a database that is down."""

    def write() -> T:
        with db.write() as conn:
            return change(conn)

    return _retry(write, UNAVAILABLE, seconds=600, pause=1)


def _retry(call: Callable[[], T], errors: tuple[type[Exception], ...], *, seconds: float, pause: float) -> T:
    try:
        return call()
    except errors:
        import tenacity  # late, as it would add a twentieth to the time of `farm status`

    retry, stop = tenacity.retry_if_exception_type(errors), tenacity.stop_after_delay(seconds)
    return tenacity.Retrying(retry=retry, stop=stop, wait=tenacity.wait_fixed(pause), reraise=True)(call)


def now(conn: Connection) -> float:
    """The database's clock, which all leases go by."""
    return time.time() if conn.dialect.name == "sqlite" else float(conn.execute(CLOCK).scalar_one())


def lock(conn: Connection, name: str) -> None:
    """Keep other writers who lock this name waiting until the transaction ends. SQLite has one writer anyway."""
    if conn.dialect.name != "sqlite":
        conn.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


def open_database(url: str | None = None, *, upgrade: bool = True) -> Database:
    """Makes the tables where there are none. Older ones are migrated, or refused without `upgrade`."""
    address = _parse(url or settings().database_url)
    try:
        db = Database(_sqlite(address) if address.get_backend_name() == "sqlite" else _postgresql(address))
        with db.read() as conn:
            current = is_current(conn)
        if not current:
            with db.write() as conn:
                lock(conn, "schema")
                bring_up_to_date(conn, upgrade=upgrade)
    except (exc.DBAPIError, OSError) as error:
        cause = describe_fault(error)
        if address.get_backend_name() == "sqlite":
            raise FarmError(f"Cannot open the database {address.database}: {cause}. Check FARM_HOME.") from error
        raise Unreachable(f"Cannot open the database {address}: {cause}. Check FARM_DATABASE_URL.") from error
    return db


def wait_for_database(*, upgrade: bool = True) -> Database:
    """As `open_database`, for a long-lived part that may start before its server does."""
    said = ""
    while True:
        try:
            return open_database(upgrade=upgrade)
        except Unreachable as error:
            if str(error) != said:
                print(f"{error} Trying again.", file=sys.stderr)
            said = str(error)
            time.sleep(1)


def describe_fault(error: Exception) -> str:
    """One line, without the statement and its values."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def _parse(url: str) -> URL:
    if url.startswith("sqlite:///"):
        return URL.create("sqlite", database=url.removeprefix("sqlite:///"))  # a path may hold ? or %
    try:
        address = make_url(url)
        if address.get_backend_name() in ("postgres", "postgresql"):
            return address.set(drivername="postgresql+psycopg")
    except (exc.ArgumentError, ValueError):
        pass
    raise FarmError("FARM_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH.")


def _sqlite(address: URL) -> Engine:
    Path(address.database or "").parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    options = {"timeout": 30, "isolation_level": None, "check_same_thread": False}
    engine = create_engine(address, connect_args=options, pool_size=POOL_SIZE, max_overflow=-1, pool_use_lifo=True)
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _prepare_sqlite(connection: SqliteConnection, _record: object) -> None:
    pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
    # Turning WAL on does not wait for other connections, as statements do.
    _retry(lambda: connection.executescript(pragmas), (SqliteBusy,), seconds=3, pause=0.02)


def _postgresql(address: URL) -> Engine:
    # Without these limits a peer that is cut off or frozen would hold its connection, and its locks, for hours.
    options = {
        "connect_timeout": 5,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "keepalives_count": 3,
        "tcp_user_timeout": 10_000,
    }
    engine = create_engine(
        address,
        connect_args={key: value for key, value in options.items() if key not in address.query},
        pool_size=POOL_SIZE,
        max_overflow=0,
        pool_pre_ping=True,
        pool_use_lifo=True,
    )
    event.listen(engine, "connect", _prepare_postgresql)
    return engine


def _prepare_postgresql(connection: DBAPIConnection, _record: object) -> None:
    connection.cursor().execute("SET idle_in_transaction_session_timeout = '20s'")
    connection.commit()
