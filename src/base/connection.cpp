#include "base/connection.h"

namespace nccl_ucx {

Status Connection::send(const Message&, Request*&) {
  throw Error(Status::InvalidArgument, "isend was given a receiving comm");
}

Status Connection::receive(std::span<const Target>, Request*&) {
  throw Error(Status::InvalidArgument, "irecv was given a sending comm");
}

Status Connection::flush(std::span<const Target>, Request*&) {
  throw Error(Status::InvalidArgument, "iflush was given a sending comm");
}

}  // namespace nccl_ucx
