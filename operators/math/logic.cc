// Comparisons, Boolean operators and Where.
#include <functional>
#include <string>

#include "operators/math/elementwise.h"

namespace caffe2_lite {
namespace {

struct Choose {
  template <class T>
  const T& operator()(bool condition, const T& x, const T& y) const {
    return condition ? x : y;
  }
};

class Where final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    ctx.Input(0, {DType::kBool});
    const DType dtype = ctx.InputLike(2, 1).dtype;
    const RowFn row = DispatchByWidth(dtype, []<class T>() -> RowFn { return MapRow<Choose, T, bool, T, T>; });
    return PrepareBroadcast(ctx, dtype, row);
  }
};

}  // namespace

void RegisterLogic(Registry& registry) {
  AddBinary<NumericTypes::With<bool, std::string>>(registry, "EQ", std::equal_to());
  AddBinary<NumericTypes>(registry, "LT", std::less());
  AddBinary<NumericTypes>(registry, "LE", std::less_equal());
  AddBinary<NumericTypes>(registry, "GT", std::greater());
  AddBinary<NumericTypes>(registry, "GE", std::greater_equal());

  using Bool = TypeList<bool>;
  AddBinary<Bool>(registry, "And", std::logical_and());
  AddBinary<Bool>(registry, "Or", std::logical_or());
  AddBinary<Bool>(registry, "Xor", std::not_equal_to());
  AddUnary<Bool>(registry, "Not", std::logical_not());
  registry.Add<Where>("Where").Inputs({"condition", "X", "Y"}).Outputs({"output"}).Elementwise();
}

}  // namespace caffe2_lite
