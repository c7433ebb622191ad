// The reductions, ArgMax and ArgMin, and the softmaxes.
#include "operators/cuda/operators/reduce.h"

#include <algorithm>
#include <utility>

#include "operators/common/operands.h"
#include "operators/math/args.h"
#include "operators/nn/softmax.h"

namespace caffe2_lite::cuda {
namespace {

Lines LinesAlong(const TensorInfo& x, int64_t axis) {
  const int normalized = NormalizeAxis(axis, x.rank());
  return LinesOf(x.shape, AxisMask({&normalized, 1}, x.rank()));
}

Kernel PrepareReduce(const Request& request, Reduction kind) {
  return PrepareReduction(request.ctx,
                          request.args<ReduceArgs>().Reduced(request.ctx.Ints(1), request.ctx.Input(0).rank()), kind);
}

Kernel PrepareArgExtreme(const Request& request, bool is_max) {
  const TensorInfo& x = request.ctx.Input(0);
  const Lines lines = LinesAlong(x, request.args<ArgExtremeArgs>().axis);
  const bool last = request.args<ArgExtremeArgs>().last_of_equals;
  return kFloats.Contains(RequireType(x.dtype, kFloats | kIntegers))
             ? OneLaunch<1>(ArgExtreme<float>{lines, x.dtype, is_max, last})
             : OneLaunch<1>(ArgExtreme<int64_t>{lines, x.dtype, is_max, last});
}

Kernel PrepareSoftmax(const Request& request) {
  const auto& args = request.args<SoftmaxArgs>();
  const DType dtype = RequireFloats(request.ctx);
  request.ctx.AllowInPlace(0);
  return OneLaunch<1>(Softmax{LinesAlong(request.ctx.Input(0), args.axis), dtype, args.logarithm});
}

}  // namespace

int BlockSizeFor(int64_t elements) {
  constexpr int64_t kElementsPerThread = 2;
  return static_cast<int>(std::min<int64_t>(RoundUp(CeilDiv(elements, kElementsPerThread), kWarpSize), kMaxBlockSize));
}

// A lone thread takes a line that is too short for a warp. It also takes one that is not long if the lines lie side by
// side and are many, since neighbouring threads then read neighbouring elements.
Lines LinesOf(const Shape& shape, const std::vector<bool>& along) {
  constexpr int64_t kShortLine = 16;
  constexpr int64_t kLongLine = 1024;
  constexpr int64_t kManyLines = 4096;
  Require(NumElements(shape) > 0, "an input is empty");
  Shape lines = shape;
  Shape line = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) (along[axis] ? lines : line)[axis] = 1;
  const Shape strides = StridesOf(shape);
  Lines result = {CountOf(NumElements(lines)), CountOf(NumElements(line)), 1, IndexerOf(lines, strides),
                  IndexerOf(line, strides)};
  const bool side_by_side = result.count >= kManyLines && result.start.loops[0].stride == 1;
  if (result.length > (side_by_side ? kLongLine : kShortLine)) result.team_size = BlockSizeFor(result.length);
  return result;
}

Kernel PrepareReduction(const PrepareContext& ctx, const std::vector<bool>& along, Reduction kind) {
  const TensorInfo& x = ctx.Input(0);
  RequireType(x.dtype, kind >= Reduction::kL2 ? kFloats : kFloats | kIntegers);
  const Lines lines = LinesOf(x.shape, along);
  return kFloats.Contains(x.dtype) ? OneLaunch<1>(Reduce<double>{lines, x.dtype, kind})
                                   : OneLaunch<1>(Reduce<int64_t>{lines, x.dtype, kind});
}

void AddReduce(KernelTable& table) {
  using enum Reduction;
  constexpr std::pair<std::string_view, Reduction> kReductions[] = {
      {"Sum", kSum}, {"Mean", kMean}, {"Prod", kProd},           {"Max", kMax},       {"Min", kMin},
      {"L1", kL1},   {"L2", kL2},     {"SumSquare", kSumSquare}, {"LogSum", kLogSum}, {"LogSumExp", kLogSumExp}};
  for (const auto& [name, kind] : kReductions) {
    table[StrCat("Reduce", name)] = [kind = kind](const Request& request) { return PrepareReduce(request, kind); };
  }
  table["ArgMax"] = [](const Request& request) { return PrepareArgExtreme(request, true); };
  table["ArgMin"] = [](const Request& request) { return PrepareArgExtreme(request, false); };
  table["Softmax"] = table["LogSoftmax"] = PrepareSoftmax;
}

}  // namespace caffe2_lite::cuda
