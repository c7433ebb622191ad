#pragma once

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// Gives its one input back, whatever kind of blob that is. A tensor is an alias inside a Plan. Any other blob ends the
// Plan, and is passed on between Plans as if the operator were dynamic.
class IdentityOperator final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override { return ctx.AliasInput(ctx.Input(0).shape); }
};

inline bool IsIdentity(const OperatorBase& op) { return dynamic_cast<const IdentityOperator*>(&op) != nullptr; }

}  // namespace caffe2_lite
