"""Pose graphs, from their files' own starts to the optimum."""

from __future__ import annotations

import gzip
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bench import Bench, Result, Row, SelfTimed, Skip, time_rounds
from numpy.typing import NDArray

TOLERANCE = 1e-6  # on the relative gain of a step: Ceres's default, which all are given

Array = NDArray[np.float64]
Solver = Callable[[None], SelfTimed]  # gives half the misfit


@dataclass(frozen=True)
class PoseGraph:
    text: bytes
    start: Array
    ends: NDArray[np.int64]
    means: Array
    information: Array

    @property
    def spatial(self) -> bool:
        return bool(self.start.shape[1] == 7)

    def as_gtsam(self, matrix: Array, scale: float) -> Array:
        """In space, GTSAM has the rotation first, and in whole angles: so a covariance's is scaled
        by 2, and a precision's by a half."""
        order, scales = [3, 4, 5, 0, 1, 2], np.repeat([scale, 1], 3)
        return matrix[np.ix_(order, order)] * np.outer(scales, scales) if self.spatial else matrix

    def gtsam_prior(self) -> Any:
        import gtsam

        noise = gtsam.noiseModel.Isotropic.Sigma(len(self.information[0]), 1e-3)
        prior = gtsam.PriorFactorPose3 if self.spatial else gtsam.PriorFactorPose2
        return prior(0, gtsam_pose(self.start[0]), noise)

    @staticmethod
    def read(path: Path) -> PoseGraph:
        """A file with no vertices is given those of its odometry, which every solver then has."""
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        lines = [line.split() for line in text.splitlines()]
        edges, vertices = (
            np.array([line[1:] for line in lines if line and line[0].startswith(tag)], dtype=float)
            for tag in (b"EDGE", b"VERTEX")
        )
        size, dimension = (7, 6) if b"SE3" in text[:20] else (3, 3)
        ends, means = edges[:, :2].astype(np.int64), edges[:, 2 : 2 + size]
        information = np.zeros((len(edges), dimension, dimension))
        rows, columns = np.triu_indices(dimension)
        information[:, rows, columns] = information[:, columns, rows] = edges[:, 2 + size :]
        if size == 7:
            for poses in (means, vertices[:, 1:]):
                poses[:, 3:] /= np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
        if len(vertices):
            return PoseGraph(text, vertices[:, 1:], ends, means, information)
        start = planar_odometry(ends, means)
        head = "".join(f"VERTEX_SE2 {i} {x} {y} {a}\n" for i, (x, y, a) in enumerate(start))
        return PoseGraph(head.encode() + text, start, ends, means, information)


def planar_odometry(ends: NDArray[np.int64], means: Array) -> Array:
    steps = np.zeros((ends.max(), 3))
    consecutive = ends[:, 1] == ends[:, 0] + 1
    steps[ends[consecutive, 0]] = means[consecutive]
    angles = np.append(0, np.cumsum(steps[:, 2]))
    places = np.append(0, np.cumsum((steps[:, 0] + 1j * steps[:, 1]) * np.exp(1j * angles[:-1])))
    return np.column_stack([places.real, places.imag, angles])


def over_http(bench: Bench, graph: PoseGraph) -> Solver:
    served = bench.client.create(graph.text, query="format=g2o")
    normaliser = -np.linalg.slogdet(graph.information / (2 * np.pi))[1].sum() / 2

    def solve(_: None) -> SelfTimed:
        begun = time.perf_counter()
        answer = served.post("map", {"tolerance": TOLERANCE}, binary=True)
        return SelfTimed(time.perf_counter() - begun, answer["energy"] - normaliser)

    return solve


def ceres_program(bench: Bench) -> Path:
    program, source = bench.program("ceres_peer"), Path(__file__).with_name("ceres_peer.cc")
    if not Path("/usr/include/ceres").is_dir():
        raise Skip("needs Ceres (Debian: libceres-dev)")
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        flags = ["-std=c++17", "-O3", "-DNDEBUG", "-I/usr/include/eigen3", "-lceres", "-lglog"]
        subprocess.run(["c++", source, "-o", program, *flags], check=True)
    return program


def ceres(program: Path, graph: PoseGraph, threads: int) -> Solver:
    """With a trust region so wide that it is Gauss-Newton, which is its fastest here."""
    roots = np.linalg.cholesky(graph.information).transpose(0, 2, 1).reshape(len(graph.ends), -1)
    numbers = graph.start.tobytes() + np.hstack([graph.ends, graph.means, roots]).tobytes()
    arguments = [program, graph.start.shape[1], len(graph.start), len(graph.ends), threads, 1e12]
    env = {**os.environ, "OMP_THREAD_LIMIT": "1", "OPENBLAS_NUM_THREADS": str(threads)}

    def solve(_: None) -> SelfTimed:
        reply = subprocess.check_output([str(word) for word in arguments], input=numbers, env=env)
        return SelfTimed(*map(float, reply.split()))

    return solve


def gtsam_pose(pose: Array) -> Any:
    import gtsam

    if len(pose) == 3:
        return gtsam.Pose2(*pose)
    return gtsam.Pose3(gtsam.Rot3.Quaternion(pose[6], *pose[3:6]), pose[:3])


def gtsam_edge(graph: PoseGraph, edge: int) -> Any:
    import gtsam

    noise = gtsam.noiseModel.Gaussian.Information(graph.as_gtsam(graph.information[edge], 0.5))
    between = gtsam.BetweenFactorPose3 if graph.spatial else gtsam.BetweenFactorPose2
    return between(*graph.ends[edge].tolist(), gtsam_pose(graph.means[edge]), noise)


def gtsam_peer(graph: PoseGraph) -> Solver:
    """Gauss-Newton."""
    import gtsam

    factors, start = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for edge in range(len(graph.ends)):
        factors.add(gtsam_edge(graph, edge))
    factors.add(graph.gtsam_prior())
    for key, pose in enumerate(graph.start):
        start.insert(key, gtsam_pose(pose))
    parameters = gtsam.GaussNewtonParams()
    parameters.setRelativeErrorTol(TOLERANCE)

    def solve(_: None) -> SelfTimed:
        begun = time.perf_counter()
        optimum = gtsam.GaussNewtonOptimizer(factors, start, parameters).optimize()
        return SelfTimed(time.perf_counter() - begun, factors.error(optimum))

    return solve


def against_both(name: str, bench: Bench) -> Result:
    """GTSAM's residual is the logarithm of g2o's, so its optimum is only near the others'."""
    graph, program = PoseGraph.read(bench.data(f"g2o/{name}")), ceres_program(bench)
    ours, gtsam = over_http(bench, graph), gtsam_peer(graph)
    peers = {"Ceres": ceres(program, graph, 1), "Ceres, threaded": ceres(program, graph, 2)}
    result = bench.race(lambda _: None, ours, peers, 1e-5, lambda misfit: [misfit])
    np.testing.assert_allclose(gtsam(None).answer, ours(None).answer, rtol=1e-2)
    seconds = time_rounds(lambda _: None, gtsam)
    note = f"Ceres {1e3 * result.peer:.3g} ms, GTSAM {1e3 * seconds:.3g} ms"
    if seconds < result.peer:
        return Result(result.ours, seconds, "GTSAM", note=note)
    return replace(result, note=note)


def pose_row(file: str) -> Row:
    name = file.split(".", maxsplit=1)[0]
    return Row(
        f"poses/{name}", f"Pose graph to convergence: {name}", 2, partial(against_both, file)
    )


ROWS = [pose_row("intel.g2o"), pose_row("manhattan.g2o"), pose_row("sphere2500.g2o.gz")]
