// A channels-last transposed convolution as a product for each of its phases, which writes straight into the output.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/filter_matrices.h"
#include "operators/nn/conv_phases.h"
#include "operators/nn/padded_images.h"

namespace caffe2_lite {
namespace {

// A task takes about this many pixels of every phase, so that all of them find their input in the cache.
constexpr int64_t kBlockRows = 192;
constexpr int64_t kMinBlockWork = 128 * 1024;
constexpr int64_t kActivationGrain = 8 * 1024;

// Taps along the last axis are one run if nothing lies between their channels.
bool JoinsTaps(const ConvShape& shape, const PhaseConv& conv) {
  return shape.groups == 1 && conv.axes.back()->tap_step == 1;
}

// The filters of each PhaseConv, as matrices [tap * input, phase * output].
class PhaseFilters {
 public:
  PhaseFilters(const PrepareContext& ctx, const Tensor& w, const ConvShape& shape, const ConvPhases& phases)
      : inputs_(shape.group_inputs()),
        outputs_(shape.group_outputs()),
        homes_(shape.window.Count(&WindowAxis::kernel)) {
    const Tensor floats = Transient(w);
    phases.ForEach([&](const PhaseConv& conv) { Add(floats.data<float>(), shape, conv); });
    if (std::ranges::all_of(homes_, [](const Home& home) { return home.conv >= 0; })) MoveToPacked(w, *this);
    if (ctx.precision() == Precision::kExact) return;
    for (FilterMatrices& matrices : matrices_) matrices.AddInt16(ctx.threads());
  }

  const FilterMatrices& operator[](int64_t conv) const { return matrices_[conv]; }

  // Reads the weights back.
  void operator()(int64_t first, int64_t count, void* elements) const {
    for (int64_t i = first; i < first + count; ++i) {
      const Home& home = homes_[i % std::ssize(homes_)];
      const int64_t input = i / std::ssize(homes_) / outputs_;
      const int64_t output = i / std::ssize(homes_) % outputs_;
      static_cast<float*>(elements)[i - first] =
          matrices_[home.conv].At(input / inputs_, home.row + input % inputs_, home.col + output);
    }
  }

 private:
  // Where the weights of one tap begin.
  struct Home {
    int64_t conv = -1;
    int64_t row = 0;
    int64_t col = 0;
  };

  void Add(const float* w, const ConvShape& shape, const PhaseConv& conv) {
    const Shape& shifts = conv.axes.back()->shifts;
    const int64_t phases = std::ssize(shifts);
    Shape taps;  // [tap, phase]
    for (const int64_t tap : conv.InKernel(&Phases::taps, shape.window)) {
      for (const int64_t shift : shifts) taps.push_back(tap + shift);
    }
    for (int64_t i = 0; i < std::ssize(taps); ++i)
      homes_[taps[i]] = {std::ssize(matrices_), i / phases * inputs_, i % phases * outputs_};

    const int64_t joined = JoinsTaps(shape, conv) ? std::max<int64_t>(conv.axes.back()->length(), 1) : 1;
    const FilterMatrices::Sizes sizes = {shape.groups, std::ssize(taps) / phases / joined, joined * inputs_,
                                         phases * outputs_};
    const int64_t stride = std::ssize(homes_);
    matrices_.emplace_back(sizes, [&](int64_t group, float* matrix) {
      for (int64_t input = 0; input < inputs_; ++input) {
        const float* const from = w + (group * inputs_ + input) * outputs_ * stride;
        for (const int64_t tap : taps) {
          float* const to = matrix + (homes_[tap].row + input) * sizes.cols + homes_[tap].col;
          for (int64_t output = 0; output < outputs_; ++output) to[output] = from[output * stride + tap];
        }
      }
    });
  }

  int64_t inputs_;  // Of a group.
  int64_t outputs_;
  std::vector<Home> homes_;
  std::vector<FilterMatrices> matrices_;
};

// All that PhaseFilters depend on beside the weights.
std::string RecipeOf(const ConvShape& shape, const ConvPhases& phases, Precision precision) {
  std::string recipe = StrCat(precision == Precision::kFast ? "fast " : "", "phases ", shape.groups);
  for (const std::vector<Phases>& along : phases.axes()) {
    for (const Phases& each : along) {
      recipe += StrCat(each.taps, each.shifts, each.tap_step);
    }
    recipe += ';';
  }
  return recipe;
}

class SubpixelConv {
 public:
  SubpixelConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w, const ConvPhases& phases)
      : images_(shape.input.batch, phases.padded(), shape.input.channels),
        filters_(ctx.cache().Get<PhaseFilters>({&w}, RecipeOf(shape, phases, ctx.precision()),
                                               [&] { return PhaseFilters(ctx, w, shape, phases); })),
        channels_(shape.output.channels),
        size_(NumElements(shape.output.ToShape(Layout::kChannelsLast))) {
    phases.ForEach([&](const PhaseConv& conv) {
      convs_.push_back(Place(shape, conv));
      most_phases_ = std::max(most_phases_, std::ssize(conv.axes.back()->shifts));
    });
    const int64_t block_rows = std::max(kBlockRows, kMinBlockWork / std::max<int64_t>(w.size(), 1));
    blocks_ = CeilDiv(std::ssize(convs_[0].places), block_rows);
    padded_ = ctx.ReserveScratch<float>(images_.has_padding() ? images_.pixels() * shape.input.channels : 0);
    biases_ = ctx.ReserveScratch<float>(most_phases_ * channels_);
  }

  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
    const float* x = run.In<float>(0);
    if (images_.has_padding()) {
      images_.Pad(x, run.Scratch<float>(padded_), run.threads);
      x = run.Scratch<float>(padded_);
    }
    simd::Epilogue in_product = OnlyClipping(epilogue);
    if (epilogue.bias != nullptr) {
      float* const biases = run.Scratch<float>(biases_);
      for (int64_t i = 0; i < most_phases_; ++i) std::copy_n(epilogue.bias, channels_, biases + i * channels_);
      in_product.bias = biases;
    }

    const auto multiply = [&](int64_t block, int64_t index, int threads) {
      const Placed& conv = convs_[index];
      const int64_t first = std::ssize(conv.places) * block / blocks_;
      const int64_t count = std::ssize(conv.places) * (block + 1) / blocks_ - first;
      (*filters_)[index].Multiply({x, count, 0, conv.starts.data() + first, conv.runs}, {y, conv.places.data() + first},
                                  in_product, threads);
    };
    // Threads take whole blocks if there are enough, or else whole products, or else share each product.
    const int64_t convs = std::ssize(convs_);
    if (blocks_ >= 4 * int64_t{run.threads}) {
      ParallelFor(run.threads, blocks_, [&](int64_t block, int) {
        for (int64_t index = 0; index < convs; ++index) multiply(block, index, 1);
      });
    } else {
      const bool shares = blocks_ * convs < 2 * int64_t{run.threads};
      ParallelFor(shares ? 1 : run.threads, blocks_ * convs,
                  [&](int64_t task, int) { multiply(task / convs, task % convs, shares ? run.threads : 1); });
    }

    if (epilogue.activation.only_clips()) return;
    ParallelForRanges(run.threads, size_, kActivationGrain, [&](int64_t begin, int64_t end) {
      simd::Activate(epilogue.activation, y + begin, y + begin, end - begin);
    });
  }

 private:
  // Where a PhaseConv's windows lie in the padded input, and its results in the output.
  struct Placed {
    Shape starts;
    Shape runs;
    Shape places;
  };

  Placed Place(const ConvShape& shape, const PhaseConv& conv) const {
    const size_t rank = conv.axes.size();
    Shape in = images_.strides();
    for (int64_t& stride : in) stride *= shape.input.channels;
    const Shape out = StridesOf(shape.output.ToShape(Layout::kChannelsLast));
    const auto in_each_image = [&](const Shape& offsets, int64_t stride) {
      Shape all;
      for (int64_t image = 0; image < shape.input.batch; ++image) {
        for (const int64_t offset : offsets) all.push_back(image * stride + offset);
      }
      return all;
    };
    return {in_each_image(conv.Starts(images_.axes(), ShapeView(in).subspan(1), rank), in[0]),
            conv.Runs(ShapeView(in).subspan(1), JoinsTaps(shape, conv) ? rank - 1 : rank),
            in_each_image(conv.Places(ShapeView(out).subspan(1), rank), out[0])};
  }

  PaddedImages images_;
  std::shared_ptr<const PhaseFilters> filters_;
  int64_t channels_;
  int64_t size_;
  std::vector<Placed> convs_;
  int64_t most_phases_ = 1;
  int64_t blocks_;
  // Offsets into scratch memory.
  size_t padded_;
  size_t biases_;
};

}  // namespace

LayerEpilogue::Product PrepareSubpixelConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  // Writing and summing an element of a patch costs about this many multiply-adds.
  constexpr double kCostOfAPatch = 32;
  using enum ConvPhases::Joining;
  const ConvPhases phases = ConvPhases::OfTransposed(shape.window, shape.groups == 1 ? kLastAxis : kNone);
  if (shape.groups == 1 && (phases.waste() - 1) * static_cast<double>(shape.input.channels) > kCostOfAPatch) return {};
  return SubpixelConv(ctx, shape, w, phases);
}

}  // namespace caffe2_lite
