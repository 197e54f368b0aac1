"""The streams of an XDF file, and the gaze in them: its stream, its channels and the tracker's own clock."""

from dataclasses import replace

import numpy as np

from candychest_analysis.gaze.formats.normalisation import normalise_recording
from candychest_analysis.gaze.formats.options import GazeReadOptions, apply_validity
from candychest_analysis.gaze.formats.recording import (
    EYE_PREFIXES,
    GazeFile,
    GazeRecording,
    Samples,
    ScreenGeometry,
    resolve_screen,
)
from candychest_analysis.gaze.formats.xdf_chunks import XdfStream, read_xdf_streams
from candychest_analysis.gaze.sampling import estimate_sample_period_s
from candychest_common.errors import InputError, format_list, format_suggestion
from candychest_common.normalisation import normalise_name
from candychest_common.options import validate_choice
from candychest_common.samples import GazeSample
from candychest_recordings import layout
from candychest_tracker_drivers.drivers.lsl_maps import (
    CHANNEL_ROLES,
    PRESET_MAPS,
    ChannelMap,
    GazeChannelDecoder,
)
from candychest_tracker_drivers.time_mapping import BUCKET_S, MAX_DRIFT, STEP_THRESHOLD_S, LatencyEnvelope

MAX_STREAM_DISTANCE_S = 3600  # timestamps further than this from all others are on another clock
DECODE_BLOCK_SAMPLES = 20_000
MAX_RATE_RATIO = 50  # between the nominal and the measured rate; wrong time units give 1,000 or more
MIN_DISTINCTIVE_CHANNELS = 4  # "x" and "y" alone could be any maker's, in any unit
SCREEN_MAP_NAMES = [name for name, channel_map in PRESET_MAPS.items() if channel_map.unit != "scene_camera"]


def load_streams(file: GazeFile) -> list[XdfStream]:
    streams = read_xdf_streams(file)
    for stream in streams:
        _drop_stray_samples(file, stream)
    return _join_restarted_streams(file, streams)


def _drop_stray_samples(file: GazeFile, stream: XdfStream) -> None:
    """Drop the few samples that lie far from all others of their stream, as timestamps of zero do."""
    if np.ptp(stream.times_s) <= MAX_STREAM_DISTANCE_S or len(stream.times_s) < 100:
        return
    first_s, last_s = np.quantile(stream.times_s, [0.01, 0.99], method="nearest")
    margin_s = MAX_STREAM_DISTANCE_S + last_s - first_s
    is_stray = (stream.times_s < first_s - margin_s) | (stream.times_s > last_s + margin_s)
    if is_stray.any():
        stream.times_s, stream.values = stream.times_s[~is_stray], stream.values[~is_stray]
        file.add_warning(
            f"{file.path}: {is_stray.sum():,} samples of '{stream.name}' are timed hours from the "
            "others, and are left out."
        )


def _join_restarted_streams(file: GazeFile, streams: list[XdfStream]) -> list[XdfStream]:
    """Join streams of the same description that follow each other, as when a device's app is restarted."""
    joined = list(streams)
    previous_by_key: dict[object, XdfStream] = {}
    for stream in sorted(streams, key=lambda stream: stream.times_s[0]):
        key = (stream.name, stream.type, str(stream.dtype), stream.channel_count, tuple(stream.labels))
        previous = previous_by_key.setdefault(key, stream)
        if previous is not stream and previous.times_s[-1] < stream.times_s[0]:
            previous.times_s = np.concatenate([previous.times_s, stream.times_s])
            previous.values = np.concatenate([previous.values, stream.values])
            previous.clock_offsets = stream.clock_offsets and previous.clock_offsets
            joined = [other for other in joined if other is not stream]
            file.add_warning(f"{file.path}: the stream '{stream.name}' was restarted; its parts are joined.")
    return joined


def is_internal_stream(stream: XdfStream, name: str) -> bool:
    return (
        stream.name == layout.get_lsl_name(name)
        and stream.labels == layout.get_lsl_channels(name)
        and (stream.dtype is None) == (name == "markers")
    )


def select_gaze_stream(file: GazeFile, streams: list[XdfStream], options: GazeReadOptions) -> XdfStream:
    numeric = [stream for stream in streams if stream.dtype is not None]
    choices = format_list(f"{number} ('{stream.name}')" for number, stream in enumerate(numeric, 1)) or "none"
    if options.gaze_stream:
        candidates = [
            stream
            for number, stream in enumerate(numeric, 1)
            if normalise_name(options.gaze_stream) in (normalise_name(stream.name), str(number))
        ]
    else:
        candidates = [stream for stream in numeric if normalise_name(stream.type) == "gaze"]
        is_explicit = bool(options.gaze_map or options.x_column)
        internal = [stream for stream in candidates if is_internal_stream(stream, "gaze")]
        external = [stream for stream in candidates if not is_internal_stream(stream, "gaze")]
        candidates = (external if is_explicit else internal) or candidates
        if len(candidates) > 1:
            candidates = [stream for stream in candidates if _find_matching_maps(stream)] or candidates
    if len(candidates) != 1:
        criterion = f"named '{options.gaze_stream}'" if options.gaze_stream else "of type Gaze"
        raise InputError(
            f"{file.path} has {len(candidates)} streams {criterion}; choose one with `gaze_stream`, by name "
            f"or number: {choices}."
        )
    return candidates[0]


def decode_gaze_stream(file: GazeFile, stream: XdfStream, options: GazeReadOptions) -> GazeRecording:
    """Return the normalised recording, on the file's synchronised clock."""
    options.reject_options(file, ["time_column", "time_unit", "by"])
    period_s = estimate_sample_period_s(stream.times_s)
    if stream.rate_hz and period_s * stream.rate_hz > MAX_RATE_RATIO:
        raise InputError(
            f"{file.path}: the stream '{stream.name}' declares {stream.rate_hz:g} Hz, but its timestamps are "
            f"{period_s:.4g} apart, so they are not in seconds."
        )
    if options.x_column or options.y_column:
        options.reject_options(replace(file, format="XDF, read by `x_column`"), ["gaze_map"])
        samples = _read_named_channels(file, stream, options)
        recording = GazeRecording(samples, units=options.units, origin=options.origin or "top-left")
    elif is_internal_stream(stream, "gaze"):
        columns = stream.values.astype(np.float32).T
        recording = GazeRecording(dict(zip(GazeSample._fields, [stream.times_s, *columns], strict=True)))
    else:
        options.reject_options(
            replace(file, format="XDF, read by a map"), ["valid_column", "units", "origin"]
        )
        recording = GazeRecording(_decode_with_map(file, stream, options))
    normalise_recording(file, recording, options.geometry, options.default_screen)
    return recording


def _find_matching_maps(stream: XdfStream) -> list[str]:
    """Return the preset maps whose channels are all in `stream`, and numerous enough to identify it."""
    labels = set(map(normalise_name, stream.labels))
    channels_by_map = {
        name: [getattr(channel_map, role) for role in CHANNEL_ROLES if getattr(channel_map, role) is not None]
        for name, channel_map in PRESET_MAPS.items()
    }
    return [
        name
        for name, channels in channels_by_map.items()
        if len(channels) >= MIN_DISTINCTIVE_CHANNELS and labels.issuperset(map(normalise_name, channels))
    ]


def _read_named_channels(file: GazeFile, stream: XdfStream, options: GazeReadOptions) -> Samples:
    indices = {str(index + 1): index for index in range(len(stream.labels))}
    indices |= {normalise_name(label): index for index, label in enumerate(stream.labels) if label}

    def read_channel(name: str) -> np.ndarray:
        if normalise_name(name) not in indices:
            hint = (
                format_suggestion(name, stream.labels) if any(stream.labels) else "give its position, from 1."
            )
            raise InputError(f"{file.path}: the stream '{stream.name}' has no channel '{name}'; {hint}")
        return stream.values[:, indices[normalise_name(name)]].astype(float)

    samples = {field: read_channel(name) for field, name in options.get_position_columns().items()}
    for prefix, name in options.get_validity_columns().items():
        apply_validity(file, samples, prefix, read_channel(name), name)
    return {"time_s": stream.times_s, **samples}


def _select_channel_map(file: GazeFile, stream: XdfStream, gaze_map: str | None) -> ChannelMap:
    names = [normalise_name(gaze_map)] if gaze_map else _find_matching_maps(stream)
    if len(names) != 1:
        raise InputError(
            f"{file.path}: the channels of the stream '{stream.name}' are not a known tracker's; give "
            f"`gaze_map` ({format_list(SCREEN_MAP_NAMES)}), or `x_column`, `y_column` and `units`."
        )
    if names[0] in PRESET_MAPS and names[0] not in SCREEN_MAP_NAMES:
        raise InputError(
            f"{file.path}: the stream '{stream.name}' is head-mounted gaze, in the scene camera's image and "
            "not on a screen; to treat that image as the screen, give `x_column`, `y_column` and `units`."
        )
    validate_choice("gaze_map", names[0], SCREEN_MAP_NAMES)
    return PRESET_MAPS[names[0]]


def _decode_with_map(file: GazeFile, stream: XdfStream, options: GazeReadOptions) -> Samples:
    channel_map = _select_channel_map(file, stream, options.gaze_map)
    screen = resolve_screen(file, ScreenGeometry(), options.geometry, options.default_screen)
    try:
        decoder = GazeChannelDecoder(channel_map, screen, stream.labels, stream.name)
    except InputError as error:
        raise InputError(f"{error} `x_column` and `y_column` take labels, or positions from 1.") from None
    fields = [
        field
        for field, role in zip(GazeSample._fields, CHANNEL_ROLES, strict=False)
        if field == "time_s" or getattr(channel_map, role) is not None
    ]
    samples = {
        field: np.empty(len(stream.times_s), float if field == "time_s" else np.float32) for field in fields
    }
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(stream.times_s), DECODE_BLOCK_SAMPLES):
            block = slice(start, start + DECODE_BLOCK_SAMPLES)
            rows = decoder.decode_rows(stream.values[block], stream.times_s[block])
            for field, values in samples.items():
                values[block] = rows[:, GazeSample._fields.index(field)]
    for prefix in EYE_PREFIXES:  # the projection leaves rounding errors in the codes for a lost eye
        for field in {f"{prefix}x_px", f"{prefix}y_px"} & samples.keys():
            samples[field] = np.where(np.abs(samples[field]) < 1e-6, 0, samples[field])
    if channel_map.time is None:
        return samples
    device_s = samples["time_s"]
    is_new = np.isfinite(device_s) & (np.diff(device_s, prepend=np.nan) != 0)  # apps that poll repeat samples
    samples = {field: values[is_new] for field, values in samples.items()}
    return samples | {"time_s": _map_device_times_s(device_s[is_new], stream.times_s[is_new])}


def _map_device_times_s(device_s: np.ndarray, arrival_s: np.ndarray) -> np.ndarray:
    """Map the tracker's clock as the live driver does: along the lower envelope of the samples' latencies."""
    latencies_s, offsets_s = arrival_s - device_s, np.zeros(len(device_s))
    if not len(device_s):
        return offsets_s
    is_reset = np.diff(device_s) < 0
    is_reset |= (np.diff(device_s) > STEP_THRESHOLD_S) & (np.abs(np.diff(latencies_s)) > STEP_THRESHOLD_S)
    envelope = LatencyEnvelope(MAX_DRIFT)
    for segment in np.split(np.arange(len(device_s)), np.flatnonzero(is_reset) + 1):
        envelope.reset()
        bucket_numbers = (device_s[segment] - device_s[segment[0]]) // BUCKET_S
        knots = []
        for bucket in np.split(segment, np.flatnonzero(np.diff(bucket_numbers)) + 1):
            index = bucket[latencies_s[bucket].argmin()]
            envelope.add_observation(device_s[index], latencies_s[index])
            knots.append((device_s[index], envelope.predict_latency_s(device_s[index])))
        offsets_s[segment] = np.interp(device_s[segment], *np.array(knots).T)
    return device_s + offsets_s
