# Which way to label a batch. The costs are in cycles, fitted on Zen 5; they affect only speed.

from edgecore._table cimport Tiles, index


cdef enum Method:
    FLOAT64_ROWS  # no screen
    INT8_ROWS
    FLOAT32_WINDOWS
    FLOAT32_LANES
    INT16_LANES
    METHODS

METHOD_NAMES = ("float64 rows", "int8 rows", "float32 windows", "float32 lanes", "int16 lanes")

cdef enum:
    SCREEN_LIMIT = 65536  # features or classes; the bounds assume it, and it caps the scratch
    FIRST_CACHE = 32768
    SECOND_CACHE = 1048576

cdef struct Cost:
    double prepare, call, row

cdef struct Costs:
    Cost of[<int>METHODS]
    index lanes


cdef inline double reading(double size) noexcept nogil:
    """Return the cycles to read weights of that many bytes again."""
    return size / (128 if size < FIRST_CACHE else 40 if size < SECOND_CACHE else 20)


cdef inline Cost cost(double prepare, double call, double row) noexcept nogil:
    return Cost(prepare=prepare, call=call, row=row)


cdef void estimate(
    Costs* costs, const Tiles* tiles, double d, double k, double c, double windows
) noexcept nogil:
    cdef double vector = 1.0 / tiles.f_lanes, weights = k * c, sums = weights * vector
    cdef double lanes = min(3 * d * vector, 2 * k) + 3 * c * vector  # to gather and rank a row
    cdef double floats = 900 + 0.1 * weights + 4 * reading(4 * weights) + 10 * c  # to prepare
    cdef double integers = 2 * floats + 0.3 * weights + 60 * c
    cdef double windowed = 4 * windows * tiles.f_lanes * c  # bytes of weights
    costs.lanes = tiles.f_lanes
    costs.of[<int>FLOAT64_ROWS] = cost(
        0, 0, 250 + k + 14 * c + max(2.5 * sums, reading(8 * weights))
    )
    costs.of[<int>INT8_ROWS] = cost(
        integers, 0, 300 + 4 * k + 4 * c + max(0.6 * sums, reading(weights) / 2)
    )
    costs.of[<int>FLOAT32_WINDOWS] = cost(
        floats + 6 * k + 500, 100 + 4 * c + reading(windowed) / 2,
        windows * (2.5 + 0.5 * c) + 3 * c + 3 + reading(windowed) / 10,
    )
    costs.of[<int>FLOAT32_LANES] = cost(
        floats, 500 + 4 * k + reading(4 * weights) + weights / 4, lanes + k * vector + sums / 2
    )
    costs.of[<int>INT16_LANES] = cost(
        integers, 550 + 4 * k + reading(2 * weights) + weights / 8,
        lanes + 3 * k * vector + sums / 4,
    )
    if tiles.integer_screens < 2:
        costs.of[<int>INT16_LANES].row = 1e30
    if tiles.integer_screens < 1:
        costs.of[<int>INT8_ROWS].row = 1e30


cdef Method cheapest(const Costs* costs, index n, double share, bint windows) noexcept nogil:
    """Return the method for `n` rows, which bear that share of its preparation."""
    cdef int method, best = 0
    cdef index rows, padded = (n + costs.lanes - 1) & -costs.lanes
    cdef double total, least = n * costs.of[0].row
    for method in range(1, <int>METHODS):
        rows = padded if method >= <int>FLOAT32_LANES else n
        total = share * costs.of[method].prepare + costs.of[method].call
        total += rows * costs.of[method].row
        if total < least and (windows or method != <int>FLOAT32_WINDOWS):
            best, least = method, total
    return <Method>best
