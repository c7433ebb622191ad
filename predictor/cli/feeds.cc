#include "predictor/cli/feeds.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "predictor/predictor_access.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite::cli {
namespace {

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// The position of the "=" that ends a name. Names and paths may hold one too, so the model and the disk decide.
std::optional<size_t> FindSeparator(const std::string& operand, const Signature& signature) {
  std::optional<size_t> guess;  // The reading that makes the best error message.
  for (size_t at = operand.find('='); at != std::string::npos; at = operand.find('=', at + 1)) {
    const bool is_blob = signature.HasBlob(operand.substr(0, at));
    if (is_blob && Exists(operand.substr(at + 1))) return at;
    if (is_blob || !guess) guess = at;
  }
  return Exists(operand) ? std::nullopt : guess;
}

StoredBlob ReadAs(const std::string& name, const std::string& path, const Signature& signature) {
  if (name.empty() || path.empty()) throw UsageError(Quoted(StrCat(name, '=', path)), " must have the form NAME=FILE");
  const std::vector<StoredBlob> blobs = ReadTensorFile(path, signature.FindInput(name));
  const auto found = blobs.size() == 1 ? blobs.begin() : std::ranges::find(blobs, name, &StoredBlob::name);
  C2L_CHECK(found != blobs.end(), path, " holds ", blobs.size(), " arrays, and none is named ", Quoted(name));
  return {name, found->blob};
}

std::vector<StoredBlob> ReadBare(const std::string& path, const Signature& signature) {
  std::vector<std::string> inputs = signature.RequiredInputs();
  const ValueInfo* declared =
      inputs.size() == 1 ? signature.FindInput(inputs[0]) : FindDeclarationOf(path, signature.inputs());
  std::vector<StoredBlob> blobs = ReadTensorFile(path, declared);
  if (blobs.size() == 1 && !signature.HasBlob(blobs[0].name)) {
    if (inputs.size() != 1) {
      std::ranges::transform(inputs, inputs.begin(), Quoted);
      Fail(path, " does not name an input, so write NAME=", path, "; the model needs ",
           inputs.empty() ? "none" : Join(inputs, ", "));
    }
    blobs[0].name = inputs[0];
  }
  return blobs;
}

}  // namespace

BlobMap ReadFeeds(const Predictor& predictor, Operands operands) {
  const Signature& signature = PredictorAccess::SignatureOf(predictor);
  BlobMap feeds;
  for (const std::string& operand : operands) {
    const std::optional<size_t> at = FindSeparator(operand, signature);
    for (const auto& [name, blob] : at ? std::vector{ReadAs(operand.substr(0, *at), operand.substr(*at + 1), signature)}
                                       : ReadBare(operand, signature)) {
      C2L_CHECK(feeds.emplace(name, blob).second, Quoted(name), " is given twice, the second time by ", operand);
    }
  }
  return feeds;
}

}  // namespace caffe2_lite::cli
