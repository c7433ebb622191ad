#include <Eigen/LU>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"

namespace caffe2_lite {
namespace {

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
    return [scratch, count = ctx.Output(0).size(), n, width = WidthOf(x.dtype),
            load = Converter(x.dtype, DType::kFloat64),
            store = Converter(DType::kFloat64, x.dtype)](const RunContext& run) {
      // It holds the transpose, which has the same determinant, and is factored in place.
      Eigen::Map<Eigen::MatrixXd> matrix(run.Scratch<double>(scratch), n, n);
      for (int64_t i = 0; i < count; ++i) {
        CheckInterrupt();
        load(AddBytes(run.In(0), i * n * n * width), matrix.data(), n * n, 1);
        const double determinant = n > 0 ? Eigen::PartialPivLU<Eigen::Ref<Eigen::MatrixXd>>(matrix).determinant() : 1;
        store(&determinant, AddBytes(run.Out(0), i * width), 1, 1);
      }
    };
  }
};

}  // namespace

void RegisterDet(Registry& registry) { registry.Add<Det>("Det").WidensHalves(); }

}  // namespace caffe2_lite
