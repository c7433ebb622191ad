// Values of 2, 4 or 6 bits as files hold them: a stream of bits, with the first value in the lowest ones.
#pragma once

#include <cstdint>

namespace caffe2_lite {

// Gives each of `count` values, from the one at `first` on, a byte. If they are signed, the sign is extended.
void UnpackBits(const uint8_t* stream, int bits, bool is_signed, int64_t first, int64_t count, uint8_t* to);

// Takes the low bits of each value. The rest of the last byte is zero.
void PackBits(const uint8_t* values, int bits, int64_t count, uint8_t* stream);

}  // namespace caffe2_lite
