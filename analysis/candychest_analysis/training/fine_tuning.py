"""Fine-tuning of all layers of a net: seeded, resumable, and with early stopping."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from candychest_analysis.face.inference.expression_net import FaceInput
from candychest_analysis.training import augment, checkpoints
from candychest_analysis.training.faces import FaceDataset
from candychest_analysis.training.methods import TrainingData
from candychest_analysis.training.results import TrainingMetadata
from candychest_common.errors import InputError
from candychest_common.progress import show_progress

BATCH_SIZE = 32
EARLY_STOPPING_EPOCHS = 5

# The arguments are the logits, the inputs, and the faces' row indices.
type LossFunction = Callable[[Tensor, Tensor, np.ndarray], Tensor]
type Augmentation = Callable[[Tensor, int], Tensor]


def select_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def build_input_tensor(
    crops: np.ndarray, face_input: FaceInput, augmentation: Augmentation | None = None
) -> Tensor:
    """Return `crops` as normalised net inputs on the device. `augmentation` also enables random flips."""
    unscaled = FaceInput(face_input.size_px, face_input.colour)
    faces = torch.from_numpy(unscaled.to_tensor(crops)).to(select_device())
    if augmentation:
        faces = augmentation(augment.apply_random_flip(faces), face_input.size_px)
    mean, std = (faces.new_tensor(values)[:, None, None] for values in (face_input.mean, face_input.std))
    return (faces - mean) / std


def build_cross_entropy_loss(training_data: TrainingData, classes: tuple[str, ...]) -> LossFunction:
    """Return the class-weighted cross-entropy over the emotions in `training_data`."""
    columns = [classes.index(emotion) for emotion in training_data.emotions]
    weights = torch.from_numpy(training_data.compute_class_weights()).to(select_device())
    targets = np.zeros(len(training_data.training.crops), np.int64)
    for faces in (training_data.training, training_data.validation):
        targets[faces.table.index] = training_data.encode_targets(faces)

    def compute_loss(logits: Tensor, _: Tensor, rows: np.ndarray) -> Tensor:
        batch_targets = torch.from_numpy(targets[rows]).to(logits.device)
        return nn.functional.cross_entropy(logits[:, columns], batch_targets, weights, reduction="sum") / len(
            rows
        )

    return compute_loss


def create_layer_scaled_adam(net: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
    """Return Adam with each tensor's `learning_rate` multiplied by the RMS of its weights.

    Weight magnitudes vary widely between layers once batch norm is folded in.
    """
    weight_rms = {weights: weights.detach().square().mean().sqrt().item() for weights in net.parameters()}
    return torch.optim.Adam(
        [{"params": [weights], "lr": learning_rate * rms} for weights, rms in weight_rms.items()]
    )


def fine_tune_net(
    net: nn.Module,
    optimiser: torch.optim.Optimizer,
    training_data: TrainingData,
    *,
    face_input: FaceInput,
    loss_function: LossFunction,
    augmentation: Augmentation,
    epochs: int,
    settings_key: str,
) -> TrainingMetadata:
    """Train `net` in place, and restore the weights of the epoch with the lowest validation loss.

    `settings_key` distinguishes this run's checkpoint from that of another run.
    """
    best_net = copy.deepcopy(net)
    base_rates = [group["lr"] for group in optimiser.param_groups]
    components = {"net": net, "optimiser": optimiser, "best": best_net}
    run_key = [
        settings_key,
        repr(face_input),
        epochs,
        training_data.seed,
        training_data.training.compute_fingerprint(),
        training_data.validation.compute_fingerprint(),
    ]
    losses = checkpoints.load_checkpoint(training_data.checkpoint_path, components, run=run_key).get("losses")
    losses = losses or [_compute_mean_loss(net, training_data.validation, face_input, loss_function)]

    while (epoch := len(losses) - 1) < epochs and epoch - np.argmin(losses) < EARLY_STOPPING_EPOCHS:
        rng = np.random.default_rng([training_data.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        batches = _split_batches(rng.permutation(training_data.training.table.index))
        net.train()
        with show_progress(
            f"Epoch {epoch + 1} of at most {epochs}, validation loss {losses[-1]:.3f}", len(batches)
        ) as advance:
            for step, rows in enumerate(batches):
                for group, rate in zip(optimiser.param_groups, base_rates, strict=True):
                    group["lr"] = rate * (1 - (epoch + step / len(batches)) / epochs)
                inputs = build_input_tensor(training_data.training.crops[rows], face_input, augmentation)
                optimiser.zero_grad()
                loss_function(net(inputs), inputs, rows).backward()
                optimiser.step()
                advance(1)
        losses.append(_compute_mean_loss(net, training_data.validation, face_input, loss_function))
        if not math.isfinite(losses[-1]):
            raise InputError(f"Training diverged in epoch {epoch + 1}; lower `learning_rate`.")
        if losses[-1] < min(losses[:-1]):
            best_net.load_state_dict(net.state_dict())
        checkpoints.save_checkpoint(
            training_data.checkpoint_path,
            components,
            sources=training_data.sources,
            run=run_key,
            losses=losses,
        )

    net.load_state_dict(best_net.state_dict())
    best_epoch = int(np.argmin(losses))
    return {
        "validation_losses": losses,
        "best_epoch": best_epoch,
        "changed": best_epoch > 0,
        "device": select_device().type,
    }


def _split_batches(rows: np.ndarray) -> list[np.ndarray]:
    """Split `rows` into batches of nearly equal size, because batch norm fails on a batch of one."""
    return np.array_split(rows, math.ceil(len(rows) / BATCH_SIZE))


@torch.no_grad()
def _compute_mean_loss(
    net: nn.Module, faces: FaceDataset, face_input: FaceInput, loss_function: LossFunction
) -> float:
    net.eval()
    total = 0.0
    for rows in _split_batches(faces.table.index.to_numpy()):
        inputs = build_input_tensor(faces.crops[rows], face_input)
        total += loss_function(net(inputs), inputs, rows).item() * len(rows)
    return total / len(faces)
