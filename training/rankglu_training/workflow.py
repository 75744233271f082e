"""From a data folder to a bundle in a models folder: `rankglu train` and `rankglu.train`."""

from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

from rankglu.bundles.registry import ModelFolder
from rankglu.errors import DataError, some_of
from rankglu.ingest.folder import DataFolder
from rankglu.ingest.live import LiveFolder
from rankglu.market.dates import Day, as_date
from rankglu.market.market import Market
from rankglu.system.progress import progress
from rankglu_training import bundling
from rankglu_training.dataset import Split
from rankglu_training.fitting import RunOptions
from rankglu_training.hardware import choose_device
from rankglu_training.recipe import load_recipe


def train(
    data: str | PathLike[str],
    universe: str,
    models: str | PathLike[str],
    *,
    recipe: str | PathLike[str] = "default",
    version: str | None = None,
    start: Day | None = None,
    end: Day | None = None,
    seed: int | None = None,
    ic_range: tuple[float, float] | None = None,
    checkpoints: str | PathLike[str] | None = None,
    device: str = "auto",
    encoding: str | None = None,
    settle_seconds: float = 1.0,
) -> str:
    """Train a model, write its bundle, and return its version. After a kill, it resumes."""
    dates = {name: as_date(day) for name, day in (("start", start), ("end", end)) if day}
    chosen = load_recipe(str(recipe)).changed(
        {"sample": dates} | ({} if seed is None else {"seed": seed})
    )
    new = bundling.NewBundle(universe, version or f"{datetime.now(UTC):%Y%m%d-%H%M%S}", ic_range)
    folder, hardware = ModelFolder(Path(models).expanduser()), choose_device(device)
    folder.require_unused(universe, new.version)

    def load(market: Market) -> Split:
        indices = chosen.features.indices if chosen.features.needs_indices else ()
        traded = market.bars(indices, range(len(market.calendar)), []).traded
        if absent := [name for name, own in zip(indices, traded, strict=True) if not own.any()]:
            raise DataError(
                f"Cannot train the recipe {recipe}: it reads the market's state from "
                f"{some_of(absent)}, and the data has no bars for that. Add them, name other "
                "indices under [features], or use the recipe default, which can do without."
            )
        return chosen.split(market, universe)

    split = LiveFolder(DataFolder(Path(data).expanduser(), encoding), settle_seconds).read(load)
    with progress(f"Training on {hardware.type}") as advance:
        options = RunOptions(Path(checkpoints or folder.path / ".checkpoints"), hardware, advance)
        folder.add(bundling.train_on(split, new, chosen, options))
    return new.version
