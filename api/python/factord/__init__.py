"""The client for factord, an inference server for factor graphs.

>>> model = factord.Model()
>>> rain = model.discrete("rain", ["yes", "no"])
>>> wet = model.discrete("wet", ["yes", "no"])
>>> model.prior(rain, probs=[0.2, 0.8])
>>> model.table(wet, given=rain, probs=[[0.9, 0.1], [0.2, 0.8]])
>>> graph = factord.connect().create("lawn", model)
>>> graph.infer({wet: "yes"})[rain].probs
"""

from .answers import Answer, Belief, Record
from .errors import (
    Busy,
    Cancelled,
    Collapse,
    Error,
    Exists,
    Forbidden,
    ImpossibleData,
    Invalid,
    Malformed,
    NotFound,
    Overloaded,
    Polarity,
    StaleRevision,
    Storage,
    TooExpensive,
    TooLarge,
    Unauthorised,
    Underdetermined,
    Unreachable,
)
from .formulas import (
    Formula,
    Variable,
    by_state,
    cos,
    each,
    exp,
    formula,
    function,
    likelihood,
    log,
    logistic,
    normcdf,
    sin,
    sqrt,
    tanh,
)
from .graph import Graph
from .jobs import Job
from .local import LocalServer, start
from .model import Model
from .open_models import (
    cap,
    compose,
    copy,
    cup,
    identity,
    marginalise,
    part,
    permute,
    repeat,
    reveal,
    tensor,
)
from .server import Server, connect

__all__ = [
    "Answer", "Belief", "Busy", "Cancelled", "Collapse", "Error", "Exists", "Forbidden", "Formula",
    "Graph", "ImpossibleData", "Invalid", "Job", "LocalServer", "Malformed", "Model", "NotFound",
    "Overloaded", "Polarity", "Record", "Server", "StaleRevision", "Storage", "TooExpensive",
    "TooLarge", "Unauthorised", "Underdetermined", "Unreachable", "Variable", "by_state", "cap",
    "compose", "connect", "copy", "cos", "cup", "each", "exp", "formula", "function", "identity",
    "likelihood", "log", "logistic", "marginalise", "normcdf", "part", "permute", "repeat",
    "reveal", "sin", "sqrt", "start", "tanh", "tensor",
]  # fmt: skip
