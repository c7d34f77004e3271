"""What a totaliser added in each step, from its readings so far."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from math import inf, isnan, nan

_PROBATION = 3  # The ordinary rises it takes to believe a total that fell or leapt to some odd value.
_SETTLED = 8  # After this many rises on end, the old total is not expected back.
_HABIT = 3  # After this many resets, a counter that rests at zero is a daily total, not a dropout.


class Move(Enum):
    COUNT = auto()  # The only one whose increment is known.
    FALL = auto()
    LEAP = auto()
    RETURN = auto()
    UNSURE = auto()


@dataclass(slots=True)
class Counter:
    wraps: float | None
    reading: float = nan
    step: float = nan
    pace: float = 0.0  # The largest believed rise in a step,
    earlier_pace: float = 0.0  # and what it was before the last rise.
    rises: int = 0
    resets: int = 0  # Since the last dropout.
    # While the readings are in doubt:
    mark: float = nan  # the total that they left,
    mark_step: float = nan
    streak: int = 0  # the rises since the last fall,
    last_rise: float = 0.0
    owed: int = 0  # and the ordinary rises still to come before one is believed.
    # For `hold`:
    reported: float = nan  # the step of the last total that came,
    interval: float = nan  # the steps between it and the one before,
    due_in: float = inf  # those until the next, if they come regularly,
    known: bool = True  # and whether its increment was known.

    def hold(self, step: int) -> tuple[float, Move]:
        """For a step that repeats the last total. It adds nothing, unless part of the count is missing."""
        if isnan(self.reading) or step - self.reported >= self.due_in:
            return nan, Move.UNSURE
        added, move = self._advance(step, self.reading)
        return added if self.known else nan, move

    def add(self, step: int, reading: float) -> tuple[float, Move]:
        """The increment of this step, or NaN. Steps without a reading are not passed in."""
        interval = step - self.reported
        regular = min(interval, self.interval) > 1 and abs(interval - self.interval) <= interval / 4
        # One report that is missed does not change how often they come.
        self.due_in = (
            max(interval, self.interval) if regular else self.due_in if interval > self.due_in else inf
        )
        self.reported, self.interval = step, interval
        added, move = self._advance(step, reading)
        self.known = not isnan(added)
        return added, move

    def _advance(self, step: int, reading: float) -> tuple[float, Move]:
        if isnan(self.reading):
            self.reading, self.step = reading, step
            return nan, Move.UNSURE
        waited, change = step - self.step, reading - self.reading
        if change < 0 and self.wraps and self._has_wrapped(self.wraps, reading, waited):
            change += self.wraps
        judge = self._judge if isnan(self.mark) else self._judge_in_doubt
        move = judge(step, reading, change / waited)
        self.reading, self.step = reading, step
        return change if move is Move.COUNT and waited == 1 else nan, move

    def _possible(self, total: float) -> float:
        """The largest rise in a step that needs no second reading. A few rises say little about it."""
        return self.pace * (10 + 90 / self.rises**2) if self.pace else 100 * abs(total) or inf

    def _ordinary(self, total: float) -> float:
        """The same, for a rise that a wrong reading would explain as well."""
        return self.pace * (1.5 + 6 / self.rises) if self.pace else abs(total) / 4

    def _has_wrapped(self, wraps: float, reading: float, waited: float) -> bool:
        added = reading + wraps - self.reading
        # Zero is what a dropout reads, so it gets the least benefit of the doubt.
        most = self._ordinary(wraps) if reading else 1.5 * self.pace
        return reading >= 0 and 0 <= added < wraps / 2 and added <= most * waited

    def _judge(self, step: int, reading: float, rise: float) -> Move:
        if 0 <= rise <= self._possible(self.reading):
            return self._believe(rise)
        self.mark, self.mark_step, self.streak = self.reading, self.step, 0
        if rise > 0:
            return self._leap(rise)
        self.pace = self.earlier_pace or self.pace  # The last rise may have been a small spike.
        return self._fall(step, reading)

    def _judge_in_doubt(self, step: int, reading: float, rise: float) -> Move:
        if rise == 0:
            return Move.UNSURE if self.owed else Move.COUNT
        stayed_up = rise > 0 and self.reading > self.mark
        sped_up = stayed_up and self.streak > 0 and self.last_rise / 2 <= rise <= 2 * self.last_rise
        if sped_up or (self.streak >= _SETTLED and 0 < rise <= max(3 * self.last_rise, self.pace)):
            self.resets += reading < self.mark
            self.mark = nan
            return self._believe(rise)
        if self._is_back(step, reading, rise):
            if stayed_up:  # The leap was real, so the next one like it should pass.
                self._believe((reading - self.mark) / (step - self.mark_step))
            self.mark = nan
            if not self.owed and 0 < rise <= 1.5 * self.pace:
                return self._believe(rise)  # It has counted its way past the old total.
            self.resets = 0
            return Move.RETURN
        if rise < 0:
            return self._fall(step, reading)
        if rise > self._ordinary(self.mark):
            return self._leap(rise)
        self.streak, self.last_rise, self.owed = self.streak + 1, rise, max(self.owed - 1, 0)
        return Move.UNSURE if self.owed else self._believe(rise)

    def _is_back(self, step: int, reading: float, rise: float) -> bool:
        away, added = step - self.mark_step, reading - self.mark
        if added < 0 and self.wraps and rise > 0:  # It may have wrapped while it was away.
            return 0 <= added + self.wraps <= 1.5 * self.pace * away
        return 0 <= added <= self._possible(self.mark) * away

    def _believe(self, rise: float) -> Move:
        self.earlier_pace = self.pace
        if rise:
            self.pace, self.rises = max(self.pace, rise), self.rises + 1
        return Move.COUNT

    def _leap(self, rise: float) -> Move:
        self.streak, self.last_rise, self.owed = self.streak + 1, rise, _PROBATION
        return Move.LEAP

    def _fall(self, step: int, reading: float) -> Move:
        self.streak = 0
        if reading == 0 and self.resets >= _HABIT:
            self.owed = 0
        else:  # A reset leaves no more than has been counted since the reading before it.
            like_reset = 0 <= reading <= self._ordinary(self.mark) * (step - self.step)
            self.owed = 1 if like_reset else _PROBATION
        return Move.FALL


def incidents(moves: Iterable[tuple[int, float, Move]]) -> tuple[list[int], list[int]]:
    """From each step's increment and move: the steps of the resets, and those of the dips and spikes."""
    resets: list[int] = []
    glitches: list[int] = []
    falls: list[int] = []  # What comes next shows which of the two they are.
    for step, added, move in moves:
        if move is Move.FALL:
            falls.append(step)
        elif move is Move.LEAP:
            glitches += [*falls, step]
            falls = []
        elif falls and (move is Move.RETURN or added > 0):
            (glitches if move is Move.RETURN else resets).extend(falls)
            falls = []
    return resets + falls, glitches
