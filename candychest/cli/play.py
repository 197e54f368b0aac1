"""`candychest demo`, `play` and `check`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import candychest
from candychest.cli.analyse import format_analysis
from candychest.cli.command import CommandResult, combine_options, command, flag, option
from candychest.cli.consent import assent_option, consent_options
from candychest_common.game_checks import describe_game_problems

PLAYER_KINDS_HELP = (
    "typical, autistic, understanding, same-response, win-stay, carry-over, same-side or random"
)

lab_option = option("--lab", type=Path, help="The lab settings file. [default: lab.yaml, if present]")
script_option = option(
    "--script",
    metavar="NAME|FILE",
    help="standard, full, short, demo, or a YAML file. [default: as in lab.yaml, else standard]",
)
participant_and_output_options = combine_options(
    option("--participant", metavar="ID", help="A pseudonym, never a name."),
    option("--out", type=Path, help="The output directory. No file in it is overwritten."),
    option("--age-months", type=int, help="The child's age."),
    option("--sex", help="female, male or other."),
    option("--visit", default=1, help="The number of this visit."),
)
recording_options = combine_options(
    lab_option,
    option("--video", type=Path, help="A video to loop instead of the webcam."),
    option("--player", metavar="KIND", help=f"Simulate child and tracker: {PLAYER_KINDS_HELP}."),
    option("--speed", default=1.0, help="A multiple of real time; needs --player and no live device."),
    flag("--headless", help="Open no window; needs --player."),
    option("--resume", type=Path, help="An interrupted session to resume."),
    consent_options,
    assent_option,
)


def _format_demo(result: CommandResult) -> Iterator[str]:
    yield from format_analysis(result)
    for entry in result["sessions"]:
        yield f"Session: {entry['session']}"
        yield f'To replay it: candychest replay "{entry["session"]}"'


def format_recorded_session(result: CommandResult) -> Iterator[str]:
    yield f"Recorded {result['session']}" + ("" if result["complete"] else " (incomplete)")
    yield from describe_game_problems(result["skipped_scenes"], result["failed_checks"])
    if result["ending"] != "finished":
        yield f'To resume, run the same command with --resume "{result["session"]}"'
    yield f'Next     candychest analyse "{result["session"]}"'


def _format_checks(result: CommandResult) -> Iterator[str]:
    for check_result in result["checks"]:
        yield f"{check_result['status']:8}{check_result['name']:13}{check_result['detail']}"


@command(_format_demo)
@option("--out", type=Path, default="candychest-demo", help="The directory for the session and report.")
@option("--video", type=Path, help="A face video. [default: a moving portrait]")
@option("--seed", default=1, help="The random seed of the simulated child.")
@option("--player", default="typical", metavar="KIND", help=f"The simulated child: {PLAYER_KINDS_HELP}.")
def demo(**options: Any) -> CommandResult:
    """Record, analyse and report a simulated child's session.

    Example: candychest demo --video face.mp4
    """
    return candychest.demo(**options)


@command(format_recorded_session)
@participant_and_output_options
@script_option
@option("--seed", type=int, help="Randomises sides and the mixed round. [default: random]")
@recording_options
def play(**options: Any) -> CommandResult:
    """Run and record a session. With --video or --player it is marked as simulated.

    Example: candychest play --participant P01 --age-months 52 --out sessions
    """
    return candychest.play(**options)


@command(_format_checks)
@lab_option
@script_option
@option("--bank", type=Path, help="An item bank of the recognition test, to check too.")
@option("--out", type=Path, help="The output directory for sessions. [default: as in lab.yaml]")
@flag(
    "--measure-delay",
    help="Record the flashing screen with the camera, and save the latency for this lab file. "
    "No child may be in the room.",
)
def check(**options: Any) -> CommandResult:
    """Check each device, the disk and the models before a child arrives.

    Example: candychest check --lab lab.yaml
    """
    return candychest.check(**options)
