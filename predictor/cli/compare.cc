#include <gflags/gflags.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <utility>

#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/net/dependencies.h"
#include "predictor/cli/common/command.h"
#include "predictor/cli/common/dimensions.h"
#include "predictor/cli/common/feeds.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/common/results.h"
#include "predictor/cli/common/text.h"
#include "predictor/cli/comparison.h"
#include "predictor/cli/precision_report.h"
#include "predictor/predictor_access.h"
#include "predictor/tensor_files/conversion.h"

DEFINE_string(against, "plain",
              "plain (the default), exact (the default with --precision=fast), a device, a MODEL or a .npz");

namespace caffe2_lite::cli {
namespace {

constexpr double kAtol = 1e-6;

bool IsDevice(std::string_view text) { return text == "cpu" || text == "cuda" || text.starts_with("cuda:"); }

std::string Configuration(const std::string& path, const Options& options) {
  return StrCat(path, " on ", options.device, options.optimize ? "" : " without rewrites or tuned kernels",
                options.precision == Precision::kFast ? " at fast precision" : "");
}

// A reference never rounds.
Options Exact(Options options) {
  options.precision = Precision::kExact;
  options.keep_exact.clear();
  return options;
}

void MakeUpInputs(const Predictor& predictor, BlobMap& feeds) {
  for (const std::string& name : MakeUpTheRest(predictor, feeds))
    std::cout << "The input " << Escaped(name) << " is made up.\n";
}

// What --fetch asks for, or else all that the outputs need. Neither weights nor feeds are among them.
std::vector<std::string> Candidates(const Predictor& predictor, const BlobMap& feeds) {
  const std::shared_ptr<const Model> model = PredictorAccess::ModelOf(predictor);
  const Net& net = model->nets().predict;
  const std::vector<std::string> asked = model->signature().Expand(GivenRunOptions(predictor).fetch, "compare");
  NameSet wanted;
  for (const std::string& name : asked) wanted.Insert(name);
  NameSet ordered;
  for (const size_t position : OpsNeededFor(net, KeysOf(feeds), asked.empty() ? net.outputs : asked)) {
    for (const std::string& name : net.ops[position].outputs) {
      if (!name.empty() && !feeds.contains(name) && (asked.empty() || wanted.Contains(name))) ordered.Insert(name);
    }
  }
  for (const std::string& name : asked.empty() ? net.outputs : std::vector<std::string>()) ordered.Insert(name);
  return ordered.ToList();
}

// The other model's name for each blob that both have. Inputs and outputs that it names otherwise go by position.
std::map<std::string, std::string> Counterparts(const Signature& ours, const Signature& theirs) {
  std::map<std::string, std::string> names;
  for (const std::string& name : ours.Blobs()) {
    if (theirs.HasBlob(name)) names[name] = name;
  }
  const auto pair_up = [&](const std::vector<std::string>& a, const std::vector<std::string>& b) {
    for (size_t i = 0; a.size() == b.size() && i < a.size(); ++i) {
      if (!ours.HasBlob(b[i])) names.emplace(a[i], b[i]);
    }
  };
  pair_up(ours.RequiredInputs(), theirs.RequiredInputs());
  pair_up(NamesOf(ours.outputs()), NamesOf(theirs.outputs()));
  return names;
}

BlobMap RunReference(const Model& model, const Model& reference, const BlobMap& feeds, std::vector<std::string> names) {
  const std::map<std::string, std::string> counterparts = Counterparts(model.signature(), reference.signature());
  BlobMap their_feeds;
  for (const auto& [name, blob] : feeds) {
    if (!counterparts.contains(name)) continue;
    const std::string& theirs = counterparts.at(name);
    ConvertFeed(*reference.Expected(theirs), their_feeds[theirs] = blob);
  }
  std::erase_if(names, [&](const std::string& name) { return !counterparts.contains(name); });
  RunOptions options;
  for (const std::string& name : names) options.fetch.push_back(counterparts.at(name));
  BlobMap expected;
  if (names.empty()) return expected;
  Results results = reference.Run({ToNamedBlobs(their_feeds), options});
  for (size_t i = 0; i < names.size(); ++i) expected[names[i]] = std::move(results.blobs[i]);
  for (const std::string& name : reference.weights().Blobs())
    expected.emplace(name, reference.weights().FetchBlob(name));
  return expected;
}

// The file may also supply the inputs that are not given.
BlobMap ReadReference(const Model& model, BlobMap& feeds) {
  BlobMap expected;
  std::vector<std::string> strangers;
  for (auto& [name, blob] : ReadTensorFile(FLAGS_against)) {
    if (!model.signature().HasBlob(name)) strangers.push_back(Escaped(name));
    expected[name] = std::move(blob);
  }
  for (const std::string& name : model.signature().RequiredInputs()) {
    if (expected.contains(name) && !feeds.contains(name))
      ConvertFeed(*model.Expected(name), feeds[name] = expected[name]);
  }
  if (!strangers.empty()) std::cout << "Not in the model, and so not compared: " << Join(strangers, ", ") << '\n';
  return expected;
}

int CompareWithExact(Operands operands, const Options& options, const Tolerances& tolerances) {
  if (options.precision == Precision::kExact) throw UsageError("--against=exact needs --precision=fast");
  const Predictor predictor = Predictor::Load(operands[0], options);
  BlobMap feeds = ReadFeeds(predictor, operands.subspan(1));
  std::cout << "Comparing " << Configuration(operands[0], options) << " with exact precision.\n";
  MakeUpInputs(predictor, feeds);
  const bool agrees = ReportPrecision(*PredictorAccess::ModelOf(predictor),
                                      {ToNamedBlobs(feeds), GivenRunOptions(predictor)}, tolerances);
  return agrees ? kExitSuccess : kExitFailure;
}

int Compare(Operands operands) {
  if (operands.empty()) throw UsageError("a MODEL is needed");
  const Tolerances tolerances = {GivenTolerance("rtol"), GivenTolerance("atol").value_or(kAtol)};
  GivenDimensions();
  const Options options = EngineOptions();
  if (WasGiven("against") ? FLAGS_against == "exact" : options.precision == Precision::kFast)
    return CompareWithExact(operands, options, tolerances);
  Options theirs = Exact(options);
  if (IsDevice(FLAGS_against)) theirs.device = FLAGS_against;
  if (FLAGS_against == "plain") {
    theirs.device = "cpu";
    theirs.optimize = false;
  }
  const bool is_same_model = IsDevice(FLAGS_against) || FLAGS_against == "plain";
  if (is_same_model && theirs.device == options.device && theirs.optimize == options.optimize &&
      theirs.precision == options.precision) {
    throw UsageError("both sides would be ", Configuration(operands[0], options), "; choose another --against");
  }

  const Predictor predictor = Predictor::Load(operands[0], options);
  const std::shared_ptr<const Model> model = PredictorAccess::ModelOf(predictor);
  BlobMap feeds = ReadFeeds(predictor, operands.subspan(1));
  const bool is_npz = !is_same_model && !std::filesystem::is_directory(FLAGS_against) && IsNpz(OpenFile(FLAGS_against));
  const std::string& path = is_same_model ? operands[0] : FLAGS_against;
  std::cout << "Comparing " << Configuration(operands[0], options) << " with "
            << (is_npz ? path : Configuration(path, theirs)) << ".\n";
  BlobMap expected = is_npz ? ReadReference(*model, feeds) : BlobMap();
  // Tensors from a file belong to their own inputs, so none is made up for them.
  if (!is_npz) MakeUpInputs(predictor, feeds);
  std::vector<std::string> names = Candidates(predictor, feeds);
  if (!is_npz) expected = RunReference(*model, *PredictorAccess::ModelOf(Predictor::Load(path, theirs)), feeds, names);
  for (const std::string& name : names) {
    if (model->signature().FindOutput(name) != nullptr && !expected.contains(name)) {
      std::cout << "Not in the reference, and so not compared: the output " << Escaped(name) << '\n';
    }
  }
  std::erase_if(names, [&](const std::string& name) { return !expected.contains(name); });
  for (const std::string& name : is_npz && !WasGiven("fetch") ? model->weights().Blobs() : std::vector<std::string>()) {
    if (expected.contains(name) && !feeds.contains(name) && std::ranges::count(names, name) == 0)
      names.insert(names.begin(), name);
  }
  C2L_CHECK(!names.empty(), "the two have no computed blob in common");
  return CompareAndReport({*model, feeds, std::move(names), std::move(expected), tolerances}) ? kExitSuccess
                                                                                              : kExitFailure;
}

}  // namespace

Command CompareCommand() {
  return {
      .name = "compare",
      .synopsis = "MODEL [NAME=SOURCE | FILE ...]",
      .summary = "Name the first blob in which two configurations differ.",
      .details = R"(
Runs the model as the flags say, and compares each blob on the way to its outputs with the reference's of the same name.
Two floats agree when |actual - expected| <= atol + rtol * (|expected| + the largest in its blob). The exit status is 1
if any blob differs.

Against "exact", it lists the error of each layer that --precision=fast may round, and of the outputs. The exit status
is then 1 if the 2-norm of an output's error is over atol + rtol * its own 2-norm, or if its shape or integers differ.

Inputs are given as for "c2l run". The others come from the .npz file, or else are made up.

  c2l compare model.onnx                                  optimised against plain
  c2l compare model.onnx image=cat.npy --precision=fast   fast against exact, layer by layer
  c2l compare model.onnx --device=cuda --against=cpu
  c2l compare new.onnx image=cat.npy --against=old.onnx
  c2l compare model.onnx --against=from_pytorch.npz
)",
      .flags = WithEngineFlags(WithFeedFlags(
          {{"against", "REFERENCE"},
           {"fetch", "A,B", "the blobs to compare, by name or glob (default: all)"},
           {"rtol", "X", "the relative tolerance (default: 1e-3, or 1e-2 for 16-bit floats and against exact)"},
           {"atol", "X", "the absolute tolerance (default: 1e-6)"}})),
      .run = Compare,
  };
}

}  // namespace caffe2_lite::cli
