// ONNX to the two nets.
#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/error.h"
#include "caffe2_lite/memory/byte_range.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

class FileSet;

struct ImportOptions {
  FileSet* files = nullptr;   // Where external tensors are looked up.
  bool newer_opsets = false;  // As in Options.
  // If given, a node that cannot be translated is no error. It is described here, and stays as it is written, in its
  // own domain. Such nets are for reading only.
  std::vector<Error>* problems = nullptr;
};

// Imports a serialised ModelProto. Its large weights stay in `model` and its files: see WeightFromBytes.
NetPair ImportOnnx(const ByteRange& model, const ImportOptions& options = {});

}  // namespace caffe2_lite
