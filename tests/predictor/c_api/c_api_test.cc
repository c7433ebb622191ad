// The C interface, as a C++ program calls it. Expected values are worked out from the small models' definitions.
#include "caffe2_lite/c_api.h"

#include <array>
#include <cmath>
#include <memory>
#include <thread>

#include "caffe2_lite/plugin_abi.h"  // The two headers share no name.
#include "tests/support/onnx_files.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;
using testing::StrEq;

struct Free {
  void operator()(C2lError* handle) const { c2l_error_free(handle); }
  void operator()(C2lBlob* handle) const { c2l_blob_free(handle); }
  void operator()(C2lOptions* handle) const { c2l_options_free(handle); }
  void operator()(C2lPredictor* handle) const { c2l_predictor_free(handle); }
  void operator()(C2lInfo* handle) const { c2l_info_free(handle); }
  void operator()(C2lRunOptions* handle) const { c2l_run_options_free(handle); }
  void operator()(C2lResults* handle) const { c2l_results_free(handle); }
  void operator()(C2lStream* handle) const { c2l_stream_free(handle); }
};

// An owned handle, which stands for itself as an argument.
template <class T>
struct Owned : std::unique_ptr<T, Free> {
  using std::unique_ptr<T, Free>::unique_ptr;
  operator T*() const { return this->get(); }  // NOLINT(google-explicit-constructor)
};

// The code and the message.
std::pair<int, std::string> Take(C2lError* returned) {
  const Owned<C2lError> error(returned);
  return {c2l_error_code(error), error ? c2l_error_message(error) : ""};
}

void Ok(C2lError* error) {
  if (error != nullptr) throw std::logic_error(Take(error).second);
}

#define EXPECT_FAILS(call, code, text) EXPECT_THAT(Take(call), Pair(C2L_ERROR_##code, HasSubstr(text)))
#define EXPECT_REFUSED(call, text) EXPECT_FAILS(call, INVALID_INPUT, text)

// The result of a function whose last argument is `out`.
template <class T, class Function, class... Arguments>
Owned<T> Make(Function function, const Arguments&... arguments) {
  T* made = nullptr;
  Ok(function(arguments..., &made));
  return Owned<T>(made);
}

using Settings = std::vector<std::pair<const char*, const char*>>;
using Inputs = std::vector<C2lInput>;

C2lError* TryLoad(const onnx::ModelProto& model, const Settings& settings, C2lPredictor** out) {
  const auto options = Make<C2lOptions>(c2l_options_create);
  for (const auto& [name, value] : settings) Ok(c2l_options_set(options, name, value));
  const std::string bytes = model.SerializeAsString();
  return c2l_predictor_load_bytes(bytes.data(), bytes.size(), options, out);
}

onnx::ModelProto Parse(const std::string& graph) {
  onnx::ModelProto model = ParseOnnx(17, graph);
  onnx::OperatorSetIdProto& ml = *model.add_opset_import();
  ml.set_domain("ai.onnx.ml");
  ml.set_version(3);
  return model;
}

Owned<C2lPredictor> Load(const std::string& graph, const Settings& settings = {}) {
  return Make<C2lPredictor>(TryLoad, Parse(graph), settings);
}

template <class T = float>
Owned<C2lBlob> Numbers(const Shape& shape, const std::vector<T>& values) {
  return Make<C2lBlob>(c2l_tensor_from_data, static_cast<int32_t>(DTypeOf<T>()), shape.data(), shape.size(),
                       values.data(), values.size() * sizeof(T));
}

Owned<C2lBlob> Wrap(int32_t dtype, const Shape& shape, const void* data, size_t bytes) {
  return Make<C2lBlob>(c2l_tensor_wrap, dtype, shape.data(), shape.size(), data, bytes, nullptr, nullptr);
}

template <class T = float>
const T* DataOf(const C2lBlob* tensor) {
  const void* data = nullptr;
  Ok(c2l_tensor_data(tensor, static_cast<int32_t>(DTypeOf<T>()), &data));
  return static_cast<const T*>(data);
}

template <class T = float>
std::vector<T> ValuesOf(const C2lBlob* tensor) {
  const T* const first = DataOf<T>(tensor);
  return std::vector<T>(first, first + c2l_tensor_size(tensor));
}

Shape SizesOf(const C2lBlob* tensor) {
  return {c2l_tensor_shape(tensor), c2l_tensor_shape(tensor) + c2l_tensor_rank(tensor)};
}

std::vector<std::string> StringsOf(const C2lBlob* tensor) {
  std::vector<std::string> strings;
  for (size_t i = 0; i < c2l_tensor_size(tensor); ++i) {
    const char* text = nullptr;
    size_t size = 0;
    Ok(c2l_tensor_string(tensor, i, &text, &size));
    strings.emplace_back(text, size);
  }
  return strings;
}

const C2lBlob* ElementOf(const C2lBlob* sequence, size_t position) {
  const C2lBlob* element = nullptr;
  Ok(c2l_sequence_element(sequence, position, &element));
  return element;
}

std::vector<std::string> NamesIn(const C2lResults* results) {
  std::vector<std::string> names(c2l_results_count(results));
  for (size_t i = 0; i < names.size(); ++i) names[i] = c2l_results_name(results, i);
  return names;
}

Owned<C2lRunOptions> Fetching(const std::vector<const char*>& names) {
  auto options = Make<C2lRunOptions>(c2l_run_options_create);
  Ok(c2l_run_options_set_fetch(options, names.data(), names.size()));
  return options;
}

Owned<C2lResults> Call(const C2lPredictor* predictor, const Inputs& inputs, const C2lRunOptions* options = nullptr) {
  return Make<C2lResults>(c2l_predictor_run, predictor, inputs.data(), inputs.size(), options);
}

// The error of a call, which must then have no results.
C2lError* TryCall(const C2lPredictor* predictor, const Inputs& inputs, const C2lRunOptions* options = nullptr) {
  C2lResults* results = nullptr;
  C2lError* const error = c2l_predictor_run(predictor, inputs.data(), inputs.size(), options, &results);
  EXPECT_NE(error == nullptr, Owned<C2lResults>(results) == nullptr);
  return error;
}

constexpr const char* kLayer = R"(g (float[N, 2] x) => (float[N, 2] y, float[N, 2] minus) <float[2] b = {1, -10}> {
  inner_sum = Add(x, b)
  inner_relu = Relu(inner_sum)
  y = Add(inner_relu, inner_relu)
  minus = Neg(x)
})";

// It negates x, n times. With kForever that would take years.
constexpr const char* kLoop = R"(g (float[1] x, int64 n) => (float[1] y) {
  y = Loop(n, , x) <body = b (int64 i, bool go, float[1] v) => (bool on, float[1] next) {
    on = Identity(go)
    next = Neg(v)
  }>
})";
constexpr int64_t kForever = int64_t{1} << 60;

TEST(CTypes, HaveTheNumbersOfOnnx) {
  EXPECT_EQ(c2l_api_version(), C2L_API_VERSION);
  EXPECT_THAT(c2l_version(), testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
  EXPECT_THAT(c2l_dtype_name(onnx::TensorProto::BFLOAT16), StrEq("bfloat16"));
  EXPECT_EQ(c2l_dtype_size(onnx::TensorProto::COMPLEX128), 16);
  EXPECT_EQ(c2l_dtype_size(onnx::TensorProto::STRING), 0);
  for (const int32_t none : {-1, 0, 200, 257}) {
    EXPECT_THAT(c2l_dtype_name(none), StrEq("undefined"));
    EXPECT_EQ(c2l_dtype_size(none), 0);
  }
}

TEST(CLoad, TakesAPathAndTellsWhoseFaultAFailureIs) {
  const ScratchFolder folder;
  const auto path = folder.Write("model.onnx", Parse(kLayer).SerializeAsString());
  EXPECT_EQ(c2l_predictor_output_count(Make<C2lPredictor>(c2l_predictor_load, path.c_str(), nullptr)), 2);

  C2lPredictor* predictor = nullptr;
  EXPECT_FAILS(c2l_predictor_load((folder / "gone.onnx").c_str(), nullptr, &predictor), INVALID_MODEL, "gone.onnx");
  EXPECT_FAILS(c2l_predictor_load_bytes("junk", 4, nullptr, &predictor), INVALID_MODEL, "");
  EXPECT_FAILS(c2l_predictor_load_bytes(nullptr, 0, nullptr, &predictor), INVALID_MODEL, "");
  EXPECT_FAILS(TryLoad(Parse("g (float x) => (float y) { y = local.Odd(x) }"), {}, &predictor), UNSUPPORTED, "Odd");
  EXPECT_REFUSED(c2l_predictor_load_bytes("junk", -1, nullptr, &predictor), "data is negative");
}

TEST(COptions, ReachTheEngine) {
  const auto x = Numbers({1, 2}, {1, 2});
  const auto load = [](const Settings& settings, const onnx::ModelProto& model = Parse(kLayer)) {
    C2lPredictor* predictor = nullptr;
    C2lError* const error = TryLoad(model, settings, &predictor);
    c2l_predictor_free(predictor);
    return error;
  };
  Ok(load({{"optimize", "false"},
           {"tf32", "1"},
           {"map_weights", "true"},
           {"limits.function_bytes", "100000"},
           {"limits.inflated_bytes", "17179869184"},
           {"limits.time", "inf"}}));
  EXPECT_REFUSED(load({{"device", "abacus"}}), "abacus");
  EXPECT_REFUSED(load({{"threads", "1000"}}), "threads is 1000");
  EXPECT_REFUSED(load({{"limits.nesting", "1000"}}), "nesting is 1000");
  EXPECT_REFUSED(load({{"limits.rank", "0"}}), "rank is 0");
  EXPECT_REFUSED(load({{"precision", "fast"}, {"keep_exact", "absent"}, {"keep_exact", "y"}}), "absent");
  EXPECT_THAT(Take(load({{"plugins", "libabsent.so"}})).second, HasSubstr("libabsent.so"));
  EXPECT_FAILS(load({}, ParseOnnx(999, kLayer)), UNSUPPORTED, "999");
  Ok(load({{"newer_opsets", "true"}}, ParseOnnx(999, kLayer)));
  EXPECT_REFUSED(TryCall(Load(kLayer, {{"only_inputs", "true"}}), {{"x", x}, {"inner_sum", x}}), "inner_sum");
  EXPECT_FAILS(
      TryCall(Load(kLayer, {{"limits.memory", "65536"}}), {{"x", Numbers({20000, 2}, std::vector<float>(40000))}}),
      RESOURCE, "65536");
  EXPECT_FAILS(TryCall(Load(kLoop, {{"limits.time", "0.5"}}),
                       {{"x", Numbers({1}, {1})}, {"n", Numbers<int64_t>({}, {kForever})}}),
               DEADLINE, "500 ms");
}

TEST(COptions, NameWhatIsWrongWithASetting) {
  const auto options = Make<C2lOptions>(c2l_options_create);
  EXPECT_REFUSED(c2l_options_set(options, "thread", "2"), "no option \"thread\"; there are device, threads,");
  for (const auto& [name, value] : Settings{{"threads", "two"},
                                            {"threads", "2x"},
                                            {"threads", ""},
                                            {"threads", "4294967298"},
                                            {"threads", "-1"},
                                            {"limits.memory", "-1"},
                                            {"limits.time", "nan"},
                                            {"limits.time", "-1"},
                                            {"optimize", "no"},
                                            {"precision", "half"}}) {
    EXPECT_REFUSED(c2l_options_set(options, name, value), '"' + std::string(name) + "\" is \"" + value + '"');
  }
}

TEST(CDescription, HasInputsOutputsAndAnyBlob) {
  const auto predictor = Load(kLayer);
  ASSERT_EQ(c2l_predictor_input_count(predictor), 1);
  EXPECT_THAT(c2l_predictor_output(predictor, 1)->name, StrEq("minus"));
  EXPECT_EQ(c2l_predictor_input(predictor, 1), nullptr);
  EXPECT_EQ(c2l_predictor_output(predictor, -1), nullptr);
  const auto inner = Make<C2lInfo>(c2l_predictor_describe, predictor, "inner_relu");
  for (const C2lInfo* info : std::array<const C2lInfo*, 2>{c2l_predictor_input(predictor, 0), inner}) {
    EXPECT_EQ(info->kind, C2L_KIND_TENSOR);
    EXPECT_EQ(info->dtype, C2L_DTYPE_FLOAT32);
    EXPECT_THAT(std::span(info->shape, info->rank), ElementsAre(-1, 2));
    EXPECT_THAT(std::span(info->symbols, info->rank), ElementsAre(StrEq("N"), StrEq("")));
    EXPECT_FALSE(info->is_optional || info->has_default);
  }
  C2lInfo* none = nullptr;
  EXPECT_REFUSED(c2l_predictor_describe(predictor, "outer", &none), "outer");

  std::vector<std::string> names(c2l_predictor_blob_count(predictor));
  for (size_t i = 0; i < names.size(); ++i) names[i] = c2l_predictor_blob_name(predictor, i);
  EXPECT_THAT(names, ElementsAre("b", "x", "inner_sum", "inner_relu", "y", "minus"));
  EXPECT_EQ(c2l_predictor_blob_name(predictor, names.size()), nullptr);
}

TEST(CDescription, TellsAScalarFromAnUnknownRank) {
  const auto predictor = Load("g (float[] x, float b) => (float[] y) <float b = {1}> { y = Add(x, b) }");
  EXPECT_EQ(c2l_predictor_input(predictor, 0)->rank, -1);
  EXPECT_EQ(c2l_predictor_input(predictor, 1)->rank, 0);
  EXPECT_EQ(c2l_predictor_input(predictor, 1)->has_default, 1);
}

TEST(CDescription, HasTheMetadata) {
  onnx::ModelProto model = Parse(kLayer);
  for (const auto& [key, value] : {std::pair("z", std::string("a\0b", 3)), std::pair("labels", std::string("cat"))}) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  const auto predictor = Make<C2lPredictor>(TryLoad, model, Settings());
  ASSERT_EQ(c2l_predictor_metadata_count(predictor), 2);
  EXPECT_THAT(c2l_predictor_metadata_key(predictor, 0), StrEq("labels"));
  EXPECT_EQ(c2l_predictor_metadata_key(predictor, 2), nullptr);
  EXPECT_THAT(c2l_predictor_metadata(predictor, "labels", nullptr), StrEq("cat"));
  size_t size = 0;
  const char* const value = c2l_predictor_metadata(predictor, "z", &size);
  EXPECT_EQ(std::string(value, size), std::string("a\0b", 3));
  EXPECT_EQ(c2l_predictor_metadata(predictor, "author", &size), nullptr);
  EXPECT_EQ(size, 0);
}

TEST(CRun, GivesTheOutputsOrAnyFetchInOrderAndTheyOutliveThePredictor) {
  auto predictor = Load(kLayer);
  const auto outputs = Call(predictor, {{"x", Numbers({2, 2}, {1, 2, 3, 14})}});
  auto fetched = Call(predictor, {{"x", Numbers({1, 2}, {1, 2})}}, Fetching({"b", "inner_*"}));
  const auto partial = Call(predictor, {{"inner_relu", Numbers({1, 2}, {5, 6})}}, Fetching({"y"}));
  EXPECT_REFUSED(TryCall(predictor, {{"x", Numbers({1, 2}, {1, 2})}}, Fetching({"outer"})), "outer");
  predictor.reset();

  EXPECT_THAT(NamesIn(outputs), ElementsAre("y", "minus"));
  EXPECT_THAT(ValuesOf(c2l_results_blob(outputs, 0)), ElementsAre(4, 0, 8, 8));
  EXPECT_THAT(SizesOf(c2l_results_find(outputs, "minus")), ElementsAre(2, 2));
  EXPECT_EQ(c2l_results_find(outputs, "x"), nullptr);
  EXPECT_EQ(c2l_results_blob(outputs, 2), nullptr);
  EXPECT_THAT(ValuesOf(c2l_results_blob(partial, 0)), ElementsAre(10, 12));
  EXPECT_THAT(NamesIn(fetched), ElementsAre("b", "inner_sum", "inner_relu"));
  EXPECT_THAT(ValuesOf(c2l_results_find(fetched, "b")), ElementsAre(1, -10));

  const float* const data = DataOf(c2l_results_blob(fetched, 1));
  const auto kept = Make<C2lBlob>(c2l_blob_share, c2l_results_blob(fetched, 1));
  fetched.reset();
  EXPECT_EQ(DataOf(kept), data);
  EXPECT_THAT(ValuesOf(kept), ElementsAre(2, -8));
}

TEST(CRun, RefusesBadInputs) {
  const auto predictor = Load(kLayer);
  const auto x = Numbers({1, 2}, {1, 2});
  EXPECT_REFUSED(TryCall(predictor, {}), "\"x\"");
  EXPECT_REFUSED(TryCall(predictor, {{"x", x}, {"x", x}}), "\"x\" is given twice");
  EXPECT_REFUSED(TryCall(predictor, {{"x", nullptr}}), "\"x\" is null");
  EXPECT_REFUSED(TryCall(predictor, {{nullptr, x}}), "name of an input is null");
  EXPECT_REFUSED(TryCall(predictor, {{"x", Numbers<int64_t>({1, 2}, {1, 2})}}), "int64[1,2]");
  EXPECT_REFUSED(TryCall(predictor, {{"x", Numbers({2}, {1, 2})}}), "float32[2]");
}

TEST(CRun, RefusesAByteThatIsNoValueOfItsType) {
  const auto predictor = Load("g (bool[2] x) => (bool[2] y) { y = Not(x) }");
  std::array<uint8_t, 2> bytes = {1, 0};
  const auto x = Wrap(C2L_DTYPE_BOOL, {2}, bytes.data(), 2);
  EXPECT_THAT(ValuesOf<bool>(c2l_results_blob(Call(predictor, {{"x", x}}), 0)), ElementsAre(false, true));
  bytes[1] = 255;
  EXPECT_REFUSED(TryCall(predictor, {{"x", x}}), "\"x\" holds the byte 255, which is no bool");
  bytes[1] = 8;
  EXPECT_REFUSED(TryCall(predictor, {{"x", Wrap(C2L_DTYPE_INT4, {2}, bytes.data(), 2)}}), "8, which is no int4");
}

TEST(CRun, MayBeCalledByManyThreadsAndEachGetsItsOwnError) {
  const auto predictor = Load(kLayer);
  const auto options = Fetching({"minus"});
  std::array<std::jthread, 3> threads;
  for (float value = 0; std::jthread & thread : threads) {
    thread = std::jthread([&, value = ++value] {
      const auto x = Numbers({1, 2}, {value, 0});
      const std::string wrong = "wrong" + std::to_string(value);
      for (int i = 0; i < 20; ++i) {
        EXPECT_THAT(ValuesOf(c2l_results_blob(Call(predictor, {{"x", x}}, options), 0)), ElementsAre(-value, 0));
        EXPECT_REFUSED(TryCall(predictor, {{wrong.c_str(), x}}, options), wrong);
      }
    });
  }
}

TEST(CRun, StopsAtItsDeadlineOrWhenAnotherThreadCancelsIt) {
  const auto predictor = Load(kLoop);
  const auto x = Numbers({1}, {1}), forever = Numbers<int64_t>({}, {kForever}), once = Numbers<int64_t>({}, {1});
  const auto options = Fetching({});
  for (const double seconds : {0.01, 0.0, -1e300}) {
    Ok(c2l_run_options_set_timeout(options, seconds));
    EXPECT_FAILS(TryCall(predictor, {{"x", x}, {"n", seconds > 0 ? forever : once}}, options), DEADLINE, "deadline");
  }
  EXPECT_REFUSED(c2l_run_options_set_timeout(options, NAN), "timeout");
  Ok(c2l_run_options_set_timeout(options, INFINITY));
  {
    const std::jthread canceller([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      c2l_run_options_set_cancelled(options, 1);
    });
    EXPECT_FAILS(TryCall(predictor, {{"x", x}, {"n", forever}}, options), CANCELLED, "cancelled");
  }
  EXPECT_FAILS(TryCall(predictor, {{"x", x}, {"n", once}}, options), CANCELLED, "cancelled");
  c2l_run_options_set_cancelled(options, 0);
  EXPECT_THAT(ValuesOf(c2l_results_blob(Call(predictor, {{"x", x}, {"n", once}}, options), 0)), ElementsAre(-1));
}

TEST(CWrappedMemory, IsReadInPlaceMayBeRefilledAndIsInNoResult) {
  const auto predictor = Load(R"(g (float[2, 2] x) => (float[2, 2] same, float[1, 2] last, float[2, 2] square) {
    same = Identity(x)
    first, last = Split(x)
    square = MatMul(x, x)
  })");
  std::array<float, 4> memory = {1, 2, 3, 4};
  const auto x = Wrap(C2L_DTYPE_FLOAT32, {2, 2}, memory.data(), sizeof memory);
  EXPECT_EQ(DataOf(x), memory.data());
  const auto before = Call(predictor, {{"x", x}});
  memory = {2, 0, 0, 2};
  EXPECT_THAT(ValuesOf(c2l_results_find(Call(predictor, {{"x", x}}), "square")), ElementsAre(4, 0, 0, 4));
  EXPECT_THAT(ValuesOf(c2l_results_find(before, "same")), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(ValuesOf(c2l_results_find(before, "last")), ElementsAre(3, 4));
  EXPECT_THAT(ValuesOf(c2l_results_find(before, "square")), ElementsAre(7, 10, 15, 22));
}

TEST(CWrappedMemory, IsReleasedOnceByItsLastHolderAndNotAfterAnError) {
  const auto count = +[](void* user) { ++*static_cast<int*>(user); };
  int releases = 0;
  const std::array<float, 3> memory = {};
  const Shape shape = {1, 2};
  C2lBlob* none = nullptr;
  const void* const misaligned = reinterpret_cast<const char*>(memory.data()) + 1;
  EXPECT_REFUSED(c2l_tensor_wrap(C2L_DTYPE_FLOAT32, shape.data(), 2, misaligned, 8, count, &releases, &none),
                 "aligned");

  auto x = Make<C2lBlob>(c2l_tensor_wrap, C2L_DTYPE_FLOAT32, shape.data(), 2, memory.data(), 8, count, &releases);
  const auto predictor = Load(kLayer);
  const auto results = Call(predictor, {{"x", x}}, Fetching({"x", "y"}));
  const C2lInput input = {"x", x};
  Ok(c2l_predictor_run_into(predictor, &input, 1, nullptr, 0, nullptr, nullptr));
  auto sequence = Make<C2lBlob>(c2l_sequence_create, &input.blob, 1);
  x.reset();
  EXPECT_EQ(releases, 0);
  sequence.reset();
  EXPECT_EQ(releases, 1);
}

TEST(CTensor, RefusesBadTypesShapesAndSizes) {
  const std::array<float, 4> memory = {};
  for (const bool wraps : {true, false}) {
    const auto make = [&](int32_t dtype, const Shape& shape, size_t bytes, bool has_data = true) {
      const void* const data = has_data ? memory.data() : nullptr;
      auto* out = reinterpret_cast<C2lBlob*>(&bytes);  // An error must clear it.
      C2lError* const error =
          wraps ? c2l_tensor_wrap(dtype, shape.data(), shape.size(), data, bytes, nullptr, nullptr, &out)
                : c2l_tensor_from_data(dtype, shape.data(), shape.size(), data, bytes, &out);
      c2l_blob_free(out);
      return error;
    };
    Ok(make(C2L_DTYPE_FLOAT32, {}, 4));
    Ok(make(C2L_DTYPE_FLOAT32, {3, 0}, 0, /*has_data=*/false));
    for (const int32_t dtype : {-1, 0, 29, 257}) EXPECT_REFUSED(make(dtype, {1}, 4), "no element type");
    EXPECT_REFUSED(make(C2L_DTYPE_STRING, {1}, 8), "c2l_tensor_from_strings");
    EXPECT_REFUSED(make(C2L_DTYPE_FLOAT32, {2, 2}, 4), "float32[2,2] needs 16 bytes but 4 were given");
    EXPECT_REFUSED(make(C2L_DTYPE_FLOAT32, {2}, 16), "needs 8 bytes");
    EXPECT_REFUSED(make(C2L_DTYPE_FLOAT32, {-2, -2}, 16), "negative");
    EXPECT_REFUSED(make(C2L_DTYPE_FLOAT32, {int64_t{1} << 62}, 0), "too large");
    EXPECT_REFUSED(make(C2L_DTYPE_FLOAT32, {0, int64_t{1} << 60}, 0), "too large");
    EXPECT_REFUSED(make(C2L_DTYPE_FLOAT32, {1}, 4, /*has_data=*/false), "null");
  }
  C2lBlob* out = nullptr;
  const int64_t one = 1;
  EXPECT_REFUSED(c2l_tensor_from_data(C2L_DTYPE_FLOAT32, &one, -1, memory.data(), 4, &out), "shape is negative");
  const void* data = nullptr;
  EXPECT_REFUSED(c2l_tensor_data(Numbers({}, {1}), C2L_DTYPE_INT32, &data), "holds float32, not int32");
}

TEST(CStrings, GoInAndComeOutWithAnyBytes) {
  const Shape shape = {2};
  const std::array<const char*, 2> texts = {"a\0b", "é"};
  const std::array<size_t, 2> sizes = {3, 0};
  const auto sized = Make<C2lBlob>(c2l_tensor_from_strings, shape.data(), 1, texts.data(), sizes.data(), 2);
  const auto ended = Make<C2lBlob>(c2l_tensor_from_strings, shape.data(), 1, texts.data(), nullptr, 2);
  const auto results = Call(Load("g (string[2] a, string[2] b) => (string[4] y) { y = Concat<axis = 0>(a, b) }"),
                            {{"a", sized}, {"b", ended}});
  EXPECT_THAT(StringsOf(c2l_results_blob(results, 0)), ElementsAre(std::string("a\0b", 3), "", "a", "é"));

  const char* text = nullptr;
  const void* data = nullptr;
  C2lBlob* out = nullptr;
  EXPECT_REFUSED(c2l_tensor_string(sized, 2, &text, nullptr), "position 2 is out of range");
  EXPECT_REFUSED(c2l_tensor_string(Numbers({}, {1}), 0, &text, nullptr), "holds float32");
  EXPECT_REFUSED(c2l_tensor_data(sized, C2L_DTYPE_STRING, &data), "c2l_tensor_string");
  EXPECT_REFUSED(c2l_tensor_from_strings(shape.data(), 1, texts.data(), nullptr, 1, &out), "needs 2 strings but 1");
  EXPECT_REFUSED(c2l_tensor_from_strings(nullptr, 0, &text, nullptr, 1, &out), "a string is null");
}

// ONNX's text syntax has only tensors.
onnx::TypeProto MapType(int key) {
  onnx::TypeProto type;
  type.mutable_map_type()->set_key_type(key);
  type.mutable_map_type()->mutable_value_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  return type;
}

onnx::TypeProto SequenceType(const onnx::TypeProto& element) {
  onnx::TypeProto type;
  *type.mutable_sequence_type()->mutable_elem_type() = element;
  return type;
}

TEST(CContainers, HoldTheResultsOfZipMap) {
  onnx::ModelProto model =
      Parse(R"(g (float[N, 2] x) => (float y) { y = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(x) })");
  *model.mutable_graph()->mutable_output(0)->mutable_type() = SequenceType(MapType(onnx::TensorProto::STRING));
  const auto predictor = Make<C2lPredictor>(TryLoad, model, Settings());
  EXPECT_EQ(c2l_predictor_output(predictor, 0)->kind, C2L_KIND_SEQUENCE);
  EXPECT_EQ(c2l_predictor_output(predictor, 0)->key_dtype, C2L_DTYPE_STRING);

  const auto results = Call(predictor, {{"x", Numbers({2, 2}, {1, 2, 3, 4})}});
  const C2lBlob* const rows = c2l_results_blob(results, 0);
  size_t count = 0;
  Ok(c2l_sequence_size(rows, &count));
  ASSERT_EQ(count, 2);
  EXPECT_EQ(c2l_blob_kind(ElementOf(rows, 1)), C2L_KIND_MAP);
  C2lBlob *keys = nullptr, *values = nullptr;
  Ok(c2l_map_entries(ElementOf(rows, 1), &keys, &values));
  EXPECT_THAT(StringsOf(Owned<C2lBlob>(keys)), ElementsAre("cat", "dog"));
  EXPECT_THAT(ValuesOf(Owned<C2lBlob>(values)), ElementsAre(3, 4));

  const C2lBlob* element = nullptr;
  const void* data = nullptr;
  EXPECT_REFUSED(c2l_sequence_element(rows, 2, &element), "out of range");
  EXPECT_REFUSED(c2l_map_entries(rows, &keys, &values), "not a map");
  EXPECT_TRUE(keys == nullptr && values == nullptr);
  EXPECT_REFUSED(c2l_tensor_data(rows, C2L_DTYPE_FLOAT32, &data), "not a tensor");
  EXPECT_EQ(c2l_tensor_dtype(rows), C2L_DTYPE_UNDEFINED);
}

TEST(CContainers, MayBeFed) {
  onnx::ModelProto model = Parse(R"(g (float[N] parts, float map) => (float[M] joined, float[1, 3] row) {
    joined = ConcatFromSequence<axis = 0>(parts)
    row = ai.onnx.ml.DictVectorizer<int64_vocabulary = [5, 6, 7]>(map)
  })");
  *model.mutable_graph()->mutable_input(0)->mutable_type() = SequenceType(model.graph().input(0).type());
  *model.mutable_graph()->mutable_input(1)->mutable_type() = MapType(onnx::TensorProto::INT64);
  const auto one = Numbers({1}, {1}), two = Numbers({2}, {2, 3}), keys = Numbers<int64_t>({2}, {7, 5});
  const std::array<const C2lBlob*, 2> parts = {one, two};
  const auto results = Call(Make<C2lPredictor>(TryLoad, model, Settings()),
                            {{"parts", Make<C2lBlob>(c2l_sequence_create, parts.data(), 2)},
                             {"map", Make<C2lBlob>(c2l_map_create, keys, two)}});
  EXPECT_THAT(ValuesOf(c2l_results_blob(results, 0)), ElementsAre(1, 2, 3));
  EXPECT_THAT(ValuesOf(c2l_results_blob(results, 1)), ElementsAre(3, 0, 2));
  C2lBlob* map = nullptr;
  EXPECT_REFUSED(c2l_map_create(keys, one, &map), "one length");
}

TEST(CContainers, NestOnlySoDeepThatFreeingThemIsSafe) {
  Owned<C2lBlob> nest = Numbers({1}, {1});
  const C2lBlob* inner = nest;
  for (int depth = 0; depth < 32; ++depth) {
    nest = Make<C2lBlob>(c2l_sequence_create, &inner, 1);
    inner = nest;
  }
  C2lBlob* deeper = nullptr;
  EXPECT_REFUSED(c2l_sequence_create(&inner, 1, &deeper), "more than 32 deep");
}

TEST(CBuffers, GetTheResultsOrStayAsTheyAre) {
  const auto predictor = Load(kLayer);
  std::array<float, 2> memory = {1, 2};
  const auto x = Wrap(C2L_DTYPE_FLOAT32, {1, 2}, memory.data(), 8);
  const C2lInput input = {"x", x};
  std::array<float, 5> space = {9, 9, 9, 9, 9};
  const C2lBuffer minus = {"minus", C2L_DTYPE_FLOAT32, space.data(), 12};
  const auto run = [&](const C2lBuffer& second, C2lResults** out = nullptr) {
    return c2l_predictor_run_into(predictor, &input, 1, std::array{minus, second}.data(), 2, nullptr, out);
  };
  EXPECT_REFUSED(run({"y", C2L_DTYPE_FLOAT32, &space[3], 7}), "holds 1 of float32");
  EXPECT_REFUSED(run({"y", C2L_DTYPE_INT32, &space[3], 8}), "of int32");
  EXPECT_REFUSED(run({"y", 257, &space[3], 8}), "no element type 257");
  EXPECT_REFUSED(run({"z", C2L_DTYPE_FLOAT32, &space[3], 8}), "\"z\"");
  EXPECT_REFUSED(run({"y", C2L_DTYPE_FLOAT32, &space[2], 8}), "overlaps that for \"minus\"");
  EXPECT_REFUSED(run({"y", C2L_DTYPE_FLOAT32, memory.data(), 8}), "overlaps the input \"x\"");
  EXPECT_REFUSED(run({"y", C2L_DTYPE_FLOAT32, reinterpret_cast<char*>(&space[3]) + 1, 4}), "not aligned");
  EXPECT_REFUSED(run({"y", C2L_DTYPE_FLOAT32, nullptr, 8}), "null");
  EXPECT_REFUSED(run({"y", C2L_DTYPE_FLOAT32, &space[3], static_cast<size_t>(-8)}), "negative");
  EXPECT_THAT(space, testing::Each(9));

  const auto results = Make<C2lResults>(run, C2lBuffer{"y", C2L_DTYPE_FLOAT32, &space[3], 8});
  EXPECT_THAT(space, ElementsAre(-1, -2, 9, 4, 0));
  EXPECT_THAT(NamesIn(results), ElementsAre("minus", "y"));
  EXPECT_THAT(SizesOf(c2l_results_blob(results, 0)), ElementsAre(1, 2));
  EXPECT_EQ(DataOf(c2l_results_blob(results, 1)), &space[3]);
}

// y is minus the sum of all that was fed as x. The stream outlives its predictor.
Owned<C2lStream> Sums() {
  const C2lCarry carry = {"next_*", "last_*"};
  return Make<C2lStream>(c2l_stream_create,
                         Load(R"(g (float[1] x, float[1] last_sum) => (float[1] y, float[1] next_sum) {
    next_sum = Add(last_sum, x)
    y = Neg(next_sum)
  })"),
                         &carry, 1);
}

float Add(C2lStream* stream, float value) {
  const auto x = Numbers({1}, {value});
  const C2lInput input = {"x", x};
  return *DataOf(c2l_results_find(Make<C2lResults>(c2l_stream_run, stream, &input, 1, nullptr), "y"));
}

TEST(CStream, CarriesCopiesAndResets) {
  const auto stream = Sums();
  EXPECT_THAT(NamesIn(Make<C2lResults>(c2l_stream_state, stream)), IsEmpty());
  EXPECT_EQ(Add(stream, 1), -1);
  const auto copy = Make<C2lStream>(c2l_stream_copy, stream);
  const auto state = Make<C2lResults>(c2l_stream_state, stream);
  C2lResults* none = nullptr;
  EXPECT_REFUSED(c2l_stream_run(stream, nullptr, 0, nullptr, &none), "\"x\"");
  EXPECT_EQ(Add(stream, 2), -3);
  EXPECT_EQ(Add(copy, 10), -11);
  EXPECT_THAT(ValuesOf(c2l_results_find(state, "last_sum")), ElementsAre(1));
  Ok(c2l_stream_reset(stream));
  EXPECT_EQ(Add(stream, 5), -5);

  C2lStream* other = nullptr;
  const std::array<C2lCarry, 2> carries = {{{"y", "x"}, {"y", "b"}}};
  EXPECT_REFUSED(c2l_stream_create(Load(kLayer), carries.data(), 2, &other), "\"y\" is carried twice");
}

TEST(CStream, TakesACopyOfAStateOrReadsItFromAFile) {
  const auto stream = Sums(), restored = Sums();
  float memory = 100;
  const auto sum = Wrap(C2L_DTYPE_FLOAT32, {1}, &memory, 4);
  const C2lInput state = {"last_sum", sum}, wrong = {"x", sum};
  Ok(c2l_stream_set_state(stream, &state, 1));
  memory = 0;
  EXPECT_REFUSED(c2l_stream_set_state(stream, &wrong, 1), "no state \"x\"");
  EXPECT_EQ(Add(stream, 1), -101);

  const ScratchFolder folder;
  Ok(c2l_stream_save(stream, (folder / "state.zip").c_str()));
  Ok(c2l_stream_restore(restored, (folder / "state.zip").c_str()));
  EXPECT_THAT(Take(c2l_stream_restore(restored, (folder / "gone.zip").c_str())).second, HasSubstr("gone.zip"));
  EXPECT_EQ(Add(restored, 1), -102);
}

TEST(CStream, LetsThreadsTakeTurns) {
  const auto stream = Sums();
  const auto add = [&] {
    for (int i = 0; i < 100; ++i) Add(stream, 1);
  };
  {
    const std::jthread first(add), second(add);
  }
  EXPECT_EQ(Add(stream, 0), -200);
}

TEST(CNullPointers, AreErrorsThatNameTheArgument) {
  const auto predictor = Load(kLayer);
  const auto x = Numbers({1}, {1});
  const auto options = Make<C2lOptions>(c2l_options_create);
  const auto run = Fetching({});
  const auto stream = Sums();
  C2lBlob* blob = nullptr;
  C2lPredictor* loaded = nullptr;
  C2lInfo* info = nullptr;
  C2lResults* results = nullptr;
  C2lStream* made = nullptr;
  const C2lBlob* element = nullptr;
  const void* data = nullptr;
  const char* text = nullptr;
  size_t size = 0;
  const C2lBuffer buffer = {};
  const C2lCarry carry = {"y", nullptr};
  const std::vector<std::pair<C2lError*, std::string>> failures = {
      {c2l_blob_share(nullptr, &blob), "blob"},
      {c2l_blob_share(x, nullptr), "out"},
      {c2l_tensor_wrap(1, nullptr, 1, &size, 4, nullptr, nullptr, &blob), "shape"},
      {c2l_tensor_from_strings(nullptr, 0, nullptr, nullptr, 1, &blob), "strings"},
      {c2l_tensor_data(nullptr, 1, &data), "tensor"},
      {c2l_tensor_string(nullptr, 0, &text, &size), "tensor"},
      {c2l_sequence_create(nullptr, 1, &blob), "elements"},
      {c2l_sequence_create(&element, 1, &blob), "an element"},
      {c2l_sequence_size(nullptr, &size), "sequence"},
      {c2l_sequence_element(nullptr, 0, &element), "sequence"},
      {c2l_map_create(x, nullptr, &blob), "values"},
      {c2l_map_entries(nullptr, &blob, &blob), "map"},
      {c2l_map_entries(x, &blob, nullptr), "out_values"},
      {c2l_options_create(nullptr), "out"},
      {c2l_options_set(nullptr, "threads", "1"), "options"},
      {c2l_options_set(options, nullptr, "1"), "name"},
      {c2l_options_set(options, "threads", nullptr), "value"},
      {c2l_predictor_load(nullptr, nullptr, &loaded), "path"},
      {c2l_predictor_load_bytes(nullptr, 1, nullptr, &loaded), "data"},
      {c2l_predictor_describe(nullptr, "x", &info), "predictor"},
      {c2l_predictor_describe(predictor, nullptr, &info), "name"},
      {c2l_run_options_set_fetch(nullptr, nullptr, 0), "options"},
      {c2l_run_options_set_fetch(run, &text, 1), "a name"},
      {c2l_run_options_set_timeout(nullptr, 1), "options"},
      {c2l_predictor_run(nullptr, nullptr, 0, nullptr, &results), "predictor"},
      {c2l_predictor_run(predictor, nullptr, 1, nullptr, &results), "inputs"},
      {c2l_predictor_run_into(nullptr, nullptr, 0, nullptr, 0, nullptr, nullptr), "predictor"},
      {c2l_predictor_run_into(predictor, nullptr, 0, nullptr, 1, nullptr, nullptr), "buffers"},
      {c2l_predictor_run_into(predictor, nullptr, 0, &buffer, 1, nullptr, nullptr), "the name of a buffer"},
      {c2l_stream_create(nullptr, nullptr, 0, &made), "predictor"},
      {c2l_stream_create(predictor, &carry, 1, &made), "a carry's input"},
      {c2l_stream_copy(nullptr, &made), "stream"},
      {c2l_stream_run(nullptr, nullptr, 0, nullptr, &results), "stream"},
      {c2l_stream_run(stream, nullptr, 0, nullptr, nullptr), "out"},
      {c2l_stream_reset(nullptr), "stream"},
      {c2l_stream_state(nullptr, &results), "stream"},
      {c2l_stream_set_state(nullptr, nullptr, 0), "stream"},
      {c2l_stream_save(stream, nullptr), "path"},
      {c2l_stream_restore(stream, nullptr), "path"}};
  for (const auto& [error, name] : failures) EXPECT_THAT(Take(error), Pair(C2L_ERROR_INVALID_INPUT, name + " is null"));
}

TEST(CNullPointers, GiveNothingWhereThereCanBeNoError) {
  EXPECT_FALSE(c2l_error_code(nullptr) || c2l_error_message(nullptr) || c2l_blob_kind(nullptr) ||
               c2l_tensor_dtype(nullptr) || c2l_tensor_rank(nullptr) || c2l_tensor_shape(nullptr) ||
               c2l_tensor_size(nullptr) || c2l_predictor_input(nullptr, 0) || c2l_predictor_output(nullptr, 0) ||
               c2l_predictor_blob_name(nullptr, 0) || c2l_predictor_metadata_key(nullptr, 0) ||
               c2l_predictor_metadata(nullptr, "key", nullptr) ||
               c2l_predictor_metadata(Load(kLayer), nullptr, nullptr) || c2l_results_name(nullptr, 0) ||
               c2l_results_blob(nullptr, 0) || c2l_results_find(nullptr, "y"));
  c2l_run_options_set_cancelled(nullptr, 1);
  c2l_error_free(nullptr);
  c2l_info_free(nullptr);
}

}  // namespace
}  // namespace caffe2_lite
