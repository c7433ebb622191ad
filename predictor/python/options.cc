#include "predictor/python/options.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/named_limits.h"
#include "caffe2_lite/base/precision_name.h"

namespace caffe2_lite::python {
namespace {

namespace nb = nanobind;

// Calls `visit` with the name and the member of each option.
template <class Self, class Visit>
void VisitOptions(Self& options, const Visit& visit) {
  visit("device", options.device);
  visit("threads", options.threads);
  visit("optimize", options.optimize);
  visit("tf32", options.tf32);
  visit("plugins", options.plugins);
  visit("limits", options.limits);
  visit("map_weights", options.map_weights);
  visit("newer_opsets", options.newer_opsets);
  visit("only_inputs", options.only_inputs);
  visit("precision", options.precision);
  visit("keep_exact", options.keep_exact);
}

template <class T>
void Read(const std::string& name, nb::handle value, T& option) {
  if (!nb::try_cast(value, option)) {
    throw nb::type_error(StrCat("the option ", name, " cannot be ", nb::repr(value).c_str()).c_str());
  }
}

void Read(const std::string& name, nb::handle value, Precision& precision) {
  std::string word;
  Read(name, value, word);
  precision = ParsePrecision(word);
}

// One str stands for a list of one.
void Read(const std::string& name, nb::handle value, std::vector<std::string>& list) {
  if (nb::isinstance<nb::str>(value)) return Read(name, value, list.emplace_back());
  Read<std::vector<std::string>>(name, value, list);
}

void Read(const std::string& /*name*/, nb::handle given, Limits& limits) {
  constexpr const char* kExpected = "the limits must be a dict from names to numbers";
  if (given.is_none()) return;
  if (!nb::hasattr(given, "keys")) throw nb::type_error(kExpected);
  for (const nb::handle key : given.attr("keys")()) {
    std::string name;
    double value = 0;
    if (!nb::try_cast(key, name) || !nb::try_cast(given[key], value)) throw nb::type_error(kExpected);
    SetLimit(limits, name, value);
  }
}

template <class T>
nb::object Write(const T& option) {
  return nb::cast(option);
}

nb::object Write(const std::vector<std::filesystem::path>& paths) {
  nb::list names;
  for (const std::filesystem::path& path : paths) names.append(nb::str(nb::cast(absolute(path))));
  return names;
}

nb::object Write(Precision precision) { return nb::cast(std::string(NameOf(precision))); }

nb::object Write(const Limits& limits) {
  nb::dict named;
  named["memory"] = limits.memory;
  named["time"] = std::chrono::duration<double>(limits.time).count();
  named["nesting"] = limits.nesting;
  named["function_bytes"] = limits.function_bytes;
  named["rank"] = limits.rank;
  named["inflated_bytes"] = limits.inflated_bytes;
  return named;
}

}  // namespace

Options ToOptions(const nb::dict& keywords) {
  Options options;
  for (const auto keyword : keywords) {
    const std::string given = nb::str(keyword.first).c_str();
    bool is_known = false;
    VisitOptions(options, [&](const char* name, auto& option) {
      if (given != name) return;
      Read(given, keyword.second, option);
      is_known = true;
    });
    if (!is_known) throw nb::type_error(StrCat("there is no option ", Quoted(given)).c_str());
  }
  return options;
}

Options ToOptions(std::string device, const nb::dict& keywords) {
  Options options = ToOptions(keywords);
  options.device = std::move(device);
  return options;
}

nb::dict ToKeywords(const Options& options) {
  nb::dict keywords;
  VisitOptions(options, [&](const char* name, const auto& option) { keywords[name] = Write(option); });
  return keywords;
}

}  // namespace caffe2_lite::python
