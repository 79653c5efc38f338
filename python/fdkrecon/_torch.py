"""Gradients through a projector. Each of its steps is linear, so a gradient is the transposed step."""

from collections.abc import Callable
from typing import Any

import torch

Step = Callable[[Any], Any]


class LinearStep(torch.autograd.Function):
    """Its derivatives go through apply() again, so that they have derivatives too."""

    @staticmethod
    def forward(*arguments: Any) -> Any:
        *context, tensor, step, transposed = arguments
        # PyTorch 1 has no setup_context(), and passes the context here.
        if context:
            LinearStep.setup_context(context[0], (tensor, step, transposed), None)
        return step(tensor.detach())

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, Step, Step], _output: Any) -> None:
        _, context.step, context.transposed = inputs

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None, None]:
        return LinearStep.apply(gradient, context.transposed, context.step), None, None

    @staticmethod
    def jvp(context: Any, tangent: Any, *_: None) -> Any:
        return LinearStep.apply(tangent, context.step, context.transposed)

    @staticmethod
    def vmap(
        _info: Any, batch_axes: tuple[int, ...], tensor: Any, step: Step, transposed: Step
    ) -> tuple[Any, int]:
        return LinearStep.apply(tensor.movedim(batch_axes[0], 0), step, transposed), 0


def apply(tensor: Any, step: Step, transposed: Step) -> Any:
    return LinearStep.apply(tensor, step, transposed)


# torch.compile cannot trace into a C library, and must call this as it is.
if hasattr(torch, "compiler"):
    apply = torch.compiler.disable(apply)
