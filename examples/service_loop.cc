// The loop of a service: worker threads share one Predictor, each request has a deadline, and a bad one fails alone.
//
// A request is a line of standard input with the 64 pixels of a digit. Its answer begins with the number of that line.
#include <caffe2_lite/predictor.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int kWorkers = 4;
constexpr int64_t kSide = 8;
constexpr auto kPatience = std::chrono::seconds(5);

struct Request {
  int number;
  std::string text;
};

// Stands for the service's queue or socket.
class Requests {
 public:
  std::optional<Request> Next() {
    const std::scoped_lock lock(mutex_);
    std::string line;
    if (!std::getline(std::cin, line)) return {};
    return Request{++count_, line};
  }

 private:
  std::mutex mutex_;
  int count_ = 0;
};

std::string Answer(const caffe2_lite::Predictor& predictor, const std::string& text) try {
  std::istringstream words(text);
  const std::vector<float> pixels(std::istream_iterator<float>(words), {});
  const caffe2_lite::TensorMap outputs =
      predictor.Run({{"images", caffe2_lite::Tensor::FromValues({1, kSide, kSide}, pixels)}},
                    {.deadline = std::chrono::steady_clock::now() + kPatience});
  const auto scores = outputs.at("probabilities").values<float>();
  return std::to_string(std::ranges::max_element(scores) - scores.begin());
} catch (const caffe2_lite::Interrupted&) {
  return "too late";
} catch (const caffe2_lite::Error& error) {
  return std::string("refused: ") + error.what();
}

}  // namespace

int main(int argc, char** argv) try {
  // One thread for each call gives the most answers a second. More would make a single call finish sooner.
  const auto predictor = caffe2_lite::Predictor::Load(argc > 1 ? argv[1] : "model.onnx", {.threads = 1});
  Requests requests;
  std::vector<std::jthread> workers(kWorkers);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      while (const std::optional<Request> request = requests.Next())
        std::printf("%d %s\n", request->number, Answer(predictor, request->text).c_str());
    });
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
