import shutil
from itertools import combinations
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect, sync_playwright

from eegboard.leaderboard.site.build import build_site
from tests.helpers.result_factory import ACCURACIES, NOISE, make_variant, write_fake_result

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
MARKUP = "\"'><img src=x onerror=alert(1)><b>x</b><script>alert(1)</script>"
PHONE_VIEWPORT = {"width": 320, "height": 640}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    results, site = tmp_path_factory.mktemp("results"), tmp_path_factory.mktemp("site")
    task = {"dataset": "eegmmi", "classes": ["left", MARKUP], "left_out": [MARKUP], "subjects": [*"12345", MARKUP]}
    write_fake_result(results, "slow", ACCURACIES, seconds=100, task=task, versions={"trainer": 10**6})
    variant_options = {"method": make_variant(prior="text"), "versions": {"trainer": 10**6}}
    write_fake_result(results, "slow", ACCURACIES - NOISE, task=task, **variant_options)
    write_fake_result(results, "csp-lda", ACCURACIES - 0.1 + NOISE, task=task, method={"note": "tried on PhysioNet"})
    write_fake_result(results, "broken", ACCURACIES, status="failed", error=MARKUP, folds=[], task=task)
    method = dict.fromkeys(("description", "author", "note"), MARKUP) | {"reference": "javascript:alert(1)"}
    write_fake_result(results, f"../{MARKUP}", ACCURACIES - 0.1 - NOISE, seconds=9, task=task, method=method)
    for shots in (0, 5):
        task = {"dataset": "lab", "protocol": "calibration"}
        write_fake_result(results, "csp-lda", ACCURACIES + shots / 100, shots=shots, task=task)
    build_site([results], site)
    return site


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    page = browser.new_page(offline=True)
    page.set_default_timeout(120_000)  # milliseconds; loading Plotly is slow on a busy machine
    unexpected_events = []
    for event_name in ("pageerror", "dialog", "requestfailed"):
        page.on(event_name, lambda event: unexpected_events.append(event))
    yield page
    page.close()
    assert not unexpected_events


@pytest.fixture
def task_url(site):
    return next(site.glob("tasks/eegmmi*.html")).as_uri()


def get_row_names(page):
    return [name.replace(f"../{MARKUP}", "markup") for name in page.locator(".board .name:visible").all_inner_texts()]


def test_every_page_fits_a_phone_has_valid_links_and_escapes_markup(site, page):
    page.set_viewport_size(PHONE_VIEWPORT)
    pages_with_markup = []
    for path in sorted(site.rglob("*.html")):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"], path
        assert page.locator("main img, main script").count() == 0
        assert page.locator(".chart").count() == page.locator(".chart.js-plotly-plot").count()
        for url in map(urlparse, page.evaluate("[...document.links].map(link => link.href)")):
            if url.scheme != "https":
                target_text = (site / url2pathname(url.path)).read_text()
                assert url.scheme == "file" and (not url.fragment or f'id="{url.fragment}"' in target_text)
        if MARKUP in page.inner_text("main"):
            pages_with_markup.append(path)
    assert len(pages_with_markup) == 6  # the first page, the task and its four methods


def test_back_and_shared_url_restore_sorting_filter_and_variants(page, task_url):
    page.goto(task_url)
    assert get_row_names(page) == ["slow", "csp-lda", "markup", "broken"]
    page.get_by_role("button", name="CPU time").press("Enter")
    assert get_row_names(page) == ["csp-lda", "markup", "slow", "broken"]
    page.get_by_role("button", name="1 variant").press("Space")
    page.get_by_label("Filter methods").fill("slow, csp")
    expected_names = ["csp-lda", "slow", "slow prior=text"]
    assert get_row_names(page) == expected_names
    shared_url = page.url
    page.locator(".board").get_by_role("link", name="csp-lda").click()
    assert "--dataset toy --protocol loso" in page.inner_text(":target")
    page.go_back()
    assert (get_row_names(page), page.input_value("#filter")) == (expected_names, "slow, csp")
    page.goto(task_url)
    page.goto(shared_url)
    assert (get_row_names(page), page.inner_text("[aria-sort=ascending]")) == (expected_names, "CPU time")


def test_filters_apply_to_tables_and_charts(page, task_url):
    page.goto(task_url)
    for query in ("network", "net"):
        page.get_by_label("Filter methods").fill(query)
        assert get_row_names(page) == ["slow"]
    expect(page.locator(".chart").last.locator(".annotation-text")).to_have_text(["slow"])
    assert page.locator("figure:visible, #subject-scores tbody tr:visible").count() == 2
    page.get_by_label("Filter methods").fill("")
    page.get_by_label("Family of method").select_option("classical")
    assert get_row_names(page) == ["csp-lda"] and page.url.endswith("?family=classical")


def test_cost_chart_names_every_method_without_overlap_on_a_phone(page, task_url):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(task_url)
    labels = page.locator(".chart").last.locator(".annotation-text").all()
    assert {label.text_content() for label in labels} == {"slow", "csp-lda", f"../{MARKUP}"}
    for box_a, box_b in combinations(sorted((label.bounding_box() for label in labels), key=lambda box: box["y"]), 2):
        assert box_a["y"] + box_a["height"] <= box_b["y"] + 1


def test_keyboard_focus_is_not_hidden_by_the_pinned_column(page, task_url):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(task_url)
    page.get_by_role("button", name="Seeds").focus()
    for _ in range(page.locator("[data-sort]").count() - 2):
        page.keyboard.press("Shift+Tab")
        pinned_box = page.locator(".board thead .method").bounding_box()
        assert page.locator(":focus").bounding_box()["x"] >= pinned_box["x"] + pinned_box["width"]


def test_page_and_charts_follow_the_color_scheme(site, page):
    page.goto((site / "index.html").as_uri())
    for scheme, background_color, text_color in [
        ("light", "rgb(246, 247, 251)", "rgb(22, 26, 39)"),
        ("dark", "rgb(13, 16, 23)", "rgb(233, 236, 244)"),
    ]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background_color)
        expect(page.locator(".ytick text").first).to_have_css("fill", text_color)
