// The queues that UCX and the card share, laid out as <infiniband/mlx5dv.h> describes them.
#pragma once

#include <infiniband/mlx5dv.h>

#include <deque>

#include "memory.h"

namespace nccl_ucx::test::connectx {

// Opens a descriptor of the client's, or gives -1 for -1.
int borrow(const Client& client, int descriptor, int flags);
void notify(int pipe, Event event);

class Ring {
 public:
  Ring(const Client& owner, const Call& call);
  ~Ring();
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  const Client& owner() const { return owner_; }
  uint32_t* record(int index) const { return reinterpret_cast<uint32_t*>(base_) + index; }
  uint16_t doorbell(int index) const { return be32toh(__atomic_load_n(record(index), __ATOMIC_ACQUIRE)); }
  std::byte* entry(uint32_t index) const {
    return base_ + kRingOffset + size_t{index & (entries_ - 1)} * stride_;
  }

 protected:
  const Client& owner_;
  const uint32_t entries_;
  const uint32_t stride_;
  std::byte* base_;
};

struct Completion {
  uint8_t opcode;  // MLX5_CQE_*
  uint8_t syndrome = 0;
  uint32_t queuePair = 0;
  uint16_t index = 0;  // of the work request
  bool solicited = false;
  // Of a message that was received.
  uint32_t size = 0;
  uint16_t sourceLid = 0;
  __be32 immediate = 0;
  std::vector<std::byte> scattered{};  // its bytes, if they travel in the entry
};

// Entries keep their order, but come late.
class CompletionQueue : public Ring {
 public:
  CompletionQueue(const Client& owner, const Call& call, uint32_t id, PostedWrites& writes);
  ~CompletionQueue();

  bool canScatter(size_t size) const { return size <= stride_ / 2; }
  void add(Completion completion) { delayed_.emplace_back(someTimeSoon(), std::move(completion)); }
  // Writes the entries that are due, and raises the event if the client has asked for one. Returns whether
  // there were or are entries to write.
  bool publish(Clock::time_point now = Clock::time_point::max());
  void arm(bool solicitedOnly);

 private:
  void write(const Completion& completion);

  const uint32_t id_;
  const int eventPipe_;
  PostedWrites& writes_;
  std::deque<std::pair<Clock::time_point, Completion>> delayed_;
  uint32_t written_ = 0;
  uint32_t writtenAtLastSolicited_ = 0;
  std::optional<uint32_t> armedAt_;
  bool solicitedOnly_ = false;
};

// A shared receive queue, which is a linked list of buffers.
class ReceiveQueue : public Ring {
 public:
  using Ring::Ring;

  // Empty if no buffer is posted.
  std::optional<uint16_t> take();
  const mlx5_wqe_data_seg& buffer(uint16_t index) const {
    return *reinterpret_cast<mlx5_wqe_data_seg*>(entry(index) + sizeof(mlx5_wqe_srq_next_seg));
  }

 private:
  uint16_t taken_ = 0;
  uint16_t head_ = 0;
};

}  // namespace nccl_ucx::test::connectx
