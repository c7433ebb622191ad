// What an operator implements. Its constructor reads the arguments, Prepare checks and shapes, and the kernel that
// Prepare returns only computes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/blob.h"
#include "caffe2_lite/device/kernel.h"
#include "caffe2_lite/net/args.h"
#include "caffe2_lite/precision.h"

namespace caffe2_lite {

class Caller;
class ConstantCache;
class Schema;
class SubnetCompiler;
struct Runtime;

struct TensorInfo {
  DType dtype = DType::kUndefined;
  Shape shape = {};

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return NumElements(shape); }
  bool operator==(const TensorInfo&) const = default;
};

inline TensorInfo InfoOf(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

// What is known of an input while preparing.
struct Operand {
  const TensorInfo* info = nullptr;  // Null for an input that was left out.
  const Tensor* value = nullptr;     // Null unless the elements are known too.
  bool is_constant = false;          // The value is the same in every Plan of the Program.
};

// What a Prepare has settled.
struct Prepared {
  Kernel kernel;
  std::vector<TensorInfo> outputs;
  size_t scratch_bytes = 0;
  std::vector<int> in_place_inputs;
  uint64_t absorbed_inputs = 0;  // A bit for each input that the kernel is not given.
  bool aliases_input = false;    // No kernel: output 0 is input 0 under another shape.
  std::optional<Tensor> value;   // No kernel: this is output 0.

  bool Absorbs(size_t input) const { return input < 64 && (absorbed_inputs >> input & 1) != 0; }
};

class PrepareContext {
 public:
  PrepareContext(Runtime& runtime, const Schema& schema, std::vector<Operand> inputs, std::vector<bool> has_output,
                 Precision precision = Precision::kExact);

  // Optional inputs and outputs count whether or not they were left out.
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(has_output_.size()); }
  bool HasInput(int index) const { return index < num_inputs() && inputs_[index].info != nullptr; }
  bool HasOutput(int index) const { return index < num_outputs() && has_output_[index]; }

  // The references last only as long as Prepare: a kernel must capture copies.
  const TensorInfo& Input(int index) const;
  const TensorInfo& Input(int index, TypeSet allowed) const;
  // An input that must have the same element type as input `other`.
  const TensorInfo& InputLike(int index, int other) const;
  // The schema's name for an input, for messages.
  std::string InputName(int index) const;

  // The elements of an input that the schema lists under ReadsValues.
  const Tensor& Value(int index) const;
  // The same, for int32 or int64 of rank 0 or 1. Empty if the input was left out.
  std::vector<int64_t> Ints(int index) const;
  // An input that never changes, and so is worth packing. Otherwise null.
  const Tensor* Constant(int index) const;
  // Says that the kernel has its own form of this constant, and may be given a null pointer for it. So a weight that is
  // only packed need never be in memory as it was stored: see memory/deferred_tensor.h.
  void Absorb(int index) { prepared_.absorbed_inputs |= index < 64 ? uint64_t{1} << index : 0; }

  // Ignored for an output that was left out.
  void SetOutput(int index, DType dtype, Shape shape);
  const TensorInfo& Output(int index) const { return prepared_.outputs[index]; }
  // Return one of these from Prepare when there is nothing to run.
  Kernel AliasInput(Shape shape);
  Kernel SetOutputValue(Tensor value);

  // Says that the kernel is still right if output 0 is in the memory of this input. The planner does so only when the
  // two have the same type and size, and nothing else needs the input.
  void AllowInPlace(int input) { prepared_.in_place_inputs.push_back(input); }

  // Reserves aligned, uninitialised memory for the length of each run. Returns the offset for RunContext::Scratch.
  template <class T>
  size_t ReserveScratch(int64_t count) {
    return ReserveScratchBytes(CheckedMul(count, sizeof(T)));
  }

  // Whether to choose tuned kernels over their plain twins.
  bool tuned() const;
  // Whether this node's products may round their operands. Which of them do must not depend on the size of the batch.
  Precision precision() const { return precision_; }
  // What RunContext::threads will be, for sizing scratch memory per worker.
  int threads() const;
  ConstantCache& cache() const;
  Runtime& runtime() const { return *runtime_; }

  // For the planner, and for operators that wrap others.
  const Operand& operand(int index) const { return inputs_[index]; }
  PrepareContext WithInputs(std::vector<Operand> inputs) const;
  Prepared Finish(Kernel kernel);

 private:
  size_t ReserveScratchBytes(int64_t bytes);

  Runtime* runtime_;
  const Schema* schema_;
  std::vector<Operand> inputs_;
  std::vector<bool> has_output_;
  Precision precision_;
  Prepared prepared_;
};

class OperatorBase {
 public:
  virtual ~OperatorBase() = default;

  // Called before first use. An operator that has subnets compiles them here, and a custom one learns its constants.
  virtual void CompileSubnets(SubnetCompiler& /*compiler*/) {}
};

// An operator on tensors whose output shapes follow from its input shapes, and from the values of the inputs that its
// schema lists under ReadsValues. It outlives its kernels, so they may capture `this`.
class Operator : public OperatorBase {
 public:
  virtual Kernel Prepare(PrepareContext& ctx) const = 0;
};

// An operator that learns its output sizes only by running, or that handles blobs other than tensors. It runs between
// Plans and allocates its own outputs.
class DynamicOperator : public OperatorBase {
 public:
  // An input that was left out is null.
  virtual void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& caller) const = 0;
};

}  // namespace caffe2_lite
