#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/broadcast.h"
#include "operators/common/converter.h"
#include "operators/common/work_meter.h"
#include "operators/tensor/remap.h"
#include "operators/tensor/resize_args.h"
#include "operators/tensor/vector_interpolation.h"

namespace caffe2_lite {
namespace {

// Passes that each read what the one before wrote, from input 0 to output 0.
class PassChain {
 public:
  explicit PassChain(TensorInfo input) : result_(std::move(input)) {}

  const TensorInfo& result() const { return result_; }

  void Add(ResizePass pass, TensorInfo result) {
    if (!passes_.empty()) {
      size_t& bytes = buffer_bytes_[(passes_.size() - 1) % 2];
      bytes = std::max(bytes, ByteSize(result_.dtype, result_.shape));
    }
    passes_.push_back(std::move(pass));
    result_ = std::move(result);
  }

  void ConvertTo(DType dtype) {
    if (dtype == result_.dtype) return;
    const auto pass = [convert = Converter(result_.dtype, dtype), size = result_.size()](
                          const void* from, void* to, const RunContext& run) { convert(from, to, size, run.threads); };
    Add(pass, {dtype, result_.shape});
  }

  void Round() {
    using Nearest = decltype([](auto x) { return std::rint(x); });
    const RowFn row = FloatTypes::Dispatch(result_.dtype, []<class T>() -> RowFn { return MapRow<Nearest, T, T>; });
    const Broadcast round({result_}, result_, row);
    Add([round](const void* from, void* to, const RunContext& run) { round({from}, to, run.threads); }, result_);
  }

  Kernel Finish(PrepareContext& ctx) && {
    const auto reserve = [&](int i) { return ctx.ReserveScratch<std::byte>(static_cast<int64_t>(buffer_bytes_[i])); };
    return [passes = std::move(passes_), buffers = std::array{reserve(0), reserve(1)}](const RunContext& run) {
      const void* from = run.In(0);
      for (size_t i = 0; i < passes.size(); ++i) {
        void* const to = i + 1 == passes.size() ? run.Out(0) : run.Scratch<void>(buffers[i % 2]);
        passes[i](from, to, run);
        from = to;
      }
    };
  }

 private:
  TensorInfo result_;
  std::vector<ResizePass> passes_;
  std::array<size_t, 2> buffer_bytes_ = {};  // Intermediate results alternate between two buffers.
};

class Resize final : public OperatorWith<ResizeArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = args_.interpolates() ? ctx.Input(0, NumericTypes::kSet | kHalfTypes) : ctx.Input(0);
    const std::vector<ResizeAxis> geometry = args_.ReadGeometry(ctx);
    if (std::ranges::all_of(geometry, &ResizeAxis::IsIdentity)) return ctx.AliasInput(x.shape);
    Shape shape;
    for (const ResizeAxis& axis : geometry) shape.push_back(axis.output_length);
    ctx.SetOutput(0, x.dtype, shape);
    if (ctx.Output(0).size() == 0) return {};

    PassChain chain(x);
    if (args_.interpolates()) AddInterpolation(ctx, geometry, chain);
    if (!args_.interpolates() || args_.crops()) AddRemap(geometry, shape, ctx.tuned(), chain);
    return std::move(chain).Finish(ctx);
  }

  void Axes(AxisContext& ctx) const {
    const std::optional<int> axis = ctx.AxisOf(0);
    if (!axis) return;
    const bool may_repeat = ctx.Input(0).fact.outer == 1;
    const std::vector<ResizeAxis> one = args_.ReadGeometry(ctx.Preparing());
    for (int trial = 0; trial < ctx.trials(); ++trial) {
      std::vector<ResizeAxis> geometry = args_.ReadGeometry(ctx.Preparing(trial));
      const ResizeAxis along = std::exchange(geometry[*axis], one[*axis]);
      if (geometry != one || !(along.IsIdentity() || (may_repeat && Repeats(one[*axis], along)))) return;
    }
    ctx.Keep(0);
    ctx.TakeCounted(ResizeArgs::kScales);
    ctx.TakeCounted(ResizeArgs::kSizes);
  }

 private:
  // Whether each part of the `whole` that is as long as `one` picks its own elements, as `one` does.
  bool Repeats(const ResizeAxis& one, const ResizeAxis& whole) const {
    if (args_.interpolates() || args_.crops() || one.output_length == 0) return false;
    WorkMeter meter;
    for (int64_t i = 0; i < whole.output_length; ++i, meter.Add()) {
      const int64_t own = args_.Source(one, i % one.output_length) + i / one.output_length * one.input_length;
      if (args_.Source(whole, i) != own) return false;
    }
    return true;
  }

  void AddInterpolation(PrepareContext& ctx, const std::vector<ResizeAxis>& geometry, PassChain& chain) const {
    const DType dtype = chain.result().dtype;
    std::vector<AxisFilter> filters;
    for (const int axis : ResizeArgs::OrderOfPasses(geometry))
      filters.push_back({axis, {geometry[axis], args_.coordinates(), args_.filter()}});
    if (dtype == DType::kFloat32 || !AddVectorPass(ctx, filters, chain)) {
      chain.ConvertTo(dtype == DType::kFloat32 || DTypeSize(dtype) <= 2 ? DType::kFloat32 : DType::kFloat64);
      if (!AddVectorPass(ctx, filters, chain)) AddOneByOne(ctx, filters, chain);
    }
    if (IntegerTypes::kSet.Contains(dtype)) chain.Round();
    chain.ConvertTo(dtype);
  }

  static Shape Filtered(Shape shape, std::span<const AxisFilter> filters) {
    for (const auto& [axis, taps] : filters) shape[axis] = taps.output_length();
    return shape;
  }

  // Returns false if there is none for these filters.
  static bool AddVectorPass(PrepareContext& ctx, std::span<const AxisFilter> filters, PassChain& chain) {
    ResizePass pass = PrepareVectorInterpolation(ctx, chain.result(), filters);
    if (!pass) return false;
    chain.Add(std::move(pass), {DType::kFloat32, Filtered(chain.result().shape, filters)});
    return true;
  }

  static void AddOneByOne(PrepareContext& ctx, std::span<const AxisFilter> filters, PassChain& chain) {
    for (const AxisFilter& filter : filters) {
      if (AddVectorPass(ctx, {&filter, 1}, chain)) continue;
      const TensorInfo x = chain.result();
      chain.Add(PrepareInterpolation(x.dtype, SplitAtAxis(x.shape, filter.axis), filter.taps),
                {x.dtype, Filtered(x.shape, {&filter, 1})});
    }
  }

  // Picks the nearest neighbours, unless interpolation has filled the output, and extrapolates outside the input.
  void AddRemap(const std::vector<ResizeAxis>& geometry, const Shape& shape, bool tuned, PassChain& chain) const {
    std::vector<bool> mapped;
    mapped.reserve(geometry.size());
    for (const ResizeAxis& axis : geometry) mapped.push_back(!axis.IsIdentity());
    const auto source = [&](int axis, int64_t position) { return args_.Source(geometry[axis], position); };
    const DType dtype = chain.result().dtype;
    chain.Add([remap = Remap(chain.result(), shape, mapped, source, tuned), fill = args_.Fill(dtype)](
                  const void* from, void* to, const RunContext& run) { remap(from, fill.raw_data(), to, run.threads); },
              {dtype, shape});
  }
};

}  // namespace

void RegisterResize(Registry& registry) {
  using enum ResizeArgs::Input;
  registry.Add<Resize>("Resize")
      .Inputs({"X", "roi?", "scales?", "sizes?"})
      .ReadsValues({kRoi, kScales, kSizes})
      .Axes(RuleOf<Resize>)
      .WidensHalves()
      .Sizes([](SizeContext& ctx) { ArgsOf<ResizeArgs>(ctx.node()).Sizes(ctx); })
      .Selects([](const Node& node) {
        return !ArgsOf<ResizeArgs>(node).interpolates() && !ArgsOf<ResizeArgs>(node).crops();
      })
      .WorksAlong([](const Node& node) { return NamedAxes{ArgsOf<ResizeArgs>(node).axes(), "axes"}; });
}

}  // namespace caffe2_lite
