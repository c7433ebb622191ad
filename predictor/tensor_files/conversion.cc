#include "predictor/tensor_files/conversion.h"

#include <optional>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "operators/common/converter.h"
#include "predictor/tensor_files/elements.h"

namespace caffe2_lite {
namespace {

Tensor Convert(const ValueInfo& expected, const Tensor& tensor) {
  const DType from = tensor.dtype();
  const DType to = expected.dtype;
  const auto refusal = [&] {
    return StrCat("the input ", Quoted(expected.name), expected.kind == Blob::Kind::kTensor ? " is " : " holds ",
                  Describe(tensor), " but the model takes ", Describe(expected));
  };
  C2L_CHECK(IsRealNumber(from) && IsRealNumber(to) && (IsWholeNumber(from) || !IsWholeNumber(to)), refusal());
  Tensor converted = Converted(tensor, to);
  const bool is_rounded = from == DType::kFloat64 && to == DType::kFloat32;
  const std::optional<int64_t> misfit = is_rounded ? FindOverflow(tensor, converted) : FindChange(tensor, converted);
  C2L_CHECK(!misfit, refusal(), ", which cannot hold its element ", *misfit, ", ", ElementText(tensor, *misfit));
  return converted;
}

}  // namespace

void ConvertFeed(const ValueInfo& expected, Blob& blob) {
  if (expected.dtype == DType::kUndefined || expected.kind != blob.kind()) return;
  if (blob.is_tensor()) {
    if (blob.tensor().dtype() != expected.dtype) blob = Convert(expected, blob.tensor());
  } else if (blob.kind() == Blob::Kind::kSequence && expected.key_dtype == DType::kUndefined) {
    Blob::Sequence elements = blob.sequence();
    for (Blob& element : elements) {
      if (element.is_tensor() && element.tensor().dtype() != expected.dtype)
        element = Convert(expected, element.tensor());
    }
    blob = Blob(std::move(elements));
  }
}

}  // namespace caffe2_lite
