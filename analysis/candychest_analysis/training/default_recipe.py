"""The training recipe of the default expression net on FER+.

The net learns the vote shares of 26,496 Training faces with the Muon optimiser and webcam-like augmentation.
It is then distilled from its own snapshots, mostly on blends of two faces, because longer training on the
votes alone gains nothing. Every choice is made on 1,790 held-out Training faces; PublicTest only scores the
net and its teachers.
"""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from candychest_analysis.training import augment, checkpoints
from candychest_analysis.training.distillation import TeacherEnsemble
from candychest_analysis.training.ferplus import SIZE_PX, FerPlusDataset
from candychest_analysis.training.mirror_net import CentreZoom, MirrorNet
from candychest_analysis.training.muon import Muon

BATCH_SIZE = 128
FILTER_LEARNING_RATE = 0.018
BIAS_LEARNING_RATE = 0.003
# Two cycles train on the votes. The third distils the snapshots taken at the end of those two.
TEACHER_EPOCHS, EPOCHS = (38, 82), 112
# Progressive resizing: the first epochs learn coarse features from smaller faces, at half the cost.
SMALL_SIZE_PX, SMALL_EPOCHS = 32, 12
# The learning rate factor by epoch. It drops when the faces reach their full size.
LEARNING_RATE_SCHEDULE = (
    {0: 0, 0.82: 0.98, SMALL_EPOCHS: 0.714, SMALL_EPOCHS + 0.001: 0.393, 23: 0.249}
    | {TEACHER_EPOCHS[0]: 0, TEACHER_EPOCHS[0] + 1: 0.3}
    | {TEACHER_EPOCHS[1]: 0, TEACHER_EPOCHS[1] + 1: 0.22, EPOCHS: 0}
)
CALIBRATION_FACE_COUNT = 512
# A face's sampling weight is the soft-label mean of its emotions' vote frequencies to this power.
OVERSAMPLING_EXPONENT = -0.25
RECALL_WEIGHTS = [step / 1000 for step in range(11)]
# Each metric's target and its standard error on the held-out faces.
TARGET_METRICS: dict[Literal["accuracy", "mean_recall"], tuple[float, float]] = {
    "accuracy": (0.88, 0.0075),
    "mean_recall": (0.75, 0.032),
}
ZOOM = CentreZoom(SIZE_PX)


def compute_soft_labels(faces: FerPlusDataset) -> np.ndarray:
    return (faces.emotion_votes / faces.emotion_votes.sum(axis=1, keepdims=True)).astype(np.float32)


def sample_epoch_batches(soft_labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one epoch's row indices, in batches.

    Rare emotions are oversampled by stochastic rounding, which minimises the repeats of each face.
    """
    weights = soft_labels @ soft_labels.mean(axis=0) ** OVERSAMPLING_EXPONENT
    expected_counts = weights / weights.mean()
    rows = rng.permutation(
        np.repeat(np.arange(len(soft_labels)), (expected_counts + rng.random(len(soft_labels))).astype(int))
    )
    return rows[: len(rows) // BATCH_SIZE * BATCH_SIZE].reshape(-1, BATCH_SIZE)


def train_default_net(
    net: MirrorNet, faces: FerPlusDataset, *, seed: int, checkpoint_path: Path
) -> Iterator[tuple[int, float]]:
    """Yield each epoch's number and mean loss, resuming from `checkpoint_path` if it exists."""
    trainable = [weights for weights in net.parameters() if weights.requires_grad]
    optimisers = {
        "filters": Muon([weights for weights in trainable if weights.ndim == 4], lr=FILTER_LEARNING_RATE),
        "rest": torch.optim.AdamW(
            [weights for weights in trainable if weights.ndim < 4], lr=BIAS_LEARNING_RATE
        ),
    }
    snapshots = {f"net_{epoch}": copy.deepcopy(net) for epoch in TEACHER_EPOCHS}
    components = {"net": net, **snapshots, **optimisers}
    start_epoch = checkpoints.load_checkpoint(checkpoint_path, components).get("epoch", 0)
    images, soft_labels = torch.from_numpy(faces.images)[:, None], compute_soft_labels(faces)
    teachers = None

    for epoch in range(start_epoch, EPOCHS):
        if epoch >= TEACHER_EPOCHS[-1] and not teachers:
            teachers = TeacherEnsemble(
                map(build_inference_net, snapshots.values()), images[:CALIBRATION_FACE_COUNT] / 255
            )
        rng = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        size_px = SMALL_SIZE_PX if epoch < SMALL_EPOCHS else SIZE_PX
        batches, losses = sample_epoch_batches(soft_labels, rng), []
        net.train()
        for step, rows in enumerate(batches):
            rate_factor = float(
                np.interp(
                    epoch + (step + 0.5) / len(batches),
                    list(LEARNING_RATE_SCHEDULE),
                    list(LEARNING_RATE_SCHEDULE.values()),
                )
            )
            batch, targets = images[rows] / 255, torch.from_numpy(soft_labels[rows])
            if teachers:
                batch, targets = teachers.build_distillation_batch(batch, targets)
                batch = ZOOM(batch)
            else:
                batch = augment.apply_mild_augmentation(batch, size_px)
            loss = functional.cross_entropy(net(batch), targets)
            net.zero_grad()
            loss.backward()
            for optimiser in optimisers.values():
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate_factor
                optimiser.step()
            losses.append(loss.item())
        if epoch + 1 in TEACHER_EPOCHS:
            snapshots[f"net_{epoch + 1}"].load_state_dict(net.state_dict())
        checkpoints.save_checkpoint(checkpoint_path, components, epoch=epoch + 1)
        yield epoch + 1, float(np.mean(losses))


def build_inference_net(net: MirrorNet) -> nn.Module:
    """Return `net` in the form that is exported."""
    return nn.Sequential(ZOOM, net.to_sequential())


@torch.no_grad()
def compute_logits(net: MirrorNet, faces: FerPlusDataset) -> np.ndarray:
    batches = (torch.from_numpy(faces.images)[:, None] / 255).split(BATCH_SIZE)
    return torch.cat([net.eval()(ZOOM(batch)) for batch in batches]).numpy()


def apply_logit_adjustment(net: MirrorNet, training: FerPlusDataset, held_out: FerPlusDataset) -> float:
    """Multiply each emotion's probability by 1 + weight / class prior, and return the weight.

    This is the optimal rule for accuracy + weight × the sum of recalls, and barely affects frequent emotions.
    The selected weight exceeds both `TARGET_METRICS` by the most standard errors.
    """
    labels = training.select_with_majority().majority_labels
    class_priors, base_logits = np.bincount(labels) / len(labels), compute_logits(net, held_out)

    def compute_margin(weight: float) -> float:
        metrics = held_out.compute_metrics(base_logits + np.log1p(weight / class_priors))
        return min(
            (metrics[name] - target) / standard_error
            for name, (target, standard_error) in TARGET_METRICS.items()
        )

    weight = max(RECALL_WEIGHTS, key=compute_margin)
    net.head.bias.data += torch.from_numpy(np.log1p(weight / class_priors)).float()
    return weight
