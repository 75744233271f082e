"""The commands that need the `train` extra."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rankglu.cli import options
from rankglu.system.progress import progress

if TYPE_CHECKING:
    from rankglu.bundles.registry import ModelFolder

Version = Annotated[str | None, Option(help="The new bundle's name.", show_default="the time")]
IcRange = Annotated[
    tuple[float, float] | None,
    Option(
        help="Where its 60-day mean IC should lie; monitoring alerts below it.",
        show_default="around its validation IC, or 0 to 0.12",
    ),
]
PAPER_START, PAPER_END = date(2008, 1, 1), date(2020, 3, 31)


def train(
    data: options.Data,
    universe: options.Universe,
    models: options.OwnModels,
    recipe: Annotated[str, Option(help="default, starter, paper, or a .toml file.")] = "default",
    version: Version = None,
    start: Annotated[date | None, options.day_option("The first training day.")] = None,
    end: Annotated[date | None, options.day_option("No label reaches past this date.")] = None,
    seed: Annotated[int | None, Option(min=0, show_default="the recipe's")] = None,
    ic_range: IcRange = None,
    checkpoints: Annotated[
        Path | None, Option(help="Where to resume from.", show_default="MODELS/.checkpoints")
    ] = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    settle_seconds: options.SettleSeconds = 1.0,
) -> None:
    """Train a model and write its bundle. After a kill, the same command resumes."""
    given = dict(locals())
    from rankglu.bundles.registry import ModelFolder
    from rankglu_training.workflow import train

    _describe(ModelFolder(models.expanduser()), universe, train(**given))


def import_checkpoint(
    file: Annotated[Path, Argument(help="A state dict from MASTER's or RankGLU's own program.")],
    data: options.Data,
    universe: options.Universe,
    models: options.OwnModels,
    version: Annotated[str | None, Option(show_default="the file's name")] = None,
    beta: Annotated[
        float | None, Option(help="The market gate's.", show_default="2 for csi800, else 5")
    ] = None,
    temporal_heads: int = 4,
    stock_heads: int = 2,
    cosine_attention: Annotated[bool | None, Option(help="The relation path's logits.")] = None,
    start: Annotated[date, options.day_option("The first day it was trained on.")] = PAPER_START,
    end: Annotated[date, options.day_option("The last.")] = PAPER_END,
    ic_range: IcRange = None,
    encoding: options.Encoding = None,
) -> None:
    """Make a bundle of someone else's weights, fitting the normaliser on their training period."""
    from rankglu.bundles.registry import ModelFolder
    from rankglu.ingest.folder import open_market
    from rankglu_training import bundling

    new, folder = bundling.NewBundle(universe, version or file.stem, ic_range), ModelFolder(models)
    folder.require_unused(universe, new.version)
    unstated = _given(
        beta=(2.0 if universe == "csi800" else 5.0) if beta is None else beta,
        temporal_heads=temporal_heads,
        stock_heads=stock_heads,
        cosine_attention=cosine_attention,
    )
    market = open_market(data, encoding)
    folder.add(bundling.import_checkpoint(file, market, new, (start, end), unstated))
    _describe(folder, universe, new.version)


def experiment(
    file: Annotated[Path, Argument(help="A TOML file of variants, seeds and folds.")],
    data: options.Data,
    out: Annotated[Path, Option(help="Results and checkpoints; finished runs are skipped.")] = Path(
        "runs"
    ),
    scores: Annotated[
        Path | None, Option(help="A folder for the daily scores of the first variant and seed.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, show_default="one for each core")] = None,
    ray_address: Annotated[str | None, Option(help="Run on this Ray cluster.")] = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
) -> None:
    """Run variants x seeds x walk-forward folds, and test the differences."""
    from rankglu_training.experiment.plan import Plan
    from rankglu_training.experiment.runner import run_plan
    from rankglu_training.experiment.summary import summarise
    from rankglu_training.experiment.trial import WorkerSetup

    plan = Plan.read(file)
    setup = WorkerSetup(data.resolve(), out.resolve() / "checkpoints", encoding, device)
    if scores:
        setup = replace(setup, scores=scores.resolve(), scores_of=plan.reference_keys())
    with progress("Trials") as advance:
        outcomes = run_plan(plan, setup, out / "trials", workers, ray_address, advance)
    print(summarise(plan, outcomes))


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _describe(folder: ModelFolder, universe: str, version: str) -> None:
    manifest = folder.manifest(universe, version)
    print(f"Wrote {folder.path / universe / version}, fitted to {manifest.dates.last_label_day}.")
    for name, value in manifest.metrics.items():
        print(f"{name}: {value:.4f}")
    if folder.current(universe) != version:
        print(
            f"To serve it: rankglu models promote {version} "
            f"--universe {universe} --models {folder.path}"
        )
