// ONNX to the two nets.
#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/base/memory.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

class FileSet;

struct ImportOptions {
  FileSet* files = nullptr;   // Where external tensors are looked up.
  bool newer_opsets = false;  // As in Options.
  // If given, a node that cannot be translated is no error. It is described here, and stays as it is written, in its
  // own domain. Such nets are for reading only.
  std::vector<std::string>* problems = nullptr;
};

// Imports a serialised ModelProto. The weights share the memory of `model` and of its files wherever they are aligned.
NetPair ImportOnnx(const SharedBytes& model, const ImportOptions& options = {});

}  // namespace caffe2_lite
