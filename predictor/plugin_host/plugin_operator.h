#pragma once

#include <string>

#include "caffe2_lite/operator/schema.h"
#include "caffe2_lite/plugin_abi.h"

namespace caffe2_lite::plugins {

// The schema, of this type, whose operators call the definition's callbacks.
Schema SchemaFor(const C2lOperator& definition, const std::string& type);

}  // namespace caffe2_lite::plugins
