#include "predictor/server/protocol/datatypes.h"

#include <string>
#include <utility>
#include <vector>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite::server {
namespace {

constexpr std::pair<DType, std::string_view> kDatatypes[] = {
    {DType::kBool, "BOOL"},     {DType::kUInt8, "UINT8"},  {DType::kUInt16, "UINT16"}, {DType::kUInt32, "UINT32"},
    {DType::kUInt64, "UINT64"}, {DType::kInt8, "INT8"},    {DType::kInt16, "INT16"},   {DType::kInt32, "INT32"},
    {DType::kInt64, "INT64"},   {DType::kFloat16, "FP16"}, {DType::kBFloat16, "BF16"}, {DType::kFloat32, "FP32"},
    {DType::kFloat64, "FP64"},  {DType::kString, "BYTES"}};

}  // namespace

std::optional<std::string_view> DatatypeName(DType dtype) {
  for (const auto& [listed, name] : kDatatypes) {
    if (listed == dtype) return name;
  }
  return {};
}

DType DatatypeNamed(std::string_view name) {
  for (const auto& [dtype, listed] : kDatatypes) {
    if (listed == name) return dtype;
  }
  std::vector<std::string> names;
  for (const auto& [_, listed] : kDatatypes) names.emplace_back(listed);
  Fail("the datatype is ", Quoted(name), " but must be one of ", Join(names, ", "));
}

}  // namespace caffe2_lite::server
