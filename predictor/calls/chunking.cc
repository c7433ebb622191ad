// Nothing in a model says which axes are time. They are those that give the recurrences more steps as they grow.
#include "predictor/calls/chunking.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

namespace caffe2_lite {
namespace {

using Form = AxisFact::Form;
// For each feed, the axis that is taken for time, if any.
using TimeAxes = std::vector<std::optional<int>>;

// A first look has trials of up to so many chunks, which is more than any stride. A second one, along time, has about
// so many steps, so that any bound on the length shows, as that of a table of positions does.
constexpr int64_t kManyChunks = 1031;
constexpr int64_t kLongSequence = 1 << 20;

int64_t StepsOf(const TensorInfo& sequence) { return sequence.shape.empty() ? 0 : sequence.shape[0]; }

// What becomes of one result.
struct Outcome {
  Outcome(const Track& result, size_t trials)
      : is_spoilt(!result.fact.looks_back.empty() || (result.fact.form != Form::kSame && !result.fact.mixer.empty())) {
    if (result.infos.size() != trials || result.rank() != result.infos.back().rank()) return;
    const int growing_axes =
        std::transform_reduce(result.shape().begin(), result.shape().end(), result.infos.back().shape.begin(), 0,
                              std::plus(), std::not_equal_to());
    is_regular = growing_axes <= 1;
    grows = growing_axes == 1;
  }

  bool is_spoilt;
  bool is_regular = false;  // It has a shape in every trial, which grows along one axis at most.
  bool grows = false;
};

// What comes of taking some axes for time.
struct Verdict {
  bool is_fine() const { return looks_back.empty() && mixer.empty(); }
  bool is_regular() const { return std::ranges::all_of(results, &Outcome::is_regular); }
  // A reading that lacks an axis fails where the shapes part, or at a recurrence that it gives no steps.
  bool names_a_culprit() const { return is_regular() && std::ranges::any_of(results, &Outcome::is_spoilt); }
  bool Overlaps(const Verdict& other) const {
    return !std::ranges::equal(shapes.shortest, other.shapes.shortest,
                               [](const auto& a, const auto& b) { return !a.axis || a.axis != b.axis; });
  }

  ChunkShapes shapes;
  bool is_time = false;    // Some recurrence gets more steps.
  bool is_pooled = false;  // One gets no more, but is made from all the positions.
  bool is_batch = false;   // One gets more sequences.
  bool is_hidden = false;  // The number of steps that one gets cannot be told at all.
  // Those of one that cannot be followed to a longer input, since some operator has the length built in. Otherwise 0.
  int64_t rigid_steps = 0;
  std::string looks_back = {};
  std::string mixer = {};
  bool skips_indices = false;
  std::vector<Outcome> results = {};
  // Of the axis that the reading began with.
  size_t feed = 0;
  int axis = 0;
  int64_t length = 0;
  bool is_free = false;
};

[[noreturn]] void Refuse(const Verdict& verdict) {
  Fail("in chunks the model would not give what the whole sequence does: ",
       verdict.looks_back.empty() ? verdict.mixer + " does not take the steps one by one"
                                  : verdict.looks_back + " reads earlier steps",
       ", and the stream carries only the state of RNN, LSTM and GRU.\n"
       "  Run that part on the whole sequence, by feeding or fetching the blob at its edge, or name the outputs and "
       "inputs that the stream is to carry.");
}

// Whether the axes that a reading adds to a fine one are no time. They may be time if a result that it spoils grows
// with them, both alone and together with the others.
bool AddsWrongAxes(const Verdict& reading, const Verdict& fine, std::span<const Verdict> verdicts) {
  const auto may_be_time = [&](const Verdict& alone) {
    const auto is_spared = [](const Outcome& with_others, const Outcome& by_itself) {
      return !(with_others.is_spoilt && with_others.grows && by_itself.grows);
    };
    return alone.Overlaps(reading) && !alone.Overlaps(fine) &&
           !std::ranges::equal(reading.results, alone.results, is_spared);
  };
  return fine.Overlaps(reading) && (!reading.is_regular() || std::ranges::none_of(verdicts, may_be_time));
}

// A fine one of the verdicts on time, if there are any. Throws if there is none, or if another outweighs it.
const Verdict* Weigh(std::span<const Verdict> verdicts) {
  const Verdict* fine = nullptr;
  const Verdict* faulty = nullptr;
  for (const Verdict& verdict : verdicts) {
    if (!verdict.is_time) continue;
    const Verdict*& first = verdict.is_fine() ? fine : faulty;
    if (first == nullptr) first = &verdict;
    if (verdict.is_fine()) continue;
    // A reading that only adds wrong axes to a fine one says nothing, unless one step may have hidden that they belong.
    const bool is_explained = std::ranges::any_of(verdicts, [&](const Verdict& other) {
      return other.is_time && other.is_fine() && AddsWrongAxes(verdict, other, verdicts);
    });
    const bool looks_back = !verdict.looks_back.empty();
    if (is_explained ? looks_back && verdict.length == 1 : looks_back || verdict.is_free) Refuse(verdict);
  }
  if (fine == nullptr && faulty != nullptr) Refuse(*faulty);
  return fine;
}

class Examiner {
 public:
  Examiner(const GraphRequest& request, const CallForm& form, std::span<const Blob* const> feeds)
      : analysis_(request), form_(form) {
    for (const Blob* feed : feeds) {
      infos_.push_back(feed->is_tensor() ? std::optional(InfoOf(feed->tensor())) : std::nullopt);
    }
  }

  ChunkShapes Examine() {
    const std::vector<Verdict> free = Search(/*free=*/true);
    const Verdict* time = Weigh(free);
    if (time == nullptr) CheckOneBatchAxis(free);
    // A model may be exported for chunks of one length, or for one step.
    const std::vector<Verdict> fixed = time == nullptr ? Search(/*free=*/false) : std::vector<Verdict>();
    if (time == nullptr) time = Weigh(fixed);

    // Time may be an axis that cannot grow, and a batch of one that is folded into the steps then passes for it.
    for (const std::vector<Verdict>* verdicts : {&free, &fixed}) {
      for (const Verdict& verdict : *verdicts) {
        const bool could_be_time = verdict.rigid_steps == verdict.length && (time == nullptr || time->length == 1);
        if (could_be_time && (verdict.length > 1 || (time == nullptr && !verdict.looks_back.empty()))) Refuse(verdict);
      }
    }
    if (time != nullptr) return time->shapes;
    for (const std::vector<Verdict>* verdicts : {&free, &fixed}) {
      for (const Verdict& verdict : *verdicts) {
        if (verdict.rigid_steps > 1 || verdict.is_hidden || (verdict.is_pooled && verdict.is_free)) Refuse(verdict);
      }
    }
    return {Inputs(TimeAxes(infos_.size()), 1)};  // Each call is one step.
  }

 private:
  // Of two free axes that both give a recurrence more sequences, one may be time, as where it runs over frequency.
  void CheckOneBatchAxis(std::span<const Verdict> free) const {
    for (const Verdict& first : free) {
      for (const Verdict& second : free) {
        C2L_CHECK(!(first.is_batch && second.is_batch && first.feed == second.feed && first.axis < second.axis),
                  "the stream cannot tell which axis of ", Quoted(form_.feeds[first.feed].info.name),
                  " is time: no recurrence runs along a free one, and the free axes ", first.axis, " and ", second.axis,
                  " both add sequences.\n  Name the outputs and inputs that the stream is to carry, or use no stream.");
      }
    }
  }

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

  // Takes each of the axes that are declared free for time, or each of the others. Which axes of the other feeds go
  // with it is not always declared, so each reading of that has a verdict.
  std::vector<Verdict> Search(bool free) {
    std::vector<Verdict> verdicts;
    std::vector<Verdict> vague;  // They come last, so that a refusal names the best culprit.
    for (size_t feed = 0; feed < infos_.size(); ++feed) {
      for (int axis = 0; axis < RankOf(feed); ++axis) {
        if (IsFree(feed, axis) != free) continue;
        for (const TimeAxes& axes : Readings(feed, axis)) {
          Verdict verdict = Judge(axes, !free);
          verdict.feed = feed;
          verdict.axis = axis;
          verdict.length = SizeOf(feed, axis);
          verdict.is_free = free;
          if (verdict.is_time && !free && verdict.length == 1 && !verdict.mixer.empty())
            verdict.mixer = MixerOfSingleSteps(verdict.shapes.shortest);
          (verdict.is_fine() || verdict.names_a_culprit() ? verdicts : vague).push_back(std::move(verdict));
        }
      }
    }
    std::ranges::move(vague, std::back_inserter(verdicts));
    return verdicts;
  }

  // What only ever sees one step may take the first for the last, or drop the axis.
  std::string MixerOfSingleSteps(const std::vector<AxisAnalysis::Input>& inputs) {
    const AxisAnalysis::Answer answer =
        analysis_.Follow({inputs, {{1, 2, 3}, /*stretches=*/true}, kRecurrentType, /*may_drop_axis=*/true});
    for (const Track& result : answer.fetches) {
      if (!result.fact.mixer.empty()) return result.fact.mixer;
    }
    for (const auto& [location, x] : answer.carried) {
      const bool takes_one_step = x.fact.form != Form::kAlong && !x.infos.empty() && StepsOf(x.infos[0]) == 1;
      if (!x.fact.IsAlong(0) && !takes_one_step) return location;
    }
    return {};
  }

  // The axes of the same name. With those, the axes of the same size. With those, any other free axis, or
  // any fixed one in the same place.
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
    extend([&](size_t other, int its) { return is_open(other, its) && (IsFree(other, its) || its == axis); });
    return readings;
  }

  // What holds for single steps holds for chunks of any length. Failing that, a chunk may be whole frames or windows.
  Verdict Judge(const TimeAxes& axes, bool is_fixed) {
    int64_t common = 0;
    for (size_t feed = 0; feed < axes.size(); ++feed)
      common = std::gcd(common, axes[feed] ? SizeOf(feed, *axes[feed]) : 0);
    if (common <= 1 || is_fixed) return Follow(Inputs(axes, 1), is_fixed);
    Verdict by_steps = Follow(Inputs(axes, common), is_fixed);
    if (by_steps.is_time && by_steps.is_fine()) return by_steps;
    Verdict by_chunks = Follow(Inputs(axes, 1), is_fixed);
    return by_steps.is_time && !by_chunks.is_time ? by_steps : by_chunks;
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

  Verdict Follow(const std::vector<AxisAnalysis::Input>& inputs, bool is_fixed) {
    int64_t longest = 1;
    for (const auto& [info, axis] : inputs) longest = std::max(longest, axis ? info->shape[*axis] : 1);
    const int64_t most = kLongSequence / longest + 4;
    Verdict verdict = FollowAsFarAsKnown(inputs, {{1, 2, 3, std::min(most, kManyChunks)}, is_fixed});
    if (!verdict.is_time || !verdict.is_fine() || most <= kManyChunks) return verdict;
    return FollowAsFarAsKnown(inputs, {{1, 2, most}, is_fixed});
  }

  // Shortens the last trial until the indices that the model computes from the length are known in it.
  Verdict FollowAsFarAsKnown(const std::vector<AxisAnalysis::Input>& inputs, AxisTrials trials) {
    constexpr int64_t kShrink = 8;
    for (;; trials.counts.back() /= kShrink) {
      Verdict verdict = Follow(inputs, trials);
      if (!verdict.is_time || verdict.is_fine() || !verdict.skips_indices || trials.counts.back() < 4 * kShrink)
        return verdict;
    }
  }

  Verdict Follow(const std::vector<AxisAnalysis::Input>& inputs, const AxisTrials& trials) {
    const AxisAnalysis::Answer answer = analysis_.Follow({inputs, trials, kRecurrentType});
    Verdict verdict = {{inputs}};
    verdict.skips_indices = answer.skips_indices;
    const auto note = [](const std::string& culprit, std::string& first) { first = first.empty() ? culprit : first; };
    for (const Track& result : answer.fetches) {
      verdict.results.emplace_back(result, trials.counts.size());
      note(result.fact.looks_back, verdict.looks_back);
      if (result.fact.form != Form::kSame) note(result.fact.mixer, verdict.mixer);
    }
    for (const auto& [location, x] : answer.carried) {
      // It would go on from its last call, though its steps are not those of the stream.
      if (!x.fact.IsAlong(0)) note(location, verdict.mixer);
      verdict.is_batch |= x.fact.IsAlong(1);
      verdict.is_time |= !x.infos.empty() && StepsOf(x.infos.back()) != StepsOf(x.infos[0]);
      if (x.fact.form != Form::kMixed && x.fact.form != Form::kLast) continue;
      verdict.is_pooled |= x.infos.size() > 1;
      verdict.is_hidden |= x.infos.empty();
      if (x.infos.size() == 1) verdict.rigid_steps = StepsOf(x.infos[0]);
    }
    return verdict;
  }

  AxisAnalysis analysis_;
  const CallForm& form_;
  std::vector<std::optional<TensorInfo>> infos_;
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
  const auto is_empty = [](const Blob* feed) { return feed->is_tensor() && feed->tensor().size() == 0; };
  if (std::ranges::all_of(feeds, is_empty)) return ChunkShapes::Of(feeds);
  return Examiner(request, form, feeds).Examine();
}

}  // namespace caffe2_lite
