// ONNX to the two nets.
#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/base/memory.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

class FileSet;

// Imports a serialised ModelProto. Its external tensors are looked up in `files`. The weights share the memory of
// `model` and of those files wherever they are aligned.
//
// With `problems`, a node that cannot be translated is no error. It is described there, and stays as it is written, in
// its own domain. Such nets are for reading only.
NetPair ImportOnnx(const SharedBytes& model, FileSet* files = nullptr, std::vector<std::string>* problems = nullptr);

}  // namespace caffe2_lite
