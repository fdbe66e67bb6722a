"""What a report shows and does, in Chromium and in Firefox."""

import re
from dataclasses import replace

import numpy as np
import pytest
from visual import browsers
from visual.browsers import OpenReport, webdriver
from visual.reported import SURVEY, alignment_of, hills, registration_of

import foldreg
from foldreg.geometry.transforms import apply_transform, translation
from foldreg.multiview.result import Link, Quality
from foldreg.visual.report import (
    write_alignment_report,
    write_comparison_report,
    write_copies_report,
    write_pair_report,
)

Keys = webdriver.Keys
BEFORE, AFTER, DISTANCES = range(3)
PHONE = 340
MARKUP = "<img src=x onerror=document.title=1> $script &amp; <!--<script>\"'.ply"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def driver(request):
    with getattr(browsers, request.param)() as running:
        yield running


@pytest.fixture
def show(driver):
    """Opens a report. The test fails if the page has an error, or asks for anything but its own file."""
    pages = []
    yield lambda *given, **options: pages.append(OpenReport(driver, *given, **options)) or pages[-1]
    assert not pages[-1].faults()


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    source, target = foldreg.Cloud(hills(0, seed=1), name=MARKUP), apply_transform(SURVEY, hills(4, seed=2))
    rivals = tuple(SURVEY @ translation([0, 0, height]) for height in (0.2, -0.8))
    write_pair_report(folder / "pair.html", source, target, registration_of(SURVEY, rivals))
    failed = replace(registration_of(rivals[1]), verdict="failed", reason="No pose fits.", ignored_points=(1, 0))
    write_pair_report(folder / "failed.html", source, target, failed)

    # A seventh is raised by five voxels, and six points in ten thousand by ten.
    flat, plate = hills(0, 10_000) * [1, 1, 0], np.array([[0, 0, 0], [10, 0, 0], [10, 10, 0], [0, 10, 0]])
    flat[np.argsort(flat[:, 0])[:1400], 2] = 1
    flat[np.argsort(flat[:, 0])[:6], 2] = 2
    model = foldreg.Cloud(plate, faces=np.array([[0, 1, 2], [0, 2, 3]]))
    write_pair_report(folder / "raised.html", flat, model, registration_of(np.eye(4)))
    write_comparison_report(folder / "compared.html", flat, model, foldreg.compare(flat, model, 0.5))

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
        quality=(*(Quality(residual, 0.01, None, True, "") for residual in (0.1, 0.3, 0.2, 0.02, 0.01)), None, None),
        settings={"motion": "level"},
    )
    write_alignment_report(folder / "many.html", [*clouds[:6], np.ones((3, 3))], alignment)
    clouds, whole = alignment_of(2)
    nothing = replace(whole, poses=(None, None), group_poses=(None, None), groups=(), links=(), reasons=("No.", "No."))
    write_alignment_report(folder / "none.html", clouds, nothing)
    return folder


def test_the_views_show_the_scans_apart_then_together_and_how_rivals_differ(show, reports):
    page = show(reports / "pair.html")
    assert page.text("#verdict") == "Ambiguous"
    assert "One other pose fits" in page.text("#reasons")
    assert not page.one("#next").is_displayed()
    page.button("Top").click()
    for pane, share in ((BEFORE, 0), (AFTER, 6 / 14)):
        orange, blue = (page.colours(pane)[name].any(axis=0) for name in ("orange", "blue"))
        assert (orange & blue).sum() / (orange | blue).sum() == pytest.approx(share, abs=0.05)
    assert page.all("#rivals tbody tr")[2].text.split()[:4] == ["Rival", "2", "0.0°", "0.8"]
    for rival, colour, other in (("Rival 1", "red", "blue"), ("Rival 2", "blue", "red")):
        page.button(rival).click()
        colours = page.colours(DISTANCES)
        assert colours[colour].sum() > 300 > 100 * colours[other].sum()
    assert "199.2" in page.text("#matrix")
    page.button("Front").click()
    best, rival = (np.nonzero(page.colours(BEFORE)[name])[0].mean() for name in ("white", "orange"))
    assert rival > best + 5


def test_the_largest_gaps_count_and_small_shares_are_told_apart(show, reports):
    page = show(reports / "raised.html")
    assert "Over tolerance" not in page.figures()
    page.type_tolerance("0.8")
    assert page.figures()["Over tolerance"] == "14%"
    colours = page.colours(DISTANCES)
    assert 0.1 < colours["red"].sum() / colours["green"].sum() < 0.25
    page.type_tolerance("1.5")
    assert page.figures()["Over tolerance"] == "0.060%"
    assert float(page.all("#histogram rect")[-1].get_attribute("height")) >= 2


def test_a_tolerance_is_read_as_it_was_meant_or_refused(show, reports):
    page = show(reports / "raised.html")
    for text, problem in (("0.5 mm", "choose the unit"), ("1,500", "1.5 or 1500"), ("5", "too wide"), ("-1", "above")):
        page.type_tolerance(text)
        assert problem in page.text("#reading")
        assert "Over tolerance" not in page.figures()
    page.type_tolerance("0,0005")
    assert page.text("#reading") == "Read as ±0.0005 in the scans' own unit. The scans are about 10 across."
    page.type_tolerance("0.5 mm")
    page.choose("#unit", "m")
    assert "Read as ±0.0005 m." in page.text("#reading")
    assert page.figures()["Over tolerance"] == "14%"


def test_a_comparison_opens_with_its_tolerance(show, reports):
    page = show(reports / "compared.html")
    assert page.text("#verdict") == "Fail"
    assert page.figures()["Over tolerance"] == "14%"


def test_a_failed_pair_looks_wrong_and_says_what_to_try(show, reports):
    page = show(reports / "failed.html")
    colours = page.colours(DISTANCES)
    assert colours["blue"].sum() > 100 * colours["green"].sum()
    assert "--source-scale" in page.text("#next")
    assert "(source)" in page.text("#legend")
    assert "fixed" not in page.text("body")


def test_after_back_the_controls_and_the_matrix_agree(show, reports):
    page = show(reports / "pair.html", script="addEventListener('unload', () => {});")  # so that it is not kept whole
    page.choose("#placing", "Rival 2")
    page.choose("#up", "+y")
    page.type_tolerance("0.5")
    page.driver.get((reports / "none.html").as_uri())
    page.driver.back()
    chosen, up, typed = page.value("['placing', 'up', 'tolerance'].map((id) => document.getElementById(id).value)")
    assert chosen == page.text("#pose-title")
    assert (chosen, up, typed) in (("Best guess", "+z", ""), ("Rival 2", "+y", "0.5"))
    assert ("199.2" in page.text("#matrix")) == (chosen == "Rival 2")


def test_the_matrix_is_copied_by_keyboard(show, reports):
    page = show(reports / "pair.html")
    page.one("#copy").send_keys(Keys.TAB)
    assert (np.loadtxt(page.value("String(getSelection())").splitlines()) == SURVEY).all()
    page.one("#copy").send_keys(Keys.ENTER)
    assert page.value("document.getElementById('copy').textContent") == "Copied"
    page.one("#tolerance").send_keys(Keys.CONTROL, "v")
    assert page.one("#tolerance").get_property("value").split() == page.text("#matrix").split()


def test_keys_mouse_and_cut_move_all_the_views(show, reports):
    page = show(reports / "pair.html")
    start = page.picture(DISTANCES)
    page.one("#cut").send_keys(Keys.END)
    assert page.picture(AFTER).any(axis=2).sum() < 100
    page.press(Keys.HOME, Keys.TAB)
    for keys in ([Keys.LEFT], [Keys.SHIFT, Keys.UP], ["+"]):
        page.press(*keys)
        assert (page.picture(DISTANCES) != start).any()
        page.press("0")
        assert (page.picture(DISTANCES) == start).all()
    webdriver.ActionChains(page.driver, duration=0).drag_and_drop_by_offset(page.one("canvas"), 60, 0).perform()
    assert (page.picture(DISTANCES) != start).any()


def test_without_webgl_names_stay_text_and_rivals_can_be_chosen(show, reports):
    page = show(reports / "pair.html", PHONE, "HTMLCanvasElement.prototype.getContext = () => null")
    assert page.driver.title == f"Ambiguous: {MARKUP} onto target"
    assert MARKUP in page.text("#pose-note")
    assert not page.all("img")
    assert page.one("#no-webgl").is_displayed()
    assert len(page.all("#histogram rect")) > 10
    assert page.value("document.documentElement.scrollWidth") <= PHONE
    assert page.one("#placing").is_displayed()
    page.choose("#placing", "Rival 1")
    assert "200.2" in page.text("#matrix")


@pytest.mark.parametrize("width", [PHONE, 1100])
def test_an_enlarged_view_stays_in_sight_and_prints_unstretched(show, reports, width):
    page = show(reports / "pair.html", width)
    page.all("figure button")[DISTANCES].click()
    assert page.is_in_sight(page.one(".enlarged"))
    # A printer lays the page out anew, and the views are not drawn again.
    shapes = page.value("""(() => {
      for (const { media } of document.styleSheets[0].cssRules) {
        if (media) media.mediaText = media.mediaText.includes("print") ? "all" : "not all";
      }
      document.body.style.width = "700px";
      const views = [...document.querySelectorAll("canvas")];
      return views.map((view) => [view.clientWidth / view.clientHeight, view.width / view.height]);
    })()""")
    assert [printed for printed, _ in shapes] == pytest.approx([drawn for _, drawn in shapes], rel=0.02)


def test_the_graph_shows_groups_links_and_scans_left_out(show, reports):
    page = show(reports / "many.html", PHONE)
    assert page.text("#verdict") == "Partly aligned"
    assert f"{MARKUP} is left out. It fits </script> nothing." in page.text("#reasons")
    assert [label.text for label in page.all("#graph > text")] == ["Main group", "Group 2", "Left out"]
    assert [page.one(f"#graph path.{state}").get_attribute("d").count("L") for state in ("kept", "dropped")] == [4, 1]
    assert "It breaks a cycle." in page.one("#links").get_property("textContent")
    page.button("scan 4").send_keys(Keys.ENTER)
    assert page.one("#placing").get_property("value") == "Group 2"
    assert "into the frame of scan 3" in page.text("#pose-note")
    assert page.picture(AFTER).any()
    page.value("arguments[0].scrollIntoView(false)", page.one("#graph"))
    for scan in (6, 5):
        webdriver.ActionChains(page.driver, duration=0).click(page.all("#graph circle")[scan]).perform()
    assert page.text("#pose-title") == MARKUP
    assert page.picture(BEFORE).any()
    assert not page.picture(AFTER).any()
    assert not page.all("img")
    assert page.value("document.documentElement.scrollWidth") <= PHONE


@pytest.mark.parametrize("width", [PHONE, 1100])
def test_picking_keeps_the_table_still_and_the_view_in_sight_and_esc_undoes_it(show, reports, width):
    page = show(reports / "many.html", width)
    whole = page.picture(AFTER)
    page.value("arguments[0].scrollIntoView(false)", page.one("#scans"))
    for row, pane in ((4, AFTER), (0, BEFORE)):
        button = page.all("#scans td button")[row]
        page.value("arguments[0].scrollIntoView({ block: 'nearest' })", button)
        place = page.box(button)
        button.click()
        assert page.box(button) == pytest.approx(place, abs=1)
        assert page.is_in_sight(page.all("figure")[pane])
    page.press(Keys.ESCAPE)
    assert (page.picture(AFTER) == whole).all()


def test_the_table_of_scans_starts_with_the_worst_and_sorts_by_any_heading(show, reports):
    page = show(reports / "many.html")

    def numbers():
        return [int(cell.text) for cell in page.all("#scans td:first-child")]

    assert numbers() == [6, 7, 4, 5, 2, 3, 1]
    page.button("No.").click()
    assert numbers() == [1, 2, 3, 4, 5, 6, 7]
    page.button("No.").click()
    assert numbers() == [7, 6, 5, 4, 3, 2, 1]
    assert re.search(r"Made on \d{4}-\d\d-\d\d .* by foldreg \d.* motion level", page.text("#reasons"))


def test_a_report_opens_where_nothing_fits(show, reports):
    page = show(reports / "none.html")
    assert page.text("#verdict") == "Failed"
    assert "foldreg register" in page.text("#next")
    assert all(page.colours(BEFORE)[name].any() for name in ("orange", "blue"))
    assert "NaN" not in page.text("main")


@pytest.mark.parametrize("count", [0, 2])
def test_copies_are_shown_together_and_one_at_a_time(show, tmp_path, count):
    copies = [registration_of(translation([12.0 * rank, 0, 0])) for rank in range(count)]
    scene = np.vstack([hills(0, seed=1), hills(0, seed=2) + np.array([12, 0, 0])])
    write_copies_report(tmp_path / "copies.html", hills(0), scene, copies)
    page = show(tmp_path / "copies.html")
    assert ("Copy 2" if count else "(part)") in page.text("#legend")
    if count:
        page.button("Copy 2").click()
        assert float(page.text("#matrix").split()[3]) == 12
