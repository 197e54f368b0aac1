"""The loading of sessions, or of a user's table of samples, as each participant's binned time courses."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from candychest_analysis.gaze.aoi_file import AoiFile
from candychest_analysis.gaze.pupil import interpolate_blinks
from candychest_analysis.parallel import map_sessions
from candychest_analysis.study.comparison import DesignOptions
from candychest_analysis.study.input_files import RecordingMetadata, create_error_source
from candychest_analysis.study.participants import ParticipantTable, build_participant_table
from candychest_analysis.study.timecourse.binning import (
    BinnedTrials,
    BinningRules,
    bin_trials,
)
from candychest_analysis.study.timecourse.session_signals import (
    EpochReader,
    SignalKind,
    get_signal_kind,
    match_names,
)
from candychest_analysis.tables.columns import compute_simulated_mask, parse_finite_column, parse_name_list
from candychest_analysis.tables.labels import LabelTable
from candychest_analysis.tables.row_filter import RowFilter, select_rows
from candychest_analysis.tables.spelling import unify_spelling
from candychest_common.errors import InputError, format_list, format_suggestion
from candychest_common.normalisation import normalise_name
from candychest_common.tables.reader import find_column
from candychest_common.tables.source import set_table_source

MAX_LEVELS = 8
ALL_LEVEL = "all"  # the one condition, or group, of a design without that factor
DEFAULT_WINDOW_S = (-0.5, 3.0)
DEFAULT_PUPIL_BASELINE_S = 0.5
DEFAULT_MAX_TRACK_LOSS = 0.5


@dataclass(frozen=True)
class TimecourseOptions:
    value: str
    bin_s: float
    start_s: float | None
    end_s: float | None
    baseline_s: float | None
    max_track_loss: float | None
    within: str | None
    group: str | None
    filters: Sequence[RowFilter]

    def build_rules(self, window_s: tuple[float, float], *, is_pupil: bool, has_trials: bool) -> BinningRules:
        """Return the rules, with defaults for the options that are None."""

        def select(value: float | None, default: float) -> float:
            return default if value is None else value

        return BinningRules(
            self.bin_s,
            select(self.start_s, window_s[0]),
            select(self.end_s, window_s[1]),
            select(self.baseline_s, DEFAULT_PUPIL_BASELINE_S * is_pupil),
            select(self.max_track_loss, DEFAULT_MAX_TRACK_LOSS if has_trials else 1),
        )


@dataclass(frozen=True)
class TimecourseData:
    participant_table: ParticipantTable
    rules: BinningRules
    options: TimecourseOptions
    kind: SignalKind | None  # None for a column of a table that is analysed as it is
    event: str | None  # None for a table
    trials: pd.DataFrame  # empty if the table has no trials
    curves: dict[str, pd.DataFrame]  # by condition: participants × bins, with the same index in each


def load_sessions(
    paths: Sequence[Path],
    labels: LabelTable | None,
    options: TimecourseOptions,
    *,
    event: str,
    aoi_file: AoiFile | None,
    workers: int | None,
    scheduler: str | None,
) -> TimecourseData:
    kind = get_signal_kind(options.value)
    rules = options.build_rules(DEFAULT_WINDOW_S, is_pupil=kind == "pupil", has_trials=True)
    results = map_sessions(
        EpochReader(options.value, event, rules, aoi_file), paths, workers=workers, scheduler=scheduler
    )
    entries: list[RecordingMetadata] = [
        {"recording": str(path), "error": result["error"], "sources": [create_error_source(path)]}
        if "error" in result
        else {"recording": str(path), **result["metadata"]}
        for path, result in zip(paths, results, strict=True)
    ]
    kinds, aoi_names = (
        sorted({name for result in results for name in result.get(key, ())}) for key in ("kinds", "aois")
    )
    if kinds and not any(result.get("has_event") for result in results):
        raise InputError(
            f"`event` cannot be '{event}', since no session has it; {format_suggestion(event, kinds)}"
        )
    if kind == "looking" and not aoi_names and any(result.get("has_gaze") for result in results):
        raise InputError(
            f"`value` '{options.value}' needs AOIs, and no session has any; define them in `aois`."
        )
    for pattern in parse_name_list(options.value) if aoi_names else ():
        if not match_names(pattern, aoi_names):
            hint = format_suggestion(pattern, [*aoi_names, "pupil", "happy", "valence", "au12"])
            raise InputError(f"`value` '{pattern}' is no AOI, face measure or 'pupil'; {hint}")
    participant_table = build_participant_table(entries, labels, DesignOptions(options.group, (), ()))
    participant_table.exclude_duplicate_recordings()
    participant_table.validate_not_empty()
    included = {row: results[row] for row in participant_table.included}
    events = pd.DataFrame(
        [fields for result in included.values() for fields in result["events"]], dtype=object
    )
    set_table_source(events, f"The '{event}' marker")
    selected, notes = select_rows(events, options.filters)
    participant_table.notes += [note.replace(" rows ", " events ") for note in notes]
    conditions = _parse_conditions(selected, options.within, participant_table, "events").dropna()
    parts: list[BinnedTrials] = [result["binned"] for result in included.values()]
    trials = pd.concat(
        [part.trials.assign(row=row) for row, part in zip(included, parts, strict=True)], ignore_index=True
    )
    binned = BinnedTrials(
        trials.loc[conditions.index].assign(condition=conditions),
        np.vstack([part.sums for part in parts])[conditions.index],
        np.vstack([part.counts for part in parts])[conditions.index],
    )
    return TimecourseData(
        participant_table, rules, options, kind, event, *_pool_trials(binned, participant_table)
    )


def load_table(
    data: LabelTable,
    labels: LabelTable | None,
    options: TimecourseOptions,
    *,
    time: str,
    trial: str | None,
    is_pupil: bool,
) -> TimecourseData:
    if not trial and (is_pupil or options.baseline_s or options.max_track_loss is not None):
        raise InputError(
            "`pupil`, `baseline_s` and `max_track_loss` apply to each trial; name its column with `trial`."
        )
    simulated = compute_simulated_mask(data.rows).groupby(data.keys).any()
    entries: list[RecordingMetadata] = [
        {"participant": name, "simulated": simulated[key] or None, "sources": [data.source]}
        for key, name in data.ids.items()
    ]
    participant_table = build_participant_table(
        entries,
        labels or (data if options.group else None),
        DesignOptions(options.group, (), ()),
        descriptive_columns=[],
    )
    rows, notes = select_rows(data.rows, options.filters)
    participant_table.notes += notes
    samples = pd.DataFrame(
        {
            "row": data.keys[rows.index].map({key: row for row, key in enumerate(data.ids.index)}),
            "condition": _parse_conditions(rows, options.within, participant_table, "rows"),
            "trial": unify_spelling(rows[find_column(rows, trial)]) if trial else "",
            "time_s": parse_finite_column(rows, find_column(rows, time)),
            "value": parse_finite_column(rows, find_column(rows, options.value)),
        }
    )
    for column, name in {"time_s": time, "trial": trial}.items():
        if len(lines := samples.index[samples[column].isna()]):
            participant_table.notes.append(f"Lines with no '{name}' are left out: {format_list(lines)}.")
    samples = samples.dropna(subset=["condition", "trial", "time_s"])
    if not samples["value"].count():
        raise InputError(f"{data.path} has no row with both '{time}' and '{options.value}'.")
    if not is_pupil and "pupil" in normalise_name(options.value):
        participant_table.notes.append(
            "Blinks were not interpolated. For raw pupil sizes, pass `pupil=True`."
        )
    grouped = samples.groupby(["row", "condition", "trial"])
    time_s, values = samples["time_s"].to_numpy(), samples["value"].to_numpy(copy=True)
    rules = options.build_rules(
        (time_s.min(), time_s.max() + 1e-7), is_pupil=is_pupil, has_trials=bool(trial)
    )
    if rules.baseline_s and time_s.min() >= 0:
        raise InputError(
            f"The baseline lies before time 0, where '{time}' has no samples. Pass `baseline_s=0` for none."
        )
    is_lost = np.isnan(values)
    for indices in grouped.indices.values() if is_pupil else ():
        ordered = indices[np.argsort(time_s[indices], kind="stable")]
        values[ordered], is_measured = interpolate_blinks(time_s[ordered], values[ordered])
        is_lost[ordered] = ~is_measured
    binned = bin_trials(grouped.ngroup().to_numpy(), time_s, values, is_lost, rules)
    binned = binned._replace(trials=grouped.size().index.to_frame(index=False).join(binned.trials))
    trials, curves = _pool_trials(binned, participant_table)
    return TimecourseData(
        participant_table,
        rules,
        options,
        "pupil" if is_pupil else None,
        None,
        trials if trial else trials[:0],
        curves,
    )


def _parse_conditions(
    table: pd.DataFrame, within: str | None, participant_table: ParticipantTable, unit: str
) -> pd.Series:
    if within is None:
        return pd.Series(ALL_LEVEL, table.index)
    conditions = unify_spelling(table[find_column(table, within)])
    if not 0 < conditions.nunique() <= MAX_LEVELS:
        raise InputError(
            f"`within` needs 1 to {MAX_LEVELS} conditions, but '{within}' has {conditions.nunique()}."
        )
    if missing_count := conditions.isna().sum():
        participant_table.notes.append(
            f"{missing_count} of {len(table)} {unit} have no '{within}' and are left out."
        )
    return conditions


def _pool_trials(
    binned: BinnedTrials, participant_table: ParticipantTable
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Return the table of trials, and the mean over the samples of each participant's included trials."""
    trials = binned.trials.reset_index(drop=True)
    trials.loc[trials["excluded"].isna() & ~binned.counts.any(axis=1), "excluded"] = "no value in the window"
    is_entered = trials["row"].isin(participant_table.included)
    is_used = is_entered & trials["excluded"].isna()
    trials["window_mean"] = (pd.Series(binned.sums.sum(axis=1)) / binned.counts.sum(axis=1)).where(is_used)
    if is_entered.any() and not is_used.any():
        counts = trials["excluded"][is_entered].value_counts()
        raise InputError(
            f"Every trial is left out "
            f"({format_list(f'{reason}: {count}' for reason, count in counts.items())})."
        )
    participant_table.exclude(
        participant_table.included.difference(trials["row"][is_used]), "no usable trial"
    )
    participant_table.validate_not_empty()
    curves = {}
    for condition in sorted(trials["condition"][is_entered].unique(), key=normalise_name):
        mask = (is_used & trials["condition"].eq(condition)).to_numpy()
        sums, counts = (
            pd.DataFrame(values[mask]).groupby(trials["row"].to_numpy()[mask]).sum() for values in binned[1:]
        )
        curves[condition] = participant_table.index_by_participant(sums / counts).sort_index()
    trials.insert(0, "participant", trials.pop("row").map(participant_table.rows["participant"]))
    return trials[is_entered], curves
