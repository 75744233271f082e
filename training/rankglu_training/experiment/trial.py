"""Running one trial, the same way in a local process and on a Ray worker."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from threadpoolctl import threadpool_limits

from rankglu.evaluation.top_five import picked_returns
from rankglu.features.labels import NEXT_DAY
from rankglu.features.spec import FeatureSpec
from rankglu.ingest.folder import open_market
from rankglu.scoring.statistics import csnorm
from rankglu.system.arrays import Floats
from rankglu.system.files import staged
from rankglu.system.values import Value
from rankglu_training.baselines import fit_baseline, predict_baseline
from rankglu_training.dataset import Dataset, Split
from rankglu_training.experiment.plan import Fold, Trial
from rankglu_training.fitting import Run, RunOptions, daily_correlations, mean_ic, predict
from rankglu_training.hardware import choose_device
from rankglu_training.networks.output import Output, blended
from rankglu_training.recipe import SHARED
from rankglu_training.settings import Sample


class DailyFigures(Value):
    dates: list[date]
    ic: list[float]
    rank_ic: list[float]
    top_five: list[float] = Field(default_factory=list)  # their mean label, if it is next day's


class Outcome(Value):
    format: int = 1
    trial: Trial
    by_universe: dict[str, DailyFigures]
    ic_by_epoch: list[float]


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker needs besides the trial. The paths must mean the same on every node."""

    data: Path
    checkpoints: Path
    encoding: str | None = None
    device: str = "cpu"
    scores: Path | None = None  # a folder for daily scores
    scores_of: frozenset[str] = frozenset()  # the keys of the trials that write them


def run_trial(trial: Trial, setup: WorkerSetup) -> Outcome:
    # Sums depend on the thread count, and results must not.
    torch.set_num_threads(1)
    threadpool_limits(1)
    recipe = trial.recipe
    dates = recipe.sample.model_dump(include={*SHARED})
    tied = recipe.network.tied_to_stocks
    split, tests = _load(setup, recipe.features, Sample(**dates), tied, trial.fold, trial.universes)
    ic_by_epoch: list[float] = []
    if trial.baseline:
        predictor = fit_baseline(trial.baseline, split.training, recipe.sample, recipe.seed, 1)
        scores = [list(predict_baseline(predictor, test)) for test in tests]
    else:
        observe = partial(mean_ic, data=tests[0]) if trial.every_epoch else None
        options = RunOptions(setup.checkpoints, choose_device(setup.device), observe=observe)
        parts, by_network = list(recipe.networks().values()), []
        for part in parts:
            (run := Run(part, split, options)).finish()
            by_network.append([_scores(run, test, trial.without) for test in tests])
            ic_by_epoch = ic_by_epoch or run.observed
        weights = [part.weight for part in parts]
        scores = [_blended(each, weights) for each in zip(*by_network, strict=True)]
    if setup.scores and trial.key in setup.scores_of:
        for test, each in zip(tests, scores, strict=True):
            _write_scores(
                setup.scores / f"{test.universe}-{trial.fold.test_start}.parquet", test, each
            )
    figures = map(_figures, tests, scores, strict=True)
    by_universe = dict(zip(trial.universes, figures, strict=True))
    return Outcome(trial=trial, by_universe=by_universe, ic_by_epoch=ic_by_epoch)


def _scores(run: Run, test: Dataset, without: Sequence[str]) -> list[Floats]:
    """Kept beside the checkpoint, so that another blend of the same networks costs nothing."""
    described = repr((run.recipe.keep, test.fingerprint, sorted(without)))
    name = f"{run.identity()}-{hashlib.sha256(described.encode()).hexdigest()[:16]}.npy"
    if not (path := run.options.checkpoints / name).exists():
        with staged(path) as draft, draft.open("wb") as file:
            np.save(file, np.concatenate(list(predict(run.network, test, without))))
    return np.split(
        np.load(path), np.cumsum([len(day.stocks) for day in test.days[:-1]], dtype=int)
    )


def _blended(by_network: Sequence[list[Floats]], weights: Sequence[float]) -> list[Floats]:
    days = zip(*by_network, strict=True)
    outputs = ([Output(torch.from_numpy(each)[:, None]) for each in day] for day in days)
    return [blended(day, weights).scores.numpy() for day in outputs]


def _figures(test: Dataset, scores: list[Floats]) -> DailyFigures:
    dates = [day.date for day in test.days]
    ic, rank_ic = zip(*daily_correlations(scores, test), strict=True)
    pairs = zip(scores, test.days, strict=True) if test.horizon == NEXT_DAY else ()
    top_five = [float(picked_returns(each, day.labels).mean()) for each, day in pairs]
    return DailyFigures(dates=dates, ic=list(ic), rank_ic=list(rank_ic), top_five=top_five)


def _write_scores(path: Path, test: Dataset, scores: list[Floats]) -> None:
    columns = {
        "date": [day.date for day in test.days for _ in day.stocks],
        "instrument": [test.instruments[stock] for day in test.days for stock in day.stocks],
        "score": np.concatenate([csnorm(each) for each in scores]),
    }
    with staged(path) as draft:
        pd.DataFrame(columns).to_parquet(draft, index=False)


@lru_cache(maxsize=1)
def _load(
    setup: WorkerSetup,
    spec: FeatureSpec,
    sample: Sample,
    tied: bool,
    fold: Fold,
    universes: tuple[str, ...],
) -> tuple[Split, list[Dataset]]:
    _load.cache_clear()  # or the last fold's features would be kept until this one's are whole
    market = open_market(setup.data, setup.encoding)
    split = Split.load(market, universes[0], spec, sample, tied_to_stocks=tied)
    period = fold.test_start, fold.test_end
    return split, [split.training.held_out(market, each, period) for each in universes]
