"""Runs a checkpoint's pickle with only the opcodes that plain data needs.

`pickle.Unpickler` with a restricted `find_class` is not enough: a few bytes can still make it set
attributes on any object in reach, allocate gigabytes for its memo, or overflow the C stack while
hashing nested tuples. So `pickletools` parses, and the opcodes are carried out here.
"""

from __future__ import annotations

import io
import pickletools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.serialization import _allow_list
from quickgrad.serialization._errors import FormatError
from quickgrad.serialization._storage import is_counts

MAX_DEPTH = 100
# References let a small pickle ask for one large value to be copied or hashed again and again.
# It may touch WORK_ALLOWANCE + WORK_PER_BYTE * its size elements that way.
WORK_ALLOWANCE = 1_000_000
WORK_PER_BYTE = 16

# Called with a storage's key, dtype, length and original device.
StorageSource = Callable[[str, _C.dtype, int, str], Tensor]

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8", "SHORT_BINBYTES", "BINBYTES", "BINBYTES8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY_CONTAINERS = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
# How many operands the short forms take; the long forms take all since the last MARK.
_OPERAND_COUNTS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
_CONTAINERS = (tuple, list, dict, set)


class Unpickler:
    """Rebuilds the object in one pickle."""

    def __init__(self, data: bytes | bytearray, storage_source: StorageSource) -> None:
        self._data = data
        self._storage_source = storage_source
        self._stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        # Holding each container keeps its id from being reused.
        self._depths: dict[int, tuple[int, object]] = {}
        self._work_left = WORK_ALLOWANCE + WORK_PER_BYTE * len(data)

    def load(self) -> Any:
        for opcode, argument in self._instructions():
            if opcode == "BINPERSID":
                # Outside the `try`: the errors of a map_location function are the caller's own.
                self._push_storage()
                continue
            try:
                self._execute(opcode, argument)
            except (LookupError, TypeError, ValueError, OverflowError, RuntimeError) as error:
                raise FormatError(f"its pickle is damaged at {opcode} ({error})") from None
        if len(self._stack) != 1 or self._outer_stacks:
            raise FormatError("its pickle does not describe exactly one object")
        return self._stack[0]

    def _instructions(self) -> Iterator[tuple[str, Any]]:
        try:
            for opcode, argument, _ in pickletools.genops(io.BytesIO(self._data)):
                yield opcode.name, argument
        except ValueError as error:
            raise FormatError(f"its pickle is damaged ({str(error)[:200]})") from None

    def _execute(self, opcode: str, argument: Any) -> None:
        if opcode in _LITERALS:
            self._stack.append(argument)
        elif opcode in _CONSTANTS:
            self._stack.append(_CONSTANTS[opcode])
        elif opcode in _EMPTY_CONTAINERS:
            self._stack.append(_EMPTY_CONTAINERS[opcode]())
        elif opcode in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = self._stack[-1]
        elif opcode in ("BINGET", "LONG_BINGET"):
            self._stack.append(self._memo[argument])
        elif opcode == "MARK":
            self._outer_stacks.append(self._stack)
            self._stack = []
        elif opcode in ("TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"):
            items = tuple(self._pop_operands(opcode))
            self._stack.append(items)
            self._nest(items, items)
        elif opcode in ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS"):
            self._add_items(opcode)
        elif opcode == "GLOBAL":
            module, _, name = argument.partition(" ")
            self._stack.append(_allow_list.resolve(module, name))
        elif opcode == "STACK_GLOBAL":
            name, module = self._stack.pop(), self._stack.pop()
            if not (isinstance(module, str) and isinstance(name, str)):
                raise TypeError("the name is not a string")
            self._stack.append(_allow_list.resolve(module, name))
        elif opcode == "REDUCE":
            self._call(arguments=self._stack.pop(), function=self._stack.pop())
        elif opcode == "BUILD":
            state = self._stack.pop()
            self._charge_copies(state if isinstance(state, tuple) else (state,))
            _allow_list.set_state(self._stack[-1], state)
            self._nest(self._stack[-1], (state,))
        elif opcode == "LONG4":
            raise FormatError("it holds an integer beyond the limit of 255 bytes")
        elif opcode not in ("PROTO", "FRAME", "STOP"):
            raise FormatError(f"its pickle uses the opcode {opcode}, which checkpoints do not need")

    def _pop_operands(self, opcode: str) -> list[Any]:
        if opcode in _OPERAND_COUNTS:
            return [self._stack.pop() for _ in range(_OPERAND_COUNTS[opcode])][::-1]
        operands, self._stack = self._stack, self._outer_stacks.pop()
        return operands

    def _add_items(self, opcode: str) -> None:
        items = self._pop_operands(opcode)
        target = self._stack[-1]
        if opcode.startswith("APPEND") and isinstance(target, list):
            target.extend(items)
        elif opcode.startswith("SETITEM") and isinstance(target, dict):
            self._charge_hashing(items[::2])
            for key, value in zip(items[::2], items[1::2], strict=True):
                target[key] = value
        elif opcode == "ADDITEMS" and isinstance(target, set):
            self._charge_hashing(items)
            target.update(items)
        else:
            raise TypeError(f"the target is a {type(target).__name__}")
        self._nest(target, items)

    def _call(self, function: Any, arguments: Any) -> None:
        if not (isinstance(function, _allow_list.Function) and isinstance(arguments, tuple)):
            raise TypeError("expected a function and its arguments")
        self._charge_copies(arguments)
        for argument in arguments:
            if isinstance(argument, list):  # the members of a set
                self._charge_hashing(argument)
        result = function.call(*arguments)
        self._stack.append(result)
        self._nest(result, arguments)

    def _push_storage(self) -> None:
        match self._stack.pop() if self._stack else None:
            case (
                str("storage"),
                _allow_list.StorageClass(dtype),
                str(key),
                str(device),
                length,
            ) if is_counts((length,)):
                self._stack.append(self._storage_source(key, dtype, length, device))
            case _:
                raise FormatError("its pickle has a malformed reference to a storage")

    def _nest(self, container: object, items: Iterable[object]) -> None:
        """Record that `container` now holds `items`."""
        depths = self._depths
        depth = 1 + max((depths[id(item)][0] for item in items if id(item) in depths), default=0)
        if depth > MAX_DEPTH:
            raise FormatError(f"it is nested beyond the limit of {MAX_DEPTH} levels")
        if depth > depths.get(id(container), (0,))[0]:
            depths[id(container)] = (depth, container)

    def _charge_copies(self, values: Sequence[Any]) -> None:
        sized = (value for value in values if isinstance(value, (str, bytes, *_CONTAINERS)))
        self._charge(len(values) + sum(map(len, sized)))

    def _charge_hashing(self, keys: Iterable[object]) -> None:
        """A tuple's hash is not cached: it visits every element, through every reference."""
        pending = [key for key in keys if isinstance(key, tuple)]
        while pending:
            key = pending.pop()
            self._charge(len(key))
            pending += [element for element in key if isinstance(element, tuple)]

    def _charge(self, elements: int) -> None:
        self._work_left -= elements
        if self._work_left < 0:
            raise FormatError(
                f"its references expand beyond the limit of {WORK_ALLOWANCE:,} elements plus "
                f"{WORK_PER_BYTE} for each byte of the pickle"
            )
