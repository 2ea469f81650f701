"""What passes between the kernels, built once, and the tiles, built per instruction set."""

from libc.stdint cimport int8_t, int16_t, int32_t

ctypedef Py_ssize_t index

cdef enum:
    BLOCK = 64  # samples that are screened together; a multiple of every tile's width
    PAD = 32  # lines of weights are padded to a multiple of the widest vector of int16
    QUICK_COST = 200000  # estimated nanoseconds of work, below which threads cannot pay

cdef enum Kind:  # the element types that are read in place
    FLOAT64
    FLOAT32
    FLOAT16
    INT16
    UINT8

cdef struct Matrix:  # a caller's array; steps are in bytes
    const char* data
    const char* end  # just past the element at the highest address
    index rows, columns, row_step, column_step
    Kind kind

cdef struct Picks:  # at[0 .. count), or first, first + 1, ... where `at` is NULL
    const index* at
    index first, count

cdef struct Product:  # out[r] += sum over k of scalars[r, k] * vectors[k]; steps are in bytes
    const char* scalars
    const char* vectors
    char* out
    index rows, width, depth  # `width` counts vectors; `rows` is rounded up to an even number
    index scalar_row_step, scalar_depth_step, vector_step, vector_depth_step, out_row_step

cdef struct Bounds:  # per class: score = (sum * gain ± error) * norm + bias; see docs/exactness.md
    const float* gain
    const float* error
    const float* bias_low
    const float* bias_high
    index classes

cdef struct Ranking:  # per sample of a block
    float norm[BLOCK]
    float floor[BLOCK]  # the highest lower bound of any score
    float runner_up[BLOCK]  # the second highest upper bound
    float leader[BLOCK]  # the class with the highest upper bound

cdef struct Descent:
    const double* matrix  # symmetric, `size` rows of `stride`, padded with zeros
    index size, stride
    double learning_rate, momentum

cdef struct Tiles:
    index f_lanes, d_lanes
    bint int16_is_faster

    void (*gather_f32)(const Matrix*, Picks, Picks, float*, index) noexcept nogil
    void (*gather_f64)(const Matrix*, Picks, Picks, double*, index) noexcept nogil

    void (*multiply_i16)(const Product*) noexcept nogil
    void (*multiply_f32)(const Product*) noexcept nogil
    void (*multiply_f64)(const Product*) noexcept nogil
    void (*add_gram)(const double*, index, index, index, double*) noexcept nogil

    void (*lane_norms)(const float*, const float*, index, float*) noexcept nogil
    void (*lane_round)(
        const float*, const float*, index, const float*, float, int32_t*) noexcept nogil
    void (*lane_rank)(const Bounds*, float*, bint, index, Ranking*) noexcept nogil
    bint (*lane_labels)(const Ranking*, index, index*) noexcept nogil
    void (*row_multiply)(const int8_t*, index, index, const int16_t*, int32_t*) noexcept nogil
    float (*row_rank)(const Bounds*, float*, float) noexcept nogil

    double (*dot)(const char*, Kind, const double*, index, double*) noexcept nogil
    double (*l1_norm)(const char*, Kind, index) noexcept nogil
    void (*add_multiple)(const char*, Kind, double, index, double*, double*) noexcept nogil
    double (*line_norm)(const double*, const double*, index, double*) noexcept nogil
    double (*line_round)(const double*, const double*, double, index, void*, int) noexcept nogil
    void (*line_narrow)(const double*, index, float*) noexcept nogil
    void (*scale_line)(double*, const double*, double, index) noexcept nogil
    double (*lane_shift)(double*, const double*, index) noexcept nogil

    void (*measure)(const double*, index, index, const double*, double*, double*) noexcept nogil
    void (*centre)(
        double*, index, index, const double*, const double*, const double*) noexcept nogil
    void (*add_squares)(const double*, index, index, const double*, double*) noexcept nogil
    void (*combine)(const double*, index, index, const double*, index, double*) noexcept nogil
    void (*descend)(
        const Descent*, const double*, double*, double*, double*, index) noexcept nogil


cdef inline index round_up(index count, index multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline index item_size(Kind kind) noexcept nogil:
    return 8 if kind == FLOAT64 else 4 if kind == FLOAT32 else 1 if kind == UINT8 else 2


cdef inline Picks span(index first, index count) noexcept nogil:
    return Picks(at=NULL, first=first, count=count)


cdef inline Picks listed(const index* at, index count) noexcept nogil:
    return Picks(at=at, first=0, count=count)


cdef inline index pick(Picks picks, index i) noexcept nogil:
    return picks.at[i] if picks.at != NULL else picks.first + i


cdef inline Matrix transposed(Matrix m) noexcept nogil:
    m.rows, m.columns = m.columns, m.rows
    m.row_step, m.column_step = m.column_step, m.row_step
    return m


cdef inline Matrix matrix_at(
    const double* data, index rows, index columns, index stride
) noexcept nogil:
    return Matrix(
        data=<const char*>data, end=<const char*>(data + rows * stride), rows=rows,
        columns=columns, row_step=8 * stride, column_step=8, kind=FLOAT64,
    )


cdef inline double two_sum(double a, double b, double* lost) noexcept nogil:
    """Return a + b, and store exactly what its rounding lost (Knuth)."""
    cdef double total = a + b
    cdef double from_b = total - a
    lost[0] = (a - (total - from_b)) + (b - from_b)
    return total
