"""What a report shows and does, in headless Chromium."""

import base64
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from visual.reported import SURVEY, alignment_of, hills, registration_of

import foldreg
from foldreg.geometry.transforms import apply_transform, rigid
from foldreg.multiview.result import Link
from foldreg.visual.report import write_alignment_report, write_pair_report

BEFORE, AFTER, RESIDUALS = range(3)
MARKUP = "<img src=x onerror=document.title=1> $script &amp; <!--<script>\"'.ply"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu", "--enable-unsafe-swiftshader"])


@pytest.fixture
def show(browser):
    """Opens a report. The test fails if the page has an error, or asks for anything but its own file."""
    context, faults = browser.new_context(offline=True, viewport={"width": 1100, "height": 700}), []

    def opened(path, script=""):
        page = context.new_page()
        page.add_init_script(script)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert not faults


@pytest.fixture(scope="module")
def pair_report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "pair.html"
    source, target = foldreg.Cloud(hills(0, seed=1), name=MARKUP), apply_transform(SURVEY, hills(4, seed=2))
    write_pair_report(path, source, target, registration_of(SURVEY, (SURVEY @ rigid(np.eye(3), [0, 0, 0.2]),)))
    return path


def picture(page, pane):
    drawn = "canvas => new Promise(done => requestAnimationFrame(() => done(canvas.toDataURL())))"
    address = page.locator("canvas").nth(pane).evaluate(drawn)
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGBA"), int)


def colours(page, pane):
    """Where a view is orange, blue and red."""
    red, green, blue, _ = np.moveaxis(picture(page, pane), 2, 0)
    return (red > 2 * blue) & (2 * green > red), blue > 2 * red, red > 3 * green


def test_the_views_show_the_scans_apart_then_together_and_a_rival_in_red(show, pair_report):
    page = show(pair_report)
    assert page.inner_text("#verdict") == "Ambiguous"
    assert "One other pose fits" in page.inner_text("#reasons")
    page.get_by_role("button", name="Top").click()
    for pane, share in ((BEFORE, 0), (AFTER, 6 / 14)):
        orange, blue = (mask.any(axis=0) for mask in colours(page, pane)[:2])
        assert (orange & blue).sum() / (orange | blue).sum() == pytest.approx(share, abs=0.05)
    _, near, far = colours(page, RESIDUALS)
    assert near.sum() > 3 * far.sum()
    page.select_option("#placing", "Rival 1")
    _, near, far = colours(page, RESIDUALS)
    assert far.sum() > 1000 > near.sum()
    assert 0.17 < float(page.locator("#gap-facts dd").first.inner_text()) < 0.2
    assert "200.2" in page.inner_text("#matrix")
    page.fill("#limit", "0.5")
    assert not colours(page, RESIDUALS)[2].any()
    assert page.locator("#histogram rect").last.get_attribute("height") == "0"


def test_keys_mouse_and_cut_move_all_the_views(show, pair_report):
    page = show(pair_report)
    start = picture(page, RESIDUALS)
    page.locator("#cut").focus()
    page.keyboard.press("End")
    assert picture(page, AFTER).any(axis=2).sum() < 100
    page.keyboard.press("Home")
    page.keyboard.press("Tab")
    for key in ("ArrowLeft", "Shift+ArrowUp", "+"):
        page.keyboard.press(key)
        assert (picture(page, RESIDUALS) != start).any()
        page.keyboard.press("0")
        assert (picture(page, RESIDUALS) == start).all()
    page.locator("canvas").first.drag_to(page.locator("canvas").nth(AFTER))
    assert (picture(page, RESIDUALS) != start).any()


def test_names_stay_text_on_a_narrow_page_without_webgl(show, pair_report):
    page = show(pair_report, "HTMLCanvasElement.prototype.getContext = () => null")
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.title() == f"Ambiguous: {MARKUP} onto target"
    assert MARKUP in page.inner_text("#pose-note")
    assert page.locator("img").count() == 0
    assert page.is_visible("#no-webgl")
    assert page.locator("#histogram rect").count() > 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_the_graph_shows_groups_links_and_scans_left_out(show, tmp_path):
    clouds, whole = alignment_of(7)
    kept = [link for link in whole.links if link.source < 3 or (link.source, link.target) == (4, 3)]
    alignment = replace(
        whole,
        names=(*whole.names[:5], MARKUP, "empty"),
        poses=whole.poses[:3] + (None,) * 4,
        groups=((0, 1, 2), (3, 4)),
        group_poses=whole.poses[:5] + (None,) * 2,
        reasons=("", "", "", "In group 2.", "In group 2.", "It fits </script> nothing.", "It has too few points."),
        links=(*kept, Link(5, 0, np.eye(4), 0.3, 0.1, False, "It breaks a cycle.")),
    )
    write_alignment_report(path := tmp_path / "many.html", [*clouds[:6], np.ones((3, 3))], alignment)
    page = show(path)
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.inner_text("#verdict") == "Partly aligned"
    assert f"{MARKUP} is left out. It fits </script> nothing." in page.inner_text("#reasons")
    assert page.locator("#graph > text").all_text_contents() == ["Main group", "Group 2", "Left out"]
    lines = [page.locator(f"#graph path.{state}").first.get_attribute("d").count("L") for state in ("kept", "dropped")]
    assert lines == [4, 1]
    assert "It breaks a cycle." in page.inner_text("#links")
    page.get_by_role("button", name="scan 4").press("Enter")
    assert page.input_value("#placing") == "Group 2"
    assert "into the frame of scan 3" in page.inner_text("#pose-note")
    assert picture(page, AFTER).any()
    for scan in (6, 5):
        page.locator("#graph g").nth(scan).click()
    assert page.inner_text("#pose-title") == MARKUP
    assert picture(page, BEFORE).any()
    assert not picture(page, AFTER).any()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_report_opens_where_nothing_fits(show, tmp_path):
    clouds, whole = alignment_of(2)
    nothing = replace(whole, poses=(None, None), group_poses=(None, None), groups=(), links=(), reasons=("No.", "No."))
    write_alignment_report(path := tmp_path / "none.html", clouds, nothing)
    page = show(path)
    assert page.inner_text("#verdict") == "Failed"
    assert all(mask.any() for mask in colours(page, BEFORE)[:2])
    assert "NaN" not in page.inner_text("main")
