#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "operators/caffe2/links.h"

namespace caffe2_lite::caffe2 {

// A step net that Caffe2's own helpers would write for one layer. Its operators may come in any order, and in place.
struct CellPattern {
  enum class Kind : uint8_t { kRnn, kLstm, kGru, kGruLinearBeforeReset };

  // The step net must be valid.
  static std::optional<CellPattern> Match(const Links& links);

  Kind kind = Kind::kRnn;
  // Of the products with the hidden state: one, or a GRU's for z, r and n.
  std::vector<std::string> weights;
  std::vector<std::string> biases;
  std::string activation;  // Of an RNN.
  float forget_bias = 0;
  std::string lengths;  // Empty if there are none.
  bool drops_states = false;
};

}  // namespace caffe2_lite::caffe2
