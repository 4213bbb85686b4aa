#include "ucx/worker.h"

#include <algorithm>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "ucx/cuda.h"
#include "ucx/library.h"
#include "ucx/loopback.h"
#include "ucx/session.h"

namespace nccl_ucx::ucx {
namespace {

std::string addressOf(ucp_worker_h worker, const std::string& what) {
  ucp_worker_attr_t attributes{};
  attributes.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
  attributes.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
  check(ucp_worker_query(worker, &attributes), what);
  std::string address(reinterpret_cast<const char*>(attributes.address), attributes.address_length);
  ucp_worker_release_address(worker, attributes.address);
  return address;
}

bool takesDirectPath(const Device& device, const Settings& settings) {
  if (settings.path != DataPath::Auto) return settings.path == DataPath::Direct;
  return device.canPut && device.gpu != GpuAccess::Staged;
}

}  // namespace

Worker::Worker(std::shared_ptr<Context> context, const Settings& settings)
    : context_(std::move(context)), settings_(settings), self_(link::thisProcess()) {
  const std::string what = "cannot create a UCX worker on " + device().name;
  ucp_worker_params_t params{};
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h worker = nullptr;
  check(ucp_worker_create(context_->get(), &params, &worker), what);
  handle_.reset(worker);
  check(ucp_worker_get_efd(worker, &descriptor_), what);

  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                       UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
  handler.id = kActiveMessageId;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.cb = onMessage;
  handler.arg = this;
  check(ucp_worker_set_am_recv_handler(worker, &handler), what);

  self_.worker = randomNumber();
  self_.ip = device().linkAddress.text();
  self_.device = device().name;
  self_.ucxAddress = addressOf(worker, what);
  self_.rdma = device().rdma;
  self_.direct = takesDirectPath(device(), settings);
  self_.staged = device().gpu == GpuAccess::Staged;
  self_.offersGpu = device().gpu != GpuAccess::None;
  self_.sendSegment = context_->tuning().sendSegment;
  self_.receiveSegment = context_->tuning().receiveSegment;
  self_.credits = settings.eagerWindow / Stash::kBlockSize;
}

Worker::~Worker() {
  for (const auto& [peer, session] : sessions_) {
    try {
      session->leave();
    } catch (const std::exception& error) {
      log::warn("cannot close a connection: %s", error.what());
    }
  }
  if (loopback_) loopback_->endpoint().close();
  const auto isQuiet = [&] {
    return (!loopback_ || loopback_->endpoint().isClosed()) &&
           std::ranges::all_of(sessions_, [](const auto& entry) { return entry.second->isQuiet(); });
  };
  const Clock::time_point deadline = Clock::now() + Session::kCancelTime;
  while ((progressAside() || !isQuiet()) && Clock::now() < deadline) {
  }
  loopback_.reset();
}

Worker::Lock Worker::lock() {
  ++waiting_;
  const std::lock_guard next(turnstile_);
  Lock lock(mutex_);
  --waiting_;
  return lock;
}

Session& Worker::sessionWith(const link::Party& peer, const std::shared_ptr<link::Link>& link) {
  auto found = sessions_.find(peer.worker);
  if (found == sessions_.end()) {
    found = sessions_.emplace(peer.worker, std::make_unique<Session>(*this, peer)).first;
  }
  found->second->watch(link);
  return *found->second;
}

const Scratch& Worker::scratch() {
  const std::lock_guard guard(scratchMutex_);
  if (!scratch_.region)
    scratch_.region = context_->pin(*this, scratch_.bytes.data(), scratch_.bytes.size(), false);
  return scratch_;
}

Loopback& Worker::loopback() {
  if (!loopback_) loopback_ = std::make_unique<Loopback>(*this);
  return *loopback_;
}

// Before 1.19 UCX copies in the calling thread's context, and ends the process if there is none.
void Worker::adoptCudaContext() {
  if (self_.staged && !cudaContext_) cudaContext_ = cuda::currentContext();
}

void Worker::unschedule(Flow& flow) {
  if (std::exchange(flow.scheduled, false)) scheduled_.remove(flow);
}

void Worker::pumpScheduled() {
  Queue<Flow> blocked;
  while (!scheduled_.empty()) {
    Flow& flow = scheduled_.pop();
    flow.scheduled = flow.pump();
    if (flow.scheduled) blocked.push(flow);
  }
  while (!blocked.empty()) scheduled_.push(blocked.pop());
}

bool Worker::progress() {
  const unsigned events = ucp_worker_progress(get());
  pump();
  return events > 0;
}

// NCCL yields the processor between two idle tests, which takes longer than a look.
void Worker::await(const Request& request) {
  constexpr int kLooks = 8;
  int looks = std::exchange(awaited_, &request) == &request ? kLooks : 1;
  while (!progress() && --looks > 0) {
  }
}

bool Worker::progressAside() {
  const cuda::ScopedContext scope(cudaContext_);
  return progress();
}

ucs_status_t Worker::onMessage(void* worker, const void* header, size_t headerSize, void* data, size_t size,
                               const ucp_am_recv_param_t* params) noexcept {
  const bool rendezvous = params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
  Bytes head(static_cast<const std::byte*>(header), headerSize);
  Bytes body(static_cast<const std::byte*>(data), rendezvous ? 0 : size);
  Envelope envelope{};
  if (!take(head.empty() ? body : head, envelope)) return UCS_OK;
  auto& sessions = static_cast<Worker*>(worker)->sessions_;
  const auto found = sessions.find(envelope.from);
  if (found == sessions.end()) return UCS_OK;
  Session& session = *found->second;
  if (!session.onEnvelope(envelope)) return UCS_OK;
  if (rendezvous) return session.onRendezvous(head, data, size) ? UCS_INPROGRESS : UCS_OK;
  session.onRecords(envelope.flow, head, body);
  return UCS_OK;
}

void Worker::onLeave(const link::Leave& frame) {
  const Lock guard = lock();
  const auto found = sessions_.find(frame.from);
  if (found == sessions_.end()) return;
  found->second->onPeerGone(frame.aborted ? "it aborted its transfers, or lost its way to us"
                                          : "it has closed all its connections");
}

void Worker::onLoss(const link::Link& link, const std::string& reason) {
  const Lock guard = lock();
  for (const auto& [peer, session] : sessions_) {
    if (session->watches(link)) session->onPeerGone(reason);
  }
}

void Worker::tend(Clock::time_point now) {
  const Lock guard = lock();
  for (const auto& [peer, session] : sessions_) session->tend(now);
  std::erase_if(sessions_, [](const auto& entry) { return entry.second->isSpent(); });
}

void Worker::pingPeers(Clock::time_point now) {
  const Lock guard = lock();
  for (const auto& [peer, session] : sessions_) session->ping(now);
}

Worker::Rest Worker::serveIdle() {
  const Lock guard(mutex_, std::try_to_lock);
  if (!guard) return Rest::Taken;
  if (progressAside()) return Rest::MoreToDo;
  const ucs_status_t status = ucp_worker_arm(get());
  if (status == UCS_OK) return Rest::Asleep;
  return status == UCS_ERR_BUSY ? Rest::MoreToDo : Rest::Taken;
}

}  // namespace nccl_ucx::ucx
