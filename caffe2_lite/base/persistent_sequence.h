#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "caffe2_lite/blob.h"

namespace caffe2_lite {

// What a Blob that is a sequence holds. It never changes. An edit gives a new sequence that shares a balanced tree with
// the old one, so it takes logarithmic time whoever else still reads that. Thread-safe.
class PersistentSequence {
 public:
  struct Node;
  using Tree = std::shared_ptr<const Node>;

  // Throws if the blob is no sequence.
  static const PersistentSequence& Of(const Blob& blob);

  explicit PersistentSequence(Blob::Sequence elements);
  explicit PersistentSequence(Tree tree);

  int64_t size() const { return size_; }
  const Blob& operator[](int64_t position) const;
  // After an edit, the first call takes linear time.
  const Blob::Sequence& elements() const;

  Blob With(int64_t position, const Blob& element) const;
  Blob Without(int64_t position) const;

 private:
  // A value that is made on first need. It takes no lock, so a fork cannot leave one held.
  template <class T>
  class Lazy {
   public:
    Lazy() = default;
    explicit Lazy(T value) : value_(new T(std::move(value))) {}
    Lazy(const Lazy&) = delete;
    Lazy& operator=(const Lazy&) = delete;
    ~Lazy() { delete value_.load(); }

    const T* IfMade() const { return value_.load(); }

    template <class Make>
    const T& Get(const Make& make) const {
      const T* made = value_.load();
      if (made != nullptr) return *made;
      auto own = std::make_unique<const T>(make());
      return value_.compare_exchange_strong(made, own.get()) ? *own.release() : *made;
    }

   private:
    mutable std::atomic<const T*> value_ = nullptr;
  };

  static Blob BlobOf(Tree tree);
  const Tree& tree() const;

  int64_t size_;
  // One of the two is there from the start.
  Lazy<Blob::Sequence> elements_;
  Lazy<Tree> tree_;
};

}  // namespace caffe2_lite
