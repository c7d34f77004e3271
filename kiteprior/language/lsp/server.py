"""The requests and notifications that the server answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kiteprior.language import SpecError
from kiteprior.language.formatting import format_text
from kiteprior.language.lsp import navigation, renaming
from kiteprior.language.lsp.completion import complete
from kiteprior.language.lsp.findings import to_protocol
from kiteprior.language.lsp.hover import describe
from kiteprior.language.lsp.navigation import outline, token_at
from kiteprior.language.lsp.session import Session, path_of
from kiteprior.language.syntax.statement import Statement

server = Session()


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def typed(params: types.DidChangeTextDocumentParams) -> None:
    server.refresh(rescan=False)


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def files_changed(params: Any) -> None:
    server.refresh(rescan=True)


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    plant, cursor = server.locate(params.text_document.uri, params.position)
    if (token := token_at(plant, cursor)) and (text := describe(plant, token)):
        return types.Hover(
            types.MarkupContent(types.MarkupKind.Markdown, text), server.places.range(token.location)
        )
    return None


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> types.Location | None:
    plant, cursor = server.locate(params.text_document.uri, params.position)
    if (token := token_at(plant, cursor)) and (place := navigation.definition(plant, token)):
        return server.places.location(place)
    return None


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def references(params: types.ReferenceParams) -> list[types.Location]:
    plant, cursor = server.locate(params.text_document.uri, params.position)
    if not (token := token_at(plant, cursor)) or not (symbol := navigation.symbol_at(plant, token)):
        return []
    uses = navigation.references([plant, *server.project.plants_of(symbol.location.path)], symbol)
    return [
        server.places.location(one) for one in [symbol.location] * params.context.include_declaration + uses
    ]


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def symbols(params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    plant, cursor = server.locate(params.text_document.uri, types.Position(0, 0))
    return outline(plant.trees[cursor.path].root.all(Statement), server.places)


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["["]))
def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    plant, cursor = server.locate(params.text_document.uri, params.position)
    items, typed_length = complete(plant, cursor)
    # An editor's own idea of a word would stop at the slash of `m3/h`.
    replaced = server.places.range(replace(cursor, column=cursor.column - typed_length))
    for item in items:
        item.text_edit = types.TextEdit(replaced, item.label)
    return items


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except renaming.RenameError as error:
        message = f"{error.message}: {error.hint}" if error.hint else error.message
        raise JsonRpcException(message, types.LSPErrorCodes.RequestFailed.value) from None


@server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)
def prepare_rename(params: types.PrepareRenameParams) -> types.Range | None:
    plant, cursor = server.locate(params.text_document.uri, params.position)
    if token := token_at(plant, cursor):
        with _refusals():
            renaming.renamable(plant, token)
        return server.places.range(token.location)
    return None


@server.feature(types.TEXT_DOCUMENT_RENAME)
def rename(params: types.RenameParams) -> types.WorkspaceEdit:
    server.refresh(rescan=True)  # An edit to a closed file must fit what is on the disk now.
    plant, cursor = server.locate(params.text_document.uri, params.position)
    with _refusals():
        return server.workspace_edit(
            renaming.rename(server.project, plant, token_at(plant, cursor), params.new_name)
        )


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    text = server.project.read(path := path_of(params.text_document.uri))
    try:
        formatted = format_text(text, path)
    except SpecError:
        return None  # The diagnostics already say why, and formatting on save should not nag.
    return [types.TextEdit(server.places.whole(path), formatted)] if formatted != text else []


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
def quick_fixes(params: types.CodeActionParams) -> list[types.CodeAction]:
    path, first, last = (
        path_of(params.text_document.uri),
        params.range.start.line + 1,
        params.range.end.line + 1,
    )
    return [
        types.CodeAction(
            title=f"Fix {one.code}: {one.hint}",
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[to_protocol(one, server.places)],
            edit=server.workspace_edit([one.fix]),
        )
        for one in server.findings_in([path])
        if one.fix
        and one.location.path == path
        and one.location.line <= last
        and first <= one.location.end_line
    ]
