"""A moment as the plant's own tables would have it."""

import time
from datetime import UTC, datetime

from kiteprior.data.readings.timing import zone_of
from kiteprior.language.spec import Spec


def stamp(spec: Spec, unix_time: float) -> datetime:
    """With no `zone` the spec knows only a wall clock, and this computer's stands for it."""
    return datetime.fromtimestamp(unix_time, UTC if zone_of(spec) else None)


def local_offset(unix_time: float) -> float:
    """This computer's, in seconds ahead of UTC."""
    return time.localtime(unix_time).tm_gmtoff


def time_cells(spec: Spec, when: object) -> dict[str, object]:
    """Where the date and the time of day have a column each, the first can hold both."""
    return dict.fromkeys(spec.time.columns) | {spec.time.columns[0]: when} if spec.time else {}


def stated_companions(spec: Spec, when: object) -> dict[str, object]:
    """The spec's columns of grades and of a tag's own time, without which a row would be refused."""
    cells: dict[str, object] = dict.fromkeys(filter(None, [spec.layout.quality]))
    for variable in spec.variables:
        cells |= dict.fromkeys(filter(None, [variable.quality_column, *variable.time_columns]))
        cells |= dict.fromkeys(variable.time_columns[:1], when)
    return cells
