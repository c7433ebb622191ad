#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "predictor/server/http/message.h"

namespace caffe2_lite::server {

Refusal BodyTooLarge(size_t max_body);

// Decompresses a body in the gzip or the zlib format. The result is added to `memory` as it grows.
std::string Inflate(std::string_view compressed, size_t max_body, Reservation& memory);

}  // namespace caffe2_lite::server
