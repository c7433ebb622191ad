// The arguments of QuantizeLinear and DequantizeLinear.
#pragma once

#include <cstdint>
#include <optional>

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

struct LinearQuantizationArgs {
  LinearQuantizationArgs(const Args& args, bool is_quantizing);

  bool quantizes;
  int64_t axis;                    // Along which the scales vary, if there are several.
  int64_t block_size;              // How many positions along it share a scale. With 0, all others share it too.
  std::optional<DType> output;     // Or else the inputs choose.
  std::optional<DType> precision;  // Of QuantizeLinear's division. Or else that of the scale.
  bool saturate = true;
};

}  // namespace caffe2_lite
