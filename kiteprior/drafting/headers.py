"""What a column's header says: a name, a unit, and a kind of quantity."""

import re
from dataclasses import dataclass

from kiteprior.language.kinds import suits
from kiteprior.language.units import UnitError, kind_for, parse_unit
from kiteprior.language.writing import quote

_KIND_WORDS = {
    "temperature": "temperature temp thermocouple tt tit",
    "pressure": "pressure press pres pt pit",
    "flow": "flow flowrate ft fit",
    "level": "level lvl lt lit",
    "humidity": "humidity rh",
    "power": "power",
    "energy": "energy",
    "current": "current amps",
    "voltage": "voltage volts",
    "speed": "speed rpm",
    "vibration": "vibration vib accelerometer",
    "torque": "torque",
    "frequency": "frequency freq",
    "turbidity": "turbidity",
    "conductivity": "conductivity",
    "ph": "ph",
}
_KIND_OF_WORD = {word: kind for kind, words in _KIND_WORDS.items() for word in words.split()}
# Units as they are spelled inside a tag, where a slash cannot go. Single letters would be guesses.
_TAG_ENDINGS = {
    "m3h": "m3/h", "m3_h": "m3/h", "m3s": "m3/s", "m3_s": "m3/s", "m3": "m3", "lps": "L/s", "l_s": "L/s",
    "lpm": "L/min", "l_min": "L/min", "gpm": "gpm", "mgd": "MGD", "kg_s": "kg/s", "kg_h": "kg/h", "kg": "kg",
    "degc": "degC", "deg_c": "degC", "degf": "degF", "deg_f": "degF", "bar": "bar", "barg": "barg",
    "mbar": "mbar", "kpa": "kPa", "hpa": "hPa", "psi": "psi", "psig": "psig", "kw": "kW", "kwh": "kWh",
    "rpm": "rpm", "hz": "Hz", "pct": "%", "percent": "%", "ppm": "ppm", "ntu": "NTU", "mg_l": "mg/L",
    "mm_s": "mm/s", "lux": "lux",
}  # fmt: skip
# What a lone letter means once the kind is known.
_LETTERS = {
    ("temperature", "c"): "degC", ("temperature", "f"): "degF", ("temperature", "k"): "K",
    ("level", "m"): "m", ("level", "ft"): "ft", ("level", "mm"): "mm", ("level", "cm"): "cm",
    ("vibration", "g"): "gn", ("power", "w"): "W", ("voltage", "v"): "V",
}  # fmt: skip
_ENCLOSED = re.compile(r"(.*?\S)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\)|\{([^{}]*)\})")
_TRAILING = re.compile(r"(.*?\S)(?:\s+/\s+|,\s*|\s+in\s+|\s+(?=\S*[/%°]))(\S+)")
_LONGEST_HEADER = 200


@dataclass(frozen=True)
class Header:
    stem: str  # Without the unit.
    kind: str
    unit: str = ""
    remark: str = ""


def words_of(text: str) -> list[str]:
    """The words of `TankLevel_2` are tank and level."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold())


def read_header(column: str, stated_unit: str = "") -> Header:
    """`stated_unit` comes from a row or a column of units, and wins over the header's own text."""
    column = column.strip()[:_LONGEST_HEADER]
    stem, written = (column, stated_unit.strip("[]() ")) if stated_unit.strip() else _split(column)
    kind = next((_KIND_OF_WORD[word] for word in words_of(stem)[::-1] if word in _KIND_OF_WORD), None)
    unit = _unit(written, kind)
    # In "Flow (A)" and "Temp (min)" the brackets hold no unit.
    if unit and kind and not suits(kind, parse_unit(unit)) and (len(unit) == 1 or unit == "min"):
        unit = None
    if unit is None:
        return Header(column, kind or "signal", remark=f"{quote(written)} was not read as a unit")
    if not unit and not stated_unit:
        stem, unit = column, _tag_unit(column, kind)
    if unit and not (kind and suits(kind, parse_unit(unit))):
        kind = kind_for(unit)
    return Header(stem, kind or "signal", unit)


def _split(column: str) -> tuple[str, str]:
    if found := _ENCLOSED.fullmatch(column):
        return found[1], next(group for group in found.groups()[1:] if group is not None).strip()
    if (found := _TRAILING.fullmatch(column)) and _unit(found[2], None):
        return found[1], found[2]
    return column, ""


def _unit(written: str, kind: str | None) -> str | None:
    """A spelling that the language takes: empty for no unit, None where there is none."""
    if written.isdigit():
        return ""
    lower = written.casefold()
    for text in (_LETTERS.get((kind or "", lower), written), _TAG_ENDINGS.get(lower.replace("/", "_"))):
        try:
            if text is not None and text.isprintable():
                return parse_unit(text).text
        except UnitError:
            continue
    return None


def _tag_unit(column: str, kind: str | None) -> str:
    pieces = re.split(r"[_ .]", column.casefold())
    for length in (2, 1):
        ending = "_".join(pieces[-length:])
        unit = _TAG_ENDINGS.get(ending) or _LETTERS.get((kind or "", ending))
        if unit and len(pieces) > length:
            return unit
    return ""
