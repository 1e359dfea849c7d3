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
  formula: x_grad = cast(out_grad, x.dtype)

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
  formula: x_grad = zero_unless(out_grad, (x > min) & (x < max))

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
    x_grad = unsqueeze(out_grad, dropped) * exp(x - unsqueeze(out, dropped))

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
    spmd_rule: {func: StridedSliceGradInferSpmdDynamic, linear: [out_grad]}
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
    pull = loss_grad * label if soft_label else zero_unless(loss_grad, used)
    total = (
        None if not use_softmax
        else sum(pull, [axis], None, True) if soft_label
        else zero_unless(loss_grad, label != ignore_index)
    )
    from_loss = softmax * total - pull if use_softmax else -pull / where(used, softmax, 1)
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
  infer_meta:
    func: UnchangedInferMeta
    param: [weight]
    spmd_rule: {func: EmbeddingGradInferSpmd, linear: [out_grad]}
  kernel: {func: embedding_grad}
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
    wide = cast(x, accumulator(x.dtype))
    centered = wide - mean(wide, dims, True)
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
  formula: |
    wide = cast(x, accumulator(x.dtype))
    inverse = rsqrt(mean(square(wide), [-1], True) + epsilon)
    unit = wide * inverse
    grad = out_grad if scale is None else out_grad * scale
    x_grad = inverse * (grad - unit * mean(grad * unit, [-1], True))
    scale_grad = None if scale is None else reduce_as(out_grad * unit, scale)

# ---- Constants and random numbers ----------------------------------------------------------------

- backward_op: fill_grad
  forward: fill
  formula: x_grad = zeros_like(out_grad)

- backward_op: dropout_grad
  forward: dropout
  formula: x_grad = scale(zero_unless(out_grad, mask), dropout_factor(p, is_test, mode))
