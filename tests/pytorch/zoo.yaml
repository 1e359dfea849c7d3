# An op for each thing that an entry can say and that PyTorch must be told in another way.
- op: twist
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: like_first, spmd_rule: {dims: "bt -> bt", offsets: t, linear: [x]}}
  kernel: {func: twist}
  backward: twist_grad
  samples: [{x: [5, 7]}]

- backward_op: twist_grad
  forward: twist
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  infer_meta: {func: like_first}
  kernel: {func: twist_grad}

- op: twist_untold
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: like_first, spmd_rule: {dims: "bt -> bt"}}
  kernel: {func: twist}
  no_gradient: x
  samples: [{x: [5, 7]}]

- op: noise
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: like_first, spmd_rule: {dims: "... -> ..."}}
  kernel: {func: noise}
  no_gradient: x
  samples: [{x: [5]}]

- op: positives
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: positives_meta}
  kernel: {func: positives}
  no_gradient: x
  samples: [{x: [7]}]

- op: every
  args: >-
    (Tensor x, bool flag = true, int count = 2, float rate = 1e999, str mode = "it's",
    Scalar number = 3, IntArray sizes = {1, 2}, float[] weights = {0.5}, bool[] flags = {true},
    str[] names = {"a"}, Scalar[] numbers = {}, DataType dtype = DataType::FLOAT64, Place place = {})
  output: Tensor(out)
  infer_meta: {func: every_meta, spmd_rule: {dims: "... -> ..._"}}
  kernel: {func: every}
  no_gradient: x
  samples:
    - {x: [5]}
    - {x: [5], flag: false}
    - {x: [5], rate: 0.5, sizes: [], names: [b, c], numbers: [1, 2.5], dtype: float32}

- op: scaled_shifted
  args: (Tensor x, Tensor weight, Tensor bias)
  output: Tensor(out)
  optional: weight, bias
  infer_meta: {func: like_first, spmd_rule: {dims: "nk, k, k -> nk"}}
  kernel: {func: scaled_shifted}
  inplace: (x -> out)
  backward: scaled_shifted_grad
  samples:
    - {x: [4, 5], weight: [5], bias: [5]}
    - {x: [4, 5], bias: [5]}
    - {x: [4, 5]}

- backward_op: scaled_shifted_grad
  forward: scaled_shifted
  args: (Tensor x, Tensor weight, Tensor bias, Tensor out_grad)
  output: Tensor(x_grad), Tensor(weight_grad), Tensor(bias_grad)
  optional: weight, bias
  no_need_buffer: bias
  kernel: {func: scaled_shifted_grad}

- op: scale_each
  args: (Tensor[] xs, Tensor factor)
  output: Tensor[](out)
  infer_meta: {func: like_each, spmd_rule: {dims: "..., -> ...", each: [xs]}}
  kernel: {func: each_times}
  backward: scale_each_grad
  samples: [{xs: [[5, 3], [7]], factor: []}]

- backward_op: scale_each_grad
  forward: scale_each
  args: (Tensor[] xs, Tensor factor, Tensor[] out_grad)
  output: Tensor[](xs_grad), Tensor(factor_grad)
  kernel: {func: each_times_grad}

- op: each_and_total
  args: (Tensor[] xs, int[] unused = {})
  output: Tensor[](squares), Tensor(total)
  infer_meta: {func: each_and_total_meta, param: [xs], spmd_rule: {rows: ["S0 -> S0, P"]}}
  kernel: {func: each_and_total, param: [xs]}
  backward: each_and_total_grad
  samples: [{xs: [[5, 3], [5]]}]

- backward_op: each_and_total_grad
  forward: each_and_total
  formula: xs_grad = [2 * x * grad + total_grad for x, grad in zip(xs, squares_grad)]

- op: row_peak
  args: (Tensor x)
  output: Tensor(out), Tensor(hidden)
  intermediate: hidden
  infer_meta: {func: row_peak_meta, spmd_rule: {dims: "nk -> n, n", max: k}}
  kernel: {func: row_peak}
  backward: row_peak_grad
  samples: [{x: [5, 4]}]

- backward_op: row_peak_grad
  forward: row_peak
  formula: x_grad = out_grad[:, None] * (1 - (x < out[:, None]))

- op: ramp
  args: (int count)
  output: Tensor(out)
  infer_meta: {func: ramp_meta}
  kernel: {func: ramp}
  samples: [{count: 3}]

- op: ratio
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta: {func: ratio_meta, spmd_rule: {dims: "..., ... -> ...", linear: [x]}}
  kernel: {func: ratio}
  formula: out = x / (y * y + 1)
  promote: x, y
  floating: x, y
  backward: ratio_grad
  samples:
    - {x: [4, 5], y: [5]}
    - {x: {shape: [5], dtype: int64}, y: {shape: [5], dtype: int32}}
    - {x: {shape: [5], dtype: float16}, y: {shape: [5], dtype: bfloat16}}
    - {x: {shape: [5], dtype: bfloat16}, y: {shape: [5], dtype: bfloat16}}
    - {x: {shape: [5], dtype: complex128}, y: {shape: [5], dtype: complex128}}

- backward_op: ratio_grad
  forward: ratio
  formula: |
    x_grad = reduce_as(ratio(out_grad, y), x)
    y_grad = reduce_as(-2 * ratio(out_grad * out * y, y), y)

- op: mirrored
  args: (Tensor x, int[] axis = {0}, float torch = 2.0)
  output: Tensor(out), Tensor(same)
  formula: |
    weight = torch if x.dtype == "float64" else 1 / x.size
    out = mean(x[..., ::-1] * ones(x.shape, x.dtype), axis, True) * weight + x * cast(ramp(2), x.dtype)[1]
    same = x
  samples: [{x: [4, 5]}]

- op: straight_through
  args: (Tensor x)
  output: Tensor(out)
  invoke: round(x)
  backward: straight_through_grad
  samples: [{x: [5]}]

- backward_op: straight_through_grad
  forward: straight_through
  formula: x_grad = out_grad

- op: refold
  args: (Tensor x, IntArray shape)
  output: Tensor(out)
  infer_meta: {func: with_shape, spmd_rule: keeps_rows, local_shape: out}
  kernel: {func: refolded}
  no_gradient: x
  samples: [{x: [5, 4], shape: [5, 2, 2]}]

- op: descend_
  args: (Tensor param, Tensor delta)
  output: Tensor(param_out)
  infer_meta: {func: like_first, spmd_rule: {dims: "..., ... -> ..."}}
  kernel: {func: step_in_place}
  inplace: (param -> param_out)
  samples: [{param: [5], delta: [5]}]

- op: cubed
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: like_first, spmd_rule: {dims: "... -> ..."}}
  kernel: {func: cubed}
  backward: cubed_grad
  samples: [{x: [5]}]

- backward_op: cubed_grad
  forward: cubed
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  kernel: {func: cubed_grad}
  backward: cubed_double_grad

- backward_op: cubed_double_grad
  forward: cubed_grad (Tensor x, Tensor grad_out) -> Tensor(grad_x)
  args: (Tensor x, Tensor grad_out, Tensor grad_x_grad)
  output: Tensor(x_grad), Tensor(grad_out_grad)
  kernel: {func: cubed_double_grad}

- op: wrapped
  args: (Tensor x, float period = 0.75)
  output: Tensor(out)
  formula: |
    half = x.shape[0] // 2
    out = (x - x // period * period)[:half] * floor_divide(x, period)[half:]
  samples: [{x: [4, 3]}]

- op: normalized_in_float32
  args: (Tensor x)
  output: Tensor(out)
  formula: |
    single = cast(x, "float32")
    out = cast(single * rsqrt(mean(single * single, [-1], True) + 1e-6), x.dtype)
  samples: [{x: [5, 7]}]

- op: named_as_in_pytorch
  args: (Tensor inputs)
  output: Tensor(output)
  infer_meta: {func: like_first}
  kernel: {func: cubed}
  backward: named_as_in_pytorch_grad
  samples: [{inputs: [3]}]

- backward_op: named_as_in_pytorch_grad
  forward: named_as_in_pytorch
  formula: inputs_grad = 3 * inputs * inputs * output_grad

- op: halved_lists
  args: (Tensor[] xs, Tensor[] ys)
  output: Tensor[](xs_out), Tensor[](ys_out)
  optional: ys, ys_out
  inplace: (xs -> xs_out), (ys -> ys_out)
  formula: |
    xs_out = [x / 2 for x in xs]
    ys_out = None if ys is None else [y / 2 for y in ys]
  samples: [{xs: [[3]]}, {xs: [[3]], ys: [[2]]}]
