import pytest
from playwright.sync_api import expect, sync_playwright

from support.markets import DAYS, SUSPENDED
from support.processes import program

KEY = "publishing-key-0123456789"


@pytest.fixture
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


def test_the_page_shows_what_was_published_to_a_key_holder(start, data, tmp_path, browser):
    service = start(data=data, rankings=tmp_path / "r", env={"RANKGLU_API_KEYS": f"publish:{KEY}"})
    service.http.headers["X-API-Key"] = KEY
    *_, before, today = [service.rank("PUT", date=day).json() for day in DAYS[-12:]]
    stranger = browser.new_page(http_credentials={"username": "", "password": "wrong"})
    assert stranger.goto(service.url).status == 401

    page, faults, requested = (
        browser.new_page(http_credentials={"username": "", "password": KEY}),
        [],
        [],
    )
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requested.append(request.url))
    page.goto(service.url)
    expect(page.locator("#notice")).to_contain_text("Revision 1, published", timeout=30_000)
    best = today["scores"][0]
    climb = (
        next(row["rank"] for row in before["scores"] if row["instrument"] == best["instrument"]) - 1
    )
    cells = [
        "1",
        best["instrument"],
        f"{best['score']:.3f}",
        "",
        f"▲ {climb}" if climb else "\u2013",
    ]
    expect(page.locator("#rows tr").first.locator("td")).to_have_text(cells)
    expect(page.locator("#skipped")).to_contain_text(SUSPENDED)
    expect(page.locator("#model")).to_contain_text("v1")
    expect(page.locator("#realised")).to_contain_text("IC, last 7 days")
    expect(page.locator("#drift")).to_contain_text(f"{today['drift']['shift']:.2f}")
    assert len(page.locator("#curve").get_attribute("points").split()) == 8

    page.fill("#search", "sz00001")
    expect(page.locator("#rows tr:visible")).to_have_count(
        sum("SZ00001" in r["instrument"] for r in today["scores"])
    )
    page.select_option("#date", str(DAYS[-20]))
    expect(page.locator("#notice")).to_contain_text("not published", timeout=30_000)
    page.select_option("#date", str(DAYS[3]))
    expect(page.locator("#notice")).to_contain_text("Cannot rank", timeout=30_000)
    expect(page.locator("#rows tr")).to_have_count(0)
    assert faults == []
    assert all(url.startswith(service.url) for url in requested)
