"""The service's own bars: opened without holding up the start, and read only when they must be."""

import os
import threading
from functools import partial

import httpx
import numpy as np
import pytest

from rankglu.bundles.registry import SHIPPED
from rankglu.errors import DataError
from rankglu.ingest.folder import DataFolder
from rankglu.market.history import files_version
from rankglu.market.stored_bars import StoredBars
from rankglu.pipeline import Pipeline
from support import markets
from support.browser import serving
from support.markets import LAST, STOCKS, UNIVERSE, scores_of
from support.processes import wait_until

RANK = f"/v1/rank?universe={UNIVERSE}&date={LAST}"


@pytest.mark.parametrize("write", [markets.write_tables, markets.write_qlib])
def test_a_repeated_question_reads_no_bars_and_is_never_stale(
    tmp_path, bars, trained_models, monkeypatch, write
):
    pipeline, asked = Pipeline(write(tmp_path, bars), trained_models, settle_seconds=0), []
    read = StoredBars.read
    with serving(pipeline) as url, httpx.Client(base_url=url, trust_env=False) as http:
        first = http.post(RANK)
        monkeypatch.setattr(StoredBars, "read", lambda *given: asked.append(given) or read(*given))
        assert ([http.post(RANK).headers["X-Cache"] for _ in range(2)], asked) == (["hit"] * 2, [])
        explained = http.post(f"{RANK}&explain=true")  # the same bars, and not in the cache
        assert scores_of(explained.json()) == scores_of(first.json())
        assert asked

        bars.loc[(bars.instrument == STOCKS[7]) & (bars.date == LAST), "high"] *= 1.001
        write(tmp_path, bars)
        corrected = http.post(RANK).json()
        assert corrected["input_sha256"] != first.json()["input_sha256"]
        markets.write_members(tmp_path, STOCKS[1:])
        assert scores_of(http.post(RANK).json()).keys() == scores_of(corrected).keys() - {STOCKS[0]}


@pytest.mark.parametrize("file", [f"{STOCKS[7]}/high.day.bin", "SH000905/amount.day.bin"])
def test_one_qlib_file_that_is_corrected_in_place_is_noticed(tmp_path, bars, trained_models, file):
    """It keeps its size and its date, and no other file changes."""
    pipeline = Pipeline(markets.write_qlib(tmp_path, bars), trained_models, settle_seconds=0)
    path = tmp_path / "features" / file.lower()
    with serving(pipeline) as url, httpx.Client(base_url=url, trust_env=False) as http:
        first, values, dated = http.post(RANK).json(), np.fromfile(path, "<f4"), path.stat()
        values[-1] *= 1.001
        values.tofile(path)
        os.utime(path, ns=(dated.st_atime_ns, dated.st_mtime_ns))
        assert http.post(RANK).json()["input_sha256"] != first["input_sha256"]


def test_each_qlib_file_is_looked_at_once_for_a_new_question(
    tmp_path, bars, trained_models, monkeypatch
):
    pipeline = Pipeline(markets.write_qlib(tmp_path, bars), trained_models, settle_seconds=0)
    with serving(pipeline) as url, httpx.Client(base_url=url, trust_env=False) as http:
        http.post(RANK).raise_for_status()  # which imports the bars
        paths, stat = [], os.stat
        monkeypatch.setattr(os, "stat", lambda p, **how: paths.append(str(p)) or stat(p, **how))
        http.post(f"/v1/rank?universe={UNIVERSE}&date={markets.DAYS[-2]}").raise_for_status()
    assert paths.count(str(tmp_path / "features" / STOCKS[7].lower() / "high.day.bin")) == 1


def test_a_slow_look_at_a_file_does_not_hide_its_correction_from_later_ones(
    tmp_path, bars, monkeypatch
):
    feed = Pipeline(markets.write_qlib(tmp_path, bars), settle_seconds=0).feed
    path, stat = tmp_path / "features" / STOCKS[7].lower() / "high.day.bin", os.stat
    opened = feed.read(lambda market: market)
    before = opened.version_of(STOCKS[7:8], None)

    def overtaken(file, **how):
        """The file changes, and another request arrives, before this look has ended."""
        status = stat(file, **how)
        if file == str(path):
            monkeypatch.undo()
            path.write_bytes(path.read_bytes() + bytes(4))
            feed.peek(lambda _: None)
        return status

    monkeypatch.setattr(os, "stat", overtaken)
    assert feed.peek(lambda market: market.version_of(STOCKS[7:8], None)) == before
    assert opened.version_of(STOCKS[7:8], None) != before  # as the later request goes on to ask


def test_the_members_of_all_follow_a_qlib_file_that_is_corrected_in_place(tmp_path, bars):
    feed = Pipeline(markets.write_qlib(tmp_path, bars.assign(is_st=0)), settle_seconds=0).feed
    day = np.array([LAST], "M8[D]")
    members = partial(feed.read, lambda market: set(market.membership("all").during(day)))
    before, path = members(), tmp_path / "features" / STOCKS[7].lower() / "is_st.day.bin"
    np.r_[np.fromfile(path, "<f4")[:-1], 1].astype("<f4").tofile(path)
    assert before - members() == {STOCKS[7]}


def test_the_version_covers_stocks_that_may_join_all_and_a_table_anywhere(tmp_path, bars):
    feed = Pipeline(markets.write_qlib(tmp_path, bars), settle_seconds=0).feed
    (tmp_path / "research").mkdir()
    version = partial(feed.peek, lambda m: files_version(m, "all", LAST, [], "research/mine.csv"))
    versions = [version()]
    for file in ("research/mine.csv", f"features/{STOCKS[7].lower()}/is_st.day.bin"):
        (tmp_path / file).write_text("0000")
        versions.append(version())
    assert len(set(versions)) == 3
    assert version() == versions[-1]


def test_a_long_import_holds_up_neither_the_start_nor_the_record(data, tmp_path, monkeypatch):
    may_end, open_folder = threading.Event(), DataFolder.open
    monkeypatch.setattr(DataFolder, "open", lambda *given: may_end.wait(60) and open_folder(*given))
    monkeypatch.setattr("rankglu_service.app.OPENING_SECONDS", 0.01)
    pipeline = Pipeline(data, SHIPPED, tmp_path, settle_seconds=0)
    with serving(pipeline) as url, httpx.Client(base_url=url, trust_env=False) as http:
        try:
            paths = ("/healthz", "/readyz", "/metrics", "/v1/models", "/v1/evening?universe=all")
            assert {http.get(path).status_code for path in paths} == {200}
            assert http.post(RANK).status_code == 503  # a list that only the data can name
        finally:
            may_end.set()
        wait_until(lambda: http.post(RANK, timeout=60).status_code == 200)


def test_data_that_is_plainly_wrong_still_stops_the_start(tmp_path, trained_models):
    with (
        pytest.raises(DataError, match="does not exist"),
        serving(Pipeline(tmp_path / "no", trained_models)),
    ):
        pass
