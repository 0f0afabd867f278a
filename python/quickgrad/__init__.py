"""Fast training of small and medium neural networks, spelled like PyTorch."""

from math import e, inf, nan, pi

from quickgrad import _C, _environment, autograd, backends, cuda, nn, optim, utils
from quickgrad._C import (
    Generator,
    abs,
    add,
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    as_strided,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    bool,
    cat,
    ceil,
    clamp_max,
    clamp_min,
    clone,
    cos,
    default_generator,
    detach,
    device,
    div,
    dtype,
    empty,
    eq,
    exp,
    expm1,
    flatten,
    float32,
    float64,
    floor,
    floor_divide,
    from_numpy,
    full,
    gather,
    ge,
    get_num_threads,
    gt,
    index_select,
    int32,
    int64,
    is_floating_point,
    is_grad_enabled,
    le,
    log,
    log1p,
    log_softmax,
    logical_and,
    logical_or,
    logical_xor,
    lt,
    matmul,
    maximum,
    mean,
    minimum,
    mul,
    narrow,
    ne,
    neg,
    numel,
    ones,
    permute,
    pow,
    prod,
    rand,
    randn,
    reciprocal,
    relu,
    relu_,
    remainder,
    reshape,
    round,
    rsqrt,
    select,
    set_num_threads,
    sigmoid,
    sign,
    sin,
    softmax,
    sqrt,
    square,
    squeeze,
    stack,
    sub,
    sum,
    t,
    tanh,
    tensor,
    transpose,
    trunc,
    uint8,
    unsqueeze,
    zeros,
)
from quickgrad._ops.creation import (
    arange,
    as_tensor,
    empty_like,
    eye,
    full_like,
    linspace,
    ones_like,
    rand_like,
    randn_like,
    zeros_like,
)
from quickgrad._ops.elementwise import (
    allclose,
    bitwise_not,
    clamp,
    equal,
    isclose,
    isfinite,
    isinf,
    isnan,
    logical_not,
    masked_fill,
    where,
)
from quickgrad._ops.products import bmm, dot, mm, mv
from quickgrad._ops.random import (
    bernoulli,
    get_rng_state,
    initial_seed,
    manual_seed,
    normal,
    randint,
    randint_like,
    randperm,
    seed,
    set_rng_state,
)
from quickgrad._ops.reduction import logsumexp, max, min, norm, std, var
from quickgrad._ops.shape import chunk, nonzero, split, unbind
from quickgrad._printing import set_printoptions
from quickgrad._summary import summary
from quickgrad._tensor import Size, Tensor, is_tensor
from quickgrad.autograd import enable_grad, no_grad, set_grad_enabled
from quickgrad.backends.cuda import get_float32_matmul_precision, set_float32_matmul_precision
from quickgrad.serialization import load, save

__version__ = "0.1.0"

float = float32
double = float64
int = int32
long = int64
clip = clamp
concat = cat

_environment.apply()
