"""Checkpoints after each epoch, from which training resumes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from candychest_common.errors import InputError
from candychest_common.files import write_atomically
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.outputs.transaction import OutputTransaction

type Components = Mapping[str, torch.nn.Module | torch.optim.Optimizer]


def save_checkpoint(
    path: Path, components: Components, *, sources: Sequence[DataSource] = (), **metadata: object
) -> None:
    """Write `metadata` and the state dict of each of `components` to `path`, as an output of `sources`."""
    with (
        OutputTransaction(path.parent, "training checkpoint", overwrite=True) as outputs,
        write_atomically(outputs.create_file(path.name, sources)) as temporary_path,
    ):
        torch.save(
            metadata | {name: component.state_dict() for name, component in components.items()},
            temporary_path,
        )


def load_checkpoint(path: Path, components: Components, **expected: object) -> dict[str, Any]:
    """Restore `components` from `path` and return the metadata, or {} if the file does not exist.

    Raise InputError if the metadata differs from `expected`.
    """
    if not path.exists():
        return {}
    try:
        checkpoint = torch.load(path, weights_only=True, map_location="cpu")
    except Exception as error:  # torch passes on any error of unzipping and unpickling
        raise InputError(f"Checkpoint {path} is corrupt. Delete it to restart training.") from error
    if any(checkpoint.get(name) != value for name, value in expected.items()):
        raise InputError(
            f"Checkpoint {path} is from a run with other images or settings. Delete it to restart training."
        )
    for name, component in components.items():
        component.load_state_dict(checkpoint.pop(name))
    return checkpoint
