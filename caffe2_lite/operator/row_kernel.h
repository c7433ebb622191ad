// Kernels that can leave out the rows that nothing reads, such as those of padding. See execution/skip_rows.h.
//
// A tensor counts as so many rows of equal size, whatever its shape. In a transformer a row is a token.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>

#include "caffe2_lite/device/kernel.h"

namespace caffe2_lite {

struct Node;

// Why a row is needed: the results read it, or it is only a key to a row that is needed.
enum class RowNeed : uint8_t { kNone, kKey, kResult };

// The rows that have at least some need.
class RowSet {
 public:
  struct Range {
    int64_t begin;
    int64_t end;
  };

  RowSet(std::span<const RowNeed> needs, RowNeed least) : needs_(needs), least_(least) {}

  // The rows of the tensor, in the set or not.
  int64_t rows() const { return std::ssize(needs_); }
  bool Has(int64_t row) const { return needs_[row] >= least_; }
  bool HasAll() const { return RunEnd(0) == rows() && Has(0); }

  // The rows of one sample, counted from its first.
  RowSet OfSample(int64_t sample, int64_t length) const { return {needs_.subspan(sample * length, length), least_}; }
  // From its first row to its last, with any gaps.
  Range Hull() const;
  // The next row that is in the set if this one is not, and the other way round.
  int64_t RunEnd(int64_t row) const;

 private:
  std::span<const RowNeed> needs_;
  RowNeed least_;
};

// Gives a number that no element of a tensor exceeds in magnitude, whatever the feeds. Its first call may be slow.
using ElementBound = std::function<float()>;

// What a kernel throws if a row that was left out may count after all. The Plan then runs again, on every row.
class RowsMissing : public std::exception {};

// The base of the three kinds below.
class RowKernel {
 public:
  virtual ~RowKernel() = default;

  virtual void Run(const RunContext& run) const = 0;
};

// What Prepare returns for one, and the way back, which gives null for any other kernel.
Kernel AsKernel(std::shared_ptr<const RowKernel> kernel);
std::shared_ptr<const RowKernel> RowKernelOf(const Kernel& kernel);

// Computes each row of its result from the same row of some inputs, and from the whole of the others.
class LayerKernel : public RowKernel {
 public:
  // Whether that holds if the tensors count as so many rows.
  virtual bool WorksBy(int64_t rows) const = 0;
  virtual bool ReadsByRow(int input) const = 0;
  // Of its result. It is empty if none is known.
  virtual ElementBound Bound(const Node& /*node*/) const { return {}; }

  // It neither reads nor writes the other rows.
  virtual void RunRows(const RunContext& run, const RowSet& rows) const = 0;
};

// Computes each row of its result from the same row of the queries, and from some rows of the same sample among the
// keys and the values. The mask says which.
class AttentionKernel : public RowKernel {
 public:
  enum Input : uint8_t { kQuery, kKey, kValue, kMask };

  // As a LayerKernel's. The keys and the values are read by row only if there is a mask.
  virtual bool WorksBy(int64_t rows) const = 0;
  virtual bool ReadsByRow(int input, int64_t rows) const = 0;
  virtual int64_t sample_rows() const = 0;

  // Adds the keys that the needed rows seem to see, and those that they see in turn. It reads only the mask. If the
  // keys are `bounded`, a mask need not be near the lowest float to hide one. `scratch` has a byte for each row.
  virtual void AddKeys(const void* mask, bool bounded, std::span<RowNeed> needs, std::span<uint8_t> scratch) const = 0;

  // It may read and write the gaps in each sample's hull. Unless `keys` is null only those keys have been computed, and
  // it throws RowsMissing unless the others are certain to have no weight. `bound` is that of the keys.
  virtual void RunRows(const RunContext& run, const RowSet& queries, const RowSet* keys,
                       const ElementBound& bound) const = 0;
};

// Passes on its first input, some rows of which are about to be multiplied by zero. Its second input tells which.
class FilterKernel : public RowKernel {
 public:
  enum Input : uint8_t { kData, kFlags };

  virtual int64_t rows() const = 0;
  // Adds the other rows, as results.
  virtual void AddResults(const void* flags, std::span<RowNeed> needs) const = 0;
};

}  // namespace caffe2_lite
