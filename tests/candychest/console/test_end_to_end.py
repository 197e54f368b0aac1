"""`candychest` under Xvfb with real mouse and key events, from an empty directory to a report."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import candychest

SCRIPT = """
most_exposures: 1
timing: {movement_speed: 4, after_line_s: 0, prompt_after_s: 100, give_up_after_s: 200}
wording: {practice_hello: [], practice_done: [], new_candy: [], candy_missed: [], go_on: []}
scenes:
  - {type: practice, hits_in_a_row: 1, demonstrate: false}
  - {type: sabotage, visitor: cooperator, trials: 1}
"""
GAME_WIDTH_PX = 640


class XDriver:
    """Runs xdotool, guided by the state that console_probe.py writes."""

    def __init__(self, process, environment, state_path, wait_until):
        self.process, self._environment = process, environment
        self._state_path, self._wait_until = state_path, wait_until

    def run_xdotool(self, *arguments):
        command = ["xdotool", *map(str, arguments)]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True).stdout.strip()

    def read_state(self):
        self._wait_until(self._state_path.exists)
        return json.loads(self._state_path.read_text(encoding="utf-8"))

    def wait_for_text(self, expected):
        self._wait_until(lambda: expected in self.read_state()["text"], 120)

    def focus_console(self):
        self.run_xdotool("windowfocus", "--sync", self.read_state()["window"])

    def find_game_window(self):
        """Search by class, since SDL sets no title that xdotool reads."""

        def list_other_windows():
            windows = self.run_xdotool("search", "--onlyvisible", "--class", ".").split()
            return set(windows) - {str(self.read_state()["window"])}

        return self._wait_until(list_other_windows).pop()

    def click(self, name):
        self.run_xdotool(
            "mousemove", *self._wait_until(lambda: self.read_state()["controls"].get(name)), "click", 1
        )

    def start_session(self):
        self.focus_console()
        self.click("New session")
        self.wait_for_text("Step 1 of 4")
        self.run_xdotool("type", "P07\t52\tm\t2\t2.1\ty\ty\tn\ty\t\ttiny.yaml")
        self.run_xdotool("key", "ctrl+Return")
        self.wait_for_text("Face\nFound.")
        self.click("Play a test sound")
        self.click("Start")
        self.wait_for_text("Practice")


@pytest.fixture
def console(qt_display, camera, tmp_path, wait_until):
    screen = {"window": {"width_px": GAME_WIDTH_PX, "height_px": 360}}
    lab = {"camera": camera.address, "tracker": "none", "screen": screen, "when_device_lost": "continue"}
    (tmp_path / "lab.yaml").write_text(json.dumps(lab), encoding="utf-8")
    (tmp_path / "tiny.yaml").write_text(SCRIPT, encoding="utf-8")
    (opener := tmp_path / ".programs" / "xdg-open").parent.mkdir()
    opener.write_text('#!/bin/sh\ncp "$1" opened.html\n', encoding="utf-8")
    opener.chmod(0o700)
    environment = qt_display | {"XDG_CONFIG_HOME": str(tmp_path / ".config"), "PATH": f"{opener.parent}:/bin"}
    command = [sys.executable, Path(__file__).with_name("console_probe.py"), tmp_path / "state.json"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as process:
        yield XDriver(process, environment, tmp_path / "state.json", wait_until)
        process.terminate()


def test_child_plays_and_the_experimenter_gets_a_report(console, tmp_path, wait_until):
    console.start_session()
    console.run_xdotool("windowfocus", console.find_game_window(), "key", "ctrl+shift+c")
    console.wait_for_text("Paused")
    console.focus_console()
    console.run_xdotool("key", "ctrl+shift+n")
    console.run_xdotool("type", "<b>shy\r")
    console.wait_for_text("Noted: <b>shy")
    console.click("Resume")
    game_window = console.find_game_window()

    def click_target_until_the_result():
        state = console.read_state()
        if position := state["areas"].get("target") or state["areas"].get("option_left"):
            x_px, y_px = (round(coordinate * GAME_WIDTH_PX / 1920) for coordinate in position)
            # The game debounces clicks.
            console.run_xdotool("mousemove", "--window", game_window, x_px, y_px, "click", 1, "sleep", 0.8)
        return "Step 4 of 4" in state["text"]

    wait_until(click_target_until_the_result, 120)
    console.wait_for_text("<b>shy")
    console.click("Open the report")
    console.wait_for_text("The report is in")
    wait_until((tmp_path / "opened.html").exists)

    assert console.read_state()["modules"] == []
    with candychest.open_session(tmp_path / "sessions" / "P07_visit2.h5") as session:
        fields = {marker.kind: marker.fields for marker in session.marker_list}
        assert (session.complete, session.simulated, session.participant.age_months) == (True, False, 52)
        assert list(vars(session.header.consent).values()) == ["2.1", True, True, False, True, None]
        assert (fields["choice"]["side"], fields["choice"]["by"]) == ("left", "child")
        assert (fields["practice_done"]["hits"], fields["note"]["text"]) == (1, "<b>shy")
        assert {"pause", "resume"} <= fields.keys()
        assert session.mouse["pressed"].any()
        assert len(session.video) > 15
        assert "&lt;b&gt;shy" in (session.results.directory / "report.html").read_text(encoding="utf-8")


def test_killing_the_console_keeps_the_session(console, tmp_path, wait_until):
    console.start_session()
    wait_until(lambda: "target" in console.read_state()["areas"])

    console.process.kill()

    path = tmp_path / "sessions" / "P07_visit2.h5"
    wait_until(lambda: path.exists() and not path.with_suffix(".journal").exists())
    recorded = candychest.info(path)
    assert (recorded["complete"], recorded["damaged"], recorded["ending"]) == (False, [], "interrupted")
    for name in ("video", "markers", "mouse"):
        assert (recorded["streams"][name]["samples"] > 0, recorded["streams"][name]["dropped"]) == (True, 0)
