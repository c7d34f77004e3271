"""What is said of one source, on the command line or in a file. Secrets are named here, never held."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import jsonschema
import yaml

from kiteprior.data.names import nearest_names
from kiteprior.data.notes import quoted
from kiteprior.data.sources.addresses import PASSWORD_VARIABLE, Address, parse_address
from kiteprior.data.sources.text import require_encoding
from kiteprior.errors import ConfigError

Kind = Literal["file", "mqtt", "opcua", "sql"]

_SCHEMES: dict[str, Kind] = {"mqtt": "mqtt", "mqtts": "mqtt", "opc.tcp": "opcua"}
_NOUNS = {"file": "a file", "mqtt": "a broker", "opcua": "an OPC UA server", "sql": "a database"}
_PATHS = ("file", "ca_file", "certificate", "key", "server_certificate")
_TEXT = {"type": "string", "minLength": 1}
_VARIABLE = {"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"}
_NODES = {"type": "object", "additionalProperties": _TEXT}
_SERVER = {"url": _TEXT, "url_env": _VARIABLE, "username": _TEXT, "password_env": _VARIABLE}
_IDENTITY = {"certificate": _TEXT, "key": _TEXT}
_KEYS: dict[Kind, dict[str, Any]] = {
    "file": {"file": _TEXT, "encoding": _TEXT},
    "mqtt": {
        **_SERVER,
        **_IDENTITY,
        "ca_file": _TEXT,
        "client_id": _TEXT,
        "mqtt_version": {"enum": [5, "5", "3.1.1"]},
        "clock": {"enum": ["message", "arrival"]},
    },
    "opcua": {
        **_SERVER,
        **_IDENTITY,
        "server_certificate": _TEXT,
        "under": _TEXT,
        "nodes": {"type": "object", "additionalProperties": {"anyOf": [_TEXT, _NODES]}},
        "wait_seconds": {"type": "number", "minimum": 0},
    },
    "sql": {
        **_SERVER,
        "query": _TEXT,
        "position": _TEXT,
        "poll_seconds": {"type": "number", "exclusiveMinimum": 0},
        "look_back": {"type": "integer", "minimum": 1},
    },
}


def _schema(*kinds: Kind) -> dict[str, Any]:
    """A bare text is the URL, or a file's path."""
    keys = {key: rule for kind in kinds for key, rule in _KEYS[kind].items()}
    return {"type": ["string", "object"], "properties": keys, "additionalProperties": False}


SOURCE_SCHEMA = _schema(*_KEYS)
BROKER_SCHEMA = _schema("mqtt")


@dataclass(frozen=True)
class SourceSettings:
    """docs/sources.md explains each."""

    url: str = field(default="", repr=False)
    file: Path | None = None
    encoding: str | None = None
    username: str | None = None
    password_env: str | None = None
    ca_file: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    server_certificate: Path | None = None
    client_id: str | None = None
    mqtt_version: int | str = 5
    clock: str = "message"
    under: str | None = None
    nodes: Mapping[str, str | Mapping[str, str]] = field(default_factory=dict)
    query: str | None = None
    position: str | None = None
    poll_seconds: float = 2.0
    wait_seconds: float = 2.0
    look_back: int = 10_000
    base: Path = Path()  # What the path of an SQLite database is relative to.

    @property
    def kind(self) -> Kind:
        return "file" if self.file else _SCHEMES.get(self.address.scheme, "sql")

    @property
    def address(self) -> Address:
        """With the login."""
        if address := parse_address(self.url):
            return address.logged_in(
                self.username, self.password_env and _from_environment(self.password_env)
            )
        raise ConfigError(
            "the source's `url` is not a URL",
            "write it as in mqtt://host:1883/topic, opc.tcp://host:4840 or postgresql://user@host/database",
        )

    @property
    def label(self) -> str:
        """Its name in messages."""
        return self.file.name if self.file else str(self.address)

    def endpoint(self, usual_port: int) -> tuple[str, int]:
        try:
            parts = urlsplit(f"//{self.address.rest}")
            if parts.hostname and parts.hostname.encode("idna"):
                return parts.hostname, parts.port or usual_port
        except ValueError:
            pass
        raise ConfigError(
            "the source's URL has no host, or its port is not a number",
            f"write it as in {self.address.scheme}://host:{usual_port}",
        )


def source_settings(said: str | Mapping[str, Any], base: Path = Path()) -> SourceSettings:
    """From a URL, a file's path, or a table of keys. Paths are relative to `base`."""
    if isinstance(said, str):
        said = {"url" if parse_address(said) else "file": said}
    _check_keys(said)
    values: dict[str, Any] = {
        **said,
        **{key: base / Path(said[key]).expanduser() for key in _PATHS if key in said},
    }
    if variable := values.pop("url_env", None):
        values["url"] = _from_environment(variable)
    settings = SourceSettings(**values, base=base)
    if foreign := [key for key in said if key not in _KEYS[settings.kind]]:
        raise ConfigError(
            f"{quoted(foreign)} cannot be set for {_NOUNS[settings.kind]}",
            f"its settings are {', '.join(_KEYS[settings.kind])}",
        )
    for key in _PATHS[1:]:
        if key in values and not values[key].is_file():
            raise ConfigError(f"the source's `{key}` is not a file: {values[key]}")
    require_encoding(settings.encoding)
    return settings


def read_source(source: str, **options: Any) -> SourceSettings:
    """What `--source` names: a URL, or a YAML file of settings. `options` that are given override it."""
    given = {key: value for key, value in options.items() if value is not None}
    if parse_address(source):
        return source_settings({"url": source} | given)
    path = Path(source).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise ConfigError(
            "--source takes a URL, or a .yaml file of settings",
            "as in mqtt://host:1883/topic, opc.tcp://host:4840 or sqlite:///plant.db; "
            "for a growing file, use --follow",
        )
    try:
        said = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:  # Its own text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise ConfigError(
            f"{path}{f' line {mark.line + 1}' if mark else ''} is not valid YAML in UTF-8",
            "put single quotes around a value that holds a colon, a # or a backslash",
        ) from None
    if not isinstance(said, dict):
        raise ConfigError(
            f"{path} holds no settings", "start it with a line such as `url: mqtt://host/topic`"
        )
    return source_settings(said | given, path.parent)


def _check_keys(said: Mapping[str, Any]) -> None:
    known = SOURCE_SCHEMA["properties"]
    for key, value in said.items():
        if key == "password":
            raise ConfigError(
                "a password does not belong in a file of settings",
                f"put it in {PASSWORD_VARIABLE}, or name another variable with `password_env`",
            )
        if key not in known:
            near = nearest_names(str(key), list(known))
            raise ConfigError(
                f"a source has no setting {key!r}", (near and f"did you mean {quoted(near)}?") or ""
            )
        if not jsonschema.Draft202012Validator(known[key]).is_valid(value):
            raise ConfigError(f"the source's `{key}` must be {_described(known[key])}")
    if sum(key in said for key in ("url", "url_env", "file")) != 1:
        raise ConfigError("a source needs just one of `url`, `url_env` and `file`")


def _described(rule: Mapping[str, Any]) -> str:
    if "enum" in rule:
        return " or ".join(dict.fromkeys(map(str, rule["enum"])))
    if rule is _VARIABLE:
        return "the name of an environment variable"
    return {
        "string": "a text",
        "object": "a table of names and nodes",
        "integer": "a whole number above zero",
        "number": "a number of seconds, such as 2",
    }[rule["type"]]


def _from_environment(variable: str) -> str:
    if value := os.environ.get(variable):
        return value
    # What is not in capitals may be the secret itself, written there by mistake.
    shown = variable if variable.isupper() else "that the source names"
    raise ConfigError(f"the environment variable {shown} is not set", "set it before starting kiteprior")
