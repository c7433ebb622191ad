#pragma once

#include <list>
#include <mutex>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {

// The Callers that no call is using, with their working memory. Thread-safe.
class CallerPool {
 public:
  // It goes back when this ends, unless a call on a device has failed.
  class Loan {
   public:
    Loan(CallerPool& pool, Runtime& runtime);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Caller& caller() { return borrowed_.front(); }

   private:
    CallerPool& pool_;
    std::list<Caller> borrowed_;  // Moving it between lists allocates nothing.
    bool has_device_;
    int exceptions_;
  };

  void Clear();

 private:
  Mutex mutex_;
  std::list<Caller> idle_;
};

}  // namespace caffe2_lite
