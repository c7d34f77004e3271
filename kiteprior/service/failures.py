"""Any error as one line, for a log or an alarm."""

from kiteprior.errors import KitepriorError


def explained(error: Exception) -> str:
    if isinstance(error, KitepriorError):
        return error.message + (f" ({error.hint})" if error.hint else "")
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f": {error.filename}" if error.filename else "")
    return f"{type(error).__name__}: {error}"
