"""Read a `torch.nn.Linear`, or a `Sequential` of dense layers, as it computes in eval mode."""

from __future__ import annotations

from typing import Any

from edgecore.pruning.layers import ENDS, Layers
from edgecore.pruning.source import Source

_KINDS = ("Sequential", "Linear", "ReLU", "BatchNorm1d", "Dropout", "Identity", "Flatten")


def read_module(module: Any, torch: Any) -> Source:
    """Return the classifier that `module` is."""
    layers = Layers()
    _add(layers, module, torch.nn)
    return layers.source()


def _add(layers: Layers, module: Any, nn: Any) -> None:
    kind = _kind(module, nn)
    if kind == "Sequential":
        for child in module:
            _add(layers, child, nn)
    elif kind == "Linear":
        layers.dense(_numbers(module.weight).T, _numbers(module.bias))
    elif kind == "ReLU":
        layers.relu()
    elif kind == "BatchNorm1d":
        if module.running_mean is None:
            raise ValueError(
                "cannot prune a BatchNorm1d with track_running_stats=False: a row's answer then "
                "depends on its batch"
            )
        mean, variance = _numbers(module.running_mean), _numbers(module.running_var) + module.eps
        layers.normalise(mean, variance, _numbers(module.weight, 1), _numbers(module.bias, 0))
    elif kind == "Flatten" and module.start_dim != 1:
        raise ValueError(f"cannot prune a Flatten with start_dim={module.start_dim}")
    elif kind in ENDS:
        if getattr(module, "dim", None) not in (None, 1, -1):
            raise ValueError(f"cannot prune a {kind} with dim={module.dim}: it mixes the rows")
        layers.end(ENDS[kind])


def _kind(module: Any, nn: Any) -> str:
    """Name the class of PyTorch's that `module` computes as, and refuse what may change that."""
    name, kinds = type(module).__name__, (*_KINDS, *ENDS)
    kind = next((kind for kind in kinds if isinstance(module, getattr(nn, kind))), None)
    if kind is None or type(module).forward is not getattr(nn, kind).forward:
        raise TypeError(f"cannot prune a {name}; a PyTorch model is made of {', '.join(kinds)}")
    if "weight" in vars(module) or "bias" in vars(module):
        raise ValueError(
            f"a hook recomputes this {name}'s weights on each call, so they may be out of date; "
            "make them permanent first, as torch.nn.utils.prune.remove does"
        )
    everywhere = nn.modules.module
    for what, found in (
        ("a forward hook", module._forward_hooks or everywhere._global_forward_hooks),
        ("a forward pre-hook", module._forward_pre_hooks or everywhere._global_forward_pre_hooks),
        ("a forward of its own", "forward" in vars(module)),
        ("a __call__ of its own", type(module).__call__ is not nn.Module.__call__),
    ):
        if found:
            raise ValueError(f"this {name} has {what}, which may change its answer; remove that")
    return kind


def _numbers(tensor: Any, absent: float | None = None) -> Any:
    return absent if tensor is None else tensor.detach().cpu().double().numpy()
