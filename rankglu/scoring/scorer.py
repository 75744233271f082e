"""From a cross-section to a ranking. Every interface scores through this one class."""

import copy
import hashlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np

from rankglu.bundles.manifest import TOLERANCE, graph_inputs, probe_input
from rankglu.bundles.registry import Bundle
from rankglu.bundles.runtime import Device, Session
from rankglu.errors import BundleError, DeviceError, InputError, some_of
from rankglu.features.cross_section import CrossSection
from rankglu.features.families import FEATURES
from rankglu.features.panel import Panel
from rankglu.features.probe_data import probe_section
from rankglu.market.instruments import canonical
from rankglu.scoring.pools import require_pool
from rankglu.scoring.ranking import ModelInUse, Ranking, Score
from rankglu.scoring.statistics import csnorm, spread
from rankglu.system.arrays import Inputs
from rankglu.system.cores import side_by_side

FEWEST_TO_PROBE = 4  # stocks; two standardised scores are always 1 and -1


class Scorer:
    """A loaded model. Raises BundleError unless it gives the probe's scores on this device."""

    def __init__(self, bundle: Bundle, device: Device = "auto") -> None:
        self.universe, self.manifest = bundle.universe, bundle.manifest
        self.spec, self.name = bundle.manifest.features, f"{bundle.universe}/{bundle.version}"
        listed = self.manifest.instruments or ()
        self._listed = frozenset([*listed, *map(canonical, listed)])
        self._require_same_families()
        probe = self.manifest.probe
        probe_day = probe_section(self.spec, probe.seed, self.manifest.instruments)
        from_bars = self.manifest.format > 1
        try:
            self.session = Session(bundle.graph, device, self.sample)
            replayed = self.session.run(
                self.inputs(probe_day) if from_bars else self.sample(len(probe.scores))
            )
        except DeviceError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise BundleError(f"{self.name} does not run: {str(error)[:200]}") from None
        if len(replayed["scores"]) != len(probe.scores) or not np.allclose(
            replayed["scores"], probe.scores, rtol=0, atol=TOLERANCE
        ):
            raise BundleError(
                f"{self.name} does not reproduce its own scores on {self.session.provider}. "
                "Copy the bundle again, use the release that trained it, or try --device cpu."
            )
        self.model = ModelInUse(
            version=bundle.version, sha256=self.manifest.digest(), provider=self.session.provider
        )
        self.unread_days = self._count_unread_days()
        self._features_sha256 = probe_day.sha256()  # changes with the features' code

    @cached_property
    def identity(self) -> str:
        """A hash of everything in the model that affects a reply. It is part of cache keys."""
        parts = self.universe, self.model, self.manifest.model_dump_json(), self._features_sha256
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @property
    def lender(self) -> str | None:
        """The universe whose model this is, if it ranks another."""
        return self.model.universe

    def lent_to(self, universe: str) -> Self:
        """The same loaded model, for a list of A-shares that has none of its own."""
        lent = copy.copy(self)
        vars(lent).pop("identity", None)
        lent.universe = universe
        lent.model = self.model.model_copy(update={"universe": self.universe})
        return lent

    def sample(self, stocks: int) -> Inputs:
        return probe_input(self.spec, stocks, self.manifest.probe.seed, self.manifest.instruments)

    def inputs(self, section: CrossSection, unread_days: int = 0) -> Inputs:
        normalizers, listed = self.manifest.normalizers, self.manifest.instruments
        return graph_inputs(section, self.spec, normalizers, listed, unread_days)

    def absent(self, section: CrossSection) -> list[str]:
        """The families that the model reads and the section has no value of."""
        given = section.inputs
        return [
            name
            for name in self.spec.families
            if name != self.spec.set and (name not in given or np.isnan(given[name]).all())
        ]

    def prepare(self, section: CrossSection) -> tuple[CrossSection, Inputs]:
        """The stocks that the model can score, and the graph's inputs for them."""
        if self.lender:
            require_pool(section, self.universe, self.lender)
        if lacking := [
            *{*self.spec.families} - {self.spec.set, *self.spec.optional, *section.inputs}
        ]:
            raise InputError(
                f"{self.name} cannot do without {some_of(sorted(lacking))}. "
                "Send it, in the form that /v1/models gives, or choose another model."
            )
        section = section.only(self._listed) if self._listed else section
        section = self.spec.own.screened(section) if self.spec.own else section
        return section, self.inputs(section, self.unread_days)

    def rank(self, section: CrossSection, day: date, *, explain: bool = False) -> Ranking:
        return self.score(*self.prepare(section), day, explain=explain)

    def score(
        self, section: CrossSection, inputs: Inputs, day: date, *, explain: bool = False
    ) -> Ranking:
        if explain and "linear_part" not in self.session.outputs:
            raise InputError(f"{self.name} has no GLU head to explain. Leave out explain.")
        outputs = self.session.run(inputs)
        if not np.isfinite(outputs["scores"]).all():
            raise BundleError(f"{self.name} gave a score that is not a number. Use another model.")
        scores = csnorm(outputs["scores"])
        order = np.argsort(-scores, kind="stable")  # the instruments are sorted, so ties are too
        best_first = zip(order.tolist(), scores[order].tolist(), strict=True)
        rows: list[Score] = [
            {"instrument": section.instruments[stock], "score": score, "rank": rank}
            for rank, (stock, score) in enumerate(best_first, start=1)
        ]
        gate = None
        if explain:
            linear = outputs["linear_part"].astype(np.float64)
            linear = (linear - linear.mean()) / spread(outputs["scores"])
            for row, part in zip(rows, linear[order].tolist(), strict=True):
                row["linear"], row["gated"] = part, row["score"] - part
            if "market_gate" in outputs:
                gate = dict(zip(self.spec.names, outputs["market_gate"].tolist(), strict=True))
        return Ranking.model_construct(
            universe=self.universe,
            date=day,
            source=section.source,
            model=self.model,
            input_sha256=section.sha256(),
            in_sample=day <= self.manifest.dates.last_label_day,
            scores=rows,
            skipped=[{"instrument": name, "reason": reason} for name, reason in section.skipped],
            absent=self.absent(section),
            market_gate=gate,
        )

    def rank_days(self, panel: Panel, days: Sequence[int]) -> Iterator[Ranking]:
        """In order, several at a time."""

        def rank(day: int) -> Ranking:
            return self.rank(panel.cross_section(day), panel.history.days[day])

        with ThreadPoolExecutor(side_by_side()) as pool:
            yield from pool.map(rank, days)

    def _count_unread_days(self) -> int:
        """How many of a window's oldest days the graph ignores: NaN there changes no score."""
        inputs = self.sample(FEWEST_TO_PROBE)
        scores = self.session.run(inputs)["scores"]

        def reads_any_of_first(days: int) -> bool:
            blanked = inputs[FEATURES].copy()
            blanked[:, :days] = np.nan
            return not np.array_equal(
                self.session.run(inputs | {FEATURES: blanked})["scores"], scores
            )

        return bisect_left(range(1, self.spec.window), True, key=reads_any_of_first)

    def _require_same_families(self) -> None:
        for name, version in self.spec.families.items():
            if (trained := self.manifest.families.get(name, 1)) != version:
                raise BundleError(
                    f"{self.name} was trained on version {trained} of {name}, and this release "
                    f"computes version {version}. Use the release that trained it, or train again."
                )
