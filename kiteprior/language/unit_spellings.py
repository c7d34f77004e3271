"""How engineers write units: spellings with one meaning are rewritten, and those with two are refused."""

import re
import unicodedata

from kiteprior.language.unit_table import GAUGED

_Rules = tuple[tuple[str, str], ...]
_PRESSURE = rf"(?<![\w/])({'|'.join(GAUGED)})"
_DEGREES = r"(?:° ?|(?<![A-Za-z])deg(?:rees?|s)?\.?[ _-]?)"


def _qualified(words: str) -> str:
    """A pressure with one of these after it, as in `bar g`, `bar(g)`, `bar-g` and `barG`."""
    return rf"{_PRESSURE}(?:[ _.,-]*(?i:{words})\b\.?| ?\((?i:{words})\.?\))"


# Each of these would otherwise be an error, or be read letter by letter as something else.
_MEANINGS: _Rules = (
    (r"\s+", " "),
    (r"^\(([^()]*)\)$", r"\1"),
    (rf"(?i)(?:{_DEGREES}(?:c|celsius|centigrade)|\bcentigrade|\boC)\b", "degC"),
    (rf"(?i){_DEGREES}(?:f|fahrenheit)\b", "degF"),
    (rf"(?i){_DEGREES}(?:k|kelvin)\b", "degK"),
    (rf"(?i){_DEGREES}(?:r|rankine)\b", "degR"),
    (r"\b(mm|in) Hg\b", r"\1Hg"),
    (r"\b(mm|cm|m|in|ft)\.? ?(?i:H2O|w\.? ?[cg]\b\.?)", r"\1H2O"),
    # Nobody measures a mass on so small an area, or a mass times a length in pounds.
    (r"^(kg|lb)s? ?/ ?(cm|mm|in)\^?2", r"\1f/\g<2>2"),
    (r"^(?:lb[sf]?[ *.·-](ft|in)|(ft|in)[ *.·-]lb[sf]?)$", r"lbf*\1\2"),
    (r"^kgf/cm\^?2", "ksc"),
    (r"^lbf/in\^?2", "psi"),
    (_qualified("g|ga|gauge|gage"), r"\1g"),
    (_qualified("a|abs|absolute|d|diff|differential"), r"\1"),
    (r"^ksc\b", "kgf/cm2"),
    (r"\b(?:(k?)[Nn][ *.·]?m\^?3|m\^?3(?: ?\([Nn]\)|[ _]?[Nn]\b))", r"\1Nm3"),
    (r"\b([kM]?)[Ss]m\^?3", r"\1Sm3"),
    (r"\bMG(?= ?/ ?(?:[Ll]|kg|[NS]?m\^?3)\b)", "mg"),
    (r"\b([uμm])s(?= ?/ ?cm\b)", r"\1S"),
    (r"\bdB ?(?:\(A\)|A\b)", "dBA"),
    (r"\b(k?V|mV|k?A|mA|gn|mm/s|in/s) ?(?i:\((?:ac|dc|rms)\)|(?:ac|dc|rms)\b)", r"\1"),
)
_SIGNS: _Rules = (
    (r"\*\*", "^"),
    ("[·⋅×]|(?<=[A-Za-z0-9])\\.(?=[A-Za-z])", "*"),
    ("−", "-"),
    ("μ", "u"),
    ("Ω", "ohm"),
    (r"(?:°|\bdeg|\bDeg)[ _]?([CFKR])\b", r"deg\1"),
    ("°", "deg"),
    (r"\b([NS]m)\^3", r"\g<1>3"),
    (r"\b(mol|vol|wt) %", r"\1%"),
    (r"% ?[rR][hH]\b", "%RH"),
    (r"\b(bar|psi|kPa|MPa) ?\(([ag])\)", r"\1\2"),
)
_DOUBTS: _Rules = (
    (r"\bms\^?\(?-", "write `m/s` or `m/s2`, or `1/ms` for milliseconds"),
    (r"\bk?Nm(?:\^|-|[124-9])", "write `N/m2` or `N*m2`, with the sign between them"),
    (r"\bkm\^?3", "write `ML` for thousands of m3, or `(km)^3`"),
    (r"\bM[GL] ?/ ?(?!(?:h|hr|hour|d|day|wk|week|yr|year)s?\b)", "write `mg` or `mL`, or `Mgal` or `Ml`"),
    (r"\b[um]s ?/ ?m\b", "write `mS/m` or `uS/m` for a conductivity"),
    (r"\bdeg(?:rees?)?[ *](?!\w+\^?-)", "name the scale, as in `degC` or `degC*d`; `deg` alone is an angle"),
    (r"^1 \w", "write `1/min` for a rate, or the unit alone"),
    (r"^deg[CF](?:\^?1|\*1|/1)$", "write `degC` or `degF` alone"),
)


def respelled(text: str) -> str:
    """In the symbols of the table."""
    return _rewritten(text.replace("˚", "°"), (*_MEANINGS, *_SIGNS))


def transliterated(text: str) -> str:
    """With only its signs rewritten, as the first edition of the language read a unit."""
    return _rewritten(text, (*_SIGNS, (r"\bkNm3\b", "(kNm^3)")))


def doubt_about(plain: str) -> str | None:
    """What to write in place of a respelled unit that has two readings."""
    return next((hint for pattern, hint in _DOUBTS if re.search(pattern, plain)), None)


def _rewritten(text: str, rules: _Rules) -> str:
    text = unicodedata.normalize("NFKC", text.replace("º", "°"))
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text
