#include "predictor/server/server.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <memory>
#include <utility>

#include "caffe2_lite/base/machine.h"
#include "predictor/server/http/json.h"
#include "predictor/server/models/loader.h"
#include "predictor/server/models/repository.h"
#include "predictor/server/protocol/route.h"
#include "predictor/server/reports.h"
#include "predictor/server/scheduling/executor.h"
#include "predictor/server/scheduling/scheduler.h"

namespace caffe2_lite::server {
namespace {

using namespace std::chrono_literals;

// The body of a request to the repository, which may be empty.
Json ParseControl(const Request& request) {
  constexpr size_t kLongest = 4096;
  C2L_CHECK(request.body.size() <= kLongest, "the body has ", request.body.size(),
            " bytes, but this server takes no "
            "configuration and no files from its clients");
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
        pool_(max_buffered_),
        call_memory_(AvailableMemory() / 4 / slots_, AvailableMemory() / 2),
        repository_(path, settings.models),
        sequences_(settings.max_sequences, max_buffered_),
        listener_(settings.http, pool_),
        executor_(pool_, call_memory_),
        scheduler_(
            slots_, [this](std::function<void()> work) { listener_.Post(std::move(work)); },
            [this](const Batch& batch) { executor_.Run(batch); }),
        loader_(settings.poll.value_or(1s), [this] { Tick(); }) {}

  void Run(const std::function<void(const std::string&)>& on_ready) {
    const auto loaded = std::make_shared<std::promise<void>>();
    loader_.Add([this, loaded, on_ready] {
      repository_.Refresh(/*at_once=*/true);
      is_useless_ = repository_.All().empty() && !repository_.Index().empty() && !settings_.model_control;
      is_ready_ = !is_useless_;
      loaded->set_value();
      if (is_stopping_) return;
      is_useless_ ? listener_.Stop() : on_ready("http://" + listener_.address());
    });
    // A client that connects during a short load waits and is served. During a long one, probes get their answers.
    loaded->get_future().wait_for(1s);
    const auto handle = [this](const Request& request, const Reply& reply) { return Handle(request, reply); };
    listener_.Run(slots_, handle, [this] {
      has_failed_ = is_useless_.load();
      is_stopping_ = true;
      loader_.Stop();
    });
    C2L_CHECK(!has_failed_, "no model could be loaded");
  }

 private:
  void Tick() {
    sequences_.Expire();
    if (settings_.poll) repository_.Refresh(/*at_once=*/false);
  }

  Pending Handle(const Request& request, const Reply& reply) {
    const Route route = FindRoute(request.method, request.target);
    if (route.endpoint == Endpoint::kInfer) return Infer(route, request, reply);
    if (route.endpoint == Endpoint::kLoad || route.endpoint == Endpoint::kUnload) {
      Control(route, request, reply);
    } else {
      reply(Report(route, request));
    }
    return {};
  }

  ServedModels Find(const Route& route) const { return repository_.Find(route.model, VersionIn(route)); }

  Response Report(const Route& route, const Request& request) const {
    const auto ok = [](std::string body) { return Response{.body = std::move(body)}; };
    switch (route.endpoint) {
      case Endpoint::kLive: return ok(R"({"live":true})");
      case Endpoint::kReady:
        C2L_CHECK(is_ready_ && !is_stopping_, "the server is ", is_stopping_ ? "stopping" : "still loading");
        return ok(R"({"ready":true})");
      case Endpoint::kModelReady: return ok(ToText({{"name", FindReady(route)->name}, {"ready", true}}));
      case Endpoint::kServerMetadata: return ok(ServerMetadata(settings_.models.any_blob));
      case Endpoint::kModelMetadata: return ok(ModelMetadata(Find(route)));
      case Endpoint::kConfig: return ok(ConfigReport(*Find(route).back()));
      case Endpoint::kStatistics: return ok(StatisticsReport(Find(route)));
      case Endpoint::kAllStatistics: return ok(StatisticsReport(repository_.All()));
      case Endpoint::kIndex: return ok(IndexReport(repository_.Index(), ParseControl(request)["ready"] == true));
      default:
        return {.body = Metrics(repository_.All(), pool_.used(), sequences_.size()),
                .content_type = "text/plain; version=0.0.4; charset=utf-8"};
    }
  }

  // The protocol's health checks say "no" with a status of 4xx.
  std::shared_ptr<ServedModel> FindReady(const Route& route) const try {
    return Find(route).back();
  } catch (const Refusal& refusal) {
    if (refusal.status() == Status::kUnavailable) Fail(refusal.what());
    throw;
  }

  // An open sequence may name a version that has been replaced.
  std::shared_ptr<ServedModel> FindForInference(const Route& route) const try {
    return Find(route).back();
  } catch (const Refusal&) {
    std::shared_ptr<ServedModel> replaced =
        route.version ? sequences_.FindModel(route.model, *VersionIn(route)) : nullptr;
    if (replaced == nullptr) throw;
    repository_.Find(route.model, std::nullopt);  // Unless the whole model has gone.
    return replaced;
  }

  void Control(const Route& route, const Request& request, const Reply& reply) {
    if (!settings_.model_control)
      throw Refusal(Status::kForbidden, "load and unload need the server's flag --model_control");
    // Any page that its user visits can make a browser post to loopback.
    if (request.is_from_browser) throw Refusal(Status::kForbidden, "load and unload are refused to web pages");
    const bool is_load = route.endpoint == Endpoint::kLoad;
    C2L_CHECK(ParseControl(request)["parameters"].empty() || !is_load,
              "load has parameters, but this server takes no configuration and no files from its clients");
    loader_.Add([this, name = route.model, is_load, reply] {
      try {
        is_load ? repository_.Load(name) : repository_.Unload(name);
        reply({.body = "{}"});
      } catch (const std::exception& error) {
        reply(ErrorResponse(error));
      }
    });
  }

  Pending Infer(const Route& route, const Request& request, const Reply& reply) {
    const auto job = std::make_shared<Job>();
    job->arrival = Clock::now();
    job->reply = reply;
    job->model = FindForInference(route);
    try {
      job->request = DecodeInferRequest(request, pool_);
      Prepare(route, *job);
      scheduler_.Submit(job);
    } catch (const std::exception& error) {
      job->Refuse(CodeOf(error) == ErrorCode::kResource ? Failure::kRejected : Failure::kOther, error);
      return {};
    }
    return {job->latest_start, [this, weak = std::weak_ptr(job)](bool is_gone) {
              if (const std::shared_ptr<Job> living = weak.lock()) scheduler_.Withdraw(living, is_gone);
            }};
  }

  void Prepare(const Route& route, Job& job) {
    const std::optional<SequenceStep>& step = job.request.step;
    const std::optional<int64_t> version = VersionIn(route);
    if (version && (!step || step->is_start)) job.model = Find(route).back();
    if (step) {
      job.turn = sequences_.Join(job.model, *step);
      job.sequence = job.turn->identity();
      job.model = job.turn->model();
      C2L_CHECK(!version || version == job.model->version, "the sequence began on version ", job.model->version);
    }
    job.call = job.model->interface.Bind(job.request);
    if (job.turn == nullptr) job.form = job.model->row_check.FormOf(job.call);
    const ModelSettings& settings = job.model->settings();
    const std::chrono::microseconds timeout =
        std::min(settings.timeout, job.request.timeout.value_or(settings.timeout));
    job.deadline = job.arrival + timeout;
    job.latest_start = job.arrival + std::min(timeout, settings.queue_timeout);
  }

  const ServerSettings settings_;
  const int slots_;
  const size_t max_buffered_;
  std::atomic<bool> is_ready_ = false;
  std::atomic<bool> is_useless_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_failed_ = false;

  MemoryPool pool_;
  CallMemory call_memory_;
  Repository repository_;
  Sequences sequences_;
  Listener listener_;
  Executor executor_;
  Scheduler scheduler_;
  Loader loader_;  // Last, since its thread uses the rest.
};

}  // namespace

void Serve(const std::filesystem::path& path, const ServerSettings& settings,
           const std::function<void(const std::string&)>& on_ready) {
  std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.
  Server(path, settings).Run(on_ready);
}

}  // namespace caffe2_lite::server
