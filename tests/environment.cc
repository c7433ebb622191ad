// Linked into each test program. It has every Prepare held against its operator's type and size rules.
#include <gtest/gtest.h>

#include <cstdlib>

namespace caffe2_lite {
namespace {

class ChecksFacts final : public testing::Environment {
 public:
  void SetUp() override { setenv("C2L_CHECK_FACTS", "1", /*replace=*/1); }
};

[[maybe_unused]] const testing::Environment* const kChecksFacts = testing::AddGlobalTestEnvironment(new ChecksFacts);

}  // namespace
}  // namespace caffe2_lite
