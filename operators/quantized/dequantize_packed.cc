#include <array>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/strided_loop.h"
#include "operators/common/type_argument.h"
#include "operators/quantized/gguf_blocks.h"

namespace caffe2_lite {
namespace {

// Decodes the bytes of a tensor whose rows are made of quantised blocks.
class DequantizePacked final : public Operator {
 public:
  explicit DequantizePacked(const Args& args)
      : format_(BlockFormat::Named(args.String("format"))),
        shape_(args.Ints("shape")),
        dtype_(TypeArgument(args, "output_dtype", kRealTypes).value_or(DType::kFloat32)) {
    C2L_CHECK(!shape_.empty() && shape_.back() % format_.elements == 0, "shape is ", shape_,
              " but must end in a multiple of ", format_.elements, ", the size of a block");
    blocks_ = NumElements(shape_) / format_.elements;
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape& given = ctx.Input(0, {DType::kUInt8}).shape;
    const Shape needed = {CheckedMul(blocks_, format_.bytes)};
    C2L_CHECK(given == needed, "X has shape ", given, " but ", shape_, " elements of ", format_.name, " need ", needed);
    ctx.SetOutput(0, dtype_, shape_);
    return [this, store = Converter(DType::kFloat32, dtype_)](const RunContext& run) {
      ParallelForRanges(run.threads, blocks_, kElementsPerTask / format_.elements, [&](int64_t begin, int64_t end) {
        std::array<float, BlockFormat::kMaxElements> values;
        for (int64_t block = begin; block < end; ++block) {
          format_.decode(run.In<uint8_t>(0) + block * format_.bytes, values.data());
          void* const y = AddBytes(run.Out(0), block * format_.elements * WidthOf(dtype_));
          store(values.data(), y, format_.elements, /*threads=*/1);
        }
      });
    };
  }

  DType Type(const Node& /*node*/, size_t /*output*/) const { return dtype_; }
  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, DimsOf(shape_)); }

 private:
  const BlockFormat& format_;
  Shape shape_;
  DType dtype_;
  int64_t blocks_;
};

}  // namespace

void RegisterDequantizePacked(Registry& registry) {
  registry.Add<DequantizePacked>("DequantizePacked")
      .Types(TypeRuleOf<DequantizePacked>)
      .Sizes(SizeRuleOf<DequantizePacked>)
      .NeedsOpset(29);
}

}  // namespace caffe2_lite
