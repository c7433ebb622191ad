#pragma once

#include "caffe2_lite/export.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// ExportOnnx, for nets whose Caffe2 operators have been lowered.
void ExportNets(const NetPair& nets, const std::filesystem::path& path, const ExportOptions& options);

// The same for the model at `from`, whose inputs may also be declared by the files beside it.
void ExportModel(const std::filesystem::path& from, const std::filesystem::path& to, const ExportOptions& options,
                 const Options& loading = {});

}  // namespace caffe2_lite
