#pragma once

#include <vector>

#include "caffe2_lite/predictor.h"

namespace caffe2_lite {

// The names are views of the map's keys.
template <class Map>
std::vector<NamedBlob> ToNamedBlobs(const Map& map) {
  std::vector<NamedBlob> blobs;
  blobs.reserve(map.size());
  for (const auto& [name, value] : map) blobs.push_back({name, value});
  return blobs;
}

}  // namespace caffe2_lite
