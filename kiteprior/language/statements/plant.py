"""`plant`: the name of the spec."""

from kiteprior.language.checker.draft import Draft, Setting


class PlantStatement(Setting):
    kind = "plant"
    example = 'plant works "Water works"'
    opens_with = "new name"
    required = True

    def check(self, draft: Draft) -> None:
        draft.settings |= {"name": self.name, "description": self.description}
