// What is known about a blob before it is computed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// A size, or an element of a list of sizes: a number, a number times some symbols, or unknown. A symbol stands for a
// free dimension, such as the batch, and so is never negative. Arithmetic that leaves these forms gives an unknown.
class Dim {
 public:
  using Symbol = uint32_t;  // Never 0.

  Dim() = default;
  Dim(int64_t size) : factor_(size), is_known_(true) {}  // NOLINT(google-explicit-constructor): a number is a Dim.
  static Dim Of(Symbol symbol);

  bool is_known() const { return is_known_; }
  bool is_symbolic() const { return symbols_[0] != 0; }
  // If it is a number.
  std::optional<int64_t> size() const { return is_known_ && !is_symbolic() ? std::optional(factor_) : std::nullopt; }
  // If it is a symbol and no more.
  std::optional<Symbol> symbol() const;
  // Whether the two are certain to be equal.
  bool Is(const Dim& other) const;
  // Its value where symbol s has the size `sizes[s]`. It must be known.
  int64_t Evaluate(std::span<const int64_t> sizes) const;

  // The smaller of the two, as where a table of positions is cut to the length of a sequence.
  Dim AtMost(int64_t limit) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  // Numbers are divided toward zero. Symbols must leave no remainder.
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim BroadcastDim(const Dim& a, const Dim& b);

 private:
  bool is_product() const { return is_known_ && limit_ == 0; }
  // The same symbols, times another number.
  Dim Times(int64_t factor, bool overflowed) const;

  int64_t factor_ = 0;
  int64_t limit_ = 0;                   // Or none.
  std::array<Symbol, 4> symbols_ = {};  // In falling order, and then zeros.
  bool is_known_ = false;
};

using Dims = std::vector<Dim>;

// No rank beyond this is inferred, and no longer list is followed. It keeps an analysis linear.
constexpr int kMaxInferredLength = 64;

Dims DimsOf(const Shape& shape);
// If all are numbers.
std::optional<Shape> SizesIn(std::span<const Dim> dims);
Dim ProductOf(std::span<const Dim> dims);
// The size that two broadcast to, if they do.
Dim BroadcastDim(const Dim& a, const Dim& b);
Dims BroadcastDims(Dims a, Dims b);
// The better known of two descriptions of one size.
Dim Either(const Dim& a, const Dim& b);

// It holds if the operators before the blob succeed.
struct Fact {
  static Fact Of(DType dtype, const Shape& shape);
  // What holds for a blob that is one of the two.
  static Fact Common(const Fact& a, const Fact& b);

  // Nothing if the rank is not known.
  std::optional<Dims> shape() const;
  void SetShape(Dims shape);
  // Unknown if the rank is. Throws if there is no such axis.
  Dim dim(int64_t axis) const;
  // The size along an axis, if it is a number and the blob has this rank.
  std::optional<int64_t> SizeAlong(int axis, int of_rank) const {
    return rank == of_rank ? dim(axis).size() : std::nullopt;
  }
  // Whether `axis` is certain to be the last.
  bool IsLastAxis(int64_t axis) const { return axis == -1 || (rank && axis == *rank - 1); }
  // The number of elements.
  Dim count() const;

  DType dtype = DType::kUndefined;  // Only a tensor has a type or a rank.
  std::optional<int> rank = {};
  Dims dims = {};                        // One for each axis, or none.
  Dims elements = {};                    // Of a short list of integers or bools, such as a shape. All, or none.
  DType held_dtype = DType::kUndefined;  // Of the tensors in a sequence.
};

}  // namespace caffe2_lite
