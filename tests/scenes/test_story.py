import re
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

from candychest_common.screen import Screen
from candychest_game.areas import compute_area_boxes
from candychest_game.renderer import Renderer
from candychest_game.scene import Scene
from candychest_scenes.story.builder import build_story_game, load_assets
from candychest_scenes.story.scripts import load_script
from candychest_scenes.story.trial_plans import plan_trials

SABOTAGE_SCENE = "{type: sabotage, visitor: competitor, trials: 1}"


def test_full_script_has_practice_and_twelve_scenes_in_published_order(full_session):
    visits = ["cooperator", "competitor"] * 2

    assert [
        (scene["type"], scene["visitor"]) for scene in full_session.find_payloads("scene_end", skipped=False)
    ] == [
        ("practice", None),
        ("preferences", None),
        ("instructions", None),
        *(("sabotage", visitor) for visitor in visits),
        ("instructions", None),
        *(("deception", visitor) for visitor in visits),
        ("closing", None),
    ]
    assert full_session.get_field_values("scene_start", "number") == [None, *range(1, 13)]
    assert full_session.markers[-1].kind == "game_end"


def test_correct_answers_score_24_with_six_lies_and_unscored_mixed_round(full_session):
    mixed = full_session.find_payloads("outcome", scored=False)

    assert full_session.score == 24
    assert len(full_session.find_payloads("outcome", scored=True, lie=True)) == 6
    assert len({(trial["task"], trial["visitor"]) for trial in mixed}) == 4
    assert {trial["scene"] for trial in mixed} == {"closing"}
    assert Counter(full_session.get_field_values("probe", "topic", correct=True)) == dict.fromkeys(
        ["who_helps", "who_takes", "really_locked", "visitor_believes"], 2
    )
    assert all(full_session.get_field_values("question", "from_centre"))


def test_player_that_never_lies_scores_18(play_script):
    sink = play_script(
        "one_chest_demo", answers=lambda *trial: "locked" if trial == ("sabotage", "competitor") else "open"
    )

    assert sink.score == 18


def test_fixed_outcomes_and_final_bowl_are_independent_of_score(play_script):
    correct_session = play_script("one_chest_demo")
    incorrect_session = play_script(
        "one_chest_demo", answers=lambda task, visitor: "open" if visitor == "competitor" else "locked"
    )

    def count_bowl_candies(sink):
        return sum("candy" in sprite.asset and sprite.x < 330 for sprite in sink.frames[-2][1])

    assert (correct_session.score, incorrect_session.score) == (24, 0)
    assert incorrect_session.get_field_values("outcome", "exposure", scored=True) == [1, 2, 3] * 24
    assert (
        incorrect_session.find_payloads("fixed_outcome")
        == correct_session.find_payloads("fixed_outcome")
        != []
    )
    assert count_bowl_candies(incorrect_session) == count_bowl_candies(correct_session) == 12


def test_correct_repeat_exposure_scores_zero(play_script, write_script):
    answers = iter(["open", "locked"])

    sink = play_script(write_script(SABOTAGE_SCENE), answers=lambda *_: next(answers))

    assert sink.get_field_values("outcome", "correct") == [False, True]
    assert sink.score == 0


def test_timeout_is_prompted_and_not_scored_as_error(play_script, write_script):
    sink = play_script(write_script(SABOTAGE_SCENE), answers=lambda *_: None)

    assert [(outcome["answer"], outcome["correct"]) for outcome in sink.find_payloads("outcome")] == [
        (None, None)
    ]
    assert {"prompt", "prompt_2", "no_answer"} <= set(sink.get_field_values("utterance", "line"))


def test_failed_comprehension_check_is_corrected_and_repeated(play_script, write_script):
    script = write_script("{type: instructions, task: deception, checks: who_takes, demonstrate: false}")

    sink = play_script(script, rates={"probe_error_share": 1})

    assert sink.get_field_values("probe", "answer") == ["cooperator", "cooperator"]
    assert sink.get_field_values("utterance", "line").count("competitor_role") == 2


def test_practice_ends_at_criterion_or_target_limit(play_script, write_script):
    script = write_script("{type: practice, hits_in_a_row: 3, most_targets: 6}")

    (passed,), (capped,) = (
        play_script(script, rates={"miss_share": miss_rate}).find_payloads("practice_done")
        for miss_rate in (0, 1)
    )

    assert (passed["hits"], passed["misses"], passed["passed"]) == (3, 0, True)
    assert (capped["hits"], capped["passed"]) == (6, False)


def test_sides_are_counterbalanced_per_condition_and_vary_by_seed():
    orders = set()
    for seed in range(20):
        trials = [trial for plan in plan_trials(load_script().settings, seed).values() for trial in plan]
        cells = Counter((trial.task, trial.visitor, trial.correct_side) for trial in trials if trial.scored)
        assert list(cells.values()) == [3] * 8
        orders.add(tuple(trials))
    assert len(orders) == 20


def test_preferences_scene_is_passive_and_swaps_sides_halfway(full_session):
    start_s, swap_s, end_s = (
        marker.time_s
        for marker in full_session.markers
        if marker.fields["scene"] == "preferences" and marker.kind.startswith(("scene", "sides"))
    )
    frames = [sprites for time_s, sprites in full_session.frames if start_s <= time_s < end_s]
    first, last = compute_area_boxes(frames[0]), compute_area_boxes(frames[-1])

    assert first["pinwheel"].centre[0] == last["narrator_face"].centre[0] != last["pinwheel"].centre[0]
    utterances = [
        marker
        for marker in full_session.markers
        if marker.kind == "utterance" and marker.fields["scene"] == "preferences"
    ]
    for is_first_half in (True, False):
        assert (
            sum(
                marker.fields["duration_s"]
                for marker in utterances
                if (marker.time_s < swap_s) == is_first_half
            )
            > 10
        )
    assert end_s - swap_s == pytest.approx(20, abs=0.2)
    assert not any(sprite.asset == "art/pointer.svg" for sprites in frames for sprite in sprites)


def test_lock_is_displayed_at_sabotage_questions_and_not_at_deception_questions(full_session):
    draw_lists, question_counts = dict(full_session.frames), Counter()
    for marker in full_session.markers:
        if marker.kind == "question" and marker.fields["scene"].startswith(("sabotage", "deception")):
            task, areas = (
                marker.fields["scene"].partition("_")[0],
                compute_area_boxes(draw_lists[marker.time_s]),
            )
            question_counts[task] += 1
            assert ("lock" in areas) == (task == "sabotage")
            assert any("/lock_" in sprite.asset for sprite in draw_lists[marker.time_s]) == (
                task == "sabotage"
            )
            assert {"option_left", "option_right", "chest", "candy", "narrator_face"} <= areas.keys()

    assert question_counts == {"sabotage": 12, "deception": 16}  # 12 trials each, and 4 probes


def test_utterances_do_not_overlap_and_animate_mouths(full_session):
    speech_end_s = 0
    for marker in full_session.markers:
        if marker.kind == "utterance":
            assert marker.time_s >= speech_end_s
            speech_end_s = marker.time_s + marker.fields["duration_s"]
            speech_frames = [
                sprites for time_s, sprites in full_session.frames if marker.time_s <= time_s <= speech_end_s
            ]
            assert any(
                re.search(r"mouth_\w+_[123]", sprite.asset) for sprites in speech_frames for sprite in sprites
            )


def test_all_used_assets_exist_and_are_preloaded_except_closed_eyes(full_session):
    script = load_script("full")
    assets = load_assets(script)
    displayed = {
        sprite.asset: sprite for _, sprites in full_session.frames for sprite in sprites if sprite.asset
    }
    preloaded = {
        sprite.asset for sprite in build_story_game(script, seed=0, screen=Screen()).get_preload_sprites()
    }

    assert set(full_session.get_field_values("sound", "asset")) <= assets.keys()
    assert displayed.keys() - preloaded <= {"art/eyes_shut.svg"}
    Renderer(assets, (320, 180)).preload_sprites(displayed.values())


def test_documented_area_sizes_match_draw_lists(full_session):
    docs = (Path(__file__).parents[2] / "docs" / "game.md").read_text(encoding="utf-8")
    rows = re.findall(r"\| `(\w+)` \| (\d+) × (\d+) \| ([\d.]+) × ([\d.]+) \|", docs)
    draw_lists, boxes = dict(full_session.frames), {}
    for marker in full_session.markers:
        if marker.kind in ("question", "sides_swapped"):
            boxes |= compute_area_boxes(draw_lists[marker.time_s])

    assert len(rows) >= 6
    for area, *documented in rows:
        size = (boxes[area].width, boxes[area].height)
        half_deg = Screen().px_to_deg(960 + size[0] / 2, 540 + size[1] / 2)
        assert list(map(float, documented[:2])) == pytest.approx(size, abs=1), area
        assert list(map(float, documented[2:])) == pytest.approx([2 * half for half in half_deg], abs=0.06), (
            area
        )


def test_script_durations_match_docs_and_estimate(play_script, full_session):
    assert 7 < play_script("short").duration_minutes < 9
    assert 3.5 < play_script("one_chest_demo", frame_rate_hz=20).duration_minutes < 4.8
    assert full_session.expected_s == pytest.approx(full_session.duration_minutes * 60, rel=0.1)


def test_seed_reproduces_session_for_any_clock_origin_and_screen(play_script, write_script):
    script = write_script("{type: closing, mixed_trials: 2}")
    first, other = (play_script(script, seed=seed, frame_rate_hz=60) for seed in (1, 2))
    later = play_script(script, seed=1, frame_rate_hz=60, start_s=987654.321)

    for stream in ("markers", "frames", "mouse_samples", "gaze_samples"):
        rows, rows_later = ([repr(row[1:]) for row in getattr(sink, stream)] for sink in (first, later))
        assert rows == rows_later
    assert first.markers != other.markers
    for screen in (Screen(1024, 768), Screen(3840, 2160)):
        assert play_script(script, seed=1, screen=screen).get_field_values(
            "outcome", "side"
        ) == first.get_field_values("outcome", "side")


@pytest.mark.parametrize("after_s", [0.3, 3.1, 7.7, 11.3])
def test_every_scene_can_be_skipped_at_any_time(play_script, after_s):
    def skip_after_delay(game, sink):
        starts_s = [marker.time_s for marker in sink.markers if marker.kind == "scene_start"]
        if starts_s and sink.frames[-1][0] - starts_s[-1] > after_s:
            game.skip_scene()

    sink = play_script("one_chest_demo", command=skip_after_delay)

    assert len(sink.find_payloads("scene_end")) == 13
    assert sink.markers[-1].kind == "game_end"


class ExtraScene(Scene):
    def __init__(self, name):
        super().__init__(name, "calibration", expected_s=1)

    def play(self, stage):
        yield

    def draw(self, stage):
        return ()


EXTRA_SCENES = {
    insertion_point: [ExtraScene(insertion_point)]
    for insertion_point in ("after_practice", "between_tasks", "end", "resumed")
}


def test_extra_scenes_are_placed_at_insertion_points():
    game = build_story_game(load_script("short"), seed=0, screen=Screen(), extra_scenes=EXTRA_SCENES)

    kinds = [scene.name if scene.type == "calibration" else scene.type for scene in game.scenes]
    assert " ".join(kind for kind, _ in groupby(kinds)) == (
        "practice after_practice preferences instructions sabotage "
        "between_tasks instructions deception closing end"
    )


@pytest.mark.parametrize("crashed", [False, True])
def test_resumed_game_continues_and_repeated_trial_scores_zero(play_script, crashed):
    def stop_in_the_fifth_trial(game, sink):
        if len(sink.find_payloads("question", topic="choice")) == 5:
            game.stop()

    first = play_script("one_chest_demo", command=stop_in_the_fifth_trial)
    second = play_script(
        "one_chest_demo", previous_markers=first.markers[: -2 if crashed else None], extra_scenes=EXTRA_SCENES
    )

    assert second.get_field_values("scene_start", "scene")[:2] == ["resumed", "sabotage_competitor_1"]
    repeated = second.find_payloads("outcome")[0]
    assert (repeated["trial"], repeated["exposure"], repeated["first_exposure"]) == (2, 2, False)
    assert (first.score, second.score) == (4, 19)
