# The tests load plugins too, so this is built whatever the `cli` option says.
loader_dep = declare_dependency(
  link_with: static_library('loader', 'host/plugin.cpp', include_directories: includes, build_by_default: false),
  include_directories: includes,
  dependencies: system_deps,
)

subdir('diagnose')
subdir('top')

# All three are used header-only. The wraps are fetched only with -Dcli=enabled.
fmt_dep = dependency('fmt', version: '>=8', required: get_option('cli'), include_type: 'system')
cli11_dep = dependency('CLI11', version: '>=2.1', required: get_option('cli'), include_type: 'system')
json_dep = dependency('nlohmann_json', version: '>=3.10', required: get_option('cli'), include_type: 'system')
have_cli = fmt_dep.found() and cli11_dep.found() and json_dep.found()
if not have_cli
  subdir_done()
endif

# A relative path, so that an installation can be moved or staged.
libdir_from_bindir = run_command(relative_path,
  get_option('prefix') / get_option('bindir'), get_option('prefix') / get_option('libdir'),
  check: true,
).stdout().strip()

job_settings = []
foreach name, value : job_variables
  job_settings += name + '=' + value
endforeach

# Apart from the rest, so that another layout does not compile the whole command again.
own_plugin_lib = static_library('own_plugin', 'host/job_environment.cpp', 'host/own_plugin.cpp',
  cpp_args: [
    '-DNCCL_UCX_JOB_VARIABLES="@0@"'.format(' '.join(job_settings)),
    '-DNCCL_UCX_LIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
  ],
  include_directories: includes,
)

# Optimised in every build, since it fills and checks gibibytes.
payload_lib = static_library('payload', 'host/payload.cpp',
  include_directories: includes,
  override_options: ['optimization=2'],
)

# Apart from the rest, since the kernel's TCP header clashes with the C library's.
kernel_counts_lib = static_library('kernel_counts', '../telemetry/kernel_counts.cpp', include_directories: includes)

cli_headers_dep = declare_dependency(
  compile_args: '-DFMT_HEADER_ONLY',
  dependencies: [loader_dep, json_dep, fmt_dep.partial_dependency(compile_args: true, includes: true)],
)

# Everything under the subcommands. It is one unit, and has no CLI11, because those headers are slow to compile.
cli_lib = static_library('cli',
  'bench/compare.cpp',
  'bench/link_test.cpp',
  'bench/loss.cpp',
  'bench/mesh.cpp',
  'bench/mesh_costs.cpp',
  'bench/results.cpp',
  'bench/run.cpp',
  'bench/suite.cpp',
  'bench/survey.cpp',
  'bench/text.cpp',
  'control/agent.cpp',
  'control/agent_process.cpp',
  'control/bare_socket.cpp',
  'control/channel.cpp',
  'control/connections.cpp',
  'control/inspect.cpp',
  'control/network_meter.cpp',
  'control/node.cpp',
  'control/node_process.cpp',
  'control/pair.cpp',
  'control/participant.cpp',
  'control/protocol.cpp',
  'control/rendezvous.cpp',
  'control/secret.cpp',
  'control/traffic.cpp',
  'control/usage_meter.cpp',
  'host/buffer.cpp',
  'host/console.cpp',
  'host/gpu.cpp',
  'host/launcher.cpp',
  'host/nccl_conf.cpp',
  'host/pinning.cpp',
  'host/progress.cpp',
  'host/tcp.cpp',
  'host/trace_reader.cpp',
  'host/vendor.cpp',
  'replay/phases.cpp',
  'replay/planner.cpp',
  'replay/player.cpp',
  'replay/results.cpp',
  'replay/run.cpp',
  '../base/file_descriptor.cpp',
  '../base/text.cpp',
  dependencies: cli_headers_dep,
  link_whole: payload_lib,
  link_with: [diagnose_lib, kernel_counts_lib],
)
cli_dep = declare_dependency(dependencies: cli_headers_dep, link_with: cli_lib)

# Debian compiles it, against the system's C++ runtime. Elsewhere it is one header.
http = get_option('http').disable_auto_if(get_option('static_cxx_runtime'))
http_dep = dependency('cpp-httplib', required: http.disabled() ? http : false, include_type: 'system')
have_http = http_dep.found() or cpp.has_header('httplib.h', required: http)
exporter_lib = static_library('exporter', have_http ? 'top/exporter.cpp' : 'top/no_exporter.cpp',
  dependencies: [loader_dep, http_dep],
)
# So that it is compiled and checked in every build.
static_library('no_exporter', 'top/no_exporter.cpp', include_directories: includes)

top_lib = static_library('top', top_sources, dependencies: cli_dep)
subdir('report')

nccl_ucx_command = executable('nccl-ucx',
  'commands/bench.cpp',
  'commands/check.cpp',
  'commands/command.cpp',
  'commands/env.cpp',
  'commands/info.cpp',
  'commands/plugin_arguments.cpp',
  'commands/rendezvous_arguments.cpp',
  'commands/replay.cpp',
  'commands/report.cpp',
  'commands/run.cpp',
  'commands/top.cpp',
  'main.cpp',
  dependencies: [cli_dep, cli11_dep],
  install: true,
  link_args: cxx_runtime_args,
  link_with: [exporter_lib, own_plugin_lib, report_lib, top_lib],
)

install_man('nccl-ucx.1')
install_data('completion.bash', rename: 'nccl-ucx', install_dir: get_option('datadir') / 'bash-completion/completions')
