#pragma once

#include <cstdint>
#include <memory>

#include "net/runtime.h"

// What `init` and `finalize` stand for. A context is only ever looked up, never followed, since some
// releases of NCCL finalize one that was never made, and go on using one that was finalized.
namespace nccl_ucx::net {

struct Communicator {
  std::shared_ptr<Runtime> runtime;
  int trafficClass;
  std::shared_ptr<WorkerSet> workers = std::make_shared<WorkerSet>();
};

uintptr_t openContext(int trafficClass);
void openProcessContext();
void closeContext(uintptr_t context);

// Null for a context that has no communicator of its own.
std::shared_ptr<Communicator> findCommunicator(uintptr_t context);
// Null before `init`, and after everything is closed.
std::shared_ptr<Runtime> findRuntime();
// Throws instead.
std::shared_ptr<Runtime> requireRuntime();

}  // namespace nccl_ucx::net
