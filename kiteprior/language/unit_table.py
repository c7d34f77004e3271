"""The vetted units. A symbol that is not listed here is an error, never a guess."""

import math

BASE_UNITS = ("m", "kg", "s", "K", "A", "mol", "cd")  # In the order of BASE_DIMENSIONS.
PREFIXES = {
    "p": 1e-12,
    "n": 1e-9,
    "u": 1e-6,
    "m": 1e-3,
    "c": 1e-2,
    "d": 0.1,
    "h": 1e2,
    "k": 1e3,
    "M": 1e6,
    "G": 1e9,
    "T": 1e12,
}
# The prefixes that each symbol takes. Allowing all of them is how `cfm` becomes a centifermi.
PREFIXED = {
    "m": "numcdk", "g": "num", "s": "num", "A": "umk", "mol": "numk", "L": "umdhkM", "l": "umdhkM", "N": "kM",
    "Pa": "mhkMG", "bar": "m", "J": "kMGT", "W": "umkMG", "Wh": "kMGT", "V": "umk", "VA": "kM", "VAh": "kM",
    "var": "kM", "VAr": "kM", "VAR": "kM", "varh": "kM", "ohm": "umkM", "S": "um", "Hz": "kMG", "Ah": "mk",
    "cal": "kMG", "t": "k", "Nm": "k", "eq": "um", "Bq": "kM", "Sv": "num",
}  # fmt: skip

ATMOSPHERE = 101325.0
_GAS = ATMOSPHERE / 8.314462618  # mol·K in a cubic metre of ideal gas at one atmosphere.

# Spellings: (how many, of what).
DEFINITIONS: dict[str, tuple[float, str]] = {
    # Time and rotation. A revolution is one cycle, so 60 rpm is 1 Hz.
    "sec secs second seconds": (1, "s"),
    "min mins minute minutes": (60, "s"),
    "h hr hrs hour hours": (3600, "s"),
    "d day days": (86400, "s"),
    "wk week weeks": (7, "d"),
    "yr year years": (365.25, "d"),
    "Hz rps": (1, "1/s"),
    "rpm RPM": (1, "1/min"),
    # Length, area and volume. Gallons are US gallons.
    "metre metres meter meters mAOD masl": (1, "m"),
    "in inch inches": (0.0254, "m"),
    "mil": (0.001, "in"),
    "ft foot feet": (0.3048, "m"),
    "yd": (3, "ft"),
    "mi mile miles": (5280, "ft"),
    "ha": (1e4, "m2"),
    "acre": (43560, "ft2"),
    "L l litre litres liter liters": (1e-3, "m3"),
    "cc": (1e-6, "m3"),
    "gal gallon gallons": (231, "in3"),
    "kgal": (1e3, "gal"),
    "Mgal MG": (1e6, "gal"),
    "impgal": (4.54609, "L"),
    "bbl": (42, "gal"),
    "cf": (1, "ft3"),
    # Flow
    "lps LPS": (1, "L/s"),
    "lpm LPM": (1, "L/min"),
    "lph LPH": (1, "L/h"),
    "MLD Mld": (1, "ML/d"),
    "cms CMS": (1, "m3/s"),
    "cmh CMH": (1, "m3/h"),
    "CMD": (1, "m3/d"),
    "gpm GPM": (1, "gal/min"),
    "gph GPH": (1, "gal/h"),
    "gpd GPD": (1, "gal/d"),
    "MGD mgd": (1e6, "gal/d"),
    "IMGD": (1e6, "impgal/d"),
    "AFD": (1, "acre*ft/d"),
    "cfs CFS": (1, "ft3/s"),
    "cfm CFM": (1, "ft3/min"),
    "cfh CFH": (1, "ft3/h"),
    "bpd": (1, "bbl/d"),
    "tph": (1, "t/h"),
    "pps": (1, "lb/s"),
    "pph": (1, "lb/h"),
    # A standard volume is an amount of gas, and does not add to an actual volume.
    "Nm3": (_GAS / 273.15, "mol"),
    "kNm3": (1e3, "Nm3"),
    "NL Nl": (1e-3, "Nm3"),
    "Sm3 scm": (_GAS / 288.15, "mol"),
    "kSm3": (1e3, "Sm3"),
    "MSm3": (1e6, "Sm3"),
    "scf SCF": (_GAS / (519.67 / 1.8) * 0.3048**3, "mol"),
    "scmh": (1, "Sm3/h"),
    "kscmh": (1e3, "Sm3/h"),
    "scfm SCFM": (1, "scf/min"),
    "scfh SCFH": (1, "scf/h"),
    "MMscfd MMSCFD": (1e6, "scf/d"),
    "slpm SLPM": (1, "NL/min"),
    "sccm": (1e-3, "NL/min"),
    "lbmol": (453.59237, "mol"),
    "eq": (1, "mol"),
    # Mass, motion and force
    "g gram grams": (1e-3, "kg"),
    "t tonne tonnes": (1e3, "kg"),
    "lb lbm lbs": (0.45359237, "kg"),
    "klb": (1e3, "lb"),
    "oz": (1 / 16, "lb"),
    "kph": (1, "km/h"),
    "mph": (1, "mi/h"),
    "fps": (1, "ft/s"),
    "fpm": (1, "ft/min"),
    "ips": (1, "in/s"),
    "kn knot knots": (1852, "m/h"),
    "gn g0": (9.80665, "m/s2"),
    "N": (1, "kg*m/s2"),
    "kgf": (1, "kg*gn"),
    "lbf": (1, "lb*gn"),
    "Nm": (1, "N*m"),
    "cP": (1e-3, "Pa*s"),
    "cSt": (1, "mm2/s"),
    # Pressure
    "Pa": (1, "N/m2"),
    "kPaa": (1, "kPa"),
    "bar bara": (1e5, "Pa"),
    "mbara": (1, "mbar"),
    "atm": (101325, "Pa"),
    "psi psia psid PSI PSIA": (1, "lbf/in2"),
    "ksi": (1e3, "psi"),
    "torr Torr": (1 / 760, "atm"),
    "mmHg": (133.322387415, "Pa"),
    "inHg": (25.4, "mmHg"),
    "mH2O mWC": (9806.65, "Pa"),
    "cmH2O": (1e-2, "mH2O"),
    "mmH2O mmWC": (1e-3, "mH2O"),
    "inH2O inWC": (0.0254, "mH2O"),
    "ftH2O": (0.3048, "mH2O"),
    # Heat and energy
    "kelvin degK delta_degC": (1, "K"),
    "degR rankine delta_degF": (5 / 9, "K"),
    "J": (1, "N*m"),
    "W": (1, "J/s"),
    "Wh VAh varh": (3600, "J"),
    "cal": (4.184, "J"),
    "Btu BTU": (1055.05585262, "J"),
    "kBtu": (1e3, "Btu"),
    "MMBtu": (1e6, "Btu"),
    "therm": (1e5, "Btu"),
    "hp": (550, "ft*lbf/s"),
    "TR": (12000, "Btu/h"),
    # Electricity, light and radiation
    "amp amps": (1, "A"),
    "V volt volts": (1, "W/A"),
    "VA var VAr VAR": (1, "W"),
    "ohm Ohm": (1, "V/A"),
    "S": (1, "A/V"),
    "coulomb": (1, "A*s"),
    "Ah": (3600, "A*s"),
    "farad": (1, "A*s/V"),
    "uF": (1e-6, "farad"),
    "henry": (1, "V*s/A"),
    "mH": (1e-3, "henry"),
    "tesla": (1, "V*s/m2"),
    "lm": (1, "cd"),
    "lx lux Lux": (1, "cd/m2"),
    "klx": (1e3, "lx"),
    "Bq": (1, "1/s"),
    "Sv": (1, "J/kg"),
    # Ratios, angles and scales
    "% percent pct %RH RH% mol% %mol vol% %vol wt% %wt": (1e-2, "1"),
    "‰ permille": (1e-3, "1"),
    "ppm ppmv ppmw PPM": (1e-6, "1"),
    "ppb ppbv": (1e-9, "1"),
    "pu rev count counts": (1, "1"),
    "rad": (1, "1"),
    "deg degree degrees": (math.pi / 180, "1"),
    "pH": (1, "1"),
    "NTU FNU FTU": (1, "1"),
    "PSU psu": (1, "1"),
    "dB dBA dBm": (1, "1"),
}

# Units whose zero is not SI's: (the unit of a difference, the SI value of zero).
OFFSETS = {
    "degC celsius Celsius": ("K", 273.15),
    "degF fahrenheit Fahrenheit": ("degR", 459.67 * 5 / 9),
    "PSIG": ("psi", ATMOSPHERE),
}
DEGREES = {"K": "degC", "degR": "degF"}  # In which a difference of two such readings is shown.
# The pressures that take a `g` for gauge: (the name before the g, the unit of a difference).
GAUGED = {
    **{name: name for name in ("bar", "mbar", "Pa", "hPa", "kPa", "MPa", "psi", "atm", "mmHg", "inHg")},
    **{f"{length}H2O": f"{length}H2O" for length in ("m", "cm", "mm", "in", "ft")},
    "ksc": "kgf/cm2",
    "PSI": "psi",
}

# What may stand side by side with no sign between. Each symbol stands for every unit of its dimension.
PRODUCTS = {
    "N": "m s", "m": "N K", "J": "s", "Pa": "s m m3", "W": "s m2", "A": "s", "V": "A s", "ohm": "m m2",
    "kg": "m m2", "m2": "K m", "K": "s m m2", "1": "s", "S": "m2",
}  # fmt: skip

# Units that share a dimension and yet do not convert: no two of these groups mix.
FAMILIES = {
    "pH": "acidity",
    "NTU FNU FTU": "turbidity",
    "PSU psu": "salinity",
    "dB dBA dBm": "decibels",
    "% percent pct %RH RH% mol% vol% wt% ppm ppmv ppb": "a fraction",
    "rad deg degree degrees": "an angle",
    "rad/s deg/s rad/min": "an angle per time",
    "Hz kHz rpm RPM rps": "cycles per time",
}

AMBIGUOUS = {
    "C": "write `degC` for Celsius, or `coulomb`",
    "F": "write `degF` for Fahrenheit, or `farad`",
    "R": "write `degR` for Rankine",
    "T": "write `t` for tonnes, or `tesla`",
    "H": "write `h` for hours, or `henry`",
    "M": "write `m` for metres, or `mol/L`",
    "G": "write `gn` for standard gravity, or `g` for grams",
    "ton": "write `t` for tonnes, or `TR` for tons of refrigeration",
    "ppt": "write `permille`, or give the ratio, such as `ng/kg`",
    "month": "months differ in length: write days, such as `30 d`",
    "months": "months differ in length: write days, such as `30 d`",
    "steps": "give a time such as `6 h`, or a bare count when `step` is a bare count",
    "cycles": "counted cycles take no unit: write the bare number",
}

# One example of each dimension that a kind may have, the usual one first. % is a share of the span.
KINDS = {
    "flow": ("m3/h", "kg/s", "mol/s", "%"),
    "level": ("m", "m3", "%"),
    "head": ("m", "bar"),
    "pressure": ("bar", "m"),
    "temperature": ("degC",),
    "power": ("kW", "%"),
    "energy": ("kWh",),
    "torque": ("N*m", "%"),
    "voltage": ("V", "pu"),
    "current": ("A", "%"),
    "resistance": ("ohm",),
    "charge": ("Ah", "%"),
    "frequency": ("Hz",),
    "speed": ("m/s", "rpm", "%"),
    "velocity": ("m/s",),
    "acceleration": ("m/s2",),
    "vibration": ("mm/s", "gn", "um"),
    "volume": ("m3", "Nm3", "%"),
    "mass": ("kg",),
    "force": ("N",),
    "area": ("m2",),
    "length": ("m",),
    "duration": ("s",),
    "concentration": ("mg/L", "ppm", "mol/L", "mg/Nm3", "mol/kg", "1/m3"),
    "density": ("kg/m3",),
    "humidity": ("%", "g/m3"),
    "conductivity": ("uS/cm", "W/(m*K)"),
    "illuminance": ("lux",),
    "irradiance": ("W/m2", "umol/(m2*s)"),
    "turbidity": ("NTU",),
    "ratio": ("%",),
}
# Where the dimension alone would mislead.
KIND_BY_SPELLING = {
    r"%RH|RH%": "humidity",
    r"rpm|RPM|(rev|rad|deg)/(s|min)": "speed",
    r"(k?N|kgf|lbf)[* ]?(m|cm|ft|in)|(ft|in)[* ]lbf": "torque",
    r"kg/(m3|L|l|dm3)|g/(cm3|cc|mL|ml)|t/m3|lb/(ft3|gal)": "density",
    r"pp[mb].*|PPM|mol%|[mun](mol/mol|g/k?g)": "concentration",
    r"\w*(J|Wh|Btu|BTU|cal)/(m3|L|l|ft3)|dB\w*|rev|counts?": None,
}
KIND_BY_FAMILY = {"acidity": "ph", "turbidity": "turbidity", "salinity": "salinity", "an angle": "angle"}
