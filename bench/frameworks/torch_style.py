"""quickgrad and PyTorch (eager, graphed and compiled), which all run the same models."""

import importlib
import inspect
import operator
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, pairwise
from typing import Any

from bench.device import Device
from bench.frameworks import Call
from bench.kernels import DIFFERENTIABLE, KERNELS, operand_layout
from bench.networks import ACTIVATIONS, READY_BATCHES, Network
from bench.optimizers import LEARNING_RATE, OPTIMIZERS
from bench.suites import KernelCall, Product, Update, Work


class TorchStyle:
    """A framework with PyTorch's API, whose top-level module is `fw`."""

    def __init__(self, package: str, device: Device) -> None:
        self.fw: Any = importlib.import_module(package)
        self.device = device
        self._randn = partial(self.fw.randn, device=device.name)
        self._randint = partial(self.fw.randint, device=device.name)
        if device.is_gpu:
            self.fw.set_float32_matmul_precision("high" if device.tf32 else "highest")

    def settings(self, work: Work) -> list[str]:
        return ["default"]

    def describe(self) -> dict[str, object]:
        return {"threads": self.fw.get_num_threads()}

    def synchronize(self, last_result: object) -> None:
        if self.device.is_gpu:
            self.fw.cuda.synchronize()

    def gpu_name(self) -> str | None:
        return self.fw.cuda.get_device_name() if self.fw.cuda.is_available() else None

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` as this framework runs it: unchanged, in eager mode."""
        return function

    def build(self, work: Work, setting: str) -> Call:
        self.fw.manual_seed(0)
        match work:
            case Network():
                return self._training_step(work, setting)
            case Product():
                operands = work.oriented(*(self._randn(shape) for shape in work.stored_shapes))
                return partial(self.compiled(operator.matmul), *operands)
            case KernelCall():
                return self._kernel(work)
            case Update():
                return self._update(work, setting)
        raise TypeError(f"cannot build {work!r}")

    def _model(self, network: Network) -> Any:
        nn = self.fw.nn
        layers = []
        for inputs, outputs in pairwise(network.widths[:-1]):
            layers.append(nn.Linear(inputs, outputs))
            if network.batch_norm:
                layers.append(nn.BatchNorm1d(outputs))
            layers.append(getattr(nn, ACTIVATIONS[network.activation])())
            if network.dropout:
                layers.append(nn.Dropout(network.dropout))
        return nn.Sequential(*layers, nn.Linear(*network.widths[-2:])).to(self.device.name)

    def _batch(self, network: Network) -> tuple[Any, Any]:
        inputs = self._randn(network.batch, network.widths[0])
        if network.loss == "mse":
            return inputs, self._randn(network.batch, network.widths[-1])
        return inputs, self._randint(0, network.widths[-1], (network.batch,))

    def _optimizer_flags(self, class_name: str, setting: str) -> dict[str, bool]:
        return {} if setting == "default" else {setting: True}

    def _optimizer(self, name: str, parameters: Any, setting: str) -> Any:
        spec = OPTIMIZERS[name]
        options = spec.torch_options | self._optimizer_flags(spec.torch_name, setting)
        return getattr(self.fw.optim, spec.torch_name)(parameters, lr=LEARNING_RATE, **options)

    def _training_step(self, network: Network, setting: str) -> Call:
        nn = self.fw.nn
        model = self._model(network)
        criterion = nn.MSELoss() if network.loss == "mse" else nn.CrossEntropyLoss()
        optimizer = self._optimizer(network.optimizer, model.parameters(), setting)
        batches = cycle([self._batch(network) for _ in range(READY_BATCHES)])
        compute_loss = self.compiled(lambda inputs, targets: criterion(model(inputs), targets))
        return self._step(compute_loss, optimizer, batches)

    def _step(self, compute_loss: Callable[..., Any], optimizer: Any, batches: Iterator) -> Call:
        def step() -> float:
            inputs, targets = next(batches)
            optimizer.zero_grad()
            loss = compute_loss(inputs, targets)
            loss.backward()
            optimizer.step()
            return loss.item()

        return step

    def _kernel(self, call: KernelCall) -> Call:
        fw, kernel = self.fw, KERNELS[call.kernel]
        operands = []
        for kind in kernel.operands:
            shape, bound = operand_layout(kind, call.rows, call.columns)
            operand = self._randint(0, bound, shape) if bound else self._randn(shape)
            operands.append(operand.requires_grad_(kernel.backward and kind in DIFFERENTIABLE))
        forward = partial(self.compiled(kernel.torch), fw, *operands)
        if not kernel.backward:
            return forward
        leaves = [operand for operand in operands if operand.requires_grad]
        upstream, grad = self._randn(forward().shape), fw.autograd.grad
        return lambda: grad(forward(), leaves, upstream)

    def _update(self, update: Update, setting: str) -> Call:
        parameter = self._randn(update.rows, update.columns).requires_grad_()
        parameter.grad = self._randn(update.rows, update.columns)
        optimizer = self._optimizer(update.optimizer, [parameter], setting)
        optimizer.step()  # Creates the state, which a compiler should find in place.
        return self.compiled(optimizer.step)


class Quickgrad(TorchStyle):
    def __init__(self, device: Device) -> None:
        super().__init__("quickgrad", device)

    def describe(self) -> dict[str, object]:
        return super().describe() | {"instruction_set": self.fw._C.instruction_set()}


class Torch(TorchStyle):
    def __init__(self, device: Device) -> None:
        super().__init__("torch", device)
        # Before any work, so that pool threads inherit the mode when they start.
        self.fw.set_flush_denormal(True)

    def settings(self, work: Work) -> list[str]:
        if not isinstance(work, Network | Update):
            return ["default"]
        has_fused_form = work.optimizer not in ("rmsprop", "adadelta")
        if self.device.is_gpu:  # The default there is "foreach", and Adagrad is not always fused.
            has_fused_form &= work.optimizer != "adagrad"
            return ["foreach", "fused"] if has_fused_form else ["foreach"]
        return ["default", "fused" if has_fused_form else "foreach"]


class GraphedTorch(Torch):
    """Training steps only: forward pass, backward pass and update are one CUDA graph."""

    def settings(self, work: Work) -> list[str]:
        return super().settings(work)[-1:]  # Only the kernels count here, and fused has fewest.

    def _optimizer_flags(self, class_name: str, setting: str) -> dict[str, bool]:
        flags = super()._optimizer_flags(class_name, setting)
        # Those without the flag keep no step count that matters, and are captured as they are.
        if "capturable" in inspect.signature(getattr(self.fw.optim, class_name)).parameters:
            flags["capturable"] = True
        return flags

    def _step(self, compute_loss: Callable[..., Any], optimizer: Any, batches: Iterator) -> Call:
        cuda = self.fw.cuda
        inputs, targets = (tensor.clone() for tensor in next(batches))

        def train() -> Any:
            optimizer.zero_grad()
            loss = compute_loss(inputs, targets)
            loss.backward()
            optimizer.step()
            return loss.detach()

        # State and workspaces are made on first use, which must come before the capture.
        stream, graph = cuda.Stream(), cuda.CUDAGraph()
        cuda.synchronize()
        with cuda.stream(stream):
            for _ in range(3):
                train()
        cuda.synchronize()
        with cuda.graph(graph, stream=stream):
            loss = train()

        def step() -> float:
            next_inputs, next_targets = next(batches)
            inputs.copy_(next_inputs)
            targets.copy_(next_targets)
            graph.replay()
            return loss.item()

        step.captured = train  # The graph holds only addresses; this keeps their tensors alive.
        return step


class CompiledTorch(Torch):
    """In a training step the model and loss are compiled, backward pass included."""

    def settings(self, work: Work) -> list[str]:
        # A lone update is compiled from the plain form; "fused" would be the eager kernel again.
        return ["default"] if isinstance(work, Update) else super().settings(work)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        # Earlier cases would leave guards to check, and at last a silent fall back to eager mode.
        self.fw.compiler.reset()
        return self.fw.compile(function, dynamic=False)
