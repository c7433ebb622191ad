"""A synthetic lidar sweep of a street, and its voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from architecture import GRID, POINTS_PER_VOXEL

Array = NDArray[Any]

# In metres, with the sensor at the origin.
CORNER = np.array([-54.0, -54.0, -5.0])
VOXEL = np.array([0.075, 0.075, 0.2])
GROUND = -1.8


def street(random: np.random.Generator) -> list[tuple[Array, Array]]:
    """The lowest and the highest corner of the ground, of each building and of each car."""

    def standing(x: float, y: float, length: float, width: float, height: float) -> tuple[Array, Array]:
        return np.array([x, y, GROUND]), np.array([x + length, y + width, GROUND + height])

    ground = np.array([-99, -99, GROUND - 1]), np.array([99, 99, GROUND])
    buildings = [standing(x, y + random.uniform(0, 8), 14, 10, 9) for x in range(-52, 52, 22) for y in (-42, 24)]
    lanes = [-8.0, -4.5, 3.0, 6.5]
    cars = [standing(x + random.uniform(0, 5), random.choice(lanes), 4.4, 1.8, 1.5) for x in range(-48, 48, 8)]
    return [ground, *buildings, *cars]


def scan(seed: int = 0, beams: int = 64, steps: int = 1700) -> Array:
    """Rows of x, y, z and intensity, where the beams of a spinning sensor first hit something."""
    random = np.random.default_rng(seed)
    pitch, yaw = np.meshgrid(np.radians(np.linspace(-22, 6, beams)), np.linspace(0, 2 * np.pi, steps) + 1e-3)
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], -1).reshape(-1, 3)
    distances = np.full(len(rays), 1e3)
    for low, high in street(random):
        enter, leave = np.minimum(low / rays, high / rays).max(1), np.maximum(low / rays, high / rays).min(1)
        distances = np.where((enter > 0) & (enter < leave), np.minimum(distances, enter), distances)
    points = rays * (distances + random.normal(0, 0.02, len(rays)))[:, None]
    return np.column_stack([points, random.uniform(0, 1, len(rays))]).astype(np.float32)


def voxelize(points: Array) -> dict[str, Array]:
    """The model's inputs, with the voxels in the order in which the sensor first met them."""
    cells = np.floor((points[:, :3] - CORNER) / VOXEL).astype(np.int32)
    inside = ((cells >= 0) & (cells < GRID)).all(1)
    members: dict[tuple[int, ...], list[Array]] = {}
    for cell, point in zip(cells[inside].tolist(), points[inside], strict=True):
        members.setdefault(tuple(reversed(cell)), []).append(point)
    voxels = np.zeros([len(members), POINTS_PER_VOXEL, 4], np.float32)
    counts = np.array([min(len(each), POINTS_PER_VOXEL) for each in members.values()], np.int32)
    for voxel, count, each in zip(voxels, counts, members.values(), strict=True):
        voxel[:count] = each[:count]
    return {"voxels": voxels, "coors": np.array(list(members), np.int32).reshape(-1, 3), "num_points_per_voxel": counts}
