"""From a spec, and data if there is any, to the tensors and their manifest."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.events import event_matrix
from kiteprior.compiler.folder import Compiled, checksum, require_replaceable, save_compiled
from kiteprior.compiler.manifest import describe_data, describe_spec, describe_tensors
from kiteprior.compiler.state import FittedState
from kiteprior.compiler.tensors import static_tensors
from kiteprior.compiler.transform import transform
from kiteprior.data.series import Dataset, Note, Span
from kiteprior.errors import ConfigError, DataError
from kiteprior.language import load_spec
from kiteprior.language.spec import Spec

if TYPE_CHECKING:
    from kiteprior.data.loading import DataSource, EventLog


def compile_spec(
    spec: Spec | str | Path,
    data: "DataSource | None" = None,
    out: str | Path | None = None,
    *,
    events: "EventLog | None" = None,
    normal: "DataSource | None" = None,
    unfailed: "DataSource | None" = None,
    split: str | None = None,
) -> Compiled:
    """Compile a spec, and write the folder `out` if one is given.

    With data, every row is transformed, but only the part that `train` would fit on is learned from.
    """
    spec = spec if isinstance(spec, Spec) else load_spec(spec)
    if out is not None:
        require_replaceable(Path(out))
    manifest, tensors = describe_spec(spec), dict(vars(static_tensors(spec)))
    if any(source is not None for source in (data, normal, unfailed)):
        from kiteprior.compiler.fitting import fit_state
        from kiteprior.data.loading import load_dataset

        sources = () if data is None else data
        dataset = load_dataset(spec, sources, events=events, normal=normal, unfailed=unfailed)
        spans, split_notes = _fit_spans(spec, dataset, split)
        state = fit_state(spec, dataset, spans)
        manifest["data"] = describe_data(dataset, spans, state, [*dataset.notes, *split_notes])
        tensors |= _row_tensors(spec, state, dataset)
    elif events is not None or split is not None:
        raise ConfigError("an event log or a split needs data", "add --data")
    manifest |= {"tensors": describe_tensors(tensors), "tensors_sha256": checksum(tensors)}
    compiled = Compiled(manifest, tensors)
    if out is not None:
        save_compiled(compiled, Path(out))
    return compiled


def _fit_spans(spec: Spec, dataset: Dataset, override: str | None) -> tuple[tuple[Span, ...], list[Note]]:
    from kiteprior.data.splits.choice import choose_split

    events = [event_matrix(spec, series).astype(np.float64) for series in dataset.series]
    try:
        return choose_split(spec, dataset, events, override).fit, []
    except DataError as error:
        if override is not None:
            raise
        message = f"fitted on all rows, because the data cannot be split for training: {error.message}"
        whole = tuple(Span(index, 0, len(series)) for index, series in enumerate(dataset.series))
        return whole, [Note("unsplit", message, warning=True)]


def _row_tensors(spec: Spec, state: FittedState, dataset: Dataset) -> dict[str, NDArray[Any]]:
    parts = [
        {name: tensor[: len(series)] for name, tensor in vars(transform(spec, state, series)).items()}
        for series in dataset.series
    ]
    # safetensors writes the bytes as they lie, so a column-major table would come back scrambled.
    return {name: np.ascontiguousarray(np.concatenate([part[name] for part in parts])) for name in parts[0]}
