"""Write export.csv and maintenance.csv: eight simulated weeks of a pump that fills a water tower.

Run it as `python simulate.py [FOLDER]`. The export has the faults of a real one on purpose.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

ZONE = ZoneInfo("Europe/Berlin")
START = datetime(2025, 9, 22, tzinfo=ZONE).astimezone(UTC)
DAYS, EVERY = 56, 15  # The plant runs by the minute, and the historian keeps every 15th.
AREA = np.pi / 4 * 10**2
PUMP_ON, PUMP_OFF = 2.0, 4.5
LEAK, CLOGGED, NO_START = "Leak at the tower", "Pump impeller clogged", "Pump failed to start"
HOURS = {LEAK: 9, CLOGGED: 4, NO_START: 2}
FAULT_DAYS = (4.3, 8.6, 13.1, 17.8, 22.4, 26.9, 31.2, 37.5, 40.7, 48.4, 51.3, 54.1)
HEADER = [
    "Hillside water tower - trend export",
    "",
    "Timestamp;Tank level;Pump;Pump flow;Pump pressure;Pumped;Delivered;Water temp",
    ";m;;m³/h;bar;m³;m³;°C",
]


def local(minute: int) -> datetime:
    return (START + timedelta(minutes=minute)).astimezone(ZONE)


def demand_at(time: datetime) -> float:
    """In m3/h, with a morning and an evening peak."""
    hour = time.hour + time.minute / 60
    morning = 9 if time.weekday() > 4 else 7
    return 20 + 30 * np.exp(-(((hour - morning) / 2.5) ** 2)) + 24 * np.exp(-(((hour - 19) / 3) ** 2))


def operating_point(level: float, health: float) -> tuple[float, float]:
    """Flow in m3/h and pressure in bar, where the pump's curve meets the main's."""
    lift, shutoff = 28 + level, 52 * health
    flow = np.sqrt((shutoff - lift) / (0.002 + 0.0008))
    return flow, (lift + 0.0008 * flow**2) * 0.0981


def simulate(rng: np.random.Generator) -> tuple[list[list], list[tuple[int, int, str]]]:
    """The true readings, and each fault's first minute, last minute and description."""
    planned = [(day * 1440, list(HOURS)[index % 3]) for index, day in enumerate(FAULT_DAYS)]
    rows, faults = [], []
    level, running, pumped, delivered, swell = 3.2, False, 48210.0, 47655.0, 0.0
    for minute in range(DAYS * 1440):
        # A pump fault begins when the pump is next called for.
        if planned and minute >= planned[0][0] and (planned[0][1] == LEAK or level < PUMP_ON):
            what = planned.pop(0)[1]
            faults.append((minute, minute + 60 * HOURS[what], what))
        fault = faults[-1][2] if faults and minute <= faults[-1][1] else None
        running = fault != NO_START and (level < PUMP_ON or (running and level <= PUMP_OFF))
        flow, pressure = operating_point(level, 0.9 if fault == CLOGGED else 1.0)
        if not running:
            flow, pressure = 0.0, (28 + level) * 0.0981
        if minute % EVERY == 0:
            temperature = 14 - 4 * minute / (DAYS * 1440) + 0.4 * np.sin(2 * np.pi * (minute / 1440 - 0.4))
            rows.append([local(minute), level, running, flow, pressure, pumped, delivered, temperature])
        swell = 0.995 * swell + rng.normal(0, 0.01)
        demand = demand_at(local(minute)) * (1 + swell)
        level += (flow - demand - (12 if fault == LEAK else 0)) / 60 / AREA
        pumped, delivered = pumped + flow / 60, delivered + demand / 60
    return rows, faults


def exported(row: list, rng: np.random.Generator) -> str:
    """One line as the historian writes it, with sensor noise and the odd failed reading."""
    time, level, running, flow, pressure, pumped, delivered, temperature = row
    cells = [
        f"{level + rng.normal(0, 0.003):.3f}",
        "Running" if running else "Stopped",
        f"{flow + running * rng.normal(0, 0.4):.1f}",
        f"{pressure + rng.normal(0, 0.008):.2f}",
        f"{pumped:.1f}",
        f"{delivered:.1f}",
        "-9999" if rng.random() < 0.003 else f"{temperature + rng.normal(0, 0.05):.1f}",
    ]
    for column, complaint in ((0, "Bad"), (2, "I/O Timeout"), (3, "I/O Timeout")):
        if rng.random() < 0.002:
            cells[column] = complaint
    return ";".join([f"{time:%d.%m.%Y %H:%M}", *(cell.replace(".", ",") for cell in cells)])


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    rows, faults = simulate(rng)
    del rows[1900:1920]  # The historian was down for five hours.
    lines = HEADER + [exported(row, rng) for row in rows]
    (folder / "export.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    log = [f"{local(start):%Y-%m-%d %H:%M},{local(end):%Y-%m-%d %H:%M},{what}" for start, end, what in faults]
    (folder / "maintenance.csv").write_text("\n".join(["start,end,note", *log]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
