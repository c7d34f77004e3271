"""Errors that are the user's to fix. The command line prints them without a traceback."""


class KitepriorError(Exception):
    """The command could not run."""

    exit_status = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class DataError(KitepriorError):
    """The data cannot be read, or cannot serve what was asked of it."""


class ConfigError(KitepriorError):
    """A setting or an option is wrong."""


class FolderError(KitepriorError):
    """A run folder or compiled folder is missing, damaged, in use or from a newer release."""


class MissingExtraError(KitepriorError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra",
            f"install it from the kiteprior folder with: pip install '.[{extra}]'",
        )


class Skipped(str):
    """A warning that a line, row or message was passed over, for callers that treat those apart."""
