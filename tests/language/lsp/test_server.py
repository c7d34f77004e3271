"""One `kiteprior lsp` process, driven over its standard streams by pytest-lsp's client."""

import asyncio
import re
import sys
from pathlib import Path

import pytest
import pytest_asyncio
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kiteprior.language import load_spec

pytestmark = pytest.mark.asyncio(loop_scope="module")

HEAD = "plant p\nstep 1 h\ncontext 48 h\nhorizon 4 h\n"
PLANT = HEAD + 'var level : level [m]\nvar supply, draw, spill : flow [L/s] range 0 .. "metered"\n'
BASIN = """\
component basin(feed, size = 2 m2) {
  var depth : level [m]
  conserve self {
    inflow feed
    storage size * depth
  }
}
"""
USES = 'import "parts/basin.prior"\nuse north = basin(supply, size = 3 m2)\ncause supply -> north_depth\n'


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("work space é")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(workspace):
    client = await pytest_lsp.ClientServerConfig([sys.executable, "-m", "kiteprior", "lsp"]).start()
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    await client.initialize_session(types.InitializeParams(capabilities, root_uri=workspace.as_uri()))
    yield client
    await client.shutdown_session()
    await client.stop()


class Editor:
    """Opens and edits files as an editor does, counting in UTF-16."""

    def __init__(self, client, folder):
        self.client, self.folder, self.texts = client, folder, {}

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def save(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text.encode())

    def open(self, text, name="main.prior"):
        self.name, self.document = name, types.TextDocumentIdentifier(self.uri(name))
        self.texts[name] = text
        item = types.TextDocumentItem(self.uri(name), "prior", 1, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, text):
        self.texts[self.name] = text
        document = types.VersionedTextDocumentIdentifier(version=2, uri=self.document.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def at(self, marked):
        """The document and the position of `|` in the first place that reads like `marked`."""
        text = self.texts[self.name]
        lines = text[: text.index(marked.replace("|", "")) + marked.index("|")].split("\n")
        position = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        return {"text_document": self.document, "position": position}

    async def diagnostics(self, name=None):
        uri = self.uri(name or self.name)
        self.client.diagnostics.pop(uri, None)
        async with asyncio.timeout(15):
            while uri not in self.client.diagnostics:
                await asyncio.sleep(0.01)
        return list(self.client.diagnostics[uri])

    async def rename(self, marked, new):
        """Save the open files with the edit applied, and return the text of the current one."""
        edit = await self.client.text_document_rename_async(
            types.RenameParams(**self.at(marked), new_name=new)
        )
        for file in {*self.folder.rglob("*.prior"), *(self.folder / name for name in self.texts)}:
            name = file.relative_to(self.folder).as_posix()
            text = self.texts.get(name) or file.read_bytes().decode()
            self.save(name, applied(text, edit.changes.get(file.as_uri(), [])))
        return (self.folder / self.name).read_bytes().decode()


def applied(text, edits):
    lines = [line.encode("utf-16-le") for line in re.split("(?<=\n)", text)]

    def offset(position):
        return sum(map(len, lines[: position.line])) + 2 * position.character

    units = b"".join(lines)
    for edit in sorted(
        edits, key=lambda edit: (offset(edit.range.start), offset(edit.range.end)), reverse=True
    ):
        units = (
            units[: offset(edit.range.start)]
            + edit.new_text.encode("utf-16-le")
            + units[offset(edit.range.end) :]
        )
    return units.decode("utf-16-le")


@pytest_asyncio.fixture(loop_scope="module")
async def editor(client, workspace):
    editor = Editor(client, workspace / str(len(list(workspace.iterdir()))))
    editor.folder.mkdir()
    yield editor
    for name in editor.texts:
        client.text_document_did_close(
            types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(editor.uri(name)))
        )
    assert not client.messages


def errors(diagnostics):
    return [one for one in diagnostics if one.severity == types.DiagnosticSeverity.Error]


@pytest.mark.parametrize("name", ["main.prior", "untitled:Untitled-1"])
async def test_diagnostics_follow_the_typing_in_utf16(editor, name):
    editor.open(PLANT + "# \u2028\x0c\nlet 𝑥 = 1 m\nrule high: 𝑥 < levl\n", name)
    (error,) = errors(await editor.diagnostics())
    assert error.message == "`levl` is not declared\nhint: did you mean `level`?"
    assert error.range == types.Range(types.Position(8, 16), types.Position(8, 20))
    editor.type(editor.texts[name].replace("levl", "level"))
    assert errors(await editor.diagnostics()) == []


async def test_pyproject_chooses_the_rules_and_a_quick_fix_mends(editor):
    editor.open(PLANT + "let idle = 1 m\n")
    (unused,) = [one for one in await editor.diagnostics() if "idle" in one.message]
    asked = types.CodeActionParams(editor.document, unused.range, types.CodeActionContext([unused]))
    (action,) = await editor.client.text_document_code_action_async(asked)
    assert applied(editor.texts["main.prior"], action.edit.changes[editor.document.uri]) == PLANT

    editor.save("pyproject.toml", f'[tool.kiteprior.lint]\nignore = ["{unused.code}"]\n')
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([]))
    assert unused.code not in [one.code for one in await editor.diagnostics()]

    editor.save("pyproject.toml", "[tool.kiteprior.lint]\nignor = []\n")
    editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.document))
    assert "unknown lint setting `ignor`" in (await editor.diagnostics())[0].message


async def test_an_imported_file_is_checked_through_its_importer(editor):
    editor.save("main.prior", PLANT + 'import "parts/rules.prior"\n')
    editor.save("parts/rules.prior", "")
    editor.open("rule full: level < 5 m\n", "parts/rules.prior")
    assert errors(await editor.diagnostics()) == []
    editor.type("rule full: level < 5 L/s\n")
    assert [one.range.start.line for one in errors(await editor.diagnostics())] == [0]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        (
            "= sup|ply",
            'var supply : flow [L/s] range 0 .. "metered"\n```\n\nUnit: `L/s` (`1 L/s = 0.001 m3/s`)',
        ),
        ("let |rise", "let rise = supply / 4 m2\n```\n\nUnit: `"),
        ("law |same", "Unit of the residual: `L/s`"),
        ("20 de|gC", "0 degC = 273.15 K"),
        ("ra|te(", "rate(x)"),
        ("let |warm", '````prior\nlet warm = 20 degC "``` <b>"\n````'),
    ],
)
async def test_hover(editor, marked, expected):
    lets = 'let rise = supply / 4 m2\nlet warm = 20 degC "``` <b>"\n'
    editor.open(PLANT + lets + "law same: draw = spill\nlaw fill: rate(level) = rise\n")
    hover = await editor.client.text_document_hover_async(types.HoverParams(**editor.at(marked)))
    assert expected in hover.contents.value


@pytest.mark.parametrize(
    ("marked", "file", "line", "character"),
    [
        ("(sup|ply", "main.prior", 5, 4),
        ("= bas|in", "basin.prior", 0, 10),
        ("si|ze =", "basin.prior", 0, 22),
        ("north_depth|", "basin.prior", 1, 6),
        ('"par|ts', "basin.prior", 0, 0),
        ("import ta|nk", "tank.prior", 0, 0),
    ],
)
async def test_definition(editor, marked, file, line, character):
    editor.save("parts/basin.prior", "\ufeff" + BASIN)
    editor.open(PLANT + USES + "import tank\n")
    place = await editor.client.text_document_definition_async(types.DefinitionParams(**editor.at(marked)))
    assert (Path(place.uri).name, place.range.start) == (file, types.Position(line, character))


async def test_references(editor):
    editor.save("parts/basin.prior", BASIN)
    editor.open(PLANT + USES)
    asked = types.ReferenceParams(context=types.ReferenceContext(True), **editor.at("var sup|ply"))
    assert sorted(
        one.range.start.line for one in await editor.client.text_document_references_async(asked)
    ) == [5, 7, 8]


@pytest.mark.parametrize(
    ("marked", "label", "completed", "absent"),
    [
        ("cons|", "conserve", "conserve", "level"),
        ("conserve w {\n  in|", "inflow", "conserve w {\n  inflow", "var"),
        ("var x : pre|", "pressure", "var x : pressure", "supply"),
        ("var x : flow [m3/|]", "m3/h", "var x : flow [m3/h]", "range"),
        ("var x : flow [L/s] ra|", "range", "var x : flow [L/s] range", "supply"),
        ("let x = 5 k|", "kW", "let x = 5 kW", "supply"),
        ("law 𝑥: level = fit(draw,\n  su|", "supply", "law 𝑥: level = fit(draw,\n  supply", "feed"),
        ("cause level -> no|", "north_depth", "cause level -> north_depth", "mean"),
        ("use south = |", "basin", "use south = basin", "level"),
        ("import |", "pump", "import pump", "level"),
        ("component c(gain) {\n  let x = g|\n}", "gain", "component c(gain) {\n  let x = gain\n}", "feed"),
    ],
)
async def test_completion(editor, marked, label, completed, absent):
    editor.save("parts/basin.prior", BASIN)
    editor.open(PLANT + USES + "#\n" + marked.replace("|", ""))
    items = await editor.client.text_document_completion_async(
        types.CompletionParams(**editor.at("#\n" + marked))
    )
    edits = {item.label: item.text_edit for item in items}
    assert applied(editor.texts["main.prior"], [edits[label]]).endswith("#\n" + completed)
    assert absent not in edits


FLOW = ': flow [L/s] range 0 ..{} "metered"'


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("var |level", 'var 𝑦 : level [m] from "level"\n'),
        ("|supply,", "var 𝑦 {own}\nvar draw, spill {shared}\n"),
        ("|draw,", "var supply {shared}\nvar 𝑦 {own}\nvar spill {shared}\n"),
        ("spill| :", "var supply, draw {shared}\nvar 𝑦 {own}\n"),
    ],
)
async def test_a_renamed_variable_keeps_its_column_and_its_place(editor, marked, expected):
    editor.open(PLANT + "let 𝑥 = 2\nlaw level: 𝑥 * supply - draw - spill = fit(level)\n")
    old = re.sub(r"var |[|,: ]", "", marked)
    text = await editor.rename(marked, "𝑦")
    assert expected.format(own=FLOW.format(f' from "{old}"'), shared=FLOW.format("")) in text
    spec = load_spec(editor.folder / "main.prior")
    assert [one.column for one in spec.variables] == ["level", "supply", "draw", "spill"]
    assert [one.column for one in spec.variables if one.name == "𝑦"] == [old]
    assert spec.constraints[0].name == "level"


async def test_splitting_a_declaration_keeps_comments_and_line_endings(editor):
    editor.open((HEAD + "var a, # first\n  b : status\n").replace("\n", "\r\n"))
    text = await editor.rename("var |a", "c")
    assert text.endswith('var c : status from "a"  # first\r\nvar b : status\r\n')


@pytest.mark.parametrize(
    ("marked", "in_part", "in_plants"),
    [
        ("var |depth", 'var new : level [m] from "{self}_depth"', "-> north_new"),
        (", |size", "storage new * depth", "basin(supply, new = 3 m2)"),
        ("component |basin", "component new(", "= new(supply"),
    ],
)
async def test_rename_reaches_every_importer(editor, marked, in_part, in_plants):
    for name in ("one.prior", "two.prior"):
        editor.save(name, PLANT + USES)
    editor.open(BASIN, "parts/basin.prior")
    assert in_part in await editor.rename(marked, "new")
    for name in ("one.prior", "two.prior"):
        assert in_plants in (editor.folder / name).read_text()
        assert load_spec(editor.folder / name).variables[-1].column == "north_depth"


async def test_renaming_a_use_renames_the_names_that_it_makes(editor):
    editor.open(PLANT + "component c(x) {\n  let twice = 2 * x\n}\nuse a = c(level)\nrule r: a_twice < 9 m\n")
    assert (await editor.rename("use |a", "b")).endswith("use b = c(level)\nrule r: b_twice < 9 m\n")


@pytest.mark.parametrize(
    ("more", "marked", "new", "reason"),
    [
        ("", "var |level", "draw", "declared twice"),
        ("", "var |level", "not", "not a name"),
        ("", "var |level", "a # b", "not a name"),
        ("", "use |north", "south", "which columns"),
        ("", "-> |north_depth", "x", "puts together"),
        ("rule r: level <\n", "var |level", "x", "syntax error"),
        ("import pump\nvar s : status\nuse u = pump(s, draw)\n", "= |pump", "x", "library"),
        (
            "component c(x) {\n  rule r: level < x + 1 m\n}\nuse u = c(1 m)\n",
            "var |level",
            "x",
            "something else",
        ),
    ],
)
async def test_an_unsafe_rename_is_refused(editor, more, marked, new, reason):
    editor.save("parts/basin.prior", BASIN)
    editor.open(PLANT + USES + more)
    with pytest.raises(JsonRpcException, match=reason):
        await editor.rename(marked, new)


async def test_prepare_rename_gives_the_name(editor):
    editor.open(PLANT)
    found = await editor.client.text_document_prepare_rename_async(
        types.PrepareRenameParams(**editor.at("dr|aw"))
    )
    assert found == types.Range(types.Position(5, 12), types.Position(5, 16))


async def test_formatting(editor):
    editor.open("step  1h\nlet 𝑥=1")
    asked = types.DocumentFormattingParams(editor.document, types.FormattingOptions(8, False))
    edits = await editor.client.text_document_formatting_async(asked)
    assert applied(editor.texts["main.prior"], edits) == "step 1 h\nlet 𝑥 = 1\n"
    editor.type("let  x = (")
    assert await editor.client.text_document_formatting_async(asked) is None


async def test_a_position_past_the_end_is_answered(editor):
    editor.open("")
    asked = types.HoverParams(editor.document, types.Position(9, 9))
    assert await editor.client.text_document_hover_async(asked) is None


PHYSICS = (
    PLANT
    + """\
table vendor [L/s -> m] = 0: 52, 20: 49
modes duty {
  busy when supply > 0
  idle otherwise
}
component rated(heads, groups) {
  law self: level = heads(draw) per groups
}
use north = rated(vendor, duty)
law lift: level = vendor(supply) when busy per duty for 2 h
"""
)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("= ven|dor(", "table vendor [L/s -> m] = 0: 52, 20: 49\n```\n\nUnit: `m`"),
        ("when bu|sy", "busy when supply > 0\n```\n\nA mode of:\n```prior\nmodes duty"),
        ("[L/s -|> m]", "1 L/s = 0.001 m3/s\n1 m = 1 m"),
        ("fo|r 2 h", "for 30 min"),
    ],
)
async def test_hover_on_tables_modes_and_clauses(editor, marked, expected):
    editor.open(PHYSICS)
    hover = await editor.client.text_document_hover_async(types.HoverParams(**editor.at(marked)))
    assert expected in hover.contents.value


@pytest.mark.parametrize(
    ("marked", "line", "character"),
    [("= ven|dor(", 6, 6), ("per du|ty", 7, 6), ("when bu|sy", 8, 2), ("hea|ds(draw)", 11, 16)],
)
async def test_definition_of_tables_and_modes(editor, marked, line, character):
    editor.open(PHYSICS)
    place = await editor.client.text_document_definition_async(types.DefinitionParams(**editor.at(marked)))
    assert place.range.start == types.Position(line, character)


@pytest.mark.parametrize("name", ["vendor", "duty", "busy", "heads", "groups"])
async def test_rename_of_tables_and_modes(editor, name):
    editor.open(PHYSICS)
    assert await editor.rename(f"|{name}", "other") == PHYSICS.replace(name, "other")


@pytest.mark.parametrize(
    ("typed", "offered", "withheld"),
    [
        ("law x: level = ", {"vendor", "busy", "curve"}, {"duty", "rising"}),
        ("law x: level = curve(abs(draw) ", {"rising", "falling"}, set()),
        ("law x: level = fit() per ", {"series", "duty"}, {"busy", "level"}),
        ("law x: level = fit() per series, ", {"duty"}, {"level"}),
        ("rule x: busy priority ", {"low", "medium", "high"}, {"level"}),
        ("conserve x {\n", {"per", "for", "priority"}, {"law"}),
        ("conserve x {\n  per ", {"series", "duty"}, {"level"}),
        ("conserve x {\n  inflow ", {"supply"}, set()),
        ("modes x {\n  slow ", {"when", "otherwise"}, {"level"}),
        ("modes x {\n  slow when ", {"level"}, set()),
        ("table x [L/s -> ", {"m"}, {"level"}),
    ],
)
async def test_completion_of_clauses(editor, typed, offered, withheld):
    editor.open(f"{PHYSICS}{typed}")
    asked = types.CompletionParams(**editor.at(f"2 h\n{typed}|"))
    labels = {one.label for one in await editor.client.text_document_completion_async(asked)}
    assert (offered - labels, withheld & labels) == (set(), set())


async def test_the_outline(editor):
    editor.open(PHYSICS + "law broken: = \n")
    found = await editor.client.text_document_document_symbol_async(
        types.DocumentSymbolParams(editor.document)
    )
    assert [(one.name, one.detail, [part.name for part in one.children]) for one in found[4:]] == [
        ("spill", "var", []),
        ("vendor", "table", []),
        ("duty", "modes", ["busy", "idle"]),
        ("rated", "component", ["self"]),
        ("north", "use", []),
        ("lift", "law", []),
    ]
