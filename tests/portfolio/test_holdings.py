"""The layouts are those of brokers' trading programs. The accounts are made up."""
# ruff: noqa: RUF001

import io
from itertools import chain, product

import pandas as pd
import pytest

from rankglu.errors import DataError, RankGLUError, TooLargeError
from rankglu.portfolio.columns import CODE, COUNTS
from rankglu.portfolio.holdings import read_holdings
from rankglu.portfolio.rules import Account
from rankglu.portfolio.table import Upload

HELD = {"SZ000001": 1200, "SH600519": 100}
EXPORTS = {
    "plain": "instrument,shares\n000001,1200\n600519,100\n",
    "TongHuaShun": (
        "证券代码\t证券名称\t股票余额\t可用余额\t冻结数量\t成本价\t市价\t交易市场\t股东帐户\t\n"
        "000001\t平安银行\t1200\t200\t1000\t12.503\t13.160\t深圳A股\t0100000001\t\n"
        "600519\t贵州茅台\t100\t100\t0\t1650.020\t1727.000\t上海A股\tA100000001\t\n"
        "600036\t招商银行\t0\t0\t0\t0.000\t37.260\t上海A股\tA100000001\t\n"
    ),
    "TongDaXin, text": (
        "人民币: 余额:500.00  可用:500.00  可取:500.00  参考市值:188492.00  资产:188992.00\n"
        "--------------------------------------------------------------\n\n"
        "证券代码      证券名称      证券数量      可卖数量      成本价        股东代码\n"
        "000001        平安银行      1200.00       200.00        12.5030       0100000001\n"
        "600519        贵州  茅台    100.00        100.00        1650.0200     A100000001\n"
    ),
    "TongDaXin, for Excel": (
        '="币种"\t="余额"\t="可用"\n="人民币"\t500.00\t500.00\n\n'
        '="证券代码"\t="证券名称"\t="股份余额"\t="可用股份"\n'
        '="000001"\t="平安银行"\t1200\t200\n="600519"\t="贵州茅台"\t100\t100\n'
    ),
    "a balance that lags the day's trades": (
        "证券代码,股份余额,股份可用,当前持仓\n000001,200,200,1200\n600519,100,100,100\n"
    ),
    "saved by a spreadsheet": (
        '序号,证券代码,证券名称,股票余额\n1,1,平安银行,"1,200"\n2,600519,贵州茅台,100\n合计,,,"1,300"\n'
    ),
    "TongDaXin, with the name first and empty cells": (
        "证券名称      证券数量    今买数量    证券代码    买卖标志    买卖标志    可卖数量\n"
        "万  科Ａ 2    1200                    000001                              200\n"
        "              100         100         600519                              0\n"
    ),
    "spaces that do not line up": "证券代码 证券名称 股票余额\n1 万  科Ａ 1200\n600519 甲 100\n",
    "QMT": (
        "资金账号,市场名称,证券代码,证券名称,当前拥股,可用余额,在途股份,昨夜拥股\n"
        "1,深交所,000001,甲,1200股,200,1000,200\n1,上证所,600519,乙,100股,100,0,300\n"
    ),
    "PTrade": "sid,amount,enable_amount\n000001.SZ,1200,200\n600519.SS,100,0\n",
    "Eastmoney": "Zqdm,Zqsl,Kysl,Market\n000001,1200,0,SA\n600519,100,0,HA\n",
    "the market value settles which column is right": (
        "证券代码,证券数量,库存数量,当前价,最新市值\n1,200,1200,10.5,12600\n600519,100,100,0,0\n"
    ),
    "a unit, and a remark below": "证券代码,持仓数量（股）\n1,1200\n600519,100\n共2条记录\n",
    "a total with no name": "证券代码,持仓数量\n1,1200\n600519,100\n,1300\n",
    "two accounts": "证券代码,股票余额,股东代码\n1,1000,01\n1,200,02\n600519,100,A1\n合计,1300,\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "holdings.xls").write_text(text, encoding, newline="\r\n")
        return path

    return save


@pytest.mark.parametrize("encoding", ["gbk", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("broker", EXPORTS)
def test_a_brokers_export_gives_what_is_held(saved, broker, encoding):
    assert Account.of(holdings=saved(EXPORTS[broker], encoding), cash=0).holdings == HELD


def in_each_form(saved, text):
    frame = pd.read_csv(io.StringIO(text))
    return saved(text, "gbk"), Upload(text.encode()), frame, frame.to_dict("records")


def test_each_file_has_its_own_encoding(saved, tmp_path):
    (industries := tmp_path / "industries.csv").write_text("instrument,industry\n1,银行\n", "utf-8")
    holdings = saved(EXPORTS["TongHuaShun"], "gbk")
    for named in (None, "gbk", "utf-8"):
        account = Account.of(
            named, holdings=holdings, industries=industries, industry_cap=1, cash=0
        )
        assert (account.names["SZ000001"], account.industries["SZ000001"]) == ("平安银行", "银行")


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_any_known_headings_give_the_encoding(encoding):
    """股票代码 in UTF-8 is also six characters of GBK."""
    for code, shares in product(CODE, chain(*COUNTS)):
        assert (
            read_holdings(Upload(f"{code},{shares}\n1,1200\n600519,100".encode(encoding)))[0]
            == HELD
        )


def test_an_encoding_that_is_not_found_can_be_named():
    rows = "code,shares,name\n600519,100,貴州茅台\n"
    for encoding in ("big5", "utf-8"):
        assert read_holdings(Upload(rows.encode(encoding)), "big5")[1] == {"SH600519": "貴州茅台"}


def test_a_name_that_is_cut_in_mid_character_stops_nothing():
    for encoding in ("gbk", "utf-8"):
        cut = "证券名称,证券代码,股票余额\n某某断".encode(encoding)[:-1] + b",600519,100\n"
        assert read_holdings(Upload(cut)) == ({"SH600519": 100}, {"SH600519": "某某\ufffd"})


@pytest.mark.parametrize(
    ("column", "code", "cell", "found"),
    [
        ("交易市场", "2", "深圳Ａ股", "SZ000002"),
        ("交易市场", "2", "2", "SZ000002"),
        ("交易市场", "830799", "股转A", "BJ830799"),
        ("交易市场", "2601", "沪HK", "HK02601"),
        ("市场名称", "2", "深港通", "HK00002"),
        ("交易所", "2", "HGT", "HK00002"),
        ("币种", "2", "港币", "HK00002"),
        ("股东代码", "2", "A100000001", "HK00002"),
        ("交易市场", "000001", "开放式基金", "000001.OTHER"),
        ("交易市场", "000001", "上海", "000001.OTHER"),
        ("market", "000001", "Shenzhen", "SZ000001"),
        ("交易类别", "000001", "担保品", "SZ000001"),
        ("证券名称", "000001", "某某成长混合", "000001.OTHER"),
        ("证券类别", "510300", "基金", "SH510300"),
    ],
)
def test_a_row_is_an_a_share_only_if_nothing_says_otherwise(saved, column, code, cell, found):
    for given in in_each_form(saved, f"证券代码,股票余额,{column}\n{code},500,{cell}\n"):
        account = Account.of(holdings=given, cash=0)
        assert account.holdings == {found: 500}
        assert Account.model_validate_json(account.model_dump_json()) == account  # as a client's


def test_an_unknown_market_is_left_alone_unless_no_market_is_known(saved):
    text = "证券代码,证券数量,交易市场\n1,100,某市场\n"
    assert read_holdings(saved(text + "2,100,深A\n"))[0] == {"000001.OTHER": 100, "SZ000002": 100}
    with pytest.raises(DataError, match="none of its markets is known: 某市场"):
        read_holdings(saved(text))


def test_five_digits_are_hong_kongs_and_a_fund_may_have_fractions(saved):
    text = "证券代码,证券数量\n00700,100\n159633,10.5\n131810,-10\n"
    assert read_holdings(saved(text))[0] == {"HK00700": 100, "SZ159633": 10}


def test_the_column_with_the_days_trades_wins_in_every_form(saved):
    text = "证券代码,股份余额,参考持股,可用股份\n1,2000,1200,1000\n600519,0,100,0\n"
    for given in in_each_form(saved, text):
        assert read_holdings(given)[0] == HELD


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("证券代码,证券数量,库存数量\n1,200,1200\n", "证券数量 200, 库存数量 1200"),
        ("证券代码,当前持仓,参考持股\n1,200,1200\n", "当前持仓 200, 参考持股 1200"),
        ("证券代码,股份余额,可用股份\n1,0,300\n", "股份余额 0, 可用股份 300"),
        ("证券代码,股份余额,市价,市值\n1,2000,7.25,7250\n", "股份余额 2000, 市值 over 市价 1000"),
    ],
)
def test_columns_that_disagree_are_named_in_every_form(saved, text, named):
    for given in in_each_form(saved, text):
        with pytest.raises(RankGLUError, match=named):
            read_holdings(given)


def test_a_cell_of_thirty_digits_contradicts_no_count(saved):
    text = f"证券代码,股份余额,可用股份\n1,100,{'9' * 30}\n"
    assert read_holdings(saved(text))[0] == {"SZ000001": 100}


def test_a_name_is_never_a_formula():
    names = ["=1+1", " @A1", "\t-2", "＝3", "*ST甲"]
    rows = [{"code": 600000 + n, "shares": 100, "name": name} for n, name in enumerate(names)]
    found = Account.of(holdings=rows, cash=0).names.values()
    assert list(found) == ["'=1+1", "'@A1", "'-2", "'＝3", "*ST甲"]


def test_a_header_alone_is_an_empty_account(saved):
    assert read_holdings(saved("instrument,shares\n")) == ({}, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("PK\x03\x04", "Cannot read the workbook"),
        (
            "证券代码  证券名称  证券数量  可卖数量\n000001  1200  200\n",
            "do not line up",
        ),
        ("证券代码,可用余额\n1,100\n", "no header"),
        ("证券代码,持仓数量(手)\n1,12\n", "no header"),
        ("instrument,shares\n1,100\n000001,100\n", "line 3: SZ000001 is listed twice"),
        ("instrument,shares\n1,100\n,300\n", "line 3: it has shares and no code"),
        ("instrument,shares\n1,\n", "line 2: the shares of SZ000001 are missing"),
        ("instrument,shares\n1,-100\n", "line 2.*whole number"),
        ("instrument,shares\n1,0.05\n", "line 2.*whole number"),
        ("instrument,shares\n@SUM(A1),100\n", "line 2.*not an instrument name"),
        ("instrument,shares\n6005\ufffd9,100\n", "line 2.*damaged"),
        ("instrument,shares\n60051,100\n", "line 2.*damaged"),
        *(  # a spreadsheet has grouped the digits; 600.000 is not 000600
            (f"instrument\tshares\n{code}\t100\n", "line 2.*damaged")
            for code in ("600.000", "2.000", "600.006", "600,006", "600 006")
        ),
        ("instrument,shares\n#N/A,100\n", "line 2.*not an instrument name"),
        ("instrument,shares\n1,1\ufffd0\n", "line 2.*not a number"),
        ("instrument,shares\n1,100\n2,1_0\n", "line 3.*not a number"),
        ("证券代码,证券数量,库存数量\n1,100,100\n,0,300\n", "line 3: it has shares and no code"),
        ("instrument;shares\n1;1.200\n", "'1.200' could have decimals or thousands"),
        ("instrument,shares\n1,1,200\n", "line 2.*do not line up"),
        ("证券代码,成交数量,证券余额\n1,100,100\n", "lists orders or trades"),
        ("instrument,side,shares\nSH600000,sell,100\n", "lists orders"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(DataError, match=cause):
        read_holdings(saved(text))


@pytest.mark.parametrize(("part", "count"), [("1,100\n", 700_000), ("1,0\n", 20_001), (",", 6000)])
def test_a_huge_file_is_refused(saved, part, count):
    with pytest.raises(TooLargeError):
        read_holdings(saved("instrument,shares\n" + part * count))


def test_frames_series_and_rows_are_holdings_too():
    frame = pd.DataFrame({"instrument": [1, 600519], "shares": [1200.0, 100.0]})
    indexed = frame.set_index("instrument")
    chinese = frame.set_axis(["证券代码", "股票余额"], axis=1)
    for given in (frame, indexed, indexed["shares"], chinese, frame.to_dict("records")):
        assert Account.of(holdings=given, cash=0).holdings == HELD


def test_stocks_to_avoid_come_as_codes_or_a_file(saved):
    for text in ("1\n600519\n", "证券代码,证券名称\n000001,平安银行\n600519,贵州茅台\n"):
        for given in (saved(text), str(saved(text)), "000001, 600519", [1, "600519"]):
            assert Account.of(avoid=given, cash=0).avoid == set(HELD)


def test_stocks_to_avoid_come_as_a_frame_a_series_or_a_number():
    frame = pd.DataFrame({"证券代码": [300759]})
    for given in (frame, frame["证券代码"], 300759, pd.Series({300759: True, 1: False})):
        assert Account.of(avoid=given, cash=0).avoid == {"SZ300759"}
