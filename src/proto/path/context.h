#pragma once

#include <string>

#include "base/clock.h"
#include "base/settings.h"
#include "proto/path/pieces.h"
#include "proto/path/record_log.h"
#include "proto/path/stripe.h"
#include "proto/path/transport.h"

namespace nccl_ucx::proto {

// What all the paths of one worker share.
struct WorkerContext {
  WorkerContext(Transport& network, Landings& posted, const Settings& chosen, const TimeSource& clock)
      : transport(network), landings(posted), settings(chosen), time(clock) {}

  Transport& transport;
  Landings& landings;
  const Settings& settings;
  const TimeSource& time;
  IdTable<Path> paths;
  Queue<Path> scheduled;   // those with something to write or to settle
  uint32_t lastSmall = 0;  // the path of the last small message since the worker was idle
  StripePool stripes;
  Coder coder;
};

// All the credits that the peer has been given, which every packet tells it.
struct CreditLimit {
  uint32_t granted = 0;
  uint32_t announced = 0;
};

// What all the paths of one session share.
struct PathContext {
  // The session.
  class Owner {
   public:
    virtual void sendAddress(oob::EndpointAddress frame) = 0;
    virtual void onPacket(Path& path, const Envelope& envelope, Bytes records) = 0;

   protected:
    ~Owner() = default;
  };

  WorkerContext& worker;
  Owner& owner;
  LogChunks chunks;
  std::chrono::microseconds roundTrip;
  CreditLimit credits{};
};

}  // namespace nccl_ucx::proto
