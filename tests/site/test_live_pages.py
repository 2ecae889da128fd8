"""Live figures in the built book, and in JupyterLab."""

import base64
import gzip
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import nbformat
import pytest
from playwright.sync_api import expect

from book.extension.cache import ROOT
from rlbook.viz import runtime

pytestmark = pytest.mark.site
SITE = ROOT / "_build/html"
FRONT = SITE / "book/index.html"
PAGES = [
    FRONT,
    *(SITE / f"notebooks/{x.stem}.html" for x in ROOT.glob("notebooks/*.ipynb")),
]
expect.set_options(timeout=30_000)


# The maths asks for its fonts only after the page has loaded.
SETTLE = """async () => {
  await window.MathJax?.startup?.promise;
  await new Promise(requestAnimationFrame);
  document.body.getBoundingClientRect();
  await document.fonts.ready;
}"""


def loaded(page, path):
    """Open a page, and return the files that it needs."""
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    # On a slow machine, "networkidle" comes before the page is parsed, or never.
    page.goto(path.as_uri(), wait_until="load")
    page.evaluate(SETTLE)
    page.wait_for_timeout(500)  # Time for a script to ask for what it should not.
    return {url2pathname(urlsplit(x).path) for x in asked if x.startswith("file:")}


def test_a_slow_machine_weighs_the_same_files(offline):
    files = loaded(offline, path := SITE / "notebooks/22-robot.html")
    assert any("MathJax_Main" in x for x in files)
    assert not any("searchindex" in x for x in files)
    with offline.context.browser.new_page(viewport=offline.viewport_size) as slow:
        processor = slow.context.new_cdp_session(slow)
        processor.send("Emulation.setCPUThrottlingRate", {"rate": 4})
        assert loaded(slow, path) == files


@pytest.mark.parametrize("path", sorted(PAGES), ids=lambda path: path.stem)
def test_a_page_is_light_and_each_of_its_figures_answers(offline, path):
    files = loaded(offline, path)
    # As a web server sends them, with gzip.
    assert sum(len(gzip.compress(Path(x).read_bytes(), 6)) for x in files) < 1.5e6
    assert not any("onnxruntime" in x for x in files)

    for figure in offline.locator(".rlbook-live").all():
        expect(figure.locator("> img")).to_be_hidden()
        main = figure.frame_locator("iframe").locator("main")
        assert main.evaluate("x => x.offsetHeight <= innerHeight")
        assert main.evaluate("x => document.body.scrollWidth <= innerWidth")
        before = main.inner_html()
        assert "A recording" not in before or path.stem == "21-real-project"
        if (wheel := main.get_by_role("button", name="Take over")).count():
            wheel.press("Enter")
            expect(main).to_have_class("live")
            expect(main.locator(".driver")).to_have_text("You are driving")
        elif (second := main.get_by_role("button", name="Let it start")).count():
            second.press("Enter")
            expect(main.get_by_role("status")).to_contain_text("played")
        elif (slider := main.get_by_role("slider")).count():
            slider.last.press("Home"), slider.last.press("ArrowRight")
            if main.inner_html() == before:
                slider.last.press("End")
        elif (menu := main.get_by_role("combobox")).count():
            menu.press("ArrowDown")
        else:
            main.locator("button, summary").nth(1).press("Enter")
        assert main.inner_html() != before


def test_a_figure_moves_only_while_it_is_in_view(offline):
    offline.emulate_media(reduced_motion="no-preference")
    offline.goto(FRONT.as_uri())
    score = offline.frame_locator(".rlbook-live iframe").locator(".score")
    expect(score).not_to_contain_text("Step 0,")
    offline.locator("#installing-and-running-the-chapters").scroll_into_view_if_needed()
    offline.wait_for_timeout(1500)
    before = score.inner_text()
    offline.wait_for_timeout(1200)
    assert score.inner_text() == before


def test_a_figure_follows_the_theme_and_prints_as_a_still(offline):
    offline.goto(FRONT.as_uri())
    text = offline.frame_locator(".rlbook-live iframe").locator(".note")
    inks = set()
    for theme in ("dark", "light"):
        offline.evaluate(f"document.documentElement.dataset.theme = '{theme}'")
        inks.add(ink := offline.evaluate("getComputedStyle(document.body).color"))
        expect(text).to_have_css("color", ink)
    assert len(inks) == 2
    offline.emulate_media(media="print")
    expect(offline.locator(".rlbook-live > img")).to_be_visible()
    expect(offline.locator(".rlbook-live > iframe")).to_be_hidden()


def test_without_scripts_there_is_a_still(browser):
    with browser.new_context(java_script_enabled=False, offline=True) as context:
        (page := context.new_page()).goto(FRONT.as_uri())
        expect(page.locator(".rlbook-live > img")).to_be_visible()
        expect(page.locator(".rlbook-live > iframe")).to_be_hidden()


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook in a JupyterLab of this test's own."""
    code = (
        "from rlbook import actors, envs, viz\nenv = envs.CartPole(seed=0)\n"
        "viz.play(env, actors.make_actor(env, seed=0))"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "live.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port, token = spare.getsockname()[1], os.urandom(16).hex()
    options = [f"--port={port}", "--ip=127.0.0.1", f"--IdentityProvider.token={token}"]
    options += ["--no-browser", "--allow-root", "--ServerApp.port_retries=0"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.expose_app_in_browser=True"]
    homes = {
        f"JUPYTER_{x}_DIR": str(tmp_path / x) for x in ("CONFIG", "DATA", "RUNTIME")
    }
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | homes) as server:
        while server.poll() is None and not list(tmp_path.glob("RUNTIME/jpserver*")):
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}", f"/lab/tree/live.ipynb?token={token}"
        server.terminate()


def test_in_jupyterlab_it_asks_a_cdn_or_else_stays_a_recording(browser, lab):
    home, notebook = lab
    with browser.new_context(reduced_motion="reduce") as context:
        page = context.new_page()
        page.route(lambda url: not url.startswith(home), lambda route: route.abort())
        page.goto(home + notebook)
        page.get_by_text("| Idle").wait_for(timeout=90_000)
        page.locator(".jp-Cell .cm-content").first.press("Shift+Enter")
        main = page.frame_locator(".rlbook-live iframe").locator("main")
        main.get_by_role("button", name="More").click(timeout=120_000)
        main.get_by_role("button", name="Step").click()
        expect(main.get_by_role("status")).to_contain_text("This stays a recording")

        # A CDN that never answers, with the wait cut short.
        main.evaluate("""() => {
          const timeout = AbortSignal.timeout;
          AbortSignal.timeout = () => {
            setTimeout(() => { AbortSignal.timeout = timeout; });
            return timeout.call(AbortSignal, 1000);
          };
        }""")
        page.route(runtime.CDN + "*", lambda route: None)
        with page.expect_request(runtime.CDN + "*"):
            main.get_by_role("button", name="Step").click()
        expect(main.get_by_role("status")).to_contain_text("could not be loaded")

        packed = json.loads(
            re.search(r"\[.*\]", runtime.runtime_script().read_text("utf-8"))[0]
        )
        files = dict(zip(runtime.FILES, packed, strict=True))

        def pretend_cdn(route):
            body = gzip.decompress(
                base64.b64decode(files[route.request.url.split("/")[-1]])
            )
            route.fulfill(body=body, headers={"Access-Control-Allow-Origin": "*"})

        page.route(runtime.CDN + "*", pretend_cdn)
        main.get_by_role("button", name="Step").click()
        expect(main.get_by_role("status")).to_contain_text("Drag it")
        main.get_by_role("button", name="Take over").click()
        page.keyboard.press("ArrowRight")
        expect(main).to_contain_text("Step 2, return 2")
