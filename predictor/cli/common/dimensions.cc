#include "predictor/cli/common/dimensions.h"

#include <gflags/gflags.h>

#include <charconv>

#include "predictor/cli/common/command.h"
#include "predictor/cli/common/text.h"

DEFINE_string(dims, "", "the sizes of named free dimensions, where no input gives them");

namespace caffe2_lite::cli {

DimensionSizes GivenDimensions() {
  DimensionSizes sizes;
  if (FLAGS_dims.empty()) return sizes;
  for (const std::string& item : Split(FLAGS_dims, ',')) {
    const size_t equals = item.rfind('=');
    const char* const end = item.data() + item.size();
    int64_t size = -1;
    if (equals == std::string::npos || equals == 0 || std::from_chars(&item[equals + 1], end, size).ptr != end ||
        size < 0) {
      throw UsageError("--dims holds ", Quoted(item), " but each item must have the form NAME=SIZE");
    }
    sizes[item.substr(0, equals)] = size;
  }
  return sizes;
}

}  // namespace caffe2_lite::cli
