"""A relation as a `law`, with its evidence in words."""

from dataclasses import replace

import numpy as np

from kiteprior.drafting.suggesting.proposals import Proposal, Section
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.relations import Relation
from kiteprior.drafting.suggesting.spelling import (
    figure,
    percentage,
    quantity,
    rounded_up,
    unit_of_departures,
)
from kiteprior.drafting.suggesting.terms import Form, Term, reading
from kiteprior.drafting.suggesting.tolerances import Tolerances, wandering
from kiteprior.drafting.suggesting.trials import Trial, contributions, slopes
from kiteprior.drafting.text import NamePool
from kiteprior.language.spec import Unit, Variable

_SIGMA_PER_MEAN_SIZE = 1.25
_DRIFT = 0.02  # Of a reading.


class LawWriter:
    def __init__(self, readings: Readings, tolerances: Tolerances, names: NamePool) -> None:
        self._readings, self._tolerances, self._names = readings, tolerances, names

    def level(self, relation: Relation) -> Proposal | None:
        """If it is refused, a steady sensor is still held to its usual level."""
        trial, variable = relation.trial, self._variable(relation.trial)
        usual = self.usual(variable, relation.usual) if self._tolerances.is_steady(variable.name) else None
        if trial is relation.usual:
            return usual
        order = np.argsort(contributions(self._readings, trial))[::-1]
        leading = [_subject(trial.terms[place]) for place in order] or [*trial.grouping.sensors, "series"]
        name = self._names.new(f"{variable.name}_by_{leading[0]}")
        return replace(self._law(Section.RELATIONS, name, relation), fallback=usual)

    def change(self, relation: Relation) -> Proposal:
        name = self._names.new(f"{self._variable(relation.trial).name}_change")
        return self._law(Section.CHANGES, name, relation)

    def usual(self, variable: Variable, trial: Trial | None) -> Proposal:
        """`trial` is None for a sensor that never moves, or that has few readings."""
        values = self._readings.declared(variable.name)
        low, high = np.nanquantile(values, [0.005, 0.995], method="nearest")
        if low == high:
            low, high = np.nanmin(values), np.nanmax(values)
        within = self._tolerances.count_of(variable.name)
        digits = int(np.clip(np.log10(max(abs(low), abs(high), within) / max(high - low, within)), 0, 8)) + 3
        evidence = f"It reads {figure(low, digits)} to {quantity(high, variable.unit, digits)}."
        if low == high:
            evidence = f"It always reads {quantity(high, variable.unit, 6)}: stuck, or not in use?"
        elif trial is None:
            within = max(within, high - low)
            evidence += " It has too few readings to say more."
        else:
            within = self._in_unit(trial, self._tolerances.within(trial))
            if self._in_unit(trial, wandering(self._readings, trial)) > self._tolerances.count_of(
                variable.name
            ):
                evidence += " Its level wanders, so `within` is wide. Narrow it if you know its bounds."
        if (
            self._readings.history.is_brief
            and low < high
            and within < (drift := _DRIFT * abs(low + high) / 2)
        ):
            within = drift
            evidence += f" Less than a day cannot show how it drifts, so `within` is {_DRIFT:.0%} of that."
        name = self._names.new(f"{variable.name}_usual")
        statement = f"law {name}: {variable.name} = fit()"
        return Proposal(
            Section.LEVELS, name, statement, evidence, rounded_up(within), unit_of_departures(variable.unit)
        )

    def _law(self, section: Section, name: str, relation: Relation) -> Proposal:
        trial, grouping = relation.trial, relation.trial.grouping
        variable = self._variable(trial)
        unit = unit_of_departures(variable.unit)
        right = ", ".join(term.text for term in trial.terms)
        right = right if [term.form for term in trial.terms] == [Form.CURVE] else f"fit({right})"
        statement = f"law {name}: {variable.name} = {right}" + f" per {grouping.clause}" * bool(
            grouping.clause
        )
        statement += f" when {grouping.guard}" * bool(grouping.guard)
        scatter = self._in_unit(trial, _SIGMA_PER_MEAN_SIZE * relation.error)
        evidence = [held_out_text(relation, f"the variance of {variable.name}", scatter, unit)]
        evidence += self._slopes_text(trial) if section is Section.RELATIONS else []
        if wandering(self._readings, trial) > trial.error:
            evidence += ["What it leaves wanders, so `within` is wide."]
        evidence += [
            f"The data cannot tell {term.text} from {twin.text} here." for term, twin in relation.twins
        ]
        within = rounded_up(
            max(
                self._in_unit(trial, self._tolerances.within(trial)), self._tolerances.material(variable.name)
            )
        )
        needs = (grouping.declaration,) if grouping.declaration else ()
        widest = self._tolerances.widest(variable.name)
        return Proposal(section, name, statement, " ".join(evidence), within, unit, needs, widest=widest)

    def _slopes_text(self, trial: Trial) -> list[str]:
        """Only where each factor has a plain meaning: so much of the target for one unit of a sensor."""
        plain = (Form.READING, Form.LAG, Form.MEAN, Form.PEERS)
        if trial.grouping.clause or any(term.form not in plain for term in trial.terms):
            return []
        own, variables = self._variable(trial).unit.scale, self._readings.variables
        factors = [
            figure(slope * variables[term.sensors[0]].unit.scale / own, 3)
            for term, slope in slopes(self._readings, trial).items()
        ]
        return [f"Factor{'s' * (len(factors) > 1)}: {', '.join(factors)}."]

    def _variable(self, trial: Trial) -> Variable:
        return self._readings.variables[trial.target.sensors[0]]

    def _in_unit(self, trial: Trial, spreads: float) -> float:
        variable = self._variable(trial)
        return spreads * self._readings.of(reading(variable.name)).spread / variable.unit.scale


def held_out_text(relation: Relation, subject: str, scatter: float, unit: Unit) -> str:
    share = percentage(max(1 - relation.roughness**2, 0.0))
    left = "only rounding" if relation.roughness < 1e-6 else f"±{quantity(scatter, unit, 2)}"
    return f"Explains {share} of {subject} on held-out rows, and leaves {left}."


def _subject(term: Term) -> str:
    return "peers" if term.form is Form.PEERS else term.sensors[0] if term.sensors else term.text
