"""Training on the Gram matrix, compiled by Numba. No steps means: solve for the limit."""

import numba
import numpy as np

compiled = numba.njit(fastmath=True, error_model="numpy")


@compiled
def weights(
    gram: np.ndarray, target: np.ndarray, rate: float, momentum: float, l2: float, steps: int
) -> np.ndarray:
    size = len(target)
    for i in range(size):
        gram[i, i] += l2
    if steps == 0:
        return np.linalg.solve(gram, target)
    w, v = np.zeros(size), np.zeros(size)
    for _ in range(steps):
        for i in range(size):
            gradient = -target[i]
            for j in range(size):
                gradient += gram[i, j] * w[j]
            v[i] = momentum * v[i] + gradient
        for i in range(size):
            w[i] -= rate * v[i]
    return w


@compiled
def products_by_loops(
    X: np.ndarray, y: np.ndarray, quality: np.ndarray, mean: np.ndarray, mean_y: float
) -> tuple[np.ndarray, np.ndarray]:
    n, d = X.shape
    gram, target, row = np.zeros((d, d)), np.zeros(d), np.empty(d)
    for i in range(n):
        if quality[i]:
            for j in range(d):
                row[j] = X[i, j] - mean[j]
                target[j] += row[j] * (y[i] - mean_y)
                for k in range(j + 1):
                    gram[j, k] += row[j] * row[k]
    return gram, target


@compiled
def centred(
    X: np.ndarray, y: np.ndarray, quality: np.ndarray, mean: np.ndarray, mean_y: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    Z, centred_y, filled = np.empty((count, len(mean))), np.empty(count), 0
    for i in range(len(X)):
        if quality[i]:
            centred_y[filled] = y[i] - mean_y
            for j in range(len(mean)):
                Z[filled, j] = X[i, j] - mean[j]
            filled += 1
    return Z, centred_y


@compiled
def wide(
    Z: np.ndarray,
    y: np.ndarray,
    Z_test: np.ndarray,
    rate: float,
    momentum: float,
    l2: float,
    steps: int,
) -> np.ndarray:
    count, d = Z.shape
    scale = np.zeros(d)
    for i in range(count):
        for j in range(d):
            scale[j] += Z[i, j] ** 2
    scale = 1 / np.sqrt(scale)
    for i in range(count):
        for j in range(d):
            Z[i, j] *= scale[j]
    gram = Z @ Z.T + 1 / count  # centring left the constant direction empty
    return Z_test @ (weights(gram, y, rate, momentum, l2, steps) @ Z * scale)


@compiled
def fit_predict(
    X: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray,
    quality: np.ndarray,
    rate: float,
    momentum: float,
    l2: float,
    steps: int,
) -> np.ndarray:
    n, d = X.shape
    mean, mean_y, count = np.zeros(d), 0.0, 0
    for i in range(n):
        if quality[i]:
            count += 1
            mean_y += y[i]
            for j in range(d):
                mean[j] += X[i, j]
    mean /= count
    mean_y /= count
    if d <= 16:
        gram, target = products_by_loops(X, y, quality, mean, mean_y)
    else:
        Z, centred_y = centred(X, y, quality, mean, mean_y, count)
        if d > count:
            return wide(Z, centred_y, X_test - mean, rate, momentum, l2, steps) + mean_y
        gram, target = Z.T @ Z, centred_y @ Z
    scale = np.empty(d)
    for j in range(d):
        scale[j] = 1 / np.sqrt(gram[j, j]) if gram[j, j] > 0 else 0
        target[j] *= scale[j]
        for k in range(j + 1):
            gram[j, k] = gram[k, j] = gram[j, k] * scale[j] * scale[k]
    w = weights(gram, target, rate, momentum, l2, steps)
    predictions = np.full(len(X_test), mean_y)
    for i in range(len(X_test)):
        for j in range(d):
            predictions[i] += (X_test[i, j] - mean[j]) * w[j] * scale[j]
    return predictions
