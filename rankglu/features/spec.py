"""`FeatureSpec`: the features that a model reads, and the bars that they need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field as Constraint
from pydantic import model_validator

from rankglu.features import alpha158, identities, ohlcv
from rankglu.features.families import EXTRAS, FEATURES, MARKET, OWN, VERSIONS, Extra, ExtraName
from rankglu.features.market_state import market_state_names
from rankglu.features.own_columns import OwnColumns
from rankglu.features.rolling import LOOKBACK
from rankglu.market.bars import Bars, Field
from rankglu.market.market import Market
from rankglu.system.arrays import Floats, Mask
from rankglu.system.values import Value

CHINA_INDICES = ("SH000300", "SH000905", "SH000906")


@dataclass(frozen=True)
class FeatureSet:
    names: tuple[str, ...]
    fields: tuple[Field, ...]
    lookback: int  # days before a row that it depends on
    compute: Callable[[Bars, Mask], Floats]
    require_plausible: Callable[[Floats, bool], None]  # of windows, and whether they are normalised
    scale_windows: Callable[[Floats], Floats] | None = None  # before the normaliser


FEATURE_SETS = {
    "alpha158": FeatureSet(
        alpha158.NAMES, alpha158.FIELDS, LOOKBACK, alpha158.alpha158, identities.require_plausible
    ),
    "ohlcv": FeatureSet(
        ohlcv.FIELDS, ohlcv.FIELDS, 0, ohlcv.ohlcv, ohlcv.require_plausible, ohlcv.scale_windows
    ),
}


class FeatureSpec(Value):
    set: Literal["alpha158", "ohlcv"] = "alpha158"
    window: int = Constraint(default=8, ge=1, le=100)
    vwap: bool = True  # without it, VWAP0 stays missing
    indices: tuple[str, ...] = CHINA_INDICES
    activity: Literal["amount", "volume"] = "amount"  # the indices' measure of trading
    extras: tuple[ExtraName, ...] = ()  # further families
    own: OwnColumns | None = None
    optional: tuple[Literal["market"] | ExtraName, ...] = ()  # families that it can do without

    @model_validator(mode="after")
    def _extras_are_distinct(self) -> Self:
        if len({*self.extras}) < len(self.extras):
            raise ValueError("extras names a family twice")
        return self

    @property
    def extra_families(self) -> dict[str, Extra]:
        """Those beside the windows and the market state, in the order of the graph's inputs."""
        own = {OWN: Extra(self.own.columns)} if self.own else {}
        return {name: EXTRAS[name] for name in self.extras} | own

    @property
    def families(self) -> dict[str, int]:
        """Every family that is read, with its version."""
        market = [MARKET] if self.indices else []
        return {name: VERSIONS[name] for name in (self.set, *market, *self.extra_families)}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the graph's inputs. All but the market's have a first axis of stocks besides."""
        main = {FEATURES: (self.window, len(self.names)), MARKET: (len(self.market_names),)}
        return main | {name: each.shape for name, each in self.extra_families.items()}

    @property
    def feature_set(self) -> FeatureSet:
        return FEATURE_SETS[self.set]

    @property
    def names(self) -> tuple[str, ...]:
        return self.feature_set.names

    @property
    def market_names(self) -> tuple[str, ...]:
        return market_state_names(self.indices, self.activity)

    @property
    def fields(self) -> tuple[Field, ...]:
        """What the bars must have."""
        required = (each for name, each in self.extra_families.items() if name not in self.optional)
        own = (field for field in self.feature_set.fields if self.vwap or field != "vwap")
        return tuple(dict.fromkeys([*own, *(field for each in required for field in each.fields)]))

    @property
    def optional_fields(self) -> tuple[Field, ...]:
        read = {field for each in self.extra_families.values() for field in each.fields}
        return tuple(sorted(read.difference(self.fields)))

    @property
    def needs_indices(self) -> bool:
        return bool(self.indices) and MARKET not in self.optional

    @property
    def lead(self) -> int:
        """How many days before a date are checked, and must be sound."""
        lead = (LOOKBACK if self.indices else self.feature_set.lookback) + self.window - 1
        return max([lead, *(f.lead for f in self.extra_families.values() if f.is_checked)])

    @property
    def reach(self) -> int:
        """How many days before a date its input depends on."""
        return max([self.lead, *(family.lead for family in self.extra_families.values())])

    def for_market(self, market: Market) -> Self:
        """With the names of its own columns, if those were left to the table."""
        return self.model_copy(update={"own": self.own.with_columns(market)}) if self.own else self

    def own_values(self, market: Market, instruments: Sequence[str], rows: range) -> Floats | None:
        return self.own.read(market, instruments, rows) if self.own else None

    def scaled(self, windows: Floats) -> Floats:
        scale = self.feature_set.scale_windows
        return scale(windows) if scale else windows
