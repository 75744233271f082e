"""The shipped China models, on real bars."""

import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from rankglu import Ranker
from rankglu.bundles.registry import ModelFolder
from rankglu.errors import DataError, InputError
from rankglu.features.cross_section import CrossSection
from rankglu.features.windows import Windows
from rankglu.market.history import read_history
from rankglu.pipeline import Pipeline
from rankglu.scoring.pools import FEWEST_STOCKS
from rankglu.scoring.tables import ARROW_STREAM
from rankglu_service.codecs.request import JSON, as_input
from support.markets import scores_of

DAY = date(2020, 6, 1)


@pytest.fixture(scope="module")
def blend():
    return Pipeline(device="cpu").scorer("csi300", "blend-2023-01")


@pytest.fixture(scope="module")
def old():
    return Pipeline(device="cpu").scorer("csi300", "2023-01")


def section_for(scorer, market, first=DAY, last=DAY):
    history = read_history(market, "csi300", scorer.spec, first, last)
    return Pipeline().features(scorer, history).cross_section(history.days.index(DAY))


@pytest.fixture(scope="module")
def whole(blend, real_market):
    return section_for(blend, real_market)


def agreement(*rankings):
    one, other = (pd.Series(scores_of(each)) for each in rankings)
    return one.corr(other, method="spearman")


def test_68_bars_give_what_a_longer_history_and_later_bars_give(blend, whole, real_market):
    within = section_for(blend, real_market, date(2020, 3, 2), date(2020, 6, 30))
    assert blend.spec.lead + 1 == 68
    assert blend.rank(within, DAY) == blend.rank(whole, DAY)
    assert blend.rank(whole, DAY).absent == []


def test_the_current_model_ranks_alike_from_260_bars_and_does_without_year_from_68(
    reference, real_market, tmp_path
):
    source, today = reference / "data/cn", real_market.calendar.rows(DAY, DAY).start
    bars = pd.concat(pd.read_parquet(source / f"bars/{year}.parquet") for year in (2019, 2020))

    def from_last(days):
        shutil.copytree(source / "instruments", tmp_path / f"{days}/instruments")
        first = real_market.calendar[today + 1 - days]
        kept = bars[pd.to_datetime(bars.date).dt.date.between(first, DAY)]
        kept.to_parquet(tmp_path / f"{days}/bars.parquet", index=False)
        return Ranker(tmp_path / str(days), settle_seconds=0).rank("csi300", DAY)

    whole, short = Ranker(source).rank("csi300", DAY), from_last(68)
    pd.testing.assert_frame_equal(from_last(260), whole, check_exact=True)
    assert (whole.attrs["absent"], short.attrs["absent"]) == ([], ["year"])
    assert short.set_index("instrument").score.corr(whole.set_index("instrument").score) > 0.7


def test_only_the_days_that_a_graph_reads_are_normalised(blend, old, whole):
    assert (blend.unread_days, old.unread_days) == (6, 0)
    _, inputs = blend.prepare(whole)
    assert not inputs["features"][:, :6].any()
    scores, of_all_days = (blend.session.run(x)["scores"] for x in (inputs, blend.inputs(whole)))
    np.testing.assert_array_equal(scores, of_all_days)


@pytest.mark.parametrize("normalized", [False, True])
def test_alpha158_and_the_market_state_are_enough(blend, old, whole, real_market, normalized):
    sent = section_for(old, real_market)  # with VWAP0, and normalised as the earlier model does
    values = old.inputs(sent) if normalized else sent.inputs
    body = CrossSection.from_request(sent.instruments, *values.values(), normalized=normalized)
    ranking = blend.rank(body, DAY, explain=True)
    assert ranking.absent == [*blend.spec.extras]
    assert agreement(ranking, blend.rank(replace(whole, extras={}), DAY)) > 0.999
    assert agreement(ranking, blend.rank(whole, DAY)) > 0.7
    assert np.std([row["gated"] for row in ranking.scores]) > 0
    assert len(ranking.market_gate) == 158


@pytest.mark.parametrize("version", ModelFolder().versions("csi300"))
@pytest.mark.parametrize(
    ("encode", "media_type"), [(Windows.to_json, JSON), (Windows.to_arrow, ARROW_STREAM)]
)
def test_a_body_with_bars_and_without_year_suits_every_shipped_model(
    blend, whole, version, encode, media_type
):
    """As a program sends it that was written for blend-2023-01."""
    scorer = Pipeline(device="cpu").scorer("csi300", version)
    body = encode(Windows.from_section(whole, blend.spec, DAY))
    sent = as_input(body, media_type, normalized=False).cross_section(scorer.spec)
    read = {name: whole.extras[name] for name in scorer.spec.extras if name != "year"}
    ranking = scorer.rank(sent, DAY)
    assert ranking.scores == scorer.rank(replace(whole, extras=read), DAY).scores
    assert ranking.absent == [name for name in scorer.spec.extras if name == "year"]


def test_a_list_without_a_model_is_ranked_by_csi800s(reference):
    frame = Ranker(reference / "data/cn").rank("csi500", DAY)
    assert (frame.attrs["universe"], frame.attrs["model"]["universe"]) == ("csi500", "csi800")
    assert 490 < len(frame) <= 500


def test_a_short_list_is_refused_unless_it_is_a_body(blend, whole):
    lent = blend.lent_to("mine")

    def first(count):
        return whole.without(dict.fromkeys(whole.instruments[count:], "left out"))

    assert len(lent.rank(first(FEWEST_STOCKS), DAY).scores) == FEWEST_STOCKS
    with pytest.raises(DataError, match=f"fewer than {FEWEST_STOCKS}"):
        lent.rank(first(FEWEST_STOCKS - 1), DAY)
    assert len(lent.rank(replace(first(3), source="request"), DAY).scores) == 3
    assert lent.identity != blend.identity


def test_a_borrowed_model_ranks_only_a_shares(blend, whole):
    with pytest.raises(InputError, match="not AAPL"):
        blend.lent_to("us").rank(replace(whole, instruments=("AAPL", *whole.instruments[1:])), DAY)
