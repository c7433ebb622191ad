// Sets of element types, and the step from a run-time DType to a C++ type.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/dtype.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

constexpr int kLastDType = static_cast<int>(DType::kFloat6E3M2);

// The type with this ONNX number. Throws if there is none.
DType DTypeFromNumber(int64_t number);
// The inverse of DTypeName. Throws if there is none.
DType DTypeNamed(const std::string& name);

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= uint32_t{1} << static_cast<int>(dtype);
  }

  constexpr bool Contains(DType dtype) const { return ((bits_ >> static_cast<int>(dtype)) & 1) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  // "float32 or float64".
  std::string ToString() const;

 private:
  uint32_t bits_ = 0;
};

// A list of C++ element types that a kernel is compiled for.
template <class... Ts>
struct TypeList {
  static constexpr TypeSet kSet = {DTypeOf<Ts>()...};

  template <class... More>
  using With = TypeList<Ts..., More...>;

  // Returns `visit.template operator()<T>()` for the T that holds `dtype`.
  template <class Visitor>
  static auto Dispatch(DType dtype, const Visitor& visit) {
    C2L_CHECK(kSet.Contains(dtype), "the element type is ", dtype, " but must be ", kSet.ToString());
    return Select<Visitor, Ts...>(dtype, visit);
  }

 private:
  template <class Visitor, class T, class... Rest>
  static auto Select(DType dtype, const Visitor& visit) {
    if constexpr (sizeof...(Rest) > 0) {
      if (dtype != DTypeOf<T>()) return Select<Visitor, Rest...>(dtype, visit);
    }
    return visit.template operator()<T>();
  }
};

using FloatTypes = TypeList<float, double>;
using IndexTypes = TypeList<int32_t, int64_t>;
using IntegerTypes = IndexTypes::With<int8_t, int16_t, uint8_t, uint16_t, uint32_t, uint64_t>;
using NumericTypes = IntegerTypes::With<float, double>;

// The floats that operators compute in float32.
constexpr TypeSet kHalfTypes = {DType::kFloat16, DType::kBFloat16};

// An element of a tensor of strings. Assigning to it counts against the memory limit, until the tensor is freed.
struct CountedString : std::string {
  CountedString() = default;
  CountedString(const CountedString&) = default;
  CountedString& operator=(const CountedString& other);

  // What a string of this length takes besides itself.
  static size_t HeapBytes(size_t length) { return length < sizeof(std::string) / 2 ? 0 : length; }
};

// Calls `visit.template operator()<T>()` with a T that can move one element of `dtype`. Code that only moves data is
// thus compiled six times, not once for each type.
template <class Visitor>
auto DispatchByWidth(DType dtype, const Visitor& visit) {
  if (dtype == DType::kString) return visit.template operator()<CountedString>();
  switch (DTypeSize(dtype)) {
    case 1: return visit.template operator()<uint8_t>();
    case 2: return visit.template operator()<uint16_t>();
    case 4: return visit.template operator()<uint32_t>();
    case 8: return visit.template operator()<uint64_t>();
    default: return visit.template operator()<std::complex<double>>();
  }
}

// Copies `count` elements of any type between buffers that do not overlap.
void CopyElements(DType dtype, const void* from, void* to, int64_t count);

bool IsAlignedFor(DType dtype, const void* data);

// The elements of an integer tensor of any width.
std::vector<int64_t> ToInt64s(const Tensor& tensor);

}  // namespace caffe2_lite
