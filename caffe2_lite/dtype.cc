#include "caffe2_lite/dtype.h"

#include <array>

#include "caffe2_lite/base/types.h"

namespace caffe2_lite {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
};

constexpr std::array<Traits, kLastDType + 1> kTraits = {{
    {"undefined", 0},
    {"float32", 4},
    {"uint8", 1},
    {"int8", 1},
    {"uint16", 2},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"string", sizeof(std::string)},
    {"bool", 1},
    {"float16", 2},
    {"float64", 8},
    {"uint32", 4},
    {"uint64", 8},
    {"complex64", 8},
    {"complex128", 16},
    {"bfloat16", 2},
    {"float8_e4m3fn", 1},
    {"float8_e4m3fnuz", 1},
    {"float8_e5m2", 1},
    {"float8_e5m2fnuz", 1},
    {"uint4", 1},
    {"int4", 1},
    {"float4_e2m1fn", 1},
    {"float8_e8m0fnu", 1},
    {"uint2", 1},
    {"int2", 1},
    {"float6_e2m3fn", 1},
    {"float6_e3m2fn", 1},
}};

const Traits& TraitsOf(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return kTraits[index < kTraits.size() ? index : 0];
}

}  // namespace

std::string_view DTypeName(DType dtype) { return TraitsOf(dtype).name; }

size_t DTypeSize(DType dtype) { return TraitsOf(dtype).size; }

}  // namespace caffe2_lite
