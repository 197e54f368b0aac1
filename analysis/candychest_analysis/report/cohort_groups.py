"""The parts of the cohort report that compare groups: participants, exclusions, distances and heat maps."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from candychest_analysis.features.gaze_summary import GRID_SHAPE, GazeSummary
from candychest_analysis.gaze import typical_distance
from candychest_analysis.report.gaze_heatmaps import GazeHeatmap, render_heatmaps
from candychest_analysis.tables.columns import normalise_cell
from candychest_analysis.tables.participant_labels import ParticipantLabels
from candychest_analysis.tables.spelling import unify_spelling
from candychest_common.participant_ids import get_id_key

MAX_HEATMAP_ROWS = 12
NO_LABEL, ALL_GROUP = "no label", "all"
type RenderSessionFrame = Callable[[str, float], np.ndarray | None]  # a session's path and time -> RGB


class GroupHeatmaps(NamedTuple):
    title: str
    heatmaps: list[GazeHeatmap]  # one for each group


class CohortGroups:
    """The sessions of a cohort with their groups. `summaries` has those that were analysed, by `session`."""

    def __init__(
        self,
        entries: Sequence[Mapping[str, Any]],
        summaries: Mapping[str, GazeSummary],
        labels: ParticipantLabels | None = None,
        typical: str | None = None,
    ) -> None:
        self.summaries, self.warnings = summaries, list[str]()
        analysed = [
            entry | entry["features"] for entry in map(dict, entries) if entry["session"] in summaries
        ]
        columns = [
            "session",
            "participant",
            "visit",
            "age_months",
            "sex",
            "score",
            "face_found_share",
            "gaze_lost_share",
        ]
        self.table = table = pd.DataFrame(analysed, columns=columns).sort_values("visit", kind="stable")
        self.added_columns = pd.DataFrame(index=table["session"])  # for the feature table
        table["key"], table["group"] = table["participant"].map(get_id_key), ALL_GROUP
        table["accuracy_deg"] = [summaries[session].accuracy_deg for session in table["session"]]
        if labels and analysed:
            values, self.warnings = labels.match(table["participant"])
            self.added_columns = values.loc[table["participant"]].set_axis(table["session"])
            groups = self.added_columns.iloc[:, 0]
            table["group"] = unify_spelling(groups).fillna(NO_LABEL).to_numpy()
            if typical is not None:
                self._add_distances(
                    groups.map(normalise_cell)
                    .isin([normalise_cell(each) for each in (typical, *typical.split(","))])
                    .tolist()
                )

    def build_participant_table(self) -> pd.DataFrame:
        """Return a column for each group, which describes each child by the first visit."""
        measures = {
            "Age in months": ("age_months", 1),
            "Score": ("score", 1),
            "Calibration accuracy, degrees": ("accuracy_deg", 2),
            "Proportion of gaze lost": ("gaze_lost_share", 2),
            "Proportion with a face found": ("face_found_share", 2),
            "Distance from typical gaze, screen widths": (typical_distance.FEATURE_NAME, 3),
        }
        columns = {}
        for group, sessions in self.table.groupby("group"):
            children = sessions.drop_duplicates("key")
            sexes = children["sex"].fillna("unknown").value_counts().sort_index()
            columns[group] = {
                "Children (sessions)": f"{len(children)} ({len(sessions)})",
                "Sex": ", ".join(f"{count} {sex}" for sex, count in sexes.items()),
                **{
                    title: _format_distribution(children[name], digits)
                    for title, (name, digits) in measures.items()
                    if name in children and self.table[name].notna().any()
                },
            }
        return pd.DataFrame(columns).reset_index(names="")

    def build_heatmaps(self, render_frame: RenderSessionFrame) -> list[GroupHeatmaps]:
        """Return the views with the most fixation time. Each child's first visit has the same weight."""
        histograms: dict[tuple[str, str], dict[tuple[str, str], np.ndarray]] = defaultdict(dict)
        backgrounds: dict[tuple[str, str], tuple[str, float]] = {}
        for child in self.table.drop_duplicates("key").itertuples():
            for view in self.summaries[child.session].views:
                backgrounds.setdefault((view.title, view.layout), (child.session, view.background_s))
                times_s = histograms[view.title, view.layout].setdefault(
                    (child.group, child.key), np.zeros(GRID_SHAPE, "f4")
                )
                times_s.flat[list(view.fixation_times_s)] += list(view.fixation_times_s.values())
        longest = sorted(histograms, key=lambda key: -sum(map(np.sum, histograms[key].values())))[
            :MAX_HEATMAP_ROWS
        ]
        rows = []
        for key in filter(longest.__contains__, histograms):
            by_group: dict[str, list[np.ndarray]] = defaultdict(list)
            for (group, _), times_s in sorted(histograms[key].items()):
                by_group[group] += [times_s] if times_s.any() else []
            background = render_frame(*backgrounds[key])
            densities = {
                group: np.mean([each / each.sum() for each in maps], axis=0)
                for group, maps in by_group.items()
                if maps
            }
            heatmaps = [
                GazeHeatmap(f"{group} (n = {len(by_group[group])})", float(np.sum(by_group[group])), data_url)
                for group, data_url in zip(
                    densities, render_heatmaps(background, list(densities.values())), strict=True
                )
            ]
            rows.append(GroupHeatmaps(key[0], heatmaps))
        return rows

    def _add_distances(self, is_typical: list[bool]) -> None:
        paths = [
            typical_distance.decode_path(self.summaries[session].path) for session in self.table["session"]
        ]
        distances, _ = typical_distance.compute_cohort_distances(
            paths, self.table["key"].tolist(), is_typical
        )
        self.table[typical_distance.FEATURE_NAME] = self.added_columns[typical_distance.FEATURE_NAME] = (
            distances
        )
        if np.isnan(distances).any():
            self.warnings.append(
                f"{np.isnan(distances).sum()} of {len(distances)} sessions have no distance from typical "
                f"gaze. {typical_distance.DATA_REQUIREMENT}"
            )


def _format_distribution(values: pd.Series, digits: int) -> str:
    known = values.dropna().astype(float)
    if known.empty:
        return "–"
    spread = (
        f" ({known.std():.{digits}f}), {known.min():.{digits}f} to {known.max():.{digits}f}"
        if len(known) > 1
        else ""
    )
    return f"{known.mean():.{digits}f}{spread}" + f"; n = {len(known)}" * (len(known) < len(values))
