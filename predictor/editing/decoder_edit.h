// A language model's net as a Generator runs it.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

struct DecoderEdit {
  // Leaves the logits as the net's one output.
  void ApplyTo(Net& predict) const;

  bool operator==(const DecoderEdit&) const = default;

  std::string logits;
  // Keeps their last row. The rewrite select-early then spares the layers before them the other rows.
  bool selects_last_token = true;
  // A bool input, and the value that every call feeds to it. If the net ends in an If on that, as Optimum's merged
  // decoders do, the branch takes its place, where the rewrites can see the logits and the cache.
  std::optional<std::pair<std::string, bool>> known_flag = {};
};

}  // namespace caffe2_lite
