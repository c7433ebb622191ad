// The views that lead to a value, and the nodes that let a kernel read through them. See operators/cpu/tuned/views.h.
#pragma once

#include <optional>
#include <vector>

#include "caffe2_lite/graph/graph.h"
#include "operators/cpu/tuned/views.h"

namespace caffe2_lite {

// Whether the first output is the first input under another shape.
bool IsReshape(const Node& node);

// Whether it is not fetched, and all its readers but one take only its shape.
bool HasOneReaderOfElements(const Value& value);

class ViewChain {
 public:
  // What a kernel reads in place of the chain's last value.
  struct Operand {
    Value* source;
    Value* layout;
  };

  // Follows `last` back as far as it can. With `scalings`, also through products with one number.
  ViewChain(Value& last, bool scalings);

  // The views that would copy elements.
  size_t copies() const { return steps_.size(); }
  bool transposes() const;
  // What the first view or reshape reads.
  Value& root() const { return *root_; }
  // The layout of the last value, given that of the root. Preparing it throws if it fails.
  Value& LayoutFrom(Value& root_layout, Graph& graph, const Node& reader, int strided_axes) const;

  // The rest needs at least one view that would copy elements.
  Value& source() const { return *steps_.back().input; }

  // `strided_axes` is the number of axes, from the last, for which the reader needs a stride. By default it is all.
  Operand Read(Graph& graph, const Node& reader, std::optional<int> strided_axes = {}) const;
  // The last value again, for which nothing runs if the views turn out to cancel.
  Value& Collapse(Graph& graph, const Node& reader) const;

 private:
  struct Step {
    ViewKind kind;
    Value* input;
    Value* output;
  };

  static std::optional<Step> StepTo(Value& output, bool scalings);
  static NodeSpec LayoutSpec(const Step& step);
  Value& InsertLayouts(Graph& graph, const Node& reader, std::optional<int> strided_axes,
                       Value* root_layout = nullptr) const;

  Value* last_;
  Value* root_;
  std::vector<Step> steps_;  // From the last to the first.
};

}  // namespace caffe2_lite
