"""`use`: one instance of a component."""

from kiteprior.language.faults import Fault, Report
from kiteprior.language.rules.structure import BadUse
from kiteprior.language.statements.component import ComponentStatement
from kiteprior.language.syntax.formulas import Formula, formula
from kiteprior.language.syntax.statement import Statement
from kiteprior.language.syntax.tree import Node, Origin, Token, each, optional_token


class Argument(Node):
    kind = "argument"
    parameter = optional_token("NAME")
    value = formula()


class UseStatement(Statement, Origin):
    kind = "use"
    example = "use north = tank(supply, level, area = 20 m2)"
    opens_with = "new name"
    offers = "values and labels"
    tight_before = ("'('",)
    namespaces = ("use",)

    arguments = each(Argument)

    @property
    def declarations(self) -> list[tuple[str, Token]]:
        """`use self = …` extends its instance, and declares no second one."""
        extends = isinstance(self.use, UseStatement) and self.use.name == self.name
        return [] if extends else super().declarations

    @property
    def mentioned(self) -> list[tuple[str, Token]]:
        return [("component", self.component)]

    def bind(self, component: ComponentStatement, report: Report) -> dict[str, Formula]:
        """The arguments by parameter. Every parameter that is left out has a default."""
        parameters = {one.name: one for one in component.parameters}
        order, given = list(parameters), dict[str, Formula]()
        where = [(component.subject, "defined here")]
        usage = f"it takes {component.name}({', '.join(one.text for one in parameters.values())})"
        named = False
        for position, argument in enumerate(self.arguments):
            if argument.parameter:
                name, named = argument.parameter.value, True
            elif named:
                raise Fault(BadUse, argument, "an argument without a name follows a named one", usage, where)
            elif position >= len(order):
                raise Fault(BadUse, argument, "one argument too many", usage, where)
            else:
                name = order[position]
            if name not in parameters:
                hint = report.suggest(name, order) or usage
                raise Fault(BadUse, argument.first, f"`{name}` is not a parameter", hint, where)
            if name in given:
                raise Fault(
                    BadUse, argument, f"`{name}` is given twice", usage, [(given[name], "first here")]
                )
            given[name] = argument.value
        if absent := [name for name, one in parameters.items() if name not in given and not one.default]:
            raise Fault(BadUse, self, f"no value for `{'`, `'.join(absent)}`", usage, where)
        return given
