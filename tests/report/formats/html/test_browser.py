"""The page in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import auditing, reports
from tokaudit.core.finding import Witness
from tokaudit.report.formats import render
from tokaudit.report.model import Report


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        if os.environ.get("CI"):
            pytest.fail("Chromium is not on PATH. CI must run this test.", pytrace=False)
        pytest.skip("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report from its file. The test fails on any other request, a dialog, or a complaint of the policy."""
    file, events = tmp_path / "report.html", []
    page = browser.new_page(offline=True)
    page.on("request", lambda request: request.url == file.as_uri() or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))

    def open_report(report, view=None):
        file.write_text(render(report, "html", view), encoding="ascii")
        page.goto(file.as_uri())
        return page

    yield open_report
    page.close()
    assert not events


OVERFLOWING = """() => [...document.querySelectorAll("html, main *")].filter(element =>
    !element.closest(".scroll, pre, svg") && element.clientWidth && element.scrollWidth > element.clientWidth + 1
).map(element => element.outerHTML.slice(0, 120))"""


def everything():
    long = "W" * 400
    space = {"base": [[0, 9]], "added": [[id, id] for id in range(10, 9000, 2)], "past_table": [[9000, 10**6]]}
    measures = {"rows": 9000, "rows_from": long, "id_space": space, "past_table_names": {"9000": long}}
    minting = {"control_ids": 3, "mintable": {"call": 3}, "mintable_ids": {"call": [[0, 2]]}}
    wide = Witness(text=long, results={"encode": list(range(500)), "call": list(range(1, 400))})
    mapped = reports.audit(
        reports.check("id-range", reports.finding(witness=wide), measures=measures),
        reports.check("special-minting", measures=minting | {"control_names": {"0": long}}),
        target=long,
    )
    return Report((mapped, *(audit for report in reports.samples() for audit in report.audits)), notices=(long,))


def test_nothing_overflows_at_any_width(opened):
    page = opened(everything())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (320, 740, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOWING) == [], width


def test_it_follows_the_readers_colours_and_links_its_audits(opened):
    page = opened(Report((*reports.failing().audits, *reports.unavailable().audits)))
    brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert page.evaluate(brightness) > 200
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(brightness) < 50
    page.click(".fleet .unavailable + th a")
    assert "was not found" in page.inner_text("article:target")


def test_hostile_tokens_stay_text(opened):
    page = opened(reports.hostile("</script><img src=x onerror=alert(1)>\x1b\x00\u202e##[error]x"))
    assert page.locator("script, img").count() == 0
    shown = r"</script><img src=x onerror=alert(1)>\x1b\x00\u202e##[error]x"
    assert page.locator(".message").first.inner_text() == page.locator("samp").first.inner_text() == shown


def test_one_token_lies_under_the_six_that_spell_it(opened):
    rows = opened(reports.failing()).locator(".aligned tr")
    assert rows.locator("th").all_inner_texts() == ["encode", "call", "batch"]
    six = [chip.bounding_box() for chip in rows.nth(0).locator(".chip").all()]
    one = rows.nth(1).locator(".chip.past").bounding_box()
    assert len(six) == 6 and one["x"] == six[0]["x"]
    assert one["x"] + one["width"] == pytest.approx(six[-1]["x"] + six[-1]["width"], abs=1)


def test_kimi_k3s_error_is_on_the_first_screen_and_its_strays_are_mapped(opened, shared):
    audit = auditing.audit(shared / "tokenizers" / "kimi-k3", select=("id-range",), static=True)
    page = opened(Report((audit,)))
    strays = page.locator(".beyond li")
    assert strays.locator("span").all_inner_texts() == [str(id) for id in range(163840, 163847)]
    assert strays.locator("code").first.inner_text() == "<|im_end|>"
    for width, height in ((1280, 720), (390, 900)):
        page.set_viewport_size({"width": width, "height": height})
        box = page.locator(".finding.error .message").bounding_box()
        assert strays.last.bounding_box()["height"] >= 12 and box["y"] + box["height"] <= height


def test_a_template_has_its_table_its_mask_and_its_marked_place(opened):
    page = opened(reports.template())
    rows = [[cell.text_content() for cell in row.locator("th, td").all()] for row in page.locator(".supports tr").all()]
    assert [row[:2] for row in rows] == [
        *(["system", "yes"], ["tools", "yes"], ["parallel calls", "not measured"], ["reasoning", "not measured"]),
        *(["parts", "no"], ["media", "yes"], ["mask", "yes"]),
    ]
    assert rows[5][2] == "image: yes, audio: no, video: not measured"
    assert page.locator(".example mark").all_inner_texts() == ["Hello<|end|>"]
    assert page.locator(".witness mark").all_inner_texts() == ["TWICE"]
    page.click(".witness summary")
    assert "Finds a city" in page.inner_text(".witness")
