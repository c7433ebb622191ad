#include "predictor/calls/blob_types.h"

#include <span>

namespace caffe2_lite {
namespace {

bool IsAlwaysFed(const ValueInfo& input) { return HasTypeAndRank(input) && !input.has_default && !input.is_optional; }

}  // namespace

bool HasTypeAndRank(const ValueInfo& info) {
  return info.kind == Blob::Kind::kTensor && info.dtype != DType::kUndefined && info.shape;
}

Shape ShapeOf(const ValueInfo& info, const DimensionSizes& sizes, int64_t otherwise) {
  Shape shape;
  for (const Dimension& dim : *info.shape) {
    shape.push_back(dim.size.value_or(sizes.contains(dim.symbol) ? sizes.at(dim.symbol) : otherwise));
  }
  return shape;
}

void AddSizes(const ValueInfo& declared, const Blob& blob, DimensionSizes& sizes) {
  if (!declared.shape || !blob.is_tensor() || blob.tensor().rank() != std::ssize(*declared.shape)) return;
  for (int axis = 0; axis < blob.tensor().rank(); ++axis) {
    const std::string& symbol = (*declared.shape)[axis].symbol;
    if (!symbol.empty()) sizes.emplace(symbol, blob.tensor().shape()[axis]);
  }
}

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
