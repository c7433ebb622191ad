#include "predictor/blob_types.h"

#include <array>

namespace caffe2_lite {
namespace {

// The first suits models that compare a mask with a cache, and the second those that shrink an image.
constexpr std::array<int64_t, 2> kTrialSizes = {1, 64};

ValueInfo Merged(const std::string& name, const TensorInfo* a, const TensorInfo* b) {
  if (a == nullptr && b == nullptr) return {name};
  const TensorInfo& one = a != nullptr ? *a : *b;
  ValueInfo info = {.name = name, .dtype = one.dtype};
  const bool has_both = a != nullptr && b != nullptr;
  if (has_both && a->rank() != b->rank()) return info;
  info.shape.emplace(one.rank());
  for (int axis = 0; has_both && axis < one.rank(); ++axis) {
    if (a->shape[axis] == b->shape[axis]) (*info.shape)[axis].size = one.shape[axis];
  }
  return info;
}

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
                         int64_t otherwise, ShapeInference& inference) {
  for (const Op& op : nets.init.ops) inference.Add(op);
  for (const ValueInfo& input : signature.inputs()) {
    if (HasTypeAndRank(input) && !input.has_default && !input.is_optional) {
      inference.AddInput(input.name, {input.dtype, ShapeOf(input, sizes, otherwise)});
    }
  }
}

NameMap<ValueInfo> InferBlobTypes(const NetPair& nets, const Signature& signature) {
  std::array<ShapeInference, kTrialSizes.size()> trials;
  for (size_t i = 0; i < trials.size(); ++i) {
    AddWeightsAndInputs(nets, signature, {}, kTrialSizes[i], trials[i]);
    for (const Op& op : nets.predict.ops) trials[i].Add(op);
  }
  NameMap<ValueInfo> infos;
  for (const std::string& name : signature.Blobs()) {
    const ValueInfo* output = signature.FindOutput(name);
    const ValueInfo inferred = Merged(name, trials[0].Find(name), trials[1].Find(name));
    infos[name] = output != nullptr && inferred.dtype == DType::kUndefined ? *output : inferred;
  }
  return infos;
}

}  // namespace caffe2_lite
