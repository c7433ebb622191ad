#include "operators/math/elementwise.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"

namespace caffe2_lite {
namespace {

class Elementwise final : public ElementOperator {
 public:
  Elementwise(TypeSet allowed, SelectFunction select) : allowed_(allowed), select_(select) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    return formula.Apply(select_(CommonInputType(ctx, allowed_), ctx.tuned()), inputs);
  }

 private:
  TypeSet allowed_;
  SelectFunction select_;
};

}  // namespace

DType CommonInputType(const PrepareContext& ctx, TypeSet allowed) {
  const DType dtype = ctx.Input(0, allowed).dtype;
  for (int i = 1; i < ctx.num_inputs(); ++i) ctx.InputLike(i, 0);
  return dtype;
}

SizeRule OnSizes(Dim (*function)(std::span<const Dim> operands)) {
  return [=](SizeContext& ctx) {
    Broadcasts(ctx);
    std::vector<Dims> lists;
    size_t length = 0;
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      std::optional<Dims> list = ctx.Input(i).rank <= 1 ? ctx.Elements(i) : std::nullopt;
      if (!list || list->empty()) return;
      length = std::max(length, lists.emplace_back(std::move(*list)).size());
    }
    Dims results(length);
    Dims operands(lists.size());
    for (size_t at = 0; at < length; ++at) {
      for (size_t i = 0; i < lists.size(); ++i) operands[i] = lists[i][at % lists[i].size()];
      results[at] = function(operands);
    }
    ctx.SetElements(std::move(results));
  };
}

Schema& AddElementwise(Registry& registry, std::string type, TypeSet allowed, SelectFunction select) {
  Schema& schema = registry.Add<Elementwise>(std::move(type), allowed, select).Elementwise();
  // A predicate gives bool for every type that it takes.
  DType sample = DType::kFloat32;
  while (!allowed.Contains(sample)) sample = DTypeFromNumber(static_cast<int>(sample) + 1);
  schema.Types(select(sample, /*tuned=*/false).output == DType::kBool ? Gives(DType::kBool) : LikeAnyInput);
  return allowed.Contains(DType::kFloat32) ? schema.WidensHalves() : schema;
}

}  // namespace caffe2_lite
