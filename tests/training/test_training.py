import os
import time
from datetime import date

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from rankglu.cli import app
from rankglu.errors import BundleError, DataError, InputError, UnavailableError
from rankglu.features import alpha158
from rankglu.features.spec import FeatureSpec
from rankglu.ingest.folder import open_market
from rankglu_training import export as exporting
from rankglu_training.dataset import targets
from rankglu_training.fitting import Run, RunOptions, fit, mean_ic
from rankglu_training.networks.day_by_day import ranking_loss
from rankglu_training.networks.glu.dropout import Dropout
from rankglu_training.networks.mlp import Mlp, MlpConfig
from rankglu_training.recipe import Recipe, load_recipe
from rankglu_training.settings import Sample, Schedule
from support import markets
from support.markets import DAYS, TRAINED_TO, tiny_recipe
from support.processes import as_options


@pytest.fixture(scope="module")
def market(data):
    return open_market(data)


def weights(network):
    return torch.cat([each.flatten() for each in network.state_dict().values()])


def test_no_label_reaches_into_a_later_split(market):
    split = tiny_recipe(sample={"validation_start": date(2022, 8, 1)}).split(market, "pool40")
    assert (split.training.days[-1].date, split.training.last_label_day) == (
        date(2022, 7, 22),
        date(2022, 7, 29),
    )
    assert (split.validation.days[0].date, split.validation.days[-1].date) == (
        date(2022, 8, 1),
        date(2022, 8, 24),
    )
    assert split.last_label_day == TRAINED_TO
    assert split.validation.normalizers is split.training.normalizers


def test_bars_after_the_end_change_no_weight(tmp_path, market, bars):
    bars.loc[(bars.date > TRAINED_TO) & (bars.instrument < "SZ"), markets.FIELDS] *= np.float32(1.1)
    other = open_market(markets.write_tables(tmp_path / "other", bars))
    extras = {"extras": ["factors", "liquidity", "bars", "year"]}
    sample = {"also_sell": [2, 11], "also_on": ["all"], "buyable_only": True}
    recipe = tiny_recipe(features=extras, sample=sample)
    first, second = (
        fit(recipe, recipe.split(each, "pool40"), RunOptions(tmp_path / str(n)))
        for n, each in enumerate([market, other])
    )
    assert weights(first).equal(weights(second))


def test_the_network_learns_a_planted_signal(tmp_path, bars):
    # Stocks whose high stands far above the close go on to rise.
    drift = bars.instrument.map({name: n / 4000 for n, name in enumerate(markets.STOCKS)}).fillna(0)
    growth = np.exp(drift * bars.date.map({day: n for n, day in enumerate(DAYS)})).astype("float32")
    for field in ("open", "high", "low", "close", "vwap", "amount"):
        bars[field] *= growth
    bars["high"] *= (1 + 20 * drift).astype("float32")
    tickers = {name: f"T{n}" for n, name in enumerate(markets.STOCKS)}  # which have no price limit
    markets.write_tables(tmp_path, bars.replace({"instrument": tickers}))
    markets.write_members(tmp_path, tickers.values())
    market = open_market(tmp_path)
    recipe = tiny_recipe(
        schedule={"epochs": 3}, sample={"end": None, "validation_start": date(2022, 10, 10)}
    )
    split = recipe.split(market, "pool40")
    assert mean_ic(fit(recipe, split, RunOptions(tmp_path)), split.validation) > 0.15


def test_the_best_validation_epoch_is_kept(tmp_path, market):
    recipe = tiny_recipe(
        keep="best_validation",
        schedule={"epochs": 4},
        sample={"validation_start": date(2022, 8, 1)},
    )
    split = recipe.split(market, "pool40")
    run = Run(recipe, split, RunOptions(tmp_path))
    kept = run.finish()
    assert len(set(run.validation_ics)) == 4
    assert mean_ic(kept, split.validation) == max(run.validation_ics)


class KilledError(Exception):
    pass


def fitted(market, recipe, checkpoints, killed_at=2):
    """The weights, and the shares of the work that were reported on the way."""
    shares = []

    def watch(share):
        shares.append(share)
        if share > killed_at:
            raise KilledError

    split = recipe.split(market, "pool40")
    return weights(fit(recipe, split, RunOptions(checkpoints, on_progress=watch))), shares


def test_a_killed_run_resumes_from_its_last_epoch_to_the_same_weights(tmp_path, market):
    recipe = tiny_recipe(schedule={"epochs": 2})
    with pytest.raises(KilledError):
        fitted(market, recipe, tmp_path / "killed", killed_at=0.7)
    resumed, shares = fitted(market, recipe, tmp_path / "killed")
    assert shares[0] == 0.5
    assert resumed.equal(fitted(market, recipe, tmp_path / "unbroken")[0])


def test_a_checkpoint_resumes_only_with_the_same_features(tmp_path, market, monkeypatch):
    assert [fitted(market, tiny_recipe(), tmp_path)[1][0] for _ in range(2)] == [0, 1]
    monkeypatch.setattr(alpha158, "EPSILON", 0.01)
    assert fitted(market, tiny_recipe(), tmp_path)[1][0] == 0


def test_training_waits_for_data_that_is_being_written(tmp_path, bars, monkeypatch):
    def read_while_written(recipe, market, universe):
        os.utime(tmp_path / "bars/2022.parquet", ns=(0, time.time_ns()))

    monkeypatch.setattr(Recipe, "split", read_while_written)
    options = {"data": markets.write_tables(tmp_path, bars), "models": tmp_path / ".models"}
    words = ["train", "--universe", "pool40", "--settle-seconds", "0.05", *as_options(options)]
    assert isinstance(CliRunner().invoke(app, words).exception, UnavailableError)


def test_further_labels_stop_at_the_last_label_day(market):
    recipe = tiny_recipe(sample={"also_sell": [11], "trim": 0})
    data = recipe.split(market, "pool40").training
    alike = [
        np.allclose(
            data.targets(day, recipe.sample), targets(day.labels, recipe.sample), 0, 1e-5, True
        )
        for day in data.days[-8:]
    ]
    assert alike == [False] * 2 + [True] * 6


def test_a_plain_list_of_members_cannot_train(tmp_path, bars):
    markets.write_tables(tmp_path, bars)
    (tmp_path / "instruments/pool40.txt").write_text("\n".join(markets.STOCKS))
    with pytest.raises(DataError, match="flatters the past"):
        tiny_recipe().split(open_market(tmp_path), "pool40")


def test_targets_drop_the_extremes_and_are_standardised():
    returns = np.r_[np.linspace(-0.1, 0.1, 80), np.nan].astype(np.float32)
    target = targets(returns, Sample())
    assert np.flatnonzero(np.isnan(target)).tolist() == [0, 1, 78, 79, 80]
    assert (np.nanmean(target), np.nanstd(target)) == pytest.approx((0, 1), abs=1e-6)


def test_the_loss_is_equation_12():
    random = np.random.default_rng(0)
    scores, target = random.normal(3, 5, 50), targets(random.normal(size=50), Sample(trim=0))
    rho = np.corrcoef(scores, target)[0, 1]
    loss = ranking_loss(torch.tensor(scores).float(), torch.tensor(target), Schedule())
    assert loss.item() == pytest.approx(2 * (1 - rho) + 0.1 * (1 - rho), rel=1e-5)


def test_pooled_masks_drop_at_the_rate_and_differ():
    torch.manual_seed(0)
    dropout, ones = Dropout(0.25), torch.ones(100_000)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(1 / 16, abs=0.01)
    assert dropout.eval()(ones) is ones


def test_an_export_that_disagrees_is_refused(monkeypatch):
    def spoil(network):
        network.today.values.bias.data[0] += 1
        return network

    monkeypatch.setattr(exporting, "fold", spoil)
    with pytest.raises(BundleError, match="differ by"):
        exporting.export(Mlp(MlpConfig(width=8, zscores=False), FeatureSpec()), FeatureSpec())


def test_the_paper_recipe_is_table_1():
    paper = load_recipe("paper")
    assert (paper.network, paper.schedule) == (Recipe().network, Recipe().schedule)
    assert (paper.network.width, paper.schedule.epochs, paper.schedule.learning_rate) == (
        256,
        40,
        1e-5,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[schedule]\nepohcs = 3", "schedule.epohcs"),
        ("[network]\nwidth = 30", "multiple of both"),
        ('[network]\nfamily = "lstm"', "network"),
        ('keep = "best_validation"', "needs sample.validation_start"),
        ('keep = "best_test"', "keep"),
        ('extends = "nothing"', "no recipe 'nothing'"),
        ("epochs 3", "not valid TOML"),
        ("", "is empty"),
        ("\ufeff# to do\r\n", "is empty"),
        ("[network]\n[schedule]\n", "is empty"),
        ("weight = 0", "weight 0"),
        ("[blend.wide]\nnetwork = { widht = 8 }", "blend.wide.network"),
        ("[blend.later]\nsample = { end = 2020-01-01 }", "members share"),
        ('[blend.gru]\nnetwork = { family = "gru" }', 'needs "bars"'),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_place(tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        load_recipe(str(tmp_path / "r.toml"))
