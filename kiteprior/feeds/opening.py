"""From a source's settings to its feed."""

import warnings
from collections.abc import Callable
from pathlib import Path

from kiteprior.errors import ConfigError
from kiteprior.feeds.feed import Feed
from kiteprior.feeds.files import FileFeed
from kiteprior.feeds.settings import SourceSettings
from kiteprior.language.spec import Spec


def open_feed(
    settings: SourceSettings,
    spec: Spec,
    *,
    state: Path | None = None,
    warn: Callable[[str], None] = warnings.warn,
    once: bool = False,
    patient: bool = False,
) -> Feed:
    """Batches of UTF-8 lines for `Watcher.records`. Use it in a `with` block; it connects when first read.

    `state` is the watcher's file, beside which the feed keeps its place. `once` ends with the rows that a
    database holds. A refused login or a wrong query at the start is an error, or if `patient`, an outage.
    """
    if once and settings.kind != "sql":
        raise ConfigError("--once reads what a database holds, and this source is not one", "leave it out")
    if settings.file and state and spec.time is None:
        raise ConfigError(
            f"the spec has no `time`, so after a restart the old rows of {settings.file} would look new",
            "send only new rows to the standard input of `watch`, as with `tail -n 0 -F`",
        )
    return FileFeed(settings, spec, state, warn, patient)
