#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/status.h"

namespace nccl_ucx {

inline constexpr size_t kMaxMessageSize = size_t{1} << 30;
inline constexpr int kMaxGroupSize = 8;
inline constexpr size_t kMaxReceives = 32;
inline constexpr size_t kMaxSends = kMaxReceives * kMaxGroupSize;
inline constexpr size_t kMaxRails = 8;

class Connection;

// What NCCL holds for a transfer under way.
struct Request {
  Connection* owner;
};

// What NCCL holds for registered memory. Only the connection that made one knows what is in it.
struct Registration {};

// Memory that NCCL asks to register.
struct MemoryRange {
  void* address;
  size_t size;
  bool onGpu;
  int dmaBuf = -1;  // NCCL's descriptor for it, which is closed after the call
  uint64_t dmaBufOffset = 0;
};

struct Message {
  const std::byte* data;
  uint32_t size;
  int tag;
  Registration* memory;
  void* profilerHandle = nullptr;
};

// Whether a kernel polls a receive buffer while it fills, as under LL and LL128.
enum class Polling : uint8_t { No, Yes, Unknown };

struct Target {
  std::byte* data;
  uint32_t capacity;
  int tag;
  Registration* memory;
  Polling polling;
  void* profilerHandle;  // with no initializer, which an array of these would run for every receive
};

// Who is at the other end, and how it is reached.
struct Route {
  uint64_t connection = 0;  // the same at both ends
  uint64_t peerProcess = 0;
  std::string peerName;
  std::string device;
  int port = 0;  // the first of the device's
};

// One end of a one-way connection: NCCL's sendComm or recvComm. Any thread may call. A call that returns
// a failure has logged it, or an earlier one has.
class Connection {
 public:
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  virtual Registration* registerMemory(const MemoryRange& range) = 0;
  // Nothing touches the memory afterwards, even if that takes ending the connection.
  virtual void deregisterMemory(Registration* memory) = 0;

  // These leave `request` null if too many are in flight, or if there is nothing to flush.
  [[nodiscard]] virtual Status send(const Message& message, Request*& request);
  [[nodiscard]] virtual Status receive(std::span<const Target> targets, Request*& request);
  [[nodiscard]] virtual Status flush(std::span<const Target> targets, Request*& request);
  // Once done, the request is gone and `sizes`, unless null, holds a size for each of its buffers.
  // `wireSizes` likewise says what each took after compression.
  [[nodiscard]] virtual Status test(Request& request, bool& done, int* sizes, int* wireSizes) = 0;

  virtual Route route() const = 0;

  // Destroys this. What was called sent is still delivered.
  virtual void close() noexcept = 0;

 protected:
  Connection() = default;
  ~Connection() = default;
};

struct ConnectionCloser {
  void operator()(Connection* connection) const { connection->close(); }
};
using ConnectionHandle = std::unique_ptr<Connection, ConnectionCloser>;

}  // namespace nccl_ucx
