"""Pose graphs replayed one pose at a time, reading the newest belief after each."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from bench import Bench, Result, Row
from engine import engine_pipe
from harness import Server
from poses_rows import Array, PoseGraph, gtsam_edge, gtsam_pose

CHECKS = 10  # points on the way at which each contender is compared with its own batch optimum

# In the newest pose's standard deviations. The peer is allowed more than we allow ourselves.
OUR_TOLERANCE, PEER_TOLERANCE = 0.01, 0.1


@dataclass(frozen=True)
class Settings:
    """Of iSAM2: the fastest that were found to stay within the tolerance."""

    factorisation: str
    threshold: float
    skip: int


@dataclass(frozen=True)
class Replay:
    seconds: float
    error: float  # the most, over the checks


def arrivals(graph: PoseGraph) -> Iterator[tuple[int, Any]]:
    """Each pose but the first, with the edges that it completes."""
    newest = graph.ends.max(axis=1)
    return ((pose, np.flatnonzero(newest == pose)) for pose in range(1, len(graph.start)))


def is_checked(graph: PoseGraph, pose: int) -> bool:
    return (len(graph.start) - 1 - pose) % (len(graph.start) // CHECKS + 1) == 0


def distance(mean: Any, optimum: Any, cov: Array) -> float:
    """Between two of GTSAM's poses, given a covariance in its coordinates."""
    step = optimum.localCoordinates(mean)
    return float(np.sqrt(step @ np.linalg.solve(cov, step)))


def model(graph: PoseGraph, count: int) -> dict[str, Any]:
    """The first poses, with all the edges among them."""
    edges = np.flatnonzero(graph.ends.max(axis=1) < count)
    between = {
        "given": {"var": "pose", "index": graph.ends[edges, 0]},
        "of": {"var": "pose", "index": graph.ends[edges, 1]},
        "mean": {"each": graph.means[edges]},
        "precision": {"each": graph.information[edges]},
    }
    return {
        "variables": [
            {"name": "pose", "type": "pose3" if graph.spatial else "pose2", "count": count}
        ],
        "factors": [{"name": "edges", "type": "between", **between}],
        "data": {"pose[0]": graph.start[0]},
    }


def growth(graph: PoseGraph, pose: int, edges: Any) -> dict[str, Any]:
    rows = {
        "given": graph.ends[edges, 0],
        "of": graph.ends[edges, 1],
        "mean": graph.means[edges],
        "precision": graph.information[edges],
    }
    return {"count": {"pose": pose + 1}, "each": {"edges": rows}}


def our_error(bench: Bench, graph: PoseGraph, pose: int, mean: Array) -> float:
    """Against a solve from scratch."""
    batch = bench.client.create(model(graph, pose + 1))
    belief = batch.post("infer", {"beliefs": ["pose[-1]"]})["beliefs"]["pose[-1]"]
    batch.delete()
    optimum = gtsam_pose(np.array(belief["mean"]))
    return distance(gtsam_pose(mean), optimum, graph.as_gtsam(np.array(belief["cov"]), 2))


def in_engine(bench: Bench, graph: PoseGraph) -> Replay:
    ask, size = engine_pipe(bench), graph.start.shape[1]
    ask(model(graph, 1), 0)
    replies = {
        pose: ask({"append": growth(graph, pose, edges)}, 2 + size + graph.information[0].size)
        for pose, edges in arrivals(graph)
    }
    errors = [
        our_error(bench, graph, pose, reply[2 : 2 + size])
        for pose, reply in replies.items()
        if is_checked(graph, pose)
    ]
    return Replay(sum(reply[0] for reply in replies.values()), max(errors))


def over_http(bench: Bench, graph: PoseGraph) -> float:
    """Nothing goes to disk, as nothing does in the peer."""
    served = bench.enter_context(Server("--in-memory", "--quiet")).client().create(model(graph, 1))
    bodies = [{**growth(graph, *new), "beliefs": ["pose[-1]"]} for new in arrivals(graph)]
    begun = time.perf_counter()
    for body in bodies:
        served.post("append", body)
    return time.perf_counter() - begun


def by_isam2(graph: PoseGraph, settings: Settings) -> Replay:
    """Only the time inside its calls counts: the update, the newest pose, and its covariance."""
    import gtsam

    parameters = gtsam.ISAM2Params()
    parameters.setFactorization(settings.factorisation)
    parameters.setRelinearizeThreshold(settings.threshold)
    parameters.relinearizeSkip = settings.skip
    parameters.enablePartialRelinearizationCheck = True
    isam, factors, start = gtsam.ISAM2(parameters), gtsam.NonlinearFactorGraph(), gtsam.Values()
    estimate = isam.calculateEstimatePose3 if graph.spatial else isam.calculateEstimatePose2
    newest, seconds, checked = gtsam_pose(graph.start[0]), 0.0, []
    factors.add(graph.gtsam_prior())
    start.insert(0, newest)
    for pose, edges in arrivals(graph):
        for edge in edges:
            factors.add(gtsam_edge(graph, edge))
            if graph.ends[edge].tolist() == [pose - 1, pose] and not start.exists(pose):
                start.insert(pose, newest.compose(gtsam_pose(graph.means[edge])))
        begun = time.perf_counter()
        isam.update(factors, start)
        newest = estimate(pose)
        cov = isam.marginalCovariance(pose)
        seconds += time.perf_counter() - begun
        factors, start = gtsam.NonlinearFactorGraph(), gtsam.Values()
        if is_checked(graph, pose):
            so_far = gtsam.NonlinearFactorGraph(isam.getFactorsUnsafe())
            checked.append((pose, newest, cov, so_far, isam.getLinearizationPoint()))
    errors = []
    for pose, mean, cov, so_far, near in checked:
        optimum = gtsam.GaussNewtonOptimizer(so_far, near).optimize()
        errors.append(
            distance(mean, (optimum.atPose3 if graph.spatial else optimum.atPose2)(pose), cov)
        )
    return Replay(seconds, max(errors))


def replay(file: str, settings: Settings, bench: Bench) -> Result:
    graph = PoseGraph.read(bench.data(f"g2o/{file}"))
    ours, theirs = in_engine(bench, graph), by_isam2(graph, settings)
    errors = f"{ours.error:.2g} and {theirs.error:.2g} standard deviations from the optimum"
    if not (ours.error <= OUR_TOLERANCE and theirs.error <= PEER_TOLERANCE):
        raise AssertionError(f"we and iSAM2 are {errors}")
    note = f"{over_http(bench, graph):.2f} s over HTTP; at most {errors}"
    return Result(ours.seconds, theirs.seconds, "GTSAM iSAM2", note=note)


def replay_row(file: str, settings: Settings) -> Row:
    name = file.split(".", maxsplit=1)[0]
    work = f"All of {name}, a pose at a time with its covariance, engine"
    return Row(f"replay/{name}", work, 2, partial(replay, file, settings))


ROWS = [
    replay_row("manhattan.g2o", Settings("QR", 0.1, 10)),  # its Cholesky fails on this graph
    replay_row("intel.g2o", Settings("CHOLESKY", 0.1, 100)),
    replay_row("sphere2500.g2o.gz", Settings("CHOLESKY", 0.1, 100)),
]
