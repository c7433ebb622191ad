#include "predictor/server/protocol/infer_response.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "caffe2_lite/base/types.h"
#include "predictor/server/http/json.h"
#include "predictor/server/protocol/datatypes.h"
#include "predictor/tensor_files/elements.h"

namespace caffe2_lite::server {
namespace {

using Numbers = NumericTypes::With<bool>;

void Append(bool value, std::string& text) { text += value ? "true" : "false"; }

template <class T>
  requires std::is_arithmetic_v<T>
void Append(T value, std::string& text) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) {
      text += std::isnan(value) ? R"("NaN")" : value > 0 ? R"("Infinity")" : R"("-Infinity")";
      return;
    }
  }
  std::array<char, 32> digits;
  char* const end = std::to_chars(digits.begin(), digits.end(), value).ptr;
  text.append(digits.begin(), end);
  // Without a point a parser would read an integer, and lose the sign of -0.
  if (std::is_floating_point_v<T> && std::none_of(digits.begin(), end, [](char c) { return c == '.' || c == 'e'; })) {
    text += ".0";
  }
}

void Append(const std::string& value, std::string& text) try {
  text += Json(value).dump();
} catch (const Json::type_error&) {
  Fail("JSON cannot hold a string that is not UTF-8; ask for the output with the parameter binary_data");
}

size_t BinarySize(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.nbytes();
  size_t bytes = 0;
  for (const std::string& value : tensor.values<std::string>()) bytes += sizeof(uint32_t) + value.size();
  return bytes;
}

// No less than the truth, but for escapes in strings.
size_t SizeInBody(const OutputTensor& output) {
  const Tensor& tensor = output.tensor;
  if (output.is_binary || tensor.dtype() == DType::kString) return BinarySize(tensor);
  const size_t width = kHalfTypes.Contains(tensor.dtype()) ? sizeof(float) : DTypeSize(tensor.dtype());
  return tensor.size() * (3 * width + 5);
}

void AppendBinary(const Tensor& tensor, std::string& body) {
  if (tensor.dtype() != DType::kString) {
    if (tensor.size() > 0) body.append(static_cast<const char*>(tensor.raw_data()), tensor.nbytes());
    return;
  }
  for (const std::string& value : tensor.values<std::string>()) {
    C2L_CHECK(value.size() <= std::numeric_limits<uint32_t>::max(), "a string of 4 GiB or more cannot be sent");
    const auto length = static_cast<uint32_t>(value.size());
    body.append(reinterpret_cast<const char*>(&length), sizeof length).append(value);
  }
}

void AppendOutput(const OutputTensor& output, std::string& text) {
  const Tensor& tensor = output.tensor;
  const std::optional<std::string_view> datatype = DatatypeName(tensor.dtype());
  C2L_CHECK(datatype, Quoted(output.name), " is ", tensor.dtype(), ", for which the protocol has no datatype");
  text += StrCat(R"({"name":)", ToText(output.name), R"(,"datatype":")", *datatype, R"(","shape":)", tensor.shape());
  if (output.is_binary) {
    text += StrCat(R"(,"parameters":{"binary_data_size":)", BinarySize(tensor), "}}");
    return;
  }
  text += R"(,"data":[)";
  const Tensor plain = ToPlainType(tensor);
  Numbers::With<std::string>::Dispatch(plain.dtype(), [&]<class T>() {
    for (const T& value : plain.values<T>()) {
      Append(value, text);
      text += ',';
    }
  });
  if (tensor.size() > 0) text.pop_back();
  text += "]}";
}

}  // namespace

Response EncodeInferResponse(std::string_view model, int64_t version, const std::optional<std::string>& id,
                             std::span<const OutputTensor> outputs, MemoryPool& pool) {
  constexpr size_t kHeaderBytes = 256;
  size_t estimate = kHeaderBytes;
  for (const OutputTensor& output : outputs) estimate += kHeaderBytes + SizeInBody(output);
  Response response = {.memory = Reservation(pool)};
  response.memory.Grow(estimate);
  std::string& body = response.body;
  body.reserve(estimate);

  body += StrCat(R"({"model_name":)", ToText(model), R"(,"model_version":")", version, R"(",)");
  if (id) body += StrCat(R"("id":)", ToText(*id), ',');
  body += R"("outputs":[)";
  for (const OutputTensor& output : outputs) {
    if (&output != outputs.data()) body += ',';
    AppendOutput(output, body);
  }
  body += "]}";

  if (std::ranges::any_of(outputs, &OutputTensor::is_binary)) {
    response.content_type = "application/octet-stream";
    response.json_length = body.size();
  }
  for (const OutputTensor& output : outputs) {
    if (output.is_binary) AppendBinary(output.tensor, body);
  }
  response.memory.Set(body.size());
  return response;
}

Tensor Classify(const Tensor& scores, int64_t count, bool by_rows, std::span<const std::string> labels,
                Reservation& memory) {
  C2L_CHECK(IsRealNumber(scores.dtype()), "classification needs numbers, but the output is ", scores.dtype());
  by_rows = by_rows && scores.rank() > 0;
  const int64_t rows = by_rows ? scores.shape()[0] : 1;
  const int64_t classes = rows > 0 ? scores.size() / rows : 0;
  count = std::min(count, classes);
  constexpr size_t kBytesPerString = 96;
  memory.Grow(classes * (sizeof(long double) + sizeof(int64_t)) + rows * count * kBytesPerString);
  Tensor result(DType::kString, by_rows ? Shape{rows, count} : Shape{count});
  std::string* next = result.mutable_data<std::string>();

  const Tensor plain = ToPlainType(scores);
  std::vector<long double> row;  // It holds any element exactly.
  std::vector<int64_t> order(classes);
  for (int64_t first = 0; first < plain.size(); first += classes) {
    Numbers::Dispatch(plain.dtype(),
                      [&]<class T>() { row.assign(plain.data<T>() + first, plain.data<T>() + first + classes); });
    std::iota(order.begin(), order.end(), 0);
    const auto rank = [&](int64_t i) { return std::tuple(std::isnan(row[i]), std::isnan(row[i]) ? 0 : -row[i], i); };
    std::ranges::partial_sort(order, order.begin() + count, {}, rank);
    for (const int64_t i : std::span(order).first(count)) {
      *next++ = StrCat(ElementText(plain, first + i), ':', i, i < std::ssize(labels) ? ':' + labels[i] : "");
    }
  }
  return result;
}

}  // namespace caffe2_lite::server
