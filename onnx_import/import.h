// ONNX to the two nets.
#pragma once

#include "caffe2_lite/base/memory.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

class FileSet;

// Imports a serialised ModelProto. Its external tensors are looked up in `files`. The weights share the memory of
// `model` and of those files wherever they are aligned.
NetPair ImportOnnx(const SharedBytes& model, FileSet* files = nullptr);

}  // namespace caffe2_lite
