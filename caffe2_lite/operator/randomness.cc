#include "caffe2_lite/operator/randomness.h"

#include <algorithm>

#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {

bool IsRandom(std::string_view type, const Args& args) {
  const Schema* schema = Registry::Global().Find(type);
  if (schema != nullptr && schema->is_random()) return true;
  return std::ranges::any_of(args, [](const Args::Entry& arg) {
    const auto* subnet = std::get_if<std::shared_ptr<const Net>>(&arg.second);
    return subnet != nullptr &&
           std::ranges::any_of((*subnet)->ops, [](const Op& op) { return IsRandom(op.type, op.args); });
  });
}

}  // namespace caffe2_lite
