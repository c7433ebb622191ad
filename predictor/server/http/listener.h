// The sockets and the threads of the server.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "predictor/server/http/message.h"

namespace caffe2_lite::server {

// Sends the response to a request. It must be called once, from any thread.
using Reply = std::function<void(Response)>;

// A request whose response comes later.
struct Pending {
  Clock::time_point deadline = Clock::time_point::max();
  // Called when that has passed, and with `is_gone` when nobody waits for the response any more.
  std::function<void(bool is_gone)> withdraw = {};
};

struct HttpSettings {
  std::string host = "127.0.0.1";
  std::string port = "8000";
  size_t max_body = size_t{64} << 20;
  size_t max_connections = 4096;
  // A client that stalls for this long in the middle of a request or a response is cut off.
  Clock::duration patience = std::chrono::seconds(10);
};

// Its threads both serve the sockets and run what is posted, so the one that has read a request may also answer it.
class Listener {
 public:
  // It must not block. What it throws becomes the response.
  using Handler = std::function<Pending(const Request&, const Reply&)>;

  // Binds at once, and throws if it cannot. Bodies count against `pool`.
  Listener(const HttpSettings& settings, MemoryPool& pool);
  ~Listener();

  // Such as "127.0.0.1:8000", with the port that was chosen for 0.
  std::string address() const;

  // Runs `work` on a thread of Run's, and on this one if it is free first. Only such a thread may call it.
  void Post(std::function<void()> work);

  // Serves until SIGTERM or SIGINT. It then calls `on_stop`, and returns when every request that had begun is
  // answered. A second signal withdraws them. At most `workers` posted functions may be unfinished at once.
  void Run(int workers, Handler handler, std::function<void()> on_stop);
  // Does what a first signal does, from any thread.
  void Stop();

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace caffe2_lite::server
