"""A pickle machine that imports and calls nothing.

The standard unpickler cannot serve: a few bytes make it allocate gigabytes for its memo, or overflow the
C stack while hashing a key. Here every length is checked before use, and memory follows the input's size.
"""

from __future__ import annotations

import codecs
import gc
import pickle as op
import struct
import warnings
from collections.abc import Callable, Iterator
from itertools import chain, count, repeat
from typing import Any, NamedTuple

from ckptcheck.formats.pickles.graph import NO_STATE, Call, Global, OldText, Persistent
from ckptcheck.formats.pickles.tensor_shortcut import TensorShortcut

MAX_PICKLE_BYTES = 256 << 20
MAX_INSTRUCTIONS = 30_000_000
MAX_MEMO_ENTRIES = 5_000_000
MAX_STACK_ENTRIES = 1_000_000
MAX_KEY_PARTS = 64
MAX_INTEGER_BYTES = 1024

_BATCH = 1 << 16
_U32 = struct.Struct("<I").unpack_from
_DAMAGE = (IndexError, KeyError, ValueError, TypeError, AttributeError, OverflowError, struct.error)


class Pickle(NamedTuple):
    root: Any
    end: int
    protocol: int
    globals: tuple[Global, ...]
    # Every call but the plain rebuilding of tensors and dicts.
    calls: list[Call]
    persistent: list[Persistent]


class BadPickle(Exception):
    """`partial` holds what came before the damage, which a real load would already have run."""

    def __init__(self, damage: str, partial: Pickle, truncated: bool) -> None:
        super().__init__(damage)
        self.partial = partial
        self.truncated = truncated


class HugePickle(BadPickle):
    def __init__(self, what: str, limit: int, partial: Pickle) -> None:
        super().__init__(what, partial, truncated=False)
        self.limit = limit


class _Truncated(Exception):
    pass


def parse(data: bytes, start: int = 0) -> Pickle:
    machine = _Machine(data, start)
    collecting = gc.isenabled()
    # Nothing made here is garbage, and looking for some would double the time.
    gc.disable()
    try:
        return machine.result(machine.run())
    except _Truncated:
        raise BadPickle("it ends early", machine.result(None), truncated=True) from None
    except _DAMAGE as error:
        truncated = machine.position + 8 > len(data)
        cause = str(error) if type(error) is ValueError else "an instruction cannot be carried out"
        damage = "it ends early" if truncated else f"{cause} near byte {machine.position}"
        raise BadPickle(damage, machine.result(None), truncated) from None
    finally:
        if collecting:
            gc.enable()


class _Machine:
    def __init__(self, data: bytes, start: int) -> None:
        self.data = data
        self.position = start
        self.protocol = 0
        self.stack: list[Any] = []
        self.marks: list[int] = []
        # Picklers fill the slots in order. From the first that is not, new ones are kept by number.
        self.memo: list[Any] = []
        self.scattered: dict[int, Any] = {}
        self.globals: dict[tuple[str, str], Global] = {}
        self.routine: set[Global] = set()
        self.calls: list[Call] = []
        self.persistent: list[Persistent] = []
        self.shortcut = TensorShortcut(self.memo, self.routine, self.persistent)

    def result(self, root: Any) -> Pickle:
        found = tuple(self.globals.values())
        return Pickle(root, self.position, self.protocol, found, self.calls, self.persistent)

    def run(self) -> Any:  # noqa: C901
        """The instructions that make up a tensor are inline, commonest first; the rest are in `_STEPS`."""
        data, at, stack, marks, memo = self.data, self.position, self.stack, self.marks, self.memo
        push, routine, scattered, take_tensor = stack.append, self.routine, self.scattered, self.shortcut.take
        try:
            for _ in chain.from_iterable(self.turns()):
                code = data[at]
                if code == 0x72:  # LONG_BINPUT
                    slot = _U32(data, at + 1)[0]
                    if slot == len(memo) and not scattered:
                        memo.append(stack[-1])
                    else:
                        self.remember(slot)
                    at += 5
                elif code in (0x68, 0x6A):  # BINGET, LONG_BINGET
                    slot = data[at + 1] if code == 0x68 else _U32(data, at + 1)[0]
                    value = memo[slot] if slot < len(memo) else scattered[slot]
                    is_routine = type(value) is Global and value in routine
                    if is_routine and not scattered and (taken := take_tensor(data, at)):
                        value, at = taken
                    else:
                        at += 2 if code == 0x68 else 5
                    push(value)
                elif code == 0x4B:  # BININT1
                    push(data[at + 1])
                    at += 2
                elif code == 0x28:  # MARK
                    marks.append(len(stack))
                    at += 1
                elif code == 0x74:  # TUPLE
                    mark = marks.pop()
                    stack[mark:] = (tuple(stack[mark:]),)
                    at += 1
                elif code == 0x52:  # REDUCE
                    arguments = stack.pop()
                    function = stack[-1]
                    if type(arguments) is not tuple or type(function) not in _CALLABLE:
                        raise TypeError
                    stack[-1] = call = Call(function, arguments)
                    if function not in routine:
                        self.calls.append(call)
                    at += 1
                elif code == 0x58:  # BINUNICODE
                    begin = at + 5
                    at = begin + _U32(data, at + 1)[0]
                    if at > len(data):
                        raise _Truncated
                    push(data[begin:at].decode("utf-8", "surrogatepass"))
                elif code == 0x86:  # TUPLE2
                    last = stack.pop()
                    stack[-1] = (stack[-1], last)
                    at += 1
                elif code == 0x2E:  # STOP
                    at += 1
                    return stack.pop()
                elif code in _CONSTANTS:
                    push(_CONSTANTS[code])
                    at += 1
                elif code in _STEPS:
                    self.position = at + 1
                    _STEPS[code](self)
                    at = self.position
                else:
                    raise ValueError(f"there is no instruction 0x{code:02x}")
        finally:
            self.position = at

    def turns(self) -> Iterator[Iterator[None]]:
        """One for each instruction, in batches, between which the limits are checked."""
        for done in count(0, _BATCH):
            for what, size, limit in (
                ("instructions in a pickle", done, MAX_INSTRUCTIONS),
                ("objects in a pickle's memo", len(self.memo) + len(self.scattered), MAX_MEMO_ENTRIES),
                ("objects on a pickle's stack", len(self.stack) + len(self.marks), MAX_STACK_ENTRIES),
            ):
                if size > limit:
                    raise HugePickle(what, limit, self.result(None))
            yield repeat(None, _BATCH)

    def take(self, length: int) -> bytes:
        if length < 0:
            raise ValueError("a length is negative")
        if self.position + length > len(self.data):
            raise _Truncated
        self.position += length
        return self.data[self.position - length : self.position]

    def number(self, width: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(width), "little", signed=signed)

    def counted(self, width: int) -> bytes:
        return self.take(self.number(width))

    def line(self) -> bytes:
        end = self.data.find(b"\n", self.position)
        if end < 0:
            raise _Truncated
        # Python 2 on Windows wrote its text pickles with CRLF.
        return self.take(end + 1 - self.position)[:-1].removesuffix(b"\r")

    def since_mark(self) -> list[Any]:
        mark = self.marks.pop()
        items = self.stack[mark:]
        del self.stack[mark:]
        return items

    def last(self, number: int) -> list[Any]:
        return [self.stack.pop() for _ in range(number)][::-1]

    def named(self, module: Any, name: Any) -> Global:
        if not isinstance(module, str) or not isinstance(name, str):
            raise ValueError("a name to import is computed")
        found = self.globals.get((module, name))
        if found is None:
            found = self.globals[module, name] = Global(module, name)
            if found.dotted in _ROUTINE:
                self.routine.add(found)
        return found

    def call(self, function: Any, arguments: Any, keywords: Any = None, *, creates: bool = False) -> Call:
        if type(arguments) is not tuple or type(function) not in _CALLABLE:
            raise TypeError
        call = Call(function, arguments, creates)
        call.keywords = keywords
        self.calls.append(call)
        return call

    def refer(self, identifier: Any) -> Persistent:
        reference = Persistent(identifier if type(identifier) is tuple else (identifier,))
        self.persistent.append(reference)
        return reference

    def remember(self, index: int) -> None:
        if 0 <= index < len(self.memo):
            self.shortcut.forget()
            self.memo[index] = self.stack[-1]
        elif index == len(self.memo) and not self.scattered:
            self.memo.append(self.stack[-1])
        else:
            self.scattered[index] = self.stack[-1]

    def recall(self, index: int) -> Any:
        return self.memo[index] if 0 <= index < len(self.memo) else self.scattered[index]

    def append(self, items: list[Any]) -> None:
        owner = self.stack[-1]
        if type(owner) is not Call:
            list.extend(owner, items)
        elif owner.items is None:
            owner.items = items
        else:
            owner.items.extend(items)

    def assign(self, items: list[Any]) -> None:
        owner = self.stack[-1]
        if type(owner) is not Call:
            dict.update(owner, _pairs(items))
        elif owner.entries is None:
            owner.entries = dict(_pairs(items))
        else:
            owner.entries.update(_pairs(items))

    def build(self) -> None:
        state = self.stack.pop()
        owner = self.stack[-1]
        if type(owner) is not Call or owner.state is not NO_STATE:
            raise ValueError("it sets attributes in a way that no pickler does")
        owner.state = state

    def drop(self) -> None:
        (self.marks if self.marks and self.marks[-1] == len(self.stack) else self.stack).pop()

    def set_protocol(self) -> None:
        self.protocol = self.number(1)
        if self.protocol > 5:
            raise ValueError(f"it claims protocol {self.protocol}")


def _pairs(items: list[Any]) -> zip[tuple[Any, Any]]:
    return zip(_keys(items[::2]), items[1::2], strict=True)


def _keys(keys: list[Any]) -> list[Any]:
    """Hashing a tuple visits all of it, with no guard against depth or repetition."""
    for key in keys:
        if type(key) is tuple:
            parts = [key]
            for part in parts:
                if type(part) is tuple:
                    parts.extend(part[: MAX_KEY_PARTS + 1])
                if len(parts) > MAX_KEY_PARTS:
                    raise ValueError(f"a key is past the limit of {MAX_KEY_PARTS} parts")
    return keys


def _unescaped(raw: bytes) -> bytes:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About escapes that pickle itself lets pass.
        return codecs.escape_decode(raw)[0]


def _integer(raw: bytes) -> int:
    if len(raw) > MAX_INTEGER_BYTES:
        raise ValueError(f"an integer is past the limit of {MAX_INTEGER_BYTES} bytes")
    return int.from_bytes(raw, "little", signed=True)


def _decimal(line: bytes) -> int:
    return line == b"01" if line in (b"00", b"01") else int(line.removesuffix(b"L")[:MAX_INTEGER_BYTES])


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogatepass")


def _old_instance(machine: _Machine) -> Call:
    function, *arguments = machine.since_mark()
    return machine.call(function, tuple(arguments), creates=not arguments)


def _old_named_instance(machine: _Machine) -> Call:
    function = machine.named(_text(machine.line()), _text(machine.line()))
    arguments = tuple(machine.since_mark())
    return machine.call(function, arguments, creates=not arguments)


def _pushing(make: Callable[[_Machine], Any]) -> Callable[[_Machine], object]:
    return lambda machine: machine.stack.append(make(machine))


_CALLABLE = (Global, Call, Persistent)
_ROUTINE = ("torch._utils._rebuild_tensor_v2", "collections.OrderedDict")
_CONSTANTS: dict[int, Any] = {
    op.NONE[0]: None,
    op.NEWTRUE[0]: True,
    op.NEWFALSE[0]: False,
    op.EMPTY_TUPLE[0]: (),
}

_MAKERS: dict[bytes, Callable[[_Machine], Any]] = {
    op.INT: lambda m: _decimal(m.line()),
    op.LONG: lambda m: _decimal(m.line()),
    op.BININT: lambda m: m.number(4, signed=True),
    op.BININT2: lambda m: m.number(2),
    op.LONG1: lambda m: _integer(m.counted(1)),
    op.LONG4: lambda m: _integer(m.counted(4)),
    op.FLOAT: lambda m: float(m.line()),
    op.BINFLOAT: lambda m: struct.unpack(">d", m.take(8))[0],
    op.STRING: lambda m: OldText.of(_unescaped(m.line()[1:-1])),
    op.BINSTRING: lambda m: OldText.of(m.counted(4)),
    op.SHORT_BINSTRING: lambda m: OldText.of(m.counted(1)),
    op.UNICODE: lambda m: m.line().decode("raw-unicode-escape"),
    op.SHORT_BINUNICODE: lambda m: _text(m.counted(1)),
    op.BINUNICODE8: lambda m: _text(m.counted(8)),
    op.SHORT_BINBYTES: lambda m: m.counted(1),
    op.BINBYTES: lambda m: m.counted(4),
    op.BINBYTES8: lambda m: m.counted(8),
    op.BYTEARRAY8: lambda m: bytearray(m.counted(8)),
    op.EMPTY_LIST: lambda m: [],
    op.EMPTY_DICT: lambda m: {},
    op.EMPTY_SET: lambda m: set(),
    op.LIST: lambda m: m.since_mark(),
    op.DICT: lambda m: dict(_pairs(m.since_mark())),
    op.FROZENSET: lambda m: frozenset(_keys(m.since_mark())),
    op.TUPLE1: lambda m: (m.stack.pop(),),
    op.TUPLE3: lambda m: tuple(m.last(3)),
    op.DUP: lambda m: m.stack[-1],
    op.GET: lambda m: m.recall(_decimal(m.line())),
    op.GLOBAL: lambda m: m.named(_text(m.line()), _text(m.line())),
    op.STACK_GLOBAL: lambda m: m.named(*m.last(2)),
    op.NEWOBJ: lambda m: m.call(*m.last(2), creates=True),
    op.NEWOBJ_EX: lambda m: m.call(*m.last(3), creates=True),
    op.OBJ: _old_instance,
    op.INST: _old_named_instance,
    op.BINPERSID: lambda m: m.refer(m.stack.pop()),
    op.PERSID: lambda m: m.refer(_text(m.line())),
}

_ACTIONS: dict[bytes, Callable[[_Machine], object]] = {
    op.PROTO: _Machine.set_protocol,
    op.FRAME: lambda m: m.take(8),
    op.PUT: lambda m: m.remember(_decimal(m.line())),
    op.BINPUT: lambda m: m.remember(m.number(1)),
    op.MEMOIZE: lambda m: m.remember(len(m.memo) + len(m.scattered)),
    op.APPEND: lambda m: m.append(m.last(1)),
    op.APPENDS: lambda m: m.append(m.since_mark()),
    op.SETITEM: lambda m: m.assign(m.last(2)),
    op.SETITEMS: lambda m: m.assign(m.since_mark()),
    op.ADDITEMS: lambda m: set.update(m.stack[m.marks[-1] - 1], _keys(m.since_mark())),
    op.BUILD: _Machine.build,
    op.POP: _Machine.drop,
    op.POP_MARK: _Machine.since_mark,
}

_STEPS = {code[0]: _pushing(make) for code, make in _MAKERS.items()} | {c[0]: a for c, a in _ACTIONS.items()}
