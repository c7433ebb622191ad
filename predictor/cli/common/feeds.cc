#include "predictor/cli/common/feeds.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <sstream>
#include <utility>

#include "caffe2_lite/files/mapped_file.h"
#include "predictor/cli/common/dimensions.h"
#include "predictor/tensor_files/conversion.h"
#include "predictor/tensor_files/made_up_input.h"
#include "predictor/tensor_files/tensor_file.h"
#include "predictor/tensor_files/text.h"

DEFINE_uint32(seed, 0, "the seed of random inputs (default: 0)");

namespace caffe2_lite::cli {
namespace {

constexpr std::string_view kStandardInput = "-";
constexpr std::string_view kRandom = "random";

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool IsLiteral(const std::string& source) {
  return source.find_first_of("[{") == 0 || IsNumberText(source.substr(0, source.find_first_of(",; ")));
}

bool IsSource(const std::string& source) {
  return source == kStandardInput || source == kRandom || IsLiteral(source) || Exists(source);
}

SharedBytes ReadToEnd(std::istream& stream) {
  std::ostringstream bytes;
  bytes << stream.rdbuf();
  return CopyBytes(bytes.view());
}

// A file that exists is never taken for a literal.
SharedBytes BytesOf(const std::string& source) {
  if (source == kStandardInput) {
    ClaimStandardInput();
    return ReadToEnd(std::cin);
  }
  if (!Exists(source) && IsLiteral(source)) return CopyBytes(source);
  if (std::error_code ignored; !std::filesystem::is_fifo(source, ignored)) return LoadFile(source);
  std::ifstream pipe(source, std::ios::binary);
  if (!pipe) FailOnFile("open", source);
  return ReadToEnd(pipe);
}

Tensor MadeUp(const ValueInfo& input, const DimensionSizes& sizes, uint32_t seed) try {
  return MakeUpInput(input, sizes, seed);
} catch (const Error& error) {
  Fail(error, error.code() == ErrorCode::kInvalidInput ? "; give it as NAME=FILE" : "");
}

// Those asked for, and then those that the feeds imply, which must agree with them.
DimensionSizes SizesFor(const Predictor& predictor, const BlobMap& feeds) {
  DimensionSizes sizes = GivenDimensions();
  CheckNames(sizes, predictor.inputs());
  const DimensionSizes asked = sizes;
  for (const ValueInfo& input : predictor.inputs()) {
    if (!feeds.contains(input.name)) continue;
    DimensionSizes fed;
    AddSizes(input, feeds.at(input.name), fed);
    for (const auto& [symbol, size] : fed) {
      C2L_CHECK(!asked.contains(symbol) || asked.at(symbol) == size, "--dims sets ", symbol, " to ", asked.at(symbol),
                " but ", Quoted(input.name), " has ", size);
    }
    sizes.merge(fed);
  }
  return sizes;
}

class Reader {
 public:
  explicit Reader(const Predictor& predictor) : predictor_(predictor), sizes_(SizesFor(predictor, {})) {}

  BlobMap Read(Operands operands) {
    std::vector<std::string> random;
    for (const std::string& operand : operands) {
      const std::optional<size_t> at = FindSeparator(operand);
      if (!at) {
        for (StoredBlob& stored : ReadBare(operand)) Add(stored.name, std::move(stored.blob), operand);
        continue;
      }
      const std::string name = operand.substr(0, *at);
      const std::string source = operand.substr(*at + 1);
      if (name.empty() || source.empty()) throw UsageError(Quoted(operand), " must have the form NAME=SOURCE");
      if (source == kRandom && !Exists(source)) {
        random.push_back(name);
      } else {
        Add(name, ReadAs(name, source), operand);
      }
    }
    const DimensionSizes sizes = SizesFor(predictor_, feeds_);
    for (const std::string& name : random) Add(name, MadeUp(Expected(name), sizes, FLAGS_seed), name + "=random");
    return std::move(feeds_);
  }

 private:
  // The position of the "=" that ends a name. Names and paths may hold one too, so the model and the disk decide.
  std::optional<size_t> FindSeparator(const std::string& operand) const {
    std::optional<size_t> guess;  // The reading that makes the best error message.
    for (size_t at = operand.find('='); at != std::string::npos; at = operand.find('=', at + 1)) {
      const bool is_blob = predictor_.has_blob(operand.substr(0, at));
      if (is_blob && IsSource(operand.substr(at + 1))) return at;
      if (is_blob || !guess) guess = at;
    }
    return Exists(operand) || operand.starts_with('{') ? std::nullopt : guess;
  }

  // With the sizes that --dims gives.
  ValueInfo Expected(const std::string& name) const {
    if (!predictor_.has_blob(name))
      FailOnUnknownBlob(name, "feed", predictor_.inputs(), predictor_.outputs(), predictor_.blob_names());
    ValueInfo info = predictor_.blob_info(name);
    for (Dimension& dimension : info.shape ? std::span(*info.shape) : std::span<Dimension>()) {
      if (!dimension.size && sizes_.contains(dimension.symbol)) dimension.size = sizes_.at(dimension.symbol);
    }
    return info;
  }

  static std::vector<StoredBlob> Decode(const std::string& source, const SharedBytes& bytes, const Wanted& wanted) try {
    return DecodeTensorFile(bytes, wanted);
  } catch (const Error& error) {
    Fail("cannot read ", source == kStandardInput ? "standard input" : Quoted(source), ": ", error);
  }

  Blob ReadAs(const std::string& name, const std::string& source) const {
    const ValueInfo expected = Expected(name);
    const auto named = [&](const std::string& key) { return key == name ? std::optional(expected) : std::nullopt; };
    const std::vector<StoredBlob> blobs = Decode(source, BytesOf(source), {expected, named});
    const auto found = blobs.size() == 1 ? blobs.begin() : std::ranges::find(blobs, name, &StoredBlob::name);
    C2L_CHECK(found != blobs.end(), source, " holds ", blobs.size(), " arrays, and none is named ", Quoted(name));
    C2L_CHECK(std::ranges::count(blobs, name, &StoredBlob::name) < 2, source, " holds ", Quoted(name),
              " more than once");
    return found->blob;
  }

  std::vector<StoredBlob> ReadBare(const std::string& source) const {
    std::vector<std::string> inputs = RequiredNames(predictor_.inputs());
    const SharedBytes bytes = BytesOf(source);
    Wanted wanted = {.named = [&](const std::string& name) {
      return predictor_.has_blob(name) ? std::optional(Expected(name)) : std::nullopt;
    }};
    if (inputs.size() == 1) {
      wanted.unnamed = Expected(inputs[0]);
    } else if (const ValueInfo* declared = FindDeclarationOf(bytes, predictor_.inputs())) {
      wanted.unnamed = *declared;
    } else {
      for (const std::string& name : inputs) wanted.columns.push_back(Expected(name));
    }
    std::vector<StoredBlob> blobs = Decode(source, bytes, wanted);
    // Feeding an output would give it straight back, as if the model had computed it.
    const auto is_output = [&](const std::string& name) {
      return FindIn(predictor_.outputs(), name) != nullptr && predictor_.find_input(name) == nullptr;
    };
    for (const StoredBlob& stored : blobs) {
      C2L_CHECK(blobs.size() == 1 || !stored.name.empty(), source, " holds ", blobs.size(),
                " tensors, and not all have names");
      C2L_CHECK(blobs.size() == 1 || !is_output(stored.name), source, " also holds the output ", Quoted(stored.name),
                "; take what is to be fed from it by NAME=", source);
    }
    if (blobs.size() == 1 && (!predictor_.has_blob(blobs[0].name) || is_output(blobs[0].name))) {
      if (inputs.size() != 1) {
        std::ranges::transform(inputs, inputs.begin(), Quoted);
        Fail(source, " does not name an input, so write NAME=", source, "; the model needs ",
             inputs.empty() ? "none" : Join(inputs, ", "));
      }
      blobs[0].name = inputs[0];
    }
    return blobs;
  }

  void Add(const std::string& name, Blob blob, const std::string& operand) {
    ConvertFeed(Expected(name), blob);
    C2L_CHECK(feeds_.emplace(name, std::move(blob)).second, Quoted(name), " is given twice, the second time by ",
              operand);
  }

  const Predictor& predictor_;
  DimensionSizes sizes_;
  BlobMap feeds_;
};

}  // namespace

BlobMap ReadFeeds(const Predictor& predictor, Operands operands) { return Reader(predictor).Read(operands); }

std::vector<std::string> MakeUpTheRest(const Predictor& predictor, BlobMap& feeds) {
  const DimensionSizes sizes = SizesFor(predictor, feeds);
  std::vector<std::string> names;
  for (const ValueInfo& input : predictor.inputs()) {
    if (input.has_default || input.is_optional || feeds.contains(input.name)) continue;
    feeds.emplace(names.emplace_back(input.name), MadeUp(input, sizes, FLAGS_seed));
  }
  return names;
}

std::vector<Flag> WithFeedFlags(std::vector<Flag> own) {
  own.insert(own.end(), {{"dims", "NAME=SIZE,..."}, {"seed", "N"}});
  return own;
}

void ClaimStandardInput() {
  static bool is_claimed = false;
  C2L_CHECK(!std::exchange(is_claimed, true), "standard input has been read already, so it cannot supply this too");
}

}  // namespace caffe2_lite::cli
