#pragma once

#include <memory>
#include <string>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/options.h"

namespace caffe2_lite {

// Defined in <caffe2_lite/net.pb.h>.
class NetDef;
class OperatorDef;

// Named blobs, and the nets that read and write them. Const methods may be called from many threads at once; any other
// call needs the workspace, and its children, to itself.
class Workspace {
 public:
  explicit Workspace(const Options& options = {});
  Workspace(Workspace&& other) noexcept;
  Workspace& operator=(Workspace&& other) noexcept;
  ~Workspace();

  // A workspace that sees this one's blobs and keeps them alive. What the child writes stays in the child, and hides a
  // blob of the same name here.
  Workspace CreateChild() const;

  // Adds an empty blob, unless the name is already visible.
  void CreateBlob(const std::string& name);
  // In a workspace on a GPU, a tensor is moved there.
  void FeedBlob(const std::string& name, Blob value);
  // Throws if there is no such blob.
  Blob FetchBlob(const std::string& name) const;
  bool HasBlob(const std::string& name) const;
  // Returns false if this workspace itself has no such blob. A parent's blob is never removed.
  bool RemoveBlob(const std::string& name);
  // Sorted names, with and without those of the parents.
  std::vector<std::string> Blobs() const;
  std::vector<std::string> LocalBlobs() const;

  // Checks a net and keeps it under its name. Every blob that it reads must exist.
  void CreateNet(const NetDef& net, bool overwrite = false);
  // Runs a created net and keeps every blob that it writes. After an error the workspace is unchanged.
  void RunNet(const std::string& name);
  // Returns false if there is no such net.
  bool DeleteNet(const std::string& name);
  std::vector<std::string> Nets() const;

  void RunNetOnce(const NetDef& net);
  void RunOperatorOnce(const OperatorDef& op);

 private:
  friend struct WorkspaceAccess;
  struct State;

  explicit Workspace(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace caffe2_lite
