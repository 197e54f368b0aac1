"""Conversion of any reader's samples to pixels from the top left, with lost gaze as NaN and rising times."""

import numpy as np

from candychest_analysis.gaze.formats.recording import (
    EYE_PREFIXES,
    GazeFile,
    GazeRecording,
    Samples,
    ScreenGeometry,
    resolve_screen,
)
from candychest_analysis.gaze.sampling import GAP_FACTOR, compute_mean_interval_s, estimate_sample_period_s
from candychest_common.errors import InputError
from candychest_common.screen import Screen

UNITS = ("px", "fraction", "deg", "height", "norm")  # the last two are PsychoPy's
ORIGINS = ("top-left", "centre", "bottom-left")
MIN_RATE_HZ = 10
MAX_RATE_HZ = 20_000
MAX_REORDERING_S = 0.25  # two cameras' samples may come this much out of order
MIN_PAUSE_S = 0.05
LONG_GAP_S = 10
MAX_SCREENS_OUTSIDE = 2  # gaze further than this beyond an edge is a code for a lost eye
MAX_OFF_SCREEN_SHARE = 0.4
MIN_SAMPLES_TO_JUDGE = 20
MAX_SAMPLES_TO_JUDGE = 100_000
BLOCK_SAMPLES = 65_536  # temporary arrays of this length stay in the processor's cache


def normalise_recording(
    file: GazeFile, recording: GazeRecording, geometry: ScreenGeometry, default_screen: Screen | None
) -> None:
    """Sort, validate and convert the samples of a maker's format in place."""
    recording.samples = sort_samples(file, recording.samples)
    validate_rate(
        file,
        np.diff(recording.samples["time_s"][:MAX_SAMPLES_TO_JUDGE]),
        "it must hold raw samples, timed in one unit",
    )
    recording.screen = resolve_screen(file, recording.geometry, geometry, default_screen)
    convert_positions(file, recording.samples, recording.units, recording.origin, recording.screen)
    recording.units, recording.origin = "px", "top-left"
    warn_of_long_gaps(file, recording)


def sort_samples(file: GazeFile, samples: Samples) -> Samples:
    """Return `samples` in order of time. Raise InputError if the clock jumps back."""
    time_s = samples["time_s"]
    if not len(time_s):
        raise InputError(f"{file.path} holds no gaze samples.")
    if not np.isfinite(time_s).all():
        raise InputError(f"{file.path} is damaged: a sample has no valid timestamp.")
    if not (step_count := np.count_nonzero(time_s[1:] < time_s[:-1])):
        return samples
    steps_back_s = time_s[:-1] - time_s[1:]
    index = steps_back_s.argmax()
    if steps_back_s[index] > MAX_REORDERING_S:
        raise InputError(
            f"{file.path}: the time of gaze goes back by {steps_back_s[index]:.3g} s at "
            f"{time_s[index] - time_s[0]:.3f} s, so the samples after that cannot be aligned."
        )
    file.add_warning(
        f"{file.path}: the time of gaze goes back {step_count:,} times, by up to "
        f"{steps_back_s[index] * 1000:.3g} ms; the samples were sorted."
    )
    order = np.argsort(time_s, kind="stable")
    return {name: values[order] for name, values in samples.items()}


def validate_rate(file: GazeFile, intervals_s: np.ndarray, advice: str) -> None:
    period_s = compute_mean_interval_s(intervals_s)
    if len(intervals_s) and not period_s > 0:
        raise InputError(f"{file.path} has the same time_s in every row.")
    if period_s * MIN_RATE_HZ > 1.001 or period_s * MAX_RATE_HZ < 1:
        raise InputError(
            f"{file.path} has {1 / period_s:.3g} gaze samples a second, outside {MIN_RATE_HZ} to "
            f"{MAX_RATE_HZ:,}; {advice}."
        )


def find_pause_indices(recording: GazeRecording) -> np.ndarray:
    """Return the index of the first sample after each pause."""
    time_s, break_times_s = recording.samples["time_s"], np.array(recording.break_times_s)
    if not len(break_times_s):
        return np.zeros(0, int)
    # A break's time may equal that of the sample on either side of the gap.
    indices = np.unique([time_s.searchsorted(break_times_s, side) for side in ("left", "right")])
    indices = indices[(indices > 0) & (indices < len(time_s))]
    min_pause_s = max(MIN_PAUSE_S, GAP_FACTOR * estimate_sample_period_s(time_s[:MAX_SAMPLES_TO_JUDGE]))
    return indices[time_s[indices] - time_s[indices - 1] > min_pause_s]


def find_gap_indices(time_s: np.ndarray, min_gap_s: float) -> np.ndarray:
    """Return the index of the first sample after each interval over `min_gap_s`."""
    return np.concatenate(
        [
            start + 1 + np.flatnonzero(np.diff(time_s[start : start + BLOCK_SAMPLES + 1]) > min_gap_s)
            for start in range(0, len(time_s) or 1, BLOCK_SAMPLES)
        ]
    )


def warn_of_long_gaps(file: GazeFile, recording: GazeRecording, advice: str = "") -> None:
    gap_indices = find_gap_indices(recording.samples["time_s"], LONG_GAP_S)
    if len(gap_indices) and not np.isin(gap_indices, find_pause_indices(recording)).all():
        file.add_warning(
            f"{file.path} has no rows for over {LONG_GAP_S} s at a time. That counts as lost gaze, but may "
            f"be a pause or a jump of the clock{advice}."
        )


def convert_positions(
    file: GazeFile, samples: Samples, units: str | None, origin: str, screen: Screen
) -> None:
    """Convert `samples` in place. If they lack `x_px`, it is the mean of the eyes that have gaze."""
    for prefix in ("", *EYE_PREFIXES):
        if f"{prefix}x_px" not in samples:
            continue
        names = f"{prefix}x_px", f"{prefix}y_px"
        x, y = (samples[name] for name in names)
        with np.errstate(over="ignore", invalid="ignore"):
            x_px, y_px = _convert_to_px(x, y, units or "px", origin, screen)
            is_lost = _find_lost_codes(x, y, x_px, y_px, origin, screen)
        step = len(x) // MAX_SAMPLES_TO_JUDGE + 1
        rows = step * np.flatnonzero(~is_lost[::step] & np.isfinite(x[::step]) & np.isfinite(y[::step]))
        _validate_units(file, x[rows], y[rows], ~_find_near(x_px[rows], y_px[rows], screen), units)
        for start in range(0, len(x), BLOCK_SAMPLES):
            block = slice(start, start + BLOCK_SAMPLES)
            is_lost[block] |= ~_find_near(x_px[block], y_px[block], screen)
        for name, values in zip(names, (x_px, y_px), strict=True):
            samples[name] = mask_values(values, is_lost)
    for name in ("x_px", "y_px") if "x_px" not in samples else ():
        eyes = [samples[prefix + name] for prefix in EYE_PREFIXES if prefix + name in samples]
        samples[name] = average_eyes(eyes)
    for name, values in samples.items():
        if "pupil" in name or name == "distance_mm":
            samples[name] = mask_values(values, (values <= 0) | (values == np.inf))
    step = len(samples["x_px"]) // MAX_SAMPLES_TO_JUDGE + 1
    _warn_if_off_screen(file, samples["x_px"][::step], samples["y_px"][::step], screen)


def average_eyes(eyes: list[np.ndarray]) -> np.ndarray:
    """Return the mean of one or two eyes' values, or one eye's value where the other's is NaN."""
    left, right = eyes[0], eyes[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        means = left + right
    means /= 2
    rows = np.flatnonzero(np.isnan(means))
    means[rows] = np.fmax(left[rows], right[rows])
    return means


def mask_values(values: np.ndarray, is_lost: np.ndarray) -> np.ndarray:
    """Return `values` with NaN where `is_lost`. A writable array of floats is changed in place."""
    if values.flags.writeable and values.dtype.kind == "f":
        values[is_lost] = np.nan
        return values
    return values if np.isnan(values[is_lost]).all() else np.where(is_lost, np.nan, values)


def _find_near(x_px: np.ndarray, y_px: np.ndarray, screen: Screen) -> np.ndarray:
    """Return which positions are not NaN, and at most `MAX_SCREENS_OUTSIDE` beyond an edge."""
    lower, upper = -MAX_SCREENS_OUTSIDE, 1 + MAX_SCREENS_OUTSIDE
    is_near = (x_px >= lower * screen.width_px) & (x_px <= upper * screen.width_px)
    return is_near & (y_px >= lower * screen.height_px) & (y_px <= upper * screen.height_px)


def _convert_to_px(
    x: np.ndarray, y: np.ndarray, units: str, origin: str, screen: Screen
) -> tuple[np.ndarray, np.ndarray]:
    width_px, height_px = screen.width_px, screen.height_px
    if units == "deg" and origin == "centre":  # the inverse of `Screen.px_to_deg`
        x, y = (np.tan(np.radians(np.clip(angles, -89.9, 89.9))) * screen.distance_mm for angles in (x, y))
        x, y = x * width_px / screen.width_mm, y * height_px / screen.height_mm
    elif units != "px":
        x_scale, y_scale = {
            "fraction": (width_px, height_px),
            "deg": (screen.px_per_deg, screen.px_per_deg),
            "height": (height_px, height_px),
            "norm": (width_px / 2, height_px / 2),
        }[units]
        x, y = x * x_scale, y * y_scale
    if origin == "centre":
        return x + width_px / 2, height_px / 2 - y
    return x, height_px - y if origin == "bottom-left" else y


def _find_outside(values_px: np.ndarray, size_px: int) -> np.ndarray:
    return (values_px < 0) | (values_px > size_px)


def _find_lost_codes(
    x: np.ndarray, y: np.ndarray, x_px: np.ndarray, y_px: np.ndarray, origin: str, screen: Screen
) -> np.ndarray:
    """Return which samples hold a constant that a tracker writes for a lost eye."""
    is_code = np.zeros(len(x), bool)
    equal_rows = np.flatnonzero(x == y)
    for code in (0, -1):
        rows = equal_rows[x[equal_rows] == code]
        if origin == "centre" and len(rows):
            # There it is a position on the screen, so it must be more frequent than its whole neighbourhood.
            is_near = np.hypot(x_px - x_px[rows[0]], y_px - y_px[rows[0]]) < screen.px_per_deg / 4
            if len(rows) < 3 or 2 * len(rows) <= np.count_nonzero(is_near):
                continue
        is_code[rows] = True
    rows = np.flatnonzero(_find_outside(x_px, screen.width_px))
    rows = rows[_find_outside(y_px[rows], screen.height_px)]
    is_code[rows] |= (x_px[rows] == -screen.width_px) & (y_px[rows] == -screen.height_px)  # -1, -1 in pixels
    # Any other code, such as -999, -999, is a repeated pair of integers that is off the screen on both axes.
    rows = rows[~is_code[rows]]
    integer_rows = rows[(x[rows] % 1 == 0) & (y[rows] % 1 == 0)]
    pairs, inverse, counts = np.unique(
        x[integer_rows] + 1j * y[integer_rows], return_inverse=True, return_counts=True
    )
    is_repeated = (counts >= 3) & ((pairs.real == pairs.imag) | (2 * counts > len(rows)))
    is_code[integer_rows[is_repeated[inverse]]] = True
    return is_code


def _validate_units(
    file: GazeFile, x: np.ndarray, y: np.ndarray, is_far: np.ndarray, units: str | None
) -> None:
    if not len(x):
        return
    extent = max(np.quantile(np.abs(x), 0.9), np.quantile(np.abs(y), 0.9))
    if units in ("px", None) and extent <= 2:
        raise InputError(
            f"{file.path} seems to give gaze as fractions of the screen, not as pixels; "
            "give `units=fraction`, or PsychoPy's `units=height` or `units=norm`."
        )
    if len(x) < MIN_SAMPLES_TO_JUDGE:
        return
    if units is None and extent <= 60:
        raise InputError(
            f"{file.path} seems to give gaze in degrees, since 90% of it is within {extent:.3g} of zero; "
            "give `units=deg`, or `units=px` if these are pixels."
        )
    if is_far.mean() > 0.5 and len(np.unique(x[is_far])) > 2:
        raise InputError(
            f"{file.path}: most gaze is over {MAX_SCREENS_OUTSIDE} screens beyond the screen's edge, so its "
            "unit is not the expected one; check `units` and `screen_px`."
        )


def _warn_if_off_screen(file: GazeFile, x_px: np.ndarray, y_px: np.ndarray, screen: Screen) -> None:
    valid_count = np.count_nonzero(~np.isnan(x_px))
    is_outside = _find_outside(x_px, screen.width_px) | _find_outside(y_px, screen.height_px)
    if valid_count >= MIN_SAMPLES_TO_JUDGE and is_outside.sum() > MAX_OFF_SCREEN_SHARE * valid_count:
        file.add_warning(
            f"{file.path}: {is_outside.sum() / valid_count:.0%} of the gaze is off the screen; check "
            "`screen_px`, and give `origin=centre` if positions count from the screen's centre."
        )
