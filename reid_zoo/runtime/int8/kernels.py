"""What happens between two integer products. In PyTorch each step would be a pass of its own through memory."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

GELU_REACH = np.float32(4)


def _normal_distribution_terms() -> tuple[np.float32, ...]:
    """Of an odd polynomial within 1e-4 of the normal distribution function less 1/2, highest power first."""
    x = GELU_REACH * np.cos(np.linspace(0, np.pi, 200))
    fit = np.polynomial.polynomial.polyfit(x, [math.erf(v / math.sqrt(2)) / 2 for v in x], range(1, 16, 2))
    return tuple(fit[::-2].astype(np.float32))


TERMS = _normal_distribution_terms()
HALF, TINY, ZERO = np.float32(0.5), np.float32(1e-20), np.float32(0)


def kernel(function: Callable[..., Any]) -> Any:
    options: Any = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is nowhere to keep compiled code, as in a read-only container
        return numba.njit(**options)(function)


@kernel
def to_bytes(values: np.ndarray, levels: np.float32, out: np.ndarray, ranges: np.ndarray) -> None:
    """Spread each row over `levels` steps, and note its lowest value and its step."""
    for row in range(len(values)):
        ranges[row, 0], ranges[row, 1] = _row_to_bytes(values[row], levels, out[row])


@kernel
def restore(products: np.ndarray, ranges: np.ndarray, sums: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Turn the products of such rows (N x T, C) into a linear layer's outputs, laid out as (parts, N, T, C / parts)."""
    parts, images, tokens, width = out.shape
    for row in range(images * tokens):
        low, step = ranges[row, 0], ranges[row, 1]
        for part in range(parts):
            columns = slice(part * width, (part + 1) * width)
            given, own_sums, own_bias = products[row, columns], sums[columns], bias[columns]
            target = out[part, row // tokens, row % tokens]
            for n in range(width):
                target[n] = given[n] * step + low * own_sums[n] + own_bias[n]


@kernel
def add_restored(products: np.ndarray, ranges: np.ndarray, sums: np.ndarray, bias: np.ndarray, to: np.ndarray) -> None:
    for row in range(len(products)):
        given, target, low, step = products[row], to[row], ranges[row, 0], ranges[row, 1]
        for n in range(len(given)):
            target[n] += given[n] * step + low * sums[n] + bias[n]


@kernel
def gelu_to_bytes(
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
        ranges[row, 0], ranges[row, 1] = _row_to_bytes(activated, levels, out[row])


@kernel
def relu_to_bytes(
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
def _row_to_bytes(row: np.ndarray, levels: np.float32, out: np.ndarray) -> tuple[np.float32, np.float32]:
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
