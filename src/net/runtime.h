#pragma once

#include <map>
#include <memory>

#include "net/device_table.h"
#include "net/exchange.h"
#include "net/housekeeper.h"
#include "trace/recorder.h"

namespace nccl_ucx::net {

// A port and a traffic class.
using Lane = std::pair<int, int>;
// The workers of one communicator. Its comms and listeners own them.
using WorkerSet = std::map<Lane, std::weak_ptr<ucx::Worker>>;

// All that communicators share. Contexts and workers own it, so it lasts until the last of either is gone.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  explicit Runtime(const DeviceTable::Entries& earlierDevices);
  ~Runtime();

  DeviceTable& devices() { return devices_; }
  Exchange& exchange() { return exchange_; }
  Housekeeper& housekeeper() { return housekeeper_; }

  // Finds the workers for a device in `set`, or adds them.
  Workers workersFor(WorkerSet& set, int device, int trafficClass);
  // TCP goes where the routes send it, and from 1.20 UCX refuses any other interface. But NCCL pairs unlike
  // interfaces, so a listener answers on the one that leads to the caller. Null if that is `asked`.
  std::shared_ptr<ucx::Worker> detour(WorkerSet& set, const ucx::Worker& asked, const link::Party& peer);
  // The last step before NCCL gets a connection.
  ConnectionHandle traced(ConnectionHandle connection, trace::Direction direction);

 private:
  std::shared_ptr<ucx::Worker> makeWorker(const Lane& lane);

  const Environment environment_;
  const Settings settings_;
  DeviceTable devices_;
  const std::shared_ptr<trace::Recorder> recorder_;
  std::mutex workersMutex_;
  std::map<Lane, std::shared_ptr<ucx::Context>> contexts_;
  Housekeeper housekeeper_;
  Exchange exchange_;
};

}  // namespace nccl_ucx::net
