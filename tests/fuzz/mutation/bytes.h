// libFuzzer's own mutations, and its way to return one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace caffe2_lite::fuzz {

// In one mutation. Unchecked, the inputs soon fill up with padding, and are slow to run.
constexpr size_t kRoomToGrow = 32;

inline void MutateBytes(std::string& bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + kRoomToGrow);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
}

// Puts `mutated` in the place of the input if it fits, and else mutates the input's bytes. Returns the new size.
inline size_t Deliver(std::string_view mutated, uint8_t* data, size_t size, size_t max_size) {
  if (mutated.empty() || mutated.size() > max_size)
    return LLVMFuzzerMutate(data, size, std::min(size + kRoomToGrow, max_size));
  std::ranges::copy(mutated, data);
  return mutated.size();
}

}  // namespace caffe2_lite::fuzz
