"""Makes a module's program for each size of batch, and holds it to what the module itself gives."""

import functools
import threading
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sagsin_cosim.learning.engines.backprop import Liberties, gradients_of
from sagsin_cosim.learning.engines.graph import clipping
from sagsin_cosim.learning.engines.graph.nodes import Graph, UnsuitedError
from sagsin_cosim.learning.engines.graph.packing import Packing, kernels_of, laid_channels_last, live_taps_of
from sagsin_cosim.learning.engines.graph.program import Pass, Program
from sagsin_cosim.learning.engines.graph.recording import record
from sagsin_cosim.learning.engines.graph.rewriting import rewrite, sent_weights
from sagsin_cosim.learning.models.layout import Layout
from sagsin_cosim.learning.models.replica import Replica
from sagsin_cosim.learning.process import seeded

CHECKED_SAMPLES = 4
FAILURES = (UnsuitedError, RuntimeError, IndexError, ValueError)  # of a program, on a batch that it cannot take


class Subject(NamedTuple):
    """What graphs are recorded on. It is always the same, so that they never depend on who asked first."""

    module: nn.Module  # a copy of its own
    layout: Layout
    forward: Callable[[nn.Module, Tensor], Tensor]
    tensors_at: Callable[[Tensor], dict[str, Tensor]]  # all that the module holds for a vector
    samples: Tensor
    near: Tensor  # a vector without zeros, which might hide a part of the module


class Compiled(NamedTuple):
    program: Program
    leaves: list[str]  # the parameters whose gradients autograd finds


class Compiler:
    def __init__(self, subject: Subject, liberties: Liberties, clips: bool) -> None:
        """Raises `UnsuitedError` if the module has no graph, or one that does not give what the module does."""
        self._subject, self._liberties = subject, liberties
        self._replica, self._recording = Replica(subject.module), threading.Lock()
        self.compiled = functools.lru_cache(256)(self._compile)

        windows = live_taps_of(self._record(CHECKED_SAMPLES - 1, True)[0]) if liberties.trims else {}
        graph, output = self._record(CHECKED_SAMPLES, True, drops=False)
        if liberties.trims and windows != live_taps_of(graph):
            raise UnsuitedError("The size of its maps depends on that of the batch.")
        kernels, layout = kernels_of(graph), subject.layout
        self.packing = Packing(layout, kernels, windows)
        self._fixed = {name: tensor for name, tensor in self._replica.resting.items() if name not in layout.names}
        self._fixed |= {name: laid_channels_last(self._fixed[name]) for name in kernels & self._fixed.keys()}
        self._check(graph, output)
        if not clips:  # no later check needs it, and a large model's takes room
            self._subject = subject._replace(near=layout.initial)
            self._replica.assign(self._replica.resting)

    def tensors_of(self, weights: Tensor) -> dict[str, Tensor]:
        """What a training program takes: views of packed weights, and the tensors that never change."""
        layout = self.packing.layout
        # `.data` has its own version counter, which a step of another parameter leaves alone.
        return self._fixed | {name: layout.part(weights, name, 0).data for name in layout.names}

    @torch.no_grad()
    def infer(self, compiled: Compiled, vector: Tensor, x: Tensor) -> Tensor:
        return compiled.program(x, self._fixed | self._subject.layout.unpack(vector, 0), Pass())

    def _compile(self, samples: int, training: bool, clipped: bool) -> Compiled | None:
        try:
            graph, expected = self._record(samples, training)
            windows = live_taps_of(graph)
            if training and any(windows.get(name) != window for name, window in self.packing.windows.items()):
                return None
            if clipped:  # a sample's gradient is the one that it would have in a batch of its own
                alone, among = (self._record(count, True, drops=False)[1] for count in (1, samples))
                if not _is_near(among.reshape(samples, -1)[0], alone.flatten(), 1e-4):
                    return None
            compiled = self._rewritten(graph, training, clipped)
            if training or _is_near(self.infer(compiled, self._subject.near, self._batch_of(samples)), expected, 1e-3):
                return compiled
            return None
        except FAILURES:
            return None

    def _rewritten(self, graph: Graph, training: bool, clipped: bool) -> Compiled:
        unsent = graph.reached - set(sent_weights(graph).values())
        if clipped:
            clipping.refuse_mixing(graph)
            clipping.apply_copies_apart(graph, clipping.own_copies(graph))
        transforms = not training or (self._liberties.transforms and not clipped)
        rewrite(graph, self.packing.windows if training else (), transforms)
        return Compiled(Program(graph), [name for name in self._subject.layout.parameters if name in unsent])

    def _batch_of(self, samples: int) -> Tensor:
        return self._subject.samples[torch.arange(samples) % len(self._subject.samples)]

    def _record(self, samples: int, training: bool, drops: bool = True) -> tuple[Graph, Tensor]:
        """A graph, and the module's own output."""
        x, subject = self._batch_of(samples), self._subject
        forward = functools.partial(subject.forward, subject.module)

        def once() -> tuple[Graph, Tensor]:
            self._replica.assign(subject.tensors_at(subject.near))
            return record(self._replica, forward, x, subject.layout.names, drops)

        with self._recording, seeded(0), torch.set_grad_enabled(training):
            try:
                subject.module.train(training)
                graph, output = once()
                # A tensor that is another one each time was made out of sight, perhaps from the samples.
                if graph.constants and [*map(id, once()[0].constants.values())] != [*map(id, graph.constants.values())]:
                    raise UnsuitedError("It makes a tensor outside torch.")
            except Exception as error:  # if the fault is the module's own, running it reports that
                raise UnsuitedError(str(error)) from error
        return graph, output

    def _check(self, graph: Graph, expected: Tensor) -> None:
        """A net for what recording overlooks. Gradients are held loosely, since rounding may tip a ReLU either way."""
        layout, packed = self._subject.layout, self.packing.layout
        change = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0)).to(expected.dtype)
        found, wanted = torch.zeros(packed.size), torch.zeros(layout.size)
        parameters = {name: self._replica.tensors[name] for name in layout.parameters if name in graph.reached}
        if not parameters:
            raise UnsuitedError("Its output has no gradient.")
        try:
            for name, gradient in gradients_of((expected * change).sum(), parameters).items():
                layout.write(wanted, name, 0, gradient.to_dense())
            compiled = self._rewritten(graph, True, False)
            tensors = self.tensors_of(self.packing.pack(self._subject.near))
            leaves = {name: tensors[name].requires_grad_() for name in compiled.leaves}
            run = Pass(0, lambda name, term: term.add_to(packed.view(found, name), 1))
            output = compiled.program(self._batch_of(CHECKED_SAMPLES), tensors, run)
            for name, gradient in run.gradients((output * change).sum(), leaves).items():
                packed.write(found, name, 0, gradient)
            # Where shapes differ between ordinary batches, each step would only try the graph in vain.
            compiled.program(self._batch_of(2 * CHECKED_SAMPLES)[CHECKED_SAMPLES:], tensors, Pass())
        except FAILURES as error:
            raise UnsuitedError(str(error)) from error
        if not _is_near(output, expected, 1e-3) or not _is_near(self.packing.unpack(found), wanted, 0.1):
            raise UnsuitedError("Its graph gives other values.")


def _is_near(found: Tensor, expected: Tensor, share: float) -> bool:
    return bool((found.float() - expected).norm() <= share * expected.float().norm())
