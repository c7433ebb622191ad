// The arguments and the shape rule that the plain and the channels-last pools share.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "operators/nn/window.h"

namespace caffe2_lite {

struct PoolType {
  std::string_view name;
  bool is_max;
  bool is_global;
};

constexpr PoolType kPoolTypes[] = {{"MaxPool", true, false},
                                   {"AveragePool", false, false},
                                   {"GlobalMaxPool", true, true},
                                   {"GlobalAveragePool", false, true}};

class SizeContext;

class PoolArgs {
 public:
  PoolArgs(const Args& args, PoolType type);

  bool is_max() const { return is_max_; }
  bool counts_padding() const { return counts_padding_; }
  // Whether MaxPool's indices count the first spatial axis fastest.
  bool column_major() const { return column_major_; }

  bool is_global() const { return !window_; }
  bool ceil_mode() const { return ceil_mode_; }

  void Sizes(SizeContext& ctx, Layout layout) const;
  Window Slide(ShapeView input) const;

  // What an average divides the sum at one row-major output position by.
  double Divisor(const Window& window, int64_t output) const;

 private:
  std::optional<WindowArgs> window_;  // Absent for a global pool.
  bool is_max_;
  bool ceil_mode_ = false;
  bool counts_padding_ = false;
  bool column_major_ = false;
};

}  // namespace caffe2_lite
