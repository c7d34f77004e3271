"""Pictures of a spec: its variables, causal edges and laws. With `laws=False`, the causal graph alone."""

from kiteprior.language.drawing.notations import to_dot, to_mermaid
from kiteprior.language.drawing.svg import to_svg

__all__ = ["to_dot", "to_mermaid", "to_svg"]
