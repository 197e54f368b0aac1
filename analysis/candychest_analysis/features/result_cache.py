"""The cache of a small result of one session's analysis, as a JSON file in its results directory."""

from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from candychest_analysis.features.extraction import SessionAnalysis
from candychest_common.files import write_text


class CachedResult(BaseModel):
    made_from: str = ""  # the `cache_key` of the analysis


def load_or_compute[Result: CachedResult](
    analysis: SessionAnalysis,
    file_name: str,
    result_type: type[Result],
    compute: Callable[[SessionAnalysis], Result],
) -> Result:
    """Return the result in `file_name`. If that is absent, corrupt or outdated, compute and store it."""
    results = analysis.session.results
    path = results.directory / file_name
    with suppress(OSError, ValidationError):
        if (cached := result_type.model_validate_json(path.read_bytes())).made_from == analysis.cache_key:
            return cached
    result = compute(analysis).model_copy(update={"made_from": analysis.cache_key})
    if results.is_writable:
        with results.lock_for_writing():
            write_text(path, result.model_dump_json())
    return result
