"""The scenes of the recognition test: instructions with practice, then the test items."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from candychest_analysis.irt.bank import BankItem
from candychest_common.drawing import Sprite
from candychest_common.markers import RECOGNITION_SCRIPT_NAME, Marker, MarkerKind, RecognitionResponsePayload
from candychest_common.screen import Screen
from candychest_game.game import Game
from candychest_game.questions import Choice, ask_question, wait_for_start
from candychest_game.scene import Scene, Stage, Steps, Target
from candychest_scenes import sounds
from candychest_scenes.language import RECOGNITION_PREFIX, Language
from candychest_scenes.recognition import layout
from candychest_scenes.recognition.design import ItemSelector, RecognitionDesign
from candychest_scenes.resume_state import read_play_history
from candychest_scenes.sprites import props
from candychest_scenes.story.builder import InsertionPoint, create_game

ITEMS_PER_BLOCK = 30
REST_S = 10.0
LINE_GAP_S = 0.3
ANSWER_DISPLAY_S = 0.4
START_TIMEOUT_S = 8.0
PROMPT_AFTER_S = 10.0
RESPONSE_TIMEOUT_S = 30.0
CONTINUE_TIMEOUT_S = 300.0
HOVER_LABEL_DELAY_S = 0.7
EXPECTED_ITEM_S = 6.0  # for estimating the remaining time

DrawCallback = Callable[[], Iterable[Sprite]]


@dataclass(frozen=True)
class TestContext:
    """The state shared by both scenes. `language` is None for adults, who get text instead of speech."""

    design: RecognitionDesign
    stimuli: Mapping[str, layout.Stimulus]
    language: Language | None
    previously_shown: set[str]  # the items displayed before an interruption


def build_recognition_game(
    design: RecognitionDesign,
    stimuli: Mapping[str, layout.Stimulus],
    language: Language | None,
    *,
    seed: int,
    sex: str | None,
    screen: Screen,
    previous_markers: Sequence[Marker] = (),
    extra_scenes: Mapping[InsertionPoint, Sequence[Scene]] | None = None,
) -> Game:
    """Build the test's game. The other parameters are those of `build_story_game`.

    A resumed test keeps the responses in `previous_markers`, and continues with the next item.
    """
    completed_scenes, extra_scenes = read_play_history(previous_markers).completed_scenes, extra_scenes or {}
    selector = ItemSelector(design, seed=seed, sex=sex)
    for _, kind, fields in previous_markers:
        if kind == MarkerKind.RECOGNITION_RESPONSE and not fields["practice"]:
            selector.record_response(fields["item"], fields["correct"])
    shown_items = {
        fields["item"]
        for _, kind, fields in previous_markers
        if kind == MarkerKind.QUESTION and "item" in fields
    }
    context = TestContext(design, stimuli, language, shown_items)
    practice_scene, items_scene = RecognitionPracticeScene(context), RecognitionItemsScene(context, selector)
    scenes: list[Scene] = [practice_scene, *extra_scenes.get("after_practice", ())]
    if practice_scene.name in completed_scenes:
        scenes = list(extra_scenes.get("resumed", ()))
    if items_scene.name not in completed_scenes:
        scenes += [items_scene, *extra_scenes.get("periodic", ())]
    scenes += extra_scenes.get("end", ())
    return create_game(scenes, screen)


class RecognitionScene(Scene):
    def __init__(self, context: TestContext, name: str, type: str, *, expected_s: float) -> None:
        super().__init__(name, type, expected_s=expected_s)
        self.context = context
        self.adult = context.language is None
        self.draw_foreground: DrawCallback = tuple
        self._speech_end_s = 0.0
        self._hovered: Target | None = None
        self._label_due_s: float | None = None

    @abstractmethod
    def run_steps(self) -> Steps:
        """Yield once per frame until the scene ends."""

    def play(self, stage: Stage) -> Steps:
        self.stage = stage
        with closing(self.run_steps()) as steps:
            for _ in steps:
                self._update_hover()
                yield

    def draw(self, stage: Stage) -> Iterable[Sprite]:
        return [layout.draw_backdrop(), *self.draw_foreground()]

    def get_preload_sprites(self) -> Iterable[Sprite]:
        adult = self.adult
        yield from [
            layout.draw_backdrop(),
            *layout.draw_answer_cards(adult=adult, highlighted=["happy"]),
            *self._draw_start_button(),
        ]
        yield from [
            *layout.draw_confidence_scale(adult=adult, confidence=0),
            *layout.draw_continue_button(adult=adult, time_s=0),
        ]
        yield from map(
            layout.draw_text, ["question", "instructions", "practice", "begin", "rest", "goodbye"] * adult
        )

    def start_line(self, name: str) -> None:
        """Start the line `name`, unless another is playing or the participant is an adult."""
        if self.context.language and self.stage.time_s >= self._speech_end_s:
            line = self.context.language.lines[RECOGNITION_PREFIX + name]
            self.stage.add_marker(
                MarkerKind.UTTERANCE,
                speaker=line.speaker,
                line=line.name,
                text=line.text,
                duration_s=line.duration_s,
            )
            self.stage.play_sound(line.asset)
            self._speech_end_s = self.stage.time_s + line.duration_s + LINE_GAP_S

    def wait_for_silence(self) -> Steps:
        while self.stage.time_s < self._speech_end_s:
            yield

    def play_line(self, name: str) -> Steps:
        yield from self.wait_for_silence()
        self.start_line(name)
        yield from self.wait_for_silence()

    def show_cards(self, line: str) -> Steps:
        """Play `line` with the answer cards displayed. Highlight the card named `line`, if any."""
        self.draw_foreground = lambda: layout.draw_answer_cards(adult=False, highlighted=[line])
        yield from self.play_line(line)

    def wait_for_continue(self, background: Iterable[Sprite]) -> Steps:
        self.draw_foreground = lambda: [
            *background,
            *layout.draw_continue_button(adult=self.adult, time_s=self.stage.time_s),
        ]
        self.start_line("go_on")
        yield from ask_question(self.stage, "go_on", [layout.CONTINUE_TARGET], timeout_s=CONTINUE_TIMEOUT_S)

    def present_item(
        self, item: BankItem, *, practice: bool, record_response: Callable[[str, bool | None], None]
    ) -> Steps:
        """Run one trial. Correct and incorrect answers get identical feedback."""
        stage, stimulus = self.stage, self.context.stimuli[item.name]
        self.draw_foreground = self._draw_start_button
        yield from self.wait_for_silence()
        yield from wait_for_start(
            stage,
            layout.START_TARGET,
            timeout_s=START_TIMEOUT_S,
            prompt_after_s=START_TIMEOUT_S / 2,
            prompt=lambda: self.start_line("star"),
        )
        onset_s, clock_offset_s, choice = stage.time_s, stage.now_s - stage.time_s, Choice()
        self.draw_foreground = lambda: [
            stimulus.get_sprite(stage.time_s - onset_s),
            *layout.draw_answer_cards(
                adult=self.adult, highlighted=[choice.answer, self._hovered and self._hovered.answer]
            ),
            *[layout.draw_text("question", y=70)] * self.adult,
        ]
        if practice:
            self.start_line("question")
        choice = yield from self._ask_question(
            "emotion", layout.ANSWER_TARGETS, "question", item, stimulus.times_s[-1]
        )
        # A pause or an earlier exposure adds unmeasured viewing time, so the response time is invalid.
        uninterrupted = (
            stage.now_s - stage.time_s - clock_offset_s < 0.01
            and item.name not in self.context.previously_shown
        )
        correct = None if choice.answer is None else choice.answer == item.emotion
        record_response(item.name, correct)
        response: RecognitionResponsePayload = {
            "scene": self.name,
            "item": item.name,
            "emotion": item.emotion,
            "answer": choice.answer,
            "correct": correct,
            "response_time_s": choice.response_time_s if uninterrupted else None,
            "confidence": None,
            "practice": practice,
        }
        try:
            yield from stage.wait(ANSWER_DISPLAY_S)
            if self.context.design.settings.confidence and choice.answer not in (None, layout.UNKNOWN_ANSWER):
                yield from self._collect_confidence(item, response)
        finally:  # write the response even if the game is stopped
            stage.add_marker(MarkerKind.RECOGNITION_RESPONSE, **response)

    def _collect_confidence(self, item: BankItem, response: RecognitionResponsePayload) -> Steps:
        stage = self.stage

        def draw_scale() -> list[Sprite]:
            hovered_value = layout.convert_x_to_confidence(stage.pointer[0]) if self._hovered else None
            return layout.draw_confidence_scale(
                adult=self.adult, confidence=hovered_value if stage.targets else response["confidence"]
            )

        yield from self.wait_for_silence()
        self.draw_foreground = draw_scale
        self.start_line("confidence_how" if response["practice"] else "confidence")
        if (
            yield from self._ask_question("confidence", [layout.SCALE_TARGET], "confidence_how", item)
        ).answer:
            response["confidence"] = next(
                layout.convert_x_to_confidence(click.x) for click in stage.clicks if click.accepted
            )
            yield from stage.wait(ANSWER_DISPLAY_S)

    def _ask_question(
        self, topic: str, options: Sequence[Target], prompt: str, item: BankItem, clip_s: float = 0.0
    ) -> Generator[None, None, Choice]:
        choice = yield from ask_question(
            self.stage,
            topic,
            options,
            timeout_s=RESPONSE_TIMEOUT_S + clip_s,
            prompt_after_s=PROMPT_AFTER_S + clip_s,
            prompt=lambda: self.start_line(prompt),
            item=item.name,
        )
        if choice.answer and not self.adult:
            self.stage.play_sound(sounds.CHOOSE)
        return choice

    def _draw_start_button(self) -> list[Sprite]:
        return props.draw_start_button(*layout.START_TARGET.box.centre, time_s=0)

    def _update_hover(self) -> None:
        """Speak the name of a hovered card, so that a child does not have to memorise the icons."""
        stage = self.stage
        hovered = next((target for target in stage.targets if target.box.contains(*stage.pointer)), None)
        if hovered != self._hovered:
            self._hovered, self._label_due_s = hovered, stage.time_s + HOVER_LABEL_DELAY_S
        if (
            hovered in layout.ANSWER_TARGETS
            and self._label_due_s
            and stage.time_s >= max(self._label_due_s, self._speech_end_s)
        ):
            self._label_due_s = None
            self.start_line(hovered.answer)


class RecognitionPracticeScene(RecognitionScene):
    def __init__(self, context: TestContext) -> None:
        expected_s = 25 + EXPECTED_ITEM_S * len(context.design.practice)
        super().__init__(context, f"{RECOGNITION_SCRIPT_NAME}_practice", "practice", expected_s=expected_s)

    def run_steps(self) -> Steps:
        items = self.context.design.practice
        if self.adult:
            yield from self.wait_for_continue(
                [
                    layout.draw_text("instructions", y=340),
                    *[layout.draw_text("practice", y=690)] * bool(items),
                ]
            )
        else:
            yield from self.show_cards("hello")
            for card in layout.ANSWER_TARGETS:
                yield from self.show_cards(card.answer)
            yield from self.show_cards("how")
            if self.context.design.practice:
                self.draw_foreground = self._draw_start_button
                self.start_line("star")
        for item in items:
            yield from self.present_item(item, practice=True, record_response=lambda *_: None)
        yield from self.wait_for_silence()


class RecognitionItemsScene(RecognitionScene):
    def __init__(self, context: TestContext, selector: ItemSelector) -> None:
        remaining_count = context.design.max_items - len(selector.answers)
        super().__init__(
            context,
            RECOGNITION_SCRIPT_NAME,
            RECOGNITION_SCRIPT_NAME,
            expected_s=5 + EXPECTED_ITEM_S * remaining_count,
        )
        self._selector = selector

    def run_steps(self) -> Steps:
        selector, items_in_block = self._selector, 0
        try:
            yield from (
                self.wait_for_continue([layout.draw_text("begin")])
                if self.adult
                else self.show_cards("begin")
            )
            while item := selector.select_next_item():
                if items_in_block == ITEMS_PER_BLOCK:
                    items_in_block = 0
                    yield from self._run_rest_break()
                yield from self.present_item(item, practice=False, record_response=selector.record_response)
                items_in_block += 1
        finally:  # a stopped or skipped test is scored on the responses so far
            self.stage.add_marker(MarkerKind.RECOGNITION_RESULT, **selector.build_result_payload(self.name))
        self.draw_foreground = lambda: (
            [layout.draw_text("goodbye")] if self.adult else props.draw_pause_screen(0)
        )
        yield from self.stage.wait(2.0) if self.adult else self.play_line("goodbye")

    def _run_rest_break(self) -> Steps:
        self.stage.add_marker(MarkerKind.RECOGNITION_REST, least_s=REST_S)
        background = [layout.draw_text("rest")] if self.adult else []
        self.draw_foreground = lambda: background or props.draw_pause_screen(self.stage.time_s)
        yield from self.wait_for_silence()
        self.start_line("rest")
        yield from self.stage.wait(REST_S)
        yield from self.wait_for_continue(background)
