"""A portfolio's risk and exposures, as replies hold them and as sentences."""

from collections import defaultdict
from collections.abc import Mapping

from pydantic import Field

from rankglu.risk.exposures import STYLES
from rankglu.risk.model import RiskModel
from rankglu.system.arrays import Floats
from rankglu.system.values import Value

INDUSTRIES_NAMED = 5
DIGITS = 4


class Exposures(Value):
    """But for beta, each is the distance from the benchmark's, in standard deviations."""

    beta: float
    size: float
    volatility: float
    momentum: float


class PortfolioRisk(Exposures):
    tracking_error: float = Field(description="Expected, over a year.")
    industries: dict[str, float] = Field(
        description="The weights over the benchmark's that are furthest from 0, largest first."
    )

    def __str__(self) -> str:
        styles = sorted(STYLES, key=lambda style: -abs(getattr(self, style)))
        exposures = ", ".join(f"{style} {getattr(self, style):+.2f}" for style in styles)
        industries = ", ".join(f"{name} {weight:+.1%}" for name, weight in self.industries.items())
        figures = f"tracking error {self.tracking_error:.1%}, beta {self.beta:.2f}"
        return "; ".join(filter(None, [figures, exposures, industries]))


class Risk(Value):
    benchmark: str
    before: PortfolioRisk | None = Field(description="Null if the holdings cannot be valued.")
    after: PortfolioRisk | None
    unmet: list[str] = Field(description="The limits that the orders leave unmet, and how far.")


def portfolio_risk(
    model: RiskModel, weights: Floats, industries: Mapping[str, str]
) -> PortfolioRisk:
    by_industry = active_by_industry(model, weights, industries)
    largest = sorted(by_industry, key=lambda name: -abs(by_industry[name]))[:INDUSTRIES_NAMED]
    return PortfolioRisk(
        tracking_error=round(model.tracking_error(weights), DIGITS),
        industries={name: round(by_industry[name], DIGITS) for name in largest},
        **exposures_of(model, weights),
    )


def active_by_industry(
    model: RiskModel, weights: Floats, industries: Mapping[str, str]
) -> dict[str, float]:
    """Each industry's weight over the benchmark's. A stock without an industry is left out."""
    sums = defaultdict[str, float](float)
    for name, active in zip(model.place, (weights - model.benchmark.weights).tolist(), strict=True):
        if active and name in industries:
            sums[industries[name]] += active
    return sums


def exposures_of(model: RiskModel, weights: Floats) -> dict[str, float]:
    styles = (weights - model.benchmark.weights) @ model.styles
    figures = {"beta": weights @ model.betas, **dict(zip(STYLES, styles, strict=True))}
    return {name: round(float(value), DIGITS) for name, value in figures.items()}
