"""Which security a row is about. It is an A-share only if nothing in the row says otherwise."""

import re
from collections.abc import Sequence
from functools import lru_cache
from unicodedata import normalize

from rankglu.errors import InputError, quoted
from rankglu.ingest.cells import is_blank
from rankglu.market.exchange import board_of
from rankglu.market.instruments import canonical, require_valid, unquoted

Named = frozenset[str | None]  # keys of _SAYS, and None for a market that is unknown
OTHER = ".OTHER"  # after the code of a fund or the like, which a stock has too
# How a cell names a market or a kind of security, in capitals. The first match counts.
_SAYS = {
    "HK": "港|HK|HONG|^[HS]GT$|^[GS]$",
    OTHER: "基金|债|理财|场外|期权|期货|回购|美元|美股|B股|沪B|深B|海B|圳B"
    "|OTC|FUND|BOND|ETF|LOF|USD|^OF$",
    "": r"沪深|^[\d.]+$",  # each broker numbers the markets in its own way
    "SH": "沪|上海|上交|上证|上A|科创|SHANGHAI|^(SH(?!EN)|SS|XSHG|HA$)",
    "SZ": "深|创业|中小|SHENZHEN|^(SZ|XSHE|SA$)",
    "BJ": "京|北交|股转|特转|三板|BEIJING|^(BJ|BSE|TA$)",
    "A": "A股|主板|股票|^(A|CN|CHINA|STOCK)$",
}
_FUNDS_NAME = re.compile("基金|混合|债券|货币|ETF|LOF")
# Few accounts need these, so `re` compiles them only when they are used.
_DIGITS = r"(?!\d{1,3}\.000$)([0-9]{1,6})(?:\.0+)?"  # 600.000 may have grouped thousands
_CHINESE = r"(SH|SZ|BJ|HK)\d{5,6}"
_SHANGHAI_ACCOUNT = r"[A-F]\d{9}"
_DAMAGED = (
    r"\d\d.*[^ -~].*|(?=\d\d.*[A-Za-z])\w{6}|[36]\d{4}|\d{7}"  # a character is wrong or lost
    r"|[\d.,]+[eE]\+?\d+|\d+([.,'\s]\d+)+"  # a spreadsheet has formatted it as a number
)


@lru_cache(maxsize=256)
def market_of(cell: str) -> str | None:
    """None if the cell names none that is known."""
    text = normalize("NFKC", cell).upper()
    return next((market for market, words in _SAYS.items() if re.search(words, text)), None)


def markets_named(markets: Sequence[str], kinds: Sequence[str]) -> Named:
    """What a row's cells say. Those about the kind of security count only against an A-share."""
    said = {market_of(cell[:40]) for cell in markets if not is_blank(cell)}
    if said & {"SH", "SZ", "BJ"}:  # a second column may be obscure
        said.discard(None)
    return frozenset(said | {market_of(cell[:40]) for cell in kinds} & {"HK", OTHER}) - {"", "A"}


def stock_code(
    value: object, said: Named = frozenset(), name: str = "", accounts: Sequence[str] = ()
) -> str:
    """In the one spelling. Raises ValueError if it is missing or damaged."""
    code = canonical(str(value)[:100])
    if "HK" in said or not board_of(code):
        code = _restored(value, said, accounts)
    is_other = (said and said != {code[:2]}) or (name and _FUNDS_NAME.search(name))
    return code[2:] + OTHER if is_other and board_of(code) else code


def _restored(value: object, said: Named, accounts: Sequence[str]) -> str:
    """A spreadsheet drops a code's leading zeros. Hong Kong's 00700 is not Shenzhen's 000700."""
    if isinstance(value, bool) or value is None or value != value:
        raise ValueError("an instrument is missing")
    code = unquoted(str(value))[:100]
    if digits := re.fullmatch(_DIGITS, code):
        code = digits[1]
        if "HK" in said or (len(code) < 6 and _looks_like_hong_kong(code, said, accounts)):
            return f"HK{code:0>5}"
    if re.fullmatch(_DAMAGED, code) and not said & {OTHER, None}:
        raise ValueError(f"the code {quoted(code)} is damaged. Correct it")
    code = canonical(code.zfill(6) if digits else code)
    try:
        require_valid([code])
    except InputError as error:
        raise ValueError(str(error)) from None
    return code


def _looks_like_hong_kong(digits: str, said: Named, accounts: Sequence[str]) -> bool:
    if len(digits) == 5:
        return digits[0] == "0"
    # Shanghai's account holds no Shenzhen stock, but it does hold Hong Kong's.
    return not said - {"SH"} and any(re.fullmatch(_SHANGHAI_ACCOUNT, own) for own in accounts)


def is_left_alone(code: str) -> bool:
    """True for what a Chinese account holds beside A-shares: funds, bonds, Hong Kong's stocks."""
    return not board_of(code) and (code.endswith(OTHER) or bool(re.fullmatch(_CHINESE, code)))
