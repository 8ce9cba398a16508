"""A fixed-rate control runtime for railway vehicles and test rigs."""

import os

# onnxruntime reports its use to its maker, unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"
