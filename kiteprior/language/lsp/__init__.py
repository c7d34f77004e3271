"""The language server behind `kiteprior lsp`. It needs the `lsp` extra."""
