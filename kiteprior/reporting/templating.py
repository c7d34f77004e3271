"""How the pages in `templates` are filled in. Whatever they are given is escaped."""

import jinja2

from kiteprior.reporting.shapes import RISK_COLOURS, WIDTH


def template(name: str, **names: object) -> jinja2.Template:
    """The `names` reach its macros too."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda value, style=".3f": "–" if value is None else format(value, style)
    environment.globals.update(names, WIDTH=WIDTH, RISK_COLOURS=RISK_COLOURS)
    return environment.get_template(name)
