"""The experimenter's last choices, stored for each working directory. They hold no child's data."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from platformdirs import user_config_path
from pydantic import BaseModel, ValidationError

from candychest_common.errors import InputError
from candychest_common.files import write_text


class Preferences(BaseModel):
    lab_file: Path | None = None
    script: str | None = None  # used unless the lab file names one
    recognition: bool = False  # the emotion recognition test instead of the script
    bank: Path | None = None
    form_version: str = ""
    risk_model: Path | None = None
    labels_file: Path | None = None
    group_column: str | None = None

    @classmethod
    def load(cls) -> Self:
        try:
            return cls.model_validate_json(_get_preferences_path().read_bytes())
        except OSError, ValidationError:
            return cls()

    def save(self) -> None:
        with suppress(InputError, OSError):  # a failure must not delay a session
            write_text(_get_preferences_path(), self.model_dump_json(indent=1))


def _get_preferences_path() -> Path:
    directory_key = hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:12]
    return user_config_path("candychest") / f"console_{directory_key}.json"
