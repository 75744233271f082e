"""The steps from bars to a published ranking, shared by `Ranker`, the commands and the service.

files --read--> History --features--> CrossSection --score--> Ranking --publish--> record
                                                     Ranking + holdings --> orders
"""

import datetime
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from threading import Condition
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from rankglu.bundles.registry import ModelFolder
from rankglu.bundles.runtime import Device
from rankglu.errors import ConflictError, InputError, NotFoundError, RankGLUError
from rankglu.features.cross_section import CrossSection
from rankglu.features.panel import Panel
from rankglu.ingest.folder import DataFolder
from rankglu.ingest.live import LiveFolder
from rankglu.market.calendar import Period
from rankglu.market.exchange import INDICES, Exchange, exchange_of, index_size
from rankglu.market.feed import MarketFeed
from rankglu.market.history import History, newest_day, read_history
from rankglu.market.market import Market
from rankglu.market.whole_market import ALL
from rankglu.quality.verdict import Verdict
from rankglu.record import gate, shadow
from rankglu.record.drift import Drift
from rankglu.record.gate import Draft
from rankglu.record.publication import Publication
from rankglu.record.refusals import noting_refusal
from rankglu.record.store import Clock, PublishedRankings, system_clock
from rankglu.scoring.periods import rank_in_parts
from rankglu.scoring.pools import LENDER
from rankglu.scoring.ranking import Ranking
from rankglu.scoring.scorer import Scorer

if TYPE_CHECKING:
    from rankglu.portfolio.orders import OrderList
    from rankglu.portfolio.rules import Account

logger = logging.getLogger(__name__)

MODELS_KEPT = 4


class Pipeline:
    """Takes the same arguments as `Ranker`. Its members are internal, and may change."""

    def __init__(
        self,
        data: str | Path | None = None,
        models: str | Path | None = None,
        rankings: str | Path | None = None,
        *,
        device: Device = "auto",
        encoding: str | None = None,
        settle_seconds: float = 1.0,
        clock: Clock = system_clock,
    ) -> None:
        folder = DataFolder(Path(data).expanduser(), encoding) if data else None
        self.feed: MarketFeed | None = LiveFolder(folder, settle_seconds) if folder else None
        self.models = ModelFolder(Path(models).expanduser() if models else None)
        self.device, self.clock = device, clock
        self.store = PublishedRankings(Path(rankings).expanduser(), clock) if rankings else None
        # Callers that want a model while it loads wait for that one copy.
        self._load = cached(LRUCache(MODELS_KEPT), condition=Condition())(
            lambda universe, version, _: Scorer(self.models.load(universe, version), device)
        )

    # Whole runs, for one day or a period.

    def rank_period(
        self, universe: str, period: Period | None, model: str | None = None
    ) -> Iterator[Ranking]:
        scorer = self.scorer(universe, model)
        history = _screened(self.read(scorer, period))
        return rank_in_parts(scorer, history, range(len(history.days)))

    def publish_period(
        self,
        universe: str,
        period: Period | None,
        model: str | None = None,
        *,
        supersede: bool = False,
        rehearse: Callable[[Iterator[Ranking]], None] | None = None,
    ) -> list[Publication]:
        """Publishes every day that it can, and then raises if any was refused.

        `rehearse` is given the rankings first. If it raises, nothing is published.
        """
        with self.attempt(universe, period[1] if period else None):
            scorer = self.scorer(universe, model)
            panel = self.features(scorer, self.read(scorer, period))
            days, refused, published = panel.history.days, {}, []
            if rehearse:
                rehearse(scorer.rank_days(panel, range(len(days))))
        for number, day in enumerate(days):
            try:
                with self.attempt(universe, day):
                    draft = self.draft(scorer, panel.cross_section(number), day)
                    publication, _ = self.commit(draft, supersede=supersede)
            except (ConflictError, InputError) as refusal:
                refused[day] = refusal.with_traceback(None)
            else:
                self.shadow(draft)
                published.append(publication)
        gate.require_none_refused(refused, len(days))
        return published

    # The steps, in order. The service takes them one by one, to cache and queue between them.

    def scorer(self, universe: str, version: str | None = None) -> Scorer:
        """An index or a list in the data that has no model of its own borrows one."""
        universe, trained = self.spelled(universe), self.models.universes()
        if universe not in trained and LENDER in trained and self._can_borrow(universe):
            return self.scorer(LENDER, version).lent_to(universe)
        version = version or self.models.current(universe)
        return self._load(universe, version, self.models.written_at(universe, version))

    def read(self, scorer: Scorer, period: Period | None) -> History:
        def bars_behind(market: Market) -> History:
            start, end = period or 2 * (newest_day(market, scorer.universe),)
            return read_history(market, scorer.universe, scorer.spec, start, end)

        return self.market.read(bars_behind)

    def features(self, scorer: Scorer, history: History) -> Panel:
        return Panel.compute(_screened(history), scorer.spec)

    def draft(self, scorer: Scorer, section: CrossSection, day: datetime.date) -> Draft:
        section, inputs = scorer.prepare(section)
        drift = Drift.measure(section.features, inputs["features"], scorer.spec.names)
        return Draft(scorer.score(section, inputs, day), drift, scorer, section)

    def commit(
        self,
        draft: Draft,
        *,
        supersede: bool = False,
        also_require: Callable[[Publication], None] | None = None,
    ) -> tuple[Publication, bool]:
        """Publish a draft. Returns the date's newest revision, and whether this call added it."""
        record, is_new = gate.publish(
            self.record, draft, self.feed, supersede=supersede, also_require=also_require
        )
        state = "Published" if is_new else "Already published"
        facts = record.universe, record.date, record.revision, record.kind
        logger.info("%s: %s on %s, revision %d, %s.", state, *facts)
        return record, is_new

    def shadow(self, published: Draft) -> bool:
        """Ranks the same day with the challenger, if there is one. Returns False if that failed."""
        universe, day = published.ranking.universe, published.ranking.date
        try:
            if version := self.models.pointer(universe, "challenger"):
                challenger, section = self.scorer(universe, version), published.section
                shadow.require_comparable(challenger, self.scorer(universe))
                if not shadow.can_read(challenger, published):
                    history = self.read(challenger, (day, day))
                    section = self.features(challenger, history).cross_section(0)
                shadow.keep(self.record, self.draft(challenger, section, day))
        except (RankGLUError, OSError) as error:
            logger.error("The challenger of %s was not scored. %s", universe, error)
            return False
        return True

    def to_trade(
        self, universe: str, day: datetime.date | None, model: str | None, scores: object = None
    ) -> Ranking:
        """With a record at hand, what it holds for that day: never a fresh or an older ranking."""
        if self.store and model:
            raise InputError("Orders follow the published ranking. Leave out the model.")
        if model and scores is not None:
            raise InputError("Give a model or scores, not both.")
        day = day or self.newest_day(universe)
        if day and scores is not None:
            from rankglu.evaluation.outside import as_ranking
            from rankglu.evaluation.scores import read_scores

            table, name = read_scores(scores), self.spelled(universe)
            return self.market.read(lambda market: as_ranking(table, market, name, day))
        if self.store:
            return self.store.read(self.store.find(self.spelled(universe), day, None))
        (ranking,) = self.rank_period(universe, (day, day) if day else None, model)
        return ranking

    def newest_day(self, universe: str) -> datetime.date | None:
        """The date of orders for which none is named. Raises DataError if it is not the latest."""
        from rankglu.portfolio.orders import require_latest

        def in_data(market: Market) -> tuple[datetime.date, str, Exchange]:
            return newest_day(market, universe), market.origin, market.membership(universe).exchange

        if self.feed:
            day, source, exchange = self.feed.read(in_data)
        elif self.store:
            newest = self.store.read(self.store.find(self.spelled(universe), None, None))
            names = [row["instrument"] for row in newest.scores]
            day, source, exchange = newest.date, newest.source, exchange_of(names)
        else:
            return None
        if source != "demo":
            require_latest(day, exchange, self.store.clock() if self.store else self.clock())
        return day

    def order_list(
        self, ranking: Ranking | Callable[[], Ranking], account: Account, same_look: bool = False
    ) -> OrderList:
        """A ranking that is still to be made is read from the same files as the prices.

        `same_look` is for a ranking that was made from those files a moment ago.
        """
        from rankglu.portfolio.orders import list_orders
        from rankglu.portfolio.prices_and_risk import closes_for

        def from_market(market: Market | None) -> OrderList:
            made = ranking if isinstance(ranking, Ranking) else ranking()
            return list_orders(made, closes_for(market, made, account) if market else None, account)

        return self.feed.read(from_market, same_look=same_look) if self.feed else from_market(None)

    # What the steps share.

    @property
    def record(self) -> PublishedRankings:
        if self.store is None:
            raise NotFoundError("Published rankings need --rankings, a folder to keep them in.")
        return self.store

    @property
    def market(self) -> MarketFeed:
        if self.feed is None:
            raise InputError("There is no market data. Give --data, or send the day's features.")
        return self.feed

    def attempt(self, universe: str, day: datetime.date | None) -> AbstractContextManager[None]:
        """Saves any error in the block as the day's refusal, for the page and the alerts."""
        return noting_refusal(self.record, self.spelled(universe), day)

    def spelled(self, universe: str, in_data: Collection[str] | None = None) -> str:
        """The universe's name in the models, the data or the record, so CSI300 is csi300.

        `in_data` are the data's universes, from a caller that must not wait for the data.
        """
        if known := _in_any_case(universe, [*self.models.universes(), ALL, *INDICES]):
            return known
        if in_data is None and self.feed:
            with suppress(RankGLUError):  # whoever reads the data next gets the error
                in_data = self.feed.peek(lambda market: market.universes)
        published = sorted(path.name for path in self.store.folder.glob("*")) if self.store else []
        return _in_any_case(universe, [*(in_data or ()), *published]) or universe

    def _can_borrow(self, universe: str) -> bool:
        """Raises NotFoundError, which says how to get the list, if the data lacks it."""
        if index_size(universe) or universe == ALL:
            return True
        return bool(self.feed and self.feed.read(lambda market: market.universe_named(universe)))


def _in_any_case(name: str, known: Sequence[str]) -> str | None:
    """The known name that equals `name`, or else the first that differs only in capitals."""
    alike = (each for each in known if each.lower() == name.lower())
    return name if name in known else next(alike, None)


def _screened(history: History) -> History:
    """A faulty stock is skipped, with its reason. A faulty market is refused."""
    verdict = Verdict(history)
    verdict.require_sound()
    return verdict.screened
