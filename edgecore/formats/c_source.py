"""The tables and functions of a C header, with `${name}` and `${NAME}` left to fill in.

A layer is one function that works out a tile of its outputs, each in a variable of its own, so
that an input is loaded and centred once for all of them. Where the tiles do not divide a layer,
the last overlaps the one before. A name that ends in `_` is not for users.
"""

from __future__ import annotations

from collections.abc import Sequence
from string import Template
from typing import Any, NamedTuple

import numpy as np

from edgecore.aliases import Array, Singles
from edgecore.formats import float32, int8

_TILE = 10  # outputs at a time: about as many sums as a Cortex-M4 has integer registers for
_NEAR_BYTES = 60_000  # an AVR's pointers reach 64 KB of flash, where other data lies too

_FLASH = """\
#ifndef EDGECORE_FLASH
#ifdef __AVR__ /* where a plain constant would be copied to RAM */
#include <avr/pgmspace.h>
#define EDGECORE_FLASH PROGMEM
#define EDGECORE_READ(type, size, entry) ((type)pgm_read_##size(&(entry)))
#else
#define EDGECORE_FLASH
#define EDGECORE_READ(type, size, entry) (entry)
#endif
#endif
"""

_TOO_FAR = """\
#ifdef __AVR__
#error "these tables exceed the 64 KB that an AVR's pointers reach: prune more, or export int8"
#endif
"""

_MULTIPLY_ADD = """\
#include <stdint.h>

#ifndef EDGECORE_MULTIPLY_ADD
#ifdef __AVR_HAVE_MUL__ /* two products of bytes, where the compiler would call for four */
#define EDGECORE_MULTIPLY_ADD(sum, count, weight) do { \\
    uint8_t sign; \\
    __asm__("mulsu %3, %A2\\n sbc %1, %1\\n add %A0, r0\\n adc %B0, r1\\n adc %C0, %1\\n" \\
            "adc %D0, %1\\n muls %3, %B2\\n sbc %1, %1\\n add %B0, r0\\n adc %C0, r1\\n" \\
            "adc %D0, %1\\n clr r1" : "+&r"(sum), "=&r"(sign) : "a"(count), "a"(weight)); \\
} while (0)
#else
#define EDGECORE_MULTIPLY_ADD(sum, count, weight) ((sum) += (int32_t)(count) * (weight))
#endif
#endif
"""

_FLOAT_TILE = """\
static inline void ${name}_layer${depth}_(const float *x, int j, float *y)
{
$start
    for (int i = 0; i < $inputs; i++) {
        const float *w = &${name}_weights${depth}_[i * $rows + j];
        const float v = $input;
$skip$products
    }
$finish
}
"""

_INT8_TILE = """\
static inline int ${name}_layer${depth}_(const $source *x, int j, int32_t *y)
{
$start
    for (int i = 0; i < $inputs; i++) {
        const int8_t *w = &${name}_weights${depth}_[i * $rows + j];
$input
$skip$products
    }
$finish
    return 1;
}
"""

_COUNT = """\
        /* The sum is centred, scaled and rounded, and has the count in its low bits. */
        const unsigned exponent = EDGECORE_READ(uint8_t, byte, ${name}_exponents_[i]);
        union { float sum; uint32_t bits; } u;
        u.sum = x[i] + EDGECORE_READ(float, float, ${name}_offsets_[i]);
        u.bits -= (uint32_t)(exponent * 128u + 64u) << 16;
        if (u.bits + ${limit}u > 2u * ${limit}u) {
            return 0;
        }
        const int16_t v = (int16_t)u.bits;"""

_SKIP = """\
        if (v == 0) {
            continue;
        }
"""

# C has no empty arrays.
_TILE_WITHOUT_INPUTS = """\
/* Every input was pruned, so x is not read and may be a null pointer. */
static inline int ${name}_layer0_(const float *x, int j, $sum *y)
{
    (void)x;
$finish
    return 1;
}
"""

_TILES = """\
    for (int first = 0; first < $outputs; first += $width) {
        const int j = first < $last ? first : $last;
        $sum y[$width];
$call
        for (int k = 0; k < $width; k++) {
$each
        }
    }
"""

_FLOAT_RELU = """\
            $to[j + k] = y[k] > 0 ? y[k] : y[k] - y[k]; /* 0, unless it is not finite */"""

_INT8_RELU = """\
            const int32_t count = y[k] > 0 ? y[k] >> $shift : 0;
            if (count > $limit) {
                return -1;
            }
            $to[j + k] = (int16_t)count;"""

_FINITE = """\
            if (!(y[k] >= -3.40282347e+38f && y[k] <= 3.40282347e+38f)) {
                return -1;
            }
"""

_RANK = """\
            if (j + k == 0 || y[k] > highest) {
                best = j + k;
                highest = y[k];
            }
            if (scores) {
                scores[j + k] = $score;
            }"""

_PREDICT_CLASS = """\
/* As ${name}_predict, and write the ${NAME}_N_CLASSES scores, less an amount that they share.
 * They must not overlap x, and mean nothing if it returns -1. */
static inline int ${name}_predict_scores(const float *x, float *scores)
{
    int best = 0;
    $sum highest = 0;
$layers    return best;
}

/* The first class of highest score, as a ${NAME}_CLASS_ constant,
 * or -1 if an input is NaN or infinite or $beyond. */
static inline int ${name}_predict(const float *x)
{
    return ${name}_predict_scores(x, 0);
}
"""

_PREDICT_PROBA = """\
/* e to the power of t, which is at most 0: a series for the part that no power of 2 covers. */
static inline float ${name}_exp_(float t)
{
    if (t < -87.0f) {
        return 0.0f;
    }
    int n = (int)(0.5f - t * 1.44269504f);
    const float r = (t + (float)n * 0.693359375f) - (float)n * 2.12194440e-4f;
    float power = 1.0f + r * (1.0f + r * (0.5f + r * (1.66666667e-1f
        + r * (4.16666667e-2f + r * (8.33333333e-3f + r * 1.38888889e-3f)))));
    for (float half = 0.5f; n; n >>= 1, half *= half) {
        if (n & 1) {
            power *= half;
        }
    }
    return power;
}

/* As ${name}_predict, and write ${NAME}_N_CLASSES probabilities to p, which must not overlap x.
 * If it returns -1 they are all 0. */
static inline int ${name}_predict_proba(const float *x, float *p)
{
    const int best = ${name}_predict_scores(x, p);
    const float highest = best < 0 ? 0.0f : p[best];
    float total = 0.0f;
    for (int j = 0; j < ${NAME}_N_CLASSES; j++) {
        p[j] = best < 0 ? 0.0f : ${name}_exp_(p[j] - highest);
        total += p[j];
    }
    for (int j = 0; best >= 0 && j < ${NAME}_N_CLASSES; j++) {
        p[j] /= total;
    }
    return best;
}
"""

_SCORE = """\
/* Output j. The means come off first, so that a large offset does not swamp the sum. */
static inline float ${name}_score(const float *x, int j)
{
$hidden    float sum = 0.0f;
    for (int i = 0; i < $inputs; i++) {
        sum += ($input) * $weight;
    }
    return sum + $bias;
}
"""

_SCORE_WITHOUT_INPUTS = """\
/* Output j. Every input was pruned, so x is not read and may be a null pointer. */
static inline float ${name}_score(const float *x, int j)
{
    (void)x;
    return $bias;
}
"""

_PREDICT_VALUE = """\
/* The prediction, in the target's own unit. It is not finite if an input is not. */
static inline float ${name}_predict(const float *x)
{
    return ${name}_score(x, 0);
}
"""

_PREDICT_VALUES = """\
/* Write ${NAME}_N_TARGETS predictions to y, which must not overlap x.
 * They are not finite if an input is not. */
static inline void ${name}_predict(const float *x, float *y)
{
    for (int j = 0; j < ${NAME}_N_TARGETS; j++) {
        y[j] = ${name}_score(x, j);
    }
}
"""


class _Type(NamedTuple):
    name: str
    size: str  # as avr-libc calls it
    literal: str
    per_line: int


_TYPES = {
    "float32": _Type("float", "float", "{: .8e}f,", 5),  # nine digits identify every float
    "int32": _Type("int32_t", "dword", "{:11d},", 7),
    "int8": _Type("int8_t", "byte", "{:4d},", 15),
    "uint8": _Type("uint8_t", "byte", "{:4d},", 15),
}
_Layers = Sequence[tuple[Any, ...]]  # each starts with its weights and its bias


def regressor(model: float32.Model, as_array: bool) -> str:
    """Return the code of a regressor, whose `predict` returns a value or else fills an array."""
    predict = _PREDICT_VALUES if as_array else _PREDICT_VALUE
    return "\n".join([*_tables({"means": model.means}, model.layers), _score(model), predict])


def float_classifier(model: float32.Model, W: Singles, probabilities: bool) -> str:
    """Return the code of a classifier. `W` is its last layer's weights for every class."""
    layers, last = model.layers, len(model.layers) - 1
    parts = _tables({"means": model.means}, layers)
    for depth, (weights, bias) in enumerate(layers):
        parts.append(_tile(_FLOAT_TILE, depth, weights, bias, input=_float_input(depth, "x")))
    parts.append(_score(model, W))
    steps = _float_hidden(layers) + _tiles(layers, last, _FINITE + _fill(_RANK, score="y[k]"))
    parts.append(_fill(_PREDICT_CLASS, sum="float", layers=steps, beyond="a score overflows"))
    return "\n".join(parts + [_PREDICT_PROBA] * probabilities)


def int8_classifier(model: int8.Model, probabilities: bool) -> str:
    """Return the code of a classifier that computes in integers."""
    layers, last = model.layers, len(model.layers) - 1
    shifts = {f"shifts{depth}": layer.shifts for depth, layer in enumerate(layers[1:])}
    tables: dict[str, Any] = {"offsets": model.offsets, "exponents": layers[0].shifts, **shifts}
    parts = [_MULTIPLY_ADD, *_tables(tables, layers)]
    steps = _buffers(layers, "int16_t")
    for depth, (W, bias, _, limit) in enumerate(layers):
        source, count = "int16_t", "        const int16_t v = x[i];"
        if depth == 0:
            source, count = "float", _fill(_COUNT, limit=limit)
        parts.append(_tile(_INT8_TILE, depth, W, bias, source=source, input=count))
        if depth < last:
            following = layers[depth + 1]
            shift = _read(following.shifts, f"${{name}}_shifts{depth}_[j + k]")
            each = _fill(_INT8_RELU, shift=shift, limit=following.limit)
        else:
            unit = float32.narrow(np.array([model.unit]), "weight")[0]
            each = _fill(_RANK, score=f"(float)y[k] * {unit:.8e}f")
        steps += _tiles(layers, depth, each)
    beyond = "far beyond the calibration rows"
    parts.append(_fill(_PREDICT_CLASS, sum="int32_t", layers=steps, beyond=beyond))
    return "\n".join(parts + [_PREDICT_PROBA] * probabilities)


def _fill(text: str, **values: object) -> str:
    return Template(text).safe_substitute(values)


def _tables(others: dict[str, Array], layers: _Layers) -> list[str]:
    tables = dict(others)
    for depth, (W, bias, *_) in enumerate(layers):
        tables |= {f"weights{depth}": W, f"bias{depth}": bias}
    too_far = sum(values.nbytes for values in tables.values()) > _NEAR_BYTES
    return [
        _FLASH + _TOO_FAR * too_far,
        *(_table(f"${{name}}_{what}_", values) for what, values in tables.items() if values.size),
    ]


def _table(name: str, values: Array, indent: str = "") -> str:
    kind = _TYPES[values.dtype.name]
    literals = [*map(kind.literal.format, values.ravel().tolist())]
    lines = [
        f"static const {kind.name} {name}[{values.size}] EDGECORE_FLASH = {{",
        *(
            "    " + " ".join(literals[start : start + kind.per_line])
            for start in range(0, len(literals), kind.per_line)
        ),
        "};",
    ]
    return "".join(f"{indent}{line}\n" for line in lines)


def _read(table: Array, entry: str) -> str:
    kind = _TYPES[table.dtype.name]
    return f"EDGECORE_READ({kind.name}, {kind.size}, {entry})"


def _width(outputs: int) -> int:
    """Return the narrowest tile that needs no more passes than the widest."""
    return -(-outputs // -(-outputs // _TILE))


def _tile(text: str, depth: int, W: Array, bias: Array, **values: str) -> str:
    """Return the function that writes a layer's outputs from `j` on."""
    kind, width = _TYPES[bias.dtype.name].name, _width(len(bias))
    n_sums = width - (len(bias) - W.shape[1]) if len(W) else 0
    sums = [f"s{k}" for k in range(n_sums)]
    terms = [""] * (width - n_sums) + [f"{s} + " for s in sums]
    product = "{} += v * {};" if kind == "float" else "EDGECORE_MULTIPLY_ADD({}, v, {});"
    return _fill(
        text if sums else _TILE_WITHOUT_INPUTS,
        depth=depth,
        sum=kind,
        inputs=len(W),
        rows=W.shape[1],
        start=f"    {kind} {', '.join(f'{s} = 0' for s in sums)};",
        skip=_SKIP if depth else "",  # ReLU makes many inputs 0
        products="\n".join(
            "        " + product.format(s, _read(W, f"w[{k}]")) for k, s in enumerate(sums)
        ),
        finish="\n".join(
            f"    y[{k}] = {term}{_read(bias, f'${{name}}_bias{depth}_[j + {k}]')};"
            for k, term in enumerate(terms)
        ),
        **values,
    )


def _buffer(depth: int) -> str:
    """Name what holds a layer's inputs. The hidden layers take turns with two arrays."""
    return ("even", "odd")[depth % 2] if depth else "x"


def _buffers(layers: _Layers, kind: str) -> str:
    sizes = {_buffer(depth): [len(W) for W, *_ in layers[depth::2]] for depth in (1, 2)}
    return "".join(f"    {kind} {name}[{max(size)}];\n" for name, size in sizes.items() if size)


def _tiles(layers: _Layers, depth: int, each: str) -> str:
    """Return the loop over a layer's tiles, which does `each` with every output."""
    bias = layers[depth][1]
    kind, width = _TYPES[bias.dtype.name].name, _width(len(bias))
    call = f"${{name}}_layer{depth}_({_buffer(depth)}, j, y)"
    call = f"{call};" if kind == "float" else f"if (!{call}) {{\n            return -1;\n        }}"
    sizes = {"outputs": len(bias), "width": width, "last": len(bias) - width}
    each = _fill(each, to=_buffer(depth + 1))
    return _fill(_TILES, sum=kind, call=f"        {call}", each=each, **sizes)


def _float_hidden(layers: _Layers) -> str:
    loops = (_tiles(layers, depth, _FLOAT_RELU) for depth in range(len(layers) - 1))
    return _buffers(layers, "float") + "".join(loops)


def _float_input(depth: int, array: str) -> str:
    return f"{array}[i]" + ("" if depth else " - EDGECORE_READ(float, float, ${name}_means_[i])")


def _score(model: float32.Model, every: Singles | None = None) -> str:
    """Return `score`, from the last layer's weights for `every` output if it stores fewer."""
    depth = len(model.layers) - 1
    W, bias = model.layers[depth]
    hidden, rows = _float_hidden(model.layers), W.shape[1]
    weight = _read(W, f"${{name}}_weights{depth}_[i * {rows} + j]")
    if every is not None and rows < len(bias):
        if every[:, 0].any():  # inside the function, it takes room only in a program that calls it
            hidden, weight = _table("both", every, "    ") + hidden, _read(W, "both[i * 2 + j]")
        else:
            weight = f"(j ? {_read(W, f'${{name}}_weights{depth}_[i]')} : 0.0f)"
    return _fill(
        _SCORE if len(W) else _SCORE_WITHOUT_INPUTS,
        hidden=hidden,
        inputs=len(W),
        input=_float_input(depth, _buffer(depth)),
        weight=weight,
        bias=_read(bias, f"${{name}}_bias{depth}_[j]"),
    )
