"""A named graph on a server, with a method for each route.

Keywords that a method does not name go to the server as they are, so each route's options are those
of the API's reference. Every write also takes `if_revision`, and fails if the graph has moved on.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from . import drawing
from .answers import Answer, Record
from .formulas import Variable
from .jobs import Job
from .model import Model
from .progress import Progress, is_watched
from .resource import Resource, read_file, segment
from .transport import Transport
from .wire import as_cases, as_data

Attachment = Literal["inferencer", "optimizer"]

_READS = frozenset(
    ("infer", "map", "sample", "information", "plan", "messages/explain", "optimizer/explain")
)
_PREPARE = {"data": as_data, "cases": as_cases}


def _split_file(fields: dict[str, Any]) -> tuple[Any, dict[str, Any] | None]:
    """The body and the query. Where data or cases are a file, the rest goes in the query."""
    for key, prepare in _PREPARE.items():
        if key not in fields:
            continue
        if isinstance(fields[key], (str, os.PathLike)):
            content, format = read_file(fields.pop(key))
            return content, {"format": format, **fields}
        fields[key] = prepare(fields[key])
    return fields, None


class Graph(Resource):
    """A handle that holds only the name. Get one from `Server.create` or `server[name]`."""

    def __init__(self, transport: Transport, name: str) -> None:
        super().__init__(transport, f"/v1/graphs/{segment(name)}")
        self.name = name

    def _send(
        self, action: str, options: dict[str, Any], method: str = "POST", prefer: str = ""
    ) -> Answer:
        fields = {key: value for key, value in options.items() if value is not None}
        headers = {"Prefer": prefer} if prefer else {}
        if "if_revision" in fields:
            headers["If-Match"] = f'"{fields.pop("if_revision")}"'
        body, query = _split_file(fields)
        writes = action not in _READS
        bar = Progress(action, self.events if writes else None) if is_watched() else None
        try:
            tick = bar.tick if bar else None
            answer: Answer = self.call(
                method, action, body or None, query=query, headers=headers, writes=writes, tick=tick
            )
        finally:
            if bar:
                bar.close()
        return answer

    def _get(self, path: str, **query: Any) -> Answer:
        answer: Answer = self.call("GET", path, query=query)
        return answer

    # Structure and data

    def summary(self) -> Answer:
        """The `revision`, `variables` and `factors`, without their numbers."""
        return self._get("")

    def __getitem__(self, name: str) -> Variable:
        for variable in self.summary().variables:
            if variable.name == name:
                return Variable(name, is_array="count" in variable)
        raise KeyError(name)

    def add(self, model: Model | Mapping[str, Any], **options: Any) -> Answer:
        """One atomic edit. Takes `replace`, `remove`, `data` and `beliefs`."""
        document = model._to_wire() if isinstance(model, Model) else model
        return self._send("factors", {**document, **options})

    def remove(self, *factors: str, **options: Any) -> Answer:
        return self._send("factors", {"remove": factors, **options})

    def clamp(self, data: Any = None, **options: Any) -> Answer:
        """Merges a mapping, a frame or a file into the shared data. Takes `release`, `beliefs`."""
        return self._send("clamp", {"data": data, **options})

    def release(self, *references: Any, **options: Any) -> Answer:
        return self._send("clamp", {"release": references, **options})

    def append(self, count: Mapping[Any, int], data: Any = None, **options: Any) -> Answer:
        """Grows arrays to these lengths. Takes `each`, `beliefs` and `keep`."""
        return self._send("append", {"count": count, "data": data, **options})

    def export(self, format: str = "json") -> Any:
        """A document that `Server.create` takes, or the text of a bif, uai, g2o or dot file."""
        target = f"{self._path}/export?format={segment(format)}"
        reply = self._transport.send("GET", target, None, {"Accept": "application/json"})
        return reply.parse() if reply.is_json else str(reply.content, "utf-8")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Exports in the format that the file's extension names."""
        exported = self.export(Path(path).suffix[1:].lower())
        text = exported if isinstance(exported, str) else json.dumps(exported)
        Path(path).write_text(text, encoding="utf-8")

    def delete(self, **options: Any) -> None:
        self._send("", options, "DELETE")

    # Inference

    def infer(self, data: Any = None, **options: Any) -> Answer:
        """Answers under private data. Takes `beliefs`, `cases`, `packed`, `method` and more."""
        if options.get("cases") is not None and is_watched():  # only a job counts cases done
            job = self.submit("infer", data=data, **options)
            try:
                answer: Answer = job.result()
            finally:
                job.cancel()
            return answer
        return self._send("infer", {"data": data, **options})

    def beliefs(self, *references: Any, **options: Any) -> Answer:
        """Marginals under the shared data: of these references, or of every variable."""
        return self._get("beliefs", variables=references or None, **options)

    def free_energy(self, **options: Any) -> Answer:
        return self._get("free-energy", **options)

    def map(self, data: Any = None, **options: Any) -> Answer:
        """The best joint `assignment`, and its `energy`."""
        return self._send("map", {"data": data, **options})

    def sample(self, data: Any = None, **options: Any) -> Answer:
        """Joint draws."""
        return self._send("sample", {"data": data, **options})

    def information(self, about: Any, candidates: Any = None, **options: Any) -> Answer:
        """The `gain` in nats from observing each candidate, and the `best`."""
        return self._send("information", {"about": about, "candidates": candidates, **options})

    def plan(self, data: Any = None, **options: Any) -> Answer:
        """How inference would go, and at what cost."""
        return self._send("plan", {"data": data, **options})

    # Message passing by hand

    def step(self, sweeps: int | None = None, **options: Any) -> Answer:
        return self._send("step", {"sweeps": sweeps, **options})

    def messages(self, **options: Any) -> Answer:
        return self._get("messages", **options)

    def set_messages(self, messages: Any, **options: Any) -> Answer:
        return self._send("messages", {"messages": messages, **options}, "PUT")

    # Learning

    def train(self, **options: Any) -> Answer:
        """Steps until converged. Takes `steps`, `cases`, `learn`, `restarts` and more."""
        return self._send("train", options)

    def optimise(self, steps: int | None = None, **options: Any) -> Answer:
        return self._send("optimise", {"steps": steps, **options})

    def gradient(self, **options: Any) -> Answer:
        return self._get("gradient", **options)

    def parameters(self) -> Record:
        values: Record = self._get("parameters").parameters
        return values

    def set_parameters(self, values: Mapping[Any, Any], **options: Any) -> Answer:
        return self._send("parameters", {"parameters": values, **options}, "PUT")

    # Graphs over graphs

    def attach(self, kind: Attachment, graph: Graph | str, **options: Any) -> Answer:
        """Attaches a copy of another graph as this one's "inferencer" or "optimizer"."""
        return self._send(kind, {"graph": graph, **options}, "PUT")

    def detach(self, kind: Attachment, **options: Any) -> Answer:
        return self._send(kind, options, "DELETE")

    def teach(self, graphs: Any, **options: Any) -> Answer:
        """Trains this graph as an Inferencer for those."""
        return self._send("teach", {"graphs": graphs, **options})

    def explain_marginal(self, variable: Any, marginal: Any, **options: Any) -> Answer:
        """The message that would give the variable that marginal."""
        return self._send(
            "messages/explain", {"variable": variable, "marginal": marginal, **options}
        )

    def explain_update(self, update: Mapping[Any, Any]) -> Answer:
        """The parameters from which one step would make that update."""
        return self._send("optimizer/explain", {"update": update})

    # Activity

    def submit(self, action: str, **options: Any) -> Job:
        """Starts "train", "infer" or any other POST as a job."""
        return self.job(self._send(action, options, prefer="respond-async").id)

    def job(self, id: str) -> Job:
        return Job(self._transport, f"{self._path}/jobs/{segment(id)}")

    def jobs(self) -> list[Record]:
        return list(self._get("jobs").jobs)

    def history(self, **options: Any) -> list[Record]:
        return list(self._get("history", **options).history)

    def events(self, after: str | None = None) -> Iterator[dict[str, Any]]:
        """Revisions, sweeps and steps as they happen, each with its `event` type and `id`.

        The first is the current revision, unless the stream can resume `after` that id.
        """
        headers = {"Last-Event-ID": after} if after else {}
        with self._transport.stream(f"{self._path}/events", headers) as lines:
            fields: dict[str, str] = {}
            for line in lines:
                key, _, value = line.decode().rstrip("\r\n").partition(": ")
                if key == "data":
                    yield {**fields, **json.loads(value)}
                elif key in ("id", "event"):
                    fields[key] = value

    def _to_wire(self) -> str:
        return self.name

    def _repr_svg_(self) -> str:
        return drawing.draw(self.summary())

    def __repr__(self) -> str:
        return f"<Graph {self.name!r} at {self._transport.url}>"
