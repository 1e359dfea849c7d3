- op: weigh_by
  description: The product of x and y, times a factor.
  args: (Tensor x, Tensor y, float factor = 1.0)
  output: Tensor(out)
  formula: out = x * y * factor
  inplace: (x -> out)
  method: weighed_by
  python:
    top: |
      weigh_by(x, y, factor=None)
      weigh_by_as_is
    top, nn.functional: |
      def weighed_square(x, dtype: DTypeLike = None, *, factor=0.5):
          """The square of x, times a factor."""
          x = x if dtype is None else cast(x, dtype)
          return weigh_by(x, x, factor)
    linalg: hadamard, hadamard_
