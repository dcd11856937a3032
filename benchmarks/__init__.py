"""The measurements behind the docs' figures. Run each as a module, on a quiet machine."""

import os

# The `zoo` command sets these too. The processes that a benchmark starts inherit them.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
