# A block of rows through all the layers of a network, with a bound on its scores' error.

from libc.string cimport memset

from edgecore.kernels._ahead cimport fetch_next_block
from edgecore.kernels._simd cimport (
    F_LANES, TILE_VECTORS, d_abs, d_add, d_max, d_sum, f_abs, f_add, f_div, f_fma,
    f_from_ints, f_load, f_max, f_mul, f_set, f_sqrt, f_store, f_sum, i_load, i_pair, i_store, vd,
    vf,
)
from edgecore.kernels._types cimport (
    BLOCK, Layer, Matrix, Pass, Picks, Product, index, norm_slack, nothing_ahead,
)
from edgecore.kernels.screens.argmax cimport TopTwo, top_two
from edgecore.kernels.screens.bounds cimport rounder
from edgecore.kernels.tiles.vectors cimport Real, broadcast, clear, load, multiply_add, store

ctypedef fused Lanes:
    vf
    vd


cdef inline Lanes activate(char* cells, Lanes shift, bint relu) noexcept nogil:
    """Shift a vector in place, and return its sizes. After a ReLU those are its values."""
    cdef Lanes a, zero
    load(cells, &a, False)
    clear(&zero)
    if Lanes is vf:
        a = f_max(f_add(a, shift), zero) if relu else f_add(a, shift)
        store(cells, a)
        return a if relu else f_abs(a)
    else:
        a = d_max(d_add(a, shift), zero) if relu else d_add(a, shift)
        store(cells, a)
        return a if relu else d_abs(a)


cdef inline void product_of(const Pass* p, Product* product, Lanes* unused) noexcept nogil:
    if Lanes is vf:
        p.tiles.multiply_narrow(product, 32)
    else:
        p.tiles.multiply_f64(product)


cdef inline void enter_lanes(
    const Layer* layer, const Product* product, Lanes* bounds, int width, bint relu
) noexcept nogil:
    """Turn the sums of the layer before into this one's inputs, and add to the bounds."""
    cdef Lanes[TILE_VECTORS] totals
    cdef Lanes shift, reach
    cdef char* cells = <char*>product.vectors
    cdef const char* shifts = layer.shifts
    cdef const char* reaches = layer.reaches
    cdef index i, size = 4 if Lanes is vf else 8
    cdef index step = product.vector_step, depth_step = product.vector_depth_step
    cdef int v
    for v in range(width):
        totals[v] = bounds[v]
    for i in range(layer.inputs):
        broadcast(shifts + i * size, &shift)
        broadcast(reaches + i * size, &reach)
        for v in range(width):
            totals[v] = multiply_add(activate(cells + v * step, shift, relu), reach, totals[v])
        cells += depth_step
    for v in range(width):
        bounds[v] = totals[v]


cdef inline Product gathered(Pass* p, Matrix* X, Picks rows, Lanes* unused) noexcept nogil:
    """Gather one sample into each lane. A block is one tile wide, so that it stays in cache."""
    cdef index size = 4 if Lanes is vf else 8, lanes = sizeof(Lanes) // size
    cdef index k = p.layers[0].inputs, block = lanes * TILE_VECTORS
    cdef Product product = Product(
        scalars=NULL, vectors=p.cells[0], out=NULL, rows=p.layers[1].inputs,
        width=(rows.count + lanes - 1) // lanes, depth=k, scalar_row_step=size,
        scalar_depth_step=sizeof(Lanes), scalar_skip=0, vector_step=sizeof(Lanes) * k,
        vector_depth_step=sizeof(Lanes), out_row_step=block * size, starts=p.zeros,
        starts_across=False, ahead=nothing_ahead(p.cells[0]),
    )
    X.next_rows, p.class_step = 0, BLOCK
    if rows.at == NULL:
        fetch_next_block(X, rows.first + block, block, k, &product)
    if Lanes is vf:
        p.tiles.block_f32(X, rows, p.columns, <float*>p.cells[0], k)
    else:
        p.tiles.block_f64(X, rows, p.columns, <double*>p.cells[0], k)
    return product


cdef inline void pass_lanes(Pass* p, Matrix* X, Picks rows, Lanes* unused) noexcept nogil:
    cdef index number, size = 4 if Lanes is vf else 8
    cdef const Layer* layer
    cdef Lanes[TILE_VECTORS] bounds
    cdef int v
    cdef Product product = gathered(p, X, rows, unused)
    for v in range(TILE_VECTORS):
        clear(&bounds[v])
    for number in range(p.count):
        layer = p.layers + number
        if product.width < TILE_VECTORS:
            enter_lanes(layer, &product, bounds, product.width, number > 0)
        elif number:
            enter_lanes(layer, &product, bounds, TILE_VECTORS, True)
        else:
            enter_lanes(layer, &product, bounds, TILE_VECTORS, False)
        product.scalars, product.scalar_skip = layer.weights, layer.step - sizeof(Lanes)
        product.rows, product.depth = layer[1].inputs, layer.inputs
        product.out = p.scores = p.cells[1 - number % 2]
        if number == p.count - 1:
            product.out_row_step = BLOCK * size
        product_of(p, &product, unused)
        product.vectors, product.ahead = product.out, nothing_ahead(product.out)
        product.vector_step, product.vector_depth_step = sizeof(Lanes), product.out_row_step
    for v in range(product.width):
        store(p.bounds + v * sizeof(Lanes), bounds[v])


cdef inline void round_inputs(
    Pass* p, const Layer* layer, index step, index depth_step, bint first
) noexcept nogil:
    """Turn the samples, or the sums of the layer before, into int16 inputs of norm `radius`."""
    cdef vf[TILE_VECTORS] squares
    cdef vf[TILE_VECTORS] scales
    cdef vf a, odd, shift, norm
    cdef const float* shifts = <const float*>layer.shifts
    cdef const float* balance = <const float*>layer.reaches
    cdef char* cells = p.cells[0]
    cdef char* out = p.cells[1]
    cdef index i, count = layer.inputs
    cdef int v
    for v in range(TILE_VECTORS):
        squares[v] = f_set(2.0 ** -100)
        scales[v] = squares[v] if first else f_load(p.scales + v * F_LANES)
    for i in range(count):
        shift = f_set(shifts[i])
        for v in range(TILE_VECTORS):
            if first:
                a = f_fma(f_load(cells + v * step), f_set(balance[i]), shift)
            else:
                a = f_max(f_fma(f_from_ints(i_load(cells + v * step)), scales[v], shift), f_set(0))
            f_store(cells + v * step, a)
            squares[v] = f_fma(a, a, squares[v])
        cells += depth_step
    for v in range(TILE_VECTORS):
        norm = f_mul(f_sqrt(squares[v]), f_set(norm_slack(count)))
        a = f_set(0) if first else f_load(p.bounds + v * sizeof(vf))
        f_store(p.bounds + v * sizeof(vf), f_fma(norm, f_set(layer.margin), a))
        f_store(p.scales + v * F_LANES, f_mul(norm, f_set(layer.gain)))
        scales[v] = f_div(f_set(layer.radius), norm)
    cells = p.cells[0]
    for i in range(count // 2):
        for v in range(TILE_VECTORS):
            a = f_fma(f_load(cells + v * step), scales[v], rounder())
            odd = f_fma(f_load(cells + v * step + depth_step), scales[v], rounder())
            i_store(out + v * sizeof(vf), i_pair(a, odd))
        cells, out = cells + 2 * depth_step, out + TILE_VECTORS * sizeof(vf)


cdef void forward_rounded(Pass* p, Matrix* X, Picks rows) noexcept nogil:
    """As `forward`, for a whole block in int16. The sums are integers, in units of `p.scales`."""
    cdef Product product = gathered(p, X, rows, <vf*>NULL)
    cdef index number, line = TILE_VECTORS * sizeof(vf), step = product.vector_step
    cdef const Layer* layer
    product.vectors, product.vector_step, product.vector_depth_step = p.cells[1], sizeof(vf), line
    product.out = p.scores = p.cells[0]
    for number in range(p.count):
        layer = p.layers + number
        if number:
            round_inputs(p, layer, sizeof(vf), line, False)
        else:
            round_inputs(p, layer, step, sizeof(vf), True)
        product.scalars, product.scalar_skip = layer.weights, layer.step - sizeof(vf)
        product.rows, product.depth = layer[1].inputs, layer.inputs // 2
        if number == p.count - 1:
            product.out_row_step = 4 * BLOCK
        p.tiles.multiply_narrow(&product, 16)
        product.ahead = nothing_ahead(product.out)


cdef inline void pass_row(Pass* p, Matrix* X, Picks row, Lanes* unused) noexcept nogil:
    """One unit in each lane."""
    cdef index i, number, size = 4 if Lanes is vf else 8, lanes = sizeof(Lanes) // size
    cdef const Layer* layer = p.layers
    cdef char* cells = p.cells[0]
    cdef Lanes total, shift, reach, sizes
    cdef Product product = Product(
        scalars=NULL, vectors=NULL, out=NULL, rows=1, width=(layer.inputs + lanes - 1) // lanes,
        depth=0, scalar_row_step=0, scalar_depth_step=size, scalar_skip=0, vector_step=0,
        vector_depth_step=sizeof(Lanes), out_row_step=0, starts=p.zeros, starts_across=False,
        ahead=nothing_ahead(cells),
    )
    memset(cells + (product.width - 1) * sizeof(Lanes), 0, sizeof(Lanes))
    X.next_rows = 0
    if Lanes is vf:
        p.tiles.gather_f32(X, row, p.columns, <float*>cells, 1)
    else:
        p.tiles.gather_f64(X, row, p.columns, <double*>cells, 1)
    clear(&total)
    for number in range(p.count):
        layer = p.layers + number
        for i in range(product.width):
            load(layer.shifts + i * sizeof(Lanes), &shift, False)
            load(layer.reaches + i * sizeof(Lanes), &reach, False)
            sizes = activate(cells + i * sizeof(Lanes), shift, number > 0)
            total = multiply_add(sizes, reach, total)
        product.scalars, product.vectors, product.vector_step = cells, layer.weights, layer.step
        product.depth, product.width = layer.inputs, (layer[1].inputs + lanes - 1) // lanes
        cells = product.out = p.scores = p.cells[1 - number % 2]
        product_of(p, &product, unused)
    if Lanes is vf:
        (<float*>p.bounds)[0] = f_sum(total)
    else:
        (<double*>p.bounds)[0] = d_sum(total)
    p.class_step = 1


cdef void forward(Pass* p, Matrix* X, Picks rows, Real* unused) noexcept nogil:
    """Store the sums of up to one tile of rows, without the last bias, and their bounds."""
    if Real is float and rows.count == 1:
        pass_row(p, X, rows, <vf*>NULL)
    elif Real is float:
        pass_lanes(p, X, rows, <vf*>NULL)
    elif rows.count == 1:
        pass_row(p, X, rows, <vd*>NULL)
    else:
        pass_lanes(p, X, rows, <vd*>NULL)


cdef void top_two_lanes(const Pass* p, index count, bint integers, float* out) noexcept nogil:
    """Store lines of BLOCK for a narrow block: its best scores, runners-up and leaders."""
    cdef const Layer* end = p.layers + p.count
    cdef const float* bias = <const float*>end.shifts
    cdef TopTwo top
    cdef index i = 0
    while i < count:
        if integers:
            top = top_two(<float*>p.scores + i, end.inputs, bias, True, f_load(p.scales + i))
        else:
            top = top_two(<float*>p.scores + i, end.inputs, bias, False, f_set(1))
        f_store(out + i, top.best)
        f_store(out + BLOCK + i, top.runner_up)
        f_store(out + 2 * BLOCK + i, top.leader)
        i += sizeof(vf) // 4
