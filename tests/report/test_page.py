import gc
import weakref

import numpy as np
import pytest
import trimesh

from zoo.datasets.generated import generate, generate_room
from zoo.geometry.shape import Shape
from zoo.report.blocks import Scene
from zoo.report.page import Page, notebook_html
from zoo.report.palette import label_colours
from zoo.report.payload import pack

MARKUP = """</script><img src=x onerror="window.ran=1"><!-- {script} &amp; 椅子'"""
DRAWN = "document.querySelectorAll('.drawn').length"


@pytest.fixture
def show(browser, tmp_path):
    def opened(blocks, title="Results", **size):
        page = Page(title)
        for block in blocks:
            page.add(block)
        page.write(tmp_path / "page.html")
        browser.open(tmp_path / "page.html", **size)
        browser.wait(DRAWN)

    yield opened
    assert browser.problems() == []


def rows_with(image, colour):
    """The rows of the pixels that have a colour's hue, however they are lit."""
    colour = np.asarray(colour, float)
    lengths = np.linalg.norm(image, axis=2) * np.linalg.norm(colour)
    return np.nonzero(image @ colour > 0.999 * lengths)[0]


def set_control(browser, selector, value, event):
    browser.run(f"""{{ const control = document.querySelector({selector!r});
        control.value = {value!r}; control.dispatchEvent(new Event({event!r})); }}""")


def test_a_page_keeps_no_shape_and_later_shapes_are_small():
    ball, page = trimesh.creation.icosphere(5), Page("")
    chair = generate("chair", 0).shape
    for _ in range(200):
        page.add(Scene("", chair))
    before = len(page.html())
    shape = Shape(np.array(ball.vertices), np.array(ball.faces))
    page.add(Scene("", shape, (ball.triangles_center[:, 0] > 0).astype(int)))
    assert len(page.html()) - before < 20_000
    watched = weakref.ref(shape.points)
    del shape
    gc.collect()
    assert watched() is None


def test_names_stay_text_and_nothing_is_fetched(browser, show, every_block):
    show(every_block(MARKUP + "\udcff"), MARKUP, height=3000)
    browser.wait(f"{DRAWN} == 4 && document.querySelector('.heat')?.width == 8")
    assert browser.run("[window.ran ?? 0, document.images.length]") == [0, 0]
    assert browser.run("document.title") == MARKUP
    for selector in ["h2", ".note", ".legend", "td", ".matrix tbody", ".plot", ".views .note"]:
        assert MARKUP in browser.run(f"document.querySelector({selector!r}).parentNode.textContent")
    assert browser.run("document.querySelectorAll('.mark').length") == 2
    assert browser.run("document.querySelectorAll('.tiles rect').length") == 12
    urls = [event["request"]["url"] for event in browser.heard("Network.requestWillBeSent")]
    assert [url[:5] for url in urls if not url.startswith("data:")] == ["file:"]


def test_odd_blocks_and_packed_numbers_reach_the_browser(browser, show, odd_blocks):
    show(odd_blocks, height=3000)
    browser.wait(f"{DRAWN} == 4 && document.querySelector('.tiles')")
    for high in (2**8, 2**16, 2**32):
        numbers = np.random.default_rng(0).integers(0, high, (50, 3))
        back = browser.run(f"unpack({pack(numbers)!r}).then(numbers => [...numbers])")
        assert back == numbers.T.ravel().tolist()


def test_the_viewer_shows_parts_and_atoms_and_turns_and_zooms(browser, show):
    shape = generate("chair", 0).shape
    show([Scene("chair", shape, shape.labels, shape.label_names, atoms=np.eye(4)[shape.labels])])
    start = browser.canvas()
    seat, back, leg = (rows_with(start, colour) for colour in label_colours(np.arange(3)))
    assert back.mean() < seat.mean() < leg.mean()

    browser.mouse("Wheel", 450, 250, deltaX=0, deltaY=300)
    browser.wait()
    np.testing.assert_array_equal(browser.canvas(), start)
    browser.mouse("Pressed", 450, 250, button="left", clickCount=1)
    browser.mouse("Moved", 560, 250, button="left", buttons=1)
    browser.mouse("Released", 560, 250, button="left", clickCount=1)
    browser.wait()
    turned = browser.canvas()
    assert (turned != start).mean() > 0.01
    browser.mouse("Wheel", 450, 250, deltaX=0, deltaY=300)
    browser.wait("[...viewers.values()][0].zoom < 1")
    assert (browser.canvas() < 250).sum() < 0.5 * (turned < 250).sum()
    for kind in ("Pressed", "Released"):
        browser.mouse(kind, 450, 250, button="left", clickCount=2)
    browser.wait()
    np.testing.assert_array_equal(browser.canvas(), start)

    set_control(browser, ".stage select", "atom 1", "change")
    browser.wait("document.querySelector('.ramp')")
    assert rows_with(browser.canvas(), [253, 238, 122]).mean() == pytest.approx(back.mean(), abs=10)


def test_a_keypoint_behind_the_surface_is_hollow(browser, show):
    ball = trimesh.creation.icosphere(2)
    keypoints = np.array([[0, 0.6, 0.8], [0, -0.6, -0.8]])
    show([Scene("ball", Shape(ball.vertices, ball.faces), keypoints=keypoints)])
    front, behind = (rows_with(browser.canvas(), c) for c in label_colours(np.arange(2)))
    assert len(front) > 2 * len(behind) > 0
    assert front.mean() < behind.mean()


def test_the_viewer_sees_into_a_room(browser, show):
    room = generate_room(0, density=100)
    ids = {name: label for label, name in room.label_names.items()}
    labels = np.select([room.labels == ids["floor_1"], room.labels == ids["ceiling_1"]], [0, 1], -1)
    show([Scene("room", room, labels, up="z", room=True)])
    floor, ceiling = (rows_with(browser.canvas(), c) for c in label_colours(np.arange(2)))
    assert len(floor) > 10_000 and len(ceiling) == 0


def test_of_a_thousand_shapes_only_those_in_sight_are_drawn(browser, show):
    lamp = generate("lamp", 0).shape
    scenes = [Scene(f"lamp_{n:03d}.off", lamp, unfamiliar=n % 100 == 7) for n in range(1000)]
    show(scenes, width=700, height=400)
    browser.run("scrollTo(0, 1e9)")
    browser.wait("CARDS[999].matches('.drawn') && !CARDS[0].matches('.drawn')")
    assert browser.run(DRAWN) <= 8
    assert browser.run("document.querySelectorAll('canvas').length") <= 16

    shown = "CARDS.filter(card => !card.hidden).map(card => card.querySelector('h2').textContent)"
    browser.run("document.querySelector('#strange input').click()")
    assert len(browser.run(shown)) == 10
    set_control(browser, "#filter", "LAMP 507", "input")
    assert browser.run(shown) == ["lamp_507.off"]
    browser.wait("CARDS[507].matches('.drawn')")


def test_a_result_shows_itself_in_a_notebook(browser, tmp_path):
    shape = generate("table", 1).shape
    frame = notebook_html([Scene(MARKUP, shape, shape.labels)])
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{frame}", encoding="utf-8")
    browser.open(tmp_path / "notebook.html")
    assert browser.run("document.body.children.length") == 1
    for _ in range(50):
        browser.wait()
        top = rows_with(np.asarray(browser.screenshot().convert("RGB")), label_colours([0])[0])
        if len(top) > 5000:
            break
    assert len(top) > 5000
    assert browser.problems() == []
