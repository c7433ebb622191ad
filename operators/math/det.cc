#include <Eigen/Core>
#include <algorithm>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"

namespace caffe2_lite {
namespace {

// Gaussian elimination with partial pivoting, in place, a panel of columns at a time. Eigen's own LU cannot be
// interrupted.
double Determinant(Eigen::Map<Eigen::MatrixXd>& a) {
  constexpr int64_t kPanel = 48;
  constexpr int64_t kColumnsPerCheck = 256;
  const int64_t n = a.rows();
  double determinant = 1;
  for (int64_t first = 0; first < n; first += kPanel) {
    const int64_t width = std::min(kPanel, n - first);
    const int64_t end = first + width;
    for (int64_t k = first; k < end; ++k) {
      Eigen::Index pivot = 0;
      a.col(k).tail(n - k).cwiseAbs().maxCoeff(&pivot);
      if (pivot > 0) a.row(k).tail(n - first).swap(a.row(k + pivot).tail(n - first));
      determinant *= pivot > 0 ? -a(k, k) : a(k, k);
      auto below = a.col(k).tail(n - k - 1);
      if (a(k, k) != 0) below /= a(k, k);
      for (int64_t j = k + 1; j < end; ++j) a.col(j).tail(n - k - 1) -= a(k, j) * below;
    }
    for (int64_t column = end; column < n; column += kColumnsPerCheck) {
      CheckInterrupt();
      const int64_t columns = std::min(kColumnsPerCheck, n - column);
      auto upper = a.block(first, column, width, columns);
      a.block(first, first, width, width).triangularView<Eigen::UnitLower>().solveInPlace(upper);
      a.block(end, column, n - end, columns).noalias() -= a.block(end, first, n - end, width) * upper;
    }
  }
  return determinant;
}

// The determinant of each matrix in the last two axes, computed in float64.
class Det final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    C2L_CHECK(x.rank() >= 2 && x.shape.end()[-2] == x.shape.back(), "X has shape ", x.shape,
              " but must hold square matrices");
    ctx.SetOutput(0, x.dtype, {x.shape.begin(), x.shape.end() - 2});
    const int64_t n = x.shape.back();
    const size_t scratch = ctx.ReserveScratch<double>(CheckedMul(n, n));
    return
        [scratch, count = ctx.Output(0).size(), n, width = WidthOf(x.dtype), load = Converter(x.dtype, DType::kFloat64),
         store = Converter(DType::kFloat64, x.dtype)](const RunContext& run) {
          // It holds the transpose, which has the same determinant, and is factored in place.
          Eigen::Map<Eigen::MatrixXd> matrix(run.Scratch<double>(scratch), n, n);
          for (int64_t i = 0; i < count; ++i) {
            CheckInterrupt();
            load(AddBytes(run.In(0), i * n * n * width), matrix.data(), n * n, 1);
            const double determinant = Determinant(matrix);
            store(&determinant, AddBytes(run.Out(0), i * width), 1, 1);
          }
        };
  }

  static void Sizes(SizeContext& ctx) {
    const std::optional<Dims> x = ctx.ShapeOf(0);
    if (x && x->size() >= 2) ctx.SetShape(0, Dims(x->begin(), x->end() - 2));
  }
};

}  // namespace

void RegisterDet(Registry& registry) {
  registry.Add<Det>("Det").WidensHalves().Axes(KeepsFirstInput).Sizes(Det::Sizes);
}

}  // namespace caffe2_lite
