import numpy as np
import pytest

from kiteprior.data.series import Series
from kiteprior.language import parse_spec

MONDAY = 1709510400.0  # 2024-03-04 00:00


@pytest.fixture
def plant():
    """An hourly spec from its statements, and a series from columns named after its declarations."""

    def build(statements, options=None, **columns):
        spec = parse_spec(f"plant p\ntime t\nstep 1 h\ncontext 8 h\nhorizon 2 h\n{statements}\n")
        rows = len(next(iter(columns.values())))

        def table(declared):
            found = [columns.get(each.name, [np.nan] * rows) for each in declared]
            return np.array(found, dtype=float).reshape(-1, rows).T

        values = table(spec.variables)
        fields = {"start": MONDAY, "observed": ~np.isnan(values).all(axis=1), **(options or {})}
        return spec, Series(name="s", step=3600.0, values=values, labels=table(spec.labels), **fields)

    return build
