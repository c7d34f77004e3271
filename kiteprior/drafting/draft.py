"""`draft_spec`: a spec that compiles as written, from whatever the user has."""

from dataclasses import dataclass
from pathlib import Path

from kiteprior.data.loading import DataSource, EventLog
from kiteprior.data.registry import parse_name, spec_path
from kiteprior.data.series import Note
from kiteprior.data.sources.files import as_list, without_suffix
from kiteprior.drafting.epanet.draft import draft_network
from kiteprior.drafting.epanet.reading import read_network
from kiteprior.drafting.survey import survey
from kiteprior.drafting.table import draft_table
from kiteprior.errors import ConfigError
from kiteprior.language import parse_spec
from kiteprior.language.spec import Spec


@dataclass(frozen=True)
class Draft:
    text: str
    spec: Spec
    notes: tuple[Note, ...] = ()  # What the user should check.


def is_network(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == ".inp"


def draft_spec(
    source: DataSource,
    data: DataSource | None = None,
    *,
    events: EventLog | None = None,
    time_format: str | None = None,
) -> Draft:
    """`source` is a built-in data set's name, an EPANET model, or tables in any form that `--data` takes.

    `data` holds a network's readings, or more tables. `events` is a maintenance log, for which an event
    is declared. `time_format` settles dates that can be read in two ways.
    """
    sources, data = as_list(source), as_list(data)
    first = sources[0] if sources else None
    if isinstance(first, str) and (builtin := parse_name(first)):
        if data or sources[1:] or events is not None or time_format:
            hint = f"leave out the other options, or write ./{first} for a file or folder of your own"
            raise ConfigError(f"the built-in data set {first} comes with its own spec", hint)
        return _checked(spec_path(builtin[0].name).read_text(encoding="utf-8"))
    path = Path(first).expanduser() if isinstance(first, str | Path) else Path("plant")
    if is_network(path):
        tables = [*sources[1:], *data]
        if not tables and (events is not None or time_format):
            raise ConfigError("--events and --time-format describe data", "name it with --data")
        network = read_network(path)
        frame = survey(tables, events=events, time_format=time_format) if tables else None
        return _checked(draft_network(path, network, frame), frame.notes if frame else ())
    frame = survey([*sources, *data], events=events, time_format=time_format)
    name = without_suffix(path.resolve().name) if path.exists() else "plant"
    return _checked(draft_table(path.name, name, frame), frame.notes)


def _checked(text: str, notes: tuple[Note, ...] = ()) -> Draft:
    return Draft(text, parse_spec(text), notes)
