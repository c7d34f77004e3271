"""Checks every statement and gathers the results into a Spec."""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from kiteprior.language.checker.draft import Checked, Draft
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.symbols import SymbolTable
from kiteprior.language.faults import Report
from kiteprior.language.rules.physics import CausalLoop
from kiteprior.language.rules.plant import Plant
from kiteprior.language.rules.structure import MissingStatement
from kiteprior.language.spec import Edge, Location, Spec
from kiteprior.language.statements.catalogue import EXAMPLES, STAGES, STATEMENTS
from kiteprior.language.statements.part import component_parts
from kiteprior.language.statements.plant import PlantStatement
from kiteprior.language.syntax.statement import Broken, Statement
from kiteprior.language.syntax.tree import Source

_EDGES_SHOWN = 8

_STAGE_OF = {statement.kind: index for index, stage in enumerate(STAGES) for statement in stage}
_REQUIRED = [word for word, statement in STATEMENTS.items() if statement.required]


def check_plant(statements: list[Statement], table: SymbolTable, source: Source, report: Report) -> Plant:
    whole = not report.has_errors and any(isinstance(one, PlantStatement) for one in statements)
    repeated = set(report.refuse_repeats(one for one in statements if one.single))
    checked = [one for one in statements if isinstance(one, Checked) and one not in repeated]
    draft = Draft(Formulas(table, report))
    for statement in sorted(checked, key=lambda one: _STAGE_OF[one.kind]):
        report.attempt(statement.check, draft)
    _check_loops(draft.edges, report)
    draft.declarations["parts"] += component_parts(draft)
    declared: dict[str, Any] = {field: tuple(found) for field, found in draft.declarations.items()}
    spec = Spec(**draft.settings | declared, edges=_edges(draft))
    settings: dict[str, Statement] = {one.kind: one for one in checked if one.single}
    return Plant(spec, source, whole, draft.causes, settings, draft.formulas, draft.origins)


def _edges(draft: Draft) -> tuple[Edge, ...]:
    """Each edge once, in the order of the variables, whatever the order of the `cause` lines."""
    rank = {variable.name: index for index, variable in enumerate(draft.declarations["variables"])}
    edges = dict.fromkeys(draft.edges)
    return tuple(sorted(edges, key=lambda edge: (rank[edge.source], rank[edge.target], edge.lag)))


def is_library(statements: list[Statement]) -> bool:
    return all(one.in_library for one in statements) and not all(
        isinstance(one, Broken) for one in statements
    )


def report_missing(statements: list[Statement], start: Location, report: Report) -> None:
    present = {statement.kind for statement in statements}
    meant = " ".join(
        report.suggest(one.first.text, _REQUIRED) for one in statements if isinstance(one, Broken)
    )
    if absent := [word for word in _REQUIRED if word not in present and f"`{word}`" not in meant]:
        listed = ", ".join(f"`{word}`" for word in absent)
        hint = f"add{' each, starting with' * (len(absent) > 1)} a line such as: {EXAMPLES[absent[0]]}"
        report.add(MissingStatement, start, f"the spec has no {listed}", hint)


def _check_loops(edges: list[Edge], report: Report) -> None:
    instant = {(edge.source, edge.target): edge for edge in edges if edge.lag == 0}
    sorter = TopologicalSorter[str]()
    for source, target in instant:
        sorter.add(target, source)
    try:
        sorter.prepare()
    except CycleError:
        _report_loops(instant, report)


def _report_loops(edges: dict[tuple[str, str], Edge], report: Report) -> None:
    """One shortest loop for each tangle, through the edge that was written last."""
    import networkx  # Slower to import than a whole lint, so a sound graph does without it.

    graph = networkx.DiGraph(list(edges))
    tangles = {
        name: index
        for index, names in enumerate(networkx.strongly_connected_components(graph))
        for name in names
    }
    closing = {
        tangles[source]: (source, target) for source, target in edges if tangles[source] == tangles[target]
    }
    graph.remove_edges_from(
        [(source, target) for source, target in edges if tangles[source] != tangles[target]]
    )
    for source, target in closing.values():
        loop = [*networkx.shortest_path(graph, target, source), target]
        here = edges[source, target].location
        others = [edges[pair] for pair in pairwise(loop) if edges[pair].location != here][:_EDGES_SHOWN]
        report.add(
            CausalLoop,
            here,
            f"these causes form a loop with no lag: {' -> '.join(loop)}",
            "feedback takes time: give one edge a lag with `after`",
            [(edge.location, f"{edge.source} -> {edge.target}") for edge in others],
        )
