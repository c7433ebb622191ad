#include "predictor/tensor_files/elements.h"

#include <array>
#include <charconv>
#include <cmath>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/half.h"

namespace caffe2_lite {
namespace {

template <class... Params>
std::string ToChars(Params... params) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), params...).ptr};
}

std::string Text(bool value) { return value ? "true" : "false"; }
std::string Text(const std::string& value) { return Quoted(value); }
std::string Text(std::integral auto value) { return StrCat(value); }
std::string Text(std::floating_point auto value) { return NumberText(value); }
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

std::optional<Tensor> ToPlainType(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (PlainTypes::kSet.Contains(dtype)) return tensor;
  if (kHalfTypes.Contains(dtype)) {
    Tensor floats = Tensor::Uninitialized(DType::kFloat32, tensor.shape());
    HalvesToFloats(dtype, tensor.raw_data(), floats.mutable_data<float>(), tensor.size());
    return floats;
  }
  const bool is_signed = dtype == DType::kInt4 || dtype == DType::kInt2;
  if (!is_signed && dtype != DType::kUInt4 && dtype != DType::kUInt2) return std::nullopt;
  Tensor bytes = Tensor::Uninitialized(is_signed ? DType::kInt8 : DType::kUInt8, tensor.shape());
  CopyElements(dtype, tensor.raw_data(), bytes.mutable_raw_data(), tensor.size());
  return bytes;
}

std::string NumberText(float value) { return std::isnan(value) ? "nan" : ToChars(value); }
std::string NumberText(double value) { return std::isnan(value) ? "nan" : ToChars(value); }

std::string ElementText(const Tensor& tensor, int64_t index) {
  const Tensor element = ElementAt(tensor, index);
  const std::optional<Tensor> plain = ToPlainType(element);
  if (!plain) return "0x" + ToChars(*static_cast<const uint8_t*>(element.raw_data()), 16);
  return PlainTypes::Dispatch(plain->dtype(), [&]<class T>() { return Text(*plain->data<T>()); });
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
