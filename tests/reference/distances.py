"""Distances between two finite laws, each given as (points, masses), from their definitions."""

import numpy as np
from scipy.optimize import linprog


def signed_masses(p, q):
    points, at = np.unique(np.append(p[0], q[0]), return_inverse=True)
    return points, np.bincount(at, np.append(p[1], -np.asarray(q[1])))


def dudley(p, q):
    """A linear programme in the judge's heights and its bound a."""
    points, masses = signed_masses(p, q)
    n, widths = len(points), np.diff(points)[:, None]
    identity, steps, ones = np.eye(n), np.diff(np.eye(n), axis=0), np.ones((n, 1))
    rows = np.block([[identity, -ones], [-identity, -ones], [steps, widths], [-steps, widths]])
    limits = np.concatenate([np.zeros(2 * n), widths[:, 0], widths[:, 0]])
    bounds = [(None, None)] * n + [(0, 1)]
    return -linprog(np.append(-masses, 0), rows, limits, bounds=bounds).fun


def best_ramp(p, q):
    """Tries every pair of points as the ramp's ends."""
    points, masses = signed_masses(p, q)
    gaps = [
        abs(masses @ np.clip(points, low, high)) / (1 + (high - low) / 2)
        for low in points
        for high in points[points >= low]
    ]
    return max(gaps)


def mmd(p, q, kernel):
    points, masses = signed_masses(p, q)
    return np.sqrt(max(masses @ kernel(points) @ masses, 0))
