// Which keys a query of the Attention operator may see by its position. The host and the devices share it.
#pragma once

#include <cstdint>

#include "caffe2_lite/base/host_device.h"

namespace caffe2_lite {

struct KeyRange {
  C2L_HOST_DEVICE int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

struct KeyWindow {
  // Further than any key, and small enough to add to a position.
  static constexpr int64_t kUnbounded = int64_t{1} << 61;

  bool is_bounded() const { return left < kUnbounded || right < kUnbounded; }

  // The sample has `length` keys that are no padding, and only the first `stop` can be seen.
  C2L_HOST_DEVICE KeyRange For(int64_t query, int64_t length, int64_t stop) const {
    const int64_t position = query + offset + (follows_length ? length : 0);
    const int64_t end = Clamp(position + right + 1, length < stop ? length : stop);
    return {Clamp(position - left, end), end};
  }

  C2L_HOST_DEVICE static int64_t Clamp(int64_t x, int64_t high) { return x < 0 ? 0 : x > high ? high : x; }

  // How many keys before and after its own position a query sees.
  int64_t left = kUnbounded;
  int64_t right = kUnbounded;
  // The position of the first query: among all keys, or counted from the end of the sample's.
  int64_t offset = 0;
  bool follows_length = false;
};

}  // namespace caffe2_lite
