// What Python cannot see: the C++ interface, and how much a Generator computes, compiles and copies.
#include "caffe2_lite/generator.h"

#include <atomic>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/execution/planner.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/memory/growing_tensor.h"
#include "predictor/generation/language_model.h"
#include "predictor/predictor_access.h"
#include "tests/support/onnx_models.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using Tokens = std::vector<int64_t>;

// The next token is the mean of all so far, rounded: attention with equal scores averages the values, and the head
// gives the token t the logit 2 * t * mean - t * t.
Predictor Averaging(const Options& options = {}) {
  const std::string bytes = ParseOnnx(23, R"(
    g (int64[1, S] input_ids, float[1, 1, P, 1] past_k, float[1, 1, P, 1] past_v) =>
        (float[1, S, 8] logits, float[1, 1, T, 1] present_k, float[1, 1, T, 1] present_v)
        <int64[1] last = {-1}, float zero = {0}, float[1, 8] head = {0, 2, 4, 6, 8, 10, 12, 14},
         float[8] bias = {0, -1, -4, -9, -16, -25, -36, -49}> {
      numbers = Cast<to = 1>(input_ids)
      v = Unsqueeze(numbers, last)
      k = Mul(v, zero)
      mean, present_k, present_v = Attention<is_causal = 1, q_num_heads = 1, kv_num_heads = 1>(k, k, v, , past_k, past_v)
      products = MatMul(mean, head)
      logits = Add(products, bias)
    })")
                                .SerializeAsString();
  return Predictor::LoadFromBuffer(std::as_bytes(std::span(bytes)), options);
}

Tokens All(Generation generation) {
  Tokens tokens;
  for (const int64_t token : generation) tokens.push_back(token);
  return tokens;
}

TEST(Generator, IsALazyRange) {
  static_assert(std::ranges::input_range<Generation>);
  Conversation conversation = Generator(Averaging()).NewConversation();
  Generation generation = conversation.Generate({7, 0, 2}, {.max_tokens = 5});
  Generation::Iterator token = generation.begin();
  EXPECT_EQ(conversation.size(), 3);
  EXPECT_EQ(*token, 3);
  ++token;
  EXPECT_THAT(conversation.tokens(), ElementsAre(7, 0, 2, 3));
  EXPECT_THAT(All(generation), ElementsAre(3, 3, 3, 3));
  EXPECT_EQ(generation.Next(), std::nullopt);
}

TEST(Generator, AConversationIsAValue) {
  const Generator generator(Averaging());
  Conversation first = generator.NewConversation();
  EXPECT_THAT(All(first.Generate({1, 1}, {.max_tokens = 2})), ElementsAre(1, 1));
  Conversation second = generator.NewConversation();
  second = first;
  second.Rewind(1);
  EXPECT_THAT(All(second.Generate({7, 7}, {.max_tokens = 9, .stop_tokens = {5}})), ElementsAre(5));
  EXPECT_THAT(All(first.Generate({7}, {.max_tokens = 1})), ElementsAre(2));
}

TEST(Generator, CanBeCancelledAndResumed) {
  std::atomic<bool> cancel = true;
  Generation generation = Generator(Averaging()).Generate({6, 2}, {.max_tokens = 1, .cancel = &cancel});
  EXPECT_THROW(generation.Next(), Interrupted);
  cancel = false;
  EXPECT_EQ(generation.Next(), 4);
}

TEST(Generator, AnotherOneNeedsNoNewPlan) {
  const Predictor predictor = Averaging();
  const auto generate = [&] { return All(Generator(predictor).Generate({6, 2}, {.max_tokens = 70})); };
  EXPECT_EQ(generate(), Tokens(70, 4));
  const int64_t plans = PlansMade();
  generate();
  EXPECT_EQ(PlansMade(), plans);
}

TEST(Generator, ThePromptGoesStraightIntoTheGrowingCache) {
  const std::shared_ptr<const Model> model = PredictorAccess::ModelOf(Averaging());
  BlobMap cache;
  LanguageModel(*model, {}).Step(*model, Tokens{6, 2, 4}, 0, cache, {});
  const Tensor& values = cache.at("past_v").tensor();
  EXPECT_NE(ReaderOf(values), nullptr);
  EXPECT_THAT(values, TensorEq(Floats({1, 1, 3, 1}, {6, 2, 4})));
}

TEST(Shorten, AGrowingTensorGoesOnInItsBuffer) {
  const Tensor dense = Floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(Shorten(dense, 1, 2), TensorEq(Floats({2, 2}, {1, 2, 4, 5})));

  const auto grown = [](const Tensor& past, int64_t length) {
    return Grow(std::vector<Growth>{{&past, 1, length, DType::kFloat32}}).front();
  };
  GrownTensor whole = grown(dense, 4);
  const auto grows_in_place = [&, buffer = whole.buffer](const Tensor& tensor) {
    return IdentityOf(grown(tensor, 3).buffer) == IdentityOf(buffer);
  };
  const Tensor shorter = Shorten(whole.tensor, 1, 2);
  Shorten(whole.tensor, 1, 2);  // Dropping one of the same length must not give up the other's claim.
  EXPECT_THAT(shorter, TensorEq(Floats({2, 2}, {1, 2, 4, 5})));
  EXPECT_FALSE(grows_in_place(shorter));
  whole.tensor = {};
  EXPECT_TRUE(grows_in_place(shorter));
}

}  // namespace
}  // namespace caffe2_lite
