import io
import json
import os
from datetime import date, datetime, time

import pandas as pd
import pytest

from rankglu import Ranker, errors
from rankglu.client import Client
from rankglu.ingest.demo import DemoMarket
from rankglu.market.exchange import shanghai
from rankglu.pipeline import Pipeline
from rankglu.portfolio import prices_and_risk
from rankglu.portfolio.prices_and_risk import closes_for
from rankglu.portfolio.quotes import quotes_of
from rankglu.portfolio.rules import Account
from rankglu.ranker import pipeline_of
from rankglu.scoring.ranking import Ranking
from support import markets
from support.markets import DAYS, LAST, STOCKS, SUSPENDED, UNIVERSE
from support.processes import rankglu, refusal, succeeds

DEPARTED, JOINS_LATER = STOCKS[10], STOCKS[11]
HELD = {SUSPENDED: 1000, DEPARTED: 250, JOINS_LATER: 300, STOCKS[20]: 500}
ACCOUNT = {"holdings": HELD, "cash": 1e6, "stocks": 5, "band": 40}
FACTOR = 4.0


def write(folder, bars):
    in_cents = (bars[["open", "high", "low", "close"]] / FACTOR).round(2) * FACTOR
    markets.write_tables(folder, bars.assign(**in_cents, factor=FACTOR))
    spells = dict.fromkeys(STOCKS, f"{DAYS[0]}\t2030-01-01")
    spells |= {DEPARTED: f"{DAYS[0]}\t{DAYS[-20]}", JOINS_LATER: "2023-06-12\t2030-01-01"}
    lines = (f"{name}\t{spell}\n" for name, spell in spells.items())
    (folder / f"instruments/{UNIVERSE}.txt").write_text("".join(lines))
    return folder


def at(day, hour):
    return lambda: datetime.combine(day, time(hour), shanghai().zone)


def from_csv(source):
    frame = pd.read_csv(source, dtype={"name": "str"}, parse_dates=["date"])
    return frame.assign(date=frame.date.dt.date)


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    return write(tmp_path_factory.mktemp("priced"), markets.generate())


@pytest.fixture(scope="module")
def expected(priced, trained_models):
    return Ranker(priced, trained_models, settle_seconds=0).orders(UNIVERSE, LAST, **ACCOUNT)


def test_prices_are_as_traded_and_a_suspended_stock_has_its_last(expected, bars):
    rows = expected.set_index("instrument")
    last = bars.groupby("instrument").close.last() / FACTOR
    assert rows.price.to_dict() == pytest.approx(last[rows.index].to_dict(), abs=0.0051)
    assert rows.side[[SUSPENDED, DEPARTED, JOINS_LATER]].tolist() == ["hold", "sell", "hold"]
    assert rows.weight[SUSPENDED] * expected.attrs["value"] == pytest.approx(
        1000 * rows.price[SUSPENDED]
    )
    assert (expected.attrs["date"], expected.attrs["revision"]) == (str(LAST), None)


def test_the_command_and_the_service_give_the_same_orders(
    expected, priced, trained_models, start, tmp_path
):
    lines = [f"{int(name[2:])}\t{shares}" for name, shares in HELD.items()]
    export, out = tmp_path / "table.xls", tmp_path / "orders.csv"
    export.write_text("\n".join(["证券代码\t股票余额", *lines, "合计\t2050"]), "gbk")
    where = {"data": priced, "models": trained_models}
    account = ACCOUNT | {"holdings": export}
    succeeds("orders", **where, **account, universe=UNIVERSE, date=LAST, out=out)
    pd.testing.assert_frame_equal(from_csv(out), expected)

    service = start(**where)
    with Client(service.url) as client:
        frame = client.orders(UNIVERSE, LAST, **ACCOUNT)
    pd.testing.assert_frame_equal(frame, expected)
    assert frame.attrs == expected.attrs

    def post(body, accept="*/*"):
        query, headers = {"universe": UNIVERSE, "date": str(LAST)}, {"Accept": accept}
        return service.http.post("/v1/orders", params=query, json=body, headers=headers)

    rows = [{"instrument": name, "shares": shares} for name, shares in HELD.items()]
    assert len(post(ACCOUNT | {"holdings": rows}).json()["orders"]) == len(expected)
    as_csv = from_csv(io.StringIO(post(ACCOUNT, "text/csv").text))
    pd.testing.assert_frame_equal(as_csv, expected)
    for wrong in ({"cash": "1"}, {"holdings": str(export)}, {"holdings": {"A": True}}, {"top": 3}):
        refused = post(ACCOUNT | wrong)
        assert (refused.status_code, next(iter(wrong)) in refused.json()["detail"]) == (422, True)

    def send(text):
        query = {"universe": UNIVERSE, "date": str(LAST)}
        return service.http.post("/v1/orders", params=query, content=text.encode())

    assert send("\ufeff" + json.dumps(ACCOUNT)).json() == post(ACCOUNT).json()
    twice = send('{"cash": 0, "holdings": {"SH600000": 100, "SH600000": 200}}')
    assert (twice.status_code, "twice" in twice.json()["detail"]) == (422, True)
    assert post(ACCOUNT | {"holdings": rows * 5001}).status_code == 413
    assert SUSPENDED not in service.log.read_text()


def test_a_brokers_file_has_the_trades_and_no_holdings(expected, priced, trained_models, tmp_path):
    pd.Series(HELD, name="shares").to_csv(holdings := tmp_path / "held.csv", index_label="code")
    given = ACCOUNT | {"data": priced, "models": trained_models, "holdings": holdings}
    given |= {"universe": UNIVERSE, "date": LAST, "out": tmp_path / "basket.csv"}
    trades = expected[expected.side != "hold"]

    succeeds("orders", **given, broker="qmt")
    basket = pd.read_csv(given["out"], encoding="gbk", dtype={"代码": str})
    assert list(basket) == ["代码", "市场", "数量", "相对权重", "方向"]
    assert (basket["市场"] + basket["代码"]).tolist() == trades.instrument.tolist()
    assert basket["数量"].tolist() == trades.shares.tolist()
    assert basket["方向"].tolist() == (trades.side == "sell").tolist()

    assert "--broker-account" in refusal("orders", **given, broker="gm")
    succeeds("orders", **given, broker="gm", broker_account="demo-1")
    rows = pd.read_csv(given["out"])
    assert rows.symbol.tolist() == [f"{n[:2]}SE.{n[2:]}" for n in trades.instrument]
    assert rows.price.tolist() == trades.limit_price.tolist()
    assert rows["order_business(order_biz)"].tolist() == (1 + (trades.side == "sell")).tolist()


def test_without_a_date_orders_follow_the_last_close_or_are_refused(
    priced, trained_models, tmp_path
):
    def orders(data, rankings, *now):
        ranker = Ranker(data, trained_models, rankings, settle_seconds=0, clock=at(*now))
        return ranker.orders(UNIVERSE, cash=1e6)

    Ranker(priced, trained_models, tmp_path, settle_seconds=0).publish(UNIVERSE, LAST)
    after_the_holiday = date(2023, 1, 3)
    for source in ((priced, None), (priced, tmp_path), (None, tmp_path)):
        assert set(orders(*source, after_the_holiday, 14).date) == {LAST}
        with pytest.raises(errors.DataError, match=f"on 2023-01-03.*--date {LAST}"):
            orders(*source, after_the_holiday, 16)
    demo = Ranker(models=trained_models)
    pipeline_of(demo).feed = DemoMarket(["SH000300", "SH000905", "SH000906"], {UNIVERSE: 40})
    assert len(demo.orders(UNIVERSE, cash=1e6))


@pytest.mark.parametrize("corrected", [STOCKS[20], DEPARTED, "SH000300"])
def test_an_evenings_prices_and_risk_are_read_once_until_a_file_is_corrected(
    bars, tmp_path, monkeypatch, corrected
):
    """In a Qlib folder, most files can change without the folder's stamp."""
    markets.write_qlib(tmp_path, bars.assign(factor=1.0))
    markets.write_members(tmp_path, [name for name in STOCKS if name != DEPARTED], "csi300")
    feed, reads = Pipeline(tmp_path, settle_seconds=0).feed, []
    monkeypatch.setattr(
        prices_and_risk, "quotes_of", lambda *given: reads.append(1) or quotes_of(*given)
    )
    scores = [{"instrument": name, "score": n} for n, name in enumerate(STOCKS[15:])]
    ranking = Ranking.model_construct(universe="csi300", date=LAST, scores=scores)

    def read(**account):
        feed.read(lambda market: closes_for(market, ranking, Account.of(**account)))
        return len(reads)

    assert read(holdings={DEPARTED: 100}, cash=1.0) == 1
    assert read(holdings={DEPARTED: 500, STOCKS[21]: 100}, cash=2.0, stocks=3) == 1
    path = tmp_path / "features" / corrected.lower() / "amount.day.bin"
    path.write_bytes(path.read_bytes())
    assert read(holdings={DEPARTED: 100}, cash=1.0) == 2


@pytest.mark.parametrize("borrows_a_model", [False, True])
def test_orders_without_a_date_look_at_each_file_once(
    bars, trained_models, tmp_path, monkeypatch, borrows_a_model
):
    """The newest day, the ranking and the prices all come from that one look."""
    markets.write_qlib(tmp_path, bars.assign(factor=1.0))
    models = None if borrows_a_model else trained_models
    ranker = Ranker(tmp_path, models, settle_seconds=0, clock=at(LAST, 18))
    ranker.orders(UNIVERSE, cash=1e6)
    paths, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **how: paths.append(path) or stat(path, **how))
    ranker.orders(UNIVERSE, cash=1e6)
    assert paths.count(str(tmp_path / "features" / STOCKS[7].lower() / "high.day.bin")) == 1


def test_later_bars_change_no_order(priced, trained_models, bars, tmp_path):
    day = DAYS[-2]  # when one holding is suspended
    later = bars[bars.date == DAYS[-10]].assign(date=LAST, close=1.0)
    changed = write(tmp_path, pd.concat([bars[bars.date <= day], later]))
    first, second = (
        Ranker(folder, trained_models, settle_seconds=0).orders(UNIVERSE, day, **ACCOUNT)
        for folder in (priced, changed)
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(("move", "is_bought"), [(1.1, False), (0.9, False), (1.09, True)])
def test_a_stock_that_closed_at_its_limit_is_not_bought(
    trained_models, bars, tmp_path, move, is_bought
):
    own = bars.index[bars.instrument == STOCKS[0]]
    last = (bars.close[own[-2]] / FACTOR).round(2)
    bars.loc[own[-2], "close"] = last * FACTOR
    bars.loc[own[-1], ["open", "high", "low", "close", "vwap"]] = (last * move).round(2) * FACTOR
    bars.loc[own[-1], "amount"] = bars.volume[own[-1]] * bars.vwap[own[-1]]
    ranker = Ranker(write(tmp_path, bars), trained_models, settle_seconds=0)
    assert STOCKS[0] in set(ranker.rank(UNIVERSE).instrument)
    bought = ranker.orders(UNIVERSE, LAST, cash=1e8, stocks=40).instrument
    assert (STOCKS[0] in set(bought)) == is_bought


def test_adjusted_prices_alone_give_weights(data, trained_models):
    frame = Ranker(data, trained_models, settle_seconds=0).orders(
        UNIVERSE, LAST, cash=1e6, stocks=5
    )
    assert frame.weight.tolist() == [0.2] * 5
    assert frame[["shares", "price"]].isna().all(axis=None)


def test_with_a_record_orders_follow_what_is_published(priced, trained_models, tmp_path):
    ranker = Ranker(priced, trained_models, tmp_path, settle_seconds=0, clock=at(LAST, 18))
    ranker.publish(UNIVERSE, DAYS[-2])
    with pytest.raises(errors.NotFoundError, match=str(LAST)):
        ranker.orders(UNIVERSE, cash=1e6)
    ranker.publish(UNIVERSE, LAST)
    published = ranker.publish(UNIVERSE, LAST, model="v2")
    frame = ranker.orders(UNIVERSE, cash=1e7, stocks=5)
    assert frame.instrument.tolist() == published.instrument[:5].tolist()
    assert (frame.attrs["revision"], frame.attrs["model"]["version"]) == (2, "v2")
    ranker.withdraw(UNIVERSE, LAST, reason="wrong bars")
    with pytest.raises(errors.WithdrawnError, match="wrong bars"):
        ranker.orders(UNIVERSE, cash=1e6)


def test_every_interface_tracks_an_index_and_states_the_risk(
    priced, trained_models, start, tmp_path, caplog
):
    table = pd.DataFrame({"date": DAYS[-9], "instrument": STOCKS, "weight": 2.5})
    table.assign(industry=["a", "b"] * 20).to_csv(file := tmp_path / "index.csv", index=False)
    rules = {"cash": 1e7, "tracking_error": 0.05, "index_weights": file, "industries": file}
    rules |= {"stock_deviation": 0.04, "industry_deviation": 0.06}
    where = {"data": priced, "models": trained_models}
    expected = Ranker(**where, settle_seconds=0).orders(UNIVERSE, LAST, **rules)
    risk = expected.attrs["risk"]
    assert (risk["before"]["beta"], risk["unmet"]) == (0, [])
    assert 0.03 < risk["after"]["tracking_error"] < 0.051 < risk["before"]["tracking_error"]
    assert risk["after"]["industries"].keys() == {"a", "b"}

    done = rankglu("orders", **where, **rules, universe=UNIVERSE, date=LAST, out=tmp_path / "o.csv")
    pd.testing.assert_frame_equal(from_csv(tmp_path / "o.csv"), expected)
    stated = f"against the index weights: tracking error {risk['after']['tracking_error']:.1%}"
    assert stated in done.stderr
    service, too_tight = start(**where), {"cash": 1e4, "tracking_error": 0.01}
    with Client(service.url) as client:
        assert client.orders(UNIVERSE, LAST, **rules).attrs["risk"] == risk
        (unmet,) = client.orders(UNIVERSE, LAST, **too_tight).attrs["risk"]["unmet"]
    assert unmet in caplog.messages
    query = {"universe": UNIVERSE, "date": str(LAST), "broker": "qmt"}
    basket = service.http.post("/v1/orders", params=query, json=too_tight)
    assert json.loads(basket.headers["X-Risk"])["unmet"] == [unmet]
