#include "cli/control/connections.h"

#include <sched.h>

#include <algorithm>

#include "base/text.h"
#include "cli/control/channel.h"

namespace nccl_ucx::cli {
namespace {

std::vector<Connection> allocate(Network& network, const std::vector<End>& ends,
                                 const std::optional<Buffer>& shared) {
  std::vector<Connection> connections;
  connections.reserve(ends.size());
  for (const End& end : ends) {
    connections.push_back(shared ? Connection{nullptr, *shared, shared->size()}
                                 : Connection{nullptr,
                                              Buffer(end.bufferBytes, network.gpu.get(), network.contents),
                                              end.bufferBytes});
    network.progressed = true;
  }
  return connections;
}

void flush(const Plugin& plugin, const Connection& receiver, void* data, int size) {
  void* mhandle = receiver.mhandle;
  void* request = nullptr;
  require("iflush", plugin.iflush(receiver.comm, 1, &data, &size, &mhandle, &request));
  for (int done = request == nullptr; !done;) require("test", plugin.test(request, &done, nullptr));
}

}  // namespace

void throwFailedCall(const char* entry, ncclResult_t result) {
  throw std::runtime_error(formatted("the plugin's %s returned %s", entry, resultName(result)));
}

Connections::Connections(Network& network, void* context, const Listen& listen)
    : receivers(allocate(network, listen.receivers, network.sharedReceiveBuffer)),
      network_(network),
      context_(context),
      listeners_(receivers.size()),
      handles_(receivers.size()) {
  const auto start = Clock::now();
  for (size_t i = 0; i < receivers.size(); ++i) {
    const int device = listen.receivers[i].device;
    require("listen", network.plugin->listen(context_, device, handles_[i].data(), &listeners_[i]));
  }
  listenSeconds_ = secondsSince(start);
}

double Connections::connect(Connect request) {
  const Plugin& plugin = *network_.plugin;
  senders = allocate(network_, request.senders, network_.sharedSendBuffer);
  // Unchecked messages carry what they find there, and a plugin may shrink zeros to nothing.
  for (size_t i = 0; i < senders.size() && !network_.sharedSendBuffer; ++i) {
    senders[i].buffer.fill(0, senders[i].bufferBytes, i);
    network_.progressed = true;
  }
  const auto start = Clock::now();
  for (size_t pending = senders.size() + receivers.size(); pending > 0;) {
    const size_t before = pending;
    for (size_t i = 0; i < senders.size(); ++i) {
      void*& comm = senders[i].comm;
      if (comm) continue;
      require("connect",
              plugin.connect(context_, request.senders[i].device, request.handles.at(i).data(), &comm));
      if (comm) --pending;
    }
    for (size_t i = 0; i < receivers.size(); ++i) {
      if (receivers[i].comm) continue;
      require("accept", plugin.accept(listeners_[i], &receivers[i].comm));
      if (!receivers[i].comm) continue;
      require("closeListen", plugin.closeListen(listeners_[i]));
      --pending;
    }
    if (pending == before) {
      sched_yield();
    } else {
      network_.progressed = true;
    }
  }
  const double seconds = listenSeconds_ + secondsSince(start);

  const int type = network_.gpu ? NCCL_PTR_CUDA : NCCL_PTR_HOST;
  for (auto* side : {&senders, &receivers}) {
    for (Connection& end : *side) {
      if (end.bufferBytes == 0) continue;
      require("regMr", plugin.regMr(end.comm, end.buffer.data(), end.bufferBytes, type, &end.mhandle));
      network_.progressed = true;
    }
  }
  return seconds;
}

void Connections::close() {
  for (auto* side : {&senders, &receivers}) {
    for (const Connection& end : *side) closeConnection(network_, end, side == &senders);
  }
}

void closeConnection(Network& network, const Connection& end, bool sends) {
  const Plugin& plugin = *network.plugin;
  if (end.bufferBytes > 0) require("deregMr", plugin.deregMr(end.comm, end.mhandle));
  require("close", sends ? plugin.closeSend(end.comm) : plugin.closeRecv(end.comm));
  network.progressed = true;
}

uint64_t readNumber(const Network& network, const Connection& receiver) {
  uint64_t number = 0;
  if (network.gpu) flush(*network.plugin, receiver, receiver.buffer.data(), sizeof number);
  receiver.buffer.read(0, &number, sizeof number);
  return number;
}

uint64_t countWrong(const Network& network, const Connection& receiver, size_t offset, size_t size,
                    int arrivedSize, uint64_t seed) {
  const size_t arrived = std::max(arrivedSize, 0);
  const size_t common = std::min(arrived, size);
  if (network.gpu && common > 0) {
    flush(*network.plugin, receiver, receiver.buffer.data() + offset, static_cast<int>(common));
  }
  return std::max(arrived, size) - common + receiver.buffer.countWrong(offset, common, seed);
}

}  // namespace nccl_ucx::cli
