"""A session with the tables that the analysis derives from it. Nothing is imported or computed before use."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from candychest_common.errors import InputError
from candychest_recordings.session import Session

if TYPE_CHECKING:
    import pandas as pd

    from candychest_analysis.features.extraction import SessionAnalysis
    from candychest_analysis.gaze.aoi_hits import AoiHits


class AnalysedSession(Session):
    """`aois` is a YAML file of areas of interest (AOIs), in addition to those that the session holds."""

    epoch_tables = (
        *Session.epoch_tables,
        "webcam_gaze",
        "gaze_aois",
        "fixations",
        "saccades",
        "blinks",
        "pupil",
        "face",
    )

    def __init__(self, path: str | Path, *, aois: str | Path | None = None) -> None:
        self._aoi_file = None
        if aois is not None:
            from candychest_analysis.gaze.aoi_file import read_aoi_file

            self._aoi_file = read_aoi_file(aois)
        super().__init__(path)

    @property
    def gaze_source(self) -> str | None:
        """The source of the AOI measures: "tracker", "webcam" or None. `gaze` is always the tracker's."""
        return self._gaze_analysis.gaze_source

    @cached_property
    def webcam_gaze(self) -> pd.DataFrame:
        """Gaze estimated from the video, with the `status` of each sample."""
        if (gaze := self._analysis.webcam_gaze) is None:
            raise InputError(f"{self.path} has no video, so it has no webcam gaze.")
        return gaze.samples

    @cached_property
    def gaze_aois(self) -> pd.DataFrame:
        """`gaze`, with the `event` and the `aoi` of each sample."""
        from candychest_analysis.gaze.event_tables import build_sample_table

        return build_sample_table(self.gaze, self._aoi_hits, self.header.screen)

    @cached_property
    def fixations(self) -> pd.DataFrame:
        from candychest_analysis.gaze.event_tables import build_fixation_table

        return build_fixation_table(self._aoi_hits)

    @cached_property
    def saccades(self) -> pd.DataFrame:
        from candychest_analysis.gaze.event_tables import build_saccade_table

        return build_saccade_table(self._aoi_hits, self.header.screen)

    @cached_property
    def blinks(self) -> pd.DataFrame:
        from candychest_analysis.gaze.event_tables import build_blink_table

        return build_blink_table(self._aoi_hits)

    @cached_property
    def pupil(self) -> pd.DataFrame:
        from candychest_analysis.gaze.pupil import build_pupil_table

        table = build_pupil_table(self.gaze)
        if table["pupil_mm"].isna().all() and "pupil" in self.stream_names:
            samples = self.stream("pupil")
            if any(name.endswith("_pupil_au") for name in samples):  # as from EyeLink
                return build_pupil_table(samples, "au")
        return table

    @cached_property
    def face(self) -> pd.DataFrame:
        """The face table. The video is analysed on first use, unless its result is cached."""
        if (faces := self._analysis.faces) is None:
            raise InputError(f"{self.path} has no video, so it has no face table.")
        return faces

    @cached_property
    def trial_aois(self) -> pd.DataFrame:
        from candychest_analysis.features.trial_measures import build_trial_aoi_table

        return build_trial_aoi_table(self._analysis, self._aoi_hits)

    @cached_property
    def _aoi_hits(self) -> AoiHits | None:
        from candychest_analysis.features.session_aois import compute_aoi_hits

        return compute_aoi_hits(self._gaze_analysis, self._aoi_file)

    @cached_property
    def _gaze_analysis(self) -> SessionAnalysis:
        from candychest_analysis.features.extraction import SessionAnalysis

        return SessionAnalysis(self)  # with a tracker's gaze, it needs neither the video nor its models

    @cached_property
    def _analysis(self) -> SessionAnalysis:
        from candychest_analysis.features.extraction import SessionAnalysis

        return SessionAnalysis.from_session_with_faces(self)
