#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace caffe2_lite {

// Element types, numbered as in ONNX. In memory a 6-, 4- or 2-bit element takes a whole byte (the integers sign- or
// zero-extended, the floats in the low bits), a bool is a byte that is 0 or 1, and a string is a std::string.
enum class DType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};

// The NumPy-style name, such as "float32".
std::string_view DTypeName(DType dtype);

// The bytes that one element takes in memory.
size_t DTypeSize(DType dtype);

// The element type that the C++ type T holds.
template <class T>
consteval DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? DType::kInt8 : DType::kUInt8;
    if (sizeof(T) == 2) return kSigned ? DType::kInt16 : DType::kUInt16;
    if (sizeof(T) == 4) return kSigned ? DType::kInt32 : DType::kUInt32;
    return kSigned ? DType::kInt64 : DType::kUInt64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::kComplex64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return DType::kComplex128;
  } else {
    static_assert(std::is_same_v<T, std::string>, "T is no element type; use raw_data() for the narrow floats");
    return DType::kString;
  }
}

}  // namespace caffe2_lite
