"""Write docs/features.md from the catalogue: python scripts/write_feature_docs.py"""

from itertools import groupby
from pathlib import Path

from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.features.catalogue import EMOTION_PHASES, EMOTION_TOPIC, FEATURES

PAGE_PATH = Path(__file__).parents[1] / "docs" / "features.md"
INTRODUCTION = f"""\
# Features

<!-- Written by scripts/write_feature_docs.py from the catalogue. Do not edit. -->

`candychest analyse` gives each session {len(FEATURES)} features. Each is tested on a planted value.
None has been validated on children playing this game.

- A feature with less than its minimum data is empty, never zero. A share is a proportion, from 0 to 1.
- Practice, calibration, pauses and spans marked as left out do not count. A recording without scenes
  counts whole.
- Looking is dwell time: time in [fixations](gaze.md) on an area of interest. A window is tracked if half
  of it has gaze. The gaze-following features measure response to joint attention.
- With [webcam gaze](webcam-gaze.md), a feature is also empty if that gaze is too inaccurate or too slow.
- Answers count at a trial's first exposure. One that the experimenter enters has no response time or path,
  and a touch screen leaves no path.
- † marks a feature that describes the recording or repeats another. `risk fit` leaves it out by default.
"""


def format_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def build_page() -> str:
    lines = [INTRODUCTION]
    for topic, features in groupby(FEATURES.values(), key=lambda feature: feature.topic):
        if topic == EMOTION_TOPIC:
            continue
        lines += [
            f"## {topic}\n",
            "| Name | Stream | Unit | Meaning | Minimum data |",
            "|---|---|---|---|---|",
        ]
        for feature in features:
            name = f"`{feature.name}`{'' if feature.is_predictor else ' †'}"
            lines.append(
                format_row(name, feature.stream, feature.unit, feature.description, feature.data_requirement)
            )
        lines.append("")
    lines += [
        f"## {EMOTION_TOPIC}\n",
        "Each emotion has a mean and a standard deviation, from 0 to 1, for each part of the game. Frames",
        "are weighted by how long they last. In these names, `happy` stands for any of:",
        ", ".join(f"`{emotion}`" for emotion in EMOTIONS) + ".\n",
        "| Names | Measured | Minimum data |",
        "|---|---|---|",
    ]
    for suffix, phase_description in EMOTION_PHASES.items():
        data_requirement = FEATURES[f"happy_mean{suffix}"].data_requirement
        lines.append(
            f"| `happy_mean{suffix}`, `happy_sd{suffix}` | {phase_description} | {data_requirement} |"
        )
    lines += [
        "\n## Directions fixed in advance\n",
        "`risk norms` uses only these. They come from other tasks, and partly from younger children, so",
        "whether they hold in this game is an open question.\n",
        "| Name | In autism | Source |",
        "|---|---|---|",
    ]
    for feature in FEATURES.values():
        if feature.direction:
            lines.append(
                f"| `{feature.name}` | {'higher' if feature.direction > 0 else 'lower'} | {feature.source} |"
            )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page(), encoding="utf-8", newline="\n")
