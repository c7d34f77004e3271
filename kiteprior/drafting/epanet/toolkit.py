"""An .inp file, opened by EPANET's own toolkit, so that whatever EPANET reads is read in the same way."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kiteprior.errors import DataError, MissingExtraError

_MOST_ERRORS = 3


class Model:
    """The toolkit's functions, bound to one open model, and its constants."""

    def __init__(self, toolkit: Any, project: Any) -> None:
        self.codes, self._project = toolkit, project

    def get(self, what: str, *arguments: Any) -> Any:
        """`get("nodeid", 1)` calls EN_getnodeid."""
        return getattr(self.codes, f"get{what}")(self._project, *arguments)

    def indices(self, count: str) -> range:
        return range(1, self.get("count", getattr(self.codes, count)) + 1)

    def node(self, index: int, field: str) -> float:
        return self.get("nodevalue", index, getattr(self.codes, field))

    def link(self, index: int, field: str) -> float:
        return self.get("linkvalue", index, getattr(self.codes, field))

    def node_kind(self, index: int) -> str | None:
        """EPANET calls a tank with no diameter a reservoir, even if a volume curve gives its shape."""
        kind = self.which(self.get("nodetype", index), "JUNCTION", "RESERVOIR", "TANK")
        return "TANK" if kind == "RESERVOIR" and self.node(index, "VOLCURVE") else kind

    def node_id(self, index: int) -> str:
        return text_of(self.get("nodeid", index), "backslashreplace")

    def link_id(self, index: int) -> str:
        return text_of(self.get("linkid", index), "backslashreplace")

    def which(self, code: float, *names: str) -> str | None:
        """The one of these constants that has this value."""
        return next((name for name in names if getattr(self.codes, name) == code), None)


def text_of(raw: str, errors: str) -> str:
    """EPANET knows only bytes. `errors` says what stands for those that are not UTF-8."""
    return raw.encode("utf-8", "surrogateescape").decode("utf-8", errors)


@contextmanager
def opened(path: Path) -> Iterator[Model]:
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    try:
        from epanet import toolkit
    except ImportError:
        raise MissingExtraError("reading an EPANET model", "epanet") from None
    # The toolkit reads only from a path, and does not know the byte-order mark that Windows editors write.
    with tempfile.TemporaryDirectory() as folder:
        copy, report = Path(folder, "model.inp"), Path(folder, "model.rpt")
        copy.write_text(text, encoding="utf-8", errors="surrogateescape")
        project = toolkit.createproject()
        try:
            try:
                toolkit.open(project, str(copy), str(report), "")
            except Exception as error:  # The toolkit raises nothing narrower.
                toolkit.close(project)  # This writes out the report.
                message = f"{path} cannot be read as an EPANET model: {_reasons(report) or error}"
                raise DataError(message, "open it in EPANET, run it once, and export the network") from None
            yield Model(toolkit, project)
        finally:
            toolkit.deleteproject(project)


def _reasons(report: Path) -> str:
    """The first errors, each with its line. Error 200 only says that there were some."""
    text = report.read_text(encoding="utf-8", errors="replace") if report.exists() else ""
    errors = re.findall(r"Error (?!200)\d+: (.*(?:\n(?!\s*(?:Input )?Error).+)?)", text)
    return "; ".join(" ".join(error.split())[:200] for error in errors[:_MOST_ERRORS])
