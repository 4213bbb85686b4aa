// The plugin under test as one communicator uses it: loaded, initialised, and connected to other ranks.
// Whatever these classes do must succeed, or the rank fails. Cases that expect an error call plugin().
#pragma once

#include <array>
#include <memory>

#include "cli/host/plugin.h"
#include "support/rank.h"

namespace nccl_ucx::test {

using cli::Plugin;
using Handle = std::array<std::byte, NCCL_NET_HANDLE_MAXSIZE>;

#define EXPECT_OK(...) EXPECT_EQ((__VA_ARGS__), ncclSuccess)

// What NCCL may leave in an output before a call. It points nowhere.
inline void* const kStalePointer = reinterpret_cast<void*>(0xDEAD0008);

std::unique_ptr<Plugin> loadPlugin(int table);

struct Listener {
  void* comm = nullptr;
  Handle handle{};
};

// A new sendComm or recvComm, for a Sender or Receiver to own.
struct Connection {
  Plugin* plugin;
  void* comm;
  uint64_t id;  // the same at both ends
};

class Net {
 public:
  explicit Net(Rank& rank, int trafficClass = NCCL_NET_TRAFFIC_CLASS_UNDEF);
  ~Net() { finalize(); }
  Net(const Net&) = delete;
  Net& operator=(const Net&) = delete;

  Plugin& plugin() const { return *plugin_; }
  void* context() const { return context_; }
  void finalize();

  int deviceCount() const;
  ncclNetProperties_v12_t properties(int device) const;
  // The device for the calls below: at first, the rank's entry in PLUGIN_TEST_DEVICES, or 0.
  int device() const { return device_; }
  void useDevice(int device) { device_ = device; }

  Listener listen(Where where = {});
  // One call each. A null comm is "not yet". The listener is closed once it has accepted, as NCCL does.
  void* tryConnect(Handle& handle, Where where = {});
  void* tryAccept(Listener& listener, Where where = {});
  // These retry until it is done.
  Connection connect(const Handle& handle, Where where = {});
  Connection accept(Listener& listener, Where where = {});
  // Retries until connect fails, and returns how.
  ncclResult_t connectFailure(Handle handle, Where where = {});

  // The same, with the handle going through the side channel.
  Listener listenFor(int peer, Where where = {});
  Connection connectTo(int peer, Where where = {});
  Connection acceptFrom(int peer, Where where = {});

  // For a comm that came from tryConnect or tryAccept, with the handle as listen wrote it.
  Connection adopt(void* comm, const Handle& handle) const;

 private:
  Rank& rank_;
  std::unique_ptr<Plugin> plugin_;
  void* context_ = nullptr;
  bool finalized_ = false;
  int device_ = 0;
};

}  // namespace nccl_ucx::test
