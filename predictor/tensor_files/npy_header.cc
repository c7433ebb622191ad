#include "predictor/tensor_files/npy_header.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {
namespace {

// Reads the few Python literals that a header may hold.
class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view text) : rest_(text) {}

  NpyHeader Parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    Expect("{");
    while (!Accept("}")) {
      const std::string key = String();
      Expect(":");
      if (key == "descr") {
        C2L_CHECK(!Accept("["), "the array has a structured type; save each field as an array of its own");
        descr = String();
      } else if (key == "fortran_order") {
        fortran_order = Bool();
      } else {
        C2L_CHECK(key == "shape", "the .npy header has the unknown key ", Quoted(key));
        shape = Tuple();
      }
      Accept(",");
    }
    C2L_CHECK(descr && fortran_order && shape, "the .npy header needs descr, fortran_order and shape");
    return {*descr, *fortran_order, *shape};
  }

 private:
  bool Accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void Malformed(std::string_view expected) const {
    Fail("the .npy header is malformed: expected ", expected, " at ", Quoted(rest_.substr(0, 20)));
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Malformed(Quoted(token));
  }

  std::string String() {
    const char quote = Accept("\"") ? '"' : '\'';
    if (quote == '\'') Expect("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) Malformed("a closed string");
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool Bool() {
    if (Accept("True")) return true;
    if (!Accept("False")) Malformed("True or False");
    return false;
  }

  Shape Tuple() {
    Shape shape;
    Expect("(");
    while (!Accept(")")) {
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) Malformed("a dimension");
      rest_.remove_prefix(end - rest_.data());
      Accept("L");  // Python 2 marked long integers.
      Accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

std::string_view Consume(std::string_view& file, size_t count) {
  C2L_CHECK(count <= file.size(), "the .npy file is truncated inside its header");
  const std::string_view taken = file.substr(0, count);
  file.remove_prefix(count);
  return taken;
}

// The width of the field that holds the dictionary's length.
size_t LengthWidth(int version) { return version == 1 ? sizeof(uint16_t) : sizeof(uint32_t); }

}  // namespace

NpyHeader ConsumeNpyHeader(std::string_view& file) {
  C2L_CHECK(Consume(file, kNpyMagic.size()) == kNpyMagic, "it is not a .npy array");
  const int version = static_cast<uint8_t>(Consume(file, 2).front());
  C2L_CHECK(version >= 1 && version <= 3, "the .npy version is ", version, " but must be 1, 2 or 3");
  uint32_t length = 0;
  std::memcpy(&length, Consume(file, LengthWidth(version)).data(), LengthWidth(version));
  return DictionaryParser(Consume(file, length)).Parse();
}

std::string EncodeNpyHeader(const NpyHeader& header) {
  std::string text = StrCat("{'descr': '", header.descr,
                            "', 'fortran_order': ", header.fortran_order ? "True" : "False", ", 'shape': (");
  for (const int64_t dim : header.shape) text += StrCat(dim, ", ");
  text += "), }";

  const char version = text.size() + kAlignment <= UINT16_MAX ? 1 : 2;
  std::string file = StrCat(kNpyMagic, version, '\0');
  const size_t start = file.size() + LengthWidth(version);
  const uint32_t length = RoundUp(start + text.size() + 1, kAlignment) - start;
  file.append(reinterpret_cast<const char*>(&length), LengthWidth(version));
  text.resize(length - 1, ' ');
  return StrCat(file, text, '\n');
}

}  // namespace caffe2_lite
