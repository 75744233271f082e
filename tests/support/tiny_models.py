"""The models that most tests score with. They are trained again when their source changes."""

import hashlib
from pathlib import Path

from rankglu.bundles.registry import ModelFolder
from rankglu.ingest.folder import open_market
from support import markets

ROOT = Path(__file__).parents[2]
SOURCES = (
    "constraints.txt",
    "rankglu/bundles/manifest.py",
    "rankglu/features/**/*.py",
    "rankglu/market/synthetic.py",
    "tests/support/markets.py",
    "tests/support/tiny_models.py",
    "training/*/*.py",
    "training/*/networks/**/*.py",
    "training/*/recipes/starter.toml",
)


def source_digest():
    paths = sorted(path for pattern in SOURCES for path in ROOT.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def train_into(models, data, checkpoints):
    from rankglu_training.bundling import NewBundle, train
    from rankglu_training.fitting import RunOptions

    for seed, version in enumerate(["v1", "v2"]):
        naming, recipe = NewBundle("pool40", version, (0.01, 0.1)), markets.tiny_recipe(seed=seed)
        ModelFolder(models).add(train(open_market(data), naming, recipe, RunOptions(checkpoints)))
