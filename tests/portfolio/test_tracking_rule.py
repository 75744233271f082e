import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from datetime import date
from operator import itemgetter

import numpy as np
import pytest

from rankglu.errors import DataError
from rankglu.portfolio import solver
from rankglu.portfolio.orders import list_orders
from rankglu.portfolio.quotes import Closes
from rankglu.portfolio.rules import Account
from rankglu.portfolio.solver import Problem, Range, Terms, best_weights
from rankglu.portfolio.tracking_rule import TRACKING_TOLERANCE, WEIGHT_TOLERANCE
from rankglu.risk.covariance import Covariance
from rankglu.risk.model import Benchmark, RiskData, RiskModel
from support.broker import BOARDS, DAY, placed, ranking


@pytest.fixture(scope="module")
def without_costs(real_market):
    """CSI300 on a real day, with random scores."""
    day = date(2021, 6, 30)
    model = RiskData(real_market, "csi300", [], real_market.calendar.rows(day, day)).model(0)
    ones = np.ones(len(model.place))
    return Problem(
        expected=0.003 * np.random.default_rng(0).normal(3, 1, len(ones)),
        held=0 * ones,
        spare=1,
        stocks=Range(0 * ones, ones),
        buying=Terms(0, ones),
        selling=Terms(0, ones),
        covariance=model.covariance,
        benchmark=model.benchmark.weights,
        tracking_error=0.05,
        in_industry=np.zeros((0, len(ones))),
        industries=Range(np.zeros(0), np.zeros(0)),
    )


@pytest.mark.parametrize("limit", [0.02, 0.05, 0.08])
def test_without_costs_the_weights_are_those_of_pyqlib(pyqlib, without_costs, limit):
    problem = replace(without_costs, tracking_error=limit)
    ours, (loadings, specific) = best_weights(problem), problem.covariance
    # pyqlib puts a price on the variance, and our multiplier is the price of its root.
    loose = {"delta": 10, "b_dev": None, "epsilon": 0, "scale_return": False}
    settings = {"lamb": ours.risk_price / (2 * limit), **loose}
    theirs = pyqlib.call(
        "enhanced_index", settings, problem.expected, loadings, specific**2, problem.benchmark
    )
    assert problem.covariance.volatility(ours.weights - problem.benchmark) == pytest.approx(limit)
    assert abs(ours.weights - theirs).max() < 1e-4


def test_adding_stocks_in_rounds_gives_the_whole_problems_solution(without_costs, monkeypatch):
    count = len(without_costs.held)
    in_industry = np.eye(5)[:, np.arange(count) % 5]
    index = in_industry @ without_costs.benchmark
    problem = replace(
        without_costs,
        held=(np.arange(count) < 30) / 31,
        spare=1 / 31,
        buying=Terms(0.001, np.full(count, 1.1)),
        in_industry=in_industry,
        industries=Range(index - 0.005, index + 0.005),
    )
    found = []
    for stocks in (7, count):
        monkeypatch.setattr(solver, "STOCKS_PER_ROUND", stocks)
        found.append(best_weights(problem).weights)
    assert abs(found[0] - found[1]).max() < 2e-4


def any_evening(seed, value=None):
    """An account near its index, a market with every kind of stock, and any mix of limits."""
    draw, generator = random.Random(seed), np.random.default_rng(seed)
    names = [f"{draw.choice(list(BOARDS))}{n:03}" for n in range(draw.randint(30, 70))]
    count, value = len(names), value or 10 ** draw.uniform(4, 9)
    index = generator.dirichlet(np.full(count, 5))
    loadings = generator.normal([0.2, 0, 0], 0.05, (count, 3))
    model = RiskModel(
        {name: stock for stock, name in enumerate(names)},
        np.ones(count, bool),
        Covariance(loadings, generator.uniform(0.15, 0.4, count)),
        Benchmark("an index", index),
        styles=np.zeros((count, 3)),
        scores=np.zeros(count),
    ).scored(names, -np.sort(generator.normal(size=count)))
    prices = {name: round(10 ** draw.uniform(0.3, 2.3), 2) for name in names}
    held = {
        n: int(w * value / prices[n] * draw.uniform(0.5, 1.5))
        for n, w in zip(names, index, strict=True)
    }
    account = {
        "holdings": {name: shares for name, shares in held.items() if shares},
        "cash": round(value * draw.choice([0, 0.03, 0.2, -0.05]), 2),
        "tracking_error": draw.uniform(0.02, 0.1),
        "index_weights": {DAY: dict(zip(names, index.tolist(), strict=True))},
        "industries": {name: "abcd"[stock % 4] for stock, name in enumerate(names)},
        "avoid": draw.sample(names, draw.choice([0, 1])),
        "commission": draw.choice([0, 0.0005]),
        "min_commission": draw.choice([0, 5]),
        "reserve": draw.choice([0, 0, 0.03]),
        "limit_within": draw.choice([None, 0.02]),
        "stock_cap": draw.choice([None, 0.07]),
        "industry_cap": draw.choice([None, 0.3]),
        "stock_deviation": draw.choice([None, None, 0.03]),
        "industry_deviation": draw.choice([None, 0.03]),
    }
    limits = {name: 100 * BOARDS[name[:5]][3] for name in names}
    amounts = {name: value * draw.choice([1e3, 1e3, 0.2]) for name in names}
    halted, at_limit = dict.fromkeys(draw.sample(names, 2), 1), draw.sample(names, 2)
    return names, Closes(DAY, prices, halted, (), names, at_limit, limits, amounts, model), account


def limits_passed(seed, value=None):
    """Places the orders, asserts what must always hold, and names the limits that are passed."""
    names, closes, account = any_evening(seed, value)
    listed = list_orders(ranking(names), closes, Account(**account))
    before, model = account["holdings"], closes.risk

    held, cash = placed(listed, account, itemgetter("limit_price"))
    worth = np.array([held[name] * closes.prices[name] for name in names])
    is_short = cash < account["reserve"] * (cash + worth.sum()) - 0.005
    assert is_short == any(" short, " in note for note in listed.notes)
    assert not is_short or listed.value < 1e5
    for name in names:
        change, most = held[name] - before.get(name, 0), 0.05 * closes.amounts[name]
        assert abs(change) <= max(most / closes.prices[name], 200)
        assert change == 0 or name not in closes.halted
        assert change <= 0 or name not in (*closes.at_limit, *account["avoid"])
    for name in set(account["avoid"]) & set(held) - set(closes.halted):
        assert any(note.startswith("Cut to") and name in note for note in listed.notes) or is_short

    weights = worth / (placed(listed, account, itemgetter("price"))[1] + worth.sum())
    active, (loadings, specific) = weights - model.benchmark.weights, model.covariance
    tracking_error = (active @ (loadings @ loadings.T + np.diag(specific**2)) @ active) ** 0.5
    assert listed.risk["after"]["tracking_error"] == pytest.approx(tracking_error, abs=1e-4)
    industry = np.arange(len(names)) % 4
    found = {
        "tracking_error": tracking_error / (1 + TRACKING_TOLERANCE),
        "stock_cap": weights.max() - WEIGHT_TOLERANCE,
        "industry_cap": np.bincount(industry, weights).max() - WEIGHT_TOLERANCE,
        "stock_deviation": abs(active).max() - WEIGHT_TOLERANCE,
        "industry_deviation": abs(np.bincount(industry, active)).max() - WEIGHT_TOLERANCE,
    }
    passed = [limit for limit, figure in found.items() if figure > (account[limit] or 1)]
    assert listed.notes[: len(passed)] == listed.risk["unmet"]
    for limit, note in zip(passed, listed.risk["unmet"], strict=True):
        assert f"the {limit.replace('_', ' ')} of {account[limit]:.2%}" in note
    return [note.split(" meet")[0] for note in listed.risk["unmet"]]


def test_after_rounding_to_lots_every_limit_holds_or_is_named():
    causes = Counter(cause for seed in range(150) for cause in limits_passed(seed))
    assert causes.keys() == {"The account is too small to", "No portfolio within one day's trading"}


def test_in_a_large_account_lots_break_no_limit():
    causes = [limits_passed(seed, value=1e8) for seed in range(150, 250)]
    assert not [cause for own in causes for cause in own if "too small" in cause]
    assert causes.count([]) > 70


def tracked(cash, prices=(), **rules):
    names, closes, _ = any_evening(0)
    prices = closes.prices | dict(prices)
    closes = closes._replace(prices=prices, halted={}, at_limit=(), amounts={})
    return list_orders(ranking(names), closes, Account(cash=cash, **rules)), names, closes


def test_a_wider_limit_is_used_for_better_scores():
    mean_ranks = []
    for limit in (0.04, 0.08):
        listed, names, _ = tracked(1e8, tracking_error=limit)
        assert listed.risk["after"]["tracking_error"] == pytest.approx(limit, rel=0.01)
        mean_ranks.append(sum(o["weight"] * names.index(o["instrument"]) for o in listed.orders))
    assert mean_ranks[0] > mean_ranks[1]


def test_costs_keep_a_portfolio_from_being_traded_for_a_small_gain():
    first, names, closes = tracked(1e8, tracking_error=0.05, limit_within=0.001)
    held = {row["instrument"]: row["shares"] for row in first.orders}
    noise = np.random.default_rng(0).normal(0, 0.2, len(names))
    closes = closes._replace(risk=closes.risk._replace(scores=closes.risk.scores + noise))

    def traded(**costs):
        account = Account(holdings=held, cash=0, tracking_error=0.05, limit_within=0.001, **costs)
        orders = list_orders(ranking(names), closes, account).orders
        return sum(row["shares"] * row["price"] for row in orders if row["side"] != "hold")

    assert traded() < traded(commission=0, stamp_duty=0) / 2


def test_an_impossible_limit_and_a_small_account_are_told_apart_with_the_distance():
    listed, *_ = tracked(1e8, tracking_error=0.001)
    assert listed.notes[0].startswith("No portfolio within one day's trading meets the tracking")
    assert f"it is {listed.risk['after']['tracking_error']:.2%}" in listed.notes[0]
    listed, *_ = tracked(1e4, tracking_error=0.04)
    assert listed.notes[0].startswith("The account is too small to meet the tracking error of 4")


@pytest.mark.parametrize("cash", [3e5, 5e5])
def test_an_account_is_not_called_too_small_if_other_lots_meet_the_tracking_error(cash):
    listed, *_ = tracked(cash, tracking_error=0.04)
    assert listed.risk["unmet"] == []
    assert listed.risk["after"]["tracking_error"] <= 0.04 * (1 + TRACKING_TOLERANCE)


def test_a_dear_stock_gets_the_lot_that_keeps_it_near_its_index_weight():
    names, _, account = any_evening(0)
    index = account["index_weights"][DAY]
    dear = max((name for name in names[-15:] if name[:4] == "SH60"), key=index.get)
    # The target is 1.2 lots, at the bottom of its range. Only two lots are within the range.
    lot = (index[dear] - 0.01) / 1.2
    rules = {"tracking_error": 0.05, "index_weights": {DAY: index}, "stock_deviation": 0.01}
    listed, *_ = tracked(1e7, {dear: round(lot * 1e7 / 100)}, **rules)
    assert [row["shares"] for row in listed.orders if row["instrument"] == dear] == [200]
    assert listed.risk["unmet"] == []


def test_idle_cash_does_not_buy_a_lot_that_is_far_over_its_target():
    listed, *_ = tracked(1e5, tracking_error=0.04)
    targets = [float(row["reason"].split()[-1].rstrip("%")) / 100 for row in listed.orders]
    assert (
        max(o["weight"] - target for o, target in zip(listed.orders, targets, strict=True)) < 0.04
    )


def test_without_traded_prices_it_is_refused():
    with pytest.raises(DataError, match="traded prices"):
        list_orders(ranking(["SH600000"]), None, Account(cash=1e6, tracking_error=0.05))


def test_plain_orders_and_the_service_do_not_load_the_solver():
    modules = "import sys, rankglu.portfolio.orders, rankglu_service.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", modules], text=True).split()
    assert not {"clarabel", "scipy", "cvxpy"} & set(loaded)
