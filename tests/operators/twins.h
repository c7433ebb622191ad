// Compares the tuned path with its plain twin.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/support/run.h"

namespace caffe2_lite {

// Random, and scaled so that sums of `depth` products stay near 1.
Tensor Weights(Shape shape, int64_t depth);

struct TwinCase {
  std::vector<Op> ops;
  TensorMap feeds;
  TensorMap constants = {};
  std::vector<std::string> outputs = {"y"};
  double tolerance = 2e-5;
  std::string rewrite = {};  // The name of one that must apply, or must not in a near miss.
  bool is_near_miss = false;
};

// The same case, as one that the fast path is meant to decline.
TwinCase NearMiss(TwinCase twins);

// On every instruction set, the tuned results must be near the plain ones, and have the same bits on three threads as
// on one. Returns the types of the tuned nodes.
//
// It also fails if it would only compare the plain path with itself, unless the case is a near miss. So several
// operators must be rewritten, and a single one must be rewritten or get a tuned kernel.
std::vector<std::string> ExpectTwinsAgree(const TwinCase& twins);

// Whether the instruction set that is in force rounds anything under Precision::kFast.
bool HasInt16();

// The 2-norm of the difference over that of `expected`, both float32, among the elements that are finite there. It is
// infinite unless all the others are the same.
double RelativeError(const Tensor& actual, const Tensor& expected);

// The same comparison for Precision::kFast, with and without the dot instruction, where `tolerance` bounds the
// RelativeError. The results must differ from those of Precision::kExact, unless the case is a near miss or there is no
// int16: then they must have the same bits.
void ExpectFastTwinsAgree(const TwinCase& twins);

// Calls `body` with the processor's dot-product instruction, VNNI or SDOT, if it has one, and again without.
void WithAndWithoutDot(const std::function<void()>& body);

// A build for one instruction set has no dispatch by which to see that a kernel calls one.
bool CanSeeVectorFunctions();

}  // namespace caffe2_lite
