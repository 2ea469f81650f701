"""Prune and classify: row norms with partial selection, and the masked product with argmax."""

cimport numpy as cnp

cnp.import_array()

include "kernels/prune/sums.pxi"
include "kernels/prune/selection.pxi"
include "kernels/prune/recheck.pxi"
include "kernels/prune/screens.pxi"
include "kernels/prune/methods.pxi"
include "kernels/prune/labeller.pxi"
include "kernels/prune/entry.pxi"
