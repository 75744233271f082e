import json
import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scipy import stats

from rankglu import Ranker
from rankglu.errors import DataError, InputError
from rankglu.evaluation import top_five
from rankglu.evaluation.statistics import mean_of
from rankglu.evaluation.trading import yearly
from rankglu.risk.covariance import YEAR
from support import markets
from support.markets import DAYS, LAST, UNIVERSE
from support.processes import program, rankglu, succeeds

START = date(2022, 10, 10)


@pytest.fixture(scope="module")
def evaluated(data, trained_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    where = {
        "data": data,
        "universe": "pool40",
        "models": trained_models,
        "start": START,
        "end": LAST,
    }
    files = {"out": "f.json", "report": "r.html", "holdings_out": "held.csv"}
    done = rankglu("evaluate", **where, baselines=True, **{k: folder / f for k, f in files.items()})
    assert done.returncode == 0, done.stderr
    return done, json.loads((folder / "f.json").read_text()), folder / "r.html"


def test_a_days_figures_follow_their_definitions(evaluated, scorer, data, bars):
    _, figures, _ = evaluated
    close, row = bars.pivot(index="date", columns="instrument", values="close"), DAYS.index(START)
    day = pd.DataFrame({"score": markets.scores_of(markets.ranking(scorer, data, START))})
    day["label"], day["next"] = (
        close.iloc[row + 5] / close.iloc[row + 1] - 1,
        close.iloc[row + 1] / close.iloc[row] - 1,
    )
    known, found = day.dropna(), figures["days"][str(START)]
    assert found["ic"] == pytest.approx(stats.pearsonr(known.score, known.label)[0], abs=1e-5)
    assert found["rank_ic"] == pytest.approx(stats.spearmanr(known.score, known.label)[0])
    assert found["top_five"] == pytest.approx(day["next"].head(5).fillna(0).mean(), abs=1e-6)
    best = day.label[day.score > day.score.quantile(0.8)]
    assert found["Q5"] == pytest.approx(best.mean() - day.label.mean(), abs=1e-6)


def test_the_summary_stands_beside_baselines_costs_and_chance(evaluated):
    done, figures, _ = evaluated
    ic, overall = pd.DataFrame(figures["days"]).loc["ic"], figures["overall"]["pool40/v1"]
    assert len(ic) == len(DAYS) - DAYS.index(START) - 5
    assert (overall["IC"], overall["ICIR"]) == pytest.approx(
        (ic.mean(), ic.mean() / ic.std(ddof=0))
    )
    assert f"{overall['IC']:.4f}" in done.stdout
    assert "lightgbm learned nothing" in done.stderr
    assert list(figures["overall"]) == ["pool40/v1", "ridge"]
    paid, free = (
        figures["backtest"][f"pool40/v1, {k}"]["excess_return"] for k in ("with costs", "without")
    )
    assert paid < free
    chance = figures["top_five"]
    gap = chance["random picks, mean"]["return"] - chance["holding everything"]["return"]
    assert abs(gap) < chance["random picks, spread"]["return"] / 5


def test_a_wider_band_trades_less_and_what_was_held_is_written(evaluated):
    _, figures, report = evaluated
    bands, rule = pd.DataFrame(figures["bands"]).T, figures["portfolios"]["pool40/v1, holding rule"]
    assert bands["turnover"].iloc[0] > 3 * bands["turnover"].iloc[-1]
    assert rule in figures["bands"].values()
    assert rule["before_costs"] > rule["excess_return"] > rule["costs_2x"] > rule["costs_4x"]
    held = pd.read_csv(report.with_name("held.csv"))
    invested = held.groupby("date").weight.sum()
    assert list(held) == ["date", "instrument", "weight"]
    assert list(invested.index) == [str(day) for day in DAYS[DAYS.index(START) + 1 :]]
    assert (invested.median() > 0.95, invested.max() <= 1) == (True, True)


def test_it_opens_with_the_conclusion_and_prints_no_top_five_for_a_shares(evaluated):
    done, figures, _ = evaluated
    opening = " ".join(done.stdout.split("\n\n")[1].split())
    rule, value = figures["portfolios"]["pool40/v1, holding rule"], pd.DataFrame(figures["value"]).T
    fall = (value.account / value.account.cummax() - 1).min()
    assert (value.account.iloc[-1] / 1e7 - 1, fall) == pytest.approx(
        (rule["account_return"], rule["worst_fall"])
    )
    for fact in (
        f"{rule['excess_return']:+.1%} a year (95% interval {rule['excess_low']:+.1%} to",
        f"returned {rule['account_return']:+.1%}, and its worst fall was {-fall:.1%}",
        "The edge after costs cannot be told from zero",
    ):
        assert fact in opening
    assert "Top 5" not in done.stdout
    old_keys = {"title", "method", "overall", "years", "quintiles", "portfolios", "bands"}
    assert old_keys | {"backtest", "top_five", "days"} < figures.keys()


def test_top_five_is_shown_for_its_own_market_with_a_warning(reference):
    period = "2017-10-02", "2017-11-30"
    result = Ranker(reference / "data/us").evaluate("nasdaq", *period, backtest=False)
    assert "Top 5, from the close to the next close. It has no costs and cannot be" in str(result)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_stands_alone_in_a_browser(evaluated, width):
    path, requested = program("chromium", "chromium-browser", "google-chrome"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        page = browser.new_page(viewport={"width": width, "height": 800}, is_mobile=width < 500)
        page.on("request", lambda request: requested.append(request.url))
        page.goto(evaluated[2].as_uri())
        widths = page.eval_on_selector_all("img", "images => images.map(each => each.naturalWidth)")
        assert [each > 300 for each in widths] == [True] * 8
        assert page.evaluate("document.documentElement.scrollWidth") == width
        picture, legend = (page.locator(each).first.bounding_box() for each in ("img", ".legend"))
        assert legend["y"] >= picture["y"] + picture["height"]
        text, headings = page.inner_text("body"), page.locator("thead th").all_inner_texts()
    assert {"Drawdown of excess", "At 2x costs", "At 4x costs", "Worst fall"} <= set(headings)
    assert not [each for each in headings if "_" in each]
    assert text.index("After costs") < text.index("By year") < text.index("Method")
    for fact in ("t+1 to the close of t+5", "commission of 0.050%", "to rank 24 (this run)"):
        assert fact in text
    assert requested == [evaluated[2].as_uri()]


@pytest.fixture(scope="module")
def ranker(data, trained_models):
    return Ranker(data, trained_models, settle_seconds=0)


def test_training_days_and_unlabelled_days_are_no_test(ranker):
    with pytest.raises(InputError, match="those are training days"):
        ranker.evaluate(UNIVERSE, markets.TRAINED_TO, LAST)
    with pytest.raises(DataError, match="has labels yet"):
        ranker.evaluate(UNIVERSE, DAYS[-3], LAST)
    assert ranker.evaluate(UNIVERSE, backtest=False).days.index[0].date() == date(2022, 9, 1)


WITHOUT_TRAINING = """
import sys
for name in ("torch", "qlib", "scipy", "lightgbm", "rankglu_training"):
    sys.modules[name] = None
from rankglu.cli import main
main()
"""


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
def test_written_scores_give_the_models_figures_without_torch_or_qlib(
    ranker, data, trained_models, tmp_path, suffix
):
    where = {"data": data, "universe": UNIVERSE}
    scores, out = tmp_path / f"scores.{suffix}", tmp_path / "figures.json"
    succeeds("rank", **where, models=trained_models, start=START, end=LAST, out=scores)
    options = where | {"scores": scores, "out": out, "report": tmp_path / "report.html"}
    words = [f"--{name}={value}" for name, value in options.items()]
    command = [sys.executable, "-c", WITHOUT_TRAINING, "evaluate", *words]
    assert "We cannot know" in subprocess.check_output(command, text=True)
    ours = json.loads(out.read_text().replace(str(scores), "pool40/v1"))
    assert ours | {"method": []} == ranker.evaluate(UNIVERSE, START, LAST).figures() | {
        "method": []
    }


def test_several_models_are_compared_on_the_same_days(data, trained_models, tmp_path):
    period = f"--start={START}", f"--end={LAST}", "--model=v1", "--model=v2"
    where = {"data": data, "models": trained_models, "universe": UNIVERSE}
    succeeds("evaluate", *period, **where, out=tmp_path / "figures.json")
    figures = json.loads((tmp_path / "figures.json").read_text())
    first, second = (figures["overall"][f"pool40/{version}"]["IC"] for version in ("v1", "v2"))
    gain = figures["comparison"]["pool40/v2"]
    assert gain["low"] < gain["IC"] == pytest.approx(second - first)
    assert (gain["IC_p"] < 0.05) == (gain["low"] * gain["high"] > 0)


def test_baselines_on_a_short_folder_ask_for_the_training_years(tmp_path, bars, trained_models):
    data = markets.write_tables(tmp_path, bars[bars.date >= DAYS[-90]])
    where = {"data": data, "models": trained_models, "universe": UNIVERSE}
    done = rankglu("evaluate", **where, start=DAYS[-20], end=LAST, baselines=True)
    assert "Add the bars of those years" in done.stderr


@pytest.mark.parametrize(("days", "overlap"), [(60, 1), (238, 1), (730, 1), (238, 4), (730, 4)])
def test_intervals_cover_the_truth_95_times_in_100(days, overlap):
    """With fat tails and spells of high volatility, and with labels that overlap."""
    random = np.random.default_rng(days + overlap)
    volatility = np.exp(random.normal(0, 0.3, (2000, days // 20 + 2))).repeat(20, axis=1)
    noise = random.standard_t(5, volatility.shape) * volatility * 0.01
    samples = 0.0005 + sum(noise[:, lag : lag + days] for lag in range(overlap))
    means = [yearly(x) if overlap == 1 else mean_of(x * YEAR, overlap) for x in samples]
    assert 0.93 < np.mean([each.low < 0.0005 * YEAR < each.high for each in means]) < 0.97


def test_random_picks_are_distinct_and_even():
    picks = top_five.random_picks(np.arange(8.0), np.random.default_rng(0)).astype(int)
    assert {len(set(each)) for each in picks.tolist()} == {5}
    assert np.bincount(picks.ravel()) / len(picks) == pytest.approx([5 / 8] * 8, abs=0.05)


def test_ndcg_and_sharpe():
    returns = np.array([0.03, -0.02, 0.01, 0.0, 0.02, np.nan, 0.04])

    def ndcg(scores):
        return top_five.ndcg(top_five.picked_returns(scores, returns), returns)

    assert ndcg(np.nan_to_num(returns)) == pytest.approx(1)
    ideal = 0.04 + 0.03 / np.log2(3) + 0.02 / 2 + 0.01 / np.log2(5)
    assert ndcg(-np.arange(7.0)) == pytest.approx((0.03 + 0.01 / 2 + 0.02 / np.log2(6)) / ideal)
    assert top_five.sharpe(np.array([0.02, 0.0])) == pytest.approx(15.87, abs=0.01)
