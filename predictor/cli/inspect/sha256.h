#pragma once

#include <string>
#include <string_view>

namespace caffe2_lite::cli {

// In hexadecimal, as sha256sum prints it.
std::string Sha256(std::string_view bytes);

}  // namespace caffe2_lite::cli
