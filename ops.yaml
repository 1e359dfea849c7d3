# The built-in ops. docs/registry.md explains the keys, and backward.yaml holds the gradients.
# `make codegen` turns both files into generated/.

# ---- Arithmetic ----------------------------------------------------------------------------------

- op: add
  description: The sum of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  amp: {names: elementwise_add}
  infer_meta:
    func: ElementwiseInferMeta
    spmd_rule: {dims: "..., ... -> ...", linear: [[x, y]]}
  kernel: {func: add}
  inplace: (x -> out)
  operator: add
  torch: torch.add(x, y)
  backward: add_grad
  reference: add_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}

- op: subtract
  description: The difference of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: |
    def sub(x, y, *, alpha: Scalar = 1):
        """x - alpha * y."""
        return subtract(x, y if alpha == 1 else multiply(y, alpha))
    def sub_(x, y, *, alpha: Scalar = 1):
        """`sub`, in place."""
        return subtract_(x, y if alpha == 1 else multiply(y, alpha))
  promote: x, y
  amp: {names: elementwise_sub}
  infer_meta:
    func: NumericInferMeta
    spmd_rule: {dims: "..., ... -> ...", linear: [[x, y]]}
  kernel: {func: subtract}
  inplace: (x -> out)
  operator: sub
  torch: torch.sub(x, y)
  backward: subtract_grad
  reference: subtract_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}

- op: multiply
  description: The product of x and y, element by element.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: |
    mul, mul_
    def deg2rad(x: Tensor):
        """Degrees as radians."""
        return multiply(x, 0.017453292519943295)
    def rad2deg(x: Tensor):
        """Radians as degrees."""
        return multiply(x, 57.29577951308232)
  promote: x, y
  amp: {names: elementwise_mul}
  infer_meta:
    func: ElementwiseInferMeta
    spmd_rule: {dims: "..., ... -> ...", linear: [x, y]}
  kernel: {func: multiply}
  inplace: (x -> out)
  operator: mul
  torch: torch.mul(x, y)
  backward: multiply_grad
  reference: multiply_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}

- op: divide
  description: The true quotient of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: div, div_, true_divide
  promote: x, y
  floating: x, y
  amp: {names: elementwise_div}
  infer_meta:
    func: ElementwiseInferMeta
    spmd_rule: {dims: "..., ... -> ...", linear: [x]}
  kernel: {func: divide}
  inplace: (x -> out)
  operator: truediv
  torch: torch.div(x, y)
  backward: divide_grad
  reference: divide_reference
  samples:
    - {x: [5, 7], y: {shape: [5, 7], low: 0.5, high: 2}}
    - {x: [3, 1, 5], y: {shape: [4, 1], low: -2, high: -0.5}}

- op: floor_divide
  description: The quotient of x and y, rounded down.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: floor_divide}
  inplace: (x -> out)
  operator: floordiv
  torch: torch.floor_divide(x, y).detach()
  reference: floor_divide_reference
  samples:
    - {x: [5, 7], y: {shape: [5, 7], low: 0.5, high: 2}}
    - x: {shape: [5, 7], dtype: int64, low: -9, high: 9}
      y: {shape: [7], dtype: int64, low: 1, high: 4}

- op: remainder
  description: What is left of x after floor division by y. It has the sign of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: |
    mod
    floor_mod, floor_mod_, mod_
  promote: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: remainder}
  inplace: (x -> out)
  operator: mod
  torch: torch.remainder(x, y)
  backward: remainder_grad
  reference: remainder_reference
  samples:
    - {x: [5, 7], y: {shape: [5, 7], low: 0.5, high: 2}}
    - {x: [3, 1, 5], y: {shape: [4, 1], low: -2, high: -0.5}}

- op: elementwise_pow
  description: Each element of x to the power of the matching element of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  infer_meta:
    func: NumericInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: elementwise_pow}
  operator: pow
  torch: torch.pow(x, y)
  backward: elementwise_pow_grad
  reference: elementwise_pow_reference
  samples:
    - {x: {shape: [5, 7], low: 0.5, high: 2}, y: [5, 7]}
    - {x: {shape: [3, 1], low: 0.5, high: 2}, y: [5]}
    - {x: {shape: [5, 7], low: 0.5, high: 2}, y: []}

- op: pow
  description: Each element to the power of the number y.
  args: (Tensor x, Scalar y = 1.0)
  output: Tensor(out)
  python: |
    def pow(x, y: Operand):
        """x to the power of a number or a tensor."""
        return elementwise_pow(x, y)
  amp: black
  infer_meta:
    func: PowInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: pow}
  inplace: (x -> out)
  torch: torch.pow(x, y)
  backward: pow_grad
  reference: pow_reference
  samples:
    - {x: [5, 7], y: 2}
    - {x: [5, 7], y: 3}
    - {x: [5, 7], y: 0}
    - {x: {shape: [5, 7], low: 0.5, high: 2}, y: -1.5}

- op: neg
  description: The negative of each element.
  args: (Tensor x)
  output: Tensor(out)
  python: |
    negative
    def positive(x):
        """x itself."""
        return x
  infer_meta:
    func: NumericInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: neg}
  inplace: (x -> out)
  operator: neg
  torch: torch.neg(x)
  backward: neg_grad
  reference: neg_reference
  samples:
    - {x: [5, 7]}

- op: scale
  description: x * scale + bias, or (x + bias) * scale, in the dtype of x.
  args: (Tensor x, Scalar scale = 1.0, Scalar bias = 0.0, bool bias_after_scale = true)
  output: Tensor(out)
  infer_meta:
    func: NumericInferMeta
    param: [x]
    spmd_rule: AffineInferSpmd
  kernel: {func: scale}
  inplace: (x -> out)
  torch: (x * scale + bias if bias_after_scale else (x + bias) * scale).to(x.dtype)
  backward: scale_grad
  reference: scale_reference
  samples:
    - {x: [5, 7], scale: 1.5}
    - {x: [5, 7], scale: -2, bias: 0.5}
    - {x: [5, 7], scale: 3, bias: 1, bias_after_scale: false}

- op: add_n
  description: The sum of a list of tensors of one shape.
  args: (Tensor[] inputs)
  output: Tensor(out)
  promote: inputs
  infer_meta:
    func: AddNInferMeta
    spmd_rule: {dims: "... -> ...", linear: [inputs]}
  kernel: {func: add_n}
  torch: sum(inputs[1:], inputs[0])
  backward: add_n_grad
  reference: add_n_reference
  samples:
    - {inputs: [[5, 7], [5, 7], [5, 7]]}
    - {inputs: [[3]]}

- op: lerp
  description: The point at the fraction weight of the way from x to y.
  args: (Tensor x, Tensor y, Tensor weight)
  output: Tensor(out)
  promote: x, y, weight
  floating: x, y, weight
  infer_meta:
    func: LerpInferMeta
    spmd_rule: {dims: "..., ..., ... -> ...", linear: [[x, y]]}
  kernel: {func: lerp}
  inplace: (x -> out)
  torch: x + weight * (y - x)
  backward: lerp_grad
  reference: lerp_reference
  samples:
    - {x: [5, 7], y: [5, 7], weight: [5, 7]}
    - {x: [3, 1], y: [5], weight: []}

# ---- Copies and conversions ----------------------------------------------------------------------

- op: assign
  description: A copy of x.
  args: (Tensor x)
  output: Tensor(out)
  python: clone
  amp: {keeps: x}
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: assign}
  inplace: (x -> out)
  torch: torch.clone(x)
  backward: assign_grad
  reference: assign_reference
  samples:
    - {x: [5, 7]}
    - {x: {shape: [3], dtype: complex128}}

- op: share_data
  description: A tensor with the storage of x, and without its history.
  args: (Tensor x)
  output: Tensor(out)
  no_gradient: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: whole_view}
  view: (x -> out)
  reference: assign_reference
  samples:
    - {x: [5, 7]}

- op: cast
  description: A copy of x in another dtype.
  args: (Tensor x, DataType dtype)
  output: Tensor(out)
  amp: {keeps: x}
  infer_meta:
    func: CastInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: cast}
  inplace: (x -> out)
  method: astype
  torch: |
    (x.real if x.is_complex() and not dtype.is_complex and dtype != torch.bool else x).to(dtype)
  backward: cast_grad
  reference: cast_reference
  samples:
    - {x: [5, 7], dtype: float64}
    - {x: [5, 7], dtype: int32}
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 4}, dtype: float32}

- op: conj
  description: The complex conjugate.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: conj}
  method: conjugate
  torch: torch.conj_physical(x)
  backward: conj_grad
  reference: conj_reference
  samples:
    - {x: [5, 7]}
    - {x: {shape: [5, 7], dtype: complex128}}

- op: real
  description: The real part.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: RealAndImagInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: real}
  torch: torch.real(x)
  backward: real_grad
  reference: real_reference
  samples:
    - {x: [5, 7]}
    - {x: {shape: [5, 7], dtype: complex128}}

- op: imag
  description: The imaginary part, which is zero for a real tensor.
  args: (Tensor x)
  output: Tensor(out)
  python: |
    def isreal(x):
        """Whether each element's imaginary part is 0."""
        return equal(imag(x), 0) if is_complex(x.dtype) else ones_like(x, "bool")
  infer_meta:
    func: RealAndImagInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: imag}
  torch: x.imag if x.is_complex() else torch.zeros_like(x)
  backward: imag_grad
  reference: imag_reference
  samples:
    - {x: [5, 7]}
    - {x: {shape: [5, 7], dtype: complex128}}

# ---- Selection -----------------------------------------------------------------------------------

- op: where
  description: The elements of x where condition holds, and those of y elsewhere.
  args: (Tensor condition, Tensor x, Tensor y)
  output: Tensor(out)
  python: |
    def where(condition, x=None, y=None) -> Any:
        """x where the condition holds and y elsewhere. Without them, where it holds."""
        is_query = x is None and y is None
        return (*unbind(nonzero(condition), 1),) if is_query else where(condition, x, y)
  promote: x, y
  no_gradient: condition
  infer_meta:
    func: WhereInferMeta
    spmd_rule: {dims: "..., ..., ... -> ...", linear: [[x, y]]}
  kernel: {func: where}
  inplace: (x -> out)
  torch: torch.where(condition.bool(), x, y)
  backward: where_grad
  reference: where_reference
  samples:
    - {condition: {shape: [5, 7], dtype: bool}, x: [5, 7], y: [5, 7]}
    - {condition: {shape: [3, 1], dtype: bool}, x: [5], y: []}

- op: zero_unless
  description: The elements of x where mask holds, and zero elsewhere, even in place of NaN.
  args: (Tensor x, Tensor mask)
  output: Tensor(out)
  no_gradient: mask
  infer_meta:
    func: ZeroUnlessInferMeta
    spmd_rule: {dims: "..., ... -> ...", linear: [x]}
  kernel: {func: zero_unless}
  torch: torch.where(mask.bool(), x, torch.zeros_like(x))
  backward: zero_unless_grad
  reference: zero_unless_reference
  samples:
    - {x: [5, 7], mask: {shape: [5, 7], dtype: bool}}
    - {x: [3, 1], mask: {shape: [5], dtype: bool}}
    - {x: {values: [.inf, .nan, 2]}, mask: {values: [false, false, true], dtype: bool}}
    - {x: {shape: [5], dtype: complex128}, mask: {shape: [5], dtype: bool}}

- op: maximum
  description: The larger of x and y, or NaN if either is. Ties share the gradient.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  amp: {names: elementwise_max}
  infer_meta:
    func: OrderedInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: maximum}
  torch: torch.maximum(x, y)
  backward: maximum_grad
  reference: maximum_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}
    - {x: {values: [.nan, 1, -2]}, y: {values: [0, .nan, 3]}}

- op: minimum
  description: The smaller of x and y, or NaN if either is. Ties share the gradient.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  amp: {names: elementwise_min}
  infer_meta:
    func: OrderedInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: minimum}
  torch: torch.minimum(x, y)
  backward: minimum_grad
  reference: minimum_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}
    - {x: {values: [.nan, 1, -2]}, y: {values: [0, .nan, 3]}}

- op: fmax
  description: The larger of x and y, passing over a NaN in one of them.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  infer_meta:
    func: OrderedInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: fmax}
  torch: torch.fmax(x, y)
  backward: fmax_grad
  reference: fmax_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}
    - {x: [5, 7], y: .nan}

- op: fmin
  description: The smaller of x and y, passing over a NaN in one of them.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  infer_meta:
    func: OrderedInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: fmin}
  torch: torch.fmin(x, y)
  backward: fmin_grad
  reference: fmin_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}
    - {x: [5, 7], y: .nan}

- op: clip
  description: Each element limited to the range from min to max.
  args: (Tensor x, Scalar(float) min, Scalar(float) max)
  output: Tensor(out)
  infer_meta:
    func: ClipInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: clip}
  inplace: (x -> out)
  torch: torch.clamp(x, min, max).to(x.dtype)
  backward: clip_grad
  reference: clip_reference
  samples:
    - {x: [5, 7], min: -1, max: 0.5}

# ---- Signs and rounding --------------------------------------------------------------------------

- op: abs
  description: The absolute value.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: RealAndImagInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: abs}
  inplace: (x -> out)
  operator: abs
  torch: torch.abs(x)
  backward: abs_grad
  reference: abs_reference
  samples:
    - {x: [5, 7]}
    - {x: {shape: [5, 7], dtype: complex128}}

- op: sign
  description: Each element divided by its absolute value, and 0 for 0.
  args: (Tensor x)
  output: Tensor(out)
  python: sgn
  infer_meta:
    func: NumericInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: sign}
  torch: torch.where(x.isnan(), x, x.sgn())
  backward: sign_grad
  reference: sign_reference
  samples:
    - {x: [5, 7]}
    - {x: {shape: [5, 7], dtype: complex128}}
    - {x: {shape: [5, 7], dtype: int64, low: -2, high: 3}}

- op: copysign
  description: The magnitude of x with the sign of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: |
    def signbit(x):
        """Whether the sign is minus, as that of -0.0 is."""
        return less_than(copysign(ones_like(x), x), 0)
  promote: x, y
  floating: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: copysign}
  inplace: (x -> out)
  torch: torch.copysign(x, y)
  backward: copysign_grad
  reference: copysign_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}

- op: floor
  description: Each element rounded down.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: floor}
  inplace: (x -> out)
  torch: torch.floor(x)
  backward: floor_grad
  reference: floor_reference
  samples:
    - {x: [5, 7]}

- op: ceil
  description: Each element rounded up.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: ceil}
  inplace: (x -> out)
  torch: torch.ceil(x)
  backward: ceil_grad
  reference: ceil_reference
  samples:
    - {x: [5, 7]}

- op: trunc
  description: Each element rounded towards zero.
  args: (Tensor input)
  output: Tensor(out)
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: trunc}
  inplace: (input -> out)
  torch: torch.trunc(input)
  backward: trunc_grad
  reference: trunc_reference
  samples:
    - {input: [5, 7]}

- op: frac
  description: What is left of each element without its whole part.
  args: (Tensor x)
  output: Tensor(out)
  formula: out = x - trunc(x)
  inplace: (x -> out)
  reference: frac_reference
  samples:
    - {x: [5, 7]}

- op: round
  description: Each element rounded to a number of decimals, with halves going to the even digit.
  args: (Tensor x, int decimals = 0)
  output: Tensor(out)
  infer_meta:
    func: NumericInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: round}
  inplace: (x -> out)
  torch: torch.round(x, decimals=decimals) if decimals else torch.round(x)
  backward: round_grad
  reference: round_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], decimals: 1}
    - {x: {values: [-1.5, -0.5, 0.5, 1.5, 2.5]}}

# ---- Powers, exponentials and logarithms ---------------------------------------------------------

- op: square
  description: Each element times itself.
  args: (Tensor x)
  output: Tensor(out)
  python: |
    def square_(x):
        """`square`, in place."""
        return pow_(x, 2)
  amp: black
  infer_meta:
    func: NumericInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: square}
  torch: torch.square(x)
  backward: square_grad
  reference: square_reference
  samples:
    - {x: [5, 7]}

- op: sqrt
  description: The square root.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: sqrt}
  inplace: (x -> out)
  torch: torch.sqrt(x)
  backward: sqrt_grad
  reference: sqrt_reference
  samples:
    - {x: {shape: [5, 7], low: 0.5, high: 2}}

- op: rsqrt
  description: One over the square root.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: rsqrt}
  inplace: (x -> out)
  torch: torch.rsqrt(x)
  backward: rsqrt_grad
  reference: rsqrt_reference
  samples:
    - {x: {shape: [5, 7], low: 0.5, high: 2}}

- op: reciprocal
  description: One over each element.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: reciprocal}
  inplace: (x -> out)
  torch: torch.reciprocal(x)
  backward: reciprocal_grad
  reference: reciprocal_reference
  samples:
    - {x: {shape: [5, 7], low: 0.5, high: 2}}

- op: exp
  description: The exponential.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: exp}
  inplace: (x -> out)
  torch: torch.exp(x)
  backward: exp_grad
  reference: exp_reference
  samples:
    - {x: [5, 7]}

- op: expm1
  description: exp(x) - 1, accurate near zero.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: expm1}
  inplace: (x -> out)
  torch: torch.expm1(x)
  backward: expm1_grad
  reference: expm1_reference
  samples:
    - {x: [5, 7]}

- op: log
  description: The natural logarithm.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: log}
  inplace: (x -> out)
  torch: torch.log(x)
  backward: log_grad
  reference: log_reference
  samples:
    - {x: {shape: [5, 7], low: 0.5, high: 2}}

- op: log1p
  description: log(1 + x), accurate near zero.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: log1p}
  inplace: (x -> out)
  torch: torch.log1p(x)
  backward: log1p_grad
  reference: log1p_reference
  samples:
    - {x: {shape: [5, 7], low: 0.5, high: 2}}

- op: log2
  description: The logarithm to base 2.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: log2}
  inplace: (x -> out)
  torch: torch.log2(x)
  backward: log2_grad
  reference: log2_reference
  samples:
    - {x: {shape: [5, 7], low: 0.5, high: 2}}

- op: log10
  description: The logarithm to base 10.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: log10}
  inplace: (x -> out)
  torch: torch.log10(x)
  backward: log10_grad
  reference: log10_reference
  samples:
    - {x: {shape: [5, 7], low: 0.5, high: 2}}

- op: logit
  description: log(x / (1 - x)), after x is limited to the range from eps to 1 - eps.
  args: (Tensor x, float eps = 1e-6)
  output: Tensor(out)
  python: |
    def logit(x, eps=None):
        """log(x / (1 - x)). With eps, x is first limited to [eps, 1 - eps]."""
        return logit(x, eps or 0.0)
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: logit}
  inplace: (x -> out)
  torch: torch.logit(x, eps or None)
  backward: logit_grad
  reference: logit_reference
  samples:
    - {x: {shape: [5, 7], low: 0.1, high: 0.9}}
    - {x: {shape: [5, 7], low: 0, high: 1}, eps: 0.25}

- op: logaddexp
  description: log(exp(x) + exp(y)), without overflow on the way.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: logaddexp}
  torch: torch.logaddexp(x, y)
  backward: logaddexp_grad
  reference: logaddexp_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}

- op: ldexp
  description: x times 2 to the power of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ...", linear: [x]}
  kernel: {func: ldexp}
  inplace: (x -> out)
  backward: ldexp_grad
  reference: ldexp_reference
  samples:
    - {x: [5, 7], y: {shape: [7], low: -9, high: 9}}

- op: frexp
  description: Each element as a mantissa of size 0.5 up to 1, times 2 to a whole exponent.
  args: (Tensor x)
  output: Tensor(mantissa), Tensor(exponent)
  floating: x
  infer_meta:
    func: FrexpInferMeta
    spmd_rule: {dims: "... -> ..., ..."}
  kernel: {func: frexp}
  backward: frexp_grad
  reference: frexp_reference
  samples:
    - {x: [5, 7]}

- op: erf
  description: The error function.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: erf}
  inplace: (x -> out)
  torch: torch.erf(x)
  backward: erf_grad
  reference: erf_reference
  samples:
    - {x: [5, 7]}

# ---- Special functions ---------------------------------------------------------------------------

- op: erfinv
  description: The inverse of the error function.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: erfinv}
  inplace: (x -> out)
  torch: torch.special.erfinv(x)
  backward: erfinv_grad
  reference: erfinv_reference
  domain: -1 < x < 1
  samples:
    - {x: {shape: [5, 7], low: -0.9, high: 0.9}}

- op: gammaln
  description: The logarithm of the absolute value of the gamma function.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: gammaln}
  inplace: (x -> out)
  torch: torch.special.gammaln(x)
  backward: gammaln_grad
  reference: gammaln_reference
  domain: x != 0
  samples:
    - {x: {shape: [5, 7], low: 0.2, high: 6}}
    - {x: {values: [-0.5, -1.25, -3.75]}}

- op: lgamma
  description: The same as gammaln.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: gammaln}
  inplace: (x -> out)
  torch: torch.special.gammaln(x)
  backward: lgamma_grad
  reference: gammaln_reference
  domain: x != 0
  samples:
    - {x: {shape: [5, 7], low: 0.2, high: 6}}

- op: multigammaln
  description: The logarithm of the multivariate gamma function of dimension p.
  args: (Tensor x, int p)
  output: Tensor(out)
  floating: x
  formula: |
    quarter_log_pi = 0.28618247146235004
    out = add_n([gammaln(x - step) for step in half_steps(p)]) + p * (p - 1) * quarter_log_pi
  inplace: (x -> out)
  reference: multigammaln_reference
  domain: x > 1
  samples:
    - {x: {shape: [5, 7], low: 1.5, high: 6}, p: 3}

- op: digamma
  description: The derivative of gammaln.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: digamma}
  inplace: (x -> out)
  torch: torch.special.digamma(x)
  backward: digamma_grad
  reference: digamma_reference
  domain: x != 0
  samples:
    - {x: {shape: [5, 7], low: 0.2, high: 6}}
    - {x: {values: [-0.5, -1.25, -3.75]}}

- op: polygamma
  description: The n-th derivative of digamma.
  args: (Tensor x, int n)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: polygamma}
  inplace: (x -> out)
  torch: torch.special.polygamma(n, x)
  backward: polygamma_grad
  reference: polygamma_reference
  domain: x != 0
  samples:
    - {x: {shape: [5, 7], low: 0.2, high: 6}, n: 2}
    - {x: {shape: [5, 7], low: 0.2, high: 6}, n: 0}
    - {x: {values: [-0.5, -1.25, -3.75]}, n: 1}

- op: gammainc
  description: The regularized lower incomplete gamma function of order x, at y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: gammainc}
  inplace: (x -> out)
  torch: torch.special.gammainc(x, y)
  backward: gammainc_grad
  reference: gammainc_reference
  domain: x > 0, y > 0
  samples:
    - {x: {shape: [5, 7], low: 0.2, high: 6}, y: {shape: [7], low: 0.2, high: 6}}

- op: gammaincc
  description: The regularized upper incomplete gamma function of order x, at y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: gammaincc}
  inplace: (x -> out)
  torch: torch.special.gammaincc(x, y)
  backward: gammaincc_grad
  reference: gammaincc_reference
  domain: x > 0, y > 0
  samples:
    - {x: {shape: [5, 7], low: 0.2, high: 6}, y: {shape: [7], low: 0.2, high: 6}}

- op: i0
  description: The modified Bessel function of the first kind, of order 0.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: i0}
  inplace: (x -> out)
  torch: torch.special.i0(x)
  backward: i0_grad
  reference: i0_reference
  samples:
    - {x: [5, 7]}

- op: i0e
  description: i0(x) times exp(-abs(x)).
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: i0e}
  torch: torch.special.i0e(x)
  backward: i0e_grad
  reference: i0e_reference
  samples:
    - {x: [5, 7]}

- op: i1
  description: The modified Bessel function of the first kind, of order 1.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: i1}
  torch: torch.special.i1(x)
  backward: i1_grad
  reference: i1_reference
  samples:
    - {x: [5, 7]}

- op: i1e
  description: i1(x) times exp(-abs(x)).
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: i1e}
  torch: torch.special.i1e(x)
  backward: i1e_grad
  reference: i1e_reference
  samples:
    - {x: [5, 7]}

- op: heaviside
  description: 1 where x is positive, y where it is 0, and else 0.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: heaviside}
  torch: torch.where(x == 0, y, x > 0)
  backward: heaviside_grad
  reference: heaviside_reference
  samples:
    - {x: [5, 7], y: [7]}
    - {x: {shape: [5, 7], dtype: int64, low: -1, high: 2}, y: [7]}

- op: nextafter
  description: The float that is next to x in the direction of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  no_gradient: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: nextafter}
  torch: torch.nextafter(x, y)
  reference: nextafter_reference
  samples:
    - {x: [5, 7], y: [7]}

- op: bitwise_left_shift
  description: The bits of x moved up by y places. A negative y, or one past the width, gives 0.
  args: (Tensor x, Tensor y, bool is_arithmetic = true)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: BitwiseShiftInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: bitwise_left_shift}
  inplace: (x -> out)
  operator: lshift
  reference: bitwise_left_shift_reference
  samples:
    - x: {shape: [5, 7], dtype: int8, low: -100, high: 100}
      y: {shape: [7], dtype: int8, low: -2, high: 11}

- op: bitwise_right_shift
  description: The bits of x moved down by y places. An arithmetic shift fills up with the sign.
  args: (Tensor x, Tensor y, bool is_arithmetic = true)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: BitwiseShiftInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: bitwise_right_shift}
  inplace: (x -> out)
  operator: rshift
  reference: bitwise_right_shift_reference
  samples:
    - x: {shape: [5, 7], dtype: int8, low: -100, high: 100}
      y: {shape: [7], dtype: int8, low: -2, high: 11}

# ---- Trigonometric and hyperbolic functions ------------------------------------------------------

- op: sin
  description: The sine.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: sin}
  inplace: (x -> out)
  torch: torch.sin(x)
  backward: sin_grad
  reference: sin_reference
  samples:
    - {x: [5, 7]}

- op: sinc
  description: sin(pi * x) / (pi * x), which is 1 at 0.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  formula: |
    angle = x * 3.141592653589793
    is_small = abs(angle) < 0.01
    small = square(zero_unless(angle, is_small))
    large = where(is_small, 1, angle)
    out = where(is_small, 1 - small / 6 * (1 - small / 20 * (1 - small / 42)), sin(large) / large)
  inplace: (x -> out)
  domain: -1e6 <= x <= 1e6
  reference: sinc_reference
  samples:
    - {x: [5, 7]}
    - {x: {values: [0, 0.001, -0.003], dtype: float64}}

- op: cos
  description: The cosine.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: cos}
  inplace: (x -> out)
  torch: torch.cos(x)
  backward: cos_grad
  reference: cos_reference
  samples:
    - {x: [5, 7]}

- op: tan
  description: The tangent.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: tan}
  inplace: (x -> out)
  torch: torch.tan(x)
  backward: tan_grad
  reference: tan_reference
  samples:
    - {x: {shape: [5, 7], low: -0.8, high: 0.8}}

- op: asin
  description: The inverse sine.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: asin}
  inplace: (x -> out)
  torch: torch.asin(x)
  backward: asin_grad
  reference: asin_reference
  samples:
    - {x: {shape: [5, 7], low: -0.8, high: 0.8}}

- op: acos
  description: The inverse cosine.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: acos}
  inplace: (x -> out)
  torch: torch.acos(x)
  backward: acos_grad
  reference: acos_reference
  samples:
    - {x: {shape: [5, 7], low: -0.8, high: 0.8}}

- op: atan
  description: The inverse tangent.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: atan}
  inplace: (x -> out)
  torch: torch.atan(x)
  backward: atan_grad
  reference: atan_reference
  samples:
    - {x: [5, 7]}

- op: atan2
  description: The angle of the point whose ordinate is x and whose abscissa is y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  infer_meta:
    func: Atan2InferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: atan2}
  torch: torch.atan2(x, y)
  backward: atan2_grad
  reference: atan2_reference
  samples:
    - {x: [5, 7], y: {shape: [5, 7], low: 0.5, high: 2}}
    - {x: [3, 1, 5], y: {shape: [4, 1], low: -2, high: -0.5}}

- op: hypot
  description: The length of the vector (x, y), without overflow on the way.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: hypot}
  inplace: (x -> out)
  torch: torch.hypot(x, y)
  backward: hypot_grad
  reference: hypot_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [3, 1, 5], y: [4, 1]}

- op: sinh
  description: The hyperbolic sine.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: sinh}
  inplace: (x -> out)
  torch: torch.sinh(x)
  backward: sinh_grad
  reference: sinh_reference
  samples:
    - {x: [5, 7]}

- op: cosh
  description: The hyperbolic cosine.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: cosh}
  inplace: (x -> out)
  torch: torch.cosh(x)
  backward: cosh_grad
  reference: cosh_reference
  samples:
    - {x: [5, 7]}

- op: tanh
  description: The hyperbolic tangent.
  args: (Tensor x)
  output: Tensor(out)
  python: {nn.functional: "tanh, tanh_"}
  floating: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: tanh}
  inplace: (x -> out)
  torch: torch.tanh(x)
  backward: tanh_grad
  reference: tanh_reference
  samples:
    - {x: [5, 7]}

- op: asinh
  description: The inverse hyperbolic sine.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: asinh}
  inplace: (x -> out)
  torch: torch.asinh(x)
  backward: asinh_grad
  reference: asinh_reference
  samples:
    - {x: [5, 7]}

- op: acosh
  description: The inverse hyperbolic cosine.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: acosh}
  inplace: (x -> out)
  torch: torch.acosh(x)
  backward: acosh_grad
  reference: acosh_reference
  samples:
    - {x: {shape: [5, 7], low: 1.5, high: 3}}

- op: atanh
  description: The inverse hyperbolic tangent.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: UnchangedInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: atanh}
  inplace: (x -> out)
  torch: torch.atanh(x)
  backward: atanh_grad
  reference: atanh_reference
  samples:
    - {x: {shape: [5, 7], low: -0.8, high: 0.8}}

# ---- Activations ---------------------------------------------------------------------------------

- op: relu
  description: max(x, 0).
  args: (Tensor x)
  output: Tensor(out)
  python:
    nn.functional: relu, relu_
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: relu}
  inplace: (x -> out)
  torch: torch.relu(x)
  backward: relu_grad
  reference: relu_reference
  samples:
    - {x: {shape: [5, 7], low: -8, high: 8}}

- op: relu6
  description: Each element limited to the range from 0 to 6.
  args: (Tensor x)
  output: Tensor(out)
  python: {nn.functional: relu6}
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: relu6}
  torch: F.relu6(x)
  backward: relu6_grad
  reference: relu6_reference
  samples:
    - {x: {shape: [5, 7], low: -3, high: 9}}

- op: leaky_relu
  description: x where it is positive, and x * negative_slope elsewhere.
  args: (Tensor x, float negative_slope = 0.02)
  output: Tensor(out)
  python:
    nn.functional: leaky_relu(x, negative_slope=0.01)
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: leaky_relu}
  inplace: (x -> out)
  torch: F.leaky_relu(x, negative_slope)
  backward: leaky_relu_grad
  reference: leaky_relu_reference
  samples:
    - {x: [5, 7], negative_slope: 0.25}

- op: prelu
  description: A leaky ReLU with learned slopes, one in all, one per channel or one per element.
  args: (Tensor x, Tensor alpha, str data_format = "NCHW", str mode = "all")
  output: Tensor(out)
  python:
    nn.functional: |
      def prelu(x, weight: Tensor, data_format="NCHW"):
          order = "NHWC" if data_format[-1] == "C" and data_format != "NC" else "NCHW"
          return prelu(x, weight, order, "all" if weight.size == 1 else "channel")
  data_transform: {support_trans_dtype: alpha}
  floating: x
  infer_meta:
    func: PReluInferMeta
    spmd_rule: PReluInferSpmd
  kernel: {func: prelu, data_type: x}
  backward: prelu_grad
  reference: prelu_reference
  samples:
    - {x: [5, 7], alpha: [1]}
    - {x: [3, 5, 2], alpha: [5], mode: channel}
    - {x: [3, 2, 5], alpha: [5], data_format: NLC, mode: channel}
    - {x: [3, 5, 2], alpha: [1, 5, 2], mode: element}

- op: thresholded_relu
  description: x where it is above threshold, and value elsewhere.
  args: (Tensor x, float threshold = 1.0, float value = 0.0)
  output: Tensor(out)
  python: {nn.functional: "thresholded_relu, thresholded_relu_"}
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: thresholded_relu}
  inplace: (x -> out)
  torch: F.threshold(x, threshold, value)
  backward: thresholded_relu_grad
  reference: thresholded_relu_reference
  samples:
    - {x: [5, 7], threshold: 0.5, value: -1}
    - {x: {values: [0.5, 1, 1.5]}}

- op: sigmoid
  description: The logistic function, 1 / (1 + exp(-x)).
  args: (Tensor x)
  output: Tensor(out)
  python:
    nn.functional: |
      sigmoid
      def glu(x, axis: int = -1):
          """The first half of x along an axis, times the sigmoid of the second."""
          halves = split_with_num(x, 2, axis)
          return halves[0] * sigmoid(halves[1])
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: sigmoid}
  inplace: (x -> out)
  torch: torch.sigmoid(x)
  backward: sigmoid_grad
  reference: sigmoid_reference
  samples:
    - {x: [5, 7]}

- op: logsigmoid
  description: The logarithm of the logistic function.
  args: (Tensor x)
  output: Tensor(out)
  python: {nn.functional: "log_sigmoid, logsigmoid"}
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: logsigmoid}
  torch: F.logsigmoid(x)
  backward: logsigmoid_grad
  reference: logsigmoid_reference
  samples:
    - {x: [5, 7]}

- op: silu
  description: x * sigmoid(x).
  args: (Tensor x)
  output: Tensor(out)
  python: {nn.functional: silu}
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: silu}
  torch: F.silu(x)
  backward: silu_grad
  reference: silu_reference
  samples:
    - {x: [5, 7]}

- op: swish
  description: x * sigmoid(x), the same as silu.
  args: (Tensor x)
  output: Tensor(out)
  python: {nn.functional: swish}
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: swish}
  torch: F.silu(x)
  backward: swish_grad
  reference: swish_reference
  samples:
    - {x: [5, 7]}

- op: swiglu
  description: silu(x) * y. Without y, the two halves of the last dim of x take their places.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: {"nn.functional, incubate.nn.functional": swiglu}
  optional: y
  promote: x, y
  floating: x, y
  infer_meta:
    func: SwiGLUInferMeta
    spmd_rule: {func: SwiGLUInferSpmd, linear: [y]}
  kernel: {func: swiglu}
  torch: |
    halves = x.chunk(2, -1) if y is None else (x, y)
    F.silu(halves[0]) * halves[1]
  backward: swiglu_grad
  reference: swiglu_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - {x: [5, 6], y: null}

- op: gelu
  description: x times the normal distribution function of x, or its approximation by tanh.
  args: (Tensor x, bool approximate = false)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: gelu}
  torch: F.gelu(x, approximate="tanh" if approximate else "none")
  backward: gelu_grad
  reference: gelu_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], approximate: true}

- op: elu
  description: x where it is positive, and alpha * (exp(x) - 1) elsewhere.
  args: (Tensor x, float alpha = 1.0)
  output: Tensor(out)
  python: {nn.functional: "elu, elu_"}
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: elu}
  inplace: (x -> out)
  torch: F.elu(x, alpha)
  backward: elu_grad
  reference: elu_reference
  samples:
    - {x: [5, 7], alpha: 1.5}

- op: celu
  description: x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere.
  args: (Tensor x, float alpha = 1.0)
  output: Tensor(out)
  python: {nn.functional: celu}
  floating: x
  infer_meta:
    func: NonzeroFactorInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: celu}
  torch: F.celu(x, alpha)
  backward: celu_grad
  reference: celu_reference
  samples:
    - {x: [5, 7], alpha: 1.5}

- op: selu
  description: scale * elu(x, alpha), with the constants that keep a unit variance.
  args: (Tensor x, float scale = 1.0507009873554805, float alpha = 1.6732632423543772)
  output: Tensor(out)
  python: {nn.functional: selu}
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: selu}
  torch: scale * F.elu(x, alpha)
  backward: selu_grad
  reference: selu_reference
  samples:
    - {x: [5, 7]}

- op: softplus
  description: log(1 + exp(beta * x)) / beta, and x itself where beta * x is above threshold.
  args: (Tensor x, float beta = 1.0, float threshold = 20.0)
  output: Tensor(out)
  python: {nn.functional: softplus}
  floating: x
  amp: black
  infer_meta:
    func: NonzeroFactorInferMeta
    param: [x, beta]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: softplus}
  torch: F.softplus(x, beta, threshold)
  backward: softplus_grad
  reference: softplus_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], beta: 2, threshold: 1.5}
    - {x: {values: [0.5, 0.75, 1]}, beta: 2, threshold: 1.5}

- op: mish
  description: x * tanh(softplus(x)), where lambda is the threshold of the softplus.
  args: (Tensor x, float lambda)
  output: Tensor(out)
  python:
    nn.functional: |
      def mish(x):
          """x * tanh(softplus(x))."""
          return mish(x, 20.0)
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: mish}
  torch: x * torch.tanh(F.softplus(x, threshold=lambda_))
  backward: mish_grad
  reference: mish_reference
  samples:
    - {x: [5, 7], lambda: 20}
    - {x: [5, 7], lambda: 1}

- op: softsign
  description: x / (1 + abs(x)).
  args: (Tensor x)
  output: Tensor(out)
  python: {nn.functional: softsign}
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: softsign}
  torch: F.softsign(x)
  backward: softsign_grad
  reference: softsign_reference
  samples:
    - {x: [5, 7]}

- op: softshrink
  description: Each element moved towards zero by threshold, and no further than zero.
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
  python: {nn.functional: softshrink}
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: softshrink}
  torch: F.softshrink(x, threshold)
  backward: softshrink_grad
  reference: softshrink_reference
  samples:
    - {x: [5, 7]}

- op: hardshrink
  description: x where its absolute value is above threshold, and zero elsewhere.
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
  python: {nn.functional: hardshrink}
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: hardshrink}
  torch: F.hardshrink(x, threshold)
  backward: hardshrink_grad
  reference: hardshrink_reference
  samples:
    - {x: [5, 7]}
    - {x: {values: [-1, -0.75, 0, 0.75, 1]}, threshold: 0.75}

- op: hardsigmoid
  description: x * slope + offset, limited to the range from 0 to 1.
  args: (Tensor x, float slope = 0.2, float offset = 0.5)
  output: Tensor(out)
  python:
    nn.functional: hardsigmoid(x, slope=0.1666667, offset=0.5)
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: hardsigmoid}
  torch: torch.clamp(x * slope + offset, 0, 1)
  backward: hardsigmoid_grad
  reference: hardsigmoid_reference
  samples:
    - {x: [5, 7], slope: 0.5}

- op: hardswish
  description: x * relu6(x + 3) / 6.
  args: (Tensor x)
  output: Tensor(out)
  python: {nn.functional: hardswish}
  floating: x
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: hardswish}
  torch: F.hardswish(x)
  backward: hardswish_grad
  reference: hardswish_reference
  samples:
    - {x: {shape: [5, 7], low: -5, high: 5}}

- op: hardtanh
  description: Each element limited to the range from t_min to t_max.
  args: (Tensor x, float t_min = 0, float t_max = 24)
  output: Tensor(out)
  python:
    nn.functional: |
      def hardtanh(x, min: float = -1.0, max: float = 1.0):
          """x limited to [min, max]."""
          return hardtanh(x, min, max)
  floating: x
  infer_meta:
    func: ClipInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: hardtanh}
  inplace: (x -> out)
  torch: F.hardtanh(x, t_min, t_max)
  backward: hardtanh_grad
  reference: hardtanh_reference
  samples:
    - {x: [5, 7], t_min: -1, t_max: 1}

- op: stanh
  description: scale_b * tanh(scale_a * x).
  args: (Tensor x, float scale_a = 0.67, float scale_b = 1.7159)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: stanh}
  torch: scale_b * torch.tanh(scale_a * x)
  backward: stanh_grad
  reference: stanh_reference
  samples:
    - {x: [5, 7]}

- op: tanh_shrink
  description: x - tanh(x).
  args: (Tensor x)
  output: Tensor(out)
  python: {nn.functional: tanhshrink}
  floating: x
  amp: black
  infer_meta:
    func: RealInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: tanh_shrink}
  torch: F.tanhshrink(x)
  backward: tanh_shrink_grad
  reference: tanh_shrink_reference
  samples:
    - {x: [5, 7]}

# ---- Comparisons and logic -----------------------------------------------------------------------

- op: equal
  description: Whether each element of x is equal to that of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: eq
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: CompareInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: equal}
  inplace: (x -> out)
  operator: eq
  torch: torch.eq(x, y)
  reference: equal_reference
  samples:
    - {x: [3, 1, 5], y: [4, 1]}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: not_equal
  description: Whether each element of x is different from that of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: ne
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: CompareInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: not_equal}
  inplace: (x -> out)
  operator: ne
  torch: torch.ne(x, y)
  reference: not_equal_reference
  samples:
    - {x: [3, 1, 5], y: [4, 1]}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: less_than
  description: Whether each element of x is less than that of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: less, less_, lt
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: CompareInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: less_than}
  inplace: (x -> out)
  operator: lt
  torch: torch.lt(x, y)
  reference: less_than_reference
  samples:
    - {x: [3, 1, 5], y: [4, 1]}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: less_equal
  description: Whether each element of x is at most that of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: le
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: CompareInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: less_equal}
  inplace: (x -> out)
  operator: le
  torch: torch.le(x, y)
  reference: less_equal_reference
  samples:
    - {x: [3, 1, 5], y: [4, 1]}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: greater_than
  description: Whether each element of x is greater than that of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: greater, gt
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: CompareInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: greater_than}
  inplace: (x -> out)
  operator: gt
  torch: torch.gt(x, y)
  reference: greater_than_reference
  samples:
    - {x: [3, 1, 5], y: [4, 1]}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: greater_equal
  description: Whether each element of x is at least that of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: ge
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: CompareInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: greater_equal}
  inplace: (x -> out)
  operator: ge
  torch: torch.ge(x, y)
  reference: greater_equal_reference
  samples:
    - {x: [3, 1, 5], y: [4, 1]}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: isnan
  description: Whether each element is NaN.
  args: (Tensor x)
  output: Tensor(out)
  python: |
    def nan_to_num(x, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None):
        """x with numbers for NaN and the infinities, by default 0 and the dtype's limits."""
        high = full_like(x, or_largest(posinf, x.dtype, 1))
        low = full_like(x, or_largest(neginf, x.dtype, -1))
        return where(isnan(x), full_like(x, nan), where(isinf(x), where(x > 0, high, low), x))
  no_gradient: x
  infer_meta:
    func: IsfiniteInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: isnan}
  torch: torch.isnan(x)
  reference: isnan_reference
  samples:
    - {x: [5, 7]}
    - {x: {values: [[.nan, .inf, 0], [-.inf, -1.5, 3]]}}

- op: isinf
  description: Whether each element is infinite.
  args: (Tensor x)
  output: Tensor(out)
  python: |
    def isposinf(x):
        """Whether each element is infinite and positive."""
        return isinf(x) & (x > 0)
    def isneginf(x):
        """Whether each element is infinite and negative."""
        return isinf(x) & (x < 0)
  no_gradient: x
  infer_meta:
    func: IsfiniteInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: isinf}
  torch: torch.isinf(x)
  reference: isinf_reference
  samples:
    - {x: [5, 7]}
    - {x: {values: [[.nan, .inf, 0], [-.inf, -1.5, 3]]}}

- op: isfinite
  description: Whether each element is neither infinite nor NaN.
  args: (Tensor x)
  output: Tensor(out)
  no_gradient: x
  infer_meta:
    func: IsfiniteInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: isfinite}
  torch: torch.isfinite(x)
  reference: isfinite_reference
  samples:
    - {x: [5, 7]}
    - {x: {values: [[.nan, .inf, 0], [-.inf, -1.5, 3]]}}

- op: isclose
  description: Whether abs(x - y) <= atol + rtol * abs(y), element by element.
  args: (Tensor x, Tensor y, Scalar(double) rtol = 1e-5, Scalar(double) atol = 1e-8,
    bool equal_nan = false)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: ValueCompareInferMeta
    param: [x, y]
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: isclose}
  torch: torch.isclose(x, y, rtol, atol, equal_nan)
  reference: isclose_reference
  samples:
    - {x: [5, 7], y: [5, 7], atol: 1}
    - {x: [5, 7], y: [7], rtol: 0.5}
    - {x: {values: [[.nan], [.inf], [1]]}, y: {values: [.nan, .inf, -.inf, 1]}}

- op: allclose
  description: Whether isclose holds for every element.
  args: (Tensor x, Tensor y, Scalar(double) rtol = 1e-5, Scalar(double) atol = 1e-8,
    bool equal_nan = false)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: AllValueCompareInferMeta
    param: [x, y]
    spmd_rule: AllcloseInferSpmd
  kernel: {func: allclose}
  torch: torch.isclose(x, y, rtol, atol, equal_nan).all()
  reference: allclose_reference
  samples:
    - {x: [5, 7], y: [5, 7], atol: 3}
    - {x: [3, 1, 5], y: [4, 1], atol: 5}
    - {x: {values: [1, 2]}, y: {values: [2, 2]}, rtol: 0.5}
    - {x: {values: [2, 2]}, y: {values: [1, 2]}, rtol: 0.5}
    - {x: {values: [.nan, 1]}, y: {values: [.nan, 1]}, equal_nan: true}
    - {x: {values: [.nan, 1]}, y: {values: [.nan, 1]}}

- op: equal_all
  description: Whether x and y have the same shape and the same elements.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: CompareAllInferMeta
    spmd_rule: EqualAllInferSpmd
  kernel: {func: equal_all}
  torch: torch.eq(x, y).all() if x.shape == y.shape else x.new_zeros((), dtype=torch.bool)
  reference: equal_all_reference
  samples:
    - {x: [5, 7], y: [5, 7]}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 1}
      y: {shape: [5, 7], dtype: int64, low: 0, high: 1}
    - {x: [5, 7], y: [7]}
    - {x: {values: [1, 2]}, y: {values: [1, 3]}}
    - {x: {values: [1, 1]}, y: {values: [1]}}

- op: logical_and
  description: Whether both x and y are nonzero.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: LogicalBinaryInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: logical_and}
  inplace: (x -> out)
  torch: torch.logical_and(x, y)
  reference: logical_and_reference
  samples:
    - {x: {shape: [5, 7], dtype: bool}, y: {shape: [7], dtype: bool}}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 3}
      y: {shape: [5, 7], dtype: int64, low: 0, high: 3}

- op: logical_or
  description: Whether x or y is nonzero.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: LogicalBinaryInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: logical_or}
  inplace: (x -> out)
  torch: torch.logical_or(x, y)
  reference: logical_or_reference
  samples:
    - {x: {shape: [5, 7], dtype: bool}, y: {shape: [7], dtype: bool}}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 3}
      y: {shape: [5, 7], dtype: int64, low: 0, high: 3}

- op: logical_xor
  description: Whether exactly one of x and y is nonzero.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: LogicalBinaryInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: logical_xor}
  inplace: (x -> out)
  torch: torch.logical_xor(x, y)
  reference: logical_xor_reference
  samples:
    - {x: {shape: [5, 7], dtype: bool}, y: {shape: [7], dtype: bool}}
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 3}
      y: {shape: [5, 7], dtype: int64, low: 0, high: 3}

- op: logical_not
  description: Whether each element is zero.
  args: (Tensor x)
  output: Tensor(out)
  no_gradient: x
  infer_meta:
    func: LogicalNotInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: logical_not}
  inplace: (x -> out)
  torch: torch.logical_not(x)
  reference: logical_not_reference
  samples:
    - {x: {shape: [5, 7], dtype: bool}}
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 3}}

- op: bitwise_and
  description: The bitwise AND of integers or bools.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: BitwiseInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: bitwise_and}
  inplace: (x -> out)
  operator: and
  torch: torch.bitwise_and(x, y)
  reference: bitwise_and_reference
  samples:
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: bitwise_or
  description: The bitwise OR of integers or bools.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: BitwiseInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: bitwise_or}
  inplace: (x -> out)
  operator: or
  torch: torch.bitwise_or(x, y)
  reference: bitwise_or_reference
  samples:
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: bitwise_xor
  description: The bitwise XOR of integers or bools.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: BitwiseInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: bitwise_xor}
  inplace: (x -> out)
  operator: xor
  torch: torch.bitwise_xor(x, y)
  reference: bitwise_xor_reference
  samples:
    - x: {shape: [5, 7], dtype: int64, low: 0, high: 4}
      y: {shape: [7], dtype: int64, low: 0, high: 4}

- op: gcd
  description: The greatest common divisor of integers.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: IntegersInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: gcd}
  inplace: (x -> out)
  torch: torch.gcd(x, y)
  reference: gcd_reference
  samples:
    - x: {shape: [5, 7], dtype: int64, low: -12, high: 12}
      y: {shape: [7], dtype: int64, low: -12, high: 12}

- op: lcm
  description: The least common multiple of integers.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  no_gradient: x, y
  infer_meta:
    func: IntegersInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: lcm}
  inplace: (x -> out)
  torch: torch.lcm(x, y)
  reference: lcm_reference
  samples:
    - x: {shape: [5, 7], dtype: int64, low: -12, high: 12}
      y: {shape: [7], dtype: int64, low: -12, high: 12}

- op: bitwise_not
  description: The bitwise complement of integers or bools.
  args: (Tensor x)
  output: Tensor(out)
  python: bitwise_invert, bitwise_invert_
  no_gradient: x
  infer_meta:
    func: BitwiseInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: bitwise_not}
  inplace: (x -> out)
  operator: invert
  torch: torch.bitwise_not(x)
  reference: bitwise_not_reference
  samples:
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 4}}
    - {x: {shape: [5, 7], dtype: bool}}

# ---- Reductions ----------------------------------------------------------------------------------

- op: sum
  description: The sum over some axes, or over all. Bools and integers add up as int64.
  args: (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output: Tensor(out)
  python: |
    def count_nonzero(x, axis=None, keepdim=False):
        """How many elements are not zero."""
        return sum(not_equal(x, 0), axis, "int64", keepdim)
    def nansum(x, axis=None, dtype=None, keepdim=False):
        """The sum of the elements that are not NaN."""
        return sum(zero_unless(x, ~isnan(x)), axis, dtype, keepdim)
    def nanmean(x, axis=None, keepdim=False):
        """The mean of the elements that are not NaN."""
        counted = ~isnan(x)
        return sum(zero_unless(x, counted), axis, None, keepdim) / sum(counted, axis, None, keepdim)
    def trapezoid(
        y: Tensor, x: Tensor | None = None, dx: Operand | None = None, axis: int = -1
    ):
        """The integral by trapezoids, with the points at x, or dx apart."""
        heights = slice(y, [axis], [1], [y.shape[axis]], (), ()) + slice(y, [axis], [0], [-1], (), ())
        at = None if x is None else reshape(x, along_axis_shape(x.shape, y.ndim, axis, dx))
        widths = (
            (1 if dx is None else dx) if at is None
            else slice(at, [axis], [1], [at.shape[axis]], (), ()) - slice(at, [axis], [0], [-1], (), ())
        )
        return sum(heights * widths / 2, axis)
  amp: {list: black, names: reduce_sum}
  infer_meta:
    func: SumInferMeta
    spmd_rule: {func: ReductionSumInferSpmdDynamic, linear: [x]}
  kernel: {func: sum}
  torch: torch.sum(x.to(dtype or x.dtype), axis or None, keepdim, dtype=dtype)
  backward: sum_grad
  reference: sum_reference
  samples:
    - {x: [5, 7]}
    - {x: [3, 5, 2], axis: [1]}
    - {x: [3, 5, 2], axis: [0, -1], keepdim: true}
    - {x: {shape: [5, 7], dtype: bool}, axis: [0]}
    - {x: [5, 7], axis: [0], dtype: int32}

- op: mean
  description: The mean over some axes, or over all.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  floating: x
  amp: {list: black, names: reduce_mean}
  infer_meta:
    func: ReduceInferMeta
    spmd_rule: {func: ReductionMeanInferSpmdDynamic, linear: [x]}
  kernel: {func: mean}
  torch: torch.mean(x, axis or None, keepdim)
  backward: mean_grad
  reference: mean_reference
  samples:
    - {x: [5, 7]}
    - {x: [3, 5, 2], axis: [1]}
    - {x: [3, 5, 2], axis: [0, -1], keepdim: true}

- op: mean_all
  description: The mean of all elements.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: MeanAllInferMeta
    spmd_rule: {func: ReductionMeanInferSpmdDynamic, linear: [x]}
  kernel: {func: mean_all}
  torch: x.mean()
  backward: mean_all_grad
  reference: mean_all_reference
  samples:
    - {x: [5, 7]}

- op: reduce_as
  description: x summed over the dims along which target would be broadcast to it.
  args: (Tensor x, Tensor target)
  output: Tensor(out)
  no_need_buffer: target
  infer_meta:
    func: ReduceAsInferMeta
    spmd_rule: {func: ReduceAsInferSpmd, linear: [x]}
  kernel: {func: reduce_as}
  torch: x.sum_to_size(target.shape).to(x.dtype)
  backward: reduce_as_grad
  reference: reduce_as_reference
  samples:
    - {x: [5, 7], target: [7]}
    - {x: [3, 5, 2], target: [5, 1]}
    - {x: [5, 7], target: [5, 7]}

- op: prod
  description: The product over some axes, or over all.
  args: (Tensor x, IntArray axis, bool keepdim, bool reduce_all)
  output: Tensor(out)
  python: |
    def prod(x, axis=None, keepdim=False, dtype: DTypeLike = None):
        return prod(x if dtype is None else cast(x, dtype), axis, keepdim, False)
  amp: {list: black, names: reduce_prod}
  infer_meta:
    func: ProdInferMeta
    spmd_rule: prod_rule
  kernel: {func: prod}
  merge: |
    # After a zero, one pass gives zero for finite factors, where a piece alone may overflow.
    after_zero = cumsum(out_pieces == 0, 0, False, True, False) > 0
    is_finite = all(isfinite(x), [] if reduce_all else axis, keepdim)
    out = prod(zero_unless(out_pieces, ~(after_zero & is_finite)), [0], False, False)
  torch: |
    dims = sorted([dim % x.ndim for dim in axis] if axis and x.ndim and not reduce_all else range(x.ndim))
    kept = [dim for dim in range(x.ndim) if dim not in dims]
    out = x.permute(kept + dims).unsqueeze(-1).flatten(len(kept)).prod(-1)
    out.reshape([1 if dim in dims else n for dim, n in enumerate(x.shape)]) if keepdim else out
  backward: prod_grad
  reference: prod_reference
  samples:
    - {x: [3, 5, 2], axis: [1], keepdim: false, reduce_all: false}
    - {x: [3, 5, 2], axis: [0, -1], keepdim: true, reduce_all: false}
    - {x: [3, 2], axis: [], keepdim: false, reduce_all: true}
    - {x: [3, 2], axis: [0], keepdim: true, reduce_all: true}

- op: max
  description: The largest element over some axes, or over all. Ties share the gradient.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  amp: {names: reduce_max}
  infer_meta:
    func: ExtremumInferMeta
    spmd_rule: ReductionMaxInferSpmdDynamic
  kernel: {func: max}
  torch: torch.amax(x, axis, keepdim)
  backward: max_grad
  reference: max_reference
  samples:
    - {x: [5, 7]}
    - {x: [3, 5, 2], axis: [1]}
    - {x: [3, 5, 2], axis: [0, -1], keepdim: true}

- op: min
  description: The smallest element over some axes, or over all. Ties share the gradient.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  amp: {names: reduce_min}
  infer_meta:
    func: ExtremumInferMeta
    spmd_rule: ReductionMinInferSpmdDynamic
  kernel: {func: min}
  torch: torch.amin(x, axis, keepdim)
  backward: min_grad
  reference: min_reference
  samples:
    - {x: [5, 7]}
    - {x: [3, 5, 2], axis: [1]}
    - {x: [3, 5, 2], axis: [0, -1], keepdim: true}

- op: amax
  description: The same as max.
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  invoke: max(x, axis, keepdim)
  reference: amax_reference
  samples:
    - {x: [5, 7]}
    - {x: [3, 5, 2], axis: [1]}
    - {x: [3, 5, 2], axis: [0, -1], keepdim: true}

- op: amin
  description: The same as min.
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  invoke: min(x, axis, keepdim)
  reference: amin_reference
  samples:
    - {x: [5, 7]}
    - {x: [3, 5, 2], axis: [1]}
    - {x: [3, 5, 2], axis: [0, -1], keepdim: true}

- op: all
  description: Whether every element is nonzero, over some axes or over all.
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  no_gradient: x
  infer_meta:
    func: LogicalReduceInferMeta
    spmd_rule: ReductionMinInferSpmdDynamic
  kernel: {func: all}
  torch: torch.all(x.bool(), axis or None, keepdim)
  reference: all_reference
  samples:
    - {x: {shape: [5, 7], dtype: bool}}
    - {x: {shape: [3, 5, 2], dtype: bool}, axis: [0], keepdim: true}
    - {x: {values: [[1, 1, 1], [1, 0, 1], [0, 0, 0]], dtype: bool}, axis: [1]}
    - {x: {values: [[2, -1], [0, -3], [0, 0]], dtype: int64}, axis: [1]}

- op: any
  description: Whether some element is nonzero, over some axes or over all.
  args: (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output: Tensor(out)
  no_gradient: x
  infer_meta:
    func: LogicalReduceInferMeta
    spmd_rule: ReductionMaxInferSpmdDynamic
  kernel: {func: any}
  torch: torch.any(x.bool(), axis or None, keepdim)
  reference: any_reference
  samples:
    - {x: {shape: [5, 7], dtype: bool}}
    - {x: {shape: [3, 5, 2], dtype: bool}, axis: [0], keepdim: true}
    - {x: {values: [[1, 1, 1], [1, 0, 1], [0, 0, 0]], dtype: bool}, axis: [1]}
    - {x: {values: [[2, -1], [0, -3], [0, 0]], dtype: int64}, axis: [1]}

- op: argmax
  description: The index of the first largest element, or of the first NaN, along an axis.
  args: (Tensor x, Scalar(int64_t) axis, bool keepdims = false, bool flatten = false,
    DataType dtype = DataType::INT64)
  output: Tensor(out)
  python: |
    def argmax(x, axis: int | None = None, keepdim: bool = False, dtype="int64"):
        """The index of the first maximum along an axis, or in the flattened tensor."""
        return argmax(x, axis or 0, keepdim, axis is None, dtype)
  no_gradient: x
  infer_meta:
    func: ArgMinMaxInferMeta
    spmd_rule: ArgMaxInferSpmdDynamic
  kernel: {func: argmax}
  formula: |
    dims = [] if flatten else [axis]
    chosen = (x == max(x, dims, True)) | isnan(x)
    first = min(where(chosen, positions(x, dims), x.size), dims, keepdims)
    out = first if dtype is None else cast(first, dtype)
  torch: |
    out = torch.argmax(x, None if flatten else axis, keepdims)
    out.to(dtype or torch.int64)
  reference: argmax_reference
  samples:
    - {x: [5, 7], axis: -1}
    - {x: {shape: [9, 3], dtype: int64, low: 0, high: 4}, axis: 0, keepdims: true}
    - {x: [5, 7], axis: 0, flatten: true, dtype: int32}

- op: argmin
  description: The index of the first smallest element, or of the first NaN, along an axis.
  args: (Tensor x, Scalar(int64_t) axis, bool keepdims = false, bool flatten = false,
    DataType dtype = DataType::INT64)
  output: Tensor(out)
  python: |
    def argmin(x, axis: int | None = None, keepdim: bool = False, dtype="int64"):
        """The index of the first minimum along an axis, or in the flattened tensor."""
        return argmin(x, axis or 0, keepdim, axis is None, dtype)
  no_gradient: x
  infer_meta:
    func: ArgMinMaxInferMeta
    spmd_rule: ArgMaxInferSpmdDynamic
  kernel: {func: argmin}
  formula: |
    dims = [] if flatten else [axis]
    chosen = (x == min(x, dims, True)) | isnan(x)
    first = min(where(chosen, positions(x, dims), x.size), dims, keepdims)
    out = first if dtype is None else cast(first, dtype)
  torch: |
    out = torch.argmin(x, None if flatten else axis, keepdims)
    out.to(dtype or torch.int64)
  reference: argmin_reference
  samples:
    - {x: [5, 7], axis: -1}
    - {x: {shape: [9, 3], dtype: int64, low: 0, high: 4}, axis: 0, keepdims: true}
    - {x: [5, 7], axis: 0, flatten: true, dtype: int32}

- op: positions
  description: Each element's index within some axes of x, or all. The other dims have size 1.
  args: (Tensor x, int[] axis = {})
  output: Tensor(out)
  no_need_buffer: x
  infer_meta:
    func: PositionsInferMeta
    spmd_rule: PositionsInferSpmd
  kernel: {func: positions}
  torch: |
    dims = [dim % x.ndim for dim in axis] if axis else range(x.ndim)
    shape = torch.Size([n if dim in dims else 1 for dim, n in enumerate(x.shape)])
    beside(x, torch.arange(shape.numel()).reshape(shape))
  reference: positions_reference
  samples:
    - {x: [5, 7]}
    - {x: [3, 5, 2], axis: [1]}

- op: logsumexp
  description: log(sum(exp(x))) over some axes, without overflow.
  args: (Tensor x, int[] axis = {0}, bool keepdim = false, bool reduce_all = false)
  output: Tensor(out)
  python: logsumexp(x, axis=None, keepdim=False)
  floating: x
  infer_meta:
    func: LogsumexpInferMeta
    spmd_rule: LogSumExpInferSpmd
  kernel: {func: logsumexp}
  formula: |
    dims = [] if reduce_all else axis
    wide = cast(x, accumulator(x.dtype))
    peak = max(wide, dims, keepdim)
    shift = zero_unless(peak, isfinite(peak))
    terms = exp(wide - unsqueeze(shift, dropped_axes(x.ndim, dims, keepdim)))
    out = cast(log(sum(terms, dims, None, keepdim)) + shift, x.dtype)
  torch: torch.logsumexp(x, axis if axis and not reduce_all else tuple(range(x.ndim)), keepdim)
  backward: logsumexp_grad
  reference: logsumexp_reference
  samples:
    - {x: [5, 7]}
    - {x: [3, 5, 2], axis: [1, 2], keepdim: true}
    - {x: [5, 7], reduce_all: true}

- op: p_norm
  description: The vector norm of order porder along an axis, or of all elements.
  args: (Tensor x, float porder = 2, int axis = -1, float epsilon = 1.0e-12, bool keepdim = false,
    bool asvector = false)
  output: Tensor(out)
  python:
    nn.functional: |
      def normalize(x, p: float = 2, axis=1, epsilon=1e-12):
          """x divided by its p-norm along an axis."""
          return x / maximum(p_norm(x, p, axis, epsilon, True), epsilon)
      def pairwise_distance(x, y: Tensor, p: float = 2.0, epsilon=1e-6, keepdim=False):
          """The p-norm of x - y + epsilon along the last dim."""
          return p_norm(x - y + epsilon, p, -1, 0.0, keepdim)
      def cosine_similarity(x1: Tensor, x2: Tensor, axis=1, eps: float = 1e-8):
          """The cosine of the angle between x1 and x2 along an axis."""
          both = broadcast_tensors([x1, x2])
          sizes = p_norm(both[0], 2, axis) * p_norm(both[1], 2, axis)
          return sum(x1 * x2, [axis]) / maximum(sizes, eps)
    top: |
      def cdist(x, y: Tensor, p: float = 2.0, compute_mode: str | None = None):
          """The distance from each row of x to each of y."""
          is_product = p == 2 and takes_product(compute_mode, x.shape, y.shape)
          return (
              euclidean_distances(x, y) if is_product
              else p_norm(unsqueeze(x, [-2]) - unsqueeze(y, [-3]), p, -1)
          )
      def pdist(x, p: float = 2.0):
          """The distance from each row of a matrix to each later row."""
          distances = p_norm(unsqueeze(x, [1]) - unsqueeze(x, [0]), p, 2)
          return masked_select(distances, triu(ones_like(distances, "bool"), 1))
  floating: x
  amp: {list: black, names: pnorm}
  infer_meta:
    func: PNormInferMeta
    spmd_rule: PNormInferSpmd
  kernel: {func: p_norm}
  formula: |
    dims = [] if asvector else [axis]
    size = abs(cast(x, accumulator(x.dtype)))
    peak = (
        None if porder == 0 or porder == 1
        else max(size, dims, keepdim) if porder > 0
        else min(size, dims, keepdim)
    )
    unit = None if peak is None else where(isfinite(peak) & (peak > 0), peak, 1)
    scaled = size if peak is None else size / unsqueeze(unit, dropped_axes(x.ndim, dims, keepdim))
    norm = (
        peak if is_infinite(porder)
        else sum(size != 0 if porder == 0 else size, dims, size.dtype, keepdim) if peak is None
        else pow(sum(pow(scaled, porder), dims, None, keepdim), 1 / porder) * unit
    )
    out = norm if is_complex(x.dtype) else cast(norm, x.dtype)
  torch: torch.linalg.vector_norm(x, porder, None if asvector else axis, keepdim)
  backward: p_norm_grad
  reference: p_norm_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], porder: 1, axis: 0, keepdim: true}
    - {x: [5, 7], porder: 3, asvector: true}
    - {x: [5, 7], porder: .inf}
    - {x: [5, 7], porder: 0}
    - {x: {shape: [5, 7], low: 0.5, high: 2}, porder: -1.5}
    - {x: {shape: [3, 2], low: -0.5, high: 0.5}, porder: .inf}

- op: euclidean_distances
  description: The distances between rows, by one matrix product. Small ones lose half their digits.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  formula: |
    squares = sum(square(x), [-1], None, True) + unsqueeze(sum(square(y), [-1]), [-2])
    squared = squares - matmul(x, y, False, True) * 2
    out = sqrt(zero_unless(squared, ~(squared <= 0)))
  domain: -1e4 <= x <= 1e4, -1e4 <= y <= 1e4
  reference: euclidean_distances_reference
  samples:
    - {x: [5, 3], y: [2, 4, 3]}

- op: frobenius_norm
  description: The square root of the sum of squares over some axes.
  args: (Tensor x, IntArray axis, bool keep_dim, bool reduce_all)
  output: Tensor(out)
  floating: x
  amp: black
  infer_meta:
    func: FrobeniusNormInferMeta
    spmd_rule: ReductionWholeInferSpmd
  kernel: {func: frobenius_norm}
  formula: |
    dims = [] if reduce_all else axis
    size = abs(cast(x, accumulator(x.dtype)))
    peak = max(size, dims, keep_dim)
    unit = where(isfinite(peak) & (peak > 0), peak, 1)
    scaled = size / unsqueeze(unit, dropped_axes(x.ndim, dims, keep_dim))
    norm = sqrt(sum(square(scaled), dims, None, keep_dim)) * unit
    out = norm if is_complex(x.dtype) else cast(norm, x.dtype)
  torch: torch.linalg.vector_norm(x, 2, None if reduce_all else axis or None, keep_dim)
  backward: frobenius_norm_grad
  reference: frobenius_norm_reference
  samples:
    - {x: [3, 5, 2], axis: [1, 2], keep_dim: false, reduce_all: false}
    - {x: [5, 7], axis: [0], keep_dim: true, reduce_all: true}

- op: norm
  description: x over norm, which is sqrt(sum(x * x) + epsilon) along an axis. gs.norm is another.
  args: (Tensor x, int axis, float epsilon, bool is_test)
  output: Tensor(out), Tensor(norm)
  floating: x
  formula: |
    norm = sqrt(sum(square(x), [axis], None, True) + epsilon)
    out = x / norm
  reference: norm_reference
  samples:
    - {x: [5, 7], axis: -1, epsilon: 0.001, is_test: false}

- op: squared_l2_norm
  description: The sum of the squares of all elements, with the shape [1].
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: SquaredL2NormInferMeta
    spmd_rule: SquaredL2NormInferSpmd
  kernel: {func: squared_l2_norm}
  torch: x.abs().square().sum().reshape(1)
  backward: squared_l2_norm_grad
  reference: squared_l2_norm_reference
  samples:
    - {x: [5, 7]}

# ---- Shapes --------------------------------------------------------------------------------------

- op: reshape
  description: The same elements in another shape, where one -1 is inferred and 0 copies a dim.
  args: (Tensor x, IntArray shape)
  output: Tensor(out)
  python: |
    def unflatten(x, axis: int, shape: Any):
        """A view with one dim split into several, of which one may be -1."""
        return reshape(x, unflattened(x.shape, axis, shape))
  infer_meta:
    func: ReshapeInferMeta
    spmd_rule: {func: ReshapeInferSpmd, linear: [x]}
    local_shape: out
    global_shape: out
  kernel: {func: reshape}
  inplace: (x -> out)
  view: (x -> out)
  torch: x.reshape([x.shape[dim] if n == 0 and x.numel() else n for dim, n in enumerate(shape)])
  backward: reshape_grad
  reference: reshape_reference
  samples:
    - {x: [6, 4], shape: [8, 3]}
    - {x: [5, 2, 3], shape: [0, -1]}
    - {x: [12], shape: [4, 1, 3]}

- op: flatten
  description: The dims from start_axis to stop_axis merged into one.
  args: (Tensor x, int start_axis = 1, int stop_axis = 1)
  output: Tensor(out)
  python: |
    flatten(x, start_axis=0, stop_axis=-1)
    def ravel(input: Tensor):
        """A view as a vector."""
        return flatten(input, 0, -1)
  infer_meta:
    func: FlattenInferMeta
    spmd_rule: {func: FlattenInferSpmd, linear: [x]}
    global_shape: out
  kernel: {func: flatten}
  inplace: (x -> out)
  view: (x -> out)
  torch: torch.flatten(x, start_axis, stop_axis)
  backward: flatten_grad
  reference: flatten_reference
  samples:
    - {x: [4, 3, 5], start_axis: 0, stop_axis: 1}
    - {x: [5, 2, 3], stop_axis: -1}

- op: squeeze
  description: x without the dims of size 1 among the given axes, or among all.
  args: (Tensor x, IntArray axis = {})
  output: Tensor(out)
  infer_meta:
    func: SqueezeInferMeta
    spmd_rule: {func: SqueezeInferSpmd, linear: [x]}
    global_shape: out
  kernel: {func: squeeze}
  inplace: (x -> out)
  view: (x -> out)
  torch: x.squeeze(axis) if axis else x.squeeze()
  backward: squeeze_grad
  reference: squeeze_reference
  samples:
    - {x: [3, 1, 5, 1]}
    - {x: [1, 3, 1], axis: [1, -1]}

- op: unsqueeze
  description: x with a dim of size 1 inserted at each axis in turn.
  args: (Tensor x, IntArray axis = {})
  output: Tensor(out)
  infer_meta:
    func: UnsqueezeInferMeta
    spmd_rule: {func: UnsqueezeInferSpmd, linear: [x]}
    global_shape: out
  kernel: {func: unsqueeze}
  inplace: (x -> out)
  view: (x -> out)
  torch: |
    index = [slice(None)] * x.ndim
    _ = [index.insert(dim % (len(index) + 1), None) for dim in axis]
    x[tuple(index)]
  backward: unsqueeze_grad
  reference: unsqueeze_reference
  samples:
    - {x: [5, 7], axis: [1]}
    - {x: [5, 7], axis: [-1, 0]}
    - {x: [5, 7], axis: [1, 0, -1, -1]}

- op: transpose
  description: x with its dims in the order perm.
  args: (Tensor x, int[] perm)
  output: Tensor(out)
  infer_meta:
    func: TransposeInferMeta
    spmd_rule: {func: TransposeInferSpmd, linear: [x]}
    global_shape: out
  kernel: {func: transpose}
  inplace: (x -> out)
  view: (x -> out)
  torch: x.permute(perm)
  backward: transpose_grad
  reference: transpose_reference
  samples:
    - {x: [3, 5, 2], perm: [2, 0, -2]}

- op: expand
  description: x broadcast to a shape, where -1 keeps a dim.
  args: (Tensor x, IntArray shape = {})
  output: Tensor(out)
  python: broadcast_to(x, shape)
  infer_meta:
    func: ExpandInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
    local_shape: out
  kernel: {func: expand}
  torch: x.expand(shape)
  backward: expand_grad
  reference: expand_reference
  samples:
    - {x: [5, 1], shape: [2, -1, 3]}
    - {x: [1, 3], shape: [2, 3]}

- op: expand_as
  description: x broadcast to the shape of y, or without y to target_shape.
  args: (Tensor x, Tensor y, int[] target_shape = {})
  output: Tensor(out)
  optional: y
  no_need_buffer: y
  infer_meta:
    func: ExpandAsInferMeta
    spmd_rule: {dims: "..., ... -> ...", linear: [x]}
    local_shape: out
  kernel: {func: expand_as}
  torch: x.expand(target_shape if y is None else y.shape)
  backward: expand_as_grad
  reference: expand_as_reference
  samples:
    - {x: [5, 1], y: [2, 5, 3]}
    - {x: [5], y: null, target_shape: [3, 5]}

- op: tile
  description: x repeated along each dim.
  args: (Tensor x, IntArray repeat_times = {})
  output: Tensor(out)
  infer_meta:
    func: TileInferMeta
    spmd_rule: {func: TileInferSpmdDynamic, linear: [x]}
  kernel: {func: tile}
  torch: torch.tile(x, repeat_times)
  backward: tile_grad
  reference: tile_reference
  samples:
    - {x: [5, 3], repeat_times: [2]}
    - {x: [2, 5], repeat_times: [2, 3, 1]}

- op: flip
  description: x with the order of its elements reversed along some axes.
  args: (Tensor x, int[] axis)
  output: Tensor(out)
  python: |
    def rot90(x, k: int = 1, axes: Sequence[int] = (0, 1)):
        """x turned k times by a right angle, from the first of the axes towards the second."""
        flipped, perm = quarter_turns(x.ndim, k, axes)
        return transpose(flip(x, flipped) if flipped else assign(x), perm)
  infer_meta:
    func: FlipInferMeta
    spmd_rule: {func: FlipInferSpmd, linear: [x]}
  kernel: {func: flip}
  torch: torch.flip(x, axis)
  backward: flip_grad
  reference: flip_reference
  samples:
    - {x: [3, 5, 2], axis: [0, -1]}

- op: tril
  description: The matrices in x with zeros above a diagonal.
  args: (Tensor x, int diagonal)
  output: Tensor(out)
  python: tril(x, diagonal=0)
  infer_meta:
    func: TrilInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: tril}
  inplace: (x -> out)
  torch: torch.tril(x, diagonal)
  backward: tril_grad
  reference: tril_reference
  samples:
    - {x: [5, 7], diagonal: 0}
    - {x: [2, 5, 3], diagonal: -1}

- op: triu
  description: The matrices in x with zeros below a diagonal.
  args: (Tensor x, int diagonal)
  output: Tensor(out)
  python: triu(x, diagonal=0)
  infer_meta:
    func: TriuInferMeta
    spmd_rule: {dims: "... -> ...", linear: [x]}
  kernel: {func: triu}
  inplace: (x -> out)
  torch: torch.triu(x, diagonal)
  backward: triu_grad
  reference: triu_reference
  samples:
    - {x: [5, 7], diagonal: 0}
    - {x: [2, 5, 3], diagonal: -1}

- op: numel
  description: The number of elements, as a tensor.
  args: (Tensor x)
  output: Tensor(size)
  no_need_buffer: x
  infer_meta:
    func: NumelInferMeta
  kernel: {func: numel}
  torch: x.new_full((), x.numel(), dtype=torch.int64)
  reference: numel_reference
  samples:
    - {x: [5, 7]}

- op: shape
  description: The shape, as an int32 tensor.
  args: (Tensor input)
  output: Tensor(out)
  no_need_buffer: input
  infer_meta:
    func: ShapeInferMeta
  kernel: {func: shape}
  torch: beside(input, torch.tensor(input.shape, dtype=torch.int32))
  reference: shape_reference
  samples:
    - {input: [5, 7]}

# ---- Joining and splitting -----------------------------------------------------------------------

- op: concat
  description: The tensors joined along an existing axis.
  args: (Tensor[] x, Scalar axis = 0)
  output: Tensor(out)
  python: |
    cat, concatenate
    def hstack(x):
        """The tensors side by side, or vectors end to end."""
        parts = [unsqueeze(part, list(range(1 - part.ndim))) for part in x]
        return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)
    def vstack(x):
        """The tensors one below the other. A vector is a row."""
        return concat([unsqueeze(part, list(range(2 - part.ndim))) for part in x], 0)
    def row_stack(x):
        """The tensors one below the other. A vector is a row."""
        return concat([unsqueeze(part, list(range(2 - part.ndim))) for part in x], 0)
    def column_stack(x):
        """The tensors side by side. A vector is a column."""
        return concat([unsqueeze(part, list(range(part.ndim, 2))) for part in x], 1)
    def dstack(x):
        """The tensors joined along dim 2. A vector is a row of depth 1."""
        parts = [unsqueeze(part, list(range(2 - part.ndim))) for part in x]
        return concat([unsqueeze(part, list(range(part.ndim, 3))) for part in parts], 2)
    def block_diag(inputs: Sequence[Tensor]):
        """A matrix with these blocks along its diagonal."""
        blocks = [unsqueeze(part, list(range(2 - part.ndim))) for part in inputs]
        paddings = block_paddings([block.shape for block in blocks])
        return concat([pad(block, sides, 0) for block, sides in zip(blocks, paddings)], 0)
  promote: x
  infer_meta:
    func: ConcatInferMeta
    spmd_rule: {func: ConcatInferSpmdDynamic, linear: [x]}
  kernel: {func: concat}
  torch: torch.cat(x, axis)
  backward: concat_grad
  reference: concat_reference
  samples:
    - {x: [[5, 2], [5, 3], [5, 1]], axis: -1}
    - {x: [[2, 7], [3, 7]]}
    - {x: [[3]]}

- op: stack
  description: Tensors of one shape joined along a new axis.
  args: (Tensor[] x, int axis = 0)
  output: Tensor(out)
  promote: x
  infer_meta:
    func: StackInferMeta
    spmd_rule: {func: StackInferSpmd, linear: [x]}
  kernel: {func: stack}
  torch: torch.stack(x, axis)
  backward: stack_grad
  reference: stack_reference
  samples:
    - {x: [[5, 3], [5, 3]], axis: 1}
    - {x: [[], [], []]}

- op: split
  description: x cut along an axis into parts of the given sizes, one of which may be -1.
  args: (Tensor x, IntArray sections, Scalar(int) axis)
  output: Tensor[](out)
  infer_meta:
    func: SplitInferMeta
    spmd_rule: {func: SplitInferSpmdDynamic, linear: [x]}
  kernel: {func: split}
  torch: |
    rest = x.shape[axis] - sum([n for n in sections if n >= 0])
    list(torch.split(x, [rest if n < 0 else n for n in sections], axis))
  backward: split_grad
  reference: split_reference
  samples:
    - {x: [5, 7], sections: [2, -1, 1], axis: -1}
    - {x: [3, 2], sections: [0, 3], axis: 0}

- op: split_with_num
  description: x cut along an axis into num equal parts.
  args: (Tensor x, int num, Scalar(int) axis)
  output: Tensor[](out)
  python: |
    def chunk(x, chunks: int, axis=0):
        """That many equal pieces."""
        return split_with_num(x, chunks, axis)
  infer_meta:
    func: SplitWithNumInferMeta
    spmd_rule: {func: SplitWithNumInferSpmdDynamic, linear: [x]}
  kernel: {func: split_with_num}
  torch: list(torch.split(x, [x.shape[axis] // num] * num, axis))
  backward: split_with_num_grad
  reference: split_with_num_reference
  samples:
    - {x: [6, 5], num: 3, axis: -2}
    - {x: [3, 4], num: 2, axis: 1}

- op: unbind
  description: The slices of the input along an axis, without that axis.
  args: (Tensor input, int axis = 0)
  output: Tensor[](out)
  infer_meta:
    func: UnbindInferMeta
    spmd_rule: {func: UnbindInferSpmdDynamic, linear: [input]}
  kernel: {func: unbind}
  torch: list(torch.unbind(input, axis))
  backward: unbind_grad
  reference: unbind_reference
  samples:
    - {input: [5, 3, 2], axis: 1}

- op: unstack
  description: The same as unbind. A num other than 0 must be the size of the axis.
  args: (Tensor x, int axis = 0, int num = 0)
  output: Tensor[](out)
  infer_meta:
    func: UnStackInferMeta
    spmd_rule: {func: UnbindInferSpmdDynamic, linear: [x]}
  kernel: {func: unstack}
  torch: list(torch.unbind(x, axis))
  backward: unstack_grad
  reference: unstack_reference
  samples:
    - {x: [5, 3], axis: -1, num: 3}

# ---- Slices --------------------------------------------------------------------------------------

- op: slice
  description: A range along each of some axes. The dims in decrease_axis are dropped.
  args: (Tensor input, int64_t[] axes, IntArray starts, IntArray ends, int64_t[] infer_flags,
    int64_t[] decrease_axis)
  output: Tensor(out)
  python: |
    def slice(input, axes, starts, ends):
        """A view of a range along each of some axes."""
        return slice(input, axes, starts, ends, (), ())
    def tensor_split(x: Tensor, num_or_indices: Any, axis: int = 0) -> list[Tensor]:
        """Views of that many nearly equal pieces, or of those between the indices."""
        bounds = split_bounds(x.shape, axis, num_or_indices)
        return [slice(x, [axis], [start], [end], (), ()) for start, end in bounds]
    def hsplit(x: Tensor, num_or_indices: Any) -> list[Tensor]:
        """`tensor_split` into columns, or along a vector."""
        axis = 1 if x.ndim > 1 else 0
        bounds = split_bounds(x.shape, axis, num_or_indices)
        return [slice(x, [axis], [start], [end], (), ()) for start, end in bounds]
    def vsplit(x: Tensor, num_or_indices: Any) -> list[Tensor]:
        """`tensor_split` into rows."""
        bounds = split_bounds(x.shape, 0, num_or_indices)
        return [slice(x, [0], [start], [end], (), ()) for start, end in bounds]
    def dsplit(x: Tensor, num_or_indices: Any) -> list[Tensor]:
        """`tensor_split` along dim 2."""
        bounds = split_bounds(x.shape, 2, num_or_indices)
        return [slice(x, [2], [start], [end], (), ()) for start, end in bounds]
    def narrow(input, dim: int, start: int | Tensor, length: int):
        """A view of `length` elements along a dim."""
        first, end = narrowed(input.shape, dim, start, length)
        return slice(input, [dim], [first], [end], (), ())
  infer_meta:
    func: SliceRawInferMeta
    spmd_rule: {func: masked_slice_rule, linear: [input]}
  kernel: {func: slice}
  view: (input -> out)
  torch: |
    dims = [axis % input.ndim for axis in axes]
    cuts = [slice(start, end) for start, end in zip(starts, ends)]
    out = input[tuple([cuts[dims.index(d)] if d in dims else slice(None) for d in range(input.ndim)])]
    out.squeeze(decrease_axis) if decrease_axis else out
  backward: slice_grad
  reference: slice_reference
  samples:
    - {input: [5, 7], axes: [1], starts: [1], ends: [-2], infer_flags: [], decrease_axis: []}
    - input: [3, 5]
      axes: [0, 1]
      starts: [2, 0]
      ends: [3, 9]
      infer_flags: []
      decrease_axis: [0]

- op: strided_slice
  description: A range with a step along each of some axes, as in a Python slice.
  args: (Tensor x, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output: Tensor(out)
  infer_meta:
    func: StridedSliceInferMeta
    spmd_rule: {func: masked_strided_slice_rule, linear: [x]}
  kernel: {func: strided_slice}
  view: (x -> out)
  torch: |
    dims = [axis % x.ndim for axis in axes]
    spans = [range(x.shape[d])[a:b:c] for d, a, b, c in zip(dims, starts, ends, strides)]
    cuts = [slice(min(s), max(s) + 1, abs(s.step)) if s else slice(0, 0) for s in spans]
    out = x[tuple([cuts[dims.index(d)] if d in dims else slice(None) for d in range(x.ndim)])]
    out.flip([d for d, step in zip(dims, strides) if step < 0]) if min(strides, default=1) < 0 else out
  backward: strided_slice_grad
  reference: strided_slice_reference
  samples:
    - {x: [5, 7], axes: [1], starts: [1], ends: [9], strides: [2]}
    - {x: [5, 7], axes: [0, 1], starts: [-1, 0], ends: [-9, 7], strides: [-1, 1]}

- op: set_value_with_tensor
  description: x with values broadcast into a slice of it.
  args: (Tensor x, Tensor values, IntArray starts, IntArray ends, IntArray steps, int64_t[] axes,
    int64_t[] decrease_axes, int64_t[] none_axes)
  output: Tensor(out)
  python: |
    def slice_scatter(x, value: Tensor, axes, starts, ends, strides: Ints):
        """x with other values in a slice."""
        return set_value_with_tensor(x, value, starts, ends, strides, axes, (), ())
    def select_scatter(x, values, axis: int, index: int):
        """x with other values at one index of an axis."""
        first, end = narrowed(x.shape, axis, index, 1)
        return set_value_with_tensor(x, values, [first], [end], [1], [axis], [axis], ())
  data_transform: {support_trans_dtype: values}
  infer_meta:
    func: SetValueWithTensorInferMeta
    spmd_rule: {func: SetValueInferSpmd, linear: [[x, values]]}
  kernel: {func: set_value_with_tensor, data_type: x}
  inplace: (x -> out)
  backward: set_value_with_tensor_grad
  reference: set_value_with_tensor_reference
  samples:
    - x: [5, 7]
      values: [7]
      starts: [0]
      ends: [5]
      steps: [2]
      axes: [0]
      decrease_axes: []
      none_axes: []
    - x: [5, 7]
      values: [5, 1]
      starts: [3]
      ends: [4]
      steps: [1]
      axes: [1]
      decrease_axes: [1]
      none_axes: [2]

- op: set_value
  description: x with numbers, laid out in that shape, broadcast into a slice of it.
  args: (Tensor x, IntArray starts, IntArray ends, IntArray steps, int64_t[] axes,
    int64_t[] decrease_axes, int64_t[] none_axes, int64_t[] shape, Scalar[] values)
  output: Tensor(out)
  infer_meta: {func: SetValueInferMeta, param: [x], spmd_rule: set_value_rule}
  kernel: {func: set_value}
  inplace: (x -> out)
  backward: set_value_grad
  reference: set_value_reference
  samples:
    - &numbers
      x: [5, 3]
      starts: [4]
      ends: [0]
      steps: [-2]
      axes: [0]
      decrease_axes: []
      none_axes: []
      shape: [1]
      values: [1.5]
    - {<<: *numbers, shape: [3], values: [1, 2, 3]}

# ---- Matrix products -----------------------------------------------------------------------------

- op: matmul
  description: The matrix product, broadcast over leading dims. A 1-D operand is a vector.
  args: (Tensor x, Tensor y, bool transpose_x = false, bool transpose_y = false)
  output: Tensor(out)
  python:
    top: |
      def mm(input: Tensor, mat2: Tensor):
          """The matrix product."""
          return matmul(input, mat2)
      def outer(x: Tensor, y: Tensor):
          """Each element of x times each element of y, as a matrix."""
          return reshape(x, (x.size, 1)) * reshape(y, (1, y.size))
      def inner(x: Tensor, y: Tensor):
          """Sums of products over the last dims. A tensor of one element just multiplies."""
          is_number = x.size == 1 or y.size == 1
          rows = None if is_number else flatten(unsqueeze(y, [0]), 0, -2)
          products = x * y if is_number else matmul(x, rows, False, True)
          return products if is_number else reshape(products, [*x.shape[:-1], *y.shape[:-1]])
    linalg: matmul
  promote: x, y
  amp: {list: white, names: [matmul_v2, mul]}
  infer_meta:
    func: MatmulInferMeta
    spmd_rule: {func: MatmulInferSpmd, linear: [x, y]}
  kernel: {func: matmul}
  operator: matmul
  torch: |
    torch.matmul(x.mT if transpose_x and x.ndim > 1 else x, y.mT if transpose_y and y.ndim > 1 else y)
  backward: matmul_grad
  reference: matmul_reference
  samples:
    - {x: [5, 7], y: [7, 3]}
    - {x: [2, 3, 5], y: [4, 5], transpose_y: true}
    - {x: [2, 1, 5, 3], y: [3, 5, 2], transpose_x: true}
    - {x: [3, 5, 2], y: [4, 5], transpose_x: true, transpose_y: true}
    - {x: [2, 3, 5], y: [5]}
    - {x: [5], y: [2, 5, 3]}
    - {x: [5], y: [5]}

- op: bmm
  description: The products of two equally long stacks of matrices.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  infer_meta:
    func: BmmInferMeta
    spmd_rule: {dims: "bmk, bkn -> bmn", sum: k, linear: [x, y]}
  kernel: {func: bmm}
  torch: torch.bmm(x, y)
  backward: bmm_grad
  reference: bmm_reference
  samples:
    - {x: [3, 2, 5], y: [3, 5, 4]}

- op: affine
  description: x @ weight + bias, without an array for the product alone.
  args: (Tensor x, Tensor weight, Tensor bias)
  output: Tensor(out)
  promote: x, weight, bias
  amp: {list: white, names: [linear_v2, linear]}
  infer_meta:
    func: AffineInferMeta
    spmd_rule:
      dims: "...k, kn, n -> ...n"
      linear: [[x, bias], [weight, bias]]
      rows: ["S-1, S0, P -> P"]
  kernel: {func: affine}
  torch: x @ weight + bias
  backward: affine_grad
  reference: affine_reference
  samples:
    - {x: [3, 2, 5], weight: [5, 4], bias: [4]}
    - {x: [5], weight: [5, 3], bias: [3]}

- op: sum_outer
  description: The sum of the outer products of matching rows of x and y, as one matrix product.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  infer_meta:
    func: SumOuterInferMeta
    spmd_rule: {func: SumOuterInferSpmd, linear: [x, y]}
  kernel: {func: sum_outer}
  torch: torch.einsum("...i,...j->ij", x, y)
  backward: sum_outer_grad
  reference: sum_outer_reference
  samples:
    - {x: [3, 2, 5], y: [3, 2, 4]}
    - {x: [5], y: [3]}

# ---- Softmax, cross entropy, embeddings and layer norms ------------------------------------------

- op: softmax
  description: exp(x), scaled to add up to 1 along an axis.
  args: (Tensor x, int axis)
  output: Tensor(out)
  python:
    top, nn.functional: |
      def softmax(x, axis=-1, dtype: DTypeLike = None):
          return softmax(x if dtype is None else cast(x, dtype), axis)
    nn.functional: |
      def softmax_(x, axis=-1):
          return softmax_(x, axis)
  floating: x
  amp: black
  infer_meta:
    func: SoftmaxInferMeta
    spmd_rule: SoftmaxInferSpmd
  kernel: {func: softmax}
  formula: |
    wide = cast(x, accumulator(x.dtype))
    terms = exp(wide - max(wide, [axis], True))
    out = cast(terms / sum(terms, [axis], None, True), x.dtype)
  inplace: (x -> out)
  torch: torch.softmax(x, axis)
  backward: softmax_grad
  reference: softmax_reference
  samples:
    - {x: [5, 7], axis: -1}
    - {x: [5, 3, 2], axis: 0}

- op: log_softmax
  description: The logarithm of the softmax, without underflow.
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
  python:
    top, nn.functional: |
      def log_softmax(x, axis=-1, dtype: DTypeLike = None):
          return log_softmax(x if dtype is None else cast(x, dtype), axis)
  floating: x
  amp: black
  infer_meta:
    func: SoftmaxInferMeta
    spmd_rule: SoftmaxInferSpmd
  kernel: {func: log_softmax}
  formula: |
    wide = cast(x, accumulator(x.dtype))
    shifted = wide - max(wide, [axis], True)
    out = cast(shifted - log(sum(exp(shifted), [axis], None, True)), x.dtype)
  torch: torch.log_softmax(x, axis)
  backward: log_softmax_grad
  reference: log_softmax_reference
  samples:
    - {x: [5, 7], axis: -1}
    - {x: [5, 3, 2], axis: 0}

- op: cross_entropy_with_softmax
  description: The softmax, and its cross entropy against labels, which count as constants.
  args: (Tensor input, Tensor label, bool soft_label = false, bool use_softmax = true,
    bool numeric_stable_mode = true, int ignore_index = -100, int axis = -1)
  output: Tensor(softmax), Tensor(loss)
  python:
    nn.functional: |
      def softmax_with_cross_entropy(
          logits: Tensor, label, soft_label=False, ignore_index=-100, numeric_stable_mode=True,
          return_softmax: bool = False, axis=-1,
      ) -> Any:
          labels = unsqueeze(label, [axis]) if label.ndim < logits.ndim else label
          both = cross_entropy_with_softmax(
              logits, labels, soft_label, True, numeric_stable_mode, ignore_index, axis
          )
          return (both[1], both[0]) if return_softmax else both[1]
  floating: input
  amp: {list: black, names: [softmax_with_cross_entropy, cross_entropy]}
  infer_meta:
    func: CrossEntropyWithSoftmaxInferMeta
    spmd_rule: CrossEntropyWithSoftmaxInferSpmd
  kernel: {func: cross_entropy_with_softmax}
  formula: |
    # Logits are a model's largest tensor, so few values of their size get a name or a copy.
    is_wide = input.dtype == accumulator(input.dtype)
    wide = input if is_wide else cast(input, accumulator(input.dtype))
    top = max(wide, [axis], True) if use_softmax else None
    spread = log(sum(exp(wide - top), [axis], None, True)) if use_softmax else None
    logs = wide - top - spread if use_softmax else log(wide)
    total = (
        sum(zero_unless(logs, label != 0) * label, [axis], None, True)
        if soft_label
        else sum(zero_unless(logs, label_mask(label, input, ignore_index, axis)), [axis], None, True)
    )
    shares = exp(logs) if use_softmax else wide
    softmax = shares if is_wide and use_softmax else cast(shares, input.dtype)
    # Unlike a negation, the subtraction completes the sum, so every rank holds the loss.
    loss = cast(0 - total, input.dtype)
  inplace: (input -> softmax)
  backward: cross_entropy_with_softmax_grad
  reference: cross_entropy_with_softmax_reference
  samples:
    - {input: [5, 7], label: {shape: [5, 1], dtype: int64, low: 0, high: 7}}
    - input: [3, 7]
      label: {shape: [1, 7], dtype: int64, low: 0, high: 3}
      ignore_index: 1
      axis: 0
    - {input: [5, 7], label: {shape: [5, 7], low: 0.1, high: 1}, soft_label: true}
    - input: {shape: [5, 7], low: 0.1, high: 1}
      label: {shape: [5, 1], dtype: int64, low: 0, high: 7}
      use_softmax: false
    - input: {shape: [5, 7], low: 0.1, high: 1}
      label: {shape: [5, 7], low: 0.1, high: 1}
      soft_label: true
      use_softmax: false
    - {input: [3, 2], label: {values: [[1], [0], [1]], dtype: int64}, ignore_index: 0}

- op: label_mask
  description: A mask in the shape of the input that holds at the class which each label names.
  args: (Tensor label, Tensor input, int ignore_index = -100, int axis = -1)
  output: Tensor(out)
  no_need_buffer: input
  no_gradient: label
  infer_meta:
    func: LabelMaskInferMeta
    spmd_rule: LabelMaskInferSpmd
  kernel: {func: label_mask}
  reference: label_mask_reference
  samples:
    - {label: {shape: [5, 1], dtype: int64, low: 0, high: 7}, input: [5, 7], ignore_index: 2}
    - {label: {shape: [1, 7], dtype: int64, low: 0, high: 5}, input: [5, 7], axis: 0}

- op: embedding
  description: The rows of weight that x names, with zeros for padding_idx.
  args: (Tensor x, Tensor weight, int64_t padding_idx = -1, bool sparse = false)
  output: Tensor(out)
  no_gradient: x
  amp: {list: extra_black, names: [lookup_table, lookup_table_v2]}
  infer_meta:
    func: EmbeddingInferMeta
    param: [x, weight, padding_idx]
    spmd_rule: {func: EmbeddingInferSpmd, linear: [weight]}
  kernel: {func: embedding, param: [x, weight, padding_idx]}
  torch: |
    rows = weight[x.long()]
    rows if padding_idx == -1 else rows.masked_fill((x == padding_idx % len(weight)).unsqueeze(-1), 0)
  backward: embedding_grad
  reference: embedding_reference
  samples:
    - {x: {shape: [3, 2], dtype: int64, low: 0, high: 7}, weight: [7, 5]}
    - {x: {shape: [7], dtype: int64, low: 0, high: 3}, weight: [3, 5], padding_idx: 1}

- op: one_hot
  description: For each index, a float32 row of zeros with a one at that index.
  args: (Tensor x, Scalar(int) num_classes)
  output: Tensor(out)
  no_gradient: x
  infer_meta:
    func: OneHotInferMeta
    spmd_rule: OneHotInferSpmdDynamic
  kernel: {func: one_hot}
  torch: (x.unsqueeze(-1) == beside(x, torch.arange(num_classes))).float()
  reference: one_hot_reference
  samples:
    - {x: {shape: [5, 3], dtype: int64, low: 0, high: 4}, num_classes: 4}

- op: layer_norm
  description: x with mean 0 and variance 1 over its last dims, then scaled and shifted.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int begin_norm_axis = 1)
  output: Tensor(out), Tensor(mean), Tensor(variance)
  optional: scale, bias
  intermediate: mean, variance
  floating: x
  amp: {list: black, keeps: [scale, bias]}
  infer_meta:
    func: LayerNormInferMeta
    spmd_rule: LayerNormInferSpmd
  kernel: {func: layer_norm}
  formula: |
    dims = trailing_axes(x.ndim, begin_norm_axis)
    row = x.shape[begin_norm_axis:]
    wide = cast(x, accumulator(x.dtype))
    mean = mean(wide, dims)
    centered = wide - unsqueeze(mean, dims)
    variance = mean(square(centered), dims)
    unit = centered * unsqueeze(rsqrt(variance + epsilon), dims)
    scaled = unit if scale is None else unit * reshape(scale, row)
    out = cast(scaled if bias is None else scaled + reshape(bias, row), x.dtype)
  torch: |
    shape = x.shape[begin_norm_axis:]
    out = F.layer_norm(x, shape, eps=epsilon)
    out = out if scale is None else out * scale.reshape(shape)
    (out if bias is None else out + bias.reshape(shape)).to(x.dtype)
  backward: layer_norm_grad
  reference: layer_norm_reference
  samples:
    - {x: [5, 7], scale: [7], bias: [7]}
    - {x: [3, 2, 5], scale: [10], bias: null}
    - {x: [3, 2, 5], scale: null, bias: [5], begin_norm_axis: 2}
    - {x: [2, 3, 2], scale: [3, 2], bias: [3, 2]}

- op: rms_norm
  description: x divided by the root mean square of its last dim, then scaled.
  args: (Tensor x, Tensor scale, float epsilon = 1e-6)
  output: Tensor(out)
  optional: scale
  floating: x
  infer_meta:
    func: RmsNormInferMeta
    spmd_rule: {dims: "...k, k -> ...k", whole: k, linear: [scale]}
  kernel: {func: rms_norm}
  formula: |
    wide = cast(x, accumulator(x.dtype))
    unit = wide * rsqrt(mean(square(wide), [-1], True) + epsilon)
    out = cast(unit if scale is None else unit * scale, x.dtype)
  torch: |
    out = F.rms_norm(x, x.shape[-1:], eps=epsilon)
    out if scale is None else (out * scale).to(x.dtype)
  backward: rms_norm_grad
  reference: rms_norm_reference
  samples:
    - {x: [5, 7], scale: [7]}
    - {x: [3, 2, 5], scale: null, epsilon: 0.25}

# ---- Attention -----------------------------------------------------------------------------------
# Tensors are [batch, sequence, heads, head_dim], and a group of query heads may share a key head.

# A bool mask is True where allowed, and any other is added. Under causal, query i sees the keys up
# to i + diagonal. hidden_rows gives each key one or two ranges of queries that do not see it.
- op: blocked_attention
  description: Attention and the logsumexp of its scores, in memory linear in the length.
  args: (Tensor q, Tensor k, Tensor v, Tensor mask, Tensor hidden_rows, Tensor seed,
    float scale = 1.0, bool causal = false, int64_t diagonal = 0, float dropout_p = 0.0)
  output: Tensor(out), Tensor(lse)
  optional: mask, hidden_rows, seed
  no_gradient: hidden_rows, seed
  promote: q, k, v
  floating: q, k, v
  amp: {list: white, keeps: mask, names: flash_attn}
  infer_meta:
    func: blocked_attention_infer_meta
    param: [q, k, v, mask, hidden_rows, seed, dropout_p]
    spmd_rule: blocked_attention_rule
  kernel: {func: blocked_attention}
  flops: 2 * score_count(q.shape, k.shape, causal) * (q.shape[3] + v.shape[3])
  backward: blocked_attention_grad
  reference: blocked_attention_reference
  samples:
    - {q: [2, 3, 4, 2], k: [2, 5, 2, 2], v: [2, 5, 2, 3], mask: null, hidden_rows: null, seed: null,
       scale: 0.5, causal: true, diagonal: 2}
    - q: [2, 3, 2, 2]
      k: [2, 3, 1, 2]
      v: [2, 3, 1, 2]
      mask: [2, 1, 3]
      hidden_rows: null
      seed: {values: 7, dtype: int64}
      dropout_p: 0.25
    - q: [1, 3, 2, 2]
      k: [1, 3, 2, 2]
      v: [1, 3, 2, 2]
      mask: {values: [[true, false, true], [false, true, true], [true, true, false]], dtype: bool}
      hidden_rows: {values: [[[[0, 1], [0, 0], [0, 0]]]], dtype: int64}
      seed: null

- op: attention_weights
  description: The weights that blocked_attention gives the values, as [batch, heads, queries, keys].
  args: (Tensor q, Tensor k, Tensor mask, Tensor hidden_rows, float scale = 1.0,
    bool causal = false, int64_t diagonal = 0)
  output: Tensor(out)
  optional: mask, hidden_rows
  formula: |
    keys = repeat_interleave(k, group_size(q.shape, k.shape), 2)
    raw = matmul(transpose(q * scale, [0, 2, 1, 3]), transpose(keys, [0, 2, 3, 1]))
    masked = (
        raw if mask is None
        else where(mask, raw, float("-inf")) if is_bool(mask.dtype)
        else raw + mask
    )
    ordered = (
        where(tril(ones(raw.shape[2:], "bool"), diagonal), masked, float("-inf")) if causal
        else masked
    )
    ranges = None if hidden_rows is None else unsqueeze(hidden_rows, [2])
    rows = None if ranges is None else reshape(cumsum(ones([q.shape[1]], "int64")), [-1, 1, 1])
    # A row lies in a range if it is past one of its bounds and not past the other.
    past = None if ranges is None else reshape(ranges < rows, [0, 0, 0, 0, -1, 2])
    bounds = [] if ranges is None else unbind(past, 5)
    scores = (
        ordered if ranges is None
        else where(any(bounds[0] & ~bounds[1], [4]), float("-inf"), ordered)
    )
    attends = any(scores != float("-inf"), [3], True)
    out = cast(zero_unless(softmax(zero_unless(scores, attends), 3), attends), q.dtype)
  reference: attention_weights_reference
  samples:
    - {q: [2, 3, 4, 2], k: [2, 3, 2, 2], mask: [3, 3], hidden_rows: null, scale: 0.5, causal: true}
    - q: [1, 3, 2, 2]
      k: [1, 2, 2, 2]
      mask: null
      hidden_rows: {values: [[[[2, 3, 0, 1], [0, 0, 1, 2]]]], dtype: int64}

# A pair is two neighbours if adjacent, and else a feature of each half. Without sin and cos, pair i
# at position p turns by p / base ** (2 * i / head_dim).
- op: rotary_embedding
  description: x with each pair of features turned by its position's angle, or back if transposed.
  args: (Tensor x, Tensor sin, Tensor cos, Tensor position_ids, bool adjacent = true,
    bool time_major = false, float base = 10000.0, bool transposed = false)
  output: Tensor(out)
  optional: sin, cos, position_ids
  no_gradient: sin, cos, position_ids
  infer_meta:
    func: rotary_embedding_infer_meta
    param: [x, sin, cos, position_ids, time_major, base]
    spmd_rule: rotary_embedding_rule
  kernel: {func: rotary_embedding}
  flops: 3 * x.size
  backward: rotary_embedding_grad
  reference: rotary_embedding_reference
  samples:
    - {x: [2, 3, 2, 4], sin: null, cos: null, position_ids: null}
    - {x: [3, 2, 2, 4], sin: [4, 4], cos: [4, 4], position_ids: null, adjacent: false,
       time_major: true}
    - x: [2, 3, 1, 4]
      sin: [2, 5, 1, 4]
      cos: [2, 5, 1, 4]
      position_ids: {shape: [2, 3], dtype: int64, low: 0, high: 5}
      transposed: true

# Each tensor is planned alone, as queries and keys may be split differently.
- op: fused_rotary_position_embedding
  description: The rotary embedding of q, k and v. Paddle's neox style pairs neighbours.
  args: (Tensor q, Tensor k, Tensor v, Tensor sin, Tensor cos, Tensor position_ids,
    bool use_neox_rotary_style = true, bool time_major = false, float rotary_emb_base = 10000.0)
  output: Tensor(out_q), Tensor(out_k), Tensor(out_v)
  python: {incubate.nn.functional: fused_rotary_position_embedding}
  optional: k, v, sin, cos, position_ids, out_k, out_v
  amp: {list: white, keeps: [sin, cos]}
  formula: |
    turned = [
        None if x is None
        else rotary_embedding(
            x, sin, cos, position_ids, use_neox_rotary_style, time_major, rotary_emb_base
        )
        for x in [q, k, v]
    ]
    out_q = turned[0]
    out_k = turned[1]
    out_v = turned[2]
  reference: fused_rotary_position_embedding_reference
  samples:
    - {q: [2, 3, 2, 4], k: [2, 3, 1, 4], v: null, sin: null, cos: null, position_ids: null}

# ---- Paddle's forms of attention -----------------------------------------------------------------
# Under causal, the last query sees the last key. softmax is None unless it is asked for.

- op: flash_attn_general
  description: blocked_attention with the outputs and the seeds of Paddle's flash attention.
  args: (Tensor q, Tensor k, Tensor v, Tensor fixed_seed_offset, Tensor mask, Tensor hidden_rows,
    float scale, bool causal, int64_t diagonal, float p, bool return_softmax)
  output: Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  optional: fixed_seed_offset, mask, hidden_rows, softmax
  formula: |
    seed_offset = (
        assign(fixed_seed_offset) if fixed_seed_offset is not None
        else zeros([2], "int64") if p == 0
        else pad(unsqueeze(dropout_seed(q), [0]), [0, 1], 0)
    )
    seed = None if p == 0 else dropout_seed(q, seed_offset)
    out, softmax_lse = blocked_attention(
        q, k, v, mask, hidden_rows, seed, scale, causal, diagonal, p
    )
    weights = (
        attention_weights(q, k, mask, hidden_rows, scale, causal, diagonal) if return_softmax
        else None
    )
    softmax = (
        weights if weights is None or p == 0
        else dropout(weights, seed, p, False, "upscale_in_train", 0, False)
    )
  reference: flash_attn_general_reference
  samples:
    - {q: [1, 2, 2, 2], k: [1, 3, 1, 2], v: [1, 3, 1, 2], mask: null, hidden_rows: null,
       fixed_seed_offset: {values: [7, 1], dtype: int64}, scale: 0.5, causal: false, diagonal: 0,
       p: 0.25, return_softmax: true}

- op: flash_attn
  description: Attention over [batch, sequence, heads, head_dim].
  args: (Tensor q, Tensor k, Tensor v, Tensor fixed_seed_offset, Tensor attn_mask,
    float dropout = 0.0, bool causal = false, bool return_softmax = false,
    bool is_test = false, str rng_name = "")
  output: Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  optional: fixed_seed_offset, attn_mask, softmax
  formula: |
    out, softmax, softmax_lse, seed_offset = flash_attn_general(
        q, k, v, fixed_seed_offset, attn_mask, None, default_scale(q.shape), causal,
        last_diagonal(q.shape, k.shape), 0.0 if is_test else dropout, return_softmax,
    )
  reference: flash_attn_reference
  samples:
    - {q: [2, 2, 2, 2], k: [2, 3, 1, 2], v: [2, 3, 1, 2], fixed_seed_offset: null,
       attn_mask: [2, 3], causal: true}

- op: flash_attn_qkvpacked
  description: flash_attn of [batch, sequence, group + 2, key heads, head_dim], with k and v last.
  args: (Tensor qkv, Tensor fixed_seed_offset, Tensor attn_mask,
    float dropout = 0.0, bool causal = false, bool return_softmax = false,
    bool is_test = false, str rng_name = "")
  output: Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  python:
    nn.functional: |
      def flash_attn_qkvpacked(
          qkv, dropout=0.0, causal=False, return_softmax=False, fixed_seed_offset=None,
          rng_name="", training: bool = True,
      ) -> tuple[Tensor, Tensor | None]:
          return flash_attn_qkvpacked(
              qkv, fixed_seed_offset, None, dropout, causal, return_softmax, not training, rng_name
          )[:2]
  optional: fixed_seed_offset, attn_mask, softmax
  formula: |
    shape = packed_queries(qkv.shape, 5)
    out, softmax, softmax_lse, seed_offset = flash_attn(
        reshape(qkv[:, :, :-2], shape), qkv[:, :, -2], qkv[:, :, -1], fixed_seed_offset, attn_mask,
        dropout, causal, return_softmax, is_test,
    )
  reference: flash_attn_qkvpacked_reference
  samples:
    - {qkv: [1, 3, 4, 2, 2], fixed_seed_offset: null, attn_mask: null, causal: true}

# A key's bounds are those of the hidden rows below the diagonal, and then, unless causal, above it.
# With half as many, the ranges reach the last row and the first.
- op: flashmask_attention
  description: flash_attn under a mask that gives each key the ranges of queries that miss it.
  args: (Tensor q, Tensor k, Tensor v, Tensor startend_row_indices, Tensor fixed_seed_offset,
    float dropout = 0.0, bool causal = false, bool return_softmax = false,
    bool is_test = false, str rng_name = "")
  output: Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  optional: fixed_seed_offset, softmax
  formula: |
    diagonal = last_diagonal(q.shape, k.shape)
    out, softmax, softmax_lse, seed_offset = flash_attn_general(
        q, k, v, fixed_seed_offset, None,
        flashmask_rows(startend_row_indices, q.shape[1], q.shape[2], causal),
        default_scale(q.shape), causal, diagonal, 0.0 if is_test else dropout, return_softmax,
    )
  reference: flashmask_attention_reference
  samples:
    - {q: [1, 3, 4, 2], k: [1, 3, 2, 2], v: [1, 3, 2, 2], fixed_seed_offset: null, causal: true,
       startend_row_indices: {values: [[[[2], [3], [3]], [[1], [2], [3]]]], dtype: int32}}
    - {q: [1, 3, 1, 2], k: [1, 3, 1, 2], v: [1, 3, 1, 2], fixed_seed_offset: null,
       startend_row_indices: {values: [[[[2, 0], [3, 0], [3, 1]]]], dtype: int32}}

- op: flashmask_rows
  description: The hidden_rows of blocked_attention for a FlashMask.
  args: (Tensor indices, int64_t queries, int64_t heads, bool causal)
  output: Tensor(out)
  formula: |
    is_whole = has_range_ends(indices.shape, causal)
    start = indices[..., :1]
    below = [start, full_like(start, queries)]
    above = [] if causal else [zeros_like(start), indices[..., 1:]]
    rows = indices if is_whole else concat([*below, *above], 3)
    out = repeat_interleave(rows, heads // rows.shape[1] if 1 < rows.shape[1] < heads else 1, 1)
  samples:
    - {indices: {shape: [2, 2, 3, 2], dtype: int32, low: 0, high: 4}, queries: 3, heads: 4,
       causal: false}

# With a stride, sequence n starts at n * stride. Without diagonals, its last query sees its last key.
- op: sequence_rows
  description: The hidden_rows that keep packed sequences apart, and each token's sequence and place.
  args: (Tensor cu_seqlens_q, Tensor cu_seqlens_k, Tensor diagonals, Tensor key_lengths,
    int64_t queries, int64_t keys, bool causal = false, int64_t stride = 0)
  output: Tensor(out), Tensor(query_places), Tensor(key_places)
  optional: diagonals, key_lengths
  no_gradient: cu_seqlens_q, cu_seqlens_k, diagonals, key_lengths
  infer_meta:
    func: sequence_rows_infer_meta
    param: [cu_seqlens_q, cu_seqlens_k, diagonals, key_lengths, queries, keys]
  kernel: {func: sequence_rows}
  samples:
    - {cu_seqlens_q: {values: [0, 1, 3], dtype: int32},
       cu_seqlens_k: {values: [0, 2, 5], dtype: int32}, diagonals: null, key_lengths: null,
       queries: 3, keys: 5, causal: true}

# The mask is [sequences, heads, queries, keys] for each sequence, but softmax spans all tokens.
- op: flash_attn_sequences
  description: Attention within sequences that lie in one [tokens, heads, head_dim], a stride apart.
  args: (Tensor q, Tensor k, Tensor v, Tensor cu_seqlens_q, Tensor cu_seqlens_k,
    Tensor fixed_seed_offset, Tensor mask, int64_t stride, float scale, float p, bool causal,
    bool return_softmax)
  output: Tensor(out), Tensor(softmax)
  optional: fixed_seed_offset, mask, softmax
  formula: |
    rows, queries, keys = sequence_rows(
        cu_seqlens_q, cu_seqlens_k, None, None, q.shape[0], k.shape[0], causal, stride
    )
    by_query = (
        None if mask is None
        else gather_nd(
            transpose(expand(mask, [cu_seqlens_q.size - 1, -1, -1, -1]), [0, 2, 1, 3]), queries
        )
    )
    spread = None if mask is None else transpose(index_select(by_query, keys[:, 1], 2), [1, 0, 2])
    results = flash_attn_general(
        q[None], k[None], v[None], fixed_seed_offset, spread, rows, scale, False, 0, p,
        return_softmax,
    )
    out = squeeze(results[0], [0])
    softmax = results[1]
  samples:
    - {q: [3, 1, 2], k: [3, 1, 2], v: [3, 1, 2], cu_seqlens_q: {values: [0, 3], dtype: int32},
       cu_seqlens_k: {values: [0, 3], dtype: int32}, fixed_seed_offset: null, mask: null,
       stride: 0, scale: 0.5, p: 0, causal: true, return_softmax: true}

- op: flash_attn_unpadded
  description: Attention within each of the sequences that lie end to end in [tokens, heads, width].
  args: (Tensor q, Tensor k, Tensor v, Tensor cu_seqlens_q, Tensor cu_seqlens_k,
    Tensor fixed_seed_offset, Tensor attn_mask, int64_t max_seqlen_q, int64_t max_seqlen_k,
    float scale, float dropout = 0.0, bool causal = false, bool return_softmax = false,
    bool is_test = false, str rng_name = "")
  output: Tensor(out), Tensor(softmax)
  python:
    nn.functional: |
      def flash_attn_unpadded(
          query: Tensor, key: Tensor, value: Tensor, cu_seqlens_q, cu_seqlens_k, max_seqlen_q,
          max_seqlen_k, scale, dropout=0.0, causal=False, return_softmax=False,
          fixed_seed_offset=None, rng_name="", training: bool = True,
      ):
          return flash_attn_unpadded(
              query, key, value, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset, None, max_seqlen_q,
              max_seqlen_k, scale, dropout, causal, return_softmax, not training, rng_name,
          )
  optional: fixed_seed_offset, attn_mask, softmax
  formula: |
    out, softmax = flash_attn_sequences(
        q, k, v, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset, attn_mask, 0, scale,
        0.0 if is_test else dropout, causal, return_softmax,
    )
  reference: flash_attn_unpadded_reference
  samples:
    - {q: [3, 2, 2], k: [5, 1, 2], v: [5, 1, 2], cu_seqlens_q: {values: [0, 1, 3], dtype: int32},
       cu_seqlens_k: {values: [0, 2, 5], dtype: int32}, fixed_seed_offset: null,
       attn_mask: [2, 1, 2, 3], max_seqlen_q: 2, max_seqlen_k: 3, scale: 0.5, causal: true}

- op: flash_attn_varlen_qkvpacked
  description: flash_attn_unpadded of packed heads. If padded, each sequence has max_seqlen_q rows.
  args: (Tensor qkv, Tensor cu_seqlens_q, Tensor cu_seqlens_k, Tensor fixed_seed_offset,
    Tensor attn_mask, int64_t max_seqlen_q, int64_t max_seqlen_k, float scale,
    float dropout = 0.0, bool causal = false, bool return_softmax = false,
    bool is_test = false, str rng_name = "", bool varlen_padded = true)
  output: Tensor(out), Tensor(softmax)
  python:
    nn.functional: |
      def flash_attn_varlen_qkvpacked(
          qkv, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale, dropout=0.0,
          causal=False, return_softmax=False, fixed_seed_offset=None, rng_name="",
          varlen_padded=True, training: bool = True,
      ):
          return flash_attn_varlen_qkvpacked(
              qkv, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset, None, max_seqlen_q, max_seqlen_k,
              scale, dropout, causal, return_softmax, not training, rng_name, varlen_padded,
          )
  optional: fixed_seed_offset, attn_mask, softmax
  formula: |
    shape = packed_queries(qkv.shape, 4)
    out, softmax = flash_attn_sequences(
        reshape(qkv[:, :-2], shape), qkv[:, -2], qkv[:, -1], cu_seqlens_q, cu_seqlens_k,
        fixed_seed_offset, attn_mask, max_seqlen_q if varlen_padded else 0, scale,
        0.0 if is_test else dropout, causal, return_softmax,
    )
  reference: flash_attn_varlen_qkvpacked_reference
  samples:
    - {qkv: [6, 3, 1, 2], cu_seqlens_q: {values: [0, 2, 5], dtype: int32},
       cu_seqlens_k: {values: [0, 2, 5], dtype: int32}, fixed_seed_offset: null, attn_mask: null,
       max_seqlen_q: 3, max_seqlen_k: 3, scale: 0.5}

# Here query i of a sequence sees its keys up to i + causal_diagonal. A negative scale is the usual.
- op: memory_efficient_attention
  description: Attention with a bias, over a batch or over the sequences that one sample holds.
  args: (Tensor query, Tensor key, Tensor value, Tensor bias, Tensor cu_seqlens_q,
    Tensor cu_seqlens_k, Tensor causal_diagonal, Tensor seqlen_k, Scalar max_seqlen_q,
    Scalar max_seqlen_k, bool causal, double dropout_p, float scale, bool is_test)
  output: Tensor(output), Tensor(logsumexp), Tensor(seed_and_offset)
  optional: bias, cu_seqlens_q, cu_seqlens_k, causal_diagonal, seqlen_k
  formula: |
    is_packed = cu_seqlens_q is not None or cu_seqlens_k is not None or seqlen_k is not None
    is_shifted = causal and causal_diagonal is not None
    diagonals = (
        causal_diagonal if is_shifted
        else None if cu_seqlens_q is None
        else zeros([cu_seqlens_q.size - 1], "int64")
    )
    firsts = (
        cumsum(ones([key.shape[1]], "int64"), 0, False, True) - causal_diagonal[:, None, None]
        if is_shifted and not is_packed
        else None
    )
    rows = (
        sequence_rows(
            cu_seqlens_q, cu_seqlens_k, diagonals, seqlen_k, query.shape[1], key.shape[1], causal
        )[0]
        if is_packed
        else None if firsts is None
        else stack([zeros_like(firsts), firsts], 3)
    )
    output, _, logsumexp, seed_and_offset = flash_attn_general(
        query, key, value, None, bias, rows, default_scale(query.shape) if scale < 0 else scale,
        causal and rows is None, 0, 0.0 if is_test else dropout_p, False,
    )
  reference: memory_efficient_attention_reference
  samples:
    - {query: [2, 2, 1, 2], key: [2, 3, 1, 2], value: [2, 3, 1, 2], bias: [2, 3],
       cu_seqlens_q: null, cu_seqlens_k: null, causal_diagonal: {values: [0, 1], dtype: int32},
       seqlen_k: null, max_seqlen_q: -1, max_seqlen_k: -1, causal: true, dropout_p: 0, scale: -1,
       is_test: false}
    - {query: [1, 3, 1, 2], key: [1, 6, 1, 2], value: [1, 6, 1, 2], bias: null,
       cu_seqlens_q: {values: [0, 1, 3], dtype: int32}, cu_seqlens_k: {values: [0, 3, 6], dtype: int32},
       causal_diagonal: null, seqlen_k: {values: [2, 3], dtype: int32}, max_seqlen_q: 2,
       max_seqlen_k: 3, causal: false, dropout_p: 0, scale: 0.5, is_test: false}

# ---- Paddle's fused blocks -----------------------------------------------------------------------
# They take their gradients and layouts from the ops that they call.

- op: fused_softmax_mask
  description: The softmax of x + mask over the last dim.
  args: (Tensor x, Tensor mask)
  output: Tensor(out)
  python: {incubate: softmax_mask_fuse}
  formula: out = cast(softmax(x + mask, -1), x.dtype)
  reference: fused_softmax_mask_reference
  samples:
    - {x: [2, 2, 2, 3], mask: [2, 1, 2, 3]}

- op: fused_softmax_mask_upper_triangle
  description: The softmax of each row up to the diagonal, with zeros beyond it.
  args: (Tensor X)
  output: Tensor(Out)
  python:
    incubate: |
      def softmax_mask_fuse_upper_triangle(x: Tensor):
          return fused_softmax_mask_upper_triangle(x)
  formula: Out = softmax(where(tril(ones(X.shape[-2:], "bool"), 0), X, float("-inf")), -1)
  reference: fused_softmax_mask_upper_triangle_reference
  samples:
    - {X: [2, 2, 3, 3]}

- op: quantize
  description: x * scale * max_bound as int8. Halves round to even for round_type 0, else outwards.
  args: (Tensor x, float scale, int round_type, float max_bound, float min_bound)
  output: Tensor(out)
  no_gradient: x
  infer_meta:
    func: quantize_infer_meta
    param: [x, max_bound, min_bound]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: quantize}
  reference: quantize_reference
  samples:
    - {x: [5, 7], scale: 0.75, round_type: 0, max_bound: 127, min_bound: -127}
    - {x: {values: [0.25, -0.25, 0.75, 0.3]}, scale: 1, round_type: 1, max_bound: 2, min_bound: -2}

# Paddle's registry calls this rms_norm. As there, bias counts only beside a residual.
- op: fused_rms_norm
  description: The rms_norm of x + residual + bias, shifted and perhaps quantised, and that sum.
  args: (Tensor x, Tensor bias, Tensor residual, Tensor norm_weight, Tensor norm_bias,
    float epsilon, int begin_norm_axis,
    float quant_scale, int quant_round_type, float quant_max_bound, float quant_min_bound)
  output: Tensor(out), Tensor(residual_out)
  python:
    incubate.nn.functional: |
      fused_rms_norm(
          x, norm_weight, norm_bias, epsilon, begin_norm_axis=1, bias=None, residual=None,
          quant_scale=-1, quant_round_type=0, quant_max_bound=0, quant_min_bound=0,
      )
  optional: bias, residual, norm_bias, residual_out
  formula: |
    row = x.shape[trailing_axes(x.ndim, begin_norm_axis)[0]:]
    residual_out = (
        None if residual is None
        else x + residual if bias is None
        else x + residual + reshape(bias, row)
    )
    rows = flatten(x if residual is None else residual_out, begin_norm_axis, -1)
    unit = rms_norm(rows, reshape(norm_weight, [-1]), epsilon)
    shifted = reshape(unit if norm_bias is None else unit + reshape(norm_bias, [-1]), x.shape)
    out = (
        quantize(shifted, quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
        if quant_scale > 0
        else cast(shifted, x.dtype)
    )
  reference: fused_rms_norm_reference
  samples:
    - {x: [3, 5], bias: [5], residual: [3, 5], norm_weight: [5], norm_bias: [5], epsilon: 0.01,
       begin_norm_axis: 1,
       quant_scale: -1, quant_round_type: 0, quant_max_bound: 0, quant_min_bound: 0}
    - {x: [3, 2, 2], bias: null, residual: null, norm_weight: [4], norm_bias: null, epsilon: 0.01,
       begin_norm_axis: 1,
       quant_scale: -1, quant_round_type: 0, quant_max_bound: 0, quant_min_bound: 0}

# As in Paddle, variance is 1 / sqrt(var + epsilon), and without weight or bias out is just the sum.
- op: fused_bias_residual_layernorm
  description: The layer_norm of x + alpha * residual + bias, that sum, and its rows' statistics.
  args: (Tensor x, Tensor bias, Tensor residual, Tensor norm_weight, Tensor norm_bias,
    float epsilon, float residual_alpha, int begin_norm_axis,
    float quant_scale, int quant_round_type, float quant_max_bound, float quant_min_bound)
  output: Tensor(out), Tensor(residual_out), Tensor(mean), Tensor(variance)
  python:
    incubate.nn.functional: |
      fused_layer_norm(
          x, norm_weight, norm_bias, epsilon, residual_alpha=1.0, begin_norm_axis=1, bias=None,
          residual=None, quant_scale=-1, quant_round_type=0, quant_max_bound=0, quant_min_bound=0,
      )
  optional: bias, residual, norm_weight, norm_bias, residual_out
  formula: |
    dims = trailing_axes(x.ndim, begin_norm_axis)
    residual_out = (
        None if residual is None
        else x + residual * residual_alpha if bias is None
        else x + residual * residual_alpha + reshape(bias, x.shape[dims[0]:])
    )
    summed = x if residual is None else residual_out
    normed = (
        summed if norm_weight is None and norm_bias is None
        else layer_norm(summed, norm_weight, norm_bias, epsilon, begin_norm_axis)
    )
    out = (
        quantize(normed, quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
        if quant_scale > 0
        else cast(normed, x.dtype)
    )
    wide = cast(summed, accumulator(x.dtype))
    center = mean(wide, dims, True)
    variance = reshape(rsqrt(mean(square(wide - center), dims) + epsilon), [-1])
    mean = reshape(center, [-1])
  reference: fused_bias_residual_layernorm_reference
  samples:
    - {x: [3, 5], bias: [5], residual: [3, 5], norm_weight: [5], norm_bias: [5], epsilon: 0.01,
       residual_alpha: 0.5, begin_norm_axis: 1,
       quant_scale: -1, quant_round_type: 0, quant_max_bound: 0, quant_min_bound: 0}

- op: fused_dropout_add
  description: dropout(x) + y, and the seed that it used.
  args: (Tensor x, Tensor y, Tensor seed_tensor, Scalar p, bool is_test, str mode, int seed = 0,
    bool fix_seed = false)
  output: Tensor(out), Tensor(seed_offset)
  python:
    incubate.nn.functional: |
      def fused_dropout_add(x, y, p=0.5, training: bool = True, mode="upscale_in_train") -> Tensor:
          return fused_dropout_add(x, y, None, p, not training, mode)[0]
  optional: seed_tensor
  formula: |
    used = (
        cast(seed_tensor, "int64") if seed_tensor is not None
        else full([], seed, "int64") if fix_seed or is_test
        else dropout_seed(x)
    )
    out = dropout(x, used, p, is_test, mode, 0, False) + y
    seed_offset = pad(reshape(used, [1]), [0, 1], 0)
  reference: fused_dropout_add_reference
  samples:
    - {x: [3, 5], y: [3, 5], seed_tensor: null, p: 0.25, is_test: false, mode: upscale_in_train,
       seed: 7, fix_seed: true}

- op: fused_bias_dropout_residual_layer_norm
  description: The layer_norm, over the last dim, of residual + dropout(x + bias).
  args: (Tensor x, Tensor residual, Tensor bias, Tensor ln_scale, Tensor ln_bias,
    float dropout_rate = 0.5, bool is_test = false, bool dropout_fix_seed = true,
    int dropout_seed = 1, str dropout_implementation = "downgrade_in_infer",
    float ln_epsilon = 1e-5)
  output: Tensor(y)
  python:
    incubate.nn.functional: |
      def fused_bias_dropout_residual_layer_norm(
          x, residual, bias=None, ln_scale=None, ln_bias=None, dropout_rate=0.5, ln_epsilon=1e-5,
          training: bool = True, mode: str = "upscale_in_train",
      ):
          return fused_bias_dropout_residual_layer_norm(
              x, residual, bias, ln_scale, ln_bias, dropout_rate, not training, False, 0, mode,
              ln_epsilon,
          )
  optional: bias, ln_scale, ln_bias
  formula: |
    kept = dropout(
        x if bias is None else x + bias, None, dropout_rate, is_test, dropout_implementation,
        dropout_seed, dropout_fix_seed,
    )
    y = layer_norm(residual + kept, ln_scale, ln_bias, ln_epsilon, x.ndim - 1)
  reference: fused_bias_dropout_residual_layer_norm_reference
  samples:
    - {x: [3, 5], residual: [3, 5], bias: [5], ln_scale: [5], ln_bias: [5], dropout_rate: 0.25}

- op: fused_gemm_epilogue
  description: x @ y + bias, through "relu", "gelu" by tanh or "none"; and the activation's input.
  args: (Tensor x, Tensor y, Tensor bias, bool trans_x, bool trans_y, str activation)
  output: Tensor(out), Tensor(reserve_space)
  amp: white
  python:
    incubate.nn.functional: |
      def fused_matmul_bias(
          x, y, bias: Tensor | None = None, transpose_x: bool = False, transpose_y: bool = False
      ) -> Tensor:
          out = matmul(x, y, transpose_x, transpose_y)
          return out if bias is None else out + bias
      def fused_linear(
          x, weight: Tensor, bias: Tensor | None = None, transpose_weight: bool = False
      ) -> Tensor:
          out = matmul(x, weight, False, transpose_weight)
          return out if bias is None else out + bias
      def fused_linear_activation(
          x, y, bias, trans_x=False, trans_y=False, activation: str | None = None
      ) -> Tensor:
          return fused_gemm_epilogue(x, y, bias, trans_x, trans_y, activation or "none")[0]
  optional: reserve_space
  formula: |
    kind = one_of(activation, "activation", ["none", "relu", "gelu"])
    product = matmul(x, y, trans_x, trans_y) + bias
    out = product if kind == "none" else relu(product) if kind == "relu" else gelu(product, True)
    reserve_space = None if kind == "none" else product
  reference: fused_gemm_epilogue_reference
  samples:
    - {x: [2, 2, 3], y: [2, 3], bias: [2], trans_x: false, trans_y: true, activation: gelu}
    - {x: [3, 2], y: [3, 2], bias: [2], trans_x: true, trans_y: false, activation: none}

- op: fused_linear_param_grad_add
  description: A linear layer's gradients added to earlier ones, in float32 under multi_precision.
  args: (Tensor x, Tensor dout, Tensor dweight, Tensor dbias, bool multi_precision = true,
    bool has_bias = true)
  output: Tensor(dweight_out), Tensor(dbias_out)
  optional: dweight, dbias, dbias_out
  formula: |
    dtype = accumulator(dout.dtype) if multi_precision else dout.dtype
    grad = cast(dout, dtype)
    product = sum_outer(cast(x, dtype), grad)
    dweight_out = product if dweight is None else product + dweight
    total = sum(grad[None], list(range(dout.ndim))) if has_bias else None
    dbias_out = total if total is None or dbias is None else total + dbias
  reference: fused_linear_param_grad_add_reference
  samples:
    - {x: [2, 2, 3], dout: [2, 2, 2], dweight: [3, 2], dbias: null}

# A gated activation multiplies that of the first half of the last dim by the second half.
- op: fused_bias_act
  description: (activation(x * dequant_scales + bias) + shift) * smooth, perhaps quantised.
  args: (Tensor x, Tensor bias, Tensor dequant_scales, Tensor shift, Tensor smooth,
    str act_method = "gelu", str compute_dtype = "default", float quant_scale = -1,
    int quant_round_type = 1, float quant_max_bound = 127.0, float quant_min_bound = -127.0)
  output: Tensor(out)
  python:
    incubate.nn.functional: |
      fused_bias_act(
          x, bias=None, dequant_scales=None, shift=None, smooth=None, act_method="gelu",
          compute_dtype="default", quant_scale=-1, quant_round_type=0, quant_max_bound=0,
          quant_min_bound=0,
      )
  optional: bias, dequant_scales, shift, smooth
  formula: |
    kind = one_of(act_method, "act_method", ["gelu", "relu", "geglu", "swiglu"])
    dtype = computed_dtype(x.dtype, compute_dtype)
    scaled = x if dequant_scales is None else x * dequant_scales
    given = scaled if bias is None else scaled + bias
    halves = split_with_num(given, 2, -1) if kind == "geglu" else []
    active = (
        gelu(given, False) if kind == "gelu"
        else relu(given) if kind == "relu"
        else swiglu(given, None) if kind == "swiglu"
        else gelu(halves[0], False) * halves[1]
    )
    shifted = active if shift is None else active + shift
    smoothed = shifted if smooth is None else shifted * smooth
    out = (
        quantize(smoothed, quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
        if quant_scale > 0
        else cast(smoothed, dtype)
    )
  reference: fused_bias_act_reference
  samples:
    - {x: [3, 4], bias: [4], dequant_scales: null, shift: [2], smooth: [2], act_method: geglu}
    - {x: [3, 4], bias: null, dequant_scales: [4], shift: null, smooth: null, act_method: swiglu}

- op: c_embedding
  description: A look-up in the rows of a table from start_index on, with zeros for its other rows.
  args: (Tensor weight, Tensor x, int64_t start_index = 0, int64_t vocab_size = -1)
  output: Tensor(out)
  formula: |
    is_own = (x >= start_index) & (x < start_index + weight.shape[0])
    out = zero_unless(embedding(zero_unless(x - start_index, is_own), weight), is_own[..., None])
  reference: c_embedding_reference
  samples:
    - {weight: [3, 2], x: {values: [[0, 2], [4, 5], [3, 2]], dtype: int64}, start_index: 2}

# ---- Routing tokens to experts -------------------------------------------------------------------
# The expert -1 is none. Where Paddle's order depends on its threads, earlier tokens come first.

- op: number_count
  description: How often each number below upper_range occurs. Others are not counted.
  args: (Tensor numbers, int upper_range)
  output: Tensor(out)
  infer_meta: {func: NumberCountInferMeta, spmd_rule: number_count_rule}
  kernel: {func: number_count}
  reference: number_count_reference
  samples:
    - {numbers: {shape: [5, 3], dtype: int64, low: -1, high: 5}, upper_range: 4}

# The length depends on data, so it runs replicated.
- op: assign_pos
  description: The flat positions of the tokens, expert by expert. Each expert's fill in backwards.
  args: (Tensor x, Tensor cum_count, Tensor eff_num_len)
  output: Tensor(out)
  infer_meta: {func: AssignPosInferMeta}
  kernel: {func: assign_pos}
  reference: assign_pos_reference
  samples:
    - x: {values: [[0, 2], [-1, 2], [0, 0]], dtype: int64}
      cum_count: {values: [3, 3, 5], dtype: int64}
      eff_num_len: {values: [5], dtype: int64}

- op: limit_by_capacity
  description: The counts of each worker for each expert, cut to the capacity that is still left.
  args: (Tensor expert_count, Tensor capacity, int n_worker)
  output: Tensor(out)
  infer_meta: {func: LimitByCapacityInferMeta, spmd_rule: limit_by_capacity_rule}
  kernel: {func: limit_by_capacity}
  reference: limit_by_capacity_reference
  samples:
    - expert_count: {shape: [9], dtype: int64, low: 0, high: 5}
      capacity: {shape: [3], dtype: int64, low: 2, high: 7}
      n_worker: 3
    - expert_count: {shape: [5], dtype: int64, low: 0, high: 9}
      capacity: {shape: [5], dtype: int64, low: 2, high: 7}
      n_worker: 1

# A token's place depends on all before it, so it runs replicated.
- op: prune_gate_by_capacity
  description: gate_idx with -1 for the tokens that come after their expert's count is used up.
  args: (Tensor gate_idx, Tensor expert_count, int64_t n_expert = 0, int64_t n_worker = 0)
  output: Tensor(out_gate_idx)
  infer_meta: {func: PruneGateByCapacityInferMeta}
  kernel: {func: prune_gate_by_capacity}
  reference: prune_gate_by_capacity_reference
  samples:
    - gate_idx: {shape: [11], dtype: int64, low: -1, high: 4}
      expert_count: {shape: [4], dtype: int64, low: 0, high: 3}
      n_expert: 2
      n_worker: 2

- op: random_routing
  description: topk_idx with -1 for each second choice whose gate is under half of prob.
  args: (Tensor prob, Tensor topk_value, Tensor topk_idx)
  output: Tensor(out)
  no_gradient: prob, topk_value, topk_idx
  infer_meta:
    func: RandomRoutingInferMeta
    spmd_rule: {dims: "n, n_, n_ -> n_"}
  kernel: {func: random_routing}
  inplace: (topk_idx -> out)
  reference: random_routing_reference
  samples:
    - prob: {shape: [7], low: 0, high: 1}
      topk_value: {shape: [7, 2], low: 0, high: 0.5}
      topk_idx: {shape: [7, 2], dtype: int64, low: 0, high: 4}

# ---- Constants and random numbers ----------------------------------------------------------------

- op: full
  description: A tensor filled with one value.
  args: (IntArray shape, Scalar(double) value, DataType dtype = DataType::FLOAT32,
    Place place = CPUPlace())
  output: Tensor(out)
  infer_meta:
    func: CreateInferMeta
    param: [shape, dtype]
  kernel: {func: full, param: [shape, value, dtype]}
  torch: torch.full(shape, value, dtype=dtype)
  reference: full_reference
  samples:
    - {shape: [5, 7], value: 1.5}
    - {shape: [], value: 3, dtype: int32}

- op: zeros
  description: A tensor of zeros.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  python: |
    def zeros(shape, dtype=None):
        return zeros(shape, or_float(dtype))
  invoke: full(shape, 0, dtype, place)
  reference: zeros_reference
  samples:
    - {shape: [5, 7]}
    - {shape: [3], dtype: int32}

- op: ones
  description: A tensor of ones.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  python: |
    def ones(shape, dtype=None):
        return ones(shape, or_float(dtype))
  invoke: full(shape, 1, dtype, place)
  reference: ones_reference
  samples:
    - {shape: [5, 7]}
    - {shape: [3], dtype: int32}

- op: full_like
  description: A tensor with the shape and layout of x, filled with one value.
  args: (Tensor x, Scalar value, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  python: |
    def full_like(x, fill_value: Scalar | Tensor, dtype=None):
        """A tensor of one value, with the shape and layout of x."""
        return full_like(x, fill_value, dtype)
  no_need_buffer: x
  infer_meta:
    func: CreateLikeInferMeta
    param: [x, dtype]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: full_like, param: [x, value, dtype], data_type: dtype > x}
  torch: torch.full_like(x, value, dtype=dtype)
  reference: full_like_reference
  samples:
    - {x: [5, 7], value: 1.5}
    - {x: [5, 7], value: 3, dtype: int32}

- op: zeros_like
  description: Zeros with the shape and layout of x.
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  no_need_buffer: x
  invoke: full_like(x, 0, dtype, place)
  reference: zeros_like_reference
  samples:
    - {x: [5, 7]}
    - {x: [3], dtype: int32}

- op: ones_like
  description: Ones with the shape and layout of x.
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  no_need_buffer: x
  invoke: full_like(x, 1, dtype, place)
  reference: ones_like_reference
  samples:
    - {x: [5, 7]}
    - {x: [3], dtype: int32}

- op: empty
  description: A tensor whose values are unspecified.
  args: (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = CPUPlace())
  output: Tensor(out)
  python: |
    def empty(shape, dtype=None):
        return empty(shape, or_float(dtype))
  invoke: full(shape, 0, dtype, place)
  reference: zeros_reference
  samples:
    - {shape: [3, 2], dtype: int32}

- op: empty_like
  description: A tensor with the shape and layout of x, whose values are unspecified.
  args: (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  no_need_buffer: x
  invoke: full_like(x, 0, dtype, place)
  reference: zeros_like_reference
  samples:
    - {x: [5, 7]}

- op: fill
  description: x with every element replaced by one value.
  args: (Tensor x, Scalar(double) value = 0)
  output: Tensor(out)
  no_need_buffer: x
  infer_meta:
    func: UnchangedInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: fill}
  inplace: (x -> out)
  torch: torch.full_like(x, value)
  backward: fill_grad
  reference: fill_reference
  samples:
    - {x: [5, 7], value: 1.5}

- op: eye
  description: A matrix with ones on its diagonal. With num_columns -1 it is square.
  args: (Scalar num_rows, Scalar num_columns, DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  python: |
    def eye(num_rows, num_columns=None, dtype=None):
        """Ones on the diagonal and zeros elsewhere."""
        return eye(num_rows, num_rows if num_columns is None else num_columns, or_float(dtype))
  infer_meta:
    func: EyeInferMeta
    param: [num_rows, num_columns, dtype]
  kernel: {func: eye, param: [num_rows, num_columns, dtype]}
  torch: torch.eye(num_rows, num_rows if num_columns == -1 else num_columns, dtype=dtype)
  reference: eye_reference
  samples:
    - {num_rows: 3, num_columns: 5}
    - {num_rows: 3, num_columns: -1, dtype: int32}

- op: arange
  description: The numbers from start up to end, which is left out, in equal steps.
  args: (Tensor start, Tensor end, Tensor step, DataType dtype, Place place = {})
  output: Tensor(out)
  infer_meta:
    func: ArangeTensorInferMeta
    param: [start, end, step, dtype]
  kernel: {func: arange_tensor, param: [start, end, step, dtype]}
  torch: beside(start, torch.arange(start.item(), end.item(), step.item(), dtype=dtype))
  reference: arange_reference
  samples:
    - start: {shape: [1], dtype: int64, low: 0, high: 3}
      end: {shape: [1], dtype: int64, low: 7, high: 12}
      step: {shape: [1], dtype: int64, low: 1, high: 3}
      dtype: int64
    - {start: {values: [2]}, end: {values: [-1]}, step: {values: [-0.75]}, dtype: float32}

- op: linspace
  description: A number of evenly spaced values from start to stop, both included.
  args: (Tensor start, Tensor stop, Tensor number, DataType dtype, Place place)
  output: Tensor(out)
  data_transform:
    support_trans_dtype: start, stop
    skip_transform: number
  infer_meta:
    func: LinspaceInferMeta
    param: [start, stop, number, dtype]
  kernel: {func: linspace, param: [start, stop, number, dtype], data_type: dtype > start}
  torch: beside(start, torch.linspace(start.item(), stop.item(), int(number), dtype=dtype))
  reference: linspace_reference
  samples:
    - start: [1]
      stop: [1]
      number: {shape: [1], dtype: int64, low: 3, high: 8}
      dtype: float64
      place: cpu
    - {start: [1], stop: [1], number: {values: [0], dtype: int64}, dtype: float32, place: cpu}

- op: uniform
  description: Values drawn evenly from [min, max). A seed other than 0 fixes them.
  args: (IntArray shape, DataType dtype, Scalar min, Scalar max, int seed, Place place = {})
  output: Tensor(out)
  python: |
    def uniform(shape, dtype=None, min=-1.0, max=1.0, seed=0):
        return uniform(shape, or_float(dtype), min, max, seed)
    def rand(shape, dtype=None):
        """Uniform random numbers in [0, 1)."""
        return uniform(shape, or_float(dtype), 0.0, 1.0, 0)
    def rand_like(input: Tensor, *, dtype=None):
        """Uniform random numbers in [0, 1), with the shape and layout of a tensor."""
        like = zeros_like(input, dtype)
        return like + uniform(like.shape, like.dtype, 0, 1, 0)
  infer_meta:
    func: UniformRandomInferMeta
    param: [shape, dtype]
  kernel: {func: uniform, param: [shape, dtype, min, max, seed]}
  samples:
    - {shape: [5, 7], dtype: float32, min: -1, max: 2, seed: 0}

- op: gaussian
  description: Values drawn from a normal distribution. A seed other than 0 fixes them.
  args: (IntArray shape, float mean, float std, int seed, DataType dtype, Place place = {})
  output: Tensor(out)
  python: |
    def randn(shape, dtype=None):
        """Standard normal random numbers."""
        return gaussian(shape, 0.0, 1.0, 0, or_float(dtype))
    def standard_normal(shape, dtype=None):
        """The same as `randn`."""
        return gaussian(shape, 0.0, 1.0, 0, or_float(dtype))
    def randn_like(x: Tensor, dtype=None):
        """Standard normal random numbers, with the shape and layout of x."""
        like = zeros_like(x, dtype)
        return like + gaussian(like.shape, 0.0, 1.0, 0, like.dtype)
  infer_meta:
    func: GaussianInferMeta
    param: [shape, mean, std, seed, dtype]
  kernel: {func: gaussian, param: [shape, mean, std, seed, dtype]}
  samples:
    - {shape: [5, 7], mean: 1, std: 2, seed: 0, dtype: float32}

- op: truncated_gaussian_random
  description: Values drawn from the part of a normal distribution that lies between a and b.
  args: (int[] shape, float mean, float std, int seed, float a, float b,
    DataType dtype = DataType::FLOAT32, Place place = {})
  output: Tensor(out)
  infer_meta:
    func: TruncatedGaussianRandomInferMeta
    param: [shape, mean, std, seed, a, b, dtype]
  kernel: {func: truncated_gaussian_random, param: [shape, mean, std, seed, a, b, dtype]}
  samples:
    - {shape: [5, 7], mean: 1, std: 2, seed: 0, a: -1, b: 2}

- op: uniform_inplace
  description: uniform values like x. diag_num of them, with gaps of diag_step, are diag_val.
  args: (Tensor x, float min = -1.0, float max = 1.0, int seed = 0, int diag_num = 0,
    int diag_step = 0, float diag_val = 1.0)
  output: Tensor(out)
  no_need_buffer: x
  infer_meta:
    func: UniformRandomInplaceInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: uniform_inplace}
  inplace: (x -> out)
  backward: uniform_inplace_grad
  samples:
    - {x: [5, 7], diag_num: 3, diag_step: 7}

- op: gaussian_inplace
  description: gaussian values with the shape, dtype and layout of x.
  args: (Tensor x, float mean = 0.0, float std = 1.0, int seed = 0)
  output: Tensor(out)
  no_need_buffer: x
  infer_meta:
    func: GaussianInplaceInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: gaussian_like}
  inplace: (x -> out)
  backward: gaussian_inplace_grad
  samples:
    - {x: [5, 7], mean: 1, std: 2}

- op: randperm
  description: The integers below n in a random order.
  args: (int n, DataType dtype, Place place = {})
  output: Tensor(out)
  python: randperm(n, dtype="int64")
  formula: out = cast(argsort(uniform([n], "float64", 0.0, 1.0, 0))[1], dtype)
  samples:
    - {n: 7, dtype: int32}

- op: multinomial
  description: Indices into the last dim of x, drawn with probabilities proportional to its values.
  args: (Tensor x, Scalar(int) num_samples = 1, bool replacement = false)
  output: Tensor(out)
  infer_meta:
    func: MultinomialInferMeta
    spmd_rule: {dims: "..._ -> ..._"}
  kernel: {func: multinomial}
  samples:
    - {x: {shape: [5, 7], low: 0.1, high: 2}, num_samples: 3}
    - {x: {shape: [5, 2], low: 0.1, high: 2}, num_samples: 4, replacement: true}

- op: randint
  description: Integers drawn evenly from [low, high).
  args: (int low, int high, IntArray shape, DataType dtype = DataType::INT64, Place place = {})
  output: Tensor(out)
  python: |
    def randint(low=0, high=None, shape=(1,), dtype=None):
        """Random integers in [low, high), or in [0, low) without high."""
        low, high = (0, low) if high is None else (low, high)
        return randint(low, high, shape, "int64" if dtype is None else dtype)
    def randint_like(x: Tensor, low=0, high: int | None = None, dtype=None):
        """Random whole numbers from low up to high, with the shape and layout of x."""
        like = zeros_like(x, dtype)
        drawn = randint(0, low, x.shape) if high is None else randint(low, high, x.shape)
        return like + cast(drawn, like.dtype)
  infer_meta:
    func: RandintInferMeta
    param: [low, high, shape, dtype]
  kernel: {func: randint, param: [low, high, shape, dtype]}
  samples:
    - {low: -3, high: 4, shape: [5, 7]}

- op: bernoulli
  description: Ones with the probabilities in x, and zeros otherwise.
  args: (Tensor x)
  output: Tensor(out)
  python: |
    def bernoulli(x, p: float | None = None):
        """Ones with the probabilities in x, or with p, and zeros otherwise."""
        return bernoulli(x if p is None else full_like(x, p))
  no_gradient: x
  infer_meta:
    func: BernoulliInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: bernoulli}
  samples:
    - {x: {shape: [5, 7], low: 0, high: 1}}

- op: dropout
  description: x with each element zeroed with probability p, and scaled to keep its expectation.
  args: (Tensor x, Tensor seed_tensor, Scalar p, bool is_test, str mode, int seed, bool fix_seed)
  output: Tensor(out), Tensor(mask)
  optional: seed_tensor
  intermediate: mask
  no_gradient: seed_tensor
  infer_meta:
    func: DropoutInferMeta
    spmd_rule: DropoutInferSpmd
  kernel: {func: dropout}
  backward: dropout_grad
  samples:
    - x: [5, 7]
      seed_tensor: null
      p: 0.25
      is_test: false
      mode: upscale_in_train
      seed: 7
      fix_seed: true
    - x: [5, 7]
      seed_tensor: null
      p: 0.25
      is_test: true
      mode: downscale_in_infer
      seed: 7
      fix_seed: true


- op: dropout_seed
  description: A seed for dropout on the ranks of x, which is fresh or follows from fixed integers.
  args: (Tensor x, Tensor fixed)
  output: Tensor(out)
  optional: fixed
  no_need_buffer: x
  no_gradient: x, fixed
  infer_meta: {func: dropout_seed_infer_meta}
  kernel: {func: dropout_seed}
  samples:
    - {x: [5, 7], fixed: {values: [7, 0], dtype: int64}}

# ---- Draws whose parameters are tensors ----------------------------------------------------------

- op: binomial
  description: The successes in count trials, each of which has the probability prob.
  args: (Tensor count, Tensor prob)
  output: Tensor(out)
  infer_meta:
    func: BinomialInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: binomial}
  domain: count >= 0, 0 <= prob <= 1
  samples:
    - {count: {shape: [5, 7], dtype: int64, low: 0, high: 99}, prob: {shape: [7], low: 0, high: 1}}

- op: poisson
  description: Counts drawn from Poisson distributions with the means in x.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: float_draw_infer_meta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: poisson}
  backward: poisson_grad
  domain: x >= 0
  samples:
    - {x: {shape: [5, 7], low: 0, high: 9}}

- op: exponential_
  description: Overwrite x with exponential waiting times of the rate lam.
  args: (Tensor x, float lam)
  output: Tensor(out)
  python: exponential_(x, lam=1.0)
  infer_meta:
    func: float_draw_infer_meta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: exponential}
  inplace: (x -> out)
  backward: exponential__grad
  samples:
    - {x: [5, 7], lam: 2}

- op: standard_gamma
  description: Values drawn from gamma distributions with the shapes in x, and the scale 1.
  args: (Tensor x)
  output: Tensor(out)
  no_gradient: x
  data_transform: {skip_transform: x}  # the kernel needs the dtype's own least value
  infer_meta:
    func: float_draw_infer_meta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: standard_gamma}
  domain: x >= 0
  samples:
    - {x: {shape: [5, 7], low: 0.1, high: 4}}

- op: dirichlet
  description: Shares that sum to 1 along the last dim, drawn with the concentrations in alpha.
  args: (Tensor alpha)
  output: Tensor(out)
  no_gradient: alpha
  infer_meta:
    func: DirichletInferMeta
    spmd_rule: {dims: "..._ -> ..._"}
  kernel: {func: dirichlet}
  domain: alpha > 0
  samples:
    - {alpha: {shape: [5, 3], low: 0.1, high: 4}}

- op: gumbel_softmax
  description: The softmax of x with Gumbel noise, over temperature. If hard, one at its peak.
  args: (Tensor x, float temperature = 1.0, bool hard = false, int axis = -1)
  output: Tensor(out)
  python:
    nn.functional: |
      def gumbel_softmax(x, temperature=1.0, hard=False, axis=-1):
          """A relaxed draw from the logits. A hard one is one-hot, with the relaxed gradient."""
          soft = gumbel_softmax(x, temperature, False, axis)
          return straight_through_impl(soft, axis) if hard else soft
  infer_meta: {func: GumbelSoftmaxInferMeta, spmd_rule: gumbel_softmax_rule}
  kernel: {func: gumbel_softmax}
  backward: gumbel_softmax_grad
  samples:
    - {x: [5, 7], temperature: 1.5}
    - {x: [3, 5], hard: true, axis: 0}

- op: rrelu
  description: x, where negative times a slope drawn from lower to upper, or in a test their mean.
  args: (Tensor x, float lower = 0.125, float upper = 0.3333333333333333, bool is_test = false)
  output: Tensor(out), Tensor(noise)
  intermediate: noise
  python:
    nn.functional: |
      def rrelu(x, lower=0.125, upper=0.3333333333333333, training: bool = True):
          return rrelu(x, lower, upper, not training)
  infer_meta:
    func: RReluInferMeta
    spmd_rule: {dims: "... -> ..., ..."}
  kernel: {func: rrelu}
  backward: rrelu_grad
  reference: rrelu_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], lower: 0.25, upper: 0.5, is_test: true}

# "truncated" counts the token that crosses ps only up to ps. Any other mode counts it whole, as
# Paddle does for its registry's default too. No token under threshold is drawn, unless all are.
# A seed other than -1 fixes the draws, and topp_seed fixes each row's. With k 0 the top k are None.
- op: top_p_sampling
  description: A token of each row, drawn from the likeliest that add up to ps, and the top k.
  args: (Tensor x, Tensor ps, Tensor threshold, Tensor topp_seed, int seed = -1, int k = 0,
    str mode = "truncate")
  output: Tensor(out), Tensor(ids), Tensor(topk_scores), Tensor(topk_ids)
  optional: threshold, topp_seed, topk_scores, topk_ids
  python: |
    def top_p_sampling(
        x, ps, threshold=None, topp_seed=None, seed=-1, k=0, mode="truncated",
        return_top: bool = False,
    ) -> Any:
        results = top_p_sampling(x, ps, threshold, topp_seed, seed, k, mode)
        return results if return_top else (results[0], results[1])
  no_gradient: x, ps, threshold
  infer_meta: {func: TopPSamplingInferMeta, spmd_rule: top_p_sampling_rule}
  kernel: {func: top_p_sampling}
  samples:
    - x: {values: [[0.125, 0.5, 0.375], [0.25, 0, 0.75], [0.5, 0.25, 0.25]]}
      ps: {values: [0.75, 1, 0.625]}
      threshold: null
      topp_seed: null
    - x: {values: [[0.125, 0.5, 0.375], [0.25, 0, 0.75], [0.5, 0.25, 0.25]]}
      ps: {values: [[1], [1], [0.625]]}
      threshold: {values: [0.25, 0, 1]}
      topp_seed: {shape: [3], dtype: int64, low: 0, high: 99}
      k: 2
      mode: truncated

# ---- Filling, picking and reinterpreting ---------------------------------------------------------

- op: logspace
  description: base to the power of num evenly spaced values from start to stop.
  args: (Tensor start, Tensor stop, Tensor num, Tensor base, DataType dtype, Place place = {})
  output: Tensor(out)
  python: |
    def logspace(start: Operand, stop: Operand, num: Operand, base: Operand = 10.0, dtype=None):
        start, stop, base = [full([], number, "float64") for number in (start, stop, base)]
        return logspace(start, stop, full([], num, "int64"), base, or_float(dtype))
  no_gradient: start, stop, base
  infer_meta: {func: LogspaceInferMeta, param: [start, stop, num, base, dtype]}
  kernel: {func: logspace, param: [start, stop, num, base, dtype]}
  domain: base > 0
  reference: logspace_reference
  samples:
    - start: {values: [-1.5]}
      stop: {values: 2}
      num: {values: 4, dtype: int32}
      base: {values: 3}
      dtype: float64

- op: full_with_tensor
  description: A tensor filled with the one element of value.
  args: (Tensor value, IntArray shape, DataType dtype = DataType::FLOAT32)
  output: Tensor(out)
  formula: out = expand(cast(reshape(value, []), or_float(dtype)), shape)
  reference: full_with_tensor_reference
  samples:
    - {value: [1], shape: [3, 2], dtype: float64}
    - {value: {values: 2.5}, shape: [], dtype: int32}

- op: tril_indices
  description: The rows and the columns of the elements on or below a diagonal.
  args: (int rows, int cols, int offset, DataType dtype, Place place = {})
  output: Tensor(out)
  python: |
    def tril_indices(row: int, col: int | None = None, offset=0, dtype="int64"):
        return tril_indices(row, row if col is None else col, offset, dtype)
  infer_meta: {func: TrilIndicesInferMeta, param: [rows, cols, offset, dtype]}
  kernel: {func: tril_indices, param: [rows, cols, offset, dtype]}
  reference: tril_indices_reference
  samples:
    - {rows: 5, cols: 3, offset: 1, dtype: int64}
    - {rows: 3, cols: 5, offset: -1, dtype: int32}

- op: triu_indices
  description: The rows and the columns of the elements on or above a diagonal.
  args: (int row, int col, int offset, DataType dtype, Place place = {})
  output: Tensor(out)
  python: |
    def triu_indices(row, col: int | None = None, offset=0, dtype="int64"):
        return triu_indices(row, row if col is None else col, offset, dtype)
  infer_meta: {func: TriuIndicesInferMeta, param: [row, col, offset, dtype]}
  kernel: {func: triu_indices, param: [row, col, offset, dtype]}
  reference: triu_indices_reference
  samples:
    - {row: 5, col: 3, offset: -1, dtype: int64}
    - {row: 3, col: 5, offset: 1, dtype: int32}

# As in Paddle, offset moves the main diagonal sideways, so it never reaches further rows.
- op: fill_diagonal
  description: x with value on its diagonal. With wrap, that starts again down a tall matrix.
  args: (Tensor x, float value = 0, int offset = 0, bool wrap = false)
  output: Tensor(out)
  infer_meta:
    func: FillDiagonalInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: fill_diagonal}
  inplace: (x -> out)
  backward: fill_diagonal_grad
  reference: fill_diagonal_reference
  samples:
    - {x: [7, 3], value: 1.5, offset: 1, wrap: true}
    - {x: [5, 3], offset: -1}
    - {x: [3, 3, 3], value: 2}

- op: fill_diagonal_tensor
  description: x with the last dim of y on a diagonal of the matrices in dims dim1 and dim2.
  args: (Tensor x, Tensor y, int64_t offset = 0, int dim1 = 0, int dim2 = 1)
  output: Tensor(out)
  python: |
    def diagonal_scatter(x, y, offset=0, axis1: int = 0, axis2: int = 1):
        """x with y on a diagonal."""
        return fill_diagonal_tensor(x, y, offset, axis1, axis2)
  data_transform: {support_trans_dtype: y}
  infer_meta:
    func: FillDiagonalTensorInferMeta
    spmd_rule: {func: fill_diagonal_tensor_rule, linear: [[x, y]]}
  kernel: {func: fill_diagonal_tensor, data_type: x}
  inplace: (x -> out)
  backward: fill_diagonal_tensor_grad
  reference: fill_diagonal_tensor_reference
  samples:
    - {x: [4, 5, 3], y: [5, 2], offset: -1, dim1: -1, dim2: 0}
    - {x: [3, 4], y: [1, 3]}

- op: crop
  description: A copy of the box of that shape at those offsets. A size of -1 reaches the end.
  args: (Tensor x, IntArray shape = {}, IntArray offsets = {})
  output: Tensor(out)
  formula: |
    starts, ends = box_corners(x.shape, shape, offsets)
    out = assign(slice(x, range(x.ndim), starts, ends, [], []))
  reference: crop_reference
  samples:
    - {x: [5, 7], shape: [-1, 3], offsets: [1, 2]}
    - {x: [5, 7], shape: [5, 2]}

- op: multiplex
  description: Each row from the one of the inputs that index names for it.
  args: (Tensor[] inputs, Tensor index)
  output: Tensor(out)
  no_gradient: index
  infer_meta:
    func: MultiplexInferMeta
    spmd_rule: {func: multiplex_rule, linear: [inputs]}
  kernel: {func: multiplex}
  backward: multiplex_grad
  reference: multiplex_reference
  samples:
    - {inputs: [[5, 3], [5, 3]], index: {shape: [5, 1], dtype: int32, low: 0, high: 2}}

- op: reverse
  description: Paddle's older name for flip.
  args: (Tensor x, IntArray axis)
  output: Tensor(out)
  invoke: flip(x, axis)
  reference: flip_reference
  samples:
    - {x: [3, 5], axis: [-1]}

- op: increment
  description: x plus value, which loses its fraction if x holds integers.
  args: (Tensor x, float value = 1.0)
  output: Tensor(out)
  python: |
    def increment(x, value=1.0):
        """Add value to x in place."""
        return increment_(x, value)
  infer_meta:
    func: IncrementInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: increment}
  inplace: (x -> out)
  backward: increment_grad
  reference: increment_reference
  samples:
    - {x: [3], value: 0.5}
    - {x: {values: [3], dtype: int64}, value: -1.5}

- op: is_empty
  description: Whether x has no elements.
  args: (Tensor x)
  output: Tensor(out)
  no_need_buffer: x
  formula: out = numel(x) == 0
  reference: is_empty_reference
  samples:
    - {x: [3, 2]}
    - {x: [3, 0]}

# 4096 bytes is Paddle's alignment on a CPU. The unread arguments serve its static graphs.
- op: coalesce_tensor
  description: One flat buffer with room for all inputs, and a view of it in the shape of each.
  args: (Tensor[] input, DataType dtype, bool copy_data = false, bool set_constant = false,
    bool persist_output = false, float constant = 0.0, bool use_align = true, int align_size = -1,
    int size_of_dtype = -1, int64_t[] concated_shapes = {}, int64_t[] concated_ranks = {})
  output: Tensor[](output), Tensor(fused_output)
  formula: |
    itemsize = size_of_dtype if size_of_dtype > 0 else bytes_of(dtype)
    alignment = (align_size if align_size > 0 else 4096) if use_align else 0
    starts = aligned_starts([x.size for x in input], itemsize, alignment)
    spans = list(zip(input, starts, starts[1:]))
    fused_output = (
        concat([pad(cast(reshape(x, [x.size]), dtype), [0, b - a - x.size], 0) for x, a, b in spans])
        if copy_data else full([starts[-1]], constant if set_constant else 0, dtype)
    )
    output = [reshape(fused_output[a : a + x.size], x.shape) for x, a, _ in spans]
  reference: coalesce_tensor_reference
  samples:
    - {input: [[2, 3], [3]], dtype: float64, copy_data: true, align_size: 32}
    - {input: [[2, 3], []], dtype: float32, set_constant: true, constant: 2, use_align: false}

# Any element may come from any rank, so x is gathered.
- op: strided_view
  description: A view whose element i is element start + sum(i * stride) of the flattened x.
  args: (Tensor x, int64_t[] dims, int64_t[] stride, int64_t start = 0)
  output: Tensor(out)
  infer_meta:
    func: strided_view_infer_meta
    spmd_rule: {rows: ["P -> P"]}
  kernel: {func: strided_view}
  view: (x -> out)
  backward: strided_view_grad
  reference: strided_view_reference
  samples:
    - {x: [3, 4], dims: [3, 2, 2], stride: [2, -1, 0], start: 3}
    - {x: [3, 4], dims: [], stride: [], start: 11}

- op: as_strided
  description: strided_view with Paddle's offset, which counts bytes.
  args: (Tensor input, int64_t[] dims = {}, int64_t[] stride = {}, int64_t offset = 0)
  output: Tensor(out)
  python: |
    def as_strided(x: Tensor, shape: Ints, stride, offset=0):
        return as_strided(x, shape, stride, offset)
  formula: out = strided_view(input, dims, stride, in_elements(offset, input.dtype))
  reference: as_strided_reference
  samples:
    - {input: [3, 4], dims: [4, 3], stride: [1, 4]}
    - {input: {shape: [7], dtype: int32, low: 0, high: 99}, dims: [3], stride: [2], offset: 8}

- op: tensor_unfold
  description: A view of the windows along axis, with their elements in a new last dim.
  args: (Tensor input, int64_t axis, int64_t size, int64_t step)
  output: Tensor(out)
  infer_meta:
    func: windows_infer_meta
    spmd_rule: {func: windows_rule, linear: [input]}
  kernel: {func: windows}
  view: (input -> out)
  backward: tensor_unfold_grad
  reference: tensor_unfold_reference
  samples:
    - {input: [3, 8], axis: -1, size: 3, step: 2}
    - {input: [7, 3], axis: 0, size: 2, step: 3}

- op: view_dtype
  description: A view of the same bytes as another dtype. The last dim grows or shrinks to fit.
  args: (Tensor input, DataType dtype)
  output: Tensor(out)
  infer_meta: {func: reinterpret_infer_meta, spmd_rule: reinterpret_rule}
  kernel: {func: reinterpret}
  view: (input -> out)
  backward: view_dtype_grad
  reference: view_dtype_reference
  samples:
    - {input: {shape: [5, 4], dtype: int16, low: -99, high: 99}, dtype: int32}
    - {input: {shape: [5, 3], dtype: int8, low: -99, high: 99}, dtype: uint8}
    - {input: {shape: [5, 3], dtype: complex128}, dtype: float64}

- op: view_shape
  description: Paddle's name for a reshape that is meant as a view.
  args: (Tensor input, int64_t[] dims = {})
  output: Tensor(out)
  python: |
    def view(x: Tensor, shape_or_dtype: Any, *more: int):
        """A view in another shape, given as a list or as several sizes, or in another dtype."""
        return (
            view_shape(x, [shape_or_dtype, *more]) if more
            else view_shape(x, shape_or_dtype) if is_shape(shape_or_dtype)
            else view_dtype(x, shape_or_dtype)
        )
    def view_as(x: Tensor, other: Tensor):
        """A view in the shape of other."""
        return view_shape(x, other.shape)
  invoke: reshape(input, dims)
  reference: reshape_reference
  samples:
    - {input: [6, 4], dims: [3, -1]}

# ---- Reading at given positions ------------------------------------------------------------------
# A negative index counts from the end.

- op: gather
  description: The slices of x at the positions that index holds along axis.
  args: (Tensor x, Tensor index, Scalar axis = 0)
  output: Tensor(out)
  python: |
    gather(x, index, axis=None)
    def take(x, index, mode: str = "raise"):
        """Elements of the flattened x. An index out of range may also "wrap" or "clip"."""
        mode = one_of(mode, "mode", ["raise", "wrap", "clip"])
        index = index % x.size if mode == "wrap" else index
        index = clip(index, 0, x.size - 1) if mode == "clip" else index
        return reshape(gather(flatten(x, 0, -1), flatten(index, 0, -1)), index.shape)
    def masked_scatter(x, mask: Tensor, value: Tensor):
        """x with the first elements of value, in their order, where the mask holds."""
        chosen = flatten(expand(mask, x.shape), 0, -1)
        # Place 0 serves the other elements, so that value may be empty.
        places = zero_unless(cumsum(cast(chosen, "int64"), 0), chosen)
        values = gather(pad(flatten(value, 0, -1), [1, 0], 0), places)
        return where(mask, reshape(values, x.shape), x)
  no_gradient: index
  infer_meta:
    func: GatherInferMeta
    spmd_rule: {func: masked_gather_rule, linear: [x]}
  kernel: {func: gather}
  torch: |
    rows = torch.index_select(x, axis, (index % x.shape[axis]).reshape(-1))
    rows if index.ndim else rows.squeeze(axis)
  backward: gather_grad
  reference: gather_reference
  samples:
    - {x: [5, 7], index: {shape: [6], dtype: int64, low: -5, high: 5}}
    - {x: [3, 5, 2], index: {shape: [4, 1], dtype: int32, low: 0, high: 5}, axis: -2}
    - {x: [5, 7], index: {shape: [], dtype: int64, low: 0, high: 7}, axis: 1}

- op: index_select
  description: The slices of x at the positions that index holds along axis.
  args: (Tensor x, Tensor index, int axis = 0)
  output: Tensor(out)
  no_gradient: index
  infer_meta:
    func: IndexSelectInferMeta
    spmd_rule: {func: masked_gather_rule, linear: [x]}
  kernel: {func: index_select}
  torch: torch.index_select(x, axis, index % x.shape[axis])
  backward: index_select_grad
  reference: index_select_reference
  samples:
    - {x: [5, 7], index: {shape: [9], dtype: int64, low: -7, high: 7}, axis: 1}

- op: gather_nd
  description: The elements or slices of x at the coordinates in the last dim of index.
  args: (Tensor x, Tensor index)
  output: Tensor(out)
  no_gradient: index
  infer_meta:
    func: GatherNdInferMeta
    spmd_rule: {func: masked_gather_nd_rule, linear: [x]}
  kernel: {func: gather_nd}
  torch: x[index.long().unbind(-1)]
  backward: gather_nd_grad
  reference: gather_nd_reference
  samples:
    - {x: [3, 4, 5], index: {shape: [5, 3, 2], dtype: int64, low: -3, high: 3}}
    - {x: [3, 4], index: {shape: [2], dtype: int64, low: 0, high: 3}}

- op: take_along_axis
  description: The elements of each lane of arr along axis that indices names; other dims broadcast.
  args: (Tensor arr, Tensor indices, int axis)
  output: Tensor(out)
  python: |
    def take_along_axis(arr, indices, axis, broadcast: bool = True):
        """The elements that indices names. Without `broadcast`, its other dims may be shorter."""
        axes, ends = covered(arr.shape, indices.shape, axis) if not broadcast else ((), ())
        arr = slice(arr, axes, [0] * len(axes), ends, (), ()) if axes else arr
        return take_along_axis(arr, indices, axis)
  no_gradient: indices
  infer_meta:
    func: TakeAlongAxisInferMeta
    spmd_rule: {func: masked_along_axis_rule, linear: [arr]}
  kernel: {func: take_along_axis}
  torch: torch.take_along_dim(arr, indices.long() % arr.shape[axis], axis)
  backward: take_along_axis_grad
  reference: take_along_axis_reference
  samples:
    - {arr: [5, 7], indices: {shape: [5, 4], dtype: int64, low: -7, high: 7}, axis: -1}
    - {arr: [5, 1, 3], indices: {shape: [4, 3, 1], dtype: int64, low: 0, high: 5}, axis: 0}

- op: index_sample
  description: The elements of each row of x that the same row of index names.
  args: (Tensor x, Tensor index)
  output: Tensor(out)
  no_gradient: index
  infer_meta:
    func: IndexSampleInferMeta
    spmd_rule: {func: masked_along_axis_rule, linear: [x]}
  kernel: {func: index_sample}
  torch: torch.take_along_dim(x, index.long() % x.shape[1], 1)
  backward: index_sample_grad
  reference: index_sample_reference
  samples:
    - {x: [5, 7], index: {shape: [5, 3], dtype: int64, low: 0, high: 7}}

- op: masked_select
  description: The elements of x where mask is true, as a vector.
  args: (Tensor x, Tensor mask)
  output: Tensor(out)
  no_gradient: mask
  infer_meta: {func: MaskedSelectInferMeta}
  kernel: {func: masked_select}
  torch: torch.masked_select(x, mask)
  backward: masked_select_grad
  reference: masked_select_reference
  samples:
    - {x: [5, 7], mask: {shape: [5, 7], dtype: bool}}
    - {x: [7], mask: {shape: [5, 1], dtype: bool}}

- op: nonzero
  description: The coordinates of the elements that are not zero, one row for each.
  args: (Tensor condition)
  output: Tensor(out)
  python: |
    def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
        """The coordinates of the elements that are not zero: as rows, or a vector for each dim."""
        return (*unbind(nonzero(x), 1),) if as_tuple else nonzero(x)
    def argwhere(input: Tensor):
        """A row of indices for each element that is not zero."""
        return nonzero(input)
  no_gradient: condition
  infer_meta: {func: NonZeroInferMeta}
  kernel: {func: nonzero}
  torch: torch.nonzero(condition)
  reference: nonzero_reference
  samples:
    - {condition: {shape: [5, 7], dtype: bool}}

- op: bincount
  description: How often each integer from 0 up occurs in x, or the sum of its weights.
  args: (Tensor x, Tensor weights, Scalar(int) minlength = 0)
  output: Tensor(out)
  optional: weights
  no_gradient: x
  infer_meta: {func: BincountInferMeta}
  kernel: {func: bincount}
  backward: bincount_grad
  reference: bincount_reference
  samples:
    - {x: {shape: [7], dtype: int64, low: 0, high: 5}, weights: [7], minlength: 6}
    - {x: {shape: [7], dtype: int32, low: 0, high: 5}, weights: null}

# ---- Writing at given positions ------------------------------------------------------------------
# Of two assignments to one element, the later wins.

- op: index_add
  description: x with the slices of add_value added at the positions that index holds along axis.
  args: (Tensor x, Tensor index, Tensor add_value, int axis = 0)
  output: Tensor(out)
  python: |
    def index_add(x, index, axis, value: Tensor):
        """x with the slices of value added at those positions of an axis."""
        return index_add(x, index, value, axis)
    def index_fill(x, index, axis, value: Operand):
        """x with one value at some indices of an axis."""
        counts = zeros([x.shape[axis]], "int64")
        counts = index_add(counts, index, ones_like(index, "int64"), 0)
        chosen = reshape(counts > 0, along_axis_shape(counts.shape, x.ndim, axis, None))
        return cast(where(chosen, value, x), x.dtype)
  no_gradient: index
  infer_meta:
    func: IndexAddInferMeta
    spmd_rule: {func: index_add_rule, linear: [[x, add_value]]}
  kernel: {func: index_add, data_type: x}
  data_transform: {support_trans_dtype: add_value}
  inplace: (x -> out)
  torch: torch.index_add(x, axis, index % x.shape[axis], add_value.to(x.dtype))
  backward: index_add_grad
  reference: index_add_reference
  samples:
    - {x: [5, 3], index: {shape: [7], dtype: int64, low: -3, high: 3}, add_value: [5, 7], axis: 1}

- op: index_put
  description: x after x[indices] = value, or += with accumulate; indices are integers or masks.
  args: (Tensor x, Tensor[] indices, Tensor value, bool accumulate = false)
  output: Tensor(out)
  no_gradient: indices
  infer_meta:
    func: IndexPutInferMeta
    spmd_rule: {func: index_put_rule, linear: [[x, value]]}
  kernel: {func: index_put, data_type: x}
  data_transform: {support_trans_dtype: value}
  inplace: (x -> out)
  backward: index_put_grad
  reference: index_put_reference
  samples:
    - x: [3, 2, 5]
      indices:
        - {shape: [4, 1], dtype: int64, low: -3, high: 3}
        - {shape: [3], dtype: int64, low: 0, high: 2}
      value: [3, 5]
    - x: [3, 5]
      indices: [{shape: [7], dtype: int64, low: 0, high: 3}]
      value: [7, 1]
      accumulate: true
    - {x: [5, 3, 2], indices: [{shape: [5, 3], dtype: bool}], value: [2]}

- op: scatter
  description: x with the rows that index names replaced by updates, or by their sum.
  args: (Tensor x, Tensor index, Tensor updates, bool overwrite = true)
  output: Tensor(out)
  no_gradient: index
  amp: extra_black
  infer_meta:
    func: ScatterInferMeta
    spmd_rule: {func: ScatterInferSpmd, linear: [[x, updates]]}
  kernel: {func: scatter, data_type: x}
  data_transform: {support_trans_dtype: updates}
  inplace: (x -> out)
  backward: scatter_grad
  reference: scatter_reference
  samples:
    - {x: [5, 7], index: {shape: [6], dtype: int64, low: 0, high: 4}, updates: [6, 7]}
    - x: [5, 7]
      index: {shape: [6], dtype: int64, low: -4, high: 0}
      updates: [6, 7]
      overwrite: false

- op: scatter_nd_add
  description: x with updates added at the coordinates in the last dim of index.
  args: (Tensor x, Tensor index, Tensor updates)
  output: Tensor(out)
  python: |
    def scatter_nd(index, updates, shape: Ints):
        """Zeros of a shape, with the updates added at the indices."""
        return scatter_nd_add(zeros(shape, updates.dtype), index, updates)
  no_gradient: index
  infer_meta:
    func: ScatterNdAddInferMeta
    spmd_rule: {func: ScatterNdAddInferSpmd, linear: [[x, updates]]}
  kernel: {func: scatter_nd_add, data_type: x}
  data_transform: {support_trans_dtype: updates}
  torch: torch.index_put(x, index.long().unbind(-1), updates.to(x.dtype), True)
  backward: scatter_nd_add_grad
  reference: scatter_nd_add_reference
  samples:
    - {x: [2, 3, 5], index: {shape: [7, 2], dtype: int64, low: -2, high: 2}, updates: [7, 5]}

- op: put_along_axis
  description: arr with values put along axis, by "assign", "add", "mul", "mean", "amax" or "amin".
  args: (Tensor arr, Tensor indices, Tensor values, int axis, str reduce = "assign",
    bool include_self = true)
  output: Tensor(out)
  no_gradient: indices
  infer_meta: {func: PutAlongAxisInferMeta, spmd_rule: put_along_axis_rule}
  kernel: {func: put_along_axis, data_type: arr}
  data_transform: {support_trans_dtype: values}
  inplace: (arr -> out)
  backward: put_along_axis_grad
  reference: put_along_axis_reference
  samples:
    - &put
      arr: [5, 3]
      indices: {shape: [5, 4], dtype: int64, low: -3, high: 3}
      values: [5, 4]
      axis: -1
    - {<<: *put, reduce: add, values: [4]}
    - {<<: *put, reduce: add, include_self: false}
    - {<<: *put, reduce: mul}
    - {<<: *put, reduce: mul, include_self: false}
    - {<<: *put, reduce: mean}
    - {<<: *put, reduce: mean, include_self: false}
    - {<<: *put, reduce: amax}
    - {<<: *put, reduce: amin, include_self: false}
    - {<<: *put, reduce: multiply}

# ---- Sorting -------------------------------------------------------------------------------------
# Ties keep their order, and NaN is the largest value.

- op: argsort
  description: x sorted along axis, and where each element came from.
  args: (Tensor x, int axis = -1, bool descending = false, bool stable = false)
  output: Tensor(out), Tensor(indices)
  python: |
    def sort(x, axis=-1, descending=False, stable=False):
        """The sorted values."""
        return argsort(x, axis, descending, stable)[0]
    def argsort(x, axis=-1, descending=False, stable=False):
        """The indices that sort x."""
        return argsort(x, axis, descending, stable)[1]
    def msort(input: Tensor):
        """The values sorted along dim 0."""
        return argsort(input, 0)[0]
    def median(x, axis: Ints = None, keepdim: bool = False, mode: str = "avg") -> Any:
        """The mean of the two middle values, or with "min" the lower, and along an axis its index."""
        is_mean = one_of(mode, "mode", ["avg", "min"]) == "avg"
        perm, rows, reduced = lanes_last(x.shape, axis, keepdim)
        x = cast(x, "float32") if is_mean and x.dtype != "float64" else x
        values, indices = argsort(reshape(transpose(x, perm), rows))
        numbers = sum(~isnan(values), [-1], "int64", True)
        place = where(numbers < rows[-1], numbers, (rows[-1] - 1) // 2)
        low = reshape(take_along_axis(values, place, -1), reduced)
        return (
            low / 2 + reshape(values[..., rows[-1] // 2], reduced) / 2 if is_mean
            else low if axis is None
            else (low, reshape(take_along_axis(indices, place, -1), reduced))
        )
  infer_meta: {func: ArgsortInferMeta, spmd_rule: lanes_with_indices_rule}
  kernel: {func: argsort}
  torch: tuple(torch.sort(x, stable=True, dim=axis, descending=descending))
  backward: argsort_grad
  reference: argsort_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], axis: 0, descending: true}
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 3}}

- op: topk
  description: The k largest or smallest elements along axis, best first, and their positions.
  args: (Tensor x, Scalar(int) k = 1, int axis = -1, bool largest = true, bool sorted = true)
  output: Tensor(out), Tensor(indices)
  python: topk(x, k, axis=None, largest=True, sorted=True)
  infer_meta: {func: TopKInferMeta, spmd_rule: topk_rule}
  kernel: {func: topk}
  merge: |
    # Pieces are in order, so ties go to the earliest, as in one pass.
    order = pieces_beside(x.ndim, axis)
    dim = axis % x.ndim
    found = indices_pieces + reshape(piece_starts, [-1] + [1] * x.ndim)
    out, best = topk(flatten(transpose(out_pieces, order), dim, dim + 1), k, dim, largest, sorted)
    indices = take_along_axis(flatten(transpose(found, order), dim, dim + 1), best, dim)
  torch: |
    pair = torch.sort(x, stable=True, dim=axis, descending=largest)  # torch.topk leaves ties to chance
    tuple([part.narrow(axis, 0, k) for part in pair])
  backward: topk_grad
  reference: topk_reference
  samples:
    - {x: [5, 7], k: 3}
    - {x: [5, 7], k: 2, axis: 0, largest: false}
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 3}, k: 4}

- op: kthvalue
  description: The k-th smallest element along axis, counted from 1, and its position.
  args: (Tensor x, int k = 1, int axis = -1, bool keepdim = false)
  output: Tensor(out), Tensor(indices)
  infer_meta: {func: KthvalueInferMeta, spmd_rule: kthvalue_rule}
  kernel: {func: kthvalue}
  torch: |
    pair = torch.sort(x, stable=True, dim=axis)
    tuple([part.narrow(axis, k - 1, 1) if keepdim else part.select(axis, k - 1) for part in pair])
  backward: kthvalue_grad
  reference: kthvalue_reference
  samples:
    - {x: [5, 7], k: 3, axis: 0}
    - {x: [5, 7], k: 2, keepdim: true}
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 3}, k: 4}

# NaN sorts last, so a lane that has one takes its last element, unless NaN is ignored.
- op: quantile
  description: The values at shares q of the way through the sorted elements. Several q add a dim 0.
  args: (Tensor x, float[] q, IntArray axis = {}, bool keepdim = false,
    str interpolation = "linear", bool ignore_nan = false)
  output: Tensor(out)
  python: |
    def quantile(x, q: Any, axis=None, keepdim=False, interpolation="linear"):
        return quantile(x, shares(q), axis, keepdim, interpolation)
    def nanquantile(x, q: Any, axis=None, keepdim=False, interpolation="linear"):
        """`quantile` of the elements that are not NaN."""
        return quantile(x, shares(q), axis, keepdim, interpolation, True)
  floating: x
  formula: |
    perm, rows, reduced = lanes_last(x.shape, axis, keepdim)
    method = one_of(interpolation, "interpolation", ["linear", "lower", "higher", "nearest", "midpoint"])
    ordered = argsort(reshape(transpose(x, perm), rows))[0]
    last = sum(~isnan(ordered), [-1], "float64", True) - 1
    wanted = concat([last * share for share in shares(q)], -1)
    place = wanted if ignore_nan else where(last < rows[-1] - 1, rows[-1] - 1, wanted)
    low = round(place) if method == "nearest" else ceil(place) if method == "higher" else floor(place)
    high = ceil(place) if method == "linear" or method == "midpoint" else low
    below = take_along_axis(ordered, cast(low, "int64"), -1)
    above = take_along_axis(ordered, cast(high, "int64"), -1)
    weight = 0.5 if method == "midpoint" else cast(place - low, x.dtype)
    mixed = where(high > low, below * (1 - weight) + above * weight, below)
    values = [reshape(part, reduced) for part in unbind(mixed, -1)]
    out = stack(values) if len(q) > 1 else values[0]
  reference: quantile_reference
  samples:
    - {x: [5, 7], q: [0.3]}
    - {x: [3, 5, 2], q: [0, 0.45, 1], axis: [0, -1], keepdim: true, interpolation: midpoint}
    - {x: [5, 7], q: [0.3, 0.9], axis: [1], interpolation: nearest, ignore_nan: true}

- op: searchsorted
  description: Where each value would be inserted to keep the last dim of sorted_sequence sorted.
  args: (Tensor sorted_sequence, Tensor values, bool out_int32 = false, bool right = false)
  output: Tensor(out)
  python: |
    def bucketize(x: Tensor, sorted_sequence, out_int32=False, right=False):
        """The bucket of each element, among those that a sorted vector bounds."""
        return searchsorted(sorted_sequence, x, out_int32, right)
    def isin(x: Tensor, test_x: Tensor, assume_unique: bool = False, invert: bool = False):
        """Whether each element is among those of test_x. `assume_unique` has no effect."""
        known = argsort(flatten(test_x, 0, -1))[0]
        is_in = (searchsorted(known, x, False, True) > searchsorted(known, x)) & ~isnan(x)
        return ~is_in if invert else is_in
  promote: sorted_sequence, values
  no_gradient: sorted_sequence, values
  infer_meta: {func: SearchsortedInferMeta, spmd_rule: searchsorted_rule}
  kernel: {func: searchsorted}
  torch: |
    torch.searchsorted(sorted_sequence.contiguous(), values.contiguous(), out_int32=out_int32, right=right)
  reference: searchsorted_reference
  samples:
    - sorted_sequence: {values: [-1, 0, 0, 2, 2], dtype: int64}
      values: {shape: [5, 7], dtype: int64, low: -2, high: 4}
    - sorted_sequence: {values: [[-1, 0, 0, 2], [-2, 1, 1, 1], [0, 1, 2, 3]], dtype: int64}
      values: {shape: [3, 7], dtype: int64, low: -2, high: 4}
      out_int32: true
      right: true

# ---- Labels, lengths and counts ------------------------------------------------------------------

- op: unique
  description: The distinct elements, or slices along axis, sorted; where they are, and how many.
  args: (Tensor x, bool return_index, bool return_inverse, bool return_counts, int[] axis,
    DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices), Tensor(inverse), Tensor(counts)
  python: |
    def unique(
        x, return_index=False, return_inverse=False, return_counts=False, axis=None, dtype="int64",
        sorted: bool = True
    ) -> Any:
        """The distinct values, in order whatever `sorted` says, and what else is asked for."""
        found = unique(x, return_index, return_inverse, return_counts, axis, dtype)
        wanted = [each for each in found if each is not None]
        return wanted[0] if len(wanted) == 1 else (*wanted,)
  optional: indices, inverse, counts
  no_gradient: x
  infer_meta: {func: UniqueInferMeta}
  kernel: {func: unique}
  reference: unique_reference
  samples:
    - &unique
      x: {shape: [5, 2], dtype: int32, low: 0, high: 2}
      return_index: true
      return_inverse: true
      return_counts: true
      axis: [0]
    - {<<: *unique, x: {values: [[3, 1], [1, 0.5]]}, return_index: false, axis: [], dtype: int32}

- op: sequence_mask
  description: For each length, that many ones and then zeros. A negative max_len fits the longest.
  args: (Tensor x, Scalar(int) max_len, DataType out_dtype)
  output: Tensor(y)
  python:
    nn.functional: |
      def sequence_mask(x, maxlen: int | Tensor | None = None, dtype: DTypeLike = "int64"):
          return sequence_mask(x, -1 if maxlen is None else maxlen, dtype)
  no_gradient: x
  infer_meta:
    func: SequenceMaskScalarInferMeta
    spmd_rule: {dims: "... -> ..._"}
  kernel: {func: sequence_mask_scalar}
  reference: sequence_mask_reference
  samples:
    - {x: {shape: [5, 3], dtype: int64, low: 0, high: 6}, max_len: 4, out_dtype: int32}
    - {x: {values: [1, 3], dtype: int64}, max_len: -1, out_dtype: bool}

- op: shard_index
  description: Each index within its part of range(index_num), or ignore_value outside of shard_id.
  args: (Tensor input, int index_num, int nshards, int shard_id, int ignore_value = -1)
  output: Tensor(out)
  infer_meta:
    func: ShardIndexInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: shard_index}
  reference: shard_index_reference
  samples:
    - {input: {shape: [9, 1], dtype: int64, low: 0, high: 7}, index_num: 7, nshards: 3, shard_id: 1}

- op: accuracy
  description: The share and the number of rows of indices that hold their label, and of all rows.
  args: (Tensor x, Tensor indices, Tensor label)
  output: Tensor(accuracy), Tensor(correct), Tensor(total)
  no_need_buffer: x
  formula: |
    hits = any(indices == reshape(label, [x.shape[0], 1]), [1])
    correct = cast(sum(hits), "int32")
    accuracy = cast(correct, "float32") / (x.shape[0] or 1)
    total = full_like(correct, x.shape[0])
  reference: accuracy_reference
  samples:
    - x: [8, 2]
      indices: {shape: [8, 2], dtype: int64, low: 0, high: 3}
      label: {shape: [8, 1], dtype: int64, low: 0, high: 3}

# ---- Decoding and metrics ------------------------------------------------------------------------

- op: gather_tree
  description: The whole sequences of a beam search, from [steps, batch, beams] of ids and parents.
  args: (Tensor ids, Tensor parents)
  output: Tensor(out)
  python: {nn.functional: gather_tree}
  no_gradient: ids
  infer_meta:
    func: gather_tree_infer_meta
    spmd_rule: {dims: "_b_, _b_ -> _b_"}
  kernel: {func: trace_beams}
  reference: gather_tree_reference
  samples:
    - ids: {shape: [4, 5, 3], dtype: int64, low: 0, high: 99}
      parents: {shape: [4, 5, 3], dtype: int64, low: 0, high: 3}

# With has_ends, the last row of transitions scores the first tag, and the row before it the last.
- op: viterbi_paths
  description: The best score of each sequence, and its tags with zeros after its length.
  args: (Tensor potentials, Tensor transitions, Tensor lengths, bool has_ends)
  output: Tensor(scores), Tensor(path)
  promote: potentials, transitions
  no_gradient: potentials, transitions, lengths
  infer_meta:
    func: viterbi_paths_infer_meta
    spmd_rule: {dims: "b__, __, b -> b, b_"}
  kernel: {func: viterbi_paths}
  reference: viterbi_paths_reference
  samples:
    - potentials: [5, 4, 3]
      transitions: [3, 3]
      lengths: {values: [4, 1, 0, 2, 3], dtype: int64}
      has_ends: true

- op: viterbi_decode
  description: viterbi_paths, with the paths cut to the greatest length.
  args: (Tensor potentials, Tensor transition_params, Tensor lengths,
    bool include_bos_eos_tag = true)
  output: Tensor(scores), Tensor(path)
  python: {text: viterbi_decode}
  no_gradient: potentials, transition_params
  formula: |
    scores, padded = viterbi_paths(potentials, transition_params, lengths, include_bos_eos_tag)
    path = slice(padded, [1], [0], [max(lengths)], [], []) if lengths.size else padded
  reference: viterbi_decode_reference
  samples:
    - potentials: [3, 4, 2]
      transition_params: [2, 2]
      lengths: {values: [3, 1, 2], dtype: int64}

- op: edit_distance
  description: The number of rows, and the fewest edits from each row of hyps to that of refs.
  args: (Tensor hyps, Tensor refs, Tensor hypslength, Tensor refslength, bool normalized = false)
  output: Tensor(sequencenum), Tensor(out)
  optional: hypslength, refslength
  python:
    nn.functional: |
      def edit_distance(
          input: Tensor, label: Tensor, normalized=True, ignored_tokens: Ints = None,
          input_length: Tensor | None = None, label_length: Tensor | None = None,
      ):
          """The number of rows and then their distances, in the order that Paddle's code has."""
          return edit_distance(
              input, label, input_length, label_length, without_ignored(normalized, ignored_tokens)
          )
  no_gradient: hyps, refs
  infer_meta:
    func: EditDistanceInferMeta
    spmd_rule: {rows: ["S0, S0, S0, S0 -> P, S0"]}
  kernel: {func: edit_distance}
  reference: edit_distance_reference
  samples:
    - hyps: {shape: [5, 6], dtype: int64, low: 0, high: 3}
      refs: {shape: [5, 4], dtype: int64, low: 0, high: 3}
      hypslength: {values: [6, 0, 3, 5, 1], dtype: int64}
      refslength: {values: [4, 2, 0, 3, 4], dtype: int64}
    - hyps: {shape: [3, 2], dtype: int64, low: 0, high: 3}
      refs: {shape: [3, 5], dtype: int64, low: 0, high: 3}
      hypslength: null
      refslength: null
      normalized: true

- op: score_histogram
  description: How often the last column of x falls in each bin, for labels above 0 and for 0.
  args: (Tensor x, Tensor label, int num_thresholds)
  output: Tensor(out)
  infer_meta:
    func: score_histogram_infer_meta
    spmd_rule: {dims: "b_, b_ -> __", sum: b}
  kernel: {func: score_histogram}
  domain: 0 <= x <= 1
  reference: score_histogram_reference
  samples:
    - x: {shape: [9, 2], low: 0, high: 1}
      label: {shape: [9, 1], dtype: int64, low: -1, high: 2}
      num_thresholds: 4

# Each statistic holds the counts of the last slide_steps batches, their totals and the number of
# batches. With slide_steps 0 it holds only the totals of all. A weight of 0 makes the batch empty.
- op: histogram_auc
  description: The area under the ROC curve, and the statistics, after one more score_histogram.
  args: (Tensor counts, Tensor stat_pos, Tensor stat_neg, Tensor weight, str curve, int slide_steps)
  output: Tensor(auc), Tensor(stat_pos_out), Tensor(stat_neg_out)
  optional: weight
  no_gradient: weight
  infer_meta: {func: histogram_auc_infer_meta}
  kernel: {func: histogram_auc}
  reference: histogram_auc_reference
  samples:
    - counts: {shape: [2, 3], dtype: int64, low: 1, high: 9}
      stat_pos: {values: [1, 0, 2, 0, 1, 1, 1, 1, 3, 3], dtype: int64}
      stat_neg: {values: [2, 1, 0, 1, 1, 0, 3, 2, 0, 3], dtype: int64}
      weight: {values: [[0]]}
      curve: ROC
      slide_steps: 2

- op: auc
  description: histogram_auc of a batch of probabilities and labels.
  args: (Tensor x, Tensor label, Tensor stat_pos, Tensor stat_neg, Tensor ins_tag_weight,
    str curve = "ROC", int num_thresholds = 8191, int slide_steps = 1)
  output: Tensor(auc), Tensor(stat_pos_out), Tensor(stat_neg_out)
  optional: ins_tag_weight
  no_gradient: x, ins_tag_weight
  formula: |
    counts = score_histogram(x, reshape(label, [label.size, 1]), num_thresholds)
    auc, stat_pos_out, stat_neg_out = histogram_auc(
        counts, stat_pos, stat_neg, ins_tag_weight, curve, slide_steps
    )
  domain: 0 <= x <= 1
  reference: auc_reference
  samples:
    - x: {shape: [9, 2], low: 0, high: 1}
      label: {shape: [9], dtype: int64, low: 0, high: 2}
      stat_pos: {values: [[1, 0, 2]], dtype: int64}
      stat_neg: {values: [[2, 1, 0]], dtype: int64}
      ins_tag_weight: null
      num_thresholds: 2
      slide_steps: 0

# ---- Statistics and norms ------------------------------------------------------------------------

# Where min equals max, the range is that of the data. Weighted counts and densities are float32.
- op: histogram_between
  description: How many elements fall into each of some equal bins, the last of which includes max.
  args: (Tensor input, Tensor weight, int64_t bins = 100, double min = 0, double max = 0,
    bool density = false)
  output: Tensor(out)
  optional: weight
  no_gradient: input, weight
  infer_meta: {func: HistogramInferMeta, spmd_rule: histogram_rule}
  kernel: {func: histogram}
  reference: histogram_reference
  samples:
    - {input: [5, 7], weight: null, bins: 4, min: -1.5, max: 1}
    - {input: [5, 7], weight: [5, 7], bins: 3, min: -1, max: 2}
    - {input: {shape: [5, 7], dtype: int64, low: 0, high: 9}, weight: null, bins: 4, density: true}

- op: histogram
  description: histogram_between, with integers as its bounds.
  args: (Tensor input, Tensor weight, int64_t bins = 100, int min = 0, int max = 0,
    bool density = false)
  output: Tensor(out)
  python: |
    def histogram(input, bins=100, min: float = 0, max: float = 0, weight=None, density=False):
        """How many elements fall into each of some equal bins, the last of which includes max."""
        return histogram_between(input, weight, bins, min, max, density)
    def histogram_bin_edges(input, bins=100, min: float = 0, max: float = 0):
        """The edges of equal bins from min to max, or over the data if both are 0."""
        is_open = min == 0 and max == 0
        low = amin(input) if is_open else full([], min, "float64")
        high = amax(input) if is_open else full([], max, "float64")
        margin = (low == high) * 0.5
        return linspace(low - margin, high + margin, full([], bins + 1, "int64"), or_float(None), None)
  optional: weight
  formula: out = histogram_between(input, weight, bins, min, max, density)
  reference: histogram_reference
  samples:
    - {input: [5, 7], weight: null, bins: 4, min: -1, max: 2}

- op: mode
  description: The smallest of the most frequent values along axis, and its last position.
  args: (Tensor x, int axis = -1, bool keepdim = false)
  output: Tensor(out), Tensor(indices)
  infer_meta: {func: ModeInferMeta, spmd_rule: mode_rule}
  kernel: {func: mode}
  backward: mode_grad
  reference: mode_reference
  samples:
    - {x: [5, 7], axis: 0, keepdim: true}
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 3}}

# medians holds positions among the reduced elements, or -1: of both middle values, or of the lower.
- op: nanmedian
  description: The median of what is not NaN. Of two middle values, mode takes the avg or the min.
  args: (Tensor x, IntArray axis = {}, bool keepdim = true, str mode = "avg")
  output: Tensor(out), Tensor(medians)
  python: |
    def nanmedian(x, axis=None, keepdim=False, mode="avg") -> Any:
        """The median of what is not NaN. With mode "min" along one axis, also its position."""
        both = nanmedian(x, axis, keepdim, mode)
        return both if mode == "min" and is_one_axis(axis) else both[0]
  infer_meta: {func: NanmedianInferMeta, spmd_rule: nanmedian_rule}
  kernel: {func: nanmedian}
  backward: nanmedian_grad
  reference: nanmedian_reference
  samples:
    - {x: [5, 6], axis: [1]}
    - {x: [3, 5, 2], axis: [0, 2], keepdim: false, mode: min}
    - {x: {values: [[1, .nan, 4, 2], [.nan, .nan, .nan, .nan], [3, .nan, .nan, 5]]}, axis: [1]}
    - {x: [3, 2], keepdim: false}

- op: unique_consecutive
  description: One of each run of equal elements, or slices; the run of each; and the runs' lengths.
  args: (Tensor x, bool return_inverse = false, bool return_counts = false, int[] axis = {},
    DataType dtype = DataType::FLOAT32)
  output: Tensor(out), Tensor(index), Tensor(counts)
  python: |
    def unique_consecutive(
        x, return_inverse=False, return_counts=False, axis=None, dtype="int64"
    ) -> Any:
        """One of each run of equal elements; if asked for, each one's run and the runs' lengths."""
        found = unique_consecutive(x, return_inverse, return_counts, axis, dtype)
        asked = [each for each in found if each is not None]
        return (*asked,) if len(asked) > 1 else asked[0]
  optional: index, counts
  no_gradient: x
  infer_meta: {func: UniqueConsecutiveInferMeta}
  kernel: {func: unique_consecutive}
  reference: unique_consecutive_reference
  samples:
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 2}, return_counts: true, dtype: int32}
    - {x: {values: [[1, 1, 1, 3], [2, 2, 0, 0]]}, return_inverse: true, axis: [1], dtype: int64}

- op: l1_norm
  description: The sum of the absolute values.
  args: (Tensor x)
  output: Tensor(out)
  formula: out = sum(abs(x))
  reference: l1_norm_reference
  samples:
    - {x: [5, 7]}

- op: renorm
  description: x, with each slice along axis scaled down until its p-norm is at most max_norm.
  args: (Tensor x, float p, int axis, float max_norm)
  output: Tensor(out)
  floating: x
  formula: |
    rows = flatten(unsqueeze(transpose(x, moved_first(x.ndim, axis)), [-1]), 1, -1)
    norms = reshape(p_norm(rows, p, 1), lane_shape(x.shape, [axis]))
    is_over = norms > max_norm
    out = x * where(is_over, max_norm / where(is_over, norms, 1), 1)
  inplace: (x -> out)
  reference: renorm_reference
  samples:
    - {x: [5, 7], p: 2, axis: 0, max_norm: 3}
    - {x: [3, 5, 2], p: 1, axis: -2, max_norm: 6}

# ---- Scans ---------------------------------------------------------------------------------------
# An exclusive one leaves each element out of its own result.

- op: cumsum
  description: The running sum along axis, or along the flattened tensor.
  args: (Tensor x, Scalar axis = -1, bool flatten = false, bool exclusive = false,
    bool reverse = false)
  output: Tensor(out)
  python: |
    def cumsum(x, axis: int | None = None, dtype: DTypeLike = None):
        """Running sums along an axis, or of the flattened tensor."""
        dtype = dtype_of_totals(x, dtype)
        x = x if dtype is None else cast(x, dtype)
        return cumsum(flatten(x, 0, -1), 0) if axis is None else cumsum(x, axis)
    def cumulative_trapezoid(
        y: Tensor, x: Tensor | None = None, dx: Operand | None = None, axis: int = -1
    ):
        """The running integral by trapezoids, with the points at x, or dx apart."""
        heights = slice(y, [axis], [1], [y.shape[axis]], (), ()) + slice(y, [axis], [0], [-1], (), ())
        at = None if x is None else reshape(x, along_axis_shape(x.shape, y.ndim, axis, dx))
        widths = (
            (1 if dx is None else dx) if at is None
            else slice(at, [axis], [1], [at.shape[axis]], (), ()) - slice(at, [axis], [0], [-1], (), ())
        )
        return cumsum(heights * widths / 2, axis)
  amp: black
  infer_meta:
    func: CumScalarAxisInferMeta
    spmd_rule: {func: cumsum_rule, linear: [x]}
  kernel: {func: cumsum}
  merge: |
    dim = 0 if flatten else axis
    last = piece_starts if reverse else piece_ends - 1
    totals = gather(out_pieces + x if exclusive else out_pieces, last, dim)
    out = out_pieces + gather(cumsum(totals, dim, False, True, reverse), piece_of, dim)
  inplace: (x -> out)
  torch: |
    x = x.reshape(-1) if flatten else x
    axis = 0 if flatten else axis
    out = torch.cumsum(x.flip(axis) if reverse else x, axis)
    first = torch.full_like(out.narrow(axis, 0, 1), 0) if exclusive else None
    out = torch.cat([first, out.narrow(axis, 0, x.shape[axis] - 1)], axis) if exclusive else out
    (out.flip(axis) if reverse else out).to(torch.int64 if x.dtype == torch.bool else x.dtype)
  backward: cumsum_grad
  reference: cumsum_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], axis: 0, exclusive: true, reverse: true}
    - {x: [5, 3], flatten: true}

- op: cumprod
  description: The running product along dim.
  args: (Tensor x, int dim, bool exclusive = false, bool reverse = false)
  output: Tensor(out)
  python: |
    def cumprod(x, dim=None, dtype: DTypeLike = None):
        """Running products along a dim, or of the flattened tensor."""
        dtype = dtype_of_totals(x, dtype)
        x = x if dtype is None else cast(x, dtype)
        return cumprod(flatten(x, 0, -1), 0) if dim is None else cumprod(x, dim)
    def vander(x, n: int | None = None, increasing: bool = False):
        """The first n powers of each element of a vector, a row for each."""
        columns = expand(reshape(x, [len(x), 1]), [len(x), len(x) if n is None else n])
        powers = cumprod(columns, 1, True)
        return powers if increasing else flip(powers, [1])
  amp: black
  infer_meta:
    func: UnchangedCheckAxisInferMeta
    param: [x, dim]
    spmd_rule: cumprod_rule
  kernel: {func: cumprod}
  merge: |
    last = piece_starts if reverse else piece_ends - 1
    totals = gather(out_pieces * x if exclusive else out_pieces, last, dim)
    plain = out_pieces * gather(cumprod(totals, dim, True, reverse), piece_of, dim)
    # After a zero, one pass gives zeros for finite factors, where a piece alone may overflow.
    after_zero = gather(cumsum(totals == 0, dim, False, True, reverse) > 0, piece_of, dim)
    is_finite = cumsum(~isfinite(x), dim, False, exclusive, reverse) == 0
    out = zero_unless(plain, ~(after_zero & is_finite))
  inplace: (x -> out)
  torch: |
    out = torch.cumprod(x.flip(dim) if reverse else x, dim)
    first = torch.full_like(out.narrow(dim, 0, 1), 1) if exclusive else None
    out = torch.cat([first, out.narrow(dim, 0, x.shape[dim] - 1)], dim) if exclusive else out
    (out.flip(dim) if reverse else out).to(x.dtype)
  backward: cumprod_grad
  reference: cumprod_reference
  samples:
    - {x: [5, 7], dim: -1}
    - {x: [5, 7], dim: 0, exclusive: true, reverse: true}

- op: logcumsumexp
  description: The logarithm of the running sum of exp(x), without overflow.
  args: (Tensor x, int axis = -1, bool flatten = false, bool exclusive = false,
    bool reverse = false)
  output: Tensor(out)
  python: |
    def logcumsumexp(x, axis=None, dtype: DTypeLike = None):
        """A running logsumexp along an axis, or of the flattened tensor."""
        x = x if dtype is None else cast(x, dtype)
        return logcumsumexp(flatten(x, 0, -1), 0) if axis is None else logcumsumexp(x, axis)
  floating: x
  infer_meta: {func: CumInferMeta, spmd_rule: CumSumInferSpmdDynamic}
  kernel: {func: logcumsumexp}
  torch: |
    x = x.reshape(-1) if flatten else x
    axis = 0 if flatten else axis
    out = torch.logcumsumexp(x.flip(axis) if reverse else x, axis)
    first = torch.full_like(out.narrow(axis, 0, 1), -torch.inf) if exclusive else None
    out = torch.cat([first, out.narrow(axis, 0, x.shape[axis] - 1)], axis) if exclusive else out
    (out.flip(axis) if reverse else out).to(x.dtype)
  backward: logcumsumexp_grad
  reference: logcumsumexp_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], axis: 0, reverse: true}
    - {x: [5, 3], flatten: true}
    - {x: [5], exclusive: true}

- op: cummax
  description: The running maximum along axis, and the last position that holds it.
  args: (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices)
  python: |
    def cummax(x, axis=None, dtype="int64"):
        return cummax(flatten(x, 0, -1), 0, dtype) if axis is None else cummax(x, axis, dtype)
  infer_meta: {func: CumWithIndicesInferMeta, spmd_rule: lanes_with_indices_rule}
  kernel: {func: cummax}
  torch: |
    pair = torch.cummax(x, axis)
    pair.values, pair.indices.to(dtype or torch.int64)
  backward: cummax_grad
  reference: cummax_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], axis: 0, dtype: int32}
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 3}}

- op: cummin
  description: The running minimum along axis, and the last position that holds it.
  args: (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output: Tensor(out), Tensor(indices)
  python: |
    def cummin(x, axis=None, dtype="int64"):
        return cummin(flatten(x, 0, -1), 0, dtype) if axis is None else cummin(x, axis, dtype)
  infer_meta: {func: CumWithIndicesInferMeta, spmd_rule: lanes_with_indices_rule}
  kernel: {func: cummin}
  torch: |
    pair = torch.cummin(x, axis)
    pair.values, pair.indices.to(dtype or torch.int64)
  backward: cummin_grad
  reference: cummin_reference
  samples:
    - {x: [5, 7]}
    - {x: [5, 7], axis: 0, dtype: int32}
    - {x: {shape: [5, 7], dtype: int64, low: 0, high: 3}}

- op: linear_scan
  description: The recurrence out[i + 1] = factor[i] * out[i] + term[i] along axis, from out[0] = 0.
  args: (Tensor factor, Tensor term, int axis = -1, bool reverse = false)
  output: Tensor(out)
  promote: factor, term
  infer_meta:
    func: LinearScanInferMeta
    spmd_rule: {func: linear_scan_rule, linear: [term]}
  kernel: {func: linear_scan}
  backward: linear_scan_grad
  reference: linear_scan_reference
  samples:
    - {factor: [5, 7], term: [5, 7]}
    - {factor: [5, 7], term: [5, 7], axis: 0, reverse: true}

# ---- Other products ------------------------------------------------------------------------------

- op: addmm
  description: beta * input + alpha * (x @ y), for matrices x and y.
  args: (Tensor input, Tensor x, Tensor y, float beta = 1.0, float alpha = 1.0)
  output: Tensor(out)
  promote: input, x, y
  floating: input, x, y
  infer_meta:
    func: AddmmInferMeta
    spmd_rule: {func: addmm_rule, linear: [[input, x], [input, y]]}
  kernel: {func: addmm}
  formula: |
    product = matmul(x, y) * alpha
    out = product + input * beta if beta != 0 else product
  inplace: (input -> out)
  torch: torch.addmm(input, x, y, beta=beta, alpha=alpha)
  backward: addmm_grad
  reference: addmm_reference
  samples:
    - {input: [5, 3], x: [5, 7], y: [7, 3], beta: 0.5, alpha: -1.5}
    - {input: [3], x: [5, 7], y: [7, 3]}

- op: baddbmm
  description: beta * input + alpha * x @ y, for batches of matrices.
  args: (Tensor input, Tensor x, Tensor y, float beta = 1.0, float alpha = 1.0)
  output: Tensor(out)
  formula: out = input * beta + bmm(x, y) * alpha
  inplace: (input -> out)
  reference: baddbmm_reference
  samples:
    - {input: [3, 5, 2], x: [3, 5, 4], y: [3, 4, 2], beta: 0.5, alpha: 2}

- op: dot
  description: The dot product of two vectors, or of the matching rows of two matrices.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python:
    top, linalg: |
      def vecdot(x, y, axis: int = -1):
          """The dot products along an axis, with x conjugated."""
          return sum(conj(x) * y, [axis])
  promote: x, y
  infer_meta:
    func: DotInferMeta
    spmd_rule: {dims: "...k, ...k -> ...", sum: k, linear: [x, y]}
  kernel: {func: dot}
  torch: (x * y).sum(-1, dtype=x.dtype)
  backward: dot_grad
  reference: dot_reference
  samples:
    - {x: [7], y: [7]}
    - {x: [5, 7], y: [5, 7]}

- op: mv
  description: The product of a matrix and a vector.
  args: (Tensor x, Tensor vec)
  output: Tensor(out)
  promote: x, vec
  infer_meta:
    func: MvInferMeta
    spmd_rule: {dims: "mk, k -> m", sum: k, linear: [x, vec]}
  kernel: {func: mv}
  torch: torch.mv(x, vec)
  backward: mv_grad
  reference: mv_reference
  samples:
    - {x: [5, 7], vec: [7]}

- op: multi_dot
  description: The product of matrices in its cheapest order; the first and last may be vectors.
  args: (Tensor[] x)
  output: Tensor(out)
  python: {linalg: multi_dot}
  promote: x
  infer_meta: {func: MultiDotInferMeta, spmd_rule: multi_dot_rule}
  kernel: {func: multi_dot}
  torch: torch.linalg.multi_dot(x) if len(x) > 1 else x[0]
  backward: multi_dot_grad
  reference: multi_dot_reference
  samples:
    - {x: [[5, 3], [3, 7], [7, 2]]}
    - {x: [[5], [5, 3], [3]]}
    - {x: [[2, 3], [3, 4]]}
    - {x: [[2, 3]]}

- op: einsum
  description: The sum of products of the operands that an equation such as "ij,jk->ik" describes.
  args: (Tensor[] x, str equation)
  output: Tensor(out)
  python: |
    def einsum(equation, *operands: Tensor):
        return einsum(operands, equation)
    def tensordot(x: Tensor, y: Tensor, axes: Any = 2):
        """Sums of products over the last dims of x and first of y, or over lists of axes."""
        return einsum([x, y], contraction_equation(x.ndim, y.ndim, axes))
  promote: x
  amp: white
  infer_meta: {func: EinsumInferMeta, spmd_rule: einsum_rule}
  kernel: {func: einsum}
  torch: torch.einsum(equation, *x)
  backward: einsum_grad
  reference: einsum_reference
  samples:
    - {x: [[3, 5, 2], [1, 2, 3]], equation: "...ij,...jk->...ik"}
    - {x: [[5, 3], [3, 2], [2]], equation: "ij,jk,k"}
    - {x: [[3, 3, 5], [3, 2]], equation: "iij,ik->k"}

- op: raw_einsum
  description: einsum with Paddle's further outputs, which are copies and shapes of the operands.
  args: (Tensor[] x, str equation)
  output: Tensor(out), Tensor[](inner_cache), Tensor[](xshape)
  formula: |
    out = einsum(x, equation)
    inner_cache = [assign(operand) for operand in x]
    xshape = [empty_like(operand) for operand in x]
  reference: raw_einsum_reference
  samples:
    - {x: [[5, 3], [3, 2]], equation: "ij,jk"}

- op: kron
  description: The Kronecker product, in which each element of x scales a copy of y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  promote: x, y
  infer_meta:
    func: KronInferMeta
    spmd_rule: {func: kron_rule, linear: [x, y]}
  kernel: {func: kron}
  torch: torch.kron(x.contiguous(), y.contiguous())
  backward: kron_grad
  reference: kron_reference
  samples:
    - {x: [5, 2], y: [2, 3]}
    - {x: [4], y: [5, 3]}

- op: cross
  description: The cross product along axis, which by default is the first dim of size 3.
  args: (Tensor x, Tensor y, int axis = 9)
  output: Tensor(out)
  python: {linalg: cross}
  promote: x, y
  infer_meta:
    func: CrossInferMeta
    spmd_rule: {func: cross_rule, linear: [x, y]}
  kernel: {func: cross}
  torch: torch.linalg.cross(x, y, dim=list(x.shape).index(3) if axis == 9 else axis)
  backward: cross_grad
  reference: cross_reference
  samples:
    - {x: [5, 3], y: [5, 3]}
    - {x: [3, 3], y: [3, 3], axis: -1}

- op: dist
  description: The p-norm of x - y, over all its elements.
  args: (Tensor x, Tensor y, float p = 2.0)
  output: Tensor(out)
  promote: x, y
  floating: x, y
  amp: black
  infer_meta: {func: DistInferMeta, spmd_rule: dist_rule}
  kernel: {func: dist}
  formula: out = p_norm(x - y, p, -1, 0.0, False, True)
  torch: torch.linalg.vector_norm(x - y, p)
  backward: dist_grad
  reference: dist_reference
  samples:
    - {x: [5, 7], y: [7]}
    - {x: [5, 1], y: [5, 7], p: 3.0}
    - {x: [5, 7], y: [5, 7], p: .inf}
    - {x: {shape: [5], low: -0.5, high: 0.5}, y: {values: 0}, p: 3.0}
    - {x: {shape: [5], low: -0.5, high: 0.5}, y: {values: 0}, p: .inf}

# ---- Diagonals -----------------------------------------------------------------------------------
# A positive offset lies above the main one.

- op: diagonal
  description: A diagonal of the matrices in dims axis1 and axis2, as a new last dim.
  args: (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output: Tensor(out)
  python: {linalg: diagonal}
  infer_meta:
    func: DiagonalInferMeta
    spmd_rule: {func: diagonal_rule, linear: [x]}
  kernel: {func: diagonal}
  torch: torch.diagonal(x, offset, axis1, axis2)
  backward: diagonal_grad
  reference: diagonal_reference
  samples:
    - {x: [5, 7]}
    - {x: [4, 5, 3], offset: -1, axis1: -1, axis2: 0}

- op: trace
  description: The sum of a diagonal of the matrices in dims axis1 and axis2.
  args: (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output: Tensor(out)
  infer_meta:
    func: TraceInferMeta
    spmd_rule: {func: trace_rule, linear: [x]}
  kernel: {func: trace}
  torch: |
    torch.diagonal(x, offset, axis1, axis2).sum(-1, dtype=None if x.dtype == torch.bool else x.dtype)
  backward: trace_grad
  reference: trace_reference
  samples:
    - {x: [5, 7]}
    - {x: [4, 5, 3], offset: 1, axis1: -1, axis2: 0}

- op: diag
  description: A diagonal of a matrix, or the matrix that has a vector on that diagonal.
  args: (Tensor x, int offset = 0, float padding_value = 0.0)
  output: Tensor(out)
  python: |
    def diagflat(x, offset=0):
        """A matrix with all elements of x on a diagonal."""
        return diag(flatten(x, 0, -1), offset)
  infer_meta: {func: DiagInferMeta, spmd_rule: diag_rule}
  kernel: {func: diag}
  torch: |
    on = torch.diag(torch.ones_like(x, dtype=torch.bool), offset)
    torch.diag(x, offset).masked_fill(~on, padding_value)
  backward: diag_grad
  reference: diag_reference
  samples:
    - {x: [5], offset: -1, padding_value: 0.5}
    - {x: [5, 7], offset: 1}

- op: diag_embed
  description: Matrices in dims dim1 and dim2 that have the last dim of input on a diagonal.
  args: (Tensor input, int offset = 0, int dim1 = -2, int dim2 = -1)
  output: Tensor(out)
  infer_meta:
    func: DiagEmbedInferMeta
    spmd_rule: {func: diag_embed_rule, linear: [input]}
  kernel: {func: diag_embed}
  torch: torch.diag_embed(input, offset, dim1, dim2)
  backward: diag_embed_grad
  reference: diag_embed_reference
  samples:
    - {input: [5, 3]}
    - {input: [5, 3], offset: 1, dim1: 2, dim2: 0}

# ---- Batches of square matrices ------------------------------------------------------------------

- op: det
  description: The determinant of each matrix.
  args: (Tensor x)
  output: Tensor(out)
  python: {linalg: det}
  floating: x
  infer_meta:
    func: DetInferMeta
    spmd_rule: {dims: "...__ -> ..."}
  kernel: {func: determinant}
  torch: torch.linalg.det(x)
  backward: det_grad
  reference: det_reference
  samples:
    - {x: [5, 3, 3]}

- op: inverse
  description: The inverse of each matrix.
  args: (Tensor x)
  output: Tensor(out)
  python: {linalg: inv}
  floating: x
  infer_meta:
    func: InverseInferMeta
    spmd_rule: {dims: "...__ -> ...__"}
  kernel: {func: inverse}
  torch: torch.linalg.inv(x)
  backward: inverse_grad
  reference: inverse_reference
  samples:
    - {x: [3, 2, 2]}

- op: matrix_power
  description: Each matrix to the integer power n; a negative one inverts it first.
  args: (Tensor x, int n)
  output: Tensor(out)
  python: {linalg: matrix_power}
  infer_meta:
    func: MatrixPowerInferMeta
    spmd_rule: {dims: "...__ -> ...__"}
  kernel: {func: matrix_power}
  torch: torch.linalg.matrix_power(x, n)
  backward: matrix_power_grad
  reference: matrix_power_reference
  samples:
    - {x: [5, 3, 3], n: 3}
    - {x: [3, 3], n: 0}
    - {x: [2, 2], n: -2}
    - {x: [3, 3], n: 2}

- op: solve
  description: The solution of x @ out = y, where y holds matrices or vectors.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  python: {linalg: solve}
  promote: x, y
  floating: x, y
  infer_meta:
    func: SolveInferMeta
    spmd_rule: {func: solve_rule, linear: [y]}
  kernel: {func: solve}
  torch: torch.linalg.solve(x, y)
  backward: solve_grad
  reference: solve_reference
  samples:
    - {x: [2, 2], y: [3, 2, 5]}
    - {x: [3, 2, 2], y: [3, 2]}
    - {x: {values: [[2, 1], [-1, 3]]}, y: [2, 5]}

- op: triangular_solve
  description: The solution of x @ out = y, reading only one triangle of x.
  args: (Tensor x, Tensor y, bool upper = true, bool transpose = false, bool unitriangular = false)
  output: Tensor(out)
  python: {linalg: triangular_solve}
  promote: x, y
  floating: x, y
  infer_meta:
    func: TriangularSolveInferMeta
    spmd_rule: {dims: "...__, ..._k -> ..._k", linear: [y]}
  kernel: {func: triangular_solve}
  torch: |
    torch.linalg.solve_triangular(x.mT if transpose else x, y, upper=upper != transpose, unitriangular=unitriangular)
  backward: triangular_solve_grad
  reference: triangular_solve_reference
  samples:
    - {x: {shape: [5, 3, 3], low: 1, high: 2}, y: [3, 2]}
    - {x: {shape: [3, 3], low: 1, high: 2}, y: [2, 3, 5], upper: false, transpose: true}
    - {x: [3, 3], y: [3, 5], unitriangular: true}

- op: cholesky
  description: The triangular factor of each positive definite matrix, read from the same triangle.
  args: (Tensor x, bool upper = false)
  output: Tensor(out)
  python: {linalg: cholesky}
  floating: x
  infer_meta:
    func: CholeskyInferMeta
    spmd_rule: {dims: "...__ -> ...__"}
  kernel: {func: cholesky}
  torch: torch.linalg.cholesky(x, upper=upper)
  backward: cholesky_grad
  reference: cholesky_reference
  samples:  # a random matrix is symmetric only if it has one element
    - {x: {shape: [5, 1, 1], low: 0.5, high: 2}}
    - {x: {shape: [5, 1, 1], low: 0.5, high: 2}, upper: true}

# ---- Decompositions of matrices ------------------------------------------------------------------

- op: adjoint
  description: The conjugate transpose of each matrix.
  args: (Tensor x)
  output: Tensor(out)
  python:
    top, linalg: |
      def matrix_transpose(x):
          """Each matrix transposed."""
          return transpose(x, last_two_swapped(x.ndim))
  formula: |
    turned = transpose(x, last_two_swapped(x.ndim))
    out = conj(turned) if is_complex(x.dtype) else turned
  reference: adjoint_reference
  samples:
    - {x: {shape: [2, 3, 5], dtype: complex128}}

# Gradients divide by gaps between values. Where two are equal, an unused vector must not give NaN.
- op: divide_or_zero
  description: x / y, and 0 where both are 0.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  formula: out = x / (y + ((x == 0) & (y == 0)))
  reference: divide_or_zero_reference
  domain: y != 0
  samples:
    - {x: [5, 7], y: {shape: [7], low: 0.5, high: 2}}
    - {x: {values: [0, 0, 3], dtype: int64}, y: {values: [0, 2, 2], dtype: int64}}

- op: qr
  description: Orthonormal columns and an upper triangle whose product is x. Mode "r" leaves out q.
  args: (Tensor x, str mode = "reduced")
  output: Tensor(q), Tensor(r)
  python:
    top, linalg: |
      def qr(x, mode="reduced") -> Any:
          """Orthonormal columns and an upper triangle whose product is x; in mode "r" only that."""
          both = qr(x, mode)
          return both[1] if mode == "r" else both
  optional: q
  floating: x
  infer_meta:
    func: QrInferMeta
    spmd_rule: {dims: "...__ -> ...__, ...__"}
  kernel: {func: qr}
  flops: 4 * x.size * min(x.shape[-2:])
  backward: qr_grad
  reference: qr_reference
  domain: x != 0
  samples:
    - {x: [5, 3, 2]}
    - {x: {shape: [2, 3], dtype: complex128}}
    - {x: {shape: [3, 2], dtype: complex128}, mode: r}
    - {x: {shape: [3, 2], dtype: int64, low: -9, high: 10}, mode: complete}

# With the reflections' vectors as the columns of V, their product is I - V T V* for a triangle T.
- op: householder_product
  description: The first columns of the product of the reflections that LAPACK's geqrf describes.
  args: (Tensor x, Tensor tau)
  output: Tensor(out)
  python:
    linalg: |
      householder_product
      def ormqr(x, tau, y: Tensor, left: bool = True, transpose: bool = False):
          """y times householder_product(x, tau) or its transpose, from the left or the right."""
          q = householder_product(x, tau)
          return matmul(q, y, transpose) if left else matmul(y, q, False, transpose)
  formula: |
    count = reflection_count(x.shape, tau.shape)
    first = eye(x.shape[-2], x.shape[-1], x.dtype)
    vectors = (tril(x, -1) + first)[..., :count]
    scaled = tau[..., None] * adjoint(vectors)
    pulled = triangular_solve(scaled @ vectors, scaled[..., : x.shape[-1]], True, False, True)
    out = first - vectors @ pulled
  reference: householder_product_reference
  samples:
    - {x: [5, 4, 3], tau: [5, 2]}
    - {x: {shape: [3, 2], dtype: complex128}, tau: {shape: [2], dtype: complex128}}

# Row k was swapped with row pivots[k]. infos is the first zero on the diagonal. Both count from 1.
- op: lu
  description: The two triangles of x with its rows swapped, in one matrix.
  args: (Tensor x, bool pivot = true)
  output: Tensor(out), Tensor(pivots), Tensor(infos)
  python:
    top, linalg: |
      def lu(x, pivot=True, get_infos: bool = False) -> Any:
          """Both triangles in one matrix, the pivots, and if asked for where a pivot is zero."""
          found = lu(x, pivot)
          return found if get_infos else found[:2]
  floating: x
  infer_meta:
    func: LUInferMeta
    spmd_rule: {dims: "...__ -> ...__, ..._, ..."}
  kernel: {func: lu}
  inplace: (x -> out)
  flops: x.size * min(x.shape[-2:])
  backward: lu_grad
  reference: lu_reference
  domain: x != 0
  samples:
    - {x: [5, 3, 3]}
    - {x: {shape: [4, 2], dtype: complex128}}
    - {x: [2, 3], pivot: false}
    - {x: {values: [[1, 2, 3], [2, 4, 1], [4, 8, 2]], dtype: int64}}

- op: lu_unpack
  description: The permutation and the two triangles from lu's results, whose product is its input.
  args: (Tensor x, Tensor y, bool unpack_ludata = true, bool unpack_pivots = true)
  output: Tensor(pmat), Tensor(l), Tensor(u)
  python:
    linalg: |
      lu_unpack
      def lu_solve(b: Tensor, lu: Tensor, pivots: Tensor, trans: str = "N"):
          """The solution for b of the system that lu factored, its transpose or its adjoint."""
          is_plain = one_of(trans, "trans", ["N", "T", "C"]) == "N"
          swaps = lu_unpack(lu, pivots, False)[0]
          lu = conj(lu) if trans == "C" else lu
          b = matmul(swaps, b, True) if is_plain else b
          b = triangular_solve(lu, b, not is_plain, not is_plain, is_plain)
          b = triangular_solve(lu, b, is_plain, not is_plain, not is_plain)
          return b if is_plain else matmul(swaps, b)
  optional: pmat, l, u
  no_gradient: y
  infer_meta: {func: LUUnpackInferMeta, spmd_rule: lu_unpack_rule}
  kernel: {func: lu_unpack}
  backward: lu_unpack_grad
  reference: lu_unpack_reference
  samples:
    - {x: [5, 4, 3], y: {shape: [5, 3], dtype: int32, low: 1, high: 2}}
    - {x: [3, 4], y: {values: [3, 3, 3], dtype: int32}}

- op: cholesky_solve
  description: The solution for x of the system whose Cholesky factor is y.
  args: (Tensor x, Tensor y, bool upper = false)
  output: Tensor(out)
  python:
    linalg: |
      cholesky_solve
      def cholesky_inverse(x, upper=False):
          """The inverse of the matrix whose Cholesky factor is x."""
          return cholesky_solve(eye(x.shape[-1], x.shape[-1], x.dtype), x, upper)
  formula: |
    lower = adjoint(y) if upper else y
    out = triangular_solve(adjoint(lower), triangular_solve(lower, x, False))
  reference: cholesky_solve_reference
  samples:
    - {x: [5, 3, 2], y: {shape: [3, 3], low: 1, high: 2}}
    - {x: {shape: [2, 3], dtype: complex128}, y: {shape: [2, 2], dtype: complex128}, upper: true}

# Paddle's registry gives this op the shape of x. As the kernel has another name, all of ours serves.
- op: slogdet
  description: The sign of each determinant and the logarithm of its absolute value, stacked.
  args: (Tensor x)
  output: Tensor(out)
  python: {linalg: slogdet}
  floating: x
  infer_meta:
    func: SignAndLogDetInferMeta
    spmd_rule: {dims: "...__ -> _..."}
  kernel: {func: sign_and_log_det}
  flops: x.size * x.shape[-1]
  backward: slogdet_grad
  reference: slogdet_reference
  samples:
    - {x: [5, 3, 3]}
    - {x: {shape: [2, 2], dtype: complex128}}

- op: matrix_exp
  description: The exponential of each matrix.
  args: (Tensor x)
  output: Tensor(out)
  python: {linalg: matrix_exp}
  floating: x
  infer_meta:
    func: MatrixExpInferMeta
    spmd_rule: {dims: "...__ -> ...__"}
  kernel: {func: matrix_exp}
  flops: 16 * x.size * max([1, *x.shape[-1:]])
  backward: matrix_exp_grad
  reference: matrix_exp_reference
  samples:
    - {x: [5, 3, 3]}

- op: eig
  description: The complex eigenvalues, and eigenvectors of length 1 whose largest element is real.
  args: (Tensor x)
  output: Tensor(out_w), Tensor(out_v)
  python: {linalg: eig}
  floating: x
  infer_meta:
    func: EigInferMeta
    spmd_rule: {dims: "...__ -> ..._, ...__"}
  kernel: {func: eig}
  flops: 25 * x.size * x.shape[-1]
  backward: eig_grad
  reference: eig_reference
  domain: x != 0
  samples:  # in larger matrices the vectors' signs depend on the precision
    - {x: [5, 2, 2]}
    - {x: {shape: [2, 2], dtype: complex128}}

- op: eigvals
  description: The complex eigenvalues.
  args: (Tensor x)
  output: Tensor(out)
  python: {linalg: eigvals}
  formula: out = eig(x)[0]
  reference: eigvals_reference
  samples:
    - {x: [5, 3, 3]}

# Differences leave the Hermitian matrices, so the larger samples are integers, without a gradient.
- op: eigh
  description: The rising eigenvalues and the eigenvectors of a Hermitian matrix, from one triangle.
  args: (Tensor x, str UPLO = "L")
  output: Tensor(out_w), Tensor(out_v)
  python: {linalg: eigh}
  floating: x
  infer_meta:
    func: EighInferMeta
    spmd_rule: {dims: "...__ -> ..._, ...__"}
  kernel: {func: eigh}
  flops: 9 * x.size * x.shape[-1]
  backward: eigh_grad
  reference: eigh_reference
  samples:
    - {x: [5, 1, 1]}
    - {x: {shape: [5, 3, 3], dtype: int64, low: -9, high: 10}}
    - {x: {shape: [3, 3], dtype: int64, low: -9, high: 10}, UPLO: U}

# Only on matrices of one element is it linear.
- op: eigvalsh
  description: As eigh, but without the eigenvectors if is_test.
  args: (Tensor x, str uplo = "L", bool is_test = false)
  output: Tensor(eigenvalues), Tensor(eigenvectors)
  python:
    top, linalg: |
      def eigvalsh(x, UPLO: str = "L") -> Tensor:
          """The rising eigenvalues of a Hermitian matrix, from one triangle."""
          return eigvalsh(x, UPLO, True)[0]
  optional: eigenvectors
  floating: x
  infer_meta:
    func: EigvalshInferMeta
    spmd_rule: {dims: "...__ -> ..._, ...__"}
  kernel: {func: eigvalsh}
  flops: (2 if is_test else 9) * x.size * x.shape[-1]
  backward: eigvalsh_grad
  reference: eigvalsh_reference
  samples:
    - {x: [5, 1, 1], is_test: true}
    - {x: {shape: [5, 3, 3], dtype: int64, low: -9, high: 10}}
    - {x: {shape: [3, 3], dtype: int64, low: -9, high: 10}, uplo: U, is_test: true}

- op: svd
  description: Orthonormal u and vh and falling values s, such that x is u @ diag(s) @ vh.
  args: (Tensor x, bool full_matrices = false)
  output: Tensor(u), Tensor(s), Tensor(vh)
  python: {linalg: svd}
  floating: x
  infer_meta:
    func: SvdInferMeta
    spmd_rule: {dims: "...__ -> ...__, ..._, ...__"}
  kernel: {func: svd}
  flops: 14 * x.size * min(x.shape[-2:])
  backward: svd_grad
  reference: svd_reference
  samples:
    - {x: [5, 3, 2]}
    - {x: [2, 3]}
    - {x: [3, 3]}
    - {x: {shape: [2, 3], dtype: int64, low: -9, high: 10}, full_matrices: true}

- op: svdvals
  description: The singular values, largest first.
  args: (Tensor x)
  output: Tensor(out)
  python: {linalg: svdvals}
  floating: x
  infer_meta:
    func: SvdvalsInferMeta
    spmd_rule: {dims: "...__ -> ..._"}
  kernel: {func: svdvals}
  flops: 4 * x.size * min(x.shape[-2:])
  backward: svdvals_grad
  reference: svdvals_reference
  samples:
    - {x: [5, 3, 2]}
    - {x: {shape: [2, 3], dtype: complex128}}

- op: pinv
  description: The pseudo-inverse. Singular values up to rcond times the largest count as 0.
  args: (Tensor x, double rcond = 1.0e-15, bool hermitian = false)
  output: Tensor(out)
  python: {linalg: pinv}
  floating: x
  infer_meta:
    func: PinvInferMeta
    spmd_rule: {dims: "...__ -> ...__"}
  kernel: {func: pinv}
  flops: 16 * x.size * min(x.shape[-2:])
  backward: pinv_grad
  reference: pinv_reference
  samples:
    - {x: [5, 3, 2]}
    - {x: [3, 4], rcond: 0.6}
    - {x: {shape: [3, 3], dtype: int64, low: -9, high: 10}, hermitian: true}

- op: lstsq
  description: The shortest solution among those for which x @ solution is nearest to y.
  args: (Tensor x, Tensor y, Scalar rcond = 0.0, str driver = "gels")
  output: Tensor(solution), Tensor(residuals), Tensor(rank), Tensor(singular_values)
  python:
    top, linalg: |
      def lstsq(x, y, rcond: float | None = None, driver: str | None = None) -> Any:
          """The solution, residuals, rank and singular values. Those a driver lacks are empty."""
          driver = "gelsy" if driver is None else driver
          rcond = rounding_share(x.shape, x.dtype) if rcond is None else rcond
          solution, residuals, rank, values = lstsq(x, y, rcond, driver)
          nothing = zeros([0], values.dtype)
          return (
              solution,
              nothing if residuals is None else residuals,
              zeros([0], "int64") if driver == "gels" else rank,
              nothing if driver in ("gels", "gelsy") else values,
          )
  optional: residuals
  formula: |
    singular_values = svdvals(x)
    solution = pinv(x, rcond) @ y
    is_overdetermined = has_residuals(x.shape, y.shape, driver)
    residuals = sum(square(abs(x @ solution - y)), [-2]) if is_overdetermined else None
    rank = sum(singular_values > rcond * singular_values[..., :1], [-1], "int32")
  reference: lstsq_reference
  samples:
    - {x: [5, 4, 2], y: [5, 4, 3]}
    - {x: [2, 3], y: [2, 4], rcond: 1.0e-6, driver: gelsy}

- op: matrix_rank_atol_rtol
  description: How many singular values exceed both atol and rtol times the largest.
  args: (Tensor x, Tensor atol, Tensor rtol, bool hermitian = false)
  output: Tensor(out)
  optional: rtol
  formula: |
    sizes = abs(eigvalsh(x, "L", True)[0]) if hermitian else svdvals(x)
    usual = full([], rounding_share(x.shape, x.dtype), sizes.dtype)
    share = zero_unless(expand_as(usual, atol), atol <= 0) if rtol is None else rtol
    largest = max(sizes, [-1]) if sizes.shape[-1] else sum(sizes, [-1])
    out = sum(sizes > maximum(atol, share * largest)[..., None], [-1])
  reference: matrix_rank_atol_rtol_reference
  samples:
    - {x: [5, 3, 4], atol: {shape: [5], low: 0, high: 2}, rtol: null}
    - {x: [3, 3], atol: {values: 0.1}, rtol: {values: [0.1, 0.9]}, hermitian: true}

# As in Paddle, use_default_tol has no effect here.
- op: matrix_rank_tol
  description: How many singular values exceed a tolerance for each matrix.
  args: (Tensor x, Tensor atol_tensor, bool use_default_tol = true, bool hermitian = false)
  output: Tensor(out)
  formula: out = matrix_rank_atol_rtol(x, atol_tensor, zeros_like(atol_tensor), hermitian)
  reference: matrix_rank_tol_reference
  samples:
    - {x: [5, 3, 4], atol_tensor: {shape: [5], low: 0, high: 2}}
    - {x: [3, 3], atol_tensor: {values: 1}, hermitian: true}

- op: matrix_rank
  description: How many singular values exceed tol, or by default what rounding explains.
  args: (Tensor x, float tol, bool use_default_tol = true, bool hermitian = false)
  output: Tensor(out)
  python:
    top, linalg: |
      def matrix_rank(x, tol: Any = None, hermitian=False, atol: Any = None, rtol: Any = None):
          """How many singular values exceed tol, or both atol and rtol times the largest."""
          zero = zeros([], part_dtype(x.dtype))
          atol = zero + absolute_tolerance(tol, atol, rtol)
          rtol = zero if tol is not None else None if rtol is None else zero + rtol
          return matrix_rank_atol_rtol(x, atol, rtol, hermitian)
  formula: |
    zero = zeros([], part_dtype(x.dtype))
    out = (
        matrix_rank_atol_rtol(x, zero, None, hermitian) if use_default_tol
        else matrix_rank_atol_rtol(x, zero + tol, zero, hermitian)
    )
  reference: matrix_rank_reference
  samples:
    - {x: [5, 3, 4], tol: 1.5, use_default_tol: false}
    - {x: {values: [[1, 2], [0, 0], [0, 0]]}, tol: 0}
    - {x: [3, 3], tol: 0, hermitian: true}

# ---- Complex numbers, Fourier transforms and signals ---------------------------------------------

- op: complex
  description: The complex numbers with these parts.
  args: (Tensor real, Tensor imag)
  output: Tensor(out)
  python: |
    def polar(abs: Tensor, angle: Tensor):
        """The complex numbers with these absolute values and angles."""
        return complex(abs * cos(angle), abs * sin(angle))
  promote: real, imag
  floating: real, imag
  infer_meta:
    func: ComplexInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: complex}
  torch: torch.complex(real, imag)
  backward: complex_grad
  reference: complex_reference
  samples:
    - {real: [5, 7], imag: [7]}

- op: angle
  description: The angle from the positive real axis, from -pi to pi.
  args: (Tensor x)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: RealAndImagInferMeta
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: angle}
  torch: torch.angle(x)
  backward: angle_grad
  reference: angle_reference
  samples:
    - {x: {shape: [5, 7], dtype: complex128}}
    - {x: [5, 7]}

- op: as_complex
  description: Complex numbers from a last dim that holds their two parts.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: AsComplexInferMeta
    spmd_rule: {dims: "..._ -> ..."}
  kernel: {func: as_complex}
  torch: torch.complex(x[..., 0], x[..., 1])
  backward: as_complex_grad
  reference: as_complex_reference
  samples:
    - {x: [5, 7, 2]}

- op: as_real
  description: The two parts of complex numbers, along a new last dim.
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    func: AsRealInferMeta
    spmd_rule: {dims: "... -> ..._"}
  kernel: {func: as_real}
  torch: torch.stack([x.real, x.imag], -1)
  backward: as_real_grad
  reference: as_real_reference
  samples:
    - {x: {shape: [5, 7], dtype: complex128}}

# The normalization names the direction that divides by the length; under ortho both take its root.
- op: fft_c2c
  description: The discrete Fourier transform over some axes, or its inverse.
  args: (Tensor x, int64_t[] axes, str normalization, bool forward)
  output: Tensor(out)
  floating: x
  infer_meta:
    func: FFTC2CInferMeta
    spmd_rule: {func: fft_rule, linear: [x]}
  kernel: {func: fft_c2c}
  flops: fft_flops(x.shape, axes)
  backward: fft_c2c_grad
  reference: fft_c2c_reference
  samples:
    - {x: {shape: [5, 7], dtype: complex128}, axes: [1], normalization: backward, forward: true}
    - {x: {shape: [3, 5, 4], dtype: complex128}, axes: [0, 2], normalization: ortho, forward: false}
    - {x: {shape: [5, 7], dtype: complex128}, axes: [0], normalization: forward, forward: false}

- op: fft_r2c
  description: The transform of real numbers; if onesided, only the first half of the last axis.
  args: (Tensor x, int64_t[] axes, str normalization, bool forward, bool onesided)
  output: Tensor(out)
  floating: x
  infer_meta: {func: FFTR2CInferMeta, spmd_rule: fft_rule}
  kernel: {func: fft_r2c}
  flops: fft_flops(x.shape, axes) // 2
  backward: fft_r2c_grad
  reference: fft_r2c_reference
  samples:
    - {x: [5, 7], axes: [1], normalization: backward, forward: true, onesided: true}
    - {x: [4, 5, 3], axes: [2, 0], normalization: ortho, forward: false, onesided: true}
    - {x: [5, 7], axes: [0], normalization: forward, forward: true, onesided: false}

- op: fft_c2r
  description: The real transform of a Hermitian tensor, given by the first half of the last axis.
  args: (Tensor x, int64_t[] axes, str normalization, bool forward, int64_t last_dim_size = 0)
  output: Tensor(out)
  floating: x
  infer_meta: {func: FFTC2RInferMeta, spmd_rule: fft_rule}
  kernel: {func: fft_c2r}
  flops: fft_flops(x.shape, axes)
  backward: fft_c2r_grad
  reference: fft_c2r_reference
  samples:
    - {x: {shape: [5, 7], dtype: complex128}, axes: [1], normalization: backward, forward: false}
    - x: {shape: [3, 5, 4], dtype: complex128}
      axes: [2, 0]
      normalization: ortho
      forward: true
      last_dim_size: 7
    - {x: {shape: [5, 7], dtype: complex128}, axes: [0], normalization: forward, forward: false, last_dim_size: 2}

- op: fourier
  description: The transform of the kind c2c, r2c or c2r, of a signal cut or padded to the sizes s.
  args: (Tensor x, IntArray s, IntArray axes, str norm, bool forward, str kind)
  output: Tensor(out)
  python:
    fft: |
      def fft(x, n: int | None = None, axis: int = -1, norm="backward"):
          """The discrete Fourier transform along one axis."""
          return fourier(x, n, [axis], norm, True, "c2c")
      def fft2(x, s=None, axes=(-2, -1), norm="backward"):
          """The discrete Fourier transform over two axes."""
          return fourier(x, s, axes, norm, True, "c2c")
      def fftn(x, s=None, axes=None, norm="backward"):
          """The discrete Fourier transform over some axes, or all."""
          return fourier(x, s, axes, norm, True, "c2c")
      def ifft(x, n: int | None = None, axis: int = -1, norm="backward"):
          """The inverse of fft, along one axis."""
          return fourier(x, n, [axis], norm, False, "c2c")
      def ifft2(x, s=None, axes=(-2, -1), norm="backward"):
          """The inverse of fft2, over two axes."""
          return fourier(x, s, axes, norm, False, "c2c")
      def ifftn(x, s=None, axes=None, norm="backward"):
          """The inverse of fftn, over some axes, or all."""
          return fourier(x, s, axes, norm, False, "c2c")
      def rfft(x, n: int | None = None, axis: int = -1, norm="backward"):
          """Half of the spectrum of a real signal, along one axis."""
          return fourier(x, n, [axis], norm, True, "r2c")
      def rfft2(x, s=None, axes=(-2, -1), norm="backward"):
          """Half of the spectrum of a real signal, over two axes."""
          return fourier(x, s, axes, norm, True, "r2c")
      def rfftn(x, s=None, axes=None, norm="backward"):
          """Half of the spectrum of a real signal, over some axes, or all."""
          return fourier(x, s, axes, norm, True, "r2c")
      def irfft(x, n: int | None = None, axis: int = -1, norm="backward"):
          """The inverse of rfft, along one axis."""
          return fourier(x, n, [axis], norm, False, "c2r")
      def irfft2(x, s=None, axes=(-2, -1), norm="backward"):
          """The inverse of rfft2, over two axes."""
          return fourier(x, s, axes, norm, False, "c2r")
      def irfftn(x, s=None, axes=None, norm="backward"):
          """The inverse of rfftn, over some axes, or all."""
          return fourier(x, s, axes, norm, False, "c2r")
      def hfft(x, n: int | None = None, axis: int = -1, norm="backward"):
          """The real spectrum of a Hermitian signal, of which x is half, along one axis."""
          return fourier(x, n, [axis], norm, True, "c2r")
      def hfft2(x, s=None, axes=(-2, -1), norm="backward"):
          """The real spectrum of a Hermitian signal, of which x is half, over two axes."""
          return fourier(x, s, axes, norm, True, "c2r")
      def hfftn(x, s=None, axes=None, norm="backward"):
          """The real spectrum of a Hermitian signal, of which x is half, over some axes, or all."""
          return fourier(x, s, axes, norm, True, "c2r")
      def ihfft(x, n: int | None = None, axis: int = -1, norm="backward"):
          """The inverse of hfft, along one axis."""
          return fourier(x, n, [axis], norm, False, "r2c")
      def ihfft2(x, s=None, axes=(-2, -1), norm="backward"):
          """The inverse of hfft2, over two axes."""
          return fourier(x, s, axes, norm, False, "r2c")
      def ihfftn(x, s=None, axes=None, norm="backward"):
          """The inverse of hfftn, over some axes, or all."""
          return fourier(x, s, axes, norm, False, "r2c")
  floating: x
  formula: |
    dims = fft_axes(x.ndim, s, axes)
    sizes = s[:-1] if one_of(kind, "kind", ["c2c", "r2c", "c2r"]) == "c2r" else s
    sized = pad(x, paddings_to(x.shape, sizes, dims[: len(sizes)]), 0) if sizes else x
    out = (
        fft_c2r(sized, dims, norm, forward, s[-1] if s else 0) if kind == "c2r"
        else fft_c2c(sized, dims, norm, forward) if kind == "c2c" and is_complex(x.dtype)
        else fft_r2c(sized, dims, norm, forward, kind == "r2c")
    )
  reference: fourier_reference
  samples:
    - {x: {shape: [5, 7], dtype: complex128}, s: [4], axes: [], norm: backward, forward: true, kind: c2c}
    - {x: [3, 5], s: [], axes: [], norm: ortho, forward: false, kind: r2c}
    - {x: [3, 5], s: [6, 5], axes: [1, 0], norm: forward, forward: true, kind: c2r}

# Along axis -1 frames are [..., frame_length, count], and along axis 0 [count, frame_length, ...].
- op: frame
  description: Windows of a signal, each of which starts hop_length after the one before.
  args: (Tensor x, int frame_length, int hop_length, int axis = -1)
  output: Tensor(out)
  python: {signal: frame}
  infer_meta:
    func: FrameInferMeta
    spmd_rule: {func: frame_rule, linear: [x]}
  kernel: {func: frame}
  backward: frame_grad
  reference: frame_reference
  samples:
    - {x: [5, 8], frame_length: 3, hop_length: 2}
    - {x: [9, 5], frame_length: 2, hop_length: 3, axis: 0}

- op: overlap_add
  description: The sum of frames, each of which starts hop_length after the one before.
  args: (Tensor x, int hop_length, int axis = -1)
  output: Tensor(out)
  python: {signal: overlap_add}
  infer_meta:
    func: OverlapAddInferMeta
    spmd_rule: {func: overlap_add_rule, linear: [x]}
  kernel: {func: overlap_add}
  backward: overlap_add_grad
  reference: overlap_add_reference
  samples:
    - {x: [5, 3, 4], hop_length: 2}
    - {x: [3, 2, 5], hop_length: 3, axis: 0}

- op: stft
  description: The spectrum of each frame times the window, as [..., frequencies, frames].
  args: (Tensor x, Tensor window, int n_fft, int hop_length, bool normalized, bool onesided)
  output: Tensor(out)
  formula: |
    frames = frame(x, n_fft, hop_length, -1) * reshape(window, [n_fft, 1])
    norm = "ortho" if normalized else "backward"
    out = fourier(frames, [], [-2], norm, True, "r2c" if onesided else "c2c")
  reference: stft_reference
  samples:
    - {x: [5, 9], window: [4], n_fft: 4, hop_length: 2, normalized: false, onesided: true}

# ---- Convolution and pooling ---------------------------------------------------------------------
# With a data_format such as NCL or NDHWC, the ops for images also take sequences and volumes.

- op: conv2d
  description: The cross-correlation of images with a filter of [out, in / groups, height, width].
  args: (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0},
    str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1,
    str data_format = "NCHW")
  output: Tensor(out)
  promote: input, filter
  amp: white
  infer_meta:
    func: ConvInferMeta
    spmd_rule: {func: Conv2dInferSpmd, linear: [input, filter]}
  kernel: {func: conv2d}
  backward: conv2d_grad
  reference: conv2d_reference
  samples:
    - {input: [3, 2, 5, 4], filter: [3, 2, 3, 2], strides: [2, 1], paddings: [1, 0, 0, 1]}
    - {input: [2, 4, 3, 4], filter: [6, 2, 2, 2], dilations: [2, 1], groups: 2, data_format: NHWC}
    - {input: [2, 3, 4, 3], filter: [3, 1, 2, 3], padding_algorithm: SAME, groups: 3}
    - {input: [1, 2, 4, 3], filter: [2, 2, 1, 2], strides: [2, 2], padding_algorithm: SAME}
    - {input: [1, 2, 3, 3], filter: [1, 2, 2, 2], paddings: [9, 9], padding_algorithm: VALID}

- op: conv2d_transpose
  description: The transpose of conv2d, with a filter of [in, out / groups, height, width].
  args: (Tensor x, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0},
    int[] output_padding = {}, IntArray output_size = {}, str padding_algorithm = "EXPLICIT",
    int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  output: Tensor(out)
  promote: x, filter
  infer_meta:
    func: Conv2dTransposeInferMeta
    spmd_rule: {func: conv2d_transpose_rule, linear: [x, filter]}
  kernel: {func: conv2d_transpose}
  backward: conv2d_transpose_grad
  reference: conv2d_transpose_reference
  samples:
    - {x: [3, 3, 3, 2], filter: [3, 2, 3, 2], strides: [2, 1], paddings: [1], output_size: [6, 1]}
    - x: [2, 2, 3, 4]
      filter: [4, 3, 2, 2]
      output_padding: [1, 0]
      groups: 2
      dilations: [2, 1]
      data_format: NHWC
    - {x: [2, 2, 3, 3], filter: [2, 1, 3, 2], strides: [2, 2], padding_algorithm: SAME}
    - {x: [2, 1, 2, 3], filter: [1, 2, 2, 1]}
    - {x: [2, 3, 2, 2], filter: [3, 1, 1, 1]}

- op: depthwise_conv2d
  description: conv2d, under the name that Paddle uses when each channel is a group.
  args: (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0},
    str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1},
    str data_format = "NCHW")
  output: Tensor(out)
  invoke: conv2d(input, filter, strides, paddings, padding_algorithm, dilations, groups, data_format)
  reference: depthwise_conv2d_reference
  samples:
    - {input: [2, 3, 4, 3], filter: [6, 1, 2, 2], groups: 3, dilations: [2, 1]}

- op: depthwise_conv2d_transpose
  description: conv2d_transpose, under the name that Paddle uses when each channel is a group.
  args: (Tensor x, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0},
    int[] output_padding = {}, IntArray output_size = {}, str padding_algorithm = "EXPLICIT",
    int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  output: Tensor(out)
  invoke: conv2d_transpose(x, filter, strides, paddings, output_padding, output_size,
    padding_algorithm, groups, dilations, data_format)
  reference: conv2d_transpose_reference
  samples:
    - {x: [2, 3, 2, 2], filter: [3, 1, 2, 2], strides: [2, 1], groups: 3}

- op: conv2d_weight
  description: The gradient of conv2d's filter from that of its result; filter gives only a shape.
  args: (Tensor input, Tensor filter, Tensor response, int[] strides = {1, 1},
    int[] paddings = {0, 0}, int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output: Tensor(out)
  promote: input, response
  no_need_buffer: filter
  infer_meta:
    func: Conv2dWeightInferMeta
    spmd_rule: {func: conv2d_weight_rule, linear: [input, response]}
  kernel: {func: conv2d_weight}
  backward: conv2d_weight_grad
  reference: conv2d_weight_reference
  samples:
    - {input: [3, 2, 5, 3], filter: [3, 2, 2, 2], response: [3, 3, 2, 2], strides: [2, 1]}
    - {input: [2, 4, 3, 3], filter: [2, 2, 2, 2], response: [2, 2, 2, 2], groups: 2}
    - input: [2, 4, 3, 2]
      filter: [3, 2, 2, 2]
      response: [2, 4, 2, 3]
      paddings: [1, 0]
      dilations: [2, 1]
      data_format: NHWC

- op: pool2d
  description: Each window's "max", "avg" or "sum"; if adaptive, kernel_size is the output's size.
  args: (Tensor x, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode,
    bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive,
    str padding_algorithm)
  output: Tensor(out)
  infer_meta: {func: Pool2DInferMeta, spmd_rule: pool2d_rule}
  kernel: {func: pool2d}
  backward: pool2d_grad
  reference: pool2d_reference
  samples:
    - &pool
      x: [3, 2, 5, 4]
      kernel_size: [3, 2]
      strides: [2, 1]
      paddings: [1, 0]
      ceil_mode: false
      exclusive: true
      data_format: NCHW
      pooling_type: max
      global_pooling: false
      adaptive: false
      padding_algorithm: EXPLICIT
    - {<<: *pool, pooling_type: avg, padding_algorithm: SAME}
    - {<<: *pool, pooling_type: avg, ceil_mode: true, exclusive: false, data_format: NHWC}
    - {<<: *pool, pooling_type: avg, adaptive: true}
    - {<<: *pool, global_pooling: true, data_format: NHWC}
    - {<<: *pool, strides: [3, 3]}
    - {<<: *pool, x: [2, 5, 2], kernel_size: [2], strides: [2], data_format: NLC, pooling_type: sum}
    - {<<: *pool, x: [2, 1, 40, 3], global_pooling: true}

- op: max_pool2d_with_index
  description: The maximum of each window, and its first position as row * width + column.
  args: (Tensor x, int[] kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0},
    bool global_pooling = false, bool adaptive = false, bool ceil_mode = false)
  output: Tensor(out), Tensor(mask)
  amp: white
  infer_meta:
    func: MaxPoolWithIndexInferMeta
    spmd_rule: max_pool_with_index_rule
  kernel: {func: max_pool2d_with_index}
  backward: max_pool2d_with_index_grad
  reference: max_pool2d_with_index_reference
  samples:
    - {x: [3, 2, 5, 4], kernel_size: [3, 2], strides: [2, 2], paddings: [1, 0], ceil_mode: true}
    - {x: [2, 3, 5, 3], kernel_size: [2, 2], adaptive: true}
    - {x: [2, 1, 2, 3], kernel_size: [1, 1], global_pooling: true}

- op: unfold
  description: The patches of images as columns; four paddings are top, left, bottom and right.
  args: (Tensor x, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output: Tensor(out)
  python:
    nn.functional: unfold(x, kernel_sizes, strides=1, paddings=0, dilations=1)
    top: |
      def unfold(
          x, kernel_sizes: Any = None, strides: Any = None, paddings: Any = None,
          dilations=None, *, axis: Any = None, size: Any = None, step: Any = None,
      ):
          """unfold(x, axis, size, step) views windows. With dilations, this is the op on images."""
          axis = kernel_sizes if axis is None else axis
          size = strides if size is None else size
          step = paddings if step is None else step
          return (
              tensor_unfold(x, axis, size, step) if dilations is None
              else unfold(x, kernel_sizes, strides, paddings, dilations)
          )
  infer_meta:
    func: UnfoldInferMeta
    spmd_rule: {func: unfold_rule, linear: [x]}
  kernel: {func: unfold}
  backward: unfold_grad
  reference: unfold_reference
  samples:
    - x: [3, 2, 4, 3]
      kernel_sizes: [2, 2]
      strides: [2, 1]
      paddings: [1, 0, 0, 1]
      dilations: [1, 2]

- op: fold
  description: The images in which the patches that unfold gives are summed where they came from.
  args: (Tensor x, int[] output_sizes, int[] kernel_sizes, int[] strides, int[] paddings,
    int[] dilations)
  output: Tensor(out)
  python:
    nn.functional: |
      fold(x, output_sizes, kernel_sizes, strides=1, paddings=0, dilations=1)
  infer_meta:
    func: FoldInferMeta
    spmd_rule: {func: fold_rule, linear: [x]}
  kernel: {func: fold}
  backward: fold_grad
  reference: fold_reference
  samples:
    - x: [3, 8, 4]
      output_sizes: [4, 3]
      kernel_sizes: [2, 2]
      strides: [2, 1]
      paddings: [1, 0, 0, 1]
      dilations: [1, 2]

# ---- Convolution and pooling of volumes, and other poolings --------------------------------------

- op: conv3d
  description: conv2d of volumes, with a filter of [out, in / groups, depth, height, width].
  args: (Tensor input, Tensor filter, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0},
    str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1, 1},
    str data_format = "NCDHW")
  output: Tensor(out)
  formula: |
    order = volume_format(data_format)
    out = conv2d(input, filter, strides, paddings, padding_algorithm, dilations, groups, order)
  reference: depthwise_conv2d_reference
  samples:
    - {input: [2, 2, 3, 2, 3], filter: [3, 2, 2, 1, 2], strides: [2, 1, 1], paddings: [1, 0, 0]}
    - {input: [1, 2, 2, 3, 2], filter: [2, 1, 1, 2, 2], groups: 2, dilations: [1, 1, 2],
       data_format: NDHWC}

- op: conv3d_transpose
  description: The transpose of conv3d, with a filter of [in, out / groups, depth, height, width].
  args: (Tensor x, Tensor filter, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0},
    int[] output_padding = {}, int[] output_size = {}, str padding_algorithm = "EXPLICIT",
    int groups = 1, int[] dilations = {1, 1, 1}, str data_format = "NCHW")
  output: Tensor(out)
  formula: |
    out = conv2d_transpose(
        x, filter, strides, paddings, output_padding, output_size, padding_algorithm, groups,
        dilations, volume_format(data_format),
    )
  reference: conv2d_transpose_reference
  samples:
    - {x: [2, 2, 2, 1, 3], filter: [2, 1, 2, 2, 1], strides: [2, 1, 1], output_padding: [1, 0, 0]}
    - {x: [1, 2, 2, 1, 2], filter: [2, 1, 1, 2, 2], groups: 2, data_format: NDHWC}

- op: pool3d
  description: pool2d of volumes.
  args: (Tensor x, int[] kernel_size, int[] strides, int[] paddings, bool ceil_mode,
    bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive,
    str padding_algorithm)
  output: Tensor(out)
  formula: |
    out = pool2d(
        x, kernel_size, strides, paddings, ceil_mode, exclusive, volume_format(data_format),
        pooling_type, global_pooling, adaptive, padding_algorithm,
    )
  reference: pool2d_reference
  samples:
    - &volume {<<: *pool, x: [2, 2, 3, 4, 2], kernel_size: [2, 3, 1], strides: [1, 2, 1],
       paddings: [0, 1, 0], data_format: NCDHW}
    - {<<: *volume, pooling_type: avg, exclusive: false, data_format: NDHWC}

- op: max_pool3d_with_index
  description: The maximum of each window of volumes, and its first position in the flat volume.
  args: (Tensor x, int[] kernel_size, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0},
    bool global_pooling = false, bool adaptive = false, bool ceil_mode = false)
  output: Tensor(out), Tensor(mask)
  invoke: max_pool2d_with_index(x, kernel_size, strides, paddings, global_pooling, adaptive, ceil_mode)
  reference: max_pool2d_with_index_reference
  samples:
    - {x: [2, 2, 3, 4, 2], kernel_size: [2, 3, 1], strides: [1, 2, 1], paddings: [0, 1, 0]}

- op: lp_pool2d
  description: The p-th root of each window's sum of p-th powers, where p is norm_type.
  args: (Tensor x, IntArray kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0},
    bool ceil_mode = false, bool exclusive = true, str data_format = "NCHW",
    str pooling_type = "", bool global_pooling = false, bool adaptive = false,
    str padding_algorithm = "EXPLICIT", float norm_type = 0.0)
  output: Tensor(out)
  floating: x
  formula: |
    is_max = is_infinite(norm_type) and above_zero("an infinite norm_type", norm_type) > 0
    root = 1 / above_zero("the size of norm_type", norm_type if norm_type > 0 else -norm_type)
    total = pool2d(
        x if is_max else pow(cast(x, accumulator(x.dtype)), norm_type), kernel_size, strides,
        paddings, ceil_mode, exclusive, data_format, "max" if is_max else "sum", global_pooling,
        adaptive, padding_algorithm,
    )
    # A window of zeros, as after a ReLU, gets a zero gradient rather than NaN.
    out = total if is_max or norm_type == 1 else zero_unless(
        pow(total + (total == 0), root if norm_type > 0 else -root), total != 0
    )
  reference: lp_pool2d_reference
  samples:
    - {x: [2, 2, 4, 3], kernel_size: [3, 2], strides: [2, 1], paddings: [1, 0], norm_type: 2}
    - {x: [2, 3, 3, 2], kernel_size: [2, 2], data_format: NHWC, norm_type: .inf}

- op: fractional_max_pool2d
  description: The maxima of unevenly spaced windows, and their positions. A random_u of 0 is drawn.
  args: (Tensor x, int[] output_size, int[] kernel_size = {0, 0}, float random_u = 0.0,
    bool return_mask = true)
  output: Tensor(out), Tensor(mask)
  infer_meta: {func: FractionalMaxPoolInferMeta, spmd_rule: max_pool_with_index_rule}
  kernel: {func: fractional_max_pool}
  backward: fractional_max_pool2d_grad
  reference: fractional_max_pool_reference
  samples:
    - {x: [2, 3, 7, 5], output_size: [3, 2], random_u: 0.3}
    - {x: [2, 1, 7, 5], output_size: [3, 3], kernel_size: [2, 3], random_u: 0.7}
    - {x: [3, 1, 5, 3], output_size: [3, 2]}

- op: fractional_max_pool3d
  description: fractional_max_pool2d of volumes.
  args: (Tensor x, int[] output_size, int[] kernel_size = {0, 0, 0}, float random_u = 0.0,
    bool return_mask = true)
  output: Tensor(out), Tensor(mask)
  invoke: fractional_max_pool2d(x, output_size, kernel_size, random_u, return_mask)
  reference: fractional_max_pool_reference
  samples:
    - {x: [2, 1, 5, 3, 2], output_size: [3, 2, 1], random_u: 0.3}

- op: unpool
  description: Zeros, with each maximum of a pooling back at its position.
  args: (Tensor x, Tensor indices, int[] ksize, int[] strides, int[] padding, IntArray output_size,
    str data_format)
  output: Tensor(out)
  formula: |
    pooled = expected_shape("indices", indices.shape, x.shape)
    shape = unpooled_shape(pooled, [ksize, strides, padding], output_size, data_format)
    canvas = zeros([*shape[:2], pixel_count(shape[2:])], x.dtype)
    out = reshape(put_along_axis(canvas, flatten(indices, 2, -1), flatten(x, 2, -1), 2), shape)
  reference: unpool_reference
  samples:
    - {x: [3, 2, 2, 1], indices: {shape: [3, 2, 2, 1], dtype: int64, low: 0, high: 8},
       ksize: [2, 2], strides: [2, 2], padding: [0, 0], output_size: [], data_format: NCHW}

- op: unpool3d
  description: unpool of volumes.
  args: (Tensor x, Tensor indices, int[] ksize, int[] strides = {1, 1, 1},
    int[] paddings = {0, 0, 0}, int[] output_size = {0, 0, 0}, str data_format = "NCDHW")
  output: Tensor(out)
  invoke: unpool(x, indices, ksize, strides, paddings, output_size, data_format)
  reference: unpool_reference
  samples:
    - {x: [2, 1, 2, 1, 1], indices: {shape: [2, 1, 2, 1, 1], dtype: int32, low: 0, high: 8},
       ksize: [2, 2, 1], output_size: [3, 2, 2]}

# ---- Moving pixels and channels ------------------------------------------------------------------
# A grid's last dim holds coordinates from -1 to 1, the one along the width first.

- op: affine_grid
  description: The grid that matrices of [n, 2, 3] or [n, 3, 4] make of each pixel's coordinates.
  args: (Tensor input, IntArray output_shape = {}, bool align_corners = true)
  output: Tensor(output)
  python:
    nn.functional: |
      def affine_grid(theta: Tensor, out_shape: Ints, align_corners=True):
          return affine_grid(theta, out_shape, align_corners)
  floating: input
  formula: |
    sides = image_sides("output_shape", output_shape)
    n = len(sides)
    batch = expected_shape("theta", input.shape, [-1, n, n + 1])[0]
    wide = accumulator(input.dtype)
    columns = unbind(reshape(cast(input, wide), [batch, *[1 for side in sides], n, n + 1]), -1)
    counts = [
        cast(positions(zeros([side, *[1 for k in range(d + 1)]])), wide)
        for d, side in enumerate(sides)
    ]
    points = [
        count * 2 / (side - 1 or 1) - 1 if align_corners else (count * 2 + 1) / side - 1
        for count, side in zip(counts, sides)
    ]
    plane = columns[0] * points[0] + columns[1] * points[1] + columns[n]
    output = cast(plane if n == 2 else plane + columns[2] * points[2], input.dtype)
  reference: affine_grid_reference
  samples:
    - {input: [3, 2, 3], output_shape: [3, 1, 2, 4]}
    - {input: [2, 3, 4], output_shape: [2, 1, 2, 1, 3], align_corners: false}

- op: grid_sample
  description: Images or volumes read at a grid's points, with "zeros", "border" or "reflection".
  args: (Tensor x, Tensor grid, str mode = "bilinear", str padding_mode = "zeros",
    bool align_corners = true)
  output: Tensor(out)
  python: {nn.functional: grid_sample}
  floating: x, grid
  formula: |
    is_nearest = one_of(mode, "mode", ["bilinear", "nearest"]) == "nearest"
    outside = one_of(padding_mode, "padding_mode", ["zeros", "border", "reflection"])
    sides = image_sides("x", x.shape)
    shape = expected_shape("grid", grid.shape, [x.shape[0], *[-1 for side in sides], len(sides)])
    points = unsqueeze(flatten(cast(grid, accumulator(grid.dtype)), 1, -2), [1])
    folded = 1 - abs(remainder(points + 1, 4) - 2) if outside == "reflection" else points
    free = [
        (at + 1) * ((side - 1) / 2) if align_corners else ((at + 1) * side - 1) / 2
        for at, side in zip(unbind(folded, -1), sides)
    ]
    places = free if outside == "zeros" else [
        where(at <= 0, 0, where(at >= side - 1, side - 1, at)) for at, side in zip(free, sides)
    ]
    lows = [round(at) if is_nearest else floor(at) for at in places]
    corners = cell_corners(len(sides))[: 1 if is_nearest else None]

    # Along each side, for the pixel below a point and the one above: a share and an offset.
    inside = [
        [(low >= -up) & (low < side - up) for up in range(2)] for low, side in zip(lows, sides)
    ]
    shares = [[1 - (at - low), at - low] for at, low in zip(places, lows)]
    offsets = [
        [cast(zero_unless(low + up, inside[d][up]), "int64") * pixel_count(sides[:d]) for up in range(2)]
        for d, low in enumerate(lows)
    ]
    pixels = flatten(x, 2, -1)
    found = [
        zero_unless(
            take_along_axis(pixels, add_n([offsets[d][up] for d, up in enumerate(corner)]), 2),
            all(stack([inside[d][up] for d, up in enumerate(corner)], 0), [0]),
        )
        for corner in corners
    ]
    mixed = found[0] if is_nearest else add_n([
        multiplied(value, [shares[d][up] for d, up in enumerate(corner)])
        for value, corner in zip(found, corners)
    ])
    out = reshape(cast(mixed, x.dtype), [*x.shape[:2], *shape[1:-1]])
  reference: grid_sample_reference
  samples:
    - {x: [2, 2, 2, 3], grid: {shape: [2, 2, 1, 2], low: -1.3, high: 1.3}}
    - {x: [2, 1, 3, 2], grid: [2, 1, 2, 2], padding_mode: reflection, align_corners: false}
    - {x: [1, 2, 2, 3, 2], grid: [1, 1, 2, 2, 3], padding_mode: border, mode: nearest}

- op: affine_channel
  description: x * scale + bias for each channel, which is the last dim unless the layout is NCHW.
  args: (Tensor x, Tensor scale, Tensor bias, str data_layout = "AnyLayout")
  output: Tensor(out)
  formula: |
    is_first = one_of(data_layout, "data_layout", ["NCHW", "NHWC", "AnyLayout"]) == "NCHW"
    shape = channel_shape(x.shape, "NCHW" if is_first else "NHWC")
    size = expected_shape("bias", bias.shape, expected_shape("scale", scale.shape, shape[:1]))
    # The copy is what the gradient saves, as the in-place form changes x.
    out = assign(x) * reshape(scale, [*size, *shape[1:]]) + reshape(bias, shape)
  inplace: (x -> out)
  reference: affine_channel_reference
  samples:
    - {x: [2, 3, 2, 4], scale: [3], bias: [3], data_layout: NCHW}
    - {x: [2, 3], scale: [3], bias: [3]}

- op: shuffle_channel
  description: channel_shuffle, under Paddle's older name.
  args: (Tensor x, int group = 1)
  output: Tensor(out)
  invoke: channel_shuffle(x, group)
  reference: shuffle_channel_reference
  samples: [{x: [2, 6, 1, 2], group: 2}]

- op: temporal_shift
  description: Clips of seg_num frames, with some channels from the frame before and the one after.
  args: (Tensor x, int seg_num, float shift_ratio = 0.25, str data_format = "NCHW")
  output: Tensor(out)
  python:
    nn.functional: temporal_shift
  formula: |
    shape = expected_shape("x", x.shape, [-1, -1, -1, -1])
    dim = 1 if one_of(data_format, "data_format", ["NCHW", "NHWC"]) == "NCHW" else 3
    clips = reshape(x, [group_count(shape[0], seg_num, "seg_num"), seg_num, *shape[1:]])
    parts = split(clips, shifted_channels(shape[dim], shift_ratio), dim + 1)
    moved = [pad(part, [0, 0, by, -by, 0, 0, 0, 0, 0, 0], 0) for part, by in zip(parts[:2], [1, -1])]
    out = reshape(concat([*moved, parts[2]], dim + 1), shape)
  reference: temporal_shift_reference
  samples:
    - {x: [6, 4, 1, 2], seg_num: 3}
    - {x: [2, 2, 1, 5], seg_num: 2, shift_ratio: 0.3, data_format: NHWC}

# ---- Layers --------------------------------------------------------------------------------------

- op: bilinear
  description: For each row of x and y and each matrix of weight, x @ matrix @ y plus a bias.
  args: (Tensor x, Tensor y, Tensor weight, Tensor bias)
  output: Tensor(out)
  python:
    nn.functional: |
      def bilinear(x1: Tensor, x2: Tensor, weight, bias=None):
          return bilinear(x1, x2, weight, bias)
  optional: bias
  formula: |
    rows = expected_shape("x", x.shape, [-1, -1])
    width = expected_shape("y", y.shape, [rows[0], -1])[1]
    count = expected_shape("weight", weight.shape, [-1, rows[1], width])[0]
    forms = einsum([einsum([x, weight], "bi,oij->boj"), y], "boj,bj->bo")
    out = reshape(forms, [rows[0], count]) if bias is None else forms + reshape(bias, [1, count])
  reference: bilinear_reference
  samples:
    - {x: [3, 2], y: [3, 4], weight: [5, 2, 4], bias: [1, 5]}
    - {x: [3, 2], y: [3, 1], weight: [2, 2, 1], bias: null}

- op: maxout
  description: The first maximum of each run of `groups` elements along an axis.
  args: (Tensor x, int groups, int axis = 1)
  output: Tensor(out)
  python: {nn.functional: maxout}
  formula: |
    count = group_count(x.shape[axis], groups, "groups")
    dim = axis % x.ndim + 1
    runs = reshape(x, [*x.shape[: dim - 1], count, groups, *x.shape[dim:]])
    out = squeeze(take_along_axis(runs, argmax(runs, dim, True), dim), [dim])
  reference: maxout_reference
  samples:
    - {x: [3, 4, 1, 2], groups: 2}
    - {x: [2, 1, 2, 6], groups: 3, axis: -1}

- op: spectral_norm
  description: weight over its largest singular value, as power iteration from u and v finds it.
  args: (Tensor weight, Tensor u, Tensor v, int dim = 0, int power_iters = 1, float eps = 1e-12)
  output: Tensor(out)
  floating: weight
  formula: |
    wide = cast(weight, accumulator(weight.dtype))
    rows = expected_shape("u", [u.size], [weight.shape[dim]])[0]
    first = dim % weight.ndim
    order = [first, *[d for d in range(weight.ndim) if d != first]]
    matrix = reshape(transpose(wide, order), [rows, v.size])
    sigma = largest_singular_value_impl(
        matrix, reshape(u, [rows]), reshape(v, [v.size]), power_iters, eps
    )
    out = cast(wide / sigma, weight.dtype)
  domain: weight != 0, u != 0, v != 0
  reference: spectral_norm_reference
  samples:
    - {weight: [3, 4], u: [3], v: [4]}
    - {weight: [2, 3, 2], u: [3], v: [4], dim: 1, power_iters: 2}

- op: recurrence
  description: One layer of rnn in one direction or two, from the inputs' share of the gates.
  args: (Tensor gates, Tensor state, Tensor weight, Tensor bias, Tensor lengths, str mode)
  output: Tensor(out), Tensor(last)
  optional: lengths
  promote: gates, state, weight, bias
  no_gradient: lengths
  infer_meta:
    func: RecurrenceInferMeta
    spmd_rule: {dims: "_b_, __b_, ___, __, b -> _b_, __b_"}
  kernel: {func: recurrence}
  flops: 2 * gates.size * weight.shape[2]
  backward: recurrence_grad
  reference: recurrence_reference
  samples:
    - {gates: [2, 3, 8], state: [2, 2, 3, 1], weight: [2, 4, 1], bias: [2, 4], mode: LSTM,
       lengths: {shape: [3], dtype: int64, low: 0, high: 3}}
    - {gates: [3, 2, 6], state: [1, 1, 2, 2], weight: [1, 6, 2], bias: [1, 6], mode: GRU,
       lengths: null}
    - {gates: [3, 2, 2], state: [1, 1, 2, 2], weight: [1, 2, 2], bias: [1, 2], mode: RNN_RELU,
       lengths: {values: [3, 1], dtype: int32}}

# weight_list has weight_ih and weight_hh of each layer and direction, and then their biases.
- op: rnn
  description: A stack of "LSTM", "GRU", "RNN_TANH" or "RNN_RELU" layers over [steps, batch, input].
  args: (Tensor x, Tensor[] pre_state, Tensor[] weight_list, Tensor sequence_length,
    Tensor dropout_state_in, float dropout_prob = 0.0, bool is_bidirec = false,
    int input_size = 10, int hidden_size = 100, int num_layers = 1, str mode = "RNN_TANH",
    int seed = 0, bool is_test = false)
  output: Tensor(out), Tensor(dropout_state_out), Tensor[](state)
  optional: sequence_length
  formula: |
    ways = 2 if is_bidirec else 1
    batch = expected_shape("x", x.shape, [-1, -1, input_size])[1]
    shapes = [
        expected_shape("a state", part.shape, [num_layers * ways, batch, hidden_size])
        for part in pre_state
    ]
    firsts = split_with_num(stack(pre_state, 0), shapes[0][0] // ways, 1)
    layers = [
        [
            first,
            concat([weight_list[i] for i in places[0]], 0),
            stack([weight_list[i] for i in places[1]], 0),
            concat([weight_list[i] for i in places[2]], 0),
            stack([weight_list[i] for i in places[3]], 0),
        ]
        for first, places in zip(firsts, rnn_weight_places(len(weight_list), num_layers, ways))
    ]
    found = stacked_recurrences_impl(
        x, layers, sequence_length, mode, 0.0 if is_test else dropout_prob, seed
    )
    out = found[0]
    dropout_state_out = assign(dropout_state_in)
    state = unbind(concat(found[1:], 1), 0)
  reference: rnn_reference
  samples:
    - {x: [2, 3, 1], pre_state: [[2, 3, 2]], sequence_length: null, input_size: 1, hidden_size: 2,
       weight_list: [[2, 1], [2, 2], [2, 2], [2, 2], [2], [2], [2], [2]], num_layers: 2,
       dropout_state_in: {values: [0], dtype: uint8}}

# ---- Losses with margins, trees and alignments ---------------------------------------------------

- op: hinge_loss
  description: max(0, 1 - logits) where the label is 1, and max(0, 1 + logits) where it is 0.
  args: (Tensor logits, Tensor labels)
  output: Tensor(loss)
  formula: |
    signs = reshape(labels, expected_shape("labels", labels.shape, logits.shape)) * 2 - 1
    loss = relu(1 - logits * signs)
  reference: hinge_loss_reference
  samples: [{logits: [5, 1], labels: {values: [[0], [1], [1], [0], [1]]}}]

- op: log_loss
  description: The binary cross entropy of probabilities, with epsilon added inside the logarithms.
  args: (Tensor input, Tensor label, float epsilon)
  output: Tensor(out)
  python: {nn.functional: "log_loss(input, label, epsilon=1e-4)"}
  formula: |
    y = reshape(label, expected_shape("label", label.shape, input.shape))
    out = (y - 1) * log(1 - input + epsilon) - y * log(input + epsilon)
  domain: 0 <= input <= 1
  reference: log_loss_reference
  samples:
    - {input: {shape: [5, 1], low: 0.1, high: 0.9}, label: {shape: [5, 1], low: 0, high: 1},
       epsilon: 0.01}

- op: identity_loss
  description: The sum of x for a reduction of 0, its mean for 1, and a copy for 2.
  args: (Tensor x, int reduction = 1)
  output: Tensor(out)
  formula: |
    how = reduction_named(reduction)
    out = sum(x) if how == "sum" else mean(x) if how == "mean" else assign(x)
  reference: identity_loss_reference
  samples: [{x: [3, 2]}, {x: [3], reduction: 0}, {x: [3], reduction: 2}]

# As in Paddle, a path shorter than the longest adds log(2) for each node that it lacks.
- op: hsigmoid_loss
  description: The binary cross entropies of the turns on each label's path through a tree.
  args: (Tensor x, Tensor label, Tensor w, Tensor bias, Tensor path, Tensor code, int num_classes,
    bool is_sparse)
  output: Tensor(out), Tensor(pre_out), Tensor(w_out)
  python:
    nn.functional: |
      def hsigmoid_loss(
          input: Tensor, label, num_classes, weight: Tensor, bias=None,
          path_table: Tensor | None = None, path_code: Tensor | None = None, is_sparse=False,
      ) -> Tensor:
          return hsigmoid_loss(
              input, label, weight, bias, path_table, path_code, num_classes, is_sparse
          )[0]
  optional: bias, path, code
  formula: |
    rows = expected_shape("x", x.shape, [-1, expected_shape("w", w.shape, [-1, -1])[1]])[0]
    # Numbered from 1 at the root, node k has the children 2k and 2k + 1. The classes are leaves.
    leaf = None if path is not None else embedding(
        reshape(label, [rows]), positions(zeros([num_classes, 1])) + num_classes
    )
    below = None if path is not None else concat(
        [leaf // 2**k for k in range(tree_depth(num_classes))], 1
    )
    nodes = below // 2 - 1 if path is None else path
    turns = below % 2 if path is None else reshape(code, path.shape)
    on_path = cumsum(cast(nodes < 0, "int64"), 1) == 0
    ids = zero_unless(nodes, on_path)
    dots = einsum([embedding(ids, w), x], "bkd,bd->bk")
    biases = None if bias is None else squeeze(embedding(ids, reshape(bias, [w.shape[0], 1])), [2])
    logits = zero_unless(dots if bias is None else dots + biases, on_path)
    pre_out = -logsigmoid(-logits)
    out = -sum(logsigmoid(where(turns != 0, logits, -logits)), [1], None, True)
    w_out = assign(w)
  reference: hsigmoid_loss_reference
  samples:
    - {x: [3, 2], label: {shape: [3, 1], dtype: int64, low: 0, high: 5}, w: [4, 2], bias: [4, 1],
       path: null, code: null, num_classes: 5, is_sparse: false}
    - {x: [2, 3], label: {values: [0, 1], dtype: int64}, w: [3, 3], bias: null, num_classes: 3,
       path: {values: [[0, 2], [1, -1]], dtype: int64}, is_sparse: false,
       code: {values: [[1, 0], [1, 1]], dtype: int64}}

- op: margin_cross_entropy
  description: The cross entropy of scaled cosines, with the ArcFace margins on each label's angle.
  args: (Tensor logits, Tensor label, bool return_softmax = false, int ring_id = 0, int rank = 0,
    int nranks = 1, float margin1 = 1.0, float margin2 = 0.5, float margin3 = 0.0,
    float scale = 64.0)
  output: Tensor(softmax), Tensor(loss)
  floating: logits
  formula: |
    shape = expected_shape("logits", logits.shape, [-1, class_count(-1, nranks)])
    labels = reshape(label, [shape[0], 1])
    wide = cast(logits, accumulator(logits.dtype))
    own = label_mask(labels, wide)
    angle = acos(sum(zero_unless(wide, own), [1], None, True))
    scores = where(own, cos(angle * margin1 + margin2) - margin3, wide) * scale
    shares, losses = cross_entropy_with_softmax(scores, labels)
    softmax = cast(shares, logits.dtype)
    loss = cast(losses, logits.dtype)
  domain: -1 < logits < 1
  reference: margin_cross_entropy_reference
  samples:
    - {logits: {shape: [3, 5], low: -0.9, high: 0.9}, margin1: 1.2, margin3: 0.1, scale: 4,
       label: {shape: [3], dtype: int64, low: 0, high: 5}}

- op: warpctc
  description: The CTC loss of logits of [frames, batch, classes]; infinite where nothing aligns.
  args: (Tensor logits, Tensor label, Tensor logits_length, Tensor labels_length, int blank = 0,
    bool norm_by_times = false)
  output: Tensor(loss), Tensor(warpctcgrad)
  optional: logits_length, labels_length
  intermediate: warpctcgrad
  no_gradient: label, logits_length, labels_length
  amp: black
  infer_meta:
    func: WarpctcInferMeta
    spmd_rule: {dims: "_b_, b_, b, b -> b_, _b_"}
  kernel: {func: warpctc}
  backward: warpctc_grad
  reference: warpctc_reference
  samples:
    - {logits: [4, 3, 3], label: {values: [[1, 1], [2, 1], [2, 0]], dtype: int32},
       logits_length: {values: [4, 3, 2], dtype: int64},
       labels_length: {values: [2, 2, 0], dtype: int64}}
    - {logits: [3, 2, 3], label: {values: [[0], [1]], dtype: int32}, blank: 2,
       logits_length: null, labels_length: null}

- op: warprnnt
  description: The transducer loss of log probabilities of [batch, frames, labels + 1, classes].
  args: (Tensor input, Tensor label, Tensor input_lengths, Tensor label_lengths, int blank = 0,
    float fastemit_lambda = 0.0)
  output: Tensor(loss), Tensor(warprnntgrad)
  intermediate: warprnntgrad
  no_gradient: label, input_lengths, label_lengths
  amp: black
  infer_meta:
    func: WarprnntInferMeta
    spmd_rule: {dims: "b___, b_, b, b -> b, b___"}
  kernel: {func: warprnnt}
  backward: warprnnt_grad
  reference: warprnnt_reference
  samples:
    - {input: [3, 4, 3, 3], label: {values: [[1, 1], [2, 1], [2, 0]], dtype: int32},
       input_lengths: {values: [4, 1, 2], dtype: int32},
       label_lengths: {values: [2, 2, 0], dtype: int32}}

# ---- Interpolation -------------------------------------------------------------------------------
# The first that is given sets the size: size_tensor, out_size, scale_tensor, scale, out_d to out_w.

- op: interpolate
  description: Signals, images or volumes resized by interp_method, along all their spatial dims.
  args: &resize (Tensor x, Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor,
    str data_format = "NCHW", int out_d = 0, int out_h = 0, int out_w = 0, float[] scale = {},
    str interp_method = "bilinear", bool align_corners = true, int align_mode = 1)
  output: Tensor(output)
  amp: {list: extra_black, names: [linear_interp_v2, nearest_interp_v2, bilinear_interp_v2,
    bicubic_interp_v2, trilinear_interp_v2]}
  python:
    nn.functional: |
      def interpolate(
          x, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners=False,
          align_mode=0, data_format: str | None = None, recompute_scale_factor: bool | None = None
      ):
          """x resized to a size, or by a factor, along its spatial dims."""
          to = resizing(x.shape, size, scale_factor, data_format, recompute_scale_factor)
          method = resizing_method(mode, align_corners)
          return interpolate(
              x, None, None, None, to[0], to[1], to[2], to[3], to[4], method, align_corners, align_mode
          )
      def upsample(
          x, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners=False,
          align_mode=0, data_format: str | None = None
      ):
          to = resizing(x.shape, size, scale_factor, data_format, False)
          method = resizing_method(mode, align_corners)
          return interpolate(
              x, None, None, None, to[0], to[1], to[2], to[3], to[4], method, align_corners, align_mode
          )
  optional: &sizes out_size, size_tensor, scale_tensor
  no_gradient: *sizes
  data_transform: {skip_transform: *sizes}
  infer_meta:
    func: InterpolateInferMeta
    spmd_rule: {func: interpolate_rule, linear: [x]}
  kernel: {func: interpolate}
  backward: interpolate_grad
  reference: interpolate_reference
  samples:
    - &bilinear {x: [3, 2, 3, 4], out_h: 4, out_w: 2}
    - &linear {x: [2, 3, 4], scale: [1.75], interp_method: linear, align_corners: false}
    - &nearest {x: [2, 3, 4, 2], scale: [1.5, 1.75], interp_method: nearest, data_format: NHWC}
    - &bicubic {x: [1, 2, 3, 2], out_h: 4, out_w: 3, interp_method: bicubic, align_corners: false}
    - &trilinear {x: [1, 2, 2, 3, 2], out_d: 3, out_h: 2, out_w: 1, interp_method: trilinear}
    - {x: [2, 2, 5], out_w: 3, interp_method: area}
    - {x: [2, 2, 3], out_size: {values: [5], dtype: int32}, align_corners: false, align_mode: 0}
    - {x: [2, 2, 3], size_tensor: [{values: [2], dtype: int32}]}

- op: nearest_interp
  description: interpolate, under the name that Paddle uses when interp_method is "nearest".
  args: *resize
  output: Tensor(output)
  optional: *sizes
  invoke: &interpolate interpolate(x, out_size, size_tensor, scale_tensor, data_format, out_d,
    out_h, out_w, scale, interp_method, align_corners, align_mode)
  reference: interpolate_reference
  samples: [*nearest]

- op: linear_interp
  description: interpolate, under the name that Paddle uses when interp_method is "linear".
  args: *resize
  output: Tensor(output)
  optional: *sizes
  invoke: *interpolate
  reference: interpolate_reference
  samples: [*linear]

- op: bilinear_interp
  description: interpolate, under the name that Paddle uses when interp_method is "bilinear".
  args: *resize
  output: Tensor(output)
  optional: *sizes
  invoke: *interpolate
  reference: interpolate_reference
  samples: [*bilinear]

- op: bicubic_interp
  description: interpolate, under the name that Paddle uses when interp_method is "bicubic".
  args: *resize
  output: Tensor(output)
  optional: *sizes
  invoke: *interpolate
  reference: interpolate_reference
  samples: [*bicubic]

- op: trilinear_interp
  description: interpolate, under the name that Paddle uses when interp_method is "trilinear".
  args: *resize
  output: Tensor(output)
  optional: *sizes
  invoke: *interpolate
  reference: interpolate_reference
  samples: [*trilinear]

# ---- Padding and rearranging ---------------------------------------------------------------------
# A negative padding crops.

- op: pad
  description: x with pad_value around it; paddings holds a before and an after for each dim.
  args: (Tensor x, int[] paddings, Scalar pad_value)
  output: Tensor(out)
  infer_meta: {func: PadInferMeta, spmd_rule: pad_rule}
  kernel: {func: pad}
  torch: |
    F.pad(x, [n for at in range(len(paddings), 0, -2) for n in paddings[at - 2 : at]], value=pad_value)
  backward: pad_grad
  reference: pad_reference
  samples:
    - {x: [5, 7], paddings: [0, 0, 2, -1], pad_value: 0}
    - {x: [5, 7], paddings: [1, 2, 0, 0], pad_value: 0.5}

- op: pad3d
  description: Volumes padded by "constant", "reflect", "replicate" or "circular", width first.
  args: (Tensor x, IntArray paddings, str mode = "constant", float pad_value = 0.0,
    str data_format = "NCDHW")
  output: Tensor(out)
  infer_meta: {func: Pad3dInferMeta, spmd_rule: pad3d_rule}
  kernel: {func: pad3d}
  backward: pad3d_grad
  reference: pad3d_reference
  samples:
    - {x: [3, 1, 2, 2, 3], paddings: [1, 2, 0, 0, 0, 1], pad_value: 0.5}
    - {x: [3, 1, 2, 2, 3], paddings: [1, 2, 0, 0, 0, 1], mode: reflect}
    - {x: [3, 1, 2, 2, 3], paddings: [1, 2, 0, 1, 0, 0], mode: replicate, data_format: NDHWC}
    - {x: [3, 1, 2, 2, 3], paddings: [1, 2, 0, 0, 0, 1], mode: circular}

- op: roll
  description: x shifted round each axis; without an axis, round the flattened tensor.
  args: (Tensor x, IntArray shifts = {}, int64_t[] axis = {})
  output: Tensor(out)
  python:
    fft: |
      def fftshift(x, axes: Ints = None):
          """The spectrum with frequency 0 moved to the middle of some axes, or all."""
          dims = listed_axes(x.ndim, axes)
          return roll(x, [x.shape[dim] // 2 for dim in dims], dims)
      def ifftshift(x, axes: Ints = None):
          """The inverse of fftshift."""
          dims = listed_axes(x.ndim, axes)
          return roll(x, [-(x.shape[dim] // 2) for dim in dims], dims)
  infer_meta:
    func: RollInferMeta
    spmd_rule: {func: roll_rule, linear: [x]}
  kernel: {func: roll}
  formula: out = roll_impl(x, shifts, axis)
  torch: torch.roll(x, shifts, axis)
  backward: roll_grad
  reference: roll_reference
  samples:
    - {x: [5, 3, 2], shifts: [2, -3], axis: [1, -1]}
    - {x: [5, 7], shifts: [3]}

- op: repeat_interleave
  description: x with each element along axis repeated in place.
  args: (Tensor x, int repeats, int axis)
  output: Tensor(out)
  infer_meta:
    func: RepeatInterleaveInferMeta
    spmd_rule: {func: repeat_interleave_rule, linear: [x]}
  kernel: {func: repeat_interleave}
  torch: torch.repeat_interleave(x, repeats, axis)
  backward: repeat_interleave_grad
  reference: repeat_interleave_reference
  samples:
    - {x: [5, 4], repeats: 3, axis: -1}
    - {x: [1, 7], repeats: 2, axis: 0}

- op: repeat_interleave_with_tensor_index
  description: x with each position along axis repeated as often as repeats says.
  args: (Tensor x, Tensor repeats, int axis)
  output: Tensor(out)
  no_gradient: repeats
  infer_meta: {func: RepeatInterleaveWithTensorIndexInferMeta}
  kernel: {func: repeat_interleave_with_tensor_index}
  backward: repeat_interleave_with_tensor_index_grad
  reference: repeat_interleave_with_tensor_index_reference
  samples:
    - {x: [5, 3], repeats: {values: [2, 0, 1], dtype: int32}, axis: -1}

- op: pixel_shuffle
  description: Images in which groups of channels have become square cells of pixels.
  args: (Tensor x, int upscale_factor = 1, str data_format = "NCHW")
  output: Tensor(out)
  python: {nn.functional: pixel_shuffle}
  infer_meta:
    func: PixelShuffleInferMeta
    spmd_rule: {func: pixel_shuffle_rule, linear: [x]}
  kernel: {func: pixel_shuffle}
  torch: |
    last = data_format == "NHWC"
    out = F.pixel_shuffle(x.movedim(3, 1) if last else x, upscale_factor)
    out.movedim(1, 3) if last else out
  backward: pixel_shuffle_grad
  reference: pixel_shuffle_reference
  samples:
    - {x: [3, 8, 2, 1], upscale_factor: 2}
    - {x: [2, 3, 2, 4], upscale_factor: 2, data_format: NHWC}

- op: pixel_unshuffle
  description: Images in which square cells of pixels have become groups of channels.
  args: (Tensor x, int downscale_factor = 1, str data_format = "NCHW")
  output: Tensor(out)
  python: {nn.functional: pixel_unshuffle}
  infer_meta:
    func: PixelUnshuffleInferMeta
    spmd_rule: {func: pixel_unshuffle_rule, linear: [x]}
  kernel: {func: pixel_unshuffle}
  torch: |
    last = data_format == "NHWC"
    out = F.pixel_unshuffle(x.movedim(3, 1) if last else x, downscale_factor)
    out.movedim(1, 3) if last else out
  backward: pixel_unshuffle_grad
  reference: pixel_unshuffle_reference
  samples:
    - {x: [3, 2, 4, 2], downscale_factor: 2}
    - {x: [2, 6, 4, 1], downscale_factor: 2, data_format: NHWC}

- op: channel_shuffle
  description: Images whose channels are taken from each of the groups in turn.
  args: (Tensor x, int groups, str data_format = "NCHW")
  output: Tensor(out)
  python: {nn.functional: channel_shuffle}
  infer_meta:
    func: ChannelShuffleInferMeta
    spmd_rule: {func: channel_shuffle_rule, linear: [x]}
  kernel: {func: channel_shuffle}
  backward: channel_shuffle_grad
  reference: channel_shuffle_reference
  samples:
    - {x: [3, 6, 2, 2], groups: 2}
    - {x: [2, 3, 1, 6], groups: 3, data_format: NHWC}

- op: meshgrid
  description: For each vector, a grid in which it runs along its own dim.
  args: (Tensor[] inputs)
  output: Tensor[](out){inputs.size()}
  python: |
    def cartesian_prod(x: Sequence[Tensor]) -> Tensor:
        """A row for each choice of one element from each vector. One vector stays a vector."""
        grids = [flatten(grid, 0, -1) for grid in meshgrid(x)]
        return stack(grids, 1) if len(grids) > 1 else grids[0]
  infer_meta:
    func: MeshgridInferMeta
    spmd_rule: {func: meshgrid_rule, linear: [inputs]}
  kernel: {func: meshgrid}
  torch: list(torch.meshgrid(*inputs, indexing="ij"))
  backward: meshgrid_grad
  reference: meshgrid_reference
  samples:
    - {inputs: [[5], [], [3]]}
    - {inputs: [[5]]}

- op: broadcast_tensors
  description: Each tensor, expanded to the shape that they all broadcast to.
  args: (Tensor[] input)
  output: Tensor[](out){input.size()}
  infer_meta:
    func: BroadcastTensorsInferMeta
    spmd_rule: {dims: "... -> ...", linear: [input]}
  kernel: {func: broadcast_tensors}
  torch: list(torch.broadcast_tensors(*input))
  backward: broadcast_tensors_grad
  reference: broadcast_tensors_reference
  samples:
    - {input: [[5, 1], [7], []]}

# ---- Normalizations with a scale and a bias for each channel -------------------------------------
# Variances are biased.

- op: group_norm
  description: x normalized over each group of channels of each sample.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int groups = -1,
    str data_format = "NCHW")
  output: Tensor(y), Tensor(mean), Tensor(variance)
  optional: scale, bias
  intermediate: mean, variance
  amp: black
  infer_meta: {func: GroupNormInferMeta, spmd_rule: group_norm_rule}
  kernel: {func: group_norm}
  backward: group_norm_grad
  reference: group_norm_reference
  samples:
    - {x: [3, 6, 2, 2], scale: [6], bias: [6], groups: 3}
    - {x: [3, 2, 2, 4], scale: null, bias: [4], groups: 1, data_format: NHWC}
    - {x: [2, 4, 3], scale: [4], bias: null, groups: 2}

- op: instance_norm
  description: x normalized over each channel of each sample; the channels are dim 1.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5)
  output: Tensor(y), Tensor(saved_mean), Tensor(saved_variance)
  optional: scale, bias
  intermediate: saved_mean, saved_variance
  amp: {keeps: [scale, bias]}
  infer_meta: {func: InstanceNormInferMeta, spmd_rule: instance_norm_rule}
  kernel: {func: instance_norm}
  backward: instance_norm_grad
  reference: instance_norm_reference
  samples:
    - {x: [3, 3, 2, 3], scale: [3], bias: [3]}
    - {x: [2, 3, 5], scale: null, bias: null}

# saved_mean and saved_variance are what x was normalized with: a mean and 1 / sqrt(var + epsilon).
- op: batch_norm
  description: x normalized over the whole batch for each channel, and the new running statistics.
  args: (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test,
    float momentum, float epsilon, str data_format, bool use_global_stats,
    bool trainable_statistics)
  output: Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean),
    Tensor(saved_variance), Tensor(reserve_space)
  optional: scale, bias, reserve_space
  amp: {keeps: [mean, variance, scale, bias]}
  infer_meta: {func: BatchNormInferMeta, spmd_rule: batch_norm_rule}
  kernel: {func: batch_norm}
  formula: |
    frozen = uses_running_statistics(is_test, use_global_stats, trainable_statistics)
    dtype = accumulator(x.dtype)
    dims = dims_beside_channels(x.ndim, data_format)
    shape = channel_shape(x.shape, data_format)
    count = count_per_channel(x.shape, data_format)
    # Adding zero settles a pending sum once, for all who read it.
    saved_mean = cast(mean, dtype) if frozen else sum(x, dims, dtype) / count + 0.0
    centered = x - reshape(saved_mean, shape)
    spread = cast(variance, dtype) if frozen else sum(centered * centered, dims) / count + 0.0
    saved_variance = rsqrt(spread + epsilon)
    scaled = centered * reshape(saved_variance if scale is None else saved_variance * scale, shape)
    out = cast(scaled if bias is None else scaled + reshape(bias, shape), x.dtype)
    new_mean = mean if frozen else mean * momentum + saved_mean * (1 - momentum)
    new_variance = variance if frozen else variance * momentum + spread * (1 - momentum)
    mean_out = cast(new_mean, mean.dtype)
    variance_out = cast(new_variance, variance.dtype)
    reserve_space = None
  backward: batch_norm_grad
  reference: batch_norm_reference
  samples:
    - &batch
      x: [5, 3, 2, 2]
      mean: [3]
      variance: {shape: [3], low: 0.5, high: 2}
      scale: [3]
      bias: [3]
      is_test: false
      momentum: 0.9
      epsilon: 1.0e-5
      data_format: NCHW
      use_global_stats: false
      trainable_statistics: false
    - {<<: *batch, x: [5, 2, 3], scale: null, bias: null, data_format: NLC}
    - {<<: *batch, is_test: true}
    - {<<: *batch, is_test: true, trainable_statistics: true}
    - {<<: *batch, use_global_stats: true, trainable_statistics: true}

- op: sync_batch_norm_
  description: batch_norm that writes the running statistics. Both cover all of a sharded batch.
  args: (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test,
    float momentum, float epsilon, str data_format, bool use_global_stats,
    bool trainable_statistics)
  output: Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean),
    Tensor(saved_variance), Tensor(reserve_space)
  optional: reserve_space
  invoke: batch_norm(x, mean, variance, scale, bias, is_test, momentum, epsilon, data_format,
    use_global_stats, trainable_statistics)
  inplace: (mean -> mean_out), (variance -> variance_out)
  reference: batch_norm_reference
  samples:
    - *batch
    - {<<: *batch, is_test: true}

# ---- Losses --------------------------------------------------------------------------------------

- op: bce_loss
  description: The binary cross entropy of probabilities, with logarithms no lower than -100.
  args: (Tensor input, Tensor label)
  output: Tensor(out)
  promote: input, label
  infer_meta:
    func: BCELossInferMeta
    spmd_rule: {dims: "..., ... -> ..."}
  kernel: {func: bce_loss}
  inplace: (input -> out)
  torch: F.binary_cross_entropy(input, label, reduction="none")
  backward: bce_loss_grad
  reference: bce_loss_reference
  samples:
    - {input: {shape: [5, 7], low: 0.1, high: 0.9}, label: {shape: [5, 7], low: 0, high: 1}}

- op: sigmoid_cross_entropy_with_logits
  description: (1 - label) * x + pos_weight * softplus(-x), or 0 where label is ignore_index.
  args: (Tensor x, Tensor label, Tensor pos_weight, bool normalize = false,
    int ignore_index = -100)
  output: Tensor(out)
  optional: pos_weight
  promote: x, label, pos_weight
  amp: black
  infer_meta:
    func: SigmoidCrossEntropyWithLogitsInferMeta
    spmd_rule: sigmoid_cross_entropy_rule
  kernel: {func: sigmoid_cross_entropy_with_logits}
  formula: |
    kept = label != ignore_index
    weight = 1 if pos_weight is None else pos_weight
    slope = where(x > 0, 1 - label, -label if pos_weight is None else 1 - label - weight)
    terms = where(kept, where(slope == 0, 0, slope * x) + weight * log1p(exp(-abs(x))), 0)
    out = terms / maximum(sum(kept), 1) if normalize else terms
  inplace: (x -> out)
  backward: sigmoid_cross_entropy_with_logits_grad
  reference: sigmoid_cross_entropy_with_logits_reference
  samples:
    - {x: [5, 7], label: {shape: [5, 7], low: 0, high: 1}, pos_weight: [7]}
    - x: [5, 7]
      label: {shape: [5, 7], dtype: int64, low: -1, high: 2}
      pos_weight: null
      normalize: true
      ignore_index: -1
    - {x: [2], label: {values: [1, -100], dtype: int64}, pos_weight: null, normalize: true}

- op: huber_loss
  description: Half the squared error up to an error of delta, and linear beyond it.
  args: (Tensor input, Tensor label, float delta)
  output: Tensor(out), Tensor(residual)
  intermediate: residual
  promote: input, label
  amp: black
  infer_meta:
    func: HuberLossInferMeta
    spmd_rule: {dims: "..., ... -> ..., ..."}
  kernel: {func: huber_loss}
  torch: F.huber_loss(input, label, "none", delta)
  backward: huber_loss_grad
  reference: huber_loss_reference
  samples:
    - {input: [5, 7], label: [5, 7], delta: 1.25}

- op: kldiv_loss
  description: label * (log(label) - x), reduced by "none", "sum", "mean" or "batchmean".
  args: (Tensor x, Tensor label, str reduction = "mean", bool log_target = false)
  output: Tensor(out)
  promote: x, label
  infer_meta: {func: KLDivInferMeta, spmd_rule: kldiv_loss_rule}
  kernel: {func: kldiv_loss}
  backward: kldiv_loss_grad
  reference: kldiv_loss_reference
  samples:
    - {x: [5, 7], label: {shape: [5, 7], low: 0.1, high: 1}}
    - {x: [5, 7], label: {shape: [5, 7], low: 0.1, high: 1}, reduction: none}
    - {x: [5, 7], label: [5, 7], reduction: batchmean, log_target: true}
    - {x: [5, 7], label: [5, 7], reduction: sum, log_target: true}

- op: nll_loss
  description: The weighted -input at each label's class in dim 1, and the sum of those weights.
  args: (Tensor input, Tensor label, Tensor weight, int64_t ignore_index = -100,
    str reduction = "mean")
  output: Tensor(out), Tensor(total_weight)
  optional: weight
  no_gradient: label
  amp: black
  infer_meta:
    func: NllLossRawInferMeta
    spmd_rule: {func: nll_loss_rule, rows: ["P, R, R -> P, R"]}
  kernel: {func: nll_loss, data_type: input}
  data_transform: {support_trans_dtype: weight}
  formula: |
    # The gradient of the sum holds each label's weight at its class, and is split as input is.
    unit = full([], -1, input.dtype)
    weights = nll_loss_grad(input, label, weight, unit, unit, ignore_index, "sum")
    total = sum(weights, [], accumulator(input.dtype)) + 0.0
    terms = sum(where(weights == 0, 0, input) * weights, [1] if reduction == "none" else [])
    total_weight = zeros_like(total) if reduction == "none" else total
    out = -terms / where(total == 0, 1, total) if reduction == "mean" else -terms
  backward: nll_loss_grad
  reference: nll_loss_reference
  samples:
    - &nll
      input: [7, 5]
      label: {shape: [7], dtype: int64, low: 0, high: 5}
      weight: {shape: [5], low: 0.5, high: 2}
      ignore_index: 1
    - {<<: *nll, reduction: none}
    - input: [3, 5, 2]
      label: {shape: [3, 2], dtype: int64, low: 0, high: 5}
      weight: null
      reduction: sum

- op: label_smooth
  description: (1 - epsilon) * label + epsilon * prior_dist, which is uniform by default.
  args: (Tensor label, Tensor prior_dist, float epsilon = 0.0f)
  output: Tensor(out)
  python:
    nn.functional: |
      label_smooth(label, prior_dist=None, epsilon=0.1)
  optional: prior_dist
  floating: label
  infer_meta: {func: LabelSmoothInferMeta, spmd_rule: label_smooth_rule}
  kernel: {func: label_smooth}
  torch: |
    (1 - epsilon) * label + epsilon * (1 / label.shape[-1] if prior_dist is None else prior_dist.reshape(-1))
  backward: label_smooth_grad
  reference: label_smooth_reference
  samples:
    - {label: [5, 7], prior_dist: null, epsilon: 0.1}
    - {label: [5, 7], prior_dist: [1, 7], epsilon: 0.1}
    - {label: [3, 1], prior_dist: null, epsilon: 0.1}

# ---- Optimizer steps with Paddle's signatures ----------------------------------------------------
# With multi_precision the step is taken on master_param, and param becomes a copy of that.

- op: sgd_
  description: One step of gradient descent.
  args: (Tensor param, Tensor learning_rate, Tensor grad, Tensor master_param,
    bool multi_precision = false)
  output: Tensor(param_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: SgdInferMeta, spmd_rule: SgdInferSpmd}
  kernel: {func: sgd}
  inplace: (param -> param_out), (master_param -> master_param_out)
  reference: sgd_reference
  samples:
    - &step {param: [5, 3], grad: [5, 3], learning_rate: {values: [0.25]}}
    - {param: [5], grad: [5], learning_rate: [], master_param: [5], multi_precision: true}
    - {<<: *step, master_param: [5, 3]}

- op: momentum_
  description: One step along a decaying sum of the gradients.
  args: (Tensor param, Tensor grad, Tensor velocity, Tensor learning_rate, Tensor master_param,
    float mu, bool use_nesterov = false, str regularization_method = "",
    float regularization_coeff = 0.0, bool multi_precision = false, float rescale_grad = 1.0)
  output: Tensor(param_out), Tensor(velocity_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: MomentumInferMeta, spmd_rule: momentum_rule}
  kernel: {func: momentum}
  inplace: (param -> param_out), (velocity -> velocity_out), (master_param -> master_param_out)
  reference: momentum_reference
  samples:
    - &momentum {<<: *step, velocity: [5, 3], mu: 0.9}
    - <<: [*momentum, &master {master_param: [5, 3], multi_precision: true}]
      use_nesterov: true
      regularization_method: l2_decay
      regularization_coeff: 0.1

- op: merged_momentum_
  description: momentum_ for several parameters, with one learning rate or one for each.
  args: (Tensor[] param, Tensor[] grad, Tensor[] velocity, Tensor[] learning_rate,
    Tensor[] master_param, float mu, bool use_nesterov = false, str[] regularization_method = {},
    float[] regularization_coeff = {}, bool multi_precision = false, float rescale_grad = 1.0)
  output: Tensor[](param_out), Tensor[](velocity_out), Tensor[](master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: MergedMomentumInferMeta, spmd_rule: merged_momentum_rule}
  kernel: {func: merged_momentum}
  inplace: (param -> param_out), (velocity -> velocity_out), (master_param -> master_param_out)
  reference: merged_momentum_reference
  samples:
    - &merged {param: &two [[5, 3], [4]], grad: *two, velocity: *two, learning_rate: [[1]], mu: 0.9}
    - <<: *merged
      learning_rate: [[1], []]
      master_param: *two
      multi_precision: true
      regularization_method: ["", l2_decay]
      regularization_coeff: [0.5, 0.1]

- op: asgd_
  description: One step along d, the sum of the last n gradients, in which grad replaces y.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor d, Tensor y, Tensor n,
    Tensor master_param, bool multi_precision = false)
  output: Tensor(param_out), Tensor(d_out), Tensor(y_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: ASGDInferMeta, spmd_rule: asgd_rule}
  kernel: {func: asgd}
  inplace: (param -> param_out), (d -> d_out), (y -> y_out), (master_param -> master_param_out)
  reference: asgd_reference
  samples:
    - &asgd {<<: *step, d: [5, 3], y: [5, 3], n: {values: [3], dtype: int64}}
    - {<<: [*asgd, *master]}

- op: rprop_
  description: One step against the gradient's sign, at rates that grow while that sign stays.
  args: (Tensor param, Tensor grad, Tensor prev, Tensor learning_rate, Tensor master_param,
    Tensor learning_rate_range, Tensor etas, bool multi_precision = false)
  output: Tensor(param_out), Tensor(prev_out), Tensor(learning_rate_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: RpropInferMeta, spmd_rule: rprop_rule}
  kernel: {func: rprop}
  inplace: (param -> param_out), (prev -> prev_out), (learning_rate -> learning_rate_out),
    (master_param -> master_param_out)
  reference: rprop_reference
  samples:
    - &rprop
      <<: *step
      prev: [5, 3]
      learning_rate: &positive {shape: [5, 3], low: 0.1, high: 2}
      learning_rate_range: {values: [0.25, 1.5]}
      etas: {values: [[0.5, 1.25]]}
    - {<<: [*rprop, *master]}

- op: adam_
  description: One step of Adam. The betas' powers advance too, unless use_global_beta_pow.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2,
    Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, Scalar beta1 = 0.9,
    Scalar beta2 = 0.999, Scalar epsilon = 1e-8, bool lazy_mode = false,
    int64_t min_row_size_to_use_multithread = 1000, bool multi_precision = false,
    bool use_global_beta_pow = false)
  output: Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(beta1_pow_out),
    Tensor(beta2_pow_out), Tensor(master_param_out)
  optional: master_param, skip_update, master_param_out
  infer_meta: {func: AdamInferMeta, spmd_rule: AdamInferSpmdDynamic}
  kernel: {func: adam}
  inplace: (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  reference: adam_reference
  samples:
    - &adam
      <<: *step
      moment1: [5, 3]
      moment2: *positive
      beta1_pow: &power {values: [0.75]}
      beta2_pow: *power
    - {<<: [*adam, *master], use_global_beta_pow: true}
    - &skipped {<<: *adam, skip_update: {values: [true], dtype: bool}}

- op: adamw_
  description: adam_ at learning_rate * lr_ratio, which with_decay also shrinks param by coeff.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2,
    Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, Scalar beta1 = 0.9,
    Scalar beta2 = 0.999, Scalar epsilon = 1e-8, float lr_ratio = 1.0, float coeff = 0.01,
    bool with_decay = false, bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000,
    bool multi_precision = false, bool use_global_beta_pow = false)
  output: Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(beta1_pow_out),
    Tensor(beta2_pow_out), Tensor(master_param_out)
  optional: master_param, skip_update, master_param_out
  infer_meta: {func: AdamwInferMeta, spmd_rule: AdamwInferSpmdDynamic}
  kernel: {func: adamw}
  inplace: (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  reference: adamw_reference
  samples:
    - {<<: [*adam, *master], with_decay: true, lr_ratio: 0.5}
    - *skipped

- op: merged_adam_
  description: adam_ for several parameters.
  args: (Tensor[] param, Tensor[] grad, Tensor[] learning_rate, Tensor[] moment1, Tensor[] moment2,
    Tensor[] beta1_pow, Tensor[] beta2_pow, Tensor[] master_param, Scalar beta1 = 0.9,
    Scalar beta2 = 0.999, Scalar epsilon = 1e-8, bool multi_precision = false,
    bool use_global_beta_pow = false)
  output: Tensor[](param_out), Tensor[](moment1_out), Tensor[](moment2_out),
    Tensor[](beta1_pow_out), Tensor[](beta2_pow_out), Tensor[](master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: MergedAdamInferMeta, spmd_rule: merged_adam_rule}
  kernel: {func: merged_adam}
  inplace: (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  reference: merged_adam_reference
  samples:
    - param: *two
      grad: *two
      learning_rate: [[1], [1]]
      moment1: *two
      moment2: &positives [*positive, {shape: [4], low: 0.1, high: 2}]
      beta1_pow: &powers [*power, {values: [0.5]}]
      beta2_pow: *powers
      master_param: *two

- op: fused_adam_
  description: adam_, or adamw_ if use_adamw, for several parameters at one learning rate.
  args: (Tensor[] params, Tensor[] grads, Tensor learning_rate, Tensor[] moments1,
    Tensor[] moments2, Tensor[] beta1_pows, Tensor[] beta2_pows, Tensor[] master_params,
    Tensor skip_update, Scalar beta1, Scalar beta2, Scalar epsilon, int chunk_size,
    float weight_decay, bool use_adamw, bool multi_precision, bool use_global_beta_pow)
  output: Tensor[](params_out), Tensor[](moments1_out), Tensor[](moments2_out),
    Tensor[](beta1_pows_out), Tensor[](beta2_pows_out), Tensor[](master_params_out)
  optional: master_params, skip_update, master_params_out
  infer_meta: {func: FusedAdamInferMeta, spmd_rule: fused_adam_rule}
  kernel: {func: fused_adam}
  inplace: (params -> params_out), (moments1 -> moments1_out), (moments2 -> moments2_out),
    (beta1_pows -> beta1_pows_out), (beta2_pows -> beta2_pows_out),
    (master_params -> master_params_out)
  reference: fused_adam_reference
  samples:
    - &fused_adam
      params: *two
      grads: *two
      learning_rate: [1]
      moments1: *two
      moments2: *positives
      beta1_pows: *powers
      beta2_pows: *powers
      beta1: 0.9
      beta2: 0.99
      epsilon: 0.001
      chunk_size: 32
      weight_decay: 0.1
      use_adamw: true
      multi_precision: false
      use_global_beta_pow: false
    - {<<: *fused_adam, master_params: *two, multi_precision: true}

- op: lamb_
  description: Adam's step with decay, scaled to param's norm if it decays or always_adapt.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2,
    Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, float weight_decay,
    float beta1 = 0.9, float beta2 = 0.999, float epsilon = 1e-6, bool always_adapt = false,
    bool multi_precision = false)
  output: Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(beta1_pow_out),
    Tensor(beta2_pow_out), Tensor(master_param_outs)
  optional: master_param, skip_update, master_param_outs
  no_gradient: param, grad, learning_rate, moment1, moment2, beta1_pow, beta2_pow, master_param
  formula: |
    shapes = [param.shape, grad.shape, moment1.shape, moment2.shape]
    slope = reshape(grad, common_shape("param, grad and the moments", shapes))
    precise = multi_precision and master_param is not None
    value = master_param if precise else param
    m = moment1 * beta1 + slope * (1 - beta1)
    v = moment2 * beta2 + square(slope) * (1 - beta2)
    bias1 = cast(1 - reshape(beta1_pow, []), m.dtype)
    bias2 = cast(1 - reshape(beta2_pow, []), v.dtype)
    step = m / bias1 / (sqrt(v / bias2) + epsilon) + value * weight_decay
    adapts = weight_decay > 0 or always_adapt
    norms = [frobenius_norm(t, [], False, True) for t in [value, step]] if adapts else []
    trust = where((norms[0] > 0) & (norms[1] > 0), norms[0] / norms[1], 1.0) if adapts else 1.0
    new = value - step * (cast(reshape(learning_rate, []), step.dtype) * trust)
    olds = [param, moment1, moment2, beta1_pow, beta2_pow, value]
    news = [new, m, v, beta1_pow * beta1, beta2_pow * beta2, new]
    skips = None if skip_update is None else cast(reshape(skip_update, []), "bool")
    kept = news if skips is None else [where(skips, a, b) for a, b in zip(olds, news)]
    param_out = kept[0]
    moment1_out = kept[1]
    moment2_out = kept[2]
    beta1_pow_out = kept[3]
    beta2_pow_out = kept[4]
    master_param_outs = kept[5] if precise else master_param
  inplace: (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_outs)
  reference: lamb_reference
  samples:
    - {<<: *adam, weight_decay: 0.1}
    - {<<: [*adam, *master], weight_decay: 0, always_adapt: true}
    - {<<: *skipped, weight_decay: 0}

- op: adamax_
  description: Adam's step with a decaying maximum for the second moment. beta1_pow stays.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment, Tensor inf_norm,
    Tensor beta1_pow, Tensor master_param, float beta1 = 0.9, float beta2 = 0.999,
    float epsilon = 1e-8, bool multi_precision = false)
  output: Tensor(param_out), Tensor(moment_out), Tensor(inf_norm_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: AdamaxInferMeta, spmd_rule: adamax_rule}
  kernel: {func: adamax}
  inplace: (param -> param_out), (moment -> moment_out), (inf_norm -> inf_norm_out),
    (master_param -> master_param_out)
  reference: adamax_reference
  samples:
    - &adamax {<<: *step, moment: [5, 3], inf_norm: *positive, beta1_pow: *power}
    - {<<: [*adamax, *master]}

- op: nadam_
  description: Adam's step with Nesterov's momentum. The three counters start at 1.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor momentum_decay_pow,
    Tensor beta2_pow, Tensor mu_product, Tensor moment1, Tensor moment2, Tensor master_param,
    float beta1 = 0.9, float beta2 = 0.999, float epsilon = 1e-8, float momentum_decay = 0.004,
    bool multi_precision = false)
  output: Tensor(param_out), Tensor(momentum_decay_pow_out), Tensor(beta2_pow_out),
    Tensor(mu_product_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: NAdamInferMeta, spmd_rule: nadam_rule}
  kernel: {func: nadam}
  inplace: (param -> param_out), (momentum_decay_pow -> momentum_decay_pow_out),
    (beta2_pow -> beta2_pow_out), (mu_product -> mu_product_out), (moment1 -> moment1_out),
    (moment2 -> moment2_out), (master_param -> master_param_out)
  reference: nadam_reference
  samples:
    - &nadam
      <<: *step
      momentum_decay_pow: *power
      beta2_pow: *power
      mu_product: *power
      moment1: [5, 3]
      moment2: *positive
    - <<: [*nadam, *master]
      momentum_decay_pow: &fractions {shape: [5, 3], low: 0.2, high: 0.9}
      beta2_pow: *fractions
      mu_product: *fractions

- op: radam_
  description: Adam's step with a rectified variance. The three counters start at 1.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor beta1_pow, Tensor beta2_pow,
    Tensor rho, Tensor moment1, Tensor moment2, Tensor master_param, float beta1 = 0.9,
    float beta2 = 0.999, float epsilon = 1e-8, bool multi_precision = false)
  output: Tensor(param_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(rho_out),
    Tensor(moment1_out), Tensor(moment2_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: RAdamInferMeta, spmd_rule: nadam_rule}
  kernel: {func: radam}
  inplace: (param -> param_out), (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out),
    (rho -> rho_out), (moment1 -> moment1_out), (moment2 -> moment2_out),
    (master_param -> master_param_out)
  reference: radam_reference
  samples:
    - {<<: *adam, rho: {values: [3]}}
    - {<<: [*adam, *master], rho: {values: [3]}, beta2: 0.75}

- op: adagrad_
  description: One step, divided by the root of all gradients' summed squares.
  args: (Tensor param, Tensor grad, Tensor moment, Tensor learning_rate, Tensor master_param,
    float epsilon = 1e-6, bool multi_precision = false)
  output: Tensor(param_out), Tensor(moment_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: AdagradInferMeta, spmd_rule: adagrad_rule}
  kernel: {func: adagrad}
  inplace: (param -> param_out), (moment -> moment_out), (master_param -> master_param_out)
  reference: adagrad_reference
  samples:
    - &adagrad {<<: *step, moment: *positive}
    - {<<: [*adagrad, *master]}

- op: decayed_adagrad
  description: The results of adagrad_ where the squares decay. Nothing is written.
  args: (Tensor param, Tensor grad, Tensor moment, Tensor learning_rate, float decay = 0.95,
    float epsilon = 1e-6)
  output: Tensor(param_out), Tensor(moment_out)
  no_gradient: param, grad, moment, learning_rate
  infer_meta: {func: DecayedAdagradInferMeta, spmd_rule: decayed_adagrad_rule}
  kernel: {func: decayed_adagrad}
  reference: decayed_adagrad_reference
  samples:
    - *adagrad

- op: rmsprop_
  description: One step, divided by the gradients' root mean square, or if centered their spread.
  args: (Tensor param, Tensor mean_square, Tensor grad, Tensor moment, Tensor learning_rate,
    Tensor mean_grad, Tensor master_param, float epsilon = 1e-10, float decay = 0.9,
    float momentum = 0.0, bool centered = false, bool multi_precision = false)
  output: Tensor(param_out), Tensor(moment_out), Tensor(mean_square_out), Tensor(mean_grad_out),
    Tensor(master_param_outs)
  optional: mean_grad, master_param, mean_grad_out, master_param_outs
  infer_meta: {func: RmspropInferMeta, spmd_rule: rmsprop_rule}
  kernel: {func: rmsprop}
  inplace: (param -> param_out), (moment -> moment_out), (mean_square -> mean_square_out),
    (mean_grad -> mean_grad_out), (master_param -> master_param_outs)
  reference: rmsprop_reference
  samples:
    - &rmsprop {<<: *step, mean_square: *positive, moment: [5, 3], momentum: 0.5}
    - {<<: [*rmsprop, *master], mean_grad: {shape: [5, 3], low: -0.1, high: 0.1}, centered: true}

- op: adadelta_
  description: One step, scaled by the root mean squares of past steps over those of gradients.
  args: (Tensor param, Tensor grad, Tensor avg_squared_grad, Tensor avg_squared_update,
    Tensor learning_rate, Tensor master_param, float rho = 0.95, float epsilon = 1e-6,
    bool multi_precision = false)
  output: Tensor(param_out), Tensor(moment_out), Tensor(inf_norm_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  infer_meta: {func: AdadeltaInferMeta, spmd_rule: adadelta_rule}
  kernel: {func: adadelta}
  inplace: (param -> param_out), (avg_squared_grad -> moment_out),
    (avg_squared_update -> inf_norm_out), (master_param -> master_param_out)
  reference: adadelta_reference
  samples:
    - &adadelta {<<: *step, avg_squared_grad: *positive, avg_squared_update: *positive}
    - {<<: [*adadelta, *master]}

- op: ftrl
  description: The results of one step of "follow the regularized leader". Nothing is written.
  args: (Tensor param, Tensor squared_accumulator, Tensor linear_accumulator, Tensor grad,
    Tensor learning_rate, float l1 = 0.0, float l2 = 0.0, float lr_power = -0.5)
  output: Tensor(param_out), Tensor(squared_accum_out), Tensor(linear_accum_out)
  no_gradient: param, squared_accumulator, linear_accumulator, grad, learning_rate
  infer_meta: {func: FtrlInferMeta, spmd_rule: ftrl_rule}
  kernel: {func: ftrl}
  reference: ftrl_reference
  samples:
    - {<<: *step, squared_accumulator: *positive, linear_accumulator: [5, 3], l1: 0.5, l2: 0.25}

- op: clip_by_norm
  description: x, scaled down where needed so that its 2-norm is at most max_norm.
  args: (Tensor x, float max_norm)
  output: Tensor(out)
  floating: x
  formula: |
    limit = above_zero("max_norm", max_norm)
    out = x * (limit / maximum(frobenius_norm(x, [], False, True), limit))
  reference: clip_by_norm_reference
  samples:
    - {x: [5, 7], max_norm: 1.5}
    - {x: [3], max_norm: 100}

# ---- Optimizer steps of SGD, Momentum and Adam, which work in cache-sized blocks -----------------

- op: check_finite_and_unscale_
  description: Each x divided by scale, and whether any of the results is infinite or NaN.
  args: (Tensor[] x, Tensor scale)
  output: Tensor[](out){x.size()}, Tensor(found_infinite)
  infer_meta: {func: CheckFiniteAndUnscaleInferMeta, spmd_rule: CheckFiniteAndUnscaleSpmd}
  kernel: {func: check_finite_and_unscale}
  inplace: (x -> out)
  reference: check_finite_and_unscale_reference
  samples:
    - {x: [[5, 7], [4]], scale: {values: [4.0], dtype: float64}}

- op: update_loss_scaling_
  description: The next loss scale and counts of steps. Each x becomes zeros if found_infinite.
  args: (Tensor[] x, Tensor found_infinite, Tensor prev_loss_scaling, Tensor in_good_steps,
    Tensor in_bad_steps, int incr_every_n_steps, int decr_every_n_nan_or_inf, float incr_ratio,
    float decr_ratio, Scalar stop_update = false)
  output: Tensor[](out){x.size()}, Tensor(loss_scaling), Tensor(out_good_steps),
    Tensor(out_bad_steps)
  infer_meta:
    func: UpdateLossScalingInferMeta
    param: [x, found_infinite, prev_loss_scaling, in_good_steps, in_bad_steps]
    spmd_rule: UpdateLossScalingSpmd
  kernel: {func: update_loss_scaling}
  inplace: (x -> out), (prev_loss_scaling -> loss_scaling), (in_good_steps -> out_good_steps),
    (in_bad_steps -> out_bad_steps)
  reference: update_loss_scaling_reference
  samples:
    - x: [[5, 7], [4]]
      found_infinite: {values: [false], dtype: bool}
      prev_loss_scaling: {values: [8.0], dtype: float64}
      in_good_steps: {values: [2], dtype: int32}
      in_bad_steps: {values: [1], dtype: int32}
      incr_every_n_steps: 3
      decr_every_n_nan_or_inf: 2
      incr_ratio: 2.0
      decr_ratio: 0.5
    - x: [[5, 7], [4]]
      found_infinite: {values: [true], dtype: bool}
      prev_loss_scaling: {values: [8.0], dtype: float64}
      in_good_steps: {values: [2], dtype: int32}
      in_bad_steps: {values: [1], dtype: int32}
      incr_every_n_steps: 3
      decr_every_n_nan_or_inf: 2
      incr_ratio: 2.0
      decr_ratio: 0.5

- op: sgd_update_
  description: One step of gradient descent at rate * rate_ratio, with l2 * param added to grad.
  args: (Tensor param, Tensor grad, Tensor rate, float rate_ratio = 1.0, float l2 = 0.0)
  output: Tensor(param_out)
  infer_meta:
    func: SgdUpdateInferMeta
    param: [param, grad, rate]
    spmd_rule: {dims: "..., ..., -> ...", linear: [[param, grad]]}
  kernel: {func: sgd_update}
  inplace: (param -> param_out)
  reference: sgd_update_reference
  samples:
    - {param: [5, 7], grad: [5, 7], rate: [], l2: 0.1}

- op: momentum_update_
  description: One step of gradient descent along a decaying sum of the gradients.
  args: (Tensor param, Tensor grad, Tensor rate, Tensor velocity, float rate_ratio = 1.0,
    float l2 = 0.0, float momentum = 0.9, bool nesterov = false)
  output: Tensor(param_out), Tensor(velocity_out)
  infer_meta:
    func: MomentumUpdateInferMeta
    param: [param, grad, rate, velocity]
    spmd_rule: {dims: "..., ..., , ... -> ..., ..."}
  kernel: {func: momentum_update}
  inplace: (param -> param_out), (velocity -> velocity_out)
  reference: momentum_update_reference
  samples:
    - {param: [5, 7], grad: [5, 7], rate: [], velocity: [5, 7], nesterov: true}

- op: adam_update_
  description: Adam's step after `steps` earlier ones; AdamW with decay, AMSGrad with moment2_max.
  args: (Tensor param, Tensor grad, Tensor rate, Tensor steps, Tensor moment1, Tensor moment2,
    Tensor moment2_max, float rate_ratio = 1.0, float l2 = 0.0, float decay = 0.0,
    float beta1 = 0.9, float beta2 = 0.999, float epsilon = 1e-8)
  output: Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out)
  optional: moment2_max, moment2_max_out
  infer_meta:
    func: AdamUpdateInferMeta
    param: [param, grad, rate, steps, moment1, moment2, moment2_max]
    spmd_rule: {dims: "..., ..., , , ..., ..., ... -> ..., ..., ..., ..."}
  kernel: {func: adam_update}
  inplace: (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out),
    (moment2_max -> moment2_max_out)
  reference: adam_update_reference
  samples:
    - param: [5, 7]
      grad: [5, 7]
      rate: []
      steps: {shape: [], dtype: int64, low: 0, high: 5}
      moment1: [5, 7]
      moment2: {shape: [5, 7], low: 0.1, high: 2}
      decay: 0.1
    - param: [5, 7]
      grad: [5, 7]
      rate: []
      steps: {shape: [], dtype: int64, low: 0, high: 5}
      moment1: [5, 7]
      moment2: {shape: [5, 7], low: 0.1, high: 2}
      moment2_max: {shape: [5, 7], low: 0.1, high: 2}
      rate_ratio: 0.5
      l2: 0.1
      epsilon: 0.01
