"""The manual as a site: built strictly, whole in itself, and searchable."""

import functools
import http.server
import re
import subprocess
import sys
import threading

import pytest

from tests.browser import chromium, console_errors, dark_mode, find, screen
from tests.helpers import ROOT, wait_until

pytestmark = pytest.mark.slow
FETCHED = re.compile(
    r"""(?:<link[^>]* href=|<[^>]* (?:src|srcset|poster)=|url\(|@import )["']?(?:https?:)?//"""
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocs")
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "mkdocs", "build", "--site-dir", folder]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_no_page_or_style_loads_anything_from_the_network(site):
    assert FETCHED.search('<link rel="stylesheet" href="https://fonts.example/css">')
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert len(files) > 50
    assert [file for file in files if FETCHED.search(file.read_text("utf-8"))] == []
    # With this, the theme would ask the repository's host for its stars.
    assert 'data-md-component="source"' not in (site / "index.html").read_text("utf-8")


def test_a_learners_page_has_its_own_rows_of_the_results_and_no_others(site):
    def rows(page):
        return re.findall(r"results/(\w+)\.jsonc\.txt", (site / page).read_text("utf-8"))

    assert "pqn_cartpole" in rows("learners/pqn.html")
    pages = ["es.html", *(f"learners/{page.name}" for page in (site / "learners").iterdir())]
    assert sorted(row for page in pages for row in rows(page)) == sorted(rows("results.html"))


def test_the_reference_shows_docstrings_and_the_shapes_of_fields(site):
    assert "The rewards to learn from" in (site / "api/ppo.html").read_text("utf-8")
    pages = "".join(page.read_text("utf-8") for page in (site / "api").iterdir())
    assert re.findall(r'id="[\w.]+\._[a-z]\w*"', pages) == []  # no private names
    assert "bool [env, agent, choice]" in (site / "api/algorithms.html").read_text("utf-8")


@pytest.fixture(scope="module")
def visit(site):
    """Opens a page in a browser that reaches only loopback."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, chromium() as tab:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield lambda page: tab.get(f"http://127.0.0.1:{server.server_port}/{page}") or tab
        server.shutdown()


def test_search_finds_a_hook(visit):
    tab = visit("tutorial.html?q=make_mixer")
    found = ".md-search-result__link[href*='api/off-policy.html']"
    wait_until(lambda: tab.find_elements("css selector", found))
    assert console_errors(tab) == []


def test_search_previews_the_setting_that_was_asked_for(visit):
    tab = visit("tutorial.html?q=include_resume_states")
    found = ".md-search-result__link[href*='settings.html'][href*='#']"
    wait_until(lambda: tab.find_elements("css selector", found))
    preview = find(tab, found).get_attribute("textContent")
    assert "leaves the large resume states out" in preview and "remote_dir" not in preview


@pytest.mark.parametrize(
    ("page", "text"),
    [("settings.html", "When a silent server counts as stalled"), ("sweeps.html", "max_parallel")],
)
def test_settings_fit_a_phone_and_their_names_stay_whole(visit, page, text):
    tab = visit(page)
    with screen(tab, 360, 700):
        faults = """return [...document.querySelectorAll(arguments[0])].filter(
            (each) => each.getBoundingClientRect().right > innerWidth
                || (/^\\w+$/.test(each.textContent) && each.getClientRects().length > 1)
        ).map((each) => each.textContent)"""
        assert tab.execute_script(faults, "article :is(td, p, :not(pre) > code)") == []
        assert text in find(tab, "article").text


def test_the_site_is_dark_where_the_system_is(visit):
    tab = visit("index.html")
    assert find(tab, "body").get_attribute("data-md-color-scheme") == "default"
    with dark_mode(tab):
        assert find(visit("index.html"), "body").get_attribute("data-md-color-scheme") == "slate"
