"""The main path in Firefox. Playwright needs a build of its own, so WebDriver BiDi drives it."""

import itertools
import json
import re
import subprocess
import time

import pytest
from websockets.sync.client import connect

from tests.pages import NAMES, program
from tests.reviews import CLEAN, read_decided

TIMEOUT = 60  # seconds
ENTER, ESCAPE, RIGHT, DOWN = "\ue006", "\ue00c", "\ue014", "\ue015"  # WebDriver's codes for keys


class Firefox:
    def __init__(self, socket):
        self.socket, self.numbers = socket, itertools.count()
        self.send("session.new", capabilities={})
        self.tab = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **parameters):
        command = {"id": next(self.numbers), "method": method, "params": parameters}
        self.socket.send(json.dumps(command))
        answer = json.loads(self.socket.recv(TIMEOUT))
        assert answer["type"] == "success", answer
        return answer["result"]

    def until(self, script):
        """Return a script's value, once that is true."""
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            options = {"expression": script, "target": {"context": self.tab}, "awaitPromise": False}
            value = self.send("script.evaluate", **options).get("result", {}).get("value")
            if value:
                return value
            time.sleep(0.05)
        raise TimeoutError(script)

    def shows(self, selector, text):
        self.until(f"document.querySelector({selector!r}).textContent.includes({text!r})")

    def act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.send("input.performActions", context=self.tab, actions=[source])

    def press(self, keys):
        self.act("key", [{"type": x, "value": key} for key in keys for x in ("keyDown", "keyUp")])

    def click(self, selector):
        box = f"document.querySelector({selector!r}).getBoundingClientRect()"
        x, y = (int(self.until(f"{box}.{side}")) + 12 for side in "xy")
        clicking = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *clicking])


@pytest.fixture
def firefox(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile")
    command = [program("firefox-esr", "firefox"), "--headless", "--no-remote", "--profile", profile]
    command += ["--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            printed = (re.search(r"ws://\S+", line) for line in process.stderr)
            with connect(f"{next(filter(None, printed))[0]}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.kill()


def test_from_the_overview_to_the_last_flagged_image(scanned, server, firefox):
    def is_open(name):
        firefox.shows("#facts h2", name)
        firefox.until("!document.querySelector('#stage .loading')")

    firefox.send("browsingContext.navigate", context=firefox.tab, url=server.address)
    firefox.click(".headline .button")
    firefox.shows(".cursor", NAMES[0])
    firefox.press("kzx")
    firefox.shows("#toast", f"Rejected {NAMES[0]}")
    firefox.press(f"ldo{DOWN}{ENTER}")
    firefox.shows(".cursor", NAMES[2])
    firefox.press(ENTER)
    is_open(NAMES[2])
    firefox.press("s")
    is_open(NAMES[3])
    firefox.press(f"2{RIGHT}{ESCAPE}")
    firefox.until("!history.state && !document.body.matches('.saving')")
    firefox.send("browsingContext.reload", context=firefox.tab, wait="complete")
    firefox.shows(".cursor", NAMES[4])
    firefox.press("ax")
    firefox.shows("#end", "Every flagged image is decided")
    firefox.press("t")
    firefox.shows("#above h3", "above 1")
    firefox.click("#threshold")
    firefox.until("!document.activeElement.select()")
    firefox.press("0,85")
    firefox.shows("#above h3", "above 0.85")
    firefox.click("#above button")
    firefox.shows("#toast", f"Rejected {CLEAN[1]}")

    rows = read_decided(scanned.decisions)
    assert {path.removeprefix("./"): decision + label for path, decision, label in rows} == (
        dict.fromkeys([NAMES[0], *CLEAN[:2], *NAMES[4:]], "reject")
        | dict.fromkeys(NAMES[1:3], "keepdog")
        | {NAMES[3]: "keep"}
    )
