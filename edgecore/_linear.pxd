from edgecore._table cimport Matrix, Picks, Tiles, index


cdef class Linear:
    cdef const Tiles* tiles
    cdef readonly index n_columns, n_inputs, n_outputs
    cdef readonly double row_cost
    cdef double safe_size
    cdef const index[::1] inputs
    cdef bint reads_all
    cdef index depth
    cdef char* memory
    cdef double* weights
    cdef double* origin
    cdef double* bias

    cdef int reserve(self, index n_columns, index n_inputs, index n_outputs) except -1
    cdef bint finish(self) noexcept
    cdef double apply_rows(self, Matrix* X, Picks columns, double* out, char* spare) noexcept nogil
    cdef double apply_blocks(
        self, Matrix* X, Picks columns, double* out, char* spare) noexcept nogil
    cdef double apply_in_place(self, Matrix* X, double* out) noexcept nogil
    cdef bint fill(self, X, Picks columns, out) except -1
    cpdef quick(self, X, bint flat)


cdef Linear pack(const Matrix* W, Picks rows, const index[::1] inputs, index n_columns, bias)
