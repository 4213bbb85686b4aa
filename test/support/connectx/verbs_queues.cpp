// Queues, whose rings UCX then fills and polls by itself.
#include <sys/mman.h>

#include <bit>

#include "verbs.h"

namespace nccl_ucx::test::connectx {
namespace {

constexpr uint32_t kPlacesOutOfOrder = 1 << 7;  // newer than the headers that this may be built with

struct SharedRing {
  uint32_t entries;
  uint32_t stride;
  std::byte* base = nullptr;

  size_t size() const { return kRingOffset + size_t{entries} * stride; }
  __be32* records() const { return reinterpret_cast<__be32*>(base); }
  // UCX writes to these too, but the card watches only the records.
  std::byte* registers() const { return base + kRingOffset / 2; }
};

template <class Base>
struct WithRing : Base {
  SharedRing ring;
};

using Cq = WithRing<ibv_cq>;
using Srq = WithRing<ibv_srq>;

struct Qp : WithRing<ibv_qp> {
  ibv_qp_attr attributes;
};

struct Channel : ibv_comp_channel {
  int writer;
};

template <class Object>
Object* create(Object* object, ibv_context* context, SharedRing ring, Call call) {
  call.ringFile = memfd_create("mlx5 ring", MFD_CLOEXEC);
  call.entries = ring.entries;
  call.stride = ring.stride;
  if (ftruncate(call.ringFile, static_cast<off_t>(ring.size())) != 0) std::abort();
  ring.base = static_cast<std::byte*>(
      mmap(nullptr, ring.size(), PROT_READ | PROT_WRITE, MAP_SHARED, call.ringFile, 0));
  if (call.command == Command::CreateCompletionQueue) ring.records()[kArmRecord] = kNotArmed;
  object->context = context;
  object->ring = ring;
  object->handle = Context::of(context).ask(call, object);
  close(call.ringFile);
  return object;
}

template <class Object>
int destroy(Object* object) {
  Context::of(object->context).ask({Command::Destroy, object->handle});
  munmap(object->ring.base, object->ring.size());
  return delete object, 0;
}

ibv_cq* createCq(ibv_context* context, uint32_t entries, uint32_t stride, ibv_comp_channel* channel,
                 void* user) {
  const int events = channel ? static_cast<Channel*>(channel)->writer : -1;
  Cq* queue = create(new Cq{}, context, {std::bit_ceil(entries + 1), stride},
                     {.command = Command::CreateCompletionQueue, .eventPipe = events});
  queue->channel = channel;
  queue->cq_context = user;
  queue->cqe = static_cast<int>(queue->ring.entries - 1);
  return queue;
}

QueuePairKind kindOf(const mlx5dv_qp_init_attr& wanted) {
  if (!(wanted.comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC)) return QueuePairKind::Rc;
  return wanted.dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT ? QueuePairKind::DcTarget
                                                          : QueuePairKind::DcInitiator;
}

}  // namespace

extern "C" {

int ibv_get_async_event(ibv_context* context, ibv_async_event* out) {
  Event event{};
  out->element.qp = static_cast<Qp*>(Context::of(context).nextEvent(context->async_fd, event));
  out->event_type = static_cast<ibv_event_type>(event.type);
  return out->element.qp ? 0 : -1;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  auto* channel = new Channel{{context, -1, 0}, -1};
  openPipe(channel->fd, channel->writer);
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* base) {
  const auto* channel = static_cast<Channel*>(base);
  close(channel->fd);
  close(channel->writer);
  return delete channel, 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** user) {
  Event event{};
  *queue = static_cast<Cq*>(Context::of(channel->context).nextEvent(channel->fd, event));
  if (!*queue) return -1;
  *user = (*queue)->cq_context;
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* user, ibv_comp_channel* channel,
                      int /*vector*/) {
  return createCq(context, entries, 64, channel, user);
}

// UCX uses only the fields that the two kinds have in common.
ibv_cq_ex* mlx5dv_create_cq(ibv_context* context, ibv_cq_init_attr_ex* wanted, mlx5dv_cq_init_attr* direct) {
  return reinterpret_cast<ibv_cq_ex*>(
      createCq(context, wanted->cqe, direct->cqe_size ?: 64, wanted->channel, wanted->cq_context));
}

int ibv_destroy_cq(ibv_cq* queue) {
  return destroy(static_cast<Cq*>(queue));
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  const SharedRing ring{std::bit_ceil(wanted->attr.max_wr + 1),
                        std::bit_ceil(16 + 16 * std::max(wanted->attr.max_sge, 1U))};
  wanted->attr.max_wr = ring.entries - 1;
  Srq* queue = create(new Srq{}, domain->context, ring, {Command::CreateReceiveQueue});
  queue->pd = domain;
  return queue;
}

int ibv_destroy_srq(ibv_srq* queue) {
  return destroy(static_cast<Srq*>(queue));
}

ibv_qp* mlx5dv_create_qp(ibv_context* context, ibv_qp_init_attr_ex* wanted, mlx5dv_qp_init_attr* direct) {
  const QueuePairKind kind = kindOf(*direct);
  if (kind == QueuePairKind::Rc && (wanted->qp_type != IBV_QPT_RC || !wanted->srq)) return refuse(EOPNOTSUPP);
  // As libmlx5 does, it makes room for that many of the largest request, with all its segments.
  const ibv_qp_cap& limits = wanted->cap;
  const uint32_t largest =
      (kind == QueuePairKind::Rc ? 48 : 96) + std::max(16 * limits.max_send_sge, 4 + limits.max_inline_data);
  const SharedRing ring{std::bit_ceil(std::max(limits.max_send_wr, 1U) * ((largest + 63) / 64)), 64};
  const Call::QueuePair made{kind,
                             wanted->send_cq->handle,
                             wanted->recv_cq->handle,
                             wanted->srq ? wanted->srq->handle : 0,
                             !(direct->create_flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE),
                             (direct->create_flags & kPlacesOutOfOrder) != 0};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): libibverbs zeroes them too
  Qp* pair = create(new Qp{}, context, ring,
                    {.command = Command::CreateQueuePair, .domain = wanted->pd->handle, .queuePair = made});
  pair->qp_num = pair->handle;
  pair->qp_type = wanted->qp_type;
  pair->pd = wanted->pd;
  pair->send_cq = wanted->send_cq;
  pair->recv_cq = wanted->recv_cq;
  pair->srq = wanted->srq;
  pair->attributes.cap = limits;
  return pair;
}

int ibv_destroy_qp(ibv_qp* pair) {
  return destroy(static_cast<Qp*>(pair));
}

int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* wanted, int mask) {
  ibv_qp_attr& kept = static_cast<Qp*>(pair)->attributes;
  if (mask & IBV_QP_AV) kept.ah_attr = wanted->ah_attr;
  if (mask & IBV_QP_DEST_QPN) kept.dest_qp_num = wanted->dest_qp_num;
  pair->state = static_cast<ibv_qp_state>(Context::of(pair->context)
                                              .ask({.command = Command::ModifyQueuePair,
                                                    .id = pair->handle,
                                                    .flags = static_cast<uint32_t>(mask),
                                                    .attributes = *wanted}));
  return (mask & IBV_QP_STATE) && pair->state != wanted->qp_state ? errno = EINVAL : 0;
}

int ibv_query_qp(ibv_qp* pair, ibv_qp_attr* attributes, int /*mask*/, ibv_qp_init_attr* initial) {
  *initial = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  *attributes = static_cast<Qp*>(pair)->attributes;
  attributes->qp_state =
      static_cast<ibv_qp_state>(Context::of(pair->context).ask({Command::QueryQueuePair, pair->handle}));
  return 0;
}

// The caller's structures may be older or newer than ours, so only the first fields are written.
int mlx5dv_init_obj(mlx5dv_obj* object, uint64_t type) {
  if (type == MLX5DV_OBJ_QP) {
    const SharedRing& ring = static_cast<Qp*>(object->qp.in)->ring;
    mlx5dv_qp& out = *object->qp.out;
    out.dbrec = ring.records();
    out.sq = {ring.base + kRingOffset, ring.entries, ring.stride};
    out.rq = {};
    out.bf = {ring.registers(), 256};
  } else if (type == MLX5DV_OBJ_CQ) {
    const SharedRing& ring = static_cast<Cq*>(object->cq.in)->ring;
    *object->cq.out = {ring.base + kRingOffset,
                       ring.records(),
                       ring.entries,
                       ring.stride,
                       ring.registers(),
                       object->cq.in->handle,
                       0};
  } else if (type == MLX5DV_OBJ_SRQ) {
    const SharedRing& ring = static_cast<Srq*>(object->srq.in)->ring;
    mlx5dv_srq& out = *object->srq.out;
    out.buf = ring.base + kRingOffset;
    out.dbrec = ring.records();
    out.stride = ring.stride;
    out.head = 0;
    out.tail = ring.entries - 1;
    if (out.comp_mask & MLX5DV_SRQ_MASK_SRQN) out.srqn = object->srq.in->handle;
  } else if (type == MLX5DV_OBJ_AH) {
    object->ah.out->av = &static_cast<AddressHandle*>(object->ah.in)->vector;
  } else if (type == MLX5DV_OBJ_DM) {
    object->dm.out->buf = static_cast<DeviceMemory*>(object->dm.in)->bytes;
    object->dm.out->length = static_cast<DeviceMemory*>(object->dm.in)->size;
  } else {
    return EOPNOTSUPP;
  }
  return 0;
}

}  // extern "C"

}  // namespace nccl_ucx::test::connectx
