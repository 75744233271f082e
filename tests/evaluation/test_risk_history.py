import numpy as np
import pandas as pd
import pytest

from rankglu.evaluation.run import evaluate
from rankglu.evaluation.scores import Scores
from rankglu.portfolio.orders import list_orders
from rankglu.portfolio.prices_and_risk import closes_for
from rankglu.portfolio.rules import Account
from support import factor_market as true
from support.broker import ranking
from support.factor_market import DAYS, NAMES, UNIVERSE, closes, market_of

START = 260
NOISE = np.random.default_rng(1).standard_normal(true.RETURNS.shape)


def evaluated(values, market=None, days=140, **rules):
    scores = Scores("mine", "", NAMES, DAYS, values.astype(np.float32))
    period = DAYS[START].item(), DAYS[START + days - 1].item()
    account = Account.of(**{"cash": 1e7} | rules)
    return evaluate(market or market_of(), UNIVERSE, period, [scores], account)


def test_a_bet_on_an_industry_is_shown_and_explains_the_return():
    returns = true.RETURNS + 0.003 * true.SECTOR[:, None] * (np.arange(400) > START)
    industries = {
        name: ("shops", "banks")[own] for name, own in zip(NAMES, true.SECTOR, strict=True)
    }
    scores = true.SECTOR[:, None] + 0.1 * NOISE[:, :1].repeat(400, axis=1)
    result = evaluated(scores, market_of(closes(returns)), industries=industries, stocks=60)
    parts, risk = result["attribution"], result["risk"].loc["whole period"]
    assert result["industries"].active_weight["banks"] > 0.35
    assert parts.excess_return["total"] == pytest.approx(risk.excess_return)
    assert parts.drop("total").sum().tolist() == pytest.approx([risk.excess_return, 1])
    assert parts.share_of_risk["industries"] > 0.7
    shops, banks = (returns[own == true.SECTOR, START + 2 :].mean() for own in (0, 1))
    planted = result["industries"].active_weight["banks"] * (banks - shops) * 238
    assert parts.excess_return["industries"] == pytest.approx(planted, rel=0.2)
    assert risk.tracking_error == pytest.approx(risk.expected_tracking_error, rel=0.2)
    assert any("banks +" in line for line in result.summary)
    assert list(result.exposures.index) == list(pd.DatetimeIndex(DAYS[START + 1 :: 20]))


def test_the_backtest_holds_what_the_orders_buy_and_tracks_given_weights():
    table = {DAYS[250].item(): dict(zip(NAMES, true.index_weights(250), strict=True))}
    rules = {"tracking_error": 0.04, "index_weights": table, "stock_deviation": 0.03}
    scores = (NOISE[:, :1] + 0.3 * NOISE).astype(np.float32)
    result, market = evaluated(scores, days=100, **rules), market_of()
    assert 0.025 < result["risk"].tracking_error["whole period"] < 0.04  # noise has no score risk
    assert "bands" not in result.keys()  # noqa: SIM118
    assert "Against the index weights" in " ".join(result.summary)

    order, account = np.argsort(-scores[:, START]), Account.of(cash=1e7, **rules)
    made = ranking([NAMES[stock] for stock in order], day=DAYS[START].item())
    rows = [row | {"score": s} for row, s in zip(made.scores, scores[order, START], strict=True)]
    made = made.model_copy(update={"universe": UNIVERSE, "scores": rows})
    orders = list_orders(made, closes_for(market, made, account), account).orders
    bought = pd.Series({row["instrument"]: row["shares"] for row in orders}).sort_index()
    first = result.holdings.query("date == date.min()").set_index("instrument").weight
    price = pd.Series(closes()[:, START + 1], NAMES)[first.index]
    shares = first * result.value.account.iloc[1] / price
    assert shares.round().to_dict() == bought.to_dict()


def test_evenings_that_miss_the_limit_are_counted():
    result = evaluated(NOISE, days=12, tracking_error=0.001)
    line = next(line for line in result.summary if "unmet" in line)
    assert line.startswith("On 11 of 11 evenings")
    assert "the tracking error of 0.10%" in line
