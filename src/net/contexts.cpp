#include "net/contexts.h"

#include <algorithm>
#include <deque>

#include <dlfcn.h>
#include <pthread.h>

#include "base/log.h"
#include "net/exit.h"
#include "ucx/config/library.h"

namespace nccl_ucx::net {
namespace {

struct Process {
  std::mutex mutex;
  std::weak_ptr<Runtime> runtime;
  std::shared_ptr<Runtime> heldForOldTables;
  std::map<uintptr_t, std::shared_ptr<Communicator>> communicators;
  DeviceTable::Entries lastDevices;
  // NCCL 2.29.7 to 2.30.7 reads and writes a traffic class through a context, so each is the address of one.
  // None is freed or reused, and none is read back.
  std::deque<int> contexts;
};

// Never destroyed, since NCCL's threads may still call while the process exits.
Process* process = nullptr;

[[gnu::constructor]] void onLoad() {
  process = new Process;
  // A forked child has none of our threads or sockets, so it starts afresh, and leaves the rest untouched.
  static std::array<Process*, 16> ancestors;
  pthread_atfork(nullptr, nullptr, [] {
    std::shift_right(ancestors.begin(), ancestors.end(), 1);
    ancestors[0] = process;
    process = new Process;
  });
}

// Runs before UCX's own destructors, which must not find our threads inside UCX.
[[gnu::destructor]] void onExit() {
  beginExit([] {
    const std::unique_lock lock(process->mutex, std::try_to_lock);
    if (!lock) return;
    process->heldForOldTables = process->runtime.lock();
    if (process->heldForOldTables) process->heldForOldTables->halt();
  });
}

const char* pluginPath() {
  Dl_info info{};
  return dladdr(&process, &info) ? info.dli_fname : "?";
}

// NCCL's own GIN and RMA open "libibverbs.so". If UCX has brought a libibverbs of its own, as conda's does,
// they would get the system's as a second copy, which then finds no device. Asking for that name from here,
// where UCX's folder is on the search path, gives it to the copy that is loaded.
void shareVerbsWithNccl() {
  if (void* verbs = dlopen("libibverbs.so", RTLD_LAZY | RTLD_NOLOAD)) dlclose(verbs);
}

std::shared_ptr<Runtime> startRuntime() {
  std::shared_ptr<Runtime> runtime = process->runtime.lock();
  if (!runtime) process->runtime = runtime = std::make_shared<Runtime>(process->lastDevices);
  shareVerbsWithNccl();
  log::info("nccl-ucx %s (%s), UCX %s, devices: %s", NCCL_UCX_VERSION, pluginPath(),
            ucx::libraryDescription().c_str(), runtime->devices().summary().c_str());
  return runtime;
}

}  // namespace

uintptr_t openContext(int trafficClass) {
  const std::lock_guard lock(process->mutex);
  auto communicator = std::make_shared<Communicator>(Communicator{startRuntime(), trafficClass});
  const auto context = reinterpret_cast<uintptr_t>(&process->contexts.emplace_back(trafficClass));
  process->communicators.emplace(context, std::move(communicator));
  return context;
}

// NCCL 2.22 to 2.25 call `init` again after an unload. The settings are then read anew, unless the runtime is
// in use, or has fused devices whose numbers NCCL remembers.
void openProcessContext() {
  const std::lock_guard lock(process->mutex);
  std::shared_ptr<Runtime>& held = process->heldForOldTables;
  if (held && !held->devices().hasFused()) held.reset();
  held = startRuntime();
}

void closeContext(uintptr_t context) {
  std::unique_lock lock(process->mutex);
  const auto closed = process->communicators.extract(context);
  if (closed) process->lastDevices = closed.mapped()->runtime->devices().entries();
  lock.unlock();
  if (closed) closed.mapped()->runtime->connections().reap(context);
}

std::shared_ptr<Communicator> findCommunicator(uintptr_t context) {
  const std::lock_guard lock(process->mutex);
  const auto found = process->communicators.find(context);
  return found == process->communicators.end() ? nullptr : found->second;
}

std::shared_ptr<Runtime> findRuntime() {
  const std::lock_guard lock(process->mutex);
  return process->runtime.lock();
}

std::shared_ptr<Runtime> requireRuntime() {
  std::shared_ptr<Runtime> runtime = findRuntime();
  if (!runtime) throw Error(Status::InvalidUsage, "called before a successful init, or after finalize");
  return runtime;
}

}  // namespace nccl_ucx::net
