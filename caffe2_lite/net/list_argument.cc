#include "caffe2_lite/net/list_argument.h"

#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

Tensor AsTensor(std::string_view name, const ArgValue& value) {
  if (const auto* ints = std::get_if<std::vector<int64_t>>(&value)) return ListTensor(*ints);
  if (const auto* floats = std::get_if<std::vector<float>>(&value)) return ListTensor(*floats);
  if (const auto* strings = std::get_if<std::vector<std::string>>(&value)) return ListTensor(*strings);
  const auto* tensor = std::get_if<Tensor>(&value);
  C2L_CHECK(tensor != nullptr, "the argument ", Quoted(name), " must be a list or a tensor");
  return tensor->Reshaped({tensor->size()});
}

}  // namespace

std::optional<Tensor> OptionalListArgument(const Args& args, std::initializer_list<std::string_view> names) {
  std::optional<Tensor> found;
  std::string_view found_name;
  for (const std::string_view name : names) {
    const ArgValue* value = args.Find(name);
    if (value == nullptr) continue;
    Tensor list = AsTensor(name, *value);
    if (found && found->size() > 0) {
      C2L_CHECK(list.size() == 0, "the arguments ", Quoted(found_name), " and ", Quoted(name), " exclude each other");
    } else {
      found = std::move(list);
      found_name = name;
    }
  }
  return found;
}

Tensor ListArgument(const Args& args, std::initializer_list<std::string_view> names) {
  std::optional<Tensor> found = OptionalListArgument(args, names);
  C2L_CHECK(found, "the argument ", Join(std::vector<std::string>(names.begin(), names.end()), " or "), " is required");
  return *std::move(found);
}

}  // namespace caffe2_lite
