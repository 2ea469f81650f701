"""Slow, literal versions of docs/rules.md, which share no code with edgecore."""

import math
from fractions import Fraction

import numpy as np

EPSILON = 2.0**-52


def count_removed(ratio, d):
    k = max(k for k in range(d + 1) if k / d <= ratio)
    return max(k, 1) if ratio > 0 else 0


def kept_rows(W, ratio):
    norms = [math.fsum(abs(w) for w in row) for row in np.asarray(W, float).tolist()]
    k = count_removed(ratio, len(norms))
    if k == 0:
        return list(range(len(norms)))
    t = sorted(norms)[k - 1]
    equal = [i for i, norm in enumerate(norms) if abs(norm - t) <= 2 * EPSILON * t]
    smaller = [i for i, norm in enumerate(norms) if norm < t and i not in equal]
    return sorted(set(range(len(norms))) - set((smaller + equal)[:k]))


def label(x, W, bias):
    terms = np.vstack([x[:, None] * W, bias]).T
    h = [math.fsum(column) for column in terms.tolist()]
    S = [math.fsum(column) for column in np.abs(terms).tolist()]
    best = h.index(max(h))
    return next(j for j in range(len(h)) if h[best] - h[j] <= 2 * EPSILON * (S[best] + S[j]))


def labels(X, W, ratio, bias=None):
    """Label every row. Float64 settles leads of a million times its error; `label` the rest."""
    kept = kept_rows(W, ratio)
    X, W = np.asarray(X)[:, kept].astype(float), np.asarray(W)[kept].astype(float)
    bias = np.zeros(W.shape[1]) if bias is None else np.asarray(bias, float)
    scores = X @ W + bias
    doubt = 1e-7 * (np.abs(X) @ np.abs(W) + np.abs(bias)) + 1e-300
    result = scores.argmax(axis=1)
    floor = np.take_along_axis(scores - doubt, result[:, None], axis=1)
    for row in np.flatnonzero((scores + doubt >= floor).sum(axis=1) > 1):
        result[row] = label(X[row], W, bias)
    return result


def decimal_labels(X, W, ratio):
    """Label every row in exact arithmetic on the decimals that the numbers print as."""
    X, W = ([[Fraction(repr(v)) for v in row] for row in M.tolist()] for M in (X, W))
    order = sorted(range(len(W)), key=lambda i: sum(map(abs, W[i])))
    kept = order[count_removed(ratio, len(W)) :]
    scores = [[sum(x[i] * W[i][j] for i in kept) for j in range(len(W[0]))] for x in X]
    return [row.index(max(row)) for row in scores]


def standardise(train, test):
    """Return both standardised, and the mean and deviation. Subtracting a row keeps the digits."""
    origin = train[0]
    train, test = train - origin, test - origin
    mean = train.mean(axis=0)
    unit = np.where(train.any(axis=0), np.abs(train).max(axis=0), 1)
    std = (train / unit).std(axis=0) * unit
    divisor = np.where(std > 0, std, np.inf)
    return (train - mean) / divisor, (test - mean) / divisor, origin + mean, std


def descend(Z, y, learning_rate, momentum, l2, n_iter):
    """Return the weights, the bias, and the objective after each step."""
    w, b = np.zeros(Z.shape[1]), 0.0
    v_w, v_b = np.zeros_like(w), 0.0
    losses = []
    for _ in range(n_iter):
        r = Z @ w + b - y
        v_w = momentum * v_w + Z.T @ r / len(Z) + l2 * w
        v_b = momentum * v_b + r.mean()
        w, b = w - learning_rate * v_w, b - learning_rate * v_b
        losses.append(((Z @ w + b - y) ** 2).mean() / 2 + l2 * (w @ w) / 2)
    return w, b, losses


def predictions(X, y, X_test, quality=None, learning_rate=None, momentum=0.9, l2=0.0, n_iter=None):
    """Return the predictions, and how far from each the rules allow a result to be."""
    valid = np.ones(len(X), bool) if quality is None else np.asarray(quality) == 1
    X, y = np.asarray(X, float)[valid], np.asarray(y, float)[valid]
    Z, Z_test, _, _ = standardise(X, np.asarray(X_test, float))
    target, _, mean_y, std_y = standardise(y, y)
    if n_iter is None:
        U, s, Vt = np.linalg.svd(Z / math.sqrt(len(Z)), full_matrices=False)
        counted = s**2 + l2 > 1e-10 * s[0] ** 2
        gains = s[counted] / (s[counted] ** 2 + l2)
        w, b = Vt[counted].T @ (gains * (U[:, counted].T @ target)) / math.sqrt(len(Z)), 0
    else:
        if learning_rate is None:
            learning_rate = 1 / (np.linalg.norm(Z, 2) ** 2 / len(Z) + l2)
        w, b, _ = descend(Z, target, learning_rate, momentum, l2, n_iter)
    result = mean_y + std_y * (Z_test @ w + b)
    reach = np.maximum(1, np.linalg.norm(Z_test, axis=1))
    return result, 1e-9 * std_y * reach + 2 * EPSILON * np.abs(result)


def assert_predictions(actual, *data, **settings):
    expected, allowed = predictions(*data, **settings)
    assert actual.shape == expected.shape
    assert (np.abs(actual - expected) <= allowed).all(), np.max(np.abs(actual - expected) - allowed)
