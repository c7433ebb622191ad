// String tensors hold UTF-8, and NumPy's hold UTF-32.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace caffe2_lite {

// Throws on a value that is no Unicode character.
std::string EncodeUtf8(std::u32string_view text);

// Returns nothing if `bytes` are not UTF-8.
std::optional<std::u32string> DecodeUtf8(std::string_view bytes);

// Throws, with the line and the byte, if they are not.
void CheckUtf8(std::string_view bytes);

}  // namespace caffe2_lite
