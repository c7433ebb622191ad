// That a token does not copy the KV cache.
#include <gtest/gtest.h>

#include "caffe2_lite/stream.h"
#include "tests/predictor/allocation/heap.h"
#include "tests/support/decoders.h"

namespace caffe2_lite {
namespace {

// Planning computes no mask of this length, but it did a few tokens earlier.
constexpr int64_t kLength = 4100;
constexpr size_t kKeyBytes = kLength * 64 * sizeof(float);

// The largest allocation for some more tokens. The Predictor is new, so a copy cannot hide in an arena that it has
// kept.
size_t LargestBlockOfDecoding(const Decoder& decoder, bool optimize) {
  Stream earlier(decoder.Load(), {decoder.carry});
  int64_t length = 0;
  for (; length < kLength - 10; length += 409) earlier.Run(decoder.inputs(length, 409));
  for (; length < kLength; ++length) earlier.Run(decoder.inputs(length, 1));
  Stream stream(decoder.Load({.threads = 1, .optimize = optimize}), {decoder.carry});
  stream.SetState(earlier.state());
  earlier.Reset();

  Heap::OfThisThread().largest_block = 0;
  for (; length < kLength + 5; ++length) stream.Run(decoder.inputs(length, 1));
  return Heap::OfThisThread().largest_block;
}

class KvCache : public testing::TestWithParam<Decoder> {};
INSTANTIATE_TEST_SUITE_P(Each, KvCache, testing::ValuesIn(InPlaceDecoders()), testing::PrintToStringParamName());

TEST_P(KvCache, IsNotCopiedForAToken) {
  EXPECT_LT(LargestBlockOfDecoding(GetParam(), /*optimize=*/true), kKeyBytes / 4);
}

TEST(KvCacheOfThePlainPath, IsCopied) {
  EXPECT_GE(LargestBlockOfDecoding(InPlaceDecoders().front(), /*optimize=*/false), kKeyBytes);
}

}  // namespace
}  // namespace caffe2_lite
