// What the C interface does when an allocation fails.
#include "caffe2_lite/c_api.h"

#include <mutex>
#include <utility>

#include "tests/predictor/allocation/heap.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

// Makes each kind of handle, and ends with a bad call. Returns the code of the first error. It allocates nothing
// itself.
int32_t UseEverything(const std::string& model) {
  C2lOptions* options = nullptr;
  C2lPredictor* predictor = nullptr;
  C2lInfo* info = nullptr;
  C2lRunOptions* run = nullptr;
  C2lBlob *x = nullptr, *text = nullptr, *map = nullptr, *keys = nullptr, *values = nullptr, *sequence = nullptr;
  C2lResults *results = nullptr, *written = nullptr, *streamed = nullptr, *state = nullptr;
  C2lStream *stream = nullptr, *copy = nullptr;
  const int64_t one = 1;
  const float value = 1;
  float result = 0;
  const char* const name = "y";
  const C2lBuffer buffer = {name, C2L_DTYPE_FLOAT32, &result, sizeof result};
  const C2lCarry carry = {"y", "x"};

  C2lError* error = c2l_options_create(&options);
  if (!error) error = c2l_options_set(options, "threads", "1");
  if (!error) error = c2l_predictor_load_bytes(model.data(), model.size(), options, &predictor);
  if (!error) error = c2l_predictor_describe(predictor, name, &info);
  if (!error) error = c2l_run_options_create(&run);
  if (!error) error = c2l_run_options_set_fetch(run, &name, 1);
  if (!error) error = c2l_tensor_wrap(C2L_DTYPE_FLOAT32, &one, 1, &value, sizeof value, nullptr, nullptr, &x);
  if (!error) error = c2l_tensor_from_strings(&one, 1, &name, nullptr, 1, &text);
  if (!error) error = c2l_map_create(text, x, &map);
  if (!error) error = c2l_map_entries(map, &keys, &values);
  if (!error) error = c2l_sequence_create(&map, 1, &sequence);
  const C2lInput input = {"x", x};
  if (!error) error = c2l_predictor_run(predictor, &input, 1, run, &results);
  if (!error) error = c2l_predictor_run_into(predictor, &input, 1, &buffer, 1, nullptr, &written);
  if (!error) error = c2l_stream_create(predictor, &carry, 1, &stream);
  if (!error) error = c2l_stream_set_state(stream, &input, 1);
  if (!error) error = c2l_stream_run(stream, nullptr, 0, nullptr, &streamed);
  if (!error) error = c2l_stream_state(stream, &state);
  if (!error) error = c2l_stream_copy(stream, &copy);
  if (!error) error = c2l_options_set(options, "threads", "several");

  const int32_t code = c2l_error_code(error);
  c2l_error_free(error);
  c2l_options_free(options);
  c2l_predictor_free(predictor);
  c2l_info_free(info);
  c2l_run_options_free(run);
  for (C2lBlob* blob : {x, text, map, keys, values, sequence}) c2l_blob_free(blob);
  for (C2lResults* handle : {results, written, streamed, state}) c2l_results_free(handle);
  for (C2lStream* handle : {stream, copy}) c2l_stream_free(handle);
  return code;
}

TEST(FailedAllocationInC, IsAnErrorThatLeaksNothing) {
  const std::string model = ParseOnnx(17, "g (float[1] x) => (float[1] y) { y = Neg(x) }").SerializeAsString();
  ASSERT_EQ(UseEverything(model), C2L_ERROR_INVALID_INPUT);
  // The first exception that leaves a call_once makes glibc load its unwinder, for good.
  std::once_flag once;
  EXPECT_THROW(std::call_once(once, [] { throw Error("first"); }), Error);
  Heap& heap = Heap::OfThisThread();
  const int64_t blocks = heap.live_blocks;
  int64_t errors = 0;
  int64_t n = 0;
  for (bool has_failed = true; has_failed && !HasFailure(); ++n) {
    heap.failing_request = heap.requests + n;
    const int32_t code = UseEverything(model);
    has_failed = heap.requests > std::exchange(heap.failing_request, -1);
    errors += code == C2L_ERROR_RESOURCE;
    EXPECT_LE(heap.live_blocks, blocks) << "a leak after allocation " << n << " has failed";
    EXPECT_TRUE(code == C2L_ERROR_RESOURCE || code == C2L_ERROR_INVALID_INPUT) << code << " after allocation " << n;
  }
  EXPECT_GT(errors, n * 9 / 10);
}

}  // namespace
}  // namespace caffe2_lite
