#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/file_descriptor.h"
#include "link/address.h"
#include "link/frames.h"

namespace nccl_ucx::link {

// A plain TCP connection to a peer process. Its kernel answers for it, so a stopped peer stays alive.
// Any thread may send; the switchboard does the rest.
class Link {
 public:
  struct Loss {
    std::string reason;
    bool hungUp = false;  // the peer's host is there, and closed a connection that it had taken
  };

  // Starts to connect.
  Link(const Address& peer, int poller, std::chrono::seconds timeout);
  Link(FileDescriptor accepted, const Address& peer, int poller, std::chrono::seconds timeout);

  const Address& peer() const { return peer_; }
  Clock::time_point born() const { return born_; }

  void send(const Frame& frame);
  // Holds the frame back while many are unanswered: if they filled a stopped peer's window, it would time
  // out.
  void ask(const Connect& frame);

  // Pings, at most once a second, and returns how many pings have been answered: a count of the seconds
  // for which the peer was seen to run.
  unsigned ping(Clock::time_point now);
  // How long a ping has gone unanswered.
  Clock::duration silence(Clock::time_point now) const;

  // Writes what waits, and returns the frames that have come.
  std::vector<Frame> exchange();
  // Applies the limits that the kernel leaves open.
  void checkTime(Clock::time_point now);
  // Gives up the socket, though others may still hold the link.
  void hangUp();

  std::optional<Loss> loss() const;
  bool hasOutput() const;

 private:
  void configure();
  void write();
  void read(std::vector<Frame>& frames);
  void onPing(const Ping& ping);
  void admitQuestions();
  void lose(int code);
  void lose(Loss loss);

  const Address peer_;
  const int poller_;
  const std::chrono::seconds timeout_;
  const Clock::time_point born_ = Clock::now();

  mutable std::mutex mutex_;
  FileDescriptor socket_;
  bool connecting_ = false;
  bool awaitsRoom_ = false;
  bool awaitsAcknowledgement_ = false;
  std::string input_;
  std::string output_;
  std::deque<std::string> questions_;
  unsigned unanswered_ = 0;
  bool pinging_ = false;
  Clock::time_point lastPing_;
  unsigned pingsAnswered_ = 0;
  std::optional<Loss> loss_;
};

}  // namespace nccl_ucx::link
