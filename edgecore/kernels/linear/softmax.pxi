# The steps of the softmax before and after NumPy's exponential.

from edgecore._table cimport index


def subtract_highest(double[:, ::1] scores):
    """Make each row's highest score 0, so that its exponentials cannot overflow."""
    cdef index i, j
    cdef double highest
    with nogil:
        for i in range(scores.shape[0]):
            highest = scores[i, 0]
            for j in range(1, scores.shape[1]):
                highest = max(highest, scores[i, j])
            for j in range(scores.shape[1]):
                scores[i, j] -= highest


def divide_by_sum(double[:, ::1] shares):
    """Scale each row of positive numbers to a sum of 1."""
    cdef index i, j
    cdef double total
    with nogil:
        for i in range(shares.shape[0]):
            total = 0
            for j in range(shares.shape[1]):
                total += shares[i, j]
            for j in range(shares.shape[1]):
                shares[i, j] /= total
