"""Takes down a forward pass as a graph, and refuses one that other samples or weights might send another way."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode, redispatch_function

from sagsin_cosim.learning.engines.graph.nodes import PASS, SAMPLES, Graph, Node, Slot, UnsuitedError
from sagsin_cosim.learning.models.probe import BATCH_COUNTER
from sagsin_cosim.learning.models.replica import Replica
from sagsin_cosim.learning.models.tracing import parts_of

# What these give does not depend on a tensor's values.
_FACTS = {
    *("shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "len", "hash", "element_size", "result_type"),
    *("dtype", "type", "device", "layout", "requires_grad", "is_floating_point", "is_complex", "is_contiguous"),
    *("is_nested", "is_cuda", "is_cpu", "is_meta", "is_sparse", "is_quantized", "is_mkldnn"),
}
# These give a view or a copy, by how their input lies in memory, which a rewritten graph changes.
_MAY_ALIAS = {"reshape", "reshape_as", "flatten", "ravel", "contiguous", "to", "einsum", "as_tensor"}
_REFUSED = {"as_strided", "set", "resize", "grad", "backward", "requires_grad_"}
_IN_PLACE_OPERATORS = {
    f"__i{name}__" for name in ("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
}


def record(
    replica: Replica, forward: Callable[[Tensor], Tensor], x: Tensor, varying: Collection[str], drops: bool = True
) -> tuple[Graph, Tensor]:
    """The graph, and the pass's own output. `varying` names the module's tensors that training changes.

    Hold torch's generator around it. Each call that draws starts from its `draw` as the seed.
    """
    recorder = _Recorder(replica.tensors, varying, x, drops)
    # A checkpoint trades time for memory, which a graph would undo.
    with torch.autograd.graph.disable_saved_tensors_hooks("It has a checkpoint."), recorder:
        output = forward(x)
    graph = recorder.graph
    graph.output = recorder.slot_of(output)
    if recorder.fault:
        raise UnsuitedError(recorder.fault)
    if any(replica.current(name) is not tensor for name, tensor in replica.tensors.items()):
        raise UnsuitedError("It assigns one of its tensors.")
    recorder.refuse_writes_to_aliases()
    graph.reached = _reached(output, replica.tensors)
    return graph, output


class _Recorder(TorchFunctionMode):
    """It notes a fault and goes on, since the module might catch an exception."""

    def __init__(self, named: dict[str, Tensor], varying: Collection[str], x: Tensor, drops: bool) -> None:
        super().__init__()
        self.graph, self.fault = Graph(), ""
        self._names = {id(tensor): name for name, tensor in named.items()}
        self._varying_names, self._drops, self._trains = varying, drops, torch.is_grad_enabled()
        self._held: list[Tensor] = []  # by slot, so that no id or address is used twice
        self._slots: dict[int, Slot] = {}
        self._memory: list[int] = []  # by slot: the same number for tensors that may share memory
        self._by_address: dict[int, int] = {}
        self._varying: set[int] = {SAMPLES}  # memory that depends on samples, weights or draws
        self._writes: list[tuple[int, Slot, int]] = []  # a node's place, its target, and how many slots came before
        self._new_slot(x)
        kept_for_pass = self._new_slot(torch.empty(1))
        assert kept_for_pass == PASS

    def slot_of(self, tensor: Tensor) -> Slot:
        if id(tensor) not in self._slots:
            slot = self._new_slot(tensor)
            if (name := self._names.get(id(tensor))) is not None:
                self.graph.names[slot] = name
            elif tensor.requires_grad or self._memory[slot] != slot:
                self.fault = "It uses a tensor that was made out of sight."
            else:
                self.graph.constants[slot] = tensor
            if name in self._varying_names:
                self._varying.add(self._memory[slot])
        return self._slots[id(tensor)]

    def _new_slot(self, tensor: Tensor, alias: Slot | None = None) -> Slot:
        slot = self._slots[id(tensor)] = Slot(len(self._held))
        self._held.append(tensor)
        memory = slot if alias is None else self._memory[alias]
        address = tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0
        is_own = id(tensor) in self._names and alias is None  # they all lie in one vector, and none overlaps
        self._memory.append(self._by_address.setdefault(address, memory) if address and not is_own else memory)
        if address and is_own:
            self._by_address.setdefault(address, memory)
        self.graph.shapes[slot], self.graph.dtypes[slot] = tensor.shape, tensor.dtype
        if tensor.requires_grad and self._trains:
            self.graph.differentiable.add(slot)
        return slot

    def _with_slots(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.slot_of(value)
        if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
            return (list if isinstance(value, list) else tuple)(map(self._with_slots, value))
        bounds = (value.start, value.stop, value.step) if isinstance(value, slice) else ()
        if isinstance(value, torch.Generator | dict) or any(isinstance(bound, Tensor) for bound in bounds):
            self.fault = "A call takes a generator, a dict or a slice of tensors."
        return value

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is nn.functional.multi_head_attention_forward:  # its parts are worth rewriting
            with self:
                return redispatch_function(function, types, args, kwargs)
        spelled = _name_of(function)
        name = spelled.strip("_")
        if name in _FACTS and spelled not in _REFUSED and len(args) + len(kwargs) <= 1 + (name == "size"):
            return function(*args, **kwargs)
        if not self._drops:
            args, kwargs = _without_dropout(function, args, kwargs)
        slotted = {key: self._with_slots(value) for key, value in kwargs.items()}
        node = Node(
            name, function, self._with_slots(tuple(args)), slotted, [], torch.is_grad_enabled() or not self._trains
        )
        reads, place = node.reads, len(self.graph.nodes)

        state = torch.default_generator.manual_seed(place).get_state()
        result = function(*args, **kwargs)
        node.draw = None if torch.equal(state, torch.default_generator.get_state()) else place
        varies = node.draw is not None or any(self._memory[slot] in self._varying for slot in reads)
        outputs = list(parts_of(result, Tensor))

        if any(self.graph.names.get(slot, "").endswith(BATCH_COUNTER) for slot in reads):
            if spelled != "add_":  # which is left out, as nothing reads the count
                self.fault = "It reads a count of batches."
            return result
        if {name, spelled} & _REFUSED or "out" in kwargs or kwargs.get("max_norm") or torch.is_autocast_enabled("cpu"):
            self.fault = f"It calls {spelled} in a way that a graph cannot."
        if not outputs and name != "setitem":
            if varies and name not in _FACTS:
                self.fault = f"It takes a value out of a tensor, by {spelled}."
            return result

        if kwargs.get("inplace") or spelled in {"__setitem__", *_IN_PLACE_OPERATORS} or spelled == f"{name}_":
            self._writes.append((place, reads[0], len(self._held)))
            if varies:
                self._varying.add(self._memory[reads[0]])
        for tensor in outputs:
            is_alias = reads and (name in _MAY_ALIAS or id(tensor) in self._slots)
            node.outputs.append(self._new_slot(tensor, self._slots.get(id(tensor), reads[0]) if is_alias else None))
            if varies:
                self._varying.add(self._memory[node.outputs[-1]])
        self.graph.nodes.append(node)
        return result

    def refuse_writes_to_aliases(self) -> None:
        """With no second name for what is written, the graph means the same however its tensors lie in memory."""
        last = self.graph.last_reads()
        given = {SAMPLES, *self.graph.names, *self.graph.constants}
        sharing: dict[int, list[Slot]] = {}
        for slot, memory in enumerate(self._memory):
            sharing.setdefault(memory, []).append(Slot(slot))
        for place, target, earlier in self._writes:
            aliases = [slot for slot in sharing[self._memory[target]] if slot < earlier]
            if any(slot in given or (slot != target and last.get(slot, -1) > place) for slot in aliases):
                raise UnsuitedError("It writes to a tensor that it holds, or that has another name too.")


def _name_of(function: Any) -> str:
    name = str(getattr(function, "__name__", ""))
    return str(function.__self__.__name__) if name == "__get__" else name  # an attribute, such as `shape`


def _without_dropout(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Sequence[Any], Any]:
    if function is nn.functional.dropout:
        return args, kwargs | {"p": 0.0}
    if function is nn.functional.scaled_dot_product_attention:
        return ((*args[:4], 0.0, *args[5:]), kwargs) if len(args) > 4 else (args, kwargs | {"dropout_p": 0.0})
    return args, kwargs


def _reached(output: Tensor, named: dict[str, Tensor]) -> set[str]:
    names = {id(tensor): name for name, tensor in named.items()}
    reached, seen, pending = set(), set(), [output.grad_fn]
    while pending:
        if (step := pending.pop()) is None or step in seen:
            continue
        seen.add(step)
        if isinstance(step, BackwardCFunction):
            raise UnsuitedError("It has a backward pass of its own.")
        if id(variable := getattr(step, "variable", None)) in names:
            reached.add(names[id(variable)])
        pending += [earlier for earlier, _ in step.next_functions]
    return reached
