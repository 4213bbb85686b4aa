#include "ucx/core/helper.h"

#include <algorithm>
#include <array>
#include <bit>
#include <variant>

namespace nccl_ucx::ucx {

// What the protocol holds in place of an endpoint that lives on the helper thread. Operations pass through a
// ring with one writer and one reader.
class Helper::Proxy final : public Endpoint, private Endpoint::Observer {
 public:
  Proxy(Helper& helper, const oob::PathName& path, Endpoint::Observer& observer)
      : helper_(helper), observer_(observer), endpoint_(helper.uct_->openEndpoint(path, *this)) {}

  std::string address() const override {
    const std::lock_guard lock(helper_.thread_->mutex);
    return endpoint_->address();
  }

  void connect(const std::string& address) override {
    const std::lock_guard lock(helper_.thread_->mutex);
    endpoint_->connect(address);
    activate();
    helper_.thread_->wake();
  }

  // Like the endpoint itself, it takes nothing until there is a socket, whose end would tell of a dead peer.
  bool isWritable() override { return hasSocket_ && !failed_ && posted_ - written_ < ring_.size(); }
  bool send(Bytes head, Bytes body, uint64_t mark) override {
    if (!isWritable()) return false;
    auto& packet = next().emplace<Packet>(Packet{{}, head.size(), body, mark});
    copyBytes(head, packet.head.data());
    return post();
  }
  bool put(std::span<const Payload> parts, uint64_t address, uint64_t /*remoteKey*/) override {
    if (!isWritable()) return false;
    std::ranges::copy(parts, next().emplace<Put>(Put{{}, parts.size(), address}).parts.begin());
    return post();
  }
  bool putPieces(proto::Pieces& pieces, proto::Coder& /*coder*/) override {
    if (!isWritable()) return false;
    next() = pieces;
    return post();
  }
  uint64_t bytesReceived() const override { return endpoint_->bytesReceived(); }
  telemetry::TcpCounts takeCounts() override { return endpoint_->takeCounts(); }

  void close() noexcept override {
    const std::lock_guard uctLock(helper_.thread_->mutex);
    endpoint_.reset();
    std::erase(helper_.proxies_, this);
    std::erase(helper_.active_, this);
    const std::lock_guard mailLock(helper_.mailMutex_);
    std::erase(helper_.called_, this);
    std::erase_if(helper_.mail_.notices, [&](const Notice& notice) { return notice.proxy == this; });
    delete this;
  }

  void onNotice(const Notice& notice) {
    if (failed_) return;
    completed_ = notice.completed;
    observer_.onProgress();
    failed_ = notice.error != Status::Ok;
    if (failed_) observer_.onError(notice.error, notice.what);
  }

  // The rest runs on the helper thread.
  void activate() {
    if (std::ranges::count(helper_.active_, this) == 0) helper_.active_.push_back(this);
  }
  // The endpoint calls `onProgress` when it has room for what is left.
  void write() {
    if (!hasSocket_) hasSocket_ = endpoint_->isWritable();
    const auto writeOne = [this](auto& operation) { return write(operation); };
    // What is posted meanwhile waits, so that other sockets and the thread's lock get their turn.
    const uint32_t posted = posted_;
    while (written_ != posted && std::visit(writeOne, ring_[written_ % ring_.size()])) ++written_;
  }
  Notice notice() { return {this, endpoint_->completed(), error_, what_}; }

 private:
  struct Packet {
    std::array<std::byte, sizeof(proto::PacketHead)> head;
    size_t headSize;
    Bytes body;
    uint64_t mark;
  };
  struct Put {
    std::array<Payload, proto::kMaxPutParts> parts;
    size_t count;
    uint64_t address;
  };
  using Operation = std::variant<Packet, Put, proto::Pieces>;

  Operation& next() { return ring_[posted_ % ring_.size()]; }
  bool post() {
    ++posted_;
    {
      const std::lock_guard lock(helper_.mailMutex_);
      if (std::ranges::count(helper_.called_, this) == 0) helper_.called_.push_back(this);
    }
    helper_.thread_->wake();
    return true;
  }

  bool write(const Packet& packet) {
    return endpoint_->send({packet.head.data(), packet.headSize}, packet.body, packet.mark);
  }
  bool write(const Put& put) { return endpoint_->put({put.parts.data(), put.count}, put.address, 0); }
  bool write(proto::Pieces& pieces) { return endpoint_->putPieces(pieces, helper_.thread_->coder); }

  void onProgress() override { activate(); }
  void onError(Status status, const char* what) override {
    error_ = status;
    what_ = what;
    activate();
  }

  Helper& helper_;
  Endpoint::Observer& observer_;
  bool failed_ = false;

  std::array<Operation, 16> ring_{};
  std::atomic<bool> hasSocket_ = false;
  std::atomic<uint32_t> posted_ = 0;
  std::atomic<uint32_t> written_ = 0;

  Status error_ = Status::Ok;
  const char* what_ = nullptr;
  EndpointHandle endpoint_;
};

Helper::Helper(std::shared_ptr<HelperThread> thread, Ports& ports, proto::Landings& landings,
               const Wakeup& workerWakeup)
    : landings_(landings), workerWakeup_(workerWakeup), thread_(std::move(thread)) {
  const std::lock_guard lock(thread_->mutex);
  uct_.emplace(ports, -1, static_cast<PacketHandler&>(*this), thread_->wakeup);
  thread_->helpers.push_back(this);
}

// The thread is woken so that it lets go of our descriptors.
Helper::~Helper() {
  const std::lock_guard lock(thread_->mutex);
  std::erase(thread_->helpers, this);
  uct_.reset();
  thread_->wakeup.signal();
}

EndpointHandle Helper::openEndpoint(const oob::PathName& path, Endpoint::Observer& observer) {
  const std::lock_guard uctLock(thread_->mutex);
  // The lists never have to grow within UCX's callbacks.
  const size_t room = std::bit_ceil(proxies_.size() + 1);
  proxies_.reserve(room);
  active_.reserve(room);
  {
    const std::lock_guard mailLock(mailMutex_);
    called_.reserve(room);
  }
  return EndpointHandle(proxies_.emplace_back(new Proxy(*this, path, observer)));
}

// An endpoint's error follows the packets that came before it.
bool Helper::deliverMail(PacketHandler& packets) {
  {
    const std::lock_guard lock(mailMutex_);
    std::swap(mail_, delivering_);
    hasMail_ = false;
  }
  Bytes rest = delivering_.packets;
  for (uint32_t size = 0; take(rest, size); rest = rest.subspan(size)) packets.onPacket(rest.first(size));
  for (const Notice& notice : delivering_.notices) notice.proxy->onNotice(notice);
  if (std::exchange(delivering_.lostPacket, false)) {
    for (Proxy* proxy : proxies_)
      proxy->onNotice({proxy, proxy->completed(), Status::System, "out of memory"});
  }
  delivering_.packets.clear();
  delivering_.notices.clear();
  return true;
}

bool Helper::arm() {
  constexpr size_t kKeptAtRest = 64 << 10;
  const std::lock_guard lock(mailMutex_);
  if (hasMail_) return false;
  workerSleeps_ = true;
  for (Mail* mail : {&mail_, &delivering_}) {
    if (mail->packets.empty() && mail->packets.capacity() > kKeptAtRest) mail->packets.shrink_to_fit();
  }
  return true;
}

bool Helper::work() {
  const bool hadEvents = uct_->progress() > 0;
  {
    const std::lock_guard lock(mailMutex_);
    for (Proxy* proxy : called_) proxy->activate();
    called_.clear();
  }
  for (Proxy* proxy : active_) proxy->write();
  const bool worked = hadEvents || !active_.empty();
  postMail();
  return worked;
}

void Helper::onPacket(Bytes packet) noexcept {
  if (landings_.writePacket(packet, thread_->coder)) return;
  const std::lock_guard lock(mailMutex_);
  std::vector<std::byte>& packets = mail_.packets;
  const auto size = static_cast<uint32_t>(packet.size());
  try {
    if (mail_.lostPacket) return;
    if (packets.capacity() - packets.size() < sizeof size + size)
      packets.reserve(2 * (packets.size() + sizeof size + size));
    for (const Bytes part : {bytesOf(size), packet}) packets.insert(packets.end(), part.begin(), part.end());
  } catch (const std::bad_alloc&) {
    mail_.lostPacket = true;
  }
}

void Helper::postMail() {
  const std::lock_guard lock(mailMutex_);
  for (Proxy* proxy : active_) mail_.notices.push_back(proxy->notice());
  active_.clear();
  if (mail_.packets.empty() && mail_.notices.empty() && !mail_.lostPacket) return;
  hasMail_ = true;
  if (std::exchange(workerSleeps_, false)) workerWakeup_.signal();
}

}  // namespace nccl_ucx::ucx
