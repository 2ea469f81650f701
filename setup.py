"""Build the kernels once, and the tiles once per instruction set."""

import os
import re
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-DEDGECORE_AVX512"]
TARGETS = {
    "x86_64": {
        "avx2": [*AVX2, "-DEDGECORE_AVX2"],
        "avx512": AVX512,
        "avx512vnni": [*AVX512, "-mavx512vnni", "-DEDGECORE_VNNI"],
    },
    # gcc's first scheduling pass hoists a tile's loads until its sums no longer fit the registers.
    "aarch64": {"neon": ["-DEDGECORE_NEON", "-fno-schedule-insns"]},
}
# Set here because CFLAGS in the environment replaces Python's own. Without contraction, the
# lossless sums round alike on every CPU.
GNU_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
GNU_FLAGS += ["-Wno-unused-function"]  # Cython emits converters that nothing calls
# A tile keeps its sums in registers only if its constant sizes reach its loops.
ALWAYS_INLINE = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
KERNELS = (
    "_prune",
    "_gd",
    *(f"training._{n}" for n in ("scoring", "state", "stream")),
    *(f"kernels._{n}" for n in ("linear", "model", "network", "scheduler", "summary")),
    "kernels.cpu",
)
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
}
GENERATED = Path("build", "cython")
HEADERS = "edgecore/kernels/simd"
SOURCES = sorted(str(p) for p in Path("edgecore").rglob("*") if p.suffix in {".h", ".pxd", ".pxi"})


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    """Describe one compiled module of the package."""
    return Extension(
        f"edgecore.{name}",
        [source.as_posix()],
        include_dirs=[HEADERS, numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=[*GNU_FLAGS, *flags],
        depends=SOURCES,
    )


def tiles(target: str, flags: list[str]) -> Extension:
    """Describe one build of the tiles. Cython names a module after its file, so write one."""
    source = GENERATED / f"_tiles_{target}.pyx"
    if not source.exists():
        GENERATED.mkdir(parents=True, exist_ok=True)
        source.write_text('include "_tiles.pyx"\n')
    return extension(f"kernels.{source.stem}", source, [ALWAYS_INLINE, *flags])


class Build(build_ext):
    """Compile in parallel; a compiler other than gcc or clang builds the portable tiles alone."""

    def build_extensions(self) -> None:
        """Build the modules that this compiler can."""
        self.parallel = os.cpu_count()
        if not self.speaks_gnu_c():
            portable = {f"edgecore.{name}" for name in (*KERNELS, "kernels._tiles_portable")}
            self.extensions = [module for module in self.extensions if module.name in portable]
            for module in self.extensions:
                module.extra_compile_args = []
        super().build_extensions()

    def speaks_gnu_c(self) -> bool:
        """Ask the header whether this compiler has the extensions of gcc and clang."""
        probe = GENERATED / "probe.c"
        probe.write_text('#include "system.h"\n#ifndef GNU_C\n#error portable build only\n#endif\n')
        try:
            self.compiler.compile([str(probe)], self.build_temp, include_dirs=[HEADERS])
        except CompileError:
            return False
        return True


def targets(triplet: str, compiler_flags: str) -> dict[str, list[str]]:
    """Return the builds of the tiles, with their flags.

    They follow the interpreter's triplet, since a 32-bit Python often runs on a 64-bit kernel,
    unless Apple's `-arch` names others. A universal build keeps each flag to its own slice.
    """
    machines = set(re.findall(r"-arch\s+(\S+)", compiler_flags)) or {triplet.split("-")[0]}
    builds: dict[str, list[str]] = {"portable": []}
    for machine in sorted(machines):
        prefix = [f"-Xarch_{machine}"] if len(machines) > 1 else []
        for name, flags in TARGETS.get(machine.replace("arm64", "aarch64"), {}).items():
            builds[name] = [word for flag in flags for word in (*prefix, flag)]
    return builds


def main() -> None:
    """Build the package. Architectures in the environment replace the interpreter's own."""
    asked = os.environ.get("ARCHFLAGS") or os.environ.get("CFLAGS", "")
    flags = asked if "-arch" in asked else sysconfig.get_config_var("CFLAGS") or ""
    builds = targets(sysconfig.get_config_var("HOST_GNU_TYPE") or "", flags)
    modules = [
        extension(name, Path("edgecore", *name.split(".")).with_suffix(".pyx"), [])
        for name in KERNELS
    ]
    modules += [tiles(target, flags) for target, flags in builds.items()]
    setup(
        cmdclass={"build_ext": Build},
        ext_modules=cythonize(
            modules,
            build_dir=str(GENERATED),
            include_path=[".", "edgecore/kernels"],
            compiler_directives=DIRECTIVES,
        ),
    )


if __name__ == "__main__":
    main()
