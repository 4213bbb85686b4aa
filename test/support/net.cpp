#include "support/net.h"

#include "support/buffer.h"

namespace nccl_ucx::test {
namespace {

constexpr uint64_t kCommId = 0x1234;  // as in NCCL, equal in every rank

void expectSuccess(ncclResult_t result, const char* entry, Where where) {
  if (result != ncclSuccess) fail(std::string(entry) + " returned " + cli::resultName(result), where);
}

}  // namespace

std::unique_ptr<Plugin> loadPlugin(int table) {
  return Plugin::load(pluginPath(), table);
}

Net::Net(Rank& rank, int trafficClass) : rank_(rank), plugin_(loadPlugin(rank.table())) {
  const std::vector<int> devices = numbers("PLUGIN_TEST_DEVICES", {0});
  EXPECT_OK(plugin_->init(&context_, captureLine, kCommId, trafficClass));
  device_ = devices[rank.index() % devices.size()] % deviceCount();
}

void Net::finalize() {
  if (!finalized_) EXPECT_OK(plugin_->finalize(context_));
  finalized_ = true;
}

int Net::deviceCount() const {
  int count = 0;
  EXPECT_OK(plugin_->devices(&count));
  EXPECT_LE(1, count);
  return count;
}

ncclNetProperties_v12_t Net::properties(int device) const {
  ncclNetProperties_v12_t properties{};
  EXPECT_OK(plugin_->getProperties(device, &properties));
  return properties;
}

Listener Net::listen(Where where) {
  Listener listener;
  fillCanary(listener.handle);
  expectSuccess(plugin_->listen(context_, device_, listener.handle.data(), &listener.comm), "listen", where);
  EXPECT(listener.comm != nullptr);
  return listener;
}

void* Net::tryConnect(Handle& handle, Where where) {
  void* comm = nullptr;
  expectSuccess(plugin_->connect(context_, device_, handle.data(), &comm), "connect", where);
  return comm;
}

void* Net::tryAccept(Listener& listener, Where where) {
  void* comm = nullptr;
  expectSuccess(plugin_->accept(listener.comm, &comm), "accept", where);
  if (comm != nullptr) expectSuccess(plugin_->closeListen(listener.comm), "closeListen", where);
  return comm;
}

Connection Net::connect(const Handle& handle, Where where) {
  Handle privateCopy = handle;
  void* comm = nullptr;
  const auto connected = [&] { return (comm = tryConnect(privateCopy, where)) != nullptr; };
  waitUntil("connect", connected, where);
  return adopt(comm, handle);
}

Connection Net::accept(Listener& listener, Where where) {
  void* comm = nullptr;
  const auto accepted = [&] { return (comm = tryAccept(listener, where)) != nullptr; };
  waitUntil("accept", accepted, where);
  return adopt(comm, listener.handle);
}

ncclResult_t Net::connectFailure(Handle handle, Where where) {
  ncclResult_t result = ncclSuccess;
  const auto failed = [&] {
    void* comm = kStalePointer;
    result = plugin_->connect(context_, device_, handle.data(), &comm);
    if (comm != nullptr) fail("connect was to fail, but it left a comm", where);
    return result != ncclSuccess;
  };
  waitUntil("connect to fail", failed, where);
  return result;
}

Listener Net::listenFor(int peer, Where where) {
  Listener listener = listen(where);
  rank_.tell(peer, listener.handle, where);
  return listener;
}

Connection Net::connectTo(int peer, Where where) {
  return connect(rank_.hear<Handle>(peer, where), where);
}

Connection Net::acceptFrom(int peer, Where where) {
  Listener listener = listenFor(peer, where);
  return accept(listener, where);
}

Connection Net::adopt(void* comm, const Handle& handle) const {
  uint64_t id = 0;
  for (const std::byte value : handle) id = mix(id, std::to_integer<uint64_t>(value));
  return {plugin_.get(), comm, id};
}

}  // namespace nccl_ucx::test
