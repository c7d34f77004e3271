"""What a user needs to know of the built-in data sets."""

import pandas as pd

from kiteprior.data.registry import Entry, entries, locate, spec_path


def list_datasets() -> pd.DataFrame:
    rows = []
    for entry in entries():
        here = sum(path is not None for path in locate(entry.name).values())
        rows.append((entry.name, f"{here} of {len(entry.files)}", entry.title))
    return pd.DataFrame(rows, columns=["name", "files here", "about"])


def _variants(entry: Entry) -> str:
    names = ", ".join(f"{entry.name}:{variant}" for variant in entry.variants)
    return f"{names}. The name alone means the first."


def describe(entry: Entry) -> str:
    paths = locate(entry.name)
    here = [path for path in paths.values() if path]
    facts = {
        "credit": entry.credit,
        "licence": entry.licence,
        "homepage": entry.homepage,
        "split": entry.protocol,
        **({"variants": _variants(entry)} if entry.variants else {}),
        "spec": spec_path(entry.name),
        "files": f"{len(here)} of {len(paths)} are here",
    }
    lines = [f"{entry.name}: {entry.title}", *(f"{key + ':':10}{value}" for key, value in facts.items())]
    lines += [f"  {path or f'{name} (not here)'}" for name, path in paths.items()]
    if len(here) < len(paths):
        lines.append(f"`kiteprior data {entry.name} --fetch` downloads the rest.")
    return "\n".join(lines)
