"""Real Chromium, signed in to a console that a real server has mounted under a prefix."""

import socket
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from stayhand.oversight.delegate import Member
from tests.conftest import REQUIRE_PROGRAMS, need
from tests.console.conftest import session_cookie

DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 664}, "is_mobile": True, "has_touch": True}  # less the browser's bars
PREFIX = "/oversight"
AXE = Path(__file__).parents[2] / ".tools/axe/axe_playwright_python/axe.min.js"

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    program = need("chromium", "chromium")
    if not AXE.exists():
        (pytest.fail if REQUIRE_PROGRAMS else pytest.skip)("axe-core is not installed (run .ci/install-browser)")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=flags) as browser:
        yield browser


@contextmanager
def serving(app):
    outer = Starlette(routes=[Mount(PREFIX, app)])
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None, lifespan="off", timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def tab_of(browser, app, screen, name="omar"):
    with serving(app) as url, closing(browser.new_context(**screen)) as context:
        context.add_cookies([session_cookie(app.state.ledger, Member(name, "admin"), url)])
        tab = Tab(context.new_page(), url + PREFIX, touch=screen.get("has_touch", False))
        yield tab
        assert tab.complaints == []


class Tab:
    def __init__(self, page, url, touch):
        self.page, self._url, self._touch, self.complaints = page, url, touch, []
        page.on("pageerror", self.complaints.append)
        page.on("console", lambda said: "Security Policy" in said.text and self.complaints.append(said.text))
        page.on("response", lambda answer: answer.status == 404 and self.complaints.append(answer.url))

    def open(self, path):
        self.page.goto(self._url + path)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).tap() if self._touch else self.button(name).click()

    def sees(self, text):
        expect(self.page.locator("main").get_by_text(text).filter(visible=True).first).to_be_visible()

    def check(self):
        """It fits the screen's width, and axe-core finds nothing serious."""
        self.page.wait_for_load_state()
        assert self.page.evaluate("document.documentElement.scrollWidth") <= self.page.viewport_size["width"]
        self.page.evaluate(AXE.read_text(encoding="utf-8"))
        found = self.page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], [node["html"] for node in each["nodes"]]) for each in serious] == []
