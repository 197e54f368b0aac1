"""Unification of labels that users typed in different ways."""

from collections.abc import Callable

import pandas as pd

from candychest_common.normalisation import normalise_name


def format_label(cell: object) -> str:
    """Return `cell` as it was typed. pandas reads an integer column with a missing value as floats."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _normalise_label(label: str) -> str:
    return normalise_name(label).removesuffix(".")


def unify_spelling(
    cells: pd.Series,
    *,
    normalise: Callable[[str], str] = _normalise_label,
    to_text: Callable[[object], str] = format_label,
) -> pd.Series:
    """Return `cells` as text. Labels that are equal under `normalise` get the first one's spelling."""
    labels = {cell: to_text(cell) for cell in cells.dropna().unique()}
    first_spellings: dict[str, str] = {}
    spellings = {cell: first_spellings.setdefault(normalise(label), label) for cell, label in labels.items()}
    return cells.astype(object).map(spellings)
