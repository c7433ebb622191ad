// What the commands that read or edit nets, and the tests, need from a Predictor and a Stream, and users do not.
#pragma once

#include <memory>
#include <span>

#include "caffe2_lite/predictor.h"
#include "caffe2_lite/stream.h"
#include "predictor/calls/model.h"
#include "predictor/model_files/saved_workspace.h"

namespace caffe2_lite {

struct PredictorAccess {
  // It calls `read` with the limits in force and the plug-ins loaded.
  static Predictor Load(FunctionRef<NetPair()> read, const Options& options, Device::Use use = Device::Use::kRunning);
  static Predictor FromNets(NetPair nets, const Options& options, Device::Use use = Device::Use::kRunning);

  // With the weights as they are now.
  static std::shared_ptr<const Model> ModelOf(const Predictor& predictor);
  static const Signature& SignatureOf(const Predictor& predictor) { return ModelOf(predictor)->signature(); }
};

struct StreamAccess {
  static const StreamOptions& OptionsOf(const Stream& stream);
  static const StreamWiring& WiringOf(const Stream& stream);

  // Stream::Save and Stream::Restore without the file.
  static SavedStream Saved(const Stream& stream);
  static void Resume(Stream& stream, SavedStream saved);

  // Stream::RunBlobs without the maps. With `only_tensors`, Stream::Run.
  static Results Run(Stream& stream, std::span<const NamedBlob> inputs, const RunOptions& options,
                     bool only_tensors = false);
};

}  // namespace caffe2_lite
