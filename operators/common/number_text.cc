#include "operators/common/number_text.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "operators/common/scalar.h"

namespace caffe2_lite {
namespace {

// Without the blanks and the plus sign, which from_chars does not accept.
std::string_view Bare(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\n\v\f\r";
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  if (!text.empty()) text.remove_prefix(text.find_first_not_of(kBlanks));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

template <class T>
bool ReadWhole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

}  // namespace

template <class T>
std::string FormatNumber(T value) {
  if constexpr (std::integral<T>) {
    return std::to_string(value);
  } else {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
    const bool plain = value == 0 || (std::fabs(value) >= static_cast<T>(1e-4) && std::fabs(value) < 1e16);
    const std::chars_format format = plain ? std::chars_format::fixed : std::chars_format::scientific;
    std::array<char, 32> text = {};
    return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format).ptr};
  }
}

template <class T>
T ParseNumber(std::string_view text) {
  if (T value = 0; ReadWhole(Bare(text), value)) return value;
  long double wide = 0;
  C2L_CHECK(ReadWhole(Bare(text), wide), "the string ", Quoted(text), " cannot be read as a number");
  return scalar::Convert<T>(wide);
}

template std::string FormatNumber(int64_t);
template std::string FormatNumber(uint64_t);
template std::string FormatNumber(float);
template std::string FormatNumber(double);
template int64_t ParseNumber(std::string_view);
template uint64_t ParseNumber(std::string_view);
template float ParseNumber(std::string_view);
template double ParseNumber(std::string_view);

}  // namespace caffe2_lite
