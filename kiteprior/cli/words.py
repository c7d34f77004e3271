"""Options that take a list."""

from collections.abc import Sequence


def words(given: Sequence[str] | None) -> list[str]:
    """Whether the option was repeated, or its words were parted by commas or spaces."""
    return " ".join(given or ()).replace(",", " ").split()
