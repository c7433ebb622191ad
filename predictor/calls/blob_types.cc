#include "predictor/calls/blob_types.h"

#include <span>

namespace caffe2_lite {
namespace {

bool IsAlwaysFed(const ValueInfo& input) { return HasTypeAndRank(input) && !input.has_default && !input.is_optional; }

}  // namespace

void AddWeightsAndInputs(const NetPair& nets, const Signature& signature, const DimensionSizes& sizes,
                         int64_t otherwise, FactAnalysis& facts) {
  for (const Op& op : nets.init.ops) facts.Add(op);
  for (const ValueInfo& input : signature.inputs()) {
    if (IsAlwaysFed(input)) {
      facts.Declare(input.name, {input.dtype, ShapeOf(input, sizes, otherwise)});
    }
  }
}

NameMap<ValueInfo> InferBlobTypes(const NetPair& nets, const Signature& signature) {
  FactAnalysis facts;
  for (const Op& op : nets.init.ops) facts.Add(op);
  for (const ValueInfo& input : signature.inputs()) {
    if (!input.has_default) facts.Declare(input);
  }
  for (const Op& op : nets.predict.ops) facts.Add(op);
  NameMap<ValueInfo> infos;
  for (const std::string& name : signature.Blobs()) {
    const ValueInfo* output = signature.FindOutput(name);
    const ValueInfo inferred = facts.Declaration(name);
    infos[name] = output != nullptr && inferred.dtype == DType::kUndefined ? *output : inferred;
  }
  return infos;
}

}  // namespace caffe2_lite
