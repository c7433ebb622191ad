#pragma once

#include <cstdio>
#include <string>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/control_codes.h"

namespace caffe2_lite::server {

// Writes one line to standard error, from any thread. Names and messages cannot forge another.
template <class... Pieces>
void Log(const Pieces&... pieces) {
  std::fputs((EscapeControlCodes(StrCat(pieces...)) + '\n').c_str(), stderr);
}

}  // namespace caffe2_lite::server
