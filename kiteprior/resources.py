"""Where the grammar and the built-in specs are: inside a wheel, or beside the package in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

GRAMMAR_DIR = _ROOT / "grammar"
SPECS_DIR = _ROOT / "specs"
