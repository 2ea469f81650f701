"""The innermost loops. setup.py builds this file once per instruction set."""

from cpython.pycapsule cimport PyCapsule_New

from edgecore._simd cimport INT16_IS_FASTER, x86_level
from edgecore._table cimport Tiles

include "kernels/tiles/vectors.pxi"
include "kernels/tiles/gather.pxi"
include "kernels/tiles/multiply.pxi"
include "kernels/tiles/screen.pxi"
include "kernels/tiles/lines.pxi"
include "kernels/tiles/moments.pxi"
include "kernels/tiles/descent.pxi"

cdef Tiles tiles = Tiles(
    f_lanes=F_LANES, d_lanes=D_LANES, int16_is_faster=INT16_IS_FASTER,
    gather_f32=gather_f32, gather_f64=gather_f64,
    multiply_i16=multiply_i16, multiply_f32=multiply_f32, multiply_f64=multiply_f64,
    add_gram=add_gram,
    lane_norms=lane_norms, lane_round=lane_round, lane_rank=lane_rank, lane_labels=lane_labels,
    row_multiply=row_multiply, row_rank=row_rank,
    dot=dot, l1_norm=l1_norm, add_multiple=add_multiple, line_norm=line_norm,
    line_round=line_round, line_narrow=line_narrow, scale_line=scale_line, lane_shift=lane_shift,
    measure=measure, centre=centre, add_squares=add_squares, combine=combine, descend=descend,
)

TABLE = PyCapsule_New(&tiles, "edgecore.tiles", NULL)
X86_LEVEL = x86_level()
