from edgecore.kernels._types cimport Tiles


cdef const Tiles* current_tiles() except NULL
