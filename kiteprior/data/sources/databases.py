"""A query of a database, as a source of data. It can be named without SQLAlchemy, and without its secrets."""

from dataclasses import dataclass

from kiteprior.data.sources.addresses import Address


@dataclass(frozen=True)
class Database:
    address: Address
    query: str | None = None  # A SELECT or a table's name. None for the only table there is.

    def __str__(self) -> str:
        return str(self.address)
