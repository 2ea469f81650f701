"""Which build of the tiles new models use: the best that this CPU runs, or `EDGECORE_CPU`."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from edgecore.kernels._system cimport best_path
from edgecore.kernels._types cimport Tiles


import os
from importlib import import_module
from importlib.util import find_spec

cdef tuple X86 = ("portable", "avx2", "avx512", "avx512vnni")  # each needs all before it
cdef const Tiles* chosen = NULL
cdef str name, refusal


cdef const Tiles* current_tiles() except NULL:
    if chosen == NULL:
        raise ValueError(refusal)
    return chosen


def available_paths():
    """Return the paths that are built and that this CPU can run, the best last."""
    best = best_path().decode()
    runnable = X86[:X86.index(best) + 1] if best in X86 else ("portable", best)
    return [path for path in runnable if find_spec(f"edgecore.kernels._tiles_{path}")]


def use_path(path):
    """Make new models use `path`, or the best for "". One that cannot run here refuses them."""
    global chosen, name, refusal
    paths = available_paths()
    chosen, name = NULL, path.strip().lower() or paths[len(paths) - 1]
    refusal = f"EDGECORE_CPU is {path!r}, but this CPU runs only {', '.join(paths)}"
    if name in paths:
        table = import_module(f"edgecore.kernels._tiles_{name}").TABLE
        chosen = <const Tiles*>PyCapsule_GetPointer(table, "edgecore.tiles")


def cpu_path():
    """Return the instruction set in use: portable, neon, avx2, avx512 or avx512vnni."""
    current_tiles()
    return name


use_path(os.environ.get("EDGECORE_CPU", ""))
