"""Giving each piece of memory its place: over the value that it updates, or in one arena, by liveness."""

from .._runtime.arena import fitted
from .graph import instances
from .lowering import IDENTITY
from .steps import Call, Loop, Step
from .views import Memory, View


def lifetimes(steps: list[Step]) -> dict[Memory, list[int]]:
    """The first and the last step that touches each piece of memory."""
    found: dict[Memory, list[int]] = {}
    for position, step in enumerate(steps):
        for memory in (*step.reads, *step.writes):
            found.setdefault(memory, [position, position])[1] = position
    return found


def _is_whole_copy(step: Step) -> bool:
    if type(step) is not Loop or step.expression != IDENTITY:
        return False
    (x,), (y,) = step.inputs, step.outputs
    return x.is_whole and y.is_whole and x.memory.on_gpu == y.memory.on_gpu


def in_place(steps: list[Step]) -> list[Step]:
    """Let an update take the memory of a dead value, and compute an argument's new value inside it."""
    lives = lifetimes(steps)
    copies = [(position, step) for position, step in enumerate(steps) if _is_whole_copy(step)]
    for position, step in copies:
        source, target = step.reads[0].home, step.writes[0]
        is_free = source.slot is None and source.held is None and lives[source][1] == position
        if step.initializes and is_free:  # type: ignore[union-attr]
            source.inside, lives[target][0] = target, lives[source][0]
    last_check = _last_check(steps)
    for _, step in copies:
        value, argument = step.reads[0].home, step.writes[0].home
        if step.is_final and value.slot is None and value.held is None:  # type: ignore[union-attr]
            born, last_read = lives[value][0], lives.get(argument, [0, -1])[1]
            is_dead = last_read < born or (
                last_read == born and _overwrites_safely(steps[born], argument, value)
            )
            is_update = getattr(steps[born], "initializes", False) and steps[born].reads == [argument]
            if is_dead and (is_update or born > last_check):
                value.inside = argument
    dropped = {position for position, step in copies if step.reads[0].home is step.writes[0].home}
    return [step for position, step in enumerate(steps) if position not in dropped]


def _last_check(steps: list[Step]) -> int:
    """The position of the last step that may refuse its input. No write to an argument moves before it."""
    last = -1
    checked: set[Memory] = set()
    for position, step in enumerate(steps):
        if type(step) is Call and not step.routine.updates:
            integers = {x.memory for x in instances(View, step.arguments) if x.dtype.kind in "iu"}
            if step.label.endswith("_backward"):  # its forward has checked what they share
                last = last if integers <= checked else position
            elif integers or step.launches is None:
                last = position
            checked.update(integers, step.writes)
    return last


def _overwrites_safely(step: Step, old: Memory, new: Memory) -> bool:
    """Whether `step` reads each element of `old` only just before it writes that element of `new`."""
    if type(step) is not Loop:
        return False
    written = [y for y in step.outputs if y.memory.home is new]
    same = all(x[1:] == written[0][1:] for x in step.inputs if x.memory is old)
    return len(written) == 1 and same and not step.is_summed(written[0])


def place(steps: list[Step], on_gpu: bool = False) -> int:
    """Give the temporaries on one device their offsets. Returns the size of that arena."""
    lives: dict[Memory, list[int]] = {}
    for memory, (first, last) in lifetimes(steps).items():
        home = memory.home
        if home.slot is None and home.held is None and home.on_gpu == on_gpu:
            life = lives.setdefault(home, [first, last])
            life[:] = min(life[0], first), max(life[1], last)
    # Large gradients are born late, when the arena is in fragments. Backwards in time, they come first.
    backwards = {memory: [-last, -first] for memory, (first, last) in lives.items()}
    size, offsets = min(fitted(lives), fitted(backwards), key=lambda plan: plan[0])
    for memory, offset in offsets.items():
        memory.offset = offset
    return size
