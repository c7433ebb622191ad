#include <algorithm>
#include <complex>
#include <string>
#include <utility>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/converter.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

using ComplexTypes = TypeList<std::complex<float>, std::complex<double>>;

Tensor ToBools(const Tensor& x, int threads) {
  if (x.dtype() == DType::kBool) return x;
  Tensor bools = Tensor::Uninitialized(DType::kBool, x.shape());
  if (x.dtype() == DType::kString) {
    std::ranges::transform(x.values<std::string>(), bools.mutable_data<bool>(),
                           [](const std::string& text) { return !text.empty(); });
  } else if (ComplexTypes::kSet.Contains(x.dtype())) {
    ComplexTypes::Dispatch(x.dtype(), [&]<class T>() {
      std::ranges::transform(x.values<T>(), bools.mutable_data<bool>(), [](T number) { return number != T{}; });
    });
  } else {
    Converter(x.dtype(), DType::kBool)(x.raw_data(), bools.mutable_raw_data(), x.size(), threads);
  }
  return bools;
}

// The coordinates of the elements that are not zero, in row-major order, as a matrix with a row for each axis.
class NonZero final : public DynamicOperator {
 public:
  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& caller) const override {
    const Tensor mask = ToBools(inputs[0]->tensor(), caller.threads());
    const std::span<const bool> is_set = mask.values<bool>();
    const int64_t count = std::ranges::count(is_set, true);
    Tensor result = Tensor::Uninitialized(DType::kInt64, {mask.rank(), count});
    auto* column = result.mutable_data<int64_t>();
    WorkMeter meter;
    for (int64_t i = 0; i < mask.size() && mask.rank() > 0; ++i) {
      meter.Add();
      if (!is_set[i]) continue;
      int64_t rest = i;
      for (int axis = mask.rank() - 1; axis >= 0; --axis) {
        column[axis * count] = rest % mask.shape()[axis];
        rest /= mask.shape()[axis];
      }
      ++column;
    }
    outputs[0] = std::move(result);
  }
};

}  // namespace

void RegisterNonZero(Registry& registry) {
  registry.Add<NonZero>("NonZero").Types(Gives(DType::kInt64)).Sizes([](SizeContext& ctx) {
    const std::optional<int> rank = ctx.Input(0).rank;
    ctx.SetShape(0, Dims{rank > 0 ? Dim(*rank) : Dim(), Dim()});
  });
}

}  // namespace caffe2_lite
