#include "predictor/cli/precision_report.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <iomanip>
#include <iostream>
#include <memory>
#include <sstream>
#include <utility>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/net/edit_subnets.h"
#include "caffe2_lite/operator/randomness.h"
#include "predictor/checking/compare.h"
#include "predictor/cli/common/text.h"
#include "predictor/cli/rounding_probe.h"
#include "predictor/tensor_files/statistics.h"

namespace caffe2_lite::cli {
namespace {

// Some three times what a pretrained model may be expected to lose. See docs/precision.md.
constexpr double kRtol = 1e-2;
constexpr size_t kLayersToSuggest = 3;

// Gives each random operator that has no seed one of its own, so that both precisions see the same draws.
void FixSeeds(Net& net, int64_t& last_seed) {
  for (Op& op : net.ops) {
    if (op.domain != kNativeDomain || !IsRandom(op.type, op.args)) continue;
    if (SubnetsOf(op).empty() && !op.args.Has("seed")) op.args.Set("seed", ++last_seed);
    EditSubnets(op, [&](Net& subnet) { FixSeeds(subnet, last_seed); });
  }
}

std::string Scientific(double value) {
  std::ostringstream text;
  text << std::scientific << std::setprecision(1) << value;
  return value == 0 ? "0" : text.str();
}

bool IsRounded(const LayerErrors& layer) { return layer.own.error() > 0; }

void PrintLayers(const std::vector<LayerErrors>& layers) {
  if (layers.empty()) {
    std::cout << "No product runs on the CPU, so no layer is measured.\n";
    return;
  }
  Table table = {{"own", "total", "operator", "layer"}};
  for (const LayerErrors& layer : layers) {
    const char* const reason = layer.is_kept ? "kept" : "exact";
    table.push_back({IsRounded(layer) ? Scientific(layer.own.relative()) : reason,
                     layer.total ? Scientific(layer.total->relative()) : "-", layer.type, Printable(layer.name)});
  }
  std::cout << "Rounding changes " << std::ranges::count_if(layers, IsRounded) << " of "
            << Count(std::ssize(layers), "layer")
            << ". Their relative errors, on exact inputs (own) and with those of earlier layers (total):\n"
            << Format(table);
  if (std::ranges::any_of(layers, [](const LayerErrors& layer) { return !layer.total; }))
    std::cout << "A layer has no total where rounding has changed its shapes, or how often it runs.\n";
}

struct Verdict {
  bool agrees;
  std::string error;
  std::string remark = {};
};

Verdict Judge(const Blob& actual, const Blob& expected, double rtol, double atol) {
  const auto is_floats = [](const Blob& blob) {
    return blob.is_tensor() && (FloatTypes::kSet | kHalfTypes).Contains(blob.tensor().dtype());
  };
  if (is_floats(actual) && is_floats(expected) && actual.tensor().shape() == expected.tensor().shape()) {
    ErrorNorms norms;
    norms.Add(actual.tensor(), expected.tensor());
    const bool agrees = norms.error() <= atol + rtol * norms.norm();
    return {agrees, Scientific(norms.relative()), agrees ? "" : StrCat("is over the tolerance of ", Rounded(rtol))};
  }
  const std::optional<std::string> difference =
      FindDifference(actual, expected, {0, atol + rtol * Statistics(expected).LargestMagnitude()});
  return {!difference, difference ? "differs" : "agrees", difference.value_or("")};
}

bool PrintOutputs(const Results& actual, const Results& expected, const Tolerances& tolerances) {
  Table table;
  bool all_agree = true;
  for (size_t i = 0; i < actual.blobs.size(); ++i) {
    const Verdict verdict = Judge(actual.blobs[i], expected.blobs[i], tolerances.rtol.value_or(kRtol), tolerances.atol);
    table.push_back({verdict.error, Printable((*actual.names)[i]), verdict.remark});
    all_agree &= verdict.agrees;
  }
  std::cout << "The outputs' relative errors:\n" << Format(table);
  return all_agree;
}

bool IsPlain(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || std::string_view("/_.:-").find(c) != std::string::npos;
}

// A name that would split the list, or that a terminal would not show, becomes a glob.
std::string AsPattern(std::string name) {
  if (name.find(',') != std::string::npos || Printable(name) != name)
    std::ranges::replace_if(name, std::not_fn(IsPlain), '*');
  return name;
}

std::string ShellWord(const std::string& text) {
  if (std::ranges::all_of(text, [](char c) { return IsPlain(c) || c == ','; })) return text;
  return StrCat('\'', Join(Split(text, '\''), R"('\'')"), '\'');
}

// The flag can be given only once, so the suggestion repeats what is kept already.
void PrintSuggestion(std::vector<LayerErrors> layers, std::vector<std::string> patterns) {
  std::erase_if(layers, std::not_fn(IsRounded));
  if (layers.empty()) return;
  std::ranges::sort(layers, std::greater(), [](const LayerErrors& layer) { return layer.own.relative(); });
  NameSet worst;
  for (const LayerErrors& layer : layers) {
    if (worst.size() < kLayersToSuggest && worst.Insert(layer.name)) patterns.push_back(AsPattern(layer.name));
  }
  std::cout << "To keep the layers that add most exact:\n  --keep_exact=" << ShellWord(Join(patterns, ",")) << '\n';
}

}  // namespace

bool ReportPrecision(const Model& model, const Call& call, const Tolerances& tolerances) {
  NetPair nets = model.ReproducibleNets();
  int64_t seed = 0;
  FixSeeds(nets.predict, seed);
  const auto run = [&](Precision precision) {
    Options options = model.options();
    options.precision = precision;
    return Model(nets, options, Device::Use::kRunning).Run(call);
  };
  const Results expected = run(Precision::kExact);
  const Results actual = run(Precision::kFast);
  const std::vector<LayerErrors> layers = MeasureLayers(nets, model.options(), call);
  PrintLayers(layers);
  const bool agrees = PrintOutputs(actual, expected, tolerances);
  PrintSuggestion(layers, model.options().keep_exact);
  return agrees;
}

}  // namespace caffe2_lite::cli
