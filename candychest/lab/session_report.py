"""Analysis, risk assessment and report of one session. It is in this layer because it needs the renderer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from candychest_analysis.features.cohort import METADATA_COLUMNS
from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.gaze_summary import load_gaze_summary
from candychest_analysis.features.split_halves import load_half_features
from candychest_analysis.report.provenance import (
    read_report_fingerprint,
    validate_report_path,
)
from candychest_analysis.risk.assessment import RiskAssessment, assess_risk
from candychest_analysis.risk.model_file import RiskModel
from candychest_analysis.risk.questionnaire import QuestionnaireScores
from candychest_common.errors import InputError
from candychest_common.hashing import compute_digest
from candychest_common.normalisation import normalise_name
from candychest_recordings.notes import read_notes
from candychest_recordings.outputs.transaction import OutputTransaction
from candychest_recordings.paths import get_session_name
from candychest_recordings.session import Session

EXCLUDED_REASON = "This session is excluded by an amendment, so it was not analysed."


@dataclass(frozen=True)
class SessionReporter:
    """The picklable task that `analyse` runs for each session."""

    model: RiskModel | None
    expression_model: Path | None
    output_directory: Path | None
    duplicate_names: set[str]
    show_face: bool
    overwrite: bool
    scores: QuestionnaireScores | None = None

    def __call__(self, path: Path, workers: int | None) -> dict[str, Any]:
        """Return the session's entry of the result, with its `source` and its `gaze_summary`."""
        with Session(path, fallback_results_directory=self.output_directory) as session:
            state = {
                "complete": session.complete,
                "simulated_session": session.simulated,
                "source": session.source,
            }
            if session.excluded:
                identifiers = {"session": str(path), "participant": session.participant.id}
                return {
                    **identifiers,
                    **state,
                    "excluded": True,
                    "reason": _describe_exclusion(session),
                    "simulated": session.simulated,
                }
            report_path, session_hash = (
                self._get_report_path(session),
                compute_digest(session.header.session_id),
            )
            validate_report_path(report_path, session_hash, overwrite=self.overwrite)
            analysis = SessionAnalysis.from_session_with_faces(
                session, workers=workers, expression_model=self.expression_model
            )
            row, gaze_summary = analysis.to_row(), load_gaze_summary(analysis)
            if session.video is not None and session.results.is_writable:
                # With the face table loaded this is cheap, and it keeps `study_reliability` fast.
                load_half_features(analysis)
            scores = (
                self.scores.select([session.participant.id]).iloc[0].dropna().to_dict() if self.scores else {}
            )
            assessment = assess_risk({**row, **scores}, self.model, gaze_summary.path)
            metadata = {name: row[name] for name in METADATA_COLUMNS}
            model = assessment.model and assessment.model.model_dump()
            inputs_hash = compute_digest(
                analysis.cache_key,
                {**metadata, **scores, "session": path.name},
                model,
                assessment.to_summary(),
                self.show_face,
                read_notes(session),
            )
            fingerprint = f"{session_hash}:{inputs_hash}"
            skipped = read_report_fingerprint(report_path) == fingerprint
            if not skipped:
                with self._open_report(session, report_path) as staged_path:
                    self._write_report(staged_path, analysis, assessment, fingerprint)
            report_fields = {
                "report": str(report_path),
                "skipped": skipped,
                "models": analysis.face_models or None,
                "warnings": analysis.face_warnings,
            }
            return {
                **metadata,
                **state,
                **assessment.to_summary(),
                **report_fields,
                "features": analysis.features,
                "gaze_summary": gaze_summary,
            }

    @contextmanager
    def _open_report(self, session: Session, report_path: Path) -> Iterator[Path]:
        """Yield the path to write the report to, such that it cannot outlive a withdrawal."""
        if not self.output_directory:
            with session.results.create_staged_file(report_path.name) as staged_path:
                yield staged_path
            return
        with OutputTransaction(self.output_directory, "report", overwrite=True, shows_face=True) as outputs:
            yield outputs.create_file(report_path.name, [session.source])

    def _get_report_path(self, session: Session) -> Path:
        if self.output_directory is None:
            if not session.results.is_writable:
                raise InputError(f"The directory of {session.path} is read-only; pass `out` for the report.")
            return session.results.directory / "report.html"
        # Two sites may both have a P01_visit1.
        unique_suffix = (
            f"_{compute_digest(session.path.resolve())[:6]}"
            if get_session_name_key(session.path) in self.duplicate_names
            else ""
        )
        return self.output_directory / f"{get_session_name(session.path)}{unique_suffix}.report.html"

    def _write_report(
        self, report_path: Path, analysis: SessionAnalysis, assessment: RiskAssessment, fingerprint: str
    ) -> None:
        # Imported late: a run that finds everything done needs neither pygame nor OpenCV.
        from candychest_analysis.report.participant import write_participant_report

        write_participant_report(
            report_path,
            analysis,
            assessment,
            render_frame=_create_frame_renderer(analysis.session),
            show_face=self.show_face,
            fingerprint=fingerprint,
        )


def _describe_exclusion(session: Session) -> str:
    exclusions = [each for each in session.amendments.history if each["after"].get("excluded")]
    reason = exclusions[-1].get("reason") if exclusions and not session.amendments.damaged_line else None
    return f"{EXCLUDED_REASON} Reason: {reason}" if reason else EXCLUDED_REASON


def render_session_frame(path: str, time_s: float) -> np.ndarray | None:
    """Return what the session showed at `time_s`, or None if its assets are corrupt."""
    with suppress(InputError), Session(path) as session:
        return _create_frame_renderer(session)(time_s)
    return None


def _create_frame_renderer(session: Session) -> Callable[[float], np.ndarray]:
    import pygame

    from candychest_analysis.report.gaze_heatmaps import HEATMAP_SIZE_PX
    from candychest_game.renderer import Renderer
    from candychest_scenes.stored_assets import create_stored_asset_decoder

    renderer = Renderer(session.assets, HEATMAP_SIZE_PX, create_stored_asset_decoder())

    def render_frame(time_s: float) -> np.ndarray:
        canvas, _ = renderer.update(session.draw_lists.get_draw_list(time_s))
        return pygame.surfarray.array3d(canvas).swapaxes(0, 1)

    return render_frame


def get_session_name_key(path: Path) -> str:
    return normalise_name(get_session_name(path))
