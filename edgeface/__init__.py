"""A face-recognition door terminal."""

import os

# Both libraries read these once, at import, and report usage to their makers by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# The matrices here are small: a BLAS thread pool costs more to start and to spin than it saves.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
