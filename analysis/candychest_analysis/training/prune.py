"""Structured channel pruning with Torch-Pruning. Unstructured sparsity gives no speed-up on a CPU.

Pruning needs no labels. Channels are removed where a saved multiply-add changes the output least, the layers
that read them are refitted by least squares, and the original net is distilled into the result.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx
import torch
import torch_pruning
from torch import Tensor, nn
from torch.nn import functional

from candychest_analysis.training import augment
from candychest_analysis.training.fine_tuning import (
    BATCH_SIZE,
    build_input_tensor,
    create_layer_scaled_adam,
    fine_tune_net,
    select_device,
)
from candychest_analysis.training.graph_net import GraphNet
from candychest_analysis.training.methods import TrainingData
from candychest_analysis.training.model_files import EditableModel
from candychest_analysis.training.weight_reconstruction import (
    LayerInputStatistics,
    PrunableLayer,
    rank_channels,
)
from candychest_common.progress import track_progress

RECOVERY_LEARNING_RATE = 0.001
CALIBRATION_BATCHES, TRIAL_BATCHES = 48, 8
TRIAL_FRACTION = 0.25
CHANNELS_PER_REGISTER = 8
# Weight reconstruction needs memory quadratic in this, and time cubic in it.
MAX_WEIGHTS_PER_FILTER = 5000


@dataclass
class _ChannelGroup:
    """Channels that are removed from several layers together, such as those coupled by a residual sum."""

    root: PrunableLayer
    producers: list[PrunableLayer]
    consumers: dict[LayerInputStatistics, list[int]]  # with each channel's input index in that layer
    removal_order: list[int] = field(default_factory=list)  # least important first
    removal_costs: list[float] = field(default_factory=list)  # added KL divergence from the unpruned net
    removed_count: int = 0

    @property
    def next_step_size(self) -> int:
        """The channel count to remove next so that full SIMD registers remain; 0 at the last register."""
        remaining = len(self.removal_order) - self.removed_count
        return (remaining - 1) % CHANNELS_PER_REGISTER + 1 if remaining > CHANNELS_PER_REGISTER else 0


def prune_channels(
    model: EditableModel, training_data: TrainingData, *, fraction: float, epochs: int
) -> onnx.ModelProto:
    """Remove `fraction` of the multiply-adds, then distil the unpruned model into the pruned one."""
    net = GraphNet.from_model(model, hint="compress it with `methods='cluster,quantise'`").to(select_device())
    teacher = copy.deepcopy(net).requires_grad_(requires_grad=False)
    class_count = len(model.description.classes)

    def compute_divergence(logits: Tensor, target: Tensor) -> Tensor:
        predicted, target = (scores[:, :class_count].log_softmax(dim=1) for scores in (logits, target))
        return functional.kl_div(predicted, target, reduction="batchmean", log_target=True)

    def sample_batches(batch_count: int) -> Iterator[Tensor]:
        for rows in track_progress(
            rng.choice(training_data.training.table.index, (batch_count, BATCH_SIZE)),
            "Collecting activations",
            batch_count,
        ):
            yield build_input_tensor(
                training_data.training.crops[rows], model.input, augment.apply_mild_augmentation
            )

    torch.manual_seed(training_data.seed)
    rng = np.random.default_rng(training_data.seed)
    example = torch.zeros(1, *model.input.shape, device=select_device())
    dependency_graph = torch_pruning.DependencyGraph().build_dependency(net, example)
    groups = list(_find_prunable_groups(dependency_graph, output_layer=[*net.layers.values()][-1]))
    with torch.no_grad():
        _run_with_hooks(
            net,
            sample_batches(CALIBRATION_BATCHES),
            {consumer.layer: consumer.accumulate_moments for group in groups for consumer in group.consumers},
        )
        trials = [(inputs, teacher(inputs)) for inputs in sample_batches(TRIAL_BATCHES)]
        for group in track_progress(groups, "Ranking channels", len(groups)):
            _estimate_removal_costs(
                group,
                lambda: np.mean([compute_divergence(net(batch), target).item() for batch, target in trials]),
            )
        _allocate_removals(groups, _count_output_positions(net, example), fraction)
    _remove_channels(groups, dependency_graph)
    net.to(memory_format=torch.channels_last)

    fine_tune_net(
        net,
        create_layer_scaled_adam(net, RECOVERY_LEARNING_RATE),
        training_data,
        face_input=model.input,
        loss_function=lambda logits, inputs, _: compute_divergence(logits, teacher(inputs)),
        augmentation=augment.apply_mild_augmentation,
        epochs=epochs,
        settings_key=f"{model.compute_sha256()} less {[group.removed_count for group in groups]}",
    )
    return net.to_onnx()


def _find_prunable_groups(
    dependency_graph: torch_pruning.DependencyGraph, *, output_layer: nn.Module
) -> Iterator[_ChannelGroup]:
    statistics: dict[PrunableLayer, LayerInputStatistics] = {}
    for group in dependency_graph.get_all_groups(ignored_layers=[output_layer]):
        root, channel_count = group[0].dep.target.module, len(group[0].idxs)
        members = [member for member in group if isinstance(member.dep.target.module, nn.Conv2d | nn.Linear)]
        producers, consumer_indices, is_supported = [], {}, True
        for member in members:
            layer = member.dep.target.module
            # A depthwise layer maps each channel to itself, so it counts as a producer.
            is_supported &= len(member.idxs) == channel_count and getattr(layer, "groups", 1) in (
                1,
                len(layer.weight),
            )
            if dependency_graph.is_out_channel_pruning_fn(member.dep.handler):
                producers.append(layer)
            else:
                is_supported &= layer.weight[0].numel() <= MAX_WEIGHTS_PER_FILTER
                consumer_indices[layer] = [
                    index for _, index in sorted(zip(member.root_idxs, member.idxs, strict=True))
                ]
        if is_supported and consumer_indices and channel_count > CHANNELS_PER_REGISTER:
            statistics |= {
                layer: LayerInputStatistics(layer) for layer in consumer_indices if layer not in statistics
            }
            yield _ChannelGroup(
                root,
                producers,
                {statistics[layer]: input_indices for layer, input_indices in consumer_indices.items()},
            )


def _run_with_hooks(
    net: GraphNet, batches: Iterable[Tensor], hooks: dict[PrunableLayer, Callable[..., None]]
) -> None:
    handles = [layer.register_forward_hook(hook) for layer, hook in hooks.items()]
    for inputs in batches:
        net(inputs)
    for handle in handles:
        handle.remove()


def _count_output_positions(net: GraphNet, example: Tensor) -> dict[PrunableLayer, int]:
    """Return the number of spatial positions in each layer's output."""
    position_counts = {}

    def record_positions(layer: PrunableLayer, _: object, output: Tensor) -> None:
        position_counts[layer] = output[0, 0].numel()

    _run_with_hooks(net, [example], dict.fromkeys(net.layers.values(), record_positions))
    return position_counts


def _estimate_removal_costs(group: _ChannelGroup, compute_divergence: Callable[[], float]) -> None:
    """Set the removal order and costs of `group`.

    Reconstruction errors are not comparable between layers, so a trial removal scales them to KL divergence.
    """
    group.removal_order, errors = rank_channels(group.consumers)
    trial_channels = group.removal_order[: round(TRIAL_FRACTION * len(group.removal_order))]
    for consumer, input_indices in group.consumers.items():
        consumer.reconstruct_weights([input_indices[channel] for channel in trial_channels])
    # The floor is needed where the trial channels are never active, and so give no scale.
    errors += 1e-3 * errors.mean() + 1e-30
    group.removal_costs = (
        errors * max(compute_divergence(), 1e-6) / errors[: len(trial_channels)].sum()
    ).tolist()
    for consumer in group.consumers:
        consumer.reconstruct_weights([])


def _allocate_removals(
    groups: list[_ChannelGroup], position_counts: dict[PrunableLayer, int], fraction: float
) -> None:
    """Set each group's `removed_count` greedily, by the lowest cost per multiply-add saved."""

    def count_macs(candidate: _ChannelGroup | None = None) -> int:
        removed_outputs, removed_inputs = Counter[PrunableLayer](), Counter[PrunableLayer]()
        for group in groups:
            removed_count = group.removed_count + (group.next_step_size if group is candidate else 0)
            removed_outputs.update(dict.fromkeys(group.producers, removed_count))
            removed_inputs.update({consumer.layer: removed_count for consumer in group.consumers})
        return sum(
            position_count
            * kernel_area
            * (out_channels - removed_outputs[layer])
            * (in_channels - removed_inputs[layer])
            for layer, (position_count, out_channels, in_channels, kernel_area) in sizes.items()
        )

    sizes = {
        layer: (position_count, *layer.weight.shape[:2], layer.weight[0, 0].numel())
        for layer, position_count in position_counts.items()
    }
    max_macs = (1 - fraction) * count_macs()
    while (current_macs := count_macs()) > max_macs and (
        candidates := [group for group in groups if group.next_step_size]
    ):
        cheapest = min(
            candidates,
            key=lambda group: (
                sum(group.removal_costs[group.removed_count :][: group.next_step_size])
                / (current_macs - count_macs(candidate=group))
            ),
        )
        cheapest.removed_count += cheapest.next_step_size


def _remove_channels(groups: list[_ChannelGroup], dependency_graph: torch_pruning.DependencyGraph) -> None:
    removed_inputs: dict[LayerInputStatistics, list[int]] = defaultdict(list)
    for group in groups:
        for consumer, input_indices in group.consumers.items():
            removed_inputs[consumer] += [
                input_indices[channel] for channel in group.removal_order[: group.removed_count]
            ]
    for consumer, channels in removed_inputs.items():
        consumer.reconstruct_weights(channels)
    for group in groups:
        if group.removed_count:
            pruning_function = dependency_graph.get_pruner_of_module(group.root).prune_out_channels
            dependency_graph.get_pruning_group(
                group.root, pruning_function, group.removal_order[: group.removed_count]
            ).prune()
