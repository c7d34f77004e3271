"""Which laws can raise an alarm, as far as the spec alone tells."""

from kiteprior.language.expressions import Reading, expressions_in, walk
from kiteprior.language.functions import Beyond, beyond
from kiteprior.language.spec import Constraint, Equation, Spec


def lone_external(spec: Spec, law: Constraint) -> str | None:
    """The `external` variable that a law holds to its usual level, with no other sensor to judge it by."""
    external = {each.name for each in spec.variables if each.external}
    if not external or not isinstance(law, Equation) or law.limit is not None:
        return None
    nodes = [node for each in expressions_in((law.terms, law.regressors, law.curves)) for node in walk(each)]
    read = {node.name for node in nodes if isinstance(node, Reading)}
    if len(read) == 1 and read <= external and Beyond.FLEET not in map(beyond, nodes):
        return read.pop()
    return None


def is_silent(spec: Spec, law: Constraint) -> bool:
    """It is worked out and shown, but raises no alarm."""
    return law.priority == "none" or lone_external(spec, law) is not None
