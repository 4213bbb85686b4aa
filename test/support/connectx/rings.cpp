#include "rings.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>
#include <system_error>
#include <utility>

namespace nccl_ucx::test::connectx {

int borrow(const Client& client, int descriptor, int flags) {
  if (descriptor < 0) return -1;
  return open(("/proc/" + std::to_string(client.pid) + "/fd/" + std::to_string(descriptor)).c_str(), flags);
}

void notify(int pipe, Event event) {
  if (pipe >= 0 && ::write(pipe, &event, sizeof event) < 0 && errno != EPIPE)
    std::perror("connectx: an event is lost");
}

Ring::Ring(const Client& owner, const Call& call)
    : owner_(owner), entries_(call.entries), stride_(call.stride) {
  const int file = borrow(owner, call.ringFile, O_RDWR);
  void* base =
      mmap(nullptr, kRingOffset + size_t{entries_} * stride_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (base == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  base_ = static_cast<std::byte*>(base);
}

Ring::~Ring() {
  munmap(base_, kRingOffset + size_t{entries_} * stride_);
}

CompletionQueue::CompletionQueue(const Client& owner, const Call& call, uint32_t id, PostedWrites& writes)
    : Ring(owner, call),
      id_(id),
      eventPipe_(borrow(owner, call.eventPipe, O_WRONLY | O_NONBLOCK)),
      writes_(writes) {}

CompletionQueue::~CompletionQueue() {
  close(eventPipe_);
}

bool CompletionQueue::publish(Clock::time_point now) {
  const bool busy = !delayed_.empty();
  for (; !delayed_.empty() && delayed_.front().first <= now; delayed_.pop_front())
    write(delayed_.front().second);
  if (__atomic_load_n(record(kArmRecord), __ATOMIC_RELAXED) != kNotArmed) {
    const uint32_t request = be32toh(__atomic_exchange_n(record(kArmRecord), kNotArmed, __ATOMIC_ACQ_REL));
    armedAt_ = written_ - ((written_ - request) & 0xffffff);
    solicitedOnly_ = (request & MLX5_CQ_DB_REQ_NOT_SOL) != 0;
  }
  if (armedAt_ &&
      static_cast<int32_t>((solicitedOnly_ ? writtenAtLastSolicited_ : written_) - *armedAt_) > 0) {
    armedAt_.reset();
    notify(eventPipe_, {0, id_});
  }
  return busy;
}

void CompletionQueue::arm(bool solicitedOnly) {
  armedAt_ = written_;
  solicitedOnly_ = solicitedOnly;
}

void CompletionQueue::write(const Completion& completion) {
  if (completion.opcode != MLX5_CQE_REQ && completion.opcode != MLX5_CQE_REQ_ERR)
    writes_.landBeforeCompletion(completion.queuePair);
  mlx5_cqe64 fields{};
  fields.sop_drop_qpn = htobe32(completion.queuePair);
  fields.wqe_counter = htobe16(completion.index);
  fields.byte_cnt = htobe32(completion.size);
  fields.slid = htobe16(completion.sourceLid);
  fields.imm_inval_pkey = completion.immediate;
  std::byte* const place = entry(written_) + stride_ - sizeof fields;
  std::memcpy(place, &fields, sizeof fields - 1);
  place[offsetof(mlx5_err_cqe, syndrome)] = std::byte{completion.syndrome};

  uint8_t last = completion.opcode << 4 | ((written_ & entries_) != 0 ? MLX5_CQE_OWNER_MASK : 0);
  if (const size_t size = completion.scattered.size(); size > 0) {
    std::memcpy(size <= 32 ? place : place - 64, completion.scattered.data(), size);
    last |= size <= 32 ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;
  }
  // The last byte hands the entry over.
  __atomic_store_n(reinterpret_cast<uint8_t*>(place) + sizeof fields - 1, last, __ATOMIC_RELEASE);
  ++written_;
  if (completion.solicited || completion.syndrome != 0) writtenAtLastSolicited_ = written_;
}

std::optional<uint16_t> ReceiveQueue::take() {
  if (taken_ == doorbell(0)) return {};
  ++taken_;
  return std::exchange(head_,
                       be16toh(reinterpret_cast<mlx5_wqe_srq_next_seg*>(entry(head_))->next_wqe_index));
}

}  // namespace nccl_ucx::test::connectx
