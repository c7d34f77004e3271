const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = async (context) => {
  const command = vscode.workspace.getConfiguration("kiteprior").get("path");
  const watcher = vscode.workspace.createFileSystemWatcher("**/{*.prior,pyproject.toml}");
  context.subscriptions.push(watcher);
  // Other schemes, such as the old side of a Git diff, are not files that could be linted.
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "prior" }));
  client = new LanguageClient(
    "kiteprior",
    { command, args: ["lsp"] },
    { documentSelector, synchronize: { fileEvents: watcher } },
  );
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `Could not run "${command} lsp". Install kiteprior with its lsp extra, or set kiteprior.path.`,
    );
  }
};

exports.deactivate = () => (client?.isRunning() ? client.stop() : undefined);
