"""Events that only a descriptor, or only the causal graph, can reveal.

Time is cut into spells. In each, some sensors chosen at random read high, and that choice decides whether the
event holds in the next spell. Every sensor and every pair is chosen equally often, and a spell is as likely
to end at any row, so a model that cannot tell the sensors apart has nothing to go on: its h-AUROC is 0.5.
"""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Literal

import numpy as np
import pandas as pd

from kiteprior.errors import ConfigError
from kiteprior.language.spec import Spec
from kiteprior.simulation.plant import SimulatedPlant, drift, generator, timed_table

Graph = Literal["true", "shuffled", "dense"]

_SENSORS = tuple(f"sensor{number}" for number in range(1, 9))
_TELLING_SENSORS = 2
_MEAN_SPELL = 16

_SPEC = """\
# Simulated: {summary}
plant {name}
time time
step 1 min
context 64 min
horizon 8 min

label tripped
event trip = tripped == 1

{declarations}
"""


def _choose(rng: np.random.Generator, lengths: np.ndarray, raised_at_once: int) -> list[list[int]]:
    """The sensors that read high in each spell, leaning towards those that have done so least.

    Unequal totals would give each sensor its own mean and spread, by which a model could name it.
    """
    totals, chosen = np.zeros(len(_SENSORS)), []
    for length in lengths:
        raised = np.argsort(rng.normal(totals, 2 * _MEAN_SPELL))[:raised_at_once]
        totals[raised] += length
        chosen.append(raised.tolist())
    return chosen


def _spells(
    rng: np.random.Generator, rows: int, raised_at_once: int, is_telling: Callable[[list[int]], bool]
) -> pd.DataFrame:
    spell = np.cumsum(rng.random(rows) < 1 / _MEAN_SPELL) + 1
    chosen = _choose(rng, np.bincount(spell), raised_at_once)
    heights = rng.uniform(1.7, 2.7, len(chosen))
    columns = {}
    for index, name in enumerate(_SENSORS):
        rise = heights * [index in raised for raised in chosen]
        columns[name] = 10 + rise[spell] + drift(rng, rows, 0.3, 2) + drift(rng, rows, 0.1, 100)
    columns["tripped"] = np.array([is_telling(raised) for raised in chosen], dtype=int)[spell - 1]
    return timed_table(columns, "1min")


def descriptor_plant(seed: int = 0, rows: int = 8000) -> SimulatedPlant:
    """A trip follows a high temperature, never a high pressure. The two kinds of sensor read alike."""
    table = _spells(generator(seed, rows), rows, 1, lambda raised: raised[0] < _TELLING_SENSORS)
    declarations = [
        f"var {', '.join(_SENSORS[:_TELLING_SENSORS])} : temperature [degC]",
        f"var {', '.join(_SENSORS[_TELLING_SENSORS:])} : pressure [bar]",
    ]
    summary = "only its kind says whether a sensor's high reading matters."
    return SimulatedPlant(
        _SPEC.format(summary=summary, name="kinds", declarations="\n".join(declarations)), table
    )


def _ring(names: Sequence[str]) -> list[tuple[str, ...]]:
    return [(names[index - 1], name) for index, name in enumerate(names)]


def graph_plant(seed: int = 0, rows: int = 8000, graph: Graph = "true") -> SimulatedPlant:
    """A trip follows when two sensors joined by an edge read high together. `graph` changes the spec only.

    The true graph is a ring, so a sensor's number of edges says nothing either.
    """
    rng = generator(seed, rows)
    table = _spells(rng, rows, 2, lambda raised: abs(raised[0] - raised[1]) in (1, len(_SENSORS) - 1))
    graphs: dict[str, Sequence[tuple[str, ...]]] = {
        "true": _ring(_SENSORS),
        "shuffled": _ring(rng.permutation(_SENSORS).tolist()),
        "dense": list(permutations(_SENSORS, 2)),
    }
    if graph not in graphs:
        raise ConfigError(f"there is no graph called {graph!r}", f"choose from {', '.join(graphs)}")
    declarations = [
        f"var {', '.join(_SENSORS)} : pressure [bar]",
        *(f"cause {source} -> {target} after 1 min" for source, target in graphs[graph]),
    ]
    summary = "only the graph says whether two high readings matter."
    return SimulatedPlant(
        _SPEC.format(summary=summary, name="ring", declarations="\n".join(declarations)), table
    )


def graph_overlap(first: Spec, second: Spec) -> float:
    """γ: the directed edges that two specs share, over those that either has. 1 if neither has any."""
    ours, theirs = ({(edge.source, edge.target) for edge in spec.edges} for spec in (first, second))
    return len(ours & theirs) / len(ours | theirs) if ours | theirs else 1.0
