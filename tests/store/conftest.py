from collections.abc import Iterator

import pytest

from farm.store.database import open_database
from tests.store.kit import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path) -> str:
    return f"sqlite:///{tmp_path}/a b?.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def store(database_url) -> Iterator[Store]:
    db = open_database(database_url)
    yield Store(db)
    db.close()
