// Models on disk, in any of their forms.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/error.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/options.h"

namespace caffe2_lite {

// Calls `read` until no file has changed under it. An error that blames nothing else is the model's.
void ReadingModel(FunctionRef<void()> read);

// See Predictor::Load. A file's kind is told by its content. Of the options, these read `map_weights` and
// `newer_opsets`. Large weights stay in their files until DetachFromFiles.
NetPair LoadModel(const std::filesystem::path& path, const Options& options = {});
NetPair LoadModel(const SharedBytes& bytes, const Options& options = {});
// Copies the bytes, since weights are views of what they were read from.
NetPair LoadModel(std::span<const std::byte> bytes, const Options& options = {});

// Reads those weights of the net into memory that have not been packed: see stored_weight.h.
void DetachFromFiles(const Net& net);

// A model to read and not to run, so it may have operators that are not supported.
struct ReadModel {
  NetPair nets;
  std::vector<Error> problems;
  std::vector<std::filesystem::path> files;  // Those that hold the graph or the nets, or else the archive.
};
ReadModel LoadModelToRead(const std::filesystem::path& path, const Options& options = {});

void SaveArchive(const NetPair& nets, const std::filesystem::path& path);

enum class ModelFormat : uint8_t {
  kNets,      // A folder with init_net.pb and predict_net.pb.
  kTextNets,  // A folder with init_net.pbtxt and predict_net.pbtxt.
  kZip,       // An archive whose tensors are stored entries, aligned so that they can be mapped.
};

// Writes the model at `from` in another form. What is at `to` is replaced only once the new form is complete.
void ConvertModel(const std::filesystem::path& from, const std::filesystem::path& to, ModelFormat format,
                  const Options& options = {});

}  // namespace caffe2_lite
