"""The top-level names, for editors and type checkers. At run time `_names` finds them."""

# ruff: noqa: F401, F403, I001
# mypy: implicit-reexport
from gradsmith._functions.arithmetic import (
    add_n,
    argmax,
    argmin,
    argsort,
    bincount,
    clip,
    clip_,
    count_nonzero,
    cummax,
    cummin,
    cumprod,
    cumsum,
    einsum,
    log_softmax,
    logcumsumexp,
    logit,
    logit_,
    logsumexp,
    mm,
    mod,
    norm,
    outer,
    pow,
    prod,
    softmax,
    sort,
    std,
    topk,
    var,
)
from gradsmith._functions.creation import (
    arange,
    assign,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    get_default_dtype,
    get_device,
    is_tensor,
    linspace,
    multinomial,
    normal,
    ones,
    rand,
    randint,
    randn,
    randperm,
    set_default_dtype,
    set_device,
    uniform,
    zeros,
)
from gradsmith._functions.files import load, save
from gradsmith._functions.shaping import (
    broadcast_to,
    chunk,
    clone,
    flatten,
    flatten_,
    gather,
    index_add,
    index_add_,
    masked_fill,
    masked_fill_,
    meshgrid,
    moveaxis,
    nonzero,
    put_along_axis,
    repeat_interleave,
    slice,
    split,
    swapaxes,
    t,
    tril,
    tril_,
    triu,
    triu_,
    where,
)
from gradsmith._methods import from_dlpack
from gradsmith.debug import check_nan_inf, profile
from gradsmith.nn._parameter import ParamAttr, create_parameter
from gradsmith.runtime.autograd.engine import grad
from gradsmith.runtime.comm.seeds import get_rng_state
from gradsmith.runtime.comm.seeds import seed
from gradsmith.runtime.comm.seeds import set_rng_state
from gradsmith.runtime.core.state import enable_grad
from gradsmith.runtime.core.state import is_grad_enabled
from gradsmith.runtime.core.state import no_grad
from gradsmith.runtime.core.state import set_grad_enabled
from gradsmith.runtime.core.tensor import Tensor
from gradsmith.runtime.core.tensor import to_tensor

# The first binding of a name counts, so these add only the ops that are public as they are.
from gradsmith.generated import *  # type: ignore[assignment]
