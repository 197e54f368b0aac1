"""A coding scheme: the codes that a coder can apply, each with a tier and a key."""

from pathlib import Path
from typing import NamedTuple

from candychest_common.errors import InputError

COLUMNS = ("tier", "code", "key", "type")
MAX_FILE_BYTES = 1_000_000
MAX_CODE_COUNT = 100
MAX_NAME_LENGTH = 100


class Code(NamedTuple):
    tier: str
    name: str
    key: str  # an upper-case letter or a digit
    is_span: bool


def read_coding_scheme(path: Path) -> list[Code]:
    """Read a table with the columns tier, code, key and type ('point' or 'span')."""
    from candychest_common.tables.reader import read_table  # imports pandas

    # "NA" is a common code, for negative affect.
    table = read_table(
        path, required_columns=COLUMNS, text_columns=COLUMNS, na_values=[""], max_bytes=MAX_FILE_BYTES
    )
    if len(table) > MAX_CODE_COUNT:
        raise InputError(f"{path} is past the limit of {MAX_CODE_COUNT} codes.")
    codes: list[Code] = []
    for line_number, *cells in table[list(COLUMNS)].fillna("").itertuples():
        tier, name, key, event_type = (" ".join(str(cell).split()) for cell in cells)
        location = f"{path}, line {line_number}"
        if not (tier and name):
            raise InputError(f"{location}: 'tier' and 'code' must not be empty.")
        if max(map(len, (tier, name, key, event_type))) > MAX_NAME_LENGTH:
            raise InputError(f"{location}: a cell is past the limit of {MAX_NAME_LENGTH} characters.")
        if len(key.upper()) != 1 or not key.isalnum():
            raise InputError(f"{location}: 'key' must be one letter or digit, not '{key}'.")
        if event_type.lower() not in ("point", "span"):
            raise InputError(f"{location}: 'type' must be 'point' or 'span', not '{event_type}'.")
        # Agreement is computed by tier, so "Face" must not become a second tier beside "face".
        tier = next((code.tier for code in codes if code.tier.casefold() == tier.casefold()), tier)
        for code in codes:
            if code.key == key.upper() or (code.tier, code.name) == (tier, name):
                raise InputError(f"{location} repeats the key or the name of the code '{code.name}'.")
        codes.append(Code(tier, name, key.upper(), event_type.lower() == "span"))
    if not codes:
        raise InputError(f"{path} has no codes.")
    return codes
