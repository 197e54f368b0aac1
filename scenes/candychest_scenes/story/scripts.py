"""The script format: scene order, timing and wording. See docs/scripts.md."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from candychest_common.errors import InputError, format_suggestion
from candychest_common.files import read_text
from candychest_common.normalisation import normalise_name
from candychest_common.stimulus_digests import append_stimulus_digests
from candychest_common.yaml_files import MAX_YAML_BYTES, YamlModel, parse_yaml
from candychest_scenes.language import (
    Language,
    VoiceLine,
    list_story_cues,
    list_two_chest_cues,
    load_language,
)
from candychest_scenes.stimuli.settings import StimulusTrial

if TYPE_CHECKING:
    from candychest_scenes.stimuli.library import StimulusLibrary

FORMAT_VERSION = 1
NAME_CALL_WINDOW_S = 5.0
SHIPPED_SCRIPTS_DIRECTORY = Path(__file__).parents[1] / "shipped_scripts"
SHIPPED_SCRIPT_NAMES = ("standard", "full", "short", "demo")

Visitor = Literal["cooperator", "competitor"]
Task = Literal["sabotage", "deception"]
NonNegativeSeconds = Annotated[float, Field(ge=0, le=600)]
PositiveSeconds = Annotated[float, Field(gt=0, le=600)]


def _normalise_name_list(raw: object) -> object:
    """Convert a list, a comma-separated string or None to a list of normalised names."""
    if isinstance(raw, str):
        raw = raw.split(",")
    if isinstance(raw, list):
        return [normalise_name(name) for name in raw]
    return [] if raw is None else raw


NormalisedNames = BeforeValidator(_normalise_name_list)


class TimingSettings(YamlModel):
    movement_speed: float = Field(1.0, ge=0.25, le=4)
    after_line_s: NonNegativeSeconds = 0.35
    reach_start_within_s: NonNegativeSeconds = 8
    prompt_after_s: PositiveSeconds = 8
    give_up_after_s: PositiveSeconds = 24
    visitor_due_s: NonNegativeSeconds = 1.2
    gaze_cue_s: PositiveSeconds = 2.5
    reaction_s: NonNegativeSeconds = 3.5  # the minimum time from a fixed outcome to the next event
    # The two-chest form only:
    drop_repeats_after_s: float = Field(900, ge=0, le=21_600)
    long_pause_s: PositiveSeconds = 20  # after a pause this long, the rule is repeated
    alert_timeout_s: PositiveSeconds = 30

    @model_validator(mode="after")
    def _validate_prompt_time(self) -> Self:
        if self.prompt_after_s >= self.give_up_after_s:
            raise ValueError(
                f"prompt_after_s ({self.prompt_after_s:g}) must be less than "
                f"give_up_after_s ({self.give_up_after_s:g}), or no prompt is played"
            )
        return self


class SceneSettings(YamlModel):
    name: str | None = Field(None, min_length=1, max_length=60)

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str | None) -> str | None:
        if name and not f"_{name}".replace("-", "_").isidentifier():
            raise ValueError(f"scene name '{name}' may contain only letters, digits, _ and -, and no spaces")
        return name and unicodedata.normalize("NFC", name)


class PracticeSettings(SceneSettings):
    type: Literal["practice"]
    hits_in_a_row: int = Field(4, ge=1, le=50)
    most_targets: int = Field(12, ge=1, le=100)
    demonstrate: bool = True

    @model_validator(mode="after")
    def _validate_hit_count(self) -> Self:
        if self.hits_in_a_row > self.most_targets:
            raise ValueError(
                f"hits_in_a_row ({self.hits_in_a_row}) must not exceed most_targets ({self.most_targets})"
            )
        return self


class PreferencesSettings(SceneSettings):
    type: Literal["preferences"]
    duration_s: float = Field(40, ge=2, le=600)


class InstructionsSettings(SceneSettings):
    type: Literal["instructions"]
    task: Task
    checks: Annotated[list[Literal["who_helps", "who_takes"]], NormalisedNames] = ["who_helps", "who_takes"]  # noqa: RUF012
    check_tries: int = Field(2, ge=1, le=5)
    demonstrate: bool = True


class TrialsSettings(SceneSettings):
    type: Task
    visitor: Visitor
    trials: int = Field(3, ge=1, le=50)
    probes: Annotated[list[Literal["really_locked", "visitor_believes"]], NormalisedNames] = []  # noqa: RUF012
    fixed_outcome: Literal["win", "loss"] | None = None
    false_belief: bool = False

    @model_validator(mode="after")
    def _validate_probes(self) -> Self:
        if self.probes and self.type != "deception":
            raise ValueError(f"only deception scenes can have probes, but this scene's type is {self.type}")
        return self


class ClosingSettings(SceneSettings):
    type: Literal["closing"]
    mixed_trials: int = Field(4, ge=0, le=48)


class FilmSettings(SceneSettings):
    type: Literal["film"]
    content: Annotated[
        Literal["social", "non_social", "dialogue", "gaze_cues"], BeforeValidator(normalise_name)
    ]
    duration_s: float = Field(20, ge=2, le=600)  # not used by `gaze_cues`
    name_call_at_s: float | None = Field(None, ge=0, le=600)

    @model_validator(mode="after")
    def _validate_name_call(self) -> Self:
        if self.name_call_at_s is None:
            return self
        if self.content == "gaze_cues":
            raise ValueError("a film with the content gaze_cues cannot have name_call_at_s")
        if self.name_call_at_s + NAME_CALL_WINDOW_S > self.duration_s:
            raise ValueError(
                f"name_call_at_s ({self.name_call_at_s:g}) must be at least {NAME_CALL_WINDOW_S:g} s "
                f"less than duration_s ({self.duration_s:g})"
            )
        return self


class BreakSettings(SceneSettings):
    type: Literal["break"]
    duration_s: NonNegativeSeconds = 15  # the minimum


class StimulusSettings(SceneSettings):
    type: Literal["image", "video"]
    trials: list[StimulusTrial] = Field(min_length=1, max_length=200)
    order: Literal["fixed", "seeded"] = "fixed"
    sides: Literal["fixed", "seeded"] = "fixed"
    gap_s: NonNegativeSeconds = 0.5

    @model_validator(mode="after")
    def _validate_durations(self) -> Self:
        for number, trial in enumerate(self.trials, 1):
            if self.type == "image" and trial.duration_s is None:
                raise ValueError(f"trial {number} of this image scene needs duration_s")
        return self


def _normalise_scene_type(raw: object) -> object:
    """Normalise the discriminator `type`, which pydantic reads before the model normalises its keys."""
    if not isinstance(raw, dict):
        return raw
    return dict(
        ("type", normalise_name(value)) if normalise_name(key) == "type" else (key, value)
        for key, value in raw.items()
    )


AnySceneSettings = (
    PracticeSettings
    | PreferencesSettings
    | InstructionsSettings
    | TrialsSettings
    | ClosingSettings
    | FilmSettings
    | BreakSettings
    | StimulusSettings
)


def _list_cues(form: str | None) -> list[str]:
    return list_two_chest_cues() if form == "two_chests" else list_story_cues()


class ScriptFile(YamlModel):
    format_version: int = FORMAT_VERSION
    form: Annotated[Literal["one_chest", "two_chests"], BeforeValidator(normalise_name)] = "one_chest"
    counterbalance_tasks: bool = False
    language: str = Field("en", pattern=r"^[^\x00]*$")
    most_exposures: int = Field(3, ge=1, le=10)
    timing: TimingSettings = TimingSettings()
    wording: dict[str, Annotated[list[str], NormalisedNames]] = {}  # noqa: RUF012
    scenes: list[
        Annotated[AnySceneSettings, Field(discriminator="type"), BeforeValidator(_normalise_scene_type)]
    ] = Field(min_length=1, max_length=100)

    @model_validator(mode="before")
    @classmethod
    def _validate_format_version(cls, raw: object) -> object:
        version = raw.get("format_version") if isinstance(raw, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(f"this script has the newer format {version}; update Candy Chest to play it")
        return raw

    @field_validator("wording")
    @classmethod
    def _validate_cues(cls, wording: dict[str, list[str]], info: ValidationInfo) -> dict[str, list[str]]:
        cues = _list_cues(info.data.get("form"))
        for cue in wording:
            if normalise_name(cue) not in cues:
                raise ValueError(
                    f"wording has the unknown cue '{cue}'; {format_suggestion(normalise_name(cue), cues)}"
                )
        return {normalise_name(cue): lines for cue, lines in wording.items()}

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        for name, count in Counter(self.scene_names).items():
            if count > 1:
                raise ValueError(f"{count} scenes are named '{name}'; scene names must be unique")
        return self

    @model_validator(mode="after")
    def _validate_form(self) -> Self:
        if self.form == "two_chests":
            if any(getattr(scene, "probes", None) for scene in self.scenes):
                raise ValueError("probes requires form: one_chest; with two chests, use false_belief: true")
            return self
        used_keys = {
            "counterbalance_tasks": self.counterbalance_tasks,
            "false_belief": any(getattr(scene, "false_belief", False) for scene in self.scenes),
            **{f"type: {scene.type}": True for scene in self.scenes if scene.type in ("film", "break")},
            **{
                key: key in self.timing.model_fields_set
                for key in ("drop_repeats_after_s", "long_pause_s", "alert_timeout_s")
            },
        }
        for key, is_used in used_keys.items():
            if is_used:
                raise ValueError(f"{key} requires form: two_chests")
        return self

    @property
    def scene_names(self) -> list[str]:
        """Each scene's `name`, or a default such as `practice` or `sabotage_competitor_1`."""
        stems = [
            f"{scene.type}_{scene.visitor}"
            if isinstance(scene, TrialsSettings)
            else getattr(scene, "content", scene.type)
            if scene.type == "film"
            else scene.type
            for scene in self.scenes
        ]
        names = []
        for index, (scene, stem) in enumerate(zip(self.scenes, stems, strict=True)):
            is_unique = stems.count(stem) == 1 and (
                stem in ("practice", "preferences", "closing")
                or scene.type in ("film", "break", "image", "video")
            )
            names.append(scene.name or (stem if is_unique else f"{stem}_{stems[: index + 1].count(stem)}"))
        return names


@dataclass(frozen=True)
class Script:
    name: str
    text: str
    settings: ScriptFile
    language: Language
    stimuli: StimulusLibrary | None = None

    @property
    def language_name(self) -> str:
        """The `language` argument with which `load_script` loads the same language."""
        return self.language.name

    def get_line_names(self, cue: str) -> list[str]:
        """Return the names of the lines that are played for `cue`."""
        return self.settings.wording.get(cue, [cue])

    @property
    def required_line_names(self) -> list[str]:
        cues = _list_cues(self.settings.form)
        return list(dict.fromkeys(name for cue in cues for name in self.get_line_names(cue)))

    @property
    def lines(self) -> list[VoiceLine]:
        return [line for name in self.required_line_names for line in self.language.get_variants(name)]


def load_script(name_or_path: str | Path = "standard", language: str | Path | None = None) -> Script:
    """Load and validate a shipped script or a lab's file. `language` overrides the script's language."""
    script = _read_script(name_or_path, language)
    if errors := list(script.language.find_errors(script.required_line_names)):
        hint = f" `candychest check` lists {len(errors) - 1} more." if len(errors) > 1 else ""
        raise InputError(errors[0] + hint)
    return script


def find_language_errors(
    name_or_path: str | Path = "standard", language: str | Path | None = None
) -> list[str]:
    """Return a message for each required line or recording that is missing or invalid."""
    script = _read_script(name_or_path, language)
    return list(script.language.find_errors(script.required_line_names))


def _read_script(name_or_path: str | Path, language: str | Path | None) -> Script:
    path = Path(name_or_path).expanduser()
    if normalise_name(name_or_path) in SHIPPED_SCRIPT_NAMES:
        name, path = (
            normalise_name(name_or_path),
            SHIPPED_SCRIPTS_DIRECTORY / f"{normalise_name(name_or_path)}.yaml",
        )
    elif path.suffix or path.exists():
        # The suffix distinguishes a lab's full.yaml from the shipped script `full`.
        name = path.name
    else:
        raise InputError(
            f"Script '{name_or_path}' is neither a file nor a shipped script; "
            f"{format_suggestion(path.name, SHIPPED_SCRIPT_NAMES)}"
        )
    text = read_text(path, max_bytes=MAX_YAML_BYTES)
    settings = parse_yaml(text, ScriptFile, source=str(path))
    loaded_language = (
        load_language(language) if language else load_language(settings.language, root_directory=path.parent)
    )
    stimuli = _load_stimuli(settings, path.parent)
    text = append_stimulus_digests(text, stimuli.digests if stimuli else ())
    return Script(name, text, settings, loaded_language, stimuli)


def _load_stimuli(settings: ScriptFile, directory: Path) -> StimulusLibrary | None:
    scenes = [scene for scene in settings.scenes if isinstance(scene, StimulusSettings)]
    if not scenes:
        return None
    from candychest_scenes.stimuli.library import StimulusLibrary  # imports pygame

    return StimulusLibrary([(scene.type, trial) for scene in scenes for trial in scene.trials], directory)
