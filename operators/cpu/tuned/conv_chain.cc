#include "operators/cpu/tuned/conv_chain.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/int16_rows.h"
#include "operators/cpu/tuned/indirect_conv.h"
#include "operators/cpu/tuned/sliding_conv.h"

namespace caffe2_lite {
namespace {

using Range = WindowAxis::Range;

constexpr std::string_view kPrevious = "previous.";
constexpr int64_t kPanel = simd::kPackedColumnGrain;

// What a band holds at one time, which must stay in the L2 cache beside the weights. On MobileNetV2 a quarter of this
// is 5% slower, and twice as much is 1% faster on one thread and 9% slower on two.
constexpr int64_t kBandFloats = 64 * 1024;
// Each band reads all the weights.
constexpr int64_t kMinBandPixels = 96;
// Both of two threads compute the rows where their lines meet. From 3 to 28 this moves MobileNetV2 by under 5%.
constexpr int64_t kMinLinesPerThread = 7;

// One convolution of a chain.
struct Link {
  Link(const Args& args, int first_input)
      : conv(args, /*transposed=*/false), epilogue(args), location(args.String("location", "")), weights(first_input) {}

  ConvShape Resolve(const PrepareContext& ctx, const Shape& x) const try {
    ConvShape shape = conv.Resolve(x, ctx.InputLike(weights, 0).shape, Layout::kChannelsLast);
    const Shape bias = {shape.output.channels};
    C2L_CHECK(!ctx.HasInput(weights + 1) || ctx.InputLike(weights + 1, 0).shape == bias, "B must have shape ", bias);
    ByteSize(DType::kFloat32, shape.output.ToShape(Layout::kChannelsLast));
    return shape;
  } catch (const Error& error) {
    if (location.empty()) throw;
    Fail("in the ", location, " that is fused with it, ", error);
  }

  simd::Epilogue EpilogueIn(const RunContext& run) const {
    return {.bias = run.In<float>(weights + 1), .activation = epilogue.activation()};
  }

  ConvArgs conv;
  LayerEpilogue epilogue;
  std::string location;  // Empty for the first link, whose location is the operator's.
  int weights;           // The index of W, which B follows.
};

// A sliding convolution of a 2-D image, with a dense one before it that expands the channels, or a pointwise one after
// it that projects them, or both.
struct Links {
  std::optional<Link> expand;
  std::optional<Link> slide;
  std::optional<Link> project;
};

// Runs the links on one band of lines after another, so that what passes between them never leaves the cache. The
// expanded channels exist only a panel at a time.
class Bands {
 public:
  Bands(PrepareContext& ctx, const Links& links, const std::vector<ConvShape>& shapes)
      : links_(links),
        shape_(shapes[links.expand ? 1 : 0]),
        rows_(shape_.window.axes[0]),
        cols_(shape_.window.axes[1]),
        channels_(shape_.input.channels),
        slide_(ctx, shape_, ConstantWeights(ctx, links.slide->weights)) {
    if (links.expand) expand_.emplace(ctx, shapes.front(), ConstantWeights(ctx, links.expand->weights));
    if (links.project) project_.emplace(ctx, shapes.back(), ConstantWeights(ctx, links.project->weights));

    workers_ = WorkersFor(ctx.threads());
    // The rows that two bands share are copied, so a band is no thinner than they are.
    const int64_t reach = (rows_.kernel - 1) * rows_.dilation + 1;
    const int64_t line_floats = rows_.stride * cols_.input * kPanel + cols_.output * channels_;
    band_lines_ = std::min(rows_.output, std::max({kBandFloats / line_floats + 1, CeilDiv(kMinBandPixels, cols_.output),
                                                   expand_ ? reach / rows_.stride : 1}));

    const auto reserve = [&](bool needed, int64_t count, int64_t pixels, int64_t channels) {
      const int64_t floats = needed ? simd::PackedSize(pixels, channels) : 0;
      return Buffers{ctx.ReserveScratch<float>(CheckedMul(count, floats)), floats};
    };
    const int64_t band_rows = std::min(rows_.input, (band_lines_ - 1) * rows_.stride + reach);
    expanded_ = reserve(expand_.has_value(), ctx.threads(), band_rows * cols_.input, kPanel);
    shared_rows_ =
        reserve(expand_.has_value(), workers_ * Panels(), std::min(band_rows, reach - 1) * cols_.input, kPanel);
    slid_ = reserve(project_.has_value(), workers_, band_lines_ * cols_.output, channels_);
    if (expand_ && expand_->Weights(0).has_int16()) {
      rounded_bytes_ = simd::Int16Rows::Bytes(expand_->Weights(0).int16, band_rows * cols_.input);
      rounded_ = ctx.ReserveScratch<std::byte>(CheckedMul(workers_, rounded_bytes_));
    }
  }

  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
    const Call call = {run, expand_ ? expand_->windows().Padded(run) : run.In<float>(0), epilogue, y};
    const int64_t lines = shape_.input.batch * rows_.output;
    ParallelFor(workers_, workers_, [&](int64_t part, int) {
      const int64_t end = lines * (part + 1) / workers_;
      for (int64_t line = lines * part / workers_; line < end;) {
        const int64_t first = line % rows_.output;
        const int64_t count = std::min(end - line, rows_.output - first);
        RunLines(call, part, line / rows_.output, {first, first + count});
        line += count;
      }
    });
  }

 private:
  // Equal buffers in scratch memory.
  struct Buffers {
    float* At(const RunContext& run, int64_t index) const { return run.Scratch<float>(offset) + index * floats; }

    size_t offset;
    int64_t floats;
  };

  struct Call {
    const RunContext& run;
    const float* x;
    const simd::Epilogue& epilogue;
    float* y;
  };

  struct Band {
    int64_t part;
    int64_t image;
    Range lines;
    Range rows;          // Those of the sliding convolution's input that the lines read.
    int64_t inherited;   // How many of the first rows the band before has computed.
    int64_t bequeathed;  // How many of the last rows the band after needs.
  };

  // The pixels that a band expands. All its panels multiply them, so they are rounded once if at all.
  struct Windows {
    simd::LeftMatrix floats;
    std::optional<simd::Int16Rows> rounded = {};
  };

  int64_t Panels() const { return CeilDiv(channels_, kPanel); }

  // The threads that take lines of their own. If that is one, all of them share the panels of each band.
  int WorkersFor(int threads) const {
    const int64_t lines = shape_.input.batch * rows_.output;
    if (lines >= kMinLinesPerThread * threads) return threads;
    const auto by_lines = static_cast<int>(std::min<int64_t>(threads, lines / 2));
    return by_lines > Panels() ? by_lines : 1;
  }

  int64_t RowOf(int64_t position) const { return std::clamp<int64_t>(position, 0, rows_.input); }

  void RunLines(const Call& call, int64_t part, int64_t image, Range lines) const {
    const int64_t bands = CeilDiv(lines.size(), band_lines_);
    Band band = {part, image, {0, lines.begin}, {}, 0, 0};
    for (int64_t i = 1; i <= bands; ++i) {
      band.lines = {band.lines.end, lines.begin + lines.size() * i / bands};
      band.rows = {RowOf(rows_.Position(band.lines.begin, 0)),
                   RowOf(rows_.Position(band.lines.end - 1, rows_.kernel - 1) + 1)};
      band.inherited = band.bequeathed;
      band.bequeathed = i < bands ? std::max<int64_t>(0, band.rows.end - RowOf(rows_.Position(band.lines.end, 0))) : 0;
      RunBand(call, band);
    }
  }

  void RunBand(const Call& call, const Band& band) const {
    const int threads = workers_ > 1 ? 1 : call.run.threads;
    const int64_t first_pixel = (band.image * rows_.output + band.lines.begin) * cols_.output;
    float* const slid = project_ ? slid_.At(call.run, band.part) : call.y + first_pixel * channels_;
    const simd::Epilogue epilogue =
        project_ ? links_.slide->EpilogueIn(call.run) : call.epilogue.At(0, first_pixel * channels_);
    const Windows windows = expand_ ? WindowsOf(call, band, threads) : Windows{};
    ParallelFor(threads, Panels(), [&](int64_t panel, int worker) {
      const Range channels = {panel * kPanel, std::min(channels_, (panel + 1) * kPanel)};
      const SlidingConv::Source source =
          expand_ ? Expand(call, band, windows, channels, expanded_.At(call.run, band.part + worker))
                  : SlidingConv::Source{call.x + band.image * rows_.input * cols_.input * channels_ + channels.begin,
                                        channels_};
      slide_.Compute(band.lines, channels, source, epilogue.At(channels.begin, channels.begin), slid + channels.begin);
    });
    if (!project_) return;
    const simd::PackedMatrix weights = project_->Weights(0);
    const int64_t at = first_pixel * weights.cols;
    simd::Multiply({{slid, band.lines.size() * cols_.output, channels_},
                    weights,
                    call.y + at,
                    weights.cols,
                    call.epilogue.At(0, at)},
                   threads);
  }

  Windows WindowsOf(const Call& call, const Band& band, int threads) const {
    const int64_t first_row = band.image * rows_.input + band.rows.begin + band.inherited;
    const int64_t pixels = (band.rows.size() - band.inherited) * cols_.input;
    Windows windows = {expand_->windows().Rows(call.x, first_row * cols_.input, pixels)};
    const simd::PackedMatrix weights = expand_->Weights(0);
    if (!weights.has_int16()) return windows;
    std::byte* const memory = call.run.Scratch<std::byte>(rounded_) + band.part * rounded_bytes_;
    simd::RoundToInt16(windows.floats, weights, windows.rounded.emplace(weights.int16, 0, pixels, memory), threads);
    return windows;
  }

  SlidingConv::Source Expand(const Call& call, const Band& band, const Windows& windows, Range channels,
                             float* to) const {
    const int64_t step = simd::PackedSize(1, channels.size());
    const int64_t row_floats = cols_.input * step;
    float* const shared = shared_rows_.At(call.run, band.part * Panels() + channels.begin / kPanel);
    std::copy_n(shared, band.inherited * row_floats, to);
    const simd::Gemm gemm = {windows.floats, expand_->Weights(0).Columns(channels.begin, channels.size()),
                             to + band.inherited * row_floats, step,
                             links_.expand->EpilogueIn(call.run).At(channels.begin, 0)};
    windows.rounded ? simd::Multiply(*windows.rounded, gemm) : simd::Multiply(gemm);
    std::copy_n(to + (band.rows.size() - band.bequeathed) * row_floats, band.bequeathed * row_floats, shared);
    return {to, step, band.rows.begin * cols_.input};
  }

  const Links& links_;
  ConvShape shape_;  // Of the sliding convolution, as are the next three.
  WindowAxis rows_;
  WindowAxis cols_;
  int64_t channels_;
  std::optional<IndirectConv> expand_;
  SlidingConv slide_;
  std::optional<IndirectConv> project_;
  int workers_;
  int64_t band_lines_;
  Buffers expanded_;     // For each thread, a panel of a band's rows.
  Buffers shared_rows_;  // For each part and panel, the rows that two bands share.
  Buffers slid_;         // For each part, a band's lines.
  size_t rounded_ = 0;   // For each part, a band's Windows.
  int64_t rounded_bytes_ = 0;
};

// The arguments of the links before the last.
Args PreviousArgs(const Args& args) {
  Args previous;
  for (const auto& [name, value] : args) {
    if (name.starts_with(kPrevious)) previous.Set(name.substr(kPrevious.size()), *args.Find(name));
  }
  return previous;
}

class ConvChain final : public Operator {
 public:
  explicit ConvChain(const Args& args) {
    std::vector<Link> links = {Link(args, 1)};  // From the last to the first.
    for (Args rest = PreviousArgs(args); !rest.empty(); rest = PreviousArgs(rest)) {
      links.emplace_back(rest, links.back().weights + kInputsPerLink);
    }
    const int slide = links.front().conv.groups() == 1 ? 1 : 0;
    if (slide > 0) links_.project = links.front();
    links_.slide = links[slide];
    if (slide + 1 < std::ssize(links)) links_.expand = links.back();
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    Shape shape = ctx.Input(0, {DType::kFloat32}).shape;
    std::vector<ConvShape> shapes;
    for (const std::optional<Link>* link : {&links_.expand, &links_.slide, &links_.project}) {
      if (!*link) continue;
      shape = shapes.emplace_back((*link)->Resolve(ctx, shape)).output.ToShape(Layout::kChannelsLast);
    }
    const LayerEpilogue& epilogue = (links_.project ? links_.project : links_.slide)->epilogue;
    if (NumElements(shape) == 0) return epilogue.Prepare(ctx, shape, {});
    return epilogue.Prepare(ctx, shape, Bands(ctx, links_, shapes));
  }

  static void Sizes(SizeContext& ctx) { ctx.SetShape(0, Dims{ctx.Input(0).dim(0), {}, {}, ctx.Input(1).dim(0)}); }

 private:
  Links links_;
};

}  // namespace

Args ChainArgs(const Args& previous, Args last, std::string location) {
  last.Set("location", std::move(location));
  last.Set(StrCat(kPrevious, "group"), int64_t{1});  // So that every link has an argument.
  for (const auto& [name, value] : previous) last.Set(StrCat(kPrevious, name), value);
  return last;
}

void RegisterConvChain(Registry& registry) {
  registry.Add<ConvChain>("ChannelsLastConvChain")
      .Inputs({"X", "W", "B?", "Z?", "previous W", "previous B?", "previous Z?", "first W?", "first B?", "first Z?"})
      .WidensHalves()
      .Internal()
      .Types(LikeAnyInput)
      .Sizes(LayerEpilogue::Sizes(ConvChain::Sizes))
      .HasEpilogue();
}

}  // namespace caffe2_lite
