#include "queue_pair.h"

#include <utility>

namespace nccl_ucx::test::connectx {
namespace {

constexpr size_t kMtu = 4096;
constexpr size_t kBurst = 256 << 10;  // of one read or write, before other queue pairs get a turn

uint32_t packetsFor(size_t bytes) {
  return std::max<size_t>(1, (bytes + kMtu - 1) / kMtu);
}

bool isSend(const WorkRequest& request) {
  return request.opcode == MLX5_OPCODE_SEND || request.opcode == MLX5_OPCODE_SEND_IMM;
}

}  // namespace

QueuePair::QueuePair(Fabric& fabric, const Client& owner, const Call& call, uint32_t id)
    : Ring(owner, call),
      fabric_(fabric),
      id_(id),
      domain_(call.domain),
      made_(call.queuePair),
      sendCompletions_(fabric.completionQueues.at(made_.sendCompletions)),
      receiveCompletions_(fabric.completionQueues.at(made_.receiveCompletions)) {
  fabric.queuePairs[id] = this;
}

QueuePair::~QueuePair() {
  sendCompletions_.publish();
  receiveCompletions_.publish();
  fabric_.queuePairs.erase(id_);
}

void QueuePair::modify(const ibv_qp_attr& attributes, uint32_t mask) {
  if (mask & IBV_QP_DEST_QPN) peer_ = attributes.dest_qp_num;
  if (mask & IBV_QP_AV) peerLid_ = attributes.ah_attr.dlid;
  if (mask & IBV_QP_TIMEOUT) timeoutExponent_ = attributes.timeout;
  if (mask & IBV_QP_RETRY_CNT) retries_ = attributes.retry_cnt;
  if (!(mask & IBV_QP_STATE)) return;
  run(Clock::now());  // a card is quicker than a command to its firmware
  if (attributes.qp_state == IBV_QPS_ERR) {
    fail();
  } else if (attributes.qp_state == IBV_QPS_RESET) {
    sendCompletions_.publish();
    state_ = IBV_QPS_RESET;
    *record(MLX5_SND_DBR) = next_ = 0;
  } else if (state_ != IBV_QPS_ERR) {
    state_ = attributes.qp_state;
  }
}

bool QueuePair::run(Clock::time_point now) {
  bool worked = false;
  for (const uint16_t posted = doorbell(MLX5_SND_DBR); next_ != posted; worked = true) {
    const bool failed = state_ == IBV_QPS_ERR;
    if (!failed && (state_ != IBV_QPS_RTS || now < retryAt_ || adapter().link == Link::Paused)) break;
    const WorkRequest request(*this, next_, made_.kind == QueuePairKind::DcInitiator, domain_);
    const size_t movedBefore = moved_;
    const Outcome syndrome = failed ? Outcome(MLX5_CQE_SYNDROME_WR_FLUSH_ERR) : execute(request, now);
    if (!syndrome) return worked || moved_ > movedBefore;
    if (*syndrome != 0 || request.signalled) {
      const uint8_t opcode = *syndrome == 0 ? MLX5_CQE_REQ : MLX5_CQE_REQ_ERR;
      sendCompletions_.add({opcode, *syndrome, static_cast<uint32_t>(request.opcode) << 24 | id_, next_});
    }
    if (*syndrome != 0) fail();
    next_ += request.blocks;
    moved_ = losses_ = 0;
    retryAt_ = {};
  }
  return worked;
}

QueuePair::Outcome QueuePair::execute(const WorkRequest& request, Clock::time_point now) {
  if (request.syndrome != 0 || request.opcode == MLX5_OPCODE_NOP) return request.syndrome;
  if (losses_ > retries_) return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
  QueuePair* const responder = findResponder(request);
  if (responder && responder->adapter().link == Link::Paused) return {};
  if (!responder || adapter().link == Link::Cut || responder->adapter().link == Link::Cut)
    return lose(request, responder, now);
  // What a real card does then is not documented.
  if (responder->made_.placesOutOfOrder != made_.placesOutOfOrder && made_.kind == QueuePairKind::Rc)
    return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
  losses_ = 0;
  return isSend(request) ? send(request, *responder) : readOrWrite(request, *responder, kBurst);
}

QueuePair* QueuePair::findResponder(const WorkRequest& request) const {
  const bool isDc = made_.kind == QueuePairKind::DcInitiator;
  const auto found = fabric_.queuePairs.find(isDc ? request.target : peer_);
  if (found == fabric_.queuePairs.end()) return nullptr;
  QueuePair* const other = found->second;
  const bool listens = other->state_ == IBV_QPS_RTR || other->state_ == IBV_QPS_RTS;
  const bool expectsUs = isDc ? other->made_.kind == QueuePairKind::DcTarget : other->peer_ == id_;
  return listens && expectsUs && (isDc ? request.targetLid : peerLid_) == other->owner_.adapter + 1 ? other
                                                                                                    : nullptr;
}

// A link fails in the middle of a message, if that has several packets. The rest is sent again after the
// timeout.
QueuePair::Outcome QueuePair::lose(const WorkRequest& request, QueuePair* responder, Clock::time_point now) {
  if (responder && losses_ == 0 && request.size - moved_ > kMtu) {
    if (request.opcode == MLX5_OPCODE_RDMA_WRITE) {
      if (const Outcome syndrome = readOrWrite(request, *responder, kMtu)) return syndrome;
    } else if (isSend(request) && made_.kind == QueuePairKind::Rc && !responder->claimedBuffer_) {
      responder->claimedBuffer_ = fabric_.receiveQueues.at(responder->made_.receives).take();
    }
  }
  ++losses_;
  retryAt_ = timeoutExponent_ == 0 ? Clock::time_point::max() : now + 4096ns * (1L << timeoutExponent_);
  return {};
}

QueuePair::Outcome QueuePair::send(const WorkRequest& request, QueuePair& responder) {
  std::vector<std::byte> bytes(request.size);
  if (!request.gather(0, bytes)) return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
  ReceiveQueue& receives = fabric_.receiveQueues.at(responder.made_.receives);
  std::optional<uint16_t> index = std::exchange(responder.claimedBuffer_, std::nullopt);
  if (!index) index = receives.take();
  if (!index) return {};  // UCX asks for endless retries while the receiver is not ready
  adapter().packetsSent += packetsFor(request.size);

  const mlx5_wqe_data_seg& buffer = receives.buffer(*index);
  const std::optional<Extent> target = translate(responder.owner_, responder.domain_, be32toh(buffer.lkey),
                                                 be64toh(buffer.addr), request.size, IBV_ACCESS_LOCAL_WRITE);
  if (!target || request.size > be32toh(buffer.byte_count)) {
    responder.receiveCompletions_.add(
        {MLX5_CQE_RESP_ERR, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, responder.id_, *index});
    responder.fail();
    return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
  }
  const bool scatters =
      responder.made_.scattersToCompletion && responder.receiveCompletions_.canScatter(request.size);
  if (!scatters) target->write(bytes.data());
  const uint8_t opcode = request.opcode == MLX5_OPCODE_SEND ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_SEND_IMM;
  responder.receiveCompletions_.add({.opcode = opcode,
                                     .queuePair = responder.id_,
                                     .index = *index,
                                     .solicited = request.solicited,
                                     .size = static_cast<uint32_t>(request.size),
                                     .sourceLid = static_cast<uint16_t>(owner_.adapter + 1),
                                     .immediate = request.immediate,
                                     .scattered = scatters ? std::move(bytes) : std::vector<std::byte>()});
  return 0;
}

QueuePair::Outcome QueuePair::readOrWrite(const WorkRequest& request, QueuePair& responder,
                                          size_t mostBytes) {
  if (request.size == 0) return 0;  // its key is not checked
  const bool reads = request.opcode == MLX5_OPCODE_RDMA_READ;
  const std::optional<Extent> remote =
      translate(responder.owner_, responder.domain_, request.remoteKey, request.remoteAddress, request.size,
                reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
  if (!remote) {
    if (made_.kind == QueuePairKind::Rc) {
      notify(responder.owner_.eventPipe, {IBV_EVENT_QP_ACCESS_ERR, responder.id_});
      responder.fail();
    }
    return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
  }
  static std::array<std::byte, kBurst> storage;
  const std::span bytes(storage.data(), std::min(mostBytes, request.size - moved_));
  const Extent part = remote->part(moved_, bytes.size());
  if (reads) {
    responder.adapter().writes.landAll();
    if (!part.read(bytes.data()) || !request.scatter(moved_, bytes)) return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    ++responder.adapter().packetsSent;
  } else {
    if (!request.gather(moved_, bytes)) return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    // LL128 needs a NIC that keeps 128 bytes whole. The CPU, which reads short writes, sees a cache line at a
    // time.
    responder.adapter().writes.post(responder.id_, part, bytes.data(), request.extents.empty() ? 64 : 128);
  }
  adapter().packetsSent += packetsFor(bytes.size());
  moved_ += bytes.size();
  return moved_ < request.size ? Outcome() : 0;
}

void QueuePair::fail() {
  if (std::exchange(state_, IBV_QPS_ERR) == IBV_QPS_ERR || made_.kind != QueuePairKind::Rc) return;
  if (const std::optional<uint16_t> index = std::exchange(claimedBuffer_, std::nullopt))
    receiveCompletions_.add({MLX5_CQE_RESP_ERR, MLX5_CQE_SYNDROME_WR_FLUSH_ERR, id_, *index});
  receiveCompletions_.publish();  // the event says that no more will come
  notify(owner_.eventPipe, {IBV_EVENT_QP_LAST_WQE_REACHED, id_});
}

}  // namespace nccl_ucx::test::connectx
