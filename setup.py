"""The full package. lite/setup.py builds text-zoo-lite from the same declarations."""

import runpy
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent

FOLDERS = {
    "zoo": "zoo",
    "zoo.saved_models": "saved_models",
    "training": "training",
    "serving": "serving",
}

SHARED = {
    "version": runpy.run_path(str(ROOT / "zoo/version.py"))["VERSION"],
    "long_description": (ROOT / "README.md").read_text(encoding="utf-8"),
    "long_description_content_type": "text/markdown",
    "python_requires": ">=3.11",
    "packages": [
        *find_packages(str(ROOT), include=["zoo*", "training*", "serving*"]),
        "zoo.saved_models",
    ],
    "package_data": {
        "zoo": ["py.typed"],
        "zoo.models.segmenter.user_words": ["*.txt"],
        "zoo.storage": ["licenses/*.txt"],
        # The numbered exports stay out, and are built on first use.
        "zoo.saved_models": ["*/*", "*/onnx/*"],
        "training": ["configs/*.toml"],
        "training.recipes.turngpt_data": ["*.toml"],
        "serving": ["page/*", "page/views/*"],
    },
    "include_package_data": False,
    "entry_points": {"console_scripts": ["zoo = zoo.cli:main"]},
}

# These are all that prediction and serving on ONNX Runtime need.
SHARED_REQUIREMENTS = [
    "click>=8.2,<9",
    "filelock>=3.13",
    "flask>=3.1,<4",
    "google-re2>=1.1",
    "huggingface-hub>=1,<3",
    "lxml>=5",
    "ml-dtypes>=0.5",  # gives NumPy the bfloat16 of some checkpoints
    "numpy>=2,<2.5",  # TensorFlow 2.22 does not import under 2.6, and 2.5 is untested
    "onnxruntime>=1.22,<2",
    "openpyxl>=3.1,<4",
    "platformdirs>=4",
    "prometheus-client>=0.20,<1",
    "pydantic>=2.10,<3",
    "regex>=2024.11.6",
    "rich>=13",
    "safetensors>=0.8",
    "sentencepiece>=0.2,<0.3",
    "tokenizers>=0.20,<1",  # keras-nlp's GPT-2 tokenizer fails under 1.0
    "typing-extensions>=4.12",
    "waitress>=3.0.1,<4",
    "webencodings>=0.5",
]

TRAINING_REQUIREMENTS = [
    "importlib-resources>=6",  # tensorflow-datasets imports it without asking for it
    "jieba==0.42.1",  # for its word list, which decides what a default segmenter learns
    "kagglehub>=1,<2",
    "keras>=3.15,<3.16",  # keras-nlp 0.32 does not import under 3.16
    "keras-nlp>=0.32,<0.33",
    "matplotlib>=3.8,<4",
    "mwparserfromhell>=0.6,<1",
    "opencc>=1.1.9,<2",
    "pandas>=2.2,<4",
    "rapidfuzz>=3.9,<4",
    "requests>=2.31,<3",
    "scikit-learn>=1.6,<2",
    "scipy>=1.13,<2",
    "tensorboard>=2.22,<2.23",
    "tensorflow>=2.22,<2.23",
    "tensorflow-datasets>=4.9.9,<5",
    "tensorflow-text>=2.22,<2.23",
    "onnx>=1.18,<2",
    "tf2onnx>=1.17,<1.18",
]

# The frameworks that zoo.integrations serves.
SHARED_EXTRAS = {
    "livekit": ["livekit-agents>=1.7,<2"],
    "pipecat": ["pipecat-ai>=1.15,<2"],
}

if __name__ == "__main__":
    setup(
        name="text-zoo",
        description="Small Keras text models that ship trained, and train, export and serve alike.",
        install_requires=SHARED_REQUIREMENTS + TRAINING_REQUIREMENTS,
        extras_require={
            **SHARED_EXTRAS,
            "dev": [
                *("build", "hypothesis", "mypy", "openai", "playwright", "pytest", "pytest-xdist"),
                *("griffelib", "ruff", "schemathesis", "types-requests"),
            ],
        },
        package_dir=FOLDERS,
        **SHARED,
    )
