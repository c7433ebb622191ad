#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// An equation such as "bij,bjk->bik" or "...ii".
class EinsumEquation {
 public:
  // A label is a number that stands for a letter, or for one of the axes under the ellipsis.
  using Labels = std::vector<int>;

  // The label of every axis.
  struct Binding {
    std::vector<Labels> inputs;
    Labels output;
    Shape sizes;  // By label. An axis of size 1 stretches to its label's size.
  };

  // Throws if the text is malformed.
  explicit EinsumEquation(std::string text);

  // Throws unless the shapes fit the equation and each other.
  Binding Bind(const std::vector<Shape>& shapes) const;

 private:
  // Subscripts are letters, with one '.' for the ellipsis.
  std::string ParseSubscripts(std::string_view text) const;
  std::string ImplicitOutput() const;

  std::string text_;
  std::vector<std::string> inputs_;
  std::string output_;
};

}  // namespace caffe2_lite
