#pragma once

#include <cstdint>
#include <string>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/plugin_abi.h"

namespace caffe2_lite::plugins {

// Adds all the operators that `add_operators` defines, or throws and adds none. `source` names their origin in errors.
void RegisterOperators(std::string source, uint32_t abi_version, FunctionRef<void(C2lCall*)> add_operators);

}  // namespace caffe2_lite::plugins
