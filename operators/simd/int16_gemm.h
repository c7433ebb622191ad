// The inner loop of the integer product.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// The columns of a panel, on every instruction set.
constexpr int64_t kInt16Panel = 32;

// c[rows, cols] = a[rows, 2 * pairs] * panel, wrapping to int32. The panel is laid out as [pairs, kInt16Panel, 2]: each
// column holds two of its rows side by side, which is how processors multiply them.
struct PanelProduct {
  const int16_t* a;
  int64_t a_stride;
  const int16_t* panel;
  int32_t* c;
  int64_t c_stride;
  int64_t rows;
  int64_t cols;
  int64_t pairs;
};

void MultiplyPanel(const PanelProduct& product);
void MultiplyPanelPlainly(const PanelProduct& product);

}  // namespace caffe2_lite::simd
