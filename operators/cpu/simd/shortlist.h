// Finding the k largest or smallest elements of a row without sorting the rest.
#pragma once

#include <cstdint>
#include <span>

namespace caffe2_lite::simd {

// Lists, in ascending order, the positions of the k best elements, of all that equal one of those, and usually of few
// others. With a NaN it lists every position. `positions` has room for `length`. Returns their number.
int64_t Shortlist(const float* x, int64_t length, int64_t k, bool largest, int32_t* positions);

// Sorts such a list with the best first, and equals in the order that they have. It changes nothing and returns false
// if the list is long, has a NaN, or has equals and `breaks_ties` is false.
bool SortShortlist(const float* x, bool largest, bool breaks_ties, std::span<int32_t> positions);

}  // namespace caffe2_lite::simd
