// Numbers as Cast writes and reads them, whatever the locale.
#pragma once

#include <string>
#include <string_view>

namespace caffe2_lite {

// In both, T is int64_t, uint64_t, float or double.

// The fewest digits that read back as `value`, with an exponent only if it is very large or small; or "INF", "-INF" or
// "NaN".
template <class T>
std::string FormatNumber(T value);

// Reads a decimal number, "inf" or "nan" in any case, with any sign and with blanks around it, or throws. A fraction is
// truncated if T is an integer, and a number out of range becomes T's nearer limit or infinity.
template <class T>
T ParseNumber(std::string_view text);

}  // namespace caffe2_lite
