"""The session reader. Streams are read, and pandas and PyAV imported, only on first use."""

import logging
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from candychest_common.errors import InputError, format_suggestion
from candychest_common.markers import Marker, MarkerKind, find_marker_spans
from candychest_recordings import layout
from candychest_recordings.amendments import read_amended_state
from candychest_recordings.annotations import Annotation, read_annotations
from candychest_recordings.draw_lists import DrawLists
from candychest_recordings.metadata import SessionMetadata
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.parts import open_parts
from candychest_recordings.results import SessionResults
from candychest_recordings.session_audio import SessionAudio
from candychest_recordings.sidecars import find_uncopied_log
from candychest_recordings.streams import is_text_stream, read_events, read_samples
from candychest_recordings.summary import SessionSummary, compute_part_starts_s, join_summaries, read_summary

if TYPE_CHECKING:
    import pandas as pd

    from candychest_recordings.session_video import SessionVideo

MAX_ASSETS = 20_000
MAX_TOTAL_ASSET_BYTES = 500_000_000


class Session:
    """A session with its parts joined. Every time is in seconds from its start, on the common clock."""

    epoch_tables: tuple[str, ...] = ("gaze", "mouse")  # the attributes that `epochs` takes besides streams

    def __init__(self, path: str | Path, *, fallback_results_directory: Path | None = None) -> None:
        """Open the session.

        Results go into `fallback_results_directory` if its own directory is read-only.
        """
        self.parts = open_parts(path)
        self.path = self.parts[0].path
        self.header = self.parts[0].header
        self._fallback_results_directory = fallback_results_directory
        try:
            summaries = [read_summary(part) for part in self.parts]
            self.part_starts_s = compute_part_starts_s(summaries)
            self.summary: SessionSummary = join_summaries(summaries)
            # Taken before the amendments are read, so that a concurrent amendment counts as a change.
            source = DataSource.from_session(self.path, self.header.session_id, self.header.participant.id)
            self.amendments = read_amended_state(self.path, [part.header for part in self.parts])
        except (InputError, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            self.close()
            if isinstance(error, InputError):
                raise
            raise InputError(f"{path} or its amendments are not as Candy Chest writes them.") from None
        self.participant, self.consent = self.amendments.participant, self.amendments.consent
        self.excluded = self.amendments.excluded
        self.source = source.with_participant(self.participant.id)
        self.complete: bool = self.summary["complete"]
        self.duration_s: float = self.summary["duration_s"]
        self.simulated = any(part.header.simulated for part in self.parts)
        if line := self.amendments.damaged_line:
            logging.getLogger(__name__).warning(
                "%s, line %d is truncated or damaged, "
                "so an amendment is lost and the session counts as excluded. "
                "Make that amendment again, and include the session again if it should count.",
                line.path,
                line.line_number,
            )
        elif not self.amendments.history and (log := find_uncopied_log(self.path, self.header)):
            logging.getLogger(__name__).warning(
                "%s has no amendments, but another copy of this session has: %s. "
                "Copy that file beside it if they apply.",
                self.path,
                log,
            )

    @property
    def metadata(self) -> SessionMetadata:
        return {
            "session": str(self.path),
            "participant": self.participant.id,
            "age_months": self.participant.age_months,
            "sex": self.participant.sex,
            "visit": self.participant.visit,
            "simulated": self.simulated,
            "complete": self.complete,
            "script": self.header.script_name or None,
            "script_sha256": self.header.script_sha256 if self.header.script_text else None,
            "consent_video": self.consent.video,
            "consent_audio": self.consent.audio,
            "consent_sharing": self.consent.sharing,
            "consent_training": self.consent.training,
        }

    @cached_property
    def results(self) -> SessionResults:
        results = SessionResults(self.parts, self.source)
        if results.is_writable or not self._fallback_results_directory:
            return results
        return SessionResults(self.parts, self.source, self._fallback_results_directory)

    @property
    def damaged(self) -> list[str]:
        """The names of the arrays in which a read has found a checksum error so far."""
        return sorted({name for part in self.parts for name in part.damaged})

    @property
    def stream_names(self) -> list[str]:
        """The streams that are tables. The microphone is not one; see `audio`."""
        return [
            name
            for name in self.summary["streams"]
            if name in layout.INTERNAL_STREAMS
            or any(name in part.header.outside_streams for part in self.parts)
        ]

    def stream(self, name: str) -> pd.DataFrame:
        """Return a stream's samples, sorted by time. A text stream has `kind` and a column for each field."""
        import pandas as pd

        if name not in self.stream_names:
            raise InputError(
                f"{self.path} has no stream '{name}'; {format_suggestion(name, self.stream_names)}"
            )
        if any(is_text_stream(part, name) for part in self.parts):
            rows = [
                {"time_s": time_s, "kind": kind} | fields for time_s, kind, fields in self._read_markers(name)
            ]
            return pd.DataFrame(rows, columns=None if rows else ["time_s", "kind"]).astype({"time_s": float})
        tables = [pd.DataFrame(read_samples(part, name)) for part in self.parts]
        for table, start_s in zip(tables, self.part_starts_s, strict=True):
            table["time_s"] += start_s
        joined = pd.concat(tables, ignore_index=True).drop(columns="sequence")
        if joined["time_s"].is_monotonic_increasing:
            return joined
        return joined.sort_values("time_s", kind="stable", ignore_index=True)

    @cached_property
    def gaze(self) -> pd.DataFrame:
        """Gaze, with NaN positions in `untrusted_gaze_spans`. `stream("gaze")` has the unmasked samples."""
        gaze = self.stream("gaze")
        position_columns = [column for column in gaze if column.endswith("_px")]
        for start_s, end_s in self.untrusted_gaze_spans:
            gaze.loc[gaze["time_s"].between(start_s, end_s, inclusive="left"), position_columns] = np.nan
        return gaze

    @property
    def untrusted_gaze_spans(self) -> list[tuple[float, float]]:
        """In a calibrated part: the time before the first passed calibration, and after each failed one."""
        spans = []
        for start_s, end_s in pairwise([*self.part_starts_s, np.inf]):
            trust_changes = [
                (marker.time_s, marker.fields["gaze_trusted"])
                for marker in self.marker_list
                if "gaze_trusted" in marker.fields and start_s <= marker.time_s < end_s
            ]
            edges = pairwise([(start_s, not trust_changes), *trust_changes, (end_s, None)])
            spans += [(from_s, to_s) for (from_s, trusted), (to_s, _) in edges if not trusted]
        return spans

    @cached_property
    def mouse(self) -> pd.DataFrame:
        return self.stream("mouse")

    @cached_property
    def markers(self) -> pd.DataFrame:
        return self.stream("markers")

    @cached_property
    def frames(self) -> pd.DataFrame:
        """The times of the camera's frames."""
        return self.stream("video")

    @cached_property
    def marker_list(self) -> list[Marker]:
        return self._read_markers("markers")

    def _read_markers(self, stream: str) -> list[Marker]:
        markers = [
            Marker(event["time_s"] + start_s, event["kind"], event["fields"])
            for part, start_s in zip(self.parts, self.part_starts_s, strict=True)
            for event in read_events(part, stream)
        ]
        return sorted(markers, key=lambda marker: marker.time_s)

    @cached_property
    def video(self) -> SessionVideo | None:
        """The face video. None if there is none, or if an amendment recorded that the family refuses it."""
        if self.consent.video is False or not any(layout.VIDEO_PACKETS in part.arrays for part in self.parts):
            return None
        from candychest_recordings.session_video import open_session_video

        return open_session_video(self.parts, self.part_starts_s)

    @cached_property
    def audio(self) -> SessionAudio | None:
        """The microphone's audio. None if there is none, or if an amendment recorded a refusal of it."""
        if self.consent.audio is False:
            return None
        audio = SessionAudio(self.parts, self.part_starts_s)
        return audio if audio.rate_hz else None

    def frame_at(self, time_s: float) -> np.ndarray | None:
        """Return the RGB video frame at `time_s`, or None without video or in a gap."""
        gaps_s = self.summary["streams"]["video"]["gaps_s"]
        if self.video is None or any(start_s < time_s < end_s for start_s, end_s in gaps_s):
            return None
        if not 0 <= time_s <= self.duration_s:
            raise InputError(
                f"`time_s` of {time_s:g} s is outside the session, which lasts {self.duration_s:.1f} s."
            )
        frame_index = self.video.find_frame_index(time_s)
        (frame,) = self.video.frames(frame_index, frame_index + 1)
        return None if frame is None else frame.to_ndarray(format="rgb24")

    def epochs(
        self, stream: str, kind: str, *, before_s: float, after_s: float, **fields: Any
    ) -> pd.DataFrame:
        """Return the samples of `stream` around each marker of `kind` that has `fields`.

        The columns `epoch`, `onset_s` and `since_onset_s` are added.
        """
        onsets_s = np.array([marker.time_s for marker in self._select_markers(kind, fields)])
        if not -before_s <= after_s:
            raise InputError(f"The window from `before_s` ({before_s}) to `after_s` ({after_s}) is empty.")
        names = list(dict.fromkeys([*self.epoch_tables, *self.stream_names]))
        if stream not in names:
            raise InputError(f"{self.path} has no stream '{stream}'; {format_suggestion(stream, names)}")
        # An external stream keeps its name, even if a derived table has the same one.
        is_table = stream in Session.epoch_tables or stream not in self.stream_names
        table = getattr(self, stream) if is_table else self.stream(stream)
        start_rows = table["time_s"].searchsorted(onsets_s - before_s)
        stop_rows = table["time_s"].searchsorted(onsets_s + after_s, side="right")
        rows = np.concatenate([np.zeros(0, int), *map(np.arange, start_rows, stop_rows, strict=True)])
        epoch = np.repeat(np.arange(len(onsets_s)), stop_rows - start_rows)
        samples = table.iloc[rows].reset_index(drop=True)
        return samples.assign(
            epoch=epoch, onset_s=onsets_s[epoch], since_onset_s=samples["time_s"] - onsets_s[epoch]
        )

    def _select_markers(self, kind: str, fields: dict[str, Any]) -> list[Marker]:
        markers = [marker for marker in self.marker_list if marker.kind == kind]
        if not markers:
            kinds = sorted({marker.kind for marker in self.marker_list})
            raise InputError(f"{self.path} has no marker '{kind}'; {format_suggestion(kind, kinds)}")
        field_names = sorted({name for marker in markers for name in marker.fields})
        for name, value in fields.items():
            if name not in field_names:
                raise InputError(
                    f"The '{kind}' markers have no field '{name}'; {format_suggestion(name, field_names)}"
                )
            values = [marker.fields.get(name) for marker in markers]
            # It may be mistyped, or this child may never have given that answer.
            if isinstance(value, str) and value not in values:
                hint = format_suggestion(value, dict.fromkeys(map(str, values)))
                logging.getLogger(__name__).warning("No '%s' marker has %s=%r; %s", kind, name, value, hint)
        return [marker for marker in markers if fields.items() <= marker.fields.items()]

    @cached_property
    def draw_lists(self) -> DrawLists:
        return DrawLists(self.parts, self.part_starts_s)

    @cached_property
    def assets(self) -> dict[str, bytes]:
        """The images and sounds of the game as it was played, by name."""
        try:
            locations = {
                str(entry["name"]): (part, int(entry["start_byte"]), max(0, int(entry["size_bytes"])))
                for part in self.parts
                if layout.ASSET_DATA in part.arrays
                for entry in part.read_json_lines(layout.ASSET_INDEX)
            }
        except KeyError, TypeError, ValueError, OverflowError:
            raise InputError(f"{self.path}: the list of assets is not as Candy Chest writes it.") from None
        if (
            len(locations) > MAX_ASSETS
            or sum(size for _, _, size in locations.values()) > MAX_TOTAL_ASSET_BYTES
        ):
            raise InputError(
                f"{self.path} holds more than the limit of {MAX_ASSETS:,} assets, or of "
                f"{MAX_TOTAL_ASSET_BYTES / 1e6:g} MB for them all."
            )
        return {
            name: part.read(layout.ASSET_DATA, start, max(0, start) + size).tobytes()
            for name, (part, start, size) in locations.items()
        }

    @property
    def annotations(self) -> list[Annotation]:
        return read_annotations(self.path, self.header)

    @property
    def left_out_spans(self) -> list[tuple[float, float]]:
        """The spans that analysis skips: pauses, recalibrations, and annotations with `leave_out`."""
        spans = [
            (annotation.start_s, annotation.end_s) for annotation in self.annotations if annotation.leave_out
        ]
        interludes = [marker for marker in self.marker_list if marker.fields.get("interlude")]
        part_ends_s = [*self.part_starts_s[1:], self.duration_s]
        marker_spans = [
            *find_marker_spans(
                self.marker_list, MarkerKind.PAUSE, [MarkerKind.RESUME], part_ends_s=part_ends_s
            ),
            *find_marker_spans(
                interludes, MarkerKind.SCENE_START, [MarkerKind.SCENE_END], part_ends_s=part_ends_s
            ),
        ]
        return sorted([*spans, *((span.start.time_s, span.end_s) for span in marker_spans)])

    def close(self) -> None:
        for part in self.parts:
            part.close()
        if vars(self).get("video") is not None:
            vars(self)["video"].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_session(path: str | Path) -> Session:
    """Open a finished session, or the journal that a crash left."""
    return Session(path)
