"""Records a tape, from the operations that reach torch's dispatcher."""

import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ALGORITHM.engine.calls import READS, Calls, paused, tensors_in, this_thread
from ALGORITHM.engine.decompositions import decomposition
from ALGORITHM.engine.operations import RULES
from ALGORITHM.engine.places import Author, RefusalError, author, place_now
from ALGORITHM.engine.runtime.native import TYPES
from ALGORITHM.engine.tape import DEPENDS_ON_SIZE, Forecast, Number, Ref, Step, Tape

DRAWS = {
    *("rand", "randn", "randint", "rand_like", "randn_like", "randint_like"),
    *("uniform_", "normal_", "bernoulli_", "exponential_", "random_", "log_normal_", "cauchy_"),
}

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
ORDINARY = (Tensor, torch.nn.Parameter)
ONE_AT_A_TIME = threading.RLock()  # a mode sets some of torch's flags for the whole process

# Given a call, as its function, arguments and keywords, and what runs it. Returns the result.
Note = Callable[[Any, Any, Mapping[str, Any], Callable[[], Any]], Any]


def _only_run(func: Any, args: Any, kwargs: Mapping[str, Any], run: Callable[[], Any]) -> Any:
    return run()


class Recorder(TorchDispatchMode):
    """It raises `RefusalError` before any operation that would leave a trace.

    With a `forecast` it computes nothing, so a large batch takes next to no time or memory.
    """

    def __init__(
        self, parameters: Sequence[Tensor], note: Note = _only_run, forecast: Forecast | None = None
    ) -> None:
        super().__init__()
        self.tape, self.note, self._forecast = Tape(), note, forecast
        self._parameters = {id(p) for p in parameters}
        self._storages: dict[int, int] = {}  # each one's number, by its address
        self._kept: list[Tensor] = []  # so that no address is used twice
        self._constants: dict[int, bool] = {}  # whether the tape has its present values
        self._outside: set[int] = set()
        self._read_only: set[int] = set()  # inputs, and both sides of a view as another type
        self._verdicts: set[int] = set()  # of torch.distributions' checks
        # Autograd does not see into a decomposition. There, these storages have no gradient.
        self._dead: set[int] | None = None
        self._decomposing: set[Any] = set()
        self._top: FrameType | None = None
        self._refusal: RefusalError | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def record(self, work: Callable[[], Mapping[str, Tensor]]) -> Tape:
        self._top, this_thread.recorder = sys._getframe(), self
        try:
            with ONE_AT_A_TIME, Calls(self), self:
                outputs = work()
        finally:
            self._top = this_thread.recorder = None  # the frame holds this, and the batch
        if self._refusal:  # the work caught it
            raise self._refusal
        with paused():
            _refuse_own_gradients(outputs.values())
        for name, output in self.note("output", (), outputs, lambda: tuple(outputs.items())):
            self._add("output", (name, output))
        return self.tape

    def add_input(self, name: str, gather: Callable[[], Tensor]) -> Tensor:
        with paused():
            tensor = self.note("input", (name,), {}, gather)
            self._add("input", (name,), made=[tensor])
            self._read_only.add(self._number(tensor))
        return tensor

    def view_as_type(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        """Floats as bytes or the reverse, in a copy, for a storage has one type here."""
        with paused():
            result = tensor.detach().view(dtype).clone(memory_format=torch.contiguous_format)
        with torch._C.DisableTorchFunction():
            self._add("view_as_type", (tensor,), made=[result])
            self._read_only |= {self._number(tensor), self._number(result)}
        return result

    def add_draw(self, make: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        with paused():
            tensor = self.note("draw", tuple(shape), {}, lambda: make((0,)).new_zeros(tuple(shape)))
            if tensor.is_floating_point():
                tensor += 0.5  # a value that noise of any kind may have
            self.tape.makers.append(make)
            self._add("draw", (len(self.tape.makers) - 1, tuple(shape)), made=[tensor])
        return tensor

    def is_constant(self, tensor: Tensor) -> bool:
        return self._storages.get(_address(tensor), -1) in self._constants

    def refuse(self, deed: str) -> RefusalError:
        self._refusal = RefusalError(deed, place_now(self._top))
        return self._refusal

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, kind = _classify(func)
        if kind == "view":
            self._number(args[0])
            return func(*args, **kwargs)
        if kind == "composite":  # autograd has already taken these apart, where it is at work
            with self:
                return func._op_dk(COMPOSITE, *args, **kwargs)
        given = [] if kind == "new" else tensors_in((*args, *kwargs.values()))
        numbers = [self._number(tensor) for tensor in given]
        if func._schema.is_mutable:
            self._check_writable(_written(func, args, kwargs))
        elif name == "native_batch_norm" and args[5]:  # in training; its schema admits no write
            self._check_writable(args[3:5])
        if kind != "draw" and all(number in self._constants for number in numbers):
            return self._on_constants(func, name, args, kwargs, numbers)
        if name == "_local_scalar_dense" and numbers[0] in self._verdicts:
            self._add("check", args)
            return func(*args)
        if kind == "draw" and name in DRAWS and len(given) <= 1:
            return self._draw(func, args, kwargs)
        if name.removesuffix("_") not in RULES or kind == "draw" or "out" in kwargs:
            return self._decompose(func, name, args, kwargs, given)
        return self._compute(func, name, args, kwargs)

    def _compute(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        noted = self._noted(args), self._noted(tuple(kwargs.items()))
        begun = name.removesuffix("_"), *noted
        result = self._as_foretold(func, args, begun) if self._forecast else func(*args, **kwargs)
        self._append(*begun, tensors_in((result,)))
        if name == "_is_all_true":
            self._verdicts.add(self._number(result))
        return result

    def _as_foretold(self, func: Any, args: Any, begun: tuple[Any, ...]) -> Any:
        assert self._forecast
        if (blanks := self._forecast.blanks(self.tape, begun)) is None:
            raise self.refuse(DEPENDS_ON_SIZE)
        if func._schema.is_mutable and func._schema.returns[0].alias_info:
            return args[0]
        if begun[0] == "_is_all_true":
            return blanks[0].fill_(True)
        return blanks[0] if len(func._schema.returns) == 1 else tuple(blanks)

    def _on_constants(self, func: Any, name: str, args: Any, kwargs: Any, read: list[int]) -> Any:
        result = func(*args, **kwargs)
        if "empty" in name:
            result.zero_()
        for tensor in tensors_in((result,)):
            number = self._number(tensor, made=True)
            if func._schema.is_mutable or number not in read:
                self._constants[number] = False
        return result

    def _draw(self, func: Any, args: Any, kwargs: Any) -> Tensor:
        generator = kwargs.get("generator") or torch.default_generator
        state = generator.get_state()
        noted = self._noted((func, *args)), self._noted(tuple(kwargs.items()))
        result = func(*args, **kwargs)
        generator.set_state(state)
        self._append("draw", *noted, [result])
        return result

    def _decompose(self, func: Any, name: str, args: Any, kwargs: Any, given: list[Tensor]) -> Any:
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags):
            deeds = {"_local_scalar_dense": "item, float or if"}
            raise self.refuse(f"{READS} ({deeds.get(name, name)})")
        lacking = f"uses {name.strip('_')}, which the engine lacks"
        if (parts := decomposition(func)) is None or func in self._decomposing:
            raise self.refuse(lacking)
        if self._dead is None:
            args = tuple(self._apart(arg, given) for arg in args)
            given = tensors_in((*args, *kwargs.values()))
        self._decomposing.add(func)
        before = self._dead
        self._dead = {self._number(t) for t in given if not self._live(t)} | (before or set())
        try:
            with self:
                result = parts(*args, **kwargs)
        except RefusalError as error:
            raise self.refuse(lacking) if "lacks" in str(error) else error from None
        finally:
            self._dead = before
            self._decomposing.remove(func)
        if result is NotImplemented:
            raise self.refuse(lacking)
        return result

    def _apart(self, arg: Any, given: list[Tensor]) -> Any:
        """A copy of a detached tensor that shares its storage with a live one of those `given`."""
        if isinstance(arg, list | tuple):
            return type(arg)(self._apart(item, given) for item in arg)
        live = {_address(tensor) for tensor in given if self._live(tensor)}
        if isinstance(arg, Tensor) and _address(arg) in live and not self._live(arg):
            return self._compute(torch.ops.aten.clone.default, "clone", (arg,), {})
        return arg

    def _check_writable(self, arguments: Sequence[Any]) -> None:
        written = {self._number(tensor) for tensor in tensors_in(arguments)}
        if written & self._outside or written & self._read_only:
            raise self.refuse("changes a tensor that outlives the call")

    def _add(self, name: str, args: Any, made: Sequence[Tensor] = ()) -> None:
        self._append(name, self._noted(args), (), made)

    def _append(self, name: str, args: Any, kwargs: Any, made: Sequence[Tensor]) -> None:
        outs = tuple(self._ref(tensor, self._number(tensor, made=True)) for tensor in made)
        for out in outs:
            self._constants.pop(out.storage, None)
        self.tape.steps.append(Step(name, args, kwargs, outs))
        self.tape.places.append(place_now(self._top))

    def _noted(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            number = self._number(value)
            if self._constants.get(number) is False:
                self._add_literal(value, number)
            return self._ref(value, number)
        if isinstance(value, float):
            self.tape.numbers.append(value)
            return Number(len(self.tape.numbers) - 1)
        return tuple(map(self._noted, value)) if isinstance(value, list | tuple) else value

    def _add_literal(self, tensor: Tensor, number: int) -> None:
        size = self.tape.sizes[number]
        with torch._C.DisableTorchFunction():
            values = tensor.detach().as_strided((size,), (1,), 0).double().numpy()
        uniform = size and tensor.is_floating_point() and (values == values[0]).all()
        noted = self._noted(float(values[0])) if uniform else values.tobytes()
        self.tape.steps.append(Step("literal", (number, noted), (), ()))
        self.tape.places.append(place_now(self._top))
        self._constants[number] = True

    def _ref(self, tensor: Tensor, number: int) -> Ref:
        if tensor.dtype is not self._kept[number].dtype:
            raise self.refuse("reads a tensor's bytes as another type")
        shape, offset = tuple(tensor.shape), tensor.storage_offset()
        return Ref(number, shape, tensor.stride(), offset, tensor.dtype, self._live(tensor))  # type: ignore[arg-type]

    def _live(self, tensor: Tensor) -> bool:
        if not (self._parameters and torch.is_grad_enabled()):
            return False
        if self._dead is not None:
            return self._storages[_address(tensor)] not in self._dead
        if tensor.grad_fn is None:
            return tensor.requires_grad and id(tensor) in self._parameters
        if tensor._base is None:
            return True
        # A view may lead to another leaf, or to one that was taken under `no_grad`.
        node: Any = tensor.grad_fn
        while node is not None and node is not tensor._base.grad_fn:
            if hasattr(node, "variable"):
                return id(node.variable) in self._parameters
            node = node.next_functions[0][0]
        return node is not None

    def _number(self, tensor: Tensor, made: bool = False) -> int:
        """Of the tensor's storage. One that the work has not made is captured."""
        storage, tape = tensor.untyped_storage(), self.tape
        number = self._storages.setdefault(storage._cdata, len(tape.sizes))
        if number == len(tape.sizes):
            size = storage.nbytes() // tensor.element_size()
            # A reduced loss keeps the storage of all its terms.
            tape.sizes.append(1 if made and not tensor.ndim else size)
            self._kept.append(tensor)
            if not made:
                self._capture(tensor, number)
        if number in self._outside and not made:
            if tensor._backward_hooks and torch.is_grad_enabled():
                raise self.refuse("reads a tensor that has a hook on its gradient")
            tape.older[id(tensor)] = tensor
        return number

    def _capture(self, tensor: Tensor, number: int) -> None:
        if not tensor.is_cpu or tensor.dtype not in TYPES or type(tensor) not in ORDINARY:
            raise self.refuse(
                f"reads a {type(tensor).__name__} of {tensor.dtype} on {tensor.device}"
            )
        if self._live(tensor) and not tensor.is_leaf:
            raise self.refuse("reads a tensor whose gradient leads out of the call")
        self._outside.add(number)
        self.tape.steps.append(Step("capture", (number, len(self.tape.captured)), (), ()))
        self.tape.places.append(place_now(self._top))
        self.tape.captured.append(tensor)


def _refuse_own_gradients(outputs: Iterable[Tensor]) -> None:
    """Of a `torch.autograd.Function`, the dispatcher shows only the forward operations."""
    seen: set[Any] = {None}
    nodes: list[Any] = [output.grad_fn for output in tensors_in(outputs)]
    while nodes:
        if (node := nodes.pop()) not in seen:
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                own = node._forward_cls  # type: ignore[attr-defined]
                code = inspect.unwrap(own.backward).__code__
                place = code.co_filename, code.co_firstlineno
                deed = f"has a backward pass of its own, in {own.__name__}"
                raise RefusalError(deed, place if author(place[0]) > Author.LIBRARY else None)
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]


@cache
def _classify(func: Any) -> tuple[str, str]:
    name = func.overloadpacket.__name__
    if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), COMPOSITE):
        return name, "composite"
    if func.namespace not in ("aten", "prims"):  # a custom operation may have one of their names
        return f"{func.namespace}::{name}", "other"
    if torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name:
        return name, "draw"
    if name.endswith("_like") or name.startswith(("new_", "lift_fresh")):
        return name, "new"
    aliases = func.is_view or torch.Tag.inplace_view in func.tags
    unsafe = name in ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
    return name, "view" if unsafe or (aliases and not name.startswith("resize")) else "other"


def _written(func: Any, args: Any, kwargs: Mapping[str, Any]) -> list[Any]:
    return [
        args[place] if place < len(args) else kwargs.get(argument.name)
        for place, argument in enumerate(func._schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    ]


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata
