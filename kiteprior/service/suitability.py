"""Whether a monitor's settings suit a run. Nothing is connected to, and nothing is written."""

from pathlib import Path

from kiteprior.errors import ConfigError, KitepriorError
from kiteprior.runs.run import Run
from kiteprior.service.config import AssetChoice, MonitorConfig
from kiteprior.streaming.schedule import Schedule
from kiteprior.streaming.sources.opening import open_feed


def require_suitable(monitor: MonitorConfig, run: Run, state: Path) -> None:
    try:
        if monitor.assets != AssetChoice() and not run.spec.series_column:
            raise ConfigError("`assets` chooses among series, and the spec has no `series`", "leave it out")
        if monitor.schedule:
            Schedule(run.spec, monitor.schedule)
        open_feed(monitor.source, run.spec, state=state, patient=True)
    except KitepriorError as error:
        raise ConfigError(f"the monitor {monitor.name}: {error.message}", error.hint) from None


def blind_spots(monitor: MonitorConfig, run: Run) -> list[str]:
    """What it will not see, for a warning."""
    found = [note.message for note in run.monitor.notes if note.warning]
    if run.spec.counted and not monitor.silence:
        found.append("the spec counts cycles, so a source that falls silent is noticed only with `silence`")
    if run.forecaster and not monitor.schedule and any(variable.known for variable in run.spec.variables):
        found.append("with no `schedule`, the forecasts lack the future of the `known` variables")
    if monitor.source.file and not monitor.source.file.exists():
        found.append(f"{monitor.source.file} does not exist yet")
    return found
