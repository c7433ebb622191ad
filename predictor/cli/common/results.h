// Which blobs a command computes, and how it hands them over.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/predictor.h"
#include "predictor/cli/common/command.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite::cli {

// Splits a list at its commas, but for those inside the name of a blob.
std::vector<std::string> SplitNames(std::string_view list, FunctionRef<bool(std::string_view)> is_blob);

// What --fetch and --until ask for.
RunOptions GivenRunOptions(const Predictor& predictor);

std::vector<StoredBlob> ToList(Results results);

// Throws UsageError unless --out and --format make sense.
void CheckOutputFlags();

// Prints the blobs, or writes them as --out and --format ask.
void ShowResults(const std::vector<StoredBlob>& results, std::span<const ValueInfo> outputs);

}  // namespace caffe2_lite::cli
