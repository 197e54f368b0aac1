"""A session's trials, and its gaze on the AOIs of a user's file. Features never depend on that file."""

import json
from collections import defaultdict

import numpy as np

from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.gaze.aoi_file import AoiDefinition, AoiFile
from candychest_analysis.gaze.aoi_hits import AoiHits
from candychest_analysis.gaze.aoi_layout import AoiPolygon
from candychest_analysis.gaze.formats.recording import AOI_KIND
from candychest_analysis.tables.trial_spans import TrialSpan, find_trial_spans
from candychest_common.errors import InputError, format_suggestion
from candychest_recordings.session import Session


def find_session_trials(session: Session) -> list[TrialSpan]:
    return find_trial_spans(session.marker_list, [*session.part_starts_s[1:], session.duration_s])


def compute_aoi_hits(analysis: SessionAnalysis, aoi_file: AoiFile | None) -> AoiHits | None:
    """Return the hits on the session's own AOIs and those of `aoi_file`, or None if there is no gaze.

    `aoi_file` replaces the AOIs that were imported with a recording.
    """
    session = analysis.session
    if aoi_file is None or not analysis.gaze_source:
        polygons = _read_imported_polygons(session)
        return analysis.create_aoi_hits(polygons) if polygons else analysis.aoi_hits
    trials, screen = find_session_trials(session), session.header.screen
    field_names = sorted({name for trial in trials for name in trial.fields})
    for name in {name for aoi in aoi_file.aois for name in aoi.trials}.difference(field_names):
        hint = format_suggestion(name, field_names) if trials else "it has no trials."
        raise InputError(f"`aois` selects trials by '{name}', which no trial of {session.path} has; {hint}")
    polygons = aoi_file.build_polygons(screen, trials)
    if not any(polygon.spans_s for polygon in polygons):
        raise InputError(f"No AOI in `aois` is shown in any trial of {session.path}; check their 'trials'.")
    return analysis.create_aoi_hits(polygons)


def _read_imported_polygons(session: Session) -> list[AoiPolygon]:
    spans_by_shape: dict[str, list[tuple[float, float]]] = defaultdict(list)
    polygons = []
    try:
        for time_s, kind, fields in session.marker_list:
            if kind == AOI_KIND:
                shape = json.dumps({name: value for name, value in fields.items() if name != "duration_s"})
                spans_by_shape[shape].append((time_s, time_s + fields["duration_s"]))
        for shape, spans_s in spans_by_shape.items():
            aoi = AoiDefinition.model_validate(json.loads(shape))
            vertices = np.column_stack(session.header.screen.px_to_stage(*aoi.compute_vertices().T))
            polygons.append(AoiPolygon(aoi.name, vertices, spans_s))
    except KeyError, TypeError, ValueError:
        raise InputError(f"{session.path} has an invalid '{AOI_KIND}' marker; pass `aois`.") from None
    return polygons
