#include "predictor/cli/inspect/report.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "caffe2_lite/files/mapped_file.h"
#include "predictor/cli/common/dimensions.h"
#include "predictor/cli/inspect/sha256.h"
#include "predictor/editing/weights.h"

namespace caffe2_lite::cli {
namespace {

std::vector<std::string> NamesOf(std::span<Value* const> values) {
  std::vector<std::string> names;
  for (const Value* value : values) names.push_back(value != nullptr ? NameOf(*value) : "");
  return names;
}

}  // namespace

Report::Report(const ReportRequest& request)
    : request_(request), read_(LoadModelToRead(request.path, request.options)), signature_(read_.nets) {
  CheckNames(request.sizes, signature_.inputs());
  AddWeightsAndInputs(nets(), signature_, request.sizes, /*otherwise=*/1, shapes_);
  for (const Op& op : nets().init.ops) {
    init_ops_.push_back({init_ops_.size(), op});
    if (const Tensor* tensor = StoredTensor(op)) stored_weights_.push_back({op.outputs[0], *tensor});
  }
  for (const Op& op : nets().predict.ops) {
    std::optional<double> flops = shapes_.Add(op);
    if (flops) *flops *= 2;  // A multiplication and an addition.
    predict_ops_.push_back({predict_ops_.size(), op, flops});
    arithmetic_.flops += flops.value_or(0);
    arithmetic_.uncounted += flops ? 0 : 1;
  }
  if (request.is_rewritten) ListRewritten();
}

std::vector<std::string> Report::problems() const {
  std::vector<std::string> messages;
  messages.reserve(read_.problems.size());
  for (const Error& problem : read_.problems) messages.emplace_back(problem.what());
  return messages;
}

std::shared_ptr<const Model> Report::LoadForPlanning() const {
  C2L_CHECK(problems().empty(), "the model cannot run: ", problems()[0]);
  return model_ != nullptr ? model_ : std::make_shared<const Model>(nets(), request_.options, Device::Use::kPlanning);
}

void Report::ListRewritten() {
  model_ = LoadForPlanning();
  const PlacementText placement = request_.has_placement ? DescribePlacement(*model_, request_.sizes) : PlacementText();
  placement_summary_ = placement.summary;
  predict_ops_.clear();
  for (const Node& node : program()->graph().nodes()) {
    const auto inputs = std::span(node.inputs).first(node.inputs.size() - node.captures.size());
    const size_t number = predict_ops_.size();
    predict_ops_.push_back({.number = number,
                            .op = {node.type(), NamesOf(inputs), NamesOf(node.outputs), node.args, node.origin.name},
                            .placement = placement.labels.empty() ? "" : placement.labels[number]});
  }
  for (const Value& value : program()->graph().values()) {
    if (value.tensor() != nullptr) rewritten_shapes_[NameOf(value)] = InfoOf(*value.tensor());
  }
}

Report::Parameters Report::CountParameters() const {
  Parameters parameters;
  for (const Weight& weight : stored_weights_) {
    parameters.elements += weight.tensor.size();
    parameters.bytes += weight.tensor.nbytes();
  }
  return parameters;
}

DimensionSizes Report::FreeDimensions() const {
  DimensionSizes sizes = request_.sizes;
  for (const ValueInfo& input : signature_.inputs()) {
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (!dimension.size) sizes.emplace(dimension.symbol.empty() ? "?" : dimension.symbol, 1);
    }
  }
  return sizes;
}

const TensorInfo* Report::ShapeOf(const std::string& name) const {
  return is_rewritten() ? rewritten_shapes_.Find(name) : shapes_.InfoOf(name);
}

std::vector<Report::File> Report::HashFiles() const {
  std::vector<File> files;
  for (const std::filesystem::path& path : read_.files) {
    const SharedBytes bytes = LoadFile(path);
    files.push_back({path.string(), bytes.size, Sha256(AsChars(bytes))});
  }
  return files;
}

Report::Memory Report::PlanMemory() const try {
  if (!problems().empty()) return {.caveat = "some operators are not supported"};
  const std::shared_ptr<const Model> model = LoadForPlanning();
  const std::optional<std::vector<TensorInfo>> feeds = FeedInfos(*model, request_.sizes);
  if (!feeds) return {.caveat = "an input has no declared type or rank"};
  const std::shared_ptr<const Plan> plan = model->main_program().Prepare(*feeds);
  size_t bytes = plan->arena_bytes + plan->device_arena_bytes;
  for (const Plan::Buffer& buffer : plan->buffers) bytes += ByteSize(buffer.info.dtype, buffer.info.shape);
  return {bytes, model->main_program().IsCoveredBy(*plan) ? "" : "up to the first operator whose sizes depend on data"};
} catch (const Error& error) {
  const std::string_view message = error.what();
  return {.caveat = std::string(message.substr(0, message.find('\n')))};
}

std::string NameOf(const Value& value) { return value.name.empty() ? StrCat('%', value.id) : value.name; }

std::string EditsText(const Graph::Edits& edits) {
  std::vector<std::string> erased;
  std::vector<std::string> inserted;
  // Nodes are erased from the last to the first.
  std::ranges::transform(edits.erased.rbegin(), edits.erased.rend(), std::back_inserter(erased), &Schema::type);
  std::ranges::transform(edits.inserted, std::back_inserter(inserted), &Schema::type);
  return StrCat(erased.empty() ? "nothing" : Join(erased, ", "), " -> ",
                inserted.empty() ? "nothing" : Join(inserted, ", "));
}

}  // namespace caffe2_lite::cli
