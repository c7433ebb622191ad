#include "tests/fuzz/harness/run_model.h"

#include <span>

#include "tests/fuzz/harness/attempt.h"
#include "tests/fuzz/mutation/tensors.h"

namespace caffe2_lite::fuzz {
namespace {

constexpr int64_t kFreeDimension = 2;

Blob MakeUp(const ValueInfo& input) {
  const DType dtype = input.dtype == DType::kUndefined ? DType::kFloat32 : input.dtype;
  Shape shape;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>(2)))
    shape.push_back(dimension.size.value_or(kFreeDimension));
  const Blob element = input.key_dtype == DType::kUndefined
                           ? Blob(Counting(dtype, shape))
                           : Blob(Blob::Map{Counting(input.key_dtype, {3}), Counting(dtype, {3})});
  return input.kind == Blob::Kind::kSequence ? Blob(Blob::Sequence(3, element)) : element;
}

}  // namespace

bool RunBothWays(FunctionRef<Predictor(const Options&)> load, const BlobMap& feeds) {
  bool ran = false;
  for (const bool optimize : {true, false}) {
    Attempt([&] {
      const Predictor predictor = load(FuzzOptions(optimize));
      BlobMap inputs;
      for (const ValueInfo& input : predictor.inputs()) {
        if (const auto fed = feeds.find(input.name); fed != feeds.end()) {
          inputs.insert(*fed);
        } else if (!input.has_default) {
          inputs.emplace(input.name, MakeUp(input));
        }
      }
      for (const auto& [name, result] : predictor.RunBlobs(inputs)) ReadThrough(result);
      ran = true;
    });
  }
  return ran;
}

bool RunBothWays(std::string_view model, const BlobMap& feeds) {
  return RunBothWays(
      [&](const Options& options) { return Predictor::LoadFromBuffer(std::as_bytes(std::span(model)), options); },
      feeds);
}

}  // namespace caffe2_lite::fuzz
