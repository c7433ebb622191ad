#pragma once

#include <string>

#include "caffe2_lite/base/name_table.h"

namespace caffe2_lite {

struct OnnxGraph;

// Makes blob names that differ from each other, and from every name in a graph and its subgraphs.
class NameGenerator {
 public:
  explicit NameGenerator(const OnnxGraph& graph) { Reserve(graph); }

  // `stem` if that is free, and otherwise `stem` with a number.
  std::string New(const std::string& stem);

 private:
  void Reserve(const OnnxGraph& graph);

  // Every name that is taken, with the last number that was tried after it.
  NameMap<int> taken_;
};

}  // namespace caffe2_lite
