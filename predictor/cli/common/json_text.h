#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace caffe2_lite::cli {

using Json = nlohmann::ordered_json;

// JSON has no way to write a byte that is not UTF-8, so U+FFFD takes its place.
inline std::string ToText(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace caffe2_lite::cli
