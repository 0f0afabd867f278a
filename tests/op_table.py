"""The cases that test_ops.py checks. A new op needs one row here.

A row's op takes the library (quickgrad or torch) and one tensor per input. It runs on each of the
row's shape sets, with values drawn from the row's domains.
"""

import math
import operator
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from checks import FLOATS, INTEGERS


@dataclass(frozen=True)
class Domain:
    """How to draw an input: `draw(rng, shape, shape of the first input)`."""

    draw: Callable
    differentiable: bool = True
    hits_kinks: bool = False


def constant(domain):
    return replace(domain, differentiable=False)


def uniform(low, high):
    return Domain(lambda rng, shape, _: rng.uniform(low, high, shape))


def class_count(logits_shape):
    return logits_shape[1 if len(logits_shape) > 1 else 0]


def draw_labels(rng, shape, logits_shape):
    return rng.integers(class_count(logits_shape), size=shape)


def draw_labels_with_gaps(rng, shape, logits_shape):
    labels = np.array(draw_labels(rng, shape, logits_shape))
    labels.reshape(-1)[1::3] = -100
    return labels


def draw_distributions(rng, shape, _):
    mass = rng.uniform(0.1, 1, shape)
    return mass / mass.sum(1 if len(shape) > 1 else 0, keepdims=True)


def draw_one_hot(rng, shape, _):
    mass = rng.uniform(size=shape)
    return (mass == mass.max(1 if len(shape) > 1 else 0, keepdims=True)).astype(float)


def positions(dim):
    return Domain(lambda rng, shape, first: rng.integers(first[dim], size=shape))


REAL = Domain(lambda rng, shape, _: 1.5 * rng.standard_normal(shape))
POSITIVE = uniform(0.25, 3)
NEAR_ONE = uniform(0.8, 1.22)
PROBABILITY = uniform(0.02, 0.98)
NONZERO = Domain(lambda rng, shape, _: rng.uniform(0.5, 3, shape) * rng.choice([-1, 1], shape))
# Halves give ties, exact zeros and values exactly on a threshold.
HALVES = Domain(lambda rng, shape, _: rng.integers(-5, 6, shape) / 2, hits_kinks=True)
SPECIAL = constant(
    Domain(lambda rng, shape, _: rng.choice([0, 1, -2, np.inf, -np.inf, np.nan], shape))
)
WHOLE = constant(Domain(lambda rng, shape, _: rng.integers(-3, 4, shape).astype(float)))
BINARY = constant(Domain(lambda rng, shape, _: rng.integers(2, size=shape).astype(float)))
MASK = Domain(lambda rng, shape, _: rng.uniform(size=shape) < 0.5)
LABELS = Domain(draw_labels)
LABELS_WITH_GAPS = Domain(draw_labels_with_gaps)
DISTRIBUTIONS = Domain(draw_distributions)
ONE_HOT = constant(Domain(draw_one_hot))
WEIGHTS = constant(POSITIVE)

EXACT = (*INTEGERS, "bool")


@dataclass(frozen=True)
class Case:
    name: str
    op: Callable
    shape_sets: list
    domains: tuple
    reference: Callable | None
    exact_dtypes: tuple
    float_dtypes: tuple

    @property
    def dtypes(self):
        return self.float_dtypes + self.exact_dtypes

    def inputs(self, shapes, dtype):
        """An (array, differentiable) pair per input. Labels and masks keep their own dtype."""
        rng = np.random.default_rng(zlib.crc32(f"{self.name}{shapes}".encode()))
        inputs = []
        for shape, domain in zip(shapes, self.domains, strict=True):
            array = np.asarray(domain.draw(rng, shape, shapes[0]))
            is_float = array.dtype.kind == "f"
            differentiable = is_float and dtype in FLOATS and domain.differentiable
            inputs.append((convert(array, dtype) if is_float else array, differentiable))
        return inputs


def convert(array, dtype):
    if dtype == "bool":
        array = array > 0.5
    elif dtype in INTEGERS:
        array = np.rint(3 * (np.abs(array) if dtype == "uint8" else array))
    return np.asarray(array).astype(dtype)


CASES = []


def row(name, op, shape_sets, *domains, reference=None, exact=(), floats=FLOATS):
    """Adds a case. Inputs are real by default; `exact` lists the integer and bool dtypes."""
    domains += (REAL,) * (len(shape_sets[0]) - len(domains))
    CASES.append(Case(name, op, shape_sets, domains, reference, exact, floats))


def label(name, *arguments, **options):
    parts = [*map(str, arguments), *(f"{key}={value}" for key, value in options.items())]
    return f"{name}({','.join(parts)})".replace(" ", "") if parts else name


def function(name, *arguments, **options):
    return lambda lib, *tensors: getattr(lib, name)(*tensors, *arguments, **options)


def method(name, *arguments, **options):
    return lambda lib, x, *rest: getattr(x, name)(*rest, *arguments, **options)


def in_place(name, *arguments, **options):
    return lambda lib, x, *rest: getattr(x.clone(), name + "_")(*rest, *arguments, **options)


def functional(name, *arguments, **options):
    return lambda lib, *tensors: getattr(lib.nn.functional, name)(*tensors, *arguments, **options)


def python_operator(apply):
    return lambda lib, *tensors: apply(*tensors)


def each(*shapes):
    return [(shape,) for shape in shapes]


# Vectors hold 2 to 16 values. These sizes give a tail alone, whole vectors alone, both, and enough
# elements to be shared among threads.
LARGE = (263, 509)
SMALL_UNARY = each((), (0,), (1,), (7,), (64,), (3, 37), (2, 3, 5))
UNARY = [*SMALL_UNARY, (LARGE,)]
SMALL_PAIRS = [
    ((), ()),
    ((0, 3), (3,)),
    ((7,), (7,)),
    ((3, 37), (3, 37)),
    ((5, 19), (19,)),
    ((5, 19), (5, 1)),
    ((67,), ()),
    ((2, 3, 4, 5), (3, 1, 5)),
]
OUTER_PAIRS = [((), (35,)), ((4, 1), (1, 21)), ((3, 1, 5), (2, 1, 4, 1))]
PAIRS = [*SMALL_PAIRS, *OUTER_PAIRS, (LARGE, LARGE)]
LARGE_BROADCASTS = [(LARGE, LARGE[1:]), (LARGE, (LARGE[0], 1)), ((1,), LARGE)]
SMALL_MATRICES = each((2, 2), (5, 3), (3, 16), (4, 37), (67, 2), (3, 4, 5), (2, 19, 3, 2))
MATRICES = [*SMALL_MATRICES, (LARGE,)]
CUBES = each((2, 3, 4), (3, 17, 5), (5, 2, 35))


# Elementwise functions of one tensor.


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


for name, domain, reference, exact in [
    ("neg", REAL, np.negative, INTEGERS),
    ("abs", REAL, np.abs, INTEGERS),
    ("sign", REAL, np.sign, INTEGERS),
    ("sqrt", POSITIVE, np.sqrt, EXACT),
    ("rsqrt", POSITIVE, lambda x: x**-0.5, EXACT),
    ("square", REAL, np.square, INTEGERS),
    ("reciprocal", NONZERO, np.reciprocal, EXACT),
    ("exp", REAL, np.exp, EXACT),
    ("expm1", REAL, np.expm1, EXACT),
    ("log", POSITIVE, np.log, EXACT),
    ("log1p", POSITIVE, np.log1p, EXACT),
    ("sin", REAL, np.sin, EXACT),
    ("cos", REAL, np.cos, EXACT),
    # Near saturation the slope 1 - y**2 has no relative accuracy; test_numerics.py covers that.
    ("tanh", uniform(-2, 2), np.tanh, EXACT),
    ("sigmoid", REAL, sigmoid, EXACT),
    ("relu", REAL, lambda x: np.maximum(x, 0), INTEGERS),
    ("floor", REAL, np.floor, INTEGERS),
    ("ceil", REAL, np.ceil, INTEGERS),
    ("round", REAL, np.rint, INTEGERS),
    ("trunc", REAL, np.trunc, INTEGERS),
]:
    row(name, function(name), UNARY, domain, reference=reference, exact=exact)
    row(name + "_", in_place(name), SMALL_UNARY, domain, reference=reference)

for name in ["abs", "sign", "relu", "floor", "ceil", "round", "trunc"]:
    row(f"{name}-on-kinks", method(name), SMALL_UNARY, HALVES)
for name in ["isnan", "isinf", "isfinite", "logical_not"]:
    row(name, function(name), UNARY, SPECIAL, reference=getattr(np, name))
    row(f"{name}-method", method(name), SMALL_UNARY, HALVES, exact=EXACT)

row("-x", python_operator(operator.neg), SMALL_UNARY, exact=INTEGERS)
row("abs(x)", python_operator(abs), SMALL_UNARY, exact=INTEGERS)
row("~x", python_operator(operator.invert), SMALL_UNARY, exact=EXACT, floats=())
row("bitwise_not", function("bitwise_not"), UNARY, exact=EXACT, floats=())

for bounds in [{"min": 1}, {"max": 2}, {"min": 0, "max": 2}, {"min": 2, "max": 1}]:
    row(label("clamp", **bounds), function("clamp", **bounds), UNARY, HALVES, exact=INTEGERS)
row(
    "clamp",
    method("clamp", -0.5, 1.5),
    UNARY,
    reference=lambda x: x.clip(-0.5, 1.5),
    exact=INTEGERS,
)
row("clamp_", in_place("clamp", -0.5, 1.5), SMALL_UNARY)

for exponent, domain in [(0, REAL), (1, REAL), (2, REAL), (3, REAL), (-1, NONZERO), (-2, NONZERO)]:
    exact = INTEGERS if exponent >= 0 else ()
    row(label("pow", exponent), function("pow", exponent), SMALL_UNARY, domain, exact=exact)
for exponent in [0.5, -0.5, 2.0, 1.7]:
    row(label("pow", exponent), method("pow", exponent), SMALL_UNARY, POSITIVE, exact=INTEGERS)
for exponent in [0, 1, 2]:
    row(f"x**{exponent}-at-zero", method("pow", exponent), SMALL_UNARY, HALVES)

for name in ["float", "double", "long", "int", "bool", "byte"]:
    row(name, method(name), UNARY, uniform(0, 40), exact=EXACT)
row("long-truncates", method("long"), SMALL_UNARY)


# Elementwise functions of several tensors.

for name, left, right, reference, exact in [
    ("add", REAL, REAL, np.add, EXACT),
    ("sub", REAL, REAL, np.subtract, INTEGERS),
    ("mul", REAL, REAL, np.multiply, EXACT),
    ("div", REAL, NONZERO, np.divide, EXACT),
    ("floor_divide", constant(REAL), constant(NONZERO), np.floor_divide, INTEGERS),
    ("remainder", REAL, NONZERO, np.remainder, INTEGERS),
    ("pow", POSITIVE, POSITIVE, np.power, INTEGERS),
]:
    row(name, function(name), PAIRS, left, right, reference=reference, exact=exact)
    exact = () if name == "div" else exact
    row(name + "_", in_place(name), SMALL_PAIRS, left, right, reference=reference, exact=exact)

row("mul-large-broadcast", function("mul"), LARGE_BROADCASTS, POSITIVE, POSITIVE, exact=EXACT)
row("pow-negative-base", function("pow"), SMALL_PAIRS, NONZERO, WHOLE)
for name in ["add", "sub"]:
    row(label(name, alpha=3), function(name, alpha=3), SMALL_PAIRS, exact=INTEGERS)
    row(label(name + "_", alpha=-0.5), in_place(name, alpha=-0.5), SMALL_PAIRS)
for mode in ["floor", "trunc"]:
    op = function("div", rounding_mode=mode)
    row(label("div", rounding_mode=mode), op, PAIRS, REAL, NONZERO, exact=INTEGERS)

for name in ["maximum", "minimum"]:
    row(name, function(name), PAIRS, reference=getattr(np, name), exact=EXACT)
    row(f"{name}-with-ties", method(name), SMALL_PAIRS, HALVES, HALVES)
    row(f"{name[:3]}-of-two", function(name[:3]), SMALL_PAIRS, reference=getattr(np, name))

for name in ["eq", "ne", "lt", "le", "gt", "ge"]:
    compare = getattr(operator, name)
    row(name, function(name), PAIRS, HALVES, HALVES, reference=compare, exact=EXACT)
    row(f"{name}-operator", python_operator(compare), SMALL_PAIRS, SPECIAL, SPECIAL)
    row(label(name, 1.5), method(name, 1.5), SMALL_UNARY, HALVES, exact=EXACT)
for name in ["logical_and", "logical_or"]:
    row(name, function(name), PAIRS, HALVES, HALVES, reference=getattr(np, name), exact=EXACT)
for name, apply in [("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)]:
    row(f"bitwise_{name}", function(f"bitwise_{name}"), PAIRS, exact=EXACT, floats=())
    row(f"{name}-operator", python_operator(apply), SMALL_PAIRS, exact=EXACT, floats=())

for symbol, apply, augment, domain in [
    ("+", operator.add, operator.iadd, REAL),
    ("-", operator.sub, operator.isub, REAL),
    ("*", operator.mul, operator.imul, REAL),
    ("/", operator.truediv, operator.itruediv, NONZERO),
    ("//", operator.floordiv, operator.ifloordiv, constant(NONZERO)),
    ("%", operator.mod, operator.imod, constant(NONZERO)),
    ("**", operator.pow, operator.ipow, POSITIVE),
]:
    for name, op, shape_sets, exact in [
        (f"x{symbol}y", lambda _, x, y, f=apply: f(x, y), SMALL_PAIRS, INTEGERS),
        (f"x{symbol}=y", lambda _, x, y, f=augment: f(x.clone(), y), SMALL_PAIRS, ()),
        (f"x{symbol}3", lambda _, x, f=apply: f(x, 3), SMALL_UNARY, INTEGERS),
        (f"2.5{symbol}x", lambda _, x, f=apply: f(2.5, x), SMALL_UNARY, INTEGERS),
    ]:
        row(name, op, shape_sets, *[domain] * len(shape_sets[0]), exact=exact)

TRIPLES = [((), (), ()), ((37,),) * 3, ((5, 1), (19,), ()), ((3,), (2, 4, 3), (4, 1)), (LARGE,) * 3]
row("where", function("where"), TRIPLES, MASK, reference=np.where, exact=EXACT)
row("where-scalar", lambda lib, m, x: lib.where(m, x, 2), SMALL_PAIRS, MASK, exact=INTEGERS)
row("where-scalars", lambda lib, m: lib.where(m, 1.0, -1.0), SMALL_UNARY, MASK)
row(
    "masked_fill",
    method("masked_fill", 1),
    [*SMALL_PAIRS, (LARGE, LARGE)],
    REAL,
    MASK,
    reference=lambda x, mask: np.where(mask, 1, x),
    exact=EXACT,
)
row("masked_fill_", in_place("masked_fill", -2.5), SMALL_PAIRS, REAL, MASK)
row("fill_", in_place("fill", 1), UNARY, exact=EXACT)
row("zero_", in_place("zero"), UNARY, exact=EXACT)
row("copy_", in_place("copy"), [*SMALL_PAIRS, (LARGE, LARGE)], exact=EXACT)


# Reductions.


def reduction(name, reference, shape_sets, domain=REAL, exact=(), dims=(None, 0, 1, -1), **options):
    for dim in dims:
        keep = dim in (1, (0, -1))
        where = {} if dim is None else {"dim": dim, "keepdim": keep}
        row(
            label(name, **where, **options),
            (method if keep else function)(name, **where, **options),
            shape_sets,
            domain,
            reference=lambda x, dim=dim, keep=keep: reference(x, axis=dim, keepdims=keep),
            exact=exact,
        )


def logsumexp(x, **where):
    return np.log(np.exp(x).sum(**where))


def with_indices(extreme, find):
    return lambda x, **where: (extreme(x, **where), find(x, **where))


def p_norm(p):
    return lambda x, **where: (np.abs(x) ** p).sum(**where) ** (1 / p)


ALL_DIMS = (None, 0, 1, -1, (0, -1))
# An offset keeps long sums away from zero, where no relative error could be asked for.
OFFSET = uniform(-1, 3)
TALL_AND_WIDE = each((40_009, 3), (3, 40_009), (67, 1031))
reduction("sum", np.sum, MATRICES + TALL_AND_WIDE, OFFSET, EXACT, ALL_DIMS)
reduction("mean", np.mean, MATRICES, OFFSET, dims=ALL_DIMS)
reduction("prod", np.prod, SMALL_MATRICES, NEAR_ONE, EXACT)
reduction("amax", np.max, MATRICES, HALVES, EXACT, ALL_DIMS[1:])
reduction("amin", np.min, MATRICES, HALVES, EXACT, ALL_DIMS[1:])
for name, extreme, find in [("max", np.max, np.argmax), ("min", np.min, np.argmin)]:
    reduction(name, extreme, MATRICES, exact=EXACT, dims=[None])
    reduction(name, with_indices(extreme, find), MATRICES, exact=EXACT, dims=[0, 1, -1])
    reduction(f"arg{name}", find, MATRICES + TALL_AND_WIDE, HALVES, INTEGERS)
    row(f"{name}-with-ties", method(name), SMALL_MATRICES, HALVES)
    row(f"{name}-along-dim-with-ties", method(name, 1), SMALL_MATRICES, HALVES)
for name in ["any", "all"]:
    reduction(name, getattr(np, name), MATRICES, BINARY, ("int64", "int32", "bool"))
for name in ["var", "std"]:
    spread = getattr(np, name)
    shape_sets = [*each((5, 4), (6, 37), (67, 4), (4, 6, 5)), (LARGE,)]
    reduction(name, lambda x, f=spread, **where: f(x, ddof=1, **where), shape_sets, dims=ALL_DIMS)
    reduction(name, spread, shape_sets[:-1], dims=[None, 0], correction=0)
    reduction(name, spread, shape_sets[:-1], dims=[-1], unbiased=False)
reduction("norm", p_norm(2), MATRICES, dims=ALL_DIMS)
for p in [1, 3]:
    reduction("norm", p_norm(p), SMALL_MATRICES, dims=[None, 1], p=p)
row("norm(inf)", method("norm", math.inf), SMALL_MATRICES, reference=lambda x: np.abs(x).max())
row("norm-of-zeros", lambda _, x: (x * 0).norm(), SMALL_MATRICES)
reduction("logsumexp", logsumexp, MATRICES, dims=ALL_DIMS[1:])
row("prod-with-zeros", method("prod", 1), each((40, 3), (30, 9)), HALVES)
row("sum-as-float64", lambda lib, x: x.sum(1, dtype=lib.float64), SMALL_MATRICES, exact=EXACT)
for name in ["sum", "mean", "prod", "any", "all"]:
    row(f"{name}-of-nothing", method(name, 0), each((0,), (0, 3), (3, 0), (), (1,)))


def log_softmax(x, dim):
    return x - logsumexp(x, axis=dim, keepdims=True)


for dim in [0, 1, -1]:
    # Narrow logits: a gradient near saturation is a difference of nearly equal numbers.
    for name, reference in [
        ("softmax", lambda x, dim=dim: np.exp(log_softmax(x, dim))),
        ("log_softmax", lambda x, dim=dim: log_softmax(x, dim)),
    ]:
        build = {0: function, 1: functional, -1: method}[dim]
        row(
            label(name, dim),
            build(name, dim=dim),
            MATRICES + each((3, 4099)),
            uniform(-2, 2),
            reference=reference,
        )


# Products. test_matmul.py goes through the shapes of the matrix kernels.

MATRIX_PAIRS = [((1, 1), (1, 1)), ((3, 5), (5, 7)), ((13, 33), (33, 67)), ((2, 0), (0, 3))]
BATCH_PAIRS = [((1, 2, 3), (1, 3, 4)), ((5, 7, 19), (5, 19, 17)), ((0, 2, 3), (0, 3, 4))]
VECTOR_PAIRS = [((1,), (1,)), ((37,), (37,)), ((0,), (0,))]
MATRIX_VECTOR_PAIRS = [((3, 5), (5,)), ((35, 67), (67,))]
MIXED_PAIRS = [
    ((5,), (5, 19)),
    ((5,), (2, 5, 3)),
    ((2, 3, 5), (5,)),
    ((2, 3, 5), (5, 4)),
    ((3, 5), (2, 5, 4)),
    ((2, 1, 3, 5), (4, 5, 2)),
]
PRODUCTS = MATRIX_PAIRS + BATCH_PAIRS + VECTOR_PAIRS + MATRIX_VECTOR_PAIRS + MIXED_PAIRS
for name, shape_sets in [
    ("matmul", PRODUCTS),
    ("mm", MATRIX_PAIRS),
    ("bmm", BATCH_PAIRS),
    ("dot", VECTOR_PAIRS),
    ("mv", MATRIX_VECTOR_PAIRS),
]:
    row(name, function(name), shape_sets, OFFSET, OFFSET, reference=np.matmul, exact=INTEGERS)
row("x@y", python_operator(operator.matmul), MATRIX_PAIRS)

LAYERS = [
    ((1, 1), (1, 1), (1,)),
    ((10, 2), (1, 2), (1,)),
    ((5,), (3, 5), (3,)),
    ((8, 20), (67, 20), (67,)),
    ((2, 3, 7), (17, 7), (17,)),
    ((0, 4), (3, 4), (3,)),
    ((2, 0), (3, 0), (3,)),
    ((131, 203), (157, 203), (157,)),
]
row("linear", functional("linear"), LAYERS, reference=lambda x, w, b: x @ w.T + b)
row("linear-no-bias", functional("linear"), [s[:2] for s in LAYERS], reference=lambda x, w: x @ w.T)


# Views, copies and joins.

for name, op, reference in [
    ("clone", lambda _, x: x.clone(), np.copy),
    ("contiguous", lambda _, x: x.transpose(0, 2).contiguous(), lambda x: x.swapaxes(0, 2)),
    ("view", lambda _, x: x.contiguous().view(-1, x.size(0)), lambda x: x.reshape(-1, len(x))),
    ("view_as", lambda _, x: x.flatten().view_as(x.transpose(0, 1)), None),
    ("reshape", lambda lib, x: lib.reshape(x, (x.size(2), -1)), None),
    ("flatten", lambda lib, x: lib.flatten(x), np.ravel),
    ("flatten(1)", lambda _, x: x.flatten(1), lambda x: x.reshape(len(x), -1)),
    ("flatten(0,1)", lambda _, x: x.flatten(0, 1), lambda x: x.reshape(-1, x.shape[2])),
    ("squeeze", lambda _, x: x[:1, :, :1].squeeze(), lambda x: x[0, :, 0]),
    ("squeeze(dim)", lambda _, x: x[:1, :, :1].squeeze(-1).squeeze(1), lambda x: x[:1, :, 0]),
    (
        "unsqueeze",
        lambda lib, x: lib.unsqueeze(x, 1).unsqueeze(-1),
        lambda x: x[:, None, ..., None],
    ),
    ("transpose", lambda lib, x: lib.transpose(x, -1, 1), lambda x: x.swapaxes(1, 2)),
    ("t", lambda _, x: x[0].t(), lambda x: x[0].T),
    ("T", lambda _, x: x[1].T, lambda x: x[1].T),
    ("permute", lambda _, x: x.permute(2, 0, 1), lambda x: x.transpose(2, 0, 1)),
    ("expand", lambda _, x: x[:, :1].expand(2, -1, 3, -1), None),
    ("expand_as", lambda _, x: x[0, :, :1].expand_as(x), None),
    ("narrow", lambda _, x: x.narrow(2, 1, 3), lambda x: x[..., 1:4]),
    ("narrow-from-end", lambda _, x: x.narrow(-1, -3, 2), lambda x: x[..., -3:-1]),
    ("select", lambda _, x: x.select(1, -1), lambda x: x[:, -1]),
    ("split", lambda lib, x: lib.split(x, 3, 2), None),
    ("split-sizes", lambda _, x: x.split([1, 0, x.size(0) - 1]), None),
    ("chunk", lambda _, x: x.chunk(3, -1), None),
    ("unbind", lambda _, x: x.unbind(1), lambda x: tuple(x.swapaxes(0, 1))),
    ("as_strided", lambda _, x: x.flatten().clone().as_strided((3, 4), (2, 1), 5), None),
    ("slices", lambda _, x: x[1:, None, ::2, -1], lambda x: x[1:, None, ::2, -1]),
    (
        "integer-lists",
        lambda _, x: x[[0, 0, 1], :, [3, 3, 0]],
        lambda x: x[[0, 0, 1], :, [3, 3, 0]],
    ),
    ("mask", lambda _, x: x[x > 0], lambda x: x[x > 0]),
]:
    row(name, op, CUBES, reference=reference, exact=EXACT)
row(
    "large-transpose",
    lambda _, x: x.t().contiguous(),
    each(LARGE),
    reference=np.transpose,
    exact=EXACT,
)
row("nonzero", function("nonzero"), UNARY, HALVES, reference=np.argwhere, exact=EXACT)

for dim, shape_sets in [
    (0, [((2,), (0,), (35,)), ((2, 19), (1, 19), (3, 19)), (LARGE, (1, LARGE[1]), LARGE)]),
    (1, [((3, 1), (3, 17), (3, 4)), ((2, 3, 5), (2, 1, 5), (2, 2, 5))]),
    (-1, [((2, 3, 1), (2, 3, 18), (2, 3, 2))]),
]:
    row(
        label("cat", dim),
        lambda lib, *parts, dim=dim: lib.cat(parts, dim),
        shape_sets,
        reference=lambda *parts, dim=dim: np.concatenate(parts, dim),
        exact=EXACT,
    )
    row(
        label("stack", dim),
        lambda lib, x, y, dim=dim: lib.stack([x, y, x], dim=dim),
        [((19,), (19,)), ((3, 5), (3, 5))],
        reference=lambda x, y, dim=dim: np.stack([x, y, x], dim),
        exact=EXACT,
    )

for dim in [0, 1]:
    row(
        label("index_select", dim),
        lambda lib, x, index, dim=dim: lib.index_select(x, dim, index),
        [((5, 19), (11,)), ((3, 4, 5), (2,)), ((3, 4), (0,)), (LARGE, (400,))],
        REAL,
        positions(dim),
        reference=lambda x, index, dim=dim: x.take(index, dim),
        exact=EXACT,
    )
    row(
        label("gather", dim),
        lambda lib, x, index, dim=dim: lib.gather(x, dim, index),
        [((5, 19), (5, 19)), ((5, 19), (4, 1)), ((3, 4, 5), (2, 4, 3)), (LARGE, LARGE)],
        REAL,
        positions(dim),
        exact=EXACT,
    )


# Activations.


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu(x):
    return x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2


def tanh_gelu(x):
    return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


for name, options, reference in [
    ("relu", {}, lambda x: np.maximum(x, 0)),
    ("relu", {"inplace": True}, lambda x: np.maximum(x, 0)),
    ("leaky_relu", {}, lambda x: np.where(x > 0, x, 0.01 * x)),
    ("leaky_relu", {"negative_slope": -0.3}, lambda x: np.where(x > 0, x, -0.3 * x)),
    ("leaky_relu", {"negative_slope": 2.0, "inplace": True}, lambda x: np.where(x > 0, x, 2 * x)),
    ("elu", {}, elu),
    ("elu", {"alpha": 0.4}, lambda x: elu(x, 0.4)),
    ("elu", {"alpha": 1.7, "inplace": True}, lambda x: elu(x, 1.7)),
    ("gelu", {}, gelu),
    ("gelu", {"approximate": "tanh"}, tanh_gelu),
    ("silu", {}, lambda x: x * sigmoid(x)),
    ("silu", {"inplace": True}, lambda x: x * sigmoid(x)),
    ("softplus", {}, softplus),
    ("softplus", {"beta": 2.5, "threshold": 3.0}, lambda x: softplus(x, 2.5, 3.0)),
    ("sigmoid", {}, sigmoid),
    ("tanh", {}, np.tanh),
]:
    activation = functional(name, **options)
    row(
        label(f"F.{name}", **options),
        lambda lib, x, f=activation, copy="inplace" in options: f(lib, x.clone() if copy else x),
        UNARY,
        reference=reference,
    )
for name in ["leaky_relu", "elu"]:
    row(f"F.{name}-on-kinks", functional(name, 0.3), SMALL_UNARY, HALVES)
row("F.dropout-in-eval", functional("dropout", 0.5, training=False), SMALL_UNARY, reference=np.copy)
row(
    "F.one_hot",
    lambda lib, x, labels: lib.nn.functional.one_hot(labels, x.size(1)),
    [((1, 3), ()), ((1, 19), (7,)), ((1, 4), (2, 5))],
    REAL,
    LABELS,
    reference=lambda x, labels: np.eye(x.shape[1], dtype=np.int64)[labels],
)


# Losses.

REDUCE = {"none": lambda terms: terms, "mean": np.mean, "sum": np.sum}


def loss(name, variant, shape_sets, domains, terms=None, keywords=(), **options):
    """Adds a row per reduction. Inputs after the target are passed under `keywords`."""
    for how, reduce in REDUCE.items():

        def op(lib, x, target, *extras, how=how):
            named = dict(zip(keywords, extras, strict=True))
            return getattr(lib.nn.functional, name)(x, target, reduction=how, **named, **options)

        row(
            label(name, how, *filter(None, [variant]), *keywords, **options),
            op,
            # Reductions share their kernels, so one of them is enough at the large size.
            [shapes for shapes in shape_sets if how == "mean" or shapes[0] != LARGE],
            *domains,
            reference=terms and (lambda *arrays, reduce=reduce: reduce(terms(*arrays))),
        )


def picked(scores, labels):
    dim = 1 if scores.ndim > 1 else 0
    return -np.take_along_axis(scores, np.expand_dims(labels, dim), dim).squeeze(dim)


def log_probabilities(logits):
    return log_softmax(logits, 1 if logits.ndim > 1 else 0)


def with_class_weights(shape_sets):
    return [(*shapes, (class_count(shapes[0]),)) for shapes in shape_sets]


LOGITS = [(5,), (1, 2), (8, 4), (33, 10), (5, 16), (7, 37), (3, 4, 19), (2, 5, 3, 2), LARGE]
LABELLED = [(shape, shape[:1] + shape[2:] if len(shape) > 1 else ()) for shape in LOGITS]
SOFT = [(shape, shape) for shape in LOGITS]
LOGIT = uniform(-3, 0)

loss("nll_loss", "", LABELLED, (LOGIT, LABELS), picked)
loss("cross_entropy", "", LABELLED, (LOGIT, LABELS), lambda x, y: picked(log_probabilities(x), y))
row(
    "cross_entropy-tall-and-wide",
    functional("cross_entropy"),
    [((20_011, 3), (20_011,)), ((3, 4099), (3,))],
    LOGIT,
    LABELS,
)
for name, options in [
    ("nll_loss", {}),
    ("cross_entropy", {}),
    ("cross_entropy", {"label_smoothing": 0.2}),
]:
    weighted = with_class_weights(LABELLED)
    loss(name, "gaps", LABELLED, (LOGIT, LABELS_WITH_GAPS), **options)
    loss(name, "gaps", weighted, (LOGIT, LABELS_WITH_GAPS, WEIGHTS), None, ["weight"], **options)
    loss(name, "", LABELLED[2:-1], (LOGIT, LABELS), ignore_index=1, **options)
loss("cross_entropy", "", LABELLED[:-1], (LOGIT, LABELS), label_smoothing=1.0)

for variant, targets in [
    ("one-hot", ONE_HOT),
    ("soft", DISTRIBUTIONS),
    ("unnormalised", constant(POSITIVE)),
]:
    loss(
        "cross_entropy",
        variant,
        SOFT,
        (LOGIT, targets),
        lambda x, p: -(p * log_probabilities(x)).sum(1 if x.ndim > 1 else 0),
    )
for options in [{}, {"label_smoothing": 0.2}]:
    domains = (LOGIT, DISTRIBUTIONS, WEIGHTS)
    loss("cross_entropy", "soft", with_class_weights(SOFT), domains, None, ["weight"], **options)
loss("cross_entropy", "soft", SOFT[:-1], (LOGIT, DISTRIBUTIONS), label_smoothing=0.2)


def binary_cross_entropy(p, y, weight=1.0, pos_weight=1.0):
    return -weight * (pos_weight * y * np.log(p) + (1 - y) * np.log1p(-p))


def logistic_loss(x, y, weight=1.0, pos_weight=1.0):
    return binary_cross_entropy(sigmoid(x), y, weight, pos_weight)


def huber(x, y, delta=1.0):
    distance = np.abs(x - y)
    return np.where(distance < delta, distance**2 / 2, delta * (distance - delta / 2))


ALIKE = [(shape, shape) for shape in [(), (7,), (10, 1), (4, 16), (3, 37), (2, 3, 5), LARGE]]
PER_ELEMENT = [(*shapes, shapes[0]) for shapes in ALIKE[:-1]]
PER_COLUMN = [(*shapes, shapes[0][-1:]) for shapes in ALIKE]
for name, domain, terms in [
    ("binary_cross_entropy", PROBABILITY, binary_cross_entropy),
    ("binary_cross_entropy_with_logits", REAL, logistic_loss),
]:
    loss(name, "", ALIKE, (domain, BINARY), terms)
    loss(name, "soft", ALIKE[:-1], (domain, PROBABILITY), terms)
    loss(name, "", PER_ELEMENT + PER_COLUMN, (domain, PROBABILITY, WEIGHTS), terms, ["weight"])
loss(
    "binary_cross_entropy_with_logits",
    "",
    PER_COLUMN,
    (REAL, BINARY, WEIGHTS),
    lambda x, y, pos_weight: logistic_loss(x, y, pos_weight=pos_weight),
    ["pos_weight"],
)
loss(
    "binary_cross_entropy_with_logits",
    "",
    [(*shapes, shapes[0][-1:]) for shapes in PER_ELEMENT],
    (REAL, PROBABILITY, WEIGHTS, WEIGHTS),
    logistic_loss,
    ["weight", "pos_weight"],
)

for name, options, terms in [
    ("l1_loss", {}, lambda x, y: np.abs(x - y)),
    ("mse_loss", {}, lambda x, y: (x - y) ** 2),
    ("smooth_l1_loss", {}, huber),
    ("smooth_l1_loss", {"beta": 2.5}, lambda x, y: huber(x, y, 2.5) / 2.5),
    ("smooth_l1_loss", {"beta": 0.0}, lambda x, y: np.abs(x - y)),
    ("huber_loss", {}, huber),
    ("huber_loss", {"delta": 0.4}, lambda x, y: huber(x, y, 0.4)),
]:
    loss(name, "", ALIKE, (REAL, REAL), terms, **options)
    row(
        label(f"{name}-on-kinks", **options),
        functional(name, **options),
        ALIKE[:-1],
        HALVES,
        HALVES,
    )
