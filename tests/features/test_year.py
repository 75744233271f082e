"""The `year` family, from a folder of bars to a cross-section."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from rankglu import Ranker
from rankglu.bundles.registry import ModelFolder
from rankglu.features import panel, year
from rankglu.features.panel import Panel
from rankglu.features.request_checks import check_request
from rankglu.features.spec import FeatureSpec
from rankglu.ingest.demo import synthetic_bars
from rankglu.ingest.folder import open_market
from rankglu.market.exchange import shanghai
from rankglu.market.history import read_history
from rankglu.quality.verdict import Verdict
from rankglu_training.bundling import NewBundle, train
from rankglu_training.fitting import RunOptions
from support import markets
from support.markets import FIELDS, STOCKS, UNIVERSE

DAYS = shanghai().open_days(date(2021, 9, 1), markets.LAST).tolist()
TODAY = len(DAYS) - 11
SPEC = FeatureSpec(indices=(), extras=("factors", "bars", "year"), optional=("year",))
PRICES = ["open", "high", "low", "close", "vwap"]


@pytest.fixture
def bars():
    values = synthetic_bars(len(STOCKS), 0, len(DAYS), suspended=0)
    index = pd.MultiIndex.from_product([STOCKS, DAYS], names=["instrument", "date"])
    return pd.DataFrame({name: values[name].ravel() for name in FIELDS}, index).reset_index()


def of(bars, stock, first, stop):
    return (bars.instrument == STOCKS[stock]) & bars.date.isin(DAYS[first:stop])


def history_of(folder, bars, first=TODAY, last=TODAY):
    market = open_market(markets.write_tables(folder, bars))
    verdict = Verdict(read_history(market, UNIVERSE, SPEC, DAYS[first], DAYS[last]))
    verdict.require_sound()
    return verdict.screened


def section_of(folder, bars):
    return Panel.compute(history_of(folder, bars), SPEC).cross_section(0)


def figures_of(folder, bars):
    section = section_of(folder, bars)
    return pd.DataFrame(section.extras["year"], section.instruments, year.NAMES)


def test_the_figures_are_what_their_names_say(tmp_path, bars):
    found = figures_of(tmp_path, bars)
    open_, close, volume = (
        bars.pivot(index="date", columns="instrument", values=name).iloc[: TODAY + 1].astype(float)
        for name in ("open", "close", "volume")
    )
    level, value = np.log(close), (close * volume).tail(240)
    returns = level.diff().tail(240)
    excess = returns.sub(returns.mean(axis=1), axis=0)
    expected = {
        "MOMENTUM120": level.iloc[-21] - level.iloc[-121],
        "MOMENTUM240": level.iloc[-21] - level.iloc[-241],
        "SAME_MONTH": level.iloc[-221] - level.iloc[-241],
        "BELOW_HIGH240": level.iloc[-1] - level.tail(240).max(),
        "ABOVE_LOW240": level.iloc[-1] - level.tail(240).min(),
        "EXCESS240": excess.mean(),
        "EXCESS_STD240": np.log(excess.std(ddof=0)),
        "OVERNIGHT240": np.log(open_ / close.shift()).tail(240).mean(),
        "VALUE20": np.log(value.tail(20).mean() / value.mean()),
        "VALUE60": np.log(value.tail(60).mean() / value.mean()),
        "QUIET_VALUE240": np.log(value.quantile(0.1, interpolation="higher") / value.mean()),
        "TRADED240": 1.0,
    }
    np.testing.assert_allclose(found, pd.DataFrame(expected)[found.columns], atol=1e-5)


def test_260_bars_give_what_the_whole_history_and_future_give(tmp_path, bars):
    # One stock returns from a suspension that began before those bars, at a price past any limit.
    bars.loc[of(bars, 0, TODAY - 235, None), PRICES] *= np.float32(3)
    bars.loc[of(bars, 0, TODAY - 235, None), "volume"] /= np.float32(3)
    bars = bars[~of(bars, 0, TODAY - 265, TODAY - 235)]
    alone = section_of(tmp_path / "260", bars[bars.date.isin(DAYS[TODAY - 259 : TODAY + 1])])
    whole = history_of(tmp_path / "whole", bars, TODAY - 20, TODAY + 10)
    assert np.isfinite(alone.extras["year"][1:]).all()
    assert Panel.compute(whole, SPEC).cross_section(20).sha256() == alone.sha256()


@pytest.mark.parametrize("count", [68, 230])
def test_with_less_than_a_year_it_is_absent_and_the_rest_unchanged(tmp_path, bars, count):
    short = section_of(tmp_path / "short", bars[bars.date >= DAYS[TODAY + 1 - count]])
    whole = section_of(tmp_path / "whole", bars)
    assert {*whole.inputs} - {*short.inputs} == {"year"}
    for name, values in short.inputs.items():
        np.testing.assert_array_equal(values, whole.inputs[name])
    assert check_request(whole, SPEC) is whole


@pytest.mark.parametrize("stop", [TODAY - 99, None], ids=["one bar", "all later bars"])
def test_a_flagged_bar_is_a_missing_value_and_skips_nothing(tmp_path, bars, stop):
    clean = figures_of(tmp_path / "clean", bars)
    bars.loc[of(bars, 0, TODAY - 100, stop), PRICES] *= np.float32(10)
    bars.loc[of(bars, 0, TODAY - 100, stop), "volume"] /= np.float32(10)
    found = figures_of(tmp_path / "faulty", bars)
    assert list(found.index) == STOCKS
    assert 0.98 < found.TRADED240.iloc[0] < 1
    np.testing.assert_allclose(found, clean, atol=0.15)  # taken as true, it is a return of 2.3


@pytest.mark.parametrize(("columns", "scale"), [(["volume"], 0.01), (["volume"], 100), (PRICES, 7)])
def test_older_bars_in_another_unit_give_the_same_figures(tmp_path, bars, columns, scale):
    """Without an amount, the importer cannot tell the unit, and only flags the day of change."""
    clean = figures_of(tmp_path / "clean", bars.drop(columns="amount"))
    bars.loc[of(bars, 0, 0, TODAY - 100), columns] *= np.float32(scale)
    found = figures_of(tmp_path / "joined", bars.drop(columns="amount"))
    np.testing.assert_allclose(found, clean, atol=0.2)


def test_a_young_stock_has_only_its_share_of_days(tmp_path, bars):
    found = figures_of(tmp_path, bars[~of(bars, 0, 0, TODAY - 96)]).iloc[0]
    assert found.dropna().to_dict() == pytest.approx({"TRADED240": 0.4})


def test_an_old_bar_changes_the_fingerprint_that_caches_go_by(tmp_path, bars):
    before = history_of(tmp_path / "before", bars).fingerprint()
    bars.loc[of(bars, 0, TODAY - 200, TODAY - 199), ["volume", "amount"]] *= np.float32(2)
    assert history_of(tmp_path / "after", bars).fingerprint() != before


def test_a_period_in_parts_gives_what_it_gives_whole(tmp_path, bars, monkeypatch):
    history = history_of(tmp_path, bars[~of(bars, 0, TODAY - 3, TODAY)], TODAY - 10, TODAY + 10)
    monkeypatch.setattr(panel, "STOCK_DAYS_IN_A_PART", 300)

    def sections(panels):
        return [
            (day, (section := each.cross_section(number)).sha256(), section.skipped)
            for each in panels
            for number, day in enumerate(each.history.days)
        ]

    parts = list(Panel.in_parts(history, SPEC))
    assert len(parts) == 3
    assert sections(parts) == sections([Panel.compute(history, SPEC)])


def test_a_model_that_reads_it_ranks_from_260_bars_and_does_without_from_68(tmp_path, bars):
    markets.write_tables(tmp_path / "whole", bars)
    recipe = markets.tiny_recipe(
        features=SPEC.model_dump(),
        network={"family": "mlp", "width": 8},
        sample={"start": DAYS[TODAY - 60], "end": DAYS[TODAY - 20]},
    )
    market, options = open_market(tmp_path / "whole"), RunOptions(tmp_path / "runs")
    ModelFolder(tmp_path / "models").add(train(market, NewBundle(UNIVERSE, "v1"), recipe, options))

    def ranked(name, days):
        data = markets.write_tables(tmp_path / name, bars[bars.date.isin(days)])
        frame = Ranker(data, tmp_path / "models", settle_seconds=0).rank(UNIVERSE, DAYS[TODAY])
        return frame.set_index("instrument").score.to_dict(), frame.attrs["absent"]

    scores, absent = ranked("all", DAYS)
    assert absent == []
    assert ranked("260", DAYS[TODAY - 259 : TODAY + 1]) == (scores, [])
    without, absent = ranked("68", DAYS[TODAY - 67 : TODAY + 1])
    assert absent == ["year"]
    assert without.keys() == scores.keys()
    assert without != scores
