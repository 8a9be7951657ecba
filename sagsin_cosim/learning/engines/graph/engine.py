"""Gradients and outputs by a module's rewritten graph. A batch that the graph cannot take goes to the module itself."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from sagsin_cosim.learning.engines.backprop import Batch, Liberties, gradients_of
from sagsin_cosim.learning.engines.gradients import FlatGradient, Gradient, Receiver, Term, TermGradient, Whole
from sagsin_cosim.learning.engines.graph import clipping
from sagsin_cosim.learning.engines.graph.nodes import Graph, UnsuitedError
from sagsin_cosim.learning.engines.graph.packing import IDLE, Packing, kernels_of, laid_channels_last, live_taps_of
from sagsin_cosim.learning.engines.graph.program import Pass, Program
from sagsin_cosim.learning.engines.graph.recording import record
from sagsin_cosim.learning.engines.graph.rewriting import rewrite, sent_weights
from sagsin_cosim.learning.engines.mapped import MappedBackprop
from sagsin_cosim.learning.engines.products import fast_products
from sagsin_cosim.learning.models.replica import Replica, blaming_model
from sagsin_cosim.learning.process import seeded

_CHECKED_SAMPLES = 4
_LARGE_STEP_FLOPS = 6e7  # in a smaller step, oneDNN takes longer to set a product up than it saves
_FAILURES = (UnsuitedError, RuntimeError, IndexError, ValueError)


class _Compiled(NamedTuple):
    program: Program
    leaves: list[str]  # the parameters whose gradients autograd finds


class GraphBackprop(MappedBackprop):
    """It trains one client at a time, on a CPU, and none of the module's own code runs meanwhile."""

    maps_clients = False
    way = "graph"

    def prepare(self, samples: Tensor, near: Tensor, liberties: Liberties, clips: bool) -> None:
        """Raises `UnsuitedError` if the module has no graph, or one that does not give what the module does.

        Graphs are recorded on `samples` and the weights `near`, so that they never depend on who asked first.
        """
        self._samples, self._near, self._liberties = samples, near, liberties
        self._replica, self._recording = Replica(self._copy()), threading.Lock()
        self._compiled = functools.lru_cache(256)(self._compile)

        windows = live_taps_of(self._record(_CHECKED_SAMPLES - 1, True)[0]) if liberties.trims else {}
        graph, output = self._record(_CHECKED_SAMPLES, True, drops=False)
        if liberties.trims and windows != live_taps_of(graph):
            raise UnsuitedError("The size of its maps depends on that of the batch.")
        kernels = kernels_of(graph)
        self._packing = Packing(self.layout, kernels, windows)
        self.cohort_layout = self._packing.layout
        self._fixed = {name: t for name, t in self._original.resting.items() if name not in self.layout.names}
        self._fixed |= {name: laid_channels_last(self._fixed[name]) for name in kernels & self._fixed.keys()}
        self._check(graph, output)
        if not clips:  # no later check needs weights without zeros, and a large model's take room
            self._near, self._per_thread = self.layout.initial, threading.local()
            self._replica.assign(self._replica.resting)

    def clips_alone(self) -> bool:
        """Whether it can clip each sample's gradient without vmap."""
        return self._compiled(_CHECKED_SAMPLES, True, True) is not None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        is_large = self._traits.flops * self._traits.batch_samples >= _LARGE_STEP_FLOPS
        with super().running(), fast_products() if is_large else contextlib.nullcontext():
            yield

    def weights_of(self, vectors: list[Tensor]) -> Tensor:
        (vector,) = vectors
        return self._packing.pack(vector)

    def read_change(self, weights: Tensor, client: int, start: Tensor, change: Tensor) -> None:
        self._packing.read_change(weights, start, change)

    def outputs(self, vector: Tensor, x: Tensor, batches: int = 0) -> Tensor:
        if compiled := self._compiled(len(x), False, False):
            with contextlib.suppress(*_FAILURES):
                return self._by_sample(self._infer(compiled, vector, x), len(x)).to(torch.float32, copy=True)
        return super().outputs(vector, x, batches)

    @torch.no_grad()
    def _infer(self, compiled: _Compiled, vector: Tensor, x: Tensor) -> Tensor:
        return compiled.program(x, self._fixed | self.layout.unpack(vector, 0), Pass())

    def gradient(self, weights: Tensor, batch: Batch, clip: float = math.inf) -> Gradient:
        terms: dict[str, Term] = {}
        self.send_gradient(weights, batch, clip, terms.__setitem__)
        return TermGradient(self.cohort_layout, terms)

    def send_gradient(self, weights: Tensor, batch: Batch, clip: float, receive: Receiver) -> None:
        x, y, shares = batch.of(0)
        compiled = self._compiled(len(x), True, clip < math.inf) if len(x) else None
        if not compiled or not self._send(compiled, weights, (x, y, shares), batch.seed, clip, receive):
            found = super().gradient(vector := self._packing.unpack(weights), batch, clip)
            weights[self.cohort_layout.parameter_size :] = vector[self.layout.parameter_size :]
            for name, term in self._packed(found).terms():
                receive(name, term)
        if self._packing.windows and len(x):
            receive(IDLE, Whole(weights.new_zeros(())))

    def hessian_product(self, weights: Tensor, batch: Batch, vectors: Tensor) -> Gradient:
        unpack = self._packing.unpack
        return self._packed(super().hessian_product(unpack(weights), batch, unpack(vectors)))

    def _packed(self, gradient: Gradient) -> Gradient:
        assert isinstance(gradient, FlatGradient)
        return FlatGradient(self.cohort_layout, self._packing.pack_gradient(gradient.values), {IDLE, *gradient.unused})

    def _send(
        self, compiled: _Compiled, weights: Tensor, batch: tuple[Tensor, ...], seed: int, clip: float, receive: Receiver
    ) -> bool:
        """False, with nothing changed, if the forward pass fails. The module itself then names any fault."""
        x, y, shares = batch
        tensors, statistics = self._views(weights), weights[self.cohort_layout.parameter_size :]
        leaves = {name: self._leaf(name) for name in compiled.leaves}
        by_sample: dict[str, clipping.BySample] = {}
        run = Pass(seed, receive)
        if clip < math.inf:
            leaves = {name: leaf.detach().expand(len(x), *leaf.shape).requires_grad_() for name, leaf in leaves.items()}
            run.receive = lambda name, term: by_sample.__setitem__(name, clipping.of_term(term, len(x)))
        before = statistics.clone()
        try:
            output = compiled.program(x, tensors | leaves, run)
        except _FAILURES:
            statistics.copy_(before)
            return False
        loss = self.summed_loss(output, y, seed) if clip < math.inf else self.weighted_loss(output, y, shares, seed)
        with blaming_model("in training on", x):
            gradients = _gradients(loss, leaves, run)
        terms: dict[str, Term] = {name: Whole(gradient) for name, gradient in gradients.items()}
        if clip < math.inf:
            by_sample |= {name: clipping.of_each(gradient) for name, gradient in gradients.items()}
            terms = clipping.clipped_terms(by_sample, clip, shares)
        for name, term in terms.items():
            receive(name, term)
        return True

    def _views(self, weights: Tensor) -> dict[str, Tensor]:
        local = self._per_thread
        if getattr(local, "weights", None) is not weights:
            # `.data` has its own version counter, which a step of another parameter leaves alone.
            local.weights, local.leaves, layout = weights, {}, self.cohort_layout
            local.views = self._fixed | {name: layout.part(weights, name, 0).data for name in layout.names}
        return local.views

    def _leaf(self, name: str) -> Tensor:
        """Of the weights that this thread last viewed."""
        local = self._per_thread
        if name not in local.leaves:
            local.leaves[name] = local.views[name].detach().requires_grad_()
        return local.leaves[name]

    def _compile(self, samples: int, training: bool, clipped: bool) -> _Compiled | None:
        try:
            graph, expected = self._record(samples, training)
            if training and any(live_taps_of(graph).get(name) != taps for name, taps in self._packing.windows.items()):
                return None
            if clipped:  # a sample's gradient is the one that it would have in a batch of its own
                alone, among = (self._record(count, True, drops=False)[1] for count in (1, samples))
                if not _is_near(among.reshape(samples, -1)[0], alone.flatten(), 1e-4):
                    return None
            compiled = self._rewritten(graph, training, clipped)
            if training or _is_near(self._infer(compiled, self._near, self._batch_of(samples)), expected, 1e-3):
                return compiled
            return None
        except _FAILURES:
            return None

    def _rewritten(self, graph: Graph, training: bool, clipped: bool) -> _Compiled:
        leaves = [name for name in self.layout.parameters if name in graph.reached - set(sent_weights(graph).values())]
        if clipped:
            clipping.refuse_mixing(graph)
            clipping.apply_copies_apart(graph, clipping.own_copies(graph))
        rewrite(
            graph,
            self._packing.windows if training else (),
            not training or (self._liberties.transforms and not clipped),
        )
        return _Compiled(Program(graph), leaves)

    def _batch_of(self, samples: int) -> Tensor:
        return self._samples[torch.arange(samples) % len(self._samples)]

    def _record(self, samples: int, training: bool, drops: bool = True) -> tuple[Graph, Tensor]:
        """A graph, and the module's own output."""
        x, replica = self._batch_of(samples), self._replica

        def once() -> tuple[Graph, Tensor]:
            replica.assign(self._tensors(self._near, 0, 0))
            return record(replica, functools.partial(self._forward, replica.module), x, self.layout.names, drops)

        with self._recording, seeded(0), torch.set_grad_enabled(training):
            try:
                replica.module.train(training)
                graph, output = once()
                # A tensor that is another one each time was made out of sight, perhaps from the samples.
                if graph.constants and [*map(id, once()[0].constants.values())] != [*map(id, graph.constants.values())]:
                    raise UnsuitedError("It makes a tensor outside torch.")
            except Exception as error:  # if the fault is the module's own, running it reports that
                raise UnsuitedError(str(error)) from error
        return graph, output

    def _check(self, graph: Graph, expected: Tensor) -> None:
        """A net for what recording overlooks. Gradients are held loosely, since rounding may tip a ReLU either way."""
        change = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0)).to(expected.dtype)
        found, wanted = torch.zeros(self.cohort_layout.size), torch.zeros(self.layout.size)
        parameters = {name: self._replica.tensors[name] for name in self.layout.parameters if name in graph.reached}
        if not parameters:
            raise UnsuitedError("Its output has no gradient.")
        for name, gradient in gradients_of((expected * change).sum(), parameters).items():
            self.layout.write(wanted, name, 0, gradient.to_dense())

        compiled, tensors = self._rewritten(graph, True, False), self._views(self.weights_of([self._near]))
        leaves = {name: self._leaf(name) for name in compiled.leaves}
        run = Pass(0, lambda name, term: term.add_to(self.cohort_layout.view(found, name), 1))
        try:
            output = compiled.program(self._batch_of(_CHECKED_SAMPLES), tensors | leaves, run)
            for name, gradient in _gradients((output * change).sum(), leaves, run).items():
                self.cohort_layout.write(found, name, 0, gradient)
        except _FAILURES as error:
            raise UnsuitedError(str(error)) from error
        if not _is_near(output, expected, 1e-3) or not _is_near(self._packing.unpack(found), wanted, 0.1):
            raise UnsuitedError("Its graph gives other values.")


def _gradients(loss: Tensor, leaves: dict[str, Tensor], run: Pass) -> dict[str, Tensor]:
    """Of the leaves. Layers send those of their weights on the way."""
    pairs = zip(leaves, torch.autograd.grad(loss, [*leaves.values(), run.anchor], allow_unused=True), strict=False)
    return {name: each.to_dense() if each.is_sparse else each for name, each in pairs if each is not None}


def _is_near(found: Tensor, expected: Tensor, share: float) -> bool:
    return bool((found - expected).norm() <= share * expected.norm())
