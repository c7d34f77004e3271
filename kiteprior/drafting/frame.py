"""What every draft says about the plant's data, whatever physics follows it."""

from dataclasses import dataclass

from kiteprior.data.clock import DAY
from kiteprior.data.series import Note, Series
from kiteprior.drafting.text import NamePool, Signal, with_remark
from kiteprior.language.writing import duration

_ROUND_LENGTHS = (
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY * days for days in (1, 2, 3, 7, 14, 28, 91, 182, 364)),
)
_CONTEXT_STEPS = 512
_HORIZON_STEPS = 32

EVENT_ADVICE = (
    "# With no event, the laws alone raise alarms. To forecast one, draft with --events LOG, or declare it:",
    "#   event low = LEVEL < 1 m",
)


@dataclass(frozen=True)
class Frame:
    layout: tuple[str, ...]  # The `columns`, `time` and `series` lines.
    step: float
    counted: bool = False
    hold: int = 0
    rows: int | None = None  # Of a typical series.
    signals: tuple[Signal, ...] = ()
    labels: tuple[Signal, ...] = ()  # The `kind` of each is the test for its event, such as "== 1".
    left_out: tuple[str, ...] = ()  # Comments on the columns that are not declared.
    has_runs: bool = False
    longest: Series | None = None
    notes: tuple[Note, ...] = ()

    def names(self) -> NamePool:
        return NamePool(signal.name for signal in (*self.signals, *self.labels))


def round_step(spacing: float) -> float:
    """The usual logging interval nearest to an uneven spacing."""
    return min((0.001, 0.01, 0.1, 0.5, *_ROUND_LENGTHS), key=lambda one: max(one / spacing, spacing / one))


def frame_lines(frame: Frame) -> list[str]:
    def length(steps: int) -> str:
        return duration(steps * frame.step, frame.counted)

    rows = frame.rows or 10 * _CONTEXT_STEPS
    context = _round_steps(frame, min(_CONTEXT_STEPS, rows // (2 if frame.has_runs else 4)))
    horizon = _round_steps(frame, min(_HORIZON_STEPS, rows // 6))
    return [
        *frame.layout,
        f"step {length(1)}" + (f" hold {length(frame.hold)}" if frame.hold else ""),
        f"context {length(max(context, 2))}  # how far back the model looks",
        f"horizon {length(horizon)}  # how far ahead it forecasts",
    ]


def _round_steps(frame: Frame, most: int) -> int:
    """As many steps as make a round length, if that is not far below `most`."""
    round_counts = [2**power for power in range(10)]
    if not frame.counted:
        ratios = [length / frame.step for length in _ROUND_LENGTHS]
        whole = [round(ratio) for ratio in ratios if abs(ratio - round(ratio)) < 1e-9]
        round_counts = [count for count in whole if most / 3 <= count <= most] or round_counts
    return max((count for count in round_counts if count <= most), default=1)


def label_lines(frame: Frame, names: NamePool) -> list[str]:
    """The first label gives the event. Any others are kept from the model, and offered."""
    lines: list[str] = []
    for label in frame.labels:
        declaration = " ".join(["label", label.name, *label.source, *label.options])
        event = f"event {names.new(_event_name(label.name))} = {label.name} {label.kind}"
        prefix = "# " if lines else ""
        lines += [prefix + with_remark(declaration, label.remark), prefix + event]
    return lines


def _event_name(label: str) -> str:
    return "fault" if label.lower().startswith(("logged", "event", "label")) else f"{label.lower()}_event"
