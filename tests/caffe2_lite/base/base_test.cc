// Tensors, checked sizes, the thread pool, the arena's layout and the constant cache.
#include <algorithm>
#include <array>
#include <atomic>
#include <latch>
#include <thread>

#include "caffe2_lite/base/machine.h"
#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/execution/arena_layout.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/lockstep.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Tensor, CopiesShareMemoryUntilOneIsWritten) {
  const Tensor original = Floats({2}, {1, 2});
  Tensor copy = original;
  EXPECT_EQ(copy.raw_data(), original.raw_data());
  copy.mutable_data<float>()[0] = 7;
  EXPECT_THAT(original.values<float>(), ElementsAre(1, 2));
  EXPECT_THAT(copy.values<float>(), ElementsAre(7, 2));
}

TEST(Tensor, NeverWritesWrappedMemory) {
  const auto memory = std::make_shared<const float>(3);
  Tensor tensor = Tensor::Wrap(DType::kFloat32, {}, memory);
  EXPECT_EQ(tensor.raw_data(), memory.get());
  *tensor.mutable_data<float>() = 4;
  EXPECT_EQ(*memory, 3);
}

TEST(Tensor, StartsAsZerosOrEmptyStrings) {
  EXPECT_THAT(Tensor(DType::kInt64, {2}).values<int64_t>(), ElementsAre(0, 0));
  EXPECT_THAT(Tensor(DType::kString, {2}).values<std::string>(), ElementsAre("", ""));
}

TEST(Tensor, RefusesBadShapesAndTypes) {
  EXPECT_THAT(ErrorOf([] { Tensor(DType::kFloat32, {2, -1}); }), HasSubstr("[2,-1]"));
  EXPECT_THROW(Tensor(DType::kFloat32, {int64_t{1} << 32, int64_t{1} << 32}), Error);
  EXPECT_THROW(Tensor(DType::kFloat32, {int64_t{1} << 50}), Error);
  EXPECT_THROW(Floats({3}, {1, 2}), Error);
  EXPECT_THROW(Floats({2}, {1, 2}).Reshaped({3}), Error);
  EXPECT_THAT(ErrorOf([] { Floats({1}, {1}).data<int64_t>(); }), HasSubstr("float32"));
}

TEST(Shape, BroadcastsAsNumPyDoes) {
  EXPECT_EQ(BroadcastShapes(Shape{3, 1, 0}, Shape{4, 1}), (Shape{3, 4, 0}));
  EXPECT_EQ(BroadcastStrides(Shape{4, 1}, Shape{3, 4, 5}), (Shape{0, 1, 0}));
  EXPECT_THROW(BroadcastShapes(Shape{2}, Shape{3}), Error);
}

TEST(ThreadPool, TakesNoHelperWhileCallersAreOnEveryCpu) {
  const int cpus = AvailableCpus();
  std::latch arrived(cpus);
  std::latch finished(cpus);
  std::atomic<int> tasks_of_helpers = 0;
  const auto call = [&] {
    const CpuClaim claim;
    arrived.arrive_and_wait();
    ParallelFor(cpus, 1000, [&](int64_t, int worker) {
      tasks_of_helpers += worker != 0 ? 1 : 0;
      std::this_thread::yield();
    });
    finished.arrive_and_wait();
  };
  std::vector<std::jthread> callers(cpus);
  for (std::jthread& caller : callers) caller = std::jthread(call);
  callers.clear();
  EXPECT_EQ(tasks_of_helpers, 0);
}

TEST(ThreadPool, RunsEachTaskOnceUnderNestedAndConcurrentCalls) {
  std::vector<std::atomic<int>> runs(3 * 7 * 11);
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&runs, caller] {
      for (int round = 0; round < 50; ++round) {
        ParallelFor(3, 7, [&](int64_t outer, int worker) {
          EXPECT_LT(worker, 3);
          ParallelFor(2, 11, [&](int64_t inner, int) { ++runs[(caller * 7 + outer) * 11 + inner]; });
        });
      }
    });
  }
  callers.clear();
  for (const std::atomic<int>& count : runs) EXPECT_EQ(count, 50);
}

TEST(ThreadPool, PassesOnAnErrorAndStillWorks) {
  EXPECT_EQ(ErrorOf([] { ParallelFor(4, 100, [](int64_t task, int) { C2L_CHECK(task != 77, "task ", task); }); }),
            "task 77");
  std::atomic<int64_t> covered = 0;
  ParallelForRanges(4, 1001, 10, [&](int64_t begin, int64_t end) {
    EXPECT_EQ(begin % 10, 0);
    covered += end - begin;
  });
  EXPECT_EQ(covered, 1001);
}

// More parts than there are CPUs, and two callers, so that some parts' threads come late or never.
TEST(ThreadPool, EachStepSeesAllOfTheStepBefore) {
  const auto count_in_steps = [] {
    constexpr int kParts = 5;
    std::array<std::array<int64_t, kParts>, 2> counts = {};
    ParallelSteps(100, kParts, [&](int64_t step, int part) {
      counts[(step + 1) % 2][part] = std::ranges::min(counts[step % 2]) + 1;
    });
    EXPECT_THAT(counts[0], testing::Each(100));
  };
  const std::jthread other(count_in_steps);
  count_in_steps();
}

TEST(ArenaLayout, NeverOverlapsLiveBlocks) {
  for (int round = 0; round < 20; ++round) {
    std::vector<Lifetime> blocks;
    for (int i = 0; i < 60; ++i) {
      const auto first = static_cast<int>(RandomInt(0, 30));
      blocks.push_back({static_cast<size_t>(RandomInt(0, 1000)), first, first + static_cast<int>(RandomInt(0, 8))});
    }
    const ArenaLayout layout = LayOutArena(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) {
      EXPECT_EQ(layout.offsets[i] % kAlignment, 0);
      EXPECT_LE(layout.offsets[i] + blocks[i].bytes, layout.bytes);
      for (size_t j = 0; j < i; ++j) {
        const bool in_time = blocks[i].first <= blocks[j].last && blocks[j].first <= blocks[i].last;
        const bool in_memory = std::max(layout.offsets[i], layout.offsets[j]) <
                               std::min(layout.offsets[i] + blocks[i].bytes, layout.offsets[j] + blocks[j].bytes);
        ASSERT_FALSE(in_time && in_memory) << i << " and " << j;
      }
    }
  }
}

TEST(ArenaLayout, AChainNeedsTwoBlocks) {
  std::vector<Lifetime> chain;
  chain.reserve(100);
  for (int i = 0; i < 100; ++i) chain.push_back({1024, i, i + 1});
  EXPECT_EQ(LayOutArena(chain).bytes, 2048);
}

TEST(NameTable, NumbersNamesAsItGrows) {
  NameSet names = {""};
  NameMap<int> values;
  EXPECT_EQ(values.Find(""), nullptr);
  const int& first = values["first"];
  for (int i = 1; i <= 1000; ++i) {
    EXPECT_EQ(names.Add(StrCat(i)), std::pair(i, true));
    values[StrCat(i)] = -i;
  }
  for (int i = 1; i <= 1000; ++i) {
    EXPECT_EQ(names.Add(StrCat(i)), std::pair(i, false));
    EXPECT_EQ(values.Add(StrCat(i), 0).first, -i);
    EXPECT_FALSE(names.Contains(StrCat(i, " ")));
  }
  EXPECT_EQ(names.Find(""), 0);
  EXPECT_EQ(values.Find("first"), &first);
}

TEST(ConstantCache, SharesAResultWhileItIsUsed) {
  ConstantCache cache;
  const Tensor source = Floats({2}, {1, 2});
  const Tensor twin = source.Clone();
  int made = 0;
  const auto make = [&] { return ++made; };
  auto first = cache.Get<int>({&source}, "a", make);
  EXPECT_EQ(cache.Get<int>({&source}, "a", make), first);
  EXPECT_EQ(*cache.Get<int>({&source}, "b", make), 2);
  EXPECT_EQ(*cache.Get<int>({&twin}, "a", make), 3);
  first.reset();
  EXPECT_EQ(*cache.Get<int>({&source}, "a", make), 4);
}

}  // namespace
}  // namespace caffe2_lite
