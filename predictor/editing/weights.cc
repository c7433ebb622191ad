#include "predictor/editing/weights.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

void CheckReplacement(const std::string& name, const Tensor& value, const Workspace& weights,
                      const Signature& signature) {
  signature.CheckName(name, "replace");
  const ValueInfo* const input = signature.FindInput(name);
  C2L_CHECK(weights.HasBlob(name) && (input == nullptr || input->has_default), Quoted(name),
            " is no weight, so it can only be fed");
  const Blob old = weights.FetchBlob(name);
  C2L_CHECK(old.is_tensor() && InfoOf(old.tensor()) == InfoOf(value), "the new value of ", Quoted(name), " is ",
            Describe(value), " but the weight is ", Describe(old));
}

void CheckStandIn(const ValueInfo& fed, const Net& init) {
  const auto weight = std::ranges::find(init.output_info, fed.name, &ValueInfo::name);
  if (weight == init.output_info.end() || !weight->shape || !fed.shape) return;
  C2L_CHECK(fed.shape->size() == weight->shape->size(), Quoted(fed.name), " is given with rank ", fed.shape->size(),
            " but must keep the rank ", weight->shape->size(), " that the nets give it");
}

std::vector<size_t> StoreWeights(const TensorMap& weights, Net& init) {
  std::vector<Op> ops = std::exchange(init.ops, {});
  std::unordered_map<std::string, size_t> last_write;
  for (size_t i = 0; i < ops.size(); ++i) {
    for (const std::string& name : ops[i].outputs) {
      if (weights.contains(name)) last_write[name] = i;
    }
  }
  std::vector<size_t> positions;
  for (size_t i = 0; i < ops.size(); ++i) {
    std::vector<std::string> names = ops[i].outputs;
    std::erase_if(names, [&](const std::string& name) { return !weights.contains(name) || last_write[name] != i; });
    if (names.size() < ops[i].outputs.size()) init.ops.push_back(std::move(ops[i]));
    for (const std::string& name : names) {
      positions.push_back(init.ops.size());
      init.ops.push_back({"GivenTensorFill", {}, {name}, {{"values", weights.at(name).To("cpu")}}});
    }
  }
  return positions;
}

NetPair WithBlobsOf(const Workspace* parent, NetPair nets) {
  if (parent == nullptr) return nets;
  std::vector<std::string> wanted = FreeNames(nets.init);
  NameSet settled;
  for (const std::string& name : WrittenNames(nets.init)) settled.Insert(name);
  for (const ValueInfo& input : nets.predict.input_info) {
    if (!input.has_default) settled.Insert(input.name);
  }
  for (const std::string& name : wanted) settled.Insert(name);
  for (std::string& name : FreeNames(nets.predict)) {
    if (settled.Insert(name)) wanted.push_back(std::move(name));
  }
  std::vector<Op> fills;
  for (const std::string& name : wanted) {
    const Blob blob = parent->HasBlob(name) ? parent->FetchBlob(name) : Blob();
    if (blob.is_tensor()) fills.push_back({"GivenTensorFill", {}, {name}, {{"values", blob.tensor().To("cpu")}}});
  }
  nets.init.ops.insert(nets.init.ops.begin(), fills.begin(), fills.end());
  return nets;
}

const Tensor* StoredTensor(const Op& op) {
  if (op.type != "GivenTensorFill" || op.outputs.size() != 1) return nullptr;
  return std::get_if<Tensor>(op.args.Find("values"));
}

}  // namespace caffe2_lite
