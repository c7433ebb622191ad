#include <gflags/gflags.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/function_ref.h"
#include "predictor/cli/command.h"
#include "predictor/cli/feeds.h"
#include "predictor/cli/flags.h"
#include "predictor/cli/made_up_input.h"
#include "predictor/cli/text.h"
#include "predictor/predictor_access.h"

DEFINE_int32(runs, 0, "the number of timed runs (default: two seconds' worth, and at least 10)");

namespace caffe2_lite::cli {
namespace {

// A phase goes on until it has had both.
struct Minimum {
  size_t runs;
  double seconds;
};

constexpr Minimum kWarmUp = {2, 0.2};
constexpr Minimum kTimed = {10, 2};
constexpr Minimum kProfiled = {3, 0.5};

double SecondsOf(FunctionRef<void()> action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The time of each call.
std::vector<double> Repeat(Minimum minimum, FunctionRef<void()> action) {
  std::vector<double> times;
  for (double total = 0; times.size() < minimum.runs || total < minimum.seconds; total += times.back()) {
    times.push_back(SecondsOf(action));
  }
  return times;
}

// Adds the sizes that the feeds imply, after checking that those asked for are the model's and agree with them.
DimensionSizes ResolveDims(const Predictor& predictor, const BlobMap& feeds, DimensionSizes sizes) {
  CheckNames(sizes, predictor.inputs());
  DimensionSizes unchecked = sizes;
  for (const ValueInfo& input : predictor.inputs()) {
    const auto feed = feeds.find(input.name);
    for (int axis = 0; input.shape && axis < std::ssize(*input.shape); ++axis) {
      const std::string& symbol = (*input.shape)[axis].symbol;
      const bool asked = unchecked.erase(symbol) > 0;
      if (symbol.empty() || feed == feeds.end() || !feed->second.is_tensor() || axis >= feed->second.tensor().rank())
        continue;
      const int64_t fed = feed->second.tensor().shape()[axis];
      const int64_t size = sizes.try_emplace(symbol, fed).first->second;
      C2L_CHECK(!asked || size == fed, "--dims sets ", symbol, " to ", size, " but ", Quoted(input.name), " has ", fed);
    }
  }
  return sizes;
}

// Makes up the inputs that `feeds` lacks, and prints them all.
BlobMap CompleteFeeds(const Predictor& predictor, BlobMap feeds, const DimensionSizes& dims) {
  const DimensionSizes sizes = ResolveDims(predictor, feeds, dims);
  Table table;
  for (const auto& [name, blob] : feeds) table.push_back({name, Describe(blob)});
  for (const ValueInfo& input : predictor.inputs()) {
    if (input.has_default || input.is_optional || feeds.contains(input.name)) continue;
    const Blob& tensor = feeds[input.name] = MakeUpInput(input, sizes);
    table.push_back({input.name, Describe(tensor), StrCat("made up for ", Describe(input))});
  }
  std::cout << "Inputs\n" << Format(table);
  return feeds;
}

void PrintLatency(std::vector<double> times) {
  std::ranges::sort(times);
  const auto percentile = [&](size_t rank) { return Duration(times[(times.size() * rank + 99) / 100 - 1]); };
  const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
  const Table table = {
      {"min", "p50", "p90", "p99", "max", "mean"},
      {Duration(times.front()), percentile(50), percentile(90), percentile(99), percentile(100), Duration(mean)}};
  std::cout << "\nLatency of " << Count(std::ssize(times), "run") << '\n' << Format(table, table[0].size());
}

void PrintProfile(const Profile& profile, size_t runs) {
  struct Total {
    double seconds = 0;
    int64_t operators = 0;
  };
  std::map<std::string, Total> by_type;
  double all = 0;
  for (const Profile::Entry& entry : profile.entries()) {
    by_type[entry.type].seconds += entry.seconds;
    by_type[entry.type].operators += 1;
    all += entry.seconds;
  }
  const auto time = [&](double seconds) { return Duration(seconds / static_cast<double>(runs)); };
  const auto share = [&](double seconds) {
    const int64_t permille = all > 0 ? std::lround(1000 * seconds / all) : 0;
    return StrCat(permille / 10, '.', permille % 10, '%');
  };

  Table table = {{"time", "share", "type", "name"}};
  for (const Profile::Entry& entry : profile.entries()) {
    table.push_back({time(entry.seconds), share(entry.seconds), entry.type, entry.name});
  }
  std::cout << "\nOperators, in order (mean of " << runs << " separate runs)\n" << Format(table, 2);

  std::vector<std::pair<std::string, Total>> types(by_type.begin(), by_type.end());
  std::ranges::sort(types, std::greater(), [](const auto& type) { return type.second.seconds; });
  table = {{"time", "share", "count", "type"}};
  for (const auto& [type, total] : types) {
    table.push_back({time(total.seconds), share(total.seconds), StrCat(total.operators), type});
  }
  std::cout << "\nOperator types\n" << Format(table, 3);
}

int Bench(Operands operands) {
  if (operands.empty()) throw UsageError("a MODEL is needed");
  if (WasGiven("runs") && FLAGS_runs < 1) throw UsageError("--runs is ", FLAGS_runs, " but must be 1 or more");
  const DimensionSizes dims = GivenDimensions();

  std::optional<Predictor> predictor;
  const double load = SecondsOf([&] { predictor = Predictor::Load(operands[0], EngineOptions()); });
  const BlobMap feeds = CompleteFeeds(*predictor, ReadFeeds(*predictor, operands.subspan(1)), dims);
  const auto run = [&] { predictor->RunBlobs(feeds); };
  const double first = SecondsOf(run);
  std::cout << "\nStart\n" << Format({{"load", Duration(load)}, {"first run", Duration(first)}}) << std::flush;

  Repeat(kWarmUp, run);
  PrintLatency(Repeat(FLAGS_runs > 0 ? Minimum{static_cast<size_t>(FLAGS_runs), 0} : kTimed, run));

  // Reading the clock around each operator takes time, so these runs are no part of the latency.
  Profile profile;
  const size_t runs = Repeat(kProfiled, [&] { PredictorAccess::RunProfiled(*predictor, feeds, {}, profile); }).size();
  PrintProfile(profile, runs);
  return kExitSuccess;
}

}  // namespace

Command BenchCommand() {
  return {
      .name = "bench",
      .synopsis = "MODEL [NAME=FILE | FILE ...]",
      .summary = "Measure a model's latency, and the time of each operator.",
      .details = R"(
Warms up, times whole runs, and then times each operator, as it stands after rewrites, in runs of its own.

Inputs are given as for "c2l run", and the others are made up: floats are uniform in [0, 1), and integers are 1. A free
dimension takes its size from --dims, or from a given input with a dimension of the same name, or else is 1.

  c2l bench model.onnx --dims=batch=8,sequence=128 --threads=1
)",
      .flags = WithEngineFlags({{"runs", "N"}, {"dims", "NAME=SIZE,..."}}),
      .run = Bench,
  };
}

}  // namespace caffe2_lite::cli
