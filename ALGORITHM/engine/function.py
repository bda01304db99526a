"""A function of tensors that the engine runs where it can."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ALGORITHM.engine.calls import this_thread
from ALGORITHM.engine.inputs import Column, Inputs, n_steps, shortened
from ALGORITHM.engine.lowering import Lowered, lower
from ALGORITHM.engine.places import Author, RefusalError, as_refusal, author, cause_of
from ALGORITHM.engine.plan import Plan
from ALGORITHM.engine.recorder import Recorder
from ALGORITHM.engine.rehearsal import Rehearsal, Script
from ALGORITHM.engine.tape import DEPENDS_ON_SIZE, SIZES, Forecast, Tape
from ALGORITHM.engine.watch import Watch, fills_a_cache
from UTIL.system.lazy import collector_paused

MOST_PROGRAMS = 16
# The comparison with torch looks for gross errors only: rounding may flip a ReLU or an argmax.
TOLERANCE = 0.05
LEAST_GAP = 0.01
MOST_COMPARED, FEWEST_COMPARED = 256, 4  # steps of samples, and samples


def draw(make: Callable[[Sequence[int]], Tensor], shape: Sequence[int]) -> Tensor:
    """`make(shape)`, for random numbers. The engine calls `make` at each run, for an input."""
    if recorder := this_thread.recorder:
        return recorder.add_draw(make, shape)
    replayed = this_thread.replayed
    return make(shape) if replayed is None else next(replayed)


class Function:
    """`work(inputs)` gives named tensors: each for every sample, or summed over the samples.

    `work` is also called on two or three samples, so it must take all sizes from its inputs.
    `inputs` gathers a column when it is asked for, and only those are asked of `columns` later.
    Parameters, buffers and other tensors that `work` reads are read afresh at every run.

    With `parameters`, each call sets the flat `gradient` to that of the output "loss". `owners`
    are the objects whose Python state `work` must not change. `say` is told once why the engine
    cannot take the work, with the user's file and line.

    Every result is the engine's, the first too, so a resumed run rounds as an unbroken one does.
    """

    def __init__(
        self,
        work: Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]],
        say: Callable[[str], None],
        owners: Sequence[object] = (),
        parameters: Sequence[Tensor] = (),
        gradient: Tensor | None = None,
    ) -> None:
        self.refusal: str | None = None
        self._work, self._say, self._owners = work, say, [*owners, getattr(work, "__self__", work)]
        self._parameters, self._gradient = list(parameters), gradient
        self._programs: dict[Any, Lowered] = {}
        self._plans: list[Plan] = []
        self._watches: list[Watch] = []

    def __call__(
        self, columns: Mapping[str, Column], samples: Tensor | int
    ) -> dict[str, Tensor] | None:
        """The outputs for `samples`: an int64 index, or how many from the first.

        They are new tensors with no gradient. None means that nothing was done, and the caller is
        to do the work in torch. It uses `torch.get_num_threads()` threads.
        """
        size = samples if isinstance(samples, int) else samples.numel()
        if self.refusal or not size:
            return None
        for plan in self._plans:
            if plan.takes(columns):
                if plan.is_current() and not plan.is_due and plan.serves(size):
                    return self._run(plan, columns, samples)
                return self._prepare(columns, samples, size, plan)
        return self._prepare(columns, samples, size, None)

    def recheck(self) -> None:
        """Have the next call check users' code again. Call it once an update, or a group."""
        for plan in self._plans:
            plan.is_due = plan.sample_tape is not None

    def refuse(self, reason: str) -> None:
        """Leave the work to torch from now on."""
        if not self.refusal:
            self.refusal, self._plans, self._programs = reason, [], {}
            self._say(reason)

    def _prepare(
        self, columns: Mapping[str, Column], samples: Tensor | int, size: int, plan: Plan | None
    ) -> dict[str, Tensor] | None:
        new_tapes: list[Tape] = []
        is_one = False
        try:
            with collector_paused():
                if not (plan and self._still_holds(plan, columns, samples)):
                    self._plans = [other for other in self._plans if other is not plan]
                    plan, new_tapes = self._plan(columns, samples, size)
                    self._plans.append(plan)
                if not plan.serves(size):
                    self._try_size(plan, columns, samples, size, new_tapes)
                    is_one = size == 1  # torch takes other paths for one sample: compare results
        except Exception as error:  # torch can do the work, even if the fault is the engine's
            for watch in reversed(self._watches):
                watch.undo()
            self.refuse(str(as_refusal(error)))
            return None
        finally:
            self._watches = []
        plan.is_due = False
        plan.takes(columns)
        if not (new_tapes or is_one):
            return self._run(plan, columns, samples)
        few = max(MOST_COMPARED // n_steps(columns, plan.names), FEWEST_COMPARED)
        if size <= few or plan.draws:
            return self._compared(plan, columns, samples)
        # The work does the same at any size, and torch's memory would grow with the batch.
        self._compared(plan, columns, _index(samples)[:few])
        return self(columns, samples)

    def _run(
        self, plan: Plan, columns: Mapping[str, Column], samples: Tensor | int
    ) -> dict[str, Tensor] | None:
        outputs = plan.run(samples, self._gradient)
        if outputs is not None:
            return outputs
        plan.rewind()
        # What `draw` has made cannot be put back, so the caller's torch would draw twice.
        return self._taken(*self._in_torch(plan, columns, samples)) if plan.made else None

    def _still_holds(
        self, plan: Plan, columns: Mapping[str, Column], samples: Tensor | int
    ) -> bool:
        """Whether users' code still does what the plan was made from."""
        if plan.sample_tape is None or not plan.is_current():
            return False
        if not plan.is_due:
            return True
        undo = plan.guards.undoer()
        if self._repeats(plan, columns):
            return True
        undo()
        plan.script = Script()
        recorder = Recorder(self._parameters, plan.script.add)
        columns = shortened(columns, plan.names) if plan.shortens else columns
        try:
            tape = self._record(columns, samples, SIZES[0], recorder)
        except RefusalError:
            undo()
            raise
        was = plan.sample_tape
        return (
            tape.storages() == was.storages()
            and tape.numbers == was.numbers
            and tape.steps == was.steps
        )

    def _repeats(self, plan: Plan, columns: Mapping[str, Column]) -> bool:
        rehearsal = Rehearsal(plan.script)
        inputs = Inputs(columns, None, rehearsal)
        return bool(plan.script.lines) and rehearsal.repeats(
            lambda: self._work(inputs), bool(self._parameters)
        )

    def _try_size(
        self,
        plan: Plan,
        columns: Mapping[str, Column],
        samples: Tensor | int,
        size: int,
        small: list[Tape],
    ) -> None:
        """Record at a size above all those seen. One between them is taken on trust."""
        if size > max(plan.sizes):
            small = small or [self._record(columns, samples, n) for n in SIZES]
            forecast = Forecast(size, *small)
            forecast.check(self._watched(columns, samples, size, forecast=forecast))
        plan.sizes.add(size)

    def _plan(
        self, columns: Mapping[str, Column], samples: Tensor | int, size: int, again: bool = False
    ) -> tuple[Plan, list[Tape]]:
        """A plan from a new recording and, if its program is new too, the tapes behind that."""
        tape = self._watched(columns, samples, SIZES[0], may_fill_caches=True)
        if (watch := self._watches[-1]).changes():
            if watch.sees_users_code:  # what it keeps may depend on the batch's size
                watch.undo()
                self._watched(columns, samples, size, may_fill_caches=True)
            tape = self._watched(columns, samples, SIZES[0])
        watch = self._watches[-1]
        names = [step.args[0] for step in tape.steps if step.name == "input"]
        key = tape.key(), tuple(p.requires_grad for p in self._parameters)
        lowered = self._programs.get(key)
        new_tapes = []
        if not lowered or any(tape.numbers[at] != x for at, x in lowered.fixed.items()):
            if len(self._programs) == MOST_PROGRAMS:
                raise RefusalError("takes other operations or shapes from one call to the next")
            other = self._record(columns, samples, SIZES[1])
            if len(other.captured) > len(tape.captured) and not again:  # a cache has just filled
                return self._plan(columns, samples, size, again=True)
            new_tapes = [tape, other]
            lowered = lower(new_tapes, self._parameters, n_steps(columns, names))
            if len(other.steps) != len(tape.steps):
                raise RefusalError(DEPENDS_ON_SIZE)
            self._programs[key] = lowered
        plan = Plan(lowered, tape, columns, watch.guards())
        if watch.sees_users_code:
            plan.sample_tape = tape
            if (short := shortened(columns, names)) is not columns:
                try:
                    plan.sample_tape = self._record(short, samples, SIZES[0])
                except RefusalError:  # it needs every step, as with a table of positions
                    plan.shortens = False
        return plan, new_tapes

    def _watched(
        self,
        columns: Mapping[str, Column],
        samples: Tensor | int,
        size: int,
        may_fill_caches: bool = False,
        forecast: Forecast | None = None,
    ) -> Tape:
        self._watches.append(watch := Watch(self._owners))
        recorder = Recorder(self._parameters, forecast=forecast)
        with watch:
            tape = self._record(columns, samples, size, recorder)
        for entry, now in watch.changes():
            if not (may_fill_caches and fills_a_cache(entry, now, recorder.is_constant)):
                deed = f"begins a function that changes {entry.name} in Python"
                raise RefusalError(deed, entry.place)
        return tape

    def _record(
        self,
        columns: Mapping[str, Column],
        samples: Tensor | int,
        size: int,
        recorder: Recorder | None = None,
    ) -> Tape:
        recorder = recorder or Recorder(self._parameters)
        index = _index(samples)
        inputs = Inputs(columns, index[torch.arange(size) % len(index)], recorder)
        try:
            with torch.set_grad_enabled(bool(self._parameters)):
                return recorder.record(lambda: self._work(inputs))
        except RefusalError:
            raise
        except Exception as error:  # torch will raise it again, if it is the work's own
            lines = traceback.extract_tb(error.__traceback__)[::-1]
            line = max(lines, key=lambda line: author(line.filename))
            place = (line.filename, line.lineno or 0)
            known = author(line.filename) > Author.LIBRARY
            deed = f"fails on {size} samples ({cause_of(error)})"
            raise RefusalError(deed, place if known else None) from None

    def _compared(
        self, plan: Plan, columns: Mapping[str, Column], samples: Tensor | int
    ) -> dict[str, Tensor] | None:
        """The engine's first result if it is torch's too, and else torch's."""
        outputs = plan.run(samples, self._gradient)
        plan.rewind()
        wanted, gradients = self._in_torch(plan, columns, samples)
        if outputs is None:
            self.refuse("it has whole numbers that are too large for a float")
        elif differs := self._first_difference(outputs, wanted, gradients):
            self.refuse(f"its program differs from torch in {differs}")
        else:
            return outputs
        return self._taken(wanted, gradients)

    def _in_torch(
        self, plan: Plan, columns: Mapping[str, Column], samples: Tensor | int
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The outputs and the gradients, on the draws of the plan's last run."""
        this_thread.replayed = iter(plan.made)
        try:
            with torch.set_grad_enabled(bool(self._parameters)):
                eager = self._work(Inputs(columns, _index(samples)))
        finally:
            this_thread.replayed = None
        gradients = self._eager_gradients(eager["loss"]) if self._parameters else []
        return {name: output.detach() for name, output in eager.items()}, gradients

    def _taken(self, outputs: dict[str, Tensor], gradients: list[Tensor]) -> dict[str, Tensor]:
        if self._gradient is not None:
            torch.cat(gradients, out=self._gradient)
        return outputs

    def _eager_gradients(self, loss: Tensor) -> list[Tensor]:
        trained = [p for p in self._parameters if p.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, materialize_grads=True))
        whole = (next(found) if p.requires_grad else torch.zeros_like(p) for p in self._parameters)
        return [gradient.detach().reshape(-1) for gradient in whole]

    def _first_difference(
        self, outputs: Mapping[str, Tensor], wanted: Mapping[str, Tensor], gradients: list[Tensor]
    ) -> str | None:
        for name, value in wanted.items():
            if name not in outputs or outputs[name].shape != value.shape:
                return repr(name)
            close = (
                outputs[name].float().isclose(value.float(), TOLERANCE, LEAST_GAP, equal_nan=True)
            )
            if (~close).sum() > max(TOLERANCE * close.numel(), value.ndim > 0):
                return repr(name)
        if self._gradient is not None:
            floor = LEAST_GAP * torch.cat(gradients).norm() + 1e-6
            found = self._gradient.split([len(gradient) for gradient in gradients])
            for ours, theirs in zip(found, gradients, strict=True):
                agrees = (ours - theirs).norm() <= TOLERANCE * theirs.norm() + floor
                if not agrees and floor.isfinite():
                    return "a gradient"
        return None


def _index(samples: Tensor | int) -> Tensor:
    return samples if isinstance(samples, Tensor) else torch.arange(samples)
