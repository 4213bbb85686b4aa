// The one entry point that NCCL does not know. `nccl-ucx info` calls it before `init`.

#include "base/findings.h"
#include "ucx/config/library.h"

extern "C" [[gnu::visibility("default")]] void ncclUcxObserveInit_v1(nccl_ucx::findings::Observer observer) {
  using namespace nccl_ucx;
  findings::setObserver(observer);
  findings::report(findings::Kind::Plugin, "", NCCL_UCX_VERSION);
  findings::report(findings::Kind::Ucx, ucx::libraryPath(), ucx::libraryVersion());
}
