"""What a service's file says, as plain data. Lengths of time are in seconds."""

import zlib
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from kiteprior.language.spec import Priority
from kiteprior.service.alarms import KINDS, Kind
from kiteprior.streaming.sources.settings import SourceSettings

DAY = 86_400.0


@dataclass(frozen=True)
class AssetChoice:
    """Which series of the source this service watches. A name may hold `*`."""

    only: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()
    share: tuple[int, int] = (1, 1)  # As in "2 of 3".

    def takes(self, asset: str) -> bool:
        part, parts = self.share
        return (
            zlib.crc32(asset.encode()) % parts == part - 1
            and (not self.only or _matches(asset, self.only))
            and not _matches(asset, self.leave_out)
        )

    @property
    def expected(self) -> list[str]:
        """An asset that is named in full is missed even if it has never sent a row."""
        return [name for name in self.only if "*" not in name and self.takes(name)]


def _matches(asset: str, patterns: tuple[str, ...]) -> bool:
    # Brackets and question marks are parts of names, as in `Pump [2]`.
    return any(fnmatchcase(asset, each.replace("[", "[[]").replace("?", "[?]")) for each in patterns)


@dataclass(frozen=True)
class AlarmRules:
    """The first four are counts of rows."""

    raise_after: int = 3  # For blindness, sensors and drift. A law has windows of its own.
    clear_after: int = 1
    chatter_within: int = 30
    group_within: int = 3
    outage_after: float = 10.0
    blind_priority: Priority = "high"
    sensor_priority: Priority = "medium"
    drift_priority: Priority = "low"


@dataclass(frozen=True)
class MonitorConfig:
    name: str
    run: Path
    source: SourceSettings
    silence: float | None = None  # None for the three steps of `watch`.
    schedule: Path | None = None
    assets: AssetChoice = AssetChoice()
    alarms: AlarmRules = AlarmRules()


@dataclass(frozen=True)
class JournalConfig:
    rows_before: int = 120
    rows_after: int = 120
    traces: int = 1000  # So many of the newest alarms keep theirs.
    keep: float = 730 * DAY
    longest_shelf: float = 31 * DAY


@dataclass(frozen=True)
class ReceiverConfig:
    name: str
    url: str = field(default="", repr=False)
    url_env: str = ""
    priority: Priority = "low"  # The lowest that it is told of.
    kinds: tuple[Kind, ...] = KINDS
    monitors: tuple[str, ...] = ()  # Empty for all.
    cleared: bool = True
    group_wait: float = 10.0


@dataclass(frozen=True)
class MqttConfig:
    broker: SourceSettings
    residuals: bool = False


@dataclass(frozen=True)
class PageConfig:
    host: str = "127.0.0.1"
    port: int = 8765  # 0 for any that is free.
    token_env: str = "KITEPRIOR_PAGE_TOKEN"
    certificate: Path | None = None
    key: Path | None = None


@dataclass(frozen=True)
class ServiceConfig:
    folder: Path  # All that the service writes.
    monitors: tuple[MonitorConfig, ...]
    journal: JournalConfig = JournalConfig()
    notify: tuple[ReceiverConfig, ...] = ()
    mqtt: MqttConfig | None = None
    page: PageConfig = PageConfig()

    def folder_of(self, monitor: MonitorConfig) -> Path:
        return self.folder / "monitors" / monitor.name

    @property
    def journal_path(self) -> Path:
        return self.folder / "journal.sqlite"
