"""The model registry, downloads and ONNX conversion."""
