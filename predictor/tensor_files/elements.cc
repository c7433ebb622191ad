#include "predictor/tensor_files/elements.h"

#include <cmath>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "operators/common/converter.h"
#include "operators/common/number_text.h"

namespace caffe2_lite {
namespace {

std::string Text(bool value) { return value ? "true" : "false"; }
std::string Text(const std::string& value) { return Quoted(value); }
std::string Text(std::integral auto value) { return StrCat(value); }
std::string Text(std::floating_point auto value) { return FormatNumber(value); }
template <class T>
std::string Text(std::complex<T> value) {
  return StrCat(Text(value.real()), std::signbit(value.imag()) ? '-' : '+', Text(std::abs(value.imag())), 'j');
}

// One element, as a scalar.
Tensor ElementAt(const Tensor& tensor, int64_t index) {
  Tensor element(tensor.dtype(), {});
  const auto* const data = static_cast<const std::byte*>(tensor.raw_data());
  CopyElements(tensor.dtype(), data + index * DTypeSize(tensor.dtype()), element.mutable_raw_data(), 1);
  return element;
}

}  // namespace

Tensor ToPlainType(const Tensor& tensor) {
  constexpr TypeSet kNarrowIntegers = {DType::kInt4, DType::kUInt4, DType::kInt2, DType::kUInt2};
  if (PlainTypes::kSet.Contains(tensor.dtype())) return tensor;
  return Converted(tensor, kNarrowIntegers.Contains(tensor.dtype()) ? DType::kInt8 : DType::kFloat32);
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  const Tensor element = ToPlainType(ElementAt(tensor, index));
  return PlainTypes::Dispatch(element.dtype(), [&]<class T>() { return Text(*element.data<T>()); });
}

std::string Preview(const Tensor& tensor) {
  constexpr int64_t kWhole = 12;  // The most elements that are all shown.
  constexpr int64_t kEdge = 3;    // Beyond that, how many are shown at each end.
  if (tensor.rank() == 0) return ElementText(tensor, 0);
  std::vector<std::string> pieces;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (i == kEdge && tensor.size() > kWhole) {
      pieces.emplace_back("...");
      i = tensor.size() - kEdge;
    }
    pieces.push_back(ElementText(tensor, i));
  }
  return StrCat('[', Join(pieces, ", "), ']');
}

}  // namespace caffe2_lite
