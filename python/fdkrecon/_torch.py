"""Gradients through a projector. Each of its steps is linear, so a gradient is the transposed step."""

from collections.abc import Callable
from typing import Any

import torch

Step = Callable[[Any], Any]


class LinearStep(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Any, step: Step, transposed: Step) -> Any:
        context.step, context.transposed = step, transposed
        return step(tensor.detach())

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None, None]:
        # Through apply(), so that the gradient has a gradient too.
        return LinearStep.apply(gradient, context.transposed, context.step), None, None
