"""Training, measuring and benchmarking. Run each as `python -m tools.NAME`."""

import edgeface  # noqa: F401  (turns telemetry off before a tool imports onnxruntime)
