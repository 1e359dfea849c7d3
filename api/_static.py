"""The top-level names. Editors follow these imports, and `_names` reads them as its table."""

# ruff: noqa: F401, F403, I001
# mypy: implicit-reexport
from math import e, inf, nan, pi
from numpy import dtype, newaxis
from gradsmith._exchange import from_dlpack, from_numpy, to_dlpack
from gradsmith.debug import check_nan_inf, profile
from gradsmith.linalg import norm
from gradsmith.nn._parameter import LazyGuard, ParamAttr, create_parameter
from gradsmith.runtime.autograd.engine import grad
from gradsmith.runtime.comm.seeds import get_rng_state, seed, set_rng_state
from gradsmith.runtime.core.state import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from gradsmith.runtime.core.tensor import Tensor, to_tensor

# The first module that has a name provides it.
from gradsmith._functions.asking import *
from gradsmith._functions.in_place import *
from gradsmith._functions.making import *
from gradsmith._functions.moving import *
from gradsmith._functions.numeric import *
from gradsmith._functions.settings import *
from gradsmith._files import load as load
from gradsmith._files import save as save
from gradsmith.generated.python import *  # type: ignore[assignment, has-type]
