"""The pipeline's steps, each on the right thread, with the cache between them."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import NamedTuple

from blake3 import blake3

from rankglu.features.cross_section import CrossSection
from rankglu.features.spec import FeatureSpec
from rankglu.market.calendar import require_trading_day
from rankglu.market.history import History, files_version, read_history
from rankglu.market.market import Market
from rankglu.pipeline import Pipeline
from rankglu.record.gate import Draft
from rankglu.record.publication import Publication
from rankglu.scoring.scorer import Scorer
from rankglu_service.engine.cache import Cache
from rankglu_service.engine.model_pool import ModelPool
from rankglu_service.engine.queue import Queue
from rankglu_service.observability.metrics import SHADOW_FAILURES
from rankglu_service.observability.tracing import stage

QUESTIONS_KEPT = 1024


class Input(NamedTuple):
    """A request's body. Its digest is enough to look in the cache, so decoding waits for a miss."""

    digest: str
    cross_section: Callable[[FeatureSpec], CrossSection]


@dataclass(frozen=True)
class Engine:
    """Where `sent` is None, the input is the service's own market data."""

    pipeline: Pipeline
    models: ModelPool
    cache: Cache
    queue: Queue
    # Earlier questions about the service's own data. Their answers are likely to be in the cache.
    _asked: set[tuple[str, date]] = field(default_factory=set)

    async def rank(
        self, universe: str, day: date, model: str | None, sent: Input | None, explain: bool
    ) -> tuple[bytes, bool]:
        """The whole ranking as JSON, and whether it came from the cache."""
        scorer = await self.scorer(universe, model)

        def score(section: CrossSection) -> bytes:
            with stage("normalise"):
                prepared = scorer.prepare(section)
            with stage("inference"):
                ranking = scorer.score(*prepared, day, explain=explain)
            with stage("encode"):
                return ranking.to_json()

        if sent:
            version, history = sent.digest, None
        else:
            version, history = await self.queue.wait_on(partial(self._look_at_files, scorer, day))
        key = blake3(f"{scorer.identity} {day} {explain} {version}".encode()).hexdigest()
        compute = partial(self._compute, score, scorer, day, sent or history)
        return await self.cache.fetch(key, compute)

    async def publish(
        self, universe: str, day: date, model: str | None, sent: Input | None, supersede: bool
    ) -> tuple[Publication, bool, Draft]:
        """Always computed again: nothing from the cache enters the record."""
        pipeline = self.pipeline
        # With no input at all it is the example in /docs, and not an attempt at the evening.
        with pipeline.attempt(universe, day) if sent or pipeline.feed else nullcontext():
            scorer = await self.scorer(universe, model)
            draft = await self._compute(partial(pipeline.draft, scorer, day=day), scorer, day, sent)
            with stage("publish"):
                commit = partial(pipeline.commit, draft, supersede=supersede)
                return *await self.queue.wait_on(commit), draft

    async def scorer(self, universe: str, version: str | None) -> Scorer:
        """The current model is at hand; another version may need the disk."""
        current = self.models.current_of(universe)
        if version in (None, current.model.version):
            return current
        return await self.queue.wait_on(partial(self.pipeline.scorer, universe, version))

    def shadow(self, published: Draft) -> None:
        if not self.pipeline.shadow(published):
            SHADOW_FAILURES.labels(published.ranking.universe).inc()

    async def _compute[T](
        self,
        use: Callable[[CrossSection], T],
        scorer: Scorer,
        day: date,
        given: Input | History | None,
    ) -> T:
        """Makes the day's cross-section and calls `use` on it, as one job for a worker."""
        if isinstance(given, Input):
            return await self.queue.compute(lambda: use(self._decode(given, scorer, day)))
        history = given or await self.queue.wait_on(partial(self._read, scorer, day))
        return await self.queue.compute(lambda: use(self._features(scorer, history)))

    def _decode(self, sent: Input, scorer: Scorer, day: date) -> CrossSection:
        """Refuses a closed day. The instruments tell which exchange's holidays apply."""
        section, feed = sent.cross_section(scorer.spec), self.pipeline.feed
        require_trading_day(day, feed.last_calendar if feed else None, section.instruments)
        return section

    def _look_at_files(self, scorer: Scorer, day: date) -> tuple[str, History | None]:
        """The version of the day's files and, for a new question, its bars from the same look.

        The version comes first, so bars are never older than the version in their cache key.
        """
        feed, question = self.pipeline.market, (scorer.identity, day)
        universe, spec = scorer.universe, scorer.spec

        def version(market: Market) -> str:
            own_table = spec.own.table if spec.own else None
            return files_version(market, universe, day, spec.indices, own_table)

        if question in self._asked:
            with stage("files"):
                return feed.peek(version), None
        if len(self._asked) >= QUESTIONS_KEPT:
            self._asked.clear()
        self._asked.add(question)
        read = partial(read_history, universe=universe, needs=spec, start=day, end=day)
        with stage("read"):
            return feed.read(lambda market: (version(market), read(market)))

    def _read(self, scorer: Scorer, day: date) -> History:
        with stage("read"):
            return self.pipeline.read(scorer, (day, day))

    def _features(self, scorer: Scorer, history: History) -> CrossSection:
        with stage("features"):
            return self.pipeline.features(scorer, history).cross_section(0)
