#include "predictor/model_io.h"

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

NetPair LoadModel(const std::filesystem::path& path) { Fail("no reader knows ", path.string()); }
NetPair LoadModel(const SharedBytes& bytes) { Fail("no reader knows these ", bytes.size, " bytes"); }
void ConvertModel(const std::filesystem::path& from, const std::filesystem::path&, ModelFormat) { LoadModel(from); }

}  // namespace caffe2_lite
