"""`Query`: a batch that is in a database."""

import re
from dataclasses import dataclass

from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import without_credentials

DATABASE_URL = re.compile(r"(postgres(?:ql)?|duckdb|sqlite)(?:\+\w+)?://(.*)", re.DOTALL)


@dataclass(frozen=True)
class Query:
    """The rows that `sql` selects in the database at `url`: postgresql://, duckdb:/// or sqlite:///."""

    url: str
    sql: str

    def __post_init__(self) -> None:
        if not is_database_url(self.url):
            raise ConfigError(
                f"A query needs the URL of a database, not {without_credentials(self.url)}. Give "
                "postgresql://user@host/name, duckdb:///file or sqlite:///file."
            )
        if not isinstance(self.sql, str) or not self.sql.strip():
            raise ConfigError("The query is empty. Give a statement such as SELECT * FROM orders.")

    def __repr__(self) -> str:
        return "Query({database!r}, {query!r})".format(**self.origin())

    def origin(self) -> dict[str, str]:
        """What a summary records."""
        return {"database": without_credentials(self.url), "query": without_credentials(self.sql)}


def is_database_url(place: object) -> bool:
    return isinstance(place, str) and DATABASE_URL.match(place) is not None
