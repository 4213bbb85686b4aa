#include "ucx/config/library.h"

#include <dlfcn.h>
#include <link.h>
#include <ucp/api/ucp.h>
#include <ucs/debug/debug.h>
#include <ucs/debug/log_def.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <span>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx::ucx {
namespace {

// Set before the log handler is pushed, and constant afterwards.
bool weLoadedUcx = false;
bool ucxLogsToFile = false;

thread_local std::array<char, 512> complaint;
thread_local int setupDepth = 0;

// The shared object that holds an address, or null.
const link_map* objectAt(const void* address) {
  Dl_info info{};
  void* object = nullptr;
  return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? static_cast<const link_map*>(object) : nullptr;
}

const link_map* ourObject() {
  return objectAt(&weLoadedUcx);
}

// These are found through a string inside them: a function's address may be that of a stub in the program.
const link_map* libucs() {
  return objectAt(ucs_status_string(UCS_OK));
}

const link_map* libucp() {
  return objectAt(ucp_get_version_string());
}

// Loading libucs replaces the process's handlers of SIGHUP and, before 1.20, of the fatal signals. If it was
// there before us, they are another user's business.
[[gnu::constructor]] void giveSignalsBack() {
  const link_map* const ucs = libucs();
  // The loader chains objects in the order in which they came.
  for (const link_map* later = ourObject(); later; later = later->l_next) weLoadedUcx |= later == ucs;
  if (!weLoadedUcx) return;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0) continue;
    if (objectAt(reinterpret_cast<const void*>(action.sa_handler)) == ucs) ucs_debug_disable_signal(number);
  }
}

// A wheel renames the UCX that it bundles, so the loader brings in ours too. If the wheel's is in the global
// scope, both copies then call its functions, and link their components into each other's lists.
void requireOneCopy() {
  const std::unique_ptr<void, int (*)(void*)> self(dlopen(ourObject()->l_name, RTLD_LAZY | RTLD_NOLOAD),
                                                   dlclose);
  const link_map* const linked = self ? objectAt(dlsym(self.get(), "ucs_status_string")) : nullptr;
  if (!linked || linked == libucs()) return;
  throw Error(Status::System,
              formatted("a second UCX, %s, was loaded globally and hides the one that this plugin needs, %s; "
                        "load it with RTLD_LOCAL, or use a build of its package that takes the same UCX",
                        libucs()->l_name, linked->l_name));
}

// Null if it cannot be made, which leaves a thread's locale as it is.
locale_t classicLocale() {
  static const locale_t classic = newlocale(LC_ALL_MASK, "C", nullptr);
  return classic;
}

// For dl_iterate_phdr: whether an object other than ours links UCP, as MPI's does.
int isAnotherUser(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (dynamic == segments.end()) return 0;
  const auto* const first = reinterpret_cast<const Elf64_Dyn*>(object->dlpi_addr + dynamic->p_vaddr);
  uintptr_t names = 0;
  for (const Elf64_Dyn* entry = first; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
  }
  if (names < object->dlpi_addr) names += object->dlpi_addr;  // not every loader has done so
  for (const Elf64_Dyn* entry = first; first != _DYNAMIC && entry->d_tag != DT_NULL; ++entry) {
    const auto* name = reinterpret_cast<const char*>(names + entry->d_un.d_val);
    if (entry->d_tag == DT_NEEDED && std::string_view(name).starts_with("libucp.so")) return 1;
  }
  return 0;
}

// UCX has one log for the process, and does not say on whose behalf it speaks.
bool messageIsOurs() {
  return setupDepth > 0 || (weLoadedUcx && dl_iterate_phdr(isAnotherUser, nullptr) == 0);
}

ucs_log_func_rc_t routeMessage(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                               ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                               const char* format, va_list arguments) noexcept {
  decltype(complaint) text;
  std::vsnprintf(text.data(), text.size(), format, arguments);
  std::ranges::replace(text.begin(), std::ranges::find(text, '\0'), '\n', ' ');
  // The first of several usually has the cause.
  if (const size_t used = std::strlen(complaint.data()); level <= UCS_LOG_LEVEL_WARN)
    std::snprintf(&complaint[used], complaint.size() - used, "%s%.300s", used > 0 ? "; " : "", text.data());
  if (!messageIsOurs()) return UCS_LOG_FUNC_RC_CONTINUE;
  // UCX's errors are not warnings of ours: whoever gets the status reports it, once, with its context.
  (level == UCS_LOG_LEVEL_FATAL ? log::warn : log::info)("UCX %s: %s", ucs_log_level_names[level],
                                                         text.data());
  return ucxLogsToFile ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
}

}  // namespace

SetupScope::SetupScope() : before_(uselocale(classicLocale())) {
  if (setupDepth++ == 0) complaint[0] = '\0';
}

SetupScope::~SetupScope() {
  --setupDepth;
  uselocale(before_);
}

void adoptLibrary() {
  requireOneCopy();
  static std::once_flag routed;
  std::call_once(routed, [] {
    const char* file = std::getenv("UCX_LOG_FILE");
    ucxLogsToFile = file && *file;
    ucs_log_push_handler(routeMessage);
  });
  if (libraryMinorVersion() < UCP_API_MINOR) {
    throw Error(Status::System,
                formatted("UCX %s is too old: this plugin was built for %d.%d or later; put that "
                          "first on LD_LIBRARY_PATH, or rebuild the plugin against this one",
                          libraryDescription().c_str(), UCP_API_MAJOR, UCP_API_MINOR));
  }
}

unsigned libraryMinorVersion() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  ucp_get_version(&major, &minor, &release);
  return minor;
}

const char* libraryVersion() {
  return ucp_get_version_string();
}

const char* libraryPath() {
  return libucp()->l_name;
}

std::string libraryDescription() {
  return formatted("%s (%s)", libraryVersion(), libraryPath());
}

std::string takeComplaint() {
  std::string text = complaint.data();
  complaint[0] = '\0';
  return text;
}

std::string withComplaint(const std::string& text) {
  const std::string detail = takeComplaint();
  return detail.empty() ? text : text + " (" + detail + ")";
}

void check(ucs_status_t status, const std::string& what) {
  if (status != UCS_OK) throw Error(Status::System, withComplaint(what + ": " + ucs_status_string(status)));
  complaint[0] = '\0';
}

}  // namespace nccl_ucx::ucx
