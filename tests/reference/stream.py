"""The linear-time, block and sequential statistics, straight from the formulas."""

import itertools

import numpy as np

from tests.reference.gram import of_differences


def pair_h(kernel, x, y, block_size=2):
    """hᵢⱼ, as (pairs in a block, blocks)."""
    blocks = min(len(x), len(y)) // block_size
    x, y = (np.reshape(rows[: blocks * block_size], (blocks, block_size, -1)) for rows in (x, y))

    def k(a, b):
        return of_differences(kernel, a - b)

    return np.array(
        [
            k(x[:, i], x[:, j]) + k(y[:, i], y[:, j]) - k(x[:, i], y[:, j]) - k(x[:, j], y[:, i])
            for i, j in itertools.combinations(range(block_size), 2)
        ]
    )


def block_h(kernel, x, y, block_size=2):
    return pair_h(kernel, x, y, block_size).mean(axis=0)


def serial_sums(rows, centre, inverse_scale, page_rows):
    psi = np.clip((rows - centre) * inverse_scale, -1, 1)
    pages = np.split(psi, range(page_rows, len(psi), page_rows))
    links = psi * np.concatenate([np.roll(page, -1, axis=0) for page in pages])
    return np.sum([psi, abs(psi), links, abs(links), psi**2], axis=1)


def wealth(frequencies, x, y):
    """After each round, for one kernel's (d, features) frequencies in cycles."""
    gaps = np.exp(2j * np.pi * x @ frequencies) - np.exp(2j * np.pi * y @ frequencies)
    reserve = 0.5 / (1 + np.arange(len(x) + 1) / 128)
    total = reserve[1:].copy()
    for retention in (1, 1 - 2.0**-14, 1 - 2.0**-10, 1 - 2.0**-6):
        money, scores, payoffs = 0.5 * (retention == 1), [], []
        for t, gap in enumerate(gaps):
            age = retention ** np.arange(t, -1, -1)
            witness = age[1:] @ gaps[:t]
            scores.append(np.vdot(witness, gap).real / np.linalg.norm(witness) if t else 0)
            scale = 1.5 * np.sqrt(np.average(np.square(scores), weights=age))
            bet = np.clip(age[1:] @ payoffs / (age[1:] @ np.square(payoffs) + 1), 0, 0.5)
            payoffs.append(np.clip(scores[-1] / scale, -1, 1) if t else 0)
            money = (money + (reserve[t] - reserve[t + 1]) / 4) * (1 + bet * payoffs[-1])
            total[t] += money
    return total
