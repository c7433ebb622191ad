#include "caffe2_lite/operator/operator.h"

#include <utility>

#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/operator/runtime.h"
#include "caffe2_lite/operator/schema.h"

namespace caffe2_lite {

PrepareContext::PrepareContext(Runtime& runtime, const Schema& schema, std::vector<Operand> inputs,
                               std::vector<bool> has_output, Precision precision)
    : runtime_(&runtime),
      schema_(&schema),
      inputs_(std::move(inputs)),
      has_output_(std::move(has_output)),
      precision_(precision) {
  prepared_.outputs.resize(has_output_.size());
}

const TensorInfo& PrepareContext::Input(int index) const {
  C2L_CHECK(HasInput(index), "the input ", InputName(index), " is required");
  return *inputs_[index].info;
}

const TensorInfo& PrepareContext::Input(int index, TypeSet allowed) const {
  const TensorInfo& info = Input(index);
  C2L_CHECK(allowed.Contains(info.dtype), ErrorCode::kUnsupported, InputName(index), " is ", info.dtype,
            " but must be ", allowed.ToString());
  return info;
}

const TensorInfo& PrepareContext::InputLike(int index, int other) const {
  const TensorInfo& info = Input(index);
  C2L_CHECK(info.dtype == Input(other).dtype, InputName(index), " is ", info.dtype, " but must be ", Input(other).dtype,
            " like ", InputName(other));
  return info;
}

std::string PrepareContext::InputName(int index) const { return schema_->InputName(index); }

const Tensor& PrepareContext::Value(int index) const {
  Input(index);
  C2L_CHECK(schema_->ReadsValueOf(index), "the schema does not list ", InputName(index), " under ReadsValues");
  return *inputs_[index].value;
}

std::vector<int64_t> PrepareContext::Ints(int index) const {
  if (!HasInput(index)) return {};
  const TensorInfo& info = Input(index, IndexTypes::kSet);
  C2L_CHECK(info.rank() <= 1, InputName(index), " has shape ", info.shape, " but must be a list");
  return ToInt64s(Value(index));
}

const Tensor* PrepareContext::Constant(int index) const {
  return HasInput(index) && inputs_[index].is_constant ? inputs_[index].value : nullptr;
}

void PrepareContext::SetOutput(int index, DType dtype, Shape shape) {
  if (!HasOutput(index)) return;
  CheckRank(shape);
  ByteSize(dtype, shape);
  prepared_.outputs[index] = {dtype, std::move(shape)};
}

Kernel PrepareContext::AliasInput(Shape shape) {
  C2L_CHECK(NumElements(shape) == Input(0).size(), "cannot view ", Input(0).shape, " as ", shape);
  SetOutput(0, Input(0).dtype, std::move(shape));
  prepared_.aliases_input = true;
  return {};
}

Kernel PrepareContext::SetOutputValue(Tensor value) {
  SetOutput(0, value.dtype(), value.shape());
  prepared_.value = std::move(value);
  return {};
}

size_t PrepareContext::ReserveScratchBytes(int64_t bytes) {
  const size_t offset = prepared_.scratch_bytes;
  C2L_CHECK(bytes >= 0 && static_cast<size_t>(bytes) + offset <= MemoryLimit(), ErrorCode::kResource, bytes,
            " bytes of working memory exceed the memory limit of ", MemoryLimit());
  prepared_.scratch_bytes += RoundUp(bytes, kAlignment);
  return offset;
}

bool PrepareContext::tuned() const { return runtime_->optimize; }

int PrepareContext::threads() const { return runtime_->threads; }

ConstantCache& PrepareContext::cache() const { return runtime_->cache; }

PrepareContext PrepareContext::WithInputs(std::vector<Operand> inputs) const {
  return {*runtime_, *schema_, std::move(inputs), has_output_, precision_};
}

Prepared PrepareContext::Finish(Kernel kernel) {
  const bool has_kernel = !prepared_.aliases_input && !prepared_.value;
  bool all_empty = true;
  for (int i = 0; i < num_outputs(); ++i) {
    if (!HasOutput(i)) continue;
    C2L_CHECK(Output(i).dtype != DType::kUndefined && (has_kernel || i == 0), ErrorCode::kUnsupported, "output ", i,
              " is not supported");
    all_empty &= Output(i).size() == 0;
  }
  if (!all_empty) prepared_.kernel = std::move(kernel);
  return std::move(prepared_);
}

}  // namespace caffe2_lite
