"""Which rules apply to a file: `[tool.kiteprior.lint]` in the nearest pyproject.toml that has it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from kiteprior.errors import ConfigError
from kiteprior.language.diagnostics import did_you_mean
from kiteprior.language.rules.catalogue import RULES, codes_for

_ERRORS = frozenset(code for code, rule in RULES.items() if rule.severity == "error")
_KEYS = ("select", "ignore", "exclude", "strict", "per-file-ignores")


@dataclass(frozen=True)
class Settings:
    folder: Path = Path()
    codes: frozenset[str] = frozenset(RULES)
    exclude: Sequence[str] = ()
    strict: bool = False
    ignored_by_file: Mapping[str, set[str]] = field(default_factory=dict)

    def excludes(self, file: Path) -> bool:
        return any(self._matches(file, pattern) for pattern in self.exclude)

    def codes_in(self, file: Path) -> set[str]:
        ignored = [codes for pattern, codes in self.ignored_by_file.items() if self._matches(file, pattern)]
        return set(self.codes).difference(*ignored)

    def _matches(self, file: Path, pattern: str) -> bool:
        """A pattern names a file or a folder: from the project's root, or anywhere if it has no slash."""
        if not file.resolve().is_relative_to(self.folder):
            return False
        relative, pattern = file.resolve().relative_to(self.folder), pattern.removeprefix("./").rstrip("/")
        names = [one.as_posix() for one in (relative, *relative.parents[:-1])]
        return any(fnmatch(name, pattern) for name in (*names, *relative.parts))


def selected(selectors: Sequence[str]) -> frozenset[str]:
    """Errors are always among them: a spec that passes `lint` must compile."""
    return _ERRORS | codes_for(selectors)


def ignored(selectors: Sequence[str]) -> set[str]:
    for selector in selectors:
        if codes_for([selector]) <= _ERRORS:
            hint = "a spec with an error does not compile; only W and A codes can be ignored"
            raise ConfigError(f"`{selector}` is an error, which cannot be ignored", hint)
    return codes_for(selectors) - _ERRORS


def settings_for(folder: Path) -> Settings:
    for parent in (folder.resolve(), *folder.resolve().parents):
        if (file := parent / "pyproject.toml").is_file():
            try:
                if (table := _lint_table(file)) is not None:
                    return _settings(parent, table)
            except ConfigError as error:
                raise ConfigError(f"{file}: {error.message}", error.hint) from None
    return Settings()


def _lint_table(file: Path) -> Any:
    import tomllib

    try:
        table: Any = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(str(error), "it must be valid TOML in UTF-8") from None
    for key in ("tool", "kiteprior"):
        table = table.get(key, {}) if isinstance(table, dict) else {}
    if not isinstance(table, dict) or set(table) & set(_KEYS) or not isinstance(table.get("lint", {}), dict):
        raise ConfigError("lint settings are in the wrong place", "put them under [tool.kiteprior.lint]")
    return table.get("lint")


def _settings(folder: Path, table: dict[str, Any]) -> Settings:
    for key in table:
        if key not in _KEYS:
            hint = did_you_mean(key, _KEYS) or f"the settings are {', '.join(_KEYS)}"
            raise ConfigError(f"unknown lint setting `{key}`", hint)
    strict, by_file = table.get("strict", False), table.get("per-file-ignores", {})
    if not isinstance(strict, bool):
        raise ConfigError("`strict` is not true or false", "write strict = true, without quotes")
    if not isinstance(by_file, dict):
        raise ConfigError(
            "`per-file-ignores` is not a table", 'write per-file-ignores = { "old/*" = ["W401"] }'
        )
    codes = selected(_texts(table, "select") if "select" in table else ["ALL"]) - ignored(
        _texts(table, "ignore")
    )
    ignored_by_file = {pattern: ignored(_texts(by_file, pattern)) for pattern in by_file}
    return Settings(folder, codes, _texts(table, "exclude"), strict, ignored_by_file)


def _texts(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ConfigError(f"`{key}` is not a list of texts", f'write {key} = ["…"]')
    return value
