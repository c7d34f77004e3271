# Both lint the whole repository when any spec changes, because a change can break a file that imports it.
- id: kiteprior-lint
  name: kiteprior lint
  description: Check .prior specs. Installs kiteprior with all of its dependencies.
  entry: kiteprior lint --allow-empty
  language: python
  files: (\.prior|(^|/)pyproject\.toml)$
  pass_filenames: false
- id: kiteprior-lint-system
  name: kiteprior lint
  description: Check .prior specs with the kiteprior on the PATH, such as the install without torch.
  entry: kiteprior lint --allow-empty
  language: system
  files: (\.prior|(^|/)pyproject\.toml)$
  pass_filenames: false
