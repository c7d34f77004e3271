"""Print the newest forecast of each series from raw rows, with onnxruntime and no torch.

Usage: python serve_onnx.py model.onnx readings.csv
"""

import sys

from kiteprior import ExportedModel


def main(model_path: str, data_path: str) -> None:
    model = ExportedModel(model_path)
    for note in model.notes:
        print(f"warning: {note.message}", file=sys.stderr)
    forecasts = model.predict(data_path)
    newest = forecasts.groupby("series").tail(1) if "series" in forecasts else forecasts.tail(1)
    print(newest.to_json(orient="records", lines=True, date_format="iso"), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
