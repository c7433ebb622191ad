#pragma once

#include "caffe2_lite/memory/byte_range.h"

namespace caffe2_lite {

class FileSet;
class ZipWriter;

// Adds a serialised ModelProto to `zip` in Caffe2's layout: `__MODEL_PROTO`, and an entry for each tensor. The model's
// external tensors are looked up in `files`, which may be null. All but the tensors is kept byte for byte.
void ArchiveOnnx(const ByteRange& model, FileSet* files, ZipWriter& zip);

}  // namespace caffe2_lite
