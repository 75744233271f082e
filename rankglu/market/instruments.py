"""Stock codes: which names are allowed, and the one spelling that every part uses (SH600000)."""

import re
from collections.abc import Iterable

from rankglu.errors import InputError, quoted
from rankglu.system.cache import cached_if_short

# Nothing that matches can be a spreadsheet formula, markup or a path out of its folder.
INSTRUMENT_PATTERN = r"^[\w^][\w.^&=:+ -]{0,39}$"
_INSTRUMENT = re.compile(INSTRUMENT_PATTERN)
_EXCHANGES = {
    **dict.fromkeys(("SHSE", "XSHG", "SSE", "CSI", "SH", "SS"), "SH"),
    **dict.fromkeys(("SZSE", "XSHE", "SZE", "SZ"), "SZ"),
    **dict.fromkeys(("BJSE", "BSE", "BJ"), "BJ"),
}
_EXCHANGE = f"({'|'.join(_EXCHANGES)})"
_CHINESE = re.compile(rf"{_EXCHANGE}[.#_]?([0-9]{{6}})|([0-9]{{6}})[._]{_EXCHANGE}", re.IGNORECASE)
_CODE_IN_NAME = re.compile(rf"(?<![a-z0-9])(?:{_CHINESE.pattern}|[0-9]{{6}})(?![a-z0-9])", re.I)
# Digits that only one exchange uses, whichever a vendor's list puts before them.
_ONLY_ON = {"60": "SH", "68": "SH", "30": "SZ"}
_BEIJING, _SHANGHAI = ("4", "8", "92"), ("5", "6", "7", "9", "11")  # funds and bonds too


def require_valid(instruments: Iterable[str]) -> None:
    for name in instruments:
        if not _INSTRUMENT.fullmatch(name):
            raise InputError(
                f"{quoted(name)} is not an instrument name. Use up to 40 letters, digits, spaces "
                "and . _ - ^ & = : +, starting with a letter, a digit, _ or ^."
            )


@cached_if_short
def canonical(name: str) -> str:
    """`600000`, `600000.SH` and `sh.600000` are all `SH600000`. Other names stay as they are.

    A code without an exchange is never a Shanghai index: `000001` is `SZ000001`.
    """
    name = unquoted(name)
    if len(name) == 6 and name.isascii() and name.isdigit():
        is_beijing, is_shanghai = name.startswith(_BEIJING), name.startswith(_SHANGHAI)
        return ("BJ" if is_beijing else "SH" if is_shanghai else "SZ") + name
    if match := _CHINESE.fullmatch(name):
        code = match[2] or match[3]
        return _ONLY_ON.get(code[:2], _EXCHANGES[(match[1] or match[4]).upper()]) + code
    return name


def unquoted(name: str) -> str:
    """Without the marks that stop a spreadsheet from dropping leading zeros."""
    return name.strip().removeprefix("=").strip("'\"")


def with_leading_zeros(names: Iterable[str]) -> list[str]:
    """A spreadsheet saves 000001 as 1. Beside six-digit codes, it gets its zeros back."""
    names = [unquoted(name) for name in names]
    if not any(len(name) == 6 and name.isdigit() for name in names):
        return names
    return [name.zfill(6) if name.isdigit() else name for name in names]


def code_within(file_name: str) -> str | None:
    """The Chinese code, as it is written, in a name such as `SH#600000` or `600000_qfq`."""
    match = _CODE_IN_NAME.search(file_name)
    return match[0] if match else None


def is_chinese_index(name: str) -> bool:
    return name.startswith(("SH000", "SZ399")) and len(name) == 8
