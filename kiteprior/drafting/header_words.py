"""The words and abbreviations that column headers use for quantities and units."""


def _by_word(groups: dict[str, str]) -> dict[str, str]:
    return {word: kind for kind, words in groups.items() for word in words.split()}


KIND_OF_WORD = _by_word(
    {
        "temperature": "temperature temp thermocouple dewpoint",
        "pressure": "pressure press pres",
        "flow": "flow flowrate inflow outflow airflow",
        "level": "level lvl depth elevation",
        "head": "head",
        "length": "length height distance displacement thickness diameter rain rainfall precipitation",
        "volume": "volume",
        "mass": "mass weight",
        "force": "force thrust",
        "density": "density",
        "concentration": "concentration conc dose",
        "humidity": "humidity rh",
        "power": "power",
        "energy": "energy",
        "current": "current amps amperage",
        "voltage": "voltage volts",
        "speed": "speed rpm",
        "vibration": "vibration vib accelerometer",
        "acceleration": "acceleration accel",
        "torque": "torque",
        "frequency": "frequency freq",
        "duration": "duration runtime elapsed time",
        "turbidity": "turbidity",
        "conductivity": "conductivity",
        "ph": "ph",
        # What follows a quantity to name something else: a flow valve is no flow.
        "": "valve position opening switch alarm status state mode factor ratio count price cost",
    }
)
# These are also ordinary words, as in "Dust head" or "Heat release time": only a unit confirms them.
UNCERTAIN_KINDS = ("head", "duration", "concentration", "mass", "volume", "length")
# Whole names that confirm a unit such as `min` or `A`.
KIND_OF_NAME = _by_word({"duration": "t ts timestamp date datetime epoch", "current": "i"})
# The letters of an instrument's tag, as in FT-101.
KIND_OF_TAG = _by_word({"temperature": "tt tit", "pressure": "pt pit", "flow": "ft fit", "level": "lt lit"})
VESSELS = frozenset({"tank", "reservoir", "sump", "well", "basin", "silo", "drum", "tower", "river"})

# In a header these are more often a side, a phase or a statistic. They count only beside their own quantity.
LABELS = frozenset({
    "in", "min", "A", "L", "N", "S", "second", "day", "week", "year", "meter", "count", "var", "cal", "rad",
    "us", "cc", "cf", "rev",
})  # fmt: skip
# These often stand for another unit, as `deg` does for degC. They count unless another quantity is named.
SLIPPERY = frozenset({"deg", "degree", "degrees", "°", "kt", "kn", "nm", "mg", "ms", "lb", "lbs", "kg"})
# What a letter means once the quantity is known.
LETTERS = {
    ("temperature", "c"): "degC", ("temperature", "f"): "degF", ("temperature", "k"): "K",
    ("level", "m"): "m", ("level", "ft"): "ft", ("level", "mm"): "mm", ("level", "cm"): "cm",
    ("vibration", "g"): "gn", ("acceleration", "g"): "gn", ("power", "w"): "W", ("voltage", "v"): "V",
    ("torque", "nm"): "Nm", ("speed", "kt"): "kn", ("speed", "kts"): "kn",
}  # fmt: skip

# Units that mean nothing else at the end of a tag, in whatever letter case.
_PLAIN = """m3 Nm3 Sm3 ft3 gpm MGD MLD cfm cfs scfm tph kg degC degF bar barg bara mbar mbarg kPa kPag hPa psi
psig psia mmHg inH2O mmH2O kW kWh MWh kVA kvar kV rpm Hz ppm ppb NTU lux dBA"""
TAG_UNITS = {unit.casefold(): unit for unit in _PLAIN.split()} | {
    "m3h": "m3/h", "m3s": "m3/s", "m3d": "m3/d", "nm3h": "Nm3/h", "lps": "L/s", "lpm": "L/min", "lph": "L/h",
    "kgh": "kg/h", "kgm3": "kg/m3", "mgl": "mg/L", "ugm3": "ug/m3", "pct": "%", "percent": "%",
}  # fmt: skip
# In a tag a slash is written `_`. These are the quotients that can be meant: (above, below).
TAG_QUOTIENTS = (
    ("m3 Nm3 Sm3 ft3 L gal kg g t lb", "s sec min h hr d day"),
    ("m mm km ft", "s s2 min h"),
    ("kg g mg ug ng lb mmol mol", "m3 Nm3 cm3 ft3 L kg"),
    ("kg kgf", "cm2"),
    ("W", "m2"),
    ("uS mS", "cm"),
)
# After one of these, a unit is only the lower half of a quotient.
ABOVE_A_UNIT = frozenset(["per", "eur", "usd", "gbp", "cfu", "cells", "count", "counts", "particles"])
