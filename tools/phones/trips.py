"""How often the statements of a GLSL kernel run, once a driver has unrolled some of its loops."""

import re
from dataclasses import dataclass, field

LOOP = re.compile(r"for \(int (\w+) = 0; \1 < (?:opaque\()?(\d+)")


@dataclass(eq=False)
class Block:
    trips: int = 1
    statements: int = 0
    loops: "list[Block]" = field(default_factory=list)
    is_unrolled: bool = False

    def size(self) -> int:
        """In the driver's code."""
        inner = self.statements + sum(loop.size() for loop in self.loops)
        return inner * self.trips if self.is_unrolled else inner

    def executed(self) -> int:
        return self.trips * (self.statements + sum(loop.executed() for loop in self.loops))

    def rolled(self) -> "list[Block]":
        """The loops within it that are still loops."""
        inner = [each for loop in self.loops for each in loop.rolled()]
        return inner + [loop for loop in self.loops if not loop.is_unrolled]


def _parse(source: str) -> Block:
    """Kiln writes one statement to a line."""
    whole = Block()
    enclosing = [whole]
    for line in source[source.index("void main(") :].splitlines()[1:]:
        text = line.strip()
        if text.startswith("}"):
            enclosing.pop()
        if not enclosing:
            break
        if loop := LOOP.match(text):
            enclosing[-1].loops.append(Block(int(loop[2])))
            enclosing.append(enclosing[-1].loops[-1])
        elif text.endswith("{"):
            enclosing.append(enclosing[-1])
        elif text.endswith(";"):
            enclosing[-1].statements += 1
    return whole


def mean_trips(source: str, loops_left: int) -> float:
    """Over the statements of the driver's code, taking every branch.

    A driver tells only how many loops are left. It is taken to unroll the smallest inner ones.
    """
    whole = _parse(source)
    while len(rolled := whole.rolled()) > loops_left:
        innermost = [loop for loop in rolled if not loop.rolled()]
        min(innermost, key=lambda loop: loop.size() * loop.trips).is_unrolled = True
    return whole.executed() / max(whole.size(), 1)
