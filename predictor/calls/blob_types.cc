#include "predictor/calls/blob_types.h"

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <span>

namespace caffe2_lite {
namespace {

// The sizes that the free dimensions of the inputs are given.
struct Trial {
  int64_t first;  // Of an input's first axis.
  int64_t other;
  int64_t apart = 0;  // What each new name, and each dimension without one, gets more than the last.
};

// Alike for models that compare a mask with a cache, and apart lest a ratio of two seem fixed. Multiples of 32 suit
// those that shrink an image, and a prime shows the padding that they add.
constexpr std::array<Trial, 5> kTrials = {{{1, 1}, {64, 64}, {1, 96}, {3, 509}, {2, 128, 32}}};

bool HasFreeDimension(const ValueInfo& input) {
  return HasTypeAndRank(input) && std::ranges::any_of(*input.shape, [](const Dimension& dim) { return !dim.size; });
}

bool IsTried(const ValueInfo& input) { return HasTypeAndRank(input) && !input.has_default && !input.is_optional; }

void AddInputs(const Signature& signature, Trial trial, ShapeInference& inference) {
  DimensionSizes sizes;
  for (const ValueInfo& input : signature.inputs()) {
    if (!IsTried(input)) continue;
    Shape shape;
    for (const Dimension& dim : *input.shape) {
      if (dim.size || sizes.contains(dim.symbol)) {
        shape.push_back(dim.size ? *dim.size : sizes[dim.symbol]);
        continue;
      }
      shape.push_back(shape.empty() ? trial.first : trial.other += trial.apart);
      if (!dim.symbol.empty()) sizes[dim.symbol] = shape.back();
    }
    inference.AddInput(input.name, {input.dtype, shape});
  }
}

// The name of the inputs' free dimensions that have this axis's size in every trial, if they share one.
std::string SymbolOf(std::span<const TensorInfo* const> seen, int axis, const Signature& signature,
                     const std::deque<ShapeInference>& trials) {
  std::set<std::string> symbols;
  for (const ValueInfo& input : signature.inputs()) {
    for (int its = 0; IsTried(input) && its < std::ssize(*input.shape); ++its) {
      const auto agrees = [&](const TensorInfo* info, const ShapeInference& trial) {
        const TensorInfo* const fed = trial.Find(input.name);
        return fed != nullptr && its < fed->rank() && fed->shape[its] == info->shape[axis];
      };
      if (std::ranges::equal(seen, trials, agrees)) symbols.insert((*input.shape)[its].symbol);
    }
  }
  return symbols.size() == 1 ? *symbols.begin() : "";
}

// What all the trials that got so far agree on. One alone tells no size, unless there is no other.
ValueInfo Merged(const std::string& name, const Signature& signature, const std::deque<ShapeInference>& trials) {
  std::vector<const TensorInfo*> seen;
  for (const ShapeInference& trial : trials) {
    if (const TensorInfo* info = trial.Find(name)) seen.push_back(info);
  }
  if (seen.empty()) return {name};
  const TensorInfo& one = *seen[0];
  ValueInfo info = {.name = name, .dtype = one.dtype};
  if (std::ranges::count(seen, one.rank(), &TensorInfo::rank) < std::ssize(seen)) return info;
  info.shape.emplace(one.rank());
  for (int axis = 0; axis < one.rank() && (seen.size() > 1 || trials.size() == 1); ++axis) {
    const auto agrees = [&](const TensorInfo* other) { return other->shape[axis] == one.shape[axis]; };
    Dimension& dimension = (*info.shape)[axis];
    if (std::ranges::all_of(seen, agrees)) {
      dimension.size = one.shape[axis];
    } else if (seen.size() == trials.size()) {
      dimension.symbol = SymbolOf(seen, axis, signature, trials);
    }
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
    if (IsTried(input)) {
      inference.AddInput(input.name, {input.dtype, ShapeOf(input, sizes, otherwise)});
    }
  }
}

NameMap<ValueInfo> InferBlobTypes(const NetPair& nets, const Signature& signature) {
  std::deque<ShapeInference> trials;
  for (const Trial& trial :
       std::span(kTrials).first(std::ranges::any_of(signature.inputs(), HasFreeDimension) ? kTrials.size() : 1)) {
    ShapeInference& inference = trials.emplace_back();
    for (const Op& op : nets.init.ops) inference.Add(op);
    for (const std::string& name : signature.RequiredInputs()) inference.Forget(name);  // Caffe2's dummies.
    AddInputs(signature, trial, inference);
    for (const Op& op : nets.predict.ops) inference.Add(op);
  }
  NameMap<ValueInfo> infos;
  for (const std::string& name : signature.Blobs()) {
    const ValueInfo* output = signature.FindOutput(name);
    const ValueInfo inferred = Merged(name, signature, trials);
    infos[name] = output != nullptr && inferred.dtype == DType::kUndefined ? *output : inferred;
  }
  return infos;
}

}  // namespace caffe2_lite
