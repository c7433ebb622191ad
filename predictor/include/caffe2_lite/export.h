#pragma once

#include <filesystem>
#include <vector>

#include "caffe2_lite/predictor.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

// In both lists, a name alone takes the type and the shape that the model declares or implies.
struct ExportOptions {
  // Blobs to make inputs of, which may be any. The model's own inputs need to be listed only to declare them, as those
  // of a Caffe2 net mostly must be.
  std::vector<ValueInfo> inputs = {};
  // The blobs to give, by name or glob. Empty means the model's outputs.
  std::vector<ValueInfo> outputs = {};
};

// Writes what leads from the inputs to the outputs as an ONNX file, with the weights as they are now. Above 2 GB they
// go into the file PATH.data.
void ExportOnnx(const Predictor& predictor, const std::filesystem::path& path, const ExportOptions& options = {});

// The same without running or loading anything, so the nets may have custom operators that are not at hand.
void ExportOnnx(const NetDef& init_net, const NetDef& predict_net, const std::filesystem::path& path,
                const ExportOptions& options = {});

// The same for a model in any of the forms that Predictor::Load reads.
void ExportOnnx(const std::filesystem::path& model, const std::filesystem::path& path,
                const ExportOptions& options = {});

// Translates a model, or the bytes of one, into its two nets, and runs neither.
void LoadNets(const std::filesystem::path& model, NetDef& init_net, NetDef& predict_net, const Options& options = {});
void LoadNets(std::span<const std::byte> model, NetDef& init_net, NetDef& predict_net, const Options& options = {});

}  // namespace caffe2_lite
