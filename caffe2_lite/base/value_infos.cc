#include "caffe2_lite/base/value_infos.h"

#include <algorithm>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/name_search.h"

namespace caffe2_lite {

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

void CheckNames(const DimensionSizes& sizes, std::span<const ValueInfo> inputs) {
  for (const auto& entry : sizes) {
    const auto has_it = [&](const ValueInfo& input) {
      return input.shape && std::ranges::count(*input.shape, entry.first, &Dimension::symbol) > 0;
    };
    C2L_CHECK(std::ranges::any_of(inputs, has_it), "no input has a dimension named ", Quoted(entry.first));
  }
}

const ValueInfo* FindIn(std::span<const ValueInfo> infos, std::string_view name) {
  const auto found = std::ranges::find(infos, name, &ValueInfo::name);
  return found != infos.end() ? &*found : nullptr;
}

std::vector<std::string> RequiredNames(std::span<const ValueInfo> inputs) {
  std::vector<std::string> names;
  for (const ValueInfo& input : inputs) {
    if (!input.has_default) names.push_back(input.name);
  }
  return names;
}

void FailOnUnknownBlob(std::string_view name, std::string_view use, std::span<const ValueInfo> inputs,
                       std::span<const ValueInfo> outputs, const std::vector<std::string>& blobs) {
  const auto list = [](std::span<const ValueInfo> infos) {
    std::vector<std::string> names = RequiredNames(infos);
    std::ranges::transform(names, names.begin(), Quoted);
    return names.empty() ? "nothing" : Join(names, ", ");
  };
  Fail("there is no blob ", Quoted(name), " to ", use, "; the model takes ", list(inputs), " and gives ", list(outputs),
       Suggestions(name, blobs));
}

}  // namespace caffe2_lite
