#include "predictor/tensor_files/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/memory/raw_tensor.h"
#include "predictor/tensor_files/npy_header.h"
#include "predictor/tensor_files/utf8.h"

namespace caffe2_lite {
namespace {

struct NumberType {
  std::string_view code;
  DType dtype;
};

constexpr auto kNumberTypes = std::to_array<NumberType>({
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},
    {"u8", DType::kUInt64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
});

// How one element is stored.
struct StoredType {
  DType dtype;
  int64_t width;
  int64_t word;  // The bytes that the byte order applies to: a number, half a complex number, or a character.
  bool big_endian;
};

StoredType ParseDescr(std::string_view descr) {
  const std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  const bool big_endian = descr.starts_with('>');
  if (const auto* type = std::ranges::find(kNumberTypes, code, &NumberType::code); type != kNumberTypes.end()) {
    const auto width = static_cast<int64_t>(DTypeSize(type->dtype));
    return {type->dtype, width, code.starts_with('c') ? width / 2 : width, big_endian};
  }
  C2L_CHECK(!code.starts_with('O'),
            "the array holds pickled Python objects, which are never read; convert it with astype() before saving");
  if (code.starts_with('U') || code.starts_with('S')) {
    const int64_t word = code.starts_with('U') ? sizeof(char32_t) : 1;
    const char* const end = code.data() + code.size();
    int64_t length = 0;
    if (std::from_chars(code.data() + 1, end, length).ptr == end && length > 0) {
      return {DType::kString, CheckedMul(length, word), word, big_endian};
    }
  }
  Fail("no tensor has the NumPy type ", Quoted(descr));
}

SharedBytes SwapBytes(const SharedBytes& data, int64_t word) {
  const auto swapped = std::static_pointer_cast<std::byte>(AllocateHost(data.size));
  for (size_t at = 0; at < data.size; at += word) {
    std::reverse_copy(data.data.get() + at, data.data.get() + at + word, swapped.get() + at);
  }
  return {swapped, data.size};
}

// A stored string is padded with zeros to the width of the array's longest.
template <class Char>
std::basic_string<Char> Unpadded(const std::byte* data, int64_t width) {
  std::basic_string<Char> text(width / sizeof(Char), Char{});
  std::memcpy(text.data(), data, width);
  text.resize(text.find_last_not_of(Char{}) + 1);
  return text;
}

Tensor DecodeStrings(const StoredType& type, const Shape& shape, const SharedBytes& data) {
  Tensor tensor(DType::kString, shape);
  auto* const strings = tensor.mutable_data<std::string>();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const std::byte* const at = data.data.get() + i * type.width;
    strings[i] = type.word == 1 ? Unpadded<char>(at, type.width) : EncodeUtf8(Unpadded<char32_t>(at, type.width));
  }
  return tensor;
}

// Reorders elements that were stored with the first axis varying fastest.
Tensor ToRowMajor(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const Shape strides = StridesOf(shape);
  Tensor result = Tensor::Uninitialized(stored.dtype(), shape);
  DispatchByWidth(stored.dtype(), [&]<class T>() {
    const auto* from = static_cast<const T*>(stored.raw_data());
    auto* to = static_cast<T*>(result.mutable_raw_data());
    Shape index(shape.size());
    for (int64_t i = 0, at = 0; i < stored.size(); ++i) {
      to[at] = from[i];
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        at += strides[axis];
        if (++index[axis] < shape[axis]) break;
        at -= strides[axis] * std::exchange(index[axis], 0);
      }
    }
  });
  return result;
}

template <class Char>
std::string EncodePadded(std::string_view kind, const Shape& shape, std::vector<std::basic_string<Char>> strings) {
  size_t length = 1;
  for (const auto& text : strings) length = std::max(length, text.size());
  std::string file = EncodeNpyHeader({.descr = StrCat(kind, length), .shape = shape});
  for (auto& text : strings) {
    C2L_CHECK(!text.ends_with(Char{}), "a .npy file cannot hold a string that ends in a zero byte; the pb format can");
    text.resize(length);
    file.append(reinterpret_cast<const char*>(text.data()), length * sizeof(Char));
  }
  return file;
}

std::string EncodeStrings(const Tensor& tensor) {
  const std::span<const std::string> strings = tensor.values<std::string>();
  std::vector<std::u32string> decoded;
  for (const std::string& bytes : strings) {
    std::optional<std::u32string> text = DecodeUtf8(bytes);
    if (!text) return EncodePadded<char>("|S", tensor.shape(), {strings.begin(), strings.end()});
    decoded.push_back(std::move(*text));
  }
  return EncodePadded("<U", tensor.shape(), std::move(decoded));
}

}  // namespace

Tensor DecodeNpy(const SharedBytes& file) {
  std::string_view rest(reinterpret_cast<const char*>(file.data.get()), file.size);
  const NpyHeader header = ConsumeNpyHeader(rest);
  const StoredType type = ParseDescr(header.descr);
  const int64_t needed = CheckedMul(NumElements(header.shape), type.width);
  C2L_CHECK(std::cmp_equal(needed, rest.size()), "the .npy header declares ", type.dtype, header.shape,
            ", which takes ", needed, " bytes, but ", rest.size(), " follow it",
            std::cmp_greater(needed, rest.size()) ? "; the file may be truncated" : "");

  SharedBytes data = file.Slice(file.size - rest.size(), rest.size());
  if (type.big_endian) data = SwapBytes(data, type.word);
  Tensor tensor = type.dtype == DType::kString ? DecodeStrings(type, header.shape, data)
                                               : TensorFromBytes(type.dtype, header.shape, data);
  return header.fortran_order ? ToRowMajor(tensor) : tensor;
}

std::string EncodeNpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return EncodeStrings(tensor);
  const auto* type = std::ranges::find(kNumberTypes, tensor.dtype(), &NumberType::dtype);
  C2L_CHECK(type != kNumberTypes.end(), "a .npy file cannot hold ", tensor.dtype(), "; the pb format can");
  const char order = DTypeSize(tensor.dtype()) == 1 ? '|' : '<';
  std::string file = EncodeNpyHeader({.descr = StrCat(order, type->code), .shape = tensor.shape()});
  file.append(static_cast<const char*>(tensor.raw_data()), tensor.nbytes());
  return file;
}

}  // namespace caffe2_lite
