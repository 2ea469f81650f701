from edgecore.kernels._model cimport Model
from edgecore.kernels._types cimport Scoring, Source, index


cdef class Linear(Model):
    cdef public object layout
    cdef double safe_size
    cdef index depth
    cdef char* memory
    cdef double* weights
    cdef double* origin
    cdef double* bias
    cdef Scoring windowed
    cdef char* windows_memory
    cdef char* turned_memory

    cdef int reserve(self, kept, index n_columns, names, index n_outputs) except -1
    cdef bint finish(self) noexcept
    cpdef apply(self, X, columns, name, bint flat=*, bint softmax=*, used=*)


cdef Linear pack(const Source* source, Model classifier)
