"""Makes a model bundle, by training a recipe or by importing someone else's weights."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from torch import nn

from rankglu.bundles.manifest import Dates, Manifest, Probe, graph_inputs
from rankglu.bundles.registry import Bundle
from rankglu.features.families import FEATURES, MARKET
from rankglu.features.labels import Horizon
from rankglu.features.probe_data import probe_section
from rankglu.features.spec import FeatureSpec
from rankglu.market.calendar import Period
from rankglu.market.market import Market
from rankglu.scoring.scorer import Scorer
from rankglu_training.dataset import Dataset, Split
from rankglu_training.export import export, torch_scores
from rankglu_training.fitting import RunOptions, fit, mean_ic
from rankglu_training.networks.glu.checkpoints import read_checkpoint
from rankglu_training.recipe import Recipe

USUAL_IC = 0.04  # of a model that was not validated
IC_SWING = 0.08  # two standard deviations of a 60-day mean IC, on CSI300


@dataclass(frozen=True)
class NewBundle:
    """A new bundle's universe and version, and the range in which its IC should stay."""

    universe: str
    version: str
    ic_range: tuple[float, float] | None = None


def train(market: Market, new: NewBundle, recipe: Recipe, options: RunOptions) -> Bundle:
    return train_on(recipe.split(market, new.universe), new, recipe, options)


def train_on(split: Split, new: NewBundle, recipe: Recipe, options: RunOptions) -> Bundle:
    network = fit(recipe, split, options)
    return make_bundle(
        new,
        network,
        split,
        recipe=recipe.model_dump(mode="json"),
        seeds=tuple(sorted({each.seed for each in recipe.networks().values()})),
        metrics={"validation_ic": mean_ic(network, split.validation)} if split.validation else {},
    )


def import_checkpoint(
    path: Path,
    market: Market,
    new: NewBundle,
    period: Period,
    overrides: Mapping[str, Any],
) -> Bundle:
    """`period` is the one the weights were trained on; the normaliser is fitted there."""
    spec = FeatureSpec()
    network, config = read_checkpoint(path, spec, overrides)
    origin = {"imported": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    return make_bundle(
        new,
        network,
        Split(Dataset.load(market, new.universe, period, spec, Horizon())),
        recipe=origin | {"network": config.model_dump(mode="json")},
        seeds=(),
        metrics={},
    )


def make_bundle(new: NewBundle, network: nn.Module, split: Split, **provenance: Any) -> Bundle:
    data, spec = split.training, split.training.spec
    graph = export(network, spec, data.listed)
    inputs = graph_inputs(probe_section(spec, 0, data.listed), spec, data.normalizers, data.listed)
    probe = Probe(seed=0, scores=tuple(torch_scores(network.cpu().eval(), inputs).tolist()))
    first_day, last_day = data.days[0].date, data.days[-1].date
    manifest = Manifest.sealed(
        created=datetime.now(UTC).replace(microsecond=0),
        features=spec,
        families=spec.families,
        feature_names=spec.names,
        market_names=spec.market_names,
        normalizer=data.normalizers[FEATURES],
        market_normalizer=data.normalizers[MARKET],
        extra_normalizers={name: data.normalizers[name] for name in spec.extra_families},
        trained_on=data.universe,
        horizon=data.horizon,
        instruments=data.listed,
        dates=Dates(first_day=first_day, last_day=last_day, last_label_day=split.last_label_day),
        data_fingerprint=data.fingerprint,
        ic_range=new.ic_range or _ic_range(provenance["metrics"].get("validation_ic", USUAL_IC)),
        graph_sha256=hashlib.sha256(graph).hexdigest(),
        probe=probe,
        **provenance,
    )
    bundle = Bundle(new.universe, new.version, manifest, graph)
    Scorer(bundle, "cpu")  # what would not load is never written
    return bundle


def _ic_range(expected: float) -> tuple[float, float]:
    """Never below 0: a model that ranks worse than chance must raise the alert."""
    return round(max(expected - IC_SWING, 0), 3), round(max(expected, 0) + IC_SWING, 3)
