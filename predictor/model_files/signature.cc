#include "predictor/model_files/signature.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/base/value_infos.h"

namespace caffe2_lite {
namespace {

bool Allows(DType declared, DType given) { return declared == DType::kUndefined || declared == given; }

// The first tensor or map in the blob that is not of the declared types, or null. Shapes do not count, since what
// exporters declare for the elements of a sequence is often wrong.
const Blob* FindMisfit(const ValueInfo& declared, const Blob& blob) {
  switch (blob.kind()) {
    case Blob::Kind::kTensor:
      return declared.key_dtype == DType::kUndefined && Allows(declared.dtype, blob.tensor().dtype()) ? nullptr : &blob;
    case Blob::Kind::kMap:
      return declared.key_dtype == blob.map().keys.dtype() && Allows(declared.dtype, blob.map().values.dtype())
                 ? nullptr
                 : &blob;
    case Blob::Kind::kSequence:
      for (const Blob& element : blob.sequence()) {
        if (const Blob* misfit = FindMisfit(declared, element)) return misfit;
      }
      return nullptr;
    case Blob::Kind::kEmpty: break;
  }
  return &blob;
}

bool HasDeclaredShape(const ValueInfo& declared, const Blob& blob) {
  const auto fits = [](const Dimension& dimension, int64_t size) { return dimension.size.value_or(size) == size; };
  return !blob.is_tensor() || !declared.shape || std::ranges::equal(*declared.shape, blob.tensor().shape(), fits);
}

const Blob* MisfitOf(const ValueInfo& declared, const Blob& blob) {
  if (declared.kind == Blob::Kind::kTensor && declared.dtype == DType::kUndefined && !declared.shape) return nullptr;
  if (declared.is_optional && blob.empty()) return nullptr;
  return blob.kind() == declared.kind && HasDeclaredShape(declared, blob) ? FindMisfit(declared, blob) : &blob;
}

std::string DescribeWithTypes(const Blob& blob) {
  if (blob.kind() != Blob::Kind::kMap) return Describe(blob);
  return StrCat("a map from ", blob.map().keys.dtype(), " to ", blob.map().values.dtype());
}

}  // namespace

Signature::Declarations::Declarations(const std::vector<ValueInfo>& infos) {
  for (const ValueInfo& info : infos) Add(info);
}

void Signature::Declarations::Add(ValueInfo info) {
  positions_.Add(info.name, list_.size());
  list_.push_back(std::move(info));
}

const ValueInfo* Signature::Declarations::Find(std::string_view name) const {
  const size_t* position = positions_.Find(name);
  return position != nullptr ? &list_[*position] : nullptr;
}

Signature::Signature(const NetPair& nets) : inputs_(nets.predict.input_info) {
  for (const std::string& name : WrittenNames(nets.init)) names_.Insert(name);
  // A net built by hand declares nothing. Its inputs are the names that it expects and the init net does not fill.
  for (const std::string& name : nets.predict.inputs) {
    if (names_.Insert(name) && FindInput(name) == nullptr) inputs_.Add({name});
  }
  for (std::string& name : FreeNames(nets.predict)) {
    if (names_.Insert(name) && FindInput(name) == nullptr) inputs_.Add({std::move(name)});
  }
  for (const ValueInfo& input : inputs()) names_.Insert(input.name);
  for (const std::string& name : WrittenNames(nets.predict)) names_.Insert(name);

  const Declarations declared_outputs(nets.predict.output_info);
  for (const std::string& name : nets.predict.outputs) {
    const ValueInfo* declared = declared_outputs.Find(name);
    outputs_.Add(declared != nullptr ? *declared : ValueInfo{name});
  }
}

std::vector<std::string> Signature::RequiredInputs() const { return RequiredNames(inputs()); }

const ValueInfo* Signature::FindInput(std::string_view name) const { return inputs_.Find(name); }
const ValueInfo* Signature::FindOutput(std::string_view name) const { return outputs_.Find(name); }

void Signature::CheckName(std::string_view name, std::string_view use) const {
  if (!HasBlob(name)) FailOnUnknownBlob(name, use, inputs(), outputs(), Blobs());
}

std::vector<std::string> Signature::Expand(std::span<const std::string> patterns, std::string_view use) const {
  std::vector<std::string> names;
  NameSet listed;
  for (const std::string& pattern : patterns) {
    if (HasBlob(pattern) || !IsGlob(pattern)) {
      CheckName(pattern, use);
      listed.Insert(names.emplace_back(pattern));
      continue;
    }
    for (std::string& name : ResolveNames({&pattern, 1}, Blobs(), "blob")) {
      if (listed.Insert(name)) names.push_back(std::move(name));
    }
  }
  return names;
}

std::vector<std::string> NamesOf(const std::vector<ValueInfo>& infos) {
  std::vector<std::string> names;
  names.reserve(infos.size());
  for (const ValueInfo& info : infos) names.push_back(info.name);
  return names;
}

bool Fits(const ValueInfo& declared, const Blob& blob) { return MisfitOf(declared, blob) == nullptr; }

bool IsListedScalar(const ValueInfo& declared, const Blob& blob) {
  return declared.shape && declared.shape->empty() && declared.kind == Blob::Kind::kTensor && blob.is_tensor() &&
         blob.tensor().rank() == 1 && blob.tensor().size() == 1;
}

void CheckFeed(const ValueInfo& declared, const Blob& blob) {
  C2L_CHECK(!blob.is_tensor() || blob.tensor().rank() <= CurrentLimits().rank, "the input ", Quoted(declared.name),
            " has ", blob.tensor().rank(), " axes, which exceeds the limit on rank of ", CurrentLimits().rank);
  if (IsListedScalar(declared, blob) && Allows(declared.dtype, blob.tensor().dtype())) return;
  const Blob* const misfit = MisfitOf(declared, blob);
  C2L_CHECK(misfit == nullptr, "the input ", Quoted(declared.name), misfit == &blob ? " is " : " holds ",
            DescribeWithTypes(*misfit), " but the model takes ", Describe(declared));
}

}  // namespace caffe2_lite
