#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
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

float IntersectionOverUnion(const Box& a, const Box& b) {
  const float shared = Box{a.u & b.u, a.v & b.v}.area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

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

// For each image and class, takes boxes in order of score and drops those that overlap one already taken. The result
// has a row (image, class, box) for each that is left.
class NonMaxSuppression final : public DynamicOperator {
 public:
  explicit NonMaxSuppression(const Args& args) : centered_(args.Bool("center_point_box", false)) {}

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    const Tensor& boxes = inputs[0]->tensor();
    const Tensor& scores = inputs[1]->tensor();
    CheckBoxesAndScores(boxes, scores);
    const Limits limits = ReadLimits(inputs);
    const int64_t classes = scores.shape()[1];
    const int64_t count = scores.shape()[2];

    std::vector<int64_t> rows;
    for (int64_t line = 0; line * count < scores.size(); ++line) {
      CheckInterrupt();
      const int64_t image = line / classes;
      const std::span<const float> line_scores = scores.values<float>().subspan(line * count, count);
      for (const int64_t box : Select(boxes.data<float>() + image * count * 4, line_scores, limits)) {
        rows.insert(rows.end(), {image, line % classes, box});
      }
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

  std::vector<int64_t> Select(const float* boxes, std::span<const float> scores, const Limits& limits) const {
    // A heap, because the limit is usually reached long before the candidates run out. Ties go to the lower index.
    std::vector<int64_t> candidates;
    WorkMeter meter;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      meter.Add();
      if (limits.score ? scores[i] > *limits.score : !std::isnan(scores[i])) candidates.push_back(i);
    }
    const auto is_worse = [&](int64_t a, int64_t b) { return scores[a] != scores[b] ? scores[a] < scores[b] : a > b; };
    std::ranges::make_heap(candidates, meter.Counting(is_worse));

    std::vector<int64_t> selected;
    std::vector<Box> taken;
    for (; !candidates.empty() && std::ssize(selected) < limits.boxes_per_class; candidates.pop_back()) {
      CheckInterrupt();
      std::ranges::pop_heap(candidates, is_worse);
      const Box box = Decode(boxes + candidates.back() * 4);
      const auto suppresses = [&](const Box& other) { return IntersectionOverUnion(box, other) > limits.overlap; };
      if (std::ranges::any_of(taken, suppresses)) continue;
      selected.push_back(candidates.back());
      taken.push_back(box);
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
