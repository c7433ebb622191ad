// DequantizeBlocks and DequantizeBnb4. Of constant weights their results are deferred, so that those stay packed.
#include "operators/quantized/dequantize_blocks.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/quantized_matrix.h"
#include "operators/common/strided_loop.h"
#include "operators/quantized/quantizer.h"

namespace caffe2_lite {
namespace {

using enum BlockQuantizationArgs::Input;

constexpr float kFp4[] = {0,     1.F / 192,  2.F / 3,  1,  1.F / 3,  0.5F,  1.F / 6,  0.25F,
                          -0.0F, -1.F / 192, -2.F / 3, -1, -1.F / 3, -0.5F, -1.F / 6, -0.25F};
constexpr float kNf4[] = {-1,
                          -0.6961928010F,
                          -0.5250730515F,
                          -0.3949174881F,
                          -0.2844413817F,
                          -0.1847734302F,
                          -0.0910500363F,
                          0,
                          0.0795802996F,
                          0.1609302014F,
                          0.2461123019F,
                          0.3379152417F,
                          0.4407098293F,
                          0.5626170039F,
                          0.7229568362F,
                          1};

using Inputs = std::array<std::optional<Tensor>, 4>;

// The result is the matrix that `make` finds in the inputs. All Programs of a model get the same tensor for the same
// constants, and so share its packed form too.
Kernel PrepareDequantized(PrepareContext& ctx, const Shape& shape, std::string_view recipe,
                          std::function<QuantizedMatrix(const Inputs&)> make) {
  const DType dtype = ctx.Input(kScales).dtype;
  if (NumElements(shape) == 0) return ctx.SetOutputValue(Tensor(dtype, shape));
  Inputs constants;
  std::vector<TensorInfo> infos(ctx.num_inputs());
  bool are_constant = true;
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    if (!ctx.HasInput(i)) continue;
    infos[i] = ctx.Input(i);
    are_constant = are_constant && ctx.Constant(i) != nullptr;
    if (are_constant) constants[i] = *ctx.Constant(i);
  }
  if (are_constant) {
    const auto source = [&](int i) { return constants[i] ? &*constants[i] : nullptr; };
    const auto deferred = [&] { return Dequantized(make(constants), dtype); };
    return ctx.SetOutputValue(
        ctx.cache()
            .GetTensor({source(kBytes), source(kScales), source(kZeroPoints), source(kBlocks)}, recipe, deferred)
            .Reshaped(shape));
  }

  ctx.SetOutput(0, dtype, shape);
  return [infos = std::move(infos), make = std::move(make), dtype](const RunContext& run) {
    Inputs inputs;
    for (int i = 0; i < std::ssize(infos); ++i) {
      if (infos[i].dtype == DType::kUndefined) continue;
      inputs[i] = Tensor::Wrap(infos[i].dtype, infos[i].shape, {run.In(i), [](const void*) {}});
    }
    const Tensor floats = Dequantized(make(inputs), dtype);
    ParallelForRanges(run.threads, floats.size(), kElementsPerTask, [&](int64_t begin, int64_t end) {
      ReadElements(floats, begin, end - begin, AddBytes(run.Out(0), begin * WidthOf(dtype)));
    });
  };
}

void CheckCount(const PrepareContext& ctx, int input, int64_t needed) {
  C2L_CHECK(ctx.Input(input).size() == needed, ctx.InputName(input), " has ", ctx.Input(input).size(),
            " elements but must have ", needed);
}

// Nothing if each column is in the block where it would be anyway, as GPTQ has it without activation order.
std::optional<Tensor> ScatteredBlocks(const Tensor& given, int64_t block_size) {
  const std::span<const int32_t> blocks = given.values<int32_t>();
  const int64_t count = CeilDiv(given.size(), block_size);
  bool is_scattered = false;
  for (int64_t col = 0; const int32_t block : blocks) {
    C2L_CHECK(block >= 0 && block < count, "column ", col, " is said to be in block ", block, ", but there are ",
              count);
    is_scattered |= block != col++ / block_size;
  }
  return is_scattered ? std::optional(given) : std::nullopt;
}

class DequantizeBlocks final : public OperatorWith<BlockQuantizationArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    Shape shape = ctx.Input(kBytes, {DType::kUInt8}).shape;
    C2L_CHECK(!shape.empty(), "B must not be a scalar");
    const int64_t stride = CheckedMul(shape.back(), 8 / args_.bits);
    const int64_t cols = shape.back() = args_.ColumnsFor(shape.back());
    C2L_CHECK(cols <= stride, "a row of B holds ", stride, " values but must hold ", cols);
    const int64_t rows = NumElements(ShapeView(shape).first(shape.size() - 1));
    const int64_t blocks = CeilDiv(cols, args_.block_size);
    ctx.Input(kScales, kScaleTypes);
    CheckCount(ctx, kScales, rows * blocks);
    if (ctx.HasInput(kZeroPoints)) {
      const bool are_packed = ctx.Input(kZeroPoints, kScaleTypes | TypeSet{DType::kUInt8}).dtype == DType::kUInt8;
      CheckCount(ctx, kZeroPoints, rows * (are_packed ? CeilDiv(blocks * args_.bits, 8) : blocks));
    }
    if (ctx.HasInput(kBlocks)) {
      ctx.Input(kBlocks, {DType::kInt32});
      CheckCount(ctx, kBlocks, cols);
    }
    return PrepareDequantized(ctx, shape, StrCat("blocks", Shape{rows, cols, args_.bits, args_.block_size}),
                              [=, this](const Inputs& inputs) { return MatrixOf(inputs, rows, cols, stride); });
  }

  void Sizes(SizeContext& ctx) const {
    const Fact& bytes = ctx.Input(kBytes);
    if (bytes.rank.value_or(0) == 0) return;
    const Dim columns = args_.columns ? Dim(*args_.columns) : bytes.dim(*bytes.rank - 1) * Dim(8 / args_.bits);
    ctx.SetShape(0, ctx.ShapeWith(kBytes, -1, columns));
  }

 private:
  QuantizedMatrix MatrixOf(const Inputs& inputs, int64_t rows, int64_t cols, int64_t stride) const {
    const CodeFormat format = {static_cast<int>(args_.bits), CodeFormat::Order::kLowBitsFirst};
    QuantizedMatrix matrix = {*inputs[kBytes], format, rows, cols, stride, {1, args_.block_size}, *inputs[kScales]};
    if (inputs[kBlocks]) matrix.column_blocks = ScatteredBlocks(*inputs[kBlocks], args_.block_size);
    if (!inputs[kZeroPoints]) {
      matrix.zero_point = 1 << (format.bits - 1);
    } else if (inputs[kZeroPoints]->dtype() != DType::kUInt8) {
      matrix.zero_points = inputs[kZeroPoints];
    } else {
      const Tensor packed = Transient(*inputs[kZeroPoints]);
      const int64_t blocks = matrix.BlockCounts()[1];
      std::vector<uint8_t> padded(packed.size() * format.per_element());
      format.Read(packed, 0, std::ssize(padded), padded.data());
      Tensor codes = Tensor::Uninitialized(DType::kUInt8, {rows, blocks});
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(&padded[row * (padded.size() / rows)], blocks, codes.mutable_data<uint8_t>() + row * blocks);
      SetZeroCodes(matrix, codes);
    }
    return matrix;
  }
};

// Each element `times` times over, up to `count` in all.
Tensor Repeated(const Tensor& tensor, int64_t times, int64_t count) {
  if (times == 1) return tensor;
  const size_t width = DTypeSize(tensor.dtype());
  return DeferredTensor(
      tensor.dtype(), {count}, [=, source = Transient(tensor)](int64_t first, int64_t size, void* to) {
        for (int64_t i = 0; i < size; ++i)
          std::memcpy(AddBytes(to, i * width), AddBytes(source.raw_data(), (first + i) / times * width), width);
      });
}

class DequantizeBnb4 final : public OperatorWith<Bnb4Args> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape shape = {args_.rows, args_.columns};
    const int64_t size = CheckedMul(args_.rows, args_.columns);
    ctx.Input(kBytes, {DType::kUInt8});
    CheckCount(ctx, kBytes, CeilDiv(size, 2));
    ctx.Input(kScales, kScaleTypes);
    CheckCount(ctx, kScales, CeilDiv(size, args_.block_size));
    const std::string recipe = StrCat("bnb4", shape, Shape{args_.block_size, int64_t{args_.normal_float}});
    return PrepareDequantized(ctx, shape, recipe, [size, this](const Inputs& inputs) {
      // A block that spans rows is cut into smaller ones that do not.
      const int64_t block = std::gcd(args_.columns, args_.block_size);
      return QuantizedMatrix{.codes = *inputs[kBytes],
                             .format = {4, CodeFormat::Order::kHighBitsFirst},
                             .rows = args_.rows,
                             .cols = args_.columns,
                             .stride = args_.columns,
                             .block = {1, block},
                             .scales = Repeated(*inputs[kScales], args_.block_size / block, size / block),
                             .codebook = args_.codebook().data()};
    });
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, Dims{args_.rows, args_.columns}); }
};

int64_t AtLeast(int64_t least, const Args& args, std::string_view name) {
  const int64_t value = args.Int(name);
  C2L_CHECK(value >= least, name, " is ", value, " but must be at least ", least);
  return value;
}

}  // namespace

BlockQuantizationArgs::BlockQuantizationArgs(const Args& args)
    : bits(args.Int("bits", 4)), block_size(AtLeast(1, args, "block_size")) {
  C2L_CHECK(bits == 2 || bits == 4 || bits == 8, ErrorCode::kUnsupported, "bits is ", bits, " but must be 2, 4 or 8");
  if (args.Has("columns")) columns = AtLeast(0, args, "columns");
}

int64_t BlockQuantizationArgs::ColumnsFor(int64_t row_bytes) const {
  return columns.value_or(CheckedMul(row_bytes, 8 / bits));
}

Bnb4Args::Bnb4Args(const Args& args)
    : rows(AtLeast(0, args, "rows")),
      columns(AtLeast(0, args, "columns")),
      block_size(AtLeast(1, args, "block_size")),
      normal_float(args.Bool("normal_float", false)) {}

std::span<const float, 16> Bnb4Args::codebook() const { return normal_float ? kNf4 : kFp4; }

void RegisterDequantizeBlocks(Registry& registry) {
  registry.Add<DequantizeBlocks>("DequantizeBlocks")
      .Inputs({"B", "scales", "zero_points?", "blocks?"})
      .Types(LikeInput(kScales))
      .Sizes(SizeRuleOf<DequantizeBlocks>);
  registry.Add<DequantizeBnb4>("DequantizeBnb4")
      .Inputs({"B", "scales"})
      .Types(LikeInput(kScales))
      .Sizes(SizeRuleOf<DequantizeBnb4>);
}

}  // namespace caffe2_lite
