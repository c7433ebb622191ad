// Operators that read an image at computed points: GridSample, with AffineGrid to make its grid, and DeformConv.
#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/grain.h"
#include "operators/common/scalar.h"
#include "operators/common/strided_loop.h"
#include "operators/nn/block_products.h"
#include "operators/nn/conv.h"
#include "operators/nn/sampler.h"
#include "operators/nn/vector_sampler.h"

namespace caffe2_lite {
namespace {

// The points whose taps exist at one time.
constexpr int64_t kBlock = PointTaps::kMaxPoints;

// A grid is [N, points..., coordinates], with the last spatial axis first. From -1 to 1 they span the image, between
// the centres of its corner pixels with `align_corners`, and otherwise between their outer edges.
class GridSample final : public Operator {
 public:
  explicit GridSample(const Args& args)
      : align_corners_(args.Bool("align_corners", false)),
        interpolation_(static_cast<Sampler::Interpolation>(args.Choice("mode", {"linear", "nearest", "cubic"}))),
        padding_(static_cast<Sampler::Padding>(args.Choice("padding_mode", {"zeros", "border", "reflection"}))) {
    if (align_corners_ && padding_ == Sampler::Padding::kMirrorAtEdge) padding_ = Sampler::Padding::kMirrorAtCentre;
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const bool nearest = interpolation_ == Sampler::Interpolation::kNearest;
    const TensorInfo& x = nearest ? ctx.Input(0) : ctx.Input(0, NumericTypes::kSet);
    const TensorInfo& grid = ctx.Input(1, FloatTypes::kSet);
    const Image image = Image::Of(x.shape, Layout::kChannelsFirst);
    C2L_CHECK(grid.rank() == x.rank() && grid.shape[0] == image.batch && grid.shape.back() == x.rank() - 2,
              "grid has shape ", grid.shape, " but needs X's rank and batch, and ", x.rank() - 2,
              " coordinates for each point");
    const Shape points(grid.shape.begin() + 1, grid.shape.end() - 1);
    ctx.SetOutput(0, x.dtype, Image{image.batch, image.channels, points}.ToShape(Layout::kChannelsFirst));
    if (grid.dtype == DType::kFloat32 && VectorSampler::Serves(ctx, image)) {
      const std::vector<simd::SampledAxis> axes = PointTaps::AxesOf(image.spatial, interpolation_, padding_);
      if (!axes.empty()) return PrepareVectors(ctx, image, axes, NumElements(points));
    }

    const auto locate = FloatTypes::Dispatch(grid.dtype, []<class T>() { return &GridSample::Locate<T>; });
    const ReadPlane read = nearest ? DispatchByWidth(x.dtype, []<class T>() { return &CopyNearest<T>; })
                                   : NumericTypes::Dispatch(x.dtype, []<class T>() { return &Interpolate<T>; });
    return [=, this, count = NumElements(points), pixels = NumElements(image.spatial),
            width = WidthOf(x.dtype)](const RunContext& run) {
      const int64_t blocks = CeilDiv(count, kBlock);
      ParallelForRanges(run.threads, image.batch * blocks, 1, [&](int64_t begin, int64_t end) {
        Sampler sampler(image.spatial, interpolation_, padding_);
        for (int64_t task = begin; task < end; ++task) {
          CheckInterrupt();
          const int64_t sample = task / blocks;
          const int64_t first = task % blocks * kBlock;
          const int64_t length = std::min(kBlock, count - first);
          (this->*locate)(run.In(1), sample * count + first, length, image.spatial, sampler);
          for (int64_t plane = sample * image.channels; plane < (sample + 1) * image.channels; ++plane) {
            read(sampler, AddBytes(run.In(0), plane * pixels * width),
                 AddBytes(run.Out(0), (plane * count + first) * width), length);
          }
        }
      });
    };
  }

  static void Sizes(SizeContext& ctx) {
    ctx.SetRank(0, ctx.Input(0).rank);
    std::optional<Dims> shape = ctx.ShapeOf(1);
    if (!shape || shape->size() < 2) return;
    shape->pop_back();
    shape->insert(shape->begin() + 1, ctx.Input(0).dim(1));
    ctx.SetShape(0, std::move(shape));
  }

 private:
  using ReadPlane = void (*)(const Sampler& sampler, const void* plane, void* y, int64_t count);

  // Computes in the grid's own type, so that a point halfway between two pixels rounds as it does in other engines.
  template <class T>
  static T InPixels(T coordinate, T size, bool align_corners) {
    return align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  }

  Kernel PrepareVectors(PrepareContext& ctx, const Image& image, const std::vector<simd::SampledAxis>& axes,
                        int64_t count) const {
    const int64_t taps = PointTaps::TapsPerPoint(axes);
    const VectorSampler sampler(ctx, image, static_cast<double>(image.batch * count) * static_cast<double>(taps));
    // Beside reading its channels, a point costs about as much as a few more.
    constexpr int64_t kChannelsPerPoint = 2;
    const int64_t grain =
        GrainFor(kElementsPerTask, std::min(count, kBlock) * taps * (image.channels + kChannelsPerPoint));
    return [=, this, blocks = CeilDiv(count, kBlock)](const RunContext& run) {
      sampler.Begin(run);
      ParallelForRanges(run.threads, image.batch * blocks, grain, [&](int64_t begin, int64_t end) {
        PointTaps finder(axes);
        const int64_t rank = std::ssize(axes);
        for (int64_t task = begin; task < end; ++task) {
          const int64_t sample = task / blocks;
          const int64_t first = task % blocks * kBlock;
          const auto coordinate = [grid = run.In<float>(1) + (sample * count + first) * rank, rank, along = axes.data(),
                                   align_corners = align_corners_](int64_t axis, int64_t i) {
            return InPixels(grid[i * rank + rank - 1 - axis], static_cast<float>(along[axis].size), align_corners);
          };
          sampler.Read(run, sample, finder.Find(std::min(kBlock, count - first), nullptr, coordinate),
                       run.Out<float>(0) + sample * image.channels * count + first, count);
        }
      });
    };
  }

  template <class T>
  void Locate(const void* grid, int64_t first, int64_t count, const Shape& image, Sampler& sampler) const {
    sampler.Clear();
    std::vector<double> point(image.size());
    const T* coordinate = static_cast<const T*>(grid) + first * std::ssize(image);
    for (int64_t i = 0; i < count; ++i) {
      for (size_t axis = image.size(); axis-- > 0; ++coordinate) {
        point[axis] = InPixels(*coordinate, static_cast<T>(image[axis]), align_corners_);
      }
      sampler.Add(point);
    }
  }

  template <class T>
  static void CopyNearest(const Sampler& sampler, const void* plane, void* y, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const auto taps = sampler.TapsOf(i);
      static_cast<T*>(y)[i] = taps.empty() ? T{} : static_cast<const T*>(plane)[taps[0].offset];
    }
  }

  template <class T>
  static void Interpolate(const Sampler& sampler, const void* plane, void* y, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<T*>(y)[i] = scalar::Convert<T>(sampler.Read(static_cast<const T*>(plane), i));
  }

  bool align_corners_;
  Sampler::Interpolation interpolation_;
  Sampler::Padding padding_;
};

// The grid that maps each pixel of an image of shape `size` through its sample's affine matrix.
class AffineGrid final : public Operator {
 public:
  explicit AffineGrid(const Args& args) : align_corners_(args.Bool("align_corners", false)) {}

  Kernel Prepare(PrepareContext& ctx) const override;

  static void Axes(AxisContext& ctx) {
    ctx.KeepIf(0, [](int axis) { return axis == 0; });
    if (ctx.AxisOf(0)) ctx.TakeCounted(1);
  }

  static void Sizes(SizeContext& ctx) {
    std::optional<Dims> shape = ctx.Elements(1);
    if (!shape || shape->size() < 2) return;
    shape->erase(shape->begin() + 1);
    shape->emplace_back(std::ssize(*shape) - 1);
    ctx.SetShape(0, std::move(shape));
  }

 private:
  // The length of half a pixel in the coordinates of a grid.
  double HalfPixel(int64_t size) const {
    return size == 1 ? 0 : 1 / static_cast<double>(align_corners_ ? size - 1 : size);
  }

  // Only the first coordinate changes along a row of the image.
  template <class T, int kRank>
  void MakeRow(const T* theta, const Shape& image, int64_t row, T* y) const {
    std::array<double, kRank> others = {};
    others.back() = 1;
    for (int i = 0; i < kRank - 1; row /= image[kRank - 2 - i++]) {
      const int64_t size = image[kRank - 2 - i];
      others[i] = static_cast<double>(2 * (row % size) + 1 - size) * HalfPixel(size);
    }
    const int64_t width = image.back();
    std::array<double, kRank> slopes;
    std::array<double, kRank> centres;
    for (int axis = 0; axis < kRank; ++axis, theta += kRank + 1) {
      slopes[axis] = theta[0] * HalfPixel(width);
      centres[axis] = std::inner_product(others.begin(), others.end(), theta + 1, 0.0);
    }
    // A vector converts 32-bit integers to doubles, but not 64-bit ones.
    constexpr int64_t kPiece = 1 << 20;
    for (int64_t first = 0; first < width; first += kPiece) {
      const auto start = static_cast<double>(2 * first + 1 - width);
      for (int i = 0, count = static_cast<int>(std::min(kPiece, width - first)); i < count; ++i, y += kRank) {
#pragma GCC unroll 3
        for (int axis = 0; axis < kRank; ++axis)
          y[axis] = static_cast<T>(slopes[axis] * (start + 2 * i) + centres[axis]);
      }
    }
  }

  bool align_corners_;
};

Kernel AffineGrid::Prepare(PrepareContext& ctx) const {
  const TensorInfo& theta = ctx.Input(0, FloatTypes::kSet);
  const Shape size = ctx.Ints(1);
  C2L_CHECK(size.size() == 4 || size.size() == 5, "size is ", size, " but must be [N,C,H,W] or [N,C,D,H,W]");
  const Shape image(size.begin() + 2, size.end());
  const int64_t rank = std::ssize(image);
  const Shape needed = {size[0], rank, rank + 1};
  C2L_CHECK(theta.shape == needed, "theta has shape ", theta.shape, " but size ", size, " needs ", needed);
  ctx.SetOutput(0, theta.dtype, Image{size[0], rank, image}.ToShape(Layout::kChannelsLast));
  if (ctx.Output(0).size() == 0) return {};
  const int64_t width = image.back();
  return FloatTypes::Dispatch(theta.dtype, [&]<class T>() -> Kernel {
    const auto make_row = rank == 2 ? &AffineGrid::MakeRow<T, 2> : &AffineGrid::MakeRow<T, 3>;
    return [=, this, rows = NumElements(image) / width](const RunContext& run) {
      ParallelForRanges(run.threads, size[0] * rows, GrainFor(kElementsPerTask, width * rank),
                        [&](int64_t begin, int64_t end) {
                          for (int64_t row = begin; row < end; ++row) {
                            (this->*make_row)(run.In<T>(0) + row / rows * rank * (rank + 1), image, row % rows,
                                              run.Out<T>(0) + row * width * rank);
                          }
                        });
    };
  });
}

// A convolution in which each tap of each window is moved by `offset`, read linearly and weighted by `mask`. The
// channels of `offset` are [offset group, tap, axis].
class DeformConv final : public Operator {
 public:
  explicit DeformConv(const Args& args)
      : conv_(args, /*transposed=*/false), offset_groups_(args.Int("offset_group", 1)) {
    C2L_CHECK(offset_groups_ >= 1, "offset_group is ", offset_groups_, " but must be positive");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.Input(0, FloatTypes::kSet).dtype;
    const ConvShape shape = conv_.Resolve(ctx, Layout::kChannelsFirst);
    C2L_CHECK(shape.input.channels % offset_groups_ == 0, "X's ", shape.input.channels,
              " channels do not divide into offset_group=", offset_groups_);
    const int64_t taps = shape.window.Count(&WindowAxis::kernel);
    for (const auto& [input, per_tap] : {std::pair(kOffset, std::ssize(shape.window.axes)), {kMask, 1}}) {
      const Image image = {shape.input.batch, NumElements({{offset_groups_, taps, per_tap}}), shape.output.spatial};
      const Shape needed = image.ToShape(Layout::kChannelsFirst);
      C2L_CHECK(!ctx.HasInput(input) || ctx.InputLike(input, 0).shape == needed, ctx.InputName(input),
                " must have shape ", needed);
    }
    ctx.SetOutput(0, dtype, shape.output.ToShape(Layout::kChannelsFirst));
    const Product product = {dtype, ctx.tuned(), shape.group_outputs(), NumElements(shape.output.spatial),
                             shape.group_inputs() * taps};
    return FloatTypes::Dispatch(dtype, [&]<class T>() { return PrepareAs<T>(ctx, shape, product); });
  }

  void Sizes(SizeContext& ctx) const { conv_.Sizes(ctx, 1, Layout::kChannelsFirst); }
  double Cost(const CostContext& ctx) const { return conv_.Cost(ctx, 1); }

 private:
  static constexpr int kBias = 2;
  static constexpr int kOffset = 3;
  static constexpr int kMask = 4;

  // What the tuned path reads with. Each offset group counts as a sample of the image.
  struct Vectors {
    std::vector<simd::SampledAxis> axes;
    VectorSampler sampler;
  };

  std::optional<Vectors> PrepareVectors(PrepareContext& ctx, const ConvShape& shape) const {
    if (shape.input.channels == 0) return {};
    const Image image = {shape.input.batch * offset_groups_, shape.input.channels / offset_groups_,
                         shape.input.spatial};
    const auto axes = PointTaps::AxesOf(image.spatial, Sampler::Interpolation::kLinear, Sampler::Padding::kZeros);
    if (axes.empty() || !VectorSampler::Serves(ctx, image)) return {};
    const int64_t points = ctx.Input(kOffset).size() / std::ssize(axes);
    return Vectors{axes,
                   {ctx, image, static_cast<double>(points) * static_cast<double>(PointTaps::TapsPerPoint(axes))}};
  }

  template <class T>
  Kernel PrepareAs(PrepareContext& ctx, const ConvShape& shape, const Product& p) const {
    if (ctx.Output(0).size() == 0) return {};
    const BlockProducts<T> products(ctx, p, shape.input.batch, {.right_operands = shape.groups});
    const int64_t moves = shape.input.channels > 0 ? offset_groups_ * shape.window.Count(&WindowAxis::kernel) : 0;
    const std::optional<Vectors> vectors = PrepareVectors(ctx, shape);
    return [=, this](const RunContext& run) {
      if (vectors) vectors->sampler.Begin(run);
      products.ForEach(run, [&](int64_t sample, const auto& block) {
        ParallelFor(block.threads, moves, [&](int64_t move, int) {
          if constexpr (std::is_same_v<T, float>) {
            if (vectors) return UnfoldVectors(run, shape, *vectors, sample * moves + move, block.columns, block.right);
          }
          UnfoldTap(run, shape, sample * moves + move, block.columns, block.right);
        });
        for (int64_t group = 0; group < shape.groups; ++group) {
          block.MultiplyInto(run.In<T>(1) + group * p.m * p.k, block.right + group * p.k * block.columns.size(),
                             run.In(kBias) != nullptr ? run.In<T>(kBias) + group * p.m : nullptr,
                             run.Out<T>(0) + (sample * shape.groups + group) * p.m * p.n);
        }
      });
    };
  }

  // Fills the rows of `columns`, which is [channel, tap, window of the block], for one `move`: an index of [sample,
  // offset group, tap].
  template <class T>
  void UnfoldTap(const RunContext& run, const ConvShape& shape, int64_t move, WindowAxis::Range block,
                 T* columns) const {
    const int64_t taps = shape.window.Count(&WindowAxis::kernel);
    const int64_t windows = NumElements(shape.output.spatial);
    const int64_t pixels = NumElements(shape.input.spatial);
    const int64_t channels = shape.input.channels / offset_groups_;
    const Sampler sampler =
        MovedTaps(shape, move % taps, block, run.In<T>(kOffset) + move * std::ssize(shape.window.axes) * windows);
    const T* const mask = run.In(kMask) != nullptr ? run.In<T>(kMask) + move * windows + block.begin : nullptr;
    for (int64_t plane = move / taps * channels; plane < (move / taps + 1) * channels; ++plane) {
      T* const row = columns + (plane % shape.input.channels * taps + move % taps) * block.size();
      for (int64_t i = 0; i < block.size(); ++i) {
        row[i] = static_cast<T>(sampler.Read(run.In<T>(0) + plane * pixels, i)) * (mask != nullptr ? mask[i] : 1);
      }
    }
  }

  // The tuned twin of UnfoldTap.
  void UnfoldVectors(const RunContext& run, const ConvShape& shape, const Vectors& vectors, int64_t move,
                     WindowAxis::Range block, float* columns) const {
    const int64_t taps = shape.window.Count(&WindowAxis::kernel);
    const int64_t windows = NumElements(shape.output.spatial);
    const int64_t rank = std::ssize(vectors.axes);
    const int64_t first_channel = move / taps % offset_groups_ * (shape.input.channels / offset_groups_);
    float* const row = columns + (first_channel * taps + move % taps) * block.size();
    PointTaps finder(vectors.axes);
    std::vector<double> points(kBlock * rank);
    for (int64_t first = block.begin; first < block.end; first += kBlock) {
      const int64_t count = std::min(kBlock, block.end - first);
      for (int64_t i = 0; i < count; ++i) {
        MoveTap(shape, move % taps, first + i, run.In<float>(kOffset) + move * rank * windows, windows,
                &points[i * rank]);
      }
      const float* const mask = run.In(kMask) != nullptr ? run.In<float>(kMask) + move * windows + first : nullptr;
      const auto coordinate = [&](int64_t axis, int64_t i) { return static_cast<float>(points[i * rank + axis]); };
      vectors.sampler.Read(run, move / taps, finder.Find(count, mask, coordinate), row + (first - block.begin),
                           taps * block.size());
    }
  }

  // Writes the point where one tap of a window lands. `offsets` is [axis, window].
  template <class T>
  static void MoveTap(const ConvShape& shape, int64_t tap, int64_t window, const T* offsets, int64_t windows,
                      double* point) {
    for (int64_t i = std::ssize(shape.window.axes) - 1, out = window; i >= 0; --i) {
      const WindowAxis& axis = shape.window.axes[i];
      point[i] =
          static_cast<double>(axis.Position(out % axis.output, tap % axis.kernel)) + offsets[i * windows + window];
      out /= axis.output;
      tap /= axis.kernel;
    }
  }

  // Where one tap of each window of the block lands.
  template <class T>
  static Sampler MovedTaps(const ConvShape& shape, int64_t tap, WindowAxis::Range block, const T* offsets) {
    Sampler sampler(shape.input.spatial, Sampler::Interpolation::kLinear, Sampler::Padding::kZeros);
    const int64_t windows = NumElements(shape.output.spatial);
    std::vector<double> point(shape.window.axes.size());
    for (int64_t window = block.begin; window < block.end; ++window) {
      MoveTap(shape, tap, window, offsets, windows, point.data());
      sampler.Add(point);
    }
    return sampler;
  }

  ConvArgs conv_;
  int64_t offset_groups_;
};

}  // namespace

void RegisterWarp(Registry& registry) {
  registry.Add<GridSample>("GridSample")
      .Inputs({"X", "grid"})
      .WidensHalves()
      .Axes(BySample({0, 1}))
      .Sizes(GridSample::Sizes);
  registry.Add<AffineGrid>("AffineGrid")
      .Inputs({"theta", "size"})
      .ReadsValues({1})
      .WidensHalves()
      .Axes(AffineGrid::Axes)
      .Sizes(AffineGrid::Sizes);
  registry.Add<DeformConv>("DeformConv")
      .Inputs({"X", "W", "B?", "offset", "mask?"})
      .WidensHalves()
      .Axes(BySample({0, 3, 4}))
      .Sizes(SizeRuleOf<DeformConv>)
      .Cost(CostRuleOf<DeformConv>);
}

}  // namespace caffe2_lite
