"""From the caller's input to the matrix and columns of one call, for every kind of model."""

cimport numpy as cnp

from edgecore.kernels._arrays cimport is_real_matrix, new_vector
from edgecore.kernels._scheduler cimport Call, open_call
from edgecore.kernels._system cimport FloatMode, restore_floats, use_default_floats
from edgecore.kernels._types cimport UINT8, Kind, index, listed, span
from edgecore.kernels.cpu cimport current_tiles


from edgecore.inputs.arrays import NotFiniteError
from edgecore.inputs.columns import Found, as_list, find as match

cnp.import_array()


cdef object from_lists(list rows, index width):
    """Return lists of that many plain floats and small integers as a matrix, or else None."""
    for row in rows:
        if type(row) is not list or len(<list>row) != width:
            return None
    cdef cnp.npy_intp[2] shape = [len(rows), width]
    matrix = cnp.PyArray_SimpleNew(2, shape, cnp.NPY_DOUBLE)
    cdef double* cells = <double*>cnp.PyArray_DATA(matrix)
    for row in rows:
        for number in <list>row:
            if not (type(number) is float or type(number) is int and abs(number) < 1 << 30):
                return None
            cells[0] = number
            cells += 1
    return matrix


cdef class Model:
    """Reads the `kept` ones of `n_columns` features, which may have `names`."""

    cdef int open(self, cnp.ndarray kept, index n_columns, names, index n_outputs) except -1:
        self.tiles, self.kept, self.names = current_tiles(), kept, names
        self.n_columns, self.n_outputs = n_columns, n_outputs
        self.own_columns = span(0, n_columns)
        if kept is not None:
            self.own_columns = listed(<index*>cnp.PyArray_DATA(kept), cnp.PyArray_DIM(kept, 0))
        return 0

    cpdef find(self, X, columns, name):
        """Match the columns of any input, unless it is already `Found`, or refuse it."""
        if type(X) is Found:
            return X
        cdef FloatMode mode
        use_default_floats(&mode)  # it may convert float32
        try:
            return match(X, self.kept, self.n_columns, self.names, columns, name)
        finally:
            restore_floats(&mode)

    cdef tuple resolve(self, Call* call, X, columns, name, Kind narrowest):
        """Open the call. Return what must outlive it: None, or (columns, picks, any matrix).

        A device passes the same kind of array with every reading, so one that has all the columns,
        or the same `columns` as the last, is not matched again.
        """
        cdef tuple resolved = self.last_columns
        matrix = from_lists(X, self.n_columns) if columns is None and type(X) is list else X
        if columns is None and is_real_matrix(matrix, self.n_columns):
            call.columns = self.own_columns
            open_call(call, self.tiles, matrix, narrowest)
            return None if matrix is X else (None, None, matrix)
        if columns is not None:
            columns = list(columns) if type(columns) is list else as_list(columns)
        if not (resolved and resolved[0] == columns and is_real_matrix(X, len(columns))):
            found = self.find(X, columns, name)
            picks = cnp.PyArray_FROMANY(found.picks, cnp.NPY_INTP, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)
            if found.matrix is X and columns is not None:
                self.last_columns = columns, picks
            X = found.matrix
            resolved = columns, picks, X
        call.columns = listed(<index*>cnp.PyArray_DATA(resolved[1]), self.own_columns.count)
        open_call(call, self.tiles, X, narrowest)
        return resolved

    cdef int refuse(self, index row, X, tuple resolved, name) except -1:
        """Raise the error for a row that a kernel found bad: a value of it, or else an overflow."""
        self.find(X, resolved and resolved[0], name).require_finite(name, [row])
        message = f"a score of row {row} of {name} overflows float64; scale {name} or W down"
        raise NotFiniteError(message, name, row)

    cpdef label(self, X, columns=None):
        """Return the index of each row's class."""
        cdef Call call
        resolved = self.resolve(&call, X, columns, "X", UINT8)
        labels = new_vector(call.X.rows, cnp.NPY_INTP)
        if (bad_row := self.label_call(&call, <index*>cnp.PyArray_DATA(labels))) >= 0:
            self.refuse(bad_row, X, resolved, "X")
        return labels

    cdef index label_call(self, Call* call, index* labels) except -2:
        """Store the labels; return the first bad row, or -1."""
        raise TypeError("only a classifier gives labels")
