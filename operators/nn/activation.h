// Activations as operators and as arguments.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/net/args.h"
#include "operators/cpu/simd/activation.h"

namespace caffe2_lite {

std::vector<std::string_view> ActivationTypes();

// What an operator of this type computes, if it is an activation that its arguments describe in full.
std::optional<Activation> ActivationOf(std::string_view type, const Args& args);

// The activation whose operator type is in the string argument `role`. Its parameters are in the arguments
// `<role>_alpha` and `<role>_beta`, and default as that operator's do.
struct NamedActivation {
  NamedActivation(const Args& of, const std::string& role, std::string_view fallback);

  std::string type;
  Args args;  // As an operator of that type takes them.
  Activation function;
};

}  // namespace caffe2_lite
