"""Properties of every command."""

import errno
import inspect
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import get_args

import click
import h5py
import pytest

import candychest
from candychest.cli.main import main, root
from candychest.cli.messages import translate_message
from candychest_analysis.tables.columns import parse_name_list
from candychest_recordings.header import Header, Participant
from candychest_recordings.writer import SessionWriter

COMMANDS = {
    " ".join([name, *inner]): command
    for name, outer in root.commands.items()
    for *inner, command in (outer.commands.items() if isinstance(outer, click.Group) else [[outer]])
}
SLOW_TO_IMPORT = {"av", "cv2", "joblib", "pandas", "pydantic", "pygame", "scipy", "tqdm", "yaml"}


@pytest.fixture
def run_main(monkeypatch, capsys):
    """Runs a command in this process, and gives its exit status, stdout and stderr."""

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["candychest", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_main


def get_function_name(command_name):
    return "import_session" if command_name == "import" else re.sub("[ -]", "_", command_name)


def get_parameters(function):
    parameters = dict(inspect.signature(function).parameters)
    if file_options := parameters.pop("file_options", None):
        names = get_args(file_options.annotation)[0].__annotations__
        parameters |= {
            name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names
        }
    forwarded = get_parameters(candychest.play) if function is candychest.recognition_play else {}
    return forwarded | parameters


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "candychest", *map(str, arguments)]
    completed = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +([\w.]+)$", completed.stderr, re.MULTILINE))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_the_options_and_defaults_of_its_function(name):
    command, expected = COMMANDS[name], get_parameters(getattr(candychest, get_function_name(name)))
    defaults = command.make_context(name, [], resilient_parsing=True).params
    del defaults["as_json"]
    not_offered = {"recognition play": {"script", "session"}}.get(name, set())

    assert set(defaults) == set(expected) - not_offered
    for option in command.params:
        if option.name in defaults and not option.required:
            default = expected[option.name].default
            default = Path(default) if isinstance(defaults[option.name], Path) else default
            default = ",".join(default) if isinstance(default, tuple) else default
            assert defaults[option.name] == default, option.name


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_the_help_reach_the_function(name, run_main, monkeypatch):
    calls = []
    monkeypatch.setattr(
        candychest, get_function_name(name), lambda *arguments, **options: calls.append(options) or {}
    )
    examples = re.findall(r"Example: candychest (.*)", run_main(*name.split(), "--help")[1])

    assert [run_main(*shlex.split(example), "--json") for example in examples] == [(0, "{}\n", "")] * len(
        calls
    )
    assert calls


def test_names_are_given_with_commas_or_one_at_a_time(run_main, monkeypatch):
    monkeypatch.setattr(
        candychest, "study_compare", lambda *_, without, **__: {"left": parse_name_list(without)}
    )

    out = run_main(*shlex.split("study compare x --out o --without sad,angry --without happy --json"))[1]
    assert json.loads(out) == {"left": ["sad", "angry", "happy"]}


def test_help_and_info_load_nothing_slow(tmp_path):
    with SessionWriter(tmp_path / "P.h5", Header(Participant("P"))):
        pass

    assert list_imported_modules("risk", "fit", "--help") & {*SLOW_TO_IMPORT, "numpy"} == set()
    assert list_imported_modules("info", tmp_path / "P.h5") & {*SLOW_TO_IMPORT, "h5py"} == {"h5py"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inf", "Did you mean 'info'?"),
        ("export P.h5 --format csv", "Missing option '--out'"),
        ("play --age-months four", "'four' is not a valid integer"),
        ("--lab other.yaml check", "Put --lab after the command"),
    ],
)
def test_invalid_usage_names_its_cause(run_main, arguments, message):
    status, out, err = run_main(*arguments.split(), "--json")

    assert status == 2 and message in err and message in json.loads(out)["error"]


def test_ctrl_c_ends_a_command_without_a_traceback(run_main, monkeypatch):
    def raise_interrupt(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr(candychest, "info", raise_interrupt)

    assert run_main("info", "P.h5", "--json")[:2] == (130, '{"error": "Stopped by Ctrl+C."}\n')


def test_a_function_of_many_inputs_takes_a_list_of_them_too(tmp_path):
    for name in ("P1", "P2"):
        SessionWriter(tmp_path / f"{name}.h5", Header(Participant(name))).abort()

    assert len(candychest.recover(tmp_path.glob("*.journal"))["sessions"]) == 2
    exported = candychest.export(sorted(tmp_path.glob("*.h5")), format="xdf", out=tmp_path / "out")
    assert [entry["name"] for entry in exported["sessions"]] == ["P1_visit1", "P2_visit1"]
    with pytest.raises(candychest.InputError, match="Name at least one session"):
        candychest.analyse([])


@pytest.mark.parametrize(
    ("command", "writer_name"),
    [
        ("recover", "candychest_recordings.recovery.write_hdf5"),
        ("analyse", "candychest.lab.session_report.validate_report_path"),
    ],
)
def test_a_full_disk_is_not_reported_as_bad_input(run_main, monkeypatch, tmp_path, command, writer_name):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    SessionWriter(tmp_path / "P.h5", Header(Participant("P"))).abort()
    monkeypatch.setattr(writer_name, raise_disk_full)
    status, _, err = run_main(command, str(tmp_path))

    assert status == 1 and "free some disk space" in err


def test_info_verifies_a_directory_and_names_each_bad_copy(run_main, tmp_path):
    for name in "AB":
        with SessionWriter(tmp_path / f"{name}.h5", Header(Participant(name))) as writer:
            writer.add_samples("video", [(number / 30,) for number in range(100)])
    assert run_main("info", str(tmp_path), "--verify")[0] == 0
    with h5py.File(tmp_path / "B.h5") as file:
        start = file["streams/video/samples"].id.get_chunk_info(0).byte_offset
    with (tmp_path / "B.h5").open("r+b") as file:
        file.seek(start + 10)
        file.write(b"flipped")
    (tmp_path / "C.h5").write_bytes(b"cut off")

    status, printed, errors = run_main("info", str(tmp_path), "--verify")

    assert (status, printed.splitlines()[-1]) == (2, "Every checksum is right in 1 of 3 sessions.")
    assert ("B.h5 is damaged" in errors, "C.h5" in errors) == (True, True)
    assert "Checksums    all right" in run_main("info", str(tmp_path / "A.h5"))[1]


def test_messages_name_options_in_place_of_parameters():
    context = click.Context(COMMANDS["replay"], parent=click.Context(root))
    message = (
        "`start_s`, `end_s=2`, `overwrite=True`, `face=False`, `unknown`, `risk_fit(TABLE, label=group)`"
    )

    assert translate_message(message, context) == (
        "--start-s, --end-s 2, --overwrite, --no-face, `unknown`, `candychest risk fit TABLE --label group`"
    )
