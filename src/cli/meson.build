# The tests load plugins too, so this is built whatever the `cli` option says.
loader_dep = declare_dependency(
  link_with: static_library('loader', 'host/plugin.cpp', include_directories: includes, build_by_default: false),
  include_directories: includes,
  dependencies: system_deps,
)

# All three are used header-only. The wraps are fetched only with -Dcli=enabled.
fmt_dep = dependency('fmt', version: '>=8', required: get_option('cli'), include_type: 'system')
cli11_dep = dependency('CLI11', version: '>=2.1', required: get_option('cli'), include_type: 'system')
json_dep = dependency('nlohmann_json', version: '>=3.10', required: get_option('cli'), include_type: 'system')
have_cli = fmt_dep.found() and cli11_dep.found() and json_dep.found()
if not have_cli
  subdir_done()
endif

# A relative path, so that an installation can be moved or staged.
libdir_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / get_option('libdir'),
  check: true,
).stdout().strip()

# Apart from the rest, so that another layout does not compile the whole command again.
own_plugin_lib = static_library('own_plugin', 'host/own_plugin.cpp',
  cpp_args: '-DNCCL_UCX_LIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
  include_directories: includes,
)

nccl_ucx_command = executable('nccl-ucx',
  'control/agent.cpp',
  'control/agent_process.cpp',
  'host/bare_socket.cpp',
  'commands/bench.cpp',
  'host/buffer.cpp',
  'control/channel.cpp',
  'commands/check.cpp',
  'bench/compare.cpp',
  'control/connections.cpp',
  'host/console.cpp',
  'host/gpu.cpp',
  'commands/info.cpp',
  'control/inspect.cpp',
  'bench/json.cpp',
  'host/launcher.cpp',
  'main.cpp',
  'control/rendezvous.cpp',
  'bench/mesh.cpp',
  'bench/mesh_costs.cpp',
  'host/nccl_conf.cpp',
  'control/node.cpp',
  'control/node_process.cpp',
  'control/options.cpp',
  'control/pair.cpp',
  'host/pinning.cpp',
  'control/protocol.cpp',
  'commands/replay.cpp',
  'replay/plan.cpp',
  'replay/player.cpp',
  'bench/suite.cpp',
  'bench/survey.cpp',
  'host/tcp.cpp',
  'bench/text.cpp',
  'host/trace_reader.cpp',
  'control/traffic.cpp',
  'control/usage_meter.cpp',
  'host/vendor.cpp',
  '../base/file_descriptor.cpp',
  '../base/text.cpp',
  cpp_args: '-DFMT_HEADER_ONLY',
  dependencies: [loader_dep, cli11_dep, json_dep, fmt_dep.partial_dependency(compile_args: true, includes: true)],
  install: true,
  link_args: cxx_runtime_args,
  link_with: own_plugin_lib,
)

install_man('nccl-ucx.1')
install_data('completion.bash', rename: 'nccl-ucx', install_dir: get_option('datadir') / 'bash-completion/completions')
