"""A spec with suggested laws only, for any normal series, and a monitor trained under it."""

import re
from collections.abc import Sequence

from kiteprior.data.registry import spec_path
from kiteprior.data.series import Dataset, Series, Span, Split
from kiteprior.drafting.suggesting.suggestion import suggest
from kiteprior.language import analyse, parse_spec
from kiteprior.language.spec import Spec
from kiteprior.language.syntax.statement import Statement

_OF_THE_TABLE = {"plant", "time", "series", "columns", "step", "context", "horizon", "label", "event", "var"}
_BOUNDS = re.compile(r" (range|warn)( -?[\d.]*\d)? \.\.( -?[\d.]*\d)?")


def bare_spec(name: str) -> Spec:
    """A shipped spec without its physics and bounds: only the columns and their units are left."""
    analysis = analyse(spec_path(name).read_text(encoding="utf-8"))
    tree = analysis.trees[analysis.path]
    kept = (each for each in tree.root.all(Statement) if each.kind in _OF_THE_TABLE)
    lines = [tree.source.text[each.first.start : each.last.end] for each in kept]
    return parse_spec(_BOUNDS.sub("", "\n".join(lines) + "\n"), f"{name}.prior")


def whole(series: Sequence[Series]) -> tuple[Span, ...]:
    return tuple(Span(index, 0, len(each)) for index, each in enumerate(series))


def suggested_spec(bare: Spec, normal: Sequence[Series]) -> Spec:
    """`suggest` learns from every row of `normal`, and sees no other."""
    spans = whole(normal)
    return suggest(bare, Dataset(tuple(normal), split=Split(spans, spans, (), ()))).spec
