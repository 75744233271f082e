"""On real data, our figures are those of alphalens and pyqlib."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from rankglu import Ranker
from rankglu.evaluation.backtest_market import BacktestMarket
from rankglu.portfolio.rules import Account
from rankglu.predictions import prediction_frame
from rankglu.ranker import pipeline_of
from support import qlib_backtest

PERIOD = date(2021, 5, 6), date(2021, 8, 31)  # with dividends and a change of members


@pytest.fixture(scope="module")
def ranker(reference):
    return Ranker(reference / "data/cn", settle_seconds=0)


@pytest.fixture(scope="module")
def scores(ranker):
    table = ranker.rank("csi300", start=PERIOD[0], end=PERIOD[1], model="blend-2020-06")
    return prediction_frame(table)


@pytest.mark.filterwarnings("ignore")
def test_ic_quintiles_and_turnover_are_those_of_alphalens(reference, ranker, scores):
    from alphalens import performance, utils

    bars = pd.read_parquet(reference / "data/cn/bars/2021.parquet")
    close = bars.pivot(index="date", columns="instrument", values="close").astype(float)
    close = close.set_axis(pd.DatetimeIndex(close.index).as_unit("ns")).loc["2021-05":"2021-10"]
    # alphalens fills a suspended stock's price, and we give it no label, so those are left out.
    close = close.dropna(axis=1)
    factor = scores["score"][scores.index.get_level_values("instrument").isin(close.columns)]
    theirs = utils.get_clean_factor_and_forward_returns(
        factor, close.shift(-1), periods=(1, 4, 10), filter_zscore=None
    )
    result = ranker.evaluate("csi300", scores=factor, backtest=False)
    ours, rank_ic = result.days, performance.factor_information_coefficient(theirs).dropna()

    assert len(ours) > 80
    assert ours["rank_ic"].to_numpy() == pytest.approx(rank_ic["4D"].to_numpy(), abs=2e-4)
    by_horizon = result["horizons"]["RankIC"][["1 day", "10 days"]]
    assert by_horizon.to_numpy() == pytest.approx(rank_ic[["1D", "10D"]].mean(), abs=1e-4)
    fifths = performance.mean_return_by_quantile(theirs, by_date=True)[0]["4D"].unstack(0)
    assert ours.filter(regex=r"^Q\d$").to_numpy() == pytest.approx(fifths.to_numpy(), abs=1e-6)
    for fifth in (1, 5):
        turnover = performance.quantile_turnover(theirs["factor_quantile"], fifth).dropna()
        assert ours[f"Q{fifth}_turnover"][1:].to_numpy() == pytest.approx(turnover.to_numpy())
    persistence = performance.factor_rank_autocorrelation(theirs).dropna()
    assert ours["autocorrelation"][1:].to_numpy() == pytest.approx(persistence, abs=5e-3)


def test_holdings_and_returns_are_those_of_pyqlib(pyqlib, ranker, scores):
    account = Account(cash=1e7, band=0.3)  # narrow, so that there are many trades to compare
    result = ranker.evaluate("csi300", scores=scores, band=account.band)
    market = pipeline_of(ranker).feed.read(
        lambda market: BacktestMarket(market, "csi300", market.calendar.rows(*PERIOD))
    )
    trading = result._study.trading["scores"]
    held = qlib_backtest.holding_rule(pyqlib, qlib_backtest.trader_of(market, scores, account))
    top = qlib_backtest.daily_top(pyqlib, market, scores, account)
    for ours, theirs in ((trading.held, held), (trading.top, top)):
        assert ours.days["turnover"].mean() > 0.1
        np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-9)
        np.testing.assert_allclose(ours.days, theirs.days, atol=1e-9)
