#include "caffe2_lite/execution/plan.h"

#include <algorithm>
#include <cstring>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/profile.h"

namespace caffe2_lite {

bool Plan::Input::Accepts(const Blob& blob) const {
  if (!blob.is_tensor()) return false;
  const Tensor& tensor = blob.tensor();
  if (tensor.dtype() != info.dtype || tensor.shape() != info.shape) return false;
  if (!contents || tensor.size() == 0) return true;
  if (info.dtype == DType::kString) {
    return std::ranges::equal(tensor.values<std::string>(), contents->values<std::string>());
  }
  return std::memcmp(tensor.raw_data(), contents->raw_data(), tensor.nbytes()) == 0;
}

void Plan::Run(std::span<void* const> bases, int threads, Stream& stream, Profile* profile, int64_t iteration) const {
  auto* const arena = static_cast<std::byte*>(bases[kArenaBase]);
  for (const Step& step : steps) {
    const int count = step.num_inputs + step.num_outputs;
    SmallBuffer<void*> pointers(count);
    for (int i = 0; i < count; ++i) pointers[i] = operands[step.first_operand + i].Resolve(bases);
    const auto start = profile != nullptr ? Profile::Clock::now() : Profile::Clock::time_point();
    try {
      step.kernel(
          {pointers.data(), pointers.data() + step.num_inputs, arena + step.scratch, threads, &stream, iteration});
    } catch (const Error& error) {
      std::vector<Operand> described(step.num_inputs);
      for (int i = 0; i < step.num_inputs; ++i) described[i].info = operand_infos[step.first_operand + i];
      FailAt(*step.node, error.what(), described);
    }
    if (profile != nullptr) {
      stream.Synchronize();
      profile->Record(*step.node, start);
    }
  }
}

}  // namespace caffe2_lite
