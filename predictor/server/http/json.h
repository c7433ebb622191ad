#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace caffe2_lite::server {

using Json = nlohmann::json;

// U+FFFD takes the place of a byte that is not UTF-8.
inline std::string ToText(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace caffe2_lite::server
