"""`exclude`: a period whose rows teach nothing and are not scored."""

from datetime import datetime, time, timedelta

from kiteprior.language.checker.draft import Checked, Draft
from kiteprior.language.faults import Fault
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import Exclusion
from kiteprior.language.statements.calendar import clock_seconds, read_date
from kiteprior.language.syntax.tree import Node, each, optional_token, token


class Moment(Node):
    kind = "moment"
    day = token("DATE")
    clock = optional_token("CLOCK")

    def at(self, otherwise: time) -> datetime:
        day = read_date(self.day)
        if not self.clock:
            return datetime.combine(day, otherwise)
        midnight = datetime.combine(day, time.min)
        return midnight + min(timedelta(seconds=clock_seconds(self.clock)), datetime.max - midnight)


class ExcludeStatement(Checked):
    kind = "exclude"
    example = 'exclude 2025-03-01 .. 2025-03-09 18:00 "overhaul"'
    plant_wide = True

    moments = each(Moment)

    def check(self, draft: Draft) -> None:
        start, end = self.moments[0].at(time.min), self.moments[-1].at(time.max)
        if end < start:
            raise Fault(InvalidValue, self, "this period ends before it starts", "swap the two dates")
        if draft.formulas.known_grid().counted or "time" not in draft.settings:
            hint = "add a `time` line, and give `step` a unit of time"
            raise Fault(InvalidValue, self, "a period of dates needs rows that have dates", hint)
        period = Exclusion(
            name="", description=self.description, location=self.location, start=start, end=end
        )
        draft.declare("exclusions", period, self)
