"""The editor's word lists are held against the parser's."""

import json
import re

from kiteprior.language.functions import FUNCTIONS
from kiteprior.language.lsp.textmate import TEXTMATE_PATH, build_textmate
from kiteprior.resources import GRAMMAR_DIR

EXTENSION = GRAMMAR_DIR / "vscode"


def lark_keywords():
    rules = re.sub(r"//.*", "", (GRAMMAR_DIR / "prior.lark").read_text(encoding="utf-8"))
    return set(re.findall(r'"([a-z]+)"', rules))


def highlighted():
    """The words of every pattern that starts with `\\b(one|two)`."""
    grammar = (EXTENSION / "prior.tmLanguage.json").read_text(encoding="utf-8")
    return {word for words in re.findall(r'"\\\\b\(([a-z|]+)\)', grammar) for word in words.split("|")}


def test_every_keyword_and_function_is_highlighted_and_nothing_else():
    assert highlighted() == lark_keywords() | set(FUNCTIONS)


def test_the_stored_grammar_is_current():
    assert TEXTMATE_PATH.read_text(encoding="utf-8") == build_textmate()


def test_the_extension_names_files_that_exist():
    package = json.loads((EXTENSION / "package.json").read_text(encoding="utf-8"))
    (language,), (grammar,) = package["contributes"]["languages"], package["contributes"]["grammars"]
    assert (EXTENSION / package["main"]).is_file()
    assert json.loads((EXTENSION / language["configuration"]).read_text())["comments"] == {"lineComment": "#"}
    assert json.loads((EXTENSION / grammar["path"]).read_bytes())["scopeName"] == grammar["scopeName"]
