#include <gflags/gflags.h>

#include "predictor/cli/common/command.h"
#include "predictor/cli/common/dimensions.h"
#include "predictor/cli/common/feeds.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/common/results.h"
#include "predictor/tensor_files/named_blobs.h"

DEFINE_bool(random, false, "make up the inputs that are not given");
DEFINE_bool(finite, false, "fail with the first operator that makes a NaN or an infinity");

namespace caffe2_lite::cli {
namespace {

int Run(Operands operands) {
  if (operands.empty()) throw UsageError("a MODEL is needed");
  CheckOutputFlags();
  GivenDimensions();

  const Predictor predictor = Predictor::Load(operands[0], EngineOptions());
  BlobMap feeds = ReadFeeds(predictor, operands.subspan(1));
  if (FLAGS_random) MakeUpTheRest(predictor, feeds);
  const RunOptions options = GivenRunOptions(predictor);
  Results results = predictor.Call(ToNamedBlobs(feeds), options);
  if (FLAGS_finite) predictor.CheckFinite(feeds, results, options);
  ShowResults(ToList(std::move(results)), predictor.outputs());
  return kExitSuccess;
}

}  // namespace

Command RunCommand() {
  return {
      .name = "run",
      .synopsis = "MODEL [NAME=SOURCE | FILE ...]",
      .summary = "Run a model, or part of it, on tensors from files.",
      .details = R"(
Prints each result's name, type, shape and a few of its values, or with --out writes the results to files.

NAME may be an input, a weight or any other blob. A SOURCE is a file, "-" for standard input, a literal such as
[[1,2],[3,4]], or "random". A file is .npy, .npz, an ONNX TensorProto (.pb), JSON or CSV. Without NAME=, it supplies the
blobs that it names, or else the model's only input. float64 becomes float32, and integers any type that holds them.

Where the model declares a sequence, a map or an optional, a .pb file is a SequenceProto, a MapProto or an
OptionalProto. Such results are written as .pb, unless --format=json.

  c2l run model.onnx image=cat.npy
  c2l run model.onnx inputs.npz --fetch='layer1/*,logits' --out=results
  c2l run model.onnx --random --until=-2
)",
      .flags = WithEngineFlags(WithFeedFlags(
          {{"fetch", "A,B"}, {"until", "OPERATOR"}, {"out", "DIR"}, {"format", "FORMAT"}, {"finite"}, {"random"}})),
      .run = Run,
  };
}

}  // namespace caffe2_lite::cli
