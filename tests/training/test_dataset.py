"""What training reads: features that pass through a file, several universes, and labels."""

import errno
from datetime import date

import numpy as np
import pytest

from rankglu.errors import UnavailableError
from rankglu.features import panel
from rankglu.ingest.folder import open_market
from rankglu_training import feature_file
from rankglu_training.fitting import Run, RunOptions
from support import markets
from support.markets import DAYS, STOCKS, UNIVERSE, tiny_recipe

FAMILIES = {"extras": ["factors", "bars"]}


def test_a_day_read_back_from_parts_is_what_serving_computes(data, monkeypatch):
    monkeypatch.setattr(panel, "STOCK_DAYS_IN_A_PART", 700)
    training = tiny_recipe(features=FAMILIES).split(open_market(data), UNIVERSE).training
    assert [day.date for day in training.days] == DAYS[67 : 67 + len(training.days)]
    for day in training.days[::8]:
        served = markets.cross_section(data, day.date, spec=training.spec).inputs
        for name, values in training.inputs(day).items():
            expected = training.normalizers[name].apply(served[name])
            np.testing.assert_allclose(values, expected, atol=1e-3)  # float16


def test_a_large_history_fits_its_normalisers_on_days_from_all_of_it(tmp_path, bars, monkeypatch):
    bars["high"] *= bars.date.map({day: 1 + n / 5000 for n, day in enumerate(DAYS)}).astype("f4")
    market = open_market(markets.write_tables(tmp_path, bars))

    def median():
        data = tiny_recipe().split(market, UNIVERSE).training
        return data.normalizers["features"].median[data.spec.names.index("HIGH0")]

    of_all = median()
    monkeypatch.setattr(panel, "MOST_FITTED", 600)
    assert 0 < abs(median() - of_all) < 0.001  # the first days alone are 0.005 lower


def test_steps_take_turns_on_the_universes_that_the_data_has(tmp_path, bars, caplog):
    markets.write_tables(tmp_path, bars)
    markets.write_members(tmp_path, STOCKS[20:30], "few")
    (tmp_path / "instruments/later.txt").write_text(
        "".join(f"{name}\t2022-07-01\t2030-01-01\n" for name in STOCKS[25:35])
    )
    recipe = tiny_recipe(sample={"also_on": ["later", "few+later", "few+missing"]})
    split = recipe.split(open_market(tmp_path), "few")
    assert "no few+missing" in caplog.text

    def sizes(day):
        return [len(split.training.for_step(day, step)[1].stocks) for step in range(4)]

    first, *_, last = split.training.days
    assert (sizes(first), sizes(last)) == ([10, 10, 10, 10], [10, 10, 15, 10])
    (run := Run(recipe, split, RunOptions(tmp_path / ".runs"))).finish()
    assert {universe for universe, _ in run.method.cached_targets} == {"few", "later", "few+later"}


def test_a_further_universe_that_own_columns_do_not_cover_is_left_out(tmp_path, bars, caplog):
    markets.write_tables(tmp_path, bars)
    markets.write_members(tmp_path, STOCKS[:10], "few")
    (tmp_path / "columns").mkdir()
    covered = bars[bars.instrument.isin(STOCKS[:10])]
    covered[["date", "instrument", "close"]].to_csv(tmp_path / "columns/mine.csv", index=False)
    recipe = tiny_recipe(
        features={"own": {"table": "columns/mine.csv"}}, sample={"also_on": ["all", "few"]}
    )
    assert recipe.split(open_market(tmp_path), "few").training.others == ()
    assert "No step trains on all" in caplog.text


def test_a_stock_at_its_upper_limit_when_bought_has_no_label_but_stays(tmp_path, bars):
    day, bought = date(2022, 7, 4), date(2022, 7, 5)
    own = bars[bars.instrument == STOCKS[0]].set_index("date")
    rise = np.float32(1.1 * own.close[day] / own.close[bought])
    later = (bars.instrument == STOCKS[0]) & (bars.date >= bought)
    bars.loc[later, ["open", "high", "low", "close", "vwap", "amount"]] *= rise
    locked = later & (bars.date == bought)
    for field in ("open", "high", "low", "vwap"):
        bars.loc[locked, field] = bars.close[locked]
    bars.loc[locked, "amount"] = bars.close[locked] * bars.volume[locked]
    market = open_market(markets.write_tables(tmp_path, bars))

    def labelled(buyable_only):
        data = tiny_recipe(sample={"buyable_only": buyable_only}).split(market, UNIVERSE).training
        (found,) = (each for each in data.days if each.date == day)
        return dict(zip(found.stocks.tolist(), ~np.isnan(found.labels), strict=True))

    assert labelled(False)[0]
    assert labelled(True) == labelled(False) | {0: False}


def test_a_full_disk_names_the_remedy(monkeypatch):
    rows = feature_file.FeatureFile(2, np.float16)

    def write(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(rows._file, "write", write)
    with pytest.raises(UnavailableError, match=r"No space left.*RANKGLU_CACHE_DIR"):
        rows.append(np.zeros((3, 2)), np.arange(3))
