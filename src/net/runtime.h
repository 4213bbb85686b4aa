#pragma once

#include <map>
#include <memory>
#include <set>

#include "net/cm/connection_manager.h"
#include "net/device_table.h"
#include "net/progress_thread.h"
#include "telemetry/recorder.h"

namespace nccl_ucx::net {

// The workers of one communicator, by traffic class. Its comms and listeners own them.
using WorkerSet = std::map<int, std::weak_ptr<ucx::Worker>>;

// All that communicators share. Contexts and workers own it, so it lasts until the last of either is gone.
class Runtime final : public std::enable_shared_from_this<Runtime> {
 public:
  explicit Runtime(const DeviceTable::Entries& earlierDevices);

  DeviceTable& devices() { return devices_; }
  cm::ConnectionManager& connections() { return connections_; }

  // Finds the worker in `set` or adds it, and opens the device's ports.
  cm::Side sideFor(uintptr_t context, WorkerSet& set, int device, int trafficClass);
  // The last step before NCCL gets a connection.
  ConnectionHandle wrapped(ConnectionHandle connection, telemetry::Direction direction);

  // For process exit: delivers what peers still lack, and then keeps our threads out of UCX, whose
  // destructors are about to run.
  void halt();

 private:
  class RunningWorker;

  void open(cm::Side& side, int port, std::vector<oob::PortInfo>& list);
  std::shared_ptr<ucx::Worker> workerFor(WorkerSet& set, int trafficClass);

  const Environment environment_;
  const Settings settings_;
  ucx::Ports ports_;
  ucx::SpareThreads spareThreads_;
  DeviceTable devices_;
  const cm::Router router_;
  const TimeSource time_;
  proto::ProcessContext process_;
  const std::shared_ptr<telemetry::Recorder> recorder_;
  std::mutex workerSetsMutex_;
  std::mutex runningMutex_;
  std::set<RunningWorker*> running_;
  cm::ConnectionManager connections_;
};

}  // namespace nccl_ucx::net
