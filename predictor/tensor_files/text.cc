#include "predictor/tensor_files/text.h"

#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <concepts>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/shape.h"
#include "operators/common/converter.h"
#include "operators/common/number_text.h"
#include "predictor/tensor_files/elements.h"

namespace caffe2_lite {
namespace {

using Locate = FunctionRef<std::string(int64_t)>;

std::string FromUtf16(std::string_view bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", "UTF-16"), iconv_close);
  iconv(converter.get(), &in, &in_left, &out, &out_left);
  C2L_CHECK(in_left == 0, "it begins as UTF-16 but is not; save it as UTF-8");
  text.resize(text.size() - out_left);
  return text;
}

std::string Lower(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return lower;
}

std::string_view WithoutPlus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

// True and false become digits.
std::string_view Numeral(std::string_view text) {
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text[0])) == 0) return WithoutPlus(text);
  const std::string lower = Lower(text);
  return lower == "true" ? "1" : lower == "false" ? "0" : text;
}

// Each NumberAs gives nothing if T cannot hold the value.
template <class T>
std::optional<T> NumberAs(std::integral auto value) {
  if constexpr (std::integral<T>) {
    if (!std::in_range<T>(value)) return {};
  }
  return static_cast<T>(value);
}

template <class T>
std::optional<T> NumberAs(double value) {
  if constexpr (std::integral<T>) {
    // A whole number may be written as a float, as numpy.savetxt does, if that is exact.
    constexpr double kLargestExact = 1LL << 53;
    if (value != std::trunc(value) || std::abs(value) >= kLargestExact) return {};
    return NumberAs<T>(static_cast<int64_t>(value));
  } else {
    const auto rounded = static_cast<T>(value);
    if (std::isinf(rounded)) return {};
    // A parser's rounding to float64 may land midway between two float32s, as it does for 7.038531e-26. Rounding again
    // would then pick the even one, and only the digits tell which is nearer.
    const double mirrored = 2 * value - rounded;
    const bool is_tie = rounded != value && static_cast<T>(mirrored) == mirrored;
    return is_tie ? ParseNumber<T>(FormatNumber(value)) : rounded;
  }
}

template <class T>
std::optional<T> NumberAs(std::string_view text) {
  const std::string_view numeral = Numeral(text);
  if constexpr (std::integral<T>) {
    T whole = 0;
    const auto [end, error] = std::from_chars(numeral.begin(), numeral.end(), whole);
    return error == std::errc() && end == numeral.end() ? whole : NumberAs<T>(ParseNumber<double>(numeral));
  } else {
    const T value = ParseNumber<T>(numeral);
    const bool overflows = std::isinf(value) && numeral.find_first_of("iI") == std::string_view::npos;
    return overflows ? std::nullopt : std::optional(value);
  }
}

std::string Spelling(std::string_view text) { return std::string(text); }
std::string Spelling(auto number) { return FormatNumber(number); }

// Reads the cells as T, and narrows them.
template <class T>
Tensor ReadThrough(int64_t count, FunctionRef<Cell(int64_t)> cell_at, DType dtype, Locate locate) {
  const auto refuse = [&](int64_t i) {
    Fail(locate(i), ": ", dtype, " cannot hold ", std::visit([](auto value) { return Spelling(value); }, cell_at(i)));
  };
  Tensor wide = Tensor::Uninitialized(DTypeOf<T>(), {count});
  T* const values = wide.mutable_data<T>();
  for (int64_t i = 0; i < count; ++i) {
    const Cell cell = cell_at(i);
    if (const auto* text = std::get_if<std::string_view>(&cell)) {
      C2L_CHECK(!text->empty(), locate(i), ": the value is missing");
      C2L_CHECK(IsNumberText(*text), locate(i), ": ", Quoted(*text), " is not a number");
    }
    const std::optional<T> number = std::visit([](auto value) { return NumberAs<T>(value); }, cell);
    if (!number) refuse(i);
    values[i] = *number;
  }
  if (wide.dtype() == dtype) return wide;
  Tensor narrow = Converted(wide, dtype);
  if (const auto misfit = IsWholeNumber(dtype) ? FindChange(wide, narrow) : FindOverflow(wide, narrow)) refuse(*misfit);
  return narrow;
}

// Sizes for `dimensions` whose product is `count`. Free ones are 1, but for one that takes the rest if `may_grow`.
std::optional<Shape> Factor(int64_t count, std::span<const Dimension> dimensions, bool may_grow,
                            const ValueInfo& expected) {
  Shape shape;
  std::vector<size_t> free;
  for (const Dimension& dimension : dimensions) {
    if (!dimension.size) free.push_back(shape.size());
    shape.push_back(dimension.size.value_or(1));
  }
  const int64_t fixed = NumElements(shape);
  if (fixed == count) return shape;
  if (free.empty() || fixed == 0 || count % fixed != 0 || (fixed > 1 && !may_grow)) return {};
  if (free.size() > 1) {
    std::erase_if(free, [&](size_t axis) { return Lower(dimensions[axis].symbol).find("batch") != std::string::npos; });
  }
  C2L_CHECK(free.size() == 1, "its values fit ", Describe(expected), " in several ways; give sizes with --dims");
  shape[free[0]] = count / fixed;
  return shape;
}

}  // namespace

std::optional<std::string_view> AsText(std::string_view bytes, std::string& converted) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return converted = FromUtf16(bytes);
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; };
  return std::ranges::any_of(bytes, is_control) ? std::nullopt : std::optional(bytes);
}

bool IsNumberText(std::string_view text) {
  const std::string_view numeral = Numeral(text);
  double value = 0;
  return !numeral.empty() && std::from_chars(numeral.begin(), numeral.end(), value).ptr == numeral.end();
}

Tensor ReadCells(int64_t count, FunctionRef<Cell(int64_t)> cell_at, DType dtype, Locate locate) {
  if (dtype == DType::kString) {
    Tensor strings(dtype, {count});
    std::string* const values = strings.mutable_data<std::string>();
    for (int64_t i = 0; i < count; ++i) values[i] = std::get<std::string_view>(cell_at(i));
    return strings;
  }
  if (dtype == DType::kUndefined || dtype == DType::kFloat32)
    return ReadThrough<float>(count, cell_at, DType::kFloat32, locate);
  C2L_CHECK(IsRealNumber(dtype), "this text cannot give ", dtype, "; use a .npy file");
  if (!IsWholeNumber(dtype)) return ReadThrough<double>(count, cell_at, dtype, locate);
  return dtype == DType::kUInt64 ? ReadThrough<uint64_t>(count, cell_at, dtype, locate)
                                 : ReadThrough<int64_t>(count, cell_at, dtype, locate);
}

Shape FitTable(int64_t rows, int64_t columns, const ValueInfo& expected) {
  if (!expected.shape) return {rows, columns};
  const std::span<const Dimension> dimensions = *expected.shape;
  const size_t rank = dimensions.size();
  // The columns are the last axis, or else the last two, and so on, and at last none.
  for (size_t attempt = 1; attempt <= rank + 1; ++attempt) {
    const size_t split = attempt <= rank ? rank - attempt : rank;
    const std::optional<Shape> last = Factor(columns, dimensions.subspan(split), /*may_grow=*/false, expected);
    std::optional<Shape> shape = last ? Factor(rows, dimensions.first(split), split < rank, expected) : std::nullopt;
    if (!shape) continue;
    shape->insert(shape->end(), last->begin(), last->end());
    return *shape;
  }
  Fail("it is a table of ", rows, " by ", columns, ", which does not fit ", Quoted(expected.name), ", ",
       Describe(expected));
}

}  // namespace caffe2_lite
