#include "predictor/tensor_files/json_reader.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstring>
#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "predictor/tensor_files/elements.h"
#include "predictor/tensor_files/text.h"

namespace caffe2_lite {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 32;

Cell CellOf(const Json& value) {
  switch (value.type()) {
    case Json::value_t::string: return value.get_ref<const std::string&>();
    case Json::value_t::number_float: return value.get<double>();
    case Json::value_t::number_integer: return value.get<int64_t>();
    case Json::value_t::boolean: return int64_t{value.get<bool>()};
    default: return value.get<uint64_t>();
  }
}

// A view of nested arrays, each as long as its siblings.
class Array {
 public:
  explicit Array(const Json& value) {
    for (const Json* first = &value; first != nullptr && first->is_array();
         first = first->empty() ? nullptr : &first->front()) {
      shape_.push_back(std::ssize(*first));
      C2L_CHECK(shape_.size() <= kMaxDepth, "arrays nest more than ", kMaxDepth, " deep");
    }
    Shape position;
    Add(value, position);
  }

  const Shape& shape() const { return shape_; }

  Tensor Read(DType dtype) const {
    if (dtype == DType::kUndefined && has_words_) dtype = DType::kString;
    const int64_t length = shape_.empty() ? 1 : shape_.back();
    std::string spelling;
    const auto cell_at = [&](int64_t i) {
      const Json& value = rows_[i / length][i % length];
      return dtype == DType::kString && !value.is_string() ? Cell(spelling = value.dump()) : CellOf(value);
    };
    return ReadCells(std::ssize(rows_) * length, cell_at, dtype,
                     [&](int64_t i) { return StrCat("element ", CoordinatesOf(shape_, i)); });
  }

 private:
  void Add(const Json& value, Shape& position) {
    if (position.size() == shape_.size()) {
      C2L_CHECK(value.is_primitive() && !value.is_null(), "element ", position, " is ", value.is_null() ? "" : "an ",
                value.type_name(), " but must be a single value");
      if (position.empty() || position.back() == 0) rows_.push_back(&value);
      has_words_ = has_words_ || (value.is_string() && !IsNumberText(value.get_ref<const std::string&>()));
      return;
    }
    const int64_t length = shape_[position.size()];
    C2L_CHECK(value.is_array() && std::ssize(value) == length, "element ", position, " must be an array of ", length,
              ", as the first is");
    for (position.push_back(0); position.back() < length; ++position.back()) Add(value[position.back()], position);
    position.pop_back();
  }

  Shape shape_;
  std::vector<const Json*> rows_;  // The first element of each innermost array.
  bool has_words_ = false;         // Whether some string is no number.
};

bool IsTyped(const Json& value) { return value.contains("data") && value.contains("dtype"); }

Tensor DecodeTyped(const Json& object) {
  const DType dtype = DTypeNamed(object.at("dtype"));
  const Array data(object.at("data"));
  const bool is_complex = dtype == DType::kComplex64 || dtype == DType::kComplex128;
  const Tensor flat = data.Read(!is_complex ? dtype : dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64);
  Shape shape = data.shape();
  if (is_complex && !shape.empty()) shape.pop_back();
  if (object.contains("shape")) {
    const Tensor sizes = Array(object.at("shape")).Read(DType::kInt64);
    shape = ToInt64s(sizes);
  }
  C2L_CHECK(CheckedMul(NumElements(shape), is_complex ? 2 : 1) == flat.size(), "its data has ", flat.size(),
            " values, which do not make ", dtype, shape);
  if (!is_complex) return flat.Reshaped(shape);
  Tensor pairs(dtype, shape);
  if (flat.size() > 0) std::memcpy(pairs.mutable_raw_data(), flat.raw_data(), flat.nbytes());
  return pairs;
}

// Arrays of the expected rank keep their shape. A value, a list or a matrix is otherwise a table.
Tensor DecodeNested(const Json& value, const ValueInfo& expected) {
  const Array array(value);
  Shape shape = array.shape();
  if (expected.kind == Blob::Kind::kTensor && expected.shape && shape.size() != expected.shape->size() &&
      shape.size() <= 2) {
    shape = FitTable(shape.size() == 2 ? shape[0] : 1, shape.empty() ? 1 : shape.back(), expected);
  }
  return array.Read(expected.dtype).Reshaped(shape);
}

Blob::Map DecodeObjectAsMap(const Json& object, const ValueInfo& expected) {
  Json keys = Json::array();
  Json values = Json::array();
  for (const auto& [key, value] : object.items()) {
    C2L_CHECK(value.is_primitive(), "the value of ", Quoted(key), " in a map must be a single one");
    keys.push_back(key);
    values.push_back(value);
  }
  return {Array(keys).Read(expected.key_dtype), Array(values).Read(expected.dtype)};
}

Blob Decode(const Json& value, const ValueInfo& expected, int depth = 0) {
  C2L_CHECK(depth < kMaxDepth, "sequences nest more than ", kMaxDepth, " deep");
  if (value.is_null()) return {};
  if (IsTyped(value)) return DecodeTyped(value);
  if (value.contains("keys") && value.contains("values")) {
    return Blob(Blob::Map{Decode(value["keys"], {.name = "keys", .dtype = expected.key_dtype}, depth + 1).tensor(),
                          Decode(value["values"], {.name = "values", .dtype = expected.dtype}, depth + 1).tensor()});
  }
  if (value.contains("elements") || (value.is_array() && expected.kind == Blob::Kind::kSequence)) {
    const ValueInfo inside = {.name = expected.name, .dtype = expected.dtype, .key_dtype = expected.key_dtype};
    Blob::Sequence sequence;
    for (const Json& element : value.is_array() ? value : value["elements"]) {
      sequence.push_back(Decode(element, inside, depth + 1));
    }
    return Blob(std::move(sequence));
  }
  if (!value.is_object()) return DecodeNested(value, expected);
  if (expected.key_dtype != DType::kUndefined) return Blob(DecodeObjectAsMap(value, expected));
  C2L_CHECK(value.size() == value.count("name"), R"(an object must have "dtype" and "data" to be a tensor)");
  return {};
}

// Whether an object goes from the names of blobs to their values.
bool IsByName(const Json& value, const Wanted& wanted) {
  if (!value.is_object() || value.empty() || IsTyped(value)) return false;
  const auto members = value.items();
  if (std::all_of(members.begin(), members.end(),
                  [&](const auto& member) { return wanted.Find(member.key()).has_value(); })) {
    return true;
  }
  return !value.contains("name") && !value.contains("elements") && !value.contains("keys") &&
         wanted.unnamed.key_dtype == DType::kUndefined;
}

void AddBlobs(const Json& value, const Wanted& wanted, std::vector<StoredBlob>& blobs) {
  if (!IsByName(value, wanted)) {
    const std::string name = value.contains("name") && value["name"].is_string() ? value["name"] : "";
    blobs.push_back({name, Decode(value, wanted.Find(name).value_or(wanted.unnamed))});
    return;
  }
  for (const auto& [name, member] : value.items()) {
    try {
      blobs.push_back(
          {name, Decode(member, wanted.Find(name).value_or(value.size() == 1 ? wanted.unnamed : ValueInfo{name}))});
    } catch (const Error& error) {
      Fail(Quoted(name), ": ", error);
    }
  }
}

// The library reads one value of several only from a stream, and std::istringstream would copy the text.
struct TextBuffer : std::streambuf {
  explicit TextBuffer(std::string_view text) {
    char* const begin = const_cast<char*>(text.data());
    setg(begin, begin, begin + text.size());
  }
};

std::vector<StoredBlob> DecodeStrictJson(std::string_view text, const Wanted& wanted) {
  TextBuffer buffer(text);
  std::istream stream(&buffer);
  std::vector<StoredBlob> blobs;
  do {
    Json value;
    stream >> value;
    AddBlobs(value, wanted, blobs);
  } while (!(stream >> std::ws).eof());
  return blobs;
}

// Python's json module writes NaN and Infinity without quotes, which is not JSON. A string is matched only to be passed
// over.
std::string WithNonFiniteQuoted(std::string_view text) {
  static const RE2 pattern(R"re("((?:[^"\\]|\\.)*)"|(-?\b(?i:nan|inf|infinity)\b))re", RE2::Latin1);
  std::string quoted(text);
  RE2::GlobalReplace(&quoted, pattern, R"("\1\2")");
  return quoted;
}

}  // namespace

std::vector<StoredBlob> DecodeJson(std::string_view text, const Wanted& wanted) try {
  try {
    return DecodeStrictJson(text, wanted);
  } catch (const Json::parse_error&) {
    return DecodeStrictJson(WithNonFiniteQuoted(text), wanted);
  }
} catch (const Json::exception& error) {
  const std::string_view message = error.what();
  Fail("JSON: ", message.substr(message.find(' ') + 1));  // Without the library's own code for it.
}

}  // namespace caffe2_lite
