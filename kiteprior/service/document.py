"""A YAML file held to a schema, with errors that name the line and the setting.

They never repeat a free text from the file, since that may be a secret.
"""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jsonschema
import yaml

from kiteprior.errors import ConfigError

Place = tuple[str | int, ...]
_MERGE, _NULL = "tag:yaml.org,2002:merge", "tag:yaml.org,2002:null"
_TYPES = {
    "object": "settings, one to a line as in `name: value`",
    "array": "a list, as in [a, b]",
    "string": "a text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
_BOUNDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "above"}


class Document:
    def __init__(self, path: Path, schema: Mapping[str, Any]) -> None:
        self._path = path
        self._lines: dict[Place, int] = {}
        self._problems: list[tuple[int, str]] = []
        try:
            self._loader = yaml.SafeLoader(path.read_bytes())
            root = self._loader.get_single_node()
            self.values = self._read(root, schema, ()) if root else {}
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            raise ConfigError(
                f"{path}{line}: not valid YAML: {', '.join(filter(None, [error.context, error.problem]))}",
                "indent with spaces, and put 'single quotes' around a text that holds * : # or \\",
            ) from None
        except yaml.YAMLError:
            raise ConfigError(f"{path} is not text in UTF-8", "save it as UTF-8") from None
        except RecursionError:
            raise ConfigError(f"{path} is nested too deeply, or holds itself") from None
        for fault in jsonschema.Draft202012Validator(schema).iter_errors(self.values):
            for place, problem in _explained(fault):
                self.object_to(place, problem)

    def object_to(self, place: Place, problem: str) -> None:
        line = next((self._lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in self._lines), 1)
        name = ".".join(part for part in place if isinstance(part, str)) or "the file"
        self._problems.append((line, f"{self._path}:{line}: {name}{' ' * (problem[0] != ':')}{problem}"))

    def require_sound(self, hint: str) -> None:
        if problems := [text for _, text in sorted(set(self._problems))]:
            heading = [f"{self._path} has {len(problems)} mistakes:"] * (len(problems) > 1)
            raise ConfigError("\n  ".join([*heading, *problems]), hint)

    def _read(self, node: yaml.Node, schema: Mapping[str, Any], place: Place) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self._settings(node, schema, place)
        if isinstance(node, yaml.SequenceNode):
            self._lines |= {(*place, at): each.start_mark.line + 1 for at, each in enumerate(node.value)}
            return [
                self._read(each, schema.get("items", {}), (*place, at)) for at, each in enumerate(node.value)
            ]
        if node.tag == _NULL and schema.get("type") == "object":
            return {}  # All its lines are commented out.
        # Where a text is due, `007` and `no` are names; and `1:30` is never ninety.
        if schema.get("type") == "string" or ":" in node.value:
            return node.value
        try:
            return self._loader.construct_object(node)
        except ValueError:  # A date that does not exist.
            return node.value

    def _settings(self, node: yaml.MappingNode, schema: Mapping[str, Any], place: Place) -> dict[str, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a name is expected here", problem_mark=key.start_mark)
            if key.value in seen and key.tag != _MERGE:
                self._lines[*place, key.value] = key.start_mark.line + 1
                self.object_to((*place, key.value), "is given twice")
            seen.add(key.value)
        # Merging changes a node, and an alias may bring this one again.
        merged = _copied(node)
        self._loader.flatten_mapping(merged)
        values, others = {}, schema.get("additionalProperties", {})
        for key, value in merged.value:
            self._lines[*place, key.value] = key.start_mark.line + 1
            own = schema.get("properties", {}).get(key.value, others)
            values[key.value] = None if own is False else self._read(value, own, (*place, key.value))
        return values


def _copied(node: Any) -> Any:
    """With the nodes that it merges."""
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, list(map(_copied, node.value)), node.start_mark)
    if isinstance(node, yaml.MappingNode):
        pairs = [(key, _copied(value) if key.tag == _MERGE else value) for key, value in node.value]
        return yaml.MappingNode(node.tag, pairs, node.start_mark)
    return node


def _explained(error: jsonschema.ValidationError) -> Iterator[tuple[Place, str]]:
    place, rule = tuple(error.absolute_path), str(error.validator)
    schema: Any = error.schema
    given: Any = error.instance
    wanted: Any = error.validator_value
    if rule == "additionalProperties":
        for name in given.keys() - schema["properties"].keys():
            nearest = difflib.get_close_matches(name.lower(), schema["properties"], n=1)
            advice = (
                f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(schema['properties'])}"
            )
            yield (*place, name), f"is not a setting; {advice}"
    elif rule == "required":
        yield from ((place, f"needs `{name}`") for name in wanted if name not in given)
    elif "propertyNames" in error.schema_path:
        yield (*place, given), f"must be {schema['title']}"
    elif rule in ("minLength", "minItems", "minProperties"):
        yield place, "is empty"
    elif rule == "enum":
        yield place, f"must be one of {', '.join(map(str, wanted))}"
    elif rule in _BOUNDS:
        yield place, f"must be {_BOUNDS[rule]} {wanted:,}"
    elif (
        rule == "type"
        and "title" not in schema
        and (kinds := [wanted] if isinstance(wanted, str) else wanted)
    ):
        yield place, f"must be {' or '.join(_TYPES.get(kind, kind) for kind in kinds)}"
    else:
        yield (
            place,
            f"must be {schema['title'] if place else _TYPES['object']}"
            if "title" in schema
            else "is not valid",
        )
