"""An evaluation in plain sentences: the conclusion first, and the method at the end."""

from collections.abc import Iterator

from rankglu.evaluation.risk_history import (
    MEASURED_EVERY,
    RiskHistory,
    expected_tracking_error,
    realised_tracking_error,
)
from rankglu.evaluation.statistics import Mean
from rankglu.evaluation.study import Study
from rankglu.evaluation.trading import (
    Trading,
    account_figures,
    after_costs,
    excess,
    excess_figures,
    yearly,
)
from rankglu.market.whole_market import RECENT_DAYS
from rankglu.risk.covariance import YEAR
from rankglu.risk.exposures import STYLES
from rankglu.risk.model import MEMBERS


def heading(study: Study) -> str:
    days = study.daily[study.first].index
    period = f"from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}, {len(days)} days"
    return f"{study.first} on {study.universe} {period}"


def conclusion(study: Study) -> Iterator[str]:
    yield from study.leaks
    if trading := study.trading.get(study.first):
        edge = yearly(excess(trading.held, trading.market))
        own, theirs = map(account_figures, (after_costs(trading.held), trading.market.members))
        yield f"After costs, the return over {MEMBERS} was {_stated(edge, '+.1%', ' a year')}."
        yield (
            f"Over the whole period the account itself returned {own['account_return']:+.1%}, and "
            f"its worst fall was {-own['worst_fall']:.1%}. The members returned "
            f"{theirs['account_return']:+.1%}, and fell {-theirs['worst_fall']:.1%}."
        )
        yield f"The edge after costs {_against_zero(edge)}."
        if study.risk:
            yield from _risk(trading, study.risk)
    ic = study.mean(study.daily[study.first]["ic"])
    yield f"The IC is {_stated(ic, '.4f')}, which {_against_zero(ic)}."
    for rival in study.rivals:
        yield _compared(rival, study.first, "in IC", study.gain_in("ic", rival), "+.4f")
        if study.trading:
            gain = study.gain_in_return(rival)
            yield _compared(rival, study.first, "in yearly return after costs", gain, "+.1%")
    yield from (note for each in study.scores.values() for note in each.notes)


def method(study: Study) -> Iterator[str]:
    """What a reader must know to take the figures rightly."""
    yield from (each.origin for each in study.scores.values())
    label = study.outcomes.label
    yield (
        f"The label of day t is the return from the close of t+{label.buy} to the close of "
        f"t+{label.sell}. Intervals are 95%, with Newey-West errors."
    )
    if trading := study.trading.get(study.first):
        yield from _backtest(trading)


def _risk(trading: Trading, risk: RiskHistory) -> Iterator[str]:
    daily, limit, means = (
        trading.over_benchmark,
        trading.account.tracking_error,
        risk.figures.mean(),
    )
    earned = excess_figures(daily)
    yield (
        f"Against {trading.benchmark}, the tracking error was {realised_tracking_error(daily):.1%} "
        f"({expected_tracking_error(risk.figures):.1%} was expected"
        f"{f', with a limit of {limit:.1%}' if limit else ''}), the excess return "
        f"{earned['excess_return']:+.1%} a year, and the information ratio "
        f"{earned['information_ratio']:.2f}."
    )
    exposures = [f"beta {means['beta']:.2f}", *(f"{name} {means[name]:+.2f}" for name in STYLES)]
    exposures += [f"{name} {weight:+.1%}" for name, weight in risk.industries.head(3).items()]
    yield (
        f"The mean exposures were {', '.join(exposures)}. Exposures explain "
        f"{risk.explained.sum(axis=1).mean() * YEAR:+.1%} a year of that excess return."
    )
    if unmet := trading.unmet:
        first = min(unmet)
        yield (
            f"On {len(unmet)} of {len(daily)} evenings the orders left a limit unmet, first on "
            f"{first}. {unmet[first][0]}"
        )


def _backtest(trading: Trading) -> Iterator[str]:
    account, market, (stocks, band) = trading.account, trading.market, trading.sizes
    duties = dict.fromkeys(f"{account.tariff(day).duties[1]:.2%}" for day in market.days.date)
    rule = f"{stocks} stocks, each kept down to rank {band}"
    if account.tracking_error:
        rule = f"the best weights within a tracking error of {account.tracking_error:.1%}"
    yield (
        f"The account starts with {account.cash:,.0f} in cash. It places the orders that `rankglu "
        f"orders` would give, at the next close: {rule}."
    )
    yield (
        f"Costs: a commission of {account.commission:.3%}, at least {account.min_commission:g} an "
        f"order, and stamp duty of {', then '.join(duties)} on sales of A-shares. Orders are taken "
        f"not to move the price. A holding with no bar for {RECENT_DAYS} days is taken as "
        "delisted, and sold at its last close."
    )
    yield (
        f"Excess returns are summed over a year of {YEAR} days; the account's own are compounded. "
        "Turnover is half of what is bought and sold in a day."
    )
    yield (
        f"Risk is measured every {MEASURED_EVERY} days. Size, volatility and momentum are in "
        "standard deviations of the members, over the benchmark's own."
    )
    if not market.has_traded_prices:
        yield "The data gives no traded prices, so lots are nominal."
    if market.index_name:
        dividends = "left out" if market.has_traded_prices else "unknown, and flatter the portfolio"
        yield f"{market.index_name} is a price index. Beside it, dividends are {dividends}."


def _stated(mean: Mean, form: str, unit: str = "") -> str:
    has_interval = mean.low == mean.low
    interval = (
        f"95% interval {mean.low:{form}} to {mean.high:{form}}" if has_interval else "no interval"
    )
    return f"{mean.value:{form}}{unit} ({interval})"


def _against_zero(mean: Mean) -> str:
    if mean.low > 0 or mean.high < 0:
        return f"is clearly {'above' if mean.low > 0 else 'below'} zero"
    return "cannot be told from zero"


def _compared(rival: str, first: str, measure: str, gain: Mean, form: str) -> str:
    verdict = "cannot be told from"
    if gain.low > 0 or gain.high < 0:
        verdict = f"is clearly {'better' if gain.low > 0 else 'worse'} than"
    return f"{rival} {verdict} {first} {measure}: the difference is {_stated(gain, form)}."
