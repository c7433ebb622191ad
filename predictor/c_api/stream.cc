#include "caffe2_lite/stream.h"

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "predictor/c_api/blobs.h"
#include "predictor/c_api/boundary.h"
#include "predictor/c_api/calls.h"
#include "predictor/c_api/options.h"
#include "predictor/c_api/predictor.h"

struct C2lStream {
  caffe2_lite::Stream stream;
  mutable std::mutex turn = {};
};

namespace caffe2_lite::c_api {
namespace {

// Calls `use` with the Stream, once no other thread has it.
template <class Handle, class Use>
auto WithStream(Handle* handle, const Use& use) {
  const std::scoped_lock lock(NotNull(handle, "stream")->turn);
  return use(handle->stream);
}

}  // namespace

extern "C" {

C2lError* c2l_stream_create(const C2lPredictor* predictor, const C2lCarry* carries, size_t count, C2lStream** out) {
  return Produce(out, [&] {
    StreamOptions options;
    for (const auto& [output, input] : ArrayOf(carries, count, "carries")) {
      if (!options.carry.emplace(NotNull(output, "a carry's output"), NotNull(input, "a carry's input")).second)
        throw Error("the output " + InQuotes(output) + " is carried twice");
    }
    return new C2lStream{Stream(PredictorOf(predictor), options)};
  });
}

C2lError* c2l_stream_copy(const C2lStream* stream, C2lStream** out) {
  return Produce(out, [&] { return WithStream(stream, [](const Stream& held) { return new C2lStream{held}; }); });
}

void c2l_stream_free(C2lStream* stream) { delete stream; }

C2lError* c2l_stream_run(C2lStream* stream, const C2lInput* inputs, size_t input_count, const C2lRunOptions* options,
                         C2lResults** out) {
  return Produce(out, [&] {
    const RunOptions run = OptionsOf(options);  // The wait for a turn counts against the timeout.
    const std::vector<NamedBlob> named = InputsOf(inputs, input_count);
    // `new` allocates before it initialises, so nothing can fail once the state has changed.
    return WithStream(stream, [&](Stream& held) { return new C2lResults{held.Call(named, run)}; });
  });
}

C2lError* c2l_stream_reset(C2lStream* stream) {
  return Guarded([&] { WithStream(stream, [](Stream& held) { held.Reset(); }); });
}

C2lError* c2l_stream_state(const C2lStream* stream, C2lResults** out) {
  return Produce(out, [&] {
    std::vector<std::string> names;
    std::vector<Blob> blobs;
    for (auto& [name, blob] : WithStream(stream, [](const Stream& held) { return held.state(); })) {
      names.push_back(name);
      blobs.push_back(std::move(blob));
    }
    return NewResults(std::move(names), std::move(blobs));
  });
}

C2lError* c2l_stream_set_state(C2lStream* stream, const C2lInput* state, size_t count) {
  return Guarded([&] {
    BlobMap copies;  // The caller may free or refill the memory that it has wrapped.
    for (const auto& [name, blob] : InputsOf(state, count)) copies.emplace(name, DeepCopy(blob));
    WithStream(stream, [&](Stream& held) { held.SetState(std::move(copies)); });
  });
}

C2lError* c2l_stream_save(const C2lStream* stream, const char* path) {
  return Guarded([&] { WithStream(stream, [&](const Stream& held) { held.Save(NotNull(path, "path")); }); });
}

C2lError* c2l_stream_restore(C2lStream* stream, const char* path) {
  return Guarded([&] { WithStream(stream, [&](Stream& held) { held.Restore(NotNull(path, "path")); }); });
}

}  // extern "C"
}  // namespace caffe2_lite::c_api
