#pragma once

#include "base/slot_pool.h"
#include "proto/connection/connection_end.h"

namespace nccl_ucx::proto {

struct Receive;

// One buffer of a receive.
struct Buffer {
  static constexpr uint32_t kNoSizeYet = UINT32_MAX;

  bool isFilled() const { return arrived == size; }

  Receive* receive;
  std::byte* data;
  Memory* memory;
  uint32_t capacity;
  uint32_t size;  // of its message
  uint32_t arrived;
  uint32_t wireBytes;
  uint8_t number;  // among its connection's
  bool isExposed;  // the sender may put into it
};

struct Receive : Request {
  Receive(Connection* comm, size_t size) : Request{comm}, count(size), unfilled(size) {}

  std::span<Buffer> buffers() { return std::span(all).first(count); }
  bool isDone() const { return unfilled == 0; }

  const uint8_t count;
  uint8_t unfilled;
  Duration firstSeen{};
  std::array<Buffer, kMaxGroupSize> all;
};

// The receiving end of a connection. Its protocol tells the sender of buffers and matches records to them,
// and this counts the bytes of each message as they arrive.
class Receiver : public ConnectionEnd {
 public:
  ~Receiver() override;

  // Whether the sender's `connect` has returned. NCCL may race several handles, and drop the losers.
  bool isOpen() const { return isOpen_; }

  // Null if too many are in flight. Also after a failure, since messages that came before it may be waiting.
  virtual Receive* receive(std::span<const Target> targets) = 0;
  // For a receive that is done. Both arrays may be null.
  void release(Receive& receive, int* sizes, int* wireSizes) {
    for (const Buffer& buffer : receive.buffers()) {
      --buffer.memory->transfers;
      if (sizes) *sizes++ = static_cast<int>(buffer.size);
      if (wireSizes) *wireSizes++ = static_cast<int>(buffer.wireBytes);
    }
    --peer_.usage.openReceives;
    receives_.release(receive);
  }

  void onRecord(Path& path, const Record& record, Bytes body) override;
  void findOldestWait(Duration now, std::optional<Wait>& oldest) final;
  bool hasRequests() const final { return !receives_.empty(); }
  bool isMemoryInUse() final { return exposed_ > 0 && !isDrained(); }

 protected:
  Receiver(Peer& peer, std::vector<Rail*> rails, uint32_t id)
      : ConnectionEnd(peer, std::move(rails), id, false) {}

  // Null if too many are in flight.
  Receive* add(std::span<const Target> targets);
  // Null unless it is posted and not filled, so a number from the peer is safe here.
  Buffer* findUnfilled(uint32_t number) {
    Receive* receive = receives_.find(number % kMaxReceives);
    Buffer* buffer =
        receive && number / kMaxReceives < receive->count ? &receive->all[number / kMaxReceives] : nullptr;
    return buffer && !buffer->isFilled() ? buffer : nullptr;
  }
  void expose(Buffer& buffer) { exposed_ += buffer.isExposed = buffer.capacity > 0; }
  // If the message does not fit, fails both ends and returns false.
  bool admit(Buffer& buffer, const Record& record) {
    if (record.size > buffer.capacity) return failOverrun(record.size, buffer.capacity), false;
    if (buffer.size == Buffer::kNoSizeYet) buffer.size = record.size;
    if (record.size != buffer.size || record.bytes() > buffer.size - buffer.arrived) rejectRecord();
    return true;
  }
  // For a record that has been admitted. Returns whether the buffer is filled.
  bool fill(Buffer& buffer, const Record& record) {
    buffer.arrived += record.bytes();
    buffer.wireBytes += record.wireBytes();
    if (!buffer.isFilled()) return false;
    exposed_ -= buffer.isExposed;
    if (--buffer.receive->unfilled == 0 && isActive()) endWaits(1);
    return true;
  }
  // Last of all for each record that brings bytes.
  void countRecord(Path& path, const Record& record) {
    path.rail().meter().onData(record);
    ++recordsSeen_;
    if (isDrained()) end(State::PeerClosed);
  }
  void markOpen();
  void onEnded() override;

 private:
  void endWaits(unsigned receives) {
    for (waiting_ -= receives; receives > 0; --receives) peer_.usage.receiveWait.release();
  }
  // Whether nothing more can come from the sender.
  bool isDrained() const { return sessionEnded_ || (closeReceived_ && recordsSeen_ == recordsInAll_); }

  bool isOpen_ = false;
  unsigned waiting_ = 0;  // receives that hold the stopwatch
  unsigned exposed_ = 0;
  uint32_t recordsSeen_ = 0;
  uint32_t recordsInAll_ = 0;
  SlotPool<Receive, kMaxReceives> receives_;
};

inline Receive* Receiver::add(std::span<const Target> targets) {
  // Whatever can be refused is refused before anything has changed.
  for (const Target& target : targets.subspan(1)) memoryFor(target.memory, target.data, target.capacity);
  Memory* memory = &memoryFor(targets[0].memory, targets[0].data, targets[0].capacity);
  Receive* receive = receives_.acquire(owner_, targets.size());
  if (!receive) return nullptr;
  for (size_t i = 0; i < targets.size(); ++i) {
    const Target& target = targets[i];
    if (i > 0) memory = &memoryFor(target.memory, target.data, target.capacity);
    ++memory->transfers;
    const auto number = static_cast<uint8_t>(i * kMaxReceives + receives_.indexOf(*receive));
    receive->all[i] = {receive, target.data, memory, target.capacity, Buffer::kNoSizeYet, 0,
                       0,       number,      false};
  }
  ++peer_.usage.openReceives;
  if (isActive()) {
    ++waiting_;
    peer_.usage.receiveWait.hold();
  }
  return receive;
}

}  // namespace nccl_ucx::proto
