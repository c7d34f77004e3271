"""Flows that add up: to nothing at a junction, or to the change in a store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kiteprior.drafting.suggesting import terms
from kiteprior.drafting.suggesting.groupings import pooled
from kiteprior.drafting.suggesting.laws import held_out_text
from kiteprior.drafting.suggesting.proposals import Proposal, Section
from kiteprior.drafting.suggesting.quantities import flow_dimension, is_external, is_store, is_unitless
from kiteprior.drafting.suggesting.ranking import Ranking
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.relations import Relation
from kiteprior.drafting.suggesting.selection import Search
from kiteprior.drafting.suggesting.spelling import quantity, rounded_up
from kiteprior.drafting.suggesting.terms import Form
from kiteprior.drafting.suggesting.tolerances import Tolerances
from kiteprior.drafting.suggesting.trials import attempt, slopes
from kiteprior.drafting.text import NamePool
from kiteprior.language.spec import Period, Unit, Variable
from kiteprior.language.units import parse_unit

_ROUGHEST = 0.55
_MOST_TERMS = 8
# How far from equal the flows' factors may be. Where a store is read once a step, its change blurs them.
_AT_A_JUNCTION, _AT_A_STORE = 0.05, 0.25


class StoreBalance(NamedTuple):
    proposal: Proposal
    flows: list[str]
    stores: list[str]


class Balances:
    def __init__(
        self, readings: Readings, tolerances: Tolerances, periods: Sequence[Period], names: NamePool
    ) -> None:
        self._readings, self._tolerances, self._names = readings, tolerances, names
        variables = [readings.variables[name] for name in readings.moving]
        self.stores = [
            each.name for each in variables if is_store(each) and not (each.known or is_external(each))
        ]
        flows = [terms.mean_over_step(readings.spec, each) for each in variables if flow_dimension(each)]
        self._ranking = Ranking(
            readings, [*flows, *map(terms.rate, self.stores)] if flows and self.stores else []
        )
        self._clocks = [terms.clock(period) for period in periods]

    def at_junction(self, relation: Relation, law: Proposal) -> Proposal | None:
        """The law as a balance, if it says that some flows add up to the others."""
        trial, variables = relation.trial, self._readings.variables
        flows = [variables[name] for name in (*trial.target.sensors, *trial.sensors)]
        kinds = {(flow_dimension(flow), flow.counter) for flow in flows}
        plain = all(term.form is Form.READING for term in trial.terms) and not (
            trial.grouping.clause or trial.grouping.guard
        )
        if len(flows) < 3 or not plain or len(kinds) > 1 or not flow_dimension(flows[0]):
            return None
        factors = {term.text: -slope for term, slope in slopes(self._readings, trial).items()}
        if any(abs(abs(factor) - 1) > _AT_A_JUNCTION for factor in factors.values()):
            return None
        unit, per_reading = self._flow_unit(flows[0])
        name = self._names.new(f"{flows[0].name}_balance")
        evidence = f"These flows add up, though the data cannot say which side is in. {law.evidence}"
        statement = _statement(name, {flows[0].name: 1.0} | factors, ["fit()"], [])
        as_flow = law.unit.scale * per_reading / unit.scale
        within = rounded_up(law.within * as_flow)
        return Proposal(
            Section.BALANCES,
            name,
            statement,
            evidence,
            within,
            unit,
            fallback=law,
            widest=law.widest * as_flow,
        )

    def of_store(self, store: str) -> StoreBalance | None:
        readings, target = self._readings, terms.rate(store)
        usual = attempt(readings, target, [], pooled(readings))
        if usual is None or not (self._ranking.terms and readings.is_usable(target)):
            return None
        search = Search(
            readings,
            self._ranking,
            allowed=lambda term: store not in term.sensors,
            floor=self._tolerances.of_target(target) / 4,
            further=lambda trial, ranked: self._clocks,
            longest_short=_MOST_TERMS,
        )
        # Flows alone come first, or two stores with one demand would explain each other.
        flows_only = replace(search, allowed=lambda term: term.form is not Form.RATE and search.allowed(term))
        relation = Relation(trial := flows_only.grow(usual), usual)
        if relation.roughness > _ROUGHEST and trial.terms:
            relation = Relation(trial := search.grow(trial), usual)
        factors = slopes(readings, trial)
        flows = {term.text: slope for term, slope in factors.items() if term.form is Form.MEAN_OVER_STEP}
        others = {term.sensors[0]: slope for term, slope in factors.items() if term.form is Form.RATE}
        if relation.roughness > _ROUGHEST or not self._add_up(flows) or max(others.values(), default=-1) > 0:
            return None

        # One unit of flow moves the store by this much in a step.
        slope = float(np.median(np.abs(list(flows.values()))))
        unit, _ = self._flow_unit(readings.variables[max(flows, key=lambda flow: flows[flow])])
        as_flow = readings.of(target).spread / slope / unit.scale
        evidence = held_out_text(relation, f"the changes in {store}", 1.25 * trial.error * as_flow, unit)
        if not others:
            evidence += _area_text(readings.variables[store], unit, readings.spec.step / slope)
        name = self._names.new(f"{store}_balance")
        unmetered = f"fit({', '.join(term.text for term in trial.terms if term.form is Form.PERIOD)})"
        statement = _statement(name, flows, [unmetered], [store, *others])
        within = rounded_up(self._tolerances.within(trial) * as_flow)
        proposal = Proposal(Section.BALANCES, name, statement, evidence, within, unit)
        return StoreBalance(proposal, list(flows), [store, *others])

    def _add_up(self, flows: Mapping[str, float]) -> bool:
        variables = [self._readings.variables[name] for name in flows]
        if len({flow_dimension(each) for each in variables}) != 1:
            return False
        sizes = np.abs(list(flows.values()))
        # With no unit to go by, one signal that another adds up is not yet a flow.
        is_known = len(flows) > 1 or not is_unitless(variables[0])
        return is_known and bool(np.all(np.abs(sizes / np.median(sizes) - 1) <= _AT_A_STORE))

    def _flow_unit(self, flow: Variable) -> tuple[Unit, float]:
        """Its unit as a flow, and what turns one of its readings into a flow."""
        spec = self._readings.spec
        if not flow.counter or spec.counted:
            return flow.unit, 1.0
        return parse_unit(f"{flow.unit.text or 1}/h"), 1 / spec.step


def _statement(name: str, flows: Mapping[str, float], unmetered: list[str], stores: Sequence[str]) -> str:
    sides = {
        "inflow": [flow for flow, factor in flows.items() if factor > 0],
        "outflow": [flow for flow, factor in flows.items() if factor < 0] + unmetered,
        "storage": [f"fit({', '.join(stores)})"] if stores else [],
    }
    lines = [f"  {side} {', '.join(items)}" for side, items in sides.items() if items]
    return "\n".join([f"conserve {name} {{", *lines, "}"])


def _area_text(store: Variable, flow: Unit, capacity: float) -> str:
    is_tank = (store.unit.dimension, flow.dimension) == (
        parse_unit("m").dimension,
        parse_unit("L/s").dimension,
    )
    return f" The tank's area comes out as {quantity(capacity, parse_unit('m2'), 3)}." if is_tank else ""
