#include "operators/recurrent/fused_recurrence.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "caffe2_lite/threads/lockstep.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/cells.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/recurrent/rounded_step.h"
#include "operators/recurrent/usual_step.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kUnitGrain = RoundedStep::kBlockUnits;

// The multiply-adds of a whole sequence that pay for another thread.
constexpr double kMinThreadWork = 512 * 1024;
// Threads that take their own samples never wait for each other, but each reads all the weights at every step. That
// is the better way if the weights are small, or if they fit the L2 cache and serve several samples. For two threads on
// an LSTM it is 1.7 times as fast with 50 units and 32 samples, level with 256 and 8, and 1.5 times as slow with 256
// and 1.
constexpr int64_t kSmallWeightBytes = 256 * 1024;
constexpr int64_t kCachedWeightBytes = 1024 * 1024;
constexpr int64_t kMinThreadSamples = 4;

class FusedRecurrence {
 public:
  FusedRecurrence(PrepareContext& ctx, const UsualStep& cell, const SequenceShape& sequence, int64_t hidden)
      : cell_(cell), sequence_(sequence), hidden_(hidden), state_size_(sequence.batch() * hidden) {
    if (ctx.precision() == Precision::kFast) rounded_ = RoundedStep::Of(ctx, cell);
    const int64_t weights = cell.weights->size();
    const int64_t bytes = weights * (rounded_ != nullptr ? 2 : 4);
    const double work = static_cast<double>(sequence.steps() * sequence.batch()) * static_cast<double>(weights);
    const auto threads = static_cast<int64_t>(std::clamp<double>(work / kMinThreadWork, 1, ctx.threads()));
    if (bytes <= kSmallWeightBytes ||
        (bytes <= kCachedWeightBytes && sequence.batch() >= kMinThreadSamples * threads)) {
      sample_parts_ = static_cast<int>(std::clamp<int64_t>(sequence.batch(), 1, threads));
    } else {
      unit_parts_ = static_cast<int>(std::min(threads, CeilDiv(hidden, kUnitGrain)));
    }

    if (rounded_ != nullptr) {
      bias_ = rounded_->bias ? rounded_->bias->data<float>() : nullptr;
    } else {
      // To share out the units of each gate, every gate has a matrix of its own.
      matrices_ = unit_parts_ > 1 ? cell.gates : 1;
      const WeightShape shape = {cell.gates * hidden / matrices_, hidden, 1, matrices_};
      // Rounding would depend on how many there are, and so on the threads and on the batch.
      weights_ = GemmWeights(ctx, *cell.weights, shape, WeightOrder::kOutputsFirst, /*may_round=*/false);
      bias_ = cell.bias != nullptr ? cell.bias->data<float>() : nullptr;
    }
    for (size_t& state : states_) state = ctx.ReserveScratch<float>(state_size_);
    products_ = ctx.ReserveScratch<float>(CheckedMul(cell.gates, state_size_));
  }

  void operator()(const RunContext& run) const {
    const int64_t iterations = sequence_.Iterations(run);
    const int states = cell_.is_lstm() ? 2 : 1;
    for (int i = 0; i < states; ++i) {
      const auto* const given = static_cast<const float*>(sequence_.InitialState(run, i));
      float* const state = State(run, i, 0);
      given != nullptr ? std::copy_n(given, state_size_, state) : std::fill_n(state, state_size_, 0.F);
    }
    if (run.Out(0) != nullptr && sequence_.has_lengths()) {
      std::fill_n(run.Out<float>(0), sequence_.steps() * state_size_, 0.F);
    }

    rounded_ != nullptr ? Iterate<true>(run, iterations) : Iterate<false>(run, iterations);

    for (int i = 0; i < states; ++i) {
      if (void* last = sequence_.FinalState(run, i)) {
        std::copy_n(State(run, i, iterations), state_size_, static_cast<float*>(last));
      }
    }
  }

 private:
  struct Range {
    int64_t first;
    int64_t count;
  };

  static Range Share(int64_t total, int64_t grain, int64_t part, int64_t parts) {
    if (parts == 1) return {0, total};
    const auto bound = [&](int64_t index) { return std::min(total, CeilDiv(total, grain) * index / parts * grain); };
    return {bound(part), bound(part + 1) - bound(part)};
  }

  // A step of a tiny cell is so short that testing for kRounded in it takes a tenth more time.
  template <bool kRounded>
  void Iterate(const RunContext& run, int64_t iterations) const {
    ParallelFor(sample_parts_, sample_parts_, [&](int64_t part, int) {
      const Range samples = Share(sequence_.batch(), 1, part, sample_parts_);
      ParallelSteps(iterations, unit_parts_, [&](int64_t iteration, int unit_part) {
        const Range units = Share(hidden_, kUnitGrain, unit_part, unit_parts_);
        Multiply<kRounded>(run, iteration, samples, units);
        Update<kRounded>(run, iteration, sequence_.StepAt(iteration, iterations), samples, units);
      });
    });
  }

  // State `i` as it is before an iteration. Other threads read h while it is computed, so it has two places.
  float* State(const RunContext& run, int i, int64_t iteration) const {
    return run.Scratch<float>(states_[i == 0 ? iteration % 2 : 2]);
  }

  // Every other iteration goes through the weights backwards, and so begins with those that are still in the cache.
  template <bool kRounded>
  void Multiply(const RunContext& run, int64_t iteration, Range samples, Range units) const {
    const bool backwards = iteration % 2 != 0;
    const int64_t stride = cell_.gates * hidden_;
    const simd::LeftMatrix h = {State(run, 0, iteration) + samples.first * hidden_, samples.count, hidden_};
    float* const products = run.Scratch<float>(products_) + samples.first * stride;
    const simd::Epilogue bias = {bias_};
    if constexpr (kRounded) {
      const int64_t column = cell_.gates * units.first;
      const simd::PackedMatrix w = rounded_->weights[0].Columns(column, cell_.gates * units.count);
      return simd::Multiply({h, w, products + column, stride, bias.At(column, 0), backwards});
    }
    for (int64_t i = 0; i < matrices_; ++i) {
      const int64_t gate = backwards ? matrices_ - 1 - i : i;
      const int64_t column = gate * hidden_ + units.first;
      const simd::PackedMatrix w = (*weights_)[gate].Columns(units.first, matrices_ > 1 ? units.count : stride);
      simd::Multiply({h, w, products + column, stride, bias.At(column, 0), backwards});
    }
  }

  template <bool kRounded>
  void Update(const RunContext& run, int64_t iteration, int64_t t, Range samples, Range units) const {
    for (int64_t sample = samples.first; sample < samples.first + samples.count; ++sample) {
      const int64_t at = sample * hidden_ + units.first;
      const float* const before = State(run, 0, iteration) + at;
      float* const h = State(run, 0, iteration + 1) + at;
      if (t >= sequence_.Length(run, sample)) {
        std::copy_n(before, units.count, h);
        continue;
      }
      const float* const x = run.In<float>(0) + cell_.gates * (t * state_size_ + sample * hidden_) + units.first;
      const float* const products = run.Scratch<float>(products_) + cell_.gates * sample * hidden_;
      float* const c = State(run, 1, iteration) + at;
      const auto update = [&](int64_t unit, const simd::Gates& gates) {
        cell_.is_lstm() ? simd::LstmCell(gates, c + unit, h + unit, c + unit)
                        : simd::GruCell(gates, nullptr, before + unit, h + unit);
      };
      if constexpr (kRounded) {
        for (int64_t unit = 0; unit < units.count; unit += kUnitGrain) {
          const int64_t count = std::min(kUnitGrain, units.count - unit);
          update(unit, {x + unit, products + cell_.gates * (units.first + unit), count, hidden_, count});
        }
      } else {
        update(0, {x, products + units.first, units.count, hidden_, hidden_});
      }
      if (float* const y = run.Out<float>(0)) std::copy_n(h, units.count, y + t * state_size_ + at);
    }
  }

  UsualStep cell_;
  SequenceShape sequence_;
  int64_t hidden_;
  int64_t state_size_;
  int sample_parts_ = 1;
  int unit_parts_ = 1;
  std::shared_ptr<const RoundedStep> rounded_;
  // Unless the weights are rounded.
  int64_t matrices_ = 0;
  std::shared_ptr<const simd::PackedMatrices> weights_;
  const float* bias_;
  // Offsets into scratch memory.
  std::array<size_t, 3> states_;
  size_t products_;
};

}  // namespace

Kernel PrepareFusedRecurrence(PrepareContext& ctx, const Graph& step, const SequenceShape& sequence, int64_t hidden) {
  const std::optional<UsualStep> cell = UsualStep::Match(step, "PackedFC", ctx.Input(0), hidden);
  if (!cell || ctx.Input(0).dtype != DType::kFloat32) return {};
  return FusedRecurrence(ctx, *cell, sequence, hidden);
}

}  // namespace caffe2_lite
