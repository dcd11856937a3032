"""ONNX Runtime, imported with its telemetry off.

By default it stores a device id and sends usage events to Microsoft. It reads the switch once, at
its import, so the host program's environment is left as it was.
"""

import os

_SWITCH = "ORT_DISABLE_TELEMETRY"

_chosen = _SWITCH in os.environ
os.environ.setdefault(_SWITCH, "1")
try:
    import onnxruntime
finally:
    if not _chosen:
        del os.environ[_SWITCH]

__all__ = ["onnxruntime"]
