#pragma once

#include "ucx/remote_keys.h"
#include "ucx/sender.h"

namespace nccl_ucx::ucx {

// Writes each message into a buffer that the receiver has granted ahead of time: one crossing.
class DirectSender final : public Sender {
 public:
  DirectSender(Session& session, Flow& flow, uint32_t number) : Sender(session, flow, number) {}

  Status send(const Part& part, Request*& request) override;

 private:
  struct Grant {
    uint64_t address;
    RemoteKey* key;  // null if the bytes must travel in records
    uint32_t capacity;
    int tag;
    uint16_t slot;
    bool onGpu;
    Grant* next;
  };

  static void onPutDone(void* request, ucs_status_t status, void* send) noexcept;
  static void onPutFlushed(void* request, ucs_status_t status, void* send) noexcept;

  void start(Send& send);
  bool onReply(const Record& record, Bytes body) override;
  Output advance(Send& send) override;
  void onFailure() override;
  void releaseResources(bool) override { keys_.prune(); }

  static bool needsPut(const Send& send, const Grant& grant);
  void sendNow(Send& send, const Grant& grant);
  void enqueue(Send& send, Grant* grant);
  void match(Send& send, const Grant& grant);
  bool startPut(Send& send);
  void put(Send& send);
  void onPutEndedBadly(Send& send, void* request, ucs_status_t status);
  void dropKey(RemoteKey*& key);

  Queue<Send> ungranted_;
  Queue<Grant> unfilled_;
  RemoteKeys keys_;
  PlainPool<Grant, kMaxSends> grants_;
};

}  // namespace nccl_ucx::ucx
