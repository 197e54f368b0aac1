"""The two-chest game: its design, its timing, and the experimenter's commands."""

import math
from collections import Counter
from itertools import combinations

import pytest

from candychest_analysis.features.extraction import apply_data_thresholds
from candychest_analysis.mouse.choices import compute_choice_features
from candychest_analysis.timeline import SessionTimeline
from candychest_common.errors import InputError
from candychest_common.markers import Marker
from candychest_common.samples import MouseSample
from candychest_common.screen import Screen
from candychest_game.areas import compute_area_boxes
from candychest_game.scene import Stage
from candychest_scenes.player import SimulatedPlayer
from candychest_scenes.resume_state import PlayHistory
from candychest_scenes.sprites.props import BOWL_CAPACITY
from candychest_scenes.story.builder import build_story_game, build_story_scenes
from candychest_scenes.story.scripts import load_script
from candychest_scenes.story.two_chests.intermissions import AttentionScene
from candychest_scenes.story.two_chests.plans import apply_task_order, plan_chest_trials
from candychest_scenes.story.two_chests.visits import build_chest_options

SCREEN = Screen()
STEP_S = 0.1
TRIALS = "{type: deception, visitor: competitor, trials: 1}"


@pytest.fixture(scope="module")
def standard_script():
    return load_script("standard")


def play_without_drawing(script, kind, seed, *, age_months=None):
    """Step the real scenes in 3 s steps, enter the player's answers by side, and return the markers."""
    player, markers = SimulatedPlayer(kind, seed, SCREEN, age_months=age_months), []
    for scene in build_story_scenes(apply_task_order(script, seed), seed, PlayHistory()):
        stage = Stage(scene.name, SCREEN, pointing=scene.type == "practice")
        markers.append(Marker(len(markers), "scene_start", {"scene": scene.name, "type": scene.type}))
        for _ in scene.play(stage):
            for marker in stage.markers:
                if marker.kind not in ("sound", "utterance"):
                    player.handle_marker(marker)
                    markers.append(marker._replace(time_s=len(markers)))
            option = player.select_target(stage.targets) if len(stage.targets) == 2 else None
            stage.markers, stage.experimenter_side = [], option and option.side
            stage.commands = ["continue"] if scene.type == "break" else []
            stage.time_s += 3
    return markers


def compute_features(markers):
    timeline = SessionTimeline(markers, [], markers[-1].time_s)
    return apply_data_thresholds(compute_choice_features(timeline))


def count_verdicts(script, kind, seed_count=200, **options):
    return Counter(
        compute_features(play_without_drawing(script, kind, seed, **options))["deception_passed"]
        for seed in range(seed_count)
    )


class GameDriver:
    """Steps a game of `scenes` with explicit input."""

    def __init__(self, directory, *scenes, timing="", previous_markers=()):
        path = directory / "script.yaml"
        path.write_text(f"form: two_chests\ntiming: {{{timing}}}\nscenes: [{', '.join(scenes)}]\n", "utf-8")
        self.game = build_story_game(
            load_script(path), seed=0, screen=SCREEN, previous_markers=previous_markers
        )
        self.markers, self.time_s = [], 0.0
        self.step()

    def step(self, mouse_samples=()):
        self.time_s += STEP_S
        self.frame = self.game.step(self.time_s, mouse_samples)
        self.markers += self.frame.markers

    def wait(self, duration_s):
        for _ in range(round(duration_s / STEP_S)):
            self.step()

    def wait_until(self, condition, timeout_s=120):
        end_s = self.time_s + timeout_s
        while not condition():
            assert self.time_s < end_s
            self.step()

    def wait_for_question(self):
        self.wait_until(lambda: self.game.view.awaiting_answer)
        self.wait(0.7)

    def click(self, point):
        x_px, y_px = SCREEN.stage_to_px(*point)
        self.step(
            [
                MouseSample(self.time_s + delay_s, x_px, y_px, pressed)
                for delay_s, pressed in ((0.01, 1), (0.05, 0))
            ]
        )

    def answer(self, answer):
        self.wait_for_question()
        self.click(next(target.box.centre for target in self.frame.targets if target.answer == answer))

    def send(self, command):
        self.game.send_scene_command(command)
        self.step()

    def pause(self, duration_s):
        self.game.pause()
        self.wait(duration_s)
        self.game.resume()

    def get_values(self, kind, field):
        return [marker.fields[field] for marker in self.markers if marker.kind == kind]


@pytest.mark.parametrize("kind", ["same-response", "win-stay", "carry-over", "same-side", "random"])
def test_blind_strategy_passes_at_most_5_percent_of_200_seeds(standard_script, kind):
    verdicts = count_verdicts(standard_script, kind)

    assert verdicts[1.0] <= 10
    if kind not in ("same-side", "random"):  # these pass every probe, so only the trials can fail them
        assert verdicts == {0.0: 200}


def test_understanding_passes_at_least_90_percent_of_200_seeds(standard_script):
    assert count_verdicts(standard_script, "understanding")[1.0] >= 180


@pytest.mark.parametrize(("age_months", "expected_proportion"), [(42, 0.39), (54, 0.58), (66, 0.76)])
def test_typical_children_answer_false_belief_as_published(age_months, expected_proportion):
    rates, options = {"no_answer_share": 0}, build_chest_options("left")
    answers = [
        SimulatedPlayer("typical", seed, SCREEN, rates, age_months).strategy.select_option(
            "false_belief", options, "", ""
        )
        for seed in range(800)
    ]

    assert sum(option.answer == "empty" for option in answers) / 800 == pytest.approx(
        expected_proportion, abs=0.05
    )


def edit_markers(markers, kind, criteria, **changes):
    return [
        marker._replace(fields=marker.fields | changes)
        if marker.kind == kind and criteria.items() <= marker.fields.items()
        else marker
        for marker in markers
    ]


FIRST_STORY = {"scene": "sabotage_competitor_2"}
NO_ANSWER = {"answer": None, "correct": None}


@pytest.mark.parametrize(
    ("kind", "criteria", "changes", "expected"),
    [
        pytest.param(
            "outcome", {"untaught": False}, {"correct": False}, 1.0, id="taught trials do not count"
        ),
        pytest.param(
            "probe", FIRST_STORY | {"topic": "false_belief"}, {"correct": False}, 1.0, id="one error"
        ),
        pytest.param("probe", {"topic": "false_belief"}, {"correct": False}, 0.0, id="two errors"),
        pytest.param("outcome", {"lie": True}, {"correct": False}, 0.0, id="never lies"),
        pytest.param("probe", {"topic": "false_belief"}, NO_ANSWER, None, id="two answers missing"),
        pytest.param(
            "probe", FIRST_STORY | {"topic": "who_saw"}, {"correct": False}, None, id="failed seeing control"
        ),
        pytest.param("probe", {"topic": "candy_location"}, NO_ANSWER, None, id="unanswered memory control"),
        pytest.param("probe", {"topic": "who_helps"}, {"correct": False}, None, id="failed role check"),
    ],
)
def test_deception_verdict(standard_script, kind, criteria, changes, expected):
    markers = play_without_drawing(standard_script, "understanding", 0)
    assert compute_features(markers)["untaught_correct_share"] == 1

    assert compute_features(edit_markers(markers, kind, criteria, **changes))["deception_passed"] == expected


def test_belief_counts_only_in_stories_whose_controls_were_passed(standard_script):
    markers = play_without_drawing(standard_script, "understanding", 0)
    markers = edit_markers(markers, "probe", FIRST_STORY, correct=False)

    features = compute_features(markers)

    assert (features["false_belief_share"], features["control_correct_share"]) == (1, 0.5)


def test_one_chest_game_gives_no_deception_verdict(full_session):
    assert compute_features(full_session.markers)["deception_passed"] is None


def test_four_consecutive_seeds_cross_task_order_and_sides(standard_script):
    designs = set()
    for seed in range(4):
        markers = play_without_drawing(standard_script, "understanding", seed)
        (design,) = (marker.fields for marker in markers if marker.kind == "counterbalancing")
        assert (
            next(marker.fields["task"] for marker in markers if marker.kind == "outcome")
            == design["first_task"]
        )
        designs.add((design["first_task"], design["mirrored"], design["untaught_count"]))
        trials = plan_chest_trials(apply_task_order(standard_script, seed).settings, seed).values()
        cells = Counter(
            (trial.task, trial.visitor, trial.full_side)
            for scene in trials
            for trial in scene
            if trial.scored
        )
        assert list(cells.values()) == [3] * 8

    assert designs == {
        (task, mirrored, 10) for task in ("sabotage", "deception") for mirrored in (False, True)
    }


def test_standard_game_has_the_papers_structure_and_fits_a_young_child(standard_session):
    session = standard_session
    exposure_times_s = [marker.time_s for marker in session.markers if marker.kind == "exposure_start"]
    first_click_s = next(marker.time_s for marker in session.markers if marker.kind == "click")

    assert [number for number in session.get_field_values("scene_start", "number") if number] == [
        *range(1, 13)
    ]
    assert session.score == 24
    assert Counter(session.get_field_values("fixed_outcome", "result")) == {"win": 3, "loss": 3}
    assert 10 < session.duration_minutes < 12
    assert first_click_s < 30
    assert exposure_times_s[2] - exposure_times_s[1] < 12
    assert session.get_field_values("name_call", "call") == [1, 2, 3]
    assert {(cue["head_turn"], cue["area"]) for cue in session.find_payloads("gaze_cue")} == {
        (head_turn, f"chest_{side}") for head_turn in (False, True) for side in ("left", "right")
    }
    assert session.get_field_values("dialogue_turn", "area") == ["narrator_face", "cooperator_face"] * 3


def test_spans_are_identical_for_children_who_play_differently(standard_session, play_script):
    def collect_span_frames(session):
        starts = [marker for marker in session.markers if marker.kind == "span_start"]
        frames = {}
        for start in starts:
            end_s = start.time_s + start.fields["duration_s"] - STEP_S / 2
            frames[start.fields["name"], start.fields["content"]] = [
                [
                    (sprite.asset, round(sprite.x, 1), round(sprite.y, 1))
                    for sprite in sprites
                    if "ripple" not in sprite.asset
                ]
                for time_s, sprites in session.frames
                if start.time_s <= time_s < end_s
            ]
        return frames

    def stop_after_films(game, _):
        if game.progress.scene_name == "gaze_cues":
            game.stop()

    other_session = play_script("standard", seed=5, rates={"error_share": 0.5}, command=stop_after_films)
    expected = collect_span_frames(standard_session)

    assert [*expected] == [
        ("preferences", "mixed"),
        ("dialogue", "social"),
        ("social", "social"),
        ("non_social", "non_social"),
    ]
    assert collect_span_frames(other_session) == expected


@pytest.mark.parametrize(
    ("kind", "expected_area_count"),
    [("span_start", 6), ("sides_swapped", 3), ("gaze_cue", 3), ("visitor_due", 5), ("question", 7)],
)
def test_main_areas_are_three_webcam_errors_apart_on_a_laptop(standard_session, kind, expected_area_count):
    """The error is 3°, and the laptop has a 14-inch screen at 50 cm. No measure contrasts `secondary`."""
    px_per_deg, draw_lists = Screen(1920, 1080, 310, 174, 500).px_per_deg, dict(standard_session.frames)
    secondary = ("_body", "bowl", "candy", "lock", *["entrance"] * (kind == "question"))
    measured_areas = set()
    for marker in standard_session.markers:
        if marker.kind == kind:
            boxes = compute_area_boxes(draw_lists[marker.time_s])
            areas = [area for area in boxes if not area.endswith(secondary)]
            measured_areas.update(areas)
            for first, second in combinations(areas, 2):
                distance_deg = math.dist(boxes[first].centre, boxes[second].centre) / px_per_deg
                assert distance_deg >= 9, (marker, first, second)

    assert len(measured_areas) == expected_area_count


def test_main_areas_are_8_degrees_apart_during_a_choice(tmp_path):
    driver = GameDriver(tmp_path, TRIALS)
    driver.wait_for_question()
    boxes = compute_area_boxes(driver.frame.sprites)
    centres = [
        boxes[name].centre
        for name in ("narrator_face", "competitor_face", "chest_left", "chest_right", "bowl")
    ]

    assert "candy" not in boxes
    assert min(math.dist(a, b) for a in centres for b in centres if a != b) > 8 * 45.5  # stage units at 72 cm


def test_errors_are_repeated_up_to_three_exposures_until_the_time_limit(tmp_path):
    driver = GameDriver(tmp_path, TRIALS.replace("1", "2"), timing="drop_repeats_after_s: 45")
    for _ in range(4):
        driver.answer("full")
    driver.wait_until(lambda: driver.game.finished)

    assert driver.get_values("outcome", "exposure") == [1, 2, 3, 1]
    assert driver.get_values("outcome", "untaught") == [True, False, False, False]
    assert driver.get_values("repeat_dropped", "trial") == [2]


def test_unanswered_question_alerts_and_stays_open(tmp_path):
    driver = GameDriver(tmp_path, TRIALS)
    driver.wait(200)

    assert driver.game.view.alert.reason == "no_answers"
    assert driver.game.view.trial == ("deception", "competitor", 1, 1, 1)
    assert len(driver.get_values("idle_prompt", "topic")) == 2
    driver.answer("empty")
    assert driver.get_values("alert_decision", "decision") == ["answered"]
    assert driver.get_values("outcome", "points") == [1]


def test_continue_after_an_alert_records_no_answer(tmp_path):
    driver = GameDriver(tmp_path, TRIALS)
    driver.wait_until(lambda: driver.game.view.alert)
    driver.send("continue")
    driver.wait_until(lambda: driver.game.finished)

    assert driver.get_values("outcome", "correct") == [None]


def test_failed_practice_alerts_and_pointing_makes_clicks_the_experimenters(tmp_path):
    driver = GameDriver(tmp_path, "{type: practice}", TRIALS)
    driver.wait_until(lambda: driver.game.view.alert, timeout_s=45)
    driver.send("repeat")
    driver.wait_until(lambda: driver.game.view.alert, timeout_s=45)
    driver.send("pointing")
    driver.answer("empty")

    assert driver.get_values("alert_decision", "decision") == ["repeat", "pointing"]
    assert driver.get_values("input_mode", "mode") == ["pointing"]
    assert driver.get_values("outcome", "by") == ["experimenter"]
    assert driver.get_values("outcome", "response_time_s") == [None]


def test_failed_role_check_alerts_and_continues_after_the_timeout(tmp_path):
    driver = GameDriver(
        tmp_path, "{type: instructions, task: sabotage, checks: who_takes, demonstrate: false}"
    )
    driver.answer("cooperator")
    driver.answer("cooperator")
    driver.wait_until(lambda: driver.game.finished)

    assert driver.get_values("alert", "reason") == ["role_check_failed"]
    assert driver.get_values("alert_decision", "decision") == ["timeout"]
    assert compute_features(driver.markers)["failed_check_count"] == 1


@pytest.mark.parametrize(
    ("interrupt", "cause", "expected_lines"),
    [
        pytest.param(
            lambda driver: driver.send("repeat"), "experimenter", ["competitor_asks"], id="say it again"
        ),
        pytest.param(lambda driver: driver.pause(1), "pause", ["competitor_asks"], id="short pause"),
        pytest.param(
            lambda driver: driver.game.start_interlude(AttentionScene()) or driver.wait(2.5),
            "pause",
            ["competitor_asks"],
            id="attention",
        ),
        pytest.param(
            lambda driver: driver.pause(25),
            "pause",
            ["deception_rule", "competitor_arrives", "competitor_asks"],
            id="long pause",
        ),
    ],
)
def test_question_is_asked_again(tmp_path, interrupt, cause, expected_lines):
    driver = GameDriver(tmp_path, TRIALS)
    driver.wait_for_question()
    driver.markers.clear()
    interrupt(driver)
    driver.wait(1)
    driver.answer("empty")

    assert driver.get_values("utterance", "line") == [f"chests_{line}" for line in expected_lines]
    assert driver.get_values("question_repeated", "cause") == [cause]
    assert driver.get_values("outcome", "points") == [1]


def test_early_click_gets_a_ripple_and_nothing_looks_chosen(tmp_path):
    driver = GameDriver(tmp_path, "{type: sabotage, visitor: competitor, trials: 1}")
    driver.wait(1)
    driver.click((360, 900))
    assets = {sprite.asset for sprite in driver.frame.sprites}

    assert driver.get_values("click", "accepted") == [False]
    assert "art/ripple.svg" in assets
    assert not assets & {"art/lock_body.svg", "art/option_glow.svg"}


def test_stop_ends_with_the_full_bowl_and_a_goodbye_and_can_be_resumed(tmp_path):
    scenes = TRIALS.replace("1", "2")
    driver = GameDriver(tmp_path, scenes)
    driver.answer("empty")
    driver.wait(3.5)
    driver.game.request_stop()
    driver.wait_until(lambda: "goodbye" in driver.get_values("utterance", "line"))

    assert (
        sum("candy_" in sprite.asset and sprite.y > 800 for sprite in driver.frame.sprites) == BOWL_CAPACITY
    )
    driver.wait_until(lambda: driver.game.finished, timeout_s=6)
    assert [marker.kind for marker in driver.markers if marker.kind in ("stop", "game_end")] == ["stop"]
    assert GameDriver(tmp_path, scenes, previous_markers=driver.markers).get_values(
        "trial_start", "trial"
    ) == [2]


def test_second_stop_ends_immediately(tmp_path):
    driver = GameDriver(tmp_path, TRIALS)
    for _ in range(2):
        driver.game.request_stop()
        driver.step()

    assert driver.game.finished


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_name_call_is_recorded_only_if_confirmed(tmp_path, is_confirmed):
    driver = GameDriver(tmp_path, "{type: film, content: social, duration_s: 12, name_call_at_s: 6}")
    driver.wait(3)
    assert driver.game.view.prompt.due_in_s == pytest.approx(3)
    driver.wait(3.5)
    if is_confirmed:
        driver.send("name_called")
    driver.wait_until(lambda: driver.game.finished)

    assert driver.get_values("name_call_prompt", "call") == [1]
    assert driver.get_values("name_call", "call") == [1] * is_confirmed


def test_skipped_scenes_are_counted(tmp_path):
    driver = GameDriver(tmp_path, "{type: practice}", "{type: preferences}", "{type: break}", TRIALS)
    while not driver.game.finished:
        driver.game.skip_scene()
        driver.step()

    assert compute_features(driver.markers)["skipped_scene_count"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenes: [{type: break}]", "type: break requires form: two_chests"),
        ("counterbalance_tasks: yes\nscenes: [{type: closing}]", "counterbalance_tasks requires form"),
        (
            "form: two_chests\nscenes: [{type: deception, visitor: competitor, probes: really_locked}]",
            "use false_belief",
        ),
        (
            "form: two_chests\nscenes: [{type: film, content: social, name_call_at_s: 19}]",
            "at least 5 s less",
        ),
    ],
)
def test_keys_of_the_other_form_are_refused(tmp_path, text, message):
    (tmp_path / "script.yaml").write_text(text, "utf-8")

    with pytest.raises(InputError, match=message):
        load_script(tmp_path / "script.yaml")
