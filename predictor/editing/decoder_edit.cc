#include "predictor/editing/decoder_edit.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "caffe2_lite/base/name_table.h"

namespace caffe2_lite {
namespace {

// Makes names that neither net has.
class NewNames {
 public:
  NewNames(const Net& net, const Net& other) {
    for (const Net* each : {&net, &other}) {
      for (const std::string& name : WrittenNames(*each)) taken_.Insert(name);
      for (const std::string& name : FreeNames(*each)) taken_.Insert(name);
    }
  }

  std::string Like(std::string name) {
    while (!taken_.Insert(name)) name += '_';
    return name;
  }

 private:
  NameSet taken_;
};

// No operator follows the If, so none can read a name that the branch now overwrites. But one of the net's results
// could, so they must all be the If's.
void InlineLastIf(Net& net, const std::string& flag, bool value) {
  if (net.ops.empty() || net.ops.back().type != "If" || net.ops.back().inputs != std::vector{flag}) return;
  const Op choice = net.ops.back();
  const std::shared_ptr<const Net> branch = choice.args.GetNet(value ? "then_net" : "else_net");
  const auto is_chosen = [&](const std::string& name) { return std::ranges::count(choice.outputs, name) > 0; };
  if (!choice.device.empty() || branch->outputs.size() != choice.outputs.size() ||
      !std::ranges::all_of(net.outputs, is_chosen)) {
    return;
  }
  NewNames names(net, *branch);
  net.ops.pop_back();
  net.ops.insert(net.ops.end(), branch->ops.begin(), branch->ops.end());
  // In two steps, since the branch may use the names of the If's results in another order.
  std::vector<Op> renamings;
  for (size_t i = 0; i < choice.outputs.size(); ++i) {
    if (choice.outputs[i].empty()) continue;
    const std::string between = names.Like(choice.outputs[i]);
    net.ops.push_back({"Copy", {branch->outputs[i]}, {between}});
    renamings.push_back({"Copy", {between}, {choice.outputs[i]}});
  }
  net.ops.insert(net.ops.end(), renamings.begin(), renamings.end());
}

}  // namespace

void DecoderEdit::ApplyTo(Net& predict) const {
  if (known_flag) InlineLastIf(predict, known_flag->first, known_flag->second);
  // A cache that keeps every position grows in place, and can be rewound. The window hides the older ones all the same.
  for (Op& op : predict.ops) {
    if (op.domain == kNativeDomain) op.args.Erase("sliding_window_cache");
  }
  predict.outputs = {logits};
  if (!selects_last_token) return;
  const std::string last = NewNames(predict, {}).Like("last_token");
  predict.ops.push_back({"GivenTensorFill", {}, {last}, {{"values", Tensor::FromValues<int64_t>({1}, {-1})}}});
  predict.ops.push_back({"Gather", {logits, last}, {logits}, {{"axis", int64_t{-2}}}});
}

}  // namespace caffe2_lite
