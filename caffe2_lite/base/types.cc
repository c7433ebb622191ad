#include "caffe2_lite/base/types.h"

#include <algorithm>
#include <cstring>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {

DType DTypeNamed(const std::string& name) {
  for (int number = 1; number <= kLastDType; ++number) {
    if (DTypeName(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  Fail("there is no element type ", Quoted(name));
}

DType DTypeFromNumber(int64_t number) {
  C2L_CHECK(number >= 1 && number <= kLastDType, "there is no element type number ", number);
  return static_cast<DType>(number);
}

std::string TypeSet::ToString() const {
  std::vector<std::string> names;
  for (int number = 1; number <= kLastDType; ++number) {
    if (const DType dtype = DTypeFromNumber(number); Contains(dtype)) names.emplace_back(DTypeName(dtype));
  }
  if (names.size() < 2) return Join(names, "");
  return StrCat(Join(std::span(names).first(names.size() - 1), ", "), " or ", names.back());
}

CountedString& CountedString::operator=(const CountedString& other) {
  if (this == &other) return *this;
  if (const size_t bytes = HeapBytes(size()); bytes > 0) Budget::RefundText(bytes);
  if (const size_t bytes = HeapBytes(other.size()); bytes > 0) Budget::ChargeText(bytes);
  assign(other);
  return *this;
}

void CopyElements(DType dtype, const void* from, void* to, int64_t count) {
  if (count == 0) return;
  if (dtype == DType::kString) {
    std::copy_n(static_cast<const CountedString*>(from), count, static_cast<CountedString*>(to));
  } else {
    std::memcpy(to, from, count * DTypeSize(dtype));
  }
}

bool IsAlignedFor(DType dtype, const void* data) {
  return reinterpret_cast<uintptr_t>(data) % std::clamp<size_t>(DTypeSize(dtype), 1, alignof(double)) == 0;
}

std::vector<int64_t> ToInt64s(const Tensor& tensor) {
  return IntegerTypes::Dispatch(tensor.dtype(), [&]<class T>() {
    const std::span<const T> values = tensor.values<T>();
    return std::vector<int64_t>(values.begin(), values.end());
  });
}

}  // namespace caffe2_lite
