#include "operators/common/key_index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "operators/common/converter.h"
#include "operators/common/scalar.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

template <class Key>
void LookUp(const std::unordered_map<Key, int64_t>& map, const Key* keys, int64_t count, int64_t* positions) {
  WorkMeter meter;
  std::transform(keys, keys + count, positions, [&](const Key& key) {
    meter.Add();
    const auto found = map.find(key);
    return found != map.end() ? found->second : KeyIndex::kAbsent;
  });
}

}  // namespace

KeyIndex::KeyIndex(const Tensor& keys) : dtype_(keys.dtype()), size_(keys.size()) {
  C2L_CHECK(kTypes.Contains(dtype_), "the keys are ", dtype_, " but must be ", kTypes.ToString());
  if (dtype_ == DType::kString) {
    for (int64_t i = 0; i < size_; ++i) strings_[keys.data<std::string>()[i]] = i;
    return;
  }
  std::vector<int64_t> codes(size_);
  Encode(dtype_, keys.raw_data(), size_, codes.data());
  for (int64_t i = 0; i < size_; ++i) numbers_[codes[i]] = i;
}

void KeyIndex::CheckComparable(DType dtype) const {
  C2L_CHECK(kTypes.Contains(dtype) && (dtype == DType::kString) == (dtype_ == DType::kString), dtype,
            " cannot be looked up among keys of ", dtype_);
}

void KeyIndex::Find(DType dtype, const void* elements, int64_t count, int64_t* positions) const {
  if (dtype == DType::kString) return LookUp(strings_, static_cast<const std::string*>(elements), count, positions);
  Encode(dtype, elements, count, positions);
  LookUp(numbers_, positions, count, positions);
}

std::vector<int64_t> KeyIndex::Find(const Tensor& elements) const {
  CheckComparable(elements.dtype());
  std::vector<int64_t> positions(elements.size());
  Find(elements.dtype(), elements.raw_data(), elements.size(), positions.data());
  return positions;
}

void KeyIndex::Encode(DType dtype, const void* numbers, int64_t count, int64_t* codes) const {
  const bool keys_are_floats = FloatTypes::kSet.Contains(dtype_);
  if (!keys_are_floats && !FloatTypes::kSet.Contains(dtype)) {
    return Converter(dtype, DType::kInt64)(numbers, codes, count, /*threads=*/1);
  }
  Converter(dtype, DType::kFloat64)(numbers, codes, count, /*threads=*/1);
  std::transform(codes, codes + count, codes, [&](int64_t bits) {
    const auto number = std::bit_cast<double>(bits);
    if (std::isnan(number)) return std::numeric_limits<int64_t>::min();  // The bits of -0, which becomes 0 below.
    return keys_are_floats ? std::bit_cast<int64_t>(number + 0.0) : scalar::Convert<int64_t>(number);
  });
}

}  // namespace caffe2_lite
