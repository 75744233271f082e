"""The holding rule, judged by an exchange and a broker that are written out again here."""

import csv
import math
import random
import tracemalloc
from collections import Counter
from datetime import date
from operator import itemgetter

import pytest

from rankglu.errors import DataError, InputError, TooLargeError
from rankglu.market.trading_rules import lot_of
from rankglu.portfolio.orders import OrderList, list_orders
from rankglu.portfolio.quotes import Closes
from rankglu.portfolio.rules import Account
from support.broker import BOARDS, DAY, placed, price_limits, ranking

MAIN = [f"SH6000{n:02}" for n in range(20)]


def orders(ranked=MAIN, skipped=(), prices=None, halted=(), departed=(), **account):
    prices = dict.fromkeys([*ranked, *skipped, *departed], 10.0) if prices is None else prices
    account = Account.of(**{"stocks": 4, "band": 10, "cash": 0} | account)
    return list_orders(
        ranking(ranked, skipped), Closes(DAY, prices, dict.fromkeys(halted, 1), departed), account
    )


def sides(listed):
    return {row["instrument"]: (row["side"], row["shares"]) for row in listed.orders}


def note_on(listed, text):
    return next(note for note in listed.notes if text in note)


@pytest.mark.parametrize("held", [0, 1, 19_000])
def test_any_number_of_orders_is_the_same_as_csv_as_a_table_and_as_json(held):
    names = {f"US{n}": '银行, "A"},{\\' for n in range(held)}
    listed = orders(holdings=dict.fromkeys(names, 5), names=names, cash=1e5 if held else 0)
    rows = OrderList.model_validate_json(listed.model_dump_json(), strict=True).orders
    assert len(rows) == (held and held + 4)
    assert listed.table().to_pylist() == rows
    as_text = [{name: "" if v is None else str(v) for name, v in row.items()} for row in rows]
    assert list(csv.DictReader(listed.to_csv().decode().splitlines())) == as_text


def any_evening(seed):
    draw = random.Random(seed)
    names = [f"{draw.choice(list(BOARDS))}{n:03}" for n in range(draw.randint(6, 60))]
    roles = {name: draw.choices("rsdo", (12, 1, 1, 1))[0] for name in names} | {names[0]: "r"}
    ranked, skipped, departed, outside = ([n for n in names if roles[n] == r] for r in "rsdo")
    halted = {name: 1 for name in skipped + departed + outside if draw.random() < 0.4}
    prices = {name: round(10 ** draw.uniform(0, 3.2), 2) for name in names}
    scale, stocks = 10 ** draw.uniform(2, 7), draw.randint(1, len(ranked))
    held = {
        name: draw.choice([1, 99, 150, 250, int(scale * draw.random() / prices[name]) + 1])
        for name in draw.sample(names, draw.randint(0, len(names)))
    }
    account = {
        "holdings": held,
        "cash": draw.choice([0, 3, -scale, *2 * [round(scale * 10 ** draw.uniform(-2, 1.5), 2)]]),
        "stocks": stocks,
        "band": draw.randint(stocks, len(ranked)),
        "avoid": draw.sample(names, 2),
        "commission": draw.choice([0, 0.0005, 0.01]),
        "min_commission": draw.choice([0, 5, 100]),
        "stock_cap": draw.choice([None, draw.uniform(0.01, 0.5)]),
        "reserve": draw.choice([0, 0, draw.uniform(0, 0.5)]),
        "limit_within": draw.choice([None, None, 0.02, 0.15]),
    }
    if draw.random() < 0.5:
        account["industries"] = {name: draw.choice("abc") for name in names}
        account["industry_cap"] = draw.uniform(0.05, 0.6)
    day = draw.choice([DAY, date(2023, 8, 28)])
    limits = {name: 100 * BOARDS[name[:5]][3] for name in names}
    usual = draw.choice([1e12, 1e12, 20 * scale])
    amounts = {name: usual * draw.uniform(0.1, 1) for name in names}
    closes = Closes(day, prices, halted, departed, (), draw.sample(names, 3), limits, amounts)
    return ranking(ranked, skipped, day), closes, account, outside


def keeps_every_promise(seed):
    ranked, closes, account, outside = any_evening(seed)
    listed = list_orders(ranked, closes, Account(**account))
    before, names = account["holdings"], [row["instrument"] for row in ranked.scores]
    assert {row["instrument"] for row in listed.orders} >= before.keys()

    def anywhere(row, draw=random.Random(seed)):  # noqa: B008
        lowest, highest = price_limits(row["instrument"], row["price"])
        limit, is_buy = row["limit_price"], row["side"] == "buy"
        assert lowest <= limit <= highest
        assert limit == round(limit, 2)
        assert account["limit_within"] or limit == (highest if is_buy else lowest)
        return draw.uniform(lowest if is_buy else highest, limit)

    assert placed(listed, account, anywhere)[1] >= listed.least_cash - 0.011
    held, cash = placed(listed, account, itemgetter("price"))
    assert listed.cash == pytest.approx(cash, abs=0.011)
    untouched = {*outside, *closes.halted, *(row["instrument"] for row in ranked.skipped)}
    assert all(held[name] == before.get(name, 0) for name in untouched)
    assert all(held[name] <= before.get(name, 0) for name in closes.at_limit)
    for name in {*held, *before}:
        shares = abs(held[name] - before.get(name, 0))
        assert shares <= max(0.05 * closes.amounts[name] / closes.prices[name], 200)
    worth = {n: held[n] * closes.prices[n] for n in held if n not in outside}
    value, weights = cash + sum(worth.values()), Counter()
    for row in listed.orders:
        weights[row["instrument"]] += row["weight"] or 0
    assert dict(+weights) == pytest.approx({n: w / value for n, w in worth.items() if value > 0})

    _, cash = placed(listed, account, itemgetter("limit_price"))
    assert listed.least_cash == pytest.approx(cash, abs=0.011)
    spare = cash - account["reserve"] * max(cash + sum(worth.values()), 0)
    assert (spare < -0.005) == any(" short, " in note for note in listed.notes)
    if any(note.startswith("Cut to") for note in listed.notes):
        return  # the rest of the order is for another day
    free, industry = worth.keys() - untouched, account.get("industries", {}).get
    if spare < -0.005:
        assert all(worth[name] < 2 * account["min_commission"] for name in free)
    if spare >= account["min_commission"]:  # or else a scrap may cost too much to sell
        assert free <= set(names[: account["band"]]) - set(account["avoid"])
        assert not free or len(worth) <= account["stocks"]
        for name in free:
            peers = sum(weights[n] for n in worth if industry(n) == industry(name))
            assert weights[name] <= (account["stock_cap"] or 1) + 1e-9
            assert peers <= account.get("industry_cap", 1) + 1e-9

    again = list_orders(ranked, closes, Account(**account | {"holdings": held, "cash": cash}))
    assert {row["side"] for row in again.orders} <= {"hold"}


def test_any_orders_can_be_placed_keep_the_rules_and_leave_nothing_more_to_ask():
    for seed in range(800):
        keeps_every_promise(seed)


def test_it_buys_from_the_top_and_holds_down_to_the_band():
    listed = orders(holdings={MAIN[9]: 1000, MAIN[10]: 1000}, cash=24_100)
    assert sides(listed) == {
        MAIN[10]: ("sell", 1000),
        **dict.fromkeys(MAIN[:3], ("buy", 1000)),
        MAIN[9]: ("hold", 1000),
    }
    assert listed.orders[0]["reason"] == "rank 11 is past the band of 10"
    assert (listed.costs, listed.cash, listed.least_cash) == (4 * 5 + 10, 4070, 69.5)


def test_the_defaults_are_shares_of_the_universe_and_always_leave_a_band():
    assert [Account(cash=0).sizes(n) for n in (3, 50, 300, 800)] == [
        (1, 2),
        (12, 30),
        (15, 180),
        (30, 480),
    ]
    assert Account(cash=0, stocks=100).sizes(300) == (100, 200)


def test_a_halt_comes_before_leaving_and_a_stranger_is_left_alone():
    gone, gone_and_halted, faulty, stranger = "SZ000001", "SZ000002", "SZ000003", "SZ000004"
    listed = orders(
        skipped=[faulty],
        departed=[gone, gone_and_halted],
        halted=[gone_and_halted],
        holdings=dict.fromkeys([gone, gone_and_halted, faulty, stranger], 1050),
        avoid=[faulty],
    )
    rows = {row["instrument"]: row for row in listed.orders}
    assert sides(listed)[gone] == ("sell", 1050)
    assert {rows[name]["side"] for name in (gone_and_halted, faulty, stranger)} == {"hold"}
    assert rows[faulty]["weight"] == pytest.approx(1 / 3, abs=1e-3)
    assert rows[stranger]["weight"] is None
    assert "Trade them yourself" in note_on(listed, stranger)
    assert "rankglu check" in note_on(listed, faulty)
    assert "sell it yourself" in note_on(listed, f"{gone_and_halted} (1 day)")


def test_a_member_that_the_ranking_lacks_keeps_its_place():
    closes = Closes(DAY, dict.fromkeys(MAIN, 10.0), members=MAIN)
    account = Account(holdings={MAIN[0]: 1000}, cash=11_050, stocks=2)
    listed = list_orders(ranking(MAIN[1:]), closes, account)
    assert sides(listed) == {MAIN[1]: ("buy", 1000), MAIN[0]: ("hold", 1000)}


def test_a_bad_close_of_a_skipped_holding_does_not_swell_the_purchases():
    faulty = "SZ000003"
    prices = dict.fromkeys(MAIN, 10.0) | {faulty: 1000.0}  # truly 10
    listed = orders(skipped=[faulty], prices=prices, holdings={faulty: 1000}, cash=33_100)
    bought = [row["shares"] for row in listed.orders if row["side"] == "buy"]
    assert bought == [1000] * 3


def test_a_deposit_is_invested():
    listed = orders(holdings=dict.fromkeys(MAIN[:4], 10_000), cash=100_100)
    assert {side for side, _ in sides(listed).values()} == {"buy"}
    assert 0 <= listed.least_cash < 1100  # less than one more lot


def test_a_lot_that_costs_more_than_a_position_is_passed_over_and_named():
    listed = orders(prices=dict.fromkeys(MAIN, 10.0) | {MAIN[0]: 1700.0}, cash=1e5)
    assert list(sides(listed)) == MAIN[1:5]
    assert "one lot costs more" in note_on(listed, MAIN[0])


@pytest.mark.parametrize("prices", [dict.fromkeys(MAIN, 10.0), {}], ids=["shares", "weights"])
def test_a_stock_at_a_price_limit_is_held_but_not_bought(prices):
    closes = Closes(DAY, prices, at_limit=[*MAIN[:2], MAIN[8]])
    account = Account(holdings={MAIN[1]: 1000}, cash=20_100, stocks=3, band=10)
    listed = list_orders(ranking(MAIN), closes, account)
    assert [(row["instrument"], row["side"]) for row in listed.orders] == [
        (MAIN[2], "buy"),
        (MAIN[3], "buy"),
        (MAIN[1], "hold"),
    ]
    assert listed.notes[-1].endswith(f"a price limit: {MAIN[0]}.")


def test_without_traded_prices_there_are_weights_and_no_shares_to_buy():
    listed = orders(prices={}, holdings={MAIN[9]: 300, MAIN[10]: 500}, cash=1e6)
    assert sides(listed) == {
        MAIN[10]: ("sell", 500),
        **dict.fromkeys(MAIN[:3], ("buy", None)),
        MAIN[9]: ("hold", 300),
    }
    assert [row["weight"] for row in listed.orders] == [0, 0.25, 0.25, 0.25, 0.25]
    assert {row["price"] for row in listed.orders} == {None}
    assert "traded prices" in listed.notes[0]
    industries = {name: "ab"[number > 5] for number, name in enumerate(MAIN)}
    capped = orders(prices={}, industries=industries, industry_cap=0.5)
    assert list(sides(capped)) == [*MAIN[:2], *MAIN[6:8]]


def test_the_note_says_when_to_sell_if_the_purchases_need_the_proceeds():
    assert "sell shortly before 14:57" in orders(holdings={MAIN[15]: 10_000}).notes[0]
    assert orders(cash=1e5).notes[0].startswith("Place the orders at limit_price in the closing")


def test_a_redemption_is_raised_at_the_limit_prices_and_keeps_the_spread():
    listed = orders(holdings=dict.fromkeys(MAIN[:4], 10_000), cash=-100_000)
    assert {side for side, _ in sides(listed).values()} == {"sell"}
    assert max(shares for _, shares in sides(listed).values()) < 4000
    assert 0 <= listed.least_cash < 900
    assert "short" in note_on(orders(holdings={MAIN[0]: 100}, cash=-1000), "105.90")


def test_a_reserve_stays_in_cash():
    assert 200_000 > orders(cash=1e6, reserve=0.2).least_cash > 0.2 * 920_000


def test_a_large_order_is_cut_to_a_share_of_the_usual_amount_and_named():
    closes = Closes(DAY, dict.fromkeys(MAIN, 10.0), amounts=dict.fromkeys(MAIN, 1e8))
    account = Account(holdings={MAIN[15]: 2_000_050}, cash=5e9, stocks=2, band=10)
    listed = list_orders(ranking(MAIN), closes, account)
    assert sides(listed) == {MAIN[15]: ("sell", 500_000), MAIN[0]: ("buy", 500_000)}
    assert f"{MAIN[15]} 500,000 of 2,000,050 shares" in note_on(listed, "Cut to 5%")


def test_a_former_member_whose_bars_stopped_is_named_and_gives_up_its_place():
    gone = "SZ000001"
    closes = Closes(DAY, dict.fromkeys([*MAIN, gone], 10.0), {gone: 90}, [gone])
    account = Account(holdings={gone: 1000}, cash=11_050, stocks=1)
    listed = list_orders(ranking(MAIN), closes, account)
    assert sides(listed) == {MAIN[0]: ("buy", 1000), gone: ("hold", 1000)}
    assert "absorbed" in note_on(listed, f"{gone} (90 days)")


@pytest.mark.parametrize("account", [{"holdings": {"SH688111": 10**12 - 1}}, {"cash": 1e13}])
def test_orders_past_the_limit_of_rows_are_refused_in_little_memory(account):
    tracemalloc.start()
    with pytest.raises(TooLargeError, match="20,000 rows"):
        orders(ranked=["SH688111", *MAIN], avoid=[*account.get("holdings", [])], **account)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 << 20


def test_orders_with_a_figure_that_is_no_number_are_refused():
    prices = dict.fromkeys(MAIN, 10.0) | {"SZ000001": math.nan}
    with pytest.raises(DataError, match="value is not a number"):
        orders(skipped=["SZ000001"], prices=prices, holdings={"SZ000001": 100})


def test_costs_go_by_date_with_a_least_commission():
    def fee(day, shares, name="SH600000"):
        return Account(cash=0).tariff(day).fee(name, shares, 10.0)

    assert fee(DAY, 100) == 5
    assert (fee(date(2023, 8, 25), -10_000), fee(date(2023, 8, 28), -10_000)) == (150, 100)
    assert (fee(date(2008, 9, 18), 10_000), fee(date(2008, 9, 19), 10_000)) == (150, 50)
    assert fee(DAY, -10_000, "AAPL") == 50


def test_an_order_past_the_boards_largest_is_split():
    assert lot_of("SH688981").split(100_001) == [(50_001, 1), (50_000, 1)]
    assert lot_of("300750").split(600_050) == [(200_100, 2), (199_850, 1)]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"reserve": 1}, "reserve"),
        ({"cash": float("nan")}, "cash"),
        ({"stocks": 2.5}, "whole number of stocks"),
        ({"stocks": 12}, "band of 10 cannot hold 12"),
        ({"stock_cap": 5}, "stock_cap"),
        ({"industry_cap": 0.2}, "together"),
        ({"industry_cap": 0.2, "industries": {MAIN[0]: "a"}}, f"Add {MAIN[1]}"),
        ({"holdings": {"600000": 100, "600000.SH": 100}}, "twice"),
        ({"holdings": {"600000": -100}}, "whole number"),
        ({"top": 30}, "top"),
        ({"tracking_error": 0.05}, "leave out stocks and band"),
        ({"tracking_error": 5}, "tracking_error"),
        ({"stock_deviation": 0.01}, "together with tracking_error and index_weights"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(wrong, cause):
    with pytest.raises(InputError, match=cause):
        orders(**wrong)
