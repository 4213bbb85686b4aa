// The two ends of a connection, with transfers that check themselves.
//
// A message's bytes follow from its connection, its tag, its place among that tag's messages and its size. So
// every completed receive proves that the right message reached the right buffer, and that nothing else did.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "support/buffer.h"
#include "support/net.h"

namespace nccl_ucx::test {

constexpr int kMaxGroup = 8;
constexpr int kMaxReceives = NCCL_NET_MAX_REQUESTS;
constexpr int kMaxSends = kMaxReceives * kMaxGroup;

// A comm registers one buffer, as NCCL's do, and each message in flight takes a slot of it.
struct Slots {
  size_t count = 8;
  size_t bytes = 4 * kKiB;
};

// A send, or one buffer of a receive.
struct Message {
  size_t size = 0;
  int tag = 0;
};

class Comm;

class Request {
 public:
  // One `test`, unless the request has ended. True once it has, well or badly.
  bool poll(Where where = {});
  // Waits for the end and returns its result.
  ncclResult_t outcome(Where where = {});
  // Waits for success and returns the sizes that `test` gave.
  std::vector<int> wait(Where where = {});
  ncclResult_t result() const { return result_; }

 private:
  friend class Comm;
  friend class Sender;
  friend class Receiver;

  struct Part {
    Bytes slot;
    size_t size;
    uint64_t seed;
  };

  void check(Where where) const;

  Comm* comm_ = nullptr;
  void* request_ = nullptr;
  bool receive_ = false;
  bool ended_ = false;
  ncclResult_t result_ = ncclSuccess;
  std::vector<Part> parts_;
  std::vector<int> sizes_;
};

// For a request of one buffer that a case has posted by itself. Waits for success and returns the size.
int waitForRawRequest(const Plugin& plugin, void* request, Where where = {});

class Comm {
 public:
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;

  void* raw() const { return connection_.comm; }
  void* registration() const { return registration_; }
  Buffer& buffer() { return buffer_; }
  size_t freeSlots() const { return free_.size(); }

  void deregister(Where where = {});
  // Deregisters first. The destructor does the same.
  void close(Where where = {});

 protected:
  using CloseEntry = ncclResult_t (Plugin::*)(void*) const;

  Comm(Connection connection, Slots slots, CloseEntry closeEntry);
  ~Comm() { close(); }

  Plugin& plugin() const { return *connection_.plugin; }
  Request prepare(const std::vector<Message>& messages);
  // Undoes `prepare` if the plugin answered "not yet".
  std::optional<Request> settle(Request request, const std::vector<Message>& messages, Where where);

 private:
  friend class Request;

  Connection connection_;
  CloseEntry closeEntry_;
  Buffer buffer_;
  void* registration_ = nullptr;
  bool registered_ = true;
  std::vector<Bytes> free_;
  std::map<int, uint64_t> posted_;
};

// The `try` calls give nothing if the plugin said "not yet", and a request that has ended if it gave an
// error.
class Sender : public Comm {
 public:
  explicit Sender(Connection connection, Slots slots = {}) : Comm(connection, slots, &Plugin::closeSend) {}
  std::optional<Request> trySend(Message message, Where where = {});
  Request send(Message message, Where where = {});
};

class Receiver : public Comm {
 public:
  explicit Receiver(Connection connection, Slots slots = {}) : Comm(connection, slots, &Plugin::closeRecv) {}
  std::optional<Request> tryReceive(const std::vector<Message>& group, Where where = {});
  Request receiveGroup(const std::vector<Message>& group, Where where = {});
  Request receive(Message buffer, Where where = {}) { return receiveGroup({buffer}, where); }
  // Receives one message that fills its buffer.
  void expect(Message message, Where where = {});
};

}  // namespace nccl_ucx::test
