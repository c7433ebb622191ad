#include "predictor/cli/common/text.h"

#include <algorithm>
#include <initializer_list>
#include <iomanip>
#include <sstream>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/control_codes.h"

namespace caffe2_lite::cli {
namespace {

// The number of characters in UTF-8 text.
size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// `value` counts the first unit, and each unit is a thousand of the one before.
std::string WithUnit(double value, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = unit == units.begin() ? 0 : (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0);
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value << ' ' << *unit;
  return text.str();
}

}  // namespace

std::string Format(Table table, size_t numbers) {
  std::vector<size_t> widths;
  for (auto& row : table) {
    for (std::string& cell : row) cell = EscapeControlCodes(cell);
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const auto& row : table) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      line += i < numbers ? StrCat("  ", padding, row[i]) : StrCat("  ", row[i], padding);
    }
    text += StrCat(line.substr(0, line.find_last_not_of(' ') + 1), '\n');
  }
  return text;
}

std::string Indented(std::string_view text, std::string_view margin) {
  std::string indented;
  for (const std::string& line : Split(text, '\n')) indented += StrCat(margin, line, '\n');
  return indented;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char c : text) {
    if (c == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += c;
    }
  }
  return pieces;
}

std::string Count(int64_t count, std::string_view noun) { return StrCat(count, ' ', noun, count == 1 ? "" : "s"); }

std::string Escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\n\t";
  std::string escaped;
  for (const char c : text) {
    const size_t special = kSpecial.find(c);
    escaped += special != std::string_view::npos ? StrCat('\\', "\"\\nt"[special]) : StrCat(c);
  }
  return Quoted(escaped);
}

std::string Printable(std::string_view name) {
  return EscapeControlCodes(name) == name ? std::string(name) : Escaped(name);
}

std::string Rounded(double value) {
  std::ostringstream text;
  text << std::setprecision(3) << value;
  return text.str();
}

std::string Flops(double count) { return WithUnit(count, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"}); }

std::string Duration(double seconds) { return WithUnit(seconds * 1e9, {"ns", "us", "ms", "s"}); }

std::string Bytes(size_t bytes) { return WithUnit(static_cast<double>(bytes), {"B", "kB", "MB", "GB"}); }

}  // namespace caffe2_lite::cli
