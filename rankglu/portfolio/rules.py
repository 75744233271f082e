"""The settings for orders, and the account that they are applied to."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self
from unicodedata import normalize

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rankglu.errors import InputError, first_fault
from rankglu.market.trading_rules import Tariff
from rankglu.portfolio.codes import stock_code
from rankglu.portfolio.holdings import listed_instruments, read_holdings, read_industries
from rankglu.portfolio.index_weights import read_index_weights
from rankglu.portfolio.table import MOST_ROWS
from rankglu.system.values import Value

# Shares of the universe, chosen by experiments/portfolio.py.
STOCKS, BAND = 0.0375, 0.6
FEWEST, OF_A_SHORT_LIST = 15, 0.25  # stocks by default, unless that is more than this share
LONGEST_NAME = 60
NEEDS = {  # the settings that another one cannot do without
    "industry_cap": ("industries",),
    "stock_deviation": ("tracking_error", "index_weights"),
    "industry_deviation": ("tracking_error", "index_weights", "industries"),
}


def _count_or_share(size: float) -> float:
    if size >= 1 and size % 1:
        raise ValueError("give a whole number of stocks, or a share of the universe below 1")
    return size


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    name = " ".join(name[:LONGEST_NAME].split())
    if not name.isprintable():
        name = "".join(filter(str.isprintable, name)).strip()
    return f"'{name}" if normalize("NFKC", name).startswith(("=", "+", "-", "@")) else name


Instrument = Annotated[str, BeforeValidator(lambda value: stock_code(value))]
Name = Annotated[str, AfterValidator(_as_text)]
Size = Annotated[float, Field(gt=0, strict=True), AfterValidator(_count_or_share)]
Cap = Annotated[float, Field(gt=0, le=1, strict=True)]


class Rules(Value):
    """A size below 1 is a share of the universe. A cap is a share of the portfolio's value."""

    commission: float = Field(
        default=0.0005, ge=0, le=0.05, description="A share of each order's value."
    )
    min_commission: float = Field(default=5.0, ge=0, le=1e4, description="For each order.")
    stamp_duty: float | None = Field(
        default=None, ge=0, le=0.05, description="A share of each sale; by default the date's."
    )
    stocks: Size | None = Field(default=None, description="How many to hold.")
    band: Size | None = Field(default=None, description="The worst rank at which a stock is held.")
    tracking_error: float | None = Field(
        default=None,
        gt=0,
        le=0.5,
        strict=True,
        description="Optimise the weights within this yearly tracking error, such as 0.05.",
    )
    index_weights: dict[date, dict[str, float]] = Field(
        default={}, description="The benchmark's, by date and instrument, or as rows."
    )
    stock_deviation: Cap | None = Field(
        default=None, description="How far a stock may be from its weight in the index."
    )
    industry_deviation: Cap | None = Field(default=None, description="The same for an industry.")
    stock_cap: Cap | None = None
    industry_cap: Cap | None = None
    volume_cap: float = Field(
        default=0.05,
        ge=0,
        le=1,
        strict=True,
        description="The largest order, as a share of the stock's usual daily amount; 0 for any.",
    )
    reserve: float = Field(default=0, ge=0, lt=1, strict=True, description="Kept in cash.")
    limit_within: float | None = Field(
        default=None,
        gt=0,
        le=0.5,
        strict=True,
        description="How far a limit price is from the last close; by default the price limit.",
    )
    industries: dict[str, str] = Field(default={}, description="Each stock's industry.")
    avoid: frozenset[Instrument] = Field(
        default=frozenset(), max_length=MOST_ROWS, description="Never bought, and sold if held."
    )

    @field_validator("industries", mode="before")
    @classmethod
    def _read_industries(cls, given: Any, info: ValidationInfo) -> dict[str, str]:
        return read_industries(given, info.context)

    @field_validator("index_weights", mode="before")
    @classmethod
    def _read_index_weights(cls, given: Any, info: ValidationInfo) -> Any:
        is_empty = isinstance(given, dict) and not given
        return {} if is_empty else read_index_weights(given, info.context)

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        for setting, needs in NEEDS.items():
            if getattr(self, setting) and not all(getattr(self, need) for need in needs):
                raise ValueError(f"give {setting} together with {' and '.join(needs)}")
        if self.tracking_error and (self.stocks or self.band):
            raise ValueError("leave out stocks and band: with tracking_error they have no use")
        return self

    def tariff(self, day: date) -> Tariff:
        return Tariff(day, self.commission, self.min_commission, self.stamp_duty)

    def sizes(self, universe_size: int) -> tuple[int, int]:
        """How many stocks to hold, and the band's last rank. The tracking rule may hold any."""
        if self.tracking_error:
            return universe_size, universe_size

        def count(size: float) -> int:
            return min(
                int(size) if size >= 1 else max(round(size * universe_size), 1), universe_size
            )

        stocks = count(self.stocks or max(count(STOCKS), min(FEWEST, count(OF_A_SHORT_LIST))))
        band = count(self.band or max(count(BAND), 2 * stocks))
        if band < stocks:
            raise InputError(
                f"A band of {band} cannot hold {stocks} stocks. Widen it, or hold fewer stocks."
            )
        return stocks, band


class Account(Rules):
    """All that a request for orders gives."""

    holdings: dict[str, int] = Field(default={}, description="Shares by instrument, or rows.")
    names: dict[Instrument, Name] = Field(
        default={}, max_length=MOST_ROWS, description="To show beside the codes."
    )
    cash: float = Field(
        ge=-1e13, le=1e13, strict=True, description="What may be spent; if negative, to be raised."
    )

    @model_validator(mode="before")
    @classmethod
    def _read_holdings(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, dict) and "holdings" in given:
            held, names = read_holdings(given["holdings"], info.context)
            return {"names": names} | given | {"holdings": held}
        return given

    @classmethod
    def of(cls, encoding: str | None = None, **given: Any) -> Self:
        """From a caller's own arguments, which may name files. None stands for the default."""
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & {"holdings", "industries", "index_weights"}:
            given[name] = Path(given[name]) if isinstance(given[name], str) else given[name]
        if "avoid" in given:
            given["avoid"] = list(listed_instruments(given["avoid"], encoding))
        try:
            return cls.model_validate(given, context=encoding)
        except ValidationError as error:
            raise InputError(f"{first_fault(error).rstrip('.')}.") from None
