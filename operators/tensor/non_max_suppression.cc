#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/operands.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

struct Interval {
  float low;
  float high;

  float length() const { return std::max(high - low, 0.F); }
  Interval operator&(const Interval& other) const { return {std::max(low, other.low), std::min(high, other.high)}; }
};

struct Box {
  Interval u;
  Interval v;

  float area() const { return u.length() * v.length(); }
};

// The boxes that have been taken, in blocks that the compiler compares with a new box in vectors.
class TakenBoxes {
 public:
  void Add(const Box& box) {
    if (count_ % kLanes == 0) blocks_.emplace_back();
    Block& block = blocks_.back();
    const size_t lane = count_++ % kLanes;
    block.u_low[lane] = box.u.low;
    block.u_high[lane] = box.u.high;
    block.v_low[lane] = box.v.low;
    block.v_high[lane] = box.v.high;
    block.area[lane] = box.area();
  }

  // Whether the intersection over union of any with `box` is above `overlap`, which is not negative.
  bool Suppress(const Box box, float overlap) const {
    const float area = box.area();
    for (size_t first = 0; const Block& block : blocks_) {
      const int lanes = static_cast<int>(std::min(kLanes, count_ - first));
      int count = 0;
      for (int i = 0; i < static_cast<int>(kLanes); ++i) {
        const float shared =
            Box{box.u & Interval{block.u_low[i], block.u_high[i]}, box.v & Interval{block.v_low[i], block.v_high[i]}}
                .area();
        count += static_cast<int>(shared / (area + block.area[i] - shared) > overlap) & static_cast<int>(i < lanes);
      }
      if (count > 0) return true;
      first += kLanes;
    }
    return false;
  }

 private:
  static constexpr size_t kLanes = 16;

  struct Block {
    std::array<float, kLanes> u_low, u_high, v_low, v_high, area;
  };

  std::vector<Block> blocks_;
  size_t count_ = 0;
};

struct Limits {
  int64_t boxes_per_class = 0;
  float overlap = 0;
  std::optional<float> score;
};

Limits ReadLimits(std::span<const Blob* const> inputs) {
  Limits limits;
  if (inputs[2] != nullptr) limits.boxes_per_class = ScalarOf<int64_t>("max_output_boxes_per_class", *inputs[2]);
  if (inputs[3] != nullptr) limits.overlap = ScalarOf<float>("iou_threshold", *inputs[3]);
  if (inputs[4] != nullptr) limits.score = ScalarOf<float>("score_threshold", *inputs[4]);
  C2L_CHECK(limits.overlap >= 0 && limits.overlap <= 1, "iou_threshold is ", limits.overlap,
            " but must be between 0 and 1");
  return limits;
}

void CheckBoxesAndScores(const Tensor& boxes, const Tensor& scores) {
  C2L_CHECK(boxes.dtype() == DType::kFloat32 && boxes.rank() == 3 && boxes.shape()[2] == 4, "boxes is ", boxes.dtype(),
            boxes.shape(), " but must be float32[batch,boxes,4]");
  C2L_CHECK(scores.dtype() == DType::kFloat32 && scores.rank() == 3 && scores.shape()[0] == boxes.shape()[0] &&
                scores.shape()[2] == boxes.shape()[1],
            "scores is ", scores.dtype(), scores.shape(), " but must be float32[", boxes.shape()[0], ",classes,",
            boxes.shape()[1], "]");
}

// Looking at a score takes a few cycles.
constexpr int64_t kScoresPerTask = 1 << 14;

struct Candidate {
  float score;
  int64_t box;
};

// Lists in `room` the boxes whose scores pass. It skips blocks in which none does, as is usual, and within the
// others takes no branch, which would be a guess each time.
std::span<Candidate> Candidates(std::span<const float> scores, const Limits& limits, std::span<Candidate> room) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (limits.score == kInfinity) return {};
  const float least = limits.score ? std::nextafter(*limits.score, kInfinity) : -kInfinity;
  size_t count = 0;
  const auto list = [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const float score = scores[i];
      room[count] = {score, static_cast<int64_t>(i)};
      count += score >= least ? 1 : 0;
    }
  };
  constexpr size_t kBlock = 32;
  const size_t whole = scores.size() / kBlock * kBlock;
  for (size_t first = 0; first < whole; first += kBlock) {
    int passes = 0;
    for (size_t i = 0; i < kBlock; ++i) passes |= scores[first + i] >= least ? -1 : 0;
    if (passes != 0) list(first, first + kBlock);
  }
  list(whole, scores.size());
  return room.first(count);
}

// For each image and class, takes boxes in order of score and drops those that overlap one already taken. The result
// has a row (image, class, box) for each that is left.
class NonMaxSuppression final : public DynamicOperator {
 public:
  explicit NonMaxSuppression(const Args& args) : centered_(args.Bool("center_point_box", false)) {}

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& caller) const override {
    const Tensor& boxes = inputs[0]->tensor();
    const Tensor& scores = inputs[1]->tensor();
    CheckBoxesAndScores(boxes, scores);
    const Limits limits = ReadLimits(inputs);
    const int64_t classes = scores.shape()[1];
    const int64_t count = scores.shape()[2];

    const int64_t lines = count > 0 ? scores.size() / count : 0;
    std::vector<std::vector<int64_t>> selected(lines);
    ParallelForRanges(caller.threads(), lines, GrainFor(kScoresPerTask, count), [&](int64_t begin, int64_t end) {
      const auto room = std::make_unique_for_overwrite<Candidate[]>(count);
      const std::span<Candidate> candidates(room.get(), count);
      for (int64_t line = begin; line < end; ++line) {
        selected[line] =
            Select(boxes.data<float>() + line / classes * count * 4,
                   Candidates(scores.values<float>().subspan(line * count, count), limits, candidates), limits);
      }
    });
    std::vector<int64_t> rows;
    for (int64_t line = 0; line < lines; ++line) {
      for (const int64_t box : selected[line]) rows.insert(rows.end(), {line / classes, line % classes, box});
    }
    outputs[0] = Tensor::FromValues({std::ssize(rows) / 3, 3}, rows);
  }

 private:
  // The four numbers are a center and a size, or any two opposite corners.
  Box Decode(const float* box) const {
    const auto along = [&](float a, float b) {
      return centered_ ? Interval{a - b / 2, a + b / 2} : Interval{std::min(a, b), std::max(a, b)};
    };
    return {along(box[0], box[2]), along(box[1], box[3])};
  }

  std::vector<int64_t> Select(const float* boxes, std::span<Candidate> candidates, const Limits& limits) const {
    // The limit is usually reached long before the candidates run out, so they are sorted in ever larger batches.
    constexpr int64_t kFirstBatch = 256;
    WorkMeter meter;
    const auto is_better = meter.Counting(
        [](const Candidate& a, const Candidate& b) { return a.score != b.score ? a.score > b.score : a.box < b.box; });
    std::vector<int64_t> selected;
    TakenBoxes taken;
    auto sorted = candidates.begin();
    for (auto next = sorted; next != candidates.end() && std::ssize(selected) < limits.boxes_per_class; ++next) {
      if (next == sorted) {
        sorted += std::min<int64_t>(candidates.end() - next, kFirstBatch + 3 * (next - candidates.begin()));
        std::nth_element(next, sorted, candidates.end(), is_better);
        std::sort(next, sorted, is_better);
      }
      meter.Add(std::ssize(selected) + 1);
      const Box box = Decode(boxes + next->box * 4);
      if (taken.Suppress(box, limits.overlap)) continue;
      selected.push_back(next->box);
      taken.Add(box);
    }
    return selected;
  }

  bool centered_;
};

}  // namespace

void RegisterNonMaxSuppression(Registry& registry) {
  registry.Add<NonMaxSuppression>("NonMaxSuppression")
      .Inputs({"boxes", "scores", "max_output_boxes_per_class?", "iou_threshold?", "score_threshold?"})
      .Outputs({"selected_indices"})
      .Types(Gives(DType::kInt64))
      .Sizes(OfShape({Dim(), 3}));
}

}  // namespace caffe2_lite
