#include "predictor/cli/common/flags.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <set>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/named_limits.h"
#include "caffe2_lite/base/precision_name.h"
#include "caffe2_lite/process.h"
#include "predictor/cli/common/text.h"

DEFINE_string(device, "cpu", "where to run: cpu (the default), cuda or cuda:N");
DEFINE_int32(threads, 0, "the most threads to use (default: one for each CPU)");
DEFINE_bool(optimize, true, "turn off the rewrites and the tuned kernels");
DEFINE_string(plugin, "", "shared libraries that supply custom operators");
DEFINE_double(timeout, 0, "the most time for a load, and for each run");
DEFINE_string(limits, "", "memory, time, nesting, function_bytes, rank or inflated_bytes, as in memory=4G");
DEFINE_bool(tf32, false, "let a GPU multiply float32 in TF32, which is faster and less precise");
DEFINE_string(precision, "exact",
              "exact (the default), or fast, which rounds large products to about float16's accuracy");
DEFINE_string(keep_exact, "", "the layers that --precision=fast leaves exact, by name or glob");
DEFINE_bool(map_weights, false, "leave the weights mapped; nobody may write to the model's files meanwhile");
DEFINE_bool(newer_opsets, false, "read an opset that is too new as the newest that is known");
DEFINE_bool(only_inputs, false, "refuse to feed a weight or an intermediate blob");
DEFINE_double(rtol, 0, "the relative tolerance (default: the case's data.json, or 1e-3)");
DEFINE_double(atol, 0, "the absolute tolerance (default: the case's data.json, or 1e-5)");

namespace caffe2_lite::cli {
namespace {

const Flag* Find(std::span<const Flag> flags, std::string_view name) {
  const auto found = std::ranges::find(flags, name, &Flag::name);
  return found == flags.end() ? nullptr : &*found;
}

struct Setting {
  const Flag* flag;
  std::optional<std::string> value;  // Absent if it is the next word.
};

// Reads `--name=value`, `--name` or `--noname`. As in gflags, one dash will do.
Setting ParseSetting(std::string_view word, std::span<const Flag> allowed) {
  const size_t equals = word.find('=');
  const std::string_view spelled = word.substr(0, equals);
  const std::string_view name = spelled.substr(word.starts_with("--") ? 2 : 1);
  const bool has_value = equals != std::string_view::npos;
  if (const Flag* flag = Find(allowed, name)) {
    if (has_value) return {flag, std::string(word.substr(equals + 1))};
    return {flag, flag->value.empty() ? std::optional<std::string>("true") : std::nullopt};
  }
  const Flag* negated = name.starts_with("no") ? Find(allowed, name.substr(2)) : nullptr;
  if (negated == nullptr || !negated->value.empty()) throw UsageError("there is no flag ", spelled);
  if (has_value) throw UsageError(spelled, " takes no value");
  return {negated, "false"};
}

Precision GivenPrecision() try { return ParsePrecision(FLAGS_precision); } catch (const Error& error) {
  throw UsageError("--", error.what());
}

}  // namespace

std::vector<std::string> ParseFlags(std::span<const std::string> words, std::span<const Flag> allowed) {
  std::vector<std::string> operands;
  std::set<const Flag*> given;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      operands.insert(operands.end(), word + 1, words.end());
      break;
    }
    if (!word->starts_with('-') || *word == "-" || std::isdigit(static_cast<unsigned char>((*word)[1])) != 0) {
      operands.push_back(*word);
      continue;
    }
    auto [flag, value] = ParseSetting(*word, allowed);
    if (!value && word + 1 != words.end() && !word[1].starts_with("--")) value = *++word;
    if (!value || value->empty()) throw UsageError("--", flag->name, " needs a value");
    if (!given.insert(flag).second) throw UsageError("--", flag->name, " is given twice");
    if (gflags::SetCommandLineOption(flag->name.c_str(), value->c_str()).empty()) {
      throw UsageError("--", flag->name, " cannot be ", Quoted(*value));
    }
  }
  return operands;
}

std::string DescribeFlags(std::span<const Flag> flags) {
  Table table;
  for (const Flag& flag : flags) {
    const gflags::CommandLineFlagInfo info = gflags::GetCommandLineFlagInfoOrDie(flag.name.c_str());
    const std::string spelled = flag.value.empty() ? StrCat(info.default_value == "true" ? "--no" : "--", flag.name)
                                                   : StrCat("--", flag.name, '=', flag.value);
    table.push_back({spelled, flag.description.empty() ? info.description : std::string(flag.description)});
  }
  return Format(table);
}

std::optional<double> ParseSize(std::string_view text) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || text.end() - rest > 1) return {};
  const size_t power = rest == text.end() ? 0 : std::string_view(" KMGT").find(*rest, 1);
  if (power == std::string_view::npos) return {};
  return power == 0 ? number : std::floor(std::ldexp(number, 10 * static_cast<int>(power)));
}

bool WasGiven(const char* flag) { return !gflags::GetCommandLineFlagInfoOrDie(flag).is_default; }

std::optional<double> GivenTolerance(const char* flag) {
  if (!WasGiven(flag)) return std::nullopt;
  const double value = std::string_view(flag) == "rtol" ? FLAGS_rtol : FLAGS_atol;
  if (!(value >= 0)) throw UsageError("--", flag, " is ", value, " but must be 0 or more");
  return value;
}

Flag LogFlag() { return {"v", "LEVEL", "1 logs each rewrite that is applied or declined"}; }

Flag PluginFlag() { return {"plugin", "LIB,..."}; }

void LoadGivenPlugins() {
  if (FLAGS_plugin.empty()) return;
  const std::vector<std::string> names = Split(FLAGS_plugin, ',');
  for (const std::string& name : names) LoadPlugin(name);
}

Flag LimitsFlag() { return {"limits", "NAME=N,..."}; }

Limits GivenLimits() try {
  Limits limits;
  for (const std::string& setting : FLAGS_limits.empty() ? std::vector<std::string>() : Split(FLAGS_limits, ',')) {
    const size_t equals = setting.find('=');
    const std::optional<double> value =
        equals != std::string::npos ? ParseSize(setting.substr(equals + 1)) : std::nullopt;
    C2L_CHECK(value, "--limits has ", Quoted(setting), " but needs NAME=NUMBER, as in memory=4G");
    SetLimit(limits, setting.substr(0, equals), *value);
  }
  if (WasGiven("timeout")) {
    C2L_CHECK(FLAGS_timeout > 0, "--timeout is ", FLAGS_timeout, " but must be more than 0");
    SetLimit(limits, "time", FLAGS_timeout);
  }
  const Budget checked(limits);
  return limits;
} catch (const Error& error) {
  throw UsageError(error.what());
}

std::vector<Flag> WithLoadFlags(std::vector<Flag> own) {
  own.insert(own.end(), {PluginFlag(), {"map_weights"}, {"newer_opsets"}, {"timeout", "SECONDS"}, LimitsFlag()});
  return own;
}

std::vector<Flag> WithEngineFlags(std::vector<Flag> own) {
  own.insert(own.end(), {{"device", "DEVICE"},
                         {"threads", "N"},
                         {"optimize"},
                         {"tf32"},
                         {"precision", "PRECISION"},
                         {"keep_exact", "GLOB,..."},
                         {"only_inputs"},
                         LogFlag()});
  return WithLoadFlags(std::move(own));
}

Options EngineOptions() {
  if (FLAGS_threads < 0) throw UsageError("--threads is ", FLAGS_threads, " but must not be negative");
  LoadGivenPlugins();
  return {.device = FLAGS_device,
          .threads = FLAGS_threads,
          .optimize = FLAGS_optimize,
          .tf32 = FLAGS_tf32,
          .limits = GivenLimits(),
          .map_weights = FLAGS_map_weights,
          .newer_opsets = FLAGS_newer_opsets,
          .only_inputs = FLAGS_only_inputs,
          .precision = GivenPrecision(),
          .keep_exact = FLAGS_keep_exact.empty() ? std::vector<std::string>() : Split(FLAGS_keep_exact, ',')};
}

}  // namespace caffe2_lite::cli
