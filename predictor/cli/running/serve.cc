#include <gflags/gflags.h>

#include <algorithm>
#include <charconv>
#include <iostream>
#include <utility>

#include "caffe2_lite/base/machine.h"
#include "predictor/cli/common/command.h"
#include "predictor/cli/common/flags.h"
#include "predictor/server/server.h"

DEFINE_string(http, "127.0.0.1:8000", "where to listen (default: 127.0.0.1:8000); port 0 takes a free one");
DEFINE_bool(model_control, false, "let clients load and unload the repository's models");
DEFINE_bool(any_blob, false, "let clients ask for any blob as an output, the weights included");
DEFINE_double(poll, 1, "how often to look for new and changed models (default: 1); 0 means never");
DEFINE_int32(concurrency, 0, "the most calls of one model at once (default: one for each CPU)");
DEFINE_int32(max_batch, 32, "the most rows that requests are joined to (default: 32); 1 turns that off");
DEFINE_int32(max_queue, 256, "the most requests that wait for one model (default: 256)");
DEFINE_string(max_body, "64M", "the largest request (default: 64M)");
DEFINE_string(max_buffered, "",
              "what all requests may hold, and so may all responses (default: an eighth of the memory)");
DEFINE_int32(max_connections, 4096,
             "beyond this many, the client that has been silent longest is cut off (default: 4096)");
DEFINE_double(client_timeout, 10, "how long a client may stall in a request or a response (default: 10)");
DEFINE_double(load_timeout, 600, "the most time for a load (default: 600)");
DEFINE_double(trim_after, 30, "how long an idle model keeps its working memory (default: 30)");
DEFINE_int32(max_sequences, 1024, "the most open sequences (default: 1024)");
DEFINE_double(sequence_timeout, 60, "how long an idle sequence stays open (default: 60)");

namespace caffe2_lite::cli {
namespace {

int Count(std::string_view flag, int value) {
  if (value < 1) throw UsageError("--", flag, " is ", value, " but must be 1 or more");
  return value;
}

std::chrono::microseconds Time(std::string_view flag, double seconds) {
  constexpr double kForever = 1e9;
  if (!(seconds > 0)) throw UsageError("--", flag, " is ", seconds, " but must be more than 0");
  return std::chrono::ceil<std::chrono::microseconds>(std::chrono::duration<double>(std::min(seconds, kForever)));
}

size_t Bytes(std::string_view flag, std::string_view text) {
  constexpr double kAll = 0x1p48;
  const double bytes = ParseSize(text).value_or(0);
  if (!(bytes >= 1)) throw UsageError("--", flag, " is ", Quoted(text), " but must be a size, such as 64M");
  return static_cast<size_t>(std::min(bytes, kAll));
}

// Without a host it stays on loopback.
void ParseAddress(std::string_view address, server::HttpSettings& settings) {
  const size_t colon = address.rfind(':');
  std::string_view host = address.substr(0, colon != std::string_view::npos ? colon : 0);
  const std::string_view port = address.substr(colon + 1);
  uint16_t number = 0;
  if (const auto [end, error] = std::from_chars(port.begin(), port.end(), number);
      error != std::errc() || end != port.end()) {
    throw UsageError("--http is ", Quoted(address), " but must be HOST:PORT, as in 0.0.0.0:8000");
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (!host.empty()) settings.host = host;
  settings.port = port;
}

server::ServerSettings GivenSettings() {
  server::ServerSettings settings = {
      .http = {.max_body = Bytes("max_body", FLAGS_max_body),
               .max_connections = static_cast<size_t>(Count("max_connections", FLAGS_max_connections)),
               .patience = Time("client_timeout", FLAGS_client_timeout)},
      .models = {.engine = EngineOptions(),
                 .concurrency = std::min(
                     WasGiven("concurrency") ? Count("concurrency", FLAGS_concurrency) : AvailableCpus(), kMaxThreads),
                 .max_batch = Count("max_batch", FLAGS_max_batch),
                 .max_queue = static_cast<size_t>(Count("max_queue", FLAGS_max_queue)),
                 .sequence_idle = Time("sequence_timeout", FLAGS_sequence_timeout),
                 .load_timeout = Time("load_timeout", FLAGS_load_timeout),
                 .trim_after = Time("trim_after", FLAGS_trim_after),
                 .any_blob = FLAGS_any_blob},
      .poll = FLAGS_poll != 0 ? std::optional(Time("poll", FLAGS_poll)) : std::nullopt,
      .model_control = FLAGS_model_control,
      .max_buffered = WasGiven("max_buffered") ? Bytes("max_buffered", FLAGS_max_buffered) : 0,
      .max_sequences = static_cast<size_t>(Count("max_sequences", FLAGS_max_sequences))};
  ParseAddress(FLAGS_http, settings.http);
  // The time is a request's, and a load may take longer.
  if (const auto time = std::exchange(settings.models.engine.limits.time, {}); time.count() > 0) {
    settings.models.timeout = Time("timeout", std::chrono::duration<double>(time).count());
  }
  return settings;
}

int Serve(Operands operands) {
  if (operands.size() != 1) throw UsageError("one REPOSITORY is needed");
  server::Serve(operands[0], GivenSettings(), [](const std::string& url) {
    std::cout << "Serving on " + url + '\n' << std::flush;
  });
  std::cout.clear();  // Nobody need have read that.
  return kExitSuccess;
}

std::vector<Flag> Flags() {
  std::vector<Flag> flags = WithEngineFlags({{"http", "HOST:PORT"},
                                             {"model_control"},
                                             {"any_blob"},
                                             {"poll", "SECONDS"},
                                             {"concurrency", "N"},
                                             {"max_batch", "N"},
                                             {"max_queue", "N"},
                                             {"max_body", "BYTES"},
                                             {"max_buffered", "BYTES"},
                                             {"max_connections", "N"},
                                             {"client_timeout", "SECONDS"},
                                             {"load_timeout", "SECONDS"},
                                             {"trim_after", "SECONDS"},
                                             {"max_sequences", "N"},
                                             {"sequence_timeout", "SECONDS"}});
  std::erase_if(flags, [](const Flag& flag) { return flag.name == "only_inputs"; });  // It always holds.
  std::ranges::find(flags, "timeout", &Flag::name)->description =
      "the most time for a request, with its wait (default: 60)";
  return flags;
}

}  // namespace

Command ServeCommand() {
  return {
      .name = "serve",
      .synopsis = "REPOSITORY",
      .summary = "Serve models over HTTP, by the Open Inference Protocol (KServe v2).",
      .details = R"(
REPOSITORY holds NAME/VERSION/model.onnx, and perhaps NAME/config.pbtxt, as for Triton. It may also be one MODEL.
Triton's HTTP clients work unchanged, and /metrics has its metrics. A new version takes over once it is loaded and warm.

When the models are loaded it prints its URL. On SIGTERM or Ctrl-C it finishes the requests that have begun, and exits
with 0. It has neither TLS nor authentication, so it listens on loopback unless --http names another host.

  c2l serve model.onnx
  c2l serve models --http=0.0.0.0:8000
)",
      .flags = Flags(),
      .run = Serve,
  };
}

}  // namespace caffe2_lite::cli
