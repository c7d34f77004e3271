"""`part`: something that can fail, and the laws that its failure breaks."""

from collections import defaultdict

from kiteprior.language.checker.draft import Declaring, Draft
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.names import DuplicateName, MisusedName
from kiteprior.language.spec import Constraint, Equation, Part, Rule, Symptom
from kiteprior.language.statements.use import UseStatement
from kiteprior.language.syntax.tree import Node, Token, each, optional_token

_DIRECTIONS = {"high": 1, "low": -1}


class SymptomClause(Node):
    kind = "symptom"
    direction = optional_token("'high'", "'low'")


class PartStatement(Declaring):
    kind = "part"
    example = 'part air_line "Air supply line" breaks air_loss high, air_valve high'
    words = ("breaks", *_DIRECTIONS)
    field = "parts"
    namespaces = ("part",)
    declares_if_broken = False

    symptoms = each(SymptomClause)

    @property
    def mentioned(self) -> list[tuple[str, Token]]:
        return [("prior", one.first) for one in self.symptoms]

    def declaration(self, draft: Draft) -> Part:
        if (symbol := draft.formulas.table.values.get(self.name)) and symbol.kind == "var":
            message = f"`{self.name}` is a variable, and so a suspect already"
            raise Fault(DuplicateName, self.subject, message, "rename the part", [(symbol.token, "here")])
        laws = {law.name: law for law in _constraints(draft)}
        found: dict[str, Symptom] = {}
        for clause in self.symptoms:
            symptom = _symptom(clause, laws, draft)
            if found.setdefault(symptom.law, symptom) is not symptom:
                hint = "name it once, with no direction if it can go either way"
                raise Fault(DuplicateName, clause, f"`{symptom.law}` is listed twice", hint)
        return Part(symptoms=tuple(found.values()), **self.identity)


def _constraints(draft: Draft) -> list[Constraint]:
    return [one for one in draft.declarations["constraints"] if isinstance(one, Equation | Rule)]


def _symptom(clause: SymptomClause, laws: dict[str, Constraint], draft: Draft) -> Symptom:
    name = clause.first.value
    if name not in laws and draft.report.has_errors:  # It may be the law that has the error.
        raise AlreadyReported
    if name not in laws:
        hint = draft.report.suggest(name, laws) or "`breaks` lists laws, balances, rules and controls"
        raise Fault(MisusedName, clause.first, f"`{name}` is not a law", hint)
    if not clause.direction:
        return Symptom(name)
    law, direction = laws[name], _DIRECTIONS[clause.direction.text]
    if isinstance(law, Rule):
        hint = f"leave out `{clause.direction.text}`"
        raise Fault(MisusedName, clause, f"a {law.kind} is broken or not, and has no direction", hint)
    if law.relation == (">=" if direction * law.measured.sign > 0 else "<="):
        message = (
            f"one-sided `{name}` is never broken by `{law.measured.text}` reading {clause.direction.text}"
        )
        raise Fault(MisusedName, clause, message, "give the other direction, or write the law with `=`")
    return Symptom(name, direction)


def component_parts(draft: Draft) -> list[Part]:
    """Each `use` with laws is a part that breaks them, unless a `part` has its name."""
    uses: dict[str, UseStatement] = {}
    laws: dict[str, dict[Symptom, None]] = defaultdict(dict)
    for law in _constraints(draft):
        use = draft.origins[id(law)].use
        while isinstance(use, UseStatement):
            uses[use.name] = use
            laws[use.name][Symptom(law.name)] = None
            use = use.use
    declared = {part.name for part in draft.declarations["parts"]}
    return [
        Part(symptoms=tuple(laws[name]), **use.identity) for name, use in uses.items() if name not in declared
    ]
