import numpy as np
import pytest

from rankglu.errors import InputError, NotFoundError
from rankglu.risk import covariance
from rankglu.risk.model import MEMBERS, RiskData, TooFewBarsError
from rankglu.risk.statement import portfolio_risk
from rankglu.risk.stock import stock_exposures
from support import factor_market as true
from support.factor_market import DAYS, INDEX, NAMES, UNIVERSE, closes, market_of

TODAY = 300


def model_of(market=None, row=TODAY, **more):
    return RiskData(market or market_of(), UNIVERSE, NAMES, range(row, row + 1), **more).model(0)


def arrays(model):
    return np.column_stack([*model.covariance, model.benchmark.weights, model.styles])


def test_tracking_error_and_beta_are_near_the_true_ones():
    model, index, random = model_of(), true.index_weights(TODAY), np.random.default_rng(0)
    one_sector = true.SECTOR / true.SECTOR.sum()
    few = [np.bincount(random.choice(120, 10), minlength=120) / 10 for _ in range(20)]
    for weights in (one_sector, 0.5 * index, *few):
        active, risk = weights - index, portfolio_risk(model, weights, {})
        tracking_error = (active @ true.YEARLY_COVARIANCE @ active) ** 0.5
        assert 0.9 < risk["tracking_error"] / tracking_error < 1.3  # real markets need the margin
        with_index = true.YEARLY_COVARIANCE @ index
        assert risk["beta"] == pytest.approx(weights @ with_index / (index @ with_index), abs=0.1)


@pytest.mark.parametrize("universe", ["csi300", "csi500", "csi800"])
def test_the_components_of_real_indices_are_the_exact_ones(real_market, universe, monkeypatch):
    def compared(gram, count):
        exact, found = np.linalg.eigh(gram.astype(float))[1][:, -count:], largest(gram, count)
        gaps.append(np.linalg.norm(found - exact @ (exact.T @ found), 2))
        return found

    largest, gaps = covariance.largest_eigenvectors, []
    monkeypatch.setattr(covariance, "largest_eigenvectors", compared)
    for row in range(300, len(real_market.calendar), 400):
        RiskData(real_market, universe, [], range(row, row + 1)).model(0)
    assert max(gaps) < 0.001


def test_an_indexs_weights_are_found_from_its_bars():
    benchmark, index = model_of().benchmark, true.index_weights(TODAY)
    assert benchmark.name == INDEX
    assert abs(benchmark.weights - index).sum() < abs(1 / 120 - index).sum() / 3


def test_without_the_index_the_benchmark_is_the_members_mean():
    benchmark = model_of(market_of(members=NAMES[:100], with_index=False)).benchmark
    assert (benchmark.name, benchmark.weights.tolist()) == (MEMBERS, [0.01] * 100 + [0] * 20)


def test_later_bars_change_nothing():
    changed = closes()
    changed[:, TODAY + 1 :] *= np.linspace(0.5, 2, 120)[:, None]
    in_a_backtest = RiskData(market_of(changed), UNIVERSE, NAMES, range(TODAY - 9, 400)).model(9)
    on_the_evening = model_of(market_of(closes()[:, : TODAY + 1]))
    np.testing.assert_array_equal(arrays(in_a_backtest), arrays(on_the_evening))


def test_a_flagged_bar_is_no_return():
    wrong = closes()
    wrong[0, TODAY - 5] *= 10
    wrong[1, TODAY - 5 :] *= 10  # as when a factor resets
    model = model_of(market_of(wrong, [(0, TODAY - 5), (1, TODAY - 5)]))
    assert model.covariance.specific[:2] == pytest.approx(model_of().covariance.specific[:2], 0.05)


def test_a_holding_outside_the_universe_changes_no_members_risk():
    market, rows = market_of(members=NAMES[:100]), range(TODAY, TODAY + 1)
    alone, beside = (RiskData(market, UNIVERSE, n, rows).model(0) for n in (NAMES[:100], NAMES))
    np.testing.assert_allclose(arrays(alone), arrays(beside)[:100], atol=1e-5)


def test_a_stock_with_few_bars_is_not_taken_for_a_safe_one():
    close = closes()
    close[0] = np.where(np.arange(400) < TODAY - 3, np.nan, 20)
    specific = model_of(market_of(close)).covariance.specific
    assert specific[0] > np.median(specific)


def test_exposures_follow_their_definitions():
    size, volatility, momentum = model_of().styles.T
    moves = np.diff(np.log(closes()))
    assert np.corrcoef(size, np.log(true.AMOUNTS))[0, 1] > 0.99
    assert np.corrcoef(volatility, np.log(moves[:, TODAY - 60 : TODAY].std(axis=1)))[0, 1] > 0.99
    assert np.corrcoef(momentum, moves[:, TODAY - 250 : TODAY - 20].sum(axis=1))[0, 1] > 0.99
    assert (size.mean(), size.std()) == pytest.approx((0, 1), abs=0.02)

    market, day, largest = market_of(), DAYS[TODAY].item(), NAMES[true.AMOUNTS.argmax()]
    assert stock_exposures(market, UNIVERSE, largest[2:], day)["size"] > 1
    with pytest.raises(NotFoundError, match="no bars of SZ000001"):
        stock_exposures(market, UNIVERSE, "000001", day)


def test_one_wild_score_does_not_flatten_the_others():
    scores = np.r_[1e9, np.linspace(1, -1, 119)]
    assert model_of().scored(NAMES, scores).scores[1:].std() > 0.8


def test_given_weights_move_with_prices_and_later_ones_are_not_read():
    def on(column):
        return dict(zip(NAMES, true.index_weights(column), strict=True))

    table = {DAYS[TODAY - 15].item(): on(TODAY - 15), DAYS[TODAY + 1].item(): {NAMES[0]: 1.0}}
    weights = model_of(index_weights=table).benchmark.weights
    assert weights == pytest.approx(true.index_weights(TODAY), abs=1e-6)
    with pytest.raises(InputError, match="later weights would show the future"):
        model_of(row=TODAY - 16, index_weights=table)
    with pytest.raises(InputError, match="over a year old"):
        model_of(index_weights={DAYS[10].item(): on(10)})
    with pytest.raises(InputError, match="only 0% of the index weights"):
        model_of(index_weights={DAYS[TODAY].item(): {"SZ000001": 1.0}})


def test_a_short_history_is_refused_with_its_length():
    assert model_of(row=67).tracking_error(np.eye(120)[0]) > 0.1
    with pytest.raises(TooFewBarsError, match="have 30"):
        model_of(row=30)
