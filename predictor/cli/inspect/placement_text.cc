#include "predictor/cli/inspect/placement_text.h"

#include <algorithm>
#include <map>

#include "predictor/cli/common/text.h"

namespace caffe2_lite::cli {
namespace {

using Where = Placement::Where;

std::string LabelOf(const Node& node, const Placement& placement) {
  if (node.schema->is_dynamic() || placement.where == Where::kHost) return "cpu";
  if (placement.where == Where::kDevice) return node.device->name();
  if (placement.where == Where::kNowhere) return "-";
  return node.device != nullptr && node.device->HasKernels(node.type()) ? node.device->name() + '?' : "?";
}

std::string Tally(const std::vector<std::string>& labels) {
  std::map<std::string, int64_t> counts;
  for (const std::string& label : labels) ++counts[label];
  Table table;
  for (const auto& [label, count] : counts) {
    table.push_back({StrCat(count), label, label == "-" ? "no kernel" : label.ends_with('?') ? "shapes unknown" : ""});
  }
  return Format(table, 1);
}

}  // namespace

std::optional<std::vector<TensorInfo>> FeedInfos(const Model& model, const DimensionSizes& sizes) {
  std::vector<TensorInfo> infos;
  for (const Value* feed : model.main_program().graph().feeds()) {
    if (!feed->rank || feed->dtype == DType::kUndefined) return {};
    infos.push_back({feed->dtype, ShapeOf(*model.signature().FindInput(feed->name), sizes)});
  }
  return infos;
}

PlacementText DescribePlacement(const Model& model, const DimensionSizes& sizes) {
  const Program& program = model.main_program();
  const std::optional<std::vector<TensorInfo>> feeds = FeedInfos(model, sizes);
  const std::vector<Placement> placements =
      feeds ? program.Place(*feeds) : std::vector<Placement>(program.graph().nodes().size());
  PlacementText text;
  Table fallbacks;
  std::string failure;
  int64_t copies = 0;
  for (auto placement = placements.begin(); const Node& node : program.graph().nodes()) {
    text.labels.push_back(LabelOf(node, *placement));
    copies += placement->copies;
    if (placement->where == Where::kUnknown && !placement->reason.empty()) {
      failure = placement->reason;
    } else if (node.device != nullptr && text.labels.back() == "cpu") {
      fallbacks.push_back(
          {node.type(), node.origin.name, node.schema->is_dynamic() ? "it runs between Plans" : placement->reason});
    }
    ++placement;
  }
  text.summary = StrCat("Placement, with ", copies, copies == 1 ? " copy" : " copies",
                        " of inputs between the host and a GPU\n", Tally(text.labels));
  if (!fallbacks.empty()) text.summary += StrCat("\nOn the CPU instead\n", Format(fallbacks));
  if (!failure.empty()) {
    text.summary += StrCat("\nThe shapes stop fitting here; --dims sets free dimensions\n", Indented(failure, "  "));
  } else if (fallbacks.empty() && std::ranges::count(placements, Where::kUnknown, &Placement::where) == 0) {
    text.summary += "No operator falls back to the CPU.\n";
  }
  return text;
}

}  // namespace caffe2_lite::cli
