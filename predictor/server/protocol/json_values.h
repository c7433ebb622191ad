// Reading single values of a request's JSON, with errors that name them.
#pragma once

#include <simdjson.h>

#include <string_view>
#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite::server {

namespace json = simdjson::ondemand;

// `what` and `expected` make the sentence "`what` must be `expected`".
template <class T>
T Expect(simdjson::simdjson_result<T> result, std::string_view what, std::string_view expected) {
  const simdjson::error_code error = result.error();
  C2L_CHECK(
      error != simdjson::INCORRECT_TYPE && error != simdjson::NUMBER_ERROR && error != simdjson::NUMBER_OUT_OF_RANGE,
      what, " must be ", expected);
  C2L_CHECK(error != simdjson::MEMALLOC, ErrorCode::kResource, "out of memory");
  C2L_CHECK(error == simdjson::SUCCESS, "the body is not valid JSON at ", what, ": ", simdjson::error_message(error));
  return std::move(result).value_unsafe();
}

// Calls `visit(key, value)`. A member that is null counts as absent.
template <class Value, class Visitor>
void ForEachMember(Value& object, std::string_view what, const Visitor& visit) {
  for (simdjson::simdjson_result<json::field> member : Expect(object.get_object(), what, "an object")) {
    json::field field = Expect(std::move(member), what, "an object");
    const std::string_view key = Expect(field.unescaped_key(), what, "an object");
    if (Expect(field.value().type(), key, "a value") != json::json_type::null) visit(key, field.value());
  }
}

template <class Visitor>
void ForEachElement(json::value& array, std::string_view what, const Visitor& visit) {
  for (const simdjson::simdjson_result<json::value> element : Expect(array.get_array(), what, "an array")) {
    json::value value = Expect(element, what, "an array");
    visit(value);
  }
}

}  // namespace caffe2_lite::server
