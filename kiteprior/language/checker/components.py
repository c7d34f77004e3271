"""Expands `use` into a copy of the component's statements, with arguments in place of parameters."""

from dataclasses import dataclass

from kiteprior.language import limits
from kiteprior.language.faults import AlreadyReported, Fault, Report
from kiteprior.language.rules.names import DuplicateName
from kiteprior.language.rules.structure import BadUse, LimitExceeded
from kiteprior.language.syntax.lexer import value_of
from kiteprior.language.syntax.tree import Node, Token

SELF = "self"
VALUE_STATEMENTS = ("var", "label", "let", "period", "calendar")
_PLANT_WIDE = ("plant", "time", "series", "columns", "step", "context", "horizon", "import", "component")
_LISTS = ("inflow", "outflow", "storage", "names", "call", "list")
_OPERATIONS = ("sum", "product", "power", "sign")
_ATOMS = ("name", "call", "group", "list", "pi", "last", "quantity")


def name_of(statement: Node) -> str:
    return value_of(statement.all("declared")[0].first)


def body_of(component: Node) -> list[Node]:
    return [node for node in component.nodes if node.kind not in ("declared", "parameter", "description")]


def component_token(use: Node) -> Token:
    return use.own_tokens[2]


def belongs_to(name: str, instances: set[str]) -> bool:
    """Whether one of the instances could have declared the name, as `T1` does `T1_level`."""
    return any(name[:cut] in instances for cut, letter in enumerate(name[:200] + "_") if letter == "_")


@dataclass
class _Instance:
    use: Node
    name: str
    arguments: dict[str, Node]
    values: set[str]  # Declared in the component's body, as are `parts`.
    parts: set[str]

    def qualify(self, name: str) -> str:
        return self.name + (name.removeprefix(SELF) if name.split("_")[0] == SELF else f"_{name}")

    def owns(self, name: str) -> bool:
        return name in self.values or belongs_to(name, self.parts)


class Expander:
    def __init__(self, statements: list[Node], report: Report, complete: bool) -> None:
        self.components: dict[str, Node] = {}
        self.used: set[str] = set()
        self.failed: set[str] = set()  # Instances whose names are absent because of an error.
        self._report = report
        self._complete = complete
        self._broken = {
            value_of(token) for node in statements if node.kind == "error" for token in node.own_tokens[:2]
        }
        self._budget = limits.EXPANDED_NODES
        self._active: list[str] = []
        for statement in statements:
            if statement.kind == "component":
                self._define(statement)

    def expand(self, statements: list[Node]) -> list[Node]:
        """The statements with each `use` followed by what it stands for."""
        expanded = []
        for statement in statements:
            expanded.append(statement)
            if statement.kind == "use":
                copies = self._report.attempt(self._instantiate, statement)
                if copies is None:
                    self.failed.add(name_of(statement))
                expanded += copies or []
        return expanded

    def _define(self, component: Node) -> None:
        self.components.setdefault(name_of(component), component)
        names: dict[str, Node] = {}
        declared = [one for node in component.all(*VALUE_STATEMENTS) for one in node.all("declared")]
        for node in component.all("parameter") + declared:
            first = names.setdefault(value_of(node.first), node)
            if first is not node and first.kind == "parameter":
                message = f"`{node.first.text}` is already a parameter"
                self._report.add(DuplicateName, node, message, "rename one", [(first, "declared here")])
        for statement in component.all(*_PLANT_WIDE):
            message = f"`{statement.kind}` cannot stand inside a component"
            self._report.add(BadUse, statement.first, message, "move it to the top level")

    def _instantiate(self, use: Node) -> list[Node]:
        component = self._component_for(use)
        self.used.add(name := name_of(component))
        body = [node for node in body_of(component) if node.kind not in _PLANT_WIDE]
        values = {
            value_of(one.first) for node in component.all(*VALUE_STATEMENTS) for one in node.all("declared")
        }
        instance = _Instance(use, name_of(use), {}, values, {name_of(part) for part in component.all("use")})
        self._bind(instance, component)
        if component.all("error"):
            self.failed.add(instance.name)
        copies = [self._copy(statement, instance) for statement in body if statement.kind != "error"]
        self._active.append(name)
        expanded = self.expand(copies)
        self._active.pop()
        return expanded

    def _component_for(self, use: Node) -> Node:
        name = value_of(token := component_token(use))
        if self._budget < 0 or (name not in self.components and (name in self._broken or not self._complete)):
            raise AlreadyReported
        if name not in self.components:
            hint = self._report.suggest(name, self.components) or "define it with `component`, or import it"
            raise Fault(BadUse, token, f"there is no component `{name}`", hint)
        if name in self._active:
            loop = " -> ".join([*self._active[self._active.index(name) :], name])
            raise Fault(BadUse, token, f"a component uses itself: {loop}", "remove one `use` of the loop")
        if len(self._active) >= limits.COMPONENT_DEPTH:
            message = f"components nest more than {limits.COMPONENT_DEPTH} deep"
            self._budget = -1
            raise Fault(LimitExceeded, token, message, "use fewer levels")
        return self.components[name]

    def _bind(self, instance: _Instance, component: Node) -> None:
        parameters = {value_of(one.first): one for one in component.all("parameter")}
        order, given = list(parameters), instance.arguments
        where = [(component.all("declared")[0], "defined here")]
        usage = f"it takes {name_of(component)}({', '.join(one.text for one in parameters.values())})"
        named = False
        for position, argument in enumerate(instance.use.all("argument")):
            if argument.own_tokens:
                name, named = value_of(argument.first), True
            elif named:
                raise Fault(BadUse, argument, "an argument without a name follows a named one", usage, where)
            elif position >= len(order):
                raise Fault(BadUse, argument, "one argument too many", usage, where)
            else:
                name = order[position]
            if name not in parameters:
                hint = self._report.suggest(name, order) or usage
                raise Fault(BadUse, argument.first, f"`{name}` is not a parameter", hint, where)
            if name in given:
                raise Fault(
                    BadUse, argument, f"`{name}` is given twice", usage, [(given[name], "first here")]
                )
            given[name] = argument.nodes[0]
        if absent := [name for name, one in parameters.items() if name not in given and not one.nodes]:
            raise Fault(BadUse, instance.use, f"no value for `{'`, `'.join(absent)}`", usage, where)
        for name, parameter in parameters.items():
            if name not in given:
                given[name] = self._substitute(parameter.nodes[0], instance)

    def _substitute(self, node: Node, instance: _Instance) -> Node:
        argument = instance.arguments.get(value_of(node.first)) if node.kind == "name" else None
        if argument is None:
            return self._copy(node, instance)
        self._spend(sum(1 for _ in argument.tokens()), instance)
        return argument

    def _copy(self, node: Node, instance: _Instance) -> Node:
        self._spend(1 + len(node.children), instance)
        children: list[Node | Token] = []
        for child in node.children:
            if isinstance(child, Token):
                children.append(_stamp(child, instance, node.kind))
                continue
            copy = self._substitute(child, instance)
            if copy.kind == "list" and node.kind in _LISTS:
                children += copy.children[1:-1]
            else:
                children.append(_grouped(copy) if child.kind == "name" and node.kind in _OPERATIONS else copy)
        depth = 1 + max((child.depth for child in children if isinstance(child, Node)), default=0)
        if depth > limits.NESTING:
            raise Fault(
                LimitExceeded, instance.use, f"this nests more than {limits.NESTING} levels deep", "use `let`"
            )
        first, last = (_stamp(end, instance, node.kind) for end in (node.first, node.last))
        return Node(node.kind, children, first, last, depth)

    def _spend(self, amount: int, instance: _Instance) -> None:
        self._budget -= amount
        if self._budget < 0:
            message = f"components expand to more than {limits.EXPANDED_NODES:,} pieces of syntax"
            raise Fault(LimitExceeded, instance.use, message, "split the plant into several specs")


def _grouped(argument: Node) -> Node:
    """In parentheses, so that the text of the expression still reads as it is computed."""
    if argument.kind in _ATOMS and len(argument.children) != 2:
        return argument
    first = argument.first
    left, right = (Token(f"'{sign}'", sign, first.source, first.start, first.start) for sign in "()")
    return Node("group", [left, argument, right], first, argument.last, argument.depth + 1)


def _renamed(token: Token, parent: str, instance: _Instance) -> str:
    if parent == "declared" or (parent == "name" and instance.owns(value_of(token))):
        return instance.qualify(value_of(token))
    return token.text.replace("{self}", instance.name) if token.kind == "STRING" else token.text


def _stamp(token: Token, instance: _Instance, parent: str) -> Token:
    text = _renamed(token, parent, instance)
    return Token(token.kind, text, token.source, token.start, token.end, instance.use)
