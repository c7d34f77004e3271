"""The check that no loop of causes is instantaneous."""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from kiteprior.language.faults import Report
from kiteprior.language.rules.physics import CausalLoop
from kiteprior.language.spec import Edge

_EDGES_SHOWN = 8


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
