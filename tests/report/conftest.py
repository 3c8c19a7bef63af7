"""Blocks to draw, and headless Chromium on its DevTools pipe: no driver and no open port."""

import base64
import io
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from zoo.datasets.generated import generate
from zoo.geometry.shape import Shape
from zoo.report.blocks import Curves, Matrix, Row, Scene, Table, Views

FLAGS = """--headless --disable-gpu --enable-unsafe-swiftshader --disable-quic --no-first-run
--disable-background-networking --disable-component-update --disable-sync
--disable-features=IsolateSandboxedIframes --remote-debugging-pipe"""


class Browser:
    def __init__(self, program, profile):
        flags = [*FLAGS.split(), f"--user-data-dir={profile}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        # Chromium reads commands from descriptor 3 and answers on 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.unread, self.sent, self.session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1(1 << 20)
            assert more, "Chromium has exited"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.sent += 1
        request = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.sent:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, width=900, height=600):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self.receive()

    def run(self, code):
        reply = self.call(
            "Runtime.evaluate", expression=code, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait(self, condition="true"):
        """Until the condition holds, and what it set off has been painted."""
        self.run(f"""(async () => {{
            const frame = () => new Promise(requestAnimationFrame), end = Date.now() + 120000;
            while (!({condition})) {{
                if (Date.now() > end) throw new Error("timed out");
                await frame();
            }}
            for (let n = 0; n < 3; n++) await frame();
        }})()""")

    def mouse(self, kind, x, y, **more):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **more)

    def screenshot(self):
        return Image.open(io.BytesIO(base64.b64decode(self.call("Page.captureScreenshot")["data"])))

    def canvas(self, number=0):
        """int [H,W,3]: what a shape's viewer shows."""
        url = self.run(f"document.querySelectorAll('.stage canvas')[{number}].toDataURL()")
        image = Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))
        return np.asarray(image.convert("RGB")).astype(int)

    def problems(self):
        logged = [entry["entry"] for entry in self.heard("Log.entryAdded")]
        faults = [e for e in logged if e["level"] == "error" or "INVALID" in e["text"]]
        return self.heard("Runtime.exceptionThrown") + faults

    def close(self):
        self.process.terminate()
        self.process.communicate()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no chromium on PATH")
    opened = Browser(program, tmp_path_factory.mktemp("profile"))
    yield opened
    opened.close()


@pytest.fixture(scope="session")
def every_block():
    """A function from a name to blocks of each kind, with that name in all their texts."""

    def blocks(name):
        rng, made = np.random.default_rng(0), generate("chair", 3)
        mesh, names = made.shape, dict.fromkeys(range(12), name)
        scenes = [
            Scene(name, mesh, mesh.labels, names, note=name, unfamiliar=True),
            Scene(name, mesh, names=names, keypoints=made.keypoints, scores=rng.random(12)),
        ]
        images = rng.integers(0, 255, (4, 16, 16), np.uint8)
        attention = rng.random((4, 5)), rng.random((4, 5, 8)), rng.random(8)
        return [
            Table(name, [name, "n"], [[name, 1], ["b", np.float32("nan")]]),
            Curves(name, np.arange(4), {name: np.array([1, np.nan, 3, 2])}, name, name),
            Matrix(name, [name, "b"], np.array([[3, 1], [0, 0]])),
            *scenes,
            Row(name, scenes),
            Views(name, images, rng.random((4, 5, 4)), *attention, note=name),
        ]

    return blocks


@pytest.fixture(scope="session")
def odd_blocks():
    """Blocks at the edges of what a task may give."""
    corners = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [np.nan] * 3])
    quad = Shape(corners, np.array([[0, 1, 2], [0, 2, 3], [0, 1, 4]]), np.array([0, 0, 1]))
    point = Shape(np.ones((1, 3)))
    return [
        Scene("polygons", quad, np.array([-1, 10**9]), values=np.full(5, np.nan), room=True),
        Scene("flat", Shape(corners), atoms=np.zeros((5, 2)), room=True, up="z"),
        Scene("one point", point, values=np.ones(1), keypoints=np.zeros((0, 3)), room=True),
        Scene("nothing finite", Shape(corners[4:]), np.array([-1]), keypoints=corners),
        Curves("no points", np.zeros(0), {"a": np.zeros(0)}, "", ""),
        Curves("no lines", np.zeros(1), {}, "", ""),
        Matrix("no classes", [], np.zeros((0, 0))),
        Table("no rows", ["a"], []),
        Row("no hits", []),
        Views("no boxes", np.zeros((1, 8, 8), np.uint8), np.zeros((1, 0, 4)), np.zeros((1, 0))),
    ]
