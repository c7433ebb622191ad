#include "predictor/calls/call.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"

namespace caffe2_lite {
namespace {

thread_local std::vector<NamedBlob> spare_inputs;

const Tensor& Nothing() {
  static const Tensor* const nothing = new Tensor;
  return *nothing;
}

// Keeps the memory of the old tensor's shape.
void Assign(Blob& blob, const Tensor& tensor) {
  Tensor kept = std::move(blob).tensor();
  kept = tensor;
  blob = std::move(kept);
}

}  // namespace

RecycledInputs::RecycledInputs(const TensorMap& inputs) : blobs_(std::move(spare_inputs)) {
  for (const auto& [name, tensor] : inputs) {
    if (count_ == blobs_.size()) blobs_.push_back({name, Nothing()});
    blobs_[count_].name = name;
    Assign(blobs_[count_++].blob, tensor);
  }
}

// The inputs are let go. A shape that began as an empty tensor's has room for it again.
RecycledInputs::~RecycledInputs() {
  for (size_t i = 0; i < count_; ++i) Assign(blobs_[i].blob, Nothing());
  spare_inputs = std::move(blobs_);
}

void CheckTensors(const Results& results) {
  const auto& [names, blobs] = results;
  for (size_t i = 0; i < names->size(); ++i) {
    C2L_CHECK(blobs[i].is_tensor(), Quoted((*names)[i]), " is ", Describe(blobs[i]), ", not a tensor; use RunBlobs");
  }
}

std::vector<std::string> ListedInputs(const Net& predict, size_t count) {
  C2L_CHECK(count <= predict.inputs.size(), "the list has ", count, " inputs but the net has only ",
            predict.inputs.size());
  std::vector<std::string> names(predict.inputs.begin(), predict.inputs.begin() + static_cast<ptrdiff_t>(count));
  for (NameSet seen; const std::string& name : names) {
    C2L_CHECK(seen.Insert(name), "the net lists the input ", Quoted(name), " twice, so give the inputs by name");
  }
  return names;
}

std::vector<std::string> KeysOf(const BlobMap& blobs) {
  std::vector<std::string> names;
  names.reserve(blobs.size());
  for (const auto& [name, _] : blobs) names.push_back(name);
  return names;
}

CallForm CallForm::Of(const Call& call, SortedInputs inputs, const Signature& signature) {
  CallForm form = {{}, call.options.fetch, call.options.until};
  if (call.stream != nullptr) form.stream = *call.stream;
  for (const NamedBlob* input : inputs) {
    if (const ValueInfo* declared = signature.FindInput(input->name)) {
      form.feeds.push_back(
          {*declared, true, declared->dtype == DType::kUndefined ? HalfTypeOf(input->blob) : DType::kUndefined});
      continue;
    }
    if (!form.stream || form.stream->FindInput(input->name) == nullptr) signature.CheckName(input->name, "feed");
    ValueInfo info = {std::string(input->name)};
    if (input->blob.is_tensor()) {
      info.dtype = input->blob.tensor().dtype();
      info.shape.emplace(input->blob.tensor().rank());
    }
    form.feeds.push_back({std::move(info), /*is_declared=*/false});
  }
  return form;
}

bool CallForm::Fits(const Call& call, SortedInputs inputs) const {
  const auto fits = [](const NamedBlob* given, const Input& input) {
    if (given->name != input.info.name) return false;
    if (input.is_declared) return input.info.dtype != DType::kUndefined || input.half_type == HalfTypeOf(given->blob);
    if (!input.info.shape) return true;
    return given->blob.is_tensor() && given->blob.tensor().dtype() == input.info.dtype &&
           given->blob.tensor().rank() == std::ssize(*input.info.shape);
  };
  return fetch == call.options.fetch && until == call.options.until &&
         (call.stream != nullptr ? stream == *call.stream : !stream) && std::ranges::equal(inputs, feeds, fits);
}

}  // namespace caffe2_lite
