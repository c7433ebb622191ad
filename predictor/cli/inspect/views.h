// The forms in which "c2l inspect" shows a Report. docs/cli.md describes them.
#pragma once

#include <span>
#include <string>

#include "predictor/cli/inspect/queries.h"

namespace caffe2_lite::cli {

std::string WholeText(const Report& report);
std::string SelectionText(const Report& report, std::span<const ListedOp> ops);
std::string UsesText(const Report& report, std::span<const BlobUses> blobs);

std::string WholeJson(const Report& report);
std::string SelectionJson(const Report& report, std::span<const ListedOp> ops);
std::string UsesJson(const Report& report, std::span<const BlobUses> blobs);

// In Graphviz's language. A weight that none of `ops` writes stands in the box of its reader.
std::string Dot(const Report& report, std::span<const ListedOp> ops);

}  // namespace caffe2_lite::cli
