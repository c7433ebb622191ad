#include "predictor/tensor_files/elements.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "operators/common/converter.h"
#include "operators/common/number_text.h"

namespace caffe2_lite {
namespace {

constexpr TypeSet kNarrowIntegers = {DType::kInt4, DType::kUInt4, DType::kInt2, DType::kUInt2};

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

// The first position at which `differ` holds for the two elements. A long double holds any 64-bit integer exactly.
template <class Differ>
std::optional<int64_t> FindPair(const Tensor& before, const Tensor& after, const Differ& differ) {
  constexpr int64_t kBlock = 1024;
  const Tensor plain[] = {ToPlainType(before), ToPlainType(after)};
  std::vector<long double> blocks[2];
  for (int64_t first = 0; first < before.size(); first += kBlock) {
    for (const int side : {0, 1}) {
      NumericTypes::With<bool>::Dispatch(plain[side].dtype(), [&]<class T>() {
        const T* const values = plain[side].data<T>() + first;
        blocks[side].assign(values, values + std::min(kBlock, before.size() - first));
      });
    }
    for (size_t i = 0; i < blocks[0].size(); ++i) {
      if (differ(blocks[0][i], blocks[1][i])) return first + i;
    }
  }
  return {};
}

}  // namespace

bool IsWholeNumber(DType dtype) { return (IntegerTypes::With<bool>::kSet | kNarrowIntegers).Contains(dtype); }

bool IsRealNumber(DType dtype) {
  return !TypeSet{DType::kUndefined, DType::kString, DType::kComplex64, DType::kComplex128}.Contains(dtype);
}

Tensor ToPlainType(const Tensor& tensor) {
  if (PlainTypes::kSet.Contains(tensor.dtype())) return tensor;
  return Converted(tensor, kNarrowIntegers.Contains(tensor.dtype()) ? DType::kInt8 : DType::kFloat32);
}

std::optional<int64_t> FindChange(const Tensor& before, const Tensor& after) {
  return FindPair(before, after,
                  [](long double a, long double b) { return a != b && !(std::isnan(a) && std::isnan(b)); });
}

std::optional<int64_t> FindOverflow(const Tensor& before, const Tensor& after) {
  // The usual case is an image of float64, and has nothing to find.
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (after.dtype() == DType::kFloat32 && std::ranges::all_of(after.values<float>(), is_finite)) return {};
  return FindPair(before, after, [](long double a, long double b) { return std::isfinite(a) && !std::isfinite(b); });
}

Shape CoordinatesOf(const Shape& shape, int64_t index) {
  Shape coordinates = StridesOf(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) coordinates[axis] = index / coordinates[axis] % shape[axis];
  return coordinates;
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
