// The blobs that a command line supplies.
#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/predictor.h"
#include "predictor/cli/common/command.h"

namespace caffe2_lite::cli {

// Reads operands of the forms NAME=SOURCE and FILE, and gives each blob the element type that the model takes.
BlobMap ReadFeeds(const Predictor& predictor, Operands operands);

// Adds random data for each input that is needed and that `feeds` lacks, and returns their names.
std::vector<std::string> MakeUpTheRest(const Predictor& predictor, BlobMap& feeds);

// `own`, followed by the flags that those two read.
std::vector<Flag> WithFeedFlags(std::vector<Flag> own);

// From now on "-" is an error, since something else reads it.
void ClaimStandardInput();

}  // namespace caffe2_lite::cli
