"""What is wrong with a whole monitor, or with the service. Alarms and `health` both come from here."""

from collections.abc import Iterable, Iterator

from kiteprior.compiler.wording import duration
from kiteprior.language.writing import counted
from kiteprior.service.conditions import BLIND, Condition
from kiteprior.service.config import AlarmRules
from kiteprior.service.outbox import Courier
from kiteprior.service.runner import Status

_SKIPS_STAND = 600.0  # Seconds, from the last one.
_RECEIVER_GRACE = 10.0
_LONGEST_BATCH = 300.0
ALL_BLIND = Condition(BLIND, BLIND, "high", "none of its assets can be seen")


def blindness(status: Status, rules: AlarmRules, now: float, *, patient: bool) -> Condition | None:
    """An alarm is `patient`, since a link that is back at once has lost nothing. `health` is not."""
    grace = rules.outage_after * patient
    listened = status.busy_since or now  # Working off a backlog is not silence.
    if status.failure:
        cause, detail = "the monitor has stopped", status.failure
    elif now - listened >= _LONGEST_BATCH:
        cause, detail = "the monitor is stuck", f"it has not read on for over {duration(_LONGEST_BATCH)}"
    elif status.outage and now - status.outage_since >= grace:
        cause, detail = "the source is down", status.outage
    elif status.heard_at is None and listened - status.started_at >= (status.silence if patient else 0):
        cause, detail = "no row has come yet", ""
    elif (
        status.heard_at and listened - status.heard_at >= status.silence and now - status.started_at >= grace
    ):
        cause, detail = "no rows are coming", f"none was usable for over {duration(status.silence)}"
    else:
        return None
    return Condition(BLIND, BLIND, rules.blind_priority, cause, detail)


def of_run(status: Status) -> Iterator[Condition]:
    if status.refusal:
        cause = "the run in its folder cannot be used, so the earlier one is in service"
        yield Condition("service", "run", "medium", cause, status.refusal)


def of_messages(status: Status, now: float) -> Iterator[Condition]:
    if status.skipped and now - status.skipped_at < _SKIPS_STAND:
        cause = f"{counted(status.skipped, 'message')} skipped since the service started"
        yield Condition("service", "messages", "low", cause, status.last_skipped)


def of_receivers(couriers: Iterable[Courier], now: float, *, patient: bool) -> Iterator[Condition]:
    for courier in couriers:
        if courier.problem and now - courier.failing_since >= _RECEIVER_GRACE * patient:
            yield Condition(
                "service", courier.name, "medium", f"{courier.name} cannot be reached", courier.problem
            )
