# Copy to .github/workflows/, and set the repository variable KITEPRIOR_SOURCE to where pip finds
# kiteprior: git+https://…/kiteprior.git@TAG, or the path of a wheel in your repository.
name: Lint specs
on: [push, pull_request]
permissions:
  contents: read
jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install kiteprior without torch
        env:
          KITEPRIOR_SOURCE: ${{ vars.KITEPRIOR_SOURCE }}
        run: |
          pip install typer networkx tzdata
          pip install --no-deps "${KITEPRIOR_SOURCE:?set the repository variable KITEPRIOR_SOURCE}"
      - run: kiteprior lint . --strict --format github
