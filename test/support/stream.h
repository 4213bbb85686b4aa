// Whole runs of messages, driven as NCCL's proxy drives them: post while there is room, test only the oldest.
#pragma once

#include <deque>
#include <vector>

#include "support/comm.h"

namespace nccl_ucx::test {

// Both ends make the same plan, which is the model that the plugin is checked against.
struct Plan {
  struct Group {
    std::vector<Message> buffers;
    std::vector<int> sizes;  // what must arrive in each
  };

  std::vector<Message> sends;
  std::vector<Group> groups;
  size_t depth = 8;  // receives in flight
  Slots slots;       // enough for either end
};

Plan steadyPlan(int messages, size_t size, size_t depth = 8);
// Random groups, tags and sizes, with the tags sent in another order than they are received in.
Plan randomPlan(uint64_t seed, int groups, size_t maxSize, size_t depth = 4);

// One end of a plan. The comm and the plan must outlive it.
class Stream {
 public:
  Stream(Sender& sender, const Plan& plan) : sender_(&sender), plan_(plan), total_(plan.sends.size()) {}
  Stream(Receiver& receiver, const Plan& plan)
      : receiver_(&receiver), plan_(plan), total_(plan.groups.size()) {}

  // Does what can be done without waiting. True once all is done, or a request has failed.
  bool advance(Where where = {});
  ncclResult_t outcome(Where where = {});
  void finish(Where where = {});

  size_t completed() const { return completed_; }
  ncclResult_t result() const { return result_; }

 private:
  std::optional<Request> tryNext(Where where);

  Sender* sender_ = nullptr;
  Receiver* receiver_ = nullptr;
  const Plan& plan_;
  size_t total_;
  size_t completed_ = 0;
  std::deque<Request> inFlight_;
  ncclResult_t result_ = ncclSuccess;
};

// Advances all in turn until each has ended, well or badly.
void driveAll(std::deque<Stream>& streams, Where where = {});
// The same, and each must succeed.
void finishAll(std::deque<Stream>& streams, Where where = {});

// A connection each way between two ranks, which both construct it at the same point.
struct Duplex {
  Duplex(Net& net, int peer, Slots slots = {});
  // Runs the plan both ways.
  void exchange(const Plan& plan, Where where = {});

  Listener listener;
  Sender sender;
  Receiver receiver;
};

}  // namespace nccl_ucx::test
