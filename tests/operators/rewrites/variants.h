// Making the near misses of a rewrite's test case.
#pragma once

#include <string>
#include <utility>

#include "tests/operators/twins.h"

namespace caffe2_lite {

inline Op Transpose(const std::string& from, const std::string& to, Shape perm) {
  return {"Transpose", {from}, {to}, {{"perm", std::move(perm)}}};
}

// The same case with one more blob fetched, or with one constant or operator changed.
inline TwinCase Fetching(TwinCase twins, const std::string& name) {
  twins.outputs.push_back(name);
  return twins;
}
inline TwinCase WithConstant(TwinCase twins, const std::string& name, const Tensor& value) {
  twins.constants[name] = value;
  return twins;
}
inline TwinCase Feeding(TwinCase twins, const std::string& name) {
  twins.feeds.insert(twins.constants.extract(name));
  return twins;
}
inline TwinCase WithOp(TwinCase twins, size_t index, const Op& op) {
  twins.ops[index] = op;
  return twins;
}

}  // namespace caffe2_lite
