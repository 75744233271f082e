"""The tracking rule: the weights with the best expected return within a tracking error."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rankglu.errors import some_of
from rankglu.market.trading_rules import lot_of
from rankglu.portfolio.book import Book
from rankglu.portfolio.rules import Rules
from rankglu.portfolio.selection import Selection
from rankglu.portfolio.solver import Problem, Range, Terms, best_weights
from rankglu.risk.model import RiskModel
from rankglu.system.arrays import Floats

# What a score of 1 is expected to earn while a stock is held. Against the costs, it sets how much
# is traded; the tracking error alone sets how much is risked.
RETURN_PER_SCORE = 0.0015
CASH_SCORE = -1.0  # cash counts as a poor stock, so that the account stays invested
DEAREST_FEE = 0.005  # an order is left out if the least commission is more than this share of it
DUST = 1e-5  # a smaller change of weight is the solver's rounding

MOST_ATTEMPTS = 4  # to meet the limits in whole lots; each needs the optimiser again
LARGE_GAP = 0.3  # of the largest gap between a target and its lots

# How far whole lots may take a portfolio past a limit before a note says so.
TRACKING_TOLERANCE = 0.02  # a share of the limit
WEIGHT_TOLERANCE = 0.001  # a share of the portfolio


def track(
    selection: Selection, held: Mapping[str, int], cash: float, rules: Rules, model: RiskModel
) -> Book:
    """If the limits cannot be met, the orders are the nearest found, and `unmet` says how far."""
    book = Book(selection, held, cash, rules)
    if book.value <= 0:
        book.raise_cash([name for name in selection.staying if name in book.shares], lambda _: 0)
        return book
    limits = Limits(model, rules)
    problem = _problem(book, model, limits)
    targets = best_weights(problem).weights
    impossible = {miss.limit for miss in limits.unmet(targets)}

    # Whole lots can break a limit that the targets keep. Then the optimiser tries again.
    attempts: list[tuple[Book, list[Miss]]] = []
    while True:
        lots = _Lots(Book(selection, held, cash, rules), model, problem, targets)
        reached = lots.trade()
        attempts.append((lots.book, misses := list(limits.unmet(reached))))
        if len(attempts) == MOST_ATTEMPTS or all(miss.limit in impossible for miss in misses):
            break
        problem = lots.allowing_for_lots(reached)
        targets = best_weights(problem).weights

    book, misses = min(attempts, key=lambda attempt: sum(miss.excess for miss in attempt[1]))
    for limit, found, _ in misses:
        if limit in impossible:
            book.unmet.append(
                f"No portfolio within one day's trading meets {limit}. These orders come nearest: "
                f"{found}. Loosen a limit, or ask again on the next evening."
            )
        else:
            book.unmet.append(
                f"The account is too small to meet {limit} in whole lots: {found}. "
                "Loosen that limit, or add cash."
            )
    return book


class Miss(NamedTuple):
    limit: str  # in words
    found: str  # what the portfolio has instead
    excess: float  # how far that is past the limit


class Limits:
    """The user's limits, as ranges of weights."""

    def __init__(self, model: RiskModel, rules: Rules) -> None:
        self.model, self.rules = model, rules
        is_limited = rules.industry_cap or rules.industry_deviation
        own = [rules.industries.get(name, "") if is_limited else "" for name in model.place]
        self.industry_names = sorted(set(own) - {""})
        self.in_industry = (np.array(self.industry_names, str)[:, None] == own).astype(float)
        index = model.benchmark.weights
        self.stocks = _range(index, rules.stock_deviation, rules.stock_cap)
        self.industries = _range(
            self.in_industry @ index, rules.industry_deviation, rules.industry_cap
        )

    def unmet(self, weights: Floats) -> Iterator[Miss]:
        """Each limit that the weights pass by more than its tolerance, and how far."""
        model, rules = self.model, self.rules
        limit, expected = rules.tracking_error or math.inf, model.tracking_error(weights)
        if expected > limit * (1 + TRACKING_TOLERANCE):
            yield Miss(
                f"the tracking error of {limit:.2%}", f"it is {expected:.2%}", expected - limit
            )
        both = np.array([weights, model.benchmark.weights])
        kinds = {
            "stock": (list(model.place), both),
            "industry": (self.industry_names, both @ self.in_industry.T),
        }
        for kind, (names, (own, index)) in kinds.items():
            for measure, values in (("cap", own), ("deviation", own - index)):
                most = getattr(rules, f"{kind}_{measure}") or math.inf
                past = np.flatnonzero(abs(values) > most + WEIGHT_TOLERANCE)
                if worst := sorted(past.tolist(), key=lambda place: -abs(values[place])):
                    found = some_of(f"{names[place]} has {values[place]:.2%}" for place in worst)
                    excess = float((abs(values[past]) - most).sum())
                    yield Miss(f"the {kind} {measure} of {most:.2%}", found, excess)


def _range(index: Floats, deviation: float | None, cap: float | None) -> Range:
    """A cap wins over the index's weight."""
    highest = (index + (deviation or 1)).clip(max=cap or 1)
    return Range((index - (deviation or 1)).clip(0, highest), highest)


def _problem(book: Book, model: RiskModel, limits: Limits) -> Problem:
    selection, closes, value = book.selection, book.closes, book.value
    buying_cost, selling_cost = (book.tariff.rate + duty for duty in book.tariff.duties)
    held = model.array({name: book.worth(name) / value for name in book.shares})

    # What one day's orders can reach. A stock that cannot be traded stays as it is.
    for_sale = [n for n in (*selection.staying, *selection.leaving) if n in book.shares]
    to_buy = [n for n in selection.eligible() if n in closes.prices and n not in closes.at_limit]
    most_sold, most_bought = (
        model.array({n: book.largest_order(n) * closes.prices[n] / value for n in names})
        for names in (for_sale, to_buy)
    )
    reach = (held - most_sold).clip(min=0), held + most_bought
    after_costs = 1 - buying_cost - selling_cost  # the value of which a cap is a share, at least
    is_leaving = model.array({n: 1 for n in selection.leaving if n in book.shares})
    highest = limits.stocks.highest * after_costs * (1 - is_leaving)
    lowest = np.minimum(limits.stocks.lowest, highest)

    paid, received = (
        model.array({n: book.limit_price(n, side) / closes.prices[n] for n in names})
        for names, side in ((to_buy, 1), (for_sale, -1))
    )
    # Estimated weights of an index have an error of their own, which uses up some of the limit.
    variance = (book.rules.tracking_error or 0) ** 2 - model.benchmark.error**2
    return Problem(
        expected=RETURN_PER_SCORE * (model.scores - CASH_SCORE),
        held=held,
        spare=book.spare / value,
        stocks=Range(lowest.clip(*reach), highest.clip(*reach)),
        buying=Terms(buying_cost, paid * (1 + buying_cost)),
        selling=Terms(selling_cost, received * (1 - selling_cost)),
        covariance=model.covariance,
        benchmark=model.benchmark.weights,
        tracking_error=math.sqrt(max(variance, 0)),
        in_industry=limits.in_industry,
        industries=Range(limits.industries.lowest, limits.industries.highest * after_costs),
    )


class _Lots:
    """Gives the optimiser's weights to the book, so that whole lots come as near as they can."""

    def __init__(self, book: Book, model: RiskModel, problem: Problem, weights: Floats) -> None:
        self.book, self.model, self.problem, self.weights = book, model, problem, weights
        self.value, self.smallest = book.value, book.tariff.least / DEAREST_FEE
        names, change = np.array(list(model.place)), weights - problem.held
        rank = book.selection.rank
        self.to_buy = sorted(names[change > DUST].tolist(), key=rank.__getitem__)
        self.to_sell = [name for name in names[change < -DUST].tolist() if name in rank]

    def trade(self) -> Floats:
        """Returns the weights after the orders."""
        book = self.book
        for name, reason in book.selection.leaving.items():
            if name in book.shares:
                book.sell_to(name, 0, reason)
        for name in self.to_sell:
            self._sell(name)
        worst_first = [name for name in reversed(book.selection.staying) if name in book.shares]
        book.raise_cash(worst_first, self._target)
        book.raise_cash(worst_first, lambda _: 0)
        # If the cash runs out, it should cost a small lot and not a large one.
        for name in sorted(self.to_buy, key=book.lot_worth, reverse=True):
            target = min(self._target(name), self._most(name))
            book.buy_to(name, target, self._reason(name), self.smallest)
        self._round_up()
        return self.model.array(book.weights() or {})

    def allowing_for_lots(self, reached: Floats) -> Problem:
        """The problem again, with the stocks that missed their targets most fixed at whole lots.

        The other stocks can then make up for them. If the lots passed the tracking error, its
        limit is also tightened by that much.
        """
        problem, names = self.problem, list(self.model.place)
        lowest, highest = (each.copy() for each in problem.stocks)
        gaps = abs(reached - self.weights) * (lowest < highest)
        large = max(WEIGHT_TOLERANCE / 2, LARGE_GAP * float(gaps.max()))
        for stock in np.flatnonzero(gaps > large):
            lowest[stock] = highest[stock] = self._in_whole_lots(names[stock])
        over = self.model.tracking_error(reached) - (self.book.rules.tracking_error or 0)
        tighter = max(problem.tracking_error - max(over, 0), 0)
        return replace(problem, stocks=Range(lowest, highest), tracking_error=tighter)

    def _in_whole_lots(self, name: str) -> float:
        """The weight that is nearest to the target, and within the stock's range if it can be."""
        stock, lot = self.model.place[name], lot_of(name)
        held, target = self.problem.held[stock], self.weights[stock]
        share = self.book.closes.prices[name] / self.value
        fewer = lot.within(abs(target - held) / share)
        sizes = np.array([fewer, max(fewer + lot.step, lot.least)])
        choices = (held + np.sign(target - held) * sizes * share).clip(min=0)
        lowest, highest = (each[stock] for each in self.problem.stocks)
        return float(min(choices, key=lambda w: (w > highest, w < lowest, abs(w - target))))

    def _sell(self, name: str) -> None:
        """To the nearest lot, unless that would leave the stock or its industry over a limit."""
        book, target = self.book, self._target(name)
        if book.worth(name) > self._most(name):
            book.sell_to(name, target, self._reason(name))
        elif target < DUST * self.value:
            book.sell_to(name, 0, self._reason(name))
        elif book.worth(name) - target >= self.smallest:
            book.sell_to(name, target + book.lot_worth(name) / 2, self._reason(name))

    def _round_up(self) -> None:
        """Purchases were rounded down. Adds a lot wherever that tracks the targets better."""
        book, covariance = self.book, self.model.covariance

        def lots_short(name: str) -> float:
            return (self._target(name) - book.worth(name)) / book.lot_worth(name)

        gap = self.model.array({n: book.worth(n) / self.value for n in book.shares}) - self.weights
        for name in sorted(self.to_buy, key=lots_short, reverse=True):
            target = book.worth(name) + book.lot_worth(name)
            new_gap = gap + self.model.array({name: book.lot_worth(name) / self.value})
            is_nearer = covariance.volatility(new_gap) < covariance.volatility(gap)
            smallest = 0 if name in book.trades else self.smallest
            fits = is_nearer and target <= self._most(name)
            if fits and book.buy_to(name, target, self._reason(name), smallest):
                gap = new_gap

    def _target(self, name: str) -> float:
        return float(self.weights[self.model.place[name]] * self.value)

    def _most(self, name: str) -> float:
        """What the stock may be worth, beside its industry's other stocks as they stand."""
        problem, stock, book = self.problem, self.model.place[name], self.book
        most = problem.stocks.highest[stock] * self.value
        for industry in np.flatnonzero(problem.in_industry[:, stock]):
            own = book.rules.industries[name]
            peers = (n for n in book.shares if n != name and book.rules.industries.get(n) == own)
            room = problem.industries.highest[industry] * self.value - sum(map(book.worth, peers))
            most = min(most, room)
        return float(most)

    def _reason(self, name: str) -> str:
        target = self.weights[self.model.place[name]]
        return f"rank {self.book.selection.rank[name]}: the target weight is {target:.2%}"
