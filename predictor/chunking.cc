// Nothing in a model says which axes are time. They are those that give the recurrences more steps as they grow.
#include "predictor/chunking.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

namespace caffe2_lite {
namespace {

using Form = AxisFact::Form;
// For each feed, the axis that is taken for time, if any.
using TimeAxes = std::vector<std::optional<int>>;

// The longest trial has about this many steps, so that a bound on the length, as a table of positions has, shows.
constexpr int64_t kLongSequence = 1 << 20;

struct Verdict {
  bool is_fine() const { return looks_back.empty() && mixer.empty(); }

  ChunkShapes shapes;
  bool is_time = false;  // Some recurrence gets more steps.
  std::string looks_back = {};
  std::string mixer = {};
  std::string pooler = {};  // What makes one input of a recurrence from all the positions.
};

class Examiner {
 public:
  Examiner(const GraphRequest& request, const CallForm& form, std::span<const Blob* const> feeds)
      : analysis_(request), form_(form) {
    for (const Blob* feed : feeds) {
      infos_.push_back(feed->is_tensor() ? std::optional(InfoOf(feed->tensor())) : std::nullopt);
    }
  }

  ChunkShapes Examine() {
    std::optional<Verdict> found = Search(/*free=*/true);
    // A model may be exported for chunks of one length, or for one step.
    if (!found) found = Search(/*free=*/false);
    if (!found && !pooler_.empty()) found = Verdict{.shapes = {}, .mixer = pooler_};
    if (!found) return {Inputs(TimeAxes(infos_.size()), 1)};
    if (found->is_fine()) return found->shapes;
    Fail("in chunks the model would not give what the whole sequence does: ",
         found->looks_back.empty() ? found->mixer + " does not take the steps one by one"
                                   : found->looks_back + " reads earlier steps",
         ", and the stream carries only the state of RNN, LSTM and GRU.\n  Run that part on the whole sequence, by "
         "feeding or "
         "fetching the blob at its edge, or name the outputs and inputs that the stream is to carry.");
  }

 private:
  const Dimension* Declared(size_t feed, int axis) const {
    const ValueInfo& info = form_.feeds[feed].info;
    return info.shape && axis < std::ssize(*info.shape) ? &(*info.shape)[axis] : nullptr;
  }
  bool IsFree(size_t feed, int axis) const { return Declared(feed, axis) == nullptr || !Declared(feed, axis)->size; }
  std::string SymbolOf(size_t feed, int axis) const {
    return Declared(feed, axis) != nullptr ? Declared(feed, axis)->symbol : "";
  }
  int64_t SizeOf(size_t feed, int axis) const { return infos_[feed]->shape[axis]; }
  // The axes that could be time.
  int RankOf(size_t feed) const {
    return infos_[feed] && form_.stream->FindInput(form_.feeds[feed].info.name) == nullptr ? infos_[feed]->rank() : 0;
  }

  // The verdict on the axes that are declared free, or on the others. Nothing if none of them is time. A free one may
  // grow, so each must be fine. Of the fixed ones it is enough that one reading is.
  std::optional<Verdict> Search(bool free) {
    std::optional<Verdict> found;
    for (size_t feed = 0; feed < infos_.size(); ++feed) {
      for (int axis = 0; axis < RankOf(feed); ++axis) {
        std::optional<Verdict> verdict = IsFree(feed, axis) == free ? TryAsTime(feed, axis) : std::nullopt;
        if (!verdict) continue;
        if (!verdict->looks_back.empty() || (free && !verdict->is_fine())) return verdict;
        if (!found || !found->is_fine()) found = std::move(verdict);
      }
    }
    return found;
  }

  // Which axes of the other feeds go with this one is not always declared, so each reading of that is tried.
  std::optional<Verdict> TryAsTime(size_t feed, int axis) {
    std::optional<Verdict> found;
    for (const TimeAxes& axes : Readings(feed, axis)) {
      Verdict verdict = Judge(axes, !IsFree(feed, axis));
      if (IsFree(feed, axis) && pooler_.empty()) pooler_ = verdict.pooler;
      if (!verdict.is_time) continue;
      // What only ever sees one step may take the first for the last, or drop the axis.
      if (!IsFree(feed, axis) && SizeOf(feed, axis) == 1) verdict.mixer.clear();
      if (!verdict.looks_back.empty()) return verdict;
      if (!found || !found->is_fine()) found = std::move(verdict);
    }
    return found;
  }

  // The axes of the same name. With those, the axes of the same size. With those, any other free axis.
  std::vector<TimeAxes> Readings(size_t feed, int axis) const {
    const std::string symbol = SymbolOf(feed, axis);
    TimeAxes axes(infos_.size());
    axes[feed] = axis;
    std::vector<TimeAxes> readings;
    const auto extend = [&](const auto& goes_with) {
      for (size_t other = 0; other < infos_.size(); ++other) {
        // An axis in the same place comes first.
        for (int i = 0; i < RankOf(other) && !axes[other]; ++i) {
          if (const int its = (axis + i) % RankOf(other); goes_with(other, its)) axes[other] = its;
        }
      }
      if (readings.empty() || readings.back() != axes) readings.push_back(axes);
    };
    const auto is_open = [&](size_t other, int its) {
      for (int mine = 0; mine < RankOf(feed); ++mine) {
        if (!SymbolOf(other, its).empty() && SymbolOf(other, its) == SymbolOf(feed, mine)) return false;
      }
      return IsFree(other, its) == IsFree(feed, axis);
    };
    extend([&](size_t other, int its) { return !symbol.empty() && SymbolOf(other, its) == symbol; });
    extend([&](size_t other, int its) { return is_open(other, its) && SizeOf(other, its) == SizeOf(feed, axis); });
    extend([&](size_t other, int its) { return is_open(other, its) && IsFree(other, its); });
    return readings;
  }

  // What holds for single steps holds for chunks of any length. Failing that, a chunk may be whole frames or windows.
  Verdict Judge(const TimeAxes& axes, bool is_fixed) {
    int64_t common = 0;
    for (size_t feed = 0; feed < axes.size(); ++feed)
      common = std::gcd(common, axes[feed] ? SizeOf(feed, *axes[feed]) : 0);
    if (common > 1 && !is_fixed) {
      Verdict by_steps = Follow(Inputs(axes, common), is_fixed);
      if (by_steps.is_time && by_steps.is_fine()) return by_steps;
    }
    return Follow(Inputs(axes, 1), is_fixed);
  }

  std::vector<AxisAnalysis::Input> Inputs(const TimeAxes& axes, int64_t divisor) const {
    std::vector<AxisAnalysis::Input> inputs;
    for (size_t feed = 0; feed < axes.size(); ++feed) {
      AxisAnalysis::Input& input = inputs.emplace_back(infos_[feed], axes[feed]);
      // An empty chunk is as good as the shortest.
      if (input.axis) input.info->shape[*input.axis] = std::max<int64_t>(1, SizeOf(feed, *input.axis) / divisor);
    }
    return inputs;
  }

  Verdict Follow(std::vector<AxisAnalysis::Input> inputs, bool is_fixed) {
    int64_t longest = 1;
    for (const auto& [info, axis] : inputs) longest = std::max(longest, axis ? info->shape[*axis] : 1);
    const std::vector<int64_t> counts = {1, 2, 3, kLongSequence / longest + 4};
    const AxisAnalysis::Answer answer = analysis_.Follow({inputs, {counts, is_fixed}, kRecurrentType});
    Verdict verdict = {{std::move(inputs)}};
    const auto note = [](const std::string& culprit, std::string& first) { first = first.empty() ? culprit : first; };
    for (const Track& result : answer.fetches) {
      note(result.fact.looks_back, verdict.looks_back);
      if (result.fact.form != Form::kSame) note(result.fact.mixer, verdict.mixer);
    }
    for (const auto& [location, x] : answer.carried) {
      verdict.is_time |= x.infos.size() > 1 && x.infos[1].shape[0] != x.infos[0].shape[0];
      // It would go on from its last call, though its steps are not those of the stream.
      if (!x.fact.IsAlong(0)) note(location, verdict.mixer);
      const bool is_pooled = x.fact.form == Form::kMixed || x.fact.form == Form::kLast;
      if (is_pooled && x.infos.size() != 1) note(x.fact.mixer.empty() ? location : x.fact.mixer, verdict.pooler);
    }
    return verdict;
  }

  AxisAnalysis analysis_;
  const CallForm& form_;
  std::vector<std::optional<TensorInfo>> infos_;
  std::string pooler_;  // The first along any free axis.
};

}  // namespace

ChunkShapes ChunkShapes::Of(std::span<const Blob* const> feeds) {
  ChunkShapes shapes;
  for (const Blob* feed : feeds) {
    shapes.shortest.push_back({feed->is_tensor() ? std::optional(InfoOf(feed->tensor())) : std::nullopt});
  }
  return shapes;
}

bool ChunkShapes::Cover(std::span<const Blob* const> feeds) const {
  std::optional<int64_t> factor;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const auto& [info, time] = shortest[i];
    if (feeds[i]->is_tensor() != info.has_value()) return false;
    if (!info) continue;
    const Shape& shape = feeds[i]->tensor().shape();
    if (shape.size() != info->shape.size()) return false;
    for (int axis = 0; axis < info->rank(); ++axis) {
      if (axis == time && !factor) factor = shape[axis] / info->shape[axis];
      if (shape[axis] != info->shape[axis] * (axis == time ? *factor : 1)) return false;
    }
  }
  return true;
}

ChunkShapes CheckChunks(const GraphRequest& request, const CallForm& form, std::span<const Blob* const> feeds) {
  return Examiner(request, form, feeds).Examine();
}

}  // namespace caffe2_lite
