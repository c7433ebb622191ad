#include "predictor/server/server.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <memory>
#include <set>
#include <utility>

#include "caffe2_lite/base/machine.h"
#include "caffe2_lite/memory/memory.h"
#include "predictor/server/http/json.h"
#include "predictor/server/inference.h"
#include "predictor/server/models/loader.h"
#include "predictor/server/protocol/route.h"
#include "predictor/server/reports.h"

namespace caffe2_lite::server {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kNoUploads = "this server takes no configuration and no files from its clients";

// The body of a request to the repository, which may be empty.
Json ParseControl(const Request& request) {
  constexpr size_t kLongest = 4096;
  C2L_CHECK(request.body.size() <= kLongest, "the body has ", request.body.size(), " bytes, but ", kNoUploads);
  const Json body = Json::parse(request.body.empty() ? "{}" : request.body, nullptr, /*allow_exceptions=*/false);
  C2L_CHECK(body.is_object(), "the body must be a JSON object");
  return body;
}

std::optional<int64_t> VersionIn(const Route& route) {
  const std::optional<int64_t> version = route.version ? ParseVersion(*route.version) : std::nullopt;
  C2L_CHECK(version || !route.version, "the version is ", Quoted(*route.version), " but must be a number");
  return version;
}

class Server {
 public:
  // Twice the slots that one model may take, so that a model that is stuck leaves room for the others.
  Server(const std::filesystem::path& path, const ServerSettings& settings)
      : settings_(settings),
        slots_(2 * settings.models.concurrency),
        max_buffered_(settings.max_buffered != 0 ? settings.max_buffered : AvailableMemory() / 8),
        requests_(max_buffered_),
        responses_(max_buffered_),
        repository_(path, settings.models),
        sequences_(settings.max_sequences, max_buffered_),
        listener_(settings.http, requests_),
        inference_(repository_, sequences_, requests_, responses_, slots_,
                   [this](std::function<void()> work) { listener_.Post(std::move(work)); }),
        loader_(std::min<std::chrono::microseconds>(settings.poll.value_or(1s), 1s), [this] { Tick(); }) {}

  void Run(const std::function<void(const std::string&)>& on_ready) {
    const auto loaded = std::make_shared<std::promise<void>>();
    loader_.Add([this, loaded, on_ready] {
      repository_.Refresh(/*at_once=*/true);
      const bool has_none = repository_.All().empty() && !repository_.Index().empty() && !settings_.model_control;
      State loading = State::kLoading;
      if (state_.compare_exchange_strong(loading, has_none ? State::kFailed : State::kReady)) {
        has_none ? listener_.Stop() : on_ready("http://" + listener_.address());
      }
      loaded->set_value();
    });
    // A client that connects during a short load waits and is served. During a long one, probes get their answers.
    loaded->get_future().wait_for(1s);
    const auto handle = [this](const Request& request, const Reply& reply) { return Handle(request, reply); };
    bool has_failed = false;
    listener_.Run(slots_, handle, [&] {
      has_failed = state_.exchange(State::kStopping) == State::kFailed;
      loader_.Stop();
    });
    C2L_CHECK(!has_failed, "no model could be loaded");
  }

 private:
  enum class State : uint8_t { kLoading, kReady, kFailed, kStopping };

  void Tick() {
    if (settings_.poll && Clock::now() - last_poll_ >= *settings_.poll) {
      repository_.Refresh(/*at_once=*/false);
      last_poll_ = Clock::now();
    }
    FreeMemory();
  }

  void FreeMemory() {
    std::set<std::string> names;
    for (const std::shared_ptr<ServedModel>& model : repository_.All()) {
      names.insert(model->name);
      model->TrimIfIdle();
    }
    sequences_.Expire();
    sequences_.EndAllBut(names);
    ReturnFreeMemory();  // Each thread's heap would otherwise stay at the most that it has ever held.
  }

  Pending Handle(const Request& request, const Reply& reply) {
    const Route route = FindRoute(request.method, request.target);
    const auto ok = [&](std::string body) { reply({.body = std::move(body)}); };
    switch (route.endpoint) {
      case Endpoint::kInfer: return inference_.Begin(route.model, VersionIn(route), request, reply);
      case Endpoint::kLoad:
      case Endpoint::kUnload: Control(route, request, reply); break;
      case Endpoint::kLive: ok(R"({"live":true})"); break;
      case Endpoint::kReady:
        C2L_CHECK(state_ == State::kReady, "the server is ", state_ == State::kLoading ? "still loading" : "stopping");
        ok(R"({"ready":true})");
        break;
      case Endpoint::kModelReady: ok(ToText({{"name", FindReady(route)->name}, {"ready", true}})); break;
      case Endpoint::kServerMetadata: ok(ServerMetadata(settings_.models.any_blob)); break;
      case Endpoint::kModelMetadata: ok(ModelMetadata(Find(route))); break;
      case Endpoint::kConfig: ok(ConfigReport(*Find(route).back())); break;
      case Endpoint::kStatistics: ok(StatisticsReport(Find(route))); break;
      case Endpoint::kAllStatistics: ok(StatisticsReport(repository_.All())); break;
      case Endpoint::kIndex: ok(IndexReport(repository_.Index(), ParseControl(request)["ready"] == true)); break;
      case Endpoint::kMetrics:
        reply({.body = Metrics(repository_.All(), requests_.used() + responses_.used(), sequences_.size()),
               .content_type = "text/plain; version=0.0.4; charset=utf-8"});
        break;
    }
    return {};
  }

  ServedModels Find(const Route& route) const { return repository_.Find(route.model, VersionIn(route)); }

  // The protocol's health checks say "no" with a status of 4xx.
  std::shared_ptr<ServedModel> FindReady(const Route& route) const try {
    return Find(route).back();
  } catch (const Refusal& refusal) {
    if (refusal.status() == Status::kUnavailable) Fail(refusal.what());
    throw;
  }

  void Control(const Route& route, const Request& request, const Reply& reply) {
    if (!settings_.model_control) {
      throw Refusal(Status::kForbidden, "load and unload need the server's flag --model_control");
    }
    // Any page that its user visits can make a browser post to loopback.
    if (request.is_from_browser) throw Refusal(Status::kForbidden, "load and unload are refused to web pages");
    const bool is_load = route.endpoint == Endpoint::kLoad;
    C2L_CHECK(ParseControl(request)["parameters"].empty() || !is_load, "load has parameters, but ", kNoUploads);
    loader_.Add([this, name = route.model, is_load, reply] {
      try {
        is_load ? repository_.Load(name) : repository_.Unload(name);
        FreeMemory();
        reply({.body = "{}"});
      } catch (const std::exception& error) {
        reply(ErrorResponse(error));
      }
    });
  }

  const ServerSettings settings_;
  const int slots_;
  const size_t max_buffered_;
  std::atomic<State> state_ = State::kLoading;
  Clock::time_point last_poll_ = Clock::now();

  MemoryPool requests_;
  MemoryPool responses_;
  Repository repository_;
  Sequences sequences_;
  Listener listener_;
  Inference inference_;
  Loader loader_;  // Last, since its thread uses the rest.
};

}  // namespace

void Serve(const std::filesystem::path& path, const ServerSettings& settings,
           const std::function<void(const std::string&)>& on_ready) {
  std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.
  Server(path, settings).Run(on_ready);
}

}  // namespace caffe2_lite::server
