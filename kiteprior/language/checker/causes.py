"""Causal edges, and the check that no loop is instantaneous."""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from kiteprior.language import limits
from kiteprior.language.checker import terms
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.faults import AlreadyReported, Fault, Report
from kiteprior.language.rules.names import MisusedName
from kiteprior.language.rules.physics import CausalLoop
from kiteprior.language.rules.structure import LimitExceeded
from kiteprior.language.spec import Edge
from kiteprior.language.syntax.tree import Node

_EDGES_SHOWN = 8


def check_cause(statement: Node, formulas: Formulas, room: int) -> list[Edge]:
    attempt, after = formulas.report.attempt, statement.find("after")
    # A delay shorter than a step still puts the cause before its effect.
    lag = attempt(lambda: formulas.steps(after.nodes[0], "`after`", least=0, round_up=True)) if after else 0
    stages = [
        [attempt(_variable, node, formulas) for node in names.nodes] for names in statement.all("names")
    ]
    if sum(len(sources) * len(targets) for sources, targets in pairwise(stages)) > room:
        message = f"the graph has more than {limits.EDGES:,} edges"
        raise Fault(LimitExceeded, statement, message, "keep to direct causes")
    if lag is None:
        raise AlreadyReported
    location = statement.outermost.location
    return [
        Edge(source, target, lag, location)
        for sources, targets in pairwise(stages)
        for source in sources
        for target in targets
        if source and target
    ]


def _variable(node: Node, formulas: Formulas) -> str:
    symbol = formulas.symbol(node) if node.kind == "name" else None
    if symbol and symbol.kind == "var":
        return symbol.name
    if symbol and symbol.kind == "label":
        terms.unlabelled(formulas.value(node))
    related = [(symbol.token, f"declared with `{symbol.kind}`")] if symbol else []
    raise Fault(MisusedName, node, f"`{node.text}` is not a variable", "an edge joins two variables", related)


def check_loops(edges: list[Edge], report: Report) -> None:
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
