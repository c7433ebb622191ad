// TensorFlow's BatchMatMulV2, on float32: the plug-in that docs/plugins.md walks through.
#include <caffe2_lite/plugin.h>

#include <algorithm>

namespace {

using caffe2_lite::DType;
using namespace caffe2_lite::plugin;  // NOLINT(google-build-using-namespace): the file uses nearly all of it.

// The size of an axis, counted from the last, which is 1. Broadcasting adds axes of size 1 in front.
int64_t FromEnd(std::span<const int64_t> shape, int axis) { return axis <= std::ssize(shape) ? shape.end()[-axis] : 1; }

// Which of an operand's matrices goes into this matrix of the result.
int64_t MatrixFor(int64_t position, const Shape& result, const TensorView& operand) {
  int64_t matrix = 0;
  for (int64_t axis = 3, stride = 1; axis <= std::ssize(result); position /= result.end()[-axis++]) {
    const int64_t size = FromEnd(operand.shape(), static_cast<int>(axis));
    matrix += position % result.end()[-axis] % size * stride;
    stride *= size;
  }
  return matrix;
}

class BatchMatMulV2 {
 public:
  static constexpr Arity kInputs = {2, 2}, kOutputs = {1, 1};

  explicit BatchMatMulV2(Node& node) : adj_x_(node.Int("adj_x", 0) != 0), adj_y_(node.Int("adj_y", 0) != 0) {}

  void Infer(Shapes& shapes) const {
    shapes.SetOutput(0, DType::kFloat32, ResultShape(shapes.Input(0), shapes.Input(1)));
  }

  void Run(Call& call) const {
    const TensorView x = call.Input(0), y = call.Input(1);
    const Shape shape = ResultShape(x, y);
    const int64_t m = FromEnd(shape, 2), n = FromEnd(shape, 1), k = FromEnd(x.shape(), adj_x_ ? 2 : 1);
    const int64_t count = std::accumulate(shape.begin(), shape.end() - 2, int64_t{1}, std::multiplies());
    auto* const z = call.Output<float>(0, shape);
    if (x.size() == 0 || y.size() == 0) return std::fill(z, z + count * m * n, 0.F);

    // If y is a weight, this happens once.
    const std::vector<Matrix>& matrices = call.Packed(1, "matrices", [&] {
      std::vector<Matrix> packed;
      for (int64_t at = 0; at < y.size(); at += k * n)
        packed.push_back(call.CreateMatrix(y.data<float>() + at, k, n, adj_y_ ? 1 : n, adj_y_ ? k : 1));
      return packed;
    });
    std::vector<float> upright(adj_x_ ? m * k : 0);
    for (int64_t i = 0; i < count; ++i) {
      const float* const a = x.data<float>() + MatrixFor(i, shape, x) * m * k;
      for (int64_t j = 0; j < std::ssize(upright); ++j) upright[j] = a[j % k * m + j / k];
      const Matrix& b = matrices[MatrixFor(i, shape, y)];
      call.Multiply(
          {.rows = m, .a = adj_x_ ? upright.data() : a, .a_stride = k, .b = b, .c = z + i * m * n, .c_stride = n});
    }
  }

 private:
  Shape ResultShape(const TensorView& x, const TensorView& y) const {
    Check(x.dtype() == DType::kFloat32 && y.dtype() == x.dtype() && x.rank() >= 2 && y.rank() >= 2,
          "x and y must hold matrices of float32");
    const int64_t columns = FromEnd(x.shape(), adj_x_ ? 2 : 1), rows = FromEnd(y.shape(), adj_y_ ? 1 : 2);
    Check(columns == rows, "x has ", columns, " columns but y has ", rows, " rows");
    Shape shape = {FromEnd(x.shape(), adj_x_ ? 1 : 2), FromEnd(y.shape(), adj_y_ ? 2 : 1)};
    for (int axis = 3; axis <= std::max(x.rank(), y.rank()); ++axis) {
      const int64_t a = FromEnd(x.shape(), axis), b = FromEnd(y.shape(), axis);
      Check(a == b || a == 1 || b == 1, "batches of ", a, " and ", b, " do not broadcast");
      shape.insert(shape.begin(), a == 1 ? b : a);
    }
    return shape;
  }

  bool adj_x_;
  bool adj_y_;
};

}  // namespace

C2L_PLUGIN(registry) { registry.Add<BatchMatMulV2>("ai.tensorflow", "BatchMatMulV2"); }
