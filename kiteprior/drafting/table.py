"""The whole draft of a table: its variables, and prompts for the physics that only an engineer knows."""

from kiteprior.drafting.frame import EVENT_ADVICE, Frame, frame_lines, label_lines
from kiteprior.drafting.periods import suggested_periods
from kiteprior.drafting.text import declarations, document, section
from kiteprior.language.writing import identifier, quote

_PHYSICS = (
    "# Now write what always holds while the plant is healthy. For example:",
    "#   conserve water {",
    "#     inflow FEED",
    "#     outflow DRAW",
    "#     storage 36 m2 * LEVEL",
    "#   }",
    "#   law curve: PRESSURE = fit(FLOW, FLOW^2) when PUMP",
    "#   control PUMP by LEVEL on below 1 m off above 4 m",
    "#   cause PUMP -> FLOW -> LEVEL",
)
_RUN_TO_FAILURE = "#   event failure = last, if each series ends when its asset fails"


def draft_table(origin: str, name: str, frame: Frame) -> str:
    names = frame.names()
    events = label_lines(frame, names) or [*EVENT_ADVICE, *([_RUN_TO_FAILURE] if frame.has_runs else ())]
    variables = [signal.name for signal in frame.signals]
    periods = (
        suggested_periods(frame.longest, variables, names, counted=frame.counted) if frame.longest else []
    )
    return document(
        [
            f"# Drafted from {quote(origin)}. Check each unit, and add `range LOW .. HIGH` where known.",
            f"plant {identifier(name.lower()[:60])}",
            *frame_lines(frame),
            "",
            *events,
            "",
            *declarations(frame.signals),
            *frame.left_out,
            "",
            *section("Cycles seen in the data. Remove the # from those that are real.", periods),
            *_PHYSICS,
        ]
    )
