// One layer of a decoder with a KV cache, in each way that exporters write it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "caffe2_lite/predictor.h"

namespace caffe2_lite {

// A token adds 64 numbers to the keys, and as many to the values. The result is "y". An input "pick" of 9 makes the
// last operator fail.
struct Decoder {
  Predictor Load(const Options& options = {}) const;

  std::string name;
  std::string graph;
  std::map<std::string, std::string> carry;
  // The inputs for `count` tokens after `length` others.
  std::function<TensorMap(int64_t length, int64_t count)> inputs;
  double tolerance = 1e-5;
};

void PrintTo(const Decoder& decoder, std::ostream* out);

// Those whose cache a Stream updates in place, and some that look alike but where that would be wrong or of no use.
std::vector<Decoder> InPlaceDecoders();
std::vector<Decoder> NearMissDecoders();

}  // namespace caffe2_lite
