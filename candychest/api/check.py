"""Checking the lab's devices and files before a session."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypedDict

from candychest.lab.checks import CheckResult, iter_checks
from candychest.lab.settings import DEFAULT_SCRIPT, load_lab_settings
from candychest_common.errors import CandyChestError
from candychest_common.progress import track_progress


class CheckEntry(TypedDict):
    name: str
    ok: bool
    status: Literal["ok", "warning", "failed"]
    detail: str


class CheckReport(TypedDict):
    ok: bool
    checks: list[CheckEntry]


def check(
    lab: str | Path | None = None,
    *,
    script: str | Path | None = None,
    bank: str | Path | None = None,
    out: str | Path | None = None,
    measure_delay: bool = False,
) -> CheckReport:
    """Check each device, the disk and the models. The result is `ok` unless a check's `status` is failed."""
    settings, results = load_lab_settings(lab), []
    if measure_delay:
        from candychest.lab.delay import check_delay

        results.append(_run_check("delay", lambda: check_delay(settings, lab)))
        settings = load_lab_settings(lab)
    output_directory = Path(out or settings.storage.folder)
    script = script or settings.script or DEFAULT_SCRIPT
    named_checks = list(iter_checks(settings, str(script), output_directory, Path(bank) if bank else None))
    results += [
        _run_check(name, check_function)
        for name, check_function in track_progress(named_checks, "Checking", len(named_checks))
    ]
    return {"ok": all(result["ok"] for result in results), "checks": results}


def _run_check(name: str, check_function: Callable[[], CheckResult]) -> CheckEntry:
    try:
        detail, warning = check_function()
    except (CandyChestError, OSError) as error:
        return {"name": name, "ok": False, "status": "failed", "detail": str(error)}
    return {"name": name, "ok": True, "status": "warning" if warning else "ok", "detail": detail}
