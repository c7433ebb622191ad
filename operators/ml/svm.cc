// Support vector machines as LIBSVM trains them. Labels and post_transform are left to other operators.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converted_input.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"
#include "operators/ml/samples.h"

namespace caffe2_lite {
namespace {

// The support vectors, and the kernel that compares a sample with them.
class SupportVectors {
 public:
  SupportVectors(const Args& args, int64_t count)
      : type_(static_cast<Type>(args.Choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}))), count_(count) {
    std::vector<float> parameters = args.Floats("kernel_params");
    if (parameters.empty()) parameters.resize(3);
    C2L_CHECK(parameters.size() == 3, "kernel_params has ", parameters.size(), " elements but must have 3");
    gamma_ = parameters[0];
    coef0_ = parameters[1];
    degree_ = parameters[2];

    const std::vector<float> vectors = args.Floats("support_vectors");
    C2L_CHECK(count > 0 && !vectors.empty() && std::ssize(vectors) % count == 0, "the ", vectors.size(),
              " elements of support_vectors do not make ", count, " vectors");
    features_ = std::ssize(vectors) / count;
    panels_.resize(CeilDiv(count, kLanes) * features_);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = 0; j < features_; ++j)
        panels_[i / kLanes * features_ + j][i % kLanes] = vectors[i * features_ + j];
    }
  }

  int64_t count() const { return count_; }

  using Finish = std::function<void(const RunContext& run, int64_t sample, const float* similarities)>;

  // Checks X, and returns the kernel that calls `finish` with each sample's similarity to each vector.
  Kernel Prepare(PrepareContext& ctx, Finish finish) const {
    const Samples samples = Samples::Of(ctx.Input(0, Samples::kTypes).shape);
    C2L_CHECK(samples.features == features_, "X has ", samples.features, " features but the support vectors have ",
              features_);
    return [this, samples, finish = std::move(finish), input = ConvertedInput<float>(ctx, 0)](const RunContext& run) {
      const float* x = input.Load(run);
      const int64_t grain = CeilDiv(kElementsPerTask, count_ * features_);
      ParallelForRanges(run.threads, samples.count, grain, [&](int64_t begin, int64_t end) {
        std::vector<float> similarities(count_);
        WorkMeter meter;
        for (int64_t i = begin; i < end; ++i) {
          meter.Add(count_ * features_);
          Compare(x + i * features_, similarities.data());
          finish(run, i, similarities.data());
        }
      });
    };
  }

 private:
  enum class Type : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };

  static constexpr int64_t kLanes = 16;
  using Lanes = std::array<float, kLanes>;

  template <class Term>
  Lanes SumOverFeatures(const float* x, const Lanes* panel, Term term) const {
    Lanes sums = {};
    for (int64_t j = 0; j < features_; ++j) {
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += term(x[j], panel[j][lane]);
    }
    return sums;
  }

  // `sum` is a squared distance for the radial kernel, and a dot product for the others.
  float Similarity(float sum) const {
    switch (type_) {
      case Type::kPolynomial: return std::pow(gamma_ * sum + coef0_, degree_);
      case Type::kRadial: return std::exp(-gamma_ * sum);
      case Type::kSigmoid: return std::tanh(gamma_ * sum + coef0_);
      default: return sum;
    }
  }

  void Compare(const float* x, float* similarities) const {
    for (int64_t first = 0; first < count_; first += kLanes) {
      const Lanes* panel = &panels_[first / kLanes * features_];
      const Lanes sums = type_ == Type::kRadial
                             ? SumOverFeatures(x, panel, [](float a, float b) { return (a - b) * (a - b); })
                             : SumOverFeatures(x, panel, std::multiplies());
      for (int64_t i = first; i < std::min(first + kLanes, count_); ++i) similarities[i] = Similarity(sums[i - first]);
    }
  }

  Type type_;
  int64_t count_;
  int64_t features_;
  float gamma_;
  float coef0_;
  float degree_;
  std::vector<Lanes> panels_;  // [group of vectors, feature, vector]
};

std::vector<float> FloatsOfLength(const Args& args, std::string_view name, int64_t length) {
  std::vector<float> values = args.Floats(name);
  C2L_CHECK(std::ssize(values) == length, name, " has ", values.size(), " elements but must have ", length);
  return values;
}

double Dot(const float* a, const float* b, int64_t begin, int64_t end) {
  double sum = 0;
  for (int64_t i = begin; i < end; ++i) sum += double{a[i]} * b[i];
  return sum;
}

class SVMRegressor final : public Operator {
 public:
  explicit SVMRegressor(const Args& args)
      : vectors_(args, args.Int("n_supports")),
        coefficients_(FloatsOfLength(args, "coefficients", vectors_.count())),
        rho_(FloatsOfLength(args, "rho", 1)[0]) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    ctx.SetOutput(0, DType::kFloat32, {Samples::Of(ctx.Input(0).shape).count, 1});
    return vectors_.Prepare(ctx, [this](const RunContext& run, int64_t sample, const float* similarities) {
      run.Out<float>(0)[sample] = Dot(coefficients_.data(), similarities, 0, vectors_.count()) + rho_;
    });
  }

  static void Sizes(SizeContext& ctx) { ctx.SetShape(0, Dims{Samples::CountOf(ctx.Input(0)), 1}); }

 private:
  SupportVectors vectors_;
  std::vector<float> coefficients_;
  float rho_;
};

// The probabilities p of the classes that best explain those of their duels: they minimise p'Qp and sum to 1. This is
// the second method of Wu, Lin and Weng (2004). It stops as early as LIBSVM does, so as to give the same numbers.
std::vector<double> CoupleProbabilities(std::span<const double> q, int64_t classes) {
  constexpr int kMaxRounds = 100;
  const double tolerance = 0.005 / classes;
  std::vector<double> p(classes, 1.0 / classes);
  const auto dot_p = [&](const double* row) { return std::inner_product(p.begin(), p.end(), row, 0.0); };
  std::vector<double> gradient(classes);  // Qp. At the minimum each of its elements equals p'Qp.
  for (int64_t i = 0; i < classes; ++i) gradient[i] = dot_p(&q[i * classes]);

  for (int round = 0; round < kMaxRounds; ++round) {
    const double level = dot_p(gradient.data());
    if (std::ranges::all_of(gradient, [&](double slope) { return std::fabs(slope - level) < tolerance; })) break;
    for (int64_t i = 0; i < classes; ++i) {
      const double step = (dot_p(gradient.data()) - gradient[i]) / q[i * classes + i];
      p[i] += step;
      for (int64_t j = 0; j < classes; ++j) {
        p[j] /= 1 + step;
        gradient[j] = (gradient[j] + step * q[i * classes + j]) / (1 + step);
      }
    }
  }
  return p;
}

// Each pair of classes fights a duel. `winner` is the index of the class that wins most. `scores` has each duel's
// margin, or if there are prob_a and prob_b, each class's probability.
class SVMClassifier final : public Operator {
 public:
  explicit SVMClassifier(const Args& args)
      : starts_(StartsOf(args.Ints("vectors_per_class"))),
        classes_(std::ssize(starts_) - 1),
        duels_(classes_ * (classes_ - 1) / 2),
        vectors_(args, starts_.back()),
        coefficients_(FloatsOfLength(args, "coefficients", CheckedMul(classes_ - 1, vectors_.count()))),
        rho_(FloatsOfLength(args, "rho", duels_)),
        prob_a_(FloatsOfLength(args, "prob_a", args.Floats("prob_b").empty() ? 0 : duels_)),
        prob_b_(FloatsOfLength(args, "prob_b", std::ssize(prob_a_))) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const int64_t count = Samples::Of(ctx.Input(0).shape).count;
    ctx.SetOutput(0, DType::kInt64, {count});
    ctx.SetOutput(1, DType::kFloat32, {count, prob_a_.empty() ? duels_ : classes_});
    return vectors_.Prepare(ctx, [this](const RunContext& run, int64_t sample, const float* similarities) {
      const std::vector<double> margins = Margins(similarities);
      run.Out<int64_t>(0)[sample] = Winner(margins);
      const std::vector<double> scores = prob_a_.empty() ? margins : Probabilities(margins);
      std::ranges::copy(scores, run.Out<float>(1) + sample * scores.size());
    });
  }

  static DType Type(const Node& /*node*/, size_t output) { return output == 0 ? DType::kInt64 : DType::kFloat32; }

  void Sizes(SizeContext& ctx) const {
    const Dim count = Samples::CountOf(ctx.Input(0));
    ctx.SetShape(0, Dims{count});
    ctx.SetShape(1, Dims{count, prob_a_.empty() ? duels_ : classes_});
  }

 private:
  static std::vector<int64_t> StartsOf(const std::vector<int64_t>& counts) {
    C2L_CHECK(counts.size() >= 2, "vectors_per_class must list at least two classes");
    std::vector<int64_t> starts = {0};
    for (const int64_t count : counts) {
      C2L_CHECK(count >= 0, "vectors_per_class holds ", count, ", which is negative");
      starts.push_back(CheckedAdd(starts.back(), count));
    }
    return starts;
  }

  template <class Visitor>
  void ForEachDuel(const Visitor& visit) const {
    for (int64_t i = 0, duel = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) visit(duel++, i, j);
    }
  }

  // A margin is positive where the earlier class wins. A vector has a row of coefficients for each class but its own.
  std::vector<double> Margins(const float* similarities) const {
    const auto support = [&](int64_t own, int64_t row) {
      return Dot(&coefficients_[row * vectors_.count()], similarities, starts_[own], starts_[own + 1]);
    };
    std::vector<double> margins(duels_);
    ForEachDuel(
        [&](int64_t duel, int64_t i, int64_t j) { margins[duel] = support(i, j - 1) + support(j, i) + rho_[duel]; });
    return margins;
  }

  int64_t Winner(std::span<const double> margins) const {
    std::vector<int64_t> wins(classes_);
    ForEachDuel([&](int64_t duel, int64_t i, int64_t j) { ++wins[margins[duel] > 0 ? i : j]; });
    return std::ranges::max_element(wins) - wins.begin();
  }

  std::vector<double> Probabilities(std::span<const double> margins) const {
    constexpr double kLeast = 1e-7;
    std::vector<double> q(classes_ * classes_);
    ForEachDuel([&](int64_t duel, int64_t i, int64_t j) {
      const double win =
          std::clamp(1 / (1 + std::exp(margins[duel] * prob_a_[duel] + prob_b_[duel])), kLeast, 1 - kLeast);
      const double loss = 1 - win;
      q[i * classes_ + i] += loss * loss;
      q[j * classes_ + j] += win * win;
      q[i * classes_ + j] = q[j * classes_ + i] = -win * loss;
    });
    return CoupleProbabilities(q, classes_);
  }

  std::vector<int64_t> starts_;  // Of each class's vectors, and then their number.
  int64_t classes_;
  int64_t duels_;
  SupportVectors vectors_;
  std::vector<float> coefficients_;
  std::vector<float> rho_;
  std::vector<float> prob_a_;
  std::vector<float> prob_b_;
};

}  // namespace

void RegisterSVM(Registry& registry) {
  registry.Add<SVMClassifier>("SVMClassifier")
      .Outputs({"winner", "scores"})
      .Axes(ByRows)
      .Types(SVMClassifier::Type)
      .Sizes(SizeRuleOf<SVMClassifier>);
  registry.Add<SVMRegressor>("SVMRegressor").Axes(ByRows).Types(Gives(DType::kFloat32)).Sizes(SVMRegressor::Sizes);
}

}  // namespace caffe2_lite
