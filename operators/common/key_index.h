#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// Finds elements in a list of strings or numbers. Of equal keys the last counts, and NaN equals NaN.
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = -1;
  static constexpr TypeSet kTypes = NumericTypes::With<std::string>::kSet;

  explicit KeyIndex(const Tensor& keys);

  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }

  // Throws unless `dtype` can be looked up: strings among strings, and numbers among numbers.
  void CheckComparable(DType dtype) const;

  // Writes the position of each element, or kAbsent. A float is truncated to be found among integers.
  void Find(DType dtype, const void* elements, int64_t count, int64_t* positions) const;
  std::vector<int64_t> Find(const Tensor& elements) const;

 private:
  // Writes integers that are equal where the numbers are.
  void Encode(DType dtype, const void* numbers, int64_t count, int64_t* codes) const;

  DType dtype_;
  int64_t size_;
  std::unordered_map<std::string, int64_t> strings_;
  std::unordered_map<int64_t, int64_t> numbers_;
};

}  // namespace caffe2_lite
