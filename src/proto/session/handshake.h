#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "proto/session/engine.h"

// The two sides of a handshake, with no socket of their own. docs/dev/design.md shows the sequence.
namespace nccl_ucx::proto {

// The sending side, from the first call of `connect` to the last.
class Call {
 public:
  struct Failed : Error {
    enum class Kind : uint8_t { Unreachable, Refused, Other };

    Failed(Status status, const std::string& reason, Kind how) : Error(status, reason), kind(how) {}
    Kind kind;
  };

  // Runs its argument under the worker's lock.
  using WithEngine = std::function<void(const std::function<void(Engine&)>&)>;

  // The request needs no routing yet. `peer` names the listener in a warning.
  Call(oob::Connect request, uint64_t peerWorker, std::shared_ptr<PeerMonitor> monitor, Duration timeout,
       std::string peer);

  // Any thread may call. It only keeps the frame, so it never waits for the worker.
  void onAnswer(const oob::Frame& frame);
  // Empty for "not yet". Throws Failed.
  std::optional<oob::Accept> advance(const WithEngine& withEngine);

 private:
  void judge(const PeerMonitor::Report& peer);
  void requireOwnPorts(const oob::Accept& accept) const;

  oob::Connect request_;
  const uint64_t peerWorker_;
  const std::shared_ptr<PeerMonitor> monitor_;
  const Duration timeout_;
  const std::string peer_;
  std::optional<uint64_t> sentIn_;  // the control socket's generation
  unsigned refusals_ = 0;
  Duration unreachableBefore_ = Duration::max();

  std::mutex mutex_;
  std::optional<oob::Frame> answer_;
};

// The receiving side. A handle works once, but a caller whose control socket broke may ask again.
class Answer {
 public:
  // Sends its Accept and returns it. Empty if the caller's session is one that has ended here.
  using Open = std::function<std::optional<oob::Accept>()>;

  static oob::Refuse staleHandle(const oob::Connect& call);

  void give(const oob::Connect& call, oob::Channel& channel, const Open& open);
  // Throws if the handshake has failed.
  void check() const;

 private:
  uint64_t request_ = 0;
  std::optional<oob::Frame> given_;
  std::optional<Error> failure_;
};

}  // namespace nccl_ucx::proto
