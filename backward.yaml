# The gradients of the ops in ops.yaml, in the same order.
# A formula is written over ops, so it also gives higher orders and runs on sharded tensors.

# ---- Arithmetic ----------------------------------------------------------------------------------

- backward_op: add_grad
  forward: add
  formula: |
    x_grad = reduce_as(out_grad, x)
    y_grad = reduce_as(out_grad, y)

- backward_op: subtract_grad
  forward: subtract
  formula: |
    x_grad = reduce_as(out_grad, x)
    y_grad = -reduce_as(out_grad, y)

- backward_op: multiply_grad
  forward: multiply
  formula: |
    x_grad = reduce_as(out_grad * y, x)
    y_grad = reduce_as(out_grad * x, y)

- backward_op: divide_grad
  forward: divide
  formula: |
    scaled = out_grad / y
    x_grad = reduce_as(scaled, x)
    y_grad = -reduce_as(scaled * out, y)

- backward_op: remainder_grad
  forward: remainder
  formula: |
    x_grad = reduce_as(out_grad, x)
    y_grad = -reduce_as(out_grad * floor_divide(x, y), y)

- backward_op: elementwise_pow_grad
  forward: elementwise_pow
  formula: |
    # The comparisons keep a zero exponent or base from giving 0 * inf.
    x_grad = reduce_as(out_grad * y * elementwise_pow(x, y - (y != 0)), x)
    y_grad = reduce_as(out_grad * out * log(x + (x == 0)), y)

- backward_op: pow_grad
  forward: pow
  formula: x_grad = out_grad * y * pow(x, y - 1) if y != 0 else zeros_like(out_grad)

- backward_op: neg_grad
  forward: neg
  formula: x_grad = -out_grad

- backward_op: scale_grad
  forward: scale
  args: (Tensor out_grad, Scalar scale = 1.0)
  output: Tensor(x_grad)
  invoke: scale(out_grad, scale, 0.0, true)

- backward_op: add_n_grad
  forward: add_n
  no_need_buffer: inputs
  formula: inputs_grad = [out_grad for _ in range(len(inputs))]

- backward_op: lerp_grad
  forward: lerp
  formula: |
    x_grad = reduce_as(out_grad * (1 - weight), x)
    y_grad = reduce_as(out_grad * weight, y)
    weight_grad = reduce_as(out_grad * (y - x), weight)

# ---- Copies and conversions ----------------------------------------------------------------------

- backward_op: assign_grad
  forward: assign
  formula: x_grad = out_grad

- backward_op: cast_grad
  forward: cast
  formula: x_grad = out_grad  # every gradient is given its input's dtype

- backward_op: conj_grad
  forward: conj
  formula: x_grad = conj(out_grad)

- backward_op: real_grad
  forward: real
  formula: x_grad = out_grad

- backward_op: imag_grad
  forward: imag
  formula: x_grad = out_grad * -1j if is_complex(x.dtype) else zeros_like(out_grad)

# ---- Selection -----------------------------------------------------------------------------------

- backward_op: where_grad
  forward: where
  formula: |
    x_grad = reduce_as(zero_unless(out_grad, condition), x)
    y_grad = reduce_as(zero_unless(out_grad, ~condition), y)

- backward_op: zero_unless_grad
  forward: zero_unless
  formula: x_grad = reduce_as(zero_unless(out_grad, mask), x)

- backward_op: maximum_grad
  forward: maximum
  formula: |
    shared = where(x == y, out_grad * 0.5, out_grad)
    x_grad = reduce_as(zero_unless(shared, ~(x < y)), x)
    y_grad = reduce_as(zero_unless(shared, ~(x > y)), y)

- backward_op: minimum_grad
  forward: minimum
  formula: |
    shared = where(x == y, out_grad * 0.5, out_grad)
    x_grad = reduce_as(zero_unless(shared, ~(x > y)), x)
    y_grad = reduce_as(zero_unless(shared, ~(x < y)), y)

- backward_op: fmax_grad
  forward: fmax
  formula: |
    from_x = (x >= y) | isnan(y)
    x_grad = reduce_as(zero_unless(out_grad, from_x), x)
    y_grad = reduce_as(zero_unless(out_grad, ~from_x), y)

- backward_op: fmin_grad
  forward: fmin
  formula: |
    from_x = (x <= y) | isnan(y)
    x_grad = reduce_as(zero_unless(out_grad, from_x), x)
    y_grad = reduce_as(zero_unless(out_grad, ~from_x), y)

- backward_op: clip_grad
  forward: clip
  formula: x_grad = zero_unless(out_grad, (x >= min) & (x <= max))

# ---- Signs and rounding --------------------------------------------------------------------------

- backward_op: abs_grad
  forward: abs
  formula: x_grad = out_grad * conj(sign(x))

- backward_op: sign_grad
  forward: sign
  formula: |
    # Only a complex sign moves with x: it turns, by the part of the change that is across it.
    x_grad = (
        zero_unless((out_grad - conj(square(sign(x)) * out_grad)) / (2 * abs(x) + (x == 0)), x != 0)
        if is_complex(x.dtype)
        else zeros_like(out_grad)
    )

- backward_op: copysign_grad
  forward: copysign
  formula: |
    x_grad = reduce_as(out_grad * sign(x) * sign(out), x)
    y_grad = zeros_like(y)

- backward_op: floor_grad
  forward: floor
  formula: x_grad = zeros_like(out_grad)

- backward_op: ceil_grad
  forward: ceil
  formula: x_grad = zeros_like(out_grad)

- backward_op: trunc_grad
  forward: trunc
  formula: input_grad = zeros_like(out_grad)

- backward_op: round_grad
  forward: round
  formula: x_grad = zeros_like(out_grad)

# ---- Powers, exponentials and logarithms ---------------------------------------------------------

- backward_op: square_grad
  forward: square
  formula: x_grad = out_grad * 2 * x

- backward_op: sqrt_grad
  forward: sqrt
  formula: x_grad = out_grad * 0.5 / out

- backward_op: rsqrt_grad
  forward: rsqrt
  formula: x_grad = out_grad * -0.5 * out * out * out

- backward_op: reciprocal_grad
  forward: reciprocal
  formula: x_grad = -out_grad * out * out

- backward_op: exp_grad
  forward: exp
  formula: x_grad = out_grad * out

- backward_op: expm1_grad
  forward: expm1
  formula: x_grad = out_grad * exp(x)

- backward_op: log_grad
  forward: log
  formula: x_grad = out_grad / x

- backward_op: log1p_grad
  forward: log1p
  formula: x_grad = out_grad / (1 + x)

- backward_op: log2_grad
  forward: log2
  formula: x_grad = out_grad * 1.4426950408889634 / x

- backward_op: log10_grad
  forward: log10
  formula: x_grad = out_grad * 0.4342944819032518 / x

- backward_op: logit_grad
  forward: logit
  formula: |
    inside = (x >= eps) & (x <= 1 - eps)
    x_grad = zero_unless(out_grad, inside) / where(inside, x * (1 - x), 1)

- backward_op: erf_grad
  forward: erf
  formula: x_grad = out_grad * 1.1283791670955126 * exp(-x * x)

# ---- Special functions ---------------------------------------------------------------------------

- backward_op: erfinv_grad
  forward: erfinv
  formula: x_grad = out_grad * 0.886226925452758 * exp(out * out)

- backward_op: gammaln_grad
  forward: gammaln
  formula: x_grad = out_grad * digamma(x)

- backward_op: lgamma_grad
  forward: lgamma
  formula: x_grad = out_grad * digamma(x)

- backward_op: digamma_grad
  forward: digamma
  formula: x_grad = out_grad * polygamma(x, 1)

- backward_op: polygamma_grad
  forward: polygamma
  formula: x_grad = out_grad * polygamma(x, n + 1)

# The derivative by the order has no closed form, and as in Paddle there is none.
- backward_op: gammainc_grad
  forward: gammainc
  formula: |
    log_power = (x - 1) * log(y + ((x == 1) & (y == 0)))
    y_grad = reduce_as(out_grad * exp(log_power - y - gammaln(x)), y)

- backward_op: gammaincc_grad
  forward: gammaincc
  formula: |
    log_power = (x - 1) * log(y + ((x == 1) & (y == 0)))
    y_grad = -reduce_as(out_grad * exp(log_power - y - gammaln(x)), y)

- backward_op: i0_grad
  forward: i0
  formula: x_grad = out_grad * i1(x)

# These two nearly cancel, so an output that was rounded to half precision will not do.
- backward_op: i0e_grad
  forward: i0e
  formula: x_grad = out_grad * (i1e(x) - sign(x) * i0e(x))

- backward_op: i1_grad
  forward: i1
  formula: x_grad = out_grad * (i0(x) - where(x == 0, 0.5, out / (x + (x == 0))))

- backward_op: i1e_grad
  forward: i1e
  formula: |
    value = i1e(x)
    x_grad = out_grad * (i0e(x) - sign(x) * value - where(x == 0, 0.5, value / (x + (x == 0))))

- backward_op: heaviside_grad
  forward: heaviside
  formula: |
    x_grad = zeros_like(x)
    y_grad = reduce_as(zero_unless(out_grad, x == 0), y)

# ---- Trigonometric and hyperbolic functions ------------------------------------------------------

- backward_op: sin_grad
  forward: sin
  formula: x_grad = out_grad * cos(x)

- backward_op: cos_grad
  forward: cos
  formula: x_grad = -out_grad * sin(x)

- backward_op: tan_grad
  forward: tan
  formula: x_grad = out_grad * (1 + out * out)

- backward_op: asin_grad
  forward: asin
  formula: x_grad = out_grad * rsqrt((1 - x) * (1 + x))

- backward_op: acos_grad
  forward: acos
  formula: x_grad = -out_grad * rsqrt((1 - x) * (1 + x))

- backward_op: atan_grad
  forward: atan
  formula: x_grad = out_grad / (1 + x * x)

- backward_op: atan2_grad
  forward: atan2
  formula: |
    squared = x * x + y * y
    scaled = out_grad / (squared + (squared == 0))
    x_grad = reduce_as(scaled * y, x)
    y_grad = -reduce_as(scaled * x, y)

- backward_op: hypot_grad
  forward: hypot
  formula: |
    length = out + (out == 0)
    x_grad = reduce_as(out_grad * (x / length), x)
    y_grad = reduce_as(out_grad * (y / length), y)

- backward_op: logaddexp_grad
  forward: logaddexp
  formula: |
    lead = zero_unless(x - y, ~(isinf(x) & (x == y)))
    x_grad = reduce_as(out_grad * sigmoid(lead), x)
    y_grad = reduce_as(out_grad * sigmoid(-lead), y)

- backward_op: ldexp_grad
  forward: ldexp
  formula: |
    x_grad = reduce_as(ldexp(out_grad, y), x)
    y_grad = reduce_as(out_grad * out * 0.6931471805599453, y)

- backward_op: frexp_grad
  forward: frexp
  formula: x_grad = ldexp(mantissa_grad, -exponent)

- backward_op: sinh_grad
  forward: sinh
  formula: x_grad = out_grad * cosh(x)

- backward_op: cosh_grad
  forward: cosh
  formula: x_grad = out_grad * sinh(x)

- backward_op: tanh_grad
  forward: tanh
  formula: x_grad = out_grad * (1 - out * out)

- backward_op: asinh_grad
  forward: asinh
  formula: x_grad = out_grad / cosh(out)

- backward_op: acosh_grad
  forward: acosh
  formula: x_grad = out_grad / sinh(out)

- backward_op: atanh_grad
  forward: atanh
  formula: x_grad = out_grad / ((1 - x) * (1 + x))

# ---- Activations ---------------------------------------------------------------------------------

- backward_op: relu_grad
  forward: relu
  formula: x_grad = zero_unless(out_grad, out > 0)

- backward_op: relu6_grad
  forward: relu6
  formula: x_grad = zero_unless(out_grad, (out > 0) & (out < 6))

- backward_op: leaky_relu_grad
  forward: leaky_relu
  formula: x_grad = where(x > 0, out_grad, out_grad * negative_slope)

- backward_op: prelu_grad
  forward: prelu
  formula: |
    slope = reshape(alpha, slope_shape(x.shape, data_format, mode))
    x_grad = where(x > 0, out_grad, out_grad * slope)
    alpha_grad = reshape_grad(alpha, reduce_as(out_grad * zero_unless(x, x < 0), slope))

- backward_op: thresholded_relu_grad
  forward: thresholded_relu
  formula: x_grad = zero_unless(out_grad, x > threshold)

- backward_op: sigmoid_grad
  forward: sigmoid
  args: (Tensor out, Tensor out_grad)
  output: Tensor(x_grad)
  infer_meta:
    func: UnchangedInferMeta
    param: [out]
    spmd_rule: {dims: "..., ... -> ...", linear: [out_grad]}
  kernel: {func: sigmoid_grad}
  torch: out_grad * out * (1 - out)
  backward: sigmoid_double_grad

- backward_op: sigmoid_double_grad
  forward: sigmoid_grad (Tensor out, Tensor grad_out) -> Tensor(grad_x)
  args: (Tensor out, Tensor grad_out, Tensor grad_x_grad)
  output: Tensor(out_grad), Tensor(grad_out_grad)
  infer_meta:
    func: GeneralBinaryGradInferMeta
    param: [out, grad_out]
    spmd_rule: {dims: "..., ..., ... -> ..., ...", linear: [grad_x_grad]}
  kernel: {func: sigmoid_double_grad}
  backward: sigmoid_triple_grad

- backward_op: sigmoid_triple_grad
  forward: sigmoid_double_grad (Tensor out, Tensor first, Tensor second)
    -> Tensor(by_out), Tensor(by_first)
  args: (Tensor out, Tensor first, Tensor second, Tensor by_out_grad, Tensor by_first_grad)
  output: Tensor(out_grad), Tensor(first_grad), Tensor(second_grad)
  formula: |
    bend = 1 - 2 * out
    out_grad = second * (by_first_grad * bend - 2 * by_out_grad * first)
    first_grad = by_out_grad * second * bend
    second_grad = by_out_grad * first * bend + sigmoid_grad(out, by_first_grad)

- backward_op: logsigmoid_grad
  forward: logsigmoid
  formula: x_grad = out_grad * sigmoid(-x)

- backward_op: silu_grad
  forward: silu
  formula: |
    gate = sigmoid(x)
    x_grad = out_grad * gate * (1 + x * (1 - gate))

- backward_op: swish_grad
  forward: swish
  formula: |
    gate = sigmoid(x)
    x_grad = out_grad * gate * (1 + x * (1 - gate))

- backward_op: swiglu_grad
  forward: swiglu
  formula: |
    parts = split_with_num(x, 2, -1) if y is None else [x, y]
    gate = sigmoid(parts[0])
    first = out_grad * parts[1] * gate * (1 + parts[0] * (1 - gate))
    second = out_grad * parts[0] * gate
    x_grad = concat([first, second], -1) if y is None else reduce_as(first, x)
    y_grad = None if y is None else reduce_as(second, y)

- backward_op: gelu_grad
  forward: gelu
  args: (Tensor x, Tensor out_grad, bool approximate)
  output: Tensor(x_grad)
  kernel: {func: gelu_grad}
  formula: |
    gate = (
        sigmoid(1.5957691216057308 * x * (1 + 0.044715 * x * x))
        if approximate
        else 0.5 + 0.5 * erf(0.7071067811865476 * x)
    )
    density = (
        1.5957691216057308 * (1 + 0.134145 * x * x) * gate * (1 - gate)
        if approximate
        else 0.3989422804014327 * exp(-0.5 * x * x)
    )
    x_grad = out_grad * (gate + x * density)
  torch: torch.ops.aten.gelu_backward(out_grad, x, approximate="tanh" if approximate else "none")

- backward_op: elu_grad
  forward: elu
  formula: x_grad = where(x > 0, out_grad, out_grad * alpha * exp(zero_unless(x, x <= 0)))

- backward_op: celu_grad
  forward: celu
  formula: x_grad = out_grad * exp(zero_unless(x, x <= 0) / alpha)

- backward_op: selu_grad
  forward: selu
  formula: x_grad = scale * where(x > 0, out_grad, out_grad * alpha * exp(zero_unless(x, x <= 0)))

- backward_op: softplus_grad
  forward: softplus
  formula: x_grad = where(x * beta > threshold, out_grad, out_grad * sigmoid(x * beta))

- backward_op: mish_grad
  forward: mish
  formula: |
    gate = tanh(softplus(x, 1.0, lambda_))
    x_grad = out_grad * (gate + x * (1 - gate * gate) * where(x > lambda_, 1, sigmoid(x)))

- backward_op: softsign_grad
  forward: softsign
  formula: x_grad = out_grad / square(1 + abs(x))

- backward_op: softshrink_grad
  forward: softshrink
  formula: x_grad = zero_unless(out_grad, abs(x) > threshold)

- backward_op: hardshrink_grad
  forward: hardshrink
  formula: x_grad = zero_unless(out_grad, abs(x) > threshold)

- backward_op: hardsigmoid_grad
  forward: hardsigmoid
  formula: x_grad = zero_unless(out_grad * slope, (out > 0) & (out < 1))

- backward_op: hardswish_grad
  forward: hardswish
  formula: x_grad = where(x >= 3, out_grad, zero_unless(out_grad * (x / 3 + 0.5), x > -3))

- backward_op: hardtanh_grad
  forward: hardtanh
  formula: x_grad = zero_unless(out_grad, (x > t_min) & (x < t_max))

- backward_op: stanh_grad
  forward: stanh
  formula: x_grad = out_grad * (scale_a * scale_b) * (1 - square(tanh(scale_a * x)))

- backward_op: tanh_shrink_grad
  forward: tanh_shrink
  formula: x_grad = out_grad * square(tanh(x))

# ---- Reductions ----------------------------------------------------------------------------------

- backward_op: sum_grad
  forward: sum
  formula: x_grad = expand_as(unsqueeze(out_grad, dropped_axes(x.ndim, axis, keepdim)), x)

- backward_op: mean_grad
  forward: mean
  formula: |
    share = scale(out_grad, mean_weight(x.shape, axis))
    x_grad = expand_as(unsqueeze(share, dropped_axes(x.ndim, axis, keepdim)), x)

- backward_op: mean_all_grad
  forward: mean_all
  formula: x_grad = expand_as(scale(out_grad, mean_weight(x.shape, [])), x)

- backward_op: reduce_as_grad
  forward: reduce_as
  formula: x_grad = expand_as(out_grad, x)

- backward_op: prod_grad
  forward: prod
  formula: |
    # The product of the elements before each one and of those after it needs no division by zero.
    # It is taken dim by dim, over the products along the longer dims, so shards stay in place.
    dims = shortest_first(x.shape, [] if reduce_all else axis)
    lanes = [
        prod(x, dims[at + 1 :], True, False) if dim != dims[-1] else x for at, dim in enumerate(dims)
    ]
    others = [
        cumprod(lane, dim, True, False) * cumprod(lane, dim, True, True)
        for lane, dim in zip(lanes, dims)
    ]
    spread = unsqueeze(out_grad, dropped_axes(x.ndim, [] if reduce_all else axis, keepdim))
    x_grad = multiplied(spread, others)

- backward_op: max_grad
  forward: max
  formula: |
    dropped = dropped_axes(x.ndim, axis, keepdim)
    chosen = (x == unsqueeze(out, dropped)) | isnan(x)
    ties = sum(chosen, axis, accumulator(x.dtype), True)
    x_grad = zero_unless(unsqueeze(out_grad, dropped) / ties, chosen)

- backward_op: min_grad
  forward: min
  formula: |
    dropped = dropped_axes(x.ndim, axis, keepdim)
    chosen = (x == unsqueeze(out, dropped)) | isnan(x)
    ties = sum(chosen, axis, accumulator(x.dtype), True)
    x_grad = zero_unless(unsqueeze(out_grad, dropped) / ties, chosen)

- backward_op: logsumexp_grad
  forward: logsumexp
  formula: |
    dropped = dropped_axes(x.ndim, [] if reduce_all else axis, keepdim)
    # out is rounded, so the shares are made to add up to 1. A row of -inf has none.
    shares = exp(x - unsqueeze(zero_unless(out, out != float("-inf")), dropped))
    total = sum(shares, [] if reduce_all else axis, None, True) + 0.0
    x_grad = unsqueeze(out_grad, dropped) / (total + (total == 0)) * shares

- backward_op: p_norm_grad
  forward: p_norm
  formula: |
    dims = [] if asvector else [axis]
    dropped = dropped_axes(x.ndim, dims, keepdim)
    norm = unsqueeze(out + (out == 0), dropped)
    slope = (
        zeros_like(x) if porder == 0
        else sign(x) if porder == 1
        else x / norm if porder == 2
        else zero_unless(sign(x), abs(x) == norm) if is_infinite(porder)
        else sign(x) * pow(where(x == 0, norm, abs(x)) / norm, porder - 1)
    )
    spread = unsqueeze(out_grad, dropped)
    ties = maximum(sum(abs(slope), dims, None, True), 1) if is_infinite(porder) else 1
    x_grad = spread / ties * conj(slope)

- backward_op: frobenius_norm_grad
  forward: frobenius_norm
  formula: |
    dropped = dropped_axes(x.ndim, [] if reduce_all else axis, keep_dim)
    x_grad = unsqueeze(out_grad, dropped) * (conj(x) / unsqueeze(out + (out == 0), dropped))

- backward_op: squared_l2_norm_grad
  forward: squared_l2_norm
  formula: x_grad = reshape(out_grad, []) * 2 * x

# ---- Shapes --------------------------------------------------------------------------------------

- backward_op: reshape_grad
  description: The elements of out_grad in the shape of x.
  forward: reshape
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  infer_meta:
    func: GradSameWithXInferMeta
    spmd_rule: {func: ReshapeGradInferSpmd, linear: [out_grad]}
    local_shape: x_grad
  kernel: {func: reshape_grad}
  view: (out_grad -> x_grad)
  torch: out_grad.reshape(x.shape)
  backward: reshape_double_grad

- backward_op: reshape_double_grad
  forward: reshape_grad (Tensor x, Tensor grad_out) -> Tensor(grad_x)
  args: (Tensor grad_out, Tensor grad_x_grad)
  output: Tensor(grad_out_grad)
  no_need_buffer: grad_out
  invoke: reshape_grad(grad_out, grad_x_grad)

- backward_op: flatten_grad
  forward: flatten
  formula: x_grad = reshape_grad(x, out_grad)

- backward_op: squeeze_grad
  forward: squeeze
  formula: x_grad = reshape_grad(x, out_grad)

- backward_op: unsqueeze_grad
  forward: unsqueeze
  formula: x_grad = reshape_grad(x, out_grad)

- backward_op: transpose_grad
  forward: transpose
  formula: x_grad = transpose(out_grad, inverse_permutation(perm))

- backward_op: expand_grad
  forward: expand
  formula: x_grad = reduce_as(out_grad, x)

- backward_op: expand_as_grad
  forward: expand_as
  formula: x_grad = reduce_as(out_grad, x)

- backward_op: tile_grad
  forward: tile
  args: (Tensor x, Tensor out_grad, IntArray repeat_times)
  output: Tensor(x_grad)
  no_need_buffer: x
  composite: tile_grad(x, out_grad, repeat_times, x_grad)

- backward_op: flip_grad
  forward: flip
  formula: x_grad = flip(out_grad, axis)

- backward_op: tril_grad
  forward: tril
  formula: x_grad = tril(out_grad, diagonal)

- backward_op: triu_grad
  forward: triu
  formula: x_grad = triu(out_grad, diagonal)

# ---- Joining and splitting -----------------------------------------------------------------------

- backward_op: concat_grad
  forward: concat
  no_need_buffer: x
  formula: x_grad = split(out_grad, [part.shape[axis] for part in x], axis)

- backward_op: stack_grad
  forward: stack
  formula: x_grad = unbind(out_grad, axis)

- backward_op: split_grad
  forward: split
  formula: x_grad = concat(out_grad, axis)

- backward_op: split_with_num_grad
  forward: split_with_num
  formula: x_grad = concat(out_grad, axis)

- backward_op: unbind_grad
  forward: unbind
  formula: input_grad = stack(out_grad, axis)

- backward_op: unstack_grad
  forward: unstack
  formula: x_grad = stack(out_grad, axis)

# ---- Slices --------------------------------------------------------------------------------------

- backward_op: slice_grad
  forward: slice
  formula: |
    restored = unsqueeze(out_grad, dropped_axes(input.ndim, decrease_axis, False))
    input_grad = strided_slice_grad(input, restored, axes, starts, ends, [1 for _ in axes])

- backward_op: strided_slice_grad
  description: Zeros in the shape of x, with out_grad in the slice.
  forward: strided_slice
  args: (Tensor x, Tensor out_grad, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output: Tensor(x_grad)
  no_need_buffer: x
  infer_meta:
    func: GeneralUnaryGradInferMeta
    param: [x]
    spmd_rule: {func: masked_strided_slice_grad_rule, linear: [out_grad]}
  kernel: {func: strided_slice_grad}
  backward: strided_slice_double_grad

- backward_op: strided_slice_double_grad
  forward: strided_slice_grad (Tensor x, Tensor grad_out, int[] axes, IntArray starts,
    IntArray ends, IntArray strides) -> Tensor(grad_x)
  args: (Tensor grad_x_grad, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output: Tensor(grad_out_grad)
  invoke: strided_slice(grad_x_grad, axes, starts, ends, strides)

- backward_op: set_value_with_tensor_grad
  forward: set_value_with_tensor
  formula: |
    x_grad = set_value_with_tensor(
        out_grad, zeros([], out_grad.dtype), starts, ends, steps, axes, decrease_axes, none_axes
    )
    written = assigned_shape(
        out_grad.shape, values.ndim, starts, ends, steps, axes, decrease_axes, none_axes
    )
    part = reshape(strided_slice(out_grad, axes, starts, ends, steps), written)
    values_grad = reduce_as(part, values)

- backward_op: set_value_grad
  forward: set_value
  formula: x_grad = set_value(out_grad, starts, ends, steps, axes, decrease_axes, none_axes, [], [0])

# ---- Matrix products -----------------------------------------------------------------------------

- backward_op: matmul_grad
  forward: matmul
  formula: |
    # A vector counts as a matrix of one row on the left, and of one column on the right.
    left = unsqueeze(x, [0]) if x.ndim == 1 else x
    right = unsqueeze(y, [1]) if y.ndim == 1 else y
    columns = unsqueeze(out_grad, [-1]) if y.ndim == 1 else out_grad
    grad = unsqueeze(columns, [-2]) if x.ndim == 1 else columns
    flip_x = transpose_x and x.ndim > 1
    flip_y = transpose_y and y.ndim > 1
    left_grad = (
        matmul(right, grad, flip_y, True) if flip_x else matmul(grad, right, False, not flip_y)
    )
    right_grad = (
        (sum_outer(grad, left) if flip_y else sum_outer(left, grad)) if y.ndim <= 2 and not flip_x
        else matmul(grad, left, True, flip_x) if flip_y
        else matmul(left, grad, not flip_x, False)
    )
    x_grad = left_grad if left_grad.shape == x.shape else reduce_as(left_grad, x)
    y_grad = (
        right_grad if right_grad.shape == y.shape
        else reduce_as(sum(right_grad, [-1]) if y.ndim == 1 else right_grad, y)
    )

- backward_op: affine_grad
  forward: affine
  formula: |
    x_grad = matmul(out_grad, weight, False, True)
    weight_grad = sum_outer(x, out_grad)
    bias_grad = reduce_as(out_grad, bias)

- backward_op: bmm_grad
  forward: bmm
  formula: |
    x_grad = matmul(out_grad, y, False, True)
    y_grad = matmul(x, out_grad, True, False)

- backward_op: sum_outer_grad
  forward: sum_outer
  formula: |
    x_grad = matmul(y, out_grad, False, True)
    y_grad = matmul(x, out_grad)

# ---- Softmax, cross entropy, embeddings and layer norms ------------------------------------------

- backward_op: softmax_grad
  forward: softmax
  args: (Tensor out, Tensor out_grad, int axis)
  output: Tensor(x_grad)
  infer_meta: {func: UnchangedInferMeta, param: [out]}
  kernel: {func: softmax_grad}
  formula: x_grad = out * (out_grad - sum(out_grad * out, [axis], None, True))
  torch: out * (out_grad - (out * out_grad).sum(axis, keepdim=True))

- backward_op: log_softmax_grad
  forward: log_softmax
  formula: x_grad = out_grad - exp(out) * sum(out_grad, [axis], None, True)

- backward_op: cross_entropy_with_softmax_grad
  forward: cross_entropy_with_softmax
  args: (Tensor label, Tensor softmax, Tensor softmax_grad, Tensor loss_grad, bool soft_label,
    bool use_softmax, int ignore_index, int axis)
  output: Tensor(input_grad)
  optional: softmax_grad
  infer_meta: {func: UnchangedInferMeta, param: [softmax]}
  kernel: {func: cross_entropy_with_softmax_grad}
  formula: |
    used = label != 0 if soft_label else label_mask(label, softmax, ignore_index, axis)
    pull = (
        loss_grad * label if soft_label
        else None if use_softmax
        else zero_unless(loss_grad, used)
    )
    total = (
        None if not use_softmax
        else sum(pull, [axis], None, True) if soft_label
        else zero_unless(loss_grad, label != ignore_index)
    )
    from_loss = (
        -pull / where(used, softmax, 1) if not use_softmax
        else softmax * total - pull if soft_label
        else (softmax - cast(used, softmax.dtype)) * total
    )
    from_softmax = (
        softmax * (softmax_grad - sum(softmax_grad * softmax, [axis], None, True))
        if use_softmax and softmax_grad is not None
        else softmax_grad
    )
    input_grad = from_loss if softmax_grad is None else from_loss + from_softmax

- backward_op: embedding_grad
  description: Zeros in the shape of weight, with the rows of out_grad added where x says.
  forward: embedding
  args: (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx)
  output: Tensor(weight_grad)
  no_need_buffer: weight
  no_gradient: x
  infer_meta:
    func: UnchangedInferMeta
    param: [weight]
    spmd_rule: {func: EmbeddingGradInferSpmd, linear: [out_grad]}
  kernel: {func: embedding_grad}
  torch: |
    ids = x.reshape(-1).long()
    rows = out_grad.reshape(-1, weight.shape[1])
    rows = rows if padding_idx == -1 else rows * (ids != padding_idx % len(weight)).unsqueeze(-1)
    rows.new_zeros(weight.shape).index_add(0, ids, rows)
  backward: embedding_double_grad

- backward_op: embedding_double_grad
  forward: embedding_grad (Tensor x, Tensor weight, Tensor grad_out, int64_t padding_idx)
    -> Tensor(grad_weight)
  args: (Tensor x, Tensor grad_weight_grad, int64_t padding_idx)
  output: Tensor(grad_out_grad)
  invoke: embedding(x, grad_weight_grad, padding_idx)

- backward_op: layer_norm_grad
  forward: layer_norm
  args: (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, Tensor out_grad,
    float epsilon, int begin_norm_axis)
  output: Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  optional: scale, bias
  no_need_buffer: bias
  kernel: {func: layer_norm_grad}
  formula: |
    dims = trailing_axes(x.ndim, begin_norm_axis)
    row = x.shape[begin_norm_axis:]
    centered = x - mean(x, dims, True)
    inverse = rsqrt(mean(square(centered), dims, True) + epsilon)
    unit = centered * inverse
    weight = None if scale is None else reshape(scale, row)
    grad = out_grad if scale is None else out_grad * weight
    x_grad = inverse * (grad - mean(grad, dims, True) - unit * mean(grad * unit, dims, True))
    scale_grad = None if scale is None else reshape_grad(scale, reduce_as(out_grad * unit, weight))
    leading = list(range(x.ndim - len(dims)))
    bias_grad = (
        None if bias is None
        else reshape_grad(bias, sum(out_grad, leading) if len(leading) > 0 else out_grad)
    )

- backward_op: rms_norm_grad
  forward: rms_norm
  args: (Tensor x, Tensor scale, Tensor out_grad, float epsilon)
  output: Tensor(x_grad), Tensor(scale_grad)
  optional: scale
  kernel: {func: rms_norm_grad}
  formula: |
    inverse = rsqrt(mean(square(x), [-1], True) + epsilon)
    unit = x * inverse
    grad = out_grad if scale is None else out_grad * scale
    x_grad = inverse * (grad - unit * mean(grad * unit, [-1], True))
    scale_grad = None if scale is None else reduce_as(out_grad * unit, scale)

# ---- Attention -----------------------------------------------------------------------------------

# The formula holds the scores, and serves only higher orders.
- backward_op: blocked_attention_grad
  forward: blocked_attention
  args: (Tensor q, Tensor k, Tensor v, Tensor mask, Tensor hidden_rows, Tensor seed, Tensor lse,
    Tensor out_grad, Tensor lse_grad, float scale, bool causal, int64_t diagonal, float dropout_p)
  output: Tensor(q_grad), Tensor(k_grad), Tensor(v_grad), Tensor(mask_grad)
  optional: mask, hidden_rows, seed, lse_grad, mask_grad
  infer_meta: {func: blocked_attention_grad_infer_meta, param: [q, k, v, mask]}
  kernel: {func: blocked_attention_grad}
  flops: 2 * score_count(q.shape, k.shape, causal) * (3 * q.shape[3] + 2 * v.shape[3])
  formula: |
    group = group_size(q.shape, k.shape)
    swap = [0, 2, 1, 3]
    weights = attention_weights(q, k, mask, hidden_rows, scale, causal, diagonal)
    kept = (
        dropout(weights, seed, dropout_p, False, "upscale_in_train", 0, False) if dropout_p > 0
        else weights
    )
    grad = transpose(out_grad, swap)
    pull = kept * matmul(grad, transpose(repeat_interleave(v, group, 2), [0, 2, 3, 1]))
    mean = sum(pull, [3], None, True)
    scores_grad = pull - weights * (mean if lse_grad is None else mean - unsqueeze(lse_grad, [3]))
    keys = transpose(repeat_interleave(k, group, 2), swap)
    q_grad = transpose(matmul(scores_grad, keys), swap) * scale
    by_query_head = transpose(matmul(scores_grad, transpose(q, swap), True), swap)
    k_grad = sum(reshape(by_query_head, [*k.shape[:3], group, k.shape[3]]), [3]) * scale
    spread = transpose(matmul(kept, grad, True), swap)
    v_grad = sum(reshape(spread, [*v.shape[:3], group, v.shape[3]]), [3])
    mask_grad = reduce_as(scores_grad, mask) if mask is not None and is_float(mask.dtype) else None

- backward_op: rotary_embedding_grad
  forward: rotary_embedding
  formula: |
    x_grad = rotary_embedding(
        out_grad, sin, cos, position_ids, adjacent, time_major, base, not transposed
    )

# ---- Constants and random numbers ----------------------------------------------------------------

- backward_op: fill_grad
  forward: fill
  formula: x_grad = zeros_like(out_grad)

- backward_op: uniform_inplace_grad
  forward: uniform_inplace
  formula: x_grad = zeros_like(out_grad)

- backward_op: gaussian_inplace_grad
  forward: gaussian_inplace
  formula: x_grad = zeros_like(out_grad)

- backward_op: dropout_grad
  forward: dropout
  formula: x_grad = scale(zero_unless(out_grad, mask), dropout_factor(p, is_test, mode))


# ---- Draws whose parameters are tensors ----------------------------------------------------------

- backward_op: poisson_grad
  forward: poisson
  formula: x_grad = zeros_like(out_grad)

- backward_op: exponential__grad
  forward: exponential_
  formula: x_grad = zeros_like(out_grad)

# For a one-hot result this is zero.
- backward_op: gumbel_softmax_grad
  forward: gumbel_softmax
  formula: x_grad = out * (out_grad - sum(out * out_grad, [axis], None, True)) / temperature

- backward_op: rrelu_grad
  forward: rrelu
  formula: x_grad = out_grad * noise

# ---- Filling, picking and reinterpreting ---------------------------------------------------------

- backward_op: fill_diagonal_grad
  forward: fill_diagonal
  formula: x_grad = fill_diagonal(out_grad, 0.0, offset, wrap)

- backward_op: fill_diagonal_tensor_grad
  forward: fill_diagonal_tensor
  formula: |
    on_diagonal = diagonal(out_grad, offset, dim1, dim2)
    x_grad = fill_diagonal_tensor(out_grad, zeros_like(on_diagonal), offset, dim1, dim2)
    y_grad = reshape(on_diagonal, y.shape)

- backward_op: multiplex_grad
  forward: multiplex
  formula: |
    chosen = reshape(index, [index.shape[0], *[1 for _ in out_grad.shape[1:]]])
    inputs_grad = [zero_unless(out_grad, chosen == number) for number in range(len(inputs))]

- backward_op: increment_grad
  forward: increment
  formula: x_grad = out_grad

- backward_op: strided_view_grad
  forward: strided_view
  args: (Tensor x, Tensor out_grad, int64_t[] dims, int64_t[] stride, int64_t start)
  output: Tensor(x_grad)
  no_need_buffer: x
  kernel: {func: strided_view_grad}
  backward: strided_view_double_grad

- backward_op: strided_view_double_grad
  forward: strided_view_grad
  formula: out_grad_grad = strided_view(x_grad_grad, dims, stride, start)

- backward_op: tensor_unfold_grad
  forward: tensor_unfold
  args: (Tensor input, Tensor out_grad, int64_t axis, int64_t size, int64_t step)
  output: Tensor(input_grad)
  no_need_buffer: input
  infer_meta: {func: UnchangedInferMeta, param: [input], spmd_rule: windows_grad_rule}
  kernel: {func: windows_grad}
  backward: tensor_unfold_double_grad

- backward_op: tensor_unfold_double_grad
  forward: tensor_unfold_grad
  formula: out_grad_grad = tensor_unfold(input_grad_grad, axis, size, step)

# As in Paddle, the gradient's bytes are viewed back. That is the derivative between complex numbers
# and their parts, which is not holomorphic, so the formula undoes the usual conjugations.
- backward_op: view_dtype_grad
  forward: view_dtype
  formula: input_grad = conj(view_dtype(conj(out_grad), input.dtype))

# ---- Reading at given positions ------------------------------------------------------------------
# The gradient scatters, and its own gradient reads again.

- backward_op: gather_grad
  forward: gather
  args: (Tensor x, Tensor index, Tensor out_grad, Scalar axis)
  output: Tensor(x_grad)
  no_need_buffer: x
  no_gradient: index
  infer_meta: {func: UnchangedInferMeta, param: [x], spmd_rule: masked_gather_grad_rule}
  kernel: {func: gather_grad}
  torch: |
    rows = out_grad if index.ndim else out_grad.unsqueeze(axis)
    rows.new_zeros(x.shape).index_add(axis, (index % x.shape[axis]).reshape(-1), rows)
  backward: gather_double_grad

- backward_op: gather_double_grad
  forward: gather_grad
  formula: out_grad_grad = gather(x_grad_grad, index, axis)

- backward_op: index_select_grad
  forward: index_select
  formula: x_grad = gather_grad(x, index, out_grad, axis)

- backward_op: gather_nd_grad
  forward: gather_nd
  args: (Tensor x, Tensor index, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  no_gradient: index
  infer_meta: {func: UnchangedInferMeta, param: [x], spmd_rule: masked_gather_nd_grad_rule}
  kernel: {func: gather_nd_grad}
  torch: out_grad.new_zeros(x.shape).index_put(index.long().unbind(-1), out_grad, True)
  backward: gather_nd_double_grad

- backward_op: gather_nd_double_grad
  forward: gather_nd_grad
  formula: out_grad_grad = gather_nd(x_grad_grad, index)

- backward_op: take_along_axis_grad
  forward: take_along_axis
  args: (Tensor arr, Tensor indices, Tensor out_grad, int axis)
  output: Tensor(arr_grad)
  no_need_buffer: arr
  no_gradient: indices
  infer_meta: {func: UnchangedInferMeta, param: [arr], spmd_rule: masked_along_axis_grad_rule}
  kernel: {func: take_along_axis_grad}
  torch: |
    at = (indices.long() % arr.shape[axis]).expand(out_grad.shape)
    shape = [arr.shape[dim] if dim == axis % arr.ndim else n for dim, n in enumerate(at.shape)]
    out_grad.new_zeros(shape).scatter_add(axis, at, out_grad).sum_to_size(arr.shape)
  backward: take_along_axis_double_grad

- backward_op: take_along_axis_double_grad
  forward: take_along_axis_grad
  formula: out_grad_grad = take_along_axis(arr_grad_grad, indices, axis)

- backward_op: index_sample_grad
  forward: index_sample
  formula: x_grad = take_along_axis_grad(x, index, out_grad, 1)

- backward_op: masked_select_grad
  forward: masked_select
  args: (Tensor x, Tensor mask, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  no_gradient: mask
  kernel: {func: masked_select_grad}
  backward: masked_select_double_grad

- backward_op: masked_select_double_grad
  forward: masked_select_grad
  formula: out_grad_grad = masked_select(x_grad_grad, mask)

- backward_op: bincount_grad
  forward: bincount
  formula: weights_grad = gather(out_grad, x, 0)

# ---- Writing at given positions ------------------------------------------------------------------

- backward_op: index_add_grad
  forward: index_add
  formula: |
    x_grad = out_grad
    add_value_grad = gather(out_grad, index, axis)

- backward_op: index_put_grad
  forward: index_put
  args: (Tensor x, Tensor[] indices, Tensor value, Tensor out_grad, bool accumulate)
  output: Tensor(x_grad), Tensor(value_grad)
  no_need_buffer: x, value
  no_gradient: indices
  kernel: {func: index_put_grad}
  backward: index_put_double_grad

- backward_op: index_put_double_grad
  forward: index_put_grad
  formula: out_grad_grad = index_put(x_grad_grad, indices, value_grad_grad, accumulate)

- backward_op: scatter_grad
  forward: scatter
  args: (Tensor index, Tensor updates, Tensor out_grad, bool overwrite)
  output: Tensor(x_grad), Tensor(updates_grad)
  no_need_buffer: updates
  no_gradient: index
  infer_meta: {func: ScatterGradInferMeta}
  kernel: {func: scatter_grad}
  backward: scatter_double_grad

- backward_op: scatter_double_grad
  forward: scatter_grad
  formula: out_grad_grad = scatter(x_grad_grad, index, updates_grad_grad, overwrite)

- backward_op: scatter_nd_add_grad
  forward: scatter_nd_add
  formula: |
    x_grad = out_grad
    updates_grad = gather_nd(out_grad, index)

- backward_op: put_along_axis_grad
  forward: put_along_axis
  formula: |
    assigns = reduce == "assign"
    selects = reduce == "amax" or reduce == "amin"
    shares = selects or reduce == "mean"
    mul = reduce == "mul" or reduce == "multiply"
    puts = expand_as(values, take_along_axis(out_grad, indices, axis))
    all_puts = ones_like(puts, "bool")
    kept = (
        ones_like(arr, "bool") if include_self and not assigns
        else put_along_axis(ones_like(arr, "bool"), indices, ~all_puts, axis)
    )

    # Which of arr's own elements, and which puts, reach the result: the last, the best, or all.
    turn = cumsum(all_puts, axis) if assigns else None
    last = put_along_axis(zeros_like(arr, "int64"), indices, turn, axis) if assigns else None
    best = put_along_axis(arr, indices, values, axis, reduce, include_self) if selects else None
    own_counts = kept & (arr == best) if selects else kept
    put_counts = (
        take_along_axis(last, indices, axis) == turn if assigns
        else take_along_axis(best, indices, axis) == puts if selects
        else all_puts
    )

    # A factor's slope is the product of the others. To divide safely, zeros are tallied apart.
    own_zero = kept & (arr == 0) if mul else None
    own_factor = where(kept & ~own_zero, arr, 1) if mul else None
    put_factor = where(puts == 0, 1, puts) if mul else None
    own_nil = where(own_zero, arr, 0) if mul else None
    put_nil = where(puts == 0, puts, 0) if mul else None
    nils = put_along_axis(own_nil, indices, put_nil, axis, "add") if mul else None
    tally = put_along_axis(
        cast(own_zero if mul else own_counts, "int64"),
        indices, puts == 0 if mul else put_counts, axis, "add",
    ) if mul or shares else None
    own_rest = tally - own_zero if mul else None
    put_rest = take_along_axis(tally, indices, axis) - (puts == 0) if mul else None
    own_slope = ((own_rest == 0) + (own_rest == 1) * (nils - own_nil)) / own_factor if mul else None
    put_slope = (
        (put_rest == 0) + (put_rest == 1) * (take_along_axis(nils, indices, axis) - put_nil)
    ) / put_factor if mul else None

    spread = (
        out_grad * put_along_axis(own_factor, indices, put_factor, axis, "mul") if mul
        else out_grad / maximum(tally, 1) if shares
        else out_grad
    )
    picked = take_along_axis(spread, indices, axis)
    arr_grad = where(own_counts, spread * own_slope if mul else spread, 0)
    values_grad = reduce_as(where(put_counts, picked * put_slope if mul else picked, 0), values)

# ---- Sorting -------------------------------------------------------------------------------------

- backward_op: argsort_grad
  forward: argsort
  formula: x_grad = take_along_axis_grad(x, indices, out_grad, axis)

- backward_op: topk_grad
  forward: topk
  formula: x_grad = take_along_axis_grad(x, indices, out_grad, axis)

- backward_op: kthvalue_grad
  forward: kthvalue
  formula: |
    dims = [] if keepdim or x.ndim == 0 else [axis]
    x_grad = take_along_axis_grad(x, unsqueeze(indices, dims), unsqueeze(out_grad, dims), axis)

# ---- Statistics and norms ------------------------------------------------------------------------

- backward_op: mode_grad
  forward: mode
  formula: |
    dims = [] if keepdim or x.ndim == 0 else [axis]
    x_grad = take_along_axis_grad(x, unsqueeze(indices, dims), unsqueeze(out_grad, dims), axis)

- backward_op: nanmedian_grad
  forward: nanmedian
  formula: |
    dropped = dropped_axes(x.ndim, axis, keepdim)
    lane = lane_shape(x.shape, axis)
    places = reshape(cumsum(ones(lane, "int64"), 0, True, True), lane)
    spread = unsqueeze(out_grad, dropped)
    middles = [medians] if mode == "min" else unbind(medians, -1)
    shares = [zero_unless(spread, places == unsqueeze(middle, dropped)) for middle in middles]
    x_grad = add_n(shares) / len(middles)

# ---- Scans ---------------------------------------------------------------------------------------
# linear_scan carries a gradient back without dividing, so zeros need no care.

- backward_op: cumsum_grad
  forward: cumsum
  formula: |
    sums = cumsum(out_grad, 0 if flatten else axis, False, exclusive, not reverse)
    x_grad = reshape(sums, x.shape) if flatten else sums

- backward_op: cumprod_grad
  forward: cumprod
  formula: |
    later = linear_scan(x, out_grad if exclusive else out_grad * x, dim, not reverse)
    x_grad = cumprod(x, dim, True, reverse) * (later if exclusive else later + out_grad)

- backward_op: logcumsumexp_grad
  forward: logcumsumexp
  formula: |
    lanes = reshape(x, [x.size]) if flatten else x
    dim = 0 if flatten else axis
    reuses = not exclusive and x.dtype == accumulator(x.dtype)  # a half-precision out is too coarse
    totals = out if reuses else logcumsumexp(lanes, dim, False, False, reverse)
    share = exp(where(lanes == float("-inf"), lanes, lanes - totals))
    rest = 1 - share
    later = linear_scan(rest, out_grad if exclusive else out_grad * rest, dim, not reverse)
    slopes = share * (later if exclusive else later + out_grad)
    x_grad = reshape(slopes, x.shape) if flatten else slopes

- backward_op: cummax_grad
  forward: cummax
  formula: x_grad = take_along_axis_grad(x, indices, out_grad, axis)

- backward_op: cummin_grad
  forward: cummin
  formula: x_grad = take_along_axis_grad(x, indices, out_grad, axis)

- backward_op: linear_scan_grad
  forward: linear_scan
  formula: |
    term_grad = linear_scan(factor, out_grad, axis, not reverse)
    factor_grad = term_grad * out

# ---- Other products ------------------------------------------------------------------------------

- backward_op: addmm_grad
  forward: addmm
  formula: |
    input_grad = reduce_as(out_grad, input) * beta
    x_grad = matmul(out_grad, y, False, True) * alpha
    y_grad = matmul(x, out_grad, True, False) * alpha

- backward_op: dot_grad
  forward: dot
  formula: |
    spread = unsqueeze(out_grad, [-1])
    x_grad = spread * y
    y_grad = spread * x

- backward_op: mv_grad
  forward: mv
  formula: |
    x_grad = unsqueeze(out_grad, [1]) * vec
    vec_grad = matmul(out_grad, x)

- backward_op: multi_dot_grad
  forward: multi_dot
  formula: |
    first = x[0].ndim == 1
    last = x[-1].ndim == 1
    turned = [
        transpose(matrix, [1, 0]) if matrix.ndim == 2 else unsqueeze(matrix, [1 if i == 0 else 0])
        for i, matrix in enumerate(x)
    ]
    middle = unsqueeze(out_grad, [0] * first + [1] * last)
    x_grad = [
        reshape(multi_dot([*turned[:i][::-1], middle, *turned[i + 1 :][::-1]]), matrix.shape)
        for i, matrix in enumerate(x)
    ]

- backward_op: einsum_grad
  forward: einsum
  formula: |
    plans = einsum_adjoints(equation, [operand.shape for operand in x])
    extras = [
        [*([ones_like(x[i])] if plan[1] else []), *[eye(n, n, out_grad.dtype) for n in plan[2]]]
        for i, plan in enumerate(plans)
    ]
    x_grad = [
        reduce_as(einsum([out_grad, *x[:i], *x[i + 1 :], *extras[i]], plan[0]), x[i])
        for i, plan in enumerate(plans)
    ]

- backward_op: kron_grad
  forward: kron
  formula: |
    shapes = kron_blocks(x.shape, y.shape)
    blocks = reshape(out_grad, shapes[2])
    x_grad = reshape(sum(blocks * reshape(y, shapes[1]), list(range(1, blocks.ndim, 2))), x.shape)
    y_grad = reshape(sum(blocks * reshape(x, shapes[0]), list(range(0, blocks.ndim, 2))), y.shape)

- backward_op: cross_grad
  forward: cross
  formula: |
    x_grad = cross(y, out_grad, axis)
    y_grad = cross(out_grad, x, axis)

- backward_op: dist_grad
  forward: dist
  formula: |
    gaps = x - y
    norm = where(out == 0, 1, out)
    extreme = p == float("inf") or p == float("-inf")
    # out may have been rounded to half precision, and then equals none of the gaps.
    ties = abs(gaps) == (max(abs(gaps)) if p > 0 else min(abs(gaps))) if extreme else None
    slopes = (
        zeros_like(gaps) if p == 0
        else gaps / norm if p == 2
        else sign(gaps) * ties / maximum(sum(ties), 1) if extreme
        else sign(gaps) * pow(where((gaps == 0) | (out == 0), 1, abs(gaps) / norm), p - 1)
    )
    spread = slopes * where(out == 0, 0, out_grad)
    x_grad = reduce_as(spread, x)
    y_grad = -reduce_as(spread, y)

# ---- Diagonals -----------------------------------------------------------------------------------

- backward_op: diagonal_grad
  forward: diagonal
  args: (Tensor x, Tensor out_grad, int offset, int axis1, int axis2)
  output: Tensor(x_grad)
  no_need_buffer: x
  infer_meta: {func: UnchangedInferMeta, param: [x], spmd_rule: diagonal_grad_rule}
  kernel: {func: diagonal_grad}
  torch: |
    torch.diagonal_scatter(torch.zeros_like(x, dtype=out_grad.dtype), out_grad, offset, axis1, axis2)
  backward: diagonal_double_grad

- backward_op: diagonal_double_grad
  forward: diagonal_grad
  formula: out_grad_grad = diagonal(x_grad_grad, offset, axis1, axis2)

- backward_op: trace_grad
  forward: trace
  args: (Tensor x, Tensor out_grad, int offset, int axis1, int axis2)
  output: Tensor(x_grad)
  no_need_buffer: x
  kernel: {func: trace_grad}
  backward: trace_double_grad

- backward_op: trace_double_grad
  forward: trace_grad
  formula: out_grad_grad = trace(x_grad_grad, offset, axis1, axis2)

- backward_op: diag_grad
  forward: diag
  formula: |
    x_grad = (
        diagonal_grad(x, out_grad, offset, 0, 1) if x.ndim == 2
        else reshape(diagonal(out_grad, offset), x.shape)
    )

- backward_op: diag_embed_grad
  forward: diag_embed
  formula: input_grad = diagonal(out_grad, offset, dim1, dim2)

# ---- Batches of square matrices ------------------------------------------------------------------

# The kernel also serves singular matrices. Higher orders need the inverse, and raise for those.
- backward_op: det_grad
  forward: det
  args: (Tensor x, Tensor out, Tensor out_grad)
  output: Tensor(x_grad)
  kernel: {func: determinant_grad}
  formula: |
    x_grad = unsqueeze(out_grad * out, [-1, -1]) * inverse(transpose(x, last_two_swapped(x.ndim)))

- backward_op: inverse_grad
  forward: inverse
  formula: x_grad = -matmul(matmul(out, out_grad, True, False), out, False, True)

# The top right block of [[A, G], [0, A]] to the power n is the derivative of A ** n along G.
- backward_op: matrix_power_grad
  forward: matrix_power
  formula: |
    size = x.shape[-1]
    turned = transpose(x, last_two_swapped(x.ndim))
    blocks = concat([concat([turned, out_grad], -1), concat([zeros_like(x), turned], -1)], -2)
    x_grad = slice(matrix_power(blocks, n), [-2, -1], [0, size], [size, 2 * size], [], [])

- backward_op: solve_grad
  forward: solve
  formula: |
    column = [-1] if solves_vectors(x.shape, y.shape) else []
    pulled = solve(transpose(x, last_two_swapped(x.ndim)), unsqueeze(out_grad, column))
    x_grad = -reduce_as(matmul(pulled, unsqueeze(out, column), False, True), x)
    y_grad = reduce_as(squeeze(pulled, column) if column else pulled, y)

- backward_op: triangular_solve_grad
  forward: triangular_solve
  formula: |
    pulled = triangular_solve(x, out_grad, upper, not transpose, unitriangular)
    outer = matmul(out, pulled, False, True) if transpose else matmul(pulled, out, False, True)
    slopes = -reduce_as(outer, x)
    x_grad = triu(slopes, int(unitriangular)) if upper else tril(slopes, -int(unitriangular))
    y_grad = reduce_as(pulled, y)

# The input is taken to be symmetric, and so is its gradient.
- backward_op: cholesky_grad
  forward: cholesky
  formula: |
    swap = last_two_swapped(out.ndim)
    lower = transpose(out, swap) if upper else out
    inner = matmul(lower, out_grad, True, upper)
    middle = (tril(inner, 0) + conj(transpose(tril(inner, -1), swap))) * 0.5
    half = triangular_solve(lower, middle, False, True)
    turned = triangular_solve(conj(lower), transpose(half, swap), False, True)
    x_grad = turned if upper else transpose(turned, swap)

# ---- Decompositions of matrices ------------------------------------------------------------------
# A formula gets the conjugate of a gradient, and its result is conjugated. So the textbook's formula
# with adjoints holds for the conjugates of the saved tensors.

# The columns past the square of a wide matrix are q times those of r.
- backward_op: qr_grad
  forward: qr
  optional: q_grad
  formula: |
    size = qr_rank(x.shape, mode)
    basis = conj(qr(x)[0] if mode == "r" else q)
    square, square_grad = conj(r[..., :size]), r_grad[..., :size]
    rest, rest_grad = conj(r[..., size:]), r_grad[..., size:]
    through_rest = basis @ (rest @ adjoint(rest_grad))
    basis_grad = through_rest if q_grad is None else q_grad + through_rest
    inner = square_grad @ adjoint(square) - adjoint(basis) @ basis_grad
    mirrored = triu(inner, 1) + adjoint(triu(inner, 1)) + real(inner) * eye(size, size, "bool")
    pulled = triangular_solve(square, adjoint(basis @ mirrored + basis_grad))
    x_grad = concat([adjoint(pulled), basis @ rest_grad], -1)

# What lies below or beside the square is a solution with one of its triangles.
- backward_op: lu_grad
  forward: lu
  formula: |
    size = diagonal_length(out.shape)
    swap = last_two_swapped(out.ndim)
    square, own = out[..., :size, :size], out_grad[..., :size, :size]
    below = triangular_solve(square, transpose(out_grad[..., size:, :size], swap))
    beside = triangular_solve(square, out_grad[..., :size, size:], False, True, True)
    lower_grad = tril(own - matmul(beside, out[..., :size, size:], False, True), -1)
    upper_grad = triu(own - matmul(out[..., size:, :size], below, True, True), 0)
    through_lower = lower_grad + matmul(tril(square, -1), lower_grad, True)
    inner = tril(through_lower, -1) + triu(matmul(upper_grad, triu(square, 0), False, True), 0)
    half = triangular_solve(square, inner, False, True, True)
    turned = concat([triangular_solve(square, transpose(half, swap)), below], -1)
    columns = transpose(turned, swap)
    whole = columns if size == out.shape[-1] else concat([columns, beside], -1)
    x_grad = lu_unpack(zeros_like(out), pivots, False)[0] @ whole

- backward_op: lu_unpack_grad
  forward: lu_unpack
  optional: l_grad, u_grad
  formula: |
    lower = [] if l_grad is None else [tril(l_grad, -1)]
    upper = [] if u_grad is None else [triu(u_grad, 0)]
    parts = [pad(g, paddings_to(g.shape, x.shape[-2:], [-2, -1]), 0) for g in [*lower, *upper]]
    x_grad = add_n(parts) if parts else zeros_like(x)

# The sign of a complex determinant turns with the imaginary part of its logarithm.
- backward_op: slogdet_grad
  forward: slogdet
  formula: |
    growth = real(out_grad[1])
    slope = growth + imag(out_grad[0] * out[0]) * 1j if is_complex(x.dtype) else growth
    x_grad = unsqueeze(slope, [-1, -1]) * inverse(transpose(x, last_two_swapped(x.ndim)))

# As for matrix_power.
- backward_op: matrix_exp_grad
  forward: matrix_exp
  formula: |
    turned = transpose(x, last_two_swapped(x.ndim)) if x.ndim else reshape(x, [1, 1])
    size = turned.shape[-1]
    top = concat([turned, reshape(out_grad, turned.shape)], -1)
    blocks = concat([top, concat([zeros_like(turned), turned], -1)], -2)
    x_grad = reshape(matrix_exp(blocks)[..., :size, size:], x.shape)

# A vector can neither grow nor turn the phase of its anchor, which is its largest real element.
- backward_op: eig_grad
  forward: eig
  formula: |
    values, vectors = conj(out_w), conj(out_v)
    size = values.shape[-1]
    along = sum(out_v * out_v_grad, [-2], None, True)
    heights = zero_unless(abs(vectors), imag(vectors) == 0)
    is_anchor = argmax(heights, -2, True) == cumsum(ones([size, 1], "int64"), 0, False, True)
    turn = zero_unless(imag(along) * 1j / where(is_anchor, vectors, 1), is_anchor)
    inner = adjoint(vectors) @ (out_v_grad - vectors * real(along) - turn)
    gaps = out_w[..., None, :] - out_w[..., None]
    middle = divide_or_zero(triu(inner, 1) + tril(inner, -1), gaps) + diag_embed(out_w_grad)
    whole = solve(adjoint(vectors), middle @ adjoint(vectors))
    x_grad = whole if is_complex(x.dtype) else real(whole)

# The input is taken to be Hermitian, and so is its gradient. Here and in svd, the loss must not
# depend on the phase of a complex vector.
- backward_op: eigh_grad
  forward: eigh
  formula: |
    vectors = conj(out_v)
    inner = adjoint(vectors) @ out_v_grad
    gaps = out_w[..., None, :] - out_w[..., None]
    side = divide_or_zero(triu(inner - adjoint(inner), 1), 2 * gaps)
    x_grad = vectors @ (side + adjoint(side) + diag_embed(out_w_grad)) @ adjoint(vectors)

- backward_op: eigvalsh_grad
  forward: eigvalsh
  formula: |
    vectors = conj(eigh(x, uplo)[1])
    x_grad = vectors * eigenvalues_grad[..., None, :] @ adjoint(vectors)

# The vectors that full_matrices adds stay orthogonal to the others, and turn no further.
- backward_op: svd_grad
  forward: svd
  formula: |
    size = s.shape[-1]
    left, right = conj(u[..., :size]), conj(vh[..., :size, :])
    left_grad = (
        u_grad if u.shape[-1] == size
        else u_grad[..., :size] - conj(u[..., size:]) @ (adjoint(u_grad[..., size:]) @ left)
    )
    right_grad = (
        vh_grad if vh.shape[-2] == size
        else vh_grad[..., :size, :]
        - right @ adjoint(vh_grad[..., size:, :]) @ conj(vh[..., size:, :])
    )
    row, column = s[..., None, :], s[..., None]
    on_left, on_right = adjoint(left) @ left_grad, right_grad @ adjoint(right)
    plus, minus = on_left + on_right, on_left - on_right
    turning = divide_or_zero(plus - adjoint(plus), 2 * (row + column))
    mixing = divide_or_zero(triu(minus - adjoint(minus), 1), 2 * (row - column))
    inner = turning + mixing + adjoint(mixing) + diag_embed(s_grad)
    tall = divide_or_zero(left_grad - left @ on_left, row) if u.shape[-2] > size else None
    wide = divide_or_zero(right_grad - on_right @ right, column) if vh.shape[-1] > size else None
    x_grad = (
        (left @ inner + tall) @ right if tall is not None
        else left @ (inner @ right + wide) if wide is not None
        else left @ inner @ right
    )

- backward_op: svdvals_grad
  forward: svdvals
  formula: |
    factors = svd(x)
    x_grad = conj(factors[0] * out_grad[..., None, :] @ factors[2])

# Divided differences of the inverted values, which stay finite where those are equal or cut off.
- backward_op: pinv_grad
  forward: pinv
  formula: |
    u, s, vh = svd(conj(x))
    kept = s > rcond * s[..., :1]
    inverted = zero_unless(1 / where(kept, s, 1), kept)
    row, column = inverted[..., None, :], inverted[..., None]
    steps = divide_or_zero(row - column, s[..., None, :] - s[..., None])
    even = where(kept[..., None, :] & kept[..., None], -row * column, steps)
    odd = divide_or_zero(row + column, s[..., None, :] + s[..., None])
    on_right, on_left = adjoint(vh @ out_grad), adjoint(out_grad @ u)
    inner = adjoint(u) @ on_right
    middle = (even * (inner + adjoint(inner)) + odd * (inner - adjoint(inner))) * 0.5
    tall = (on_right - u @ inner) * row * row
    wide = (on_left - inner @ vh) * column * column
    whole = (u @ middle + tall) @ vh + u @ wide
    x_grad = (whole + adjoint(whole)) * 0.5 if hermitian else whole

# ---- Complex numbers, Fourier transforms and signals ---------------------------------------------
# A formula gets the conjugate of a gradient, and its result is conjugated. So it applies the
# transpose of a linear map, and the matrix of a Fourier transform is its own transpose.

- backward_op: complex_grad
  forward: complex
  formula: |
    real_grad = reduce_as(out_grad, real)
    imag_grad = reduce_as(out_grad * 1j, imag)

- backward_op: angle_grad
  forward: angle
  formula: |
    x_grad = (
        zero_unless(out_grad * -1j / (x + (x == 0)), x != 0) if is_complex(x.dtype)
        else zeros_like(out_grad)
    )

- backward_op: as_complex_grad
  forward: as_complex
  formula: x_grad = as_real(conj(out_grad))

- backward_op: as_real_grad
  forward: as_real
  formula: x_grad = conj(as_complex(out_grad))

- backward_op: fft_c2c_grad
  forward: fft_c2c
  formula: x_grad = fft_c2c(out_grad, axes, normalization, forward)

- backward_op: fft_r2c_grad
  forward: fft_r2c
  formula: |
    whole = pad(out_grad, paddings_to(out_grad.shape, [x.shape[axes[-1]]], axes[-1:]), 0)
    x_grad = real(fft_c2c(whole, axes, normalization, forward))

# Frequencies that have a mirror image count twice.
- backward_op: fft_c2r_grad
  forward: fft_c2r
  formula: |
    last = axes[-1:]
    half = fft_r2c(out_grad, axes, normalization, forward, True)
    mirrored = slice(half, last, [1], [(out_grad.shape[axes[-1]] + 1) // 2], [], [])
    both = half + pad(mirrored, paddings_to(mirrored.shape, [half.shape[axes[-1]]], last, 1), 0)
    sized = pad(both, paddings_to(both.shape, [x.shape[axes[-1]]], last), 0)
    x_grad = sized if is_complex(x.dtype) else real(sized)

- backward_op: frame_grad
  forward: frame
  formula: |
    covered = overlap_add(out_grad, hop_length, axis)
    x_grad = pad(covered, paddings_to(covered.shape, [x.shape[axis]], [axis]), 0)

- backward_op: overlap_add_grad
  forward: overlap_add
  formula: x_grad = frame(out_grad, x.shape[-2 if axis else 1], hop_length, axis)

# ---- Convolution and pooling ---------------------------------------------------------------------
# The gradients of each convolution are the other two.

- backward_op: conv2d_grad
  forward: conv2d
  formula: |
    size = image_size(input.shape, data_format)
    pads = explicit_paddings(size, filter.shape, strides, paddings, padding_algorithm)
    gaps = [1] if padding_algorithm == "SAME" else dilations
    input_grad = conv2d_transpose(
        out_grad, filter, strides, pads, [], size, "EXPLICIT", groups, gaps, data_format
    )
    filter_grad = conv2d_weight(input, filter, out_grad, strides, pads, gaps, groups, data_format)

- backward_op: conv2d_transpose_grad
  forward: conv2d_transpose
  formula: |
    size = image_size(x.shape, data_format)
    pads = explicit_paddings(size, filter.shape, strides, paddings, padding_algorithm)
    gaps = [1] if padding_algorithm == "SAME" else dilations
    spill = spilled_steps(output_padding, output_size, strides, data_format)
    response = conv2d(out_grad, filter, strides, pads, "EXPLICIT", gaps, groups, data_format)
    x_grad = pad(response, [-steps for steps in spill], 0) if spill else response
    widened = pad(x, spill, 0) if spill else x
    filter_grad = conv2d_weight(out_grad, filter, widened, strides, pads, gaps, groups, data_format)

- backward_op: conv2d_weight_grad
  forward: conv2d_weight
  formula: |
    size = image_size(input.shape, data_format)
    input_grad = conv2d_transpose(
        response, out_grad, strides, paddings, [], size, "EXPLICIT", groups, dilations, data_format
    )
    response_grad = conv2d(
        input, out_grad, strides, paddings, "EXPLICIT", dilations, groups, data_format
    )

# The first maximum of a window takes its whole gradient.
- backward_op: pool2d_grad
  forward: pool2d
  args: (Tensor x, Tensor out, Tensor out_grad, IntArray kernel_size, int[] strides,
    int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type,
    bool global_pooling, bool adaptive, str padding_algorithm)
  output: Tensor(x_grad)
  no_need_buffer: out
  no_gradient: x
  infer_meta:
    func: UnchangedInferMeta
    param: [x]
    spmd_rule: {func: pool2d_grad_rule, linear: [out_grad]}
  kernel: {func: pool2d_grad}
  backward: pool2d_double_grad

- backward_op: pool2d_double_grad
  forward: pool2d_grad
  args: (Tensor x, Tensor out, Tensor x_grad_grad, IntArray kernel_size, int[] strides,
    int[] paddings, bool ceil_mode, bool exclusive, str data_format, str pooling_type,
    bool global_pooling, bool adaptive, str padding_algorithm)
  output: Tensor(out_grad_grad)
  no_need_buffer: out
  no_gradient: x
  infer_meta:
    func: UnchangedInferMeta
    param: [out]
    spmd_rule: {func: pool2d_grad_rule, linear: [x_grad_grad]}
  kernel: {func: pool2d_tangent}
  backward: pool2d_triple_grad

- backward_op: pool2d_triple_grad
  forward: pool2d_double_grad
  formula: |
    x_grad_grad_grad = pool2d_grad(
        x, out, out_grad_grad_grad, kernel_size, strides, paddings, ceil_mode, exclusive,
        data_format, pooling_type, global_pooling, adaptive, padding_algorithm,
    )

- backward_op: max_pool2d_with_index_grad
  forward: max_pool2d_with_index
  formula: &to_the_maxima |
    places = flatten(mask, 2, -1)
    spread = take_along_axis_grad(flatten(x, 2, -1), places, flatten(out_grad, 2, -1), 2)
    x_grad = reshape(spread, x.shape)

- backward_op: unfold_grad
  forward: unfold
  formula: x_grad = fold(out_grad, x.shape[2:], kernel_sizes, strides, paddings, dilations)

- backward_op: fold_grad
  forward: fold
  formula: x_grad = unfold(out_grad, kernel_sizes, strides, paddings, dilations)

- backward_op: fractional_max_pool2d_grad
  forward: fractional_max_pool2d
  formula: *to_the_maxima

# ---- Layers --------------------------------------------------------------------------------------

- backward_op: recurrence_grad
  forward: recurrence
  args: (Tensor gates, Tensor state, Tensor weight, Tensor bias, Tensor lengths, Tensor out_grad,
    Tensor last_grad, str mode)
  output: Tensor(gates_grad), Tensor(state_grad), Tensor(weight_grad), Tensor(bias_grad)
  optional: lengths
  kernel: {func: recurrence_grad}
  flops: 6 * gates.size * weight.shape[2]

# ---- Losses with margins, trees and alignments ---------------------------------------------------

- backward_op: warpctc_grad
  forward: warpctc
  args: (Tensor logits, Tensor logits_length, Tensor warpctcgrad, Tensor loss_grad)
  output: Tensor(logits_grad)
  optional: logits_length
  no_need_buffer: logits
  kernel: {func: warpctc_grad}

- backward_op: warprnnt_grad
  forward: warprnnt
  args: (Tensor input, Tensor input_lengths, Tensor warprnntgrad, Tensor loss_grad)
  output: Tensor(input_grad)
  no_need_buffer: input
  kernel: {func: warprnnt_grad}

# ---- Interpolation -------------------------------------------------------------------------------

- backward_op: interpolate_grad
  forward: interpolate
  args: (Tensor x, Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor, Tensor output_grad,
    str data_format, int out_d, int out_h, int out_w, float[] scale, str interp_method,
    bool align_corners, int align_mode)
  output: Tensor(x_grad)
  optional: out_size, size_tensor, scale_tensor
  no_need_buffer: x
  no_gradient: out_size, size_tensor, scale_tensor
  data_transform: {skip_transform: "out_size, size_tensor, scale_tensor"}
  kernel: {func: interpolate_grad}
  backward: interpolate_double_grad

- backward_op: interpolate_double_grad
  forward: interpolate_grad
  formula: |
    output_grad_grad = interpolate(
        x_grad_grad, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale,
        interp_method, align_corners, align_mode
    )

# ---- Padding and rearranging ---------------------------------------------------------------------

- backward_op: pad_grad
  forward: pad
  formula: x_grad = pad(out_grad, [-size for size in paddings], 0)

- backward_op: pad3d_grad
  forward: pad3d
  args: (Tensor x, Tensor out_grad, IntArray paddings, str mode, float pad_value, str data_format)
  output: Tensor(x_grad)
  no_need_buffer: x
  kernel: {func: pad3d_grad}
  backward: pad3d_double_grad

- backward_op: pad3d_double_grad
  forward: pad3d_grad
  formula: out_grad_grad = pad3d(x_grad_grad, paddings, mode, 0.0, data_format)

- backward_op: roll_grad
  forward: roll
  formula: x_grad = roll(out_grad, [-shift for shift in shifts], axis)

- backward_op: repeat_interleave_grad
  forward: repeat_interleave
  formula: |
    after = axis % x.ndim + 1 if x.ndim else 0
    x_grad = sum(reshape(out_grad, [*x.shape[:after], repeats, *x.shape[after:]]), [after])

- backward_op: repeat_interleave_with_tensor_index_grad
  forward: repeat_interleave_with_tensor_index
  formula: |
    places = cumsum(ones(repeats.shape, "int64"), 0) - 1
    x_grad = gather_grad(x, repeat_interleave_with_tensor_index(places, repeats, 0), out_grad, axis)

- backward_op: pixel_shuffle_grad
  forward: pixel_shuffle
  formula: x_grad = pixel_unshuffle(out_grad, upscale_factor, data_format)

- backward_op: pixel_unshuffle_grad
  forward: pixel_unshuffle
  formula: x_grad = pixel_shuffle(out_grad, downscale_factor, data_format)

- backward_op: channel_shuffle_grad
  forward: channel_shuffle
  formula: |
    channels = out_grad.shape[1 if data_format == "NCHW" else 3]
    x_grad = channel_shuffle(out_grad, channels // groups or 1, data_format)

- backward_op: meshgrid_grad
  forward: meshgrid
  formula: |
    count = len(inputs)
    inputs_grad = [
        reduce_as(transpose(out_grad[i], [*range(i), *range(i + 1, count), i]), inputs[i])
        for i in range(count)
    ]

- backward_op: broadcast_tensors_grad
  forward: broadcast_tensors
  formula: input_grad = [reduce_as(grad, x) for grad, x in zip(out_grad, input)]

# ---- Normalizations with a scale and a bias for each channel -------------------------------------

- backward_op: group_norm_grad
  forward: group_norm
  formula: |
    grouped = grouped_shape(x.shape, groups, data_format)
    within = dims_within_groups(x.ndim, data_format)
    beside = dims_beside_channels(x.ndim, data_format)
    values = reshape(x, grouped)
    centered = values - mean(values, within, True)
    inverse_std = rsqrt(mean(centered * centered, within, True) + epsilon)
    unit = centered * inverse_std
    shape = channel_shape(x.shape, data_format)
    scaled = y_grad if scale is None else y_grad * reshape(scale, shape)
    pull = reshape(scaled, grouped) * inverse_std
    slopes = pull - mean(pull, within, True) - unit * mean(pull * unit, within, True)
    x_grad = reshape(slopes, x.shape)
    scale_grad = sum(y_grad * reshape(unit, x.shape), beside)
    bias_grad = sum(y_grad, beside, accumulator(x.dtype))

- backward_op: instance_norm_grad
  forward: instance_norm
  formula: |
    within = list(range(2, x.ndim))
    centered = x - mean(x, within, True) if within else zeros_like(x)
    inverse_std = rsqrt(mean(centered * centered, within, True) + epsilon)
    unit = centered * inverse_std
    scaled = y_grad if scale is None else y_grad * reshape(scale, channel_shape(x.shape, "NCHW"))
    pull = scaled * inverse_std
    slopes = pull - mean(pull, within, True) - unit * mean(pull * unit, within, True)
    x_grad = slopes if within else None
    scale_grad = sum(y_grad * unit, [0, *within])
    bias_grad = sum(y_grad, [0, *within], accumulator(x.dtype))

- backward_op: batch_norm_grad
  forward: batch_norm
  formula: |
    frozen = uses_running_statistics(is_test, use_global_stats, trainable_statistics)
    dims = dims_beside_channels(x.ndim, data_format)
    shape = channel_shape(x.shape, data_format)
    count = count_per_channel(x.shape, data_format)
    centered = x - reshape(saved_mean, shape)
    gain = saved_variance if scale is None else saved_variance * scale
    total = sum(out_grad, dims, saved_mean.dtype) + 0.0
    moment = sum(out_grad * centered, dims) + 0.0
    # The gradients of the mean and the variance that x was normalized with.
    center = saved_mean_grad - gain * total
    spread = (gain * moment + saved_variance * saved_variance_grad) * square(saved_variance) * -0.5
    direct = out_grad * reshape(gain, shape)
    x_grad = direct if frozen else (
        direct
        + reshape((center + mean_out_grad * (1 - momentum)) / count, shape)
        + reshape((spread + variance_out_grad * (1 - momentum)) * 2 / count, shape) * centered
    )
    mean_grad = mean_out_grad + center if frozen else mean_out_grad * momentum
    variance_grad = variance_out_grad + spread if frozen else variance_out_grad * momentum
    scale_grad = moment * saved_variance
    bias_grad = total

# ---- Losses --------------------------------------------------------------------------------------

- backward_op: bce_loss_grad
  forward: bce_loss
  formula: |
    input_grad = out_grad * (input - label) / maximum(input * (1 - input), 1e-12)
    label_grad = out_grad * (maximum(log1p(-input), -100) - maximum(log(input), -100))

- backward_op: sigmoid_cross_entropy_with_logits_grad
  forward: sigmoid_cross_entropy_with_logits
  formula: |
    kept = label != ignore_index
    count = cast(maximum(sum(kept), 1), accumulator(x.dtype)) if normalize else None
    pull = where(kept, out_grad / count if normalize else out_grad, 0)
    logits = where(kept, x, 0)
    x_grad = pull * (
        sigmoid(logits) - label if pos_weight is None else 1 - label - pos_weight * sigmoid(-logits)
    )
    label_grad = -pull * logits
    pos_weight_grad = -reduce_as(pull * logsigmoid(logits), pos_weight)

- backward_op: huber_loss_grad
  forward: huber_loss
  formula: |
    input_grad = out_grad * clip(input - label, -delta, delta)
    label_grad = -input_grad

- backward_op: kldiv_loss_grad
  forward: kldiv_loss
  formula: |
    batch = x.shape[0] if x.ndim else 1
    count = x.size if reduction == "mean" else batch if reduction == "batchmean" else 1
    pull = out_grad * (1 / count) if count else out_grad
    absent = label == float("-inf") if log_target else label <= 0
    chance = exp(label) if log_target else where(absent, 0, label)
    gaps = (label if log_target else log(where(absent, 1, label))) - x
    slopes = where(absent, 0, gaps + 1) * pull
    x_grad = -pull * chance
    label_grad = slopes * chance if log_target else slopes

# As in Paddle, the class weights are constants.
- backward_op: nll_loss_grad
  forward: nll_loss
  args: (Tensor input, Tensor label, Tensor weight, Tensor total_weight, Tensor out_grad,
    int64_t ignore_index, str reduction)
  output: Tensor(input_grad)
  optional: weight
  no_need_buffer: input
  no_gradient: label, total_weight
  infer_meta:
    func: UnchangedInferMeta
    param: [input]
    spmd_rule: {func: nll_loss_grad_rule, linear: [out_grad]}
  kernel: {func: nll_loss_grad}
  backward: nll_loss_double_grad

- backward_op: nll_loss_double_grad
  forward: nll_loss_grad
  formula: out_grad_grad = nll_loss(input_grad_grad, label, weight, ignore_index, reduction)[0]

- backward_op: label_smooth_grad
  forward: label_smooth
  formula: |
    label_grad = out_grad * (1 - epsilon)
    prior_dist_grad = None if prior_dist is None else reshape(
        reduce_as(out_grad, reshape(prior_dist, [prior_dist.size])) * epsilon, prior_dist.shape
    )
