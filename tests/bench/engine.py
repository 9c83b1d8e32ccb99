"""The other end of engine.c's pipes."""

from __future__ import annotations

import struct
import subprocess
from collections.abc import Callable
from typing import Any

import numpy as np
from bench import Bench
from harness import encode
from numpy.typing import NDArray


def engine_pipe(bench: Bench) -> Callable[[Any, int], NDArray[np.float64]]:
    """Sends engine.c a document, and reads so many numbers."""
    pipe = subprocess.PIPE
    engine = bench.enter_context(subprocess.Popen(bench.program("engine"), stdin=pipe, stdout=pipe))

    def ask(document: Any, count: int) -> NDArray[np.float64]:
        assert engine.stdin
        assert engine.stdout
        text, *arrays = encode(document)[0]
        text = bytes(text) + b" " * (-len(text) % 8)  # so that the arrays are aligned
        lengths = struct.pack("=QQ", len(text), len(text) + sum(map(len, arrays)))
        engine.stdin.writelines([lengths, text, *arrays])
        engine.stdin.flush()
        return np.frombuffer(engine.stdout.read(8 * count))

    return ask
