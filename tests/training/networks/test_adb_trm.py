from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch

from rankglu.bundles.registry import ModelFolder
from rankglu.client import Client, Windows
from rankglu.ingest.folder import open_market
from rankglu.scoring.scorer import Scorer
from rankglu.scoring.statistics import csnorm
from rankglu_training.bundling import NewBundle, train
from rankglu_training.export import torch_scores
from rankglu_training.fitting import Run, RunOptions, fit, mean_ic
from rankglu_training.networks.adb_trm.adversaries import KINDS, adversarial_graph
from rankglu_training.networks.adb_trm.config import AdbTrmConfig
from rankglu_training.networks.adb_trm.method import rank_loss
from rankglu_training.networks.adb_trm.similarity import sinkhorn
from rankglu_training.recipe import load_recipe
from support import markets
from support.markets import DAYS, LAST, STOCKS, SUSPENDED, UNIVERSE, json_body, scores_of

PLAIN = {"temporal_adversary": False, "relational_adversary": False, "meta_learner": False}


def tiny(**network):
    sample = {"start": None, "validation_start": date(2022, 10, 10), "end": None}
    return load_recipe("adb-trm").changed(
        {
            "features": {"window": 2},
            "network": {"hidden": 8, "steps_per_meta_step": 1} | network,
            "sample": sample,
            "schedule": {"epochs": 1, "days_per_step": 4, "stocks_per_step": 32},
        }
    )


@pytest.fixture(scope="module")
def split(data):
    return tiny().split(open_market(data), UNIVERSE)


def flat(parameters):
    return torch.cat([each.detach().flatten() for each in parameters])


@pytest.mark.parametrize("kind", KINDS)
def test_adversarial_graphs_meet_their_conditions(kind):
    random = np.random.default_rng(0)
    graphs = [adversarial_graph(kind, 1026, AdbTrmConfig(), random) for _ in range(6)]
    assert any(graph is not None for graph in graphs)
    for graph in (graph for graph in graphs if graph is not None):
        degrees, zeros = graph.sum(axis=1), (graph == 0).mean()
        assert {
            "scale-free": degrees.max() > 25 * degrees.min() > 0,
            "sparse": zeros > 0.95,
            "dense": zeros < 0.67,
        }[kind]
    unreachable = AdbTrmConfig(degree_ratio=1e6, sparse_above=1, dense_below=0)
    assert adversarial_graph(kind, 100, unreachable, random) is None


def test_noise_shrinks_over_the_warm_up(split, tmp_path):
    method = Run(tiny(), split, RunOptions(tmp_path)).method
    x = torch.zeros(16, len(STOCKS) - 1, 2, 5)
    sizes = []
    for step in (0, 10, 1000, 5000):
        disturbed, coins = method.disturb(x, np.arange(x.shape[1]), np.random.default_rng(0), step)
        assert disturbed.flatten(1).any(dim=1).tolist() == coins.bool().tolist()
        sizes.append(disturbed.std().item())
    assert np.divide(sizes[0], sizes) == pytest.approx([1, 10.99, 1000, 1000], rel=1e-3)


@pytest.mark.parametrize("similarity", ["cosine", "sinkhorn"])
def test_each_level_updates_only_its_own_parameters(split, tmp_path, similarity):
    run = Run(
        tiny(similarity=similarity, degree_ratio=1, sparse_above=0), split, RunOptions(tmp_path)
    )
    moved = []
    for optimizer in run.optimizers:
        before = []
        optimizer.register_step_pre_hook(
            lambda *_, b=before: b.extend(map(flat, run.parameter_groups))
        )
        optimizer.register_step_post_hook(
            lambda *_, b=before: moved.append(
                [not old.equal(flat(new)) for old, new in zip(b, run.parameter_groups, strict=True)]
            )
        )
    run.step(split.training.days[:4], np.random.default_rng(0), 0)
    assert moved == [[True, False], [False, True]]
    assert len(flat(run.parameter_groups[1])) == len(flat(run.method.meta.parameters()))
    # Every part of the loss reaches its layer.
    assert all(each.grad.any() for each in run.parameter_groups[0])


def test_the_invariant_embedding_does_not_collapse(split, tmp_path):
    recipe = tiny().changed({"keep": "last", "schedule": {"epochs": 4, "learning_rate": 0.01}})
    invariant = fit(recipe, split, RunOptions(tmp_path)).invariant
    assert invariant.std(dim=0).min() > 0.9
    assert len(invariant.round(decimals=2).unique(dim=0)) > len(invariant) / 2


def test_the_graph_finds_a_planted_lead_and_lag(tmp_path):
    returns = np.random.default_rng(0).normal(0, 0.02, (len(DAYS), 12))
    for follower in range(2, 12):  # each follows one of the first two stocks by a day
        returns[1:, follower] = 0.9 * returns[:-1, follower % 2] + 0.3 * returns[1:, follower]
    close = pd.DataFrame(10 * np.exp(returns.cumsum(axis=0)), DAYS, STOCKS[:12])
    bars = close.stack().rename("close").rename_axis(["date", "instrument"]).reset_index()
    bars = bars.assign(
        open=bars.close * 1.001,
        high=bars.close * 1.001,
        low=bars.close,
        volume=1e6 + bars.index % 12,
    )
    markets.write_members(markets.write_tables(tmp_path, bars), STOCKS[:12])

    def held_out_ic(graph):
        schedule = {"epochs": 30, "learning_rate": 0.02, "days_per_step": 8, "stocks_per_step": 10}
        recipe = tiny(**PLAIN, graph=graph).changed(
            {"keep": "last", "schedule": schedule, "sample": {"label": "percent"}}
        )
        split = recipe.split(open_market(tmp_path), UNIVERSE)
        return mean_ic(fit(recipe, split, RunOptions(tmp_path)), split.validation)

    assert held_out_ic(graph=True) > held_out_ic(graph=False) + 0.25


def test_the_rank_loss_and_its_gradient_are_the_plain_formulas():
    torch.manual_seed(0)
    p, y = torch.randn(3, 9, requires_grad=True), torch.randn(3, 9)
    mask = (torch.rand(3, 9) > 0.2).float()
    pairs = torch.relu(-(p[:, :, None] - p[:, None]) * (y[:, :, None] - y[:, None]))
    plain = (mask * (p - y) ** 2).mean() + 4 * (mask[:, :, None] * mask[:, None] * pairs).mean()
    ours = rank_loss(p, y.masked_fill(mask == 0, torch.nan), 4)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(loss, p) for loss in (ours, plain)))


def test_the_recipes_loss_rewards_a_weak_signal_and_the_papers_does_not():
    signal, noise = torch.randn(2, 40, 500, generator=torch.Generator().manual_seed(0))
    target = 0.05 * signal + noise

    def gain(recipe):
        weight = load_recipe(recipe).network.pairwise_weight
        return rank_loss(0 * signal, target, weight) - rank_loss(0.02 * signal, target, weight)

    assert gain("adb-trm") > 0 > gain("adb-trm-paper")


def test_a_steps_stocks_keep_their_own_windows_and_targets(split, tmp_path):
    method, days = Run(tiny(), split, RunOptions(tmp_path)).method, split.validation.days[-2:]
    method.data, listed = split.validation, len(split.training.instruments)
    some = np.random.default_rng(0).permutation(listed)[:-1]
    x, present, target = method._batch(days, some)
    for row, day in enumerate(days):
        assert present[row].bool().tolist() == np.isin(some, day.stocks).tolist()
        own = np.searchsorted(day.stocks, some[present[row].bool()])
        assert x[row, present[row].bool()].equal(split.validation.windows(day.starts[own]))
        expected = split.validation.targets(day, method.sample)[own]
        np.testing.assert_array_equal(target[row, present[row].bool()], expected)
    assert not present.all()


def test_sinkhorn_measures_how_far_points_moved():
    points = 5 * torch.eye(6)
    assert sinkhorn(points, points.flip(0) + 0.2).item() == pytest.approx(-0.2 * 6**0.5, abs=1e-3)


def test_leaving_a_stock_out_is_masking_it(split, tmp_path):
    network = Run(tiny(), split, RunOptions(tmp_path)).network
    x, stocks = torch.randn(len(network.invariant), 2, 5), torch.arange(len(network.invariant))
    present = (stocks % 3 > 0).float()[None]
    masked = network.predict(
        x[None], network.invariant, network.relate(x[None], present, stocks), present
    )
    kept = stocks[stocks % 3 > 0]
    torch.testing.assert_close(network(x[kept], None, kept).scores, masked[0, kept])


def test_it_is_exported_and_served_like_any_other(split, data, tmp_path, start):
    folder, recipe, options = ModelFolder(tmp_path / "models"), tiny(), RunOptions(tmp_path)
    folder.add(train(open_market(data), NewBundle(UNIVERSE, "adb"), recipe, options))
    scorer, section = (
        Scorer(folder.load(UNIVERSE), "cpu"),
        markets.cross_section(data, spec=recipe.features),
    )
    service = start(data=data, models=folder.path)
    reply = service.rank().json()
    assert {"instrument": markets.NEWLY_LISTED, "reason": "not in the model's list"} in reply[
        "skipped"
    ]
    assert {"instrument": SUSPENDED, "reason": "no bar on this date"} in reply["skipped"]

    known = section.only(scorer.manifest.instruments)
    in_torch = csnorm(torch_scores(fit(recipe, split, options), scorer.inputs(known)))
    assert scores_of(reply) == pytest.approx(
        dict(zip(known.instruments, in_torch, strict=True)), abs=1e-4
    )

    backwards = replace(
        section, instruments=section.instruments[::-1], features=section.features[::-1]
    )
    assert service.rank(json=json_body(backwards)).json()["scores"] == reply["scores"]
    with Client(service.url) as client:
        frame = client.rank(UNIVERSE, LAST, Windows(backwards.instruments, backwards.features))
    assert frame.score.tolist() == [row["score"] for row in reply["scores"]]
    assert "no GLU head" in service.rank(explain=True).json()["detail"]
