cimport numpy as cnp

from edgecore.kernels._scheduler cimport Call
from edgecore.kernels._types cimport Kind, Picks, Tiles, index


cdef class Model:
    cdef const Tiles* tiles
    cdef readonly index n_columns, n_outputs
    cdef object names  # of all columns, or None
    cdef cnp.ndarray kept  # a classifier's; None for a regressor, which reads all
    cdef Picks own_columns  # the same, as the kernels take them
    cdef tuple last_columns

    cdef int open(self, cnp.ndarray kept, index n_columns, names, index n_outputs) except -1
    cpdef find(self, X, columns, name)
    cdef tuple resolve(self, Call* call, X, columns, name, Kind narrowest)
    cdef int refuse(self, index row, X, tuple resolved, name) except -1
    cpdef label(self, X, columns=*)
    cdef index label_call(self, Call* call, index* labels) except -2
