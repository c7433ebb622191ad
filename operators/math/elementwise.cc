#include "operators/math/elementwise.h"
#include "caffe2_lite/graph/type_rule.h"

namespace caffe2_lite {
namespace {

class Elementwise final : public Operator {
 public:
  Elementwise(TypeSet allowed, SelectFunction select) : allowed_(allowed), select_(select) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const ElementFunction function = select_(CommonInputType(ctx, allowed_));
    return PrepareBroadcast(ctx, function.output, function.row);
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

Schema& AddElementwise(Registry& registry, std::string type, TypeSet allowed, SelectFunction select) {
  Schema& schema = registry.Add<Elementwise>(std::move(type), allowed, select).Elementwise();
  // A predicate gives bool for every type that it takes.
  DType sample = DType::kFloat32;
  while (!allowed.Contains(sample)) sample = DTypeFromNumber(static_cast<int>(sample) + 1);
  schema.Types(select(sample).output == DType::kBool ? Gives(DType::kBool) : LikeAnyInput);
  return allowed.Contains(DType::kFloat32) ? schema.WidensHalves() : schema;
}

}  // namespace caffe2_lite
