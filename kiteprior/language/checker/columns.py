"""The names of columns, as settings and signals give them."""

from kiteprior.language.faults import Fault
from kiteprior.language.rules.names import DuplicateName
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.syntax.statement import ColumnName
from kiteprior.language.syntax.tree import Node


def column_name(node: ColumnName) -> str:
    if not (name := node.last.value).strip():
        raise Fault(InvalidValue, node, "a column's name cannot be empty", "give the text of its header")
    return name


def distinct_columns(columns: list[ColumnName]) -> tuple[str, ...]:
    seen: dict[str, Node] = {}
    for column in columns:
        if (first := seen.setdefault(name := column_name(column), column)) is not column:
            message = f"the column `{name}` is listed twice"
            raise Fault(DuplicateName, column, message, "rename one of them", [(first, "first listed here")])
    return tuple(seen)
