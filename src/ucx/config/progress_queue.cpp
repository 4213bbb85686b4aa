#include "ucx/config/progress_queue.h"

#include <ucs/datastruct/callbackq.h>

#include <array>

#include "base/status.h"
#include "ucx/config/library.h"

namespace nccl_ucx::ucx {

size_t progressEntrySize() {
  // Before 1.16 the call takes a flag that asks for this array, and later ones overlook it.
  constexpr unsigned kFastPath = 1;
  const auto add = reinterpret_cast<int (*)(ucs_callbackq_t*, ucs_callback_t, void*, unsigned)>(
      reinterpret_cast<void (*)()>(ucs_callbackq_add));
  const ucs_callback_t function = [](void*) { return 0U; };
  std::array<void*, 512> words{};  // far more than a queue takes
  auto* queue = reinterpret_cast<ucs_callbackq_t*>(words.data());
  check(ucs_callbackq_init(queue), "cannot create a UCX progress queue");
  const std::array ids{add(queue, function, &words[0], kFastPath),
                       add(queue, function, &words[1], kFastPath)};
  const auto holds = [&](size_t word, void* argument) {
    return words[word] == reinterpret_cast<void*>(function) && words[word + 1] == argument;
  };
  size_t size = 0;
  for (size_t second = 2; second <= 16; ++second) {
    if (holds(0, &words[0]) && holds(second, &words[1]) && !words[2 * second]) size = second * sizeof(void*);
  }
  for (const int id : ids) ucs_callbackq_remove(queue, id);
  ucs_callbackq_cleanup(queue);
  if (size > 0) return size;
  throw Error(Status::System, "UCX " + libraryDescription() +
                                  " has a progress queue that this plugin does not know; use a newer plugin, "
                                  "or an older UCX");
}

}  // namespace nccl_ucx::ucx
