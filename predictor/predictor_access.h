#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/execution/profile.h"
#include "caffe2_lite/execution/program.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/predictor.h"
#include "predictor/signature.h"

namespace caffe2_lite {

// What the CLI, the Python package and the tests need from a Predictor, and users do not.
struct PredictorAccess {
  static Predictor FromNets(NetPair nets, const Options& options, Device::Use use = Device::Use::kRunning);

  static const NetPair& NetsOf(const Predictor& predictor);
  static const Signature& SignatureOf(const Predictor& predictor);

  // Predictor::RunBlobs without the maps. It returns the blobs in the order of the fetched names.
  static std::vector<Blob> Run(const Predictor& predictor, std::span<const NamedBlob> inputs,
                               const RunOptions& options);

  // Runs, and adds the time of each operator to `profile`.
  static void RunProfiled(const Predictor& predictor, const BlobMap& inputs, const RunOptions& options,
                          Profile& profile);

  // The Program that runs when just the inputs without a default are fed, and the outputs are fetched.
  static const Program& MainProgramOf(const Predictor& predictor);
};

}  // namespace caffe2_lite
