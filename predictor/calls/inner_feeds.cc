#include "predictor/calls/inner_feeds.h"

#include <algorithm>
#include <map>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "predictor/calls/blob_types.h"
#include "predictor/calls/model.h"

namespace caffe2_lite {
namespace {

bool IsInner(const std::string& name, const Model& model) {
  const Signature& signature = model.signature();
  return signature.HasBlob(name) && signature.FindInput(name) == nullptr && !model.weights().HasBlob(name);
}

// A weight of another shape, or one that may hold sizes, makes another model, whose blobs may have other shapes.
bool ChangesShapes(const std::string& name, const Blob& feed, const Workspace& weights) {
  if (!weights.HasBlob(name)) return false;
  const Blob weight = weights.FetchBlob(name);
  if (!weight.is_tensor() || !feed.is_tensor() || InfoOf(weight.tensor()) != InfoOf(feed.tensor())) return true;
  return IndexTypes::kSet.Contains(feed.tensor().dtype());
}

ValueInfo Exactly(const std::string& name, const TensorInfo& info) {
  ValueInfo exact = {.name = name, .dtype = info.dtype, .shape = std::vector<Dimension>()};
  for (const int64_t size : info.shape) exact.shape->push_back({size});
  return exact;
}

// Feeds that give a named dimension two sizes fail by themselves, unless one of those is 1 and broadcasts.
class BroadcastCheck {
 public:
  void Add(const ValueInfo& implied, const Blob& feed) {
    DimensionSizes sizes;
    AddSizes(implied, feed, sizes);
    for (const auto& [symbol, size] : sizes) {
      const auto& [first_size, first_name] = first_.try_emplace(symbol, size, implied.name).first->second;
      C2L_CHECK((size == 1) == (first_size == 1), Quoted(implied.name), " is fed ", Describe(feed),
                ", but the model makes it ", Describe(implied), ", and ", Quoted(first_name), " is fed with ",
                Quoted(symbol), " = ", first_size);
    }
  }

 private:
  std::map<std::string, std::pair<int64_t, std::string>> first_;
};

}  // namespace

void CheckOnlyInputs(const CallForm& form, const Net& predict) {
  for (const CallForm::Input& feed : form.feeds) {
    const ValueInfo& info = feed.info;
    const bool is_state = form.stream && form.stream->FindInput(info.name) != nullptr;
    C2L_CHECK(
        is_state || (feed.is_declared && !(predict.metadata.lists_weights() && info.has_default)), Quoted(info.name),
        " is a weight or an intermediate blob, and with only_inputs a call may feed nothing but the model's inputs");
  }
}

bool FeedsInnerBlob(const CallForm& form, const Model& model) {
  return std::ranges::any_of(form.feeds, [&](const CallForm::Input& feed) { return IsInner(feed.info.name, model); });
}

void CheckInnerFeeds(const Model& model, const Graph& graph, std::span<const Blob* const> feeds,
                     const ChunkShapes& chunks) {
  NameMap<const Blob*> read;
  NameMap<std::optional<int>> time_axes;
  bool is_same_model = true;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Value& feed = *graph.feeds()[i];
    if (!feed.uses.empty() || IsInner(feed.name, model)) read[feed.name] = feeds[i];
    time_axes[feed.name] = chunks.shortest[i].axis;
    is_same_model &= !ChangesShapes(feed.name, *feeds[i], model.weights());
  }
  FactAnalysis facts;
  const auto stand_in = [&](const std::string& name) {
    const Blob* const* const feed = read.Find(name);
    if (feed == nullptr) return;
    (*feed)->is_tensor() ? facts.Declare(name, InfoOf((*feed)->tensor())) : facts.Forget(name);
  };
  for (const Op& op : model.nets().init.ops) {
    facts.Add(op);
    std::ranges::for_each(op.outputs, stand_in);
  }
  for (const ValueInfo& input : model.signature().inputs()) {
    if (!input.has_default) facts.Forget(input.name);
    stand_in(input.name);
  }
  BroadcastCheck broadcasts;
  // A feed stands in for the last write of its name.
  const std::vector<Op>& ops = model.nets().predict.ops;
  NameMap<const Op*> last_writers;
  for (const Op& op : ops) {
    for (const std::string& name : op.outputs) last_writers[name] = &op;
  }
  for (const Op& op : ops) {
    facts.Add(op);
    for (const std::string& name : op.outputs) {
      if (read.Find(name) == nullptr || !IsInner(name, model) || last_writers[name] != &op) continue;
      const TensorInfo* const exact = facts.InfoOf(name);
      if (exact != nullptr || is_same_model) {
        ValueInfo implied = exact != nullptr ? Exactly(name, *exact) : *model.Expected(name);
        const std::optional<int> time = exact != nullptr ? std::nullopt : time_axes[name];
        if (time && implied.shape && *time < std::ssize(*implied.shape)) (*implied.shape)[*time] = {};
        C2L_CHECK(Fits(implied, *read[name]), Quoted(name), " is fed ", Describe(*read[name]), ", but ",
                  exact != nullptr ? "with these inputs " : "", "the model makes it ", Describe(implied));
        broadcasts.Add(implied, *read[name]);
      }
      stand_in(name);
    }
  }
}

}  // namespace caffe2_lite
