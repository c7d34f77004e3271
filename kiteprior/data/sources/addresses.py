"""Taking a server's URL apart, so that it can be named without its secrets."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

# People paste passwords with @, / and # as they are, so the login runs to the last @ that could end it.
_URL = re.compile(
    r"(?P<scheme>[A-Za-z][\w+.]+)://"
    r"(?:(?P<user>[^:/\s]*)(?::(?P<password>(?:(?![?&]\w+=)\S)*|[^/]*))?@)?"
    r"(?P<rest>.*)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Address:
    scheme: str
    user: str | None
    password: str | None = field(repr=False)
    rest: str = field(repr=False)  # From the host on. Its options may hold secrets too.

    def __str__(self) -> str:
        return f"{self.scheme}://{self.rest.partition('?')[0]}"

    def hidden_in(self, text: str, *others: str | None) -> str:
        """A driver's message, which may quote what it was given."""
        options = re.findall(r"(?i)(?:pass\w*|pwd|secret|token)=([^&;\s]+)", unquote(self.rest))
        for secret in filter(None, [self.password, *options, *others]):
            spellings = "|".join(map(re.escape, [quote(secret, safe=""), secret]))
            text = re.sub(rf"(?<!\w)(?:{spellings})(?!\w)", "***", text)
        return text


def parse_address(text: object) -> Address | None:
    """None for what is not a URL, such as a path."""
    found = _URL.fullmatch(text.strip()) if isinstance(text, str) else None
    if not found:
        return None
    user, password = (unquote(part) if part else None for part in (found["user"], found["password"]))
    return Address(found["scheme"].lower(), user, password, found["rest"])
