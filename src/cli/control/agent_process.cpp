#include "cli/control/agent_process.h"

#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <deque>
#include <fstream>
#include <thread>

#include "cli/control/bare_socket.h"
#include "cli/control/network_meter.h"
#include "cli/control/traffic.h"
#include "cli/control/usage_meter.h"
#include "cli/host/pinning.h"

namespace nccl_ucx::cli {
namespace {

constexpr auto kProgressInterval = std::chrono::milliseconds(250);

Channel* upstream = nullptr;  // for the logger, which gets no context
// INFO lines would slow a plugin that logs much, as they do not in NCCL by default.
bool forwardsInfo = false;

void forwardLog(int level, unsigned long, const char*, int, const char* format, ...) {
  if (level != NCCL_LOG_WARN && (level != NCCL_LOG_INFO || !forwardsInfo)) return;
  char text[4096];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  sendMessage(*upstream, {0, LogLine{level == NCCL_LOG_WARN, text}});
}

void forwardFinding(int kind, const char* name, const char* value, const char* reason) {
  sendMessage(*upstream, {0, InitFinding{static_cast<findings::Kind>(kind), name, value, reason}});
}

int mtuOf(const std::string& device) {
  int mtu = 0;
  std::ifstream("/sys/class/net/" + device + "/mtu") >> mtu;
  return mtu;
}

class Worker {
 public:
  explicit Worker(ReplayHandler replay) : replay_(std::move(replay)) {}

  Loaded load(const Candidate& candidate, int cpu) {
    if (cpu >= 0) pinning_.emplace(cpu);
    for (const std::string& setting : candidate.settings) {
      const size_t equals = setting.find('=');
      setenv(setting.substr(0, equals).c_str(), setting.c_str() + equals + 1, 1);
    }
    network_.exactReceives = candidate.plugin.empty();
    plugin_ = candidate.plugin.empty() ? Plugin::wrap(bareSocketTable())
                                       : Plugin::load(candidate.plugin, candidate.table);
    network_.plugin = plugin_.get();
    return {plugin_->path(), plugin_->name() ? plugin_->name() : "", plugin_->version(), plugin_->versions(),
            plugin_->hasMakeVDevice()};
  }

  // On a thread of its own, which keeps the clock and the channel off the measured path.
  [[noreturn]] void reportProgress() {
    while (true) {
      std::this_thread::sleep_for(kProgressInterval);
      if (network_.progressed.exchange(false)) sendMessage(*upstream, {0, Ping{}});
    }
  }

  Body operator()(const Init& init) {
    if (init.gpu >= 0) network_.gpu = Gpu::open(init.rocm ? kAmd : kNvidia, init.gpu);
    network_.contents = Contents(init.payload);
    if (init.sharedBufferBytes > 0) {
      network_.sharedSendBuffer.emplace(init.sharedBufferBytes, network_.gpu.get(), network_.contents);
      network_.sharedSendBuffer->fill(0, init.sharedBufferBytes, 0);
      network_.sharedReceiveBuffer.emplace(init.sharedBufferBytes, network_.gpu.get(), network_.contents);
    }
    const auto observe = reinterpret_cast<void (*)(findings::Observer)>(plugin_->symbol(findings::kSymbol));
    if (init.findings && observe) observe(forwardFinding);
    require("init", plugin_->init(&context_, forwardLog));
    initialised_ = true;
    int count = 0;
    require("devices", plugin_->devices(&count));
    Devices reply;
    for (int device = 0; device < count; ++device) {
      ncclNetProperties_v12_t found;
      require("getProperties", plugin_->getProperties(device, &found));
      reply.devices.push_back({found.name, found.pciPath ? found.pciPath : "", found.speed, found.maxRecvs,
                               (found.ptrSupport & NCCL_PTR_CUDA) != 0, mtuOf(found.name)});
    }
    return reply;
  }

  Body operator()(const Fuse& fuse) {
    if (!plugin_->hasMakeVDevice()) throw std::runtime_error("the plugin's table has no makeVDevice");
    Fused reply;
    require("makeVDevice", plugin_->makeVDevice(&reply.device, fuse.members));
    return reply;
  }

  Body operator()(const Listen& listen) {
    void* context = context_;
    // Before v11 a plugin knows nothing of communicators, and NCCL starts it once.
    if (listen.communicator != 0 && plugin_->version() >= 11)
      require("init", plugin_->init(&context, forwardLog, listen.communicator));
    ownsContext_.push_back(listen.communicator != 0);
    return Handles{groups_.emplace_back(network_, context, listen).handles()};
  }

  Body operator()(const Connect& connect) { return Timing{.seconds = newest().connect(connect)}; }

  Body operator()(const Run& run) {
    if (pinning_) pinning_->freeOtherThreads();
    return runTraffic(network_, newest(), run);
  }

  Body operator()(const Burst& burst) {
    runBurst(network_, newest(), burst);
    return Done{};
  }

  Body operator()(const Replay& replay) {
    if (!replay_) throw std::runtime_error("there is no trace to replay");
    return replay_(network_, newest(), replay);
  }

  Body operator()(const Close&) {
    newest().close();
    if (ownsContext_.back()) require("finalize", plugin_->finalize(newest().context()));
    ownsContext_.pop_back();
    groups_.pop_back();
    return Done{};
  }

  Body operator()(const Measure& measure) { return meter_.measure(measure.baseline); }

  Body operator()(const Count& count) { return countNetwork(count.device); }

  // The node answers, once it has seen how this process ended.
  Body operator()(const Finish&) {
    if (initialised_) require("finalize", plugin_->finalize(context_));
    std::exit(0);
  }

  template <class Other>
  Body operator()(const Other&) {
    throw std::runtime_error("unexpected request");
  }

 private:
  Connections& newest() {
    if (groups_.empty()) throw std::runtime_error("no connection is open");
    return groups_.back();
  }

  ReplayHandler replay_;
  std::optional<Pinning> pinning_;
  std::unique_ptr<Plugin> plugin_;
  Network network_;
  bool initialised_ = false;
  void* context_ = nullptr;
  UsageMeter meter_;
  std::deque<Connections> groups_;
  std::vector<bool> ownsContext_;  // for each group
};

}  // namespace

void runAgent(Channel& channel, const Candidate& candidate, const Start& start, const ReplayHandler& replay) {
  upstream = &channel;
  // What a plugin prints must not land among the results.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  forwardsInfo = start.verbose;
  Worker worker(replay);
  try {
    sendMessage(channel, {0, worker.load(candidate, start.cpu)});
    std::thread(&Worker::reportProgress, &worker).detach();
    while (true) {
      if (const auto request = receiveMessage(channel)) {
        sendMessage(channel, {0, std::visit(worker, request->body)});
      } else {
        awaitInput({channel.descriptor()}, Clock::now() + std::chrono::hours(1));
      }
    }
  } catch (const std::exception& error) {
    std::fflush(stdout);
    sendMessage(channel, {0, Failure{error.what()}});
  }
  _exit(kFailed);
}

}  // namespace nccl_ucx::cli
