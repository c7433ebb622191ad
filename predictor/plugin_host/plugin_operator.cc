#include "predictor/plugin_host/plugin_operator.h"

#include <map>
#include <mutex>
#include <utility>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/mutex.h"
#include "predictor/plugin_host/callback.h"

namespace caffe2_lite::plugins {
namespace {

// Nothing for one that is left out.
using Infos = std::vector<std::optional<TensorInfo>>;

// Bytes that are equal only for equal attributes.
std::string Fingerprint(const Args& args) {
  std::string bytes;
  const auto append = [&](const auto& self, const auto& value) -> void {
    using T = std::remove_cvref_t<decltype(value)>;
    if constexpr (std::ranges::range<T>) {
      self(self, value.size());
      for (const auto& element : value) self(self, element);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      self(self, value.shape());
      self(self, value.dtype());
      self(self, std::as_bytes(std::span(static_cast<const char*>(value.raw_data()), value.nbytes())));
    } else if constexpr (std::is_scalar_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
    }
  };
  for (const auto& [name, value] : args) {
    append(append, name);
    append(append, value.index());
    std::visit([&](const auto& held) { append(append, held); }, value);
  }
  return bytes;
}

class Creation final : public Callback {
 public:
  Creation(const Args& args, CustomOperator::Promises& promises) : args_(args), promises_(promises) {}

  const Args& attributes() override { return args_; }
  CustomOperator::Promises& promises() override { return promises_; }

 private:
  const Args& args_;
  CustomOperator::Promises& promises_;
};

// What the plug-in has made of one node.
class Instance : public CustomOperator {
 public:
  Instance(const C2lOperator& definition, const std::string& type, const Args& args)
      : definition_(definition), recipe_(StrCat(type, ' ', definition.since_version, ' ', Fingerprint(args))) {
    Creation creation(args, promises);
    self_ = {definition.create(definition.user, &creation), [destroy = definition.destroy](void* self) {
               if (self != nullptr && destroy != nullptr) destroy(self);
             }};
    creation.ThrowIfFailed();
    const size_t bias = promises.bias_input.value_or(2);
    C2L_CHECK(!promises.bias_input ||
                  (bias >= 2 && std::cmp_less(bias, definition.max_inputs) && definition.max_outputs == 1),
              "the plug-in declares a layer, which must have one output, and its bias after its weights");
  }

  // A constant's packed form is shared with the model's other Programs, and kept as long as this one.
  Callback::Packed Pack(int input, std::string_view key, FunctionRef<Callback::Packed()> make) const {
    if (input < 0 || input >= std::ssize(constants_) || !constants_[input]) return make();
    const std::scoped_lock lock(packing_);
    std::shared_ptr<const Callback::Packed>& packed = packed_[{input, std::string(key)}];
    if (!packed) packed = cache_->Get<Callback::Packed>({&*constants_[input]}, StrCat(recipe_, ' ', key), make);
    return *packed;
  }

 protected:
  void Bind(Runtime& runtime, const Node& node) {
    const auto check = [](size_t count, int32_t min, int32_t max, std::string_view role) {
      C2L_CHECK(std::cmp_greater_equal(count, min) && std::cmp_less_equal(count, max), "there are ", count, ' ', role,
                " but there must be ", min, min == max ? "" : StrCat(" to ", max));
    };
    check(node.inputs.size(), definition_.min_inputs, definition_.max_inputs, "inputs");
    check(node.outputs.size(), definition_.min_outputs, definition_.max_outputs, "outputs");
    cache_ = &runtime.cache;
    constants_.clear();
    for (const Value* input : node.inputs) {
      constants_.push_back(input != nullptr && input->tensor() != nullptr ? std::optional(*input->tensor())
                                                                          : std::nullopt);
    }
    is_wanted_.assign(node.outputs.begin(), node.outputs.end());
  }

  const C2lOperator definition_;
  std::shared_ptr<void> self_;
  std::vector<bool> is_wanted_;  // For each output.

 private:
  std::string recipe_;  // What a packed form depends on, besides its input and its key.
  ConstantCache* cache_ = nullptr;
  std::vector<std::optional<Tensor>> constants_;
  mutable Mutex packing_;
  mutable std::map<std::pair<int, std::string>, std::shared_ptr<const Callback::Packed>> packed_;
};

// A shape rule or a run.
class Evaluation : public Callback {
 public:
  Evaluation(const Infos& inputs, const void* const* data, const std::vector<bool>& is_wanted)
      : inputs_(inputs), data_(data), is_wanted_(is_wanted), outputs_(is_wanted.size()) {
    num_inputs = static_cast<int>(inputs.size());
    num_outputs = static_cast<int>(is_wanted.size());
  }

  C2lTensor Input(int index) const override {
    if (index < 0 || index >= std::ssize(inputs_) || !inputs_[index]) return {};
    return ViewOf(*inputs_[index], data_[index]);
  }
  bool WantsOutput(int index) const override {
    return index >= 0 && index < std::ssize(is_wanted_) && is_wanted_[index];
  }

  // One that is not wanted gets memory all the same, so that a plug-in need not care.
  void* Output(int index, TensorInfo info) override {
    if (!WantsOutput(index)) return MemoryForUnwanted(info);
    C2L_CHECK(!outputs_[index], "the plug-in gives output ", index, " twice");
    return MemoryFor(index, outputs_[index].emplace(std::move(info)));
  }

  // Once the plug-in has returned.
  const Infos& Finish() const {
    ThrowIfFailed();
    for (size_t i = 0; i < outputs_.size(); ++i)
      C2L_CHECK(outputs_[i] || !is_wanted_[i], "the plug-in gives no output ", i);
    return outputs_;
  }

 protected:
  virtual void* MemoryFor(int /*index*/, const TensorInfo& /*info*/) { return nullptr; }
  virtual void* MemoryForUnwanted(const TensorInfo& /*info*/) { return nullptr; }

 private:
  const Infos& inputs_;
  const void* const* data_;
  const std::vector<bool>& is_wanted_;
  Infos outputs_;
};

class Run : public Evaluation {
 public:
  Run(const Instance& instance, const Infos& inputs, const void* const* data, const std::vector<bool>& is_wanted,
      int thread_count)
      : Evaluation(inputs, data, is_wanted), instance_(instance) {
    threads = thread_count;
  }

  Packed Pack(int input, std::string_view key, FunctionRef<Packed()> make) override {
    return instance_.Pack(input, key, make);
  }

 protected:
  void* MemoryForUnwanted(const TensorInfo& info) override {
    return Keep(AllocateHost(ByteSize(info.dtype, info.shape))).get();
  }

 private:
  const Instance& instance_;
};

// With a shape rule, and so with its outputs in the Plan's arena.
class PlannedOperator final : public Operator, public Instance {
 public:
  using Instance::Instance;

  void CompileSubnets(SubnetCompiler& compiler) override { Bind(compiler.runtime(), compiler.node()); }

  Kernel Prepare(PrepareContext& ctx) const override {
    const Infos inputs = InputsOf(ctx);
    std::vector<const void*> constants(inputs.size());
    for (int i = 0; i < ctx.num_inputs(); ++i)
      constants[i] = ctx.Constant(i) != nullptr ? ctx.Constant(i)->raw_data() : nullptr;
    Evaluation rule(inputs, constants.data(), is_wanted_);
    definition_.infer(self_.get(), &rule);
    for (int i = 0; const std::optional<TensorInfo>& output : rule.Finish()) {
      if (output) ctx.SetOutput(i, output->dtype, output->shape);
      ++i;
    }
    return KernelFor(ctx, [this](const RunContext& /*run*/, C2lCall* call) { definition_.run(self_.get(), call); });
  }

  Kernel CudaKernel(const PrepareContext& ctx, void* (*native)(const RunContext&)) const override {
    if (definition_.run_cuda == nullptr) return {};
    return KernelFor(ctx, [this, native](const RunContext& run, C2lCall* call) {
      definition_.run_cuda(self_.get(), call, native(run));
    });
  }

 private:
  class PlannedRun final : public Run {
   public:
    PlannedRun(const PlannedOperator& op, const Infos& inputs, const std::vector<TensorInfo>& planned,
               const RunContext& run)
        : Run(op, inputs, run.inputs, op.is_wanted_, run.threads), planned_(planned), run_(run) {}

   private:
    void* MemoryFor(int index, const TensorInfo& info) override {
      const TensorInfo& planned = planned_[index];
      C2L_CHECK(info == planned, "the plug-in gives output ", index, " as ", info.dtype, info.shape,
                ", but its shape rule says ", planned.dtype, planned.shape);
      return run_.Out(index);
    }
    void* MemoryForUnwanted(const TensorInfo& info) override {
      C2L_CHECK(run_.queue == nullptr, "on a GPU the plug-in must not ask for an output that is not wanted");
      return Run::MemoryForUnwanted(info);
    }

    const std::vector<TensorInfo>& planned_;
    const RunContext& run_;
  };

  static Infos InputsOf(const PrepareContext& ctx) {
    Infos inputs(ctx.num_inputs());
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      if (ctx.HasInput(i)) inputs[i] = ctx.Input(i);
    }
    return inputs;
  }

  template <class Invoke>
  Kernel KernelFor(const PrepareContext& ctx, Invoke invoke) const {
    std::vector<TensorInfo> outputs(ctx.num_outputs());
    for (int i = 0; i < ctx.num_outputs(); ++i) outputs[i] = ctx.Output(i);
    return [this, inputs = InputsOf(ctx), outputs = std::move(outputs), invoke](const RunContext& run) {
      PlannedRun call(*this, inputs, outputs, run);
      invoke(run, &call);
      call.Finish();
    };
  }
};

// Without a shape rule.
class SizingOperator final : public DynamicOperator, public Instance {
 public:
  using Instance::Instance;

  void CompileSubnets(SubnetCompiler& compiler) override { Bind(compiler.runtime(), compiler.node()); }

  void Run(std::span<const Blob* const> blobs, std::span<Blob> outputs, Caller& caller) const override {
    Infos inputs(blobs.size());
    std::vector<const void*> data(blobs.size());
    for (size_t i = 0; i < blobs.size(); ++i) {
      if (blobs[i] == nullptr) continue;
      inputs[i] = InfoOf(blobs[i]->tensor());
      data[i] = blobs[i]->tensor().raw_data();
    }
    SizingRun call(*this, inputs, data.data(), is_wanted_, caller.threads());
    definition_.run(self_.get(), &call);
    call.Finish();
    for (auto& [index, tensor] : call.results) outputs[index] = std::move(tensor);
  }

 private:
  struct SizingRun final : plugins::Run {
    using Run::Run;

    void* MemoryFor(int index, const TensorInfo& info) override {
      return (results[index] = Tensor::Uninitialized(info.dtype, info.shape)).mutable_raw_data();
    }

    std::map<int, Tensor> results;
  };
};

}  // namespace

Schema SchemaFor(const C2lOperator& definition, const std::string& type) {
  const bool is_dynamic = definition.infer == nullptr;
  const auto factory = [=](const Args& args) -> std::unique_ptr<OperatorBase> {
    if (is_dynamic) return std::make_unique<SizingOperator>(definition, type, args);
    return std::make_unique<PlannedOperator>(definition, type, args);
  };
  return Schema(type, factory, is_dynamic).Inputs({"X?..."}).Outputs({"Y?..."}).Custom().Sizes([](SizeContext& ctx) {
    if (CustomOperator::Of(*ctx.node().op)->promises.bias_input) ctx.SetRank(0, 2);
  });
}

}  // namespace caffe2_lite::plugins
