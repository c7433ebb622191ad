#include "predictor/c_api/options.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cmath>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include "predictor/c_api/boundary.h"

struct C2lOptions {
  caffe2_lite::Options options;
};

struct C2lRunOptions {
  std::vector<std::string> fetch;
  std::optional<std::chrono::nanoseconds> timeout;
  std::atomic<bool> is_cancelled;
};

namespace caffe2_lite::c_api {
namespace {

// A century stands for anything longer, and can be added to the clock's time.
std::chrono::nanoseconds FromSeconds(double seconds) {
  constexpr double kCentury = 100 * 365.25 * 24 * 3600;
  return std::chrono::ceil<std::chrono::nanoseconds>(std::chrono::duration<double>(std::clamp(seconds, 0.0, kCentury)));
}

// An option's name, and the text of its new value.
struct Setting {
  void Require(bool is_valid, const char* expected) const {
    if (!is_valid) throw Error("the option " + InQuotes(name) + " is " + InQuotes(text) + " but must be " + expected);
  }

  template <class T>
  T Number(const char* expected) const {
    T number = {};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    Require(error == std::errc() && end == text.end() && !text.starts_with('-') && !std::isnan(number), expected);
    return number;
  }

  void Store(std::string& option) const { option = text; }
  void Store(std::integral auto& option) const {
    option = Number<std::remove_reference_t<decltype(option)>>("a whole number that is neither negative nor too large");
  }
  void Store(bool& option) const {
    Require(text == "true" || text == "false" || text == "1" || text == "0", "true or false");
    option = text == "true" || text == "1";
  }
  void Store(Precision& option) const {
    Require(text == "exact" || text == "fast", "exact or fast");
    option = text == "fast" ? Precision::kFast : Precision::kExact;
  }
  void Store(std::chrono::milliseconds& option) const {
    option = std::chrono::ceil<std::chrono::milliseconds>(FromSeconds(Number<double>("0 or more seconds")));
  }
  template <class T>
  void Store(std::vector<T>& option) const {
    option.emplace_back(text);
  }

  std::string_view name;
  std::string_view text;
};

// Calls `visit` with the name and the member of each option. A member that Options gains stops this from compiling.
template <class Visit>
void VisitOptions(Options& options, const Visit& visit) {
  auto& [device, threads, optimize, tf32, plugins, limits, map_weights, newer_opsets, only_inputs, precision,
         keep_exact] = options;
  auto& [memory, time, nesting, function_bytes, rank, inflated_bytes] = limits;
  visit("device", device);
  visit("threads", threads);
  visit("optimize", optimize);
  visit("tf32", tf32);
  visit("plugins", plugins);
  visit("map_weights", map_weights);
  visit("newer_opsets", newer_opsets);
  visit("only_inputs", only_inputs);
  visit("precision", precision);
  visit("keep_exact", keep_exact);
  visit("limits.memory", memory);
  visit("limits.time", time);
  visit("limits.nesting", nesting);
  visit("limits.function_bytes", function_bytes);
  visit("limits.rank", rank);
  visit("limits.inflated_bytes", inflated_bytes);
}

void Apply(const Setting& setting, Options& options) {
  bool is_known = false;
  std::string others;
  VisitOptions(options, [&](std::string_view name, auto& option) {
    if (name == setting.name) {
      setting.Store(option);
      is_known = true;
    } else if (!is_known) {
      others.append(others.empty() ? "" : ", ").append(name);
    }
  });
  if (!is_known) throw Error("there is no option " + InQuotes(setting.name) + "; there are " + others);
}

}  // namespace

Options OptionsOf(const C2lOptions* options) { return options != nullptr ? options->options : Options(); }

RunOptions OptionsOf(const C2lRunOptions* options) {
  if (options == nullptr) return {};
  RunOptions run = {.fetch = options->fetch, .cancel = &options->is_cancelled};
  if (options->timeout) run.deadline = std::chrono::steady_clock::now() + *options->timeout;
  return run;
}

extern "C" {

C2lError* c2l_options_create(C2lOptions** out) {
  return Produce(out, [] { return new C2lOptions(); });
}

C2lError* c2l_options_set(C2lOptions* options, const char* name, const char* value) {
  return Guarded(
      [&] { Apply({NotNull(name, "name"), NotNull(value, "value")}, NotNull(options, "options")->options); });
}

void c2l_options_free(C2lOptions* options) { delete options; }

C2lError* c2l_run_options_create(C2lRunOptions** out) {
  return Produce(out, [] { return new C2lRunOptions(); });
}

C2lError* c2l_run_options_set_fetch(C2lRunOptions* options, const char* const* names, size_t count) {
  return Guarded([&] {
    std::vector<std::string> fetch;
    for (const char* name : ArrayOf(names, count, "names")) fetch.emplace_back(NotNull(name, "a name"));
    NotNull(options, "options")->fetch = std::move(fetch);
  });
}

C2lError* c2l_run_options_set_timeout(C2lRunOptions* options, double seconds) {
  return Guarded([&] {
    if (std::isnan(seconds)) throw Error("the timeout must be a number of seconds");
    NotNull(options, "options")->timeout = FromSeconds(seconds);
  });
}

void c2l_run_options_set_cancelled(C2lRunOptions* options, int32_t is_cancelled) {
  static_assert(std::atomic<bool>::is_always_lock_free, "a signal handler may set it");
  if (options != nullptr) options->is_cancelled = is_cancelled != 0;
}

void c2l_run_options_free(C2lRunOptions* options) { delete options; }

}  // extern "C"
}  // namespace caffe2_lite::c_api
