// The operators that keep a KV cache in the buffer of a growing tensor. See operators/rewrites/state_in_place.h.
//
// The dense tensors that the net speaks of stay in the Graph, for their shapes and their checks, as views do. Beside
// each stands a layout, which says where its elements lie in the buffer. A Prepare throws if shapes defeat a layout.
#pragma once

#include <cstdint>

namespace caffe2_lite {

// The inputs that CachedAttention has after Attention's own.
enum CachedAttentionInput : uint8_t { kKeyBuffer = 7, kValueBuffer, kKeyLayout, kValueLayout, kCachedAttentionInputs };

}  // namespace caffe2_lite
