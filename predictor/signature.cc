#include "predictor/signature.h"

#include <algorithm>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"

namespace caffe2_lite {

Signature::Signature(const NetPair& nets) : inputs_(nets.predict.input_info) {
  for (std::string& name : WrittenNames(nets.init)) names_.insert(std::move(name));
  // A net built by hand declares nothing. Its inputs are the names that it expects and the init net does not fill.
  for (const std::string& name : nets.predict.inputs) {
    if (names_.insert(name).second && FindInput(name) == nullptr) inputs_.push_back({name});
  }
  for (std::string& name : FreeNames(nets.predict)) {
    if (names_.insert(name).second && FindInput(name) == nullptr) inputs_.push_back({std::move(name)});
  }
  for (const ValueInfo& input : inputs_) names_.insert(input.name);
  for (std::string& name : WrittenNames(nets.predict)) names_.insert(std::move(name));

  const std::vector<ValueInfo>& declared = nets.predict.output_info;
  for (const std::string& name : nets.predict.outputs) {
    const auto found = std::ranges::find(declared, name, &ValueInfo::name);
    outputs_.push_back(found != declared.end() ? *found : ValueInfo{name});
  }
}

std::vector<std::string> Signature::RequiredInputs() const {
  std::vector<std::string> names;
  for (const ValueInfo& input : inputs_) {
    if (!input.has_default) names.push_back(input.name);
  }
  return names;
}

const ValueInfo* Signature::FindInput(const std::string& name) const {
  const auto found = std::ranges::find(inputs_, name, &ValueInfo::name);
  return found != inputs_.end() ? &*found : nullptr;
}

void Signature::CheckName(const std::string& name, std::string_view use) const {
  if (HasBlob(name)) return;
  const auto list = [](const std::vector<ValueInfo>& infos) {
    std::vector<std::string> names;
    for (const ValueInfo& info : infos) {
      if (!info.has_default) names.push_back(Quoted(info.name));
    }
    return names.empty() ? "nothing" : Join(names, ", ");
  };
  Fail("there is no blob ", Quoted(name), " to ", use, "; the model takes ", list(inputs_), " and gives ",
       list(outputs_));
}

void CheckFeed(const ValueInfo& declared, const Tensor& tensor) {
  const auto fits = [](const Dimension& dimension, int64_t size) { return dimension.size.value_or(size) == size; };
  C2L_CHECK(declared.kind == Blob::Kind::kTensor &&
                (declared.dtype == DType::kUndefined || declared.dtype == tensor.dtype()) &&
                (!declared.shape || std::ranges::equal(*declared.shape, tensor.shape(), fits)),
            "the input ", Quoted(declared.name), " is ", tensor.dtype(), tensor.shape(), " but the model takes ",
            Describe(declared));
}

}  // namespace caffe2_lite
