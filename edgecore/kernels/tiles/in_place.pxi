# One output from rows where they lie. A row's digits do not depend on the rows beside it.

from libc.stdint cimport int32_t
from libc.string cimport memset

from edgecore.kernels._ahead cimport FETCH_AHEAD
from edgecore.kernels._memory cimport on_line
from edgecore.kernels._simd cimport (
    D_LANES, d_add, d_fma, d_keep, d_load, d_mul, d_set, d_store, d_sub, d_sum, d_transpose,
    prefetch, vd,
)
from edgecore.kernels._types cimport (
    FLOAT32, FLOAT64, Kind, Matrix, Picks, Scoring, index, is_whole, item_size, pick, round_up,
)
from edgecore.kernels.tiles.vectors cimport doubles_at, number_at


cdef enum:
    RUN = 8192  # rows at a time: long runs for the prefetcher, whose sums stay in cache
    RUN_COLUMNS = 8  # streams that it can follow
    SHORT_ROW = 1024  # bytes; more than four longer ones would evict each other from the cache


cdef inline vd inputs_at(
    const char* row, index j, Kind kind, vd origin, const int32_t* wanted
) noexcept nogil:
    """Return a vector of columns less their origin, with 0 for any that are not `wanted`."""
    cdef vd x = d_sub(doubles_at(row + j * item_size(kind), kind), origin)
    return x if wanted == NULL else d_keep(x, wanted + j)


cdef inline vd along_rows(
    const Scoring* s, const Matrix* X, Kind kind, const int32_t* wanted, index first, int rows,
    vd last_weights,
) noexcept nogil:
    """Return the outputs of that many contiguous rows, a constant, and then repeats.

    The last vector of a row overlaps the one before, or else runs on past the row's end.
    """
    cdef vd[D_LANES] sums
    cdef const char* line = X.data + first * X.row_step
    cdef index r, v, size = item_size(kind), last = max(X.columns - D_LANES, 0)
    cdef index ahead = max(rows * X.row_step, 2 * FETCH_AHEAD)
    cdef vd x, origin = d_load(s.origin + last), weights
    for r in range(rows):
        x = inputs_at(line + r * X.row_step, last, kind, origin, wanted)
        sums[r] = d_mul(x, last_weights)
    for v in range((X.columns - 1) // D_LANES):
        origin, weights = d_load(s.origin + v * D_LANES), d_load(s.weights + v * D_LANES)
        for r in range(rows):
            prefetch(<size_t>line + r * X.row_step + v * D_LANES * size + ahead)
            x = inputs_at(line + r * X.row_step, v * D_LANES, kind, origin, wanted)
            sums[r] = d_fma(x, weights, sums[r])
    for r in range(rows, D_LANES):
        sums[r] = sums[0]
    d_transpose(sums)
    for r in range(1, D_LANES):
        if r >= X.columns:
            break
        sums[0] = d_add(sums[0], sums[r])
    return d_add(sums[0], d_set(s.bias[0]))


cdef inline vd by_rows(
    Scoring s, Matrix X, Kind kind, const int32_t* wanted, double* out
) noexcept nogil:
    cdef double[D_LANES] lanes
    cdef index j, count, i = 0, d = X.columns, last = max(d - D_LANES, 0), size = item_size(kind)
    cdef const char* limit = X.end - D_LANES * size  # the last place to load from
    cdef vd outputs, check = d_set(0)
    for j in range(D_LANES):
        lanes[j] = s.weights[last + j] if last + j >= (d - 1) // D_LANES * D_LANES else 0
    cdef vd weights = d_load(lanes)
    while i < X.rows:
        if i + D_LANES <= X.rows and (
            X.data + i * X.row_step + max(0, (D_LANES - 1) * X.row_step) <= limit
        ):
            if D_LANES > 4 and X.row_step > SHORT_ROW:
                count = D_LANES // 2
                outputs = along_rows(&s, &X, kind, wanted, i, D_LANES // 2, weights)
            else:
                outputs, count = along_rows(&s, &X, kind, wanted, i, D_LANES, weights), D_LANES
            d_store(out + i, outputs)
            i += count
        else:
            if d >= D_LANES:
                d_store(lanes, along_rows(&s, &X, kind, wanted, i, 1, weights))
            else:
                lanes[0] = 0
                for j in range(d):
                    lanes[0] += s.weights[j] * (
                        number_at(X.data + i * X.row_step + j * size, kind) - s.origin[j]
                    )
                lanes[0] += s.bias[0]
            out[i], outputs, i = lanes[0], d_set(lanes[0]), i + 1
        check = d_fma(outputs, d_set(0), check)
    return check


cdef inline vd down_columns(
    const Scoring* s, const char** lines, Kind kind, index first, index count, index row,
    int vectors, bint ends, double* out,
) noexcept nogil:
    """Add `count` columns to that many vectors of rows, or to one row for 0; return their sum."""
    cdef vd[4] sums
    cdef double[D_LANES] lanes
    cdef vd x, check = d_set(0)
    cdef index j, v, size = item_size(kind)
    for v in range(max(vectors, 1)):
        sums[v] = check if not first else d_load(out + v * D_LANES) if vectors else d_set(out[0])
    for j in range(count):
        for v in range(max(vectors, 1)):
            if vectors:
                x = doubles_at(lines[j] + (row + v * D_LANES) * size, kind)
            else:
                x = d_set(number_at(lines[j] + row * size, kind))
            x = d_sub(x, d_set(s.origin[first + j]))
            sums[v] = d_fma(x, d_set(s.weights[first + j]), sums[v])
    for v in range(max(vectors, 1)):
        if ends:
            sums[v] = d_add(sums[v], d_set(s.bias[0]))
            check = d_fma(sums[v], d_set(0), check)
        d_store(out + v * D_LANES if vectors else &lanes[0], sums[v])
    if not vectors:
        out[0] = lanes[0]
    return check


cdef inline vd by_columns(
    Scoring s, Matrix X, Picks columns, Kind kind, double* out
) noexcept nogil:
    cdef const char* lines[RUN_COLUMNS]
    cdef vd sums, check = d_set(0)
    cdef index i, j, run, group, first, count, stop
    cdef bint ends
    for run in range((X.rows + RUN - 1) // RUN):
        stop = min((run + 1) * RUN, X.rows)
        for group in range((columns.count + RUN_COLUMNS - 1) // RUN_COLUMNS):
            i, first = run * RUN, group * RUN_COLUMNS
            count = min(RUN_COLUMNS, columns.count - first)
            ends = first + count == columns.count
            for j in range(count):
                lines[j] = X.data + pick(columns, first + j) * X.column_step
            while i < stop:
                if i + 4 * D_LANES <= stop:
                    sums = down_columns(&s, lines, kind, first, count, i, 4, ends, out + i)
                    i += 4 * D_LANES
                elif i + D_LANES <= stop:
                    sums = down_columns(&s, lines, kind, first, count, i, 1, ends, out + i)
                    i += D_LANES
                else:
                    sums = down_columns(&s, lines, kind, first, count, i, 0, ends, out + i)
                    i += 1
                check = d_add(check, sums)
    return check


cdef inline vd by_listed_columns(
    Scoring s, Matrix X, Picks columns, char* spare, double* out
) noexcept nogil:
    """Put the model in the order of X, whose rows are at least one vector long."""
    cdef index j, depth = round_up(X.columns, 8)
    cdef double* weights = <double*>memset(on_line(spare), 0, 20 * depth)
    cdef double* origin = weights + depth
    cdef int32_t* wanted = <int32_t*>(origin + depth)
    for j in range(columns.count):
        at = columns.at[j]
        weights[at], origin[at], wanted[at] = s.weights[j], s.origin[j], -1
    s.weights, s.origin = weights, origin
    if X.kind == FLOAT64:
        return by_rows(s, X, FLOAT64, wanted, out)
    return by_rows(s, X, FLOAT32, wanted, out)


cdef double score_in_place(
    const Scoring* s, Matrix* X, Picks columns, char* spare, double* out
) noexcept nogil:
    """A `Scorer` for one output. It returns 0, or NaN if an output is not finite."""
    if X.row_step == item_size(X.kind) and X.kind == FLOAT64:
        return d_sum(by_columns(s[0], X[0], columns, FLOAT64, out))
    if X.row_step == item_size(X.kind):
        return d_sum(by_columns(s[0], X[0], columns, FLOAT32, out))
    if not is_whole(columns, X.columns):
        return d_sum(by_listed_columns(s[0], X[0], columns, spare, out))
    if X.kind == FLOAT64:
        return d_sum(by_rows(s[0], X[0], FLOAT64, NULL, out))
    return d_sum(by_rows(s[0], X[0], FLOAT32, NULL, out))
