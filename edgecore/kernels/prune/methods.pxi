# Which way to label a batch. The costs are in cycles, fitted on Zen 5; they affect only speed.

from edgecore._table cimport Tiles, index, round_up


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

cdef struct Costs:  # per method: the cycles to prepare it, to start a call, and for each row
    double prepare[<int>METHODS]
    double start[<int>METHODS]
    double row[<int>METHODS]
    index rows_at_once[<int>METHODS]


cdef inline double reading(double size) noexcept nogil:
    """Return the cycles to read weights of that many bytes again."""
    return size / (128 if size < FIRST_CACHE else 40 if size < SECOND_CACHE else 20)


cdef inline void set_costs(
    Costs* costs, Method method, double prepare, double start, double row, index rows_at_once
) noexcept nogil:
    costs.prepare[<int>method], costs.start[<int>method] = prepare, start
    costs.row[<int>method], costs.rows_at_once[<int>method] = row, rows_at_once


cdef void estimate(
    Costs* costs, const Tiles* tiles, double d, double k, double c, double windows
) noexcept nogil:
    cdef index lanes = tiles.f_lanes
    cdef double vector = 1.0 / lanes, weights = k * c, sums = weights * vector
    cdef double shared = min(2.5 * d * vector, 2 * k) + 3 * c * vector
    cdef double floats = 600 + 0.2 * weights + 10 * c, integers = 2 * floats + 0.3 * weights + 60 * c
    set_costs(costs, FLOAT64_ROWS, 0, 0, 80 + k + 14 * c + max(2.5 * sums, reading(8 * weights)), 1)
    set_costs(costs, INT8_ROWS, integers, 0, 220 + 1.4 * k + 7 * c + max(0.6 * sums, reading(weights)), 1)
    set_costs(
        costs, FLOAT32_WINDOWS, floats + 4 * k, 100 + 4 * c + reading(4 * weights),
        windows * max(2.5, 0.5 * c + 0.8) + 3.4 * c + 3, 1,
    )
    set_costs(
        costs, FLOAT32_LANES, floats, 100 + reading(4 * weights), shared + k * vector + sums / 2, lanes
    )
    set_costs(
        costs, INT16_LANES, integers, 100 + reading(2 * weights),
        shared + 3 * k * vector + sums / 4 if tiles.int16_is_faster else 1e30, lanes,
    )


cdef Method cheapest(const Costs* costs, index n, double share, bint windows) noexcept nogil:
    """Return the method for `n` rows, which bear that share of its preparation."""
    cdef int method, best = 0
    cdef double cost, least = n * costs.row[0]
    for method in range(1, <int>METHODS):
        cost = share * costs.prepare[method] + costs.start[method]
        cost += max(n + costs.rows_at_once[method] // 2, costs.rows_at_once[method]) * costs.row[method]
        if cost < least and (windows or method != FLOAT32_WINDOWS):
            best, least = method, cost
    return <Method>best
