"""One set of awkward inputs, for every kernel test."""

import ctypes
import mmap

import numpy as np

EDGES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 63, 64, 65]
DTYPES = ["f8", "f4", "f2", "i2", "u1", "i1", "u2", "i4", "l", "q", "?", ">f8", ">i2", "g"]


def guarded(array, order="C", at_end=True):
    """Return a copy that has an unmapped page right after its end, or right before its start."""
    pages = -(-array.nbytes // mmap.PAGESIZE)
    memory = mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for page in (0, pages + 1):
        address = ctypes.c_void_p(start + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    offset = (pages + 1) * mmap.PAGESIZE - array.nbytes if at_end else mmap.PAGESIZE
    copy = np.ndarray(array.shape, array.dtype, memory, offset, order=order)
    copy[...] = array
    copy.flags.writeable = False
    return copy


def unaligned(array):
    copy = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    copy[...] = array
    return copy


LAYOUTS = {
    "rows": guarded,
    "columns": lambda a: guarded(a, "F"),
    "page start": lambda a: guarded(a, at_end=False),
    "rows reversed": lambda a: guarded(a[::-1])[::-1],
    "columns reversed": lambda a: guarded(a[:, ::-1], "F")[:, ::-1],
    "every other row": lambda a: guarded(np.repeat(a, 2, axis=0))[1::2],
    "every other column": lambda a: guarded(np.repeat(a, 2, axis=1))[:, 1::2],
    "unaligned": unaligned,
}


def gaussian(rng, n, d, c):
    return rng.normal(size=(n, d)), rng.normal(size=(d, c)), rng.normal(size=c)


def small_integers(rng, n, d, c):
    return rng.integers(-2, 3, (n, d)) * 1.0, rng.integers(-2, 3, (d, c)) * 1.0, None


def short_decimals(rng, n, d, c):
    return rng.integers(0, 4, (n, d)) / 10, rng.integers(-3, 4, (d, c)) / 10, None


def near_ties(rng, n, d, c):
    """Each row's two best classes are from 1e-17 to 0.1 of their size apart: across every bound."""
    X, W, bias = gaussian(rng, n, d, c)
    for x in X if c > 1 else ():
        scores = x @ W + bias
        second, first = np.argsort(scores)[-2:]
        towards = W[:, first] - W[:, second]
        lead = rng.choice([-1, 1]) * 10 ** rng.uniform(-17, -1) * np.sqrt(d)
        x -= towards * (scores[first] - scores[second] - lead) / (towards @ towards)
    return X, W, bias


def mixed_scales(rng, n, d, c):
    X, W, bias = near_ties(rng, n, d, c)
    units = 2.0 ** rng.integers(-30, 30, d)
    return X * units, W / units[:, None], bias


def outliers(rng, n, d, c):
    X, W, bias = near_ties(rng, n, d, c)
    X[rng.random(X.shape) < 0.02] *= 1e6
    W[rng.integers(d)] = 1e5
    bias[rng.integers(c)] = rng.choice([-1e30, -1e300, 0])
    return X, W, bias


def offsets(rng, n, d, c):
    X, W, bias = near_ties(rng, n, d, c)
    offset = 10 ** rng.uniform(0, 7, d)
    return X + offset, W, bias - offset @ W


def extremes(rng, n, d, c):
    """Rows and weights near float32's and float64's overflow, and among their subnormals."""
    X, W, _ = near_ties(rng, n, d, c)
    X *= 10.0 ** rng.choice([-320, -300, -46, -42, -38, -22, 0, 18, 20, 38, 39, 150], (n, 1))
    return X, W * 10.0 ** rng.choice([-315, -160, -44, -38, -19, 0, 0, 0, 12, 24, 39, 150]), None


def one_sided_rounding(rng, n, d, c):
    """Samples whose values all round the same way, against classes that add those errors up."""
    signs = rng.choice([-1.0, 1.0], d)
    W = np.outer(signs, np.resize([1.0, -1.0], c))
    # Scaled to the integer screens' norm, the values are whole numbers plus almost a half.
    radius = int(32766 - np.sqrt(d) / 2)
    X = np.zeros((n, d))
    for x in X:
        x[:] = rng.choice([-0.49, 0.49]) * signs
        if d > 2:
            x[0] = np.floor(radius / np.sqrt(2)) * signs[0]
            x[1] = -np.sqrt(radius**2 - x[0] ** 2 - 0.49**2 * (d - 2)) * signs[1]
            x[2] -= np.round(x @ signs * rng.uniform(0, 1.2)) * signs[2]
    return X, W, None


def lopsided_weights(rng, n, d, c):
    """Samples that point along what rounding takes from the weights, up to all of a small one."""
    W = rng.normal(size=(d, c)) * 10 ** rng.uniform(-5.5, -2)
    W[0] = 1
    W[1:, 0] = np.where(np.arange(1, d) % 2, 1, -1) if c > 2 else W[1:, 0]
    X = np.sign(W[:, rng.integers(c, size=n)].T) * rng.uniform(0.9, 1.1, (n, d))
    X[:, 0] = 0
    return X, W, np.r_[-1e3 * (c > 2), np.abs(W[1:, -1]).sum() * rng.uniform(0, 1, c - 1)]


KINDS = [
    gaussian,
    small_integers,
    short_decimals,
    near_ties,
    mixed_scales,
    outliers,
    offsets,
    extremes,
    one_sided_rounding,
    lopsided_weights,
]
