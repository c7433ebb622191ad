#include "predictor/calls/row_independence.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/execution/axis_analysis.h"

namespace caffe2_lite {

std::optional<std::string> WhyRowsMix(const GraphRequest& request, std::span<const Blob* const> feeds,
                                      std::vector<int64_t> counts) {
  std::vector<AxisAnalysis::Input> rows;
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (!feeds[i]->is_tensor() || feeds[i]->tensor().rank() == 0) {
      return StrCat("the input ", Quoted(request.feeds[i].name), " has no rows");
    }
    rows.emplace_back(InfoOf(feeds[i]->tensor()), 0).info->shape[0] = 1;
  }
  // One and one other number could both broadcast against an axis that is not the rows'.
  counts.insert(counts.end(), {1, 2, 3});
  std::ranges::sort(counts);
  counts.erase(std::ranges::unique(counts).begin(), counts.end());
  C2L_CHECK(counts[0] == 1, "a number of rows must be positive");

  const AxisAnalysis::Answer answer = AxisAnalysis(request).Follow({rows, {std::move(counts)}});
  for (size_t i = 0; const Track& result : answer.fetches) {
    const AxisFact& fact = result.fact;
    if (!fact.looks_back.empty()) return StrCat(fact.looks_back, " makes a row depend on those before it");
    if (!fact.mixer.empty()) return StrCat(fact.mixer, " may make a row depend on the others");
    if (!fact.IsAlong(0) || result.shape()[0] != 1) {
      return StrCat("the result ", Quoted(request.fetches[i]), " has no entry of its first axis for each row");
    }
    ++i;
  }
  return {};
}

}  // namespace caffe2_lite
