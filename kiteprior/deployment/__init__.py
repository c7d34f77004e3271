"""A run as one ONNX file, and serving it without torch."""
