#pragma once

#include <string>

#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/runtime.h"
#include "caffe2_lite/workspace.h"

namespace caffe2_lite {

// What the rest of the engine needs from a Workspace, and users do not.
struct WorkspaceAccess {
  static Workspace Create(const Options& options, Device::Use use);

  // A workspace with the same Runtime, and the blobs that this one holds itself. Neither keeps the other alive.
  static Workspace Fork(const Workspace& workspace);

  static Runtime& RuntimeOf(const Workspace& workspace);

  // Null if there is no such blob. Valid until the blob is next written or removed.
  static const Blob* Find(const Workspace& workspace, const std::string& name);

  static void RunOnce(Workspace& workspace, const Net& net);
};

}  // namespace caffe2_lite
