"""Converting typed values from JSON, a DataFrame or a tf.data.Dataset."""

import json
import math
import sys
from typing import Any

import numpy as np

from zoo.errors import ZooError


def cell_text(value: Any) -> str:
    """Convert a value to a cell's text: "" if it is missing, and JSON if it is not a string."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    missing = getattr(sys.modules.get("pandas"), "NA", None)  # without the time to import it
    if value is None or value is missing:
        return ""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, float) and math.isnan(value):
        return ""
    return json.dumps(value, ensure_ascii=False, default=str)


def to_python(value: Any) -> Any:
    """Convert the NumPy values and bytes of a tf.data element to Python types, recursively."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: to_python(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_python(item) for item in value]
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise ZooError(f"The data set holds {value[:40]!r}, which is not UTF-8 text.") from None
