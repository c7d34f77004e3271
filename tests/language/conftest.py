import re

import pytest

from kiteprior.language import lint_text, parse_spec

SETTINGS = ("plant p", "time stamp", "step 1 h", "context 12 h", "horizon 6 h", "var spare : x")


def _whole(text):
    """The fragment, then each setting that it lacks, so that its lines keep their numbers."""
    absent = [line for line in SETTINGS if not re.search(rf"^{line.split()[0]} ", text, re.MULTILINE)]
    return "\n".join([text, *absent, ""])


@pytest.fixture
def whole():
    return _whole


@pytest.fixture
def spec_of():
    return lambda text: parse_spec(_whole(text))


@pytest.fixture
def findings():
    return lambda text: [one for one in lint_text(_whole(text)) if not one.is_advice]


@pytest.fixture
def codes(findings):
    return lambda text: " ".join(one.code for one in findings(text))
