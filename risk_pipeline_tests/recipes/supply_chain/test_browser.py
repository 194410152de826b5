"""An officer's jobs in Chromium: in English on a desk and in Chinese on a phone, and behind a TLS proxy."""

import re
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial

import httpx
import pandas as pd
import pytest
import uvicorn

from risk_pipeline.recipes.supply_chain.page.rendering import said
from risk_pipeline.server.access import Access
from risk_pipeline_tests import trade

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
PROXY = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate site.pem; ssl_certificate_key site.key;
    location / {{ proxy_pass {address}; proxy_set_header Host $http_host; }}
  }}
}}
"""


@contextmanager
def served(project, access=None):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(trade.app(project, access), log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.parametrize(("language", "width"), [("en", 1280), ("zh", 375)])
@pytest.mark.parametrize("data", ["inspected", "customs"])
def test_an_officers_day(browser, request, tmp_path, data, language, width):
    project = request.getfixturevalue(data).copy(tmp_path / "copy")
    say, firms = partial(said, language), trade.ranking(project, "firms").sort_values("declarations", ascending=False)
    owners, declarants = (firms.loc[firms["role"] == role, "firm"].tolist() for role in ("owner", "declarant"))
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, locale=language), []

    def arrived(heading):
        page.get_by_role("heading", name=heading).first.wait_for()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for reason in page.locator(".reasons li:not(.faint)").all_inner_texts():
            assert len(reason) > 8 and bool(re.search(r"[\u4e00-\u9fff]", reason)) == (language == "zh")

    def go(link, heading):
        page.get_by_role("link", name=link, exact=True).first.click()
        arrived(heading)

    def chains(count):
        arrived(say("result", count=count, day=""))

    with served(project) as address:
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        arrived(say("today_heading"))

        # From the plan to a declaration, whose outcome is recorded and corrected.
        go(say("plan"), say("plan_heading", day="").strip())
        id = page.locator(".facts strong a").first.inner_text()
        go(id, id)
        stored = str(trade.scores(project)["score"][int(id)])
        assert page.locator(".risk > b").inner_text() == stored
        for count, outcome in enumerate(("seized", "released"), 1):
            page.get_by_label(say(outcome), exact=True).check()
            page.get_by_label(say("by")).fill("王 <b>")
            page.locator(".outcome button").click()
            page.locator(".outcome tr").nth(count - 1).wait_for()
        assert re.search(
            f"{say('released')}.*王 <b>.*{say('seized')}", page.locator(".outcome table").inner_text(), re.S
        )
        go(say("assess_changed"), say("assess_heading"))
        page.get_by_role("button", name=say("assess")).click()
        chains(1)
        assert page.locator(".assessed .risk > b").inner_text() == stored

        # From a search to a firm and all its partners.
        go(say("firms"), say("firms"))
        page.get_by_label(say("search")).fill(declarants[0].lower())
        page.get_by_role("button", name=say("apply")).click()
        page.get_by_text(say("found", count=1), exact=True).wait_for()
        page.locator(".facts strong a").click()
        arrived(say("by_month"))
        page.locator(".partners .head a").first.click()
        page.get_by_role("link", name=say("next")).click()
        page.get_by_role("link", name=say("previous")).wait_for()
        arrived(say("partners"))
        page.locator(".heading a").click()

        # Rows of a sheet are pasted, and what was understood is corrected.
        go(say("assess_firm"), say("assess_heading"))
        sheet = f"Firm ID\tAmount\n{owners[0]}\t1,200.50\n{owners[1]}\t88\nNobody Ltd\t7"
        page.get_by_label(say("field_owner"), exact=True).fill(sheet)
        page.get_by_role("button", name=say("assess")).click()
        chains(2)
        page.locator(".chip", has_text="Nobody Ltd").get_by_role("link").click()
        chains(3)
        page.locator(".chip", has_text=owners[1]).get_by_role("link").click()
        chains(2)
        with page.expect_download() as download:
            page.get_by_role("link", name=say("export")).click()
        exported = pd.read_excel(download.value.path(), dtype=str, engine="calamine")
        assert set(exported[say("owner")]) == {owners[0], "Nobody Ltd"}
        other = "zh" if language == "en" else "en"
        page.locator(".language").click()
        page.get_by_role("heading", name=said(other, "result", count=2, day="")).wait_for()
    assert not faults


@pytest.mark.skipif(not (NGINX and shutil.which("openssl")), reason="nginx or openssl is not installed")
def test_behind_a_tls_proxy(browser, changeable, made, tmp_path, monkeypatch):
    name, password = "risk.localhost", "a password for this test"  # browsers keep that name on loopback
    monkeypatch.setenv("RISK_PIPELINE_PASSWORD", password)
    certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout site.key -out site.pem"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name},IP:127.0.0.1"]
    subprocess.run(["openssl", *certificate.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    path = f"/declaration?id={made['declarations']['Declaration ID'].iloc[-1]}"
    trusted = ssl.create_default_context(cafile=tmp_path / "site.pem")
    client = httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=trusted, trust_env=False)

    with served(changeable, Access.for_listening("127.0.0.1", [name])) as address:
        (tmp_path / "nginx.conf").write_text(PROXY.format(port=port, address=address))
        proxy = subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
        try:
            while not (tmp_path / "nginx.pid").exists():
                assert proxy.poll() is None
                time.sleep(0.05)
            assert client.get(path).status_code == 401
            assert client.get(path, auth=("", password), headers={"Host": "other.localhost"}).status_code == 400
            credentials = {"username": "officer", "password": password}
            page = browser.new_page(ignore_https_errors=True, http_credentials=credentials, locale="en")
            page.goto(url := f"https://{name}:{port}{path}")
            page.get_by_label("Seized", exact=True).check()
            page.locator(".outcome button").click()
            page.get_by_role("status").wait_for()
            assert page.url == f"{url}&saved=1"

            # Another site's form, sent by a browser that knows the password.
            form = f'<form method="post" action="{url}"><button name="outcome" value="released">Send</button></form>'
            page.route("https://other.localhost/", lambda route: route.fulfill(body=form, content_type="text/html"))
            page.goto("https://other.localhost/")
            with page.expect_response(url) as response:
                page.get_by_role("button").click()
            assert response.value.status == 403
            outcomes = client.get(f"/api{path}", auth=("", password)).json()["outcomes"]
            assert [each["outcome"] for each in outcomes] == ["seized"]
        finally:
            proxy.terminate()
            proxy.wait()
