#include "caffe2_lite/base/sub_byte.h"

#include <algorithm>
#include <cstring>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {
namespace {

constexpr uint64_t kEachByte = 0x0101010101010101;

// From eight values of 4 bits to a byte for each.
uint64_t SpreadNibbles(uint64_t nibbles) {
  nibbles = (nibbles | nibbles << 16) & 0x0000FFFF0000FFFF;
  nibbles = (nibbles | nibbles << 8) & 0x00FF00FF00FF00FF;
  return (nibbles | nibbles << 4) & 0xF * kEachByte;
}

}  // namespace

void UnpackBits(const uint8_t* stream, int bits, bool is_signed, int64_t first, int64_t count, uint8_t* to) {
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  for (int64_t i = first, end = first + count; i < end;) {
    const uint8_t* const at = stream + i * bits / 8;
    if (bits == 4 && i % 2 == 0 && end - i >= 8) {
      uint32_t nibbles = 0;
      std::memcpy(&nibbles, at, sizeof(nibbles));
      uint64_t bytes = SpreadNibbles(nibbles);
      bytes |= (bytes & sign * kEachByte) * (0xF0 / 8);
      std::memcpy(to + (i - first), &bytes, sizeof(bytes));
      i += 8;
      continue;
    }
    const int64_t shift = i * bits % 8;
    const int pair = at[0] | (shift + bits > 8 ? at[1] << 8 : 0);
    to[i++ - first] = static_cast<uint8_t>(((pair >> shift & ((1 << bits) - 1)) ^ sign) - sign);
  }
}

void PackBits(const uint8_t* values, int bits, int64_t count, uint8_t* stream) {
  std::fill_n(stream, CeilDiv(count * bits, 8), 0);
  for (int64_t i = 0; i < count; ++i) {
    const int pair = (values[i] & ((1 << bits) - 1)) << (i * bits % 8);
    stream[i * bits / 8] |= pair;
    if (pair >> 8 != 0) stream[i * bits / 8 + 1] |= pair >> 8;
  }
}

}  // namespace caffe2_lite
