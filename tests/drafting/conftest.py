import pytest

from kiteprior.drafting.draft import draft_spec
from kiteprior.language import lint_text


@pytest.fixture
def drafted():
    """`draft_spec`, which must also give a spec on which lint has advice at most."""

    def draft(*sources, **options):
        result = draft_spec(*sources, **options)
        assert [
            one.message for one in lint_text(result.text, "plant.prior") if not one.code.startswith("A")
        ] == []
        return result

    return draft
