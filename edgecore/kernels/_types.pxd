"""What passes between the kernels, built once, and the tiles, built per instruction set."""

from libc.stdint cimport int32_t

ctypedef Py_ssize_t index

cdef enum:
    BLOCK = 64  # samples that are screened together; a multiple of every tile's width
    PAD = 16  # lines of float32 are padded to a multiple of the widest vector
    QUAD = 4  # packed features are padded to a multiple of it
    CHUNK = 48  # classes whose sums for a block stay in the first-level cache
    GROUP = 8  # classes that are ranked as one
    GROUPS = 4  # vectors of samples in a block of float64 scores: the widest tile
    MOST_SCREENS = 8
    PER_NANOSECOND = 8  # operations, roughly; it tells the scheduler when to share a call

cdef extern from *:
    const double NEVER "1e30"  # the cost of what cannot run

cdef enum Kind:  # the element types that are read in place
    FLOAT64
    FLOAT32
    FLOAT16
    INT16
    UINT8
    FOREIGN  # any other, which is converted

cdef struct Format:  # any real dtype
    char letter  # NumPy's `dtype.kind`
    index size
    bint swapped

cdef struct Matrix:  # a caller's array; steps are in bytes
    const char* data
    const char* end  # just past the element at the highest address
    index rows, columns, row_step, column_step
    Kind kind
    size_t next_address  # rows that will be wanted next, to be fetched while these are gathered
    index next_rows

cdef struct Picks:  # at[0 .. count), or first, first + 1, ... where `at` is NULL
    const index* at
    index first, count

cdef struct Layout:  # of a panel, in items
    index step  # from one column to the next
    index vector_step  # from one vector of rows to the next

cdef struct Ahead:  # memory that will be read next, to be fetched while a product is computed
    size_t address
    index size
    index lines, step  # for `add_gram` it may be that many stretches of `size`, `step` apart

cdef struct Product:  # out[r] += sum over k of scalars[r, k] * vectors[k]; steps are in bytes
    const char* scalars
    const char* vectors
    char* out
    index rows, width, depth  # `width` counts vectors; more than one row is rounded up to even
    index scalar_row_step, scalar_depth_step, vector_step, vector_depth_step, out_row_step
    index scalar_skip  # what a step to the next vector's worth of rows adds
    const double* starts  # for float64: what each row adds to its sums; NULL adds `out` itself
    bint starts_across  # they belong to the lanes instead
    Ahead ahead

cdef struct Windows:  # stretches of a row, one or two vectors long, that each fill one vector
    const index* starts  # the first column of each
    const index* before  # how many kept columns come before it
    const int32_t* lanes  # which of its columns goes in each lane if wide, else a mask
    index count
    bint wide

cdef struct Source:  # the exact model
    const Tiles* tiles
    Matrix W  # features × classes, contiguous one way or the other
    Picks rows  # of W that are kept
    const double* bias
    Picks columns  # that they multiply, in a row of all `n_columns` features
    index n_columns

cdef struct Screening:  # a model in a narrow type; docs/exactness.md explains the fields
    const Tiles* tiles
    char* memory  # to be freed
    bint usable
    char* weights
    float* balance
    float* bias
    index classes, features
    index step  # bytes from one vector of classes, or one window, to the next
    int bits
    float radius, gain, margin
    Windows windows

cdef struct Batch:  # rows on their way through a screen, a block at a time
    Matrix X
    Picks columns
    bint in_place  # those are the model's own, in contiguous rows
    Windows windows  # over those columns, where they can be used
    index streams, stream_rows  # a block takes one row after another from that many stretches
    float* panel  # the block's kept columns
    int32_t* rounded
    float* sums
    float norm[BLOCK]
    float floor[BLOCK]  # no class that scores less can be the label

cdef struct Cost:  # rough counts of operations, a vector's multiply-add being one
    double prepare, call, row
    double picking  # what a row costs more if it is not read in place
    index multiple  # of rows that are paid for: a power of two

cdef struct Room:  # the numbers that a batch's panel and sums must hold
    index inputs, outputs

ctypedef int (*Preparer)(Screening*, const Source*) except -1 nogil

cdef struct Screen:  # one way to label rows; each file of screens/ describes its own
    const char* name
    int bits
    bint wants_windows  # in its batches, where they can be used
    int fallback  # the screen that takes over if this one leaves too many rows open, or -1
    Cost (*estimate)(int bits, double d, double k, double c) noexcept nogil
    Preparer prepare  # screens with the same one and the same bits share their weights
    Room (*arrange)(const Screening*, Batch*) noexcept nogil
    # Store the labels of `count` places from `first` on, or -1; say if all are proved.
    bint (*label)(const Screening*, Batch*, index first, index count, index*) noexcept nogil
    # List and count the classes that can still be the label at one place of the last block.
    index (*admit)(const Screening*, const Batch*, index place, index*) noexcept nogil

cdef struct Scoring:  # a float64 model
    const Tiles* tiles
    const double* weights  # an even number of lines of `depth`, one per output, padded with zeros
    const double* origin
    const double* bias
    const double* turned  # the weights with one output in each lane, if they are to be used
    bint shifts  # whether the origin may be other than 0
    index outputs, depth
    index out_step  # from one row's outputs to the next row's
    index stretch  # vectors of inputs at a time, which stay in cache for all outputs
    Windows windows  # if there are any, the weights are in their order and there is no origin

# Store the outputs, with some spare memory. Return at least the sum of the inputs' sizes.
ctypedef double (*Scorer)(const Scoring*, Matrix*, Picks, char* spare, double* out) noexcept nogil

cdef struct Layer:  # of a network, in float32 or float64; the last one stands for the scores
    const char* weights  # for each vector of outputs, a line over all the inputs
    const char* shifts  # added to each input: the bias of the layer before
    const char* reaches  # what each input, times its size, adds to the bound
    index inputs
    index step  # bytes from one vector of outputs to the next
    float radius, gain, margin  # for int16, whose `reaches` balance the first layer's inputs

cdef struct Pass:  # rows on their way through a network
    const Tiles* tiles
    const Layer* layers
    index count
    Picks columns
    const double* zeros  # one for each unit
    char* cells[2]  # the layers' values, in turn
    char* scores  # in one of those
    char* bounds
    float scales[BLOCK]  # of int16 sums
    index class_step  # numbers from one class's scores to the next

cdef struct Block:  # float64 rows, each with room for whole vectors
    double* cells
    index count, width, stride
    index skip  # vectors that a step to the next vector of columns passes over

cdef struct Descent:
    const double* matrix  # symmetric, `size` rows of `stride`, padded with zeros to 8 by 8
    index size, stride
    double learning_rate, momentum

cdef struct Tiles:
    index f_lanes, d_lanes, tile_vectors, pick_cost
    int n_screens
    Screen screens[MOST_SCREENS]
    Preparer pack_classes

    void (*convert)(const Matrix*, Format, Picks, Picks, double*, index) noexcept nogil
    void (*gather_f32)(const Matrix*, Picks, Picks, float*, index) noexcept nogil
    void (*gather_f64)(const Matrix*, Picks, Picks, double*, index) noexcept nogil
    void (*block_f32)(const Matrix*, Picks, Picks, float*, index) noexcept nogil
    void (*block_f64)(const Matrix*, Picks, Picks, double*, index) noexcept nogil
    void (*gather_cells)(const Matrix*, Picks, Picks, double*, Layout) noexcept nogil

    void (*multiply_narrow)(const Product*, int) noexcept nogil
    void (*multiply_f64)(const Product*) noexcept nogil
    void (*add_gram)(const Block*, double*, index, Ahead) noexcept nogil
    Scorer score_rows, score_blocks, score_in_place
    void (*softmax)(double*, index, index) noexcept nogil
    void (*forward_f32)(Pass*, Matrix*, Picks, float*) noexcept nogil
    void (*forward_f64)(Pass*, Matrix*, Picks, double*) noexcept nogil
    void (*forward_i16)(Pass*, Matrix*, Picks) noexcept nogil  # NULL where it does not pay
    void (*top_two_lanes)(const Pass*, index, bint, float*) noexcept nogil

    void (*dots)(const Matrix*, const double*, Picks, double*, double*) noexcept nogil
    void (*column_dots)(const Matrix*, Picks, const double*, double*, double*) noexcept nogil
    void (*l1_norms)(const Matrix*, double*) noexcept nogil

    void (*measure)(const Block*, const double*, double*, double*) noexcept nogil
    void (*centre)(
        const Block*, const double*, const double*, const double*, double*) noexcept nogil
    void (*scale)(const Block*, const double*, const double*) noexcept nogil
    void (*combine)(const double*, index, index, const double*, index, double*) noexcept nogil
    void (*add_product)(const double*, index, const Block*, bint, double*) noexcept nogil
    void (*descend)(
        const Descent*, const double*, double*, double*, double*, index) noexcept nogil


cdef inline index round_up(index count, index multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline float norm_slack(index count) noexcept nogil:
    """Return the factor that makes a float32 norm of that many numbers an upper bound."""
    return 1 + (count + 16) * <float>(2.0 ** -24)


cdef inline index item_size(Kind kind) noexcept nogil:
    return 8 if kind == FLOAT64 else 4 if kind == FLOAT32 else 1 if kind == UINT8 else 2


cdef inline Picks span(index first, index count) noexcept nogil:
    return Picks(at=NULL, first=first, count=count)


cdef inline Picks listed(const index* at, index count) noexcept nogil:
    return Picks(at=at, first=0, count=count)


cdef inline index pick(Picks picks, index i) noexcept nogil:
    return picks.at[i] if picks.at != NULL else picks.first + i


cdef inline bint is_whole(Picks picks, index count) noexcept nogil:
    """Tell whether these are all of so many, in order."""
    cdef index i
    for i in range(picks.count if picks.at != NULL else 0):
        if picks.at[i] != i:
            return False
    return picks.count == count


cdef inline Picks part(Picks picks, index first, index most) noexcept nogil:
    """Return up to `most` of the picks, from the `first` of them on."""
    cdef index count = min(most, picks.count - first)
    return listed(picks.at + first, count) if picks.at != NULL else span(picks.first + first, count)


cdef inline index stream_start(const Batch* b, index stream) noexcept nogil:
    """Return a stream's first row. The last streams may overlap."""
    return min(stream * b.stream_rows, b.X.rows - b.stream_rows)


cdef inline index row_at(const Batch* b, index place) noexcept nogil:
    """Return the row that a screen takes after `place` others."""
    return stream_start(b, place % b.streams) + place // b.streams if b.streams > 1 else place


cdef inline Ahead rows_ahead(const Matrix* m, index first, index count) noexcept nogil:
    """Describe those rows, if they are one stretch of memory with little else in it."""
    cdef Ahead ahead = nothing_ahead(m.data)
    cdef index left = m.end - m.data - first * m.row_step  # it may go on past this piece
    if left > 0 and 0 < m.column_step * m.columns <= m.row_step <= 16 * m.columns:
        ahead.address += first * m.row_step
        ahead.size = min(count * m.row_step, left)
    return ahead


cdef inline Ahead nothing_ahead(const void* mapped) noexcept nogil:
    """Prefetch the same line over and over: one that is not mapped would cost a page walk."""
    cdef Ahead ahead
    ahead.address, ahead.size, ahead.lines, ahead.step = <size_t>mapped, 0, 0, 0
    return ahead


cdef inline Matrix some_rows(Matrix m, index start, index stop) noexcept nogil:
    m.data, m.rows = m.data + start * m.row_step, stop - start
    return m


cdef inline Matrix transposed(Matrix m) noexcept nogil:
    m.rows, m.columns = m.columns, m.rows
    m.row_step, m.column_step = m.column_step, m.row_step
    return m


cdef inline Matrix matrix_at(
    const double* data, index rows, index columns, index stride
) noexcept nogil:
    return Matrix(
        data=<const char*>data, end=<const char*>(data + rows * stride), rows=rows,
        columns=columns, row_step=8 * stride, column_step=8, kind=FLOAT64, next_address=0,
        next_rows=0,
    )


cdef inline Matrix floats_matrix(
    const float* data, index rows, index columns, index stride
) noexcept nogil:
    """The stride must be even."""
    cdef Matrix m = matrix_at(<const double*>data, rows, columns, stride // 2)
    m.kind, m.column_step = FLOAT32, 4
    return m


cdef inline double two_sum(double a, double b, double* lost) noexcept nogil:
    """Return a + b, and store exactly what its rounding lost (Knuth)."""
    cdef double total = a + b
    cdef double from_b = total - a
    lost[0] = (a - (total - from_b)) + (b - from_b)
    return total
