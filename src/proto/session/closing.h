#pragma once

#include "proto/session/engine.h"

// The waits with which a job ends. The caller progresses the worker, and asks `isOver` until it is.
namespace nccl_ucx::proto {

// A close waits only until nothing can touch its buffers. A live peer that has seen the Close stops using
// them by itself, and the session's other connections carry on. Otherwise the session's endpoints are
// destroyed.
class Closing {
 public:
  Closing(Engine& engine, Session& session, ConnectionEnd& end);
  bool isOver();

 private:
  ProcessContext& process_;
  Session& session_;
  ConnectionEnd& end_;
  RunClock clock_;
};

// What a peer may still lack keeps its worker alive, in the background, until its session gives up at the
// peer timeout. Two callers wait for that, though neither does after an error or an abort.
class Lingering {
 public:
  enum class By : uint8_t {
    LastClose,  // for a grace at most, so that a worker usually ends within the call
    Exit,       // not for a peer that is Silent or Gone
  };

  Lingering(Engine& engine, By who);
  bool isOver();

 private:
  Engine& engine_;
  const By who_;
  RunClock clock_;
};

}  // namespace nccl_ucx::proto
