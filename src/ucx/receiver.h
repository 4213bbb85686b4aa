#pragma once

#include "base/slot_pool.h"
#include "ucx/channel.h"

namespace nccl_ucx::ucx {

struct Receive;

// One buffer of a receive.
struct Buffer {
  enum class State : uint8_t {
    Posted,
    Named,    // the sender has been told of it, or is about to be
    Filling,  // some of the bytes are here, or UCX is fetching them
    Filled,
  };

  Receive* receive;
  std::byte* data;
  Memory* memory;
  uint32_t capacity;
  int tag;
  uint32_t total;  // of the message that met it
  uint32_t size;   // of the part that comes over this channel
  uint16_t slot;
  uint16_t senderSlot;
  State state;
  Buffer* next;
};

struct Receive : Request {
  explicit Receive(Connection* receiver) : Request{receiver} {}

  std::span<Buffer> buffers() { return std::span(all).first(count); }

  uint8_t count = 0;
  uint8_t unfilled = 0;
  bool isFlush = false;
  Clock::time_point firstSeen{};
  std::array<Buffer, kMaxGroupSize> all;
};

// The receiving end of a channel. A path decides how each buffer finds its message.
class Receiver : public Channel {
 public:
  Status receive(std::span<const Target> targets, Request*& request) final;
  Status flush(std::span<const Target> targets, Request*& request) final;
  Status test(Request& request, bool& done, int* sizes) final;
  Route route() const final { return routeFor(session_.peer().worker); }

  // Whether the sender's `connect` is done. Takes the lock, and throws if it never will be.
  bool pollTaken();
  // Whether the sender's first word has come through UCX.
  bool isOpen() const { return open_; }

  void onRecord(const Record& record, Bytes body) final;
  // Returns whether it keeps the descriptor.
  virtual bool onRendezvous(const Record& record, void* descriptor);
  void findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) final;

 protected:
  Receiver(Session& session, Flow& flow, uint32_t number)
      : Channel(session, flow, number, RecordKind::ReceiverClosed) {}

  virtual void post(Buffer& buffer) = 0;
  // Each returns false for a record that makes no sense here.
  virtual bool onTagged(const Record&, Bytes) { return false; }
  virtual bool onMore(Bytes body);
  // Tells the sender of a buffer; false if the flow is blocked.
  virtual bool announce(const Buffer& buffer) = 0;

  void name(Buffer& buffer);
  // Gives a buffer its message; if that does not fit, fails both ends and returns false.
  bool meet(Buffer& buffer, const Record& record);
  // Takes the first bytes of a met buffer, of which `stored` are there already. The rest come as More.
  bool startFilling(Buffer& buffer, const Record& record, Bytes body, uint32_t stored = 0);
  void markFilled(Buffer& buffer);
  void onFailure() override;
  bool isFilling() const { return filling_ != nullptr; }

  // Flushes share the slots, so there are as many again.
  SlotPool<Receive, 2 * kMaxReceives> receives_;

 private:
  static void onFlushRead(void* request, ucs_status_t status, void* buffer) noexcept;

  Output emit() final;
  void prepare(Memory& memory) final;
  bool onNamedBuffer(const Record& record, Bytes body);
  void addBuffer(Receive& receive, const Target& target, Memory& memory);

  Queue<Buffer> unannounced_;
  Buffer* filling_ = nullptr;
  std::span<std::byte> unfilledBytes_;
  size_t receiveCount_ = 0;
  bool open_ = false;
  bool taken_ = false;
};

}  // namespace nccl_ucx::ucx
