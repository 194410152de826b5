"""Connecting to a database by a URL whose secrets are in the environment, and stay there."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.sql.compiler import IdentifierPreparer

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.remote_secrets import scrubbed, with_variables

MYSQL = ("mysql", "mariadb")
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_PACKAGES = {
    "postgresql": "risk-pipeline[postgresql]",
    "mysql": "risk-pipeline[mysql]",
    "mariadb": "risk-pipeline[mysql]",
    "hive": "risk-pipeline[hive]",
    "odps": "risk-pipeline[maxcompute]",
}


def sqlite_url(file: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(file))


def resolved(url: str, project: Path) -> sa.URL:
    """The URL with its variables filled in. A password needs no escaping."""
    filled = with_variables(url)
    try:
        parsed = sa.make_url(filled)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or "@" in (parsed.host or ""):  # the rest of a password, which errors would show
        raise UserError(f"{url} is not a database URL. Write it as postgresql://USER:${{DB_PASSWORD}}@HOST/DATABASE.")
    parsed = parsed.set(drivername=_DRIVERS.get(parsed.drivername, parsed.drivername))
    if parsed.get_backend_name() == "sqlite":  # its path is relative to the project
        return parsed.set(database=str(project / (parsed.database or "")))
    return parsed.update_query_dict({"charset": "utf8mb4"}) if parsed.get_backend_name() in MYSQL else parsed


@contextmanager
def connected(url: sa.URL, doing: str) -> Iterator[sa.Connection]:
    """A connection that commits nothing by itself. Its failures become "Cannot {doing}: ..."."""
    backend = url.get_backend_name()
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)
    except (ImportError, sa.exc.NoSuchModuleError):
        remedy = f"pip install '{_PACKAGES[backend]}'" if backend in _PACKAGES else "Install its SQLAlchemy dialect"
        raise UserError(f"Cannot {doing}: the driver for {url.drivername} is missing. {remedy}") from None
    if backend == "odps":  # PyODPS passes `quote` an argument that SQLAlchemy 2.1 no longer takes
        preparer = engine.dialect.identifier_preparer
        preparer.quote = partial(IdentifierPreparer.quote, preparer)  # type: ignore[method-assign]
    try:
        with engine.connect() as connection:
            yield connection
    except UserError:
        raise
    except Exception as error:  # noqa: BLE001  Drivers share no base class, and may echo the password.
        remedy = "Check the URL, the database and the user's rights, and run again."
        failure = UserError(f"Cannot {doing}: {scrubbed(error, url.render_as_string(hide_password=False))}. {remedy}")
        error.args = ()
        raise failure from None
