"""All that can be at fault, as far as the spec alone tells: the parts, and then the variables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kiteprior.data.series import BoolArray
from kiteprior.language.expressions import readings
from kiteprior.language.spec import Equation, Spec
from kiteprior.monitoring.priors import Watched


@dataclass(frozen=True, eq=False)
class Suspect:
    name: str
    # The priors that its failure can break, each with the sign of the residual, or 0 if that is not known.
    breaks: Mapping[str, int]
    variables: frozenset[str]  # Where it lies in the causal graph.
    column: int | None = None  # In the values. A part has none.


def suspects_of(spec: Spec, priors: Sequence[Watched]) -> list[Suspect]:
    laws = {prior.name: prior.subject for prior in priors}
    found = []
    for part in spec.parts:
        breaks, measured = {}, set[str]()
        for symptom in part.symptoms:
            if isinstance(law := laws.get(symptom.law), Equation):
                breaks[law.name] = symptom.direction * law.measured.sign
                measured.update(readings(law.measured.value))
            elif law:
                breaks[law.name] = 0
        found.append(Suspect(part.name, breaks, frozenset(measured)))
    readers: dict[str, dict[str, int]] = defaultdict(dict)
    for prior in priors:
        for sensor in prior.sensors:
            readers[sensor][prior.name] = 0
    return found + [
        Suspect(variable.name, readers[variable.name], frozenset([variable.name]), column)
        for column, variable in enumerate(spec.variables)
    ]


def precedence(spec: Spec, suspects: Sequence[Suspect]) -> BoolArray:
    """[a, b] is true where fewer `cause` edges lead from a to b than back, so that loops count too."""
    import networkx as nx  # Slow to load, and `check` runs the engine without it.

    graph = nx.DiGraph((edge.source, edge.target) for edge in spec.edges)
    holders = defaultdict(list)
    for place, suspect in enumerate(suspects):
        for name in suspect.variables:
            holders[name].append(place)
    steps = np.full((len(suspects), len(suspects)), np.inf, np.float32)
    for source, lengths in nx.all_pairs_shortest_path_length(graph):
        for target, length in lengths.items():
            pairs = np.ix_(holders[source], holders[target])
            steps[pairs] = np.minimum(steps[pairs], length)
    return steps < steps.T
