"""A portfolio's risk and exposures, as replies hold them and as sentences."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TypedDict, cast

from rankglu.risk.exposures import STYLES
from rankglu.risk.model import RiskModel
from rankglu.system.arrays import Floats

INDUSTRIES_NAMED = 5
DIGITS = 4


class Exposures(TypedDict):
    """But for beta, each is the distance from the benchmark's, in standard deviations."""

    beta: float
    size: float
    volatility: float
    momentum: float


class PortfolioRisk(Exposures):
    """`tracking_error` is the expected one, over a year.

    `industries` are the weights over the benchmark's that are furthest from 0, largest first.
    """

    tracking_error: float
    industries: dict[str, float]


class Risk(TypedDict):
    """`before` is null if the holdings cannot be valued.

    `unmet` has the limits that the orders leave unmet, and how far.
    """

    benchmark: str
    before: PortfolioRisk | None
    after: PortfolioRisk | None
    unmet: list[str]


def portfolio_risk(
    model: RiskModel, weights: Floats, industries: Mapping[str, str]
) -> PortfolioRisk:
    by_industry = active_by_industry(model, weights, industries)
    largest = sorted(by_industry, key=lambda name: -abs(by_industry[name]))[:INDUSTRIES_NAMED]
    return {
        **exposures_of(model, weights),
        "tracking_error": round(model.tracking_error(weights), DIGITS),
        "industries": {name: round(by_industry[name], DIGITS) for name in largest},
    }


def figures_of(risk: PortfolioRisk) -> dict[str, float]:
    """All but the industries."""
    return {name: value for name, value in risk.items() if isinstance(value, float)}


def as_text(risk: PortfolioRisk) -> str:
    figures = figures_of(risk)
    styles = sorted(STYLES, key=lambda style: -abs(figures[style]))
    parts = (
        f"tracking error {risk['tracking_error']:.1%}, beta {risk['beta']:.2f}",
        ", ".join(f"{style} {figures[style]:+.2f}" for style in styles),
        ", ".join(f"{name} {weight:+.1%}" for name, weight in risk["industries"].items()),
    )
    return "; ".join(filter(None, parts))


def active_by_industry(
    model: RiskModel, weights: Floats, industries: Mapping[str, str]
) -> dict[str, float]:
    """Each industry's weight over the benchmark's. A stock without an industry is left out."""
    sums = defaultdict[str, float](float)
    for name, active in zip(model.place, (weights - model.benchmark.weights).tolist(), strict=True):
        if active and name in industries:
            sums[industries[name]] += active
    return sums


def exposures_of(model: RiskModel, weights: Floats) -> Exposures:
    styles = (weights - model.benchmark.weights) @ model.styles
    figures = {"beta": weights @ model.betas, **dict(zip(STYLES, styles, strict=True))}
    return cast("Exposures", {name: round(float(x), DIGITS) for name, x in figures.items()})
