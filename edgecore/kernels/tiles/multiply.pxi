# The register tile: the one matrix product behind the screens, the scores and the co-moments.

from edgecore._simd cimport D_LANES, TILE_VECTORS, prefetch, vd, vf, vi
from edgecore._table cimport Ahead, Product, index

cdef enum:
    TILE_ROWS = 6  # with TILE_VECTORS sums each, they leave registers for the operands


cdef inline void tile(
    Product* p, index row, index column, int rows, int width, Vector* unused
) noexcept nogil:
    """Compute `rows` by `width` vectors of the product. Both counts are constants."""
    cdef Vector[TILE_ROWS][TILE_VECTORS] sums
    cdef Vector[TILE_VECTORS] loaded
    cdef Vector scalar
    cdef const char* scalars = p.scalars + row * p.scalar_row_step
    cdef const char* vectors = p.vectors + column * p.vector_step
    cdef char* out = p.out + row * p.out_row_step + column * sizeof(Vector)
    cdef index out_row_step = p.out_row_step
    cdef size_t ahead = p.ahead.address, stride = p.ahead.size
    cdef const double* starts = p.starts
    cdef int r, v
    for r in range(rows):
        for v in range(width):
            clear(&sums[r][v])
    for _ in range(p.depth):
        prefetch(ahead)
        prefetch(ahead + stride)
        ahead += 2 * stride
        for v in range(width):
            load(vectors + v * p.vector_step, &loaded[v])
        for r in range(rows):
            broadcast(scalars + r * p.scalar_row_step, &scalar)
            for v in range(width):
                sums[r][v] = multiply_add(scalar, loaded[v], sums[r][v])
        scalars += p.scalar_depth_step
        vectors += p.vector_depth_step
    for r in range(rows):
        for v in range(width):
            deliver(out + r * out_row_step + v * sizeof(Vector), sums[r][v], starts, row + r)
    p.ahead.address = ahead


cdef inline void tile_of_width(
    Product* p, index row, index column, int width, Vector* unused
) noexcept nogil:
    if p.rows - row > 4:
        tile(p, row, column, TILE_ROWS, width, unused)
    elif p.rows - row > 2:
        tile(p, row, column, 4, width, unused)
    else:
        tile(p, row, column, 2, width, unused)


cdef void any_tile(
    Product* p, index row, index column, index width, Vector* unused
) noexcept nogil:
    """Run the largest tile that fits at this place, at most `width` vectors wide."""
    if width >= TILE_VECTORS:
        tile_of_width(p, row, column, TILE_VECTORS, unused)
    elif width == 1:
        tile_of_width(p, row, column, 1, unused)
    elif width == 2:
        tile_of_width(p, row, column, 2, unused)
    else:
        tile_of_width(p, row, column, TILE_VECTORS - 1, unused)


cdef inline void pace(Product* p, index tiles) noexcept nogil:
    """Turn the size of the memory ahead into the distance between two prefetches."""
    if p.ahead.size and p.depth:
        p.ahead.size = min(64, 1 + p.ahead.size // (2 * tiles * p.depth))


cdef inline void multiply(const Product* product, Vector* unused) noexcept nogil:
    cdef Product p = product[0]
    cdef index column, row = 0
    pace(&p, (p.rows + TILE_ROWS - 1) // TILE_ROWS * ((p.width + TILE_VECTORS - 1) // TILE_VECTORS))
    while row < p.rows:
        column = 0
        while column < p.width:
            any_tile(&p, row, column, p.width - column, unused)
            column += TILE_VECTORS
        row += TILE_ROWS


cdef void multiply_i16(const Product* p) noexcept nogil:
    multiply(p, <vi*>NULL)


cdef void multiply_f32(const Product* p) noexcept nogil:
    multiply(p, <vf*>NULL)


cdef void multiply_f64(const Product* p) noexcept nogil:
    multiply(p, <vd*>NULL)


cdef void add_gram(
    const double* block, index count, index size, index stride, double* out, Ahead ahead
) noexcept nogil:
    """Add blockᵀ block to the lower triangle of `out`. Cells above it get partial sums."""
    cdef Product p = Product(
        scalars=<const char*>block, vectors=<const char*>block, out=<char*>out,
        rows=size, width=(size + D_LANES - 1) // D_LANES, depth=count,
        scalar_row_step=8, scalar_depth_step=8 * stride,
        vector_step=sizeof(vd), vector_depth_step=8 * stride, out_row_step=8 * stride,
        starts=NULL, ahead=ahead,
    )
    cdef index row, diagonal, column = 0
    pace(&p, (size // TILE_ROWS + 1) * (p.width // TILE_VECTORS + 2) // 2)
    while column < p.width:  # a panel of columns stays in the first-level cache
        row = column * D_LANES
        while row < size:
            diagonal = (min(row + TILE_ROWS, size) - 1) // D_LANES
            any_tile(&p, row, column, diagonal + 1 - column, <vd*>NULL)
            row += TILE_ROWS
        column += TILE_VECTORS
