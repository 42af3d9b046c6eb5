"""What happens between two integer products. In PyTorch each step would be a pass of its own through memory."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from reid_zoo.runtime.int8.tiles import COLUMNS, ROWS, multiply_tile

GELU_REACH = np.float32(4)
HEAD_WIDTH = 64  # of every DINOv2
SKEW = 16  # floats in a cache line. Rows that are so much longer do not evict each other.
SCORE_SCALE = np.float32(HEAD_WIDTH**-0.5 / 32)
EXP_TERMS = tuple(np.float32(1 / math.factorial(power)) for power in range(4, -1, -1))

Norm = tuple[np.ndarray, np.ndarray, np.float32]  # weight, bias and epsilon


def _normal_distribution_terms() -> tuple[np.float32, ...]:
    """Of an odd polynomial within 1e-4 of the normal distribution function less 1/2, highest power first."""
    x = GELU_REACH * np.cos(np.linspace(0, np.pi, 200))
    fit = np.polynomial.polynomial.polyfit(x, [math.erf(v / math.sqrt(2)) / 2 for v in x], range(1, 16, 2))
    return tuple(fit[::-2].astype(np.float32))


TERMS = _normal_distribution_terms()
ZERO, TINY, HALF, ONE = np.float32(0), np.float32(1e-20), np.float32(0.5), np.float32(1)


def kernel(function: Callable[..., Any]) -> Any:
    options: Any = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is nowhere to keep compiled code, as in a read-only container
        return numba.njit(**options)(function)


@kernel
def quantise(values: np.ndarray, levels: np.float32, out: np.ndarray, ranges: np.ndarray) -> None:
    """Spread each row over `levels` steps, and note its lowest value and its step."""
    for row in range(len(values)):
        ranges[row, 0], ranges[row, 1] = _quantise_row(values[row], levels, out[row])


@kernel
def norm_and_quantise(values: np.ndarray, norm: Norm, levels: np.float32, out: np.ndarray, ranges: np.ndarray) -> None:
    """Layer norm, then as `quantise`."""
    (weight, bias, epsilon), normed = norm, np.empty(values.shape[1], np.float32)
    for row in range(len(values)):
        given, total, squares = values[row], ZERO, ZERO
        for n in range(len(given)):
            total += given[n]
        mean = total / np.float32(len(given))
        for n in range(len(given)):
            squares += (given[n] - mean) * (given[n] - mean)
        gain = ONE / np.sqrt(squares / np.float32(len(given)) + epsilon)
        for n in range(len(given)):
            normed[n] = (given[n] - mean) * gain * weight[n] + bias[n]
        ranges[row, 0], ranges[row, 1] = _quantise_row(normed, levels, out[row])


@kernel
def add_dequantised(
    products: np.ndarray, ranges: np.ndarray, sums: np.ndarray, bias: np.ndarray, gain: np.ndarray, to: np.ndarray
) -> None:
    """Turn the products of such rows into a linear layer's outputs, and add those times `gain`."""
    for row in range(len(products)):
        given, target, low, step = products[row], to[row], ranges[row, 0], ranges[row, 1]
        for n in range(len(given)):
            target[n] += (given[n] * step + low * sums[n] + bias[n]) * gain[n]


@kernel
def attend_and_quantise(
    products: np.ndarray,
    ranges: np.ndarray,
    sums: np.ndarray,
    bias: np.ndarray,
    tokens: int,
    levels: np.float32,
    out: np.ndarray,
) -> None:
    """Restore queries, keys and values, attend within each image, and round again. `ranges` become those of `out`."""
    width, padded = out.shape[1], tokens + -tokens % COLUMNS
    parts, attended = _aligned(padded, 3 * width + SKEW), _aligned(padded, width + SKEW)
    queries, weights, totals = _aligned(HEAD_WIDTH, padded), _aligned(padded, padded), _aligned(1, padded)[0]
    for first in range(0, len(products), tokens):
        for token in range(tokens):
            given, restored, (low, step) = products[first + token], parts[token], ranges[first + token]
            for n in range(len(given)):
                restored[n] = given[n] * step + low * sums[n] + bias[n]
        for head in range(0, width, HEAD_WIDTH):
            for token in range(tokens):
                query = parts[token, head : head + HEAD_WIDTH]
                for n in range(HEAD_WIDTH):
                    queries[n, token] = query[n]
            _multiply(parts[:, width + head :], queries, weights, tokens, HEAD_WIDTH)
            _softmax(weights[:tokens], totals)
            _multiply(weights.T, parts[:, 2 * width + head :], attended[:, head : head + HEAD_WIDTH], tokens, tokens)
        for row in range(first, first + tokens):
            ranges[row, 0], ranges[row, 1] = _quantise_row(attended[row - first][:width], levels, out[row])


@kernel
def gelu_and_quantise(
    products: np.ndarray, ranges: np.ndarray, sums: np.ndarray, bias: np.ndarray, levels: np.float32, out: np.ndarray
) -> None:
    """Restore, apply GELU and round again. `ranges` become those of `out`."""
    activated = np.empty(products.shape[1], np.float32)
    for row in range(len(products)):
        given, low, step = products[row], ranges[row, 0], ranges[row, 1]
        for n in range(len(given)):
            x = max(given[n] * step + low * sums[n] + bias[n], -GELU_REACH)
            near, series = min(x, GELU_REACH), ZERO
            for term in TERMS:
                series = series * (near * near) + term
            activated[n] = x * (HALF + near * series)
        ranges[row, 0], ranges[row, 1] = _quantise_row(activated, levels, out[row])


@kernel
def relu_and_quantise(
    products: np.ndarray,
    steps: np.ndarray,
    bias: np.ndarray,
    shortcut: np.ndarray | None,
    levels: np.float32,
    out: np.ndarray,
) -> np.ndarray:
    """Restore a convolution's products (N, positions, C) in place, with ReLU, and round them. Returns the steps (N,).

    An image has one step and starts at zero, since the next convolution mixes positions and pads with zeros.
    """
    next_steps = np.empty_like(steps)
    for image in range(len(products)):
        step = steps[image]
        for position in range(products.shape[1]):
            given = products[image, position]
            for n in range(len(given)):
                value = given[n] * step + bias[n]
                if shortcut is not None:
                    value += shortcut[image, position, n]
                given[n] = max(value, ZERO)
        values = products[image].reshape(-1)
        next_steps[image] = _spread(values, ZERO, _extremes(values)[1], levels, out[image].reshape(-1))
    return next_steps


@kernel
def quantise_about(values: np.ndarray, zero: int, out: np.ndarray) -> np.float32:
    """Round all values by one step, so that 0 becomes the byte `zero`. Returns the step."""
    low, high = _extremes(values)
    step = max(-low, high, np.float32(1e-6)) / np.float32(zero - 1)
    for n in range(len(values)):
        out[n] = np.int32(values[n] / step + (np.float32(zero) + HALF))
    return step


@kernel
def _aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros that begin at a cache line, as a vector that spans two takes twice as long to load."""
    room = np.zeros(rows * columns + SKEW, np.float32)
    start = (SKEW - np.intp(room.ctypes.data) // 4 % SKEW) % SKEW
    return room[start : start + rows * columns].reshape(rows, columns)


@kernel
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, rows: int, depth: int) -> None:
    """So many `rows` of `out`, or a few more to fill a tile."""
    for column in range(0, out.shape[1], COLUMNS):
        for row in range(0, rows, ROWS):
            multiply_tile(left, right, out, row, column, depth)


@kernel
def _softmax(scores: np.ndarray, totals: np.ndarray) -> None:
    """Down each column, in place. Along rows it would not be vectorised."""
    highest = scores[0].copy()
    for key in range(len(scores)):
        row = scores[key]
        for n in range(len(row)):
            highest[n] = max(highest[n], row[n])
    totals[:] = ZERO
    for key in range(len(scores)):
        row = scores[key]
        for n in range(len(row)):
            # `exp` is not vectorised either, so this is the 32nd power of its series.
            x, power = max((row[n] - highest[n]) * SCORE_SCALE, -ONE), ZERO
            for term in EXP_TERMS:
                power = power * x + term
            for _ in range(5):
                power *= power
            row[n] = power
            totals[n] += power
    for n in range(len(totals)):
        totals[n] = ONE / totals[n]
    for key in range(len(scores)):
        row = scores[key]
        for n in range(len(row)):
            row[n] *= totals[n]


@kernel
def _quantise_row(row: np.ndarray, levels: np.float32, out: np.ndarray) -> tuple[np.float32, np.float32]:
    low, high = _extremes(row)
    return low, _spread(row, low, high, levels, out)


@kernel
def _spread(values: np.ndarray, low: np.float32, high: np.float32, levels: np.float32, out: np.ndarray) -> np.float32:
    step = max(high - low, TINY) / levels
    for n in range(len(values)):
        out[n] = np.int32((values[n] - low) / step + HALF)
    return step


@kernel
def _extremes(values: np.ndarray) -> tuple[np.float32, np.float32]:
    """Compared as integers that sort like the floats, because only that loop is vectorised."""
    bits = values.view(np.int32)
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for n in range(len(bits)):
        key = _sortable(bits[n])
        low, high = min(low, key), max(high, key)
    return np.int32(_sortable(low)).view(np.float32), np.int32(_sortable(high)).view(np.float32)


@kernel
def _sortable(bits: np.int32) -> np.int32:
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
