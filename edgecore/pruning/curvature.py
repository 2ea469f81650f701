"""The inverse of the kept features' weighted second moments, with a ridge: H = A Aᵀ + ridge."""

from __future__ import annotations

import numpy as np

from edgecore.aliases import Array, Floats, Indices

RIDGE = 0.3  # the most, as a multiple of features / rows (squared, if that is below 1)


def _smaller_gram(A: Floats) -> Floats:
    """Return A Aᵀ or Aᵀ A, whichever is smaller. Their eigenvalues above 0 are the same."""
    return A @ A.T if len(A) <= A.shape[1] else A.T @ A


def shrinkage(A: Floats, weights: Array) -> float:
    """Return the ridge for standardised features whose rows had `weights` that add up to 1.

    Strongly correlated features need less, by the estimate of Chen et al. (OAS, 2010).
    """
    gram, scarcity = _smaller_gram(A), len(A) / np.count_nonzero(weights)
    squares, trace = np.vdot(gram, gram), gram.trace()
    noise = (squares + trace**2) * float(weights @ weights)
    signal = max(squares - trace**2 / len(A) - noise, 1e-9 * noise)
    return float(max(min(noise / signal, RIDGE * min(scarcity, scarcity**2)), 1e-6))


class Inverse:
    """H⁻¹. With more features than rows it is held as (I − U Uᵀ) / ridge, after Woodbury."""

    def __init__(self, A: Floats, ridge: float) -> None:
        gram = _smaller_gram(A)
        gram.flat[:: len(gram) + 1] += ridge
        self._ridge, self._wide = ridge, len(gram) < len(A)
        self._cells: Array = (
            A @ np.linalg.inv(np.linalg.cholesky(gram)).T if self._wide else np.linalg.inv(gram)
        )

    def times(self, B: Array) -> Floats:
        """Return H⁻¹ B."""
        U = self._cells
        product: Floats = (B - U @ (U.T @ B)) / self._ridge if self._wide else U @ B
        return product

    def blocks(self, members: Indices) -> Floats:
        """Return the square block of H⁻¹ for each row of `members`."""
        if not self._wide:
            return self._cells[members[..., :, None], members[..., None, :]]
        U = self._cells[members]
        blocks: Floats = (np.eye(members.shape[-1]) - U @ U.swapaxes(-1, -2)) / self._ridge
        return blocks
