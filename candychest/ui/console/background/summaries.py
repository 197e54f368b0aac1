"""The text that reports the result of an API function."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from candychest.ui.console.background.operations import ApiResponse

PATH_LABELS = {
    "session": "Session",
    "report": "Report",
    "table": "Table",
    "model": "Model",
    "file": "File",
    "private_file": "Private file (identifies the children, so never share it)",
}


def summarise_response(response: ApiResponse) -> list[str]:
    """Return the main figures, the files, and every warning and error of a result."""
    result, lines = response.result, list[str]()
    if result.get("simulated"):
        lines.append("SIMULATED: this comes from simulated data, and says nothing about a real child.")
    if "kappas" in result:
        lines += _summarise_agreement(result)
    elif entries := get_session_entries(result):
        lines += _summarise_sessions(entries)
    if isinstance(summary := result.get("summary"), list):
        lines += summary
    if isinstance(annotation_count := result.get("annotations"), int):
        lines.append(f"Annotations copied: {annotation_count}.")
    if pages := result.get("pages"):
        lines += [f"{page['participant']}: {page['level'] or 'no level'}. {page['page']}" for page in pages]
    if result.get("auc") is not None:
        lines.append("AUC {:.2f} (95% interval {:.2f} to {:.2f}).".format(result["auc"], *result["auc_ci"]))
    lines += filter(None, [result.get("reason")])
    lines += [
        f"{label}: {result[key]}" for key, label in PATH_LABELS.items() if isinstance(result.get(key), str)
    ]
    lines += [f"Removed from the export {path}" for path in result.get("removed_from", ())]
    lines += [entry["error"] for entry in result.get("unreadable", ())]
    return list(dict.fromkeys([*lines, *result.get("warnings", ()), *response.logged_warnings]))


def get_session_entries(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the entry of each session. Some results have only their number under the same key."""
    entries = result.get("sessions")
    return entries if isinstance(entries, list) else []


def _summarise_agreement(result: Mapping[str, Any]) -> Iterator[str]:
    yield f"Sessions coded by both {' and '.join(result['coders'])}: {result['sessions']}."
    for row in result["kappas"]:
        subject = ", ".join(filter(None, (row["tier"], row["code"]))) or "annotations"
        kappa = "undefined" if row["kappa"] is None else f"{row['kappa']:.2f}"
        agreement = "" if row["agreement"] is None else f", agreement {row['agreement']:.0%}"
        yield f"{subject}: kappa by {row['method']} {kappa}{agreement} (n = {row['count']})"
    yield from (f"Table: {path}" for path in result["files"])
    yield from (f"Left out {Path(path).name}: excluded, or not coded by both" for path in result["skipped"])


def _summarise_sessions(entries: list[Mapping[str, Any]]) -> Iterator[str]:
    omissions = {
        entry["session"]: reason
        for entry in entries
        if (reason := entry.get("error") or entry.get("left_out") or (entry.get("excluded") and "excluded"))
    }
    yield f"Done: {len(entries) - len(omissions)} of {len(entries)} sessions."
    yield from (f"Left out {Path(session).name}: {reason}" for session, reason in omissions.items())
    for entry in entries:
        yield from (f"{Path(entry['session']).name}: {warning}" for warning in entry.get("warnings", ()))
