#pragma once

#include <memory>
#include <utility>
#include <variant>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// Subnets are shared, so this replaces each of the operator's with a copy that `edit` has changed.
inline void EditSubnets(Op& op, FunctionRef<void(Net&)> edit) {
  for (const auto& [name, value] : Args(op.args)) {
    const auto* subnet = std::get_if<std::shared_ptr<const Net>>(&value);
    if (subnet == nullptr) continue;
    auto copy = std::make_shared<Net>(**subnet);
    edit(*copy);
    op.args.Set(name, std::move(copy));
  }
}

}  // namespace caffe2_lite
