import sys


def test_lsp_without_pygls_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    outcome = cli("lsp")
    assert outcome.status == 2
    assert "needs the 'lsp' extra" in outcome.err
