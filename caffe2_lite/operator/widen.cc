#include "caffe2_lite/operator/widen.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/constant_cache.h"

namespace caffe2_lite {
namespace {

// An operand that passes through float32 in scratch memory, or that was widened once because it is known.
struct Conversion {
  int index;
  DType dtype;
  int64_t size;
  size_t scratch = 0;
  std::optional<Tensor> known = {};
};

struct WideningReader {
  void operator()(int64_t first, int64_t count, void* to) const {
    std::vector<uint16_t> part(count);
    ReadElements(halves, first, count, part.data());
    HalvesToFloats(halves.dtype(), part.data(), static_cast<float*>(to), count);
  }

  Tensor halves;
};

struct NarrowingReader {
  void operator()(int64_t first, int64_t count, void* to) const {
    std::vector<float> part(std::min(count, kPart));
    for (int64_t done = 0; done < count; done += kPart) {
      const int64_t size = std::min(kPart, count - done);
      ReadElements(floats, first + done, size, part.data());
      FloatsToHalves(dtype, part.data(), static_cast<uint16_t*>(to) + done, size);
    }
  }

  static constexpr int64_t kPart = 64 * 1024;

  Tensor floats;
  DType dtype;
};

Tensor Widen(const Tensor& halves) {
  if (const Tensor* const floats = UnroundedOf(halves)) return floats->Reshaped(halves.shape());
  return DeferredTensor(DType::kFloat32, halves.shape(), WideningReader{halves});
}

class Widened final : public Operator {
 public:
  Widened(std::unique_ptr<OperatorBase> op, int narrowed_outputs)
      : op_(std::move(op)), narrowed_outputs_(narrowed_outputs) {}

  void CompileSubnets(SubnetCompiler& compiler) override { op_->CompileSubnets(compiler); }

  Kernel Prepare(PrepareContext& ctx) const override {
    std::vector<Conversion> inputs;
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      if (ctx.HasInput(i) && kHalfTypes.Contains(ctx.Input(i).dtype)) {
        inputs.push_back({i, ctx.Input(i).dtype, ctx.Input(i).size()});
      }
    }
    return inputs.empty() ? inner().Prepare(ctx) : PrepareInFloat32(ctx, std::move(inputs));
  }

  const Operator& inner() const { return static_cast<const Operator&>(*op_); }

 private:
  Prepared PrepareInner(PrepareContext& ctx, std::vector<Conversion>& inputs) const {
    std::vector<Operand> operands(ctx.num_inputs());
    std::vector<TensorInfo> infos(ctx.num_inputs());
    for (int i = 0; i < ctx.num_inputs(); ++i) operands[i] = ctx.operand(i);
    for (Conversion& input : inputs) {
      Operand& operand = operands[input.index];
      infos[input.index] = {DType::kFloat32, operand.info->shape};
      operand.info = &infos[input.index];
      if (const Tensor* value = operand.value) {
        operand.value =
            &input.known.emplace(operand.is_constant ? WidenedConstant(ctx.cache(), *value) : Widen(*value));
        ctx.Absorb(input.index);
      } else {
        input.scratch = ctx.ReserveScratch<float>(input.size);
      }
    }
    PrepareContext wide = ctx.WithInputs(std::move(operands));
    Prepared prepared = wide.Finish(inner().Prepare(wide));
    std::erase_if(inputs, [&](const Conversion& input) { return prepared.Absorbs(input.index); });
    return prepared;
  }

  Kernel PrepareInFloat32(PrepareContext& ctx, std::vector<Conversion> inputs) const {
    // Results take the type of the data, which comes first. The other inputs may be parameters of their own type.
    const DType narrow = ctx.Input(0).dtype == DType::kFloat32 ? DType::kFloat32 : inputs.front().dtype;
    Prepared wide = PrepareInner(ctx, inputs);
    if (wide.aliases_input) return ctx.AliasInput(wide.outputs[0].shape);
    C2L_CHECK(!wide.value, "an operator that widens halves must compute its output in a kernel");

    std::vector<Conversion> outputs;
    for (int i = 0; i < ctx.num_outputs(); ++i) {
      const TensorInfo& info = wide.outputs[i];
      const bool narrowed = i < narrowed_outputs_ && info.dtype == DType::kFloat32 && narrow != DType::kFloat32;
      ctx.SetOutput(i, narrowed ? narrow : info.dtype, info.shape);
      if (narrowed) outputs.push_back({i, narrow, info.size(), ctx.ReserveScratch<float>(info.size())});
    }
    const size_t scratch = ctx.ReserveScratch<std::byte>(static_cast<int64_t>(wide.scratch_bytes));

    return [inputs = std::move(inputs), outputs = std::move(outputs), kernel = std::move(wide.kernel), scratch,
            num_inputs = ctx.num_inputs(), num_outputs = ctx.num_outputs()](const RunContext& run) {
      SmallBuffer<const void*> in(num_inputs);
      SmallBuffer<void*> out(num_outputs);
      std::copy_n(run.inputs, num_inputs, in.data());
      std::copy_n(run.outputs, num_outputs, out.data());
      for (const Conversion& c : inputs) {
        if (!c.known) HalvesToFloats(c.dtype, run.In(c.index), run.Scratch<float>(c.scratch), c.size);
        in[c.index] = c.known ? c.known->raw_data() : run.Scratch<float>(c.scratch);
      }
      for (const Conversion& c : outputs) out[c.index] = run.Scratch<float>(c.scratch);
      kernel({in.data(), out.data(), run.Scratch<std::byte>(scratch), run.threads, run.queue, run.iteration});
      for (const Conversion& c : outputs)
        FloatsToHalves(c.dtype, run.Scratch<float>(c.scratch), run.Out(c.index), c.size);
    };
  }

  std::unique_ptr<OperatorBase> op_;
  int narrowed_outputs_;
};

}  // namespace

std::unique_ptr<OperatorBase> WidenHalves(std::unique_ptr<OperatorBase> op, int narrowed_outputs) {
  return std::make_unique<Widened>(std::move(op), narrowed_outputs);
}

Tensor WidenedConstant(ConstantCache& cache, const Tensor& halves) {
  return cache.GetTensor({&halves}, "widen", [&] { return Widen(halves); });
}

const Tensor* HalvesOf(const Tensor& tensor) {
  const auto* const reader = ReaderAs<WideningReader>(tensor);
  return reader != nullptr ? &reader->halves : nullptr;
}

Tensor NarrowedConstant(const Tensor& floats, DType dtype) {
  return DeferredTensor(dtype, floats.shape(), NarrowingReader{floats, dtype});
}

const Tensor* UnroundedOf(const Tensor& tensor) {
  const auto* const reader = ReaderAs<NarrowingReader>(tensor);
  return reader != nullptr ? &reader->floats : nullptr;
}

const OperatorBase* WithoutWidening(const OperatorBase* op) {
  const auto* const widened = dynamic_cast<const Widened*>(op);
  return widened != nullptr ? &widened->inner() : op;
}

}  // namespace caffe2_lite
