import signal
import threading
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.output import say, tell


def command(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.yaml", help="The monitors and their outputs.")],
    check: Annotated[
        bool, typer.Option("--check", help="Check the file, its runs and its secrets, and start nothing.")
    ] = False,
) -> None:
    """Run monitors live, with a journal of alarms, notifications and a page."""
    from kiteprior.service.commissioning import blind_spots
    from kiteprior.service.config import load_service_config
    from kiteprior.service.page.server import require_extra, serving
    from kiteprior.service.service import Service, check_service

    settings = load_service_config(config)
    require_extra()
    if check:
        from kiteprior.service.page.guard import token_for

        token_for(settings.page.host, settings.page.token_env)
        runs = check_service(settings)
        for monitor in settings.monitors:
            say(f"{monitor.name}: the plant {runs[monitor.name].spec.name}, from {monitor.source.label}")
            for text in blind_spots(monitor, runs[monitor.name]):
                tell(f"warning: {monitor.name}: {text}")
        say(f"{config} is in order. No connection was tried.")
        return
    stopping = threading.Event()
    with Service(settings, say=_log) as service, serving(service) as url:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        print(f"The page is at {url}", flush=True)
        service.run(stopping)


def _log(text: str) -> None:
    tell(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}")
