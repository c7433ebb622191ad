#include "caffe2_lite/execution/plan.h"

#include <algorithm>
#include <cstring>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/profile.h"
#include "caffe2_lite/execution/skip_rows.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/row_kernel.h"

namespace caffe2_lite {

bool HaveSameElements(const Tensor& a, const Tensor& b) {
  if (a.size() == 0) return true;
  if (a.dtype() == DType::kString) return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
  return std::memcmp(a.raw_data(), b.raw_data(), a.nbytes()) == 0;
}

bool Plan::Input::Accepts(const Blob& blob) const {
  if (!blob.is_tensor()) return false;
  const Tensor& tensor = blob.tensor();
  if (tensor.dtype() != info.dtype || tensor.shape() != info.shape || ResidenceOf(tensor).device != device)
    return false;
  return !contents || HaveSameElements(tensor, *contents);
}

std::vector<Tensor> Plan::AllocateOnHost(std::span<void*> bases) const {
  std::vector<Tensor> allocated;
  allocated.reserve(buffers.size());
  for (const auto& [info, _] : buffers) {
    const int base = BufferBase(allocated.size());
    bases[base] = allocated.emplace_back(Tensor::Uninitialized(info.dtype, info.shape)).mutable_raw_data();
  }
  return allocated;
}

Tensor Plan::TensorOf(const Output& output, std::span<const Tensor> allocated,
                      FunctionRef<const Tensor&(int)> input) const {
  if (output.known) return *output.known;
  const int buffer = output.address.base - BufferBase(0);
  const Tensor& whole = buffer >= 0 ? allocated[buffer] : input(inputs[output.address.base - InputBase(0)].value);
  return whole.Reshaped(output.info.shape);
}

void Plan::Run(std::span<const Step> some, std::span<void* const> bases, int threads, DeviceQueue* queue,
               Profile* profile, int64_t iteration) const {
  if (some.empty()) CheckInterrupt();
  const auto run = [&](const Step& step, const Kernel& kernel) {
    CheckInterrupt();
    const int count = step.num_inputs + step.num_outputs;
    SmallBuffer<void*> pointers(count);
    for (int i = 0; i < count; ++i) pointers[i] = operands[step.first_operand + i].Resolve(bases);
    auto* const arena =
        static_cast<std::byte*>(bases[step.kind == Step::Kind::kDevice ? kDeviceArenaBase : kArenaBase]);
    const auto start = profile != nullptr ? Profile::Clock::now() : Profile::Clock::time_point();
    try {
      kernel({pointers.data(), pointers.data() + step.num_inputs, arena + step.scratch, threads, queue, iteration});
    } catch (const DataFault&) {
      throw;  // It is an earlier step's.
    } catch (const Error& error) {
      Blame(step, error);
    }
    if (profile != nullptr) ProfileAccess::Record(*profile, *step.node, start);
  };
  try {
    for (const Step& step : some) run(step, step.kernel);
  } catch (const RowsMissing&) {
    for (const Step& step : some) run(step, KernelForAllRows(step));
  }
}

void Plan::Blame(const Step& step, const Error& error) const {
  if (step.kind == Step::Kind::kCopy) Fail(step.node->origin.location, ": copying an input: ", error);
  std::vector<Operand> described(step.num_inputs);
  for (int i = 0; i < step.num_inputs; ++i) described[i].info = operand_infos[step.first_operand + i];
  FailAt(*step.node, error, described);
}

}  // namespace caffe2_lite
