"""An officer's way through the pages, in Chromium."""

import shutil
import socket
import threading

import pytest
import uvicorn

from risk_pipeline_tests import trade

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")


@pytest.fixture(scope="module")
def address(inspected):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(trade.app(inspected), log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.parametrize("width", [1280, 375])
def test_from_today_to_an_assessment(browser, address, inspected, made, width):
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, locale="en-US"), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))

    def arrived(heading):
        page.get_by_role("heading", name=heading).first.wait_for()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.goto(address)
    arrived("What to look at today")
    link = page.locator(".declarations .facts strong a").first
    stored = trade.scores(inspected)["score"][int(link.inner_text())]
    link.click()
    arrived("Chains: 1")
    page.get_by_role("button", name="Assess").click()  # the form sends what it was filled with
    arrived("Chains: 1")
    assert page.locator(".assessed .risk > b").inner_text() == str(stored)

    page.get_by_role("link", name="Chains", exact=True).click()
    page.get_by_role("link", name="Next").click()
    page.get_by_text("Page 2 of").wait_for()
    arrived("Chains")
    page.get_by_role("link", name="Firms", exact=True).click()
    arrived("Firms")
    page.get_by_label("Search").fill("söhne")
    page.get_by_role("button", name="Apply").click()
    page.get_by_text("1 found", exact=True).wait_for()
    page.get_by_role("link", name=trade.MARKUP).click()
    arrived("Partners")
    assert page.title().startswith(trade.MARKUP)

    page.get_by_role("link", name="Assess with this firm").click()
    page.get_by_label("Declarants").fill("，".join([*made["declarations"]["Declarant ID"].unique()[:2], "NEW1"]))
    page.get_by_role("button", name="Assess").click()
    arrived("Chains: 3")
    assert "Declarant NEW1 is unknown" in page.locator(".notice").inner_text()
    page.get_by_role("link", name="中文").click()
    arrived("共 3 条供应链")
    assert not faults
