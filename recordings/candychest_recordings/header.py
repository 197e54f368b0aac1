"""The session header: metadata that is fixed before recording starts."""

import hashlib
import math
import re
import unicodedata
import uuid
from dataclasses import asdict, astuple, dataclass, field
from datetime import UTC, datetime
from typing import Any

from candychest_common.errors import InputError
from candychest_common.normalisation import normalise_name
from candychest_common.screen import MAX_SCREEN_SIDE, Screen
from candychest_recordings.layout import BASE_FORMAT_VERSION, FORMAT_NAME, FORMAT_VERSION

MAX_SCRIPT_CHARACTERS = 10_000_000
SEX_ALIASES = {"f": "female", "girl": "female", "m": "male", "boy": "male"}
SEX_ALIASES |= {word: word for word in ("female", "male", "other")}


@dataclass(frozen=True)
class Participant:
    """The participant's demographics. `id` is a pseudonym; names and birth dates are never stored."""

    id: str
    age_months: int | None = None
    sex: str | None = None
    visit: int = 1

    def __post_init__(self) -> None:
        # macOS returns file names in decomposed form (NFD).
        object.__setattr__(self, "id", unicodedata.normalize("NFC", self.id))
        if not re.fullmatch(r"\w[\w-]{0,39}", self.id):
            raise InputError(f"The participant ID '{self.id}' must be 1 to 40 letters, digits, '-' or '_'.")
        if self.age_months is not None and not 12 <= self.age_months <= 1320:
            raise InputError(f"The age must be in months, from 12 to 1320, not {self.age_months}.")
        if not 1 <= self.visit <= 999:
            raise InputError(f"The visit number must be from 1 to 999, not {self.visit}.")
        if self.sex is not None:
            if normalise_name(self.sex) not in SEX_ALIASES:
                raise InputError(f"The sex must be female, male or other, not '{self.sex}'.")
            object.__setattr__(self, "sex", SEX_ALIASES[normalise_name(self.sex)])


@dataclass(frozen=True)
class Consent:
    """The family's consent. None means that the item was not recorded."""

    form_version: str | None = None
    child_assent: bool | None = None
    video: bool | None = None
    sharing: bool | None = None
    training: bool | None = None
    audio: bool | None = None

    def __post_init__(self) -> None:
        # Refusals are compared with `is False`, and the text "no" is true.
        for name, answer in asdict(self).items():
            if name != "form_version" and answer is not None:
                if answer not in (True, False):
                    raise InputError(f"The consent to {name} must be True, False or None, not {answer!r}.")
                object.__setattr__(self, name, bool(answer))


def _get_software_versions() -> dict[str, str]:
    import platform
    from importlib.metadata import version

    packages = ("candychest", "pygame-ce", "pylsl", "av", "h5py")
    return {"python": platform.python_version(), "system": platform.system()} | {
        name: version(name) for name in packages
    }


@dataclass(frozen=True)
class Header:
    participant: Participant
    screen: Screen = field(default_factory=Screen)
    consent: Consent = field(default_factory=Consent)
    script_name: str = ""
    script_source: str = ""  # the shipped script's name, or the file's path
    script_text: str = ""
    language: str = ""
    seed: int = 0
    simulated: bool = False
    player: str | None = None
    speed: float = 1.0
    start_s: float = 0.0  # the raw timestamp at which this part's time is zero
    video_delay_s: float = 0.0  # screen plus camera latency; subtracted from frame times on reading
    devices: dict[str, Any] = field(default_factory=dict)
    # The `type`, `rate_hz` and `channels` of each external stream, by name. Each has its own clock.
    outside_streams: dict[str, dict[str, Any]] = field(default_factory=dict)
    session_id: str = field(default_factory=lambda: uuid.uuid4().hex)  # the same in every part
    part: int = 1
    previous_part: str | None = None
    started_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    software: dict[str, str] = field(default_factory=_get_software_versions)
    format: str = FORMAT_NAME
    format_version: int = BASE_FORMAT_VERSION

    def __post_init__(self) -> None:
        if self.consent.audio is not None:
            object.__setattr__(self, "format_version", max(self.format_version, FORMAT_VERSION))

    @property
    def is_imported(self) -> bool:
        """Whether `import` made the session. Its `started_at` is then the time of the import."""
        return "imported" in self.devices

    @property
    def uses_webcam_gaze(self) -> bool:
        """Whether the session was played with the webcam as its gaze source."""
        match self.devices:
            case {"lab": {"tracker": {"driver": "webcam"}}}:
                return True
        return False

    @property
    def script_sha256(self) -> str:
        return hashlib.sha256(self.script_text.encode()).hexdigest()


def serialise_header(header: Header) -> dict[str, Any]:
    """Return the JSON object to store. Readers of format 1 reject the consent key `audio`, even if null."""
    values = asdict(header)
    if header.consent.audio is None:
        del values["consent"]["audio"]
    return values


def parse_header(lines: list[Any], source: object) -> Header:
    """Return the header stored in the last of `lines`. `source` names the file in error messages."""
    try:
        values = lines[-1]
        if values["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{source} has session format {values['format_version']}, but this Candy Chest reads up to "
                f"{FORMAT_VERSION}; install a newer version."
            )
        nested_types = {"participant": Participant, "screen": Screen, "consent": Consent}
        header = Header(
            **values | {name: field_type(**values[name]) for name, field_type in nested_types.items()}
        )
        if len(header.script_text) > MAX_SCRIPT_CHARACTERS:
            raise InputError(f"{source} has a script past the limit of {MAX_SCRIPT_CHARACTERS:,} characters.")
        if _is_valid_header(header):
            return header
    except LookupError, TypeError, ValueError, AttributeError, OverflowError:
        pass
    raise InputError(f"{source} is not a Candy Chest session, or its header is damaged.")


def _is_valid_header(header: Header) -> bool:
    """Check types and ranges. A checksum proves integrity, but the file's author may be untrusted."""
    datetime.fromisoformat(header.started_at)
    strings = [header.script_name, header.script_source, header.script_text, header.session_id]
    return (
        all(isinstance(text, str) for text in (*strings, *header.software.values()))
        and all(0 < size < math.inf for size in astuple(header.screen))
        and max(header.screen.width_px, header.screen.height_px) <= MAX_SCREEN_SIDE
        and math.isfinite(header.start_s + header.video_delay_s)
        and isinstance(header.part, int)
        and header.part >= 1
        # Exports use stream names in file names.
        and all(re.fullmatch(r"\w+", name) for name in header.outside_streams)
        and all(
            isinstance(metadata.get("rate_hz", 0), int | float)
            for metadata in header.outside_streams.values()
        )
    )
