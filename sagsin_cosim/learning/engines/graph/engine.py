"""Gradients and outputs by a module's rewritten graph. A batch that the graph cannot take goes to the module itself."""

import contextlib
import functools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from sagsin_cosim.learning.engines.backprop import Batch, Liberties
from sagsin_cosim.learning.engines.gradients import FlatGradient, Gradient, Receiver, Term, TermGradient, Whole
from sagsin_cosim.learning.engines.graph import clipping
from sagsin_cosim.learning.engines.graph.compiler import CHECKED_SAMPLES, FAILURES, Compiler, Subject
from sagsin_cosim.learning.engines.graph.packing import IDLE
from sagsin_cosim.learning.engines.graph.program import Pass
from sagsin_cosim.learning.engines.mapped import MappedBackprop
from sagsin_cosim.learning.engines.products import fast_products
from sagsin_cosim.learning.models.replica import blaming_model

_CLIPPED_AT_ONCE = 64  # samples, whose gradients are held until all their norms are known
_SEEDS_APART = 2**20  # a pass adds the number of each call that draws to its seed
_LARGE_STEP_FLOPS = 6e7  # in a smaller step, oneDNN takes longer to set a product up than it saves

_Batch = tuple[Tensor, ...]  # one client's x, y and shares


class GraphBackprop(MappedBackprop):
    """It trains one client at a time, on a CPU, and none of the module's own code runs meanwhile."""

    maps_clients = False
    way = "graph"

    def prepare(self, samples: Tensor, near: Tensor, liberties: Liberties, clips: bool) -> None:
        """Raises `UnsuitedError` if the module has no graph. `Subject` says what `samples` and `near` are for."""
        tensors_at = functools.partial(self._tensors, client=0, batches=0)
        subject = Subject(self._copy(), self.layout, self._forward, tensors_at, samples, near)
        self._compiler = Compiler(subject, liberties, clips)
        self._compiled, self._packing = self._compiler.compiled, self._compiler.packing
        self.cohort_layout = self._packing.layout

    def clips_alone(self) -> bool:
        """Whether it can clip each sample's gradient without vmap."""
        return self._compiled(CHECKED_SAMPLES, True, True) is not None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with super().running(), fast_products() if self.step_flops >= _LARGE_STEP_FLOPS else contextlib.nullcontext():
            yield

    def weights_of(self, vectors: list[Tensor]) -> Tensor:
        (vector,) = vectors
        return self._packing.pack(vector)

    def read_change(self, weights: Tensor, client: int, start: Tensor, change: Tensor) -> None:
        self._packing.read_change(weights, start, change)

    def outputs(self, vector: Tensor, x: Tensor, batches: int = 0) -> Tensor:
        if compiled := self._compiled(len(x), False, False):
            with contextlib.suppress(*FAILURES):
                return self._by_sample(self._compiler.infer(compiled, vector, x), len(x)).to(torch.float32, copy=True)
        return super().outputs(vector, x, batches)

    def gradient(self, weights: Tensor, batch: Batch, clip: float = math.inf) -> Gradient:
        terms: dict[str, Term] = {}
        self.send_gradient(weights, batch, clip, terms.__setitem__)
        return TermGradient(self.cohort_layout, terms)

    def send_gradient(self, weights: Tensor, batch: Batch, clip: float, receive: Receiver) -> None:
        x, y, shares = batch.of(0)
        send = self._send_in_pieces if clip < math.inf and len(x) > _CLIPPED_AT_ONCE else self._send
        if not len(x) or not send(weights, (x, y, shares), batch.seed, clip, receive):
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

    def _send_in_pieces(self, weights: Tensor, batch: _Batch, seed: int, clip: float, receive: Receiver) -> bool:
        totals: dict[str, Tensor] = {}

        def add(name: str, term: Term) -> None:
            if name not in totals:
                totals[name] = torch.zeros_like(self.cohort_layout.view(weights, name))
            term.add_to(totals[name], 1)

        pieces = zip(*(part.split(_CLIPPED_AT_ONCE) for part in batch), strict=True)
        if not all(self._send(weights, piece, seed + _SEEDS_APART * n, clip, add) for n, piece in enumerate(pieces)):
            return False
        for name, total in totals.items():
            receive(name, Whole(total))
        return True

    def _send(self, weights: Tensor, batch: _Batch, seed: int, clip: float, receive: Receiver) -> bool:
        """False, with nothing changed, if the forward pass fails. The module itself then names any fault."""
        x, y, shares = batch
        if (compiled := self._compiled(len(x), True, clip < math.inf)) is None:
            return False
        tensors, leaves = self._viewed(weights, compiled.leaves)
        statistics = weights[self.cohort_layout.parameter_size :]
        by_sample: dict[str, clipping.BySample] = {}
        run = Pass(seed, receive)
        if clip < math.inf:
            leaves = {name: leaf.detach().expand(len(x), *leaf.shape).requires_grad_() for name, leaf in leaves.items()}
            run.receive = lambda name, term: by_sample.__setitem__(name, clipping.of_term(term, len(x)))
        before = statistics.clone()
        try:
            output = compiled.program(x, tensors | leaves, run)
        except FAILURES:
            statistics.copy_(before)
            return False
        loss = self.summed_loss(output, y, seed) if clip < math.inf else self.weighted_loss(output, y, shares, seed)
        with blaming_model("in training on", x):
            gradients = run.gradients(loss, leaves)
        terms: dict[str, Term] = {name: Whole(gradient) for name, gradient in gradients.items()}
        if clip < math.inf:
            by_sample |= {name: clipping.of_each(gradient) for name, gradient in gradients.items()}
            terms = clipping.clipped_terms(by_sample, clip, shares)
        for name, term in terms.items():
            receive(name, term)
        return True

    def _viewed(self, weights: Tensor, names: list[str]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """A program's tensors, and these among them as leaves. A job's steps share them."""
        local = self._per_thread
        if getattr(local, "weights", None) is not weights:
            local.weights, local.tensors, local.leaves = weights, self._compiler.tensors_of(weights), {}
        local.leaves |= {
            name: local.tensors[name].detach().requires_grad_() for name in names if name not in local.leaves
        }
        return local.tensors, {name: local.leaves[name] for name in names}
