"""The schema of a service's file. `python -m kiteprior.service.schema` prints docs/serve.schema.json."""

import json
from typing import Any

from kiteprior.service.alarms import KINDS, PRIORITIES
from kiteprior.service.config import AlarmRules, JournalConfig, MqttConfig, PageConfig, ReceiverConfig
from kiteprior.streaming.sources.settings import BROKER_SCHEMA, SOURCE_SCHEMA

Schema = dict[str, Any]
_NAME = {"pattern": r"^\w([\w .-]{0,62}\w)?$", "title": "a name of letters, digits, spaces, _, . and -"}


def service_schema() -> Schema:
    """A `format` says what a value is read as. A `title` says in an error what it must be."""
    sections = _section(
        None,
        ["monitors"],
        folder=_path("All that the service writes. The default is NAME.state, beside NAME.yaml."),
        monitors=_named("The monitors, by name.", _monitor()) | {"minProperties": 1},
        notify=_named("Who is told of alarms, by name.", _receiver()),
        mqtt=_section(
            MqttConfig,
            **BROKER_SCHEMA["properties"],
            residuals={"type": "boolean", "description": "Publish every row's residuals too."},
        ),
        journal=_journal(),
        page=_page(),
    )
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "kiteprior serve", **sections}


def _monitor() -> Schema:
    share = {"pattern": r"^[1-9]\d{0,5} of [1-9]\d{0,5}$", "title": "such as `2 of 3`", "format": "share"}
    return _section(
        None,
        ["run", "source"],
        run=_path("The run folder. When another run is put there, it is swapped in."),
        source=SOURCE_SCHEMA | {"description": "Where its rows come from: a URL, a file, or settings."},
        silence=_length("How long an asset may send no row. The default is three steps."),
        schedule=_path("A table of the future of the `known` variables."),
        assets=_section(
            None,
            only=_texts("The series to watch. A name may hold *."),
            leave_out=_texts("Series not to watch."),
            share=_text("This machine's share of the series.") | share,
        ),
        alarms=_section(
            AlarmRules,
            raise_after=_count("Rows of blindness, a sensor fault or drift before an alarm.", 1),
            clear_after=_count("Good rows before an alarm clears.", 1),
            chatter_within=_count("An alarm that is back within so many rows is the same alarm.", 0),
            group_within=_count("Faults of one kind that start within so many rows are one alarm.", 0),
            outage_after=_length("How long the source may be down before an alarm.", zero=True),
            blind_priority=_priority("Of an asset or a monitor that cannot see."),
            sensor_priority=_priority("Of a sensor that is missing, stuck or impossible."),
            drift_priority=_priority("Of a law that drifts."),
        ),
    )


def _receiver() -> Schema:
    return _section(
        ReceiverConfig,
        url=_text("An Apprise address that holds no secret."),
        url_env=_text("The environment variable that holds the Apprise address."),
        priority=_priority("The lowest that it is told of."),
        kinds=_texts("The kinds of alarm that it is told of.", enum=list(KINDS)) | {"minItems": 1},
        monitors=_texts("The monitors that it is told of. The default is all."),
        cleared={"type": "boolean", "description": "Tell it when an alarm clears, too."},
        group_wait=_length("How long a message waits for others to go with it.", zero=True),
    )


def _journal() -> Schema:
    return _section(
        JournalConfig,
        rows_before=_count("Rows kept from before an alarm, and of each asset's recent past.", 1, 10_000),
        rows_after=_count("Rows kept from after an alarm.", 0, 10_000),
        traces=_count("So many of the newest alarms keep their rows.", 0),
        keep=_length("How long a closed alarm is kept."),
        longest_shelf=_length("The longest that an alarm may be shelved for."),
    )


def _page() -> Schema:
    return _section(
        PageConfig,
        host=_text("The address to listen on. Any but loopback needs a token."),
        port=_count("0 for any that is free.", 0, 65_535),
        token_env=_text("The environment variable that holds the token."),
        certificate=_path("For HTTPS."),
        key=_path("The certificate's private key, unless that file holds it."),
    )


def _section(defaults: type | None, required: list[str] | None = None, /, **settings: Schema) -> Schema:
    for name, setting in settings.items():
        if isinstance(default := getattr(defaults, name, None), str | int | float):
            settings[name] = setting | {"default": default}
    schema = {"type": "object", "additionalProperties": False, "properties": settings}
    return schema | ({"required": required} if required else {})


def _named(description: str, each: Schema) -> Schema:
    return {
        "type": "object",
        "description": description,
        "propertyNames": _NAME,
        "additionalProperties": each,
    }


def _text(description: str) -> Schema:
    return {"type": "string", "description": description, "minLength": 1}


def _texts(description: str, **each: Any) -> Schema:
    return {"type": "array", "description": description, "items": {"type": "string", "minLength": 1, **each}}


def _path(description: str) -> Schema:
    return _text(description) | {"format": "path"}


def _priority(description: str) -> Schema:
    return {"type": "string", "description": description, "enum": list(PRIORITIES)}


def _count(description: str, least: int, most: int = 10**6) -> Schema:
    return {"type": "integer", "description": description, "minimum": least, "maximum": most}


def _length(description: str, *, zero: bool = False) -> Schema:
    return {
        "type": ["number", "string"],
        "description": description,
        "title": "a length of time, as in 90 s, 10 min or 2 h",
        "format": "length-of-time",
        "minimum" if zero else "exclusiveMinimum": 0,
    }


if __name__ == "__main__":
    print(json.dumps(service_schema(), indent=1))
