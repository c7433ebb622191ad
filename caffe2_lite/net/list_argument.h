// Lists that go by a different name for each element type, such as "keys_strings" and "keys_int64s".
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

// The one of these arguments that is given, as a 1-D tensor. It may be a list or a tensor, and an empty one counts only
// if no other is given. Throws if there are two.
std::optional<Tensor> OptionalListArgument(const Args& args, std::initializer_list<std::string_view> names);

// Also throws if there is none.
Tensor ListArgument(const Args& args, std::initializer_list<std::string_view> names);

template <class T>
Tensor ListTensor(const std::vector<T>& values) {
  return Tensor::FromValues({std::ssize(values)}, values);
}

}  // namespace caffe2_lite
