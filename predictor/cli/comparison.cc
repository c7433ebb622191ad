#include "predictor/cli/comparison.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>

#include "operators/common/converter.h"
#include "predictor/calls/restarted.h"
#include "predictor/checking/compare.h"
#include "predictor/cli/common/text.h"
#include "predictor/tensor_files/elements.h"
#include "predictor/tensor_files/statistics.h"

namespace caffe2_lite::cli {
namespace {

// Rounding alone puts two right engines 1e-4 apart in the last layers of a ResNet-50 with random weights.
constexpr double kRtol = 1e-3;
constexpr double kHalfRtol = 1e-2;
// An element this low stands for a mask, and would hide every difference among the others.
constexpr double kMasked = -9e3;

struct Verdict {
  std::optional<std::string> difference;
  std::optional<double> error = {};  // Relative to the scale, for numbers of one shape.
};

Verdict Judge(const Blob& actual, const Blob& expected, const Tolerances& tolerances) {
  const auto is_half = [](const Blob& blob) { return blob.is_tensor() && kHalfTypes.Contains(blob.tensor().dtype()); };
  const auto is_real = [](const Blob& blob) { return blob.is_tensor() && IsRealNumber(blob.tensor().dtype()); };
  const double rtol = tolerances.rtol.value_or(is_half(actual) || is_half(expected) ? kHalfRtol : kRtol);
  if (!is_real(actual) || !is_real(expected) || actual.tensor().shape() != expected.tensor().shape()) {
    return {FindDifference(actual, expected, {0, tolerances.atol + rtol * Statistics(expected).LargestMagnitude()})};
  }
  const Tensor a = Converted(actual.tensor(), DType::kFloat64);
  const Tensor e = Converted(expected.tensor(), DType::kFloat64);
  double scale = 0;
  for (const double value : e.values<double>()) {
    if (std::isfinite(value) && value > kMasked) scale = std::max(scale, std::abs(value));
  }
  double error = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const double value = e.data<double>()[i];
    error = std::max(error, std::abs(a.data<double>()[i] - value) / std::max(scale, std::abs(value)));
  }
  const Tolerance tolerance =
      IsWholeNumber(actual.tensor().dtype()) ? Tolerance{0, 0} : Tolerance{rtol, tolerances.atol + scale * rtol};
  // The types may differ, as those of a reference in float64 or a model in float16 do.
  const bool is_alike = actual.tensor().dtype() == expected.tensor().dtype();
  return {is_alike ? FindDifference(actual, expected, tolerance) : FindDifference(a, e, tolerance), error};
}

std::string ErrorText(const Verdict& verdict) {
  return verdict.error ? StrCat("relative error ", Rounded(*verdict.error)) : "";
}

class Investigation {
 public:
  explicit Investigation(const Comparison& comparison) : of_(comparison), net_(comparison.model.nets().predict) {
    for (size_t position = 0; position < net_.ops.size(); ++position) {
      for (const std::string& name : net_.ops[position].outputs) writers_[name] = position;
    }
  }

  bool Run() {
    verdicts_ = Compute(of_.names);
    const auto differs = [&](const std::string& name) { return verdicts_.at(name).difference.has_value(); };
    const auto first = std::ranges::find_if(of_.names, differs);
    if (first != of_.names.end()) {
      std::cout << std::ranges::count_if(of_.names, differs) << " of " << Count(std::ssize(of_.names), "blob")
                << " differ.\n";
      return Report(*first, verdicts_.at(*first));
    }
    if (!CheckFused()) return false;
    const auto error = [&](const std::string& name) { return verdicts_.at(name).error.value_or(0); };
    const std::string& worst = *std::ranges::max_element(of_.names, {}, error);
    std::cout << "No difference in " << Count(std::ssize(of_.names), "blob") << ". The largest relative error is "
              << Rounded(error(worst)) << ", in " << Escaped(worst) << ".\n";
    return true;
  }

 private:
  std::map<std::string, Verdict> Compute(const std::vector<std::string>& names) const {
    std::map<std::string, Verdict> verdicts;
    for (const auto& [name, blob] : Restarted(of_.model)->Run({ToNamedBlobs(of_.feeds), {names}}).ToBlobMap()) {
      verdicts[name] = Judge(blob, of_.expected.at(name), of_.tolerances);
    }
    return verdicts;
  }

  // Fetching every blob leaves nothing to fuse. So this runs the model as a user would, and follows any difference
  // back, one fetched blob at a time, to an operator whose inputs all agree.
  bool CheckFused() {
    std::vector<std::string> suspects = net_.outputs;
    std::erase_if(suspects, [&](const std::string& name) { return !verdicts_.contains(name); });
    if (!of_.model.options().optimize || suspects.empty()) return true;
    const auto differs = [](const auto& entry) { return entry.second.difference.has_value(); };
    const std::map<std::string, Verdict> outputs = Compute(suspects);
    const auto found = std::ranges::find_if(outputs, differs);
    if (found == outputs.end()) return true;

    std::string culprit = found->first;
    Verdict verdict = found->second;
    NameSet tried;
    for (suspects = ComparedInputsOf(culprit); !suspects.empty();) {
      const std::string suspect = std::move(suspects.back());
      suspects.pop_back();
      if (!tried.Insert(suspect)) continue;
      if (Verdict alone = Compute({suspect}).at(suspect); alone.difference) {
        culprit = suspect;
        verdict = std::move(alone);
        suspects = ComparedInputsOf(culprit);
      }
    }
    std::cout << "The blobs agree when all are fetched, but not when operators are fused.\n";
    return Report(culprit, verdict);
  }

  std::vector<std::string> InputsOf(const std::string& name) const {
    return writers_.contains(name) ? ReadNames(net_.ops[writers_.at(name)]) : std::vector<std::string>();
  }

  std::vector<std::string> ComparedInputsOf(const std::string& name) const {
    std::vector<std::string> inputs = InputsOf(name);
    std::erase_if(inputs, [&](const std::string& input) { return !verdicts_.contains(input); });
    return inputs;
  }

  // What is known about an input of the operator that is to blame.
  std::string Testimony(const std::string& input) const {
    if (of_.feeds.contains(input)) return "is fed";
    if (verdicts_.contains(input)) return StrCat("agrees, ", ErrorText(verdicts_.at(input)));
    const Workspace& weights = of_.model.weights();
    if (!weights.HasBlob(input) || !of_.expected.contains(input)) return "was not compared";
    const Verdict verdict = Judge(weights.FetchBlob(input), of_.expected.at(input), {.rtol = 0, .atol = 0});
    return verdict.difference ? StrCat("is a weight that differs: ", *verdict.difference) : "is an equal weight";
  }

  bool Report(const std::string& name, const Verdict& verdict) const {
    Table table;
    if (writers_.contains(name)) table.push_back({"operator", Locate(net_, writers_.at(name))});
    if (verdict.error) table.push_back({"error", ErrorText(verdict)});
    table.push_back({"elements", *verdict.difference});
    for (const std::string& input : InputsOf(name))
      table.push_back({"input", StrCat(Escaped(input), ' ', Testimony(input))});
    std::cout << "The first that differs is " << Escaped(name) << ".\n" << Format(table);
    return false;
  }

  const Comparison& of_;
  const Net& net_;
  std::map<std::string, size_t> writers_;
  std::map<std::string, Verdict> verdicts_;  // With all blobs fetched.
};

}  // namespace

bool CompareAndReport(const Comparison& comparison) { return Investigation(comparison).Run(); }

}  // namespace caffe2_lite::cli
