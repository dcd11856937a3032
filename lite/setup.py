"""text-zoo-lite: the source of the folder above, without TensorFlow and the training libraries."""

import runpy
from pathlib import Path

from setuptools import setup

full = runpy.run_path(str(Path(__file__).resolve().parents[1] / "setup.py"))

setup(
    name="text-zoo-lite",
    description="Text Zoo's models on ONNX Runtime: prediction and serving without TensorFlow.",
    install_requires=full["SHARED_REQUIREMENTS"],
    extras_require=full["SHARED_EXTRAS"],
    package_dir={name: f"../{folder}" for name, folder in full["FOLDERS"].items()},
    **full["SHARED"],
)
