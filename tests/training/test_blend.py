"""A blend of every kind of member, with a planted column of the user's own, from end to end."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rankglu import Ranker
from rankglu.cli import app
from rankglu.errors import DataError, InputError
from rankglu.ingest.folder import open_market
from rankglu.ranker import pipeline_of
from rankglu_training.fitting import RunOptions, fit, predict
from rankglu_training.recipe import load_recipe
from support import markets
from support.markets import DAYS, STOCKS, TRAINED_TO, UNIVERSE, scores_of
from support.processes import as_options

DAY = DAYS[-10]
TABLE = "columns/tips.csv"
RECIPE = f"""
keep = "last"
network = {{ width = 8, bottleneck = 4, dropout = 0, days = 2 }}
schedule = {{ epochs = 2, learning_rate = 1e-2 }}

[features]
vwap = false
extras = ["factors", "liquidity", "bars"]
optional = ["market", "factors", "liquidity", "bars"]
own = {{ table = "{TABLE}" }}

[blend.tips]
weight = 3
network = {{ family = "mlp", width = 8, ignores = ["features", "factors", "liquidity"] }}

[blend.gru]
network = {{ family = "gru", width = 4, days_per_step = 6 }}
schedule = {{ epochs = 1 }}
"""


def run(command, **options):
    done = CliRunner().invoke(app, [command, *as_options(options)], catch_exceptions=False)
    assert done.exit_code == 0, done.output


def labels():
    close = markets.generate().pivot(index="date", columns="instrument", values="close")[STOCKS]
    return close.shift(-5) / close.shift(-1) - 1


def tips():
    label = labels().fillna(0).stack()
    noise = np.random.default_rng(0).normal(0, label.std(), len(label))
    return (1000 + 50 * (label + noise)).rename("tip").reset_index()


def with_tips(folder, table):
    markets.write_tables(folder, markets.generate())
    (folder / "columns").mkdir(exist_ok=True)
    table.to_csv(folder / TABLE, index=False)
    return folder


@pytest.fixture(scope="module")
def home(tmp_path_factory, trained_models):
    """Data, a recipe, and models in which `tips` is the blend and `v1` knows no tips."""
    folder = tmp_path_factory.mktemp("blend")
    (folder / "tips.toml").write_text(RECIPE)
    where = {
        "data": with_tips(folder / "data", tips()),
        "models": shutil.copytree(trained_models, folder / "models"),
    }
    more = {"recipe": folder / "tips.toml", "end": TRAINED_TO, "settle_seconds": 0}
    run("train", **where, universe=UNIVERSE, version="tips", **more)
    return folder


def ranker_on(home, data=None, **options):
    return Ranker(data or home / "data", home / "models", settle_seconds=0, **options)


@pytest.fixture(scope="module")
def blend(home):
    return pipeline_of(ranker_on(home)).scorer(UNIVERSE, "tips")


@pytest.fixture(scope="module")
def section(home, blend):
    return markets.cross_section(home / "data", DAY, spec=blend.spec)


def test_a_planted_column_lifts_the_evaluated_ic(home):
    def ic(model):
        where = {"data": home / "data", "models": home / "models", "universe": UNIVERSE}
        period = {"start": DAYS[-60], "end": DAYS[-6], "no_backtest": True}
        run("evaluate", **where, **period, model=model, out=home / "figures.json")
        days = json.loads((home / "figures.json").read_text())["days"]
        return np.mean([day["ic"] for day in days.values()])

    assert ic("tips") > 0.4 > 0.15 > ic("v1")


def test_a_planted_column_is_served_and_a_new_value_misses_the_cache(home, start, redis, tmp_path):
    data = with_tips(tmp_path / "data", tips())
    service = start(data=data, models=home / "models", redis_url=redis.url)

    def ic():
        served = pd.Series(scores_of(service.rank(date=DAY, model="tips").json()))
        return served.corr(labels().loc[DAY])

    assert ic() > 0.3
    tips().assign(tip=lambda table: -table.tip + 2000).to_csv(data / TABLE, index=False)
    assert ic() < -0.3


def test_a_challenger_reads_its_own_columns(home, tmp_path):
    ranker = Ranker(
        home / "data", shutil.copytree(home / "models", tmp_path / "m"), tmp_path, settle_seconds=0
    )
    pipeline_of(ranker).models.set_challenger(UNIVERSE, "tips")
    ranker.publish(UNIVERSE, DAY)
    shadow = pipeline_of(ranker).record.shadow_of("tips")
    kept = scores_of(shadow.read(shadow.find(UNIVERSE, DAY, None)))
    assert list(kept) == ranker.rank(UNIVERSE, DAY, model="tips").instrument.tolist()


def test_a_stock_without_a_value_is_skipped(home, tmp_path):
    table = tips()
    table.loc[(table.date == DAY) & (table.instrument == STOCKS[0]), "tip"] = np.nan
    frame = ranker_on(home, with_tips(tmp_path, table)).rank(UNIVERSE, DAY, model="tips")
    assert {"instrument": STOCKS[0], "reason": "no value of tip"} in frame.attrs["skipped"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t[t.date < DAY], f"no value of tip on {DAY}"),
        (lambda t: t[t.instrument < "SZ"], "for 20 of"),
        (lambda t: t.rename(columns={"tip": "hint"}), "tip"),
        (lambda t: pd.concat([t, t.assign(tip=0)]), "different values"),
    ],
)
def test_a_stale_or_missing_column_is_refused(home, tmp_path, change, cause):
    with pytest.raises(DataError, match=cause):
        ranker_on(home, with_tips(tmp_path, change(tips()))).rank(UNIVERSE, DAY, model="tips")


def test_a_value_stands_for_max_age_days_and_never_earlier(blend, tmp_path):
    market = open_market(with_tips(tmp_path, tips().query("date == @DAYS[100]")))
    own = blend.spec.own.model_copy(update={"max_age": 2})
    for rows, known in ((range(99, 104), [0, 1, 1, 1, 0]), (range(102, 103), [1])):
        assert np.isfinite(own.read(market, STOCKS[:1], rows)).ravel().tolist() == known


def test_a_body_without_the_column_is_refused(blend, section):
    with pytest.raises(InputError, match="cannot do without own"):
        blend.rank(replace(section, extras={}), DAY)


@pytest.mark.parametrize("absent", [[], ["market", "liquidity"], ["factors", "liquidity", "bars"]])
def test_serving_without_a_family_is_training_with_it_hidden(home, blend, section, absent):
    recipe = load_recipe(str(home / "tips.toml")).changed({"sample": {"end": TRAINED_TO}})
    split = recipe.split(market := open_market(home / "data"), UNIVERSE)
    network = fit(recipe, split, RunOptions(home / "models/.checkpoints"))
    (expected,) = predict(network, split.training.held_out(market, UNIVERSE, (DAY, DAY)), absent)
    less = replace(
        section,
        market=section.market[: 0 if "market" in absent else None],
        extras={name: values for name, values in section.extras.items() if name not in absent},
    )
    ranking = blend.rank(less, DAY, explain=True)
    found = [scores_of(ranking)[name] for name in section.instruments]
    assert found == pytest.approx(expected / expected.std(), abs=1e-4)
    assert ranking.absent == absent
    assert np.std([row["gated"] for row in ranking.scores]) > 0
    assert np.mean(list(ranking.market_gate.values())) == pytest.approx(1)


def test_the_graph_names_no_source_file(home):
    assert b".py" not in (home / "models" / UNIVERSE / "tips/model.onnx").read_bytes()
