#include "predictor/server/protocol/tensor_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "predictor/server/protocol/datatypes.h"
#include "predictor/tensor_files/elements.h"

namespace caffe2_lite::server {
namespace {

static_assert(std::endian::native == std::endian::little);

// The text of a single value, without the blanks after it.
std::string_view TokenOf(json::value& value) {
  std::string_view token = value.raw_json_token();
  while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ') token.remove_suffix(1);
  return token;
}

template <class T>
std::errc ParseWhole(std::string_view token, T& number) {
  const auto [end, error] = std::from_chars(token.begin(), token.end(), number);
  return end == token.end() ? error : std::errc::invalid_argument;
}

bool Parse(std::string_view token, bool& truth) {
  truth = token == "true" || token == "1";
  return truth || token == "false" || token == "0";
}

bool Parse(std::string_view token, std::integral auto& number) { return ParseWhole(token, number) == std::errc(); }

template <std::floating_point T>
bool Parse(std::string_view token, T& number) {
  const std::errc error = ParseWhole(token, number);
  if (error == std::errc::result_out_of_range) {  // Which is no fault in a number that is too small.
    number = static_cast<T>(std::clamp(std::strtod(std::string(token).c_str(), nullptr), -1.0, 1.0));
    return std::abs(number) < 1;
  }
  if (error == std::errc()) return true;
  const bool is_quoted = token.size() > 2 && token.starts_with('"');
  return is_quoted && ParseWhole(token.substr(1, token.size() - 2), number) == std::errc() && !std::isfinite(number);
}

// Walks the nested arrays of one tensor.
class Walker {
 public:
  Walker(const Tensor& tensor, FunctionRef<void(json::value&, int64_t)> store) : tensor_(tensor), store_(store) {}

  void Read(json::value& data) {
    if (IsArray(data)) {
      ReadArray(data, 1);
    } else {
      ReadElement(data);
    }
    C2L_CHECK(count_ == tensor_.size(), "the data has ", count_, " elements but the shape ", tensor_.shape(), " needs ",
              tensor_.size());
  }

 private:
  static bool IsArray(json::value& value) { return value.raw_json_token().starts_with('['); }

  void ReadElement(json::value& value) {
    C2L_CHECK(count_ < tensor_.size(), "the data has more than the ", tensor_.size(), " elements of the shape ",
              tensor_.shape());
    store_(value, count_++);
  }

  void ReadArray(json::value& array, int depth) {
    C2L_CHECK(depth <= std::max(tensor_.rank(), 1), "the data nests deeper than the shape ", tensor_.shape());
    const int64_t first = count_;
    ForEachElement(array, "the data",
                   [&](json::value& value) { IsArray(value) ? ReadArray(value, depth + 1) : ReadElement(value); });
    C2L_CHECK(depth == 1 || IsBlock(first, count_ - first), "the data has an array of ", count_ - first,
              " elements, from element ", first, ", which does not follow the shape ", tensor_.shape());
  }

  // Whether these elements are all that have certain coordinates on the first axes.
  bool IsBlock(int64_t first, int64_t count) const {
    int64_t size = 1;
    for (int axis = tensor_.rank() - 1; axis >= 0 && size != count; --axis) size *= tensor_.shape()[axis];
    return size == count && (count == 0 || first % count == 0);
  }

  const Tensor& tensor_;
  FunctionRef<void(json::value&, int64_t)> store_;
  int64_t count_ = 0;
};

template <class T>
void ReadNumbers(json::value& data, Tensor& tensor, DType declared) {
  T* const numbers = tensor.mutable_data<T>();
  const auto store = [&](json::value& value, int64_t index) {
    constexpr size_t kMostShown = 40;
    const std::string_view token = TokenOf(value);
    C2L_CHECK(Parse(token, numbers[index]), "element ", index, " is ", token.substr(0, kMostShown), ", which is no ",
              *DatatypeName(declared));
  };
  Walker(tensor, store).Read(data);
}

void ReadHalves(json::value& data, Tensor& tensor) {
  Tensor floats = Tensor::Uninitialized(DType::kFloat32, tensor.shape());
  ReadNumbers<float>(data, floats, tensor.dtype());
  FloatsToHalves(tensor.dtype(), floats.data<float>(), tensor.mutable_raw_data(), tensor.size());
  const std::optional<int64_t> index = FindOverflow(floats, tensor);
  C2L_CHECK(!index, "element ", *index, " is ", floats.data<float>()[*index], ", which is no ",
            *DatatypeName(tensor.dtype()));
}

void ReadBinaryStrings(std::string_view bytes, Tensor& tensor) {
  std::string* const strings = tensor.mutable_data<std::string>();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    uint32_t length = 0;
    C2L_CHECK(bytes.size() >= sizeof length, "the binary data ends before element ", i);
    std::memcpy(&length, bytes.data(), sizeof length);
    bytes.remove_prefix(sizeof length);
    C2L_CHECK(length <= bytes.size(), "element ", i, " has a length of ", length, " but ", bytes.size(),
              " bytes are left");
    strings[i] = bytes.substr(0, length);
    bytes.remove_prefix(length);
  }
  C2L_CHECK(bytes.empty(), "the binary data has ", bytes.size(), " bytes after its last element");
}

}  // namespace

void ReadJsonElements(json::value& data, Tensor& tensor) {
  if (kHalfTypes.Contains(tensor.dtype())) return ReadHalves(data, tensor);
  if (tensor.dtype() != DType::kString) {
    return NumericTypes::With<bool>::Dispatch(tensor.dtype(),
                                              [&]<class T>() { ReadNumbers<T>(data, tensor, tensor.dtype()); });
  }
  std::string* const strings = tensor.mutable_data<std::string>();
  const auto store = [&](json::value& value, int64_t index) {
    strings[index] = Expect(value.get_string(), "each element of BYTES", "a string");
  };
  Walker(tensor, store).Read(data);
}

void ReadBinaryElements(std::string_view bytes, Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return ReadBinaryStrings(bytes, tensor);
  C2L_CHECK(bytes.size() == tensor.nbytes(), "binary_data_size is ", bytes.size(), " but the shape ", tensor.shape(),
            " needs ", tensor.nbytes(), " bytes");
  if (tensor.dtype() == DType::kBool) {
    std::ranges::transform(bytes, tensor.mutable_data<bool>(), [](char byte) { return byte != 0; });
  } else {
    std::ranges::copy(bytes, static_cast<char*>(tensor.mutable_raw_data()));
  }
}

}  // namespace caffe2_lite::server
