#include <gflags/gflags.h>

#include <deque>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "caffe2_lite/base/describe.h"
#include "onnx_import/storage/atomic_file.h"
#include "predictor/cli/command.h"
#include "predictor/cli/feeds.h"
#include "predictor/cli/flags.h"
#include "predictor/cli/text.h"
#include "predictor/predictor_access.h"
#include "predictor/tensor_files/elements.h"
#include "predictor/tensor_files/tensor_file.h"

DEFINE_string(fetch, "", "the blobs to compute, which may be any (default: the model's outputs)");
DEFINE_string(out, "", "write DIR/output_0.EXT, DIR/output_1.EXT, ... in fetch order");
DEFINE_string(format, "npy", "the format of those files: npy (the default), pb or json");

namespace caffe2_lite::cli {
namespace {

// Splits a list at its commas, but for those inside the name of a blob.
std::vector<std::string> SplitNames(std::string_view list, const Signature& signature) {
  const std::vector<std::string> pieces = Split(list, ',');
  std::vector<std::string> names;
  for (std::span<const std::string> rest = pieces; !rest.empty();) {
    size_t count = rest.size();
    while (count > 1 && !signature.HasBlob(Join(rest.first(count), ","))) --count;
    names.push_back(Join(rest.first(count), ","));
    rest = rest.subspan(count);
  }
  return names;
}

// No file is replaced until all are written, so a failure leaves no mix of old and new results.
void WriteResults(const std::vector<StoredBlob>& results, TensorFormat format, const Signature& signature,
                  const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  C2L_CHECK(!error, "cannot create the folder ", Quoted(folder.string()), ": ", error.message());

  std::deque<AtomicFile> files;
  std::string report;
  for (const StoredBlob& result : results) {
    const bool needs_pb = !result.blob.is_tensor() && !WasGiven("format");
    const std::filesystem::path path = folder / StrCat("output_", files.size(), '.', needs_pb ? "pb" : FLAGS_format);
    AtomicFile& file = files.emplace_back(path);
    file.Write(EncodeTensorFile(result, needs_pb ? TensorFormat::kPb : format, signature.FindOutput(result.name)));
    file.Finish();
    report += StrCat(result.name, ": ", Describe(result.blob), " -> ", path.string(), '\n');
  }
  for (AtomicFile& file : files) file.Commit();
  std::cout << report;
}

// One line, and for a sequence an indented one for each of its first elements.
std::string Summary(const Blob& blob) {
  constexpr size_t kElementsShown = 6;
  std::string text = Describe(blob);
  if (blob.is_tensor()) text += " = " + Preview(blob.tensor());
  if (blob.kind() == Blob::Kind::kMap)
    text += StrCat(" from ", Preview(blob.map().keys), " to ", Preview(blob.map().values));
  if (blob.kind() != Blob::Kind::kSequence) return text;
  const Blob::Sequence& sequence = blob.sequence();
  for (size_t i = 0; i < sequence.size() && i < kElementsShown; ++i) {
    for (const std::string& line : Split(Summary(sequence[i]), '\n')) text += "\n  " + line;
  }
  return sequence.size() > kElementsShown ? text + "\n  ..." : text;
}

int Run(Operands operands) {
  if (operands.empty()) throw UsageError("a MODEL is needed");
  const auto format = Choose<TensorFormat>(
      "format", FLAGS_format, {{"npy", TensorFormat::kNpy}, {"pb", TensorFormat::kPb}, {"json", TensorFormat::kJson}});
  if (WasGiven("format") && FLAGS_out.empty()) throw UsageError("--format needs --out");

  const Predictor predictor = Predictor::Load(operands[0], EngineOptions());
  const Signature& signature = PredictorAccess::SignatureOf(predictor);
  const std::vector<std::string> fetch =
      FLAGS_fetch.empty() ? predictor.output_names() : SplitNames(FLAGS_fetch, signature);
  const BlobMap outputs = predictor.RunBlobs(ReadFeeds(predictor, operands.subspan(1)), {.fetch = fetch});

  std::vector<StoredBlob> results;
  results.reserve(fetch.size());
  for (const std::string& name : fetch) results.push_back({name, outputs.at(name)});
  if (!FLAGS_out.empty()) {
    WriteResults(results, format, signature, FLAGS_out);
    return kExitSuccess;
  }
  for (const auto& [name, blob] : results) std::cout << name << ": " << Summary(blob) << '\n';
  return kExitSuccess;
}

}  // namespace

Command RunCommand() {
  return {
      .name = "run",
      .synopsis = "MODEL [NAME=FILE | FILE ...]",
      .summary = "Run a model on tensors from files.",
      .details = R"(
Prints each result's name, type, shape and a few of its values, or with --out writes the results to files.

A FILE is .npy, .npz or an ONNX TensorProto (.pb), and must have the type that the model declares. NAME may be an
input, a weight or any other blob. Without NAME=, a .npz file supplies all its arrays by name, a .pb file supplies the
blob that it names, and any other file supplies the model's only input.

Where the model declares a sequence, a map or an optional, a .pb file is a SequenceProto, a MapProto or an
OptionalProto. Such results are written as .pb, unless --format=json.

  c2l run model.onnx image=cat.npy
  c2l run model.onnx inputs.npz --fetch=layer1/relu,logits --out=results
)",
      .flags = WithEngineFlags({{"fetch", "A,B"}, {"out", "DIR"}, {"format", "FORMAT"}}),
      .run = Run,
  };
}

}  // namespace caffe2_lite::cli
