#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nccl/net.h"

namespace nccl_ucx::cli {

// Any NCCL net plugin, loaded as NCCL loads it and called through one of its tables.
//
// Every call has the newest table's shape, less the arguments that NCCL leaves null, and returns the plugin's
// own result. An argument that the chosen table lacks is dropped; an entry it lacks, or a size that its `int`
// cannot hold, gives ncclInternalError. Like the plugin's entries, the calls may come from any thread.
class Plugin {
 public:
  static constexpr int kOldestVersion = 5;
  static constexpr int kNewestVersion = 12;
  static constexpr int kMaxGroup = 64;  // buffers in one irecv

  // `name` is what NCCL_NET_PLUGIN takes: a path, a file name, or the X of libnccl-net-X.so. Version 0 picks
  // the newest table. Throws std::runtime_error with the cause. Destroying the object unloads the library.
  static std::unique_ptr<Plugin> load(const std::string& name, int version = 0);
  // For a table inside this program.
  static std::unique_ptr<Plugin> wrap(const ncclNet_v6_t& table);

  virtual ~Plugin() = default;

  const std::string& path() const { return path_; }
  int version() const { return version_; }
  // Every table that the library exports, oldest first.
  const std::vector<int>& versions() const { return versions_; }
  // Any other symbol of the library, or null.
  void* symbol(const char* name) const;
  // The chosen ncclNet_vN_t itself.
  virtual const void* table() const = 0;
  virtual const char* name() const = 0;
  virtual bool hasRegMrDmaBuf() const = 0;
  virtual bool hasMakeVDevice() const = 0;

  // Before v11 there is no context: it comes back null, and `finalize` does nothing. On v10 the traffic class
  // of the latest `init` goes to each `connect`.
  virtual ncclResult_t init(void** context, ncclDebugLogger_t logger, uint64_t commId = 0,
                            int trafficClass = NCCL_NET_TRAFFIC_CLASS_UNDEF) = 0;
  virtual ncclResult_t finalize(void* context) const = 0;
  virtual ncclResult_t devices(int* count) const = 0;
  // The plugin fills a struct of junk, as NCCL's is. Members that the table lacks get NCCL's defaults.
  virtual ncclResult_t getProperties(int device, ncclNetProperties_v12_t* properties) const = 0;
  virtual ncclResult_t makeVDevice(int* device, const std::vector<int>& members) const = 0;

  virtual ncclResult_t listen(void* context, int device, void* handle, void** listenComm) const = 0;
  virtual ncclResult_t connect(void* context, int device, void* handle, void** sendComm) const = 0;
  virtual ncclResult_t accept(void* listenComm, void** recvComm) const = 0;
  virtual ncclResult_t closeSend(void* sendComm) const = 0;
  virtual ncclResult_t closeRecv(void* recvComm) const = 0;
  virtual ncclResult_t closeListen(void* listenComm) const = 0;

  virtual ncclResult_t regMr(void* comm, void* data, size_t size, int type, void** mhandle) const = 0;
  virtual ncclResult_t regMrDmaBuf(void* comm, void* data, size_t size, int type, uint64_t offset, int fd,
                                   void** mhandle) const = 0;
  virtual ncclResult_t deregMr(void* comm, void* mhandle) const = 0;

  virtual ncclResult_t isend(void* sendComm, void* data, size_t size, int tag, void* mhandle,
                             void** request) const = 0;
  virtual ncclResult_t irecv(void* recvComm, int n, void** data, size_t* sizes, int* tags, void** mhandles,
                             void** request) const = 0;
  virtual ncclResult_t iflush(void* recvComm, int n, void** data, int* sizes, void** mhandles,
                              void** request) const = 0;
  virtual ncclResult_t test(void* request, int* done, int* sizes) const = 0;

 private:
  std::shared_ptr<void> library_;
  std::string path_;
  int version_ = 0;
  std::vector<int> versions_;
};

// "ncclRemoteError", for example.
const char* resultName(ncclResult_t result);

}  // namespace nccl_ucx::cli
