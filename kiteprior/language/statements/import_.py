"""`import`: another file, or a component of the library."""

from kiteprior.language import files
from kiteprior.language.faults import Fault
from kiteprior.language.rules.structure import BadImport
from kiteprior.language.syntax.statement import Statement
from kiteprior.language.syntax.tree import token


class ImportStatement(Statement):
    kind = "import"
    example = 'import "pumps.prior"'
    plant_wide = True

    target = token("NAME", "STRING")

    @property
    def path(self) -> str:
        if self.target.kind == "NAME":
            return f"{files.LIBRARY}{self.target.value}.prior"
        return files.imported_path(self.target.source.path, self.target.value)

    def check_ending(self) -> None:
        if self.target.kind == "STRING" and not self.target.value.casefold().endswith(".prior"):
            hint = 'write `import "pumps.prior"` for a file, or `import tank` for the library'
            raise Fault(BadImport, self.target, "only a .prior file can be imported", hint)
