#include "predictor/cli/placement_text.h"

#include <algorithm>
#include <map>

#include "predictor/cli/text.h"
#include "predictor/predictor_access.h"

namespace caffe2_lite::cli {
namespace {

using Where = Placement::Where;

std::vector<Placement> Place(const Predictor& predictor, const Program& program) {
  std::vector<TensorInfo> feeds;
  for (const Value* feed : program.graph().feeds()) {
    const ValueInfo& input = *PredictorAccess::SignatureOf(predictor).FindInput(feed->name);
    if (!feed->rank || feed->dtype == DType::kUndefined) return std::vector<Placement>(program.graph().nodes().size());
    TensorInfo& info = feeds.emplace_back(TensorInfo{input.dtype});
    for (const Dimension& dimension : *input.shape) info.shape.push_back(dimension.size.value_or(1));
  }
  return program.Place(feeds);
}

std::string LabelOf(const Node& node, const Placement& placement) {
  if (node.schema->is_dynamic() || placement.where == Where::kHost) return "cpu";
  if (placement.where == Where::kDevice) return node.device->name();
  if (placement.where == Where::kNowhere) return "-";
  return node.device != nullptr && node.device->HasKernels(node.type()) ? node.device->name() + '?' : "?";
}

}  // namespace

PlacementText DescribePlacement(const Predictor& predictor) {
  const Program& program = PredictorAccess::MainProgramOf(predictor);
  const std::vector<Placement> placements = Place(predictor, program);
  PlacementText text;
  std::map<std::string, int64_t> counts;
  Table fallbacks;
  int64_t copies = 0;
  for (auto placement = placements.begin(); const Node& node : program.graph().nodes()) {
    ++counts[text.labels.emplace_back(LabelOf(node, *placement))];
    copies += placement->copies;
    const std::string reason = node.schema->is_dynamic() ? "it runs between Plans" : placement->reason;
    if (node.device != nullptr && !reason.empty()) fallbacks.push_back({node.type(), node.origin.name, reason});
    ++placement;
  }
  Table table;
  for (const auto& [label, count] : counts) {
    const char* const meaning = label == "-"           ? "needs no kernel"
                                : label.ends_with('?') ? "is placed by shapes that only running gives"
                                                       : "";
    table.push_back({StrCat(count), label, meaning});
  }
  text.summary = StrCat("Placement, with ", copies, copies == 1 ? " copy" : " copies",
                        " of inputs between the host and a GPU\n", Format(table, 1));
  text.summary += fallbacks.empty() ? "No operator is known to fall back to the CPU.\n"
                                    : StrCat("\nOn the CPU instead\n", Format(fallbacks));
  return text;
}

}  // namespace caffe2_lite::cli
