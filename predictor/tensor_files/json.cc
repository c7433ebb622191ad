#include "predictor/tensor_files/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "operators/common/number_text.h"
#include "predictor/tensor_files/elements.h"
#include "predictor/tensor_files/utf8.h"

namespace caffe2_lite {
namespace {

std::string Json(bool value) { return value ? "true" : "false"; }

std::string Json(std::integral auto value) { return StrCat(value); }

std::string Json(std::floating_point auto value) {
  if (std::isnan(value)) return Quoted("NaN");
  if (std::isinf(value)) return Quoted(value > 0 ? "Infinity" : "-Infinity");
  // Without a point a parser would read an integer, and lose the sign of -0.
  const std::string text = FormatNumber(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

template <class T>
std::string Json(std::complex<T> value) {
  return StrCat('[', Json(value.real()), ',', Json(value.imag()), ']');
}

std::string Json(const std::string& value) {
  C2L_CHECK(DecodeUtf8(value).has_value(), "JSON cannot hold a string that is not UTF-8; the npy and pb formats can");
  return nlohmann::json(value).dump();
}

// The data is written directly, because a JSON document in memory takes four times the space of a float32 tensor and
// would print each element with the digits of a float64.
void AppendMembers(const Tensor& tensor, std::string& text) {
  const Tensor plain = ToPlainType(tensor);
  text += StrCat(R"("dtype": ")", tensor.dtype(), R"(", "shape": )", tensor.shape(), R"(, "data": [)");
  PlainTypes::Dispatch(plain.dtype(), [&]<class T>() {
    std::string_view separator;
    for (const T& value : plain.values<T>()) {
      text += std::exchange(separator, ",");
      text += Json(value);
    }
  });
  text += ']';
}

void AppendMembers(const Blob& blob, std::string& text) {
  const auto append_object = [&](std::string_view prefix, const Blob& inner) {
    text += StrCat(prefix, '{');
    AppendMembers(inner, text);
    text += '}';
  };
  if (blob.is_tensor()) {
    AppendMembers(blob.tensor(), text);
  } else if (blob.kind() == Blob::Kind::kMap) {
    append_object(R"("keys": )", blob.map().keys);
    append_object(R"(, "values": )", blob.map().values);
  } else if (blob.kind() == Blob::Kind::kSequence) {
    text += R"("elements": [)";
    std::string_view separator;
    for (const Blob& element : blob.sequence()) append_object(std::exchange(separator, ", "), element);
    text += ']';
  }
}

}  // namespace

std::string EncodeJson(const std::string& name, const Blob& blob) {
  std::string text = StrCat(R"({"name": )", Json(name), blob.empty() ? "" : ", ");
  AppendMembers(blob, text);
  text += "}\n";
  return text;
}

}  // namespace caffe2_lite
