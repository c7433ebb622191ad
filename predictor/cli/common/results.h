// Which blobs a command computes, and how it hands them over.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "predictor/calls/model.h"
#include "predictor/cli/common/command.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite::cli {

// Splits a list at its commas, but for those inside the name of a blob.
std::vector<std::string> SplitNames(std::string_view list, const Signature& signature);

// What --fetch and --until ask for.
RunOptions GivenRunOptions(const Model& model);

std::vector<StoredBlob> ToList(Results results);

// Throws UsageError unless --out and --format make sense.
void CheckOutputFlags();

// Prints the blobs, or writes them as --out and --format ask.
void ShowResults(const std::vector<StoredBlob>& results, const Signature& signature);

}  // namespace caffe2_lite::cli
