// A stretch of a Program, prepared for given shapes: a flat list of kernels, and an address for each of their operands.
#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// For tensors of the same type and shape. It compares bits.
bool HaveSameElements(const Tensor& a, const Tensor& b);

// Immutable once built, so any number of callers may run it. A caller brings its memory as an array of "bases": the
// host's arena, the device's, then the data of each input, then each buffer.
struct Plan {
  // An offset from one of the bases or, for a constant, a fixed address. The default is a null pointer.
  struct Address {
    int base = -1;
    size_t offset = 0;
    const void* fixed = nullptr;

    void* Resolve(std::span<void* const> bases) const {
      return base < 0 ? const_cast<void*>(fixed) : static_cast<std::byte*>(bases[base]) + offset;
    }
  };

  // A value that exists before the Plan runs. The Plan holds only for this type, shape and device and, if a shape rule
  // read them, these contents.
  struct Input {
    int value;
    TensorInfo info;
    Device* device;
    std::optional<Tensor> contents = {};

    bool Accepts(const Blob& blob) const;
  };

  // What cannot be in an arena: a tensor that outlives the run, or strings.
  struct Buffer {
    TensorInfo info;
    bool on_device;
  };

  // A value that is needed after the Plan has run. It is in an input or a buffer, or was known while preparing.
  struct Output {
    int value;
    TensorInfo info;
    Address address;
    std::optional<Tensor> known;
  };

  struct Step {
    // A copy brings an input of the node from the host to the device, or back.
    enum class Kind : uint8_t { kHost, kDevice, kCopy };

    Kernel kernel;
    const Node* node;
    Kind kind;
    size_t scratch;
    // Its inputs and then its outputs are the Plan's operands from this one on.
    size_t first_operand;
    int num_inputs;
    int num_outputs;
  };

  struct InfoOrder {
    bool operator()(const TensorInfo& a, const TensorInfo& b) const {
      return a.dtype != b.dtype ? a.dtype < b.dtype : a.shape < b.shape;
    }
  };

  Plan() = default;
  Plan(Plan&&) = default;
  Plan& operator=(Plan&&) = default;

  static constexpr int kArenaBase = 0;
  static constexpr int kDeviceArenaBase = 1;
  static int InputBase(size_t index) { return static_cast<int>(2 + index); }
  int BufferBase(size_t index) const { return InputBase(inputs.size() + index); }
  size_t num_bases() const { return BufferBase(buffers.size()); }

  // An input on any other device is read like one on the host.
  bool IsOnDevice(const Input& input) const { return device != nullptr && input.device == device; }

  // Allocates the buffers of a Plan that has no device, and enters them among the bases.
  std::vector<Tensor> AllocateOnHost(std::span<void*> bases) const;
  // An output of a run that had these buffers, and these inputs by their value ids.
  Tensor TensorOf(const Output& output, std::span<const Tensor> allocated, FunctionRef<const Tensor&(int)> input) const;

  // Runs some of its steps. Those on the device are only queued.
  void Run(std::span<const Step> some, std::span<void* const> bases, int threads, DeviceQueue* queue,
           Profile* profile = nullptr, int64_t iteration = 0) const;

  // Throws the error with the step's node and inputs.
  [[noreturn]] void Blame(const Step& step, const Error& error) const;

  int end = 0;  // The position of the first node that it does not cover.
  std::vector<Input> inputs;
  std::vector<Buffer> buffers;
  std::vector<Output> outputs;
  std::vector<Step> steps;
  std::vector<Address> operands;
  std::vector<const TensorInfo*> operand_infos;  // For messages. Null for an operand that was left out.
  size_t arena_bytes = 0;

  Device* device = nullptr;  // Null if the Plan has no use for one.
  size_t device_arena_bytes = 0;
  uintptr_t id = 0;  // No two Plans with a device ever have the same.

  // What the steps point at.
  std::list<Tensor> known;  // Computed, read or uploaded while preparing.
  std::set<TensorInfo, InfoOrder> infos;
};

}  // namespace caffe2_lite
